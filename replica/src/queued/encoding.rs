//! The stored form of saves and runs. Most edits say what their save's changes do, and are only pointed to.

use std::error::Error;
use std::sync::Arc;

use bytes::Bytes;
use syncline_crdt::packing::{Reader, Writer, read_block, write_block};
use syncline_wire::native::{Change, Op, Run, Save, SaveId};
use syncline_wire::{Epoch, Protobuf};

use super::{QueuedRun, QueuedSave, Stretch};
use crate::cell::run;
use crate::{Edit, Ticket};

type Damage = Box<dyn Error>;

/// What a stretch is.
const SAVE: u8 = 0;
const SAVE_WITH_NOTES: u8 = 1;
const RUN: u8 = 2;

/// What an edit is.
const JSON: u8 = 0;
const SPLICE: u8 = 1;
const PUT: u8 = 2;

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("edits have only string keys")
}

pub(crate) fn write_stretch(writer: &mut Writer, stretch: &Stretch) {
    writer.number(stretch.tickets().start().get());
    match stretch {
        Stretch::Save(queued) => {
            writer.byte(if queued.notes.is_some() { SAVE_WITH_NOTES } else { SAVE });
            writer.bytes(&queued.save.to_protobuf());
            write_edits(writer, queued, &mut 0);
            queued.notes.iter().for_each(|notes| writer.bytes(&json(notes)));
        }
        Stretch::Run(queued) => {
            let Run { first, count, key, kind, generation, deltas, .. } = &queued.run;
            writer.byte(RUN);
            writer.bytes(&json(&(first, count, key, kind, generation, queued.size)));
            writer.bytes(deltas);
            writer.bytes(&queued.edits);
        }
    }
}

pub(crate) fn read_stretches(bytes: &Bytes) -> Result<Vec<Stretch>, Damage> {
    let (mut reader, mut stretches) = (Reader::new(bytes), Vec::new());
    while !reader.is_empty() {
        let ticket = Ticket::new(reader.number()?);
        stretches.push(match reader.byte()? {
            form @ (SAVE | SAVE_WITH_NOTES) => {
                let save = Save::from_own_protobuf(bytes.slice_ref(reader.bytes()?))?;
                let edits = read_edits(&mut reader, &save.changes, &mut 0)?;
                let notes =
                    if form == SAVE { None } else { serde_json::from_slice(reader.bytes()?)? };
                Stretch::Save(Arc::new(QueuedSave { ticket, save, edits, notes }))
            }
            RUN => {
                let (first, count, key, kind, generation, size): (
                    SaveId,
                    u32,
                    _,
                    _,
                    Option<Epoch>,
                    _,
                ) = serde_json::from_slice(reader.bytes()?)?;
                let mut run = Run::new(
                    first,
                    Some(count).filter(|count| *count > 0).ok_or("a run is empty")?,
                    key,
                    kind,
                    generation,
                );
                run.deltas = bytes.slice_ref(reader.bytes()?);
                Stretch::Run(Arc::new(QueuedRun {
                    ticket,
                    run,
                    edits: bytes.slice_ref(reader.bytes()?),
                    size,
                }))
            }
            _ => return Err("a queued save has an unknown form".into()),
        });
    }
    Ok(stretches)
}

pub(super) fn pack_edits(saves: &[Arc<QueuedSave>]) -> Bytes {
    let (mut plain, mut packed, mut caret) = (Writer::default(), Writer::default(), 0);
    saves.iter().for_each(|queued| write_edits(&mut plain, queued, &mut caret));
    write_block(&mut packed, plain.as_slice());
    packed.into_vec().into()
}

pub(super) fn unpack(queued: &QueuedRun) -> Result<Vec<Arc<QueuedSave>>, Damage> {
    let edits = read_block(&mut Reader::new(&queued.edits))?;
    let (mut reader, mut caret) = (Reader::new(&edits), 0);
    let with_edits = |(save, offset): (Save, u64)| {
        let edits = read_edits(&mut reader, &save.changes, &mut caret)?;
        Ok(Arc::new(QueuedSave::new(queued.ticket.plus(offset), save, edits)))
    };
    run::unpack(&queued.run)?.into_iter().zip(0..).map(with_edits).collect()
}

/// `caret` is the position of the splice before.
fn write_edits(writer: &mut Writer, queued: &QueuedSave, caret: &mut u64) {
    let changes = &queued.save.changes;
    writer.count(queued.edits.len());
    for edit in &queued.edits {
        match (edit, changes.binary_search_by(|change| change.key.cmp(edit.key()))) {
            (Edit::Splice { pos, delete, text, .. }, Ok(change)) => {
                writer.byte(SPLICE);
                writer.count(change);
                writer.near(std::mem::replace(caret, *pos as u64), *pos as u64);
                writer.count(*delete);
                writer.bytes(text.as_bytes());
            }
            (Edit::Put { value, expect: None, .. }, Ok(change)) if matches!(&changes[change].op, Op::Put(put) if put == value) =>
            {
                writer.byte(PUT);
                writer.count(change);
            }
            _ => {
                writer.byte(JSON);
                writer.bytes(&json(edit));
            }
        }
    }
}

fn read_edits(
    reader: &mut Reader<'_>,
    changes: &[Change],
    caret: &mut u64,
) -> Result<Vec<Edit>, Damage> {
    let mut edits = Vec::with_capacity(1);
    for _ in 0..reader.count()? {
        let form = reader.byte()?;
        if form == JSON {
            edits.push(serde_json::from_slice(reader.bytes()?)?);
            continue;
        }
        let Change { key, op, .. } =
            changes.get(reader.narrow::<usize>()?).ok_or("an edit has no change")?;
        edits.push(match (form, op) {
            (SPLICE, _) => {
                *caret = reader.near(*caret)?;
                let (pos, delete) = ((*caret).try_into()?, reader.narrow()?);
                Edit::Splice {
                    key: key.clone(),
                    pos,
                    delete,
                    text: str::from_utf8(reader.bytes()?)?.into(),
                }
            }
            (PUT, Op::Put(value)) => {
                Edit::Put { key: key.clone(), value: value.clone(), expect: None }
            }
            _ => return Err("an edit has an unknown form".into()),
        });
    }
    Ok(edits)
}
