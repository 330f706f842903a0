//! Which leaf holds a character.

use std::collections::BTreeMap;

use smallvec::SmallVec;

use super::Piece;
use super::leaf::LEAF_CAPACITY;
use crate::text::{Place, snug};

/// Characters change leaves only when a leaf splits, so other edits cost this index one push at
/// most. The pieces of a run stay in order, so it is enough to note where a run enters a leaf.
#[derive(Clone, Default)]
pub(super) struct Homes {
    /// For each run, the leaf of its first character.
    first: Vec<u32>,
    /// The characters at which runs carry on in another leaf.
    continued: BTreeMap<u64, u32>,
}

impl Homes {
    /// Notes the leaf of the next run.
    pub fn add_run(&mut self, leaf: u32) {
        snug::push(&mut self.first, leaf);
    }

    /// The leaf where a run starts, and most often ends.
    #[inline]
    pub fn first_leaf(&self, run: u32) -> u32 {
        self.first[run as usize]
    }

    pub fn leaf_of(&self, place: Place) -> u32 {
        let within_run = Place { offset: 0, ..place }.packed()..=place.packed();
        let entry = self.continued.range(within_run).next_back();
        entry.map_or(self.first[place.run as usize], |(_, &leaf)| leaf)
    }

    /// Notes that `pieces` have moved to the new leaf `leaf`.
    pub fn moved(&mut self, pieces: &[Piece], leaf: u32) {
        let mut continued = SmallVec::<[u32; LEAF_CAPACITY]>::new();
        for &Piece { start, .. } in pieces {
            let first = &mut self.first[start.run as usize];
            if start.offset == 0 {
                *first = leaf;
            } else if *first != leaf && !continued.contains(&start.run) {
                continued.push(start.run);
                self.continued.insert(start.packed(), leaf);
            }
        }
    }
}
