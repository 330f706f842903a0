//! Undoing one's own saves.

use std::time::Duration;

use serde_json::{Value, json};
use syncline::{
    Cells, Client, Denial, EditError, Error, Expect, LeafKind, NodeKind, Outcome, ReasonCode, Room,
    Rules, Seed, Transaction, TreeEdit, UndoManager, UndoOptions,
};

use crate::harness::{hub, hub_builder, offline, synced};

fn manager(room: &Room) -> UndoManager {
    room.undo_manager(UndoOptions::default().prefix("").pause(Duration::from_secs(3600))).unwrap()
}

fn cells(room: &Room) -> Value {
    Value::Object(
        room.keys("")
            .iter()
            .map(|key| (key.to_string(), room.get_as(key.as_str()).unwrap().unwrap()))
            .collect(),
    )
}

type Edit = fn(&mut Transaction<'_>) -> Result<(), EditError>;

fn each_kind(tx: &mut Transaction<'_>) -> Result<(), EditError> {
    tx.put("value", &1)?;
    tx.add("counter", 1)?;
    tx.assign("register", &1)?;
    tx.set_add("set", &1)?;
    tx.text("text")?.insert(0, "one")?;
    tx.rich_text("rich")?.insert(0, "one")?;
    (0..3).try_for_each(|item| tx.sequence("sequence")?.push(&item))?;
    tx.edit_tree("tree", &[0], TreeEdit::Insert(Seed::Element("p".into())))?;
    tx.edit_tree("tree", &[0, 0], TreeEdit::Insert(Seed::Leaf(LeafKind::Raw, "one".into())))?;
    tx.document("document")?.create("/a/0", NodeKind::Text, "one")
}

#[tokio::test]
async fn every_kind_of_edit_is_undone_and_redone() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let (room, other) = (synced(&folder, "ada", &hub).await, synced(&folder, "bob", &hub).await);
    room.edit(each_kind).unwrap();
    let edits: [Edit; 14] = [
        |tx| {
            ["text", "rich", "set", "sequence", "tree", "document", "counter", "register"]
                .iter()
                .try_for_each(|key| tx.delete(key))
        },
        |tx| tx.put("value", &2).and(tx.put("new", &2)),
        |tx| tx.delete("value").and(tx.add("value", 5)),
        |tx| tx.add("counter", 5).and(tx.assign("register", &2)),
        |tx| tx.set_remove("set", &1).and(tx.set_add("set", &2)),
        |tx| tx.text("text")?.splice(1, 1, "xy"),
        |tx| tx.move_cell("text", "moved"),
        |tx| tx.rich_text("rich")?.mark(0..2, "bold", &true),
        |tx| tx.sequence("sequence")?.move_to(0, 2).and(tx.sequence("sequence")?.replace(2, &9)),
        |tx| tx.sequence("sequence")?.remove(2),
        |tx| {
            tx.edit_tree("tree", &[0, 0], TreeEdit::Split(1)).and(tx.edit_tree(
                "tree",
                &[0, 1],
                TreeEdit::Move(0),
            ))
        },
        |tx| tx.document("document")?.move_to("/a/0", "/b"),
        |tx| tx.document("document")?.splice("/b", 0, 1, "x"),
        |tx| tx.document("document")?.remove("/b"),
    ];
    // What follows a cell's deletion is tried apart from it, since a cell comes back with new parts.
    for edits in [&edits[..3], &edits[3..]] {
        let (undo, first) = (manager(&room), cells(&room));
        let states = Vec::from_iter(
            edits.iter().map(|edit| room.edit(*edit).map(|_| cells(&room)).unwrap()),
        );
        for is_synced in [false, true] {
            for expected in states.iter().rev().skip(1).chain([&first]) {
                undo.undo().unwrap().unwrap();
                assert_eq!(cells(&room), *expected);
            }
            assert!(undo.undo().unwrap().is_none());
            for expected in &states {
                if is_synced {
                    room.sync().await.unwrap();
                }
                undo.redo().unwrap().unwrap();
                assert_eq!(cells(&room), *expected);
            }
        }
        while undo.undo().unwrap().is_some() {}
        room.sync().await.and(other.sync().await).unwrap();
        assert_eq!((cells(&other), room.drafts().len()), (first, 0));
    }
    room.edit(|tx| tx.document("document")?.splice("/a/0", 0, 0, "still a text")).unwrap();
}

