//! Holding part of a room, and being granted part of one.

use std::io::Read;

use futures_util::StreamExt;
use serde_json::json;
use syncline::store::blob_of;
use syncline::{
    EditError, Error, Outcome, Query, ReasonCode, Rights, Room, Rules, Save, Transaction,
};
use syncline_wire::native::{RoomFrame, Subscribe};

use crate::guarded::{Guarded, HOUR, Raw};

async fn filled() -> (Guarded, Room) {
    let hub = Guarded::start().await;
    let all = hub.seen("r").await;
    let fill =
        all.edit(|tx| ["a/1", "b/1", "c/1"].iter().try_for_each(|key| tx.text(key)?.push(key)));
    fill.unwrap().outcome().await.unwrap();
    (hub, all)
}

fn keys(room: &Room) -> String {
    Vec::from_iter(room.keys("").iter().map(|key| key.to_string())).join(" ")
}

fn is_not_synced<T>(result: Result<T, Error>) -> bool {
    matches!(result, Err(Error::Edit(EditError::NotSynced(_))))
}

#[tokio::test]
async fn a_selection_changes_offline_and_keeps_what_is_queued() {
    let (hub, all) = filled().await;
    let client = hub.client("ada w:r").await;
    let room = client.room_part("r", ["a/", "b/"]).await.unwrap();
    room.sync().await.unwrap();
    assert_eq!(keys(&room), "a/1 b/1");
    assert_eq!(room.try_get("a/2").unwrap(), None);
    assert!(is_not_synced(room.try_get("c/1")) && is_not_synced(room.get_as::<String>("c/1")));
    assert!(
        is_not_synced(room.edit(|tx| tx.delete("c/1")))
            && is_not_synced(room.edit(|tx| tx.delete_prefix("")))
    );
    assert!(is_not_synced(room.edit(|tx| tx.put("a/has", &tx.get("c/1").is_some()))));
    assert!(is_not_synced(room.edit(|tx| tx.put("a/count", &tx.keys("c/").len()))));
    all.edit(|tx| tx.put("b/2", &2).and(tx.put("c/2", &2))).unwrap();
    room.wait_until(HOUR, |cells| cells.get("b/2")).await.unwrap();
    client.close().await.unwrap();

    let offline = syncline::Client::builder(hub.folder.path().join("ada")).open().await.unwrap();
    let room = offline.room("r").await.unwrap();
    room.edit(|tx| tx.text("b/1")?.push(" queued")).unwrap();
    room.select(["a/", "c/"]).unwrap();
    assert_eq!(
        (&*keys(&room), room.is_synced("a/"), room.is_synced("c/")),
        ("a/1 b/1", true, false)
    );
    assert!(is_not_synced(room.try_get("b/2")) && is_not_synced(room.try_get("c/1")));
    offline.close().await.unwrap();

    let room = hub.client("ada w:r").await.room("r").await.unwrap();
    room.sync().await.unwrap();
    assert_eq!(keys(&room), "a/1 c/1 c/2");
    all.sync().await.unwrap();
    assert_eq!(all.get_as("b/1").unwrap(), Some("b/1 queued".to_owned()));
}

#[tokio::test]
async fn a_query_brings_in_its_prefixes_for_as_long_as_it_lasts() {
    let (hub, _all) = filled().await;
    let room = hub.client("ada w:r").await.room_part("r", ["a/"]).await.unwrap();
    room.sync().await.unwrap();
    let mut live = room.query(&Query::of("b/*")).await.unwrap();
    assert_eq!(live.next().await.unwrap().count, 0);
    while live.rows().count() == 0 {
        live.next().await.unwrap();
    }
    assert!(live.is_complete());
    assert_eq!(keys(&room), "a/1 b/1");
    drop(live);
    assert_eq!(keys(&room), "a/1");
}

#[tokio::test]
async fn cells_come_with_an_admission_by_key_and_leave_with_it() {
    let (hub, _all) = filled().await;
    let (owner, guest) = (hub.client("owner o:r").await, hub.client("guest r:r=a/").await);
    let room = guest.room("r").await.unwrap();
    room.sync().await.unwrap();
    assert_eq!(keys(&room), "a/1");
    let rights = Rights::default().write_keys("r".parse().unwrap(), "b/");
    let invitation = owner.admissions().invite("invite", rights, HOUR, 1, "").await.unwrap();
    let admitted =
        guest.admissions().redeem("redeem", invitation.code.unwrap().expose()).await.unwrap();
    room.wait_until(HOUR, |cells| cells.get("b/1")).await.unwrap();
    for (key, code) in [("b/2", None), ("a/2", Some(ReasonCode::Forbidden))] {
        let outcome = room.edit(|tx| tx.put(key, &1)).unwrap().outcome().await.unwrap();
        assert_eq!(
            if let Outcome::Returned(draft) = outcome { Some(draft.reason().code) } else { None },
            code
        );
    }
    owner.admissions().revoke("revoke", &admitted.id, admitted.revision).await.unwrap();
    room.wait_until(HOUR, |cells| cells.get("b/1").is_none().then_some(())).await.unwrap();
    assert_eq!((&*keys(&room), room.archives().len()), ("a/1", 0));
    assert!(is_not_synced(room.try_get("b/1")));
}

