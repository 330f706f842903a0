//! Native envelopes, byte for byte in both codecs.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use syncline_wire::Codec;
use syncline_wire::native::Envelope;

use crate::codecs::round_trip;
use crate::facts::Object;

pub fn replay(fixture: &mut Object) -> Result<()> {
    fixture.each("frames", |frame| {
        let json: Value = frame.take("json")?;
        let envelope: Envelope = round_trip(Codec::Json.decode(json.to_string().into())?)?;
        let protobuf = Codec::Protobuf.encode(&envelope);

        let written: Value = serde_json::from_slice(&Codec::Json.encode(&envelope))?;
        ensure!(written == json, "it comes back as {written}");
        frame.expect("expect", json!({ "protobuf": hex::encode(protobuf) }))
    })?;
    fixture.each("refused", |frame| {
        let decoded = match frame.optional::<Value>("json")? {
            Some(json) => Codec::Json.decode::<Envelope>(json.to_string().into()),
            None => Codec::Protobuf.decode(hex::decode(frame.take::<String>("protobuf")?)?.into()),
        };
        ensure!(decoded.is_err(), "it decodes as {decoded:?}");
        Ok(())
    })
}
