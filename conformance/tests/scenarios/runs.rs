//! Many small saves are stored and sent as runs, and still end one by one.

use serde_json::json;
use syncline_conformance::{Direction, World};
use syncline_replica::{Denial, Outcome, Rules};
use syncline_wire::native::{ReasonCode, RoomFrame};

use crate::script::*;

const KEYSTROKES: usize = 2000;

/// Each keystroke is stored before the next.
fn type_slowly(world: &mut World) -> String {
    let text = String::from_iter("the quick brown föx ".chars().cycle().take(KEYSTROKES));
    text.chars()
        .enumerate()
        .for_each(|(pos, ch)| _ = world.write("a", [insert("body", pos, &ch.to_string())]));
    text
}

#[test]
fn typing_takes_a_few_bytes_a_keystroke_on_disk_and_on_links() {
    let mut world = world();
    world.connect("b");
    world.exchange("b");
    let text = type_slowly(&mut world);
    assert!(world.disk("a").size() < 12 * KEYSTROKES, "{}", world.disk("a").size());
    world.crash("a");
    assert_eq!((world.room("a").pending(), world.cells("a")), (KEYSTROKES, json!({"body": text})));
    let mut bytes = 0;
    world.connect("a");
    for name in ["a", "b"] {
        while let Some(frame) =
            [Direction::ToHub, Direction::ToReplica].into_iter().find_map(|way| {
                world.store(name);
                world.store_hub(None);
                world.in_flight(name, way)?.front().cloned().filter(|_| world.deliver(name, way))
            })
        {
            bytes += frame.len();
        }
        assert_eq!(world.cells(name), json!({"body": text}));
    }
    assert!(bytes < 2 * KEYSTROKES, "{bytes}");
    let epochs = world.answers("a").into_iter().map(|answer| match answer.outcome {
        Outcome::Accepted { epoch } => (answer.ticket.get(), epoch.get()),
        Outcome::Returned(draft) => panic!("{draft:?}"),
    });
    assert!(epochs.eq((1..=KEYSTROKES as u64).map(|number| (number, number))));
}

#[test]
fn one_save_of_a_run_comes_back_as_the_app_made_it() {
    let rules = Rules::new().validate(|save| match save.save().id.sequence % (1 << 32) {
        1000 => Err(Denial::reject("not that one")),
        _ => Ok(()),
    });
    let mut world = world().with_rules(rules);
    let mut text = Vec::from_iter(type_slowly(&mut world).chars());
    world.connect("a");
    while !matches!(world.step("a").unwrap(), Some(RoomFrame::DeltaRuns(..))) {}
    world.store("a");
    world.crash("a");
    world.sync("a");
    assert_eq!(world.drafts("a"), [ReasonCode::Denied]);
    let refused = text.remove(999).to_string();
    assert_eq!(world.room("a").drafts().next().unwrap().edits(), [insert("body", 999, &refused)]);
    assert_eq!(world.cells("a"), json!({"body": String::from_iter(text)}));
}

#[test]
fn a_restored_hub_loses_part_of_a_run_and_retries_bring_it_back() {
    let mut world = world();
    world.publish("a", [insert("body", 0, ".")]);
    let backup = world.hub_disk().clone();
    let typed = Vec::from_iter(
        (0..200).map(|pos| world.write("a", [insert("body", pos, &(pos % 10).to_string())])),
    );
    world.sync("a");
    world.write("a", [insert("body", 201, "!")]);
    world.restore_hub(backup);
    world.sync("a");
    assert_eq!(
        (world.cells("a"), world.drafts("a")),
        (json!({"body": ".!"}), vec![ReasonCode::Lost; 200])
    );
    typed.into_iter().for_each(|draft| _ = world.retry("a", draft).unwrap());
    world.sync("a");
    assert_eq!(world.cells("a")["body"], "0123456789".repeat(20) + ".!");
}

#[test]
fn many_small_cells_are_edited_after_they_have_been_encoded_again() {
    let mut world = world();
    let keys = Vec::from_iter((0..1500).map(|number| format!("notes/{number}")));
    for (round, text) in ["a", "b", "c"].into_iter().enumerate() {
        world.save("a", keys.iter().map(|key| insert(key, round, text)).collect()).unwrap();
        world
            .save("a", keys.iter().map(|key| insert(key, 0, "-")).chain([doomed()]).collect())
            .unwrap();
        world.sync("a");
    }
    world.crash("a");
    assert!(world.cells("a").as_object().unwrap().values().eq(vec![&json!("abc"); 1500]));
}
