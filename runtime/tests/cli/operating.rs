//! Backups, holds, the log, and stores that cannot be used.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Hub, World};

fn lines(out: &str) -> Vec<Value> {
    out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_backup_taken_during_writes_is_the_room_at_one_epoch() {
    let world = World::new();
    let (hub, store) = (world.hub(), world.path("hub"));
    let mut apply = world.replica("a").via(&hub).spawn(&["apply", "r"]);
    let mut watch = world.replica("witness").via(&hub).spawn(&["watch", "r", "n"]);
    let pair = |n| {
        format!(
            "[{{\"op\":\"add\",\"key\":\"n\",\"amount\":1}},{{\"op\":\"put\",\"key\":\"last\",\"value\":{n}}}]\n"
        )
    };
    apply.write((1..=5000).map(pair).collect::<String>().as_bytes());
    watch.lines().next().unwrap();
    let copy = world.path("copy ?#%");
    let backup = ["backup", "--store", store.to_str().unwrap(), copy.to_str().unwrap()];
    world.replica("unused").ok(&backup);
    world.replica("unused").run(&backup).expect(1, "already exists");
    apply.finish().expect(0, "");

    let restored = Hub::start(&copy, "127.0.0.1:0");
    let reader = world.replica("b").via(&restored);
    let epoch = reader.ok(&["get", "r", "n", "--revision"]);
    assert_eq!(reader.ok(&["dump", "r"]), format!("{{\"last\":{epoch},\"n\":{epoch}}}"));
}

#[test]
fn after_a_restore_lost_saves_are_drafts_and_lost_cells_are_archived() {
    let world = World::new();
    let (hub, a) = (world.hub(), world.replica("a"));
    a.via(&hub).ok(&["put", "r", "k", "1"]);
    let [store, copy] = ["hub", "copy"].map(|name| world.path(name).to_str().unwrap().to_owned());
    a.ok(&["backup", "--store", &store, &copy]);
    a.via(&hub).ok(&["put", "r", "k", "2"]);
    a.ok(&["put", "r", "queued", "3"]);

    let restored = Hub::start(copy.as_ref(), "127.0.0.1:0");
    let run = a.via(&restored).run(&["sync"]);
    run.expect(3, "restored");
    run.expect(3, "syncline archives");
    assert_eq!(a.ok(&["dump", "r"]), r#"{"k":1,"queued":3}"#);
    let (draft, archive) =
        (&lines(&a.ok(&["drafts", "r"]))[0], &lines(&a.ok(&["archives", "r"]))[0]);
    assert_eq!((&draft["code"], &archive["cells"]), (&json!("lost"), &json!({"k": 2})));

    a.ok(&["drafts", "r", "--retry", &draft["id"].to_string()]);
    a.ok(&["archives", "r", "--discard", &archive["id"].to_string()]);
    assert_eq!(a.via(&restored).ok(&["dump", "r"]), r#"{"k":2,"queued":3}"#);
    assert_eq!(
        (&a.status()["state"], &a.status()["needs_attention"]),
        (&json!("synced"), &json!(false))
    );
}

#[test]
fn a_hold_keeps_writes_queued_until_another_process_lifts_it() {
    let world = World::new();
    let (a, store) = (world.replica("a"), world.path("hub"));
    let hold = ["hold", "--store", store.to_str().unwrap()];
    a.run(&hold).expect(1, "hub.sqlite");
    drop(world.hub());
    a.ok(&[&hold[..], &["--reason", "moving house"]].concat());
    let hub = world.hub();
    let impatient = a.with(&["--hub", &hub.url, "--timeout", "2"]);
    impatient.run(&["add", "r", "n", "1"]).expect(4, "gave up");
    assert_eq!(world.replica("b").via(&hub).ok(&["dump", "r"]), "{}");

    let sync = a.via(&hub).spawn(&["sync"]);
    world.replica("unused").ok(&[&hold[..], &["--lift"]].concat());
    sync.finish().expect(0, "");
    assert_eq!(world.replica("b").via(&hub).ok(&["dump", "r"]), r#"{"n":1}"#);
}

#[test]
fn saves_take_a_key_a_deadline_or_become_drafts_and_the_log_shows_what_landed() {
    let world = World::new();
    let hub = world.hub();
    let [a, b] = ["a", "b"].map(|name| world.replica(name).via(&hub));
    for replica in [&a, &b] {
        replica.ok(&["add", "r", "n", "5", "--idempotency-key", "order-7"]);
    }
    b.run(&["add", "r", "n", "6", "--idempotency-key", "order-7"]).expect(3, "used for other work");
    b.run(&["put", "r", "k", "1", "--expires-in", "0"]).expect(3, "expired");
    b.run(&["call", "r", "create", "{}"]).expect(3, "no mutator is named \"create\"");
    let id = a.ok(&["put", "r", "k", "12345678901234567890.5", "--draft"]);
    assert_eq!(a.ok(&["dump", "r"]), r#"{"n":5}"#);
    a.ok(&["drafts", "r", "--retry", &id]);

    let log = a.ok(&["log", "r"]);
    assert!(log.contains(r#"{"op":"put","key":"k","value":12345678901234567890.5}"#), "{log}");
    assert!(lines(&log).iter().map(|line| &line["epoch"]).eq(&[1, 2]));
    assert_eq!(lines(&b.ok(&["log", "r", "--after", "1"])), lines(&log)[1..]);
}

#[test]
fn a_damaged_store_is_named_and_left_as_it_is() {
    let world = World::new();
    let (hub, a) = (world.hub(), world.replica("a"));
    a.via(&hub).ok(&["put", "r", "k", "\"precious\""]);
    hub.process.terminate().expect(0, "");
    let damage = |file| {
        let mut bytes = fs::read(world.path(file)).unwrap();
        while let Some(at) = bytes.windows(8).position(|window| window == b"precious") {
            bytes[at] = b'g';
        }
        fs::write(world.path(file), &bytes).unwrap();
        (file, bytes)
    };
    let damaged = ["a/replica.sqlite", "hub/hub.sqlite"].map(damage);

    a.run(&["get", "r", "k"]).expect(1, "replica.sqlite: room \"r\"");
    let hub = world.hub();
    let writer = world.replica("b").with(&["--hub", &hub.url, "--timeout", "2"]);
    writer.run(&["put", "r", "k", "0"]).expect(4, "gave up");
    let [store, copy] = ["hub", "copy"].map(|name| world.path(name).to_str().unwrap().to_owned());
    a.run(&["backup", "--store", &store, &copy]).expect(1, "hub.sqlite: room \"r\"");
    assert!(!world.path("copy/hub.sqlite").exists());
    hub.process.terminate().expect(0, "hub.sqlite: room \"r\"");
    assert!(damaged.iter().all(|(file, bytes)| fs::read(world.path(file)).unwrap() == *bytes));
}
