//! Parts of a large room: selecting one, writing beyond the hub's cache, and many readers of their own.

use std::ffi::OsStr;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use syncline::Client;
use syncline_wire::native::{Envelope, RoomFrame, Save, SaveId, WriterId};
use syncline_wire::{Codec, RoomName};

use super::{Peer, Server, put, submit};

/// The best of so many counts.
pub const ROUNDS: usize = 7;

/// Keys are numbers of eight digits, so each prefix of five has this many.
pub const PART: u64 = 1000;

const SAVES: u64 = 50_000;
const IN_FLIGHT: usize = 256;

/// What a room of some size costs.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// From a new client's asking for one part, which the hub has yet to read from its store, until that is on its disk.
    pub selecting: Duration,
    /// The bytes of that part's snapshot.
    pub selected_bytes: usize,
    /// From starting a hub to one accepted save.
    pub restarting: Duration,
    /// The most that such a hub has had, in KiB.
    pub restart_memory: u64,
}

fn prefix(part: u64) -> String {
    format!("{part:05}")
}

fn save(writer: u64, sequence: u64, cells: impl IntoIterator<Item = u64>) -> Save {
    let id = SaveId { writer: WriterId::from_random(writer), sequence };
    Save::new(id, cells.into_iter().map(put).collect())
}

/// Writes a new room, a part to a save. Returns the most memory that its hub has had, in KiB.
pub async fn fill(store: &OsStr, room: &RoomName, cells: u64) -> Result<u64> {
    let hub = Server::hub(store)?;
    let mut writer = Peer::greet(&hub.url).await?;
    for parts in Vec::from_iter(0..cells.div_ceil(PART)).chunks(256) {
        let part =
            |part: &u64| submit(room, save(1, part + 1, part * PART..cells.min((part + 1) * PART)));
        writer.write(&Vec::from_iter(parts.iter().map(part)), 16).await?;
    }
    Ok(hub.memory()?.1)
}

/// Measures such a room.
pub async fn costs(store: &OsStr, room: &RoomName, cells: u64) -> Result<Costs> {
    let (folder, part) = (tempfile::tempdir()?, prefix(cells / PART / 2));
    let mut costs = Costs {
        selecting: Duration::MAX,
        selected_bytes: 0,
        restarting: Duration::MAX,
        restart_memory: 0,
    };
    for round in 0..ROUNDS {
        let start = Instant::now();
        let hub = Server::hub(store)?;
        let one = submit(room, save(2 + round as u64, 1, [0]));
        Peer::greet(&hub.url).await?.write(&[one], 1).await?;
        costs.restarting = costs.restarting.min(start.elapsed());
        costs.restart_memory = costs.restart_memory.max(hub.memory()?.1);

        let replica = folder.path().join(round.to_string());
        let client = Client::builder(replica).hub(&hub.url).open().await?;
        let start = Instant::now();
        let held = client.room_part(room, [&part]).await?;
        held.sync().await?;
        costs.selecting = costs.selecting.min(start.elapsed());
        ensure!(held.keys("").len() as u64 == PART, "the client has the wrong cells");
        client.close().await?;
        costs.selected_bytes = Peer::greet(&hub.url).await?.follow_part(room, &part).await?.1;
    }
    Ok(costs)
}

/// Replaces cells all over such a room, one to a save. Returns the saves a second, and the most memory that the hub has had, in KiB.
pub async fn scatter(store: &OsStr, room: &RoomName, cells: u64, saves: u64) -> Result<(f64, u64)> {
    let (hub, mut random) = (Server::hub(store)?, fastrand::Rng::with_seed(1));
    let mut writer = Peer::greet(&hub.url).await?;
    let one = |sequence| submit(room, save(100, sequence, [random.u64(..cells)]));
    let (saves, start) = (Vec::from_iter((1..=saves).map(one)), Instant::now());
    writer.write(&saves, IN_FLIGHT).await?;
    Ok((saves.len() as f64 / start.elapsed().as_secs_f64(), hub.memory()?.1))
}

/// Each reader follows a part of its own, and one writer goes round the first `written` of those. Returns the saves a second,
/// counted until the readers have every one.
pub async fn deliver(store: &OsStr, room: &RoomName, readers: u64, written: u64) -> Result<f64> {
    let hub = Server::hub(store)?;
    let mut writer = Peer::greet(&hub.url).await?;
    writer.write(&[submit(room, save(1, 1, (0..readers).map(|part| part * PART)))], 1).await?;
    let (mut idle, mut reading) = (Vec::new(), Vec::new());
    for part in 0..readers {
        let mut reader = Peer::greet(&hub.url).await?;
        ensure!(
            reader.follow_part(room, &prefix(part)).await?.0 == 1,
            "a reader has the wrong cells"
        );
        if part < written {
            reading.push(tokio::spawn(read(reader, SAVES / written)))
        } else {
            idle.push(reader)
        }
    }
    let saves = Vec::from_iter(
        (0..SAVES).map(|number| submit(room, save(2, number + 1, [number % written * PART]))),
    );
    let start = Instant::now();
    writer.write(&saves, IN_FLIGHT).await?;
    let done = try_join_all(reading).await?.into_iter().collect::<Result<Vec<_>>>();
    done.map(|_| SAVES as f64 / start.elapsed().as_secs_f64())
}

async fn read(mut reader: Peer, saves: u64) -> Result<Peer> {
    let mut count = 0;
    while count < saves {
        if let Envelope::Room { frame: RoomFrame::Excerpt(excerpt), .. } =
            Codec::Protobuf.decode(reader.receive().await?)?
        {
            count += excerpt.epochs.len() as u64;
        }
    }
    ensure!(count == saves, "a reader has got another's saves");
    Ok(reader)
}
