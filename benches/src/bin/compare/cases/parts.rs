//! `parts/`: what it costs to hold part of a large room, against the same in a small one.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use syncline::Client;
use syncline_benches::Row;
use syncline_benches::load::{Peer, Server, put, submit};
use syncline_wire::native::{Envelope, RoomFrame, Save, SaveId, WriterId};
use syncline_wire::{Codec, RoomName};
use tokio::runtime::{Builder, Runtime};

use crate::Comparison;

const ROUNDS: usize = 7;

/// Keys are numbers of eight digits, so each prefix of five has this many.
const PART: u64 = 1000;
const LARGE: u64 = 1_000_000;

const SAVES: u64 = 50_000;
const IN_FLIGHT: usize = 256;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    if comparison.wants("parts/large") {
        Runtime::new()?.block_on(large_room(comparison))?;
    }
    if comparison.wants("parts/readers") {
        // One thread, so that the other core is the hub's.
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let mut best = [0.0_f64; 3];
        for _ in 0..ROUNDS {
            for (best, (readers, written)) in
                best.iter_mut().zip([(10, 10), (1000, 10), (1000, 1000)])
            {
                let time = runtime.block_on(deliver(readers, written))?;
                *best = best.max(SAVES as f64 / time.as_secs_f64() / 1000.0);
            }
        }
        comparison.report(&Row::rate(
            "parts/readers/idle",
            "k/s",
            best[1],
            "10 readers",
            best[0],
        ))?;
        comparison.report(&Row::rate(
            "parts/readers/each",
            "k/s",
            best[2],
            "10 readers",
            best[0],
        ))?;
    }
    Ok(())
}

fn prefix(part: u64) -> String {
    format!("{part:05}")
}

fn save(writer: u64, sequence: u64, cells: impl IntoIterator<Item = u64>) -> Save {
    Save::new(
        SaveId { writer: WriterId::from_random(writer), sequence },
        cells.into_iter().map(put).collect(),
    )
}

async fn large_room(comparison: &mut Comparison) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (ours, theirs) = (
        costs(&folder.path().join("large"), LARGE).await?,
        costs(&folder.path().join("small"), PART).await?,
    );
    let cases = [
        ("select/time", "ms"),
        ("select/bytes", "kB"),
        ("restart/time", "ms"),
        ("restart/memory", "MiB"),
    ];
    for ((case, unit), (ours, theirs)) in cases.into_iter().zip(ours.into_iter().zip(theirs)) {
        comparison.report(&Row::cost(
            &format!("parts/large/{case}"),
            unit,
            ours,
            "1,000 cells",
            theirs,
        ))?;
    }
    Ok(())
}

/// The least time for a new client to have one part on its disk, and the bytes of that; then the least time from starting a hub to one accepted save, and its memory.
async fn costs(folder: &Path, cells: u64) -> Result<[f64; 4]> {
    let (store, room, part) =
        (folder.join("hub"), "room".parse::<RoomName>()?, prefix(cells / PART / 2));
    let hub = Server::hub(&store)?;
    let saves = (0..cells / PART)
        .map(|part| submit(&room, save(1, part + 1, part * PART..(part + 1) * PART)));
    Peer::greet(&hub.url).await?.write(&Vec::from_iter(saves), 16).await?;
    let (mut selecting, mut restarting, mut memory) = (Duration::MAX, Duration::MAX, 0);
    for round in 0..ROUNDS {
        let client = Client::builder(folder.join(round.to_string())).hub(&hub.url).open().await?;
        let start = Instant::now();
        let held = client.room_part(&room, [&part]).await?;
        held.sync().await?;
        selecting = selecting.min(start.elapsed());
        ensure!(held.keys("").len() as u64 == PART, "the client has the wrong cells");
        client.close().await?;
    }
    let (_, bytes) = Peer::greet(&hub.url).await?.follow_part(&room, &part).await?;
    drop(hub);
    for round in 0..ROUNDS as u64 {
        let start = Instant::now();
        let hub = Server::hub(&store)?;
        Peer::greet(&hub.url).await?.write(&[submit(&room, save(2 + round, 1, [0]))], 1).await?;
        (restarting, memory) = (restarting.min(start.elapsed()), hub.memory()?.1);
    }
    Ok([
        selecting.as_secs_f64() * 1e3,
        bytes as f64 / 1e3,
        restarting.as_secs_f64() * 1e3,
        memory as f64 / 1024.0,
    ])
}

/// Each reader follows a part of its own, and one writer goes round the first `written` of those. The time runs until they have every save.
async fn deliver(readers: u64, written: u64) -> Result<Duration> {
    let (folder, room) = (tempfile::tempdir()?, "room".parse::<RoomName>()?);
    let hub = Server::hub(folder.path())?;
    let mut writer = Peer::greet(&hub.url).await?;
    writer.write(&[submit(&room, save(1, 1, (0..readers).map(|part| part * PART)))], 1).await?;
    let (mut idle, mut reading) = (Vec::new(), Vec::new());
    for part in 0..readers {
        let mut reader = Peer::greet(&hub.url).await?;
        ensure!(
            reader.follow_part(&room, &prefix(part)).await?.0 == 1,
            "a reader has the wrong cells"
        );
        if part < written {
            reading.push(tokio::spawn(read(reader, SAVES / written)))
        } else {
            idle.push(reader)
        }
    }
    let saves = Vec::from_iter(
        (0..SAVES).map(|number| submit(&room, save(2, number + 1, [number % written * PART]))),
    );
    let start = Instant::now();
    writer.write(&saves, IN_FLIGHT).await?;
    let done = try_join_all(reading).await?.into_iter().collect::<Result<Vec<_>>>();
    done.map(|_| start.elapsed())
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
