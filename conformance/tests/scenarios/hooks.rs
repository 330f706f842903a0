//! Validators, mutators and transitions, and the log that they leave.

use std::time::Duration;

use serde_json::{Value, json};
use syncline_conformance::Direction::{ToHub, ToReplica};
use syncline_conformance::World;
use syncline_replica::{Denial, Event, Rules, Transitions};
use syncline_wire::Epoch;
use syncline_wire::native::LogPage;
use syncline_wire::native::ReasonCode::{
    Contested, Denied, ForbiddenTransition, HookFailed, Invalid, TooLarge, UnknownMutator,
};

use crate::script::*;

fn shop() -> Rules {
    Rules::new()
        .mutator("create", |room, title: String| {
            room.add("last", 1)?;
            let id: u64 = room.get_as("last")?.unwrap_or_default();
            room.put(&format!("todos/{id}"), &title)?;
            room.text("journal")?.push(&format!("{id};"))?;
            Ok(id)
        })
        .mutator("claim", |room, name: String| {
            let (key, claimant) = (format!("names/{name}"), room.principal().clone());
            match room.get_as::<String>(&key)? {
                Some(owner) => Err(Denial::conflict(format!("{owner} has it"))),
                None => Ok(room.put(&key, claimant.as_str())?),
            }
        })
        .mutator("scribble", |room, ending: String| {
            room.text("journal")?.push("scribble")?;
            room.delete("todos/1")?;
            match ending.as_str() {
                "skip" => room.skip(),
                "panic" => panic!("the app's own bug"),
                "flood" => return Ok("x".repeat(70_000)),
                _ => return Err(Denial::reject("no")),
            }
            Ok(room.keys("").len().to_string())
        })
}

fn results(world: &mut World, name: &str) -> Value {
    world.answers(name).into_iter().map(|answer| json!(answer.result)).collect()
}

#[test]
fn concurrent_creates_get_distinct_ids_and_replace_their_predictions_at_once() {
    let mut world = world().with_rules(shop());
    for name in ["a", "b"] {
        world.save_with(name, calling("create", name), vec![put("todos/new", name)]).unwrap();
        assert_eq!(world.cells(name), json!({"todos/new": name}));
    }
    for (name, id) in [("a", 1), ("b", 2)] {
        world.connect(name);
        while world.step(name).is_some() {
            let shown = world.room(name).scan("todos/").filter(|(_, title)| json!(title) == name);
            assert_eq!(shown.count(), 1);
        }
        assert_eq!(results(&mut world, name), json!([id]));
    }
    world.exchange("a");
    assert_eq!(
        world.cells("a"),
        json!({"last": 2, "todos/1": "a", "todos/2": "b", "journal": "1;2;"})
    );
    world.crash_hub();
    world.publish("a", [insert("journal", 2, "-")]);
    world.save_with("b", calling("create", "c"), vec![]).unwrap();
    world.sync("b");
    assert_eq!(world.cells("b")["journal"], "1;-2;3;");
}

#[test]
fn a_unique_key_has_one_winner() {
    let mut world = world().with_rules(shop());
    for name in ["a", "b"] {
        world.save_with(name, calling("claim", "x"), vec![put("names/x", name)]).unwrap();
    }
    world.sync("a");
    world.sync("b");
    assert_eq!((world.cells("b"), world.drafts("b")), (json!({"names/x": "a"}), vec![Contested]));
    let draft = world.room("b").drafts().next().unwrap();
    assert_eq!(draft.reason().to_string(), "conflicted: a has it");
    assert_eq!(json!(draft.call()), json!(["claim", "x"]));
}

#[test]
fn a_mutator_that_skips_fails_or_panics_writes_nothing_and_harms_no_other_save() {
    let mut world = world().with_rules(shop());
    let calls = [
        calling("create", "first"),
        calling("scribble", "skip"),
        calling("scribble", "panic"),
        calling("scribble", "reject"),
        calling("scribble", "flood"),
        calling("scribble", 7),
        calling("missing", ()),
        calling("create", "second"),
    ];
    calls
        .into_iter()
        .for_each(|terms| _ = world.save_with("a", terms, vec![put("guess", 1)]).unwrap());
    world.sync("a");
    assert_eq!(
        world.cells("a"),
        json!({"last": 2, "todos/1": "first", "todos/2": "second", "journal": "1;2;"})
    );
    assert_eq!(world.room("a").epoch().get(), 2);
    assert_eq!(world.drafts("a"), [HookFailed, Denied, TooLarge, Invalid, UnknownMutator]);
    let skipped = world.answers("a").into_iter().find(|answer| answer.ticket.get() == 2).unwrap();
    assert_eq!(json!(skipped.result), "2");
}

#[test]
fn a_result_reaches_its_caller_by_the_log_or_by_a_snapshot_and_again_by_its_key() {
    for later_saves in [0, 60] {
        let mut world = cramped_world().with_rules(shop());
        let mut terms = calling("create", "x");
        terms.idempotency_key = keyed("k").idempotency_key;
        world.publish("a", [put("noise", 0)]);
        world.save_with("a", terms.clone(), vec![]).unwrap();
        world.visit("a", Some(ToReplica)).unwrap();
        (0..later_saves).for_each(|n| world.publish("b", [put("noise", n)]));
        world.crash_hub();
        world.crash("a");
        world.sync("a");
        world.save_with("a", terms, vec![]).unwrap();
        world.sync("a");
        assert_eq!(
            (results(&mut world, "a"), &world.cells("a")["last"]),
            (json!([1, 1]), &json!(1))
        );
    }
}

