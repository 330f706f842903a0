//! Deleting a room, and erasing the past of a prefix.

use std::fs;
use std::path::Path;

use serde_json::json;
use syncline::history::{ActivityQuery, Point};
use syncline::{Epoch, HubBuilder, ReasonCode, Retention, Rules};

use crate::guarded::{Guarded, HOUR};
use crate::harness::offline;
use crate::history::{entries, put, refusal, room_of, save, shown, shown_at, small, splice};

const MARKER: &str = "zq-MARKER-xj";

fn has_marker(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.into_iter().any(|entry| has_marker(&entry.unwrap().path())),
        Err(_) => fs::read(path)
            .unwrap_or_default()
            .windows(MARKER.len())
            .any(|it| it == MARKER.as_bytes()),
    }
}

fn with_echo(builder: HubBuilder) -> HubBuilder {
    builder.rules(Rules::new().mutator("echo", |_, text: String| Ok(text)))
}

/// Leaves the marker in a cell of each kind that can hold it, in a blob, in a result and in a message, and takes it out of the cells.
async fn leave_traces(room: &syncline::Room) {
    let blob = room.add_blob(MARKER.as_bytes()).await.unwrap();
    let come = json!([
        {"op": "put", "key": "a/value", "value": MARKER},
        {"op": "put", "key": format!("a/{MARKER}"), "value": 1},
        {"op": "put", "key": "a/file", "blob": blob},
        {"op": "splice", "key": "a/text", "pos": 0, "text": format!("{MARKER}kept")},
        {"op": "set_add", "key": "a/set", "value": MARKER},
        {"op": "assign", "key": "a/register", "value": MARKER},
        {"op": "sequence_insert", "key": "a/sequence", "pos": 0, "value": MARKER},
        {"op": "tree_insert", "key": "a/tree", "path": [0], "element": MARKER},
        {"op": "rich_splice", "key": "a/rich", "pos": 0, "text": "link"},
        {"op": "mark", "key": "a/rich", "start": 0, "end": 4, "name": "link", "value": MARKER},
        {"op": "doc_set", "key": "a/doc", "path": "/x", "value": MARKER},
        {"op": "put", "key": "b/1", "value": "first"},
    ]);
    save(room, come).await;
    room.history().name("v1", Point::Now).await.unwrap();
    room.save().idempotency_key("once").calling("echo", MARKER).submit().unwrap();
    room.save().message(MARKER).edit(|tx| tx.put("a/value", "now")).unwrap();
    let go = json!([
        {"op": "delete", "key": format!("a/{MARKER}")},
        {"op": "delete", "key": "a/file"},
        {"op": "splice", "key": "a/text", "pos": 0, "delete": MARKER.len()},
        {"op": "set_remove", "key": "a/set", "value": MARKER},
        {"op": "assign", "key": "a/register", "value": 0},
        {"op": "sequence_remove", "key": "a/sequence", "pos": 0},
        {"op": "tree_remove", "key": "a/tree", "path": [0]},
        {"op": "mark", "key": "a/rich", "start": 0, "end": 4, "name": "link", "value": null},
        {"op": "doc_remove", "key": "a/doc", "path": "/x"},
        {"op": "put", "key": "b/1", "value": "second"},
    ]);
    save(room, go).await;
}

