//! Two handshakes, and what they agree on.

use anyhow::Result;
use serde_json::{Value, json};
use syncline_wire::{Handshake, HandshakeError};

use crate::facts::Object;

pub fn replay(fixture: &mut Object) -> Result<()> {
    let base: Value = fixture.take("base")?;
    fixture.each("scenarios", |scenario| {
        let ours = handshake(&base, scenario.optional("ours")?)?;
        let theirs = handshake(&base, scenario.optional("theirs")?)?;
        let required: Vec<String> = scenario.optional("required")?.unwrap_or_default();
        let required: Vec<&str> = required.iter().map(String::as_str).collect();
        let facts = match ours.negotiate_requiring(&theirs, &required) {
            Ok(session) => json!({
                "codec": session.codec().to_string(),
                "max_frame_size": session.max_frame_bytes(),
                "fragmentation": session.fragmentation(),
                "features": ours.features.iter().filter(|name| session.has(name)).collect::<Vec<_>>(),
            }),
            Err(error) => json!({ "refused": field_at_fault(error)? }),
        };
        scenario.expect("expect", facts)
    })
}

fn handshake(base: &Value, changes: Option<serde_json::Map<String, Value>>) -> Result<Handshake> {
    let mut fields = base.as_object().cloned().unwrap_or_default();
    fields.extend(changes.unwrap_or_default());
    Ok(Handshake::decode(&serde_json::to_vec(&fields)?)?)
}

/// The specification's form, in which each scenario spells out both sides.
pub fn replay_pairs(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let local = handshake(&scenario.take("local")?, None)?;
        let facts = match local.negotiate(&handshake(&scenario.take("remote")?, None)?) {
            Ok(session) => json!({
                "compatible": true,
                "negotiated_max_frame_size": session.max_frame_bytes(),
                "negotiated_fragmentation_supported": session.fragmentation(),
            }),
            Err(error) => json!({ "compatible": false, "field": field_at_fault(error)? }),
        };
        scenario.expect("expected", facts)
    })
}

fn field_at_fault(error: HandshakeError) -> Result<&'static str> {
    match error {
        HandshakeError::Mismatch { field, .. } | HandshakeError::Unset(field) => Ok(field),
        HandshakeError::Codec(_) => Ok("codec"),
        HandshakeError::MissingFeature { .. } => Ok("features"),
        other => Err(other.into()),
    }
}
