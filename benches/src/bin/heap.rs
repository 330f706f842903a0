//! Prints the megabytes that Syncline, diamond-types, cola, yrs and loro hold after replaying one
//! trace. `compare` runs it, so that its own timings are free of the counting allocator.

#[path = "compare/cases/editors.rs"]
#[expect(dead_code, reason = "nothing is received here")]
mod editors;
#[path = "compare/cases/rope.rs"]
mod rope;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use diamond_types::list::ListCRDT;
use editors::{Cola, Editor, Yrs};
use jumprope::JumpRope;
use loro::LoroDoc;
use syncline_benches::{Trace, TraceFile};
use syncline_crdt::Text;

#[derive(Parser)]
struct Args {
    name: String,
    traces: PathBuf,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let file = TraceFile::find(&args.traces)?.into_iter().find(|file| file.name == args.name);
    let trace = file
        .context("no such trace")?
        .read_sequential()?
        .context("it is not sequential")?
        .into_ascii();
    let measures =
        [held::<Text>, held::<ListCRDT>, held::<Cola<JumpRope>>, held::<Yrs>, held::<LoroDoc>];
    println!("{:?}", measures.iter().map(|held| held(&trace)).collect::<Result<Vec<_>>>()?);
    Ok(())
}

/// What was allocated and not freed.
fn held<E: Editor>(trace: &Trace) -> Result<f64> {
    let mut editor = None;
    let bytes = allocation_counter::measure(|| editor = Some(E::replay(trace, None))).bytes_current;
    ensure!(editor.context("nothing ran")??.text() == trace.end, "{} got the wrong text", E::NAME);
    Ok(bytes as f64 / 1e6)
}
