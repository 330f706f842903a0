//! Part of a room, by the beginnings of its keys.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The keys that start with any of some texts. The default is all keys. Cloning is free.
///
/// ```
/// use syncline_wire::native::Prefixes;
///
/// let mine = Prefixes::from_iter(["users/ada/", "public/", "public/news/"]);
/// assert!(mine.iter().eq(["public/", "users/ada/"]));
/// assert!(mine.covers("users/ada/name") && !mine.covers("users/"));
/// ```
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<String>", into = "Vec<String>")]
pub struct Prefixes(
    /// `None` is all keys. Otherwise they are in order, and none starts with another.
    Option<Arc<[Box<str>]>>,
);

impl Prefixes {
    /// Every key.
    pub const ALL: Self = Self(None);

    /// No key.
    pub fn none() -> Self {
        Self(Some(Arc::default()))
    }

    /// Whether it has every key.
    pub fn is_all(&self) -> bool {
        self.0.is_none()
    }

    /// Whether it has no key.
    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_some_and(|all| all.is_empty())
    }

    /// The fewest prefixes that say the same, in order. For all keys that is the empty text.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &str> {
        let some = self.0.iter().flat_map(|all| all.iter()).map(|prefix| &**prefix);
        some.chain(self.is_all().then_some(""))
    }

    /// Whether it has a key, and so every key that starts with that text.
    pub fn covers(&self, key: &str) -> bool {
        let Some(all) = &self.0 else { return true };
        let earlier = &all[..all.partition_point(|prefix| **prefix <= *key)];
        earlier.last().is_some_and(|prefix| key.starts_with(&**prefix))
    }

    /// Whether it has all the keys of another.
    pub fn includes(&self, other: &Self) -> bool {
        self.is_all() || other.iter().all(|prefix| self.covers(prefix))
    }

    /// The keys of either.
    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.iter().chain(other.iter()).collect()
    }

    /// The keys of both.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let ours = self.iter().filter(|prefix| other.covers(prefix));
        ours.chain(other.iter().filter(|prefix| self.covers(prefix))).collect()
    }
}

impl<T: AsRef<str>> FromIterator<T> for Prefixes {
    fn from_iter<I: IntoIterator<Item = T>>(prefixes: I) -> Self {
        let mut all = Vec::from_iter(prefixes.into_iter().map(|it| Box::<str>::from(it.as_ref())));
        all.sort_unstable();
        all.dedup_by(|later, earlier| later.starts_with(&**earlier));
        Self(all.first().is_none_or(|first| !first.is_empty()).then(|| all.into()))
    }
}

impl From<Vec<String>> for Prefixes {
    fn from(prefixes: Vec<String>) -> Self {
        prefixes.into_iter().collect()
    }
}

impl From<Prefixes> for Vec<String> {
    fn from(prefixes: Prefixes) -> Self {
        prefixes.iter().map(String::from).collect()
    }
}

impl fmt::Debug for Prefixes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pair_of_small_sets_agrees_with_its_keys() {
        let words = ["", "a", "aa", "ab", "b", "ba"];
        let set =
            |bits: u32| Vec::from_iter((0..6).filter(|at| bits >> at & 1 > 0).map(|at| words[at]));
        let keys = ["a", "aa", "aab", "ab", "ac", "b", "ba", "bb", "c"];
        for (one, other) in (0..64 * 64).map(|bits| (set(bits / 64), set(bits % 64))) {
            let [ours, theirs] = [&one, &other].map(Prefixes::from_iter);
            let has =
                |key: &str| [&one, &other].map(|it| it.iter().any(|word| key.starts_with(word)));
            for key in keys {
                let [here, there] = has(key);
                assert_eq!(ours.union(&theirs).covers(key), here || there);
                assert_eq!(ours.intersection(&theirs).covers(key), here && there);
            }
            assert_eq!(ours.includes(&theirs), keys.iter().all(|key| has(key) != [false, true]));
        }
    }
}
