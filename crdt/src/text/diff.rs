//! Turning a text into a given string with few edits.
//!
//! Myers' diff is minimal, and quadratic at worst. So it gets a bounded number of tokens at a time:
//! single characters if they are few enough, or else chunks, of which those that differ are then
//! compared more finely.

use std::ops::Range;

use similar::DiffOp;
use similar::algorithms::{Capture, myers};

use super::{Text, TextPatch};
use crate::EditError;

/// The most tokens in one comparison, both sides together.
const MAX_TOKENS: usize = 8192;
/// The steps after which whatever still differs is replaced whole, apart from those that reading
/// the strings a few times takes.
const BUDGET: usize = 1 << 26;
/// How many characters decide whether a chunk ends after them.
const WINDOW: usize = 16;

/// Old characters, and the new ones that replace them.
type Hunk = (Range<usize>, Range<usize>);

impl Text {
    /// Makes the text equal `new`, keeping the characters that the two have in common, so that
    /// cursors and concurrent edits stay in place.
    ///
    /// The edits are the fewest possible if the two have at most 8,192 characters between their
    /// first and last difference, taken together. Beyond that they may be more, as the work is
    /// bounded.
    pub fn set(&mut self, new: &str) -> Result<(), EditError> {
        self.differences(new)?.iter().try_for_each(|it| self.splice(it.pos, it.delete, &it.insert))
    }

    /// The splices that make the text equal `new`, if there is room for them.
    pub(super) fn differences(&self, new: &str) -> Result<Vec<TextPatch>, EditError> {
        let old: Vec<char> = self.chunks().flat_map(str::chars).collect();
        let new: Vec<char> = new.chars().collect();
        let hunks = hunks(&old, &new);
        let ticks = hunks.iter().map(|(gone, come)| gone.len() + come.len()).sum();
        let added = hunks.iter().flat_map(|(_, come)| &new[come.clone()]);
        self.check_room(ticks, added.map(|letter| letter.len_utf8()).sum())?;
        let patch = |(gone, come): Hunk| {
            TextPatch::new(come.start, gone.len(), String::from_iter(&new[come]))
        };
        Ok(hunks.into_iter().map(patch).collect())
    }
}

/// A character, or a number that stands for an item of a list.
pub(crate) trait Letter: Copy + Eq + Into<u64> {}

impl<T: Copy + Eq + Into<u64>> Letter for T {}

/// The ranges in which two lists of numbers differ, from left to right.
pub fn differences(old: &[u64], new: &[u64]) -> Vec<(Range<usize>, Range<usize>)> {
    hunks(old, new)
}

/// The differences, from left to right.
pub(crate) fn hunks<T: Letter>(old: &[T], new: &[T]) -> Vec<Hunk> {
    let mut budget = BUDGET + 8 * (old.len() + new.len());
    let mut pending = vec![(0..old.len(), 0..new.len())];
    let mut hunks = Vec::new();
    while let Some(hunk) = pending.pop() {
        let hunk = trimmed(old, new, hunk);
        let is_final = hunk.0.is_empty() || hunk.1.is_empty() || budget == 0;
        match if is_final { None } else { refine(old, new, &hunk, &mut budget) } {
            Some(parts) if hunk.0.len() + hunk.1.len() <= MAX_TOKENS => hunks.extend(parts),
            Some(parts) if parts.first() != Some(&hunk) => pending.extend(parts.into_iter().rev()),
            _ => hunks.push(hunk),
        }
    }
    hunks
}

/// The hunk without the start and the end that its sides share.
fn trimmed<T: Letter>(old: &[T], new: &[T], (gone, come): Hunk) -> Hunk {
    let (old, new) = (&old[gone.clone()], &new[come.clone()]);
    let is_same = |(a, b): &(&T, &T)| a == b;
    let head = old.iter().zip(new).take_while(is_same).count();
    let tail = old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(is_same).count();
    (gone.start + head..gone.end - tail, come.start + head..come.end - tail)
}

/// The parts of a hunk whose tokens differ, unless it has too many tokens.
fn refine<T: Letter>(old: &[T], new: &[T], hunk: &Hunk, budget: &mut usize) -> Option<Vec<Hunk>> {
    let chars = hunk.0.len() + hunk.1.len();
    *budget = budget.saturating_sub(chars);
    let first = if chars <= MAX_TOKENS { 1 } else { 2 * chars / MAX_TOKENS };
    let (old_cuts, new_cuts) = [first, first * 4, first * 16]
        .into_iter()
        .map(|stride| (cuts(old, &hunk.0, stride), cuts(new, &hunk.1, stride)))
        .find(|(old, new)| old.len() + new.len() - 2 <= MAX_TOKENS)?;
    let changes = changed_tokens(&tokens(old, &old_cuts), &tokens(new, &new_cuts));
    let distance: usize = changes.iter().map(|(gone, come)| gone.len() + come.len()).sum();
    *budget = budget.saturating_sub(distance * (old_cuts.len() + new_cuts.len()));
    let in_chars = |(gone, come): Hunk| {
        (old_cuts[gone.start]..old_cuts[gone.end], new_cuts[come.start]..new_cuts[come.end])
    };
    Some(changes.into_iter().map(in_chars).collect())
}

/// The edges of tokens about `stride` long. They depend on the characters just before them alone,
/// so equal stretches are cut alike wherever they stand.
fn cuts<T: Letter>(text: &[T], range: &Range<usize>, stride: usize) -> Vec<usize> {
    let is_cut = |&at: &usize| {
        let window = text[at.saturating_sub(WINDOW)..at].iter();
        let hash = window.fold(0_u64, |hash, &letter| {
            (hash ^ letter.into()).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        });
        (hash >> 32).is_multiple_of(stride as u64)
    };
    let inner = (range.start + 1..range.end).filter(is_cut);
    [range.start].into_iter().chain(inner).chain([range.end]).collect()
}

fn tokens<'t, T>(text: &'t [T], cuts: &[usize]) -> Vec<&'t [T]> {
    cuts.windows(2).map(|edges| &text[edges[0]..edges[1]]).collect()
}

fn changed_tokens<T: Letter>(old: &[&[T]], new: &[&[T]]) -> Vec<Hunk> {
    let mut capture = Capture::new();
    let Ok(()) = myers::diff_deadline_raw(&mut capture, old, 0..old.len(), new, 0..new.len(), None);
    let equal = capture.ops().iter().filter_map(|op| match *op {
        DiffOp::Equal { old_index, new_index, len } => Some((old_index, new_index, len)),
        _ => None,
    });
    let (mut old_end, mut new_end) = (0, 0);
    let mut hunks = Vec::new();
    for (old_start, new_start, len) in equal.chain([(old.len(), new.len(), 0)]) {
        if (old_start, new_start) != (old_end, new_end) {
            hunks.push((old_end..old_start, new_end..new_start));
        }
        (old_end, new_end) = (old_start + len, new_start + len);
    }
    hunks
}
