//! Documents against plain JSON, on seeded random histories.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use syncline_crdt::rebase::{Aliases, Cause, Rebase, Withdrawn};
use syncline_crdt::revert::Revert;
use syncline_crdt::*;

fn shown(document: &Document) -> Value {
    document.to().unwrap()
}

fn paths(value: &Value, path: String, all: &mut Vec<String>) {
    let members = value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it));
    let items =
        value.as_array().into_iter().flatten().enumerate().map(|(at, it)| (at.to_string(), it));
    members.chain(items).for_each(|(step, child)| paths(child, format!("{path}/{step}"), all));
    all.push(path);
}

fn random_path(value: &Value, random: &mut Rng) -> String {
    let mut all = Vec::new();
    paths(value, String::new(), &mut all);
    all.swap_remove(random.usize(..all.len()))
}

/// A key or an index in one of the containers.
fn random_place(value: &Value, random: &mut Rng) -> String {
    let parent = random_path(value, random);
    match value.pointer(&parent).unwrap() {
        Value::Array(items) => format!("{parent}/{}", random.usize(..=items.len())),
        Value::Object(_) => format!("{parent}/{}", random.char('a'..='d')),
        _ => random_place(value, random),
    }
}

fn random_value(levels: u8, random: &mut Rng) -> Value {
    match random.u8(..if levels == 0 { 1 } else { 3 }) {
        0 => json!(random.u8(..4)),
        1 => (0..random.u8(..4)).map(|_| random_value(levels - 1, random)).collect(),
        _ => Value::Object(
            (0..random.u8(..3))
                .map(|_| {
                    (["a", "b", "id"][random.usize(..3)].into(), random_value(levels - 1, random))
                })
                .collect(),
        ),
    }
}

fn take(value: &mut Value, path: &str) -> Value {
    let (parent, step) = path.rsplit_once('/').unwrap();
    match value.pointer_mut(parent).unwrap() {
        Value::Array(items) => items.remove(step.parse().unwrap()),
        map => map.as_object_mut().unwrap().remove(step).unwrap(),
    }
}

fn add(value: &mut Value, path: &str, new: Value) {
    let (parent, step) = path.rsplit_once('/').unwrap();
    match value.pointer_mut(parent).unwrap() {
        Value::Array(items) => items.insert(step.parse().unwrap(), new),
        map => _ = map.as_object_mut().unwrap().insert(step.into(), new),
    }
}

/// Makes one edit, and checks it against the same edit of plain JSON.
fn random_edit(document: &mut Document, random: &mut Rng) {
    let mut model = shown(document);
    let (path, place, new) =
        (random_path(&model, random), random_place(&model, random), random_value(2, random));
    let edited = match (random.u8(..10), document.kind(&path).unwrap()) {
        (0..5, NodeKind::Text) => {
            *model.pointer_mut(&path).unwrap() =
                json!(format!("é{}", model.pointer(&path).unwrap().as_str().unwrap()));
            document.splice(&path, 0, 0, "é")
        }
        (0..5, NodeKind::Counter) => {
            *model.pointer_mut(&path).unwrap() =
                json!(model.pointer(&path).unwrap().as_i64().unwrap() + 2);
            document.add(&path, 2)
        }
        (0 | 1, _) if !path.is_empty() => {
            let moved = take(&mut model, &path);
            let to = random_place(&model, random);
            add(&mut model, &to, moved);
            let is_item =
                shown(document).pointer(path.rsplit_once('/').unwrap().0).unwrap().is_array();
            if to.starts_with(&format!("{path}/")) && !is_item {
                return assert!(document.move_to(&path, &to).is_err());
            }
            document.move_to(&path, &to)
        }
        (2, _) if !path.is_empty() => {
            take(&mut model, &path);
            document.remove(&path)
        }
        (3, _) if !path.is_empty() => {
            *model.pointer_mut(&path).unwrap() = new.clone();
            document.set(&path, &new)
        }
        (4, _) => {
            for _ in 0..3 {
                let path = random_path(&model, random);
                let moved = if path.is_empty() || random.bool() {
                    random_value(2, random)
                } else {
                    take(&mut model, &path)
                };
                let place = random_place(&model, random);
                add(&mut model, &place, moved);
            }
            document.update(&model)
        }
        (5, _) => {
            let (kind, new) = if random.bool() {
                (NodeKind::Text, json!("x"))
            } else {
                (NodeKind::Counter, json!(1))
            };
            add(&mut model, &place, new.clone());
            document.create(&place, kind, &new)
        }
        _ => {
            add(&mut model, &place, new.clone());
            document.insert(&place, &new)
        }
    };
    edited.unwrap();
    assert_eq!(shown(document), model);
}