#[tokio::test]
async fn undo_leaves_what_someone_else_has_written() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let (ada, bob) = (synced(&folder, "ada", &hub).await, synced(&folder, "bob", &hub).await);
    let undo = manager(&ada);
    ada.edit(each_kind).unwrap();
    ada.sync().await.and(bob.sync().await).unwrap();
    bob.edit(|tx| {
        tx.put("value", &2)
            .and(tx.add("counter", 2))
            .and(tx.assign("register", &2))
            .and(tx.set_add("set", &1))?;
        tx.text("text")?.insert(1, "b").and(tx.rich_text("rich")?.insert(1, "b"))?;
        tx.edit_tree("tree", &[0, 0], TreeEdit::Splice { pos: 0, delete: 0, text: "b".into() })?;
        tx.sequence("sequence")?
            .replace(1, &"b")
            .and(tx.document("document")?.splice("/a/0", 0, 0, "b"))
    })
    .unwrap();
    bob.sync().await.and(ada.sync().await).unwrap();
    undo.undo().unwrap().unwrap();
    let mut left = cells(&ada);
    left["tree"] = left["tree"]["text"].take();
    let expected = json!({
        "value": 2, "counter": 2, "register": 2, "set": [1], "text": "b", "rich": [{ "insert": "b" }],
        "sequence": ["b"], "tree": "bone", "document": { "a": ["bone"] },
    });
    assert_eq!(left, expected);
}

#[tokio::test]
async fn typing_is_one_undo_and_brings_the_selection_back() {
    let folder = tempfile::tempdir().unwrap();
    let (_client, room) = offline(&folder, "a").await;
    room.edit(|tx| tx.text("body")?.insert(0, "one two")).unwrap();
    let undo = room
        .undo_manager(UndoOptions::default().key("body").pause(Duration::from_secs(3600)))
        .unwrap();
    undo.select("body", 7, 4).unwrap();
    room.edit(|tx| tx.text("body")?.splice(4, 3, "2")).unwrap();
    room.edit(|tx| tx.text("body2")?.push("not covered")).unwrap();
    room.edit(|tx| tx.text("body")?.push("!")).unwrap();
    undo.end_group();
    undo.select("body", 6, 6).unwrap();
    room.edit(|tx| tx.text("body")?.insert(0, "> ")).unwrap();

    let step = |undone: Option<syncline::Undone>| {
        let selection = undone.unwrap().selection.unwrap();
        (room.get_as::<String>("body").unwrap().unwrap(), selection.anchor, selection.head)
    };
    assert_eq!(step(undo.undo().unwrap()), ("one 2!".into(), 6, 6));
    assert_eq!(step(undo.undo().unwrap()), ("one two".into(), 7, 4));
    assert_eq!(step(undo.redo().unwrap()), ("one 2!".into(), 6, 6));
    room.edit(|tx| tx.text("body")?.push("?")).unwrap();
    assert!(undo.can_undo() && !undo.can_redo() && room.get("body2").is_some());
    assert!(
        undo.select("body", 0, 99).is_err() && room.undo_manager(UndoOptions::default()).is_err()
    );
}

#[tokio::test]
async fn a_returned_save_is_skipped_and_the_others_outlive_the_rebase() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let room = synced(&folder, "a", &hub).await;
    let write = |tx: &mut Transaction<'_>, word: &str| {
        tx.text("text")?.push(word).and(tx.put("value", word)).and(tx.assign("register", word))?;
        tx.document("document")?.set("/word", word).and(tx.add("counter", 1))
    };
    room.edit(|tx| write(tx, "a")).unwrap();
    let (undo, first) = (manager(&room), cells(&room));
    room.edit(|tx| tx.expect("none", Expect::Present).and(write(tx, "b"))).unwrap();
    room.edit(|tx| write(tx, "c")).unwrap();
    room.sync().await.unwrap();
    assert_eq!(cells(&room)["text"], "ac");
    let outcome = undo.undo().unwrap().unwrap().save.outcome().await.unwrap();
    assert!(matches!(outcome, Outcome::Accepted { .. }) && !undo.can_undo());
    assert_eq!(cells(&room), first);
}

