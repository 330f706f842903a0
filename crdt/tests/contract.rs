//! What the `Crdt` and `Delta` traits promise, checked for every type.

use std::cell::Cell;

use syncline_crdt::{
    ApplyError, Counter, Crdt, DecodeError, Delta, EditError, OrSet, PeerId, RichText, Text,
};

const ADA: PeerId = PeerId::new((1 << 53) - 1);
const BOB: PeerId = PeerId::new(2);

/// A type seen as a tally, so that one test serves them all.
trait Tally: Crdt + Clone + std::fmt::Debug + Send + Sync {
    fn bump(&mut self) -> Result<(), EditError>;
    fn tally(&self) -> i128;

    fn commit(&mut self) -> Self::Delta {
        self.record(|value| value.bump().unwrap()).1
    }
}

impl Tally for Text {
    fn bump(&mut self) -> Result<(), EditError> {
        self.insert(self.len(), "|")
    }

    fn tally(&self) -> i128 {
        self.to_string().len() as i128
    }
}

impl Tally for RichText {
    fn bump(&mut self) -> Result<(), EditError> {
        self.insert(self.len(), "|")
    }

    fn tally(&self) -> i128 {
        self.content().len() as i128
    }
}

impl Tally for Counter {
    fn bump(&mut self) -> Result<(), EditError> {
        self.add(1)
    }

    fn tally(&self) -> i128 {
        self.value()
    }
}

impl Tally for OrSet<u64> {
    fn bump(&mut self) -> Result<(), EditError> {
        thread_local!(static UNUSED: Cell<u64> = const { Cell::new(0) });
        self.insert(UNUSED.replace(UNUSED.get() + 1)).map(drop)
    }

    fn tally(&self) -> i128 {
        self.len() as i128
    }
}

