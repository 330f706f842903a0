//! Passing links' work on blobs to the store, and answering it.
//!
//! To someone who may read only part of a room, the hub has only the blobs that those cells name, and those that they have
//! sent whole. A name alone must not let them read a blob, nor learn that it exists. So the hub hashes what they send, also
//! where the store has it already, and then keeps a receipt: a small blob in a room of its own, which all hubs share.

use std::collections::{HashMap, VecDeque};
use std::sync::LazyLock;

use bytes::Bytes;
use syncline_wire::RoomName;
use syncline_wire::native::{Blob, Envelope, Prefixes, Reply};
use web_time::Instant;

use super::Authority;
use super::access::LinkId;
use super::blob_task::{BlobResult, BlobTask, BlobWork};
use super::known_blobs::{Fact, memory};
use super::requests::Origin;
use super::rooms::Request;
use crate::store::StorageError;
use crate::{Principal, Timing};

static RECEIPTS: LazyLock<RoomName> = LazyLock::new(|| "$receipts".parse().expect("a name"));

/// How many such uploads one principal may have under way in a room.
const MOST_UPLOADS: usize = 64;

/// What such senders have sent so far, and when they last did.
#[derive(Debug, Default)]
pub(super) struct Uploads(HashMap<(RoomName, Principal), VecDeque<Upload>>);

type Upload = (Blob, blake3::Hasher, Instant);

impl Uploads {
    /// Takes a chunk of a blob of which the store has `held` bytes, and returns what its sender is to be told.
    fn add(
        &mut self,
        (task, sender): (&BlobTask, &Principal),
        (chunk, held): (&[u8], u64),
        now: Instant,
    ) -> BlobResult {
        let uploads = self.0.entry((task.room.clone(), sender.clone())).or_default();
        let place = uploads.iter().position(|(blob, ..)| *blob == task.blob);
        let sent = place.and_then(|place| uploads.remove(place)).map(|(_, sent, _)| sent);
        let mut sent = sent.filter(|sent| sent.count() <= held).unwrap_or_default();
        if sent.count() == task.offset {
            sent.update(&chunk[..(chunk.len() as u64).min(held - task.offset) as usize]);
        }
        match sent.count() {
            count if count < task.blob.size => {
                uploads.extend((count > 0).then_some((task.blob, sent, now)));
                // The one that has waited longest starts over.
                uploads.drain(..uploads.len().saturating_sub(MOST_UPLOADS));
                BlobResult::Partial(count)
            }
            _ if sent.finalize() == task.blob.hash => BlobResult::Whole,
            _ => BlobResult::Mismatch,
        }
    }

    pub(super) fn forget_old(&mut self, now: Instant, timing: &Timing) {
        self.0.retain(|_, uploads| {
            uploads.retain(|(.., seen)| now.saturating_duration_since(*seen) < memory(timing));
            !uploads.is_empty()
        });
    }
}

/// The task that writes or reads a sender's receipt for the blob of another, which then goes on from its result.
fn receipt((task, result): (BlobTask, BlobResult), sender: &Principal, writes: bool) -> BlobTask {
    let facts = serde_json::json!([task.room, task.blob, sender]).to_string();
    let content = Bytes::copy_from_slice(blake3::hash(facts.as_bytes()).as_bytes());
    let blob = Blob { hash: blake3::hash(&content).into(), size: content.len() as u64 };
    let work = if writes { BlobWork::Put(content) } else { BlobWork::Get(1) };
    let receipt = BlobTask::new(RECEIPTS.clone(), (blob, 0), work, task.nonce);
    BlobTask { sequel: Some(Box::new((task, result))), ..receipt }
}

impl Authority {
    /// Returns the reply, unless it has to wait for the store.
    pub(super) fn queue_blob_task(&mut self, from: &Origin, mut task: BlobTask) -> Option<Reply> {
        let (limits, hold) = (&self.settings.limits, self.hold.as_deref());
        if let Some(refusal) = task.objection(&from.caller, &self.gate.registry, limits, hold) {
            return Some(refusal);
        }
        let link = self.links.get_mut(from.link)?;
        let readable = self.gate.registry.readable(&from.caller, &task.room);
        let is_sent = || Fact::SentBy(from.caller.principal().clone());
        let goes_on = matches!(task.work, BlobWork::Get(_)) && task.offset > 0;
        if readable.is_all() || goes_on && link.has_cleared(&task, &readable) {
            task.needs = readable;
        } else if self.blobs.knows(&task.room, task.blob, is_sent()) {
            task.needs = Prefixes::none();
        } else if !task.brings_content() {
            let (room, request) = (task.room.clone(), Request::Blob(Box::new(task), readable));
            self.rooms.open(&room, |slot| slot.inbox.push(from.link, link, request, from.bytes));
            return None;
        }
        link.push_blob_task(task);
        None
    }

    /// A link's next work on blobs. Run one at a time, and pass each to [`blob_done`](Self::blob_done).
    pub fn poll_blob_task(&mut self, id: LinkId) -> Option<BlobTask> {
        let link = self.links.get_mut(id).filter(|link| link.is_reading(&self.settings.limits))?;
        link.blob_tasks.pop_front()
    }

    /// Takes the result.
    pub fn blob_done(
        &mut self,
        id: LinkId,
        mut task: BlobTask,
        mut result: Result<BlobResult, StorageError>,
        now: Instant,
    ) {
        if let (Ok(BlobResult::Whole), None) = (&result, &task.sequel) {
            self.blobs.note(&task.room, task.blob, Fact::Stored, now);
        }
        let Some(link) = self.links.wake(id) else { return };
        link.waiting_bytes -= task.size();
        let Some(caller) = link.identity.caller.clone().filter(|_| !link.is_cut()) else { return };
        let (sender, sequel) = (caller.principal(), task.sequel.take());
        let has_looked = sequel.is_some();
        if let Some(sequel) = sequel {
            let has_receipt = matches!(result, Ok(BlobResult::Whole | BlobResult::Chunk(_)));
            (task, result) = (sequel.0, result.and(Ok(sequel.1)));
            if has_receipt {
                task.needs = Prefixes::none();
            }
        }
        // Its rights may have gone meanwhile.
        let readable = self.gate.registry.readable(&caller, &task.room);
        if task.needs.is_empty() {
            self.blobs.note(&task.room, task.blob, Fact::SentBy(sender.clone()), now);
        } else if !readable.is_empty() && !readable.includes(&task.needs) {
            result = match (result, &task.work) {
                (Ok(found @ (BlobResult::Whole | BlobResult::Chunk(_))), _)
                    if !has_looked && !task.brings_content() =>
                {
                    return link.resume_blob_task(receipt((task, found), sender, false));
                }
                (
                    Ok(found @ (BlobResult::Whole | BlobResult::Partial(_))),
                    BlobWork::Put(chunk),
                ) => {
                    let held =
                        if let BlobResult::Partial(held) = found { held } else { task.blob.size };
                    match self.uploads.add((&task, sender), (chunk, held), now) {
                        BlobResult::Whole => {
                            task.needs = Prefixes::none();
                            return link.resume_blob_task(receipt((task, found), sender, true));
                        }
                        other => Ok(other),
                    }
                }
                (Ok(_), BlobWork::Get(_)) => Ok(BlobResult::Missing),
                (other, _) => other,
            };
        }
        if result == Ok(BlobResult::Missing) {
            self.blobs.note(&task.room, task.blob, Fact::MissedBy(id), now);
        }
        let reply = Box::new(task.reply(result, &readable, &self.settings.limits));
        link.send(&Envelope::Reply { nonce: task.nonce, reply });
    }
}