#[test]
fn a_validator_sees_the_principal_and_each_cell_before_and_after() {
    let mut world = world().with_rules(shop().validate(|save| {
        assert_ne!(save.principal().as_str(), "cursed");
        let [before, after] =
            [save.before_as("last")?, save.after_as("last")?].map(Option::unwrap_or_default);
        match (save.principal().as_str(), after) {
            (who, 3_i64..) if who != "root" && after > before => {
                Err(Denial::reject(format!("{before} to {after}")))
            }
            _ => Ok(()),
        }
    }));
    world.publish("a", [add("last", 2)]);
    world.publish("a", [add("last", 1)]);
    world.save_with("a", calling("create", "x"), vec![]).unwrap();
    world.publish("cursed", [put("k", 1)]);
    world.sync("a");
    world.publish("root", [add("last", 5)]);
    assert_eq!(world.cells("root"), json!({"last": 7}));
    assert!(
        world
            .room("a")
            .drafts()
            .map(|draft| draft.reason().to_string())
            .eq(["rejected: 2 to 3"; 2])
    );
    assert_eq!(world.drafts("cursed"), [HookFailed]);
}

#[test]
fn transitions_bind_every_kind_of_write() {
    let states = Transitions::of("orders/*")
        .field("state")
        .allow((), "open")
        .allow_if("open", "shipped", |who| who.as_str() == "warehouse")
        .allow("shipped", ());
    let elsewhere = Transitions::of("free").in_rooms("other/*");
    let rules = Rules::new()
        .transitions(states)
        .transitions(elsewhere)
        .mutator("ship", |room, ()| Ok(room.put("orders/1", &json!({"state": "shipped"}))?));
    let mut world = world().with_rules(rules);
    let order = |state, note| put("orders/1", json!({"state": state, "note": note}));
    world.publish("a", [order("shipped", 0)]);
    world.publish("a", [order("open", 0), put("free", 1)]);
    world.publish("a", [order("open", 1)]);
    world.publish("a", [order("shipped", 1)]);
    world.publish("a", [delete("orders/1")]);
    world.publish("a", [put("orders/1", "no object")]);
    world.publish("a", [delete("orders/1"), add("orders/1", 1)]);
    world.publish("a", [put("orders/2", json!(["shipped"]))]);
    world.publish(
        "a",
        [edit(r#"{"op":"put","key":"orders/2","value":{"state":"shipped","state":"open"}}"#)],
    );
    world.save_with("a", calling("ship", ()), vec![]).unwrap();
    world.sync("a");
    assert_eq!(world.drafts("a"), [ForbiddenTransition; 8]);
    assert_eq!(world.cells("a")["orders/1"], json!({"state": "open", "note": 1}));
    let reason = world.room("a").drafts().nth(1).unwrap().reason().to_string();
    assert_eq!(
        reason,
        r#"rejected: "a" may not take "orders/1" from "open" to "shipped"; allowed from there: nothing"#
    );

    world.save_with("warehouse", calling("ship", ()), vec![]).unwrap();
    world.sync("warehouse");
    world.publish("a", [delete("orders/1")]);
    assert_eq!(world.cells("a"), json!({"free": 1}));
}

fn read_log(world: &mut World, after: u64) -> LogPage {
    world.frames("auditor");
    let (replica, room) = world.replica("auditor");
    replica.read_log(&room, Epoch::new(after)).unwrap();
    // The first request is lost.
    world.in_flight("auditor", ToHub).unwrap().clear();
    world.wait(Duration::from_secs(5));
    world.exchange("auditor");
    let Some(Event::Log { page, .. }) = world.events("auditor").pop() else { panic!("no page") };
    page
}

#[test]
fn the_retained_log_is_read_in_pages() {
    let mut world = cramped_world().with_rules(shop());
    let start = world.wall();
    world.publish("ada", [put("k", 1)]);
    world.wait(DAY);
    world.save_with("bob", calling("claim", "secret"), vec![]).unwrap();
    world.sync("bob");
    let [first, second] = &read_log(&mut world, 0).entries[..] else { panic!("two entries") };
    assert_eq!((first.epoch.get(), first.author.as_str(), first.time()), (1, "ada", Some(start)));
    assert_eq!((second.author.as_str(), second.time()), ("bob", Some(start + DAY)));
    assert_eq!(
        json!(second.save.changes),
        json!([{"key": "names/secret", "op": {"Put": {"Json": "bob"}}}])
    );
    assert_eq!(json!(second.save.call), json!({"mutator": "claim", "result": null}));

    (0..60).for_each(|n| world.publish("ada", [put("k", n)]));
    let mut page = read_log(&mut world, 0);
    let (horizon, mut epochs) = (page.horizon.get(), Vec::new());
    while let Some(last) = page.entries.last().map(|entry| entry.epoch.get()) {
        epochs.extend(page.entries.iter().map(|entry| entry.epoch.get()));
        page = read_log(&mut world, last);
    }
    assert!(horizon > 2 && epochs.into_iter().eq(horizon + 1..=62));
}

#[test]
fn calls_that_write_nothing_are_validated_and_use_up_no_quota() {
    let mut limits = syncline_replica::Limits::default();
    (limits.room_bytes, limits.detail_bytes) = (1000, 1000);
    let rules =
        Rules::new().mutator("peek", |_, _: u8| Ok("secret")).validate(|save| {
            match json!(save.save().call)["arguments"].as_u64() {
                Some(1) => Err(Denial::reject("not for you")),
                _ => Ok(()),
            }
        });
    let mut world = World::new(limits, 0).with_rules(rules);
    for arguments in [0; 200].into_iter().chain([1]) {
        world.save_with("a", calling("peek", arguments), vec![]).unwrap();
        world.sync("a");
    }
    world.crash_hub();
    world.publish("a", [put("k", 1)]);
    assert_eq!((world.drafts("a"), world.room("a").epoch().get()), (vec![Denied], 1));
}
