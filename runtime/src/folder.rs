//! Keeping a folder in step with a room. It needs the feature `folder`.
//!
//! Each file is the cell whose key is its path: a text if it is one, and otherwise a blob. Edits to
//! different words of a text merge. Where changes collide, both versions are kept, and whatever sync
//! deletes or overwrites goes to a [`Trash`].
//!
//! ```
//! use syncline::folder::Folder;
//! use syncline::{Client, Hub};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let home = tempfile::tempdir()?;
//! # let home = home.path();
//! let hub = Hub::builder(home.join("hub")).listen("127.0.0.1:0").start().await?;
//! let client = Client::builder(home.join("replica")).hub(hub.url()).open().await?;
//! let room = client.room("notes").await?;
//! let folder = Folder::builder(home.join("notes"), &room, home.join("replica"));
//! let mut folder = folder.on_notice(|notice| eprintln!("{notice}")).open().await?;
//!
//! std::fs::write(home.join("notes/plan.md"), "Buy milk")?;
//! folder.sync().await?;
//! assert_eq!(room.get_as::<String>("plan.md")?.unwrap(), "Buy milk");
//! # Ok(()) }
//! ```

// What to do: pure functions of a base, a file and a cell.
mod diff;
mod merge;
mod names;
mod renames;
mod version;

// One pass, over any disk and any room.
mod cells;
mod coming_lists;
mod disk;
mod ignored;
mod index;
mod landing;
mod obstacles;
mod pull;
mod push;
mod reconcile;
mod report;
mod reuse;
mod scope;
mod sides;
mod survey;
mod syncer;
mod withheld;
mod withholding;

// The real disk, the real room, and when to make a pass.
mod bin;
mod builder;
mod error;
mod files;
mod follow;
mod formers;
mod late_writes;
mod live;
mod location;
mod os;
mod standing;
mod swap;
mod trash;
mod trash_id;
mod watcher;

#[cfg(test)]
mod model;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

pub use self::bin::{TrashLimits, Trashed};
pub use self::builder::FolderBuilder;
pub use self::error::{FileError, FolderError, Notice};
use self::files::Files;
use self::live::{LiveCells, Transfers};
pub use self::report::Progress;
use self::scope::Scope;
use self::syncer::Syncer;
pub use self::trash::Trash;
pub use self::trash_id::TrashId;
use crate::{Epoch, Error, Prefixes, ReasonCode, Room};

/// A conflict between blobs takes about seven rounds. A file that keeps changing would take any number.
const MOST_ROUNDS: usize = 20;

/// A folder that is synced with a room, by [`sync`](Self::sync) or [`follow`](Self::follow). Cancelling
/// either, or killing the process at any moment, loses nothing.
pub struct Folder {
    room: Room,
    root: PathBuf,
    syncer: Arc<Mutex<Syncer<Files, LiveCells>>>,
    /// Takes the keys of the cells that have changed.
    changes: Box<dyn Fn() -> std::collections::BTreeSet<syncline_wire::Key> + Send + Sync>,
    transfers: Arc<Transfers>,
    progress: watch::Receiver<Progress>,
    rescan: Option<Duration>,
    is_abandoned: Arc<AtomicBool>,
}

/// Where a folder stands.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// The paths that could not be synced when last tried. Each had a [`Notice::Skipped`].
    pub failed: Vec<String>,
    /// How many changes the hub has refused since the folder was opened.
    pub refused: usize,
    /// Whether the folder or the room kept changing, so that the latest changes were left for next time.
    pub is_busy: bool,
}

/// Tells what a [`Folder`] is doing, while that is in use.
#[derive(Clone)]
pub struct Monitor(watch::Receiver<Progress>, Arc<Transfers>);

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is ending, and this task with it.
        Err(Err(_)) => std::future::pending().await,
    }
}

impl Folder {
    /// Starts to open the folder at `path`. Its index and its trash are kept in `replica`, the folder of the
    /// room's client.
    pub fn builder(
        path: impl Into<PathBuf>,
        room: &Room,
        replica: impl Into<PathBuf>,
    ) -> FolderBuilder {
        FolderBuilder::new(path.into(), room.clone(), replica.into())
    }

    /// What to [select](Room::select) of a room to sync only some subfolders, such as `docs/`: their files, which of those are
    /// executable, and the lists of ignored files on the way to them. A folder leaves every path alone whose cell is not held.
    pub fn selection(subfolders: impl IntoIterator<Item: AsRef<str>>) -> Prefixes {
        let mut all = Vec::new();
        for prefix in subfolders {
            let prefix = prefix.as_ref();
            let above = prefix.match_indices('/').map(|(end, _)| &prefix[..end]).chain([""]);
            for path in above.map(|folder| names::join(folder, ".gitignore")).chain([prefix.into()])
            {
                all.extend([format!("{}{path}", names::EXECUTABLE), path]);
            }
        }
        all.into()
    }

