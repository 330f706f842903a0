//! The laws of merging, on seeded random histories of every type.

use fastrand::Rng;
use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_crdt::*;

trait Subject:
    Crdt<Delta: Serialize + DeserializeOwned> + Clone + Serialize + DeserializeOwned
{
    /// Makes an edit, or fails to, as on an empty value.
    fn edit(&mut self, random: &mut Rng) -> Result<(), EditError>;
    fn read(&self) -> String;
}

fn sorted(items: impl Iterator<Item: Ord + std::fmt::Debug>) -> String {
    format!("{:?}", items.collect::<std::collections::BTreeSet<_>>())
}

fn stamp(peer: PeerId, random: &mut Rng) -> Stamp {
    Stamp { wall_micros: [1, 2, 1 << 60][random.usize(..3)], logical: 0, peer }
}

macro_rules! subjects {
    ($($name:ident: $type:ty, |$it:ident, $random:ident| $edit:expr, $read:expr;)*) => {$(
        impl Subject for $type {
            fn edit(&mut self, $random: &mut Rng) -> Result<(), EditError> {
                let $it = self;
                $edit
            }

            fn read(&self) -> String {
                let $it = self;
                $read
            }
        }

        mod $name {
            use super::*;

            #[test]
            fn merging_is_commutative_associative_and_idempotent() {
                (0..40).for_each(merge_laws::<$type>);
            }

            #[test]
            fn deltas_in_any_order_equal_merging() {
                (0..40).for_each(delivery::<$type>);
            }

            #[test]
            fn equal_versions_mean_equal_values() {
                (0..100).for_each(misdelivery::<$type>);
            }

            #[test]
            fn encodings_round_trip_and_damage_is_an_error() {
                (0..6).for_each(encodings::<$type>);
            }

            #[test]
            fn the_sample_of_version_1_opens_and_takes_a_late_delta() {
                sample::<$type>(concat!("v1/", stringify!($name)));
            }
        }
    )*};
}

subjects! {
    counter: Counter, |it, random| it.add(random.i64(..)), it.value().to_string();
    text: Text, |it, random| it.splice(random.usize(..=it.len()), random.usize(..2), ["", "é", "ab"][random.usize(..3)]), it.to_string();
    set: OrSet<u64>, |it, random| {
        if random.bool() { it.insert(random.u64(..5)) } else { it.remove(&random.u64(..5)) }.map(drop)
    }, sorted(it.iter());
    lww: LwwRegister<u64>, |it, random| it.set(random.u64(..3), stamp(it.peer(), random)), format!("{:?}", it.get());
    multi: MvRegister<u64>, |it, random| it.set(random.u64(..3)), format!("{:?}", it.values());
    map: LwwMap<u64, u64>, |it, random| {
        let (key, stamp) = (random.u64(..4), stamp(it.peer(), random));
        if random.bool() { it.insert(key, random.u64(..), stamp) } else { it.remove(key, stamp) }
    }, sorted(it.iter());
    sequence: Sequence<u64>, |it, random| {
        let at = random.usize(..=it.len());
        match random.u8(..6) {
            0 => it.remove(at),
            1 => it.replace(at, random.u64(..)),
            2 | 3 => it.move_to(at, random.usize(..=it.len())),
            _ => it.insert(at, random.u64(..)),
        }
    }, format!("{:?}", it.iter().collect::<Vec<_>>());
    rich_text: RichText, |it, random| {
        let (start, end) = (random.usize(..=it.len()), random.usize(..=it.len()));
        match random.u8(..6) {
            0 | 1 => it.mark(start..end, ["bold", "link", "comment"][random.usize(..3)], random.u32(..3)),
            2 => it.split_block(start, &Block::new("heading").with("level", 2)),
            _ => it.splice(start, random.usize(..2), ["", "é", "ab"][random.usize(..3)]),
        }
    }, it.content().to_quill().to_string();
    document: Document, |it, random| {
        let [path, other] = [(); 2].map(|()| ["/a", "/b", "/a/0", "/a/1", "/b/c", "/b/c/0", "/t"][random.usize(..7)]);
        match random.u8(..9) {
            0 => it.remove(path),
            1 | 2 => it.move_to(path, other),
            3 => it.set(path, &random.u8(..)),
            4 => it.add("/n", 1),
            5 => it.splice("/t", 0, random.usize(..2), "é"),
            6 => it.edit_rich("/r", &RichEdit::SplitBlock(0, Block::new("quote"))),
            _ => it.insert(path, &[random.u8(..)]),
        }
    }, it.value().to_string();
    tree: Tree, |it, random| {
        let node = random.choice(it.walk().map(|(_, node)| node).chain([NodeId::ROOT]).collect::<Vec<_>>()).unwrap();
        let parent = it.parent(node).unwrap_or(NodeId::ROOT);
        let sibling = it.children(parent).nth(random.usize(..3));
        match random.u8(..10) {
            0 => it.remove(node),
            1 => it.reorder(node, sibling),
            2 => it.split_leaf(node, random.usize(..3)).map(drop),
            3 => it.merge_leaves(sibling.unwrap_or(node), node),
            4..=6 => it.edit_leaf(node, random.usize(..2), random.usize(..2), "é"),
            7 => it.create(node, None, Seed::Element("e".into())).map(drop),
            _ => it.create(parent, sibling, Seed::Leaf(LeafKind::Raw, random.u16(..).to_string())).map(drop),
        }
    }, format!("{:?}", it.walk().map(|(depth, node)| (depth, it.get(node))).collect::<Vec<_>>());
}

