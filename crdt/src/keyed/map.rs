//! A register for each key.

use std::borrow::Borrow;
use std::hash::Hash;

use super::parts::Piece;
use super::register::Stamped;
use super::{Store, crdt_of_store};
use crate::encoding::{Format, list_delta};
use crate::{EditError, Element, Stamp};

/// A map in which each key is an [`LwwRegister`](crate::LwwRegister). A removal is a write like
/// any other, so the map remembers the key and the stamp.
#[derive(Clone, Debug)]
pub struct LwwMap<K, V>(Store<K, Stamped<Option<V>>>);

/// Writes to an [`LwwMap`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MapDelta<K, V>(Vec<Piece<K, Stamped<Option<V>>>>);

list_delta!(MapDelta<K, V>, Format::MAP_DELTA);
crdt_of_store!([K: Element + Eq + Hash, V: Element] LwwMap<K, V>, MapDelta<K, V>, Format::MAP_SNAPSHOT);

impl<K: Element + Eq + Hash, V: Element> LwwMap<K, V> {
    /// A key's value.
    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        Stamped::winner(self.0.writes(key))?.value.as_ref()
    }

    /// The entries, in an order that differs between replicas.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.keys.iter().filter_map(|(key, writes)| {
            Some((key, Stamped::winner(writes.iter())?.value.as_ref()?))
        })
    }

    /// Writes a key's value.
    pub fn insert(&mut self, key: K, value: V, stamp: Stamp) -> Result<(), EditError> {
        self.0.write(key, Some(Stamped { stamp, value: Some(value) })).map(drop)
    }

    /// Removes a key.
    pub fn remove(&mut self, key: K, stamp: Stamp) -> Result<(), EditError> {
        self.0.write(key, Some(Stamped { stamp, value: None })).map(drop)
    }
}
