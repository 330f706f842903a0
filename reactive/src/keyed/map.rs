//! An ordered map whose values, membership and order are separate inputs.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use super::{KeyedEdit, reconcile};
use crate::{Cell, Computed, Error, Graph, Source};

/// A map of sources.
pub type SourceMap<K, V> = KeyedMap<K, Source<V>>;

/// A family of computed values. It is eager if you [insert](KeyedMap::insert_computed) every key at the start, and lazy
/// if each is [made by its first read](KeyedMap::get_or_compute).
pub type ComputedMap<K, V> = KeyedMap<K, Computed<V>>;

/// Keys in an order, each with a cell that stays the same for as long as the key is there.
///
/// Writing a value runs only its readers. A move runs only those of [`keys`](Self::keys). A key that comes or goes also
/// runs those of [`len`](Self::len), and those that have asked for that very key.
///
/// ```
/// use syncline_reactive::{Graph, SourceMap};
///
/// let mut graph = Graph::new();
/// let stock = SourceMap::new(&mut graph);
/// let has_tea = graph.computed(move |graph| Ok(stock.get(graph, &"tea")?.is_some_and(|left| left > 0)));
/// assert!(!graph.get(has_tea)?);
/// stock.set(&mut graph, "milk", 2)?;
/// assert!(graph.is_fresh(has_tea));
/// stock.set(&mut graph, "tea", 1)?;
/// assert!(graph.get(has_tea)?);
/// # Ok::<(), syncline_reactive::Error>(())
/// ```
#[derive(Debug)]
pub struct KeyedMap<K, C> {
    entries: Source<Entries<K, C>>,
    membership: Source<()>,
    order: Source<()>,
}

impl<K, C> Clone for KeyedMap<K, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, C> Copy for KeyedMap<K, C> {}

struct Entries<K, C> {
    cells: HashMap<K, C>,
    /// It still has those that are `gone`, until it is next needed.
    keys: Vec<K>,
    gone: HashSet<K>,
    /// For each key that a closure has asked for, a source that changes when it comes or goes.
    asked: HashMap<K, Source<()>>,
    /// How many of those were left when the unread ones were last dropped.
    asked_before: usize,
}

impl<K: Eq + Hash, C> Entries<K, C> {
    fn keys(&mut self) -> &mut Vec<K> {
        if !self.gone.is_empty() {
            let gone = std::mem::take(&mut self.gone);
            self.keys.retain(|key| !gone.contains(key));
        }
        &mut self.keys
    }
}

impl<K, C> PartialEq for Entries<K, C> {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

const NO_SUCH_KEY: Error = Error::BadKey("there is no such key");

impl<K: Clone + Eq + Hash + Send + 'static, C: Cell> KeyedMap<K, C> {
    /// A map with no keys.
    pub fn new(graph: &mut Graph) -> Self {
        let (cells, keys, gone, asked, asked_before) = Default::default();
        let entries = graph.source(Entries { cells, keys, gone, asked, asked_before });
        Self { entries, membership: graph.source(()), order: graph.source(()) }
    }

    /// The cell of a key.
    pub fn cell(self, graph: &mut Graph, key: &K) -> Result<Option<C>, Error> {
        if graph.is_tracking() {
            let presence = self.presence(graph, key)?;
            graph.read(presence)?;
        }
        Ok(graph.cache(self.entries)?.cells.get(key).copied())
    }

    fn presence(self, graph: &mut Graph, key: &K) -> Result<Source<()>, Error> {
        let entries = graph.cache(self.entries)?;
        if let Some(presence) = entries.asked.get(key) {
            return Ok(*presence);
        }
        let mut asked = std::mem::take(&mut entries.asked);
        let is_crowded = asked.len() > 2 * entries.asked_before + 32;
        if is_crowded {
            let unread =
                Vec::from_iter(asked.extract_if(|_, presence| !graph.has_dependents(*presence)));
            unread.into_iter().try_for_each(|(_, presence)| graph.dispose(presence))?;
        }
        let presence = graph.unscoped(|graph| graph.source(()));
        asked.insert(key.clone(), presence);
        let entries = graph.cache(self.entries)?;
        entries.asked_before = if is_crowded { asked.len() } else { entries.asked_before };
        entries.asked = asked;
        Ok(presence)
    }

    /// The value of a key.
    pub fn get(self, graph: &mut Graph, key: &K) -> Result<Option<C::Value>, Error>
    where
        C::Value: Clone,
    {
        self.cell(graph, key)?.map(|cell| graph.get(cell)).transpose()
    }

    /// The keys, in order.
    pub fn keys(self, graph: &mut Graph) -> Result<&[K], Error> {
        graph.read(self.order)?;
        Ok(graph.cache(self.entries)?.keys())
    }

    /// How many there are.
    pub fn len(self, graph: &mut Graph) -> Result<usize, Error> {
        graph.read(self.membership)?;
        Ok(graph.cache(self.entries)?.cells.len())
    }

    /// Whether there are none.
    pub fn is_empty(self, graph: &mut Graph) -> Result<bool, Error> {
        Ok(self.len(graph)? == 0)
    }

    /// Removes a key, and disposes its cell. Returns whether it was there.
    pub fn remove(self, graph: &mut Graph, key: &K) -> Result<bool, Error> {
        graph.check_writable(self.entries)?;
        let entries = graph.cache(self.entries)?;
        let Some(cell) = entries.cells.remove(key) else { return Ok(false) };
        entries.gone.insert(key.clone());
        graph.batch(|graph| {
            self.announce(graph, key).and_then(|()| graph.dispose(cell)).map(|()| true)
        })
    }

