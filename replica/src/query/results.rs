//! Keeping a query's results up to date.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;
use syncline_wire::native::{Json, Prefixes};
use syncline_wire::{Key, RoomName};

use super::groups::Groups;
use super::horizon::{Horizon, Rank};
use super::inbox::{Inbox, News, Reporter};
use super::links::{Address, Links};
use super::plan::{Match, Plan};
use super::window::Window;
use super::{Group, ListChange, Query, QueryError, QueryUpdate, Row};
use crate::derived::Sealed;
use crate::json_text::text_of;
use crate::{CellValue, Replica};

/// The results of a [`Query`] over a replica's open rooms. After the first, each refresh costs as much as what has changed.
///
/// ```
/// use syncline_replica::{Query, Replica, Results};
///
/// let (mut replica, room) = (Replica::new(Default::default(), 0x5eed, Vec::new()), "shop".parse()?);
/// replica.open_room(&room, Default::default())?;
/// let mut cheapest = Results::new("shop", &Query::of("prices/*").order_by("").limit(1))?;
/// replica.edit(&room, |tx| tx.put("prices/tea", &4).and(tx.put("prices/milk", &2)))?;
/// assert_eq!(cheapest.refresh(&replica).count, 2);
/// assert!(cheapest.rows().map(|row| row.key.as_str()).eq(["prices/milk"]));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Results {
    plan: Plan,
    inbox: Arc<Inbox>,
    openings: Option<Arc<Reporter>>,
    rooms: HashMap<RoomName, Followed>,
    /// The cells that it needs of each room that it has read, and the rooms that are still to be told.
    pub(crate) needs: HashMap<RoomName, Arc<Prefixes>>,
    pub(crate) untold: BTreeSet<RoomName>,
    index: Index,
    rows: Window<Rank, Row>,
}

#[derive(Debug, Default)]
struct Followed {
    reporter: Option<Arc<Reporter>>,
    matches: HashMap<Key, Match>,
}

impl Results {
    /// For the rooms that match a pattern, in which `*` is any characters within a segment, and at the very end all the rest.
    /// It has no rows until it is refreshed.
    pub fn new(rooms: &str, query: &Query) -> Result<Self, QueryError> {
        let (plan, (inbox, openings, rooms)) = (Plan::new(rooms, query)?, Default::default());
        let index = Index {
            count: 0,
            links: Links::default(),
            groups: Groups::new(query),
            horizon: Horizon::new(query.limit),
        };
        let (needs, untold) = Default::default();
        Ok(Self {
            plan,
            inbox,
            openings,
            rooms,
            needs,
            untold,
            index,
            rows: Window::new(query.limit),
        })
    }

