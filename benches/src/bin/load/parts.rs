//! A room that is larger than its hub's cache, and readers of its parts.

use std::ffi::OsStr;
use std::time::Instant;

use anyhow::Result;
use syncline_benches::load::parts::{self, PART};

#[derive(clap::Args)]
pub struct Large {
    #[arg(long, default_value = "10000000", value_parser = clap::value_parser!(u64).range(PART..=100_000_000))]
    cells: u64,
    /// How many saves then replace a cell each, at random
    #[arg(long, default_value = "1000000")]
    saves: u64,
}

#[derive(clap::Args)]
pub struct Readers {
    /// Each has a prefix of its own
    #[arg(long, default_value = "1000", value_parser = clap::value_parser!(u64).range(1..=10_000))]
    readers: u64,
    /// How many of those the writer goes round; by default all
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    written: Option<u64>,
}

pub async fn large(store: &OsStr, Large { cells, saves }: Large) -> Result<()> {
    let (room, start) = (crate::new_room(), Instant::now());
    let memory = parts::fill(store, &room, cells).await?;
    println!(
        "{cells} cells written: {:.2?}; the hub had up to {} MiB",
        start.elapsed(),
        memory >> 10
    );
    let costs = parts::costs(store, &room, cells).await?;
    println!(
        "a restart and one save: {:.2?}, in {} MiB",
        costs.restarting,
        costs.restart_memory >> 10
    );
    println!(
        "{PART} of them to a new client: {:.2?}, {} bytes",
        costs.selecting, costs.selected_bytes
    );
    let (rate, memory) = parts::scatter(store, &room, cells, saves).await?;
    println!(
        "{saves} saves at random keys: {rate:.0} a second; the hub had up to {} MiB",
        memory >> 10
    );
    Ok(())
}

pub async fn readers(store: &OsStr, Readers { readers, written }: Readers) -> Result<()> {
    let written = written.unwrap_or(readers);
    anyhow::ensure!(written <= readers, "--written is more than --readers");
    let rate = parts::deliver(store, &crate::new_room(), readers, written).await?;
    println!("{readers} readers, of whom {written} are written to: {rate:.0} saves a second");
    Ok(())
}
