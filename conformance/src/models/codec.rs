//! The specification's fixtures for the JSON and MessagePack codecs themselves.

use std::collections::BTreeSet;
use std::hash::Hasher;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use serde_json::{Value, json};
use syncline_wire::plain::{DeltaOp, Frame, Node, Payload};
use syncline_wire::{Codec, DecodeError};

use super::plain_frames::{facts, variant, write_of};
use crate::codecs::{round_trip, through_every_codec};
use crate::facts::{Object, merged};

/// What the scenarios of a file turned out to cover, for its `assertions` to be held against.
#[derive(Default)]
struct Coverage {
    scenarios: usize,
    seen: BTreeSet<(&'static str, String)>,
}

impl Coverage {
    fn note(&mut self, list: &'static str, item: impl ToString) {
        self.seen.insert((list, item.to_string()));
    }

    /// `labels` are the classifications that the file gives itself, which no run can observe.
    fn check(self, fixture: &mut Object, labels: Value) -> Result<()> {
        fixture.optional::<String>("generator")?;
        let mut assertions: Object = fixture.take("assertions")?;
        for key in assertions.take::<Vec<String>>("prose")? {
            assertions.take::<String>(&key)?;
        }
        for list in self.seen.iter().map(|(list, _)| *list).collect::<BTreeSet<_>>() {
            let seen: BTreeSet<String> = self
                .seen
                .iter()
                .filter(|(of, _)| *of == list)
                .map(|(_, item)| item.clone())
                .collect();
            let listed: BTreeSet<String> = match assertions.optional(list)? {
                None => continue,
                Some(Value::Object(explained)) => {
                    explained.into_iter().map(|(item, _)| item).collect()
                }
                Some(items) => serde_json::from_value(items)?,
            };
            ensure!(
                listed == seen,
                "`{list}` should be {listed:?}, and the scenarios cover {seen:?}"
            );
        }
        assertions.check(merged(
            labels,
            json!({ "scenario_count": self.scenarios, "required_of_binding": "MUST" }),
        ))
    }
}

/// A scenario's exact bytes, and what became of them.
struct Input {
    codec: Codec,
    /// The bytes as any reader without a schema sees them.
    tree: Value,
    decoded: Result<Frame, DecodeError>,
    facts: Value,
}

impl Input {
    fn take(scenario: &mut Object, coverage: &mut Coverage) -> Result<Self> {
        let codec: Codec = scenario.take::<String>("codec")?.parse()?;
        let bytes = Bytes::from(match codec {
            Codec::Json => scenario.take::<String>("wire_json")?.into_bytes(),
            _ => hex::decode(scenario.take::<String>("wire_msgpack_hex")?)?,
        });
        coverage.scenarios += 1;
        coverage.note("codecs", codec);
        let tree = tree(codec, &bytes)?;
        ensure!(
            scenario.take::<String>("variant")? == variant(&tree),
            "the frame is of another variant"
        );
        let mut hash = fnv::FnvHasher::default();
        hash.write(&bytes);
        let facts = json!({ "wire_input_fnv1a64": format!("{:016x}", hash.finish()) });
        Ok(Self { codec, tree, decoded: codec.decode(bytes), facts })
    }

    fn frame(&self) -> Result<Frame> {
        round_trip(self.decoded.clone()?)
    }

