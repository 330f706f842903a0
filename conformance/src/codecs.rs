//! Passing frames through every codec.

use anyhow::{Result, ensure};
use serde_json::Value;
use syncline_wire::plain::Frame;
use syncline_wire::{Codec, Message};

/// Decodes a plain frame from a fixture, and returns it as it comes out of all the codecs.
pub fn through_every_codec(json: &Value) -> Result<Frame> {
    round_trip(Codec::Json.decode(json.to_string().into())?)
}

pub fn round_trip<M: Message + PartialEq + std::fmt::Debug>(mut frame: M) -> Result<M> {
    for codec in [Codec::Json, Codec::MessagePack, Codec::Protobuf] {
        let back: M = codec.decode(codec.encode(&frame))?;
        ensure!(back == frame, "{codec} turns {frame:?} into {back:?}");
        frame = back;
    }
    Ok(frame)
}
