//! Rich texts and documents as cells.

use serde_json::{Value, json};
use syncline::{Block, CellValue, Expect, Outcome, Side, Unit};

use crate::harness::{hub, synced};

#[tokio::test]
async fn a_retried_draft_finds_its_card_and_its_words() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let ada = synced(&folder, "ada", &hub).await;
    ada.edit(|tx| {
        tx.document("board")?.set("/todo", &json!([{ "title": "a" }, { "title": "b" }]))?;
        tx.rich_text("notes")?.insert(0, "one two")
    })
    .unwrap();
    let refused = ada.edit(|tx| {
        tx.expect("gate", Expect::Present)?;
        tx.document("board")?.move_to("/todo/1", "/done/0")?;
        tx.document("board")?.rich_text("/done/0/about").insert(0, "why")?;
        tx.rich_text("notes")?.mark(4..7, "bold", &true)
    });
    let Outcome::Returned(draft) = refused.unwrap().outcome().await.unwrap() else {
        panic!("it was accepted")
    };

    let (bob, cursor) = (synced(&folder, "bob", &hub).await, ada.cursor("notes", 5).unwrap());
    bob.edit(|tx| {
        tx.put("gate", &1)?;
        tx.document("board")?.insert("/todo/0", &json!({ "title": "c" }))?;
        tx.rich_text("notes")?.split_block(0, Block::new("quote"))
    })
    .unwrap();
    bob.sync().await.and(ada.sync().await).unwrap();
    ada.retry_draft(draft.id()).unwrap();
    ada.sync().await.and(bob.sync().await).unwrap();

    let board = json!({ "todo": [{ "title": "c" }, { "title": "a" }], "done": [{ "title": "b", "about": [{ "insert": "why" }] }] });
    assert_eq!(bob.get_as::<Value>("board").unwrap(), Some(board));
    let Some(CellValue::RichText(notes)) = bob.get("notes") else {
        panic!("it is of another kind")
    };
    assert_eq!(
        notes.to_html(),
        "<blockquote><p><br></p></blockquote><p>one <strong>two</strong></p>"
    );
    assert_eq!(bob.position("notes", cursor), Some(6));
    let inner = ada.document("board", |board| {
        board.text("/done/0/about")?.cursor_at(Unit::Scalar, 2, Side::Left).ok()
    });
    let inner = inner.flatten().unwrap();
    assert_eq!(
        bob.document("board", |board| board
            .text("/done/0/about")?
            .position_of(Unit::Scalar, inner)),
        Some(Some(2))
    );
}

#[tokio::test]
async fn what_needs_a_key_that_a_returned_save_was_to_free_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let room = synced(&folder, "a", &hub).await;
    let mut first = json!({ "a": 1, "b": 2, "c": 3, "d": 4, "list": ["x"] });
    room.edit(|tx| tx.document("d")?.update("", &first)).unwrap();
    room.edit(|tx| {
        tx.expect("gate", Expect::Present)?;
        ["/a", "/c", "/d"].iter().try_for_each(|path| tx.document("d")?.remove(path))?;
        tx.document("d")?.move_to("/list", "/moved")
    })
    .unwrap();
    room.edit(|tx| tx.document("d")?.move_to("/b", "/a")).unwrap();
    room.edit(|tx| tx.document("d")?.insert("/list/-", "y")).unwrap();
    room.edit(|tx| tx.document("d")?.set("/c", "new").and(tx.document("d")?.set("/d", "new")))
        .unwrap();
    room.edit(|tx| tx.document("d")?.remove("/d")).unwrap();
    room.sync().await.unwrap();
    (first["c"], first["d"]) = (json!("new"), json!("new"));
    assert_eq!((room.get_as("d").unwrap(), room.drafts().len()), (Some(first), 4));
}

#[tokio::test]
async fn a_retried_insertion_joins_the_list_that_is_there_now() {
    let folder = tempfile::tempdir().unwrap();
    let hub = hub(&folder).await;
    let room = synced(&folder, "a", &hub).await;
    room.edit(|tx| tx.document("d")?.set("/n", &1)).unwrap();
    room.edit(|tx| {
        tx.expect("gate", Expect::Present).and(tx.document("d")?.insert("/tags/-", "a"))
    })
    .unwrap();
    room.sync().await.unwrap();
    for tag in ["b", "c"] {
        room.edit(|tx| tx.put("gate", &1).and(tx.document("d")?.set("/tags", &[tag]))).unwrap();
    }
    room.retry_draft(room.drafts()[0].id()).unwrap();
    room.sync().await.unwrap();
    assert_eq!(room.get_as("d").unwrap(), Some(json!({ "n": 1, "tags": ["a", "c"] })));
}
