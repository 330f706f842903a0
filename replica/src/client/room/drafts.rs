//! A room's drafts, and what their retries have made.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use syncline_crdt::rebase::Aliases;
use syncline_wire::Key;
use syncline_wire::native::SaveId;

use crate::queued::Rounds;
use crate::store::{Renames, ReplicaCommit};
use crate::{Draft, Ticket};

#[derive(Debug, Default)]
pub(crate) struct Drafts {
    by_id: BTreeMap<Ticket, Draft>,
    by_save: HashMap<SaveId, Ticket>,
    bytes: usize,
    /// By cell: the characters, items and nodes that stand for those of retried drafts.
    pub(crate) aliases: HashMap<Key, Aliases>,
    unstored: Vec<(Ticket, Renames)>,
}

impl Drafts {
    pub(crate) fn from_stored(stored: Vec<Draft>, renames: Vec<Renames>) -> Self {
        let mut drafts = Self::default();
        stored.into_iter().for_each(|draft| drafts.insert(draft));
        renames.iter().for_each(|renames| drafts.rename(renames));
        drafts
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &Draft> {
        self.by_id.values()
    }

    pub(crate) fn get(&self, id: Ticket) -> Option<&Draft> {
        self.by_id.get(&id)
    }

    /// The one that a save has become.
    pub(crate) fn of_save(&self, id: SaveId) -> Option<Ticket> {
        self.by_save.get(&id.original()).copied()
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn insert(&mut self, draft: Draft) {
        self.remove(draft.id);
        self.bytes += draft.size;
        self.by_save.extend(draft.save.map(|save| (save.original(), draft.id)));
        self.by_id.insert(draft.id, draft);
    }

    pub(crate) fn remove(&mut self, id: Ticket) -> Option<Draft> {
        let draft = self.by_id.remove(&id)?;
        self.bytes -= draft.size;
        draft.save.iter().for_each(|save| _ = self.by_save.remove(&save.original()));
        Some(draft)
    }

    pub(crate) fn rename(&mut self, renames: &Renames) {
        for (key, aliases) in renames {
            self.aliases.entry(key.clone()).or_default().extend(aliases.iter().copied());
        }
    }

    /// Keeps what a retry has made.
    pub(crate) fn retried(&mut self, retry: Ticket, renames: Renames) {
        self.rename(&renames);
        self.unstored.extend((!renames.is_empty()).then_some((retry, renames)));
    }

    /// A queued save may yet become a draft that needs an alias.
    pub(crate) fn take_renames(&mut self, commit: &mut ReplicaCommit, has_queue: bool) {
        commit.renames = mem::take(&mut self.unstored);
        if self.by_id.is_empty() && !has_queue {
            commit.renames.clear();
            commit.forgets_renames = !mem::take(&mut self.aliases).is_empty();
        }
    }
}
