//! The reactive graph behind one source: a node for each thing that is being read, and an effect for each watcher.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};

use foldhash::HashMap;
use foldhash::quality::FixedState;
use syncline_reactive::{Effect, Graph, Source};
use syncline_wire::NodeId;

/// One thing that can be read, and can change.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) enum Touch<'a> {
    Key(&'a str),
    /// The keys that start so.
    Prefix(&'a str),
    Node(NodeId),
    /// The nodes of one type.
    Tag(&'a str),
    /// The edges at one node.
    Edges(NodeId),
    /// The list of roots.
    Roots,
    /// Every watcher reads this.
    All,
}

/// A [`Touch`] by its hash. Two that collided would only cause a needless run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Input {
    hash: u64,
    prefix_length: Option<usize>,
}

impl From<Touch<'_>> for Input {
    fn from(touch: Touch<'_>) -> Self {
        let prefix_length =
            if let Touch::Prefix(prefix) = touch { Some(prefix.len()) } else { None };
        Self { hash: FixedState::default().hash_one(touch), prefix_length }
    }
}

pub(crate) trait Watcher: Send + Sync {
    /// Gets the key, if just one has changed. Returns whether it goes on watching.
    fn changed(&self, key: Option<&str>) -> bool;
}

/// The watchers of one source. It costs next to nothing until it has one.
#[derive(Debug, Default)]
pub struct Observers(Mutex<Option<Box<Inputs>>>);

#[derive(Debug)]
struct Inputs {
    graph: Graph,
    sources: HashMap<Input, Source<()>>,
    prefix_lengths: BTreeSet<usize>,
    /// The key that is being touched, or nothing.
    key: Source<String>,
    effects: Vec<(Effect, Weak<dyn Watcher>)>,
    /// How many nodes the last sweep has left.
    swept: usize,
}

const SOUND: &str = "its nodes are its own, and no effect fails";

impl Observers {
    /// Tells a watcher of each change to these, for as long as it lives.
    pub(crate) fn watch(&self, reads: impl IntoIterator<Item = Input>, watcher: Weak<dyn Watcher>) {
        self.lock().get_or_insert_with(Inputs::new).watch(reads, watcher);
    }

    pub(crate) fn touch(&self, touch: Touch<'_>) {
        self.lock().iter_mut().for_each(|inputs| inputs.touch(touch));
    }

    pub(crate) fn touch_all(&self) {
        self.touch(Touch::All);
    }

    fn lock(&self) -> MutexGuard<'_, Option<Box<Inputs>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inputs {
    fn new() -> Box<Self> {
        let (mut graph, (sources, prefix_lengths, effects)) = (Graph::new(), Default::default());
        Box::new(Self {
            key: graph.source(String::new()),
            graph,
            sources,
            prefix_lengths,
            effects,
            swept: 0,
        })
    }

    fn watch(&mut self, reads: impl IntoIterator<Item = Input>, watcher: Weak<dyn Watcher>) {
        if self.graph.len() > 2 * self.swept + 64 {
            self.sweep();
        }
        let mut sources =
            Vec::from_iter(reads.into_iter().chain([Touch::All.into()]).map(|input: Input| {
                self.prefix_lengths.extend(input.prefix_length);
                *self.sources.entry(input).or_insert_with(|| self.graph.source(()))
            }));
        let (key, told, mut has_run) = (self.key, Weak::clone(&watcher), false);
        let effect = self.graph.effect(move |graph| {
            let tell = |key: &String| {
                told.upgrade()
                    .is_some_and(|it| it.changed(Some(&**key).filter(|key| !key.is_empty())))
            };
            if std::mem::replace(&mut has_run, true)
                && !graph.untracked(|graph| graph.read(key).map(tell))?
            {
                sources = Vec::new();
            }
            sources.iter().try_for_each(|source| graph.read(*source).copied())
        });
        self.effects.push((effect.expect(SOUND), watcher));
    }

    fn touch(&mut self, touch: Touch<'_>) {
        let Self { graph, sources, prefix_lengths, .. } = self;
        let key = if let Touch::Key(key) = touch { key } else { "" };
        let prefixes = prefix_lengths
            .range(..=key.len())
            .filter(|_| !key.is_empty())
            .filter_map(|length| key.get(..*length));
        let mut read = prefixes
            .map(Touch::Prefix)
            .chain([touch])
            .filter_map(|touch| sources.get(&touch.into()))
            .peekable();
        if read.peek().is_some() {
            let written = graph.batch(|graph| {
                graph.modify(self.key, |held| {
                    key.clone_into(held);
                    true
                })?;
                read.try_for_each(|source| graph.modify(*source, |()| true))
            });
            written.expect(SOUND);
        }
    }

    /// Disposes the effects of the watchers that have gone, and the sources that nobody reads.
    fn sweep(&mut self) {
        let Self { graph, sources, effects, .. } = self;
        effects.retain(|(effect, watcher)| {
            watcher.strong_count() > 0 || graph.dispose(*effect).is_err()
        });
        sources
            .retain(|_, source| graph.has_dependents(*source) || graph.dispose(*source).is_err());
        self.prefix_lengths = sources.keys().filter_map(|input| input.prefix_length).collect();
        self.swept = graph.len();
    }
}

#[cfg(test)]
mod tests {
    use crate::{CrdtPlane, Observer};

    #[test]
    fn reads_that_are_over_leave_nothing_behind() {
        let (mut plane, [mut kept, mut brief]) =
            (CrdtPlane::new(syncline_wire::PeerId::new(1)), <[Observer; 2]>::default());
        kept.read(&plane, |cells| cells.scan("kept/").count());
        (0..10_000)
            .for_each(|at| _ = brief.read(&plane, |cells| cells.scan(&format!("{at}/")).count()));
        let nodes = crate::derived::Sealed::observers(&plane).lock().as_ref().unwrap().graph.len();
        assert!(nodes < 100, "{nodes}");
        plane.set("kept/1".parse().unwrap(), "", 1).unwrap();
        assert_eq!([kept.is_stale(), brief.is_stale()], [true, false]);
    }
}
