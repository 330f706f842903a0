//! Edits that say what the app means: by id, by prefix, on presence, and moving a cell.

use serde_json::json;
use syncline_replica::{Edit, EditError, Rules, SaveState};
use syncline_wire::native::ReasonCode::*;

use crate::script::*;

fn move_cell(key: &str, to: &str) -> Edit {
    edit(json!({"op": "move", "key": key, "to_key": to}))
}

#[test]
fn edits_follow_a_cell_whether_they_reach_the_hub_before_its_move_or_after() {
    let mut world = world();
    world.publish("a", [insert("todo/1", 0, "milk"), add("n", 1), put("v", 1)]);
    ["b", "c"].into_iter().for_each(|name| world.sync(name));
    world.write(
        "a",
        [
            insert("todo/1", 4, "!"),
            move_cell("todo/1", "done/1"),
            move_cell("n", "m"),
            move_cell("v", "w"),
        ],
    );
    world.write("a", [insert("done/1", 0, "[x] "), add("m", 10), insert("todo/1", 0, "new")]);
    world.publish("b", [insert("todo/1", 0, "oat "), add("n", 100), put("v", 2)]);
    world.crash("a");
    assert_eq!(world.cells("a"), json!({"done/1": "[x] milk!", "todo/1": "new", "m": 11, "w": 1}));
    world.sync("a");
    world.publish("a", [move_cell("done/1", "old/1")]);
    world.crash_hub();
    world.write("c", [erase("todo/1", 0), add("n", 1000)]);
    world.publish("c", [insert("todo/1", 0, "s")]);
    for name in ["a", "b", "c", "d"] {
        world.sync(name);
        let cells = world.cells(name);
        assert_eq!(
            [&cells["todo/1"], &cells["m"], &cells["w"]],
            [&json!("new"), &json!(1111), &json!(2)]
        );
        let text = cells["old/1"].as_str().unwrap();
        assert!(
            text.ends_with("ilk!")
                && text.len() == 13
                && text.contains("oat ")
                && text.contains("[x] "),
            "{cells}"
        );
        assert_eq!((cells.as_object().unwrap().len(), world.drafts(name)), (4, vec![]));
    }
}

#[test]
fn cells_swap_in_one_save_and_the_last_of_two_moves_wins() {
    let mut world = world();
    world.publish("a", [insert("x", 0, "1"), put("y", 2), add("z", 3)]);
    world.sync("b");
    world.publish(
        "a",
        [move_cell("x", "t"), move_cell("y", "x"), move_cell("t", "y"), move_cell("z", "first")],
    );
    world.publish("b", [move_cell("z", "last"), insert("x", 1, "+")]);
    assert_eq!(
        (world.cells("b"), world.drafts("b")),
        (json!({"x": 2, "y": "1+", "last": 3}), vec![])
    );
}

#[test]
fn a_move_replaces_no_cell_and_its_draft_can_be_retried() {
    let mut world = world();
    world.publish("a", [insert("x", 0, "mine"), put("y", 1)]);
    assert!(matches!(world.save("a", vec![move_cell("x", "y")]), Err(EditError::Occupied(_))));
    assert!(matches!(world.save("a", vec![move_cell("q", "r")]), Err(EditError::NoSuchCell(_))));
    world.publish("b", [put("z", "theirs")]);
    let (moved, typed) =
        (world.write("a", [move_cell("x", "z")]), world.write("a", [erase("z", 0)]));
    world.sync("a");
    assert_eq!(
        (world.cells("a"), world.drafts("a")),
        (json!({"x": "mine", "y": 1, "z": "theirs"}), vec![ConditionFailed, Dependency])
    );
    world.write("a", [delete("z")]);
    [moved, typed].into_iter().for_each(|draft| _ = world.retry("a", draft).unwrap());
    world.sync("a");
    assert_eq!(world.cells("a"), json!({"y": 1, "z": "ine"}));
}

