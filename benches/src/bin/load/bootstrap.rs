//! A large room, sent to readers that have none of it.

use std::ffi::OsStr;
use std::num::NonZeroU32;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use syncline::{Client, ClientBuilder};
use syncline_benches::load::{Peer, Server, memory_of, parts, put};
use syncline_wire::native::Cursor;

const READS: u32 = 100_000;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "1000000")]
    cells: NonZeroU32,
    /// How many bare readers take it at once
    #[arg(long, default_value = "10")]
    readers: NonZeroU32,
    /// How many bytes of cells the new replica keeps in memory; by default all
    #[arg(long)]
    replica_cache: Option<usize>,
}

pub async fn run(store: &OsStr, Options { cells, readers, replica_cache }: Options) -> Result<()> {
    let (name, cells) = (crate::new_room(), u64::from(cells.get()));
    parts::fill(store, &name, cells).await?;

    let (hub, start) = (Server::hub(store)?, Instant::now());
    let read = async |_| {
        let (_, read) = Peer::greet(&hub.url).await?.follow(&name, Cursor::default()).await?;
        ensure!(read as u64 == cells, "a reader got {read} cells");
        Ok(())
    };
    read(0).await?;
    let (loaded, peak) = hub.memory()?;
    println!(
        "{cells} cells, loaded and sent once: {:.2?}; the hub has {} MiB, and had up to {}",
        start.elapsed(),
        loaded >> 10,
        peak >> 10
    );

    let start = Instant::now();
    try_join_all((0..readers.get()).map(read)).await?;
    println!(
        "to {readers} bare readers at once: {:.2?}, with up to {} MiB more",
        start.elapsed(),
        hub.memory()?.1.saturating_sub(loaded) >> 10
    );

    let folder = tempfile::tempdir()?;
    let open = async || {
        let builder = Client::builder(folder.path()).hub(&hub.url);
        let client =
            replica_cache.into_iter().fold(builder, ClientBuilder::cache_bytes).open().await?;
        anyhow::Ok((client.room(name.as_str()).await?, client))
    };
    let (before, start) = (memory_of(std::process::id())?.0, Instant::now());
    let (room, client) = open().await?;
    room.sync().await?;
    println!(
        "onto a new replica's disk: {:.2?}, for which that takes up to {} MiB",
        start.elapsed(),
        memory_of(std::process::id())?.1.saturating_sub(before) >> 10
    );
    ensure!(room.keys("").len() as u64 == cells, "the replica lacks cells");
    client.close().await?;

    let start = Instant::now();
    let (room, client) = open().await?;
    let (opening, start, mut random) =
        (start.elapsed(), Instant::now(), fastrand::Rng::with_seed(1));
    let is_there = |_| room.get(put(random.u64(..cells)).key.as_str()).is_some();
    ensure!((0..READS).all(is_there), "the replica has lost a cell");
    println!(
        "opening it again: {opening:.2?}; reading a cell at random: {:.2?}",
        start.elapsed() / READS
    );
    Ok(client.close().await?)
}
