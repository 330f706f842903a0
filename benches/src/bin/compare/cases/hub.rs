//! `hub/`: saves confirmed end to end, and saves passed on to many readers.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use syncline::{Client, Epoch, Outcome};
use syncline_benches::Row;
use syncline_benches::load::{Peer, Server, insert_rows, submit, value};
use syncline_crdt::{Crdt, Delta, PeerId, Text, TextDelta};
use syncline_wire::native::{
    Change, CrdtKind, Cursor, Envelope, Op, RoomFrame, Save, SaveId, Target, WriterId,
};
use syncline_wire::{Codec, RoomName};
use tokio::runtime::{Builder, Runtime};
use yrs::updates::decoder::Decode;
use yrs::{GetString, Text as _, Transact};

use super::hocuspocus;
use crate::Comparison;

const ROUNDS: usize = 9;
const SAVES: u64 = 100_000;
const ROWS_PER_COMMIT: u64 = 100;

/// It reads every cell that a save changes.
const VALIDATOR: &str = r#"export function validate(save) {
  for (const key of save.keys) {
    const value = save.after(key);
    if (typeof value !== "string" || value.length > 100) throw new Error(`${key} must be a short text`);
  }
}"#;

const READERS: usize = 50;
const KEYSTROKES: usize = 30_000;
/// The rounds take these in turn, so that each side is judged by the one that suits it.
const IN_FLIGHT: [usize; 3] = [256, 128, 64];

/// The last character typed. A reader only looks for it, so neither side's readers decode anything.
const END: &str = "\u{10fffd}";

#[derive(Clone, Copy, PartialEq)]
enum Setup {
    Usual,
    Validating,
    WithoutHistory,
}

pub fn run(comparison: &mut Comparison) -> Result<()> {
    if comparison.wants("hub/confirmed") {
        let (runtime, raw) = (Runtime::new()?, |_| {
            Ok(insert_rows(SAVES / ROWS_PER_COMMIT, ROWS_PER_COMMIT)?.iter().sum())
        });
        let [ours, theirs] =
            best(&rates(SAVES as usize, |_| runtime.block_on(confirm(Setup::Usual)), raw)?);
        comparison.report(&Row::rate("hub/confirmed", "k/s", ours, "raw SQLite", theirs))?;
    }
    for (case, setups, peer) in [
        ("hub/confirmed/validated", [Setup::Validating, Setup::Usual], "no rules"),
        ("hub/confirmed/history", [Setup::Usual, Setup::WithoutHistory], "no history"),
    ] {
        if comparison.wants(case) {
            let runtime = &Runtime::new()?;
            let [ours, theirs] = setups.map(|setup| move |_| runtime.block_on(confirm(setup)));
            let [ours, theirs] = best(&rates(SAVES as usize, ours, theirs)?);
            comparison.report(&Row::rate(case, "k/s", ours, peer, theirs))?;
        }
    }
    if comparison.wants("hub/fanout") {
        // One thread, so that the other core is the server's.
        let (runtime, folder) =
            (Builder::new_current_thread().enable_all().build()?, tempfile::tempdir()?);
        let (hub, peer) = (Server::hub(folder.path())?, hocuspocus::start()?);
        let rounds = rates(
            KEYSTROKES * READERS,
            |round| runtime.block_on(fan_out_ours(&hub.url, round)),
            |round| runtime.block_on(fan_out_theirs(&peer.url, round)),
        )?;
        for (first, window) in IN_FLIGHT.iter().enumerate() {
            let [ours, theirs] = best(rounds[first..].iter().step_by(IN_FLIGHT.len()));
            eprintln!("hub/fanout with {window} in flight: {ours:.0} against {theirs:.0} k/s");
        }
        let [ours, theirs] = best(&rounds);
        comparison.report(&Row::rate("hub/fanout", "k/s", ours, "Hocuspocus", theirs))?;
    }
    Ok(())
}

/// Each round's, in thousands a second. The two take turns, and each times only its own work.
fn rates(
    count: usize,
    ours: impl Fn(usize) -> Result<Duration>,
    theirs: impl Fn(usize) -> Result<Duration>,
) -> Result<Vec<[f64; 2]>> {
    let rate = |time: Duration| count as f64 / time.as_secs_f64() / 1000.0;
    (0..ROUNDS).map(|round| Ok([ours(round)?, theirs(round)?].map(rate))).collect()
}

fn best<'a>(rounds: impl IntoIterator<Item = &'a [f64; 2]>) -> [f64; 2] {
    rounds.into_iter().fold([0.0; 2], |best, round| [best[0].max(round[0]), best[1].max(round[1])])
}

