//! Timing contenders against each other on a machine that is doing other things too.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use crate::Row;

const MIN_ROUNDS: usize = 5;
const MAX_ROUNDS: usize = 101;
/// No round beyond the minimum starts after this long.
const BUDGET: Duration = Duration::from_secs(3);

/// One library's way of doing a job.
pub struct Contender<'a, T> {
    name: &'static str,
    job: Box<dyn FnMut() -> Result<T> + 'a>,
    best: Duration,
    max_rounds: usize,
}

impl<'a, T: PartialEq> Contender<'a, T> {
    /// All of `job` is timed, including whatever it drops.
    pub fn new(name: &'static str, job: impl FnMut() -> Result<T> + 'a) -> Self {
        Self { name, job: Box::new(job), best: Duration::MAX, max_rounds: MAX_ROUNDS }
    }

    /// Limits a race in which this is our side, for a job that uses up prepared input.
    #[must_use]
    pub fn at_most(self, max_rounds: usize) -> Self {
        Self { max_rounds, ..self }
    }

    fn run(&mut self, expected: &T) -> Result<()> {
        let start = Instant::now();
        let result = black_box((self.job)());
        self.best = self.best.min(start.elapsed());
        let result = result.with_context(|| format!("{} failed", self.name))?;
        ensure!(result == *expected, "{} got the wrong result", self.name);
        Ok(())
    }

    fn best_ms(&self) -> f64 {
        self.best.as_nanos() as f64 / 1e6
    }
}

/// Compares our best time with that of the fastest peer. Every run must return `expected`.
///
/// Contenders take turns, so that a busy spell hits them all, and noise only ever adds time, so
/// the minimum is the figure that repeats.
pub fn race<T: PartialEq>(
    case: &str,
    expected: &T,
    mut ours: Contender<'_, T>,
    mut peers: Vec<Contender<'_, T>>,
) -> Result<Row> {
    let start = Instant::now();
    for round in 0..ours.max_rounds {
        if round >= MIN_ROUNDS && start.elapsed() > BUDGET {
            break;
        }
        ours.run(expected).with_context(|| case.to_owned())?;
        for peer in &mut peers {
            peer.run(expected).with_context(|| case.to_owned())?;
        }
    }
    let peer = peers.iter().min_by_key(|peer| peer.best).context("a race needs a peer")?;
    Ok(Row::cost(case, "ms", ours.best_ms(), peer.name, peer.best_ms()))
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[test]
    fn a_wrong_result_fails_the_race_and_names_the_contender() {
        let peers = vec![Contender::new("sloppy", || Ok(5))];
        let error = race("sum", &4, Contender::new("ours", || Ok(4)), peers).unwrap_err();
        assert_eq!(format!("{error:#}"), "sum: sloppy got the wrong result");
    }

    #[test]
    fn contenders_take_turns() {
        let turns = RefCell::new(String::new());
        let contender = |name| {
            let turns = &turns;
            Contender::new(name, move || {
                turns.borrow_mut().push_str(name);
                Ok(())
            })
        };
        race("turns", &(), contender("a"), vec![contender("b"), contender("c")]).unwrap();
        assert!(turns.borrow().starts_with(&"abc".repeat(MIN_ROUNDS)));
    }
}
