//! Following a query's results.

use std::collections::BTreeMap;
use std::mem;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use event_listener::EventListener;
use futures_util::{FutureExt, Stream, StreamExt};
use syncline_wire::RoomName;
use syncline_wire::native::Prefixes;

use super::adoption::{Adopted, Adoption};
use super::engine::Engine;
use crate::engine::error::CallError;
use crate::engine::flows::opening;
use crate::engine::shared::Handle;
use crate::engine::state::Topic;
use crate::pattern::Pattern;
use crate::{Group, Query, QueryError, QueryUpdate, Results, Row};

/// A stream of a query's results: first the rows that are on this disk, as inserts, and then the steps to each different result. A slow
/// consumer gets the steps to the latest. A released room's rows leave, until it is opened again. It ends when the client closes.
///
/// In a room that is held in part, it brings in the prefixes that it needs, from its first update until it is dropped.
#[derive(Debug)]
pub struct LiveQuery {
    handle: Arc<Handle>,
    results: Results,
    adoption: Option<Adoption>,
    /// The rooms that it names without a wildcard. No list of the hub's says that one of these is forbidden.
    named: Vec<RoomName>,
    news_of_named: Vec<EventListener>,
    /// Why rooms are missing. `None` stands for those beyond the limit.
    problems: BTreeMap<Option<RoomName>, String>,
    /// The problem as of the last update, once there has been one.
    told: Option<Option<String>>,
    is_complete: bool,
    news_of_parts: Vec<EventListener>,
}

/// Queries.
impl Engine {
    /// A query over the rooms that match a pattern. It opens those that are on this disk, and [adopts](Self::adopt_rooms) the hub's.
    pub async fn query(&self, rooms: &str, query: &Query) -> Result<LiveQuery, CallError> {
        let mut live = self.query_open_rooms(rooms, query)?;
        let held =
            Vec::from_iter(self.replica().room_names().filter(|name| live.reads(name)).cloned());
        live.note_named(rooms);
        live.open([held, live.named.clone()].concat()).await;
        live.adoption = Some(self.adopt_matching(rooms)?);
        Ok(live)
    }

    /// The same for a driver that opens the rooms itself, and sees to their problems.
    #[doc(hidden)]
    pub fn query_open_rooms(&self, rooms: &str, query: &Query) -> Result<LiveQuery, QueryError> {
        let (handle, results) = (Arc::clone(&self.0), Results::new(rooms, query)?);
        Ok(LiveQuery {
            handle,
            results,
            adoption: None,
            named: Vec::new(),
            news_of_named: Vec::new(),
            problems: BTreeMap::new(),
            told: None,
            is_complete: false,
            news_of_parts: Vec::new(),
        })
    }

    #[doc(hidden)]
    pub fn adopt_matching(&self, rooms: &str) -> Result<Adoption, QueryError> {
        let pattern = Pattern::of_rooms(rooms)?;
        Ok(Adoption::start(&self.0, &pattern.prefix(), Some(pattern)))
    }
}

impl super::Room {
    /// A query over this room. It opens the rooms that its joins name.
    pub async fn query(&self, query: &Query) -> Result<LiveQuery, CallError> {
        let mut live =
            Engine(Arc::clone(&self.handle)).query_open_rooms(self.name.as_str(), query)?;
        live.note_named(self.name.as_str());
        live.open(live.results.joined_rooms().cloned().collect()).await;
        Ok(live)
    }
}

impl LiveQuery {
    /// The next update.
    pub async fn next(&mut self) -> Option<QueryUpdate> {
        StreamExt::next(self).await
    }

