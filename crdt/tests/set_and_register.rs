//! The set and the register against a model that keeps every operation, and their clock.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use syncline_crdt::{
    ApplyError, Crdt, Delta, EditError, HybridClock, LwwRegister, LwwRegisterDelta, OrSet, PeerId,
    SetDelta, Stamp,
};

const ADA: PeerId = PeerId::new(1);
const BOB: PeerId = PeerId::new(2);

fn stamp(wall_micros: u64) -> Stamp {
    Stamp { wall_micros, logical: 0, peer: ADA }
}

/// Both types, beside the grow-only records that define them. Tags are unique numbers.
#[derive(Clone)]
struct Replica {
    set: OrSet<u64>,
    register: LwwRegister<u64>,
    adds: BTreeMap<u64, u64>,
    writes: BTreeMap<u64, Stamp>,
    ended: BTreeSet<u64>,
}

impl Replica {
    fn new(peer: PeerId) -> Self {
        let (adds, writes, ended) = Default::default();
        Self { set: OrSet::new(peer), register: LwwRegister::new(peer), adds, writes, ended }
    }

    fn edit(&mut self, tag: u64, rng: &mut Rng) -> (Vec<u8>, Vec<u8>) {
        let (element, stamp) = (rng.u64(..4), Stamp { logical: tag, ..stamp(rng.u64(..9)) });
        self.ended.extend(self.adds.iter().filter(|add| *add.1 == element).map(|add| add.0));
        self.ended.extend(self.writes.keys());
        let (_, set) = if rng.bool() {
            self.adds.insert(2 * tag, element);
            self.set.record(|set| set.insert(element).unwrap())
        } else {
            self.set.record(|set| set.remove(&element).unwrap())
        };
        self.writes.insert(2 * tag + 1, stamp);
        let (_, register) = self.register.record(|it| it.set(2 * tag + 1, stamp).unwrap());
        (set.encode(), register.encode())
    }

    fn merge(&mut self, other: &Self) {
        self.set.merge(&OrSet::decode(ADA, &other.set.encode()).unwrap()).unwrap();
        self.register.merge(&LwwRegister::decode(ADA, &other.register.encode()).unwrap()).unwrap();
        assert!(
            !self.set.merge(&other.set).unwrap() && !self.register.merge(&other.register).unwrap()
        );
        self.adds.extend(&other.adds);
        self.writes.extend(&other.writes);
        self.ended.extend(&other.ended);
    }

    fn matches_model(&self) -> bool {
        let adds = self.adds.iter().filter(|add| !self.ended.contains(add.0));
        let writes = self.writes.iter().filter(|write| !self.ended.contains(write.0));
        self.set.iter().collect::<BTreeSet<_>>() == adds.map(|add| add.1).collect()
            && self.register.get() == writes.max_by_key(|write| write.1).map(|write| write.0)
    }
}

/// Applies deltas in random order, repeating some, and retrying those that come early.
fn deliver<T: Crdt>(mut deltas: Vec<Vec<u8>>, rng: &mut Rng) -> Vec<u8> {
    let mut replica = T::new(PeerId::new(99));
    while !deltas.is_empty() {
        let index = rng.usize(..deltas.len());
        match replica.apply(&T::Delta::decode(&deltas[index]).unwrap()) {
            Ok(()) if rng.bool() => drop(deltas.swap_remove(index)),
            Ok(()) | Err(ApplyError::MissingBase { .. }) => {}
            Err(error) => panic!("{error}"),
        }
    }
    replica.encode()
}

#[test]
fn merges_and_deltas_in_any_order_agree_with_the_model() {
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut replicas = [1, 2, 3].map(|peer| Replica::new(PeerId::new(peer)));
        let mut deltas = Vec::new();
        for tag in 0..40 {
            let (other, replica) =
                (replicas[rng.usize(..3)].clone(), &mut replicas[rng.usize(..3)]);
            if rng.bool() {
                replica.merge(&other)
            } else {
                deltas.push(replica.edit(tag, &mut rng))
            }
            assert!(replica.matches_model(), "seed {seed}");
        }
        let (sets, registers) = deltas.into_iter().unzip();
        let expected = (
            deliver::<OrSet<u64>>(sets, &mut rng),
            deliver::<LwwRegister<u64>>(registers, &mut rng),
        );
        for mut replica in replicas.clone() {
            rng.shuffle(&mut replicas);
            replicas.iter().for_each(|other| replica.merge(other));
            assert_eq!((replica.set.encode(), replica.register.encode()), expected, "seed {seed}");
        }
    }
}

#[test]
fn rewriting_the_current_value_beats_an_earlier_concurrent_write() {
    let (mut ada, mut bob) = (LwwRegister::new(ADA), LwwRegister::new(BOB));
    ada.set(true, stamp(1)).unwrap();
    bob.merge(&ada).unwrap();
    bob.set(false, stamp(2)).unwrap();
    bob.apply(&ada.record(|ada| ada.set(true, stamp(3))).1).unwrap();
    ada.merge(&bob).unwrap();
    assert_eq!((ada.get(), bob.get()), (Some(&true), Some(&true)));
}

#[test]
fn the_last_stamp_and_counter_lock_nothing_for_other_writers() {
    let (mut ada, mut bob) = (LwwRegister::new(ADA), LwwRegister::new(BOB));
    ada.advance_clock(u64::MAX - 1);
    bob.apply(&ada.record(|ada| ada.set(1, stamp(u64::MAX))).1).unwrap();
    assert_eq!(ada.set(3, stamp(1)), Err(EditError::ClockExhausted));
    ada.apply(&bob.record(|bob| bob.set(2, stamp(5))).1).unwrap();
    assert_eq!((ada.get(), ada.stamp()), (Some(&2), Some(stamp(5))));
}

#[test]
fn the_clock_follows_near_stamps_only_and_never_overflows() {
    let mut clock = HybridClock::new(BOB);
    assert!(!clock.observe(stamp(1 << 60), 10));
    assert_eq!(clock.tick(10).unwrap().wall_micros, 10);
    assert!(clock.observe(Stamp { logical: u64::MAX, ..stamp(50) }, 10));
    assert_eq!(clock.tick(10), Ok(Stamp { peer: BOB, ..stamp(51) }));
    clock.observe(Stamp { logical: u64::MAX, ..stamp(u64::MAX) }, u64::MAX);
    assert_eq!(clock.tick(u64::MAX), Err(EditError::ClockExhausted));
}

#[test]
fn a_corrupt_delta_is_refused_or_leaves_a_loadable_state() {
    let (mut rng, mut author) = (Rng::with_seed(1), Replica::new(ADA));
    for tag in 0..2000 {
        let Replica { mut set, mut register, .. } = author.clone();
        let (mut for_set, mut for_register) = author.edit(tag, &mut rng);
        for bytes in [&mut for_set, &mut for_register] {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        if SetDelta::decode(&for_set).is_ok_and(|delta| set.apply(&delta).is_ok()) {
            assert_eq!(OrSet::<u64>::decode(BOB, &set.encode()).unwrap().len(), set.len());
        }
        if LwwRegisterDelta::decode(&for_register).is_ok_and(|delta| register.apply(&delta).is_ok())
        {
            assert_eq!(LwwRegister::decode(BOB, &register.encode()).unwrap().get(), register.get());
        }
        if tag % 8 == 0 {
            author = Replica::new(ADA);
        }
    }
}
