//! Conditions, deadlines, idempotency keys, deferral and the write hold.

use std::time::Duration;

use serde_json::json;
use syncline_conformance::Direction::ToReplica;
use syncline_conformance::World;
use syncline_replica::{Denial, Limits, Outcome, Rules, State, Terms};
use syncline_wire::Epoch;
use syncline_wire::native::ReasonCode::{ConditionFailed, Dependency, Expired, Invalid, ReusedKey};
use syncline_wire::native::RoomFrame;

use crate::script::*;

const SECOND: Duration = Duration::from_secs(1);

fn expiring(seconds: u32) -> Terms {
    let mut terms = Terms::default();
    terms.expires_in = Some(SECOND * seconds);
    terms
}

fn outcomes(world: &mut World, name: &str) -> Vec<Outcome> {
    world.answers(name).into_iter().map(|answer| answer.outcome).collect()
}

#[test]
fn one_failed_condition_on_any_cell_returns_the_whole_save() {
    let mut world = world();
    world.publish("a", [insert("text", 0, "x"), put("stock", 1)]);
    world.publish("a", [at_revision("text", 1), absent("order"), put("order", 1), add("sold", 1)]);
    world.publish("a", [at_revision("stock", 1), absent("order"), put("stock", 0), add("sold", 1)]);
    assert_eq!(world.cells("a"), json!({"text": "x", "stock": 1, "order": 1, "sold": 1}));
    assert_eq!(world.drafts("a"), [ConditionFailed]);
}

#[test]
fn a_save_expires_only_if_the_hub_first_sees_it_late() {
    let mut world = world();
    world.save_with("a", expiring(10), vec![put("in time", 1)]).unwrap();
    world.visit("a", Some(ToReplica)).unwrap();
    world.save_with("a", expiring(10), vec![put("late", 1)]).unwrap();
    world.save_with("a", expiring(100), vec![put("patient", 1)]).unwrap();
    world.wait(SECOND * 11);
    world.crash("a");
    assert_eq!(world.room("a").pending(), 3, "only the hub returns a save");
    world.sync("a");
    assert_eq!(world.cells("a"), json!({"in time": 1, "patient": 1}));
    assert_eq!(world.drafts("a"), [Expired]);

    let id = world.room("a").drafts().next().unwrap().id();
    let (replica, room) = world.replica("a");
    replica.retry_draft(&room, id).unwrap();
    world.sync("a");
    assert_eq!((&world.cells("a")["late"], world.drafts("a")), (&json!(1), vec![]));
}

#[test]
fn a_key_replays_the_first_outcome_from_any_process_of_its_principal() {
    let mut world = cramped_world();
    let work = || vec![add("n", 5), insert("text", 0, "x")];
    let first = world.save_with("ada#laptop", keyed("k"), work()).unwrap();
    assert_eq!(world.save_with("ada#laptop", keyed("k"), work()).unwrap(), first);
    assert_eq!(world.cells("ada#laptop"), json!({"n": 5, "text": "x"}));
    world.sync("ada#laptop");
    (0..60).for_each(|n| world.publish("bob", [put("noise", n)]));
    world.crash_hub();

    world.save_with("ada#phone", keyed("k"), work()).unwrap();
    world.sync("ada#phone");
    assert_eq!(outcomes(&mut world, "ada#phone"), [Outcome::Accepted { epoch: Epoch::new(1) }]);
    assert_eq!(world.cells("ada#phone"), json!({"n": 5, "text": "x", "noise": 59}));
    world.save_with("ada#phone", keyed("k"), vec![add("n", 6)]).unwrap();
    world.sync("ada#phone");
    assert_eq!(world.drafts("ada#phone"), [ReusedKey]);

    // Her next edit of the cell owes nothing to the one that was not needed.
    world.publish("ada#phone", [add("n", 10)]);
    world.save_with("bob", keyed("k"), vec![add("n", 100)]).unwrap();
    world.sync("bob");
    assert_eq!(world.cells("bob")["n"], 115);
}

#[test]
fn a_key_replays_a_refusal_too() {
    let mut world = world();
    world.publish("a", [put("k", 1)]);
    for _ in 0..2 {
        world.save_with("a", keyed("once"), vec![absent("k"), put("k", 2)]).unwrap();
        world.sync("a");
        world.publish("a", [delete("k")]);
    }
    assert_eq!((world.cells("a"), world.drafts("a")), (json!({}), vec![ConditionFailed; 2]));
}

#[test]
fn a_resent_save_keeps_its_code_after_its_details_are_pruned() {
    let mut limits = Limits::default();
    limits.detail_bytes = 300;
    let mut world = World::new(limits, 0);
    (0..10).for_each(|_| _ = world.write("a", [at_revision("k", 7), put("k", 1)]));
    world.visit("a", Some(ToReplica)).unwrap();
    world.crash_hub();
    world.sync("a");
    assert_eq!(world.drafts("a"), [ConditionFailed; 10]);
    let told: Vec<_> =
        world.room("a").drafts().map(|draft| draft.reason().detail.contains("\"k\"")).collect();
    assert!(told.is_sorted() && !told[0] && told[9], "{told:?}");
}

