//! Values computed from a room, a mirror or a plane, and recomputed only when what they read changes.

mod inputs;
mod observer;

use std::fmt;

pub(crate) use self::inputs::{Observers, Touch, Watcher};
pub(crate) use self::observer::Sealed;
pub use self::observer::{Observer, Reader, Source};

type Compute<S, T> = Box<dyn FnMut(&Reader<'_, S>) -> T + Send>;

/// A memoised value. Pass the same source to each call.
///
/// ```
/// use syncline_replica::{CrdtPlane, Derived};
/// use syncline_wire::PeerId;
///
/// let mut plane = CrdtPlane::new(PeerId::new(1));
/// let mut todos = Derived::<CrdtPlane, _>::new(|cells| cells.scan("todos/").count());
/// assert_eq!(todos.changed(&plane), Some(&0));
///
/// plane.set("todos/1".parse()?, "milk", 100)?;
/// assert_eq!(todos.changed(&plane), Some(&1));
/// plane.set("todos/1".parse()?, "oat milk", 101)?; // recomputed, to the same result
/// assert_eq!(todos.changed(&plane), None);
/// plane.set("title".parse()?, "Shopping", 102)?; // not recomputed
/// assert_eq!(todos.changed(&plane), None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Derived<S, T> {
    compute: Compute<S, T>,
    observer: Observer,
    /// The result that [`changed`](Self::changed) last gave.
    told: Option<T>,
    /// The latest result, if it is another.
    untold: Option<T>,
}

impl<S: Source, T: PartialEq> Derived<S, T> {
    /// Nothing is computed until it is asked for.
    pub fn new(compute: impl FnMut(&Reader<'_, S>) -> T + Send + 'static) -> Self {
        Self { compute: Box::new(compute), observer: Observer::default(), told: None, untold: None }
    }

    /// The current result.
    pub fn get(&mut self, source: &S) -> &T {
        self.refresh(source);
        self.latest()
    }

    /// The current result, unless it is the one that this gave last.
    pub fn changed(&mut self, source: &S) -> Option<&T> {
        self.refresh(source);
        self.tell()
    }

    pub(crate) fn refresh(&mut self, source: &S) {
        if self.observer.is_stale() {
            let result = self.observer.read(source, &mut self.compute);
            self.untold = Some(result).filter(|result| Some(result) != self.told.as_ref());
        }
    }

    /// Has it computed again, from whatever source comes next.
    pub(crate) fn forget_reads(&mut self) {
        self.observer = Observer::default();
    }

    pub(crate) fn latest(&self) -> &T {
        self.untold.as_ref().or(self.told.as_ref()).expect("a new observer is stale")
    }

    pub(crate) fn tell(&mut self) -> Option<&T> {
        Some(self.told.insert(self.untold.take()?))
    }

    /// What it has read, by which a task can wait for the next change.
    pub fn observer(&self) -> &Observer {
        &self.observer
    }
}

impl<S, T: fmt::Debug> fmt::Debug for Derived<S, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let result = self.untold.as_ref().or(self.told.as_ref());
        formatter.debug_struct("Derived").field("result", &result).finish_non_exhaustive()
    }
}
