//! Real editing histories, one save for each transaction, from replica to hub to replica.
//!
//! The traces are not part of this repository. `SYNCLINE_TRACES` names their folder.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::json;

use crate::crashes::apply_under_kills;
use crate::harness::World;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    start_content: String,
    end_content: String,
    txns: Vec<Transaction>,
}

#[derive(Deserialize)]
struct Transaction {
    patches: Vec<(usize, usize, String)>,
}

/// Each trace's lines for `apply`, and the text that they lead to.
fn traces() -> Vec<(Vec<String>, String)> {
    let folder =
        PathBuf::from(std::env::var_os("SYNCLINE_TRACES").expect("SYNCLINE_TRACES is unset"));
    let read = |entry: std::io::Result<fs::DirEntry>| {
        let json = flate2::read::GzDecoder::new(File::open(entry.unwrap().path()).unwrap());
        let trace: Trace = serde_json::from_reader(BufReader::new(json)).unwrap();
        let start = Transaction { patches: vec![(0, 0, trace.start_content)] };
        (std::iter::once(&start).chain(&trace.txns).map(line).collect(), trace.end_content)
    };
    let traces: Vec<_> = fs::read_dir(folder.join("sequential")).unwrap().map(read).collect();
    assert!(!traces.is_empty());
    traces
}

fn line(transaction: &Transaction) -> String {
    let splice = |(pos, delete, text): &(usize, usize, String)| json!({"op": "splice", "key": "text", "pos": pos, "delete": delete, "text": text});
    format!("{}\n", transaction.patches.iter().map(splice).collect::<serde_json::Value>())
}

#[track_caller]
fn assert_text(json: &str, expected: &str) {
    assert!(serde_json::from_str::<String>(json).unwrap() == expected, "the texts differ");
}

#[test]
#[ignore = "needs SYNCLINE_TRACES"]
fn each_trace_reaches_a_second_replica() {
    for (lines, expected) in traces() {
        let world = World::new();
        let hub = world.hub();
        world.replica("a").via(&hub).apply("r", lines.concat()).expect(0, "");
        let b = world.replica("b").via(&hub);
        assert_text(&b.ok(&["get", "r", "text"]), &expected);
        assert_eq!(b.ok(&["get", "r", "text", "--revision"]), lines.len().to_string());
    }
}

#[test]
#[ignore = "needs SYNCLINE_TRACES"]
fn each_trace_survives_a_hub_that_is_killed_again_and_again() {
    for (lines, expected) in traces() {
        let world = World::new();
        let hub = apply_under_kills(&world, world.hub(), &world.replica("a"), &lines, 6);
        assert_text(&world.replica("a").ok(&["get", "r", "text"]), &expected);
        for name in ["b", "witness"] {
            assert_text(&world.replica(name).via(&hub).ok(&["get", "r", "text"]), &expected);
        }
    }
}
