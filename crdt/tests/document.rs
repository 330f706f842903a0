//! Documents: what merges give, `update`, undo and limits.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use syncline_crdt::rebase::Aliases;
use syncline_crdt::revert::Revert;
use syncline_crdt::*;

fn document(value: Value) -> Document {
    let mut document = Document::new(PeerId::new(1));
    document.update(&value).unwrap();
    document
}

fn shown(document: &Document) -> Value {
    document.to().unwrap()
}

type Edit<'a> = &'a dyn Fn(&mut Document) -> Result<(), EditError>;

/// What two peers agree on after editing apart, with the first one's operations earlier and then later.
fn merged(base: &Document, one: Edit<'_>, other: Edit<'_>) -> [Value; 2] {
    [[100, 200], [200, 100]].map(|clocks| {
        let [mut a, mut b] = [2, 3].map(|peer| base.fork(PeerId::new(peer)));
        a.advance_clock(clocks[0]);
        b.advance_clock(clocks[1]);
        one(&mut a).and_then(|()| other(&mut b)).unwrap();
        a.merge(&b).and_then(|_| b.merge(&a)).unwrap();
        assert_eq!(a.value(), b.value());
        shown(&a)
    })
}

fn always(value: Value) -> [Value; 2] {
    [value.clone(), value]
}

#[test]
fn a_moved_card_keeps_its_id_and_concurrent_edits() {
    let mut base = document(json!({ "todo": [{ "title": "Fix" }], "done": [], "later": [] }));
    let edited = merged(&base, &|a| a.move_to("/todo/0", "/done/0"), &|b| {
        b.splice("/todo/0/notes", 0, 0, "soon")
    });
    assert_eq!(
        edited,
        always(json!({ "todo": [], "done": [{ "title": "Fix", "notes": "soon" }], "later": [] }))
    );
    let twice =
        merged(&base, &|a| a.move_to("/todo/0", "/done/0"), &|b| b.move_to("/todo/0", "/later/-"));
    assert_eq!(twice[0], json!({ "todo": [], "done": [], "later": [{ "title": "Fix" }] }));

    let id = base.id("/todo/0").unwrap();
    base.move_to(&id.to_string(), "/archive/2026/0").unwrap();
    assert_eq!(
        (base.path(id).unwrap(), base.get(&format!("{id}/title"))),
        ("/archive/2026/0".into(), Some("Fix".into()))
    );
}

#[test]
fn concurrent_moves_make_no_cycle_and_lose_no_node() {
    let base = document(json!({ "a": { "n": 1 }, "b": { "n": 2 }, "c": {} }));
    let crossed = merged(&base, &|a| a.move_to("/a", "/b/a"), &|b| b.move_to("/b", "/a/b"));
    assert_eq!(
        crossed,
        [
            json!({ "b": { "n": 2, "a": { "n": 1 } }, "c": {} }),
            json!({ "a": { "n": 1, "b": { "n": 2 } }, "c": {} })
        ]
    );
    let one_key = merged(&base, &|a| a.move_to("/a", "/k"), &|b| b.move_to("/b", "/k"));
    assert_eq!(one_key[0], json!({ "k": { "n": 1 }, "b": { "n": 2 }, "c": {} }));
    let into_removed = merged(&base, &|a| a.move_to("/a", "/c/a"), &|b| b.remove("/c"));
    assert_eq!(into_removed, always(json!({ "a": { "n": 1 }, "b": { "n": 2 } })));
    let out_of_removed = merged(&base, &|a| a.move_to("/a/n", "/c/n"), &|b| b.remove("/a"));
    assert_eq!(out_of_removed, always(json!({ "b": { "n": 2 }, "c": { "n": 1 } })));
    let removed = merged(&base, &|a| a.move_to("/a", "/c/a"), &|b| b.remove("/a"));
    assert_eq!(removed, always(json!({ "b": { "n": 2 }, "c": {} })));
}

