//! A client's watches, which TypeScript empties after each change.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::{Stream, StreamExt};
use serde::Serialize;
use syncline_replica::engine::{Detail, LiveQuery, Room, Update, Updates};
use syncline_replica::{CellValue, Origin};
use syncline_wire::Key;
use wasm_bindgen::JsValue;

use crate::js::to_js;
use crate::patches::{self, ShownPatch};
use crate::query::ShownResults;

/// The watches that have been woken, so that a change costs nothing for the others.
type Due = Arc<Mutex<Vec<u32>>>;

#[derive(Default)]
pub struct Watches {
    all: RefCell<BTreeMap<u32, Watch>>,
    last: Cell<u32>,
    due: Due,
}

struct Watch {
    watched: Watched,
    waker: Waker,
}

enum Watched {
    Cells { room: Room, updates: Updates, only: Option<String> },
    Query(Box<LiveQuery>),
}

#[derive(Serialize)]
#[serde(untagged)]
enum Shown {
    Cell(ShownUpdate),
    Results(ShownResults),
}

struct Alarm(u32, Due);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap_or_else(PoisonError::into_inner).push(self.0);
    }
}

#[derive(Serialize)]
struct ShownUpdate {
    r#type: &'static str,
    key: Key,
    origin: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    value: Option<CellValue>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    bytes: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    patches: Option<Vec<ShownPatch>>,
}

impl Watches {
    /// With `is_exact`, the prefix is a whole key.
    pub fn add(
        &self,
        room: &Room,
        prefix: String,
        is_exact: bool,
        detail: Detail,
        has_initial: bool,
    ) -> u32 {
        let mut updates = room.updates(&prefix, detail);
        if !has_initial {
            drain(&mut updates, Waker::noop()).for_each(drop);
        }
        self.insert(Watched::Cells {
            room: room.clone(),
            updates,
            only: is_exact.then_some(prefix),
        })
    }

    pub fn add_query(&self, query: LiveQuery) -> u32 {
        self.insert(Watched::Query(Box::new(query)))
    }

    /// Asks something of a query, unless it has ended.
    pub fn of_query<T: Default>(&self, id: u32, ask: impl FnOnce(&LiveQuery) -> T) -> T {
        match self.all.borrow().get(&id) {
            Some(Watch { watched: Watched::Query(query), .. }) => ask(query),
            _ => T::default(),
        }
    }

    fn insert(&self, watched: Watched) -> u32 {
        let id = self.last.get() + 1;
        self.last.set(id);
        let waker = Waker::from(Arc::new(Alarm(id, Arc::clone(&self.due))));
        waker.wake_by_ref();
        self.all.borrow_mut().insert(id, Watch { watched, waker });
        id
    }

    pub fn remove(&self, id: u32) {
        self.all.borrow_mut().remove(&id);
    }

    /// Pairs of a watch and its updates, or `undefined` if there are none.
    pub fn take(&self) -> JsValue {
        let due = std::mem::take(&mut *self.due.lock().unwrap_or_else(PoisonError::into_inner));
        let mut all = self.all.borrow_mut();
        let updates = due.into_iter().filter_map(|id| {
            let Watch { watched, waker } = all.get_mut(&id)?;
            let shown: Vec<_> = match watched {
                Watched::Cells { room, updates, only } => drain(updates, waker)
                    .filter_map(|update| shown(update, room, only.as_deref()))
                    .map(Shown::Cell)
                    .collect(),
                Watched::Query(query) => {
                    drain(&mut **query, waker).map(|update| Shown::Results(update.into())).collect()
                }
            };
            Some((id, shown)).filter(|(_, updates)| !updates.is_empty())
        });
        let updates = Vec::from_iter(updates);
        if updates.is_empty() { JsValue::UNDEFINED } else { to_js(&updates) }
    }
}

fn drain<S: Stream + Unpin>(updates: &mut S, waker: &Waker) -> impl Iterator<Item = S::Item> {
    std::iter::from_fn(|| match updates.poll_next_unpin(&mut Context::from_waker(waker)) {
        Poll::Ready(update) => update,
        Poll::Pending => None,
    })
}

fn shown(update: Update, room: &Room, only: Option<&str>) -> Option<ShownUpdate> {
    let (key, origin, value, patches) = match update {
        Update::Set { key, value, origin, .. } => (key, origin, Some(value), None),
        Update::Deleted { key, origin, .. } => (key, origin, None, None),
        Update::Patched { key, patches, origin, .. } => {
            let patches: Option<_> = patches.into_iter().map(patches::shown).collect();
            let value =
                patches.is_none().then(|| room.read(|room| room.get(key.as_str()))).flatten();
            (key, origin, value, patches)
        }
        _ => return None,
    };
    let r#type = match (&value, &patches) {
        (Some(_), _) => "set",
        (_, Some(_)) => "patch",
        _ => "delete",
    };
    let origin = match origin {
        Origin::Initial => "initial",
        Origin::Local => "local",
        Origin::Rollback => "rollback",
        Origin::Unsynced => "unsynced",
        _ => "remote",
    };
    let bytes = matches!(value, Some(CellValue::Bytes(_)));
    only.is_none_or(|only| only == key.as_str()).then_some(ShownUpdate {
        r#type,
        key,
        origin,
        value,
        bytes,
        patches,
    })
}