fn follow(copy: &mut Value, patch: DocumentPatch) {
    match patch {
        DocumentPatch::Set { path, value } if copy.pointer(&path).is_some() => {
            *copy.pointer_mut(&path).unwrap() = value.to().unwrap()
        }
        DocumentPatch::Set { path, value } | DocumentPatch::Insert { path, value } => {
            add(copy, &path, value.to().unwrap())
        }
        DocumentPatch::Remove { path } => _ = take(copy, &path),
        DocumentPatch::Move { from, path } => {
            let moved = take(copy, &from);
            add(copy, &path, moved)
        }
        DocumentPatch::Add { path, amount } => {
            *copy.pointer_mut(&path).unwrap() =
                json!(copy.pointer(&path).unwrap().as_i64().unwrap() + amount)
        }
        DocumentPatch::Splice { path, pos, delete, text, .. } => {
            let mut letters =
                Vec::from_iter(copy.pointer(&path).unwrap().as_str().unwrap().chars());
            letters.splice(pos..pos + delete, text.chars());
            *copy.pointer_mut(&path).unwrap() = json!(String::from_iter(letters));
        }
        other => panic!("{other:?}"),
    }
}

#[test]
fn replicas_converge_and_their_patches_tell_how() {
    for seed in 0..250 {
        let mut random = Rng::with_seed(seed);
        let mut replicas = [1, 2, 3].map(|peer| (Document::new(PeerId::new(peer)), json!({})));
        let mut deltas = Vec::new();
        for _ in 0..70 {
            let other = replicas[random.usize(..3)].0.clone();
            let (document, copy) = &mut replicas[random.usize(..3)];
            let ((), patches) = document.with_patches(|document| match random.u8(..4) {
                0 => _ = document.merge(&other).unwrap(),
                _ => deltas.push(document.record(|it| random_edit(it, &mut random)).1),
            });
            patches.into_iter().for_each(|patch| follow(copy, patch));
            assert_eq!(*copy, shown(document), "seed {seed}");
        }
        let mut reader = Document::new(PeerId::new(4));
        random.shuffle(&mut deltas);
        for _ in 0..deltas.len() {
            deltas.retain(|delta| reader.apply(delta).is_err());
        }
        let [(mut first, _), (second, _), (third, _)] = replicas;
        first.merge(&second).and_then(|_| first.merge(&third)).unwrap();
        let reloaded = Document::decode(PeerId::new(5), &first.encode()).unwrap();
        assert_eq!(
            [reader.value(), reloaded.value()],
            [first.value(), first.value()],
            "seed {seed}"
        );
    }
}

#[test]
fn moves_alone_never_copy_or_lose_a_node() {
    let ids = |document: &Document| {
        let mut all = Vec::new();
        paths(&shown(document), String::new(), &mut all);
        let ids = BTreeSet::from_iter(all.iter().map(|path| document.id(path).unwrap()));
        assert_eq!(ids.len(), all.len());
        ids
    };
    for seed in 0..300 {
        let (mut random, mut base) = (Rng::with_seed(seed), Document::new(PeerId::new(1)));
        base.update(&json!({ "a": [{}, [], { "a": {} }], "b": { "a": [], "b": 1 }, "c": {} }))
            .unwrap();
        let mut replicas = [2, 3, 4].map(|peer| base.fork(PeerId::new(peer)));
        for _ in 0..40 {
            let other = replicas[random.usize(..3)].clone();
            let document = &mut replicas[random.usize(..3)];
            let (path, mut rest) = (random_path(&shown(document), &mut random), shown(document));
            if path.is_empty() || random.u8(..5) == 0 {
                document.merge(&other).unwrap();
                assert_eq!(ids(document), ids(&base), "seed {seed}");
                continue;
            }
            take(&mut rest, &path);
            let to = random_place(&rest, &mut random);
            if rest.pointer(&to).is_none() || to.ends_with(|it: char| it.is_ascii_digit()) {
                _ = document.move_to(&path, &to);
            }
        }
    }
}

