//! Reading out of the history what a replica at some version lacks.

use super::delta::{Action, Op, TextDelta};
use super::history::{Author, Deletion};
use super::{History, Place, Span};
use crate::Version;

pub(super) fn delta_since(history: &History, version: &Version) -> TextDelta {
    let is_new = |op: &Op| op.last() > version.get(op.id.peer);
    let mut ops = Vec::new();
    let mut reaches_snapshot = false;
    for (peer, author) in history.authors.iter() {
        let known = version.get(peer);
        if known < author.last {
            ops.extend(listed_after(history, author, known));
            ops.extend(history.marks_after(peer, known));
            reaches_snapshot |= known < author.stored;
        }
    }
    if reaches_snapshot {
        ops.extend(history.deletions.stored().map(|entry| deletion(history, entry)).filter(is_new));
    }
    ops.extend(history.late_deletions.iter().filter(|op| is_new(op)).cloned());
    let (new_marks, known_marks): (Vec<_>, Vec<_>) = history.collected_marks().partition(is_new);
    let lacks_collected = !new_marks.is_empty();
    ops.extend(new_marks);

    let mut ops = chained(ops, |op| version.get(op.id.peer));
    if lacks_collected {
        // The receiver needs every author concerned to tell whether it can do without.
        ops.extend(known_marks);
    }
    TextDelta { ops: ops.into() }
}

/// Puts operations in an order that applies, each naming its author's previous one. `known` gives
/// the counter that an operation's author continues from. Ticks that come twice are kept once.
pub(super) fn chained(mut ops: Vec<Op>, known: impl Fn(&Op) -> u64) -> Vec<Op> {
    ops.sort_unstable_by_key(|op| (op.id.peer, op.id.counter));
    let mut chain: Vec<Op> = Vec::with_capacity(ops.len());
    for op in ops {
        let before = chain.last().filter(|before| before.id.peer == op.id.peer);
        let previous = before.map_or_else(|| known(&op), Op::last);
        if previous < op.id.counter {
            chain.push(Op { previous, ..op });
        } else {
            chain.extend(op.after(previous).map(|rest| rest.into_owned()));
        }
    }
    chain.sort_unstable_by_key(Op::causal_rank);
    chain
}

/// The operations in an author's lists that reach past the counter `known`.
fn listed_after(history: &History, author: &Author, known: u64) -> impl Iterator<Item = Op> {
    let runs = author.runs.partition_point(|&run| history.runs[run as usize].last() <= known);
    let insertions = author.runs[runs..].iter().map(move |&run| insertion(history, run, known));
    let deletions = history.deletions.after(&author.stretches, known);
    insertions.chain(deletions.map(|entry| deletion(history, entry)))
}

/// The part of a run that comes after the counter `known`.
fn insertion(history: &History, index: u32, known: u64) -> Op {
    let run = &history.runs[index as usize];
    let old = known.saturating_sub(run.id.counter - 1) as u32;
    let new = Span { start: Place { run: index, offset: old }, len: run.len - old };
    let origin = history.origin(new.start);
    let action = match history.text(new) {
        Some(text) => Action::Insert { origin, text: text.into() },
        None => Action::InsertBlank { origin },
    };
    Op { id: run.id.plus(old), len: new.len, previous: 0, action }
}

fn deletion(history: &History, entry: Deletion) -> Op {
    let target = history.id(entry.target.start);
    let action = Action::Delete { target, direction: entry.direction };
    Op { id: entry.id, len: entry.target.len, previous: 0, action }
}
