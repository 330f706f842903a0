//! What a reader of part of a room gets of its log.

use std::collections::BTreeSet;
use std::sync::Arc;

use syncline_wire::native::{
    Cursor, Delta, Digest, Interest, KindSet, Prefixes, Save, SaveId, Subscribe, WriterId,
};
use syncline_wire::{Epoch, Key};

use super::marks::Authors;
use super::segment::keep_kinds;
use crate::Principal;
use crate::link::digest;

/// One reader's part of a room.
#[derive(Debug)]
pub(crate) struct Cut {
    /// The cells that it follows, and those that it may read.
    pub(crate) keys: Prefixes,
    pub(crate) readable: Prefixes,
    principal: Principal,
    /// Those whose saves it waits for, in order.
    pub(crate) writers: Vec<WriterId>,
    /// Set for a reader that knows nothing of parts. Its cursors are masked by its rights, so that under other
    /// rights they are another history's, and it takes the room anew.
    mask: Option<Digest>,
}

/// A stretch of the log, with its saves' places by key and by writer.
#[derive(Debug)]
pub(crate) struct Indexed {
    pub(crate) delta: Delta,
    pub(crate) keys: Vec<(Key, usize)>,
    pub(crate) writers: Vec<(WriterId, usize)>,
}

impl Indexed {
    pub(super) fn new(delta: Delta) -> Self {
        let (mut keys, mut writers) = (Vec::new(), Vec::new());
        for (place, save) in delta.saves.iter().enumerate() {
            keys.extend(save.changes.iter().map(|change| (change.key.clone(), place)));
            writers.push((save.id.writer, place));
        }
        keys.sort_unstable();
        writers.sort_unstable();
        Self { delta, keys, writers }
    }
}

/// All that someone else may see of a save: who has changed these cells, and how.
pub(super) fn changes_in(save: &Save, keys: &Prefixes) -> Save {
    let changes = save.changes.iter().filter(|change| keys.covers(change.key.as_str()));
    Save::new(save.id, changes.cloned().collect())
}

/// Stands for a save that changes nothing that a reader may see, where each epoch must have one.
pub(super) fn placeholder() -> Save {
    Save::new(SaveId { writer: WriterId::from_random(0), sequence: 1 }, Vec::new())
}

impl Cut {
    /// `None` is the whole room. `interest` is `None` on a link that cannot state one.
    pub(crate) fn new(
        principal: &Principal,
        readable: Prefixes,
        interest: Option<&Interest>,
        subscribe: &Subscribe,
    ) -> Option<Arc<Self>> {
        let keys = interest.map_or_else(|| readable.clone(), |it| it.keys.intersection(&readable));
        if keys.is_all() {
            return None;
        }
        let mask = interest.is_none().then(|| {
            digest(blake3::hash(&serde_json::to_vec(&readable).expect("it is a list of texts")))
        });
        let writers = BTreeSet::from_iter(subscribe.unanswered.iter().map(|first| first.writer));
        let (principal, writers) = (principal.clone(), writers.into_iter().collect());
        Some(Arc::new(Self { keys, readable, principal, writers, mask }))
    }

    /// Whether the reader needs a save for every epoch.
    pub(crate) fn counts_saves(&self) -> bool {
        self.mask.is_some()
    }

    /// Turns the room's cursor into the reader's, or back.
    pub(crate) fn mask(&self, cursor: &mut Cursor) {
        if let Some(mask) = self.mask.filter(|_| cursor.epoch > Epoch::ZERO) {
            cursor.digest.0.iter_mut().zip(mask.0).for_each(|(byte, mask)| *byte ^= mask);
        }
    }

    /// Whether it may see what mutators have returned to a writer.
    pub(super) fn sees_results(&self, writer: WriterId, authors: &Authors) -> bool {
        self.readable.is_all() || authors.get(&writer) == Some(&self.principal)
    }

    /// The saves of a stretch that concern it, with their epochs. Its own come with all that it may read, so that it knows them.
    pub(super) fn saves(
        &self,
        stretch: &Indexed,
        authors: &Authors,
        kinds: KindSet,
    ) -> Vec<(Epoch, Save)> {
        let (Indexed { delta, keys, writers }, mut places) = (stretch, BTreeSet::new());
        for prefix in self.keys.iter() {
            let rest = &keys[keys.partition_point(|(key, _)| key.as_str() < prefix)..];
            places.extend(
                rest.iter().take_while(|(key, _)| key.as_str().starts_with(prefix)).map(|it| it.1),
            );
        }
        let is_own = |writer: &WriterId| {
            self.writers.binary_search(writer).is_ok() && self.sees_results(*writer, authors)
        };
        for own in self.writers.iter().filter(|writer| is_own(writer)) {
            let rest = &writers[writers.partition_point(|(writer, _)| writer < own)..];
            places.extend(rest.iter().take_while(|(writer, _)| writer == own).map(|it| it.1));
        }
        let cut = |place: usize| {
            let save = &delta.saves[place];
            let mut save = match is_own(&save.id.writer) {
                true => Save { call: save.call.clone(), ..changes_in(save, &self.readable) },
                false => changes_in(save, &self.keys),
            };
            keep_kinds(&mut save, kinds);
            (Epoch::new(delta.base_epoch.get() + 1 + place as u64), save)
        };
        places.into_iter().map(cut).collect()
    }
}
