//! What can be said of a plain frame, and the models that only ask that.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_reliable_sync::{Action, Coordinator};
use syncline_wire::plain::{
    Access, Arena, CrdtSync, Delta, DeltaOp, Frame, NodeState, Payload, Permissions, Snapshot,
    Subject,
};
use syncline_wire::{Codec, Epoch, NodeId, PeerId};

use crate::codecs::through_every_codec;
use crate::facts::{Object, merged};

/// The type tags that the specification's agent-doc schema defines, less their common prefix.
const AGENT_DOC_TAGS: [&str; 8] = [
    "document.baseline",
    "queue",
    "queue.head",
    "closeout.cycle",
    "transport.patch",
    "supervisor.owner",
    "route",
    "proof.marker",
];

/// One frame in `wire`, and `assertions` about it.
pub fn replay_one(fixture: &mut Object, kind: &str) -> Result<()> {
    fixture.optional::<String>("schema_version")?;
    let wire: Value = fixture.take("wire")?;
    let frame = through_every_codec(&wire)?;
    ensure!(json!(frame) == wire, "it is written as {}", json!(frame));
    ensure!(variant(&frame) == kind, "it is not a {kind}");
    fixture.expect("assertions", facts(&frame))
}

/// Frames whose encodings are pinned byte for byte.
pub fn replay_encodings(fixture: &mut Object) -> Result<()> {
    fixture.each("frames", |case| {
        let frame = through_every_codec(&case.take("wire")?)?;
        let json = Codec::Json.encode(&frame);
        let [msgpack, protobuf] =
            [Codec::MessagePack.encode(&frame), Codec::Protobuf.encode(&frame)].map(hex::encode);
        case.expect(
            "expect",
            json!({ "json": str::from_utf8(&json)?, "msgpack": msgpack, "protobuf": protobuf }),
        )
    })
}

/// Frames with `assertions` of their own. An empty frontier may be written either way.
pub fn replay_list(fixture: &mut Object) -> Result<()> {
    fixture.each("frames", |case| {
        case.take::<String>("label")?;
        let frame = through_every_codec(&case.take("wire")?)?;
        case.expect("assertions", facts(&frame))
    })
}

pub fn replay_permissions(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let (peer, mut permissions) = (PeerId::new(1), Permissions::default());
        for (name, access) in [
            ("read", Access::Read),
            ("write", Access::Write),
            ("trigger_effect", Access::TriggerEffect),
        ] {
            for subject in scenario.optional::<Vec<Value>>(name)?.unwrap_or_default() {
                let subject = match subject.as_str() {
                    Some(key) => Subject::Key(key.parse()?),
                    None => Subject::Node(serde_json::from_value(subject)?),
                };
                permissions.allow(peer, access, subject);
            }
        }
        let frame = through_every_codec(&scenario.take("frame")?)?;
        scenario.expect(
            "expect",
            json!({
                "may_trigger_node_1": permissions.check(peer, Access::TriggerEffect, NodeId::new(1)).is_ok(),
                "may_write": permissions.check_writes(peer, &frame).is_ok(),
                "filtered": permissions.filter(peer, frame),
            }),
        )
    })
}

pub fn replay_arena(fixture: &mut Object) -> Result<()> {
    let mut input: Object = fixture.take("input")?;
    let capacity: usize = input.take("capacity")?;
    ensure!(capacity <= 1 << 30, "the capacity is over a gigabyte");
    let mut arena = Arena::new(vec![0; capacity]);
    let blob = arena.write(input.take("epoch")?, &input.take::<Vec<u8>>("payload")?)?;
    input.finish()?;
    let header = &arena.region()[..Arena::<Vec<u8>>::HEADER_BYTES];
    let facts = json!({
        "capacity": arena.region().len(),
        "epoch": blob.epoch,
        "header_len": u16::from_le_bytes([header[6], header[7]]),
        "magic": header[..4].iter().rev().map(|byte| char::from(*byte)).collect::<String>(),
        "payload_len": blob.len,
        "descriptor": blob,
        "header_bytes": header,
        "payload_region": arena.read(&blob)?,
    });
    fixture.expect("assertions", facts.clone())?;
    fixture.expect("expected", facts)
}

