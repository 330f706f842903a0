//! The concurrent writes to one key.

use std::collections::BTreeMap;

use crate::id::Id;

/// Nearly always one, which needs no allocation. A tree keeps many cheap.
#[derive(Clone, Debug)]
pub(super) struct Writes<V> {
    one: Option<(Id, V)>,
    more: BTreeMap<Id, V>,
}

impl<V> Default for Writes<V> {
    fn default() -> Self {
        Self { one: None, more: BTreeMap::new() }
    }
}

impl<V> Writes<V> {
    pub fn is_empty(&self) -> bool {
        self.one.is_none() && self.more.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Id, &V)> {
        let more = self.more.iter().map(|(id, value)| (*id, value));
        self.one.iter().map(|(id, value)| (*id, value)).chain(more)
    }

    /// `id` must be new.
    pub fn insert(&mut self, id: Id, value: V) {
        if let Some((id, value)) = self.one.replace((id, value)) {
            self.more.insert(id, value);
        }
    }

    pub fn remove(&mut self, id: Id) {
        self.one.take_if(|(one, _)| *one == id);
        self.more.remove(&id);
    }

    pub fn retain(&mut self, keeps: impl Fn(Id) -> bool) {
        self.one.take_if(|(one, _)| !keeps(*one));
        self.more.retain(|id, _| keeps(*id));
    }
}