    /// The rows after the last update.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.results.rows()
    }

    /// The groups, likewise.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.results.groups()
    }

    /// Why rooms are missing from the results, if any are. An update comes when this changes.
    pub fn problem(&self) -> Option<&str> {
        self.problems.values().next().map(String::as_str)
    }

    /// Whether its rooms are loaded with every cell that it needs and that this client may read, so that no row is missing for lack of them.
    /// In a room that is held in part, an update comes when this changes.
    pub fn is_complete(&self) -> bool {
        self.problems.is_empty()
            && self.told.is_some()
            && self.results.is_complete(&self.handle.lock().replica)
    }

    /// The cells of a room that it reads.
    #[doc(hidden)]
    pub fn needs(&self, room: &RoomName) -> Prefixes {
        self.results.needs(room)
    }

    /// Whether a room matches its pattern, or is joined.
    pub fn reads(&self, room: &RoomName) -> bool {
        self.results.reads(room)
    }

    async fn open(&mut self, rooms: Vec<RoomName>) {
        for name in rooms {
            if let Err(error) = opening::open(&self.handle, &name).await {
                self.note(Adopted::Failed(name, error));
            }
        }
    }

    fn note_named(&mut self, rooms: &str) {
        let exact = RoomName::new(rooms).ok().filter(|_| !rooms.contains('*'));
        self.named = self.results.joined_rooms().cloned().chain(exact).collect();
    }

    fn look_at_named(&mut self, context: &mut Context<'_>) {
        let mut state = self.handle.lock();
        self.news_of_named.clear();
        for name in &self.named {
            match state.replica.room(name).map(|room| room.error()) {
                Some(Some(error)) => {
                    _ = self.problems.insert(Some(name.clone()), format!("room {name}: {error}"))
                }
                Some(None) => _ = self.problems.remove(&Some(name.clone())),
                None => {}
            }
            _ = self
                .news_of_named
                .push_mut(state.signals.listen(Topic::Room(name)))
                .poll_unpin(context);
        }
    }

    fn note(&mut self, event: Adopted) {
        match event {
            Adopted::Ready(room) => _ = self.problems.remove(&Some(room.name)),
            Adopted::Released(name) => _ = self.problems.remove(&Some(name)),
            Adopted::Failed(name, error) => {
                _ = self.problems.insert(Some(name.clone()), format!("room {name}: {error}"))
            }
            Adopted::Full => {
                _ = self.problems.insert(
                    None,
                    format!(
                        "rooms were left out, since more than {} matched",
                        self.handle.limits.adopted_rooms
                    ),
                )
            }
            Adopted::Throttled => {}
        }
    }
}

impl Drop for LiveQuery {
    fn drop(&mut self) {
        let rooms = Vec::from_iter(mem::take(&mut self.results.needs).into_keys());
        let mut state = self.handle.lock();
        if state.replica.rooms.has_parts && !state.life.is_closing {
            rooms.iter().for_each(|name| state.replica.review(name));
            state.publish();
        }
    }
}

impl Stream for LiveQuery {
    type Item = QueryUpdate;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<QueryUpdate>> {
        let this = self.get_mut();
        while let Some(Poll::Ready(Some(event))) =
            this.adoption.as_mut().map(|it| it.poll_next_unpin(context))
        {
            this.note(event);
        }
        this.look_at_named(context);
        this.results.wake_on_change(context.waker());
        let mut state = this.handle.lock();
        if state.life.is_closed {
            return Poll::Ready(None);
        }
        // An edit changes the cells as it goes.
        if state.holds.edited_rooms().any(|room| this.results.reads(room)) {
            state.holds.wake_on_change(context.waker());
            return Poll::Pending;
        }
        let count = this.results.count();
        let update = this.results.refresh(&state.replica);
        for name in this.results.needs.keys().filter(|_| state.replica.config.cache_bytes.is_some())
        {
            if let Some(error) = state.replica.room(name).and_then(|it| it.content.view.failure()) {
                this.problems.insert(Some(name.clone()), format!("room {name}: {error}"));
            }
        }
        let untold = mem::take(&mut this.results.untold);
        for name in &untold {
            state.replica.hold_keys(name, &this.results.needs[name]);
        }
        if !untold.is_empty() && state.replica.rooms.has_parts {
            state.publish();
        }
        let was_complete = this.is_complete;
        this.news_of_parts.clear();
        if state.replica.rooms.has_parts {
            this.is_complete = this.results.is_complete(&state.replica);
            for name in this.results.needs.keys() {
                _ = this
                    .news_of_parts
                    .push_mut(state.signals.listen(Topic::Room(name)))
                    .poll_unpin(context);
            }
        }
        let problem = this.problem().map(str::to_owned);
        let is_news = this.told.replace(problem.clone()) != Some(problem)
            || this.is_complete != was_complete
            || update != QueryUpdate { count, ..QueryUpdate::default() };
        if is_news { Poll::Ready(Some(update)) } else { Poll::Pending }
    }
}