/// The tag of an enum's value.
pub fn variant(value: &impl serde::Serialize) -> String {
    match json!(value) {
        Value::Object(tagged) => tagged.keys().next().cloned().unwrap_or_default(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

pub fn facts(frame: &Frame) -> Value {
    match frame {
        Frame::Snapshot(snapshot) => snapshot_facts(snapshot),
        Frame::Delta(delta) => delta_facts(delta),
        Frame::CrdtSync(sync) => crdt_facts(sync),
        _ => json!({}),
    }
}

fn snapshot_facts(snapshot: &Snapshot) -> Value {
    let first = snapshot.nodes.first();
    let opaque = snapshot.nodes.iter().find(|node| node.state == NodeState::Opaque);
    let state = json!(first.map(|node| &node.state));
    let tags: Vec<&str> = snapshot.nodes.iter().map(|node| node.type_tag.as_str()).collect();
    let payloads = snapshot.nodes.iter().filter_map(|node| match &node.state {
        NodeState::Payload(bytes) => Some(&bytes[..]),
        _ => None,
    });
    let (cycle_phase, queue_head_phase) = agent_doc_phases(payloads);
    json!({
        "epoch": snapshot.epoch,
        "node_count": snapshot.nodes.len(),
        "edge_count": snapshot.edges.len(),
        "root_count": snapshot.roots.len(),
        "roots": snapshot.roots,
        "first_edge": snapshot.edges.first().map(|edge| [edge.dependent, edge.dependency]),
        "first_node_type_tag": tags.first(),
        "first_node_state_kind": first.map(|node| variant(&node.state)),
        "first_node_payload": state["Payload"],
        "blob_offset": state["SharedBlob"]["offset"],
        "blob_len": state["SharedBlob"]["len"],
        "blob_epoch": state["SharedBlob"]["epoch"],
        "has_opaque_node": opaque.is_some(),
        "opaque_node_id": opaque.map(|node| node.node),
        "opaque_node_state_tag": opaque.map(|node| variant(&node.state)),
        "type_tags": tags,
        "all_type_tags_in_vocabulary": are_agent_doc_tags(&tags),
        "cycle_phase": cycle_phase,
        "queue_head_phase": queue_head_phase,
    })
}

/// The node and the value of an op that writes one.
pub fn write_of(op: &DeltaOp) -> Option<(NodeId, &Payload)> {
    match op {
        DeltaOp::CellSet { node, payload } | DeltaOp::SlotValue { node, payload } => {
            Some((*node, payload))
        }
        _ => None,
    }
}

fn delta_facts(delta: &Delta) -> Value {
    let variants: Vec<String> = delta.ops.iter().map(variant).collect();
    let distinct: BTreeSet<&str> = variants.iter().map(String::as_str).collect();
    let graph_ops =
        ["CellSet", "SlotValue", "Invalidate", "NodeAdd", "NodeRemove", "EdgeAdd", "EdgeRemove"];
    let payload = delta.ops.first().and_then(write_of).map(|(_, payload)| payload);
    let added = delta.ops.iter().filter_map(|op| match op {
        DeltaOp::NodeAdd(node) => Some(node.type_tag.as_str()),
        _ => None,
    });
    let added: Vec<&str> = added.collect();
    let payloads = delta.ops.iter().filter_map(|op| match write_of(op)? {
        (_, Payload::Inline(bytes)) => Some(&bytes[..]),
        _ => None,
    });
    let (cycle_phase, queue_head_phase) = agent_doc_phases(payloads);
    let after_10 = Coordinator::new(Epoch::new(10)).delta(delta.base_epoch, delta.epoch);
    let blob_facts = match payload {
        Some(Payload::SharedBlob(blob)) => json!({ "first_op_payload_backend": blob.backend }),
        _ => json!({}),
    };
    merged(
        blob_facts,
        json!({
            "base_epoch": delta.base_epoch,
            "epoch": delta.epoch,
            "is_sequential": delta.base_epoch.checked_add(1) == Some(delta.epoch),
            "resync_after_epoch_10": matches!(after_10, Action::RequestSnapshot { .. }),
            "op_count": delta.ops.len(),
            "op_variants": variants,
            "has_all_op_variants": graph_ops.iter().all(|op| distinct.contains(op)),
            "first_op_kind": variants.first(),
            "first_op_payload_kind": payload.map(variant),
            "first_op_payload": json!(payload)["Inline"],
            "node_add_type_tag": added.first(),
            "added_type_tags": added,
            "all_type_tags_in_vocabulary": are_agent_doc_tags(&added),
            "cycle_phase_after": cycle_phase,
            "queue_head_phase_after": queue_head_phase,
        }),
    )
}

fn crdt_facts(sync: &CrdtSync) -> Value {
    let (entry, first, second) = (sync.frontier.first(), sync.ops.first(), sync.ops.get(1));
    json!({
        "frontier_len": sync.frontier.len(),
        "frontier_first_peer": entry.map(|(peer, _)| peer),
        "frontier_first_stamp_wall_time": entry.map(|(_, stamp)| stamp.wall_time),
        "op_count": sync.ops.len(),
        "frontier_omitted": json!(sync).get("frontier").is_none(),
        "has_keyed_op": sync.ops.iter().any(|op| op.key.is_some()),
        "has_keyless_op": sync.ops.iter().any(|op| op.key.is_none()),
        "first_op_node": first.map(|op| op.node),
        "first_op_key_absent": first.map(|op| op.key.is_none()),
        "second_op_node": second.map(|op| op.node),
        "second_op_key": second.map(|op| &op.key),
        "second_op_stamp_peer": second.map(|op| op.stamp.peer),
    })
}

fn are_agent_doc_tags(tags: &[&str]) -> bool {
    tags.iter().all(|tag| {
        tag.strip_prefix("agent_doc.").is_some_and(|name| AGENT_DOC_TAGS.contains(&name))
    })
}

/// The last phases of a cycle and of a queue's head. A delta has no type tags for the nodes that it
/// writes, so each is known by the id in its JSON.
fn agent_doc_phases<'a>(payloads: impl Iterator<Item = &'a [u8]>) -> (Value, Value) {
    let states: Vec<Value> =
        payloads.filter_map(|bytes| serde_json::from_slice(bytes).ok()).collect();
    let phase =
        |id| json!(states.iter().rev().find_map(|state| state.get(id).and(state.get("phase"))));
    (phase("cycle_id"), phase("backlog_id"))
}
