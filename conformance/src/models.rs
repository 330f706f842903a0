//! One replay for each `model` that a fixture can name.

mod coordinator;
mod deltas;
mod handshake;
mod native_frames;
mod room;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::Verdict;
use crate::facts::Object;

pub fn replay(fixture: Value) -> Result<Verdict> {
    let mut fixture: Object = serde_json::from_value(fixture)?;
    let version = fixture.optional::<u64>("protocol_version")?.unwrap_or(1);
    ensure!(version == 1, "unknown protocol version {version}");
    let kind: String = fixture.take("kind")?;
    let model = fixture.optional("model")?.unwrap_or(kind);
    match model.as_str() {
        "Handshake" => handshake::replay(&mut fixture)?,
        "NativeFrames" => native_frames::replay(&mut fixture)?,
        "TextDeltas" => deltas::replay_text(&mut fixture)?,
        "CounterDeltas" => deltas::replay_counter(&mut fixture)?,
        "ResyncCoordinator" => coordinator::replay(&mut fixture)?,
        "Room" => room::replay(&mut fixture)?,
        unknown => bail!("unknown model {unknown:?}"),
    }
    fixture.finish()?;
    Ok(Verdict::Passed { skipped_parts: Vec::new() })
}
