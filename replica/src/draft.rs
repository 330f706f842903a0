//! Work that is not in the queue, and what the app asked for in it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use syncline_wire::native::{
    Blob, Call, Change, Condition, CrdtKind, Json, Lease, Once, Op, Reason, ReasonCode, Save,
    SaveId,
};
use syncline_wire::{IdempotencyKey, Key, MutatorName};

use crate::cell::{Live, LiveDelta, attachments};
use crate::link::digest;
use crate::queued::QueuedSave;
use crate::{Edit, Ticket};

/// A save as the app expressed it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub(crate) edits: Vec<Edit>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) call: Option<Call>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) idempotency_key: Option<IdempotencyKey>,
    /// Those of one cell are alternatives, the best first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) deltas: Vec<MadeDelta>,
}

/// The edits of one cell, in the form that names its characters, items or nodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct MadeDelta {
    pub(crate) key: Key,
    kind: CrdtKind,
    base64: String,
}

impl MadeDelta {
    /// `None` where the edits say as much.
    pub(crate) fn of(change: &Change) -> Option<Self> {
        let has_parts = matches!(change.op, Op::Edit { kind, .. } if Live::has_parts(kind));
        has_parts.then(|| Self::of_any(change))?
    }

    pub(crate) fn of_any(Change { key, op, .. }: &Change) -> Option<Self> {
        let Op::Edit { kind, delta } = op else { return None };
        Some(Self { key: key.clone(), kind: *kind, base64: STANDARD.encode(delta) })
    }

    /// Another delta of the same cell.
    pub(crate) fn holding(&self, delta: &LiveDelta) -> Self {
        Self { key: self.key.clone(), kind: self.kind, base64: STANDARD.encode(delta.encode()) }
    }

    pub(crate) fn decode(&self) -> Option<LiveDelta> {
        LiveDelta::decode(self.kind, &STANDARD.decode(&self.base64).ok()?).ok()
    }
}

/// Names a save's work as the app expressed it. The lease that it is made under and its message are no part of that.
pub(crate) fn once(key: IdempotencyKey, save: &Save, edits: &[Edit]) -> Once {
    let is_work = |key: &Key| {
        ![Lease::PREFIX, Condition::MESSAGE_PREFIX]
            .iter()
            .any(|prefix| key.as_str().starts_with(prefix))
    };
    let body = match &save.call {
        Some(call) => serde_json::to_vec(&(
            call,
            Vec::from_iter(save.conditions.iter().filter(|it| is_work(it.key()))),
        )),
        None => serde_json::to_vec(&Vec::from_iter(
            edits.iter().filter(|it| !matches!(it, Edit::Expect { key, .. } if !is_work(key))),
        )),
    };
    Once {
        key,
        body: digest(blake3::hash(&body.expect("edits have only string keys"))),
        replay_only: false,
    }
}

/// A save's first edit carries its message, if it has one.
pub(crate) fn without_message(edits: &[Edit]) -> &[Edit] {
    match edits {
        [Edit::Expect { key, .. }, rest @ ..]
            if key.as_str().starts_with(Condition::MESSAGE_PREFIX) =>
        {
            rest
        }
        _ => edits,
    }
}

impl Intent {
    fn of(QueuedSave { save, edits, notes, .. }: &QueuedSave) -> Self {
        let first_made = notes.iter().flat_map(|notes| notes.first_made.iter().cloned());
        Self {
            edits: edits.clone(),
            call: save.call.as_deref().cloned(),
            idempotency_key: save.once.as_ref().map(|once| once.key.clone()),
            deltas: first_made.chain(save.changes.iter().filter_map(MadeDelta::of)).collect(),
        }
    }

    fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("edits have only string keys")
    }
}

/// A save that was handed back, or work that the app has kept for later. It is not shown in the
/// room, and stays on the local disk until it is retried or discarded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft {
    pub(crate) id: Ticket,
    /// `None` if it was never a save.
    pub(crate) save: Option<SaveId>,
    reason: Reason,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    depends_on: Option<Ticket>,
    intent: Arc<Intent>,
    /// The bytes of the intent.
    pub(crate) size: usize,
}

impl Draft {
    pub(crate) fn returned(
        queued: &QueuedSave,
        reason: Reason,
        depends_on: Option<Ticket>,
    ) -> Self {
        let intent = Intent::of(queued);
        let (id, save, size) = (queued.ticket, Some(queued.save.id), intent.encode().len());
        Self { id, save, reason, depends_on, intent: Arc::new(intent), size }
    }

    pub(crate) fn kept(unsent: &QueuedSave) -> Self {
        let reason = Reason::new(ReasonCode::Kept, "it has not been submitted");
        Self { save: None, ..Self::returned(unsent, reason, None) }
    }

    /// The same work under another ticket, since it could not become a save.
    pub(crate) fn unmade(&self, id: Ticket, reason: Reason) -> Self {
        Self { id, save: None, reason, depends_on: None, ..self.clone() }
    }

    pub(crate) fn with_deltas(&self, deltas: Vec<MadeDelta>) -> Self {
        Self { intent: Arc::new(Intent { deltas, ..Intent::clone(&self.intent) }), ..self.clone() }
    }

    pub(crate) fn deltas(&self) -> &[MadeDelta] {
        &self.intent.deltas
    }

    /// Names it within its room.
    pub fn id(&self) -> Ticket {
        self.id
    }

    /// Why it came back, or that it was kept.
    pub fn reason(&self) -> &Reason {
        &self.reason
    }

    /// The save without which it made no sense, if that is why it came back. Retry that one's draft first.
    pub fn depends_on(&self) -> Option<Ticket> {
        self.depends_on
    }

    /// What the app asked for. With a call, these are its prediction and conditions. Their positions are
    /// those of that moment, whereas a retry finds the same characters and items wherever they now are.
    pub fn edits(&self) -> &[Edit] {
        without_message(&self.intent.edits)
    }

    /// The [message](crate::Terms::message) of its save.
    pub fn message(&self) -> Option<String> {
        match self.intent.edits.first()? {
            Edit::Expect { key, .. } => Condition::message_in(key),
            _ => None,
        }
    }

    /// Its edits, after the condition that carries its message.
    pub(crate) fn staged(&self) -> &[Edit] {
        &self.intent.edits
    }

    /// In JSON, a blob cell's name is a string too.
    pub(crate) fn blobs(&self) -> Vec<Blob> {
        attachments::in_bytes(&self.intent.encode()).collect()
    }

    /// The mutator that it calls, and the arguments.
    pub fn call(&self) -> Option<(&MutatorName, &Json)> {
        let call = self.intent.call.as_ref()?;
        Some((&call.mutator, call.arguments.as_ref()?))
    }

    /// Its idempotency key.
    pub fn idempotency_key(&self) -> Option<&IdempotencyKey> {
        self.intent.idempotency_key.as_ref()
    }
}
