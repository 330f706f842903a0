//! One refusal returns one save.

use std::time::Duration;

use serde_json::json;
use syncline_conformance::Direction::ToReplica;
use syncline_conformance::World;
use syncline_replica::{Denial, EditError, Outcome, Rules, Terms, Ticket};
use syncline_wire::native::ReasonCode::*;
use syncline_wire::native::RoomFrame;

use crate::script::*;

fn bases(world: &mut World, name: &str) -> Vec<(Ticket, Option<Ticket>)> {
    world.room(name).drafts().map(|draft| (draft.id(), draft.depends_on())).collect()
}

fn with_list(items: &[&str]) -> World {
    let mut world = world();
    let edits =
        items.iter().zip(0..).map(|(item, pos)| list("insert", json!({"pos": pos, "value": item})));
    world.save("a", edits.collect()).unwrap();
    world.sync("a");
    world
}

#[test]
fn the_edits_after_a_refused_one_land_where_they_were_meant() {
    let mut world = world();
    world.publish("a", [insert("body", 0, "head | tail")]);
    world.write("a", [doomed(), insert("body", 0, "NO "), erase("body", 3)]);
    let tickets =
        Vec::from_iter((0..200).map(|at| world.write("a", [insert("body", 8 + at, "x")])));
    world.answers("a");
    world.sync("a");
    assert_eq!(world.drafts("a"), [ConditionFailed]);
    let accepted =
        world.answers("a").into_iter().filter(|it| matches!(it.outcome, Outcome::Accepted { .. }));
    assert_eq!(Vec::from_iter(accepted.map(|answer| answer.ticket)), tickets);
    world.sync("b");
    for name in ["a", "b"] {
        assert_eq!(world.cells(name)["body"], format!("head |{} tail", "x".repeat(200)));
    }
}

#[test]
fn a_register_takes_the_write_after_a_refused_one_unless_a_later_one_is_there() {
    for (is_overwritten, expected) in [(false, "New"), (true, "Newer")] {
        let mut world = world();
        world.publish("a", [assign("title", "Old")]);
        world.sync("b");
        world.write("a", [doomed(), assign("title", "")]);
        world.write("a", [assign("title", "New")]);
        world.wait(Duration::from_secs(1));
        if is_overwritten {
            world.publish("b", [assign("title", "Newer")]);
        }
        world.sync("a");
        assert_eq!((world.cells("a"), world.drafts("a").len()), (json!({"title": expected}), 1));
    }
}

#[test]
fn a_removal_after_a_refused_move_removes_the_same_item() {
    let mut world = with_list(&["A", "B", "C"]);
    world.write("a", [doomed(), list("move", json!({"pos": 0, "to": 2}))]);
    world.publish("a", [list("remove", json!({"pos": 0}))]);
    assert_eq!((world.cells("a"), world.drafts("a").len()), (json!({"list": ["A", "C"]}), 1));
}

#[test]
fn typing_inside_a_refused_paragraph_comes_back_and_is_retried_after_it() {
    let mut world = world();
    world.publish("a", [insert("body", 0, "[]")]);
    let first = world.write("a", [absent("lock"), insert("body", 1, "paragraph")]);
    let second = world.write("a", [insert("body", 5, "-")]);
    world.write("a", [insert("body", 11, "!")]);
    world.publish("b", [put("lock", 1)]);
    world.sync("a");
    assert_eq!(bases(&mut world, "a"), [(first, None), (second, Some(first))]);
    assert_eq!(world.cells("a")["body"], "[!]");
    assert!(
        matches!(world.retry("a", second), Err(EditError::NeedsDraft { base, .. }) if base == first)
    );

    world.publish("b", [delete("lock"), insert("body", 0, "Title ")]);
    world.sync("a");
    world.retry("a", first).unwrap();
    world.crash("a");
    world.retry("a", second).unwrap();
    world.sync("a");
    assert_eq!(
        (world.cells("a"), world.drafts("a")),
        (json!({"body": "Title [para-graph!]"}), vec![])
    );
}

#[test]
fn keystrokes_that_were_each_refused_are_retried_in_their_order() {
    let is_open = |save: &syncline_replica::Review<'_>| {
        save.before("closed").is_none() || save.after("closed").is_none()
    };
    let mut world =
        world().with_rules(Rules::new().validate(move |save| {
            if is_open(save) { Ok(()) } else { Err(Denial::reject("closed")) }
        }));
    world.publish("a", [insert("body", 0, "<>"), put("closed", 1)]);
    let typed = Vec::from_iter(
        "word"
            .chars()
            .zip(1..)
            .map(|(ch, pos)| world.write("a", [insert("body", pos, &ch.to_string())])),
    );
    world.sync("a");
    assert_eq!(world.drafts("a"), [Denied; 4]);
    world.publish("a", [delete("closed")]);
    typed.into_iter().for_each(|draft| _ = world.retry("a", draft).unwrap());
    world.sync("a");
    assert_eq!(world.cells("a"), json!({"body": "<word>"}));
}

