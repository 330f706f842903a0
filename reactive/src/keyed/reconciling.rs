//! The fewest edits that turn one keyed list into another.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use crate::Error;

/// One step from one order of keys to another. `after` is the key that it comes to follow, or `None` for the front.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum KeyedEdit<K> {
    Remove { key: K },
    Insert { key: K, after: Option<K> },
    Move { key: K, after: Option<K> },
}

/// The removals, and then the insertions and moves from the front. The longest run of keys that are in order
/// already stays where it is. It fails if `new` has a key twice.
///
/// ```
/// use syncline_reactive::{KeyedEdit::*, reconcile};
///
/// let edits = reconcile(&['a', 'b', 'c', 'd'], &['b', 'c', 'a'])?;
/// assert_eq!(edits, [Remove { key: 'd' }, Move { key: 'a', after: Some('c') }]);
/// # Ok::<(), syncline_reactive::Error>(())
/// ```
pub fn reconcile<K: Clone + Eq + Hash>(old: &[K], new: &[K]) -> Result<Vec<KeyedEdit<K>>, Error> {
    let (kept, was_at) = (HashSet::from_iter(new), HashMap::from_iter(old.iter().zip(0..)));
    if kept.len() < new.len() {
        return Err(Error::BadKey("a key is there twice"));
    }
    let sources = Vec::from_iter(new.iter().map(|key| was_at.get(key).copied()));
    let stays = longest_rising(&sources);
    let removed = old
        .iter()
        .filter(|key| !kept.contains(key))
        .map(|key| KeyedEdit::Remove { key: key.clone() });
    let placed = (0..new.len()).filter(|at| !stays[*at]).map(|at| {
        let (key, after) = (new[at].clone(), at.checked_sub(1).map(|before| new[before].clone()));
        if sources[at].is_some() {
            KeyedEdit::Move { key, after }
        } else {
            KeyedEdit::Insert { key, after }
        }
    });
    Ok(removed.chain(placed).collect())
}

/// Which of some numbers are in a longest rising subsequence.
fn longest_rising(numbers: &[Option<usize>]) -> Vec<bool> {
    // For each length, where the subsequence with the lowest last number ends.
    let (mut ends, mut before) = (Vec::<usize>::new(), vec![None; numbers.len()]);
    for (at, number) in numbers.iter().enumerate().filter(|(_, number)| number.is_some()) {
        let shorter = ends.partition_point(|end| numbers[*end] < *number);
        before[at] = shorter.checked_sub(1).map(|last| ends[last]);
        match ends.get_mut(shorter) {
            Some(end) => *end = at,
            None => ends.push(at),
        }
    }
    let mut is_in = vec![false; numbers.len()];
    std::iter::successors(ends.last().copied(), |at| before[*at]).for_each(|at| is_in[at] = true);
    is_in
}
