//! `text/size/`, `text/load/` and `text/heap/`: what a document costs once it is written.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use diamond_types::list::ListCRDT;
use diamond_types::list::encoding::ENCODE_FULL;
use jumprope::JumpRope;
use loro::LoroDoc;
use syncline_benches::{Contender, Row, Trace, race};
use syncline_crdt::{Crdt, PeerId, Text};
use yrs::updates::decoder::Decode;
use yrs::{ReadTxn, StateVector, Transact};

use super::editors::{Cola, Editor, Yrs};
use crate::Comparison;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    comparison.for_each_trace("text/size/", |case, trace| size(case, &trace.into_ascii()))?;
    comparison.for_each_trace("text/load/", |case, trace| load(case, &trace.into_ascii()))?;
    let traces = comparison.traces().to_owned();
    comparison.for_each_trace("text/heap/", |case, _| heap(case, &traces))
}

fn against_least(
    case: &str,
    unit: &'static str,
    ours: f64,
    peers: &[(&'static str, f64)],
) -> Result<Row> {
    let (peer, theirs) =
        peers.iter().min_by(|one, other| one.1.total_cmp(&other.1)).context("there is no peer")?;
    Ok(Row::cost(case, unit, ours, peer, *theirs))
}

fn size(case: &str, trace: &Trace) -> Result<Row> {
    let ours = Text::replay(trace, None)?.encode();
    let diamond = ListCRDT::replay(trace, None)?.oplog.encode(ENCODE_FULL);
    let yrs =
        Yrs::replay(trace, None)?.0.transact().encode_state_as_update_v2(&StateVector::default());
    let reloaded = Yrs::new(2);
    reloaded.0.transact_mut().apply_update(yrs::Update::decode_v2(&yrs)?)?;
    let texts = [
        Text::decode(PeerId::new(2), &ours)?.text(),
        ListCRDT::load_from(&diamond)?.text(),
        reloaded.text(),
    ];
    ensure!(texts.iter().all(|text| *text == trace.end), "{case}: a stored text is wrong");
    against_least(
        case,
        "bytes",
        ours.len() as f64,
        &[(ListCRDT::NAME, diamond.len() as f64), ("yrs v2", yrs.len() as f64)],
    )
}

/// Each loads, reads the text and makes one edit.
fn load(case: &str, trace: &Trace) -> Result<Row> {
    let (stored, middle) = (Text::replay(trace, None)?.encode(), trace.end.len() / 2);
    let ours = Contender::new(Text::NAME, || {
        let mut text = Text::decode(PeerId::new(2), &stored)?;
        let read = text.text();
        text.insert(middle, "x")?;
        Ok((read, text.len()))
    });
    let their_stored = ListCRDT::replay(trace, None)?.oplog.encode(ENCODE_FULL);
    let theirs = Contender::new(ListCRDT::NAME, || {
        let mut doc = ListCRDT::load_from(&their_stored)?;
        let (read, agent) = (doc.text(), doc.get_or_create_agent_id("2"));
        doc.insert(agent, middle, "x");
        Ok((read, doc.len()))
    });
    race(case, &(trace.end.clone(), trace.end.len() + 1), ours, vec![theirs])
}

/// Counting allocations slows them, so it happens in a program of its own.
fn heap(case: &str, traces: &Path) -> Result<Row> {
    let output = Command::new(env!("CARGO"))
        .args([
            "run",
            "--quiet",
            "--release",
            "--features",
            "peers",
            "--bin",
            "heap",
            "--manifest-path",
        ])
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"))
        .args(["--", case.trim_start_matches("text/heap/")])
        .arg(traces)
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "{case}: measuring the heap failed");
    let [ours, peers @ ..]: [f64; 5] = serde_json::from_slice(&output.stdout)?;
    let names = [ListCRDT::NAME, Cola::<JumpRope>::NAME, Yrs::NAME, LoroDoc::NAME];
    against_least(case, "MB", ours, &names.into_iter().zip(peers).collect::<Vec<_>>())
}