    /// Sends the folder's changes and takes the room's, until there are none left. While the hub is
    /// unreachable, it keeps waiting.
    pub async fn sync(&mut self) -> Result<Summary, FolderError> {
        self.rounds(true).await
    }

    /// The same without the hub. The folder's changes are queued, one for each file until that has its
    /// outcome, and the files follow the texts that the replica has.
    pub async fn sync_offline(&mut self) -> Result<Summary, FolderError> {
        self.transfers.abandon();
        self.rounds(false).await
    }

    /// Keeps the two in step, with the hub and without, until something needs a person's help.
    ///
    /// If the client has a hub, it begins once the room is [ready](Room::ready), since the room's lists may
    /// ignore some of the files.
    pub async fn follow(&mut self) -> FolderError {
        let Err(error) = follow::follow(self).await;
        error
    }

    /// Something that can be asked for its progress meanwhile.
    pub fn monitor(&self) -> Monitor {
        Monitor(self.progress.clone(), Arc::clone(&self.transfers))
    }

    async fn rounds(&self, is_online: bool) -> Result<Summary, FolderError> {
        let mut is_busy = true;
        for round in 0..MOST_ROUNDS {
            self.transfers.wait().await;
            if is_online {
                self.catch_up().await?;
            }
            let mut scope = Scope { is_everything: round == 0, ..Scope::default() };
            (self.changes)().iter().for_each(|key| scope.add_cell(key));
            let is_waiting = move |syncer: &mut Syncer<_, _>| {
                late_writes::rescue(&mut syncer.sides);
                syncer.is_due() || (is_online && !syncer.sides.deferred.is_empty())
            };
            if scope.is_empty() && !self.transfers.has_finished() && !self.with(is_waiting).await {
                is_busy = false;
                break;
            }
            self.pass(scope, is_online).await?;
        }
        Ok(self
            .with(move |syncer| {
                let report = &syncer.sides.report;
                Summary {
                    failed: report.failed.iter().cloned().collect(),
                    refused: report.refused,
                    is_busy,
                }
            })
            .await)
    }

    /// Waits until the room has synced, and the hub has answered whatever a pass would ask it.
    async fn catch_up(&self) -> Result<(), FolderError> {
        loop {
            self.room.sync().await?;
            match self.check_deletion(true).await {
                Err(FolderError::NeedsHub) => {}
                checked => return checked,
            }
        }
    }

    /// Fails if the room has been deleted since the files were synced, or if only the hub can tell and does not.
    async fn check_deletion(&self, is_online: bool) -> Result<(), FolderError> {
        // Until the room is ready, no file that has been synced is sent.
        if !self.with(|syncer| syncer.check_deletion(None)).await?
            || !(is_online || self.room.inner.read(|room| room.is_ready()))
        {
            return Ok(());
        }
        let deleted_at = match self.room.history().overview().await {
            Ok(overview) => overview.deleted_at.unwrap_or_default(),
            // A hub of the first release deletes nothing.
            Err(Error::Refused(reason)) if reason.code == ReasonCode::Unsupported => Epoch::ZERO,
            Err(Error::NoHub | Error::Offline(_)) => return Err(FolderError::NeedsHub),
            Err(error) => return Err(error.into()),
        };
        self.with(move |syncer| syncer.check_deletion(Some(deleted_at))).await.map(drop)
    }

    async fn pass(&self, mut scope: Scope, is_online: bool) -> Result<(), FolderError> {
        self.check_deletion(is_online).await?;
        self.with(move |syncer| {
            let (sides, is_rescan) = (&mut syncer.sides, scope.is_everything);
            sides
                .report
                .progress
                .send_replace(Progress { is_working: true, ..Progress::default() });
            sides.cells.is_online = is_online;
            scope.keys.extend(sides.cells.take_finished());
            if is_rescan {
                sides.disk.watcher.iter_mut().for_each(|watcher| watcher.begin_rescan(&scope));
                sides
                    .disk
                    .bin
                    .expire()
                    .unwrap_or_else(|cause| sides.report.fail("the trash", cause.into()));
            }
            let result = syncer.pass(scope);
            syncer.sides.disk.watcher.iter_mut().for_each(|watcher| watcher.end_rescan());
            syncer.sides.report.progress.send_replace(Progress::default());
            result
        })
        .await
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Syncer<Files, LiveCells>) -> T + Send + 'static,
    ) -> T {
        let syncer = Arc::clone(&self.syncer);
        blocking(move || work(&mut syncer.lock())).await
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
        self.transfers.abandon();
    }
}

impl Monitor {
    /// How far the folder has got.
    pub fn progress(&self) -> Progress {
        let progress = *self.0.borrow();
        let is_working = progress.is_working || self.1.is_copying();
        Progress { is_working, blobs: self.1.count(), ..progress }
    }
}

impl fmt::Debug for Folder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Folder").field("path", &self.root).finish_non_exhaustive()
    }
}

impl fmt::Debug for Monitor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.progress().fmt(formatter)
    }
}
