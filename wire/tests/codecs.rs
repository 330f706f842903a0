//! Every codec, on good frames and on bad bytes.

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use syncline_wire::native::Envelope;
use syncline_wire::plain::{CommandEvents, Delta, DeltaOp, Edge, Frame, Node, NodeState, Payload};
use syncline_wire::signaling::ClientFrame;
use syncline_wire::{Codec, DecodeError, EncodeError, Epoch, NodeId, Session, feature};

const CODECS: [Codec; 3] = [Codec::Json, Codec::MessagePack, Codec::Protobuf];

fn number() -> impl Strategy<Value = u64> {
    prop_oneof![0..300_u64, any::<u64>(), Just(u64::MAX)]
}

fn op() -> impl Strategy<Value = DeltaOp> {
    (0..4_u8, number(), number(), vec(any::<u8>(), 0..300), "Inline|Payload|.{0,40}").prop_map(
        |(kind, a, b, bytes, type_tag)| {
            let (node, bytes) = (NodeId::new(a), Bytes::from(bytes));
            match kind {
                0 => DeltaOp::CellSet { node, payload: Payload::Inline(bytes) },
                1 => DeltaOp::NodeAdd(Node {
                    node,
                    key: type_tag.parse().ok(),
                    type_tag,
                    state: NodeState::Payload(bytes),
                }),
                2 => DeltaOp::EdgeAdd(Edge { dependent: node, dependency: NodeId::new(b) }),
                _ => DeltaOp::QueuePop { node },
            }
        },
    )
}

