//! `history/`: what a hub stores to keep every keystroke, and how soon it has a past text again.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};
use bytes::Bytes;
use diamond_types::list::ListCRDT;
use loro::LoroDoc;
use syncline::history::{PageQuery, Point};
use syncline::{Epoch, Hub, Timing};
use syncline_benches::load::{Peer, submit};
use syncline_benches::{Contender, Row, Trace, race};
use syncline_crdt::Text;
use syncline_crdt::packing::Reader;
use syncline_replica::store::RowKind;
use syncline_wire::native::{
    Change, CrdtKind, Finding, Inquiry, Op, Question, Reply, Save, SaveId, Target, WriterId,
};
use tokio::runtime::Runtime;

use super::editors::{Editor, Keeper};
use super::histories::{replay, updates};
use crate::Comparison;

const CHECKOUTS: usize = 100;

/// The hub archives what is left of a log once that is this old.
const IDLE: Duration = Duration::from_millis(500);

pub fn run(comparison: &mut Comparison) -> Result<()> {
    for (case, file) in comparison.trace_cases("history/size/")? {
        let (saves, peers) =
            match (file.read_sequential()?.map(Trace::into_ascii), file.read_concurrent()?) {
                (Some(trace), _) => (
                    keystrokes(&trace)?,
                    [
                        ListCRDT::replay(&trace, None)?.save()?,
                        LoroDoc::replay(&trace, None)?.save()?,
                    ],
                ),
                (_, Some(history)) => (
                    updates::<Text>(&history)?,
                    [replay::<ListCRDT>(&history)?.save()?, replay::<LoroDoc>(&history)?.save()?],
                ),
                _ => continue,
            };
        let folder = tempfile::tempdir()?;
        Runtime::new()?.block_on(write(folder.path(), saves))?;
        let (bytes, times) = stored(folder.path())?;
        let [diamond, loro] = peers.map(|saved| saved.len() as f64);
        let (peer, theirs) =
            if diamond < loro { (ListCRDT::NAME, diamond) } else { (LoroDoc::NAME, loro) };
        comparison.report(&Row::cost(&case, "bytes", (bytes - times) as f64, peer, theirs))?;
        comparison.report(&Row::cost(
            &format!("{case}/with-times"),
            "bytes",
            bytes as f64,
            peer,
            theirs,
        ))?;
    }
    comparison
        .for_each_trace("history/checkout/", |case, trace| checkout(case, &trace.into_ascii()))
}

/// Each transaction's writer and delta.
fn keystrokes(trace: &Trace) -> Result<Vec<(u64, Vec<u8>)>> {
    let mut deltas = Vec::new();
    Text::replay(trace, Some(&mut deltas))?;
    Ok(deltas.into_iter().map(|delta| (1, delta)).collect())
}

async fn start(folder: &Path) -> Result<Hub> {
    let (mut limits, mut timing) = (syncline::Limits::default(), Timing::default());
    (limits.saves_per_second, timing.idle_room) = (u32::MAX, IDLE);
    Ok(Hub::builder(folder).limits(limits).timing(timing).listen("127.0.0.1:0").start().await?)
}

async fn inquire(peer: &mut Peer, inquiry: Inquiry) -> Result<Finding> {
    match peer.ask(Question::History { room: "room".parse()?, inquiry: Box::new(inquiry) }).await? {
        Reply::Found(finding) => Ok(*finding),
        other => bail!("the hub answered with {other:?}"),
    }
}

