//! `text/local/`: one author replays a trace, one commit per transaction, and reads the text.

use std::hint::black_box;

use anyhow::Result;
use diamond_types::list::ListCRDT;
use jumprope::{JumpRope, JumpRopeBuf};
use syncline_benches::{Contender, Patch, Trace, race};
use syncline_crdt::{Crdt, PeerId, Text};

use super::rope::Rope;
use crate::Comparison;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    comparison.for_each_trace("text/local/", |case, trace| {
        let trace = trace.into_ascii();
        let ours = Contender::new("syncline", || syncline(&trace));
        let peers = vec![
            Contender::new("diamond-types", || Ok(diamond_types(&trace))),
            Contender::new("cola + jumprope", || Ok(cola_with::<JumpRope>(&trace))),
            Contender::new("cola + jumprope", || Ok(cola_with::<JumpRopeBuf>(&trace))),
        ];
        race(case, &trace.end, ours, peers)
    })
}

/// Each transaction yields its delta, as it does in a replica.
fn syncline(trace: &Trace) -> Result<String> {
    let mut text = Text::new(PeerId::new(1));
    for patches in trace.transactions() {
        let (edited, delta) = text.record(|text| {
            patches.iter().try_for_each(|patch| text.splice(patch.pos, patch.delete, &patch.insert))
        });
        edited?;
        black_box(&delta);
    }
    Ok(String::from(&text))
}

/// Every call commits to the operation log. Deleted text is not copied, which is the faster way.
fn diamond_types(trace: &Trace) -> String {
    let mut doc = ListCRDT::new();
    let agent = doc.get_or_create_agent_id("author");
    for &Patch { pos, delete, ref insert } in trace.patches() {
        if delete > 0 {
            doc.delete_without_content(agent, pos..pos + delete);
        }
        if !insert.is_empty() {
            doc.insert(agent, pos, insert);
        }
    }
    doc.branch.content().to_string()
}

/// Cola holds no text, so a rope does. Every call yields the operation to send.
fn cola_with<R: Rope>(trace: &Trace) -> String {
    let mut replica = cola::Replica::new(1, 0);
    let mut rope = R::default();
    for &Patch { pos, delete, ref insert } in trace.patches() {
        if delete > 0 {
            rope.remove(pos..pos + delete);
            black_box(&replica.deleted(pos..pos + delete));
        }
        if !insert.is_empty() {
            rope.insert(pos, insert);
            black_box(&replica.inserted(pos, insert.len()));
        }
    }
    rope.read()
}