#[tokio::test]
async fn a_presence_reaches_only_those_who_may_read_all_that_its_peer_may() {
    let (hub, all) = filled().await;
    let mut rooms = Vec::new();
    for who in ["guest r:r=a/", "other r:r=b/", "peer r:r=a/"] {
        rooms.push(hub.client(who).await.room("r").await.unwrap());
    }
    let (mut seen, mut seen_by_all) = (rooms[0].presence(), all.presence());
    all.set_presence("everything").unwrap();
    rooms[1].set_presence("in b").unwrap();
    while seen_by_all.next().await.unwrap().is_empty() {}
    rooms[2].set_presence("in a").unwrap();
    let first = loop {
        if let present @ [_, ..] = &*seen.next().await.unwrap() {
            break Vec::from_iter(present.iter().map(|it| it.principal.clone()));
        }
    };
    assert_eq!(first, ["peer"]);
}

#[tokio::test]
async fn a_plain_link_and_one_that_knows_nothing_of_parts_get_only_what_they_may_read() {
    let (hub, all) = filled().await;
    let url =
        format!("{}/plain/r?handshake=false&token={}", hub.hub.url(), hub.token("mirror r:r=a/"));
    let (mut plain, mut old) = (Raw::dial(&url).await, hub.raw("old r:r=a/").await);
    let RoomFrame::SnapshotPage(page) =
        old.say("r", RoomFrame::Subscribe(Subscribe::default())).await
    else {
        panic!()
    };
    assert!(page.cells.iter().map(|cell| cell.key.as_str()).eq(["a/1"]));
    let snapshot = plain.1.receive().await.unwrap();
    all.edit(|tx| tx.put("a/2", &1).and(tx.put("b/2", &1))).unwrap();
    for frame in [snapshot, plain.1.receive().await.unwrap(), old.1.receive().await.unwrap()] {
        let text = String::from_utf8_lossy(&frame);
        assert!(text.contains("a/") && !text.contains("b/1") && !text.contains("b/2"), "{text}");
    }
    let again = RoomFrame::Subscribe(Subscribe { cursor: page.cursor, ..Subscribe::default() });
    assert!(matches!(
        hub.raw("old r:r=a/").await.say("r", again.clone()).await,
        RoomFrame::Resumed { .. }
    ));
    assert!(matches!(hub.raw("old r:r").await.say("r", again).await, RoomFrame::Forked { .. }));
}

async fn code_of(save: Result<Save, Error>) -> Option<ReasonCode> {
    match save.unwrap().outcome().await.unwrap() {
        Outcome::Returned(draft) => Some(draft.reason().code),
        _ => None,
    }
}

#[tokio::test]
async fn the_name_of_a_blob_gives_no_right_to_it() {
    let rules = Rules::new().mutator("trim", |tx, text: String| Ok(tx.put("a/note", text.trim())?));
    let hub = Guarded::start_with(|hub| hub.rules(rules)).await;
    let all = hub.seen("r").await;
    let large = || std::io::repeat(7).take(1_500_000);
    let (secret, shown) =
        (all.add_blob(large()).await.unwrap(), all.add_blob(&b"shown"[..]).await.unwrap());
    let image = |blob| json!({"image": blob});
    let attach = |tx: &mut Transaction<'_>| {
        tx.put_blob("b/file", secret)?;
        tx.document("a/doc")?.set("/picture", &image(shown))
    };
    assert_eq!(code_of(all.edit(attach)).await, None);

    let room = hub.client("guest w:r=a/").await.room("r").await.unwrap();
    room.sync().await.unwrap();
    let missing = Some(ReasonCode::MissingBlob);
    for blob in [secret, blob_of(&b"nowhere"[..]).unwrap()] {
        assert_eq!(code_of(room.edit(|tx| tx.put_blob("a/file", blob))).await, missing);
        assert_eq!(code_of(room.edit(|tx| tx.put("a/json", &image(blob)))).await, missing);
        let set = room.edit(|tx| tx.document("a/doc")?.set("/more", &image(blob)));
        assert_eq!(code_of(set).await, missing);
    }
    let name = secret.to_string();
    for half in [&name[30..], &name[..30]] {
        assert_eq!(code_of(room.edit(|tx| tx.rich_text("a/rich")?.insert(0, half))).await, None);
    }
    let padded = name.replace('-', &format!("-{}", "0".repeat(30)));
    let set = room.edit(|tx| tx.document("a/doc")?.set("/padded", &padded));
    assert_eq!(code_of(set).await, None);
    assert_eq!(code_of(room.call("trim", &format!(" {name}"))).await, missing);
    assert!(room.open_blob(secret).await.is_err());
    assert_eq!(code_of(room.edit(|tx| tx.put_blob("a/copy", shown))).await, None);

    // Whoever has the content may name it, and those who read that cell may then read it.
    assert_eq!(room.add_blob(large()).await.unwrap(), secret);
    assert_eq!(code_of(room.edit(|tx| tx.put("a/json", &image(secret)))).await, None);
    let other = hub.client("other r:r=a/").await.room("r").await.unwrap();
    assert_eq!(blob_of(other.open_blob(secret).await.unwrap()).unwrap(), secret);
}