    /// Moves a key, so that it ends up at an index. It keeps its cell.
    pub fn move_to(self, graph: &mut Graph, key: &K, index: usize) -> Result<(), Error> {
        graph.check_writable(self.entries)?;
        let from = self.index_of(graph, key)?;
        let keys = graph.cache(self.entries)?.keys();
        match index {
            _ if index >= keys.len() => return Err(Error::BadKey("the index is past the end")),
            _ if index == from => return Ok(()),
            _ if index < from => keys[index..=from].rotate_right(1),
            _ => keys[from..=index].rotate_left(1),
        }
        graph.modify(self.order, |()| true)
    }

    /// Moves a key to just before another.
    pub fn move_before(self, graph: &mut Graph, key: &K, other: &K) -> Result<(), Error> {
        let (from, at) = (self.index_of(graph, key)?, self.index_of(graph, other)?);
        self.move_to(graph, key, at - usize::from(from < at))
    }

    /// Moves a key to just after another.
    pub fn move_after(self, graph: &mut Graph, key: &K, other: &K) -> Result<(), Error> {
        let (from, at) = (self.index_of(graph, key)?, self.index_of(graph, other)?);
        self.move_to(graph, key, at + usize::from(from > at))
    }

    /// Disposes the map with all of its cells.
    pub fn dispose(self, graph: &mut Graph) -> Result<(), Error> {
        let Ok(Entries { cells, asked, .. }) = graph.cache(self.entries) else { return Ok(()) };
        let own = [self.entries.into(), self.membership.into(), self.order.into()];
        let nodes = cells
            .values()
            .map(|cell| (*cell).into())
            .chain(asked.values().map(|it| it.0))
            .chain(own);
        Vec::from_iter(nodes).into_iter().try_for_each(|node| graph.dispose(node))
    }

    fn index_of(self, graph: &mut Graph, key: &K) -> Result<usize, Error> {
        graph.cache(self.entries)?.keys().iter().position(|other| other == key).ok_or(NO_SUCH_KEY)
    }

    /// Adds a key that is not there, at the end. The map owns its cell.
    fn push(
        self,
        graph: &mut Graph,
        key: K,
        make: impl FnOnce(&mut Graph) -> C,
    ) -> Result<C, Error> {
        graph.cache(self.entries)?;
        let cell = graph.unscoped(make);
        let entries = graph.cache(self.entries)?;
        entries.cells.insert(key.clone(), cell);
        if entries.gone.contains(&key) || entries.gone.len() > entries.cells.len() {
            entries.keys();
        }
        entries.keys.push(key.clone());
        graph.batch(|graph| self.announce(graph, &key)).map(|()| cell)
    }

    /// A key has come or gone. A computed value may say so too, when it is the first to read a lazy entry.
    fn announce(self, graph: &mut Graph, key: &K) -> Result<(), Error> {
        let presence = graph.cache(self.entries)?.asked.get(key).copied();
        [self.membership, self.order]
            .into_iter()
            .chain(presence)
            .try_for_each(|source| graph.touch(source))
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, V: PartialEq + Send + 'static> SourceMap<K, V> {
    /// Writes a key's value. A new key goes to the end.
    pub fn set(self, graph: &mut Graph, key: K, value: V) -> Result<(), Error> {
        graph.check_writable(self.entries)?;
        match graph.cache(self.entries)?.cells.get(&key).copied() {
            Some(cell) => graph.set(cell, value),
            None => self.push(graph, key, |graph| graph.source(value)).map(drop),
        }
    }

    /// Makes it hold just these entries, in one batch, and returns the fewest edits of its keys that this took. An entry
    /// that stays with an equal value runs none of its readers.
    pub fn reconcile(
        self,
        graph: &mut Graph,
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Result<Vec<KeyedEdit<K>>, Error> {
        graph.check_writable(self.entries)?;
        let (keys, values): (Vec<K>, Vec<V>) = entries.into_iter().unzip();
        let edits = reconcile(graph.cache(self.entries)?.keys(), &keys)?;
        graph.batch(|graph| {
            for edit in &edits {
                if let KeyedEdit::Remove { key } = edit {
                    self.remove(graph, key)?;
                }
            }
            keys.iter()
                .zip(values)
                .try_for_each(|(key, value)| self.set(graph, key.clone(), value))?;
            *graph.cache(self.entries)?.keys() = keys;
            graph.modify(self.order, |()| !edits.is_empty())
        })?;
        Ok(edits)
    }
}

impl<K: Clone + Eq + Hash + Send + 'static, V: PartialEq + Send + 'static> ComputedMap<K, V> {
    /// The cell of a key, which is made with `compute` if there is none. It is worked out when it is read.
    pub fn insert_computed(
        self,
        graph: &mut Graph,
        key: K,
        compute: impl FnMut(&mut Graph) -> Result<V, Error> + Send + 'static,
    ) -> Result<Computed<V>, Error> {
        let cell = graph.cache(self.entries)?.cells.get(&key).copied();
        cell.map_or_else(|| self.push(graph, key, |graph| graph.computed(compute)), Ok)
    }

    /// The value of that cell.
    pub fn get_or_compute(
        self,
        graph: &mut Graph,
        key: K,
        compute: impl FnMut(&mut Graph) -> Result<V, Error> + Send + 'static,
    ) -> Result<V, Error>
    where
        V: Clone,
    {
        self.insert_computed(graph, key.clone(), compute)?;
        self.get(graph, &key)?.ok_or(NO_SUCH_KEY)
    }
}
