//! An ordered tree of sources, and memoised folds over it.

use std::hash::Hash;
use std::sync::Arc;

use super::{ComputedMap, SourceMap};
use crate::{Error, Graph};

/// Nodes with ids, each with a value and ordered children. Each value and each list of children is an input of its own.
#[derive(Debug)]
pub struct SourceTree<K, V> {
    values: SourceMap<K, V>,
    children: SourceMap<K, Vec<K>>,
    parents: SourceMap<K, K>,
}

impl<K, V> Clone for SourceTree<K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K, V> Copy for SourceTree<K, V> {}

const NO_SUCH_NODE: Error = Error::BadKey("the tree has no such node");

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + PartialEq + Send + 'static>
    SourceTree<K, V>
{
    /// A tree with just a root.
    pub fn new(graph: &mut Graph, root: K, value: V) -> Result<Self, Error> {
        let tree = Self {
            values: SourceMap::new(graph),
            children: SourceMap::new(graph),
            parents: SourceMap::new(graph),
        };
        tree.values.set(graph, root.clone(), value)?;
        tree.children.set(graph, root, Vec::new()).map(|()| tree)
    }

    /// A node's value.
    pub fn value(self, graph: &mut Graph, id: &K) -> Result<V, Error> {
        self.values.get(graph, id)?.ok_or(NO_SUCH_NODE)
    }

    /// The ids of its children, in order.
    pub fn children(self, graph: &mut Graph, id: &K) -> Result<Vec<K>, Error> {
        self.children.get(graph, id)?.ok_or(NO_SUCH_NODE)
    }

    /// Writes a node's value.
    pub fn set(self, graph: &mut Graph, id: &K, value: V) -> Result<(), Error> {
        let cell = graph.untracked(|graph| self.values.cell(graph, id))?;
        graph.set(cell.ok_or(NO_SUCH_NODE)?, value)
    }

    /// Adds a node as the last child of another.
    pub fn push(self, graph: &mut Graph, parent: &K, id: K, value: V) -> Result<(), Error> {
        self.write(graph, |graph| {
            if self.values.cell(graph, &id)?.is_some() {
                return Err(Error::BadKey("the tree has that node already"));
            }
            self.edit_children(graph, parent, |children| children.push(id.clone()))?;
            self.parents.set(graph, id.clone(), parent.clone())?;
            self.children.set(graph, id.clone(), Vec::new())?;
            self.values.set(graph, id, value)
        })
    }

    /// Moves a node, so that it ends up at an index among its siblings.
    pub fn move_to(self, graph: &mut Graph, id: &K, index: usize) -> Result<(), Error> {
        self.write(graph, |graph| {
            let parent = self.parents.get(graph, id)?.ok_or(NO_SUCH_NODE)?;
            let mut siblings = self.children(graph, &parent)?;
            siblings.retain(|sibling| sibling != id);
            if index > siblings.len() {
                return Err(Error::BadKey("the index is past the end"));
            }
            siblings.insert(index, id.clone());
            self.children.set(graph, parent, siblings)
        })
    }

    /// Removes a node other than the root, with all below it.
    pub fn remove(self, graph: &mut Graph, id: &K) -> Result<(), Error> {
        self.write(graph, |graph| {
            let parent = self.parents.get(graph, id)?.ok_or(NO_SUCH_NODE)?;
            self.edit_children(graph, &parent, |children| children.retain(|child| child != id))?;
            let mut below = vec![id.clone()];
            while let Some(id) = below.pop() {
                below.extend(self.children(graph, &id)?);
                self.values.remove(graph, &id)?;
                self.children.remove(graph, &id)?;
                self.parents.remove(graph, &id)?;
            }
            Ok(())
        })
    }

    /// A value for each node, from its own and those of its children.
    pub fn fold<D: PartialEq + Send + 'static>(
        self,
        graph: &mut Graph,
        fold: impl Fn(&V, &[D]) -> D + Send + Sync + 'static,
    ) -> TreeFold<K, V, D> {
        TreeFold { tree: self, results: ComputedMap::new(graph), fold: Arc::new(fold) }
    }

    fn write(
        self,
        graph: &mut Graph,
        write: impl FnOnce(&mut Graph) -> Result<(), Error>,
    ) -> Result<(), Error> {
        graph.untracked(|graph| graph.batch(write))
    }

    fn edit_children(
        self,
        graph: &mut Graph,
        parent: &K,
        edit: impl FnOnce(&mut Vec<K>),
    ) -> Result<(), Error> {
        let children = self.children.cell(graph, parent)?.ok_or(NO_SUCH_NODE)?;
        graph.modify(children, |children| {
            edit(children);
            true
        })
    }
}

/// A memoised result for each node of a tree. An edit runs the fold for that node's ancestors only, and stops at the
/// first whose result is as it was.
///
/// ```
/// use syncline_reactive::{Graph, SourceTree};
///
/// let mut graph = Graph::new();
/// let sizes = SourceTree::new(&mut graph, "/", 0)?;
/// sizes.push(&mut graph, &"/", "docs", 10)?;
/// sizes.push(&mut graph, &"/", "photos", 500)?;
/// let totals = sizes.fold(&mut graph, |own, below| own + below.iter().sum::<u32>());
/// assert_eq!(totals.get(&mut graph, &"/")?, 510);
///
/// let before = graph.counts().computations;
/// sizes.set(&mut graph, &"docs", 20)?;
/// assert_eq!((totals.get(&mut graph, &"/")?, graph.counts().computations - before), (520, 2));
/// # Ok::<(), syncline_reactive::Error>(())
/// ```
pub struct TreeFold<K, V, D> {
    tree: SourceTree<K, V>,
    results: ComputedMap<K, D>,
    fold: Arc<Fold<V, D>>,
}

type Fold<V, D> = dyn Fn(&V, &[D]) -> D + Send + Sync;

impl<K, V, D> Clone for TreeFold<K, V, D> {
    fn clone(&self) -> Self {
        Self { tree: self.tree, results: self.results, fold: Arc::clone(&self.fold) }
    }
}

impl<K, V, D> std::fmt::Debug for TreeFold<K, V, D> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("TreeFold").finish_non_exhaustive()
    }
}

impl<K, V, D> TreeFold<K, V, D>
where
    K: Clone + Eq + Hash + Send + 'static,
    V: Clone + PartialEq + Send + 'static,
    D: Clone + PartialEq + Send + 'static,
{
    /// A node's result. Its memo is made by the first read.
    pub fn get(&self, graph: &mut Graph, id: &K) -> Result<D, Error> {
        let (this, own) = (self.clone(), id.clone());
        self.results.get_or_compute(graph, id.clone(), move |graph| {
            let children = this.tree.children(graph, &own)?;
            let below = children
                .iter()
                .map(|child| this.get(graph, child))
                .collect::<Result<Vec<_>, _>>()?;
            Ok((this.fold)(&this.tree.value(graph, &own)?, &below))
        })
    }

    /// Disposes the memos of the nodes that have left the tree.
    pub fn prune(&self, graph: &mut Graph) -> Result<(), Error> {
        self.tree.write(graph, |graph| {
            for id in self.results.keys(graph)?.to_vec() {
                if self.tree.values.cell(graph, &id)?.is_none() {
                    self.results.remove(graph, &id)?;
                }
            }
            Ok(())
        })
    }
}
