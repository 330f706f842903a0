//! Reading and editing one room.

use std::collections::BTreeMap;
use std::convert::Infallible;

use syncline_replica::{
    CellValue, Draft, EditError, Outcome, Replica, RoomError, Ticket, Transaction,
};
use syncline_wire::{Epoch, Key, RoomName};
use tokio::sync::oneshot;

use super::shared::Shared;
use super::{Client, Watch};
use crate::Error;

/// An open room. It shows what the hub has confirmed, with this replica's queued saves on top.
#[derive(Clone, Debug)]
pub struct Room {
    client: Client,
    name: RoomName,
}

impl Room {
    pub(super) fn new(client: Client, name: RoomName) -> Self {
        Self { client, name }
    }

    /// Its name.
    pub fn name(&self) -> &RoomName {
        &self.name
    }

    /// Makes one atomic save, which is visible on return. If `edit` fails, nothing has happened.
    ///
    /// The client is locked meanwhile, so read through the transaction: using the client or one
    /// of its rooms inside `edit` deadlocks.
    pub fn edit(
        &self,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), EditError>,
    ) -> Result<Save, Error> {
        self.save(|replica| replica.edit(&self.name, edit))
    }

    /// A cell's content.
    pub fn get(&self, key: &str) -> Option<CellValue> {
        self.read(|room| room.get(key))
    }

    /// The cells whose keys start with `prefix`.
    pub fn scan(&self, prefix: &str) -> BTreeMap<Key, CellValue> {
        self.read(|room| room.scan(prefix).map(|(key, value)| (key.clone(), value)).collect())
    }

    /// The epoch of a cell's last confirmed change, for [`Expect::Revision`](crate::Expect::Revision).
    pub fn revision(&self, key: &str) -> Option<Epoch> {
        self.read(|room| room.revision(key))
    }

    /// Streams the cells whose keys start with `prefix`: each as it is now, then again whenever it
    /// changes. A consumer that falls behind gets a cell's latest content, not every step to it.
    pub fn watch(&self, prefix: &str) -> Watch {
        let mut state = self.shared().lock();
        let current = self.of(&state.replica).keys(prefix).cloned().collect();
        Watch::new(self.clone(), state.audience.watcher(&self.name, prefix, current))
    }

    /// Waits until every save made here so far has its outcome, and every save that the hub has
    /// accepted so far is here. While the hub is unreachable, it keeps waiting.
    pub async fn sync(&self) -> Result<(), Error> {
        self.client.require_hub()?;
        let mut barrier =
            self.shared().update(|replica| replica.barrier(&self.name)).ok_or(Error::Closed)?;
        self.wait(|replica| {
            if replica.has_passed(&mut barrier) { Some(Ok(())) } else { self.obstacle(replica) }
        })
        .await
    }

    /// Waits until the room cannot go on without help: the local disk has failed, the hub has
    /// refused the room for good, or the client is closed.
    pub async fn failure(&self) -> Error {
        let Err(error) = self.wait::<Infallible>(|replica| self.obstacle(replica)).await;
        error
    }

    /// How many saves wait for their outcome.
    pub fn pending(&self) -> usize {
        self.read(|room| room.pending())
    }

    /// Rises when a save is answered or the room catches up, but not for heartbeats or retries.
    /// Use it to tell slow from stuck.
    pub fn progress(&self) -> u64 {
        self.read(|room| room.progress())
    }

    /// What keeps the room from syncing, if the hub has said.
    pub fn error(&self) -> Option<RoomError> {
        self.read(|room| room.error().cloned())
    }

    /// The saves that the hub handed back, oldest first.
    pub fn drafts(&self) -> Vec<Draft> {
        self.read(|room| room.drafts().cloned().collect())
    }

    /// Makes a draft's edits again, conditions included, as a new save that replaces the draft.
    pub fn retry_draft(&self, id: Ticket) -> Result<Save, Error> {
        self.save(|replica| replica.retry_draft(&self.name, id))
    }

    /// Removes a draft for good, and returns it.
    pub fn discard_draft(&self, id: Ticket) -> Result<Draft, Error> {
        let mut state = self.shared().lock();
        if state.is_closing {
            return Err(Error::Closed);
        }
        let draft = state.replica.discard_draft(&self.name, id)?;
        self.shared().publish(state);
        Ok(draft)
    }

    fn save(
        &self,
        make: impl FnOnce(&mut Replica) -> Result<Ticket, EditError>,
    ) -> Result<Save, Error> {
        let mut state = self.shared().lock();
        if state.is_closing {
            return Err(Error::Closed);
        }
        state.replica.set_wall_clock(std::time::SystemTime::now());
        let ticket = make(&mut state.replica)?;
        let outcome = state.audience.outcome(&self.name, ticket);
        self.shared().publish(state);
        Ok(Save { room: self.clone(), ticket, outcome })
    }

    pub(super) fn shared(&self) -> &Shared {
        self.client.shared()
    }

    fn of<'a>(&self, replica: &'a Replica) -> &'a syncline_replica::Room {
        replica.room(&self.name).expect("a room stays open as long as its client")
    }

    fn read<T>(&self, read: impl FnOnce(&syncline_replica::Room) -> T) -> T {
        read(self.of(&self.shared().lock().replica))
    }

    /// Waits for `check`, unless the local disk fails first.
    async fn wait<T>(
        &self,
        mut check: impl FnMut(&mut Replica) -> Option<Result<T, Error>>,
    ) -> Result<T, Error> {
        let failure =
            |replica: &Replica| replica.storage_error().map(|error| Err(error.clone().into()));
        self.shared().wait_while_open(|replica| check(replica).or_else(|| failure(replica))).await
    }

    fn obstacle<T>(&self, replica: &Replica) -> Option<Result<T, Error>> {
        let error = self.of(replica).error().filter(|error| !error.is_transient())?;
        Some(Err(error.clone().into()))
    }
}

/// A save on its way. Dropping the handle does not stop it.
#[derive(Debug)]
pub struct Save {
    room: Room,
    ticket: Ticket,
    outcome: oneshot::Receiver<Outcome>,
}

impl Save {
    /// Its number in the room, which is also the id of its draft if it comes back.
    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// Waits until it is on the local disk, where it survives a crash.
    ///
    /// After a storage error the client keeps trying, so the save may yet be stored.
    pub async fn stored(&self) -> Result<(), Error> {
        self.room
            .wait(|replica| self.room.of(replica).is_stored(self.ticket).then_some(Ok(())))
            .await
    }

    /// Waits until it is on the hub's disk or handed back, for as long as that takes.
    pub async fn outcome(self) -> Result<Outcome, Error> {
        self.room.client.require_hub()?;
        self.outcome.await.map_err(|_| Error::Closed)
    }
}
