//! A room as a guest: its confirmed cells are what its host shows.

use std::collections::{BTreeMap, HashSet, VecDeque};

use bytes::Bytes;
use syncline_wire::native::{self, Cell, Change, Op, Target};
use syncline_wire::{Epoch, Key};

use super::Content;
use crate::cell::CellMap;
use crate::client::sharing::{CellNews, News, Shown, Taken, Tie, Work};
use crate::draft::MadeDelta;
use crate::queued::QueuedSave;
use crate::store::Renames;
use crate::{Draft, Origin, Ticket};

#[derive(Debug, Default)]
pub(crate) struct Guest {
    untaken: VecDeque<Work>,
    /// The size of the host's queue and drafts.
    pub(super) host_bytes: usize,
    /// The last deletion of the room that the host has told of.
    deleted_at: Epoch,
    /// The host's tickets of the saves that the hub has not accepted, and the way back for those that have no outcome.
    at_host: BTreeMap<Ticket, Ticket>,
    unanswered: BTreeMap<Ticket, Ticket>,
    /// The cells that saves in the host's queue change.
    pending: HashSet<Key>,
    /// What the host has made again under other ids, with the first work that cannot name the old ones.
    renames: VecDeque<(Ticket, Renames)>,
}

impl Guest {
    /// Returns the host's cells too.
    pub(crate) fn from_snapshot(news: News) -> (Self, CellMap) {
        let News { held_bytes: host_bytes, deleted_at, .. } = news;
        let (mut guest, mut cells) =
            (Self { host_bytes, deleted_at, ..Self::default() }, CellMap::default());
        for CellNews { content, is_pending, .. } in news.cells {
            guest.pending.extend(is_pending.then(|| content.key().clone()));
            if let Shown::Whole(cell) = content {
                cells.insert(cell, |_| {});
            }
        }
        (guest, cells)
    }

    pub(crate) fn add_save(&mut self, queued: &QueuedSave) {
        let ties = queued.notes.iter().flat_map(|notes| &notes.ties);
        let generation = |change: &Change| match change.target {
            Target::Generation(epoch) if !matches!(change.op, Op::Put(_)) => {
                Some((change.key.clone(), epoch))
            }
            _ => None,
        };
        self.untaken.push_back(Work {
            generations: queued.save.changes.iter().filter_map(generation).collect(),
            draft: Draft::kept(queued),
            save: Some(queued.save.id),
            deltas: queued.save.changes.iter().filter_map(MadeDelta::of_any).collect(),
            deadline: queued.save.deadline,
            ties: ties.map(|tie| Tie::Untaken(*tie)).collect(),
            renames: Renames::new(),
            deleted_at: self.deleted_at,
        });
    }

    pub(crate) fn add_draft(&mut self, draft: Draft) {
        let (deltas, generations, ties, renames) = Default::default();
        self.untaken.push_back(Work {
            draft,
            save: None,
            deltas,
            generations,
            deadline: None,
            ties,
            renames,
            deleted_at: self.deleted_at,
        });
    }

    pub(crate) fn batch(&self, most: usize) -> Vec<Work> {
        let mut batch = Vec::from_iter(self.untaken.iter().take(most).cloned());
        for tie in batch.iter_mut().flat_map(|work| &mut work.ties) {
            if let Tie::Untaken(local) = *tie {
                *tie = self.at_host.get(&local).map_or(*tie, |ticket| Tie::Taken(*ticket));
            }
        }
        if let Some(first) = batch.first_mut() {
            first.renames = self.renames.iter().flat_map(|(_, renames)| renames).cloned().collect();
        }
        batch
    }
}

impl Content {
    /// Whether a save of this replica's waits for its outcome, here or at its host.
    pub(crate) fn awaits_outcome(&self, ticket: Ticket) -> bool {
        let at_host = |guest: &Guest| guest.unanswered.get(guest.at_host.get(&ticket)?).copied();
        self.queue.contains(ticket) || self.guest.as_deref().and_then(at_host).is_some()
    }

    pub(crate) fn is_pending_at_host(&self, key: &Key) -> bool {
        self.guest.as_ref().is_some_and(|guest| guest.pending.contains(key))
    }

    pub(crate) fn pending_at_host(&self) -> impl Iterator<Item = &Key> {
        self.guest.iter().flat_map(|guest| &guest.pending)
    }

    /// A ticket by which this guest's saves can be tied to one of its host's.
    pub(crate) fn name_at_host(&mut self, ticket: Ticket) -> Ticket {
        let local = self.take_ticket();
        self.guest.iter_mut().for_each(|guest| _ = guest.at_host.insert(local, ticket));
        local
    }

