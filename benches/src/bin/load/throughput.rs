//! Writers that keep hubs busy. Each save is a frame of its own, and makes a new cell of 64 bytes.

use std::ffi::OsStr;
use std::num::NonZeroU32;
use std::time::Instant;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use syncline_benches::load::{Peer, Server, put, submit};
use syncline_wire::native::{Cursor, Save, SaveId, WriterId};

#[derive(clap::Args)]
pub struct Options {
    /// More than one needs --store
    #[arg(long, default_value = "1")]
    hubs: NonZeroU32,
    #[arg(long, default_value = "100")]
    rooms: NonZeroU32,
    /// For each room. They are dealt out among the hubs, and read the room too
    #[arg(long, default_value = "2")]
    writers: NonZeroU32,
    /// How many saves each writer has unanswered
    #[arg(long, default_value = "16")]
    in_flight: NonZeroU32,
    #[arg(long, default_value = "200000")]
    saves: NonZeroU32,
}

pub async fn run(
    store: &OsStr,
    Options { hubs, rooms, writers, in_flight, saves }: Options,
) -> Result<()> {
    let hubs = (0..hubs.get()).map(|_| Server::hub(store)).collect::<Result<Vec<_>>>()?;
    let names = Vec::from_iter((0..rooms.get()).map(|_| crate::new_room()));
    let (writers, each) =
        (u64::from(writers.get()), u64::from(saves.get() / rooms / writers).max(1));
    let (mut peers, mut dealt) = (Vec::new(), hubs.iter().cycle());
    for name in &names {
        for (writer, hub) in (0..writers).zip(&mut dealt) {
            let id = |sequence| SaveId { writer: WriterId::from_random(writer + 1), sequence };
            let frames = (1..=each).map(|sequence| {
                submit(name, Save::new(id(sequence), vec![put(writer * each + sequence)]))
            });
            let mut peer = Peer::greet(&hub.url).await?;
            peer.follow(name, Cursor::default()).await?;
            peers.push((peer, Vec::from_iter(frames)));
        }
    }

    let (start, total) = (Instant::now(), each * peers.len() as u64);
    try_join_all(
        peers.iter_mut().map(|(peer, frames)| peer.write(frames, in_flight.get() as usize)),
    )
    .await?;
    let time = start.elapsed();

    for name in &names {
        let (Cursor { epoch, .. }, cells) =
            Peer::greet(&hubs[0].url).await?.follow(name, Cursor::default()).await?;
        ensure!(
            [epoch.get(), cells as u64] == [each * writers; 2],
            "a room has {cells} cells at epoch {epoch}"
        );
    }
    println!("{total} saves in {time:.2?}: {:.0} a second", total as f64 / time.as_secs_f64());
    Ok(())
}
