//! Runs the fault simulator over a range of seeds.

use std::num::NonZero;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use clap::Parser;
use syncline_conformance::simulation::{Failure, Plant, Tally, simulate, trace};

/// Run the shipped replica and hub machines under faults. A seed reproduces its run exactly.
#[derive(Parser)]
struct Args {
    /// How many seeds to run
    #[arg(long, value_name = "N")]
    seeds: u64,
    /// The first seed
    #[arg(long, value_name = "SEED", default_value = "0")]
    from: u64,
    /// Run only every Nth seed from the first
    #[arg(long, value_name = "N", default_value = "1")]
    every: NonZero<u64>,
    /// How many runs to make at once; by default, one for each core
    #[arg(long, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Plant a bug, to see it caught
    #[arg(long, value_name = "BUG")]
    plant: Option<Plant>,
    /// Print the trace of the first seed, even if it passes
    #[arg(long)]
    trace: bool,
}

#[derive(Default)]
struct Results {
    tally: Tally,
    failures: Vec<(u64, String)>,
    /// Only the lowest seed keeps its trace.
    first: Option<Failure>,
}

impl Results {
    fn add(&mut self, result: Result<Tally, Failure>) {
        match result {
            Ok(tally) => self.tally += tally,
            Err(failure) => {
                self.failures.push((failure.seed, failure.broken.to_string()));
                self.first =
                    self.first.take().into_iter().chain([failure]).min_by_key(|run| run.seed);
            }
        }
    }
}

fn main() -> ExitCode {
    let args = Args::parse();
    if args.trace
        && let Ok((_, lines)) = trace(args.from, args.plant)
    {
        lines.iter().for_each(|line| println!("{line}"));
    }
    let (started, results) = (AtomicU64::new(0), Mutex::new(Results::default()));
    let work = || {
        while let index = started.fetch_add(1, Ordering::Relaxed)
            && index < args.seeds
        {
            let result =
                simulate(args.from.wrapping_add(index.wrapping_mul(args.every.get())), args.plant);
            results.lock().expect("no run panics outside itself").add(result);
        }
    };
    let jobs = args.jobs.or(thread::available_parallelism().ok()).map_or(1, NonZero::get);
    thread::scope(|scope| (0..jobs).for_each(|_| _ = scope.spawn(work)));

    let Results { tally, mut failures, first } = results.into_inner().expect("all have ended");
    first.iter().for_each(|failure| println!("{failure}"));
    failures.sort_unstable();
    failures.iter().skip(1).for_each(|(seed, why)| println!("seed {seed} failed: {why}"));
    println!("{tally}");
    println!("{} passed, {} failed", args.seeds - failures.len() as u64, failures.len());
    if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
