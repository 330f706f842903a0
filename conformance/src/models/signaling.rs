//! Signaling frames.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use syncline_wire::DecodeError;
use syncline_wire::signaling::{ClientFrame, ServerFrame};

use crate::facts::{Object, merged};

/// Decodes a case's frame, and encodes it again.
fn reencode(case: &mut Object) -> Result<(Value, Result<String, DecodeError>)> {
    case.take::<String>("label")?;
    let wire: Value = case.take("wire")?;
    let bytes = wire.to_string().into_bytes();
    match case.take::<String>("direction")?.as_str() {
        "client" => Ok((wire, ClientFrame::decode(&bytes).map(|frame| frame.encode()))),
        "server" => Ok((wire, ServerFrame::decode(&bytes).map(|frame| frame.encode()))),
        other => bail!("unknown direction {other:?}"),
    }
}

pub fn replay_frames(fixture: &mut Object) -> Result<()> {
    fixture.each("frames", |case| {
        let (wire, written) = reencode(case)?;
        let written: Value = written?.parse()?;
        ensure!(written == wire, "it is written as {written}");
        ensure!(case.take::<Value>("variant")? == written["type"], "it is of another variant");
        let derived = json!({
            "has_capabilities": written.get("capabilities").is_some(),
            "roster_excludes_self": written["peers"].as_array().map(|peers| !peers.contains(&written["peer"])),
            "server_stamped_from": written.get("from").is_some() && written.get("to").is_none(),
        });
        case.take::<Object>("assertions")?.check(merged(written, derived))
    })?;
    fixture.each("rejects", |case| {
        case.take::<String>("reason")?;
        ensure!(reencode(case)?.1.is_err(), "it decodes");
        Ok(())
    })
}
