//! Many idle connections, which all come back at once when their hub is killed and started again.

use std::convert::Infallible;
use std::ffi::OsStr;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use syncline_benches::load::{Peer, Server, put, submit};
use syncline_wire::RoomName;
use syncline_wire::native::{Cursor, Save, SaveId, WriterId};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "10000")]
    connections: NonZeroU32,
    #[arg(long, default_value = "1000")]
    rooms: NonZeroU32,
}

pub async fn run(store: &OsStr, Options { connections, rooms }: Options) -> Result<()> {
    let (hub, count) = (Server::hub(store)?, connections.get() as usize);
    let (empty, _) = hub.memory()?;
    let names = Vec::from_iter((0..rooms.get()).map(|_| crate::new_room()));
    let save = Save::new(
        SaveId { writer: WriterId::from_random(1), sequence: 1 },
        (0..10).map(put).collect(),
    );
    Peer::greet(&hub.url)
        .await?
        .write(&Vec::from_iter(names.iter().map(|name| submit(name, save.clone()))), 256)
        .await?;

    let fresh = names.iter().cycle().take(count).map(|name| (name.clone(), Cursor::default()));
    let (mut peers, places) = connect(&hub, fresh.collect()).await?;
    tokio::select! {
        () = sleep(4 * HEARTBEAT) => {}
        ended = peers.join_next() => bail!("an idle connection ended: {ended:?}"),
    }
    let (idle, _) = hub.memory()?;
    println!(
        "{connections} idle connections over {rooms} rooms: the hub grew from {} to {} MiB, {:.1} KiB for each",
        empty >> 10,
        idle >> 10,
        idle.saturating_sub(empty) as f64 / count as f64
    );

    drop(hub);
    peers.shutdown().await;
    let start = Instant::now();
    let hub = Server::hub(store)?;
    let _peers = connect(&hub, places).await?;
    println!(
        "all have resumed {:.2?} after a new hub was started; its peak was {} MiB",
        start.elapsed(),
        hub.memory()?.1 >> 10
    );
    Ok(())
}

type Place = (RoomName, Cursor);

/// Dials all at once, and returns when each has its room. They then only ping, until the set is dropped.
async fn connect(
    hub: &Server,
    places: Vec<Place>,
) -> Result<(JoinSet<Result<Infallible>>, Vec<Place>)> {
    let (count, mut peers, (ready, mut are_ready)) =
        (places.len(), JoinSet::new(), mpsc::unbounded_channel());
    for (room, cursor) in places {
        let (url, ready) = (hub.url.clone(), ready.clone());
        peers.spawn(async move {
            let mut peer = Peer::greet(&url).await?;
            let (reached, _) = peer.follow(&room, cursor).await?;
            ensure!(reached.epoch.get() == 1, "a room is at epoch {}", reached.epoch);
            ready.send((room, reached))?;
            loop {
                sleep(HEARTBEAT).await;
                peer.ping().await?;
                peer.receive().await?;
            }
        });
    }
    let mut places = Vec::new();
    while places.len() < count {
        tokio::select! {
            place = are_ready.recv() => places.extend(place),
            ended = peers.join_next() => bail!("a connection failed: {ended:?}"),
        }
    }
    Ok((peers, places))
}