/// Makes a save of each delta, and leaves the hub time to archive them.
async fn write(folder: &Path, deltas: Vec<(u64, Vec<u8>)>) -> Result<()> {
    let (hub, room, mut counts) = (start(folder).await?, "room".parse()?, HashMap::<_, u64>::new());
    let save = |(writer, delta): (u64, Vec<u8>)| {
        let sequence = *counts.entry(writer).and_modify(|count| *count += 1).or_insert(1);
        let op = Op::Edit { kind: CrdtKind::Text, delta: delta.into() };
        let change = Change { key: "text".parse()?, target: Target::Any, recreate: false, op };
        let id = SaveId { writer: WriterId::from_random(writer), sequence };
        let mut save = Save::new(id, vec![change]);
        save.builds_on.extend((sequence > 1).then(|| SaveId { sequence: sequence - 1, ..id }));
        Ok(submit(&room, save))
    };
    let saves = deltas.into_iter().map(save).collect::<Result<Vec<Bytes>>>()?;
    let mut peer = Peer::greet(&hub.url()).await?;
    peer.write(&saves, 256).await?;
    for _ in 0..3 {
        tokio::time::sleep(IDLE).await;
        inquire(&mut peer, Inquiry::Overview(Point::Now)).await?;
    }
    drop(peer);
    hub.shutdown().await;
    Ok(())
}

/// The bytes of all that the history is read from, any part of the log that is not archived included; and those of its times.
fn stored(folder: &Path) -> Result<(usize, usize)> {
    let store = rusqlite::Connection::open(folder.join("hub.sqlite"))?;
    let sql = "SELECT kind, body FROM rows WHERE kind IN (?1, ?2)
        OR kind = ?3 AND part >= (SELECT CAST(body AS TEXT) ->> 'archived' FROM rows WHERE kind = ?1)";
    let kinds = [RowKind::HistoryIndex, RowKind::History, RowKind::Log].map(|kind| kind as u8);
    let (mut bytes, mut times) = (0, 0);
    for row in store.prepare(sql)?.query_map(kinds, |row| <(u8, Vec<u8>)>::try_from(row))? {
        let (kind, body) = row?;
        bytes += body.len();
        // A segment starts with its form, no blobs, its two epochs, and the length and the bytes of its times.
        if let ([1, 0, rest @ ..], true) = (&body[..], kind == RowKind::History as u8) {
            let mut reader = Reader::new(rest);
            (0..3).try_for_each(|_| reader.number().map(drop))?;
            times += reader.bytes()?.len();
        }
    }
    Ok((bytes, times))
}

/// Ours starts a hub on its store and asks over a socket. Loro loads its snapshot from memory.
fn checkout(case: &str, trace: &Trace) -> Result<Row> {
    let (saves, mut random) = (keystrokes(trace)?, fastrand::Rng::with_seed(1));
    let epochs = Vec::from_iter((0..CHECKOUTS).map(|_| random.usize(1..=saves.len())));
    let (mut loro, mut then) = (<LoroDoc as Editor>::new(1), HashMap::new());
    for (patches, epoch) in trace.transactions().zip(1..) {
        loro.edit(patches, None)?;
        then.extend(
            epochs.contains(&epoch).then(|| (epoch, (loro.oplog_frontiers(), loro.text()))),
        );
    }
    let (folder, runtime, snapshot) = (tempfile::tempdir()?, Runtime::new()?, loro.save()?);
    runtime.block_on(write(folder.path(), saves))?;
    let ours = async || {
        let hub = start(folder.path()).await?;
        let (mut peer, mut texts) = (Peer::greet(&hub.url()).await?, Vec::new());
        for epoch in &epochs {
            let inquiry = Inquiry::Cells {
                at: Epoch::new(*epoch as u64).into(),
                page: PageQuery::of("text"),
            };
            let Finding::Cells(found) = inquire(&mut peer, inquiry).await? else {
                bail!("those are no cells")
            };
            texts.extend(found.cells.values().flat_map(|text| text.to::<String>()));
        }
        drop(peer);
        hub.shutdown().await;
        Ok(texts)
    };
    let theirs = || {
        let loro = LoroDoc::load(&snapshot)?;
        epochs
            .iter()
            .map(|epoch| Ok(loro.checkout(&then[epoch].0).map(|()| loro.text())?))
            .collect()
    };
    let expected = Vec::from_iter(epochs.iter().map(|epoch| then[epoch].1.clone()));
    let ours = Contender::new("syncline", || runtime.block_on(ours()));
    race(case, &expected, ours, vec![Contender::new(LoroDoc::NAME, theirs)])
}
