//! Keyed maps, trees, blocks and queues.

use std::collections::BTreeSet;

use fastrand::Rng;
use syncline_reactive::blocks::{Block, carry_keys};
use syncline_reactive::{Graph, KeyedEdit, PopError, Queue, SourceMap, SourceTree, reconcile};

fn some_keys(random: &mut Rng) -> Vec<u8> {
    let mut keys = Vec::from_iter((0..9).filter(|_| random.u8(..4) > 0));
    random.shuffle(&mut keys);
    keys
}

fn longest_common(one: &[u8], other: &[u8]) -> usize {
    match (one, other) {
        ([first, one @ ..], [same, other @ ..]) if first == same => 1 + longest_common(one, other),
        ([_, rest @ ..], [_, other_rest @ ..]) => {
            longest_common(rest, other).max(longest_common(one, other_rest))
        }
        _ => 0,
    }
}

#[test]
fn reconciling_reaches_the_target_by_the_fewest_moves() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (old, new) = (some_keys(&mut random), some_keys(&mut random));
        let (mut keys, mut placed) = (old.clone(), 0);
        for edit in reconcile(&old, &new).unwrap() {
            let (KeyedEdit::Remove { key }
            | KeyedEdit::Insert { key, .. }
            | KeyedEdit::Move { key, .. }) = edit;
            keys.retain(|other| *other != key);
            if let KeyedEdit::Insert { after, .. } | KeyedEdit::Move { after, .. } = edit {
                keys.insert(
                    keys.iter().position(|it| Some(*it) == after).map_or(0, |at| at + 1),
                    key,
                );
                placed += 1;
            }
        }
        assert_eq!((&keys, placed), (&new, new.len() - longest_common(&old, &new)), "seed {seed}");
    }
    assert!(reconcile(&[], &[1, 1]).is_err());
}

#[test]
fn a_map_agrees_with_a_list_and_does_not_grow_with_churn() {
    let (mut random, mut graph, mut model) =
        (Rng::with_seed(1), Graph::new(), Vec::<(u32, u8)>::new());
    let (map, wanted) = (SourceMap::<u32, u8>::new(&mut graph), graph.source(0));
    let all = graph.computed(move |graph| {
        let keys = map.keys(graph)?.to_vec();
        keys.into_iter()
            .map(|key| Ok((key, map.get(graph, &key)?.unwrap())))
            .collect::<Result<Vec<_>, _>>()
    });
    let one = graph.computed(move |graph| graph.get(wanted).and_then(|key| map.get(graph, &key)));
    for step in 0..5000 {
        let (key, value) = (step / 10 + random.u32(..8), random.u8(..3));
        let at = model.iter().position(|entry| entry.0 == key);
        match (random.u8(..10), at) {
            (0, _) => {
                model = some_keys(&mut random)
                    .into_iter()
                    .map(|it| (key + u32::from(it), value))
                    .collect();
                map.reconcile(&mut graph, model.clone()).unwrap();
            }
            (1..4, Some(at)) => {
                let (entry, to) = (model.remove(at), random.usize(..=model.len()));
                model.insert(to, entry);
                map.move_to(&mut graph, &key, to).unwrap();
            }
            (4..7, _) => assert_eq!(
                map.remove(&mut graph, &key).unwrap(),
                at.map(|at| model.remove(at)).is_some()
            ),
            _ => {
                at.map(|at| model[at].1 = value).unwrap_or_else(|| model.push((key, value)));
                map.set(&mut graph, key, value).unwrap();
            }
        }
        if random.bool() {
            graph.set(wanted, key + 1).unwrap();
            assert_eq!(graph.get(all).unwrap(), model);
        }
        let key = graph.get(wanted).unwrap();
        assert_eq!(graph.get(one).unwrap(), model.iter().find(|it| it.0 == key).map(|it| it.1));
    }
    assert!(graph.len() < 150, "{graph:?}");
    map.dispose(&mut graph).unwrap();
    assert_eq!(graph.len(), 3);
}

#[test]
fn a_deep_tree_is_folded_moved_and_pruned() {
    let mut graph = Graph::new();
    let tree = SourceTree::new(&mut graph, 0u32, 1u32).unwrap();
    (1..5000).for_each(|id| tree.push(&mut graph, &(id - 1), id, 1).unwrap());
    tree.push(&mut graph, &0, 9000, 7).unwrap();
    let firsts = tree.fold(&mut graph, |own, below: &[u32]| own + below.first().unwrap_or(&0));
    assert_eq!(firsts.get(&mut graph, &0).unwrap(), 5000);
    tree.move_to(&mut graph, &9000, 0).unwrap();
    assert_eq!(firsts.get(&mut graph, &0).unwrap(), 8);
    tree.remove(&mut graph, &1).unwrap();
    let before = graph.len();
    firsts.prune(&mut graph).unwrap();
    assert_eq!((firsts.get(&mut graph, &0).unwrap(), before - graph.len()), (8, 4999));
    assert!(firsts.get(&mut graph, &2).is_err() && tree.remove(&mut graph, &0).is_err());
}

#[test]
fn equal_blocks_get_keys_of_their_own_and_keep_them() {
    let old = ["- todo", "- todo", "The end"].map(Block::new);
    let keys = carry_keys(&[], &old);
    let new = ["The end\r\n", "- todo", "- todo", "- todo"].map(Block::new);
    let carried = carry_keys(&Vec::from_iter(keys.iter().cloned().zip(old)), &new);
    assert_eq!(carried[..3], [2, 0, 1].map(|at| keys[at].clone()));
    assert_eq!(BTreeSet::from_iter(carried).len(), 4);
}

#[test]
fn a_producer_goes_on_when_its_queue_has_space() {
    let mut graph = Graph::new();
    let (queue, mut numbers) = (Queue::bounded(&mut graph, 2), 0..5);
    let produce = move |graph: &mut Graph| {
        while !queue.is_full(graph)? {
            let Some(number) = numbers.next() else { return queue.close(graph) };
            queue.push(graph, number).unwrap();
        }
        Ok(())
    };
    graph.effect(produce).unwrap();
    assert_eq!(queue.len(&mut graph).unwrap(), 2);
    assert!(std::iter::from_fn(|| queue.pop(&mut graph).ok()).eq(0..5));
    assert!(matches!(queue.pop(&mut graph), Err(PopError::Closed)));
}
