//! When the queued calls are to be predicted again, and showing what comes of that.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use syncline_wire::Key;
use syncline_wire::native::{Change, Op, Save, SaveId};

use super::Content;
use crate::client::room::forecast::{Forecast, Reads, Setting};
use crate::queued::QueuedSave;
use crate::{Origin, Ticket};

#[derive(Debug, Default)]
pub(crate) struct Predictions {
    /// Whether the cells beneath a call may have changed.
    pub(crate) is_due: bool,
    /// Which have. That matters only once it is known what a call reads.
    touched: Option<BTreeSet<Key>>,
    reads: BTreeMap<Ticket, Arc<Reads>>,
}

impl Predictions {
    /// Any cell may have changed.
    pub(super) fn start_over(&mut self, has_calls: bool) {
        *self = Self { is_due: has_calls, ..Self::default() };
    }
}

impl Content {
    /// A cell is other than the queued calls were predicted on.
    pub(super) fn touch(&mut self, key: &Key) {
        if self.queue.last_call().is_some() {
            self.predictions.is_due = true;
            self.predictions.touched.iter_mut().for_each(|touched| _ = touched.insert(key.clone()));
        }
    }

    /// The same for all that a save has shown and the log lacks, and the other way round.
    pub(super) fn touch_difference(&mut self, shown: &[Change], logged: &[Change]) {
        for (one, other) in [(shown, logged), (logged, shown)] {
            let is_in_both = |change: &&Change| {
                let found = other.binary_search_by(|it| it.key.cmp(&change.key));
                found.is_ok_and(|at| {
                    other[at].op == change.op && !matches!(change.op, Op::Edit { .. })
                })
            };
            one.iter()
                .filter(|change| !is_in_both(change))
                .for_each(|change| self.touch(&change.key));
        }
    }

    pub(crate) fn is_forecast_due(&self) -> bool {
        self.predictions.is_due && !self.is_rebasing()
    }

    /// All that it takes to run again the mutators that `is_known` names.
    pub(crate) fn forecast(
        &mut self,
        setting: Setting,
        is_known: &dyn Fn(&str) -> bool,
    ) -> Forecast {
        let Predictions { is_due, touched, reads } = &mut self.predictions;
        *is_due = false;
        reads.retain(|ticket, _| self.queue.contains(*ticket));
        let stretches = self.queue.unconfirmed(Ticket::default()..=Ticket::END).map(|stretch| {
            let ticket = *stretch.tickets().start();
            let is_open = self.queue.alone(ticket).is_some_and(|entry| entry.ending().is_none());
            let call = stretch.alone().and_then(|queued| queued.save.call.as_ref());
            let is_run = is_open && call.is_some_and(|call| is_known(call.mutator.as_str()));
            (stretch.clone(), is_run.then(|| reads.get(&ticket).cloned()))
        });
        let touched = mem::take(touched.get_or_insert_default());
        Forecast::new(
            setting,
            (self.confirmed.cells().clone(), self.view.stored().cloned()),
            stretches.collect(),
            touched,
            self.next_ticket,
        )
    }

    /// Shows the new predictions, unless the queue has changed meanwhile in a way that bears on them.
    pub(crate) fn take_forecast(&mut self, forecast: Forecast, is_held: bool) {
        if self.view.failure().is_some() {
            return;
        }
        let is_unchanged = |old: &Arc<QueuedSave>| {
            let entry = self.queue.alone(old.ticket);
            entry.is_some_and(|entry| entry.ending().is_none() && Arc::ptr_eq(entry.queued(), old))
        };
        let is_built_on = |key| self.view.last_pending(key) >= Some(forecast.end);
        if is_held
            || self.is_rebasing()
            || !forecast.remade.iter().all(|(old, _)| is_unchanged(old))
            || forecast.rewritten.iter().any(is_built_on)
        {
            return self.predictions.start_over(true);
        }
        if self.predictions.touched.is_some() {
            self.predictions.reads.extend(forecast.reads);
        }
        // The calls that were made meanwhile have yet to see them.
        self.predictions.is_due |=
            !forecast.remade.is_empty() && self.queue.last_call() >= Some(forecast.end);
        if !forecast.rewritten.is_empty() {
            self.view.feed.retire_writers();
        }
        for (old, new) in forecast.remade {
            self.view.load(new.save.changes.iter().map(|it| &it.key), &mut self.confirmed);
            for gone in old.save.changes.iter().filter(|it| new.change(&it.key) != Some(it)) {
                self.view.withdraw(&gone.key, old.ticket, Origin::Remote);
            }
            for added in new.save.changes.iter().filter(|it| old.change(&it.key) != Some(it)) {
                self.view.show_predicted(added, old.ticket);
            }
            self.queue.replace(new);
        }
    }

    /// A call that was predicted again may edit a CRDT without building on the save before it there. So an edit
    /// that follows such calls has to build on those saves itself.
    pub(super) fn links_past_calls(&self, save: &Save) -> Vec<SaveId> {
        let mut links = Vec::new();
        let may_need_any = save.call.is_none() && self.queue.last_call().is_some();
        for Change { key, .. } in
            save.changes.iter().filter(|it| may_need_any && matches!(it.op, Op::Edit { .. }))
        {
            let mut later = self.view.last_pending(key);
            while let Some(call) =
                later.and_then(|ticket| self.queue.alone(ticket)).map(|entry| entry.queued())
                && call.save.call.is_some()
                && call
                    .change(key)
                    .is_some_and(|it| matches!(it.op, Op::Edit { .. }) && !it.recreate)
            {
                later = self.view.pending_before(key, call.ticket);
                let unlinked = later.filter(|earlier| {
                    self.queue.bases(call.save.builds_on.iter().copied()).all(|it| it != *earlier)
                });
                links.extend(
                    unlinked
                        .and_then(|earlier| self.queue.base(earlier, key))
                        .map(|base| base.link_from(save)),
                );
            }
        }
        links
    }
}
