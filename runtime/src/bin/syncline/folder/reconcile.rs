//! One pass: bringing files and cells into step.

mod decide;
mod outcomes;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use syncline::{Key, Room, Save};

use super::disk::{self, Content, Disk, Stamp};
use super::ignored::Ignored;
use super::index::{Entry, Index};
use super::transfers::Transfers;
use crate::complain;

/// What may have changed.
pub enum Scope {
    Everything,
    /// These, and whatever lies beneath them.
    Keys(BTreeSet<Key>),
}

pub struct Reconciler {
    pub room: Room,
    pub transfers: Transfers,
    /// The files that could not be synced when last tried, and why.
    pub failed: HashMap<String, String>,
    /// How many saves the hub has refused for good.
    pub refused: usize,
    disk: Disk,
    replica: PathBuf,
    index: Index,
    allows_empty: bool,
    is_online: bool,
    /// What the hub would not take of each file. It is not offered again until the file changes.
    rejected: HashMap<Key, Option<Content>>,
    /// What each file that differs from its base was last read to hold.
    read: HashMap<Key, (Stamp, Content)>,
    /// The keys to look at in the next pass, whatever its scope.
    again: BTreeSet<Key>,
    /// The keys whose edits can be saved once the index says that they are going.
    announced: BTreeSet<Key>,
    last_save: Option<Save>,
}

impl Scope {
    pub fn extend(&mut self, more: impl IntoIterator<Item = Key>) {
        if let Self::Keys(keys) = self {
            keys.extend(more);
        }
    }

    pub fn add_path(&mut self, root: &Path, path: &Path) {
        match disk::key_of(root, path) {
            Ok(key) if !path.ends_with(".gitignore") => self.extend([key]),
            _ => *self = Self::Everything,
        }
    }
}

impl Reconciler {
    pub fn open(
        path: &Path,
        replica: &Path,
        room: Room,
        allows_empty: bool,
    ) -> anyhow::Result<Self> {
        // Each spelling of the path leads to one index, also while the folder is missing.
        let given: PathBuf = std::path::absolute(path)?.components().collect();
        let resolve =
            |above: &Path| Some(above.canonicalize().ok()?.join(given.strip_prefix(above).ok()?));
        let place: PathBuf =
            given.ancestors().find_map(resolve).unwrap_or_default().components().collect();
        let index = Index::load(replica, room.name(), &place)?;
        if index.identity.is_none() {
            std::fs::create_dir_all(path)
                .with_context(|| format!("cannot create {}", path.display()))?;
        }
        let root = path
            .canonicalize()
            .with_context(|| format!("{} is missing, so nothing was synced", path.display()))?;
        let replica = replica.canonicalize()?;
        anyhow::ensure!(
            root.is_dir() && !root.starts_with(&replica),
            "{} must be a folder outside the replica",
            path.display()
        );
        let (transfers, failed, rejected, read, again, announced) = Default::default();
        let (disk, refused, is_online, last_save) = (Disk { root }, 0, false, None);
        Ok(Self {
            room,
            transfers,
            failed,
            refused,
            disk,
            replica,
            index,
            allows_empty,
            is_online,
            rejected,
            read,
            again,
            announced,
            last_save,
        })
    }

    pub fn root(&self) -> &Path {
        &self.disk.root
    }

    /// Changes when another folder takes its place, or none does.
    pub fn identity(&self) -> Option<impl PartialEq + use<>> {
        self.disk.identity().ok()
    }

    /// Whether another pass is due without any event, once the hub has answered.
    pub fn is_waiting(&self) -> bool {
        !self.again.is_empty() || self.index.entries.values().any(|entry| !entry.tickets.is_empty())
    }

    /// Returns whether it made any save.
    pub async fn pass(&mut self, mut scope: Scope, is_online: bool) -> anyhow::Result<bool> {
        self.is_online = is_online;
        if self.check_folder()? {
            scope = Scope::Everything;
        }
        let keys = tokio::task::block_in_place(|| self.take_outcomes().map(|()| self.keys(scope)))?;
        // The room's lists of what to ignore come first, so that nothing that they name is sent.
        let (lists, others) =
            keys.into_iter().partition(|key: &Key| Path::new(key.as_str()).ends_with(".gitignore"));
        Ok(self.reconcile(lists).await? | self.reconcile(others).await?)
    }