#[tokio::test]
async fn undoing_a_value_offline_depends_on_nobody_having_written_it() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let room = synced(&folder, "a", &hub).await;
    let undo = manager(&room);
    room.edit(|tx| tx.put("value", &1)).unwrap();
    room.sync().await.unwrap();
    hub.shutdown().await;
    let edits = room.queued_edits(undo.undo().unwrap().unwrap().save.ticket()).unwrap();
    let expected = json!([{ "op": "expect", "key": "value", "if_revision": 1 }, { "op": "delete", "key": "value" }]);
    assert_eq!(json!(edits), expected);
}

#[tokio::test]
async fn the_undo_of_a_save_that_comes_back_comes_back_with_it() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let room = synced(&folder, "a", &hub).await;
    let undo = manager(&room);
    room.edit(|tx| tx.add("counter", 10)).unwrap();
    room.edit(|tx| tx.text("text")?.push("one")).unwrap();
    undo.end_group();
    room.sync().await.unwrap();
    room.edit(|tx| {
        tx.expect("none", Expect::Present)?;
        tx.add("counter", 5).and(tx.text("text")?.delete(0, 3))
    })
    .unwrap();
    undo.undo().unwrap().unwrap();
    room.sync().await.unwrap();
    assert_eq!(cells(&room), json!({ "counter": 10, "text": "one" }));
    assert!(!undo.can_redo());
    undo.undo().unwrap().unwrap();
    assert_eq!(cells(&room), json!({ "counter": 10, "text": "" }));
}

#[tokio::test]
async fn undoing_a_value_twice_offline_overwrites_nobody() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let (ada, bob) = (synced(&folder, "ada", &hub).await, synced(&folder, "bob", &hub).await);
    let undo = manager(&ada);
    (0..3).for_each(|number| _ = ada.edit(|tx| tx.put("value", &number)).unwrap());
    ada.sync().await.unwrap();
    // Nothing is sent or received before the next wait.
    bob.edit(|tx| tx.put("value", "bob")).unwrap();
    (0..2).for_each(|_| _ = undo.undo().unwrap());
    bob.sync().await.and(ada.sync().await).and(bob.sync().await).unwrap();
    assert_eq!([cells(&ada), cells(&bob)], [(); 2].map(|()| json!({ "value": "bob" })));
}

#[tokio::test]
async fn undo_leaves_another_cell_that_has_the_same_key() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let (ada, bob) = (synced(&folder, "ada", &hub).await, synced(&folder, "bob", &hub).await);
    ada.edit(|tx| tx.put("first", &1)).unwrap();
    let undo = manager(&ada);
    ada.edit(|tx| tx.add("counter", 5).and(tx.move_cell("first", "moved"))).unwrap();
    ada.sync().await.and(bob.sync().await).unwrap();
    bob.edit(|tx| tx.delete_prefix("")).unwrap();
    bob.edit(|tx| tx.add("counter", 100).and(tx.put("moved", "bob"))).unwrap();
    bob.sync().await.and(ada.sync().await).unwrap();
    assert!(undo.undo().unwrap().is_none());
    assert_eq!(cells(&ada), json!({ "counter": 100, "moved": "bob" }));
}

