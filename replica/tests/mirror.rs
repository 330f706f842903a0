//! Folding plain frames into a graph, and views on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};
use syncline_replica::{Action, Derived, Mirror, MirrorError};
use syncline_wire::plain::Frame;
use syncline_wire::{Epoch, NodeId};

fn node(id: u64, tag: &str, key: &str, value: u8) -> Value {
    json!({"node": id, "type_tag": tag, "key": key, "state": {"Payload": [value]}})
}

fn set(id: u64, value: u8) -> Value {
    json!({"CellSet": {"node": id, "payload": {"Inline": [value]}}})
}

fn snapshot(epoch: u64) -> Frame {
    let nodes = [
        node(1, "price", "items/a", 2),
        node(2, "price", "items/b", 3),
        node(3, "sum", "total", 5),
    ];
    let edges = [1, 2].map(|dependency| json!({"dependent": 3, "dependency": dependency}));
    serde_json::from_value(
        json!({"Snapshot": {"epoch": epoch, "nodes": nodes, "edges": edges, "roots": [1, 2]}}),
    )
    .unwrap()
}

fn delta(base: u64, ops: Value) -> Frame {
    serde_json::from_value(json!({"Delta": {"base_epoch": base, "epoch": base + 1, "ops": ops}}))
        .unwrap()
}

fn mirror() -> Mirror {
    let mut mirror = Mirror::new();
    assert_eq!(mirror.apply(&snapshot(5)), Ok(Action::Apply));
    mirror
}

fn ids(ids: impl Iterator<Item = NodeId>) -> Vec<u64> {
    ids.map(NodeId::get).collect()
}

#[test]
fn every_index_follows_every_operation() {
    let mut mirror = mirror();
    let ops = json!([
        {"NodeRemove": {"node": 1}},
        {"NodeAdd": node(1, "queue", "jobs", 0)},
        {"NodeAdd": node(4, "price", "items/a", 7)},
        {"EdgeAdd": {"dependent": 3, "dependency": 4}},
        {"Invalidate": {"node": 3}},
        {"QueuePush": {"node": 1, "payload": {"Inline": [1]}}},
        {"QueuePush": {"node": 1, "payload": {"Inline": [2]}}},
        {"QueuePop": {"node": 1}},
        {"QueueClose": {"node": 1}},
    ]);
    mirror.apply(&delta(5, ops)).unwrap();
    assert_eq!(ids(mirror.of_type("price").map(|node| node.id)), [2, 4]);
    assert_eq!(ids(mirror.scan("items/").map(|node| node.id)), [4, 2]);
    assert_eq!(
        (ids(mirror.dependencies(NodeId::new(3))), ids(mirror.roots())),
        (vec![2, 4], vec![2])
    );
    assert_eq!(ids(mirror.dependents(NodeId::new(1))), [0; 0]);
    let jobs = mirror.by_key("jobs").unwrap();
    assert_eq!((json!(jobs.queue), jobs.is_closed), (json!([{"Inline": [2]}]), true));
    assert!(mirror.by_key("total").unwrap().is_stale);

    mirror
        .apply(&delta(6, json!([{"SlotValue": {"node": 3, "payload": {"Inline": [10]}}}])))
        .unwrap();
    let total = mirror.node(NodeId::new(3)).unwrap();
    assert_eq!((total.bytes(), total.is_stale), (Some(&[10][..]), false));

    mirror.apply(&snapshot(9)).unwrap();
    let fresh = self::mirror();
    assert!(mirror.nodes().eq(fresh.nodes()) && mirror.edges().eq(fresh.edges()));
    assert!(mirror.by_key("jobs").is_none() && mirror.of_type("queue").next().is_none());
}

#[test]
fn a_frame_that_does_not_fit_changes_nothing() {
    let mut mirror = mirror();
    let from = Epoch::new(5);
    assert_eq!(mirror.apply(&delta(7, json!([set(1, 9)]))), Ok(Action::RequestSnapshot { from }));
    assert_eq!(mirror.apply(&delta(4, json!([set(1, 9)]))), Ok(Action::Ignore));
    assert_eq!(mirror.apply(&snapshot(3)), Ok(Action::Ignore));
    let ops = json!([set(1, 9), {"NodeRemove": {"node": 2}}, set(2, 9)]);
    assert_eq!(mirror.apply(&delta(5, ops)), Err(MirrorError::UnknownNode(NodeId::new(2))));
    assert!(mirror.nodes().eq(self::mirror().nodes()) && mirror.epoch() == from);
    assert_eq!(Mirror::with_max_entries(4).apply(&snapshot(1)), Err(MirrorError::TooLarge(4)));

    // The producer may have been restored meanwhile.
    mirror.reconnected();
    assert_eq!(mirror.apply(&delta(5, json!([]))), Ok(Action::RequestSnapshot { from }));
    assert_eq!((mirror.apply(&snapshot(3)), mirror.epoch().get()), (Ok(Action::Apply), 3));
}

#[test]
fn a_view_recomputes_only_for_what_it_last_read_and_tells_only_of_differences() {
    let (mut mirror, runs) = (mirror(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&runs);
    let mut view = Derived::<Mirror, _>::new(move |graph| {
        counted.fetch_add(1, Ordering::SeqCst);
        let chosen = graph.by_key("special").or_else(|| graph.by_key("items/a"));
        chosen.and_then(|node| node.bytes()).map(|price| price[0] > 5)
    });
    let mut after = |frame: Frame| {
        mirror.apply(&frame).unwrap();
        (view.changed(&mirror).copied(), runs.load(Ordering::SeqCst))
    };
    assert_eq!(after(snapshot(5)), (Some(Some(false)), 1));
    assert_eq!(after(snapshot(6)), (None, 1));
    assert_eq!(after(delta(6, json!([set(2, 9), set(1, 2)]))), (None, 1));
    assert_eq!(after(delta(7, json!([set(1, 3), set(1, 4)]))), (None, 2));
    assert_eq!(
        after(delta(8, json!([{"NodeAdd": node(9, "price", "special", 8)}]))),
        (Some(Some(true)), 3)
    );
    assert_eq!(after(delta(9, json!([set(1, 0)]))), (None, 3));
}

#[test]
fn an_observer_of_edges_is_told_until_it_leaves() {
    let (mut mirror, (tell, told)) = (mirror(), std::sync::mpsc::channel());
    let subscription = mirror.observe(
        |graph| ids(graph.dependencies(NodeId::new(3))),
        move |inputs| tell.send(inputs.clone()).unwrap(),
    );
    mirror.apply(&delta(5, json!([{"NodeRemove": {"node": 1}}]))).unwrap();
    mirror.unobserve(subscription);
    mirror.apply(&delta(6, json!([{"NodeRemove": {"node": 2}}]))).unwrap();
    assert!(told.iter().eq([vec![1, 2], vec![2]]));
}
