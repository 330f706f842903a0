//! Which cells of a room have which value in a field. It lives in memory, and follows the changes.

use std::any::Any;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use syncline_wire::Key;

/// A hash of a value.
pub(crate) type Print = [u8; 16];

/// One for each unique field of the rules.
#[derive(Debug, Default)]
pub(crate) struct Indexes(Vec<(Arc<dyn Any + Send + Sync>, Index)>);

#[derive(Debug, Default)]
pub(crate) struct Index {
    /// What the keys of its cells start with, once it has read them.
    pub(crate) prefix: Option<String>,
    /// The cells that have changed since.
    pub(crate) stale: HashSet<Key>,
    prints: HashMap<Key, Print>,
    holders: BTreeSet<(Print, Option<Key>)>,
}

impl Indexes {
    /// Those of these rules. Any others' are dropped.
    pub(crate) fn of<R: Any + Send + Sync>(self, rules: &[Arc<R>]) -> Self {
        let is_its = |((owner, _), rule): (&(Arc<_>, _), &Arc<R>)| {
            std::ptr::addr_eq(Arc::as_ptr(owner), Arc::as_ptr(rule))
        };
        match self.0.len() == rules.len() && self.0.iter().zip(rules).all(is_its) {
            true => self,
            false => {
                Self(rules.iter().map(|rule| (Arc::clone(rule) as _, Index::default())).collect())
            }
        }
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Index> {
        self.0.iter_mut().map(|(_, index)| index)
    }

    pub(crate) fn touch(&mut self, key: &Key) {
        for index in self.iter_mut() {
            if index.prefix.as_ref().is_some_and(|prefix| key.as_str().starts_with(prefix)) {
                index.stale.insert(key.clone());
            }
        }
    }
}

impl Index {
    pub(crate) fn get(&self, key: &Key) -> Option<Print> {
        self.prints.get(key).copied()
    }

    pub(crate) fn holders(&self, print: Print) -> impl Iterator<Item = &Key> {
        self.holders
            .range((print, None)..)
            .take_while(move |(found, _)| *found == print)
            .flat_map(|(_, key)| key)
    }

    pub(crate) fn set(&mut self, key: &Key, print: Option<Print>) {
        if let Some(old) = self.prints.remove(key) {
            self.holders.remove(&(old, Some(key.clone())));
        }
        self.prints.extend(print.map(|print| (key.clone(), print)));
        self.holders.extend(print.map(|print| (print, Some(key.clone()))));
    }
}
