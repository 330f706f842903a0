//! `parts/`: what it costs to hold part of a large room, against the same in a small one.

use anyhow::Result;
use syncline_benches::Row;
use syncline_benches::load::parts::{self, PART, ROUNDS};
use tokio::runtime::{Builder, Runtime};

use crate::Comparison;

const LARGE: u64 = 1_000_000;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    if comparison.wants("parts/large") {
        let runtime = Runtime::new()?;
        let (ours, theirs) = (runtime.block_on(costs(LARGE))?, runtime.block_on(costs(PART))?);
        let cases = [
            ("select/time", "ms"),
            ("select/bytes", "kB"),
            ("restart/time", "ms"),
            ("restart/memory", "MiB"),
        ];
        for ((case, unit), (ours, theirs)) in cases.into_iter().zip(ours.into_iter().zip(theirs)) {
            let case = format!("parts/large/{case}");
            comparison.report(&Row::cost(&case, unit, ours, "1,000 cells", theirs))?;
        }
    }
    if comparison.wants("parts/readers") {
        // One thread, so that the other core is the hub's.
        let (runtime, room) =
            (Builder::new_current_thread().enable_all().build()?, "room".parse()?);
        let mut best = [0.0_f64; 3];
        for _ in 0..ROUNDS {
            for (best, (readers, written)) in
                best.iter_mut().zip([(10, 10), (1000, 10), (1000, 1000)])
            {
                let folder = tempfile::tempdir()?;
                let rate = parts::deliver(folder.path().as_os_str(), &room, readers, written);
                *best = best.max(runtime.block_on(rate)? / 1000.0);
            }
        }
        for (case, rate) in [("parts/readers/idle", best[1]), ("parts/readers/each", best[2])] {
            comparison.report(&Row::rate(case, "k/s", rate, "10 readers", best[0]))?;
        }
    }
    Ok(())
}

async fn costs(cells: u64) -> Result<[f64; 4]> {
    let (folder, room) = (tempfile::tempdir()?, "room".parse()?);
    parts::fill(folder.path().as_os_str(), &room, cells).await?;
    let costs = parts::costs(folder.path().as_os_str(), &room, cells).await?;
    Ok([
        costs.selecting.as_secs_f64() * 1e3,
        costs.selected_bytes as f64 / 1e3,
        costs.restarting.as_secs_f64() * 1e3,
        costs.restart_memory as f64 / 1024.0,
    ])
}