/// Without the members that undoing may have left empty.
fn solid(value: JsonValue) -> JsonValue {
    match value {
        JsonValue::List(items) => JsonValue::List(items.into_iter().map(solid).collect()),
        JsonValue::Map(members) => {
            let members = members.into_iter().map(|(key, member)| (key, solid(member)));
            let is_empty = |it: &JsonValue| ["{}", "[]", "\"\"", "0"].contains(&&*it.to_string());
            JsonValue::Map(members.filter(|(_, member)| !is_empty(member)).collect())
        }
        plain => plain,
    }
}

#[test]
fn update_keeps_each_node_that_has_an_id_wherever_it_goes() {
    fn forest(mut ids: Vec<u8>, random: &mut Rng) -> Value {
        let mut map = json!({ "list": [] });
        while let Some(id) = ids.pop() {
            let mut node = forest(ids.split_off(random.usize(..=ids.len())), random);
            node["id"] = json!(id);
            match random.choice(["a", "b"]).filter(|key| map.get(key).is_none() && random.bool()) {
                Some(key) => map[key] = node,
                None => map["list"].as_array_mut().unwrap().push(node),
            }
        }
        map
    }
    let nodes = |document: &Document| {
        let mut all = Vec::new();
        paths(&shown(document), String::new(), &mut all);
        let pair = |path: &String| Some((document.get(&format!("{path}/id"))?, document.id(path)?));
        BTreeMap::from_iter(all.iter().filter_map(pair))
    };
    for seed in 0..200 {
        let (mut random, mut document) = (Rng::with_seed(seed), Document::new(PeerId::new(1)));
        let (mut reader, mut copy) = (Document::new(PeerId::new(2)), json!({}));
        for _ in 0..4 {
            let (before, mut ids) = (nodes(&document), Vec::from_iter(0..8));
            random.shuffle(&mut ids);
            let value = forest(ids.split_off(2), &mut random);
            let delta = document.record(|it| it.update(&value).unwrap()).1;
            let patches = reader.with_patches(|it| it.apply(&delta).unwrap()).1;
            patches.into_iter().for_each(|patch| follow(&mut copy, patch));
            assert_eq!([&shown(&document), &copy], [&value; 2], "seed {seed}");
            let is_kept = |(id, node)| before.get(&id).is_none_or(|old| *old == node);
            assert!(nodes(&document).into_iter().all(is_kept), "seed {seed}");
        }
    }
}

#[test]
fn undoing_and_redoing_retrace_every_step() {
    for seed in 0..300 {
        let (mut random, mut document, mut copies) =
            (Rng::with_seed(seed), Document::new(PeerId::new(1)), Aliases::for_copies());
        let mut steps =
            Vec::from_iter((0..20).map(|_| {
                (document.value(), document.observe(|it| random_edit(it, &mut random)).1)
            }));
        for _ in 0..3 {
            let undo = |(before, step): (JsonValue, _)| {
                let (after, inverse) = (
                    document.value(),
                    document.observe(|it| it.revert(&step, &mut copies).unwrap()).1,
                );
                assert_eq!(solid(document.value()), solid(before), "seed {seed}");
                (after, inverse)
            };
            steps = steps.into_iter().rev().map(undo).collect();
        }
    }
}

#[test]
fn what_survives_a_rebase_applies_and_a_reissue_is_the_same() {
    let mut survivors = 0;
    for seed in 0..300 {
        let (mut random, mut base) = (Rng::with_seed(seed), Document::new(PeerId::new(1)));
        (0..6).for_each(|_| random_edit(&mut base, &mut random));
        let [mut document, mut survivor, mut again] =
            [2, 3, 4].map(|peer| base.fork(PeerId::new(peer)));
        let (mut withdrawn, mut aliases) = (Withdrawn::default(), Aliases::default());
        for number in 0..30 {
            let original = document.record(|it| random_edit(it, &mut random)).1;
            again
                .apply(
                    &again
                        .reissue(&original, &mut aliases)
                        .unwrap_or_else(|| panic!("seed {seed}")),
                )
                .unwrap();
            let mut delta = original.clone();
            if random.u8(..6) > 0 && Document::rebase(&mut delta, 0, &mut withdrawn).is_ok() {
                survivor.apply(&DocumentDelta::decode(&delta.encode()).unwrap()).unwrap();
                survivors += 1;
            } else {
                Document::withdraw(&original, 0, Cause(number), &mut withdrawn);
            }
        }
        assert_eq!(again.value(), document.value(), "seed {seed}");
    }
    assert!(survivors > 300 * 15, "{survivors}");
}
