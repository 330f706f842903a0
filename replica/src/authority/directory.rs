//! The names of a hub's rooms. A room exists from its first save until it is deleted.

use std::collections::BTreeSet;
use std::mem;
use std::ops::Bound;
use std::time::Duration;

use syncline_wire::RoomName;
use syncline_wire::native::{Envelope, Reply};

use super::access::LinkId;
use super::admission::{Registry, is_reserved};
use super::links::Links;
use super::rate_limit::{MOMENT, later};
use crate::Limits;
use crate::limits::OVERHEAD_BYTES;
use crate::store::{HubTask, StorageError};

/// It is read from the store when first asked for, and then kept current.
#[derive(Debug, Default)]
pub(crate) struct Directory {
    names: BTreeSet<RoomName>,
    stage: Stage,
    failure: Option<StorageError>,
    /// The links that have listed rooms.
    listers: BTreeSet<LinkId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Stage {
    #[default]
    Unused,
    Wanted,
    Reading,
    Current,
}

impl Directory {
    pub(crate) fn is_used(&self) -> bool {
        self.stage != Stage::Unused
    }

    /// Whether it would be news that a room exists.
    pub(crate) fn lacks(&self, name: &RoomName) -> bool {
        self.is_used() && !is_reserved(name) && !self.names.contains(name)
    }

    pub(crate) fn has_work(&self) -> bool {
        self.stage == Stage::Wanted
    }

    pub(crate) fn poll(&mut self) -> Option<HubTask> {
        self.has_work().then(|| {
            self.stage = Stage::Reading;
            HubTask::List
        })
    }

    /// Notes how the store's listing has ended. Its rooms are to be [added](Self::add).
    pub(crate) fn listed(&mut self, failure: Option<StorageError>) {
        self.stage = if failure.is_none() { Stage::Current } else { Stage::Unused };
        self.failure = failure;
    }

    /// Forgets every name, and has the links that have listed rooms do so again.
    pub(crate) fn clear(&mut self, links: &mut Links) {
        self.names.clear();
        for id in mem::take(&mut self.listers) {
            links.wake(id).into_iter().for_each(|link| link.list_again());
        }
    }

    /// Has the links that have listed rooms do so again, if it is news that one has been deleted.
    pub(crate) fn remove(&mut self, name: &RoomName, links: &mut Links) {
        if self.names.remove(name) {
            self.listers.iter().for_each(|id| self.rights_changed(*id, links));
        }
    }

    /// A link may now read other rooms than before.
    pub(crate) fn rights_changed(&self, id: LinkId, links: &mut Links) {
        if self.listers.contains(&id) {
            links.wake(id).into_iter().for_each(|link| link.list_again());
        }
    }

    pub(crate) fn disconnected(&mut self, id: LinkId) {
        self.listers.remove(&id);
    }

    /// Tells the links that have listed rooms that one exists, if that is news.
    pub(crate) fn add(
        &mut self,
        name: &RoomName,
        links: &mut Links,
        registry: &Registry,
        limits: &Limits,
    ) {
        if !self.lacks(name) {
            return;
        }
        self.names.insert(name.clone());
        for id in self.listers.iter().copied() {
            let Some(link) = links.wake(id).filter(|link| !link.is_cut()) else { continue };
            if link.identity.caller.as_ref().is_some_and(|caller| registry.may_read(caller, name)) {
                link.directory += 1;
                // One that is not reading finds the gap in the numbers, and lists again.
                if link.is_reading(limits) {
                    link.send(&Envelope::RoomAdded { serial: link.directory, room: name.clone() });
                }
            }
        }
    }

    /// A page of the rooms that a link may read, unless the store has to be asked first.
    pub(crate) fn page(
        &mut self,
        id: LinkId,
        (prefix, after): (&str, Option<&RoomName>),
        may_read: impl Fn(&RoomName) -> bool,
        limits: &Limits,
    ) -> Reply {
        if self.stage != Stage::Current {
            if self.stage == Stage::Unused {
                self.stage = Stage::Wanted;
            }
            return match &self.failure {
                Some(error) => later(Duration::from_secs(1), error.to_string()),
                None => later(MOMENT, "the hub is listing its rooms"),
            };
        }
        self.listers.insert(id);
        let after = after.map(RoomName::as_str).filter(|after| *after >= prefix);
        let start = after.map_or(Bound::Included(prefix), Bound::Excluded);
        let rest = self.names.range::<str, _>((start, Bound::Unbounded));
        let rest = rest.take_while(|name| name.as_str().starts_with(prefix));
        let mut rest = rest.filter(|name| may_read(name)).peekable();
        let (mut rooms, mut bytes) = (Vec::new(), 0);
        while let Some(name) = rest.next_if(|_| bytes <= limits.batch_bytes) {
            bytes += OVERHEAD_BYTES + name.as_str().len();
            rooms.push(name.clone());
        }
        Reply::Rooms { rooms, more: rest.peek().is_some() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_asks_the_store_once_and_then_pages_what_a_link_may_read() {
        let (mut directory, mut links) = (Directory::default(), Links::default());
        let limits = Limits { batch_bytes: 0, ..Limits::default() };
        let name = |text: &str| RoomName::new(text).unwrap();
        let page = |directory: &mut Directory, after: Option<RoomName>| {
            directory.page(LinkId(1), ("a/", after.as_ref()), |room| *room != name("a/2"), &limits)
        };
        assert!(matches!(page(&mut directory, None), Reply::Later { .. }));
        assert!(matches!((directory.poll(), directory.poll()), (Some(HubTask::List), None)));
        directory.listed(None);
        for room in ["a/1", "a/2", "a/3", "b/1"] {
            directory.add(&name(room), &mut links, &Registry::default(), &limits);
        }
        let rooms = |only, more| Reply::Rooms { rooms: vec![name(only)], more };
        assert_eq!(page(&mut directory, None), rooms("a/1", true));
        assert_eq!(page(&mut directory, Some(name("a/1"))), rooms("a/3", false));
    }
}