#[test]
fn what_was_inserted_into_a_deleted_cell_is_retried_into_a_new_one() {
    let inserts = |pos: usize, text: &str| {
        [
            insert("text", pos, text),
            edit(json!({"op": "rich_splice", "key": "rich", "pos": pos, "text": text})),
            edit(json!({"op": "sequence_insert", "key": "list", "pos": pos, "value": text})),
        ]
    };
    let mut world = world();
    world.publish("a", inserts(0, "x"));
    world.sync("b");
    let typed = [(1, "h"), (2, "i")].map(|(pos, text)| world.write("b", inserts(pos, text)));
    world.publish("a", ["text", "rich", "list"].map(delete));
    world.sync("b");
    typed.into_iter().for_each(|draft| _ = world.retry("b", draft).unwrap());
    world.sync("b");
    world.sync("a");
    let expected = json!({"text": "hi", "rich": [{"insert": "hi"}], "list": ["h", "i"]});
    assert_eq!((world.cells("a"), world.drafts("b").len()), (expected, 0));
}

#[test]
fn a_retry_finds_its_characters_items_and_nodes_after_other_edits() {
    let tree = |op: &str, mut fields: serde_json::Value| {
        (fields["op"], fields["key"]) = (format!("tree_{op}").into(), "tree".into());
        edit(fields)
    };
    let leaf =
        |at: usize, text: &str| tree("insert", json!({"path": [at], "leaf": "raw", "text": text}));
    let mut world = with_list(&["A", "B", "C"]);
    world.publish("a", [insert("body", 0, "one two"), leaf(0, "x"), leaf(1, "yz")]);
    let splice = tree("splice", json!({"path": [1], "pos": 1, "delete": 1, "text": "Z"}));
    let draft = world.write(
        "a",
        [absent("lock"), erase("body", 4), list("remove", json!({"pos": 1})), splice, leaf(1, "+")],
    );
    let replaced =
        world.write("a", [absent("lock"), list("replace", json!({"pos": 1, "value": "c"}))]);
    world.sync("b");
    let prefix = tree("splice", json!({"path": [2], "pos": 0, "text": "_"}));
    world.publish(
        "b",
        [
            put("lock", 1),
            insert("body", 0, "zero "),
            list("move", json!({"pos": 1, "to": 0})),
            leaf(0, "w"),
            prefix,
        ],
    );
    world.sync("a");
    world.publish("b", [delete("lock"), list("remove", json!({"pos": 2}))]);
    world.sync("a");
    assert_eq!(json!(world.room("a").draft(draft).unwrap().edits()[1])["pos"], 4);
    world.retry("a", draft).unwrap();
    assert!(matches!(world.retry("a", replaced), Err(EditError::Gone(_))));
    world.sync("a");
    let cells = world.cells("a");
    assert_eq!(
        [&cells["body"], &cells["list"], &cells["tree"]["text"]],
        [&json!("zero one wo"), &json!(["A"]), &json!("wx+_yZ")]
    );
}

#[test]
fn a_rebased_save_overwrites_no_later_one() {
    let mut world = world();
    world.publish("a", [add("n", 1)]);
    world.write("a", [doomed(), add("n", 10)]);
    world.write("a", [add("n", 100), put("x", "earlier")]);
    world.publish("a", [put("x", "later")]);
    assert_eq!(world.cells("a"), json!({"n": 101, "x": "later"}));
}

#[test]
fn a_rebased_save_keeps_its_deadline() {
    let (mut world, mut terms) = (world(), Terms::default());
    terms.expires_in = Some(Duration::from_secs(1));
    world.write("a", [doomed(), add("n", 1)]);
    world.save_with("a", terms, vec![add("n", 2)]).unwrap();
    world.connect("a");
    while !matches!(world.step("a").unwrap(), Some(RoomFrame::Outcomes(_))) {}
    world.wait(Duration::from_secs(2));
    world.sync("a");
    assert_eq!(world.drafts("a"), [ConditionFailed, Expired]);
}

#[test]
fn a_tied_save_comes_back_with_the_one_that_it_is_tied_to() {
    let mut world = world();
    let after = |ticket| {
        let mut terms = Terms::default();
        terms.after.push(ticket);
        terms
    };
    let (refused, accepted) = (world.write("a", [doomed()]), world.write("a", [put("ok", 1)]));
    let tied = world.save_with("a", after(refused), vec![put("x", 1)]).unwrap();
    world.save_with("a", after(accepted), vec![put("y", 1)]).unwrap();
    world.crash("a");
    world.sync("a");
    let late = world.save_with("a", after(tied), vec![put("z", 1)]).unwrap();
    world.sync("a");
    assert_eq!(
        bases(&mut world, "a"),
        [(refused, None), (tied, Some(refused)), (late, Some(tied))]
    );
    assert_eq!(world.cells("a"), json!({"ok": 1, "y": 1}));
    assert!(matches!(
        world.save_with("a", after(Ticket::new(99)), vec![]),
        Err(EditError::NoSuchSave(_))
    ));
}