/// Three replicas that edit and sometimes merge or reload, and the delta of each edit.
fn history<T: Subject>(random: &mut Rng) -> ([T; 3], Vec<T::Delta>) {
    let (mut replicas, mut deltas) = ([1, 2, 3].map(|peer| T::new(PeerId::new(peer))), Vec::new());
    for _ in 0..50 {
        let (one, other) = (random.usize(..3), replicas[random.usize(..3)].clone());
        let replica = &mut replicas[one];
        match random.u8(..8) {
            0 | 1 => _ = replica.merge(&other).unwrap(),
            2 => *replica = T::decode(replica.peer(), &replica.encode()).unwrap(),
            _ => deltas.push(replica.record(|replica| replica.edit(random)).1),
        }
    }
    (replicas, deltas)
}

fn state<T: Subject>(replica: &T) -> (String, T::Version) {
    (replica.read(), replica.version())
}

fn joined<T: Subject>(one: &T, other: &T) -> T {
    let mut joined = one.clone();
    joined.merge(other).unwrap();
    joined
}

fn merge_laws<T: Subject>(seed: u64) {
    let ([a, b, c], _) = history::<T>(&mut Rng::with_seed(seed));
    let mut both = joined(&a, &b);
    assert_eq!(state(&both), state(&joined(&b, &a)), "seed {seed}");
    assert_eq!(state(&joined(&both, &c)), state(&joined(&a, &joined(&b, &c))), "seed {seed}");
    assert_eq!(state(&joined(&both, &b)), state(&both), "seed {seed}");
    assert!(!both.merge(&a).unwrap() && a.delta_since(&both.version()).is_empty(), "seed {seed}");
}

fn delivery<T: Subject>(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let ([a, b, c], mut held) = history::<T>(&mut random);
    held.extend([
        held[0].clone(),
        a.delta_since(&b.version()),
        c.delta_since(&T::Version::default()),
    ]);
    random.shuffle(&mut held);
    let mut receiver = T::new(PeerId::new(4));
    for _ in 0..held.len() {
        held.retain(|delta| {
            let (before, verdict) = (state(&receiver), receiver.check(delta));
            assert_eq!(
                receiver.apply(&T::Delta::decode(&delta.encode()).unwrap()),
                verdict,
                "seed {seed}"
            );
            assert!(
                verdict.is_ok()
                    || matches!(verdict, Err(ApplyError::MissingBase { .. }))
                        && state(&receiver) == before,
                "seed {seed}: {verdict:?}"
            );
            verdict.is_err()
        });
    }
    assert_eq!(state(&receiver), state(&joined(&joined(&a, &b), &c)), "seed {seed}");
}

/// A delta made for one replica reaches another, which may lack what it leaves out.
fn misdelivery<T: Subject>(seed: u64) {
    let ([a, b, mut c], mut held) = history::<T>(&mut Rng::with_seed(seed));
    if c.apply(&a.delta_since(&b.version())).is_ok() {
        // Whatever it now claims to have, it must show.
        let (mut rebuilt, claimed) = (T::new(PeerId::new(4)), c.version());
        let is_claimed = |delta: &T::Delta| {
            let mut probe = c.clone();
            probe.apply(delta).is_ok() && probe.version() == claimed
        };
        held.retain(is_claimed);
        held.iter().for_each(|delta| _ = rebuilt.apply(delta));
        assert!(rebuilt.version() != claimed || rebuilt.read() == c.read(), "seed {seed}");
    }
}

fn through_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

fn encodings<T: Subject>(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let ([a, b, _], _) = history::<T>(&mut random);
    assert_eq!((state(&through_json(&a)), through_json(&a).peer()), (state(&a), a.peer()));
    let (mut receiver, delta) = (b.clone(), a.delta_since(&through_json(&b.version())));
    receiver.apply(&through_json(&delta)).unwrap();
    assert_eq!(state(&receiver), state(&joined(&a, &b)));

    let (snapshot, everything) = (a.encode(), a.delta_since(&T::Version::default()).encode());
    assert_eq!(
        T::decode(a.peer(), &snapshot[..snapshot.len() - 1]).err(),
        Some(DecodeError::Checksum)
    );
    for at in 0..everything.len() {
        assert!(T::Delta::decode(&everything[..at]).is_err());
        let (mut changed, mut receiver) = (everything.clone(), b.clone());
        changed[at] = random.u8(..) >> random.u8(..8);
        // Whatever is taken in must leave a replica that still works.
        if T::Delta::decode(&changed).is_ok_and(|delta| receiver.apply(&delta).is_ok()) {
            _ = receiver.edit(&mut random);
            assert!(T::decode(b.peer(), &receiver.encode()).is_ok(), "seed {seed}, byte {at}");
        }
    }
}

/// Samples were written by the release of their version, and are never written again.
fn sample<T: Subject>(name: &str) {
    let read = |end| {
        std::fs::read(format!("{}/tests/samples/{name}.{end}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    };
    let (before, after, version): (String, String, T::Version) =
        serde_json::from_slice(&read("json")).unwrap();
    let mut opened = T::decode(PeerId::new(9), &read("snapshot")).unwrap();
    assert_eq!(opened.read(), before);
    opened.apply(&T::Delta::decode(&read("delta")).unwrap()).unwrap();
    assert_eq!(state(&opened), (after, version));
}
