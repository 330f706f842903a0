//! A replica's queue, with many saves to a row.
//!
//! A row's part is its last ticket, and it goes once the head's `first_pending` has passed that. Saves that
//! leave the queue out of turn are named in rows of their own until then.

use bytes::{Buf, BufMut, Bytes};
use syncline_wire::Protobuf;
use syncline_wire::native::Save;

use super::kind::{DEQUEUED, QUEUED};
use super::{Damage, Row, Table, to_json};
use crate::Ticket;
use crate::store::{QueuedSave, ReplicaCommit, ReplicaRoom};

/// A row is closed once it has this much.
const ROW_BYTES: usize = 32 << 10;

pub(super) fn write<T: Table>(table: &mut T, commit: &ReplicaCommit) -> Result<(), T::Error> {
    let first_pending = commit.head.first_pending;
    let (mut body, mut saves) = (
        Vec::new(),
        commit.enqueued.iter().filter(|queued| queued.ticket >= first_pending).peekable(),
    );
    while let Some(queued) = saves.next() {
        body.put_u64_le(queued.ticket.get());
        for part in [queued.intent.get().as_bytes(), &queued.save.to_protobuf()] {
            body.put_u64_le(part.len() as u64);
            body.put_slice(part);
        }
        if body.len() >= ROW_BYTES || saves.peek().is_none() {
            table.put(QUEUED, "", queued.ticket.get(), &body)?;
            body.clear();
        }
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
    while body.has_remaining() {
        let (ticket, intent, save) =
            (Ticket::new(body.try_get_u64_le()?), take(&mut body)?, take(&mut body)?);
        if ticket >= room.head.first_pending {
            room.queue.push(QueuedSave {
                ticket,
                intent: serde_json::from_slice(&intent)?,
                save: Save::from_own_protobuf(save)?,
            });
        }
    }
    Ok(())
}

fn take(body: &mut Bytes) -> Result<Bytes, Damage> {
    let length =
        usize::try_from(body.try_get_u64_le()?).ok().filter(|length| *length <= body.len());
    Ok(body.split_to(length.ok_or("a queued save is cut short")?))
}

pub(super) fn remove(room: &mut ReplicaRoom, row: &Row) -> Result<(), Damage> {
    let first: Ticket = row.json()?;
    let start = room.queue.partition_point(|queued| queued.ticket < first);
    let count = room.queue[start..].partition_point(|queued| queued.ticket.get() <= row.part);
    room.queue.drain(start..start + count);
    Ok(())
}
