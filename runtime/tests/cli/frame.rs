//! `syncline frame`.

use std::io::Read;

use crate::harness::{Run, World};

fn convert(from: &str, to: &str, input: &[u8]) -> (Vec<u8>, Run) {
    let mut process = World::new().replica("unused").spawn(&["frame", "--from", from, "--to", to]);
    process.write(input);
    drop(process.0.stdin.take());
    let mut output = Vec::new();
    process.0.stdout.take().unwrap().read_to_end(&mut output).unwrap();
    (output, process.finish())
}

#[test]
fn a_frame_of_either_family_comes_back_canonical_through_every_codec() {
    for json in [
        r#"{"Delta":{"base_epoch":0,"epoch":18446744073709551615,"ops":[{"QueuePush":{"node":1,"payload":{"Inline":[0,200]}}}]}}"#,
        r#"{"OutboxAck":{"through_epoch":0}}"#,
        r#"{"Room":{"room":"r","frame":{"Submit":{"saves":[{"id":{"writer":1,"sequence":1},"changes":[{"key":"k","op":{"Put":{"Json":1e999}}}]}]}}}}"#,
    ] {
        let as_saved = format!("\u{feff}{}\r\n", json.replace(',', ",\r\n  "));
        let (msgpack, _) = convert("json", "msgpack", as_saved.as_bytes());
        let (protobuf, _) = convert("msgpack", "protobuf", &msgpack);
        assert_eq!(String::from_utf8(convert("protobuf", "json", &protobuf).0).unwrap(), json);
    }
}

#[test]
fn a_bad_frame_exits_1_with_the_cause_and_prints_nothing() {
    for (codec, input, cause) in [
        ("json", &br#"{"OutboxAck":{"through_epoch":18446744073709551616}}"#[..], "expected u64"),
        ("json", b"", "EOF"),
        ("json", b"\xff\xfe{\0}\0", "not UTF-8"),
        ("json", br#"{"OutboxAck":{}}"#, "error: bad json frame: missing field"),
        ("msgpack", &[0xdd, 0xff, 0xff, 0xff, 0xff], "cut short"),
        ("protobuf", &[0xff], "bad protobuf frame"),
    ] {
        let (output, run) = convert(codec, "json", input);
        run.expect(1, cause);
        assert!(output.is_empty());
    }
}