#[test]
fn peers_that_create_one_path_apart_edit_one_node() {
    let edits = |name: &'static str| {
        move |it: &mut Document| {
            it.set(&format!("/team/people/{name}"), &1)?;
            it.add("/team/likes", 2)?;
            it.splice("/team/motto", 0, 0, "go ")?;
            it.insert("/team/log/-", "hi")
        }
    };
    let team =
        json!({ "people": { "a": 1, "b": 1 }, "likes": 4, "motto": "go go ", "log": ["hi", "hi"] });
    assert_eq!(
        merged(&document(json!({})), &edits("a"), &edits("b")),
        always(json!({ "team": team }))
    );

    let mut again = document(json!({ "team": { "old": true } }));
    again.remove("/team").and_then(|()| again.set("/team/new", &true)).unwrap();
    assert_eq!(shown(&again), json!({ "team": { "new": true } }));
}

#[test]
fn items_that_are_added_above_each_other_stay_together() {
    let items = |name: &'static str| {
        move |it: &mut Document| (0..40).try_for_each(|_| it.insert("/list/0", name))
    };
    let base = document(json!({ "list": ["end"] }));
    let [mut a, mut b] = [2, 3].map(|peer| base.fork(PeerId::new(peer)));
    items("a")(&mut a).and_then(|()| items("b")(&mut b)).unwrap();
    a.merge(&b).unwrap();
    let mut list: Vec<String> = a.get("/list").unwrap().to().unwrap();
    list.dedup();
    assert_eq!(list, ["b", "a", "end"]);
}

#[test]
fn update_makes_the_smallest_edit() {
    #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
    struct Card {
        id: u64,
        title: String,
    }
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Board {
        todo: Vec<Card>,
        done: Vec<Card>,
        notes: String,
    }
    let cards = Vec::from_iter((0..5).map(|id| Card { id: u64::MAX - id, title: "t".into() }));
    let mut document = document(json!({ "todo": cards, "done": [] }));
    document.splice("/notes", 0, 0, "one two").unwrap();
    let mut ticks = |change: &dyn Fn(&mut Board)| {
        let (mut board, clock) = (document.to::<Board>().unwrap(), document.clock());
        change(&mut board);
        document.update(&board).unwrap();
        assert_eq!(document.to::<Board>().unwrap(), board);
        document.clock() - clock
    };
    assert_eq!(ticks(&|_| {}), 0);
    assert_eq!(ticks(&|board| board.todo[2].title = "x".into()), 1);
    assert_eq!(ticks(&|board| board.todo.rotate_left(1)), 1);
    assert_eq!(ticks(&|board| board.done.push(board.todo.remove(1))), 1);
    assert_eq!(
        ticks(&|board| board.done.push(Card { title: "y".into(), ..board.todo.remove(0) })),
        2
    );
    assert_eq!(ticks(&|board| board.notes.insert(3, ',')), 1);
}

