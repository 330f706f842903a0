//! A recorded session of two people typing at once ends in the text that they saw.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use flate2::read::GzDecoder;
use serde::Deserialize;
use syncline_crdt::{Crdt, Delta, PeerId, Text, TextDelta};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    end_content: String,
    num_agents: usize,
    txns: Vec<Transaction>,
}

#[derive(Deserialize)]
struct Transaction {
    agent: usize,
    parents: Vec<usize>,
    patches: Vec<(usize, usize, String)>,
}

struct Agent {
    text: Text,
    /// For each transaction, whether it is in the text.
    has: Vec<bool>,
}

impl Agent {
    /// Applies the transactions in `wanted` and their ancestors, and no others.
    fn catch_up(&mut self, mut wanted: Vec<usize>, trace: &Trace, deltas: &[Vec<u8>]) {
        let mut missing = Vec::new();
        while let Some(index) = wanted.pop() {
            if !std::mem::replace(&mut self.has[index], true) {
                missing.push(index);
                wanted.extend(&trace.txns[index].parents);
            }
        }
        missing.sort_unstable();
        for index in missing {
            self.text.apply(&TextDelta::decode(&deltas[index]).unwrap()).unwrap();
        }
    }
}

fn load() -> Trace {
    let folder = std::env::var_os("SYNCLINE_TRACES").expect("SYNCLINE_TRACES is unset");
    let file = File::open(PathBuf::from(folder).join("concurrent/friendsforever.json.gz")).unwrap();
    let mut json = String::new();
    GzDecoder::new(file).read_to_string(&mut json).unwrap();
    serde_json::from_str(&json).unwrap()
}

#[test]
#[ignore = "needs SYNCLINE_TRACES"]
fn the_concurrent_trace_replays_to_its_end_content() {
    let trace = load();
    let agent =
        |peer| Agent { text: Text::new(PeerId::new(peer)), has: vec![false; trace.txns.len()] };
    let mut agents: Vec<_> = (0..trace.num_agents as u64).map(agent).collect();
    let mut deltas = Vec::new();
    for (index, txn) in trace.txns.iter().enumerate() {
        let agent = &mut agents[txn.agent];
        agent.catch_up(txn.parents.clone(), &trace, &deltas);
        let (edited, delta) = agent.text.record(|text| {
            txn.patches
                .iter()
                .try_for_each(|(pos, delete, insert)| text.splice(*pos, *delete, insert))
        });
        edited.unwrap();
        agent.has[index] = true;
        deltas.push(delta.encode());
    }
    for agent in &mut agents {
        agent.catch_up((0..deltas.len()).collect(), &trace, &deltas);
        assert_eq!(agent.text.to_string(), trace.end_content);
    }
    let reloaded = Text::decode(PeerId::new(8), &agents[0].text.encode()).unwrap();
    let mut newcomer = Text::new(PeerId::new(9));
    newcomer.merge(&reloaded).unwrap();
    assert_eq!(newcomer.to_string(), trace.end_content);
}