    async fn reconcile(&mut self, keys: BTreeSet<Key>) -> anyhow::Result<bool> {
        let mut ignored = Ignored::new(&self.disk.root, &self.replica);
        let mut decide = |this: &mut Self, keys: BTreeSet<Key>| -> Vec<_> {
            let each = |key| this.attempt(&key, |this| this.decide(&key, &mut ignored)).flatten();
            tokio::task::block_in_place(|| keys.into_iter().filter_map(each).collect())
        };
        let (mut pulls, announced) = (decide(self, keys), std::mem::take(&mut self.announced));
        if !announced.is_empty() {
            self.index.save()?;
            pulls.extend(decide(self, announced));
            self.again.append(&mut self.announced);
        }
        let last_save = self.last_save.take();
        if let Some(save) = &last_save {
            save.stored().await?;
        }
        self.index.save()?;
        // Removals come first, since a file may take the place of a folder.
        let (removals, writes): (Vec<_>, Vec<_>) =
            pulls.iter().partition(|pull| pull.content.is_none());
        for pull in removals.into_iter().chain(writes) {
            let result = self.pull(pull).await;
            self.attempt(&pull.key, |_| result);
        }
        self.disk.sync_folders(pulls.iter().map(|pull| &pull.key));
        self.index.save().map(|()| last_save.is_some())
    }

    /// One file's trouble stops no other, and is said once.
    fn attempt<T>(
        &mut self,
        key: &Key,
        work: impl FnOnce(&mut Self) -> anyhow::Result<T>,
    ) -> Option<T> {
        let earlier = self.failed.remove(key.as_str());
        work(self).map_err(|error| self.fail(key.to_string(), format!("{error:#}"), earlier)).ok()
    }

    fn fail(&mut self, path: String, cause: String, earlier: Option<String>) {
        if earlier.is_none() && !self.failed.contains_key(&path) {
            complain(format_args!("skipping {path:?}: {cause}"));
        }
        self.failed.insert(path, cause);
    }

    /// Files that are missing from the wrong folder have not been deleted. Returns whether it is a new one.
    fn check_folder(&mut self) -> anyhow::Result<bool> {
        let root = self.disk.root.display();
        let identity = self
            .disk
            .identity()
            .with_context(|| format!("{root} is missing, so nothing was synced"))?;
        let is_same = self.index.identity == Some(identity);
        let known =
            self.index.entries.values().filter(|entry| entry.base.is_some()).take(2).count();
        let is_empty =
            std::fs::read_dir(&self.disk.root)?.flatten().all(|entry| entry.path() == self.replica);
        if is_empty && known > usize::from(is_same) && !self.allows_empty {
            bail!(
                "{root} is empty, and may not be mounted, so nothing was synced; if that is meant, pass --allow-empty"
            );
        }
        if !is_same {
            (self.index.identity, self.index.is_changed) = (Some(identity), true);
            // A file that differs may be unrelated, or older, so it is no edit of its base.
            let read = |key: &Key| self.disk.read(key, self.disk.stamp(key).ok()??).ok()?;
            for (key, entry) in &mut self.index.entries {
                if read(key).map(|(content, _)| content) != entry.base {
                    *entry =
                        Entry { tickets: std::mem::take(&mut entry.tickets), ..Entry::default() };
                }
            }
            self.index.entries.retain(|_, entry| *entry != Entry::default());
        }
        Ok(!is_same)
    }

    fn keys(&mut self, scope: Scope) -> BTreeSet<Key> {
        let mut ignored = Ignored::new(&self.disk.root, &self.replica);
        let (mut keys, mut folders) = (std::mem::take(&mut self.again), Vec::new());
        match scope {
            Scope::Everything => {
                keys.extend(
                    self.room.keys("").into_iter().chain(self.index.entries.keys().cloned()),
                );
                folders.push(self.disk.root.clone());
            }
            Scope::Keys(changed) => {
                for key in changed {
                    let beneath = format!("{key}/");
                    let known = self.index.entries.range::<str, _>((
                        std::ops::Bound::Included(&*beneath),
                        std::ops::Bound::Unbounded,
                    ));
                    keys.extend(
                        known
                            .map(|(key, _)| key.clone())
                            .take_while(|key| key.as_str().starts_with(&beneath)),
                    );
                    folders.extend(
                        self.disk
                            .path(&key)
                            .ok()
                            .filter(|path| path.is_dir() && !ignored.covers(&path.join("any"))),
                    );
                    keys.insert(key);
                }
            }
        }
        for found in folders.into_iter().flat_map(|folder| ignored.walk(folder)) {
            let found = found.map_err(|(path, error)| (path, error.into()));
            match found.and_then(|path| {
                disk::key_of(&self.disk.root, &path).map_err(|error| (path, error))
            }) {
                Ok(key) => _ = keys.insert(key),
                Err((path, error)) => {
                    self.fail(path.display().to_string(), format!("{error:#}"), None)
                }
            }
        }
        keys
    }
}
