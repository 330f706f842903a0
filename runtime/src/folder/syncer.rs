//! One pass over a folder. It reaches the disk and the room only through [`Disk`] and [`Cells`], so that a
//! model can run it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use syncline_wire::{Epoch, Key};

use super::cells::{self, Cells};
use super::disk::{Disk, Finder};
use super::index::Index;
use super::pull::Puller;
use super::push::Pusher;
use super::reconcile::Reconciler;
use super::scope::Scope;
use super::sides::Sides;
use super::survey::{Suspects, survey};
use super::version::Decision;
use super::{FolderError, Notice, names, withholding};

pub(super) struct Syncer<D, C> {
    pub(super) sides: Sides<D, C>,
    pusher: Pusher,
    puller: Puller,
    allows_empty: bool,
    /// Whether the last pass failed, and so may have dropped some of its scope.
    is_behind: bool,
    /// The withheld paths that the user has been told of.
    named: BTreeSet<Key>,
}

impl<D: Disk, C: Cells> Syncer<D, C> {
    pub(super) fn new(sides: Sides<D, C>, allows_empty: bool) -> Self {
        let (pusher, puller, named) = Default::default();
        Self { sides, pusher, puller, allows_empty, is_behind: true, named }
    }

    /// Whether a pass has something to do though nothing has changed on the disk or among the cells.
    pub(super) fn is_due(&self) -> bool {
        let Sides { cells, index, again, awaited, ignored, .. } = &self.sides;
        !again.is_empty()
            || cells.read(|room| {
                Some(room.lineage()) != index.head.lineage
                    || *room.held() != ignored.held
                    || awaited.iter().any(|key| !cells::is_unsure(room, key, &index.get(key)))
            })
    }

    pub(super) fn pass(&mut self, mut scope: Scope) -> Result<(), FolderError> {
        scope.is_everything |= mem::replace(&mut self.is_behind, true);
        self.check_deletion(None)?;
        self.pusher.abandon();
        self.puller.abandon();
        self.sides.finder = Finder::default();
        self.sides.ignored.reread();
        let held = self.sides.cells.read(|room| room.held().clone());
        scope.is_everything |=
            mem::replace(&mut self.sides.ignored.held, held) != self.sides.ignored.held;
        scope.is_everything |= self.check_folder()? | self.check_room();
        let Sides { cells, index, again, awaited, deferred, .. } = &mut self.sides;
        cells.read(|room| {
            let is_answered = |key: &Key| {
                !(room.held().covers(key.as_str()) && cells::is_unsure(room, key, &index.get(key)))
            };
            scope.keys.extend(awaited.extract_if(.., is_answered));
        });
        scope.keys.extend(mem::take(again).into_iter().chain(mem::take(deferred)));
        if scope.is_everything {
            self.pusher.retry_for_space();
            self.review_withheld();
        }

        // The lists of what to ignore come first, from the top down, so that nothing that they name is sent.
        let is_list = |key: &Key| names::is_ignore_list(key.as_str());
        let mut suspects = survey(&mut self.sides, &scope);
        let mut lists: BTreeMap<usize, Suspects> = BTreeMap::new();
        for key in suspects.keys().filter(|key| is_list(key)) {
            lists.entry(key.as_str().matches('/').count()).or_default().insert(key.clone(), None);
        }
        if !lists.is_empty() {
            for lists in lists.into_values() {
                let folders =
                    Vec::from_iter(lists.keys().map(|key| names::split(key.as_str()).0.to_owned()));
                let withheld = self.sides.ignored.withheld.paths().len();
                self.reconcile(lists, &scope)?;
                self.sides.ignored.reread();
                for folder in &folders {
                    scope.add_folder(folder);
                    if self.sides.ignored.withheld.paths().len() > withheld {
                        self.sides.ignored.forget(folder);
                    }
                }
            }
            self.review_withheld();
            let failed = self.sides.report.failed.clone();
            suspects = survey(&mut self.sides, &scope);
            self.sides.report.failed.extend(failed);
            suspects.retain(|key, _| !is_list(key));
        }
        let known = self.sides.ignored.withheld.paths().len();
        self.reconcile(suspects, &scope)?;
        // Any pass may have withheld more, or seen an editor put another file at a withheld path.
        let withheld = self.sides.ignored.withheld.paths();
        if withheld.len() != known || scope.keys.iter().any(|key| withheld.contains(key)) {
            self.review_withheld();
        }
        self.sides.commit()?;
        self.is_behind = false;
        Ok(())
    }

