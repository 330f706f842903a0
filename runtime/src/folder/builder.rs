//! Opening a folder.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{fmt, fs};

use parking_lot::Mutex;
use syncline_replica::{Archive, Draft, EditError};
use syncline_wire::Key;
use tokio::runtime::Handle;

use super::bin::Bin;
use super::files::Files;
use super::ignored::Ignored;
use super::live::{LiveCells, Transfers};
use super::location::{Location, relative};
use super::report::{Listener, Report};
use super::sides::Sides;
use super::syncer::Syncer;
use super::withheld::Withheld;
use super::{Folder, FolderError, Notice, TrashLimits, blocking, index};
use crate::{Error, Room};

/// The choices for a [`Folder`].
#[must_use]
pub struct FolderBuilder {
    path: PathBuf,
    room: Room,
    replica: PathBuf,
    allows_empty: bool,
    trash: TrashLimits,
    rescan: Option<Duration>,
    released: Vec<Key>,
    listener: Listener,
}

impl FolderBuilder {
    pub(super) fn new(path: PathBuf, room: Room, replica: PathBuf) -> Self {
        let (allows_empty, trash, rescan, released) = Default::default();
        Self {
            path,
            room,
            replica,
            allows_empty,
            trash,
            rescan,
            released,
            listener: Box::new(drop),
        }
    }

    /// Goes on though the folder has become empty. If its files were deleted, they leave the room. If it
    /// is another folder in the same place, it is filled. By default that is an error, as it may be unmounted.
    pub fn allow_empty(mut self, allows: bool) -> Self {
        self.allows_empty = allows;
        self
    }

    /// Replaces the default bounds on its trash.
    pub fn trash(mut self, limits: TrashLimits) -> Self {
        self.trash = limits;
        self
    }

    /// How often [`Folder::follow`] looks for changes that the system has not told of. By default that is
    /// every 10 s, or as seldom as keeps it under a fiftieth of the time.
    pub fn rescan(mut self, interval: Duration) -> Self {
        self.rescan = Some(interval);
        self
    }

    /// Syncs a [withheld](Notice::Withheld) path from now on.
    pub fn release(mut self, path: Key) -> Self {
        self.released.push(path);
        self
    }

    /// Has `listen` hear of conflicts, refusals and files that are passed over.
    pub fn on_notice(mut self, listen: impl FnMut(Notice) + Send + 'static) -> Self {
        self.listener = Box::new(listen);
        self
    }

    /// Opens its index. The folder is created if it has never been synced.
    pub async fn open(self) -> Result<Folder, FolderError> {
        let runtime = Handle::current();
        blocking(move || self.open_here(runtime)).await
    }

    fn open_here(self, runtime: Handle) -> Result<Folder, FolderError> {
        let room = self.room;
        if room.local.is_mesh {
            return Err(Error::from(EditError::NeedsHub).into());
        }
        // A cell that could not be read would seem to be a deleted file.
        if room.local.is_paged {
            let cause = "a folder needs its room in memory, so its client can have no cache size (--replica-cache, SYNCLINE_REPLICA_CACHE)";
            return Err(Error::Setting(cause.into()).into());
        }
        let location = Location::new(&self.path, room.name(), &self.replica)?;
        let root = location.root.clone();
        if root.starts_with(&location.replica) || root.is_file() {
            return Err(FolderError::Unsuitable(root));
        }
        let setbacks = || {
            room.inner.read(|room| {
                room.drafts().map(Draft::id).chain(room.archives().map(Archive::id)).collect()
            })
        };
        let index = index::open(&location.state, setbacks)?;
        if index.head.identity.is_none() {
            fs::create_dir_all(&root).map_err(|cause| FolderError::at(&root, cause))?;
        }
        let (transfers, is_abandoned) = (Arc::new(Transfers::new()), Arc::<AtomicBool>::default());
        let disk = Files::new(
            root.clone(),
            Bin::new(location.trash(), self.trash),
            Arc::clone(&is_abandoned),
        );
        let cells = LiveCells::new(room.clone(), root.clone(), runtime, Arc::clone(&transfers));
        let report = Report::new(self.listener);
        let progress = report.progress.subscribe();
        let ignored =
            Ignored::new(relative(&root, &location.replica), Withheld::open(&location.state)?);
        let mut sides = Sides::new(disk, cells, index, ignored, report);
        if let Some(key) =
            self.released.into_iter().find(|key| !sides.ignored.withheld.release(&sides.disk, key))
        {
            return Err(FolderError::NotWithheld(key));
        }
        let syncer = Arc::new(Mutex::new(Syncer::new(sides, self.allows_empty)));
        Ok(Folder {
            changes: Box::new(room.inner.changed_keys()),
            room,
            root,
            syncer,
            transfers,
            progress,
            rescan: self.rescan,
            is_abandoned,
        })
    }
}

impl fmt::Debug for FolderBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("FolderBuilder").field("path", &self.path).finish_non_exhaustive()
    }
}