#[test]
fn a_move_and_the_edits_after_it_are_rebased() {
    let mut world = world();
    world.publish("a", [insert("x", 0, "ab"), add("n", 1)]);
    world.write("a", [doomed(), insert("x", 1, "NO"), add("n", 10)]);
    world.write("a", [add("n", 100), move_cell("x", "y"), move_cell("n", "m")]);
    world.publish("a", [insert("y", 4, "c"), add("m", 1000)]);
    assert_eq!(
        (world.cells("a"), world.drafts("a")),
        (json!({"y": "abc", "m": 1101}), vec![ConditionFailed])
    );
}

#[test]
fn a_mutator_moves_a_cell() {
    let rules = Rules::new().mutator("finish", |room, (): ()| Ok(room.move_cell("todo", "done")?));
    let mut world = world().with_rules(rules);
    world.publish("a", [insert("todo", 0, "milk")]);
    world.sync("b");
    world.save_with("a", calling("finish", ()), vec![move_cell("todo", "done")]).unwrap();
    world.publish("a", [insert("done", 4, "!")]);
    world.publish("b", [insert("todo", 0, "oat ")]);
    assert_eq!(world.cells("b"), json!({"done": "oat milk!"}));
}

#[test]
fn a_cell_can_be_expected_to_be_present() {
    let mut world = world();
    let present = || edit(json!({"op": "expect", "key": "card", "if_present": true}));
    world.publish("a", [put("card", 1)]);
    world.publish("b", [put("card", 2)]);
    world.publish("a", [present(), put("card/note", "kept")]);
    world.publish("b", [delete("card")]);
    world.publish("a", [present(), put("card/note", "orphan")]);
    assert_eq!(
        (world.cells("a"), world.drafts("a")),
        (json!({"card/note": "kept"}), vec![ConditionFailed])
    );
}

#[test]
fn an_item_keeps_its_id_through_a_rebase_and_other_peoples_moves() {
    let mut world = world();
    world.publish("a", [list("insert", json!({"pos": 0, "value": "A"}))]);
    world.write("a", [doomed(), list("insert", json!({"pos": 1, "value": "NO"}))]);
    world.write("a", [list("insert", json!({"pos": 2, "value": "B"}))]);
    let items = world.room("a").items("list").unwrap();
    let [a, _, b] = [0, 1, 2].map(|at| items[at].0);
    world.sync("a");
    world.sync("b");
    world.publish(
        "b",
        [list("move", json!({"id": b, "to": 0})), list("insert", json!({"id": b, "value": "C"}))],
    );
    world.sync("a");
    world.publish(
        "a",
        [list("replace", json!({"id": b, "value": "b"})), list("remove", json!({"id": a}))],
    );
    assert_eq!(world.cells("a"), json!({"list": ["b", "C"]}));
    let error = world.save("a", vec![list("remove", json!({"id": a}))]).unwrap_err();
    assert!(error.to_string().contains(&a.to_string()), "{error}");
}

#[test]
fn a_prefix_is_deleted_as_it_was_seen() {
    let mut world = world();
    world.publish("a", [put("card/1/title", 1), add("card/1/votes", 1), put("card/10/title", 1)]);
    world.publish("b", [put("card/1/late", 1)]);
    let (replica, room) = world.replica("a");
    replica.edit(&room, |tx| tx.delete_prefix("card/1/")).unwrap();
    world.sync("a");
    assert_eq!(world.cells("a"), json!({"card/1/late": 1, "card/10/title": 1}));
}

