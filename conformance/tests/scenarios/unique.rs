//! Fields that are kept unique.

use std::collections::BTreeMap;

use serde_json::json;
use syncline_replica::{Rules, Unique};
use syncline_wire::native::ReasonCode::Contested;

use crate::script::*;

fn emails() -> Rules {
    Rules::new().unique(Unique::of("users/*").field("email").ignoring_case())
}

fn user(name: &str, email: &str) -> syncline_replica::Edit {
    put(&format!("users/{name}"), json!({"email": email}))
}

#[test]
fn of_two_offline_claims_the_first_stands_even_after_a_restart() {
    let mut world = world().with_rules(emails());
    world.write("b", [user("b", "ADA@x")]);
    world.publish("a", [user("a", "ada@x"), put("guests/a", json!({"email": "ada@x"}))]);
    world.crash_hub();
    world.sync("b");
    let reason = world.room("b").drafts().next().unwrap().reason().to_string();
    assert_eq!(
        reason,
        r#"conflicted: the email of "users/b" must be unique, and "ADA@x" is taken"#
    );
}

#[test]
fn values_can_be_swapped_moved_and_freed_and_documents_count_too() {
    let mut world = world().with_rules(emails());
    world.publish(
        "a",
        [user("a", "1"), user("b", "2"), put("users/c", json!({})), put("users/d", 7)],
    );
    world.publish("a", [user("a", "2"), user("b", "1")]);
    world.publish("a", [edit(json!({"op": "move", "key": "users/a", "to_key": "users/e"}))]);
    world.publish("a", [delete("users/b"), user("f", "1")]);
    assert_eq!(world.drafts("a"), []);
    world.publish("a", [user("g", "3"), user("h", "3")]);
    world.publish(
        "a",
        [edit(json!({"op": "doc_set", "key": "users/i", "path": "/email", "value": "2"}))],
    );
    assert_eq!(world.drafts("a"), [Contested, Contested]);
}

#[test]
fn twins_from_before_the_rule_can_still_be_edited() {
    let mut world = world();
    world.publish("a", [user("a", "x"), user("b", "x")]);
    let mut world = world.with_rules(emails());
    world.publish("a", [put("users/a", json!({"email": "x", "name": "Ada"}))]);
    world.publish("a", [delete("users/a")]);
    world.publish("a", [user("c", "x")]);
    assert_eq!(world.drafts("a"), [Contested]);
}

#[test]
fn it_refuses_just_what_a_scan_would() {
    for seed in 0..20 {
        let (mut world, mut random) =
            (world().with_rules(emails()), fastrand::Rng::with_seed(seed));
        let (mut model, mut refused) = (BTreeMap::new(), 0);
        for _ in 0..40 {
            let changes =
                BTreeMap::from_iter((0..2).map(|_| (random.u8(..6).to_string(), random.u8(..7))));
            let mut next = model.clone();
            next.extend(changes.iter().map(|(name, email)| (format!("users/{name}"), *email)));
            next.retain(|_, email| *email > 0);
            let edit = |(name, email): (&String, &u8)| {
                if *email > 0 {
                    user(name, &email.to_string())
                } else {
                    delete(&format!("users/{name}"))
                }
            };
            world.save("a", changes.iter().map(edit).collect()).unwrap();
            if random.u8(..5) == 0 {
                world.connect("a");
                while world.deliver("a", syncline_conformance::Direction::ToHub) {}
                world.store_hub(Some(random.bool()));
                world.disconnect("a");
            }
            world.sync("a");
            match next
                .values()
                .all(|email| next.values().filter(|other| *other == email).count() == 1)
            {
                true => model = next,
                false => refused += 1,
            }
            assert_eq!(
                (world.drafts("a").len(), world.room("a").keys("").count()),
                (refused, model.len()),
                "seed {seed}"
            );
        }
    }
}