    /// Takes the host's news, which include the work that it has taken. Returns whether to go on as another writer.
    pub(crate) fn follow_host(&mut self, news: Option<News>, taken: &[Taken]) -> bool {
        let Some(mut guest) = self.guest.take() else { return false };
        let (held_bytes, deleted_at) = (guest.host_bytes, guest.deleted_at);
        let news = news.unwrap_or(News { held_bytes, deleted_at, ..News::default() });
        (guest.host_bytes, guest.deleted_at) = (news.held_bytes, news.deleted_at);
        let is_deleted = news.deleted_at != deleted_at;
        if is_deleted {
            self.undo.clear();
        }
        let (mut shown, mut is_retired) = (HashSet::new(), news.retires_writers || is_deleted);
        for &Taken { local, ticket, ref renames } in taken {
            if guest.untaken.pop_front_if(|work| work.draft.id() == local).is_none() {
                continue;
            }
            let verbatim = renames.is_none();
            guest.renames.extend(renames.clone().map(|renames| (self.next_ticket, renames)));
            renames.iter().for_each(|renames| self.undo.rename(renames));
            self.drafts.remove(local);
            if self.queue.get(local).is_some()
                && let Some((queued, _)) = self.queue.remove(local)
            {
                guest.at_host.insert(local, ticket);
                guest.unanswered.insert(ticket, local);
                is_retired |= !verbatim;
                for Change { key, op, .. } in &queued.save.changes {
                    match op {
                        Op::Edit { delta, .. } if verbatim && !news.is_whole => {
                            shown.insert((key.clone(), delta.clone()));
                            self.view.confirm(key, local);
                        }
                        _ => self.view.withdraw(key, local, Origin::Remote),
                    }
                }
            }
        }
        let oldest = guest.untaken.front().map_or(Ticket::END, |work| work.draft.id());
        guest.renames.retain(|(end, _)| oldest < *end);
        if news.is_whole {
            let (fresh, cells) = Guest::from_snapshot(news);
            guest.pending = fresh.pending;
            let changed = self.confirmed.install(cells);
            self.view.install(changed, &self.confirmed);
        } else {
            for CellNews { content, is_pending, is_rollback } in news.cells {
                let key = content.key().clone();
                self.follow_cell(content, &shown);
                if is_rollback {
                    self.view.mark_rolled_back(&key);
                }
                _ = if is_pending { guest.pending.insert(key) } else { guest.pending.remove(&key) };
            }
        }
        self.guest = Some(guest);
        is_retired
    }

    /// `shown` are the deltas that this guest has made itself.
    fn follow_cell(&mut self, content: Shown, shown: &HashSet<(Key, Bytes)>) {
        let Shown::Edited(Cell { key, generation, revision, content }) = content else {
            self.view.mark_stale(content.key());
            match content {
                Shown::Whole(cell) => self.confirmed.set(cell),
                gone => self.confirmed.remove(gone.key()),
            }
            return;
        };
        let native::Content::Crdt { kind, deltas, .. } = content else { return };
        for delta in deltas {
            let is_shown = shown.contains(&(key.clone(), delta.clone()));
            let op = Op::Edit { kind, delta };
            let change = Change { key: key.clone(), target: Target::Any, recreate: false, op };
            if !is_shown {
                self.view.merge(&change);
            }
            self.confirmed.apply(&change, revision);
        }
        let held = self.confirmed.get(key.as_str());
        if let Some(held) = held.filter(|it| (it.generation, it.revision) != (generation, revision))
        {
            self.confirmed.set(Cell { generation, revision, ..held.to_cell() });
        }
    }

    /// The hub has accepted a save that the host has under this ticket.
    pub(crate) fn accepted_at_host(&mut self, ticket: Ticket, epoch: Epoch) {
        let Some(guest) = &mut self.guest else { return };
        if let Some(local) = guest.unanswered.remove(&ticket) {
            guest.at_host.remove(&local);
            self.undo.confirm(local, epoch, |key| self.view.generation(key, &self.confirmed));
        }
    }

    /// The host has a draft, which may be of one of this guest's saves.
    pub(crate) fn returned_at_host(&mut self, ticket: Ticket, is_dependent: bool) {
        if let Some(local) = self.guest.as_mut().and_then(|guest| guest.unanswered.remove(&ticket))
        {
            self.undo.withdraw(local, is_dependent);
        }
    }
}
