//! SIGKILL in the middle of a run.

use crate::harness::{Hub, Replica, World};

const ADD: &str = "{\"op\":\"add\",\"key\":\"n\",\"amount\":1}\n";

/// Feeds `lines` to `apply`, and kills the hub `kills` times while saves are on their way. Each
/// kill waits until the hub has passed on something new, so none hits a hub that has not started.
pub fn apply_under_kills(
    world: &World,
    mut hub: Hub,
    writer: &Replica,
    lines: &[String],
    kills: usize,
) -> Hub {
    let mut watch = world.replica("witness").via(&hub).spawn(&["watch", "r", "mark"]);
    let mut marks = watch.lines();
    let mut apply = writer.via(&hub).spawn(&["apply", "r"]);
    for (round, chunk) in lines.chunks(lines.len().div_ceil(kills)).enumerate() {
        let (before, after) = chunk.split_at(chunk.len() / 2);
        let mark = format!("{{\"op\":\"put\",\"key\":\"mark\",\"value\":{round}}}\n");
        apply.write((before.concat() + &mark + &after.concat()).as_bytes());
        assert_eq!(marks.next().unwrap(), format!("{{\"key\":\"mark\",\"value\":{round}}}"));
        hub = hub.crash();
    }
    apply.finish().expect(0, "");
    hub
}

#[test]
fn ten_thousand_increments_count_once_each_though_the_hub_is_killed() {
    let world = World::new();
    let a = world.replica("a");
    let hub = apply_under_kills(&world, world.hub(), &a, &vec![ADD.to_owned(); 10_000], 5);
    let b = world.replica("b").via(&hub);
    assert_eq!(b.ok(&["get", "r", "n"]), "10000");
    assert_eq!(b.ok(&["get", "r", "n", "--revision"]), "10005");
    assert_eq!(a.ok(&["get", "r", "n"]), "10000");
}

#[test]
fn a_killed_client_resends_its_queue_and_each_save_counts_once() {
    let world = World::new();
    let hub = world.hub();
    let a = world.replica("a");
    a.apply("r", ADD.repeat(20_000)).expect(0, "");
    let mut watch = world.replica("b").via(&hub).spawn(&["watch", "r"]);
    let sync = a.via(&hub).spawn(&["sync"]);
    watch.lines().next().unwrap();
    drop((sync, watch));
    assert_eq!(a.ok(&["get", "r", "n"]), "20000");
    a.via(&hub).ok(&["sync"]);
    assert_eq!(world.replica("b").via(&hub).ok(&["get", "r", "n"]), "20000");
}

#[test]
fn a_copied_replica_adds_nothing_twice() {
    let world = World::new();
    let (a, copy) = (world.replica("a"), world.replica("copy"));
    a.apply("r", ADD.repeat(3)).expect(0, "");
    std::fs::create_dir(world.path("copy")).unwrap();
    std::fs::copy(world.path("a/replica.sqlite"), world.path("copy/replica.sqlite")).unwrap();
    a.ok(&["add", "r", "n", "10"]);
    copy.ok(&["add", "r", "n", "100"]);
    let hub = world.hub();
    a.via(&hub).ok(&["sync"]);
    for replica in [&copy, &a] {
        assert_eq!(replica.via(&hub).ok(&["get", "r", "n"]), "113");
    }
}
