//! The first items of an order, and the steps by which they change.

use super::ListChange;
use super::sorted::Sorted;

#[derive(Debug)]
pub(super) struct Window<K, T> {
    limit: Option<usize>,
    /// Where every item ranks. Without a limit it is not needed, and stays empty.
    all: Sorted<K, ()>,
    shown: Sorted<K, T>,
}

impl<K: Ord + Clone, T: PartialEq + Clone> Window<K, T> {
    pub(super) fn new(limit: Option<usize>) -> Self {
        Self { limit, all: Sorted::new(), shown: Sorted::new() }
    }

    pub(super) fn items(&self) -> impl Iterator<Item = &T> {
        self.shown.iter().map(|(_, item)| item)
    }

    /// Takes the old and the new rank of each item that may have changed. `show` is called only for those that end up shown.
    pub(super) fn update(
        &mut self,
        ranks: Vec<(Option<K>, Option<K>)>,
        mut show: impl FnMut(&K) -> T,
    ) -> Vec<ListChange<T>> {
        let (mut changes, old_last) = (Vec::new(), self.shown.last().cloned());
        let last = match self.limit {
            None => None,
            Some(0) => return changes,
            Some(limit) => {
                ranks
                    .iter()
                    .filter(|(old, new)| old != new)
                    .for_each(|(old, new)| self.rank(old.as_ref(), new.as_ref()));
                self.all.key_at(limit - 1)
            }
        };
        let (shown, fits) = (&mut self.shown, |rank: &K| last.is_none_or(|last| rank <= last));
        for (old, new) in ranks {
            let left = old.and_then(|old| take(shown, &old));
            let came = new.filter(fits).and_then(|new| put(shown, new, &mut show));
            changes.extend(match (left, came) {
                (None, Some((index, item))) => Some(ListChange::Insert { index, item }),
                (Some((index, item)), None) => Some(ListChange::Remove { index, item }),
                (Some((from, _)), Some((index, item))) if from != index => {
                    Some(ListChange::Move { from, index, item })
                }
                (Some((_, old)), Some((index, item))) if old != item => {
                    Some(ListChange::Update { index, item })
                }
                _ => None,
            });
        }
        // The others may have been pushed out, or drawn in.
        while let Some(rank) = shown.last().filter(|rank| !fits(rank)).cloned() {
            changes
                .extend(take(shown, &rank).map(|(index, item)| ListChange::Remove { index, item }));
        }
        if last.is_none() || last != old_last.as_ref() {
            for rank in self.all.after(old_last.as_ref()).take_while(|rank| fits(rank)) {
                changes.extend(
                    put(shown, rank.clone(), &mut show)
                        .map(|(index, item)| ListChange::Insert { index, item }),
                );
            }
        }
        changes
    }

    fn rank(&mut self, old: Option<&K>, new: Option<&K>) {
        if let Some(Ok(place)) = old.map(|old| self.all.find(old)) {
            self.all.remove(place);
        }
        if let Some((Err(place), new)) = new.map(|new| (self.all.find(new), new)) {
            self.all.insert(place, new.clone(), ());
        }
    }
}

fn take<K: Ord, T>(shown: &mut Sorted<K, T>, rank: &K) -> Option<(usize, T)> {
    let place = shown.find(rank).ok()?;
    Some((shown.index_of(place), shown.remove(place)))
}

/// Unless it is there already.
fn put<K: Ord, T: Clone>(
    shown: &mut Sorted<K, T>,
    rank: K,
    show: impl FnOnce(&K) -> T,
) -> Option<(usize, T)> {
    let place = shown.find(&rank).err()?;
    let (index, item) = (shown.index_of(place), show(&rank));
    shown.insert(place, rank, item.clone());
    Some((index, item))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_steps_lead_to_the_first_items_and_name_each_once() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let limit = random.bool().then(|| random.usize(..12));
            let (mut window, mut ranks, mut list) = (Window::new(limit), [None; 30], Vec::new());
            for _ in 0..40 {
                let (many, mut batch) = (random.usize(..20), Vec::new());
                for id in random.choose_multiple(0..30, many) {
                    let new = (random.u8(..4) > 0).then(|| (random.u8(..20), id));
                    batch.push((std::mem::replace(&mut ranks[id], new), new));
                }
                let mut named = [false; 30];
                for change in window.update(batch, |rank| *rank) {
                    assert!(!std::mem::replace(&mut named[change.item().1], true), "{seed}");
                    change.apply(&mut list);
                }
                let mut wanted = Vec::from_iter(ranks.into_iter().flatten());
                wanted.sort_unstable();
                wanted.truncate(limit.unwrap_or(30));
                assert_eq!(
                    (&list, &Vec::from_iter(window.items().copied())),
                    (&wanted, &wanted),
                    "{seed}"
                );
            }
        }
    }
}
