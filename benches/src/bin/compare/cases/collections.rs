//! `set/` and `sequence/`.

use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use crdts::{CmRDT, CvRDT, Orswot};
use loro::LoroDoc;
use syncline_benches::{Contender, Row, race};
use syncline_crdt::{Crdt, OrSet, PeerId, Sequence};

use crate::Comparison;

const ELEMENTS: u64 = 100_000;
const ITEMS: usize = 10_000;
/// Inputs that a run uses up are made ahead, outside the timing, this many times.
const COPIES: usize = 10;

type Measure = fn(&str) -> Result<Row>;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    let cases: [(_, Measure); 4] = [
        ("set/add", add),
        ("set/merge", merge),
        ("sequence/insert", |case| edit_list(case, false)),
        ("sequence/move", |case| edit_list(case, true)),
    ];
    for (case, measure) in cases {
        if comparison.wants(case) {
            comparison.report(&measure(case)?)?;
        }
    }
    Ok(())
}

/// Each addition yields its operation, on both sides.
fn our_set(peer: u64) -> Result<OrSet<u64>> {
    let mut set = OrSet::new(PeerId::new(peer));
    for element in peer * ELEMENTS..(peer + 1) * ELEMENTS {
        black_box(set.record(|set| set.insert(element))).0?;
    }
    Ok(set)
}

fn their_set(peer: u64) -> Orswot<u64, u64> {
    let mut set = Orswot::new();
    for element in peer * ELEMENTS..(peer + 1) * ELEMENTS {
        set.apply(set.add(element, set.read_ctx().derive_add_ctx(peer)));
    }
    set
}

/// Orswot copies its clocks for each element that it lists, so the timed runs look up only the last
/// one, and a run of each is checked whole beforehand.
fn check_whole(ours: &OrSet<u64>, theirs: &Orswot<u64, u64>, len: u64) -> Result<()> {
    let has_all = (0..len).all(|element| ours.contains(&element) && theirs.contains(&element).val);
    ensure!(has_all && [ours.len(), theirs.iter().count()] == [len as usize; 2], "a set is wrong");
    Ok(())
}

fn add(case: &str) -> Result<Row> {
    check_whole(&our_set(0)?, &their_set(0), ELEMENTS)?;
    let ours = Contender::new("syncline", || Ok(our_set(0)?.contains(&(ELEMENTS - 1))));
    let theirs = Contender::new("crdts Orswot", || Ok(their_set(0).contains(&(ELEMENTS - 1)).val));
    race(case, &true, ours, vec![theirs])
}

fn merge(case: &str) -> Result<Row> {
    let (mut ours, other) = (vec![our_set(0)?; COPIES + 1], our_set(1)?);
    let mut theirs = vec![(their_set(0), their_set(1)); COPIES + 1];
    let mut ours = || {
        let mut set = ours.pop().context("no copy is left")?;
        set.merge(&other)?;
        anyhow::Ok(set)
    };
    let mut theirs = || {
        let (mut set, other) = theirs.pop().context("no copy is left")?;
        set.merge(other);
        anyhow::Ok(set)
    };
    check_whole(&ours()?, &theirs()?, 2 * ELEMENTS)?;
    let last = 2 * ELEMENTS - 1;
    let ours = Contender::new("syncline", || Ok(ours()?.contains(&last)));
    race(
        case,
        &true,
        ours.at_most(COPIES),
        vec![Contender::new("crdts Orswot", || Ok(theirs()?.contains(&last).val))],
    )
}

/// Edits at random indexes, all in one commit, which is loro's faster way, and reads the list.
/// Moves are in a list that was filled beforehand.
fn edit_list(case: &str, is_moving: bool) -> Result<Row> {
    let mut random = fastrand::Rng::with_seed(1);
    let start: Vec<u64> = if is_moving { (0..ITEMS as u64).collect() } else { Vec::new() };
    let edit = |step| {
        if is_moving {
            [random.usize(..ITEMS), random.usize(..ITEMS)]
        } else {
            [step, random.usize(..=step)]
        }
    };
    let (edits, mut expected): (Vec<[usize; 2]>, _) =
        ((0..ITEMS).map(edit).collect(), start.clone());
    for &[from, to] in &edits {
        let value = if is_moving { expected.remove(from) } else { from as u64 };
        expected.insert(to, value);
    }

    let (mut lists, mut docs) = (Vec::new(), Vec::new());
    for _ in 0..COPIES {
        let (mut list, doc) = (Sequence::new(PeerId::new(1)), LoroDoc::new());
        start.iter().try_for_each(|value| list.push(*value))?;
        start.iter().try_for_each(|value| doc.get_movable_list("l").push(value.cast_signed()))?;
        doc.commit();
        lists.push(list);
        docs.push(doc);
    }
    let ours = Contender::new("syncline", || {
        let mut list = lists.pop().context("no copy is left")?;
        let edit = |list: &mut Sequence<u64>, &[from, to]: &[usize; 2]| {
            if is_moving { list.move_to(from, to) } else { list.insert(to, from as u64) }
        };
        black_box(list.record(|list| edits.iter().try_for_each(|step| edit(list, step)))).0?;
        Ok(list.iter().copied().collect())
    });
    let theirs = Contender::new("loro", || {
        let doc = docs.pop().context("no copy is left")?;
        let list = doc.get_movable_list("l");
        edits.iter().try_for_each(|&[from, to]| {
            if is_moving { list.mov(from, to) } else { list.insert(to, from as i64) }
        })?;
        doc.commit();
        list.to_vec()
            .iter()
            .map(|value| Ok(value.as_i64().context("not a number")?.cast_unsigned()))
            .collect()
    });
    race::<Vec<u64>>(case, &expected, ours.at_most(COPIES), vec![theirs])
}
