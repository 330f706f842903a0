//! A room as a plain lazily-ipc graph: one root node for each cell, holding its current value.
//!
//! A feed keeps the cells as it last sent them and as they are now. The two share all that has not
//! changed, so comparing them costs as much as the changes, and a slow peer gets one delta that
//! spans many epochs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use syncline_wire::native::{Cell, Content, Prefixes, Value};
use syncline_wire::plain::{Delta, DeltaOp, Frame, Node, NodeState, Payload, Snapshot};
use syncline_wire::{Codec, Epoch, Handshake, Key, NodeId, PeerId, RoomName, Session, feature};
use web_time::Instant;

use crate::cell::{CellMap, Held, Visible};
use crate::store::StorageError;
use crate::{Limits, LinkError};

/// After this many unanswered snapshots, a peer is taken for one that does not acknowledge.
const MAX_REMINDERS: u32 = 3;

/// What a plain link is for. It comes from outside the link, such as from a WebSocket's URL.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PlainTerms {
    /// The room to mirror. Its name is also the handshake's `session_id`.
    pub room: RoomName,
    /// The codec of every frame. Default: JSON.
    pub codec: Codec,
    /// Whether the link opens with handshakes. Some peers fail on one. Default: `true`.
    pub has_handshake: bool,
}

impl PlainTerms {
    /// The default terms for a room.
    pub fn new(room: RoomName) -> Self {
        Self { room, codec: Codec::Json, has_handshake: true }
    }

    fn offer(&self, limits: &Limits) -> Handshake {
        Handshake::new(PeerId::new(0), self.room.as_str(), self.codec)
            .with_feature(feature::JSON_BASE64)
            .with_max_frame_bytes(limits.frame_bytes)
    }

    pub(crate) fn handshake(&self, limits: &Limits) -> Option<Handshake> {
        self.has_handshake.then(|| self.offer(limits))
    }

    pub(crate) fn negotiate(&self, theirs: &[u8], limits: &Limits) -> Result<Session, LinkError> {
        Ok(self.offer(limits).negotiate(&Handshake::decode(theirs)?)?)
    }
}

#[derive(Debug)]
pub(crate) struct PlainFeed {
    pub(crate) terms: PlainTerms,
    pub(crate) readable: Prefixes,
    latest: Option<(Epoch, CellMap)>,
    /// `None` when the peer needs a snapshot.
    sent: Option<(Epoch, CellMap)>,
    /// Used by one update at a time, while that is encoded.
    nodes: Arc<Mutex<Nodes>>,
    /// `None` for a peer that has never acknowledged, from which no acknowledgement is expected.
    acknowledged: Option<Epoch>,
    unacknowledged_since: Option<Instant>,
    /// The snapshots sent since its last acknowledgement, each of which doubles the wait.
    reminders: u32,
}

/// The cells as the peer has them, if it does, and as it is to get them.
#[derive(Debug)]
pub(crate) struct PlainUpdate {
    old: Option<(Epoch, CellMap)>,
    new: (Epoch, CellMap),
    readable: Prefixes,
    nodes: Arc<Mutex<Nodes>>,
}

/// The node that stands for each key.
#[derive(Debug, Default)]
struct Nodes {
    ids: HashMap<Key, NodeId>,
    made: u64,
}

impl PlainFeed {
    pub(crate) fn new(terms: PlainTerms) -> Self {
        Self {
            terms,
            readable: Prefixes::ALL,
            latest: None,
            sent: None,
            nodes: Arc::default(),
            acknowledged: None,
            unacknowledged_since: None,
            reminders: 0,
        }
    }

    /// Returns whether the cells that it may read are loaded. If not, it waits for that.
    pub(crate) fn update(&mut self, epoch: Epoch, cells: &CellMap) -> bool {
        let is_loaded = cells.has_part(&self.readable, self.latest.as_ref().map(|(_, it)| it));
        if is_loaded {
            self.latest = Some((epoch, cells.clone()));
        }
        is_loaded
    }

    /// Under other rights it starts over.
    pub(crate) fn set_readable(&mut self, readable: Prefixes) {
        if self.readable != readable {
            (self.sent, self.latest, self.readable) = (None, None, readable);
        }
    }

    pub(crate) fn sent_epoch(&self) -> Option<Epoch> {
        self.sent.as_ref().map(|(epoch, _)| *epoch)
    }

    pub(crate) fn receive(&mut self, frame: Frame) -> Result<(), LinkError> {
        match frame {
            Frame::ResyncRequest(_) => self.sent = None,
            Frame::OutboxAck(ack) => {
                let through = Some(ack.through_epoch);
                if self.acknowledged < through && through <= self.sent_epoch() {
                    (self.acknowledged, self.unacknowledged_since, self.reminders) =
                        (through, None, 0);
                }
            }
            _ => return Err(LinkError::ReadOnly),
        }
        Ok(())
    }