#[test]
fn a_deferred_save_and_those_behind_it_wait_for_the_named_time() {
    let opening = world().wall() + SECOND * 60;
    let mut world = world().with_rules(Rules::new().validate(move |save| {
        match save.keys().any(|key| key.as_str() == "bid") && save.now() < opening {
            true => Err(Denial::defer(opening, "bidding is not open")),
            false => Ok(()),
        }
    }));
    world.set_clock("a", world.wall() - DAY);
    for key in ["before", "bid", "after"] {
        world.write("a", [put(key, 1)]);
    }
    world.frames("a");
    let status = world.replica("a").0.status();
    assert_eq!((status.pending, status.deferred.as_deref()), (2, Some("bidding is not open")));
    world.publish("b", [put("other", 1)]);
    assert!(matches!(world.frames("a")[..], [RoomFrame::Delta(_)]), "reading goes on");
    for _ in 0..59 {
        world.wait(SECOND);
        assert_eq!(world.frames("a"), []);
    }
    world.wait(SECOND);
    world.exchange("a");
    let revisions =
        ["before", "bid", "after"].map(|key| world.room("a").revision(key).unwrap().get());
    assert_eq!((revisions, world.replica("a").0.status().deferred), ([1, 3, 4], None));
}

#[test]
fn a_deferral_ends_when_the_save_expires() {
    let mut world = world()
        .with_rules(Rules::new().validate(|save| Err(Denial::defer(save.now() + DAY, "later"))));
    world.save_with("a", expiring(3), vec![put("k", 1)]).unwrap();
    world.frames("a");
    world.wait(SECOND * 4);
    world.exchange("a");
    assert_eq!(world.drafts("a"), [Expired]);
}

#[test]
fn a_hold_parks_queues_in_silence_until_it_is_lifted() {
    for is_lifting_heard in [true, false] {
        let mut world = world();
        world.publish("b", [put("k", 1)]);
        world.hub().set_hold(Some("maintenance".into()));
        world.write("a", [add("n", 1)]);
        world.frames("a");
        assert_eq!(world.cells("a"), json!({"k": 1, "n": 1}));
        for _ in 0..30 {
            world.write("a", [add("n", 1)]);
            world.wait(SECOND * 4);
            assert_eq!(world.frames("a"), []);
        }
        let status = world.replica("a").0.status();
        assert_eq!(
            (status.state, status.deferred.as_deref()),
            (State::Pending, Some("maintenance"))
        );

        world.hub().set_hold(None);
        if !is_lifting_heard {
            world.in_flight("a", ToReplica).unwrap().clear();
            world.wait(SECOND * 5);
        }
        world.exchange("a");
        assert!(world.is_synced("a"));
        assert_eq!((world.room("a").epoch().get(), &world.cells("a")["n"]), (32, &json!(31)));
    }
}

#[test]
fn work_that_never_had_its_turn_keeps_its_key() {
    let mut world = world();
    let (mut terms, refused) = (keyed("1"), world.write("job#first", [doomed()]));
    terms.after.push(refused);
    let tied = world.save_with("job#first", terms, vec![add("n", 1)]).unwrap();
    world.sync("job#first");
    assert_eq!(world.drafts("job#first"), [ConditionFailed, Dependency]);
    world.save_with("job#second", keyed("1"), vec![add("n", 1)]).unwrap();
    world.sync("job#second");

    world.retry("job#first", tied).unwrap();
    world.sync("job#first");
    assert_eq!((world.cells("job#first"), world.drafts("job#first").len()), (json!({"n": 1}), 1));
}

#[test]
fn work_on_top_of_work_that_was_done_already_is_rebased() {
    let mut world = world();
    world.save_with("job#first", keyed("1"), vec![add("n", 1)]).unwrap();
    world.sync("job#first");
    for key in ["1", "2"] {
        world.save_with("job#second", keyed(key), vec![add("n", 1)]).unwrap();
    }
    world.sync("job#second");
    assert_eq!((world.cells("job#second"), world.drafts("job#second")), (json!({"n": 2}), vec![]));
}

#[test]
fn a_key_replays_edits_that_the_first_save_has_made_impossible_until_it_is_forgotten() {
    let mut world = world();
    world.publish("a", [insert("text", 0, "x")]);
    world.events("a");
    for days in [0, 89, 2] {
        world.wait(DAY * days);
        world.save_with("a", keyed("k"), vec![add("n", 1), erase("text", 0)]).unwrap();
        assert_eq!(world.cells("a"), json!({"text": "", "n": 1}));
        world.sync("a");
        world.crash_hub();
    }
    assert_eq!(
        outcomes(&mut world, "a")[..2],
        [(); 2].map(|()| Outcome::Accepted { epoch: Epoch::new(2) })
    );
    assert_eq!(world.drafts("a"), [Invalid]);
}