#[tokio::test]
async fn a_call_is_undone_by_its_opposite_unless_it_has_come_back() {
    let rules = || {
        Rules::new().mutator("add", |room, amount: i64| {
            let sum = room.get_as::<i64>("sum")?.unwrap_or_default() + amount;
            match sum {
                ..=10 => Ok(room.put("sum", &sum)?),
                _ => Err(Denial::reject("too much")),
            }
        })
    };
    let folder = tempfile::tempdir().unwrap();
    let hub = hub_builder(&folder).rules(rules()).start().await.unwrap();
    let room = synced(&folder, "ada", &hub).await;
    let history = room.undo_manager(UndoOptions::default().mutator("add")).unwrap();
    let other = room.undo_manager(UndoOptions::default().prefix("")).unwrap();
    let add = |amount: i64| {
        let call = room.save().calling("add", &amount).label(format!("add {amount}"));
        call.undone_by("add", &-amount).submit().unwrap()
    };
    add(3);
    assert!(matches!(add(20).outcome().await.unwrap(), Outcome::Returned(_)));
    room.call("add", &1).unwrap();
    assert!(!other.can_undo());
    for (go, sum) in [(UndoManager::undo as fn(&_) -> _, 1), (UndoManager::redo, 4)] {
        let made = go(&history).unwrap().unwrap();
        made.save.outcome().await.unwrap();
        assert_eq!((made.label.as_deref(), cells(&room)), (Some("add 3"), json!({ "sum": sum })));
        assert!(go(&history).unwrap().is_none());
    }

    history.cover("note").unwrap();
    room.edit(|tx| tx.put("note", "mine")).unwrap();
    assert_eq!(history.undo().unwrap().unwrap().label, None);
    assert_eq!(cells(&room), json!({ "sum": 4 }));
    for save in [room.save(), room.save().calling("add", &-1).idempotency_key("once")] {
        let refusal = save.undone_by("add", &1).submit();
        assert!(matches!(refusal, Err(Error::Edit(EditError::NotUndoable))));
    }
}

#[tokio::test]
async fn a_step_is_kept_while_the_undo_of_a_later_call_is_not_shown() {
    let folder = tempfile::tempdir().unwrap();
    let rules = Rules::new().mutator("set", |room, value: u8| Ok(room.put("a", &value)?));
    let hub = hub_builder(&folder).rules(rules).start().await.unwrap();
    let room = synced(&folder, "ada", &hub).await;
    let history = room.undo_manager(UndoOptions::default().prefix("").mutator("set")).unwrap();
    room.edit(|tx| tx.put("older", &1)).unwrap();
    room.edit(|tx| tx.put("a", &1)).unwrap();
    room.save().calling("set", &2).undone_by("set", &1).submit().unwrap().outcome().await.unwrap();
    let first = history.undo().unwrap().unwrap();
    assert!(history.undo().unwrap().is_none());
    first.save.outcome().await.unwrap();
    history.undo().unwrap().unwrap().save.outcome().await.unwrap();
    assert_eq!(cells(&room), json!({ "older": 1 }));
}

#[tokio::test]
async fn the_undo_of_a_call_is_predicted_and_comes_back_with_it() {
    let rules = || Rules::new().mutator("set", |room, value: u8| Ok(room.put("a", &value)?));
    let folder = tempfile::tempdir().unwrap();
    let builder = || Client::builder(folder.path().join("ada"));
    let client = builder().mutators(rules()).open().await.unwrap();
    let room = client.room("r").await.unwrap();
    let history = room.undo_manager(UndoOptions::default().mutator("set")).unwrap();
    room.save().calling("set", &2).undone_by("set", &1).submit().unwrap();
    history.undo().unwrap().unwrap();
    let is_undone = |cells: &Cells<'_>| (cells.get_as("a").unwrap() == Some(1)).then_some(());
    room.wait_until(Duration::from_secs(3600), is_undone).await.unwrap();
    client.close().await.unwrap();

    let strict = rules().validate(|_| Err(Denial::reject("no")));
    let hub = hub_builder(&folder).rules(strict).start().await.unwrap();
    let room = synced(&folder, "ada", &hub).await;
    let codes = Vec::from_iter(room.drafts().iter().map(|draft| draft.reason().code));
    assert_eq!(codes, [ReasonCode::Denied, ReasonCode::Dependency]);
}
