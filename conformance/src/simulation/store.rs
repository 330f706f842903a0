//! The hubs' store.

use std::collections::BTreeMap;
use std::time::Duration;

use syncline_replica::store::{Edition, HubCommit, HubRoom, LogSegment, MemoryStore, StorageError};
use syncline_replica::{HubWork, Job};
use syncline_wire::RoomName;

use super::blobs::Blobs;
use super::model::History;
use super::presence::Present;
use super::referee::{Broken, Promise};
use super::{Plant, Simulation, paging};

#[derive(Default)]
pub(super) struct Store {
    pub(super) rooms: MemoryStore,
    pub(super) blobs: Blobs,
    pub(super) is_holding: bool,
    /// The most log that one commit has added.
    largest_commit: usize,
    backup: Option<Backup>,
    pub(super) restored_at: Duration,
    /// The rest matters only if it is shared. Which hub has locked each room.
    pub(super) locks: BTreeMap<RoomName, usize>,
    pub(super) life: u64,
    editions: BTreeMap<RoomName, Edition>,
    /// Encoded commits, by room and number.
    pub(super) recent: BTreeMap<(RoomName, u64), Vec<u8>>,
    pub(super) present: Present,
}

type Backup = (MemoryStore, Blobs, BTreeMap<RoomName, Edition>, Vec<History>);

fn bytes(log: &[LogSegment]) -> usize {
    log.iter().map(|segment| segment.frame.len()).sum()
}

impl Store {
    pub(super) fn edition(&self, room: &RoomName) -> Edition {
        Edition { life: self.life, ..self.editions.get(room).copied().unwrap_or_default() }
    }
}

impl Simulation {
    pub(super) fn load_room(&mut self, hub: usize, room: &RoomName) -> Result<(), Broken> {
        let loading = paging::loading(room, &self.plan.limits);
        let mut result = match (self.write_luck().1, self.plant) {
            (Err(_), Some(Plant::FailedLoadIsEmpty)) => Ok(HubRoom::default()),
            (luck, _) => luck.and_then(|()| self.store.rooms.load_part(room, loading)),
        };
        result.iter_mut().for_each(|stored| stored.edition = self.store.edition(room));
        self.agenda.note(format_args!("hub{hub} loads {room}: {:?}", result.as_ref().map(drop)));
        // A log is trimmed by the commit after the one that fills it.
        let kept = result.as_ref().map_or(0, |stored| bytes(&stored.log));
        self.add_work(hub, HubWork::Run(Job::load(room.clone(), result)))?;
        let fits = kept <= self.plan.limits.log_bytes + self.store.largest_commit;
        Promise::Bounded.require(fits, format_args!("the hub keeps {kept} bytes of log"))
    }

    /// Returns what the hub will be told.
    pub(super) fn try_commit(
        &mut self,
        hub: usize,
        commit: &HubCommit,
    ) -> Result<Result<(), StorageError>, Broken> {
        if self.is_shared() && self.plant != Some(Plant::NoLocks) {
            if self.store.locks.get(&commit.room) != Some(&hub)
                || commit.base.life != self.store.life
            {
                return Ok(Err(StorageError::Failed("the store has restarted".into())));
            }
            self.store.locks.remove(&commit.room);
        }
        let (is_made, result) = self.write_luck();
        if is_made {
            self.write_room(commit.clone())?;
            if self.is_shared() && self.random.u32(..1000) < self.plan.hints {
                self.hubs[1 - hub].authority.hint(&commit.room);
            }
        }
        Ok(result)
    }

    pub(super) fn write_room(&mut self, mut commit: HubCommit) -> Result<(), Broken> {
        self.agenda.note(format_args!("the store takes a commit of {}", commit.room));
        if let Some(room) = self.find_room(&commit.room) {
            let before = self.referee.histories[room].state.clone();
            commit.log.iter().try_for_each(|segment| self.referee.logged(room, segment))?;
            self.check_decisions(room, &commit, &before)?;
            self.check_blobs(room)?;
        }
        self.check_jobs(&commit)?;
        self.store.largest_commit = self.store.largest_commit.max(bytes(&commit.log));
        self.plant.inspect(|plant| plant.tamper_with_hub_commit(&mut commit));
        self.store.rooms.commit_hub(&commit);
        if self.is_shared() {
            self.store.editions.insert(commit.room.clone(), commit.edition());
            self.store
                .recent
                .insert((commit.room.clone(), commit.edition().commits), commit.encode());
        }
        Ok(())
    }

    /// The hubs are not told.
    pub(super) fn restart_store(&mut self) {
        self.agenda.note(format_args!("the store restarts"));
        self.referee.tally.store_restarts += u64::from(self.is_shared());
        self.store.life += 1;
        (self.store.locks, self.store.recent, self.store.present) = Default::default();
    }

    pub(super) fn back_up_or_restore(&mut self) {
        match self.store.backup.clone().filter(|_| self.random.u8(..4) > 0) {
            Some(backup) => {
                self.agenda.note(format_args!("the store is restored from its backup"));
                (self.store.rooms, self.store.blobs, self.store.editions, self.referee.histories) =
                    backup;
                self.store.restored_at = self.agenda.now();
                self.referee.tally.restores += 1;
                self.doubt_history();
                self.operator.hub_restored(self.random.bool());
                self.restart_store();
                (0..self.hubs.len()).for_each(|hub| self.crash_hub(hub));
            }
            None => {
                self.agenda.note(format_args!("the store is backed up"));
                let Store { rooms, blobs, editions, .. } = &self.store;
                self.store.backup = Some((
                    rooms.clone(),
                    blobs.clone(),
                    editions.clone(),
                    self.referee.histories.clone(),
                ));
            }
        }
    }
}
