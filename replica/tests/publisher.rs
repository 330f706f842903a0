//! A published graph against its mirror.

use syncline_reactive::{Computed, Error, Graph, NodeId, Source};
use syncline_replica::{Mirror, Publisher};
use syncline_wire::plain::Frame;

/// Each node as its key, its value unless that is invalid, and the keys of its dependencies.
fn shown(mirror: &Mirror) -> Vec<String> {
    let key = |id| mirror.node(id).unwrap().key.clone().unwrap().to_string();
    let line = |node: &syncline_replica::MirrorNode| {
        let mut inputs = Vec::from_iter(mirror.dependencies(node.id).map(key));
        inputs.sort();
        format!(
            "{}={}<{}",
            key(node.id),
            str::from_utf8(node.bytes().filter(|_| !node.is_stale).unwrap_or(b"?")).unwrap(),
            inputs.join(",")
        )
    };
    let mut lines = Vec::from_iter(mirror.of_type("json").map(line));
    lines.sort();
    lines
}

fn choice(graph: &mut Graph, which: Source<u8>, options: [Source<u8>; 2]) -> Computed<u8> {
    graph.computed(move |graph| {
        let chosen =
            options.get(usize::from(graph.get(which)?)).ok_or(Error::BadKey("no such option"))?;
        graph.get(*chosen)
    })
}

#[test]
fn deltas_bring_values_edges_failures_and_removals_as_a_snapshot_would() {
    let mut publisher = Publisher::default();
    let [which, a, b] = [0, 10, 20].map(|value| publisher.graph().source(value));
    let hidden = choice(publisher.graph(), which, [a, b]);
    let top = publisher.graph().computed(move |graph| Ok(graph.get(hidden)? + 1));
    for (key, cell) in [("a", a), ("b", b)] {
        publisher.publish(key.parse().unwrap(), cell).unwrap();
    }
    publisher.publish("top".parse().unwrap(), top).unwrap();
    assert!(publisher.publish("a".parse().unwrap(), which).is_err());

    let (mut mirror, mut cursor) = (Mirror::new(), None);
    let mut check = |publisher: &mut Publisher, wanted: &str| {
        let is_first = cursor.is_none();
        let frame = publisher.next_frame(&mut cursor).unwrap();
        assert_eq!(
            (matches!(frame, Frame::Snapshot(_)), publisher.next_frame(&mut cursor)),
            (is_first, None)
        );
        let mut fresh = Mirror::new();
        mirror.apply(&frame).and(fresh.apply(&publisher.next_frame(&mut None).unwrap())).unwrap();
        assert_eq!([shown(&mirror).join(" "), shown(&fresh).join(" ")], [wanted; 2]);
    };
    let dispose =
        |publisher: &mut Publisher, node: NodeId| publisher.graph().dispose(node).unwrap();
    check(&mut publisher, "a=10< b=20< top=11<a");
    publisher.graph().set(which, 1).unwrap();
    check(&mut publisher, "a=10< b=20< top=21<b");
    publisher.graph().set(which, 2).unwrap();
    check(&mut publisher, "a=10< b=20< top=?<");
    publisher.graph().set(which, 0).unwrap();
    publisher.publish("mid".parse().unwrap(), hidden).unwrap();
    check(&mut publisher, "a=10< b=20< mid=10<a top=11<mid");
    publisher.withdraw(hidden);
    dispose(&mut publisher, b.into());
    check(&mut publisher, "a=10< top=11<a");
    dispose(&mut publisher, top.into());
    check(&mut publisher, "a=10<");
}

#[test]
fn a_reader_that_is_far_behind_gets_a_snapshot() {
    let (mut publisher, mut cursor) = (Publisher::default(), None);
    let cell = publisher.graph().source(0_u8);
    publisher
        .publish_as("big".parse().unwrap(), cell, "bytes", |byte| Some(vec![*byte; 1 << 20].into()))
        .unwrap();
    publisher.next_frame(&mut cursor);
    for value in 1..10 {
        publisher.graph().set(cell, value).unwrap();
        assert!(publisher.commit());
    }
    assert!(matches!(publisher.next_frame(&mut cursor), Some(Frame::Snapshot(_))));
}

#[test]
fn a_key_changes_hands_within_one_delta_and_a_failure_is_not_retried() {
    let (mut publisher, mut cursor, mut mirror) = (Publisher::default(), None, Mirror::new());
    let cells = [1, 2, 3].map(|value| publisher.graph().source(value));
    mirror.apply(&publisher.next_frame(&mut cursor).unwrap()).unwrap();
    publisher.publish("k".parse().unwrap(), cells[0]).unwrap();
    publisher.withdraw(cells[0]);
    publisher.publish("k".parse().unwrap(), cells[1]).unwrap();
    publisher.graph().dispose(cells[1]).unwrap();
    publisher.publish("k".parse().unwrap(), cells[2]).unwrap();
    let failing =
        publisher.graph().async_computed(|_| Ok(async { Err::<u8, _>(Error::failed("refused")) }));
    publisher.publish("failing".parse().unwrap(), failing).unwrap();
    let counts = publisher.graph().counts();
    mirror.apply(&publisher.next_frame(&mut cursor).unwrap()).unwrap();
    assert_eq!((shown(&mirror).join(" "), mirror.epoch().get()), ("failing=?< k=3<".into(), 1));
    assert_eq!(publisher.graph().counts(), counts);
}