fn frame() -> impl Strategy<Value = Frame> {
    (number(), number(), vec(op(), 0..20)).prop_map(|(base, epoch, ops)| {
        Frame::Delta(Delta { base_epoch: Epoch::new(base), epoch: Epoch::new(epoch), ops })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn frames_come_back_exactly(frame in frame()) {
        for codec in CODECS {
            prop_assert_eq!(&codec.decode::<Frame>(codec.encode(&frame)).unwrap(), &frame);
        }
        let session = Session::preconfigured(Codec::Json, usize::MAX).with_feature(feature::JSON_BASE64);
        prop_assert_eq!(session.decode::<Frame>(session.encode(&frame).unwrap()).unwrap(), frame);
    }

    #[test]
    fn the_fast_paths_write_what_serde_alone_would(frame in frame()) {
        prop_assert_eq!(Codec::Json.encode(&frame), serde_json::to_vec(&frame).unwrap());
        // A `bin` would not read as a JSON value.
        let tree: serde_json::Value = rmp_serde::from_slice(&Codec::MessagePack.encode(&frame)).unwrap();
        prop_assert_eq!(tree, serde_json::to_value(&frame).unwrap());
        let with_bins = rmp_serde::to_vec_named(&frame).unwrap();
        prop_assert_eq!(Codec::MessagePack.decode::<Frame>(with_bins.into()).unwrap(), frame);
    }

    #[test]
    fn a_cut_frame_is_refused_and_a_changed_one_never_panics(frame in frame(), at in any::<prop::sample::Index>(), byte: u8) {
        for codec in CODECS {
            let mut bytes = codec.encode(&frame).to_vec();
            let at = at.index(bytes.len());
            prop_assert!(codec.decode::<Frame>(bytes[..at].to_vec().into()).is_err());
            bytes[at] = byte;
            if let Ok(changed) = codec.decode::<Frame>(bytes.into()) {
                prop_assert_eq!(&codec.decode::<Frame>(codec.encode(&changed)).unwrap(), &changed);
            }
        }
    }
}

fn refusal(codec: Codec, bytes: impl Into<Bytes>) -> String {
    codec.decode::<Frame>(bytes.into()).unwrap_err().to_string()
}

#[test]
fn a_number_that_is_not_exactly_an_id_or_a_byte_is_refused() {
    for number in ["18446744073709551616", "-1", "1.5", "1e3", "\"1\""] {
        refusal(Codec::Json, format!(r#"{{"OutboxAck":{{"through_epoch":{number}}}}}"#));
    }
    for byte in [256, -1] {
        let frame = serde_json::json!({"Delta": {"base_epoch": 0, "epoch": 1, "ops": [{"CellSet": {"node": 1, "payload": {"Inline": [1, byte]}}}]}});
        assert!(refusal(Codec::Json, frame.to_string()).contains("u8"));
        assert!(refusal(Codec::MessagePack, rmp_serde::to_vec(&frame).unwrap()).contains("u8"));
    }
}

#[test]
fn depth_and_counts_are_refused_before_anything_is_built() {
    assert!(refusal(Codec::MessagePack, vec![0x91; 1_000_000]).contains("nests"));
    assert!(refusal(Codec::MessagePack, vec![0xdd, 0xff, 0xff, 0xff, 0xff]).contains("cut short"));
    // A `Submit` of four million empty saves.
    let mut envelope = vec![0x2a, 0x80, 0x80, 0x80, 0x04];
    envelope.extend([0x12, 0].repeat(1 << 22));
    assert!(
        Codec::Protobuf
            .decode::<Envelope>(envelope.into())
            .unwrap_err()
            .to_string()
            .contains("list items")
    );
}

#[test]
fn a_large_honest_frame_passes_the_count() {
    let ops = vec![DeltaOp::CellSet {
        node: NodeId::new(1),
        payload: Payload::Inline([0x0a, 0].repeat(2 << 20).into()),
    }];
    let frame = Frame::Delta(Delta { ops, ..Delta::default() });
    assert!(Codec::Protobuf.decode::<Frame>(Codec::Protobuf.encode(&frame)).unwrap() == frame);
}

#[test]
fn a_session_holds_both_directions_to_its_limit_and_its_features() {
    let session = Session::preconfigured(Codec::Json, 40);
    assert!(matches!(
        session.encode(&Frame::Delta(Delta::default())),
        Err(EncodeError::TooLarge { limit: 40, .. })
    ));
    assert_eq!(
        session.decode::<Frame>(vec![b' '; 41].into()),
        Err(DecodeError::TooLarge { bytes: 41, limit: 40 })
    );

    let command = Frame::CommandEvents(CommandEvents::default());
    assert_eq!(session.encode(&command), Err(EncodeError::MissingFeature(feature::COMMANDS)));
    let bytes = session.clone().with_feature(feature::COMMANDS).encode(&command).unwrap();
    assert_eq!(session.decode::<Frame>(bytes), Err(DecodeError::MissingFeature(feature::COMMANDS)));
    assert_eq!(
        session.encode(&Envelope::Receiving),
        Err(EncodeError::MissingFeature(feature::ROOMS))
    );
}

#[test]
fn an_error_quotes_little_of_the_input_and_no_control_characters() {
    let message = refusal(Codec::Json, format!(r#"{{"\u001b{}":0}}"#, "x".repeat(10_000)));
    assert!(message.len() < 400 && !message.contains('\u{1b}'), "{message}");
}

#[test]
fn signaling_keeps_a_relayed_value_exact() {
    for json in [r#"{"type":"relay","to":2,"payload":{"type":1e999}}"#, r#"{"type":"leave"}"#] {
        assert_eq!(ClientFrame::decode(json.as_bytes()).unwrap().encode(), json);
    }
}

/// Each line has one frame in JSON, and in MessagePack and protobuf as hex. Samples were written by the release of
/// their version, and are never written again.
#[test]
fn the_native_frames_of_version_1_are_read_and_written_as_they_were() {
    let samples = [
        include_str!("samples/v1/native_frames.tsv"),
        include_str!("samples/v1/later_features.tsv"),
    ];
    for line in samples.into_iter().flat_map(str::lines) {
        let [json, msgpack, protobuf] = Vec::from_iter(line.split('\t'))[..] else {
            panic!("{line}")
        };
        let frame: Envelope = Codec::Json.decode(json.into()).unwrap();
        for (codec, bytes) in CODECS.into_iter().zip([
            json.into(),
            hex::decode(msgpack).unwrap(),
            hex::decode(protobuf).unwrap(),
        ]) {
            assert_eq!(codec.encode(&frame), bytes, "{codec}: {json}");
            assert_eq!(codec.decode::<Envelope>(bytes.into()).unwrap(), frame, "{codec}: {json}");
        }
    }
}