#[test]
fn numbers_and_odd_keys_stay_as_written() {
    let (mut document, json) =
        (document(json!({})), r#"{"":[1e999,12345678901234567890123,0.10],"a/~b":null}"#);
    document.edit("", &DocumentEdit::Set(json.parse().unwrap())).unwrap();
    assert_eq!(
        Document::decode(PeerId::new(2), &document.encode()).unwrap().value().to_string(),
        json
    );
    assert_eq!(document.path(document.id("/a~1~0b").unwrap()).unwrap(), "/a~1~0b");
}

#[test]
fn a_bad_edit_names_its_cause_and_changes_nothing() {
    let mut document = document(json!({ "list": [1], "map": { "n": 1 } }));
    let (version, deep) = (document.version(), (0..64).fold(json!(1), |inner, _| json!([inner])));
    let edits: [(Edit<'_>, &str); 12] = [
        (&|it| it.set("list", &1), "JSON Pointer"),
        (&|it| it.set("/a~2", &1), "JSON Pointer"),
        (&|it| it.set("/list/2", &1), "which has 1 items"),
        (&|it| it.set("/list/01", &1), "no index"),
        (&|it| it.set("/map/n/x", &1), "meets a plain value"),
        (&|it| it.set("", &[1]), "is the root"),
        (&|it| it.set("/new/deep", &deep), "more than 64 levels"),
        (&|it| it.remove("/none"), "leads to nothing"),
        (&|it| it.move_to("/map", "/map/inner"), "inside the node"),
        (&|it| it.splice("/new/text", 1, 0, "x"), "position 1"),
        (&|it| it.add("/map/n", 1), "meets a plain value"),
        (&|it| it.create("/new/count", NodeKind::Counter, "x"), "a counter cannot hold"),
    ];
    for (edit, cause) in edits {
        let error = edit(&mut document).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(document.version(), version);
}

#[test]
fn undo_leaves_what_others_have_written() {
    let (mut ada, mut copies) = (document(json!({ "n": 0 })), Aliases::for_copies());
    let edits: [Edit<'_>; 3] = [
        &|it| it.insert("/cards/-", &json!({ "title": "a", "done": false })),
        &|it| it.insert("/cards/-", &json!({ "title": "b", "done": false })),
        &|it| it.set("/n", &1),
    ];
    let steps = edits.map(|edit| ada.observe(edit).1);
    let mut bob = ada.fork(PeerId::new(2));
    bob.set("/cards/1/done", &true).and_then(|()| bob.set("/n", &1)).unwrap();
    ada.merge(&bob).unwrap();
    steps.iter().rev().for_each(|step| ada.revert(step, &mut copies).unwrap());
    assert_eq!(shown(&ada), json!({ "cards": [{ "title": "b", "done": true }], "n": 1 }));
}

#[test]
fn undo_only_empties_what_was_created_on_the_way() {
    let base = document(json!({ "cards": [{}] }));
    let write = |it: &mut Document, word: &str| {
        it.insert("/new/-", word).and(it.add("/cards/0/votes", 1))?;
        it.set(&format!("/names/{word}"), &1).and(it.splice("/cards/0/about", 0, 0, word))
    };
    let undone = |it: &mut Document| {
        let step = it.observe(|it| write(it, "ada").unwrap()).1;
        it.revert(&step, &mut Aliases::for_copies())
    };
    let left =
        json!({ "new": ["bob"], "names": { "bob": 1 }, "cards": [{ "votes": 1, "about": "bob" }] });
    assert_eq!(merged(&base, &undone, &|it| write(it, "bob")), always(left));
}

#[test]
fn a_replaced_list_that_another_has_added_to_is_not_undone() {
    let mut ada = document(json!({ "todo": [1] }));
    let step = ada.observe(|it| it.set("/todo", &[7])).1;
    let mut bob = ada.fork(PeerId::new(2));
    bob.insert("/todo/-", &8).unwrap();
    ada.merge(&bob).unwrap();
    ada.revert(&step, &mut Aliases::for_copies()).unwrap();
    assert_eq!(shown(&ada), json!({ "todo": [7, 8] }));
}

#[test]
fn an_item_moves_into_the_one_after_it() {
    let mut outline = document(json!({ "l": [{ "n": 1 }, { "n": 2 }] }));
    outline.move_to("/l/0", "/l/0/kid").unwrap();
    assert_eq!(shown(&outline), json!({ "l": [{ "n": 2, "kid": { "n": 1 } }] }));
}

#[test]
fn undoing_a_write_loses_to_a_later_one_that_has_yet_to_arrive() {
    let mut ada = document(json!({ "title": "old" }));
    let step = ada.observe(|it| it.set("/title", "ada")).1;
    let undone = |it: &mut Document| {
        let reverted = it.revert(&step, &mut Aliases::for_copies());
        *it = Document::decode(it.peer(), &it.encode()).unwrap();
        assert_eq!(shown(it), json!({ "title": "old" }));
        reverted
    };
    assert_eq!(
        merged(&ada, &undone, &|it| it.set("/title", "bob")),
        always(json!({ "title": "bob" }))
    );
}