#[test]
fn the_queue_says_how_far_each_save_has_got() {
    let mut world = world();
    world.connect("a");
    world.exchange("a");
    let sent = world.write("a", [put("x", 1)]);
    world.in_flight("a", syncline_conformance::Direction::ToHub);
    let stored = world.write("a", [put("x", 2)]);
    let (replica, room) = world.replica("a");
    let made = replica.edit(&room, |tx| tx.put("x", &3)).unwrap();
    let states = Vec::from_iter(world.room("a").queue().iter());
    assert_eq!(
        states,
        [(sent, SaveState::Sent), (stored, SaveState::Stored), (made, SaveState::Made)]
    );
    assert_eq!(world.room("a").queued_edits(stored), Some(vec![put("x", 2)]));
    world.exchange("a");
    assert!(world.room("a").queue().is_empty());
}

fn moving(key: &str, to: &str) -> syncline_replica::Edit {
    edit(json!({"op": "move", "key": key, "to_key": to}))
}

#[test]
fn an_edit_under_the_new_key_does_not_collide_with_one_that_is_yet_to_follow() {
    for steps in 0.. {
        let mut world = world();
        world.publish("a", [insert("old", 0, "hello"), add("n", 100)]);
        world.sync("b");
        world.write("b", [insert("old", 5, "1"), add("n", 1)]);
        world.publish("a", [moving("old", "new"), moving("n", "m")]);
        world.connect("b");
        let has_ended = (0..steps).any(|_| world.step("b").is_none());
        if world.room("b").contains("new") {
            world.write("b", [insert("new", 0, "2"), add("m", 10)]);
            world.sync("b");
            world.sync("a");
            assert_eq!(
                world.cells("a"),
                json!({"new": "2hello1", "m": 111}),
                "after {steps} steps"
            );
        }
        if has_ended {
            return assert!(world.room("b").contains("new"));
        }
    }
}

#[test]
fn a_move_needs_its_key_free_whatever_else_the_save_does() {
    for edits in [[put("k", 2), moving("k", "j")], [moving("k", "j"), put("j", 2)]] {
        let mut world = world();
        world.publish("a", [put("k", 1)]);
        world.publish("b", [put("j", "theirs")]);
        world.publish("a", edits);
        assert_eq!(
            (world.cells("a"), world.drafts("a").len()),
            (json!({"k": 1, "j": "theirs"}), 1)
        );
    }
}

#[test]
fn a_retried_draft_that_moves_a_cell_edits_the_items_that_it_first_did() {
    let mut world = world();
    let insert = |pos: usize, value: &str| list("insert", json!({"pos": pos, "value": value}));
    world.publish("a", [insert(0, "A"), insert(1, "B")]);
    world.publish("b", [put("to", 0)]);
    let draft = world.write("a", [list("remove", json!({"pos": 0})), moving("list", "to")]);
    world.sync("a");
    world.publish("b", [delete("to"), insert(0, "NEW")]);
    world.sync("a");
    world.retry("a", draft).unwrap();
    world.sync("a");
    assert_eq!(world.cells("a"), json!({"to": ["NEW", "B"]}));
}

#[test]
fn a_retry_never_guesses_a_position_among_other_text() {
    let mut world = world();
    world.publish("a", [insert("t", 0, "hello world")]);
    let draft = world.write("a", [doomed(), insert("t", 5, " dear")]);
    world.sync("a");
    world.publish("a", [moving("t", "old"), insert("t", 0, "Unrelated text")]);
    let error = world.retry("a", draft).unwrap_err();
    assert!(matches!(error, syncline_replica::EditError::Gone(_)), "{error}");
}

#[test]
fn a_refused_put_or_removal_does_not_hold_back_later_saves() {
    let mut world = world();
    let set = |op: &str| edit(json!({"op": op, "key": "set", "value": "x"}));
    world.publish("a", [put("k", 1), put("j", 1), set("set_add")]);
    world.write("a", [doomed(), put("k", 2), put("j", 2), set("set_remove")]);
    world.write("a", [delete("k"), moving("j", "z"), set("set_add")]);
    world.publish("a", [set("set_remove")]);
    assert_eq!((world.cells("a"), world.drafts("a").len()), (json!({"z": 1, "set": []}), 1));
}
