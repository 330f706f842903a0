//! What every outbox store does, and how a journal reads damage.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, bail};
use serde_json::json;
use syncline_reliable_sync::{
    JournalStore, Lane, MemoryStore, OutboxStore, SqliteStore, StoreError, Write,
};

use crate::facts::Object;

const LANE: Lane = Lane::Graph;

pub fn replay_protocol(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let (folder, memory) = (tempfile::tempdir()?, MemoryStore::default());
        protocol(&mut scenario.clone(), || Ok(memory.clone())).context("in memory")?;
        protocol(&mut scenario.clone(), || JournalStore::open(folder.path().join("journal")))
            .context("in a journal")?;
        protocol(scenario, || SqliteStore::open(folder.path().join("sqlite"))).context("in SQLite")
    })
}

fn protocol<S: OutboxStore>(
    scenario: &mut Object,
    open: impl Fn() -> Result<S, StoreError>,
) -> Result<()> {
    let mut store = open()?;
    for position in scenario.optional::<Vec<u64>>("put_epochs")?.unwrap_or_default() {
        store.commit(&[Write::Put { lane: LANE, position, frame: "frame".into() }])?;
    }
    for through in scenario.optional::<Vec<u64>>("ack_through")?.unwrap_or_default() {
        store.commit(&[Write::Acknowledge { lane: LANE, through }])?;
    }
    if let Some(names) = scenario.optional::<Vec<String>>("open_handles")? {
        let mut handles = names
            .into_iter()
            .map(|name| Ok((name, open()?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        scenario.each("save_cursor", |save| {
            let handle =
                handles.get_mut(&save.take::<String>("handle")?).context("no such handle")?;
            Ok(handle.commit(&[Write::Acknowledge { lane: LANE, through: save.take("epoch")? }])?)
        })?;
    }
    if scenario.optional("restart")? == Some(true) {
        store = open()?;
    }
    let (contents, after) = (store.load()?, scenario.optional("scan_after")?.unwrap_or(0));
    let epochs: Vec<u64> =
        contents.frames(LANE).map(|(epoch, _)| epoch).filter(|epoch| *epoch > after).collect();
    let cursor = contents.cursor(LANE);
    scenario.expect(
        "expect",
        json!({
            "cursor": cursor, "loaded_cursor": cursor,
            "epochs": epochs, "retained": epochs, "replay": epochs, "replay_from_zero": epochs,
        }),
    )
}

/// The records are logical. Each is written here as one commit, from the documented layout.
pub fn replay_journals(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let mut journal = crate::journal::header();
        scenario.each("records", |record| append_commit(&mut journal, record))?;
        if let Some(mut fault) = scenario.optional::<Object>("tail_fault")? {
            let end = journal.len().saturating_add(fault.take("keep_bytes")?);
            append_commit(&mut journal, &mut fault)?;
            journal.truncate(end);
            fault.check(json!({ "kind": "torn_record" }))?;
        }
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join("journal"), journal)?;
        let after: u64 = scenario.take("scan_after")?;
        let facts = match JournalStore::open(folder.path().join("journal"))
            .and_then(|mut store| store.load())
        {
            Ok(contents) => {
                let kept = contents.frames(LANE).filter(|(epoch, _)| *epoch > after);
                let (epochs, frames): (Vec<u64>, Vec<&[u8]>) =
                    kept.map(|(epoch, frame)| (epoch, &frame[..])).unzip();
                json!({ "outcome": "accept", "retained_epochs": epochs, "retained_frames": frames })
            }
            Err(StoreError::Damaged(_)) => json!({ "outcome": "reject" }),
            Err(other) => bail!(other),
        };
        scenario.expect("expect", facts)
    })
}

fn append_commit(journal: &mut Vec<u8>, record: &mut Object) -> Result<()> {
    let opcode = match record.take::<String>("op")?.as_str() {
        "put" => 1,
        "delete" => 2,
        _ => 0xee,
    };
    let mut body = [&[opcode, 0][..], &record.take::<u64>("epoch")?.to_le_bytes()].concat();
    if let Some(frame) = record.optional::<Vec<u8>>("frame")? {
        body.extend((frame.len() as u64).to_le_bytes().into_iter().chain(frame));
    }
    crate::journal::append_commit(journal, &body);
    Ok(())
}
