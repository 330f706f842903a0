//! A page of activity tells each save of its stretch once, with its author, its time, its message and its changes.

use syncline_replica::Prefixes;
use syncline_wire::Epoch;
use syncline_wire::native::{ActivityPage, ActivityQuery, Entry};

use super::findings::check_difference;
use super::{Asked, PartsSimulation};
use crate::simulation::referee::{Broken, Promise};

fn is_in(entry: &Entry, epoch: Epoch, (author, keys): (&str, &[&String])) -> bool {
    let is_typed = || {
        entry.author == author
            && entry.changes.iter().map(|it| it.key.as_str()).eq(keys.iter().copied())
    };
    epoch == entry.epoch || (entry.first_epoch..entry.epoch).contains(&epoch) && is_typed()
}

impl PartsSimulation {
    pub(super) fn check_activity(
        &self,
        (asked, query): (&Asked, &ActivityQuery),
        readable: &Prefixes,
        page: &ActivityPage,
    ) -> Result<(), Broken> {
        let (model, mut after, mut through) = (&self.past.model, query.after, query.through);
        match &page.next {
            Some(next) if query.oldest_first => through = next.after,
            Some(next) => after = next.through,
            None => {}
        }
        let stretch = after.unwrap_or_default().get() + 1..=through.unwrap_or(asked.head).get();
        let is_in_order =
            page.entries.is_sorted_by(|one, next| (one.epoch < next.epoch) == query.oldest_first)
                && page.entries.iter().all(|it| {
                    [it.first_epoch, it.epoch].iter().all(|it| stretch.contains(&it.get()))
                });
        Promise::TruePast.require(is_in_order, format_args!("{query:?} gets {page:?}"))?;
        // It may have been answered just before a deletion.
        if model.deleted > asked.head {
            return Ok(());
        }
        for (before, epoch) in stretch.map(|epoch| (Epoch::new(epoch - 1), Epoch::new(epoch))) {
            let save = model.at(epoch);
            let is_erased = |key: &str| {
                model.erasures.iter().any(|it| epoch <= it.epoch && key.starts_with(&it.prefix))
            };
            let is_wanted = |key: &&String| query.keys.covers(key) && readable.covers(key);
            let keys = Vec::from_iter(save.changes.keys().filter(is_wanted));
            // It may have been answered just before an erasure.
            if model.erasures.iter().any(|it| it.epoch > asked.head)
                && save.changes.keys().any(|key| is_erased(key))
            {
                continue;
            }
            let keys = Vec::from_iter(keys.into_iter().filter(|key| !is_erased(key)));
            let is_asked_for = query.author.as_ref().is_none_or(|author| *author == save.author)
                && query.since.is_none_or(|since| since <= save.time)
                && query.until.is_none_or(|until| save.time < until);
            let entries = Vec::from_iter(
                page.entries.iter().filter(|it| is_in(it, epoch, (&save.author, &keys))),
            );
            let is_due = is_asked_for && !keys.is_empty() && self.must_keep(asked, before);
            let is_once =
                entries.len() >= usize::from(is_due) && entries.len() <= usize::from(is_asked_for);
            Promise::TruePast.require(
                is_once,
                format_args!("epoch {epoch} is told as {entries:?} for {query:?}"),
            )?;
            let Some(entry) = entries.into_iter().find(|entry| entry.epoch == epoch) else {
                continue;
            };
            let is_open = save.changes.keys().all(|key| readable.covers(key) && !is_erased(key));
            let is_true = (&entry.author, entry.time_micros) == (&save.author, save.time)
                && entry.message == save.message.clone().filter(|_| is_open)
                && entry.changes.iter().map(|told| told.key.as_str()).eq(keys);
            Promise::TruePast.require(
                is_true,
                format_args!("epoch {epoch} by {} is told as {entry:?}", save.author),
            )?;
            self.check_changes(asked, entry)?;
        }
        Ok(())
    }

    fn check_changes(&self, asked: &Asked, entry: &Entry) -> Result<(), Broken> {
        let (model, before) = (&self.past.model, Epoch::new(entry.first_epoch.get() - 1));
        entry.changes.iter().try_for_each(|told| {
            let key = told.key.as_str();
            let mut between =
                model.moments[entry.first_epoch.get() as usize..entry.epoch.get() as usize].iter();
            // Others' keystrokes move those of a run.
            if between.any(|save| save.author != entry.author && save.changes.contains_key(key)) {
                return Ok(());
            }
            let is_known = self.must_keep(asked, before) && !self.may_hide(key, before);
            check_difference(
                told,
                [before, entry.epoch].map(|epoch| model.at(epoch).state.get(key)),
                is_known,
            )
        })
    }
}
