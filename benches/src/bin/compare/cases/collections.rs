//! `set/` and `sequence/`.

use std::hint::black_box;

use anyhow::{Context, Result};
use crdts::{CmRDT, CvRDT, Orswot};
use loro::LoroDoc;
use syncline_benches::{Contender, Row, race};
use syncline_crdt::{Crdt, OrSet, PeerId, Sequence};

use crate::Comparison;

const ELEMENTS: u64 = 100_000;
const ITEMS: usize = 10_000;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    let cases: [(_, fn(&str) -> Result<Row>); 4] = [
        ("set/add", add),
        ("set/merge", merge),
        ("sequence/insert", |case| edit_list(case, 0)),
        ("sequence/move", |case| edit_list(case, ITEMS)),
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

fn their_sum(set: &Orswot<u64, u64>) -> u64 {
    set.iter().map(|entry| *entry.val).sum()
}

fn add(case: &str) -> Result<Row> {
    let ours = Contender::new("syncline", || Ok(our_set(0)?.iter().sum()));
    race(
        case,
        &(0..ELEMENTS).sum(),
        ours,
        vec![Contender::new("crdts Orswot", || Ok(their_sum(&their_set(0))))],
    )
}

/// A merge uses up its receiver, and Orswot's its argument too, so copies are made ahead.
fn merge(case: &str) -> Result<Row> {
    const COPIES: usize = 8;
    let (one, other) = (our_set(0)?, our_set(1)?);
    let (mut ours, mut theirs) = (vec![one; COPIES], vec![(their_set(0), their_set(1)); COPIES]);
    let ours = Contender::new("syncline", || {
        let mut set = ours.pop().context("no copy is left")?;
        set.merge(&other)?;
        Ok(set.iter().sum())
    });
    let theirs = Contender::new("crdts Orswot", || {
        let (mut set, other) = theirs.pop().context("no copy is left")?;
        set.merge(other);
        Ok(their_sum(&set))
    });
    race(case, &(0..2 * ELEMENTS).sum(), ours.at_most(COPIES), vec![theirs])
}

/// Inserts at random indexes, then makes `moves` random moves, all in one commit, which is loro's
/// faster way.
fn edit_list(case: &str, moves: usize) -> Result<Row> {
    let mut random = fastrand::Rng::with_seed(1);
    let inserts: Vec<usize> =
        (0..ITEMS).map(|len| if moves > 0 { len } else { random.usize(..=len) }).collect();
    let moves: Vec<[usize; 2]> =
        (0..moves).map(|_| [random.usize(..ITEMS), random.usize(..ITEMS)]).collect();
    let mut expected = Vec::new();
    inserts.iter().zip(0..).for_each(|(at, value)| expected.insert(*at, value));
    for [from, to] in &moves {
        let value = expected.remove(*from);
        expected.insert(*to, value);
    }

    let ours = Contender::new("syncline", || {
        let mut list = Sequence::new(PeerId::new(1));
        let edit = |list: &mut Sequence<u64>| {
            inserts.iter().zip(0..).try_for_each(|(at, value)| list.insert(*at, value))?;
            moves.iter().try_for_each(|[from, to]| list.move_to(*from, *to))
        };
        black_box(list.record(edit)).0?;
        Ok(list.iter().copied().collect())
    });
    let theirs = Contender::new("loro", || {
        let doc = LoroDoc::new();
        let list = doc.get_movable_list("l");
        inserts.iter().zip(0_i64..).try_for_each(|(at, value)| list.insert(*at, value))?;
        moves.iter().try_for_each(|[from, to]| list.mov(*from, *to))?;
        doc.commit();
        list.to_vec()
            .iter()
            .map(|value| Ok(value.as_i64().context("not a number")?.cast_unsigned()))
            .collect()
    });
    race::<Vec<u64>>(case, &expected, ours, vec![theirs])
}
