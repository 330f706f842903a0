//! Work that the hub has handed back or lost. Its files are left with no base, so they are offered afresh.

use std::collections::HashMap;

use syncline::{Archive, Draft, Key, ReasonCode, Refusal, Ticket};

use super::Reconciler;
use crate::complain;
use crate::folder::index::Entry;

impl Reconciler {
    /// The ids of the room's drafts and archives.
    pub(super) fn setbacks(&self) -> impl Iterator<Item = Ticket> + use<> {
        let (drafts, archives) = (self.room.drafts(), self.room.archives());
        drafts
            .into_iter()
            .map(|draft| draft.id())
            .chain(archives.into_iter().map(|archive| archive.id()))
    }

    pub(super) fn take_outcomes(&mut self) -> anyhow::Result<()> {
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
        let (drafts, archives) = (self.room.drafts(), self.room.archives());
        let ids = drafts.iter().map(Draft::id).chain(archives.iter().map(Archive::id)).collect();
        let seen = std::mem::replace(&mut self.index.seen, ids);
        self.index.is_changed |= !self.index.seen.is_subset(&seen);
        for draft in drafts
            .iter()
            .filter(|draft| !seen.contains(&draft.id()) && draft.reason().code != ReasonCode::Kept)
        {
            for key in draft.edits().iter().map(|edit| edit.key()) {
                self.note_refusal(key, draft);
                self.orphan(key);
            }
        }
        for archive in archives.iter().filter(|archive| !seen.contains(&archive.id())) {
            archive.cells()?.keys().for_each(|key| self.orphan(key));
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

    fn note_refusal(&mut self, key: &Key, draft: &Draft) {
        let is_for_good = draft.reason().code.refusal() != Refusal::Conflicted;
        if let Some(entry) =
            self.index.entries.get(key).filter(|_| is_for_good && !self.rejected.contains_key(key))
        {
            complain(format_args!("the hub did not take {key:?}: {}", draft.reason()));
            self.rejected.insert(key.clone(), entry.base);
            self.refused += 1;
        }
    }

    fn orphan(&mut self, key: &Key) {
        let Some(entry) = self.index.entries.get(key).cloned() else { return };
        self.index.set(key, Entry { tickets: entry.tickets, ..Entry::default() });
        self.again.insert(key.clone());
    }
}