    fn reencoded(&self) -> Result<Value> {
        tree(self.codec, &self.codec.encode(&self.frame()?))
    }
}

fn tree(codec: Codec, bytes: &[u8]) -> Result<Value> {
    Ok(if codec == Codec::Json {
        serde_json::from_slice(bytes)?
    } else {
        rmp_serde::from_slice(bytes)?
    })
}

fn field_names(object: &Value) -> Option<BTreeSet<&String>> {
    Some(object.as_object()?.keys().collect())
}

/// Checks a scenario's name for its own input against the input.
fn confirm(scenario: &mut Object, key: &str, actual: &str) -> Result<()> {
    ensure!(scenario.take::<String>(key)? == actual, "`{key}` is really {actual:?}");
    Ok(())
}

pub fn replay_round_trips(fixture: &mut Object) -> Result<()> {
    let codec: Codec = fixture.take::<String>("codec")?.parse()?;
    let (mut coverage, mut is_self_describing) = (Coverage::default(), true);
    fixture.each("scenarios", |scenario| {
        coverage.scenarios += 1;
        let wire: Value = scenario.take("wire")?;
        let source = through_every_codec(&wire)?;
        let encoded = codec.encode(&source);
        let (tree, frame) = (tree(codec, &encoded)?, codec.decode::<Frame>(encoded)?);
        is_self_describing &= tree == wire;
        confirm(scenario, "variant", &variant(&frame))?;
        let body = &tree[variant(&tree)];
        scenario.expect(
            "expect",
            merged(
                facts(&frame),
                json!({
                    "round_trip_equals_source": frame == source,
                    "encoded_envelope_key": variant(&tree),
                    "encoded_body_field_names": field_names(body),
                    "first_node_encoded_field_names": field_names(&body["nodes"][0]),
                    "first_op_encoded_field_names": field_names(&body["ops"][0]),
                    "second_op_encoded_field_names": field_names(&body["ops"][1]),
                }),
            ),
        )
    })?;
    let role = if codec == Codec::Json { "reference" } else { "cross_language_binary_default" };
    let labels = json!({ "codec": codec.to_string(), "role": role, "byte_canonical": codec == Codec::Json, "self_describing": is_self_describing });
    coverage.check(fixture, labels)
}

pub fn replay_node_ids(fixture: &mut Object) -> Result<()> {
    let mut coverage = Coverage::default();
    fixture.each("scenarios", |scenario| {
        let input = Input::take(scenario, &mut coverage)?;
        let Frame::Snapshot(snapshot) = input.frame()? else { bail!("it is not a snapshot") };
        let node = snapshot.nodes.first().context("it has no node")?;
        // Every id decodes exactly here. Others may refuse one that a double cannot hold.
        let outcome = if node.node.get() < 1 << 53 { "exact" } else { "exact_or_reject" };
        coverage.note("outcomes", outcome);
        scenario.expect(
            "expect",
            merged(
                merged(input.facts, node_facts(node)),
                json!({
                    "outcome": outcome,
                    "node_id_decimal": node.node.to_string(),
                    "root_id_decimal": snapshot.roots.first().map(ToString::to_string),
                    "epoch": snapshot.epoch,
                    "node_count": snapshot.nodes.len(),
                }),
            ),
        )
    })?;
    coverage.check(fixture, json!({}))
}

fn node_facts(node: &Node) -> Value {
    json!({ "node": node.node, "type_tag": node.type_tag, "payload": json!(node.state)["Payload"], "decoded_key": node.key })
}

pub fn replay_node_keys(fixture: &mut Object) -> Result<()> {
    let mut coverage = Coverage::default();
    fixture.each("scenarios", |scenario| {
        let input = Input::take(scenario, &mut coverage)?;
        let (field, pointer, epoch, node) = match &input.frame()? {
            Frame::Snapshot(snapshot) => ("snapshot", "/Snapshot/nodes/0/key", snapshot.epoch, snapshot.nodes.first().cloned()),
            Frame::Delta(delta) if let Some(DeltaOp::NodeAdd(node)) = delta.ops.first() => {
                ("node_add", "/Delta/ops/0/NodeAdd/key", delta.epoch, Some(node.clone()))
            }
            _ => bail!("it adds no node"),
        };
        let form = input.tree.pointer(pointer).map_or("omitted", |key| if key.is_null() { "null" } else { "present" });
        for (key, list, actual) in [("field", "fields", field), ("key_form", "key_forms", form)] {
            confirm(scenario, key, actual)?;
            coverage.note(list, actual);
        }
        let observed = json!({ "epoch": epoch, "reencoded_key_field_present": input.reencoded()?.pointer(pointer).is_some() });
        scenario.expect("expect", merged(merged(input.facts, observed), node_facts(&node.context("it has no node")?)))
    })?;
    coverage.check(fixture, json!({}))
}

pub fn replay_blob_backends(fixture: &mut Object) -> Result<()> {
    const BACKEND: &str = "/Delta/ops/0/SlotValue/payload/SharedBlob/backend";
    let mut coverage = Coverage::default();
    fixture.each("scenarios", |scenario| {
        let input = Input::take(scenario, &mut coverage)?;
        let form = match input.tree.pointer(BACKEND) {
            None => "omitted",
            Some(Value::Null) => "null",
            Some(other) => other.as_str().unwrap_or("non_string"),
        };
        let outcome = if input.decoded.is_ok() { "accept" } else { "reject" };
        for (key, list, actual) in [("backend_form", "backend_forms", form), ("outcome", "outcomes", outcome)] {
            confirm(scenario, key, actual)?;
            coverage.note(list, actual);
        }
        let observed = match &input.decoded {
            Ok(Frame::Delta(delta)) if let Some((node, Payload::SharedBlob(blob))) = delta.ops.first().and_then(write_of) => {
                coverage.note("backends", variant(&blob.backend));
                merged(json!(blob), json!({
                    "decoded_backend": blob.backend,
                    "reencoded_backend_field_present": input.reencoded()?.pointer(BACKEND).is_some(),
                    "node": node,
                    "frame_epoch": delta.epoch,
                    "blob_epoch": blob.epoch,
                }))
            }
            Ok(_) => bail!("it has no blob"),
            Err(error) => {
                let message = error.to_string();
                let kind = if message.contains("unknown variant") { "unknown_token" } else { "non_string" };
                coverage.note("rejection_kinds", kind);
                json!({
                    "rejected": true,
                    "rejection_kind": kind,
                    "rejection_is_decode_error": matches!(error, DecodeError::Malformed { .. }),
                    "error_names_token": message.contains(form).then_some(form),
                })
            }
        };
        scenario.expect("expect", merged(input.facts, observed))
    })?;
    coverage.check(fixture, json!({}))
}
