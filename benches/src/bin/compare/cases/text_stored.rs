//! `text/size/`, `text/load/` and `text/heap/`: what a document costs once it is written.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use diamond_types::list::ListCRDT;
use jumprope::JumpRope;
use loro::LoroDoc;
use syncline_benches::{Contender, Patch, Row, Trace, race};
use syncline_crdt::Text;

use super::editors::{Cola, Editor, Keeper, Yrs};
use super::histories::{replay, source_file};
use crate::Comparison;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    comparison.for_each_trace("text/size/", |case, trace| {
        let trace = trace.into_ascii();
        size(
            case,
            Text::replay(&trace, None)?,
            ListCRDT::replay(&trace, None)?,
            Yrs::replay(&trace, None)?,
        )
    })?;
    if comparison.wants("text/size/source-file") {
        let history = source_file()?;
        comparison.report(&size(
            "text/size/source-file",
            replay(&history)?,
            replay(&history)?,
            replay(&history)?,
        )?)?;
    }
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

fn size(case: &str, ours: Text, diamond: ListCRDT, yrs: Yrs) -> Result<Row> {
    fn saved<E: Keeper>(editor: E) -> Result<f64> {
        let saved = editor.save()?;
        ensure!(E::load(&saved)?.text() == editor.text(), "{} has stored the wrong text", E::NAME);
        Ok(saved.len() as f64)
    }
    against_least(
        case,
        "bytes",
        saved(ours)?,
        &[(ListCRDT::NAME, saved(diamond)?), ("yrs v2", saved(yrs)?)],
    )
}

fn load(case: &str, trace: &Trace) -> Result<Row> {
    let peers = vec![loader::<ListCRDT>(trace)?, loader::<Yrs>(trace)?, loader::<LoroDoc>(trace)?];
    race(case, &trace.end, loader::<Text>(trace)?, peers)
}

/// It loads, reads the text and makes one edit.
fn loader<E: Keeper>(trace: &Trace) -> Result<Contender<'static, String>> {
    let (saved, edit) = (
        E::replay(trace, None)?.save()?,
        [Patch { pos: trace.end.len() / 2, delete: 0, insert: "x".into() }],
    );
    Ok(Contender::new(E::NAME, move || {
        let mut editor = E::load(&saved)?;
        let read = editor.text();
        editor.edit(&edit, None).map(|()| read)
    }))
}

/// Counting allocations slows them, so it happens in a program of its own. Cargo builds that, unless `SYNCLINE_HEAP` names it.
fn heap_program() -> Command {
    std::env::var_os("SYNCLINE_HEAP").map(Command::new).unwrap_or_else(|| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["run", "--quiet", "--release", "--features=peers", "--bin=heap"]);
        cargo.args([concat!("--manifest-path=", env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), "--"]);
        cargo
    })
}

fn heap(case: &str, traces: &Path) -> Result<Row> {
    let output = heap_program()
        .arg(case.trim_start_matches("text/heap/"))
        .arg(traces)
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "{case}: measuring the heap failed");
    let [ours, peers @ ..]: [f64; 5] = serde_json::from_slice(&output.stdout)?;
    let names = [ListCRDT::NAME, Cola::<JumpRope>::NAME, Yrs::NAME, LoroDoc::NAME];
    against_least(case, "MB", ours, &names.into_iter().zip(peers).collect::<Vec<_>>())
}