/// Each save makes a new cell. The time runs from the first edit until the last outcome is on the replica's disk.
async fn confirm(setup: Setup) -> Result<Duration> {
    let folder = tempfile::tempdir()?;
    let store = folder.path().join("hub");
    let hub = match setup {
        Setup::Usual => Server::hub(&store),
        Setup::Validating => Server::hub_with_script(&store, VALIDATOR),
        Setup::WithoutHistory => Server::hub_without_history(&store),
    }?;
    let client = Client::builder(folder.path().join("replica")).hub(&hub.url).open().await?;
    let room = client.room("room").await?;
    room.sync().await?;
    let cells = Vec::from_iter((0..SAVES).map(|number| (format!("{number:08}"), value(number))));

    let (start, mut last) = (Instant::now(), None);
    for (key, value) in &cells {
        last = Some(room.edit(|tx| tx.put(key, value))?);
    }
    let outcome = last.expect("there are saves").outcome().await?;
    let time = start.elapsed();

    ensure!(
        outcome == Outcome::Accepted { epoch: Epoch::new(SAVES) },
        "the last save ended as {outcome:?}"
    );
    let bad = room.edit(|tx| tx.put("00000000", &0))?.outcome().await?;
    ensure!(
        matches!(bad, Outcome::Returned(_)) == (setup == Setup::Validating),
        "a bad save ended as {bad:?}"
    );
    client.close().await?;
    drop(hub);
    let restarted = Server::hub(&store)?;
    let (_, stored) =
        Peer::greet(&restarted.url).await?.follow(room.name(), Cursor::default()).await?;
    ensure!(stored == cells.len(), "the hub has {stored} cells on its disk");
    Ok(time)
}

fn keystrokes() -> impl Iterator<Item = &'static str> {
    "the quick brown fox ".split_inclusive(|_| true).cycle().take(KEYSTROKES - 1).chain([END])
}

/// Returns the time until every reader has the last character, and the frames that they got.
async fn fan_out(
    readers: Vec<Peer>,
    write: impl Future<Output = Result<()>>,
) -> Result<(Duration, Vec<Bytes>)> {
    let read = |(index, mut reader): (usize, Peer)| async move {
        let (mut kept, mut bytes, end) = (Vec::new(), 0, memchr::memmem::Finder::new(END));
        loop {
            let frame = reader.receive().await?;
            bytes += frame.len();
            kept.extend((index == 0).then(|| Bytes::copy_from_slice(&frame)));
            if end.find(&frame).is_some() {
                return anyhow::Ok((bytes, kept, reader));
            }
        }
    };
    let (start, readers) =
        (Instant::now(), readers.into_iter().enumerate().map(read).map(tokio::spawn));
    let readers = try_join_all(readers);
    write.await?;
    let mut read = readers.await?.into_iter().collect::<Result<Vec<_>>>()?;
    let time = start.elapsed();
    ensure!(read.iter().all(|(bytes, ..)| *bytes == read[0].0), "the readers got different frames");
    Ok((time, read.swap_remove(0).1))
}

async fn fan_out_ours(url: &str, round: usize) -> Result<Duration> {
    let room: RoomName = format!("room{round}").parse()?;
    let (writer, mut text, mut saves) =
        (WriterId::from_random(1 << 52 | 7), Text::new(PeerId::new(1 << 52 | 7)), Vec::new());
    for (sequence, keystroke) in (1..).zip(keystrokes()) {
        let (typed, delta) = text.record(|text| text.insert(text.len(), keystroke));
        let op = typed.map(|()| Op::Edit { kind: CrdtKind::Text, delta: delta.encode().into() })?;
        let mut save = Save::new(
            SaveId { writer, sequence },
            vec![Change { key: "text".parse()?, target: Target::Any, recreate: false, op }],
        );
        save.builds_on.extend((sequence > 1).then(|| SaveId { writer, sequence: sequence - 1 }));
        saves.push(submit(&room, save));
    }
    let join = async |_| {
        let mut peer = Peer::greet(url).await?;
        peer.follow(&room, Cursor::default()).await.map(|_| peer)
    };
    let (mut writer, readers) = (join(0).await?, try_join_all((0..READERS).map(join)).await?);
    let (time, frames) =
        fan_out(readers, writer.write(&saves, IN_FLIGHT[round % IN_FLIGHT.len()])).await?;

    let mut read = Text::new(PeerId::new(0));
    for frame in frames {
        let Envelope::Room { frame: RoomFrame::Delta(delta), .. } =
            Codec::Protobuf.decode(frame)?
        else {
            continue;
        };
        for change in delta.saves.iter().flat_map(|save| &save.changes) {
            if let Op::Edit { delta, .. } = &change.op {
                read.apply(&TextDelta::decode(delta)?)?;
            }
        }
    }
    ensure!(
        String::from(&read) == String::from_iter(keystrokes()),
        "our readers have the wrong text"
    );
    Ok(time)
}

async fn fan_out_theirs(url: &str, round: usize) -> Result<Duration> {
    let room = &format!("room{round}");
    let [written, read] = [7, 8].map(yrs::Doc::with_client_id);
    let (text, mut updates) = (written.get_or_insert_text("text"), Vec::new());
    for (position, keystroke) in (0..).zip(keystrokes()) {
        let mut transaction = written.transact_mut();
        text.insert(&mut transaction, position, keystroke);
        updates.push(hocuspocus::update(room, &transaction.encode_update_v1()));
    }
    let join = |_| hocuspocus::join(url, room);
    let (mut writer, readers) = (join(0).await?, try_join_all((0..READERS).map(join)).await?);
    let (time, frames) = fan_out(
        readers,
        writer.pipeline(&updates, IN_FLIGHT[round % IN_FLIGHT.len()], hocuspocus::confirms),
    )
    .await?;

    for frame in frames {
        if let Some(update) = hocuspocus::content(&frame)? {
            read.transact_mut().apply_update(yrs::Update::decode_v1(&update)?)?;
        }
    }
    let text = read.get_or_insert_text("text").get_string(&read.transact());
    ensure!(
        text == String::from_iter(keystrokes()),
        "the readers of Hocuspocus have the wrong text"
    );
    Ok(time)
}
