//! Noting what a computation reads, and telling when any of it has changed.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Waker;

use atomic_waker::AtomicWaker;
use foldhash::HashSet;

use super::inputs::{Input, Observers, Touch, Watcher};

/// What can be observed: a [`Room`](crate::Room), a [`Mirror`](crate::Mirror) or a
/// [`CrdtPlane`](crate::CrdtPlane).
pub trait Source: Sealed {}

pub trait Sealed {
    fn observers(&self) -> &Observers;
}

/// Reads a source, and notes what was read: also that something is absent.
#[derive(Debug)]
pub struct Reader<'a, S> {
    source: &'a S,
    reads: RefCell<HashSet<Input>>,
}

impl<'a, S> Reader<'a, S> {
    pub(crate) fn note(&self, touch: Touch<'_>) -> &'a S {
        self.reads.borrow_mut().insert(touch.into());
        self.source
    }

    pub(crate) fn note_prefix(&self, prefix: &str) -> &'a S {
        self.note(Touch::Prefix(prefix))
    }
}

#[derive(Debug, Default)]
struct Interest {
    is_stale: AtomicBool,
    waker: AtomicWaker,
}

impl Watcher for Interest {
    fn changed(&self, _: Option<&str>) -> bool {
        self.is_stale.store(true, Ordering::SeqCst);
        self.waker.wake();
        false
    }
}

/// Knows whether anything that its last [`read`](Self::read) looked at has changed since.
#[derive(Debug, Default)]
pub struct Observer(Option<Arc<Interest>>);

impl Observer {
    /// Runs `read`, and from then on observes what it looked at, and only that.
    pub fn read<S: Source, T>(&mut self, source: &S, read: impl FnOnce(&Reader<'_, S>) -> T) -> T {
        let reader = Reader { source, reads: RefCell::default() };
        let result = read(&reader);
        let interest = Arc::downgrade(self.0.insert(Arc::default()));
        source.observers().watch(reader.reads.into_inner(), interest);
        result
    }

    /// Whether there has been such a change, or no read yet.
    pub fn is_stale(&self) -> bool {
        self.0.as_ref().is_none_or(|interest| interest.is_stale.load(Ordering::SeqCst))
    }

    /// Has a task woken once it is stale.
    pub fn wake_when_stale(&self, waker: &Waker) {
        self.0.iter().for_each(|interest| interest.waker.register(waker));
        if self.is_stale() {
            waker.wake_by_ref();
        }
    }
}
