//! Frames in every codec. The first byte chooses one.

use std::fmt::Debug;

use bytes::Bytes;
use serde_json::Value;
use syncline_conformance::OWN_FIXTURES;
use syncline_replica::{CrdtPlane, Edit, Mirror};
use syncline_wire::native::Envelope;
use syncline_wire::plain::Frame;
use syncline_wire::signaling::{ClientFrame, ServerFrame};
use syncline_wire::{Codec, Handshake, Message, PeerId};

const CODECS: [Codec; 3] = [Codec::Json, Codec::MessagePack, Codec::Protobuf];

pub fn run(input: &[u8]) {
    let Some((&choice, frame)) = input.split_first() else { return };
    let codec = CODECS[usize::from(choice) % CODECS.len()];
    _ = Handshake::decode(frame).map(|theirs| theirs.negotiate(&theirs));
    _ = (ClientFrame::decode(frame), ServerFrame::decode(frame));
    _ = serde_json::from_slice::<Edit>(frame);
    round_trip::<Envelope>(codec, frame);
    match round_trip::<Frame>(codec, frame) {
        Some(Frame::CrdtSync(sync)) => {
            let mut plane = CrdtPlane::new(PeerId::new(1));
            _ = (plane.ingest(&sync), plane.answer(&sync), plane.live_documents());
            sync.ops.into_iter().flat_map(|op| op.key).for_each(|key| _ = plane.set(key, "", 1));
        }
        Some(frame) => {
            let mut mirror = Mirror::new();
            _ = (mirror.apply(&Frame::Snapshot(Default::default())), mirror.apply(&frame));
        }
        None => {}
    }
}

/// Whatever one codec reads, every codec must carry unchanged.
fn round_trip<M: Message + PartialEq + Debug>(codec: Codec, frame: &[u8]) -> Option<M> {
    let message: M = codec.decode(Bytes::copy_from_slice(frame)).ok()?;
    for other in CODECS {
        assert_eq!(
            other.decode::<M>(other.encode(&message)).as_ref().ok(),
            Some(&message),
            "{other}"
        );
    }
    Some(message)
}

/// Every object in the fixtures as JSON, and in each codec if it is a frame.
pub fn seeds() -> Vec<Vec<u8>> {
    let files = walkdir::WalkDir::new(OWN_FIXTURES).sort_by_file_name().into_iter().flatten();
    let mut values: Vec<Value> = files
        .filter_map(|file| serde_json::from_slice(&std::fs::read(file.path()).ok()?).ok())
        .collect();
    let mut seeds = Vec::new();
    while let Some(value) = values.pop() {
        let json = Bytes::from(value.to_string());
        let (plain, native) = (
            Codec::Json.decode::<Frame>(json.clone()),
            Codec::Json.decode::<Envelope>(json.clone()),
        );
        for (choice, codec) in (0..).zip(CODECS) {
            let encoded = plain.iter().map(|frame| codec.encode(frame));
            let encoded = encoded.chain(native.iter().map(|frame| codec.encode(frame)));
            seeds.extend(encoded.map(|frame| [&[choice], &frame[..]].concat()));
        }
        if ["type", "op", "protocol_id"].iter().any(|key| value.get(key).is_some()) {
            seeds.push([&[0], &json[..]].concat());
        }
        match value {
            Value::Array(items) => values.extend(items),
            Value::Object(members) => values.extend(members.into_values()),
            _ => {}
        }
    }
    seeds
}
