//! Keys for blocks of text that have none, such as the paragraphs of a Markdown file.
//!
//! A block is known by its anchor if it has one, and else by its words. Across an edit, it is known by its likeness.
//!
//! ```
//! use syncline_reactive::blocks::{Block, Key, carry_keys};
//!
//! let old = ["Buy tea", "Call the plumber about the sink"].map(Block::new);
//! let new = ["Call the plumber about the tap", "Buy\n  tea"].map(Block::new);
//! let keys = carry_keys(&[], &old);
//! let known: Vec<(Key, Block)> = keys.iter().cloned().zip(old).collect();
//! assert_eq!(carry_keys(&known, &new), [keys[1].clone(), keys[0].clone()]);
//! ```

use std::collections::VecDeque;
use std::fmt;
use std::hash::Hasher;

use foldhash::{HashMap, HashSet};
use similar::{Algorithm, DiffOp, capture_diff_slices};

/// Less alike than this, a block is another.
const LEAST_LIKENESS: f64 = 0.5;

/// A changed block is compared with this many of the unmatched ones, those nearest to it.
const MOST_CANDIDATES: usize = 64;

/// A block of text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block<'a> {
    anchor: Option<&'a str>,
    text: &'a str,
}

/// Names a block: `a:` and its anchor, or `c:` and a hash of its words that is the same in every process.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(String);

/// What a new block is to the old ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Match {
    /// The one at this index, by its anchor or its words.
    Same(usize),
    /// The one at this index, edited. The share of their words that they have in common is at least a half.
    Edited(usize, f64),
    /// None of them.
    Inserted,
}

/// How two versions of a text line up.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Alignment {
    /// One for each new block.
    pub matches: Vec<Match>,
    /// The indexes of the old blocks that are gone.
    pub removed: Vec<usize>,
}

impl<'a> Block<'a> {
    /// A block that is known by its words.
    pub fn new(text: &'a str) -> Self {
        Self { anchor: None, text }
    }

    /// One with a marker of its own, by which it is known whatever it says.
    pub fn anchored(anchor: &'a str, text: &'a str) -> Self {
        Self { anchor: Some(anchor), text }
    }

    /// Its key, which does not depend on how its words are spaced.
    pub fn key(&self) -> Key {
        let mut hasher = fnv::FnvHasher::default();
        self.text
            .split_whitespace()
            .for_each(|word| [word, " "].iter().for_each(|it| hasher.write(it.as_bytes())));
        Key(self
            .anchor
            .map_or_else(|| format!("c:{:016x}", hasher.finish()), |anchor| format!("a:{anchor}")))
    }

    fn likeness(&self, other: &Self) -> f64 {
        let [own, other] = [self, other].map(|block| Vec::from_iter(block.text.split_whitespace()));
        let length = |op| if let DiffOp::Equal { len, .. } = op { len } else { 0 };
        let common: usize =
            capture_diff_slices(Algorithm::Myers, &own, &other).into_iter().map(length).sum();
        (2 * common) as f64 / (own.len() + other.len()).max(1) as f64
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Matches new blocks with old ones: first those with equal keys, and then the rest by likeness.
pub fn align(old: &[Block<'_>], new: &[Block<'_>]) -> Alignment {
    let mut by_key = HashMap::<Key, VecDeque<usize>>::default();
    old.iter()
        .enumerate()
        .for_each(|(at, block)| by_key.entry(block.key()).or_default().push_back(at));
    let same = |block: &Block<'_>| by_key.get_mut(&block.key())?.pop_front();
    let mut matches =
        Vec::from_iter(new.iter().map(same).map(|at| at.map_or(Match::Inserted, Match::Same)));
    let mut removed = Vec::from_iter(by_key.into_values().flatten());
    removed.sort_unstable();
    let mut near = 0;
    for (block, found) in new.iter().zip(&mut matches) {
        if *found == Match::Inserted {
            let first =
                removed.partition_point(|at| *at < near).saturating_sub(MOST_CANDIDATES / 2);
            let candidates = (first..removed.len()).take(MOST_CANDIDATES).rev();
            // Two different anchors are two blocks.
            let candidates =
                candidates.filter(|it| block.anchor.and(old[removed[*it]].anchor).is_none());
            let best = candidates
                .map(|it| (it, block.likeness(&old[removed[it]])))
                .max_by(|one, other| one.1.total_cmp(&other.1));
            if let Some((best, likeness)) = best.filter(|(_, likeness)| *likeness >= LEAST_LIKENESS)
            {
                *found = Match::Edited(removed.remove(best), likeness);
            }
        }
        if let Match::Same(at) | Match::Edited(at, _) = *found {
            near = at;
        }
    }
    Alignment { matches, removed }
}

/// Keys for the new blocks, no two alike. One that matches an old block keeps that one's key.
pub fn carry_keys(old: &[(Key, Block<'_>)], new: &[Block<'_>]) -> Vec<Key> {
    let matches = align(&Vec::from_iter(old.iter().map(|(_, block)| *block)), new).matches;
    let (mut used, mut repeats) =
        (HashSet::from_iter(old.iter().map(|(key, _)| key.clone())), HashMap::default());
    let key = |(found, block): (Match, &Block<'_>)| match found {
        Match::Same(at) | Match::Edited(at, _) => old[at].0.clone(),
        Match::Inserted => {
            let (own, mut key) = (block.key(), block.key());
            while !used.insert(key.clone()) {
                key = Key(format!(
                    "{own}~{}",
                    repeats.entry(own.clone()).and_modify(|it| *it += 1).or_insert(1u32)
                ));
            }
            key
        }
    };
    matches.into_iter().zip(new).map(key).collect()
}
