//! A room as its guests' host: what they are told, and how their saves are staged.

use std::mem;

use bytes::Bytes;
use syncline_crdt::rebase::{Cause, Withdrawn};
use syncline_wire::native::{self, Cell, Target};
use syncline_wire::{Epoch, Key};

use super::Content;
use crate::cell::{Staging, Visible};
use crate::client::room::view::Untold;
use crate::client::sharing::{CellNews, News, Shown, Work};
use crate::draft::MadeDelta;
use crate::{Draft, Edit};

/// How many of the latest drafts a guest may not have heard of.
const RECENT_DRAFTS: usize = 1024;

impl Content {
    /// Every cell. The [news](Self::take_news) follow on from this, so take them first.
    pub(crate) fn snapshot(&mut self, deleted_at: Epoch) -> News {
        self.view.feed.is_on = true;
        let whole = || Untold { is_replaced: true, ..Untold::default() };
        let cells = self.view.scan("", None).map(|it| self.news_of(it.key(), whole())).collect();
        let (scope, held_bytes) = (Some(self.scope.shown()), self.held_bytes());
        News { is_whole: true, retires_writers: true, held_bytes, scope, deleted_at, cells }
    }

    pub(crate) fn take_news(&mut self, deleted_at: Epoch) -> Option<News> {
        let (held_bytes, feed) = (self.held_bytes(), &mut self.view.feed);
        let (cells, retires_writers) =
            (mem::take(&mut feed.cells), mem::take(&mut feed.retires_writers));
        let is_resized = mem::replace(&mut feed.held_bytes, held_bytes) != held_bytes;
        let scope = Some(self.scope.shown())
            .filter(|now| mem::replace(&mut feed.scope, now.clone()) != *now);
        let is_deleted = mem::replace(&mut feed.deleted_at, deleted_at) != deleted_at;
        let is_news = retires_writers || is_resized || is_deleted || scope.is_some();
        (is_news || !cells.is_empty()).then(|| {
            let cells = cells.into_iter().map(|(key, untold)| self.news_of(&key, untold)).collect();
            News { is_whole: false, retires_writers, held_bytes, scope, deleted_at, cells }
        })
    }

    fn news_of(&self, key: &Key, Untold { is_replaced, is_rollback, deltas }: Untold) -> CellNews {
        let (held, is_pending) =
            (self.confirmed.get(key.as_str()), self.view.last_pending(key).is_some());
        let generation = match self.view.target(key, &self.confirmed, &self.queue) {
            Target::Generation(generation) => generation,
            _ => Epoch::ZERO,
        };
        let revision = held.map_or(Epoch::ZERO, |held| held.revision);
        let cell = |content| Cell { key: key.clone(), generation, revision, content };
        let content = match (self.view.get(key.as_str()), held.filter(|_| !is_pending)) {
            (Some(Visible::Value(value)), _) => {
                Shown::Whole(cell(native::Content::Value(value.clone())))
            }
            (Some(shown), _)
                if let (false, crate::CellKind::Crdt(kind)) = (is_replaced, shown.kind()) =>
            {
                Shown::Edited(cell(native::Content::Crdt { kind, state: Bytes::new(), deltas }))
            }
            (Some(_), Some(held)) => Shown::Whole(held.to_cell()),
            (Some(shown), None) if let Some(live) = shown.crdt() => {
                let (kind, state) = (live.kind(), live.encode().into());
                Shown::Whole(cell(native::Content::Crdt { kind, state, deltas: Vec::new() }))
            }
            _ => Shown::Gone(key.clone()),
        };
        CellNews { content, is_pending, is_rollback }
    }

    /// A cell that a guest's work is for, and that has been deleted or moved since. Deleting it again does no harm.
    pub(crate) fn find_dead<'a>(&self, work: &'a Work) -> Option<&'a Key> {
        let is_dead = |(key, generation): &&(Key, Epoch)| match self.view.get(key.as_str()) {
            None => work
                .draft
                .edits()
                .iter()
                .any(|it| it.key() == key && !matches!(it, Edit::Delete { .. })),
            // A put keeps a value's generation.
            Some(Visible::Value(_)) => {
                self.confirmed.get(key.as_str()).is_none_or(|it| it.generation != *generation)
            }
            Some(_) => {
                self.view.target(key, &self.confirmed, &self.queue)
                    != Target::Generation(*generation)
            }
        };
        work.generations.iter().find(is_dead).map(|(key, _)| key)
    }

    /// A guest's work as a rebase would leave it, if it was made on saves that have come back meanwhile.
    pub(crate) fn without_drafts(&self, work: &Draft) -> Option<Draft> {
        let rebased = work.deltas().iter().map(|made| {
            let (mut delta, mut withdrawn) = (made.decode()?, Withdrawn::default());
            for draft in
                self.drafts.iter().skip(self.drafts.iter().len().saturating_sub(RECENT_DRAFTS))
            {
                let returned =
                    draft.deltas().iter().find(|it| it.key == made.key).and_then(MadeDelta::decode);
                returned
                    .iter()
                    .for_each(|it| it.withdraw(0, Cause(draft.id().get()), &mut withdrawn));
            }
            delta.rebase(0, &mut withdrawn).ok().map(|()| made.holding(&delta))
        });
        Some(work.with_deltas(rebased.collect::<Option<_>>()?))
    }

    /// Makes a guest's edits with the very operations that it has shown. Returns whether that has worked.
    pub(crate) fn stage_verbatim(&mut self, work: &Work, staging: &mut Staging) -> bool {
        let staged = self.stage_deltas(work.draft.staged(), staging, |_, [_, last], _| {
            Ok(work.deltas.iter().find(|made| made.key == *last).and_then(MadeDelta::decode))
        });
        staged.is_ok() && {
            let changes = staging.changes(&self.workspace());
            Vec::from_iter(changes.iter().filter_map(MadeDelta::of_any)) == work.deltas
        }
    }
}
