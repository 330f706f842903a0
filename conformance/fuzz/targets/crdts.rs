//! The deltas and snapshots of every CRDT. The first byte chooses the type. The first part is a
//! snapshot without its checksum, or empty for a sound one, and the others are deltas.

use std::fmt::Debug;

use syncline_crdt::{
    Block, Counter, Crdt, Delta, Document, LeafKind, LwwMap, LwwRegister, MvRegister, NodeId,
    OrSet, PeerId, RichEdit, RichText, Seed, Sequence, Stamp, Text, Tree, Unit,
};

use super::{joined, parts};

pub trait Subject: Crdt {
    /// Makes the edit with this number, if it can.
    fn edit(&mut self, step: u64);
    fn read(&self) -> impl PartialEq + Debug + use<Self>;

    /// Five deltas by one peer, from the empty state on.
    fn history(peer: u64) -> (Self, Vec<Vec<u8>>) {
        let mut crdt = Self::new(PeerId::new(peer));
        let deltas = (0..5).map(|step| crdt.record(|crdt| crdt.edit(step)).1.encode()).collect();
        (crdt, deltas)
    }
}

fn stamp(step: u64) -> Stamp {
    Stamp { wall_micros: step, logical: 0, peer: PeerId::new(1) }
}

macro_rules! subjects {
    ($($subject:ty: |$crdt:ident, $step:ident| $edit:expr, $read:expr;)*) => {
        $(impl Subject for $subject {
            fn edit(&mut self, $step: u64) {
                let $crdt = self;
                _ = $edit;
            }

            fn read(&self) -> impl PartialEq + Debug + use<> {
                let $crdt = self;
                $read
            }
        })*

        const SUBJECTS: &[(fn(&[u8]), fn() -> [Vec<u8>; 2])] = &[$((check::<$subject>, seeds_of::<$subject>)),*];
    };
}

subjects! {
    Text: |text, step| text.splice(text.len() / 2, usize::from(step % 2 == 1), "é😀x"),
        (text.to_string(), text.len_in(Unit::Utf16));
    Counter: |counter, step| counter.add(2 - step as i64), counter.value();
    OrSet<u64>: |set, step| if step == 3 { set.remove(&1) } else { set.insert(step) },
        set.iter().copied().collect::<std::collections::BTreeSet<_>>();
    LwwRegister<u64>: |register, step| register.set(step, stamp(step)), register.get().copied();
    MvRegister<u64>: |register, step| register.set(step), register.values().into_iter().copied().collect::<Vec<_>>();
    LwwMap<u64, u64>: |map, step| if step == 3 { map.remove(1, stamp(step)) } else { map.insert(step, step, stamp(step)) },
        map.iter().map(|(key, value)| (*key, *value)).collect::<std::collections::BTreeMap<_, _>>();
    Sequence<u64>: |items, step| match step {
        2 => items.move_to(0, 1),
        3 => items.replace(0, step),
        4 => items.remove(1),
        _ => items.push(step),
    }, items.iter().copied().collect::<Vec<_>>();
    Tree: |tree, step| {
        let ends = (tree.children(NodeId::ROOT).next(), tree.children(NodeId::ROOT).nth(1));
        match (step, ends) {
            (1, (Some(leaf), _)) => tree.split_leaf(leaf, 1).map(drop),
            (2, (Some(leaf), _)) => tree.edit_leaf(leaf, 0, 1, "é"),
            (3, (Some(leaf), next @ Some(_))) => tree.reorder(leaf, next),
            (4, (Some(leaf), Some(next))) => tree.merge_leaves(leaf, next),
            _ => tree.create(NodeId::ROOT, None, Seed::Leaf(LeafKind::Raw, "ab".into())).map(drop),
        }
    }, tree.walk().map(|(depth, node)| (depth, tree.get(node))).collect::<Vec<_>>();
    RichText: |text, step| match step {
        1 => text.mark(0..2, "link", "a"),
        2 => text.split_block(1, &Block::new("heading").with("level", 2).within(["list"])),
        3 => text.mark(1..3, "comment", 1),
        _ => text.splice(text.len() / 2, usize::from(step > 0), "é😀x"),
    }, (text.content(), text.content().to_html(), text.content().to_markdown());
    Document: |document, step| match step {
        0 => document.set("/a", &serde_json::json!([1, { "b": 2 }])).and(document.add("/n", 1)),
        1 => document.move_to("/a/1", "/c").and(document.insert("/a/0", "x")),
        2 => document.splice("/c/t", 0, 0, "é😀").and(document.set("/c/b", &3)),
        3 => document.edit_rich("/r", &RichEdit::SplitBlock(0, Block::new("quote"))),
        _ => document.move_to("/c", "/a/1").and(document.remove("/a")),
    }, document.value();
}

pub fn run(input: &[u8]) {
    if let Some((&choice, rest)) = input.split_first() {
        SUBJECTS[usize::from(choice) % SUBJECTS.len()].0(rest);
    }
}

fn check<C: Subject>(input: &[u8]) {
    let (mut parts, peer) = (parts(input), PeerId::new(3));
    let mut crdt = match parts.next().unwrap_or_default() {
        [] => C::history(2).0.fork(peer),
        body => match C::decode(peer, &[body, &crc32fast::hash(body).to_le_bytes()].concat()) {
            Ok(crdt) => crdt,
            Err(_) => return,
        },
    };
    for delta in parts.filter_map(|part| C::Delta::decode(part).ok()) {
        let (before, is_sound) = (crdt.read(), crdt.check(&delta).is_ok());
        assert_eq!(crdt.apply(&delta).is_ok(), is_sound);
        assert!(is_sound || crdt.read() == before, "a refused delta has changed something");
    }
    // Whatever was let in must still be usable, and must survive being stored.
    (0..5).for_each(|step| crdt.edit(step));
    let stored = C::decode(peer, &crdt.encode()).expect("it reads its own encoding");
    assert_eq!(stored.read(), crdt.read());
    _ = C::history(1).0.merge(&crdt);
}

fn seeds_of<C: Subject>() -> [Vec<u8>; 2] {
    let ((one, deltas), (mut both, _)) = (C::history(1), C::history(2));
    let news = one.delta_since(&both.version()).encode();
    both.merge(&one).expect("both are sound");
    let mut snapshot = both.encode();
    snapshot.truncate(snapshot.len() - size_of::<u32>());
    [joined([Vec::new()].into_iter().chain(deltas)), joined([snapshot, news])]
}

pub fn seeds() -> Vec<Vec<u8>> {
    let all = (0..)
        .zip(SUBJECTS)
        .flat_map(|(choice, (_, seeds))| seeds().map(|seed| [vec![choice], seed].concat()));
    all.collect()
}
