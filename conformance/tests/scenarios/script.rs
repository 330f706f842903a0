//! Short ways to say what the scenarios do.

use std::time::Duration;

use serde_json::{Value, json};
use syncline_conformance::World;
use syncline_replica::{Answer, Edit, EditError, Event, Limits, Terms, Ticket};
use syncline_wire::native::{Json, ReasonCode, RoomFrame};

pub const DAY: Duration = Duration::from_secs(24 * 3600);

pub fn world() -> World {
    World::new(Limits::default(), 0)
}

/// A world whose log holds a few saves, and whose pages hold a few cells.
pub fn cramped_world() -> World {
    let mut limits = Limits::default();
    (limits.log_bytes, limits.batch_bytes) = (3000, 300);
    World::new(limits, 0)
}

pub fn edit(json: impl ToString) -> Edit {
    serde_json::from_str(&json.to_string()).unwrap()
}

pub fn put(key: &str, value: impl Into<Value>) -> Edit {
    edit(json!({"op": "put", "key": key, "value": value.into()}))
}

pub fn at_revision(key: &str, revision: u64) -> Edit {
    edit(json!({"op": "expect", "key": key, "if_revision": revision}))
}

pub fn absent(key: &str) -> Edit {
    edit(json!({"op": "expect", "key": key, "if_absent": true}))
}

pub fn delete(key: &str) -> Edit {
    edit(json!({"op": "delete", "key": key}))
}

pub fn add(key: &str, amount: i64) -> Edit {
    edit(json!({"op": "add", "key": key, "amount": amount}))
}

pub fn assign(key: &str, value: &str) -> Edit {
    edit(json!({"op": "assign", "key": key, "value": value}))
}

pub fn insert(key: &str, pos: usize, text: &str) -> Edit {
    edit(json!({"op": "splice", "key": key, "pos": pos, "text": text}))
}

pub fn erase(key: &str, pos: usize) -> Edit {
    edit(json!({"op": "splice", "key": key, "pos": pos, "delete": 1}))
}

/// An edit of the sequence `list`.
pub fn list(op: &str, mut fields: Value) -> Edit {
    (fields["op"], fields["key"]) = (format!("sequence_{op}").into(), "list".into());
    edit(fields)
}

/// A condition that no hub finds to hold.
pub fn doomed() -> Edit {
    at_revision("nothing", 1)
}

pub fn keyed(key: &str) -> Terms {
    let mut terms = Terms::default();
    terms.idempotency_key = Some(key.parse().unwrap());
    terms
}

pub fn calling(mutator: &str, arguments: impl Into<Value>) -> Terms {
    let mut terms = Terms::default();
    terms.call = Some((mutator.parse().unwrap(), Json::new(&arguments.into()).unwrap()));
    terms
}

pub trait Script {
    /// Makes one save offline.
    fn write<const N: usize>(&mut self, name: &str, edits: [Edit; N]) -> Ticket;
    /// Makes one save, and syncs.
    fn publish<const N: usize>(&mut self, name: &str, edits: [Edit; N]);
    fn sync(&mut self, name: &str);
    /// Connects, and returns every frame about the room until the link is quiet.
    fn frames(&mut self, name: &str) -> Vec<RoomFrame>;
    fn cells(&mut self, name: &str) -> Value;
    fn drafts(&mut self, name: &str) -> Vec<ReasonCode>;
    fn answers(&mut self, name: &str) -> Vec<Answer>;
    /// Retries a draft offline.
    fn retry(&mut self, name: &str, draft: Ticket) -> Result<Ticket, EditError>;
}

impl Script for World {
    fn write<const N: usize>(&mut self, name: &str, edits: [Edit; N]) -> Ticket {
        self.save(name, edits.into()).unwrap()
    }

    fn publish<const N: usize>(&mut self, name: &str, edits: [Edit; N]) {
        self.write(name, edits);
        self.sync(name);
    }

    #[track_caller]
    fn sync(&mut self, name: &str) {
        self.visit(name, None).unwrap();
    }

    fn frames(&mut self, name: &str) -> Vec<RoomFrame> {
        self.connect(name);
        std::iter::from_fn(|| self.step(name)).flatten().collect()
    }

    fn cells(&mut self, name: &str) -> Value {
        self.room(name).scan("").map(|(key, value)| (key.to_string(), json!(value))).collect()
    }

    fn retry(&mut self, name: &str, draft: Ticket) -> Result<Ticket, EditError> {
        let (replica, room) = self.replica(name);
        replica.retry_draft(&room, draft).inspect(|_| self.store(name))
    }

    fn drafts(&mut self, name: &str) -> Vec<ReasonCode> {
        self.room(name).drafts().map(|draft| draft.reason().code).collect()
    }

    fn answers(&mut self, name: &str) -> Vec<Answer> {
        let answers =
            |event| if let Event::Answered { answers, .. } = event { answers } else { Vec::new() };
        self.events(name).into_iter().flat_map(answers).collect()
    }
}
