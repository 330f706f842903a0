//! One pass: bringing files and cells into step.

mod decide;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use syncline::{Draft, Key, ReasonCode, Refusal, Room, Save};

use self::decide::Pull;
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
        // The index is found by the path as it is given, since a link in it may lead nowhere now.
        let given: PathBuf = std::path::absolute(path)?.components().collect();
        let index = Index::load(replica, room.name(), &given)?;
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
        let (transfers, failed, rejected, read, again) = Default::default();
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
            last_save,
        })
    }

    pub fn root(&self) -> &Path {
        &self.disk.root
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
        let mut ignored = Ignored::new(&self.disk.root, &self.replica);
        let pulls = tokio::task::block_in_place(|| {
            self.take_outcomes()?;
            let keys = self.keys(scope, &mut ignored);
            let decide =
                |key: Key| self.attempt(&key, |this| this.decide(&key, &mut ignored)).flatten();
            anyhow::Ok(keys.into_iter().filter_map(decide).collect::<Vec<Pull>>())
        })?;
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
            self.index
                .entries
                .retain(|key, _| self.disk.stamp(key).is_ok_and(|stamp| stamp.is_some()));
        }
        Ok(!is_same)
    }

    /// A save that came back leaves its file with no base, so the file's work is offered afresh.
    fn take_outcomes(&mut self) -> anyhow::Result<()> {
        // Asked first, so that any of these that has come back is among the drafts.
        let tickets = self
            .index
            .entries
            .iter()
            .flat_map(|(key, entry)| entry.tickets.iter().map(move |ticket| (*ticket, key)));
        let ended: HashMap<_, Key> = tickets
            .filter(|(ticket, _)| !self.room.is_queued(*ticket))
            .map(|(ticket, key)| (ticket, key.clone()))
            .collect();
        let drafts = self.room.drafts();
        for draft in &drafts {
            let is_lost =
                draft.reason().code == ReasonCode::Lost && self.index.lost.insert(draft.id());
            let lost = draft.edits().iter().map(|edit| edit.key()).filter(|_| is_lost);
            self.index.is_changed |= is_lost;
            lost.chain(ended.get(&draft.id())).for_each(|key| self.orphan(key, draft));
        }
        for (ticket, key) in &ended {
            let mut entry = self.index.entries.get(key).cloned().unwrap_or_default();
            entry.tickets.retain(|other| other != ticket);
            self.index.set(key, entry);
            self.again.insert(key.clone());
        }
        let ours: Vec<_> =
            drafts.iter().map(Draft::id).filter(|id| ended.contains_key(id)).collect();
        if !ours.is_empty() {
            // The files hold all that these drafts do, and the index must say so first.
            self.index.save()?;
        }
        ours.into_iter().try_for_each(|id| Ok(self.room.discard_draft(id).map(drop)?))
    }

    fn orphan(&mut self, key: &Key, draft: &Draft) {
        let Some(entry) = self.index.entries.get(key).cloned() else { return };
        let is_for_good = draft.reason().code.refusal() != Refusal::Conflicted;
        if is_for_good && !self.rejected.contains_key(key) {
            complain(format_args!("the hub did not take {key:?}: {}", draft.reason()));
            self.rejected.insert(key.clone(), entry.base);
            self.refused += 1;
        }
        self.index.set(key, Entry { tickets: entry.tickets, ..Entry::default() });
        self.again.insert(key.clone());
    }

    fn keys(&mut self, scope: Scope, ignored: &mut Ignored) -> BTreeSet<Key> {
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