    /// The rows as of the last refresh.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.rows.items()
    }

    /// The groups, likewise.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.index.groups.window.items()
    }

    /// How many cells match, whatever the limit.
    pub fn count(&self) -> usize {
        self.index.count
    }

    /// Whether it reads a room once that is open.
    pub fn reads(&self, room: &RoomName) -> bool {
        self.plan.rooms.matches(room.as_str()) || self.plan.joins_in(room)
    }

    /// The rooms that its joins name.
    pub fn joined_rooms(&self) -> impl Iterator<Item = &RoomName> {
        self.plan.joins.iter().filter_map(|join| join.room.as_ref())
    }

    /// The cells of a room that it reads.
    pub fn needs(&self, room: &RoomName) -> Prefixes {
        let has_rows = self.plan.rooms.matches(room.as_str());
        let joins = self
            .plan
            .joins
            .iter()
            .filter(|join| join.room.as_ref().map_or(has_rows, |it| it == room));
        joins
            .map(|join| join.prefix.clone())
            .chain(has_rows.then(|| self.plan.keys.prefix()))
            .collect()
    }

    /// Whether each open room that it has read is loaded, and has all the cells that it needs and that the replica may read.
    pub fn is_complete(&self, replica: &Replica) -> bool {
        self.needs
            .iter()
            .all(|(name, keys)| replica.room(name).is_none_or(|room| room.has_all_readable(keys)))
    }

    /// Has a task woken by the next change that concerns it.
    pub fn wake_on_change(&self, waker: &Waker) {
        self.inbox.waker.register(waker);
    }

    /// Catches up with the replica, which must be the same each time.
    pub fn refresh(&mut self, replica: &Replica) -> QueryUpdate {
        let mut news = std::mem::take(&mut *self.inbox.news.lock());
        self.openings.get_or_insert_with(|| {
            news.extend(replica.rooms.open.keys().map(|name| (name.clone(), None)));
            self.inbox.follow(&replica.rooms.openings, None, &[String::new()])
        });
        self.add_joining_rows(&mut news);
        for (name, keys) in news {
            match keys {
                Some(keys) => self.reread(replica, &name, keys),
                None if self.reads(&name) => self.rescan(replica, &name),
                None => {}
            }
        }
        let matches = self.rooms.iter().flat_map(|(room, it)| {
            it.matches.iter().map(move |(key, found)| (&found.order, room, key))
        });
        let ranks = self.index.horizon.take(matches);
        let Self { plan, index: Index { links, .. }, .. } = self;
        let rows = self.rows.update(ranks, |(_, address)| show(plan, links, replica, address));
        for change in rows.iter().filter(|_| !plan.is_decided_by_joins) {
            if let ListChange::Remove { item, .. } = change {
                links.set((item.room.clone(), item.key.clone()), Vec::new());
            }
        }
        QueryUpdate { rows, groups: self.index.groups.changes(), count: self.index.count }
    }

    /// A row counts as changed if a cell that it has joined has.
    fn add_joining_rows(&self, news: &mut News) {
        let mut rows = Vec::new();
        for (room, keys) in news.iter().filter(|_| !self.plan.joins.is_empty()) {
            match keys {
                Some(keys) => {
                    keys.iter().for_each(|key| rows.extend(self.index.links.to_cell(room, key)))
                }
                None => rows.extend(self.index.links.to_room(room)),
            }
        }
        for (room, key) in rows {
            news.entry(room.clone())
                .or_insert_with(|| Some(BTreeSet::new()))
                .iter_mut()
                .for_each(|keys| _ = keys.insert(key.clone()));
        }
    }

    fn reread(&mut self, replica: &Replica, name: &RoomName, keys: BTreeSet<Key>) {
        let Some(followed) =
            self.rooms.get_mut(name).filter(|_| self.plan.rooms.matches(name.as_str()))
        else {
            return;
        };
        for key in keys.iter().filter(|key| self.plan.keys.matches(key.as_str())) {
            let (old, cell) = (
                followed.matches.remove(key),
                replica.room(name).and_then(|room| room.get(key.as_str())),
            );
            followed.matches.extend(
                self.index
                    .replace(&self.plan, replica, (name, key), old, cell)
                    .map(|new| (key.clone(), new)),
            );
        }
    }

    /// The room has opened or gone, or anything in it may have changed.
    fn rescan(&mut self, replica: &Replica, name: &RoomName) {
        let (mut old, mut new) =
            (self.rooms.remove(name).unwrap_or_default().matches, Followed::default());
        if self.plan.is_decided_by_joins {
            self.index.links.remove_rows_of(name);
        }
        if let Some(room) = replica.room(name) {
            let prefix = self.plan.keys.prefix();
            let has_rows = self.plan.rooms.matches(name.as_str());
            for seen in room.content.view.scan(&prefix, None).take_while(|_| has_rows) {
                let key = seen.key();
                if self.plan.keys.matches(key.as_str()) {
                    let found = self.index.replace(
                        &self.plan,
                        replica,
                        (name, key),
                        old.remove(key),
                        seen.value(),
                    );
                    new.matches.extend(found.map(|found| (key.clone(), found)));
                }
            }
            let prefixes = Vec::from_iter(
                self.plan.joins.iter().map(|join| join.prefix.clone()).chain([prefix]),
            );
            new.reporter = Some(self.inbox.follow(room.observers(), Some(name), &prefixes));
            self.rooms.insert(name.clone(), new);
            if !self.needs.contains_key(name) {
                self.needs.insert(name.clone(), Arc::new(self.needs(name)));
            }
            self.untold.insert(name.clone());
        }
        let mut gone = Vec::from_iter(old);
        gone.sort_by(|one, other| other.0.cmp(&one.0));
        gone.into_iter().for_each(|(key, old)| {
            _ = self.index.replace(&self.plan, replica, (name, &key), Some(old), None)
        });
    }
}

/// What follows from all the matches.
#[derive(Debug)]
struct Index {
    count: usize,
    links: Links,
    groups: Groups,
    horizon: Horizon,
}

impl Index {
    /// Takes a cell's old match out, and its new one in.
    fn replace(
        &mut self,
        plan: &Plan,
        replica: &Replica,
        (name, key): (&RoomName, &Key),
        old: Option<Match>,
        cell: Option<CellValue>,
    ) -> Option<Match> {
        let (address, mut targets) = (|| (name.clone(), key.clone()), Vec::new());
        let new = cell.and_then(|cell| {
            plan.evaluate(&cell, |json| join(plan, replica, (name, json), &mut targets))
        });
        if plan.is_decided_by_joins {
            self.links.set(address(), targets);
        }
        old.iter().flat_map(|old| &old.share).for_each(|share| self.groups.add(share, -1));
        new.iter().flat_map(|new| &new.share).for_each(|share| self.groups.add(share, 1));
        self.count = self.count + usize::from(new.is_some()) - usize::from(old.is_some());
        let [before, after] = [&old, &new].map(|it| it.as_ref().map(|it| (&it.order, name, key)));
        self.horizon.note(before, after);
        new
    }
}

/// The cell of each join, for a row with this room and JSON.
fn join(
    plan: &Plan,
    replica: &Replica,
    (room, json): (&RoomName, &str),
    targets: &mut Vec<Address>,
) -> Vec<Option<CellValue>> {
    let cells = plan.joins.iter().map(|join| {
        let (room, key) = targets.push_mut(join.target(room, json)?);
        replica.room(room)?.get(key.as_str())
    });
    cells.collect()
}

fn show(plan: &Plan, links: &mut Links, replica: &Replica, address: &Address) -> Row {
    let (room, key) = address.clone();
    let value = replica
        .room(&room)
        .and_then(|room| room.get(key.as_str()))
        .unwrap_or(CellValue::Json(Json::null()));
    let (mut targets, mut cells) = (Vec::new(), Vec::new());
    if !plan.joins.is_empty() {
        cells = join(plan, replica, (&room, &text_of(&value)), &mut targets);
        links.set(address.clone(), targets);
    }
    let joined =
        plan.joins.iter().zip(cells).filter_map(|(join, cell)| Some((join.field.clone(), cell?)));
    Row { joined: joined.collect(), room, key, value }
}
