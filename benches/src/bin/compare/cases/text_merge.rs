//! `text/merge/`: a replica takes in a concurrent history as one update, and reads the text.

use anyhow::{Context, Result};
use diamond_types::list::ListCRDT;
use loro::LoroDoc;
use syncline_benches::{Contender, History, Patch, race};
use syncline_crdt::Text;

use super::editors::{Keeper, Yrs};
use super::histories::{replay, typing};
use crate::Comparison;

const ROUNDS: usize = 7;
const BASE: usize = 10_000;
const BRANCH: usize = 100_000;

/// Libraries order concurrent insertions at one place differently, so this is all that they must agree on.
type Letters = Vec<usize>;

fn letters(text: &str) -> Letters {
    text.bytes().fold(vec![0; 256], |mut counts, byte| {
        counts[usize::from(byte)] += 1;
        counts
    })
}

pub fn run(comparison: &mut Comparison) -> Result<()> {
    for (case, file) in comparison.trace_cases("text/merge/")? {
        if let Some(history) = file.read_concurrent()? {
            let peers = vec![
                whole::<ListCRDT>(&history)?.1,
                whole::<Yrs>(&history)?.1,
                whole::<LoroDoc>(&history)?.1,
            ];
            let (expected, ours) = whole::<Text>(&history)?;
            comparison.report(&race(&case, &expected, ours, peers)?)?;
        }
    }
    if comparison.wants("text/merge/branches") {
        let peers = vec![branches::<ListCRDT>()?.1, branches::<Yrs>()?.1, branches::<LoroDoc>()?.1];
        let (expected, ours) = branches::<Text>()?;
        comparison.report(&race("text/merge/branches", &expected, ours.at_most(ROUNDS), peers)?)?;
    }
    Ok(())
}

/// A new replica gets all of a history.
fn whole<E: Keeper>(history: &History) -> Result<(Letters, Contender<'static, Letters>)> {
    let source = replay::<E>(history)?;
    let update = source.update_for(&E::new(0))?;
    let merge = move || {
        let mut reader = E::new(0);
        reader.receive(&update).map(|()| letters(&reader.text()))
    };
    Ok((letters(&source.text()), Contender::new(E::NAME, merge)))
}

/// One of two branches gets the other. Each round has a replica of its own, which is made and dropped outside the race.
fn branches<E: Keeper + 'static>() -> Result<(Letters, Contender<'static, Letters>)> {
    let mut base = Vec::new();
    E::new(1).edit(&[Patch { pos: 0, delete: 0, insert: "b".repeat(BASE) }], Some(&mut base))?;
    let branch = |peer| {
        let mut editor = E::new(peer);
        editor.receive(&base[0])?;
        typing(BASE, BRANCH, peer)
            .chunks(1)
            .try_for_each(|keystroke| editor.edit(keystroke, None))?;
        anyhow::Ok(editor)
    };
    let (other, mut merged) = (branch(2)?, branch(3)?);
    let update = other.update_for(&merged)?;
    merged.receive(&update)?;
    let (mut unused, mut used) =
        ((0..ROUNDS).map(|_| branch(3)).collect::<Result<Vec<_>>>()?, Vec::new());
    let merge = move || {
        let mut editor = unused.pop().context("there are too many rounds")?;
        let read = editor.receive(&update).map(|()| letters(&editor.text()));
        used.push(editor);
        read
    };
    Ok((letters(&merged.text()), Contender::new(E::NAME, merge)))
}
