//! What has changed since a query last looked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use atomic_waker::AtomicWaker;
use parking_lot::Mutex;
use syncline_wire::{Key, RoomName};

use crate::derived::{Observers, Touch, Watcher};

/// With more changed keys than this, a room is read again.
const MOST_KEYS: usize = 1 << 16;

/// For each room its changed keys, or `None` if any may have.
pub(super) type News = BTreeMap<RoomName, Option<BTreeSet<Key>>>;

#[derive(Debug, Default)]
pub(super) struct Inbox {
    pub(super) news: Mutex<News>,
    pub(super) waker: AtomicWaker,
}

/// Fills an inbox for as long as it lives.
#[derive(Debug)]
pub(super) struct Reporter {
    inbox: Arc<Inbox>,
    /// Without one, the keys are the names of the rooms that open.
    room: Option<RoomName>,
}

impl Inbox {
    pub(super) fn follow(
        self: &Arc<Self>,
        observers: &Observers,
        room: Option<&RoomName>,
        prefixes: &[String],
    ) -> Arc<Reporter> {
        let reporter = Arc::new(Reporter { inbox: Arc::clone(self), room: room.cloned() });
        observers.watch(
            prefixes.iter().map(|it| Touch::Prefix(it).into()),
            Arc::<Reporter>::downgrade(&reporter),
        );
        reporter
    }
}

impl Watcher for Reporter {
    fn changed(&self, key: Option<&str>) -> bool {
        let mut news = self.inbox.news.lock();
        if let Some(room) = &self.room {
            let keys = news.entry(room.clone()).or_insert_with(|| Some(BTreeSet::new()));
            match (
                keys.as_mut().filter(|keys| keys.len() < MOST_KEYS),
                key.and_then(|key| Key::new(key).ok()),
            ) {
                (Some(keys), Some(key)) => _ = keys.insert(key),
                _ => *keys = None,
            }
        } else {
            news.extend(key.and_then(|name| Some((RoomName::new(name).ok()?, None))));
        }
        drop(news);
        self.inbox.waker.wake();
        true
    }
}