    /// Starts over if the peer has stopped acknowledging, since no later delta may come to show it
    /// the gap. Returns whether it did.
    pub(crate) fn handle_timeout(&mut self, now: Instant, patience: Duration) -> bool {
        let is_waiting = self.reminders < MAX_REMINDERS
            && self.acknowledged.is_some()
            && self.acknowledged < self.sent_epoch();
        self.unacknowledged_since = is_waiting.then(|| self.unacknowledged_since.unwrap_or(now));
        let is_overdue = self
            .unacknowledged_since
            .take_if(|since| *since + patience * (1 << self.reminders) <= now)
            .is_some();
        if is_overdue {
            self.sent = None;
            self.reminders += 1;
        }
        is_overdue
    }

    pub(crate) fn next_update(&mut self) -> Option<PlainUpdate> {
        let new = self.latest.clone().filter(|(epoch, _)| Some(*epoch) != self.sent_epoch())?;
        Some(PlainUpdate {
            old: self.sent.replace(new.clone()),
            new,
            readable: self.readable.clone(),
            nodes: Arc::clone(&self.nodes),
        })
    }
}

impl PlainUpdate {
    pub(crate) fn into_frame(self) -> Result<Frame, LinkError> {
        let mut nodes = self.nodes.lock().unwrap_or_else(PoisonError::into_inner);
        let (epoch, cells) = self.new;
        Ok(match self.old {
            None => Frame::Snapshot(nodes.snapshot(epoch, &cells, &self.readable)?),
            Some((base_epoch, old)) => Frame::Delta(Delta {
                base_epoch,
                epoch,
                ops: nodes.ops(&old, &cells, &self.readable)?,
            }),
        })
    }
}

impl Nodes {
    fn snapshot(
        &mut self,
        epoch: Epoch,
        cells: &CellMap,
        keys: &Prefixes,
    ) -> Result<Snapshot, LinkError> {
        self.ids.retain(|key, _| keys.covers(key.as_str()) && cells.get(key.as_str()).is_some());
        let nodes = cells
            .within(keys)
            .map(|held| self.node(&held.shared()))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(Snapshot {
            epoch,
            roots: nodes.iter().map(|node| node.node).collect(),
            nodes,
            edges: Vec::new(),
        })
    }

    fn ops(
        &mut self,
        old: &CellMap,
        new: &CellMap,
        keys: &Prefixes,
    ) -> Result<Vec<DeltaOp>, LinkError> {
        let mut ops = Vec::new();
        for (old, new) in old.diff(new) {
            if old.or(new).is_none_or(|held| !keys.covers(held.key.as_str())) {
                continue;
            }
            let [old, new] = [old, new].map(|held| held.map(Held::shared));
            match (old, new) {
                (Some(old), Some(new)) if type_tag(&old) == type_tag(&new) => {
                    let payload = Payload::Inline(payload(&new)?);
                    ops.push(DeltaOp::CellSet { node: self.id(&new.key), payload });
                }
                (gone, added) => {
                    let gone = gone.and_then(|cell| self.ids.remove(&cell.key));
                    ops.extend(gone.map(|node| DeltaOp::NodeRemove { node }));
                    let added = added.map(|cell| self.node(&cell)).transpose()?;
                    ops.extend(added.map(DeltaOp::NodeAdd));
                }
            }
        }
        Ok(ops)
    }

    fn id(&mut self, key: &Key) -> NodeId {
        *self.ids.entry(key.clone()).or_insert_with(|| {
            self.made += 1;
            NodeId::new(self.made)
        })
    }

    fn node(&mut self, cell: &Cell) -> Result<Node, LinkError> {
        Ok(Node {
            node: self.id(&cell.key),
            type_tag: type_tag(cell),
            state: NodeState::Payload(payload(cell)?),
            key: Some(cell.key.clone()),
        })
    }
}

fn type_tag(cell: &Cell) -> String {
    match &cell.content {
        Content::Value(Value::Json(_)) => "syncline.json".into(),
        Content::Value(Value::Bytes(_)) => "syncline.bytes".into(),
        Content::Value(Value::Blob(_)) => "syncline.blob".into(),
        Content::Crdt { kind, .. } => format!("syncline.{kind}"),
    }
}

/// Bytes as they are, and every other cell as its JSON.
fn payload(cell: &Cell) -> Result<Bytes, LinkError> {
    Ok(match &cell.content {
        Content::Value(Value::Bytes(bytes)) => bytes.clone(),
        Content::Value(Value::Json(json)) => json.to_string().into(),
        crdt => {
            let damaged = |error| {
                LinkError::Unavailable(StorageError::damaged_cell(&cell.key, error).to_string())
            };
            Visible::value_of(crdt).map_err(damaged)?.to_string().into()
        }
    })
}