macro_rules! for_every_type {
    ($($test:ident),* $(,)?) => {
        mod text {
            $(#[test] fn $test() { super::$test::<super::Text>() })*
        }
        mod rich_text {
            $(#[test] fn $test() { super::$test::<super::RichText>() })*
        }
        mod set {
            $(#[test] fn $test() { super::$test::<super::OrSet<u64>>() })*
        }
        mod counter {
            $(#[test] fn $test() { super::$test::<super::Counter>() })*
        }
    };
}

for_every_type!(
    a_hole_is_refused_until_it_is_filled,
    a_delta_that_fails_halfway_changes_nothing,
    appended_deltas_do_the_work_of_both,
    a_partly_known_delta_adds_only_the_rest,
    recording_no_edit_gives_an_empty_delta,
    a_delta_applied_while_recording_is_not_recorded,
    a_rebuilt_replica_continues_without_reusing_ids,
    an_exhausted_clock_refuses_edits,
    one_edit_takes_at_most_25_bytes,
    a_newer_version_is_refused_by_name,
    any_damage_to_a_snapshot_is_noticed,
    a_cut_or_padded_delta_is_bad_data,
);

fn a_hole_is_refused_until_it_is_filled<T: Tally>() {
    let (mut ada, mut bob) = (T::new(ADA), T::new(BOB));
    let (first, second) = (ada.commit(), ada.commit());
    assert_eq!(bob.apply(&second), Err(ApplyError::MissingBase { peer: ADA, counter: 1 }));
    for delta in [&first, &second, &first, &second] {
        bob.apply(delta).unwrap();
    }
    assert_eq!(bob.tally(), 2);
}

fn a_delta_that_fails_halfway_changes_nothing<T: Tally>() {
    let (mut ada, mut bob) = (T::new(ADA), T::new(BOB));
    let (mut holed, _lost) = (ada.commit(), ada.commit());
    holed.append(ada.commit());
    assert!(bob.apply(&holed).is_err());
    assert_eq!(bob.encode(), T::new(BOB).encode());
}

fn appended_deltas_do_the_work_of_both<T: Tally>() {
    let (mut ada, mut bob) = (T::new(ADA), T::new(BOB));
    let mut all = T::Delta::default();
    (0..3).for_each(|_| all.append(ada.commit()));
    bob.apply(&T::Delta::decode(&all.encode()).unwrap()).unwrap();
    assert_eq!(bob.tally(), 3);
    assert!(all.is_by(ADA) && !all.is_by(BOB));
    all.append(bob.commit());
    assert!(!all.is_by(ADA));
}

fn a_partly_known_delta_adds_only_the_rest<T: Tally>() {
    let (mut ada, mut bob) = (T::new(ADA), T::new(BOB));
    let ([first, _, _], all) = ada.record(|ada| [ada.commit(), ada.commit(), ada.commit()]);
    bob.apply(&first).unwrap();
    bob.apply(&all).unwrap();
    assert_eq!(bob.encode(), ada.encode());
}

fn recording_no_edit_gives_an_empty_delta<T: Tally>() {
    let mut ada = T::new(ADA);
    assert!(!ada.commit().is_empty());
    assert!(ada.record(|ada| ada.advance_clock(9)).1.is_empty());
}

fn a_delta_applied_while_recording_is_not_recorded<T: Tally>() {
    let from_bob = T::new(BOB).commit();
    let ((), delta) = T::new(ADA).record(|ada| {
        ada.bump().unwrap();
        ada.apply(&from_bob).unwrap();
        ada.bump().unwrap();
    });
    assert!(delta.is_by(ADA));
    let mut reader = T::new(PeerId::new(3));
    reader.apply(&from_bob).unwrap();
    reader.apply(&delta).unwrap();
    assert_eq!(reader.tally(), 3);
}

fn a_rebuilt_replica_continues_without_reusing_ids<T: Tally>() {
    let (mut ada, mut hub) = (T::new(ADA), T::new(BOB));
    hub.apply(&ada.commit()).unwrap();
    let (kept, _rolled_back) = (ada.commit(), ada.commit());

    let mut rebuilt = T::decode(ADA, &hub.encode()).unwrap();
    rebuilt.apply(&kept).unwrap();
    assert_eq!(rebuilt.clock(), 2);
    rebuilt.advance_clock(ada.clock());
    let next = rebuilt.commit();
    assert_eq!(rebuilt.clock(), 4);

    assert_eq!(hub.check(&next), Err(ApplyError::MissingBase { peer: ADA, counter: 2 }));
    hub.apply(&kept).unwrap();
    hub.apply(&next).unwrap();
    assert_eq!((hub.tally(), rebuilt.tally()), (3, 3));
}

fn an_exhausted_clock_refuses_edits<T: Tally>() {
    let (mut ada, mut bob) = (T::new(ADA), T::new(BOB));
    ada.advance_clock(u64::MAX - 1);
    bob.apply(&T::Delta::decode(&ada.commit().encode()).unwrap()).unwrap();
    let (bumped, delta) = ada.record(T::bump);
    assert_eq!(bumped, Err(EditError::ClockExhausted));
    assert!(delta.is_empty());
    assert_eq!(T::decode(BOB, &bob.encode()).unwrap().tally(), 1);
}

fn one_edit_takes_at_most_25_bytes<T: Tally>() {
    let mut ada = T::new(ADA);
    ada.advance_clock(1_000_000);
    ada.commit();
    assert!(ada.commit().encode().len() <= 25);
}

fn a_newer_version_is_refused_by_name<T: Tally>() {
    let mut ada = T::new(ADA);
    let (mut delta, mut snapshot) = (ada.commit().encode(), ada.encode());
    (delta[1], snapshot[1]) = (2, 2);
    let error = T::Delta::decode(&delta).unwrap_err();
    assert!(error.to_string().contains("delta version 2 is newer"));
    let error = T::decode(ADA, &snapshot).unwrap_err();
    assert!(error.to_string().contains("snapshot version 2 is newer"));
}

fn any_damage_to_a_snapshot_is_noticed<T: Tally>() {
    let mut ada = T::new(ADA);
    ada.commit();
    let snapshot = ada.encode();
    for at in 2..snapshot.len() {
        let mut flipped = snapshot.clone();
        flipped[at] ^= 1;
        assert_eq!(T::decode(ADA, &flipped).unwrap_err(), DecodeError::Checksum);
        assert_eq!(T::decode(ADA, &snapshot[..at]).unwrap_err(), DecodeError::Checksum);
    }
}

fn a_cut_or_padded_delta_is_bad_data<T: Tally>() {
    let mut ada = T::new(ADA);
    let delta = ada.commit().encode();
    let cuts = (0..delta.len()).map(|len| delta[..len].to_vec());
    for bytes in cuts.chain([[&delta[..], &[0]].concat(), ada.encode()]) {
        assert!(matches!(T::Delta::decode(&bytes), Err(DecodeError::BadData(_))));
    }
}
