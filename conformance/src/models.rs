//! One replay for each `model` that a fixture can name.

mod codec;
mod collections;
mod commands;
mod deltas;
mod handshake;
mod native_frames;
mod plain_frames;
mod plane;
mod reactive;
mod reliable_sync;
mod replicas;
mod room;
mod signaling;
mod text;
mod tree;

use anyhow::{Result, bail, ensure};

use crate::facts::Object;

/// What became of one fixture.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Every expectation that applies to Syncline was checked, and held.
    Passed {
        /// The parts that do not apply, each with the reason.
        skipped_parts: Vec<String>,
    },
    /// An expectation did not hold or was not understood.
    Failed(String),
}

pub fn replay(json: &str) -> Result<Verdict> {
    let mut fixture: Object = serde_json::from_str(json)?;
    let version = fixture.optional::<u64>("protocol_version")?.unwrap_or(1);
    ensure!(version == 1, "unknown protocol version {version}");
    let kind: String = fixture.take("kind")?;
    let model = fixture.optional("model")?.unwrap_or_else(|| kind.clone());
    let mut skipped_parts = Vec::new();
    match model.as_str() {
        "Handshake" => handshake::replay(&mut fixture)?,
        "NativeFrames" => native_frames::replay(&mut fixture)?,
        "TextCrdt" => text::replay(&mut fixture)?,
        "TextDeltas" => deltas::replay_text(&mut fixture)?,
        "CounterDeltas" => deltas::replay_counter(&mut fixture)?,

        "Snapshot" | "Delta" => plain_frames::replay_one(&mut fixture, &model)?,
        "PlainFrames" => plain_frames::replay_encodings(&mut fixture)?,
        "Permissions" => plain_frames::replay_permissions(&mut fixture)?,
        "Arena" => plain_frames::replay_arena(&mut fixture)?,
        "CapabilityHandshake" => handshake::replay_pairs(&mut fixture)?,
        "FrameCodecRoundTrip" => codec::replay_round_trips(&mut fixture)?,
        "NodeIdExactRange" => codec::replay_node_ids(&mut fixture)?,
        "NodeKeyNullLeniency" => codec::replay_node_keys(&mut fixture)?,
        "BlobBackendDiscriminator" => codec::replay_blob_backends(&mut fixture)?,
        "CausalReceipt" => commands::replay_receipts(&mut fixture)?,
        "CommandSubmit" | "CommandProjection" => commands::replay_commands(&mut fixture)?,
        "SignalingFrames" => signaling::replay_frames(&mut fixture)?,
        "CrdtSyncFrames" => plain_frames::replay_list(&mut fixture)?,
        "CrdtPlane" => plane::replay_ingest(&mut fixture)?,
        "FamilySync" => plane::replay_family(&mut fixture)?,
        "SignalingSession" => signaling::replay_session(&mut fixture)?,
        "Registers" => collections::replay_registers(&mut fixture)?,
        "SeqCrdt" => collections::replay_sequences(&mut fixture)?,
        "LosslessTreeCrdt" => tree::replay(&mut fixture)?,
        "Context" => reactive::graph::replay(&mut fixture)?,
        "SourceMap" => reactive::keyed::replay_map(&mut fixture)?,
        "ComputedMap" => reactive::keyed::replay_family(&mut fixture)?,
        "SemTree" => reactive::keyed::replay_tree(&mut fixture)?,
        "QueueCell" => reactive::queue::replay(&mut fixture)?,
        "StableId" => reactive::blocks::replay(&mut fixture)?,
        "StateChart" => reactive::charts::replay(&mut fixture, json)?,
        "StateChartMalformed" => reactive::charts::replay_malformed(&mut fixture)?,
        "Room" => room::replay(&mut fixture)?,
        _ if kind == "ReliableSync"
            && let Some(skipped) = reliable_sync::replay(&model, &mut fixture)? =>
        {
            skipped_parts = skipped
        }
        unknown => bail!("unknown model {unknown:?}"),
    }
    fixture.finish()?;
    Ok(Verdict::Passed { skipped_parts })
}
