//! A large room, sent to readers that have none of it.

use std::ffi::OsStr;
use std::num::NonZeroU32;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use syncline::Client;
use syncline_benches::load::{Peer, Server, parts};
use syncline_wire::native::Cursor;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "1000000")]
    cells: NonZeroU32,
    /// How many bare readers take it at once
    #[arg(long, default_value = "10")]
    readers: NonZeroU32,
}

pub async fn run(store: &OsStr, Options { cells, readers }: Options) -> Result<()> {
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

    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let client = Client::builder(folder.path()).hub(&hub.url).open().await?;
    let room = client.room(name.as_str()).await?;
    room.sync().await?;
    println!(
        "onto a new replica's disk: {:.2?}, with up to {} MiB more",
        start.elapsed(),
        hub.memory()?.1.saturating_sub(loaded) >> 10
    );
    ensure!(room.keys("").len() as u64 == cells, "the replica lacks cells");
    Ok(client.close().await?)
}
