//! A queue whose state can be read reactively.

use std::collections::VecDeque;

use crate::{Error, Graph, Source};

/// First in, first out. Each of its reads is an input of its own, so a push behind the head runs nothing that reads only the head.
///
/// ```
/// use syncline_reactive::{Graph, PopError, PushError, Queue};
///
/// let mut graph = Graph::new();
/// let jobs = Queue::bounded(&mut graph, 1);
/// jobs.push(&mut graph, "print")?;
/// assert!(matches!(jobs.push(&mut graph, "scan"), Err(PushError::Full("scan"))));
/// jobs.close(&mut graph)?;
/// assert_eq!(jobs.pop(&mut graph)?, "print"); // it drains first
/// assert!(matches!(jobs.pop(&mut graph), Err(PopError::Closed)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Queue<T> {
    items: Source<Items<T>>,
    capacity: usize,
    /// How many items have been at the head or left it.
    head: Source<u64>,
    len: Source<usize>,
    is_empty: Source<bool>,
    is_full: Source<bool>,
    is_closed: Source<bool>,
}

impl<T> Clone for Queue<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Queue<T> {}

/// Nothing reads them directly.
struct Items<T>(VecDeque<T>);

impl<T> PartialEq for Items<T> {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

/// Why a queue has not taken an item, which comes back.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PushError<T> {
    /// It is at its capacity.
    #[error("the queue is full")]
    Full(T),
    /// It takes no more.
    #[error("the queue is closed")]
    Closed(T),
    /// The queue cannot be written here; or it has the item, and an effect has failed.
    #[error(transparent)]
    Graph(#[from] Error),
}

/// Why a queue has given no item.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PopError<T> {
    /// It has none now.
    #[error("the queue is empty")]
    Empty,
    /// It has none, and will get none.
    #[error("the queue is closed")]
    Closed,
    /// The queue cannot be written here; or an effect has failed, and this has the item that had left the queue.
    #[error("{0}")]
    Graph(Error, Option<T>),
}

impl<T: Send + 'static> Queue<T> {
    /// A queue with no bound.
    pub fn new(graph: &mut Graph) -> Self {
        Self::bounded(graph, usize::MAX)
    }

    /// One that holds at most this many.
    pub fn bounded(graph: &mut Graph, capacity: usize) -> Self {
        Self {
            items: graph.source(Items(VecDeque::new())),
            capacity,
            head: graph.source(0),
            len: graph.source(0),
            is_empty: graph.source(true),
            is_full: graph.source(capacity == 0),
            is_closed: graph.source(false),
        }
    }

    /// Adds an item at the tail.
    pub fn push(self, graph: &mut Graph, item: T) -> Result<(), PushError<T>> {
        match graph.untracked(|graph| {
            Ok::<_, Error>((graph.get(self.is_closed)?, graph.get(self.is_full)?))
        })? {
            (true, _) => Err(PushError::Closed(item)),
            (_, true) => Err(PushError::Full(item)),
            _ => Ok(self.change(graph, |items| {
                items.push_back(item);
                items.len() == 1
            })?),
        }
    }

    /// Takes the item at the head.
    pub fn pop(self, graph: &mut Graph) -> Result<T, PopError<T>> {
        let mut item = None;
        let popped = self.change(graph, |items| {
            item = items.pop_front();
            item.is_some()
        });
        match (popped.and_then(|()| graph.untracked(|graph| graph.get(self.is_closed))), item) {
            (Err(error), item) => Err(PopError::Graph(error, item)),
            (_, Some(item)) => Ok(item),
            (Ok(true), None) => Err(PopError::Closed),
            (Ok(false), None) => Err(PopError::Empty),
        }
    }

    /// `change` returns whether another item is at the head.
    fn change(
        self,
        graph: &mut Graph,
        change: impl FnOnce(&mut VecDeque<T>) -> bool,
    ) -> Result<(), Error> {
        graph.batch(|graph| {
            let (mut has_new_head, mut len) = (false, 0);
            graph.modify(self.items, |Items(items)| {
                (has_new_head, len) = (change(items), items.len());
                false
            })?;
            graph.modify(self.head, |count| {
                *count += u64::from(has_new_head);
                has_new_head
            })?;
            graph.set(self.len, len)?;
            graph.set(self.is_empty, len == 0)?;
            graph.set(self.is_full, len == self.capacity)
        })
    }

    /// Takes no more, for good. What it has can still be popped.
    pub fn close(self, graph: &mut Graph) -> Result<(), Error> {
        graph.set(self.is_closed, true)
    }

    /// The item that a pop would give.
    pub fn head(self, graph: &mut Graph) -> Result<Option<&T>, Error> {
        graph.read(self.head)?;
        Ok(graph.cache(self.items)?.0.front())
    }

    /// All of its items, from the head.
    pub fn items(self, graph: &mut Graph) -> Result<impl Iterator<Item = &T>, Error> {
        graph.read(self.head)?;
        graph.read(self.len)?;
        Ok(graph.cache(self.items)?.0.iter())
    }

    /// How many it has.
    pub fn len(self, graph: &mut Graph) -> Result<usize, Error> {
        graph.get(self.len)
    }

    /// Whether it has none.
    pub fn is_empty(self, graph: &mut Graph) -> Result<bool, Error> {
        graph.get(self.is_empty)
    }

    /// Whether a push would fail for lack of space. A producer's effect that reads this runs again when there is some.
    pub fn is_full(self, graph: &mut Graph) -> Result<bool, Error> {
        graph.get(self.is_full)
    }

    /// Whether it takes no more.
    pub fn is_closed(self, graph: &mut Graph) -> Result<bool, Error> {
        graph.get(self.is_closed)
    }
}
