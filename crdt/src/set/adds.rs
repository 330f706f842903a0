//! The additions that keep one element in a set.

use std::collections::BTreeSet;

use crate::id::Id;

/// Nearly always one, which needs no allocation. A tree keeps many concurrent ones cheap.
#[derive(Clone, Debug, Default)]
pub(super) struct Adds {
    one: Option<Id>,
    more: BTreeSet<Id>,
}

impl Adds {
    pub fn of(id: Id) -> Self {
        Self { one: Some(id), more: BTreeSet::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.one.is_none() && self.more.is_empty()
    }

    pub fn contains(&self, id: Id) -> bool {
        self.one == Some(id) || self.more.contains(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = Id> {
        self.one.iter().chain(&self.more).copied()
    }

    /// `id` must be new.
    pub fn insert(&mut self, id: Id) {
        self.more.extend(self.one.replace(id));
    }

    pub fn remove(&mut self, id: Id) {
        self.one.take_if(|one| *one == id);
        self.more.remove(&id);
    }

    pub fn retain(&mut self, keeps: impl Fn(Id) -> bool) {
        self.one.take_if(|one| !keeps(*one));
        self.more.retain(|id| keeps(*id));
    }
}
