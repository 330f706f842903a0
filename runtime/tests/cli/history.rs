//! Activity, past states, versions and reverts.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::harness::{Hub, Replica, World};

pub fn signed_in(world: &World, hub: &Hub, options: &str) -> Replica {
    let (name, token) = (options.split(' ').next().unwrap(), world.token(options));
    world.replica(name).with(&["--hub", &hub.url, "--timeout", "120", "--token", &token])
}

pub const EVERY_KIND: &str = r#"[{"op":"put","key":"big","value":{"z":18446744073709551615,"a":1.50}},{"op":"put","key":"null","value":null},{"op":"put","key":"raw","bytes":[0,255]},{"op":"splice","key":"text","pos":0,"text":"é\u202e😀"},{"op":"add","key":"n","amount":-2},{"op":"set_add","key":"set","value":1},{"op":"assign","key":"reg","value":[1]},{"op":"sequence_insert","key":"seq","pos":0,"value":"x"},{"op":"rich_splice","key":"rich","pos":0,"text":"Hello"},{"op":"mark","key":"rich","start":0,"end":2,"name":"bold","value":true},{"op":"doc_set","key":"doc","path":"/todo","value":[{"title":"Fix"}]}]"#;

#[test]
fn a_past_state_prints_as_it_did_then() {
    let world = World::new();
    let mut hub = world.hub();
    let ada = world.replica("ada").via(&hub);
    ada.apply("r", EVERY_KIND).expect(0, "");
    let (then, rich) = (ada.ok(&["dump", "r"]), ada.ok(&["get", "r", "rich"]));
    assert_eq!(ada.ok(&["versions", "r", "--name", "first"]), "1");
    ada.ok(&["delete", "r", "rich"]);
    ada.ok(&["put", "r", "later", "1"]);
    hub.crash_in_place();
    let times = ada.column(&["history", "r"], "/time");
    for point in ["1", "first", times[2].as_str().unwrap()] {
        assert_eq!(ada.ok(&["dump", "r", "--at", point]), then);
        assert_eq!(ada.ok(&["get", "r", "rich", "--at", point]), rich);
    }
    assert_eq!(ada.ok(&["get", "r", "null", "--at", "1"]), "null");
    assert_eq!(ada.ok(&["dump", "r", "--at", "0"]), "{}");
    assert_eq!(ada.ok(&["dump", "r", "--at", "1", "--only", "n"]), r#"{"n":-2,"null":null}"#);
    ada.run(&["get", "r", "rich", "--at", "1", "--only", "n"]).expect(1, "leaves out");
    ada.run(&["get", "r", "later", "--at", "1"]).expect(1, "had no cell");
    ada.run(&["dump", "r", "--at", "9"]).expect(1, "the latest is 3");
    ada.run(&["dump", "r", "--at", "1.5"]).expect(2, "is no epoch");
    assert_eq!(ada.column(&["diff", "r", "--from", "first"], "/key"), json!(["later", "rich"]));
    assert_eq!(
        ada.column(&["diff", "r", "l", "--from", "3", "--to", "2"], "/deleted"),
        json!([true])
    );
    assert_eq!(ada.column(&["versions", "r"], "/name"), json!(["first"]));
    ada.ok(&["versions", "r", "--remove", "first"]);
    ada.run(&["dump", "r", "--at", "first"]).expect(1, "no version named");
}

#[test]
fn activity_names_authors_and_messages_and_can_be_narrowed() {
    let world = World::new();
    let hub = Hub::with(&world.path("hub"), &["--keys", &world.keys()]);
    let [ada, bob] = ["ada --write r", "bob --write r"].map(|it| signed_in(&world, &hub, it));
    ada.ok(&["put", "r", "a/title", "1", "--message", "50% a/b\n"]);
    ada.ok(&["splice", "r", "body", "0", "0", "Hello"]);
    bob.ok(&["splice", "r", "body", "5", "0", " you"]);
    let file = world.file("saves", r#"{"op":"put","key":"a/title","value":2}"#);
    bob.ok(&["apply", "r", &file, "--message", "Again"]);
    let column =
        |options: &[&str], field| ada.column(&[&["history", "r"], options].concat(), field);
    assert_eq!(column(&[], "/author"), json!(["bob", "bob", "ada", "ada"]));
    assert_eq!(column(&["a/"], "/message"), json!(["Again", "50% a/b\n"]));
    assert_eq!(
        column(&["--limit", "1"], "/changes"),
        json!([[{"key": "a/title", "before": 1, "after": 2}]])
    );
    assert_eq!(column(&["--key", "body"], "/changes/0/text/0/inserted"), json!([" you", "Hello"]));
    assert_eq!(column(&["--author", "ada", "--oldest-first"], "/epoch"), json!([1, 2]));
    assert_eq!(column(&["--only", "b"], "/epoch"), json!([3, 2]));
    let times = column(&[], "/time");
    for [since, until] in [["2", "3"], [2, 1].map(|index| times[index].as_str().unwrap())] {
        assert_eq!(column(&["--since", since, "--until", until], "/epoch"), json!([3, 2]));
    }
    assert_eq!(ada.column(&["authors", "r", "body"], "/author"), json!(["ada", "bob"]));
    assert_eq!(ada.column(&["authors", "r", "body", "--at", "2"], "/text"), json!(["Hello"]));

    let eve = signed_in(&world, &hub, "eve --read-keys r a/");
    assert_eq!(eve.column(&["history", "r"], "/epoch"), json!([4, 1]));
    assert_eq!(eve.ok(&["dump", "r", "--at", "3"]), r#"{"a/title":1}"#);
    eve.run(&["revert", "r", "--to", "1"]).expect(3, "nothing was reverted");
    bob.run(&["delete-room", "r", "--yes"]).expect(1, "owner");

    ada.ok(&["put", "r", "k", "1", "--draft", "--message", "Later/maybe"]);
    assert_eq!(ada.column(&["drafts", "r"], "/message"), json!(["Later/maybe"]));
    assert!(!ada.ok(&["drafts", "r"]).contains("$message"));
    ada.run(&["put", "r", "k", "1", "--message", &"x".repeat(2000)]).expect(2, "--message");
}

#[test]
fn without_the_hub_only_fetched_pages_are_there() {
    let world = World::new();
    let (hub, offline) = (world.hub(), world.replica("ada"));
    let ada = offline.via(&hub);
    let saves = (0..450).map(|n| format!("{}\n", json!({"op": "put", "key": "k", "value": n})));
    ada.apply("r", String::from_iter(saves)).expect(0, "");
    assert_eq!(ada.column(&["history", "r", "--limit", "2"], "/epoch"), json!([450, 449]));
    let some = offline.run(&["history", "r"]);
    some.expect(1, "has not been fetched");
    assert!(some.out.starts_with(r#"{"epoch":450,"#));
    assert_eq!(ada.column(&["history", "r"], "/epoch"), Value::from_iter((1..=450).rev()));
    let all = ada.run(&["history", "r"]).out;
    assert_eq!(offline.ok(&["history", "r"]), all.trim_end());

    let (silent, url) = (TcpListener::bind("127.0.0.1:0").unwrap(), hub.url.clone());
    drop(hub);
    let commands: [&[&str]; 4] = [
        &["history", "r", "k"],
        &["get", "r", "k", "--at", "1"],
        &["revert", "r", "--to", "1"],
        &["delete-room", "r", "--yes"],
    ];
    commands.iter().for_each(|args| offline.run(args).expect(1, "pass --hub"));
    for url in [url, format!("ws://{}", silent.local_addr().unwrap())] {
        let cut_off = offline.with(&["--hub", &url, "--timeout", "0.1"]);
        let run = cut_off.run(&["history", "r"]);
        assert_eq!((run.status, &run.out), (4, &all));
        commands.iter().for_each(|args| cut_off.run(args).expect(4, "gave up"));
    }
}

#[test]
fn a_revert_is_one_save_that_passes_the_rules_and_merges() {
    let world = World::new();
    let rules = r#"export function validate(save) {
        if (save.after("price") < save.before("price")) throw new Error("prices only rise");
    }"#;
    let hub = Hub::with(&world.path("hub"), &["--rules", &world.file("rules.js", rules)]);
    let (ada, bob) = (world.replica("ada").via(&hub), world.replica("bob"));
    let first = r#"[{"op":"put","key":"price","value":1},{"op":"put","key":"a","value":1},{"op":"splice","key":"a/text","pos":0,"text":"Hello"}]"#;
    let second = r#"[{"op":"put","key":"price","value":2},{"op":"delete","key":"a"},{"op":"splice","key":"a/text","pos":5,"text":" you"}]"#;
    ada.apply("r", [first, second].join("\n")).expect(0, "");
    bob.via(&hub).ok(&["sync", "r"]);
    bob.ok(&["splice", "r", "a/text", "0", "0", "Oh. "]);
    ada.run(&["revert", "r", "--to", "1"]).expect(3, "prices only rise");
    ada.run(&["revert", "r", "--to", "7"]).expect(1, "no epoch 7");
    ada.run(&["revert", "r", "--to", "1", "--only", "a"]).expect(1, "--only");
    ada.run(&["revert", "r", "a*", "--to", "1"]).expect(2, "needs no `*`");
    ada.ok(&["revert", "r", "--key", "a", "--to", "1"]);
    assert_eq!(ada.ok(&["dump", "r"]), r#"{"a":1,"a/text":"Hello you","price":2}"#);
    ada.ok(&["revert", "r", "a/", "--to", "1", "--message", "Shorter"]);
    assert_eq!(
        ada.column(&["history", "r", "--since", "3"], "/message"),
        json!(["Shorter", "reverted to epoch 1"])
    );
    assert_eq!(bob.via(&hub).ok(&["dump", "r"]), r#"{"a":1,"a/text":"Oh. Hello","price":2}"#);
}

#[test]
fn a_hub_keeps_what_it_is_told_to() {
    let world = World::new();
    let config = world.file("hub.toml", "history = \"none\"\r\n");
    let settings = [
        (["--config", &config], false),
        (["--history", "1ms"], false),
        (["--history", "all"], true),
    ];
    for (number, (options, is_kept)) in settings.into_iter().enumerate() {
        let hub = Hub::with(&world.path(&format!("hub{number}")), &options);
        let ada = world.replica(&format!("ada{number}")).via(&hub);
        ["1", "2", "3"].into_iter().for_each(|value| _ = ada.ok(&["put", "r", "k", value]));
        let run = ada.run(&["get", "r", "k", "--at", "1"]);
        assert_eq!((run.status, &*run.out), if is_kept { (0, "1\n") } else { (1, "") }, "{run:?}");
        assert_eq!(ada.ok(&["get", "r", "k", "--at", "3"]), "3");
        assert!(ada.ok(&["export", "r"]).contains(r#""value":3"#));
    }
    world.run(&["serve", "--history", "forever"]).expect(2, "not all or none");
}