    fn reconcile(&mut self, suspects: Suspects, scope: &Scope) -> Result<(), FolderError> {
        let Self { sides, pusher, puller, allows_empty, .. } = self;
        let mut reconciler = Reconciler {
            sides,
            pusher,
            puller,
            written: &scope.written,
            lists: Default::default(),
        };
        let items = reconciler.inspect(suspects)?;
        if !*allows_empty && items.values().any(|item| item.decision() == Decision::Push(None)) {
            // Deleting a folder's only file is no sign of anything.
            check_mounted(reconciler.sides, 1)?;
        }
        reconciler.act(items)
    }

    fn review_withheld(&mut self) {
        for key in withholding::review(&mut self.sides) {
            if self.named.insert(key.clone()) {
                self.sides.report.tell(Notice::Withheld(key));
            }
        }
    }

    /// Files that are missing from the wrong folder have not been deleted. Returns whether it is a new one.
    fn check_folder(&mut self) -> Result<bool, FolderError> {
        let sides = &mut self.sides;
        let identity =
            sides.disk.identity().map_err(|_| FolderError::Missing(sides.disk.root().into()))?;
        if sides.index.head.identity == Some(identity) {
            return Ok(false);
        }
        if !self.allows_empty {
            check_mounted(sides, 0)?;
        }
        for key in Vec::from_iter(sides.index.scan("").map(|(key, _)| key.clone())) {
            let stamp = sides.find(key.as_str()).ok().and_then(|place| place.stamp());
            let file = stamp.and_then(|stamp| sides.read(&key, stamp).ok()).map(|(file, _)| file);
            // A file that differs may be unrelated, or older, so it is no edit of its base.
            sides.index.update(&key, |entry| {
                entry.base =
                    entry.base.filter(|base| file.is_some_and(|file| file.content == base.content));
                entry.sent = entry.sent.filter(|sent| sent.version == file);
            });
        }
        sides.index.head.identity = Some(identity);
        Ok(true)
    }

    /// The files must not bring back a room that they were synced with before it was deleted. A replica that has come
    /// after the deletion is not told of it, so this returns whether it also takes the last deletion `at_hub` to be sure.
    pub(super) fn check_deletion(&mut self, at_hub: Option<Epoch>) -> Result<bool, FolderError> {
        let (heard, lineage) = self.sides.cells.read(|room| (room.deleted_at(), room.lineage()));
        let Index { head, path, .. } = &mut self.sides.index;
        match head.lineage {
            None => head.deleted_at = heard,
            Some(former) if former != lineage && head.epoch > Epoch::ZERO => {
                head.left_at.get_or_insert(head.epoch);
            }
            Some(_) => {}
        }
        if heard > head.deleted_at || head.left_at.is_some() && at_hub > head.left_at {
            return Err(FolderError::RoomDeleted(path.clone()));
        }
        if at_hub.is_some() && head.left_at.take().is_some() {
            self.check_room();
            self.is_behind = true;
        }
        Ok(self.sides.index.head.left_at.is_some())
    }

    /// Cells that are missing from another history have not been deleted. Returns whether it is one.
    fn check_room(&mut self) -> bool {
        let (lineage, epoch) = self.sides.cells.read(|room| (room.lineage(), room.epoch()));
        let index = &mut self.sides.index;
        // An earlier epoch means that the replica was put back from a backup.
        let is_other = index.head.lineage != Some(lineage) || epoch < index.head.epoch;
        if is_other {
            index.update_all(|_, entry| (entry.is_doubted, entry.revision) = (true, None));
            (index.head.lineage, index.head.epoch) = (Some(lineage), epoch);
        }
        is_other
    }
}

/// Fails if the folder is empty, and had more files than `most`.
fn check_mounted<D: Disk, C>(
    Sides { disk, index, ignored, .. }: &mut Sides<D, C>,
    most: usize,
) -> Result<(), FolderError> {
    let mut known = index
        .scan("")
        .filter(|(_, entry)| entry.sent.map_or(entry.base, |sent| sent.version).is_some());
    if known.nth(most).is_none() {
        return Ok(());
    }
    let root = disk.root().to_owned();
    let listing = disk.list("").map_err(|cause| FolderError::at(&root, cause))?;
    let is_own = |name: &String| {
        Some(name) == ignored.replica.as_ref() || names::is_git(name) || names::is_unfinished(name)
    };
    let is_empty = listing.iter().all(|(name, _)| name.as_ref().is_ok_and(is_own));
    if is_empty { Err(FolderError::Empty(root)) } else { Ok(()) }
}
