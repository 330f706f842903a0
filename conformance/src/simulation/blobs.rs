//! Blobs: the devices' copies, the hubs' store of them, and its collector.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use syncline_replica::engine::BlobEffect;
use syncline_replica::{BlobResult, BlobTask, BlobWork};
use syncline_wire::RoomName;
use syncline_wire::native::Blob;

use super::hub::Step;
use super::referee::{Broken, Promise};
use super::workload::{self, Naming, WorkId};
use super::{Plant, Simulation};

/// Short, so that blobs are collected within a run.
pub(super) const GRACE: Duration = Duration::from_secs(16);

/// How much of each blob the store holds, and when it was last used.
pub(super) type Blobs = BTreeMap<(RoomName, Blob), (u64, Duration)>;

/// How much of each blob a device has fetched.
pub(super) type Fetched = BTreeMap<(RoomName, Blob), u64>;

/// Each work has a blob of its own, whose size tells its number. Some take several chunks.
pub(super) fn blob_of(work: WorkId) -> Blob {
    Blob { hash: [0xb1; 32], size: (work + 1 + work % 3 * SIZE_STEP) as u64 }
}

/// More than there is work.
const SIZE_STEP: usize = 1100;

fn read(blob: Blob, offset: u64, length: usize) -> Bytes {
    vec![0; length.min((blob.size - offset) as usize)].into()
}

impl Simulation {
    fn naming(&self, work: WorkId) -> Option<Naming> {
        self.referee.works[work].steps.iter().find_map(|(_, step)| match step {
            workload::Step::Name(_, naming) => Some(*naming),
            _ => None,
        })
    }

    /// A device has the blobs of its own saves.
    pub(super) fn use_device_blobs(&mut self, device: usize, effect: BlobEffect) {
        match effect {
            BlobEffect::Get { blob, offset, length, responder, .. } => {
                let is_real =
                    self.naming(blob.size as usize % SIZE_STEP - 1) != Some(Naming::MereText);
                responder.send(Ok(is_real.then(|| read(blob, offset, length))))
            }
            BlobEffect::Put { room, blob, offset, chunk, responder, .. } => {
                let held = self.devices[device].fetched.entry((room, blob)).or_default();
                *held += if *held == offset { chunk.len() as u64 } else { 0 };
                responder.send(Ok(if *held == blob.size {
                    BlobResult::Whole
                } else {
                    BlobResult::Partial(*held)
                }))
            }
            BlobEffect::List(_, responder) => responder.send(Ok(Vec::new())),
            other => unreachable!("no run is long enough for {other:?}"),
        }
    }

    pub(super) fn take_blob_tasks(&mut self, hub: usize) {
        for link in self.links.iter().filter(|link| link.hub == hub).filter_map(|link| link.hub_end)
        {
            while let Some(task) = self.hubs[hub].authority.poll_blob_task(link) {
                self.hubs[hub].steps.push_back(Step::Blob(link, task));
            }
        }
    }

    pub(super) fn run_blob_task(&mut self, task: &BlobTask) -> BlobResult {
        let (name, now) = ((task.room.clone(), task.blob), self.agenda.now());
        let is_whole = self.store.blobs.get(&name).is_some_and(|(held, _)| *held == task.blob.size);
        let chunk = match &task.work {
            BlobWork::Put(chunk) => chunk,
            BlobWork::Get(length) if is_whole => {
                return BlobResult::Chunk(read(task.blob, task.offset, *length));
            }
            BlobWork::Get(_) => {
                self.referee.tally.vain_lookups += 1;
                return BlobResult::Missing;
            }
        };
        let (held, used) = self.store.blobs.entry(name).or_insert((0, now));
        *used = now;
        if *held == task.offset && !chunk.is_empty() {
            *held += chunk.len() as u64;
            self.referee.tally.chunks += 1;
        }
        let is_whole = *held == task.blob.size || self.plant == Some(Plant::HollowBlobs);
        if is_whole { BlobResult::Whole } else { BlobResult::Partial(*held) }
    }

    pub(super) fn collect_blobs(&mut self) {
        let now = self.agenda.now();
        let is_unused = |used: Duration| now >= used + GRACE;
        let unused = self.store.blobs.iter().filter(|(_, (_, used))| is_unused(*used));
        for room in BTreeSet::from_iter(unused.map(|((room, _), _)| room.clone())) {
            let Ok(stored) = self.store.rooms.load_hub(&room) else { continue };
            let named: BTreeSet<Blob> = match self.plant {
                Some(Plant::CollectedAttachments) => stored.cells.blobs().collect(),
                _ => stored.blobs().collect(),
            };
            let before = self.store.blobs.len();
            self.store.blobs.retain(|(of, blob), (_, used)| {
                *of != room || !is_unused(*used) || named.contains(blob)
            });
            self.referee.tally.collected += (before - self.store.blobs.len()) as u64;
        }
    }

    /// The store must have the blob of each work in the log. No cell that names one is ever replaced.
    pub(super) fn check_blobs(&self, room: usize) -> Result<(), Broken> {
        let naming =
            |work: &&WorkId| self.naming(**work).is_some_and(|naming| naming != Naming::MereText);
        self.referee.histories[room].works.iter().filter(naming).try_for_each(|work| {
            let (name, blob) = (self.plan.rooms[room].clone(), blob_of(*work));
            let is_whole =
                self.store.blobs.get(&(name, blob)).is_some_and(|(held, _)| *held == blob.size);
            Promise::NothingLost
                .require(is_whole, format_args!("the hub lacks the blob of work {work}"))
        })
    }
}
