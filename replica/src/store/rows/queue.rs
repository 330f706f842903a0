//! A replica's queue, with many saves to a row.
//!
//! A row's part is its last ticket, and it goes once the head's `first_pending` has passed that. Saves that
//! leave the queue out of turn are named in rows of their own until then.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use syncline_crdt::packing::Writer;
use syncline_wire::Protobuf;
use syncline_wire::native::Save;

use super::kind::{DEQUEUED, QUEUED};
use super::{Damage, LAST_PART, Row, Table, to_json};
use crate::Ticket;
use crate::draft::Intent;
use crate::queued::{QueuedSave, Stretch, read_stretches, write_stretch};
use crate::store::{ReplicaCommit, ReplicaRoom};

/// A row is closed once it has this much.
const ROW_BYTES: usize = 32 << 10;

/// How a row starts. One of version 1 starts with a ticket instead, which is never 0.
const MARKER: [u8; 8] = [0; 8];

pub(super) fn write<T: Table>(table: &mut T, commit: &ReplicaCommit) -> Result<(), T::Error> {
    let first_pending = commit.head.first_pending;
    if let Some(first) = commit.requeued {
        table.delete(QUEUED, "", first.get()..=LAST_PART)?;
    }
    let mut rest = commit.enqueued.iter().peekable();
    while rest.peek().is_some() {
        let (mut body, mut last) = (Writer::default(), Ticket::default());
        body.raw(&MARKER);
        while let Some(stretch) = rest.next_if(|_| body.as_slice().len() < ROW_BYTES) {
            write_stretch(&mut body, stretch);
            last = *stretch.tickets().end();
        }
        table.put(QUEUED, "", last.get(), body.as_slice())?;
    }
    for run in commit.dequeued.chunk_by(|one, next| one.next() == *next) {
        if let Some(last) = run.last().filter(|last| **last >= first_pending) {
            table.put(DEQUEUED, "", last.get(), &to_json(&run[0]))?;
        }
    }
    if let Some(ended) = first_pending.get().checked_sub(1).filter(|_| !commit.dequeued.is_empty())
    {
        [QUEUED, DEQUEUED].into_iter().try_for_each(|kind| table.delete(kind, "", 0..=ended))?;
    }
    Ok(())
}

pub(super) fn add(room: &mut ReplicaRoom, Row { mut body, .. }: Row) -> Result<(), Damage> {
    if body.starts_with(&MARKER) {
        room.queue.extend(read_stretches(&body.slice(MARKER.len()..))?);
        return Ok(());
    }
    while body.has_remaining() {
        let (ticket, intent, save) =
            (Ticket::new(body.try_get_u64_le()?), take(&mut body)?, take(&mut body)?);
        let Intent { edits, .. } = serde_json::from_slice(&intent)?;
        let queued = QueuedSave::new(ticket, Save::from_own_protobuf(save)?, edits);
        room.queue.push(Stretch::Save(Arc::new(queued)));
    }
    Ok(())
}

fn take(body: &mut Bytes) -> Result<Bytes, Damage> {
    let length =
        usize::try_from(body.try_get_u64_le()?).ok().filter(|length| *length <= body.len());
    Ok(body.split_to(length.ok_or("a queued save is cut short")?))
}

pub(super) fn remove(room: &mut ReplicaRoom, row: &Row) -> Result<(), Damage> {
    room.dequeued.push(row.json()?..=Ticket::new(row.part));
    Ok(())
}
