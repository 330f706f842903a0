//! How a counter behaves, through its public API.

use std::collections::BTreeSet;

use fastrand::Rng;
use syncline_crdt::rebase::{Cause, Rebase, Withdrawn};
use syncline_crdt::{Counter, CounterDelta, Crdt, DecodeError, Delta, EditError, PeerId};

fn counter(peer: u64) -> Counter {
    Counter::new(PeerId::new(peer))
}

#[test]
fn additions_sum_exactly_in_any_order_of_delivery() {
    let mut rng = Rng::with_seed(1);
    let mut writers: Vec<_> = (0..5).map(counter).collect();
    let (mut sum, mut waiting) = (0, Vec::new());
    for _ in 0..300 {
        let amount = [i64::MIN, i64::MAX, i64::MAX, rng.i64(..)][rng.usize(..4)];
        sum += i128::from(amount);
        let ((), delta) = writers[rng.usize(..5)].record(|writer| writer.add(amount).unwrap());
        let delta = CounterDelta::decode(&delta.encode()).unwrap();
        waiting.extend([delta.clone(), delta]);
    }
    let mut reader = counter(9);
    while !waiting.is_empty() {
        rng.shuffle(&mut waiting);
        waiting.retain(|delta| reader.apply(delta).is_err());
    }
    assert_eq!(reader.value(), sum);
    assert_eq!(Counter::decode(PeerId::new(9), &reader.encode()).unwrap().value(), sum);
}

#[test]
fn a_peer_at_the_end_of_its_clock_does_not_stop_the_others() {
    let (mut ada, mut bob) = (counter(1), counter(2));
    ada.advance_clock(u64::MAX - 1);
    bob.apply(&ada.record(|ada| ada.add(1)).1).unwrap();
    bob.add(1).unwrap();
    assert_eq!(bob.value(), 2);
}

#[test]
fn a_total_beyond_the_limit_is_refused() {
    // Peer 1's first operation, with a total of 2^94 and of twice that.
    let delta = |top| CounterDelta::decode(&[b'c', 1, 1, 1, 1, 0, 0x80, 0x80, 0x80, 0x80, top, 1]);
    let mut full = counter(1);
    full.apply(&delta(0x08).unwrap()).unwrap();
    assert_eq!(full.add(1), Err(EditError::TooLarge));
    assert_eq!(full.value(), 1 << 94);
    assert!(matches!(delta(0x10), Err(DecodeError::BadData(_))));
}

#[test]
fn an_addition_gets_another_id_for_each_amount_that_is_withdrawn_before_it() {
    let id_without = |amount: i64| {
        let (mut counter, mut withdrawn) = (Counter::new(PeerId::new(1)), Withdrawn::default());
        let [first, mut second] = [amount, 7].map(|it| counter.record(|sum| sum.add(it)).1);
        Counter::withdraw(&first, amount.into(), Cause(1), &mut withdrawn);
        Counter::rebase(&mut second, 7, &mut withdrawn).unwrap();
        let mut reader = Counter::new(PeerId::new(2));
        reader.apply(&second).unwrap();
        assert_eq!(reader.value(), 7);
        reader.version().get(PeerId::new(1))
    };
    let ids = BTreeSet::from_iter((-1000..1000).map(id_without).chain([2]));
    assert_eq!(ids.len(), 2001);
}
