//! Which readers a save concerns. Finding them costs by the save and by those found, however many others there are.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use syncline_wire::Epoch;
use syncline_wire::native::WriterId;

use crate::authority::access::LinkId;
use crate::authority::room::{Cut, Published};

#[derive(Debug, Default)]
pub(crate) struct Audience {
    /// Those that hear of every save.
    pub(super) whole: BTreeSet<LinkId>,
    parts: BTreeMap<LinkId, Arc<Cut>>,
    by_prefix: HashMap<String, BTreeSet<LinkId>>,
    by_writer: HashMap<WriterId, BTreeSet<LinkId>>,
    /// The lengths that prefixes have had since there was none.
    lengths: BTreeSet<usize>,
}

fn take_out<K: Hash + Eq>(index: &mut HashMap<K, BTreeSet<LinkId>>, key: K, id: LinkId) {
    if index.get_mut(&key).is_some_and(|links| links.remove(&id) && links.is_empty()) {
        index.remove(&key);
    }
}

impl Audience {
    /// Adds one that follows the whole room, unless it is here.
    pub(super) fn add(&mut self, id: LinkId) {
        self.whole.extend((!self.parts.contains_key(&id)).then_some(id));
    }

    pub(crate) fn set(&mut self, id: LinkId, cut: Option<Arc<Cut>>) {
        self.remove(id);
        let Some(cut) = cut.filter(|cut| !cut.counts_saves()) else { return self.add(id) };
        for prefix in cut.keys.iter() {
            self.lengths.insert(prefix.len());
            self.by_prefix.entry(prefix.into()).or_default().insert(id);
        }
        cut.writers
            .iter()
            .for_each(|writer| _ = self.by_writer.entry(*writer).or_default().insert(id));
        self.parts.insert(id, cut);
    }

    pub(super) fn remove(&mut self, id: LinkId) {
        self.whole.remove(&id);
        if let Some(cut) = self.parts.remove(&id) {
            cut.keys.iter().for_each(|prefix| take_out(&mut self.by_prefix, prefix.into(), id));
            cut.writers.iter().for_each(|writer| take_out(&mut self.by_writer, *writer, id));
            self.lengths.retain(|_| !self.by_prefix.is_empty());
        }
    }

    /// The readers of parts whom a save after an epoch may concern.
    pub(super) fn concerned(&self, log: &Published, after: Epoch) -> BTreeSet<LinkId> {
        let (mut found, mut read) = (BTreeSet::new(), after);
        while read < log.epoch() && !self.parts.is_empty() {
            let Some(Ok(stretch)) = log.segments.starting_at(read).map(|it| it.indexed()) else {
                return self.parts.keys().copied().collect();
            };
            for same in stretch.keys.chunk_by(|one, next| one.0 == next.0) {
                let prefixes =
                    self.lengths.iter().filter_map(|length| same[0].0.as_str().get(..*length));
                found.extend(prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).flatten());
            }
            let writers = stretch.writers.chunk_by(|one, next| one.0 == next.0);
            found.extend(writers.filter_map(|same| self.by_writer.get(&same[0].0)).flatten());
            read = stretch.delta.cursor.epoch;
        }
        found
    }
}