#[test]
fn edits_of_a_deleted_cell_come_back_together_and_the_others_land() {
    let mut world = world();
    world.publish("a", [insert("gone", 0, "x"), insert("kept", 0, "x")]);
    world.sync("b");
    world.publish("b", [delete("gone")]);
    for pos in 0..100 {
        world.write("a", [insert("gone", pos, "y")]);
        world.write("a", [insert("kept", pos, "y")]);
    }
    let submits =
        world.frames("a").iter().filter(|frame| matches!(frame, RoomFrame::Submit(_))).count();
    assert_eq!(world.drafts("a"), [&[DeadGeneration][..], &[Dependency; 99]].concat());
    assert_eq!(world.cells("a"), json!({"kept": "y".repeat(100) + "x"}));
    assert!(submits < 10, "{submits}");
}

#[test]
fn edits_follow_a_prediction_to_what_the_hub_made_of_it() {
    let rules = Rules::new().mutator("sign", |room, name: String| {
        room.add("count", 1)?;
        room.text("body")?.push(&name)?;
        Ok(())
    });
    let mut world = world().with_rules(rules);
    world.publish("a", [insert("body", 0, "by "), add("count", 5)]);
    world
        .save_with("a", calling("sign", "ada"), vec![insert("body", 3, "ada"), add("count", 1)])
        .unwrap();
    world.write("a", [insert("body", 6, "!"), erase("body", 3), add("count", 10)]);
    world.save_with("a", calling("nobody", 0), vec![add("count", 100)]).unwrap();
    world.write("a", [add("count", 1000)]);
    assert_eq!(world.cells("a"), json!({"body": "by da!", "count": 1116}));
    world.connect("a");
    while world.step("a").is_some() {
        let cells = world.cells("a");
        assert!(
            cells["body"] == "by da!" && (cells["count"] == 1116 || cells["count"] == 1016),
            "{cells}"
        );
    }
    assert_eq!(
        (world.cells("a")["count"].clone(), world.drafts("a")),
        (json!(1016), vec![UnknownMutator])
    );
}

#[test]
fn many_refusals_cost_in_proportion_to_the_queue() {
    let costs = [200, 800].map(|saves| {
        let mut world = world();
        world.publish("a", [insert("body", 0, "x")]);
        for at in 0..saves / 2 {
            world.write("a", [doomed(), insert("body", 0, "-")]);
            world.write("a", [insert("body", 2 * at + 2, "y")]);
        }
        world.connect("a");
        let (mut sent, mut stored, now) = (0, 0, std::time::Instant::now());
        loop {
            // The commits are counted here, and never written.
            let (replica, _) = world.replica("a");
            while let Some(commits) = replica.poll_commit(now) {
                stored += commits.iter().map(|commit| commit.enqueued.len()).sum::<usize>();
                replica.committed(Ok(()), now);
            }
            match world.step("a") {
                Some(Some(RoomFrame::Submit(submit))) => sent += submit.saves.len(),
                Some(_) => {}
                None => break,
            }
        }
        assert_eq!(world.cells("a")["body"], format!("x{}", "y".repeat(saves / 2)));
        assert_eq!(world.drafts("a"), vec![ConditionFailed; saves / 2]);
        (sent, stored)
    });
    let [(sent, stored), (more_sent, more_stored)] = costs;
    assert!(more_sent < 5 * sent && more_stored < 5 * stored, "{costs:?}");
}

#[test]
fn a_late_answer_from_an_earlier_round_returns_no_save() {
    let mut world = world();
    world.publish("a", [insert("body", 0, "x")]);
    for at in 0..200 {
        match at {
            0 | 20 => world.write("a", [doomed(), insert("body", at + 1, "-")]),
            _ => world.write("a", [insert("body", at + 1, "y"), put("at", at)]),
        };
    }
    world.connect("a");
    let mut answers = Vec::new();
    loop {
        world.store_hub(None);
        let next = world.in_flight("a", ToReplica).unwrap().front().cloned();
        match world.step("a").unwrap() {
            Some(RoomFrame::Outcomes(_)) => answers.extend(next),
            Some(RoomFrame::Submit(sent)) if sent.saves[0].id.sequence >> 32 == 2 => break,
            _ => {}
        }
    }
    // The round after the second refusal has begun, and has remade only its first saves.
    world.in_flight("a", ToReplica).unwrap().extend(answers);
    world.sync("a");
    assert_eq!(world.drafts("a"), [ConditionFailed; 2]);
    assert_eq!(world.cells("a")["body"], format!("x{}", "y".repeat(198)));
}