#[tokio::test]
async fn erasing_leaves_the_present_and_the_rest_of_the_past() {
    let setups: [fn(HubBuilder) -> HubBuilder; 2] =
        [with_echo, |builder| small(with_echo(builder))];
    for setup in setups {
        let hub = Guarded::start_with(setup).await;
        let (room, other) = (room_of(&hub, "ada o:r").await, room_of(&hub, "bob w:r").await);
        leave_traces(&room).await;
        for number in 0..30 {
            save(&room, put(&format!("b/2/{number}"), number)).await;
        }
        let (history, before, store) =
            (room.history(), shown(&room), hub.folder.path().join("hub"));
        let (cy, _) = (hub.client("cy w:r").await, other.sync().await.unwrap());
        cy.room("r").await.unwrap().sync().await.unwrap();
        cy.close().await.unwrap();
        let (cy, away) = offline(&hub.folder, "cy").await;
        away.edit(|tx| tx.text("a/text")?.push("!")).unwrap();
        cy.close().await.unwrap();
        assert!(has_marker(&store));
        assert_eq!(refusal(other.history().erase("a/").await).0, ReasonCode::Forbidden);

        history.erase("a/").await.unwrap();
        assert!(!has_marker(&store));
        assert_eq!((shown(&room), shown(&hub.seen("r").await)), (before.clone(), before.clone()));
        assert_eq!(shown_at(&history, Point::Now).await.unwrap(), before);
        assert_eq!(shown_at(&history, "v1").await.unwrap(), json!({"b/1": "first"}));
        let (code, detail) = refusal(history.at("v1").await.unwrap().get("a/value").await);
        assert!(
            code == ReasonCode::NotKept && detail.contains("erased; the earliest is epoch"),
            "{detail}"
        );
        let told = entries(&history, ActivityQuery::default()).await;
        assert_eq!(
            (told.len(), told[0].message.as_deref()),
            (33, Some(r#"erased the past of "a/""#))
        );
        assert!(!json!(told[1..]).to_string().contains("\"a/"));

        assert_eq!(shown(&room_of(&hub, "cy w:r").await)["a/text"], "kept!");
        let latest = &entries(&history, ActivityQuery::default()).await[0];
        assert_eq!(json!(latest.changes[0].text), json!([{"pos": 4, "inserted": "!"}]));
        history.revert("", "v1", None).await.unwrap();
        assert_eq!(
            (&shown(&room)["b/1"], &shown(&room)["a/value"]),
            (&json!("first"), &json!("now"))
        );
    }
}

#[tokio::test]
async fn a_deleted_room_leaves_nothing_and_no_late_replica_brings_it_back() {
    let setups: [fn(HubBuilder) -> HubBuilder; 3] = [
        with_echo,
        |builder| small(with_echo(builder)),
        |builder| with_echo(builder).history(Retention::All),
    ];
    for setup in setups {
        let hub = Guarded::start_with(setup).await;
        let owner = hub.client("ada o:r").await;
        let (room, online) = (owner.room("r").await.unwrap(), room_of(&hub, "bob w:r").await);
        leave_traces(&room).await;
        for number in 0..40 {
            save(&room, put(&format!("c/{number}"), MARKER.repeat(9))).await;
        }
        let late = hub.client("cy w:r").await;
        save(&late.room("r").await.unwrap(), put("c/cy", 1)).await;
        late.close().await.unwrap();
        let (late, away) = offline(&hub.folder, "cy").await;
        away.edit(|tx| tx.put("c/cy", &2)).unwrap();
        away.edit(|tx| tx.text("notes")?.push("mine")).unwrap();
        late.close().await.unwrap();
        assert_eq!(refusal(online.history().delete_room().await).0, ReasonCode::Forbidden);

        room.history().delete_room().await.unwrap();
        assert!(!has_marker(&hub.folder.path().join("hub")));
        online.wait_until(HOUR, |cells| cells.get("b/1").is_none().then_some(())).await.unwrap();
        assert_eq!((shown(&room), owner.rooms("").await.unwrap()), (json!({}), vec![]));
        assert_eq!(refusal(room.history().at(Epoch::new(1)).await).0, ReasonCode::NotKept);
        assert_eq!(refusal(room.history().at("v1").await).0, ReasonCode::NotKept);
        assert_eq!(refusal(room.history().delete_room().await).0, ReasonCode::NotKept);

        let hub = hub.restart_with(setup).await;
        save(&online, splice("notes", 0, 0, "new ")).await;
        let late = room_of(&hub, "cy w:r").await;
        let reasons = Vec::from_iter(late.drafts().iter().map(|draft| draft.reason().code));
        assert_eq!((reasons, late.archives().len()), (vec![ReasonCode::Deleted; 2], 0));
        assert_eq!(
            (shown(&late), shown(&hub.seen("r").await)),
            (json!({"notes": "new "}), json!({"notes": "new "}))
        );
        late.retry_draft(late.drafts()[0].id()).unwrap().outcome().await.unwrap();
        room.sync().await.unwrap();
        assert_eq!((&shown(&room)["c/cy"], owner.rooms("").await.unwrap().len()), (&json!(2), 1));
        let authors = Vec::from_iter(
            entries(&room.history(), ActivityQuery::default())
                .await
                .into_iter()
                .map(|it| it.author),
        );
        assert_eq!(authors, ["cy", "bob"]);
    }
}

#[tokio::test]
async fn a_hub_without_history_still_exports_erases_and_deletes() {
    let hub = Guarded::start_with(|builder| small(builder).history(Retention::None)).await;
    let client = hub.client("ada o:*").await;
    let (room, copy) = (client.room("r").await.unwrap(), client.room("copy").await.unwrap());
    for number in 0..40 {
        save(&room, splice(&format!("a/{number}"), 0, 0, &format!("{MARKER}{number}"))).await;
        save(&room, splice(&format!("a/{number}"), 0, MARKER.len(), "")).await;
    }
    room.history().erase("a/").await.unwrap();
    assert!(!has_marker(&hub.folder.path().join("hub")));
    let (mut archive, before) = (Vec::new(), shown(&room));
    room.history().export(&mut archive, false).await.unwrap();
    room.history().delete_room().await.unwrap();
    for room in [room, copy] {
        room.history().import(&archive[..]).await.unwrap();
        assert!(shown(&room) == before && before["a/39"] == "39");
    }
}
