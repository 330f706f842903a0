//! Which leaf holds a character.

use std::collections::BTreeMap;

use super::Piece;
use crate::text::{Place, snug};

/// Characters change leaves only when a leaf splits, so other edits cost this index one push at
/// most. The pieces of a run stay in order, so it is enough to note where a run enters a leaf.
#[derive(Clone, Default)]
pub(super) struct Homes {
    /// For each run, the leaf of its first character.
    first: Vec<u32>,
    /// The characters at which runs carry on in another leaf.
    continued: BTreeMap<Place, u32>,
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
        match self.continued.range(..=place).next_back() {
            Some((entry, &leaf)) if entry.run == place.run => leaf,
            _ => self.first[place.run as usize],
        }
    }

    /// Notes that `pieces` have moved to the new leaf `leaf`.
    pub fn moved(&mut self, pieces: &[Piece], leaf: u32) {
        for (index, piece) in pieces.iter().enumerate() {
            let Place { run, offset } = piece.start;
            if offset == 0 {
                self.first[run as usize] = leaf;
            } else if !pieces[..index].iter().rev().any(|earlier| earlier.start.run == run) {
                self.continued.insert(piece.start, leaf);
            }
        }
    }
}
