//! A real room, for a syncer that runs on a thread where it may block.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use syncline_replica::{EditError, Ticket, Transaction};
use syncline_wire::native::Blob;
use syncline_wire::{Epoch, Key};
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore};
use tokio::task::AbortHandle;

use super::FileError;
use super::cells::Cells;
use crate::{Error, Room};

const TRANSFERS_AT_ONCE: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    /// Copies a file into the replica, and then to the hub if that is in reach.
    Send(Blob),
    Fetch(Blob),
}

type Finished = HashMap<Key, (Job, Result<(), FileError>)>;

/// Blobs on their way, beside the passes so that they hold up no text.
pub(super) struct Transfers {
    running: Mutex<HashMap<Key, AbortHandle>>,
    finished: Mutex<Finished>,
    pub(super) ended: Notify,
    turns: Semaphore,
    /// Each job that is copying a file on this machine holds a clone.
    copying: Arc<()>,
}

pub(super) struct LiveCells {
    room: Room,
    root: PathBuf,
    runtime: Handle,
    transfers: Arc<Transfers>,
    /// What this pass can use.
    finished: Finished,
    pub(super) is_online: bool,
    last_save: Option<Ticket>,
    /// The room's last deletion when the folder was opened.
    deleted_at: Epoch,
}

impl Transfers {
    pub(super) fn new() -> Self {
        let (running, finished, ended, copying) = Default::default();
        Self { running, finished, ended, turns: Semaphore::new(TRANSFERS_AT_ONCE), copying }
    }

    pub(super) fn has_finished(&self) -> bool {
        !self.finished.lock().is_empty()
    }

    pub(super) fn count(&self) -> usize {
        self.running.lock().len()
    }

    pub(super) fn is_copying(&self) -> bool {
        Arc::strong_count(&self.copying) > 1
    }

    /// Waits until none is running.
    pub(super) async fn wait(&self) {
        while !self.running.lock().is_empty() {
            self.ended.notified().await;
        }
    }

    pub(super) fn abandon(&self) {
        self.running.lock().drain().for_each(|(_, task)| task.abort());
    }

    async fn run(
        &self,
        job: Job,
        room: &Room,
        path: PathBuf,
        is_online: bool,
    ) -> Result<(), FileError> {
        let _turn = self.turns.acquire().await;
        let blob = match job {
            Job::Fetch(blob) => return Ok(room.fetch_blob(blob).await?),
            Job::Send(blob) => blob,
        };
        let copying = Arc::clone(&self.copying);
        if !room.has_blob(blob).await? {
            let file = super::os::if_present(File::open(path))?.ok_or(FileError::Busy)?;
            (room.add_blob(file).await? == blob).then_some(()).ok_or(FileError::Busy)?;
        }
        drop(copying);
        match is_online.then(|| room.upload_blob(blob)) {
            // A refusal is for the save to hear.
            Some(upload) => upload.await.or_else(|error| {
                if let Error::Refused(_) = error { Ok(()) } else { Err(error.into()) }
            }),
            None => Ok(()),
        }
    }
}

impl LiveCells {
    pub(super) fn new(
        room: Room,
        root: PathBuf,
        runtime: Handle,
        transfers: Arc<Transfers>,
    ) -> Self {
        Self {
            deleted_at: room.inner.inspect(|_, room| room.deleted_at()),
            room,
            root,
            runtime,
            transfers,
            finished: Finished::new(),
            is_online: false,
            last_save: None,
        }
    }

    /// Begins a pass, and gives the keys whose transfers have ended since the last.
    pub(super) fn take_finished(&mut self) -> impl Iterator<Item = Key> {
        self.finished = std::mem::take(&mut self.transfers.finished.lock());
        self.finished.keys().cloned()
    }

    /// A key has one job at a time.
    fn is_done(&mut self, key: &Key, job: Job) -> Result<bool, FileError> {
        if let Some((_, result)) = self.finished.remove(key).filter(|(done, _)| *done == job) {
            return result.map(|()| true);
        }
        let mut running = self.transfers.running.lock();
        if !running.contains_key(key) && !self.transfers.finished.lock().contains_key(key) {
            let (transfers, room, is_online) =
                (Arc::clone(&self.transfers), self.room.clone(), self.is_online);
            let (path, own_key) = (self.root.join(key.as_str()), key.clone());
            let task = self.runtime.spawn(async move {
                let result = transfers.run(job, &room, path, is_online).await;
                let mut running = transfers.running.lock();
                running.remove(&own_key);
                transfers.finished.lock().insert(own_key, (job, result));
                transfers.ended.notify_one();
            });
            running.insert(key.clone(), task.abort_handle());
        }
        Ok(false)
    }
}

impl Cells for LiveCells {
    fn read<T>(&self, read: impl FnOnce(&syncline_replica::Room) -> T) -> T {
        self.room.inner.read(read)
    }

    fn edit(
        &mut self,
        expires_in: Option<Duration>,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), EditError>,
    ) -> Result<Ticket, Error> {
        let save =
            expires_in.into_iter().fold(self.room.save(), |save, time| save.expires_in(time));
        // A pass may have begun before the room was deleted. Nothing arrives during a transaction.
        let edit =
            |tx: &mut Transaction<'_>| match self.room.inner.inspect(|_, room| room.deleted_at()) {
                epoch if epoch == self.deleted_at => edit(tx),
                _ => Err(EditError::Abandoned("the room has been deleted".into())),
            };
        Ok(*self.last_save.insert(save.edit(edit)?.ticket()))
    }

    fn discard(&mut self, draft: Ticket) -> Result<(), Error> {
        self.room.discard_draft(draft).map(drop)
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.runtime.block_on(super::standing::flush(&self.room, self.last_save))
    }

    fn offer(&mut self, key: &Key, blob: Blob) -> Result<bool, FileError> {
        self.is_done(key, Job::Send(blob))
    }

    fn fetch(&mut self, key: &Key, blob: Blob) -> Result<bool, FileError> {
        if self.is_online { self.is_done(key, Job::Fetch(blob)) } else { Ok(false) }
    }

    fn open(&mut self, blob: Blob) -> Result<Box<dyn Read>, FileError> {
        let file = self.runtime.block_on(self.room.open_held_blob(blob))?;
        Ok(Box::new(file.ok_or_else(|| io::Error::other("its blob was damaged in the replica"))?))
    }
}
