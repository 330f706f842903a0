//! From a real client's edit, through its disk and the hub's, to readers that decode each delta.

use std::ffi::OsStr;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use syncline::Client;
use syncline_benches::load::{Peer, Server, insert_rows, value};
use syncline_wire::Codec;
use syncline_wire::native::{Cursor, Envelope, RoomFrame};

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "1000")]
    saves_per_second: NonZeroU32,
    #[arg(long, default_value = "10")]
    seconds: NonZeroU32,
    #[arg(long, default_value = "50")]
    readers: NonZeroU32,
    /// Put the readers on a second hub, which needs --store
    #[arg(long)]
    across: bool,
}

pub async fn run(
    store: &OsStr,
    Options { saves_per_second, seconds, readers, across }: Options,
) -> Result<()> {
    let (hub, name, folder) = (Server::hub(store)?, crate::new_room(), tempfile::tempdir()?);
    let other = across.then(|| Server::hub(store)).transpose()?;
    let saves = saves_per_second.saturating_mul(seconds).get();
    let mut tasks = Vec::new();
    for _ in 0..readers.get() {
        let mut reader = Peer::greet(&other.as_ref().unwrap_or(&hub).url).await?;
        reader.follow(&name, Cursor::default()).await?;
        tasks.push(tokio::spawn(read(reader, saves as usize)));
    }
    let client = Client::builder(folder.path()).hub(&hub.url).open().await?;
    let room = client.room(name.as_str()).await?;
    room.sync().await?;

    // A thread keeps finer time than tokio's timer.
    let write = tokio::task::spawn_blocking(move || {
        let (start, mut made) = (Instant::now(), Vec::new());
        for number in 0..saves {
            let due = start + Duration::from_secs(number.into()) / saves_per_second.get();
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            // From when it was due, so that a writer which is held up hides nothing.
            made.push(due);
            room.edit(|tx| tx.put(&(number % 1000).to_string(), &value(number.into())))?;
        }
        anyhow::Ok(made)
    });
    let (made, mut latencies) = (write.await??, Vec::new());
    for arrivals in try_join_all(tasks).await? {
        latencies.extend(arrivals?.into_iter().zip(&made).map(|(arrived, made)| arrived - *made));
    }
    client.close().await?;
    let ([p50, p99], [commit, slow_commit]) =
        (percentiles(latencies), percentiles(insert_rows(2000, 1)?));
    println!("{saves} saves to {readers} readers: p50 {p50:.2?}, p99 {p99:.2?}");
    println!("one commit of raw SQLite: p50 {commit:.2?}, p99 {slow_commit:.2?}");
    println!(
        "the aim for p99, 3 ms and two median commits: {:.2?}",
        Duration::from_millis(3) + 2 * commit
    );
    Ok(())
}

/// When each save arrived.
async fn read(mut reader: Peer, saves: usize) -> Result<Vec<Instant>> {
    let (mut arrivals, mut pinged) = (Vec::with_capacity(saves), Instant::now());
    while arrivals.len() < saves {
        if let Envelope::Room { frame: RoomFrame::Delta(delta), .. } =
            Codec::Protobuf.decode(reader.receive().await?)?
        {
            ensure!(delta.base_epoch.get() == arrivals.len() as u64, "a reader has missed a save");
            arrivals.resize(arrivals.len() + delta.saves.len(), Instant::now());
        }
        if pinged.elapsed() > Duration::from_secs(5) {
            pinged = Instant::now();
            reader.ping().await?;
        }
    }
    Ok(arrivals)
}

fn percentiles(mut times: Vec<Duration>) -> [Duration; 2] {
    times.sort_unstable();
    [50, 99].map(|percent| times[times.len() * percent / 100])
}
