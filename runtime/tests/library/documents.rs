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
