//! Activity, past states, reverting and archives.

use std::io::Read;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use syncline::history::{ActivityQuery, Entry, History, Point};
use syncline::store::{BlobStore, FileBlobs};
use syncline::{
    Denial, Edit, Epoch, Error, HubBuilder, Key, Limits, Outcome, ReasonCode, Retention, Room,
    Rules,
};

use crate::guarded::Guarded;
use crate::harness::offline;

/// So that a few saves fill segments, pages and checkpoints.
pub fn small(builder: HubBuilder) -> HubBuilder {
    let mut limits = Limits::default();
    (limits.log_bytes, limits.batch_bytes, limits.cache_bytes) = (2000, 600, 4000);
    builder.limits(limits)
}

pub async fn room_of(hub: &Guarded, access: &str) -> Room {
    let room = hub.client(access).await.room("r").await.unwrap();
    room.sync().await.unwrap();
    room
}

/// Makes one save of these edits, in their JSON form, and gives its epoch.
pub async fn save(room: &Room, edits: Value) -> Epoch {
    let edits: Vec<Edit> = serde_json::from_str(&edits.to_string()).unwrap();
    let made = room.edit(|tx| edits.into_iter().try_for_each(|edit| tx.apply(edit))).unwrap();
    match made.outcome().await.unwrap() {
        Outcome::Accepted { epoch } => epoch,
        other => panic!("{other:?}"),
    }
}

pub fn splice(key: &str, pos: usize, delete: usize, text: &str) -> Value {
    json!([{"op": "splice", "key": key, "pos": pos, "delete": delete, "text": text}])
}

pub fn put(key: &str, value: impl Into<Value>) -> Value {
    json!([{"op": "put", "key": key, "value": value.into()}])
}

pub fn shown(room: &Room) -> Value {
    room.keys("").iter().map(|key| (key.to_string(), json!(room.get(key.as_str())))).collect()
}

pub async fn shown_at(history: &History, at: impl Into<Point>) -> Result<Value, Error> {
    Ok(json!(history.at(at).await?.cells("").await?))
}

pub async fn entries(history: &History, mut query: ActivityQuery) -> Vec<Entry> {
    let mut all = Vec::new();
    loop {
        let page = history.activity(&query).await.unwrap();
        all.extend(page.entries);
        let Some(next) = page.next else { return all };
        query = next;
    }
}

pub fn refusal<T: std::fmt::Debug>(result: Result<T, Error>) -> (ReasonCode, String) {
    match result {
        Err(Error::Refused(reason)) => (reason.code, reason.detail),
        other => panic!("{other:?}"),
    }
}

/// Two rounds of edits to a cell of each kind.
pub fn every_kind() -> [Value; 2] {
    let first = json!([
        {"op": "put", "key": "value", "value": {"n": 1}},
        {"op": "put", "key": "gone", "bytes": [1, 2]},
        {"op": "splice", "key": "text", "pos": 0, "text": "Hello wörld"},
        {"op": "add", "key": "counter", "amount": 5},
        {"op": "set_add", "key": "set", "value": "a"},
        {"op": "set_remove", "key": "empty", "value": "a"},
        {"op": "assign", "key": "register", "value": 1},
        {"op": "sequence_insert", "key": "sequence", "pos": 0, "value": "x"},
        {"op": "sequence_insert", "key": "sequence", "pos": 1, "value": "y"},
        {"op": "tree_insert", "key": "tree", "path": [0], "element": "p"},
        {"op": "rich_splice", "key": "rich", "pos": 0, "text": "Plan\nBuy tea"},
        {"op": "mark", "key": "rich", "start": 0, "end": 4, "name": "bold", "value": true},
        {"op": "doc_set", "key": "doc", "path": "/todo", "value": [{"id": 1}, {"id": 2}]},
        {"op": "doc_splice", "key": "doc", "path": "/notes", "pos": 0, "text": "abc"},
    ]);
    let second = json!([
        {"op": "put", "key": "value", "value": null},
        {"op": "delete", "key": "gone"},
        {"op": "delete", "key": "empty"},
        {"op": "put", "key": "new", "value": 1},
        {"op": "splice", "key": "text", "pos": 6, "delete": 5, "text": "there"},
        {"op": "add", "key": "counter", "amount": -7},
        {"op": "set_remove", "key": "set", "value": "a"},
        {"op": "set_add", "key": "set", "value": "b"},
        {"op": "assign", "key": "register", "value": 2},
        {"op": "sequence_remove", "key": "sequence", "pos": 0},
        {"op": "tree_insert", "key": "tree", "path": [0, 0], "element": "b"},
        {"op": "mark", "key": "rich", "start": 0, "end": 4, "name": "bold", "value": null},
        {"op": "rich_splice", "key": "rich", "pos": 9, "delete": 3, "text": "milk"},
        {"op": "doc_remove", "key": "doc", "path": "/notes"},
        {"op": "doc_move", "key": "doc", "from": "/todo/0", "path": "/todo/1"},
    ]);
    [first, second]
}

#[tokio::test]
async fn activity_has_authors_messages_and_readable_changes() {
    let hub = Guarded::start().await;
    let (ada, bob) = (room_of(&hub, "ada w:r").await, room_of(&hub, "bob w:r").await);
    save(&ada, put("title", "Plan")).await;
    ada.save().message("Better / 100%").edit(|tx| tx.put("title", "Plot")).unwrap();
    save(&ada, json!([{"op": "splice", "key": "body", "pos": 0, "text": "old: "}, {"op": "add", "key": "n", "amount": 2}])).await;
    // Both type at once, and Ada corrects a slip.
    for (step, (hers, his)) in
        ["h", "e", "x", "", "y"].into_iter().zip(["y", "o", "u", "r", "s"]).enumerate()
    {
        ada.sync().await.unwrap();
        let len = ada.get_as::<String>("body").unwrap().unwrap().len();
        save(
            &ada,
            if hers.is_empty() {
                splice("body", len - 1, 1, "")
            } else {
                splice("body", len, 0, hers)
            },
        )
        .await;
        bob.sync().await.unwrap();
        save(&bob, splice("body", step, if step == 0 { 3 } else { 0 }, his)).await;
    }
    save(&bob, json!([{"op": "delete", "key": "title"}])).await;
    save(&bob, json!([{"op": "rich_splice", "key": "rich", "pos": 0, "text": "Buy tea"}, {"op": "add", "key": "n", "amount": 1}])).await;
    save(
        &bob,
        json!([{"op": "mark", "key": "rich", "start": 4, "end": 7, "name": "bold", "value": true}]),
    )
    .await;

    let all = entries(&ada.history(), ActivityQuery::default()).await;
    let told = |entry: &Entry| {
        json!([entry.first_epoch, entry.epoch, entry.author, entry.message, entry.changes])
    };
    assert_eq!(
        Value::from_iter(all.iter().map(told)),
        json!([
            [16, 16, "bob", null, [{"key": "rich", "kind": "rich_text", "text": [{"pos": 4, "marked": "tea", "marks_added": {"bold": true}}]}]],
            [15, 15, "bob", null, [
                {"key": "n", "kind": "counter", "before": 2, "after": 3, "edits": [{"op": "add", "key": "n", "amount": 1}]},
                {"key": "rich", "kind": "rich_text", "created": true, "text": [{"pos": 0, "inserted": "Buy tea"}]},
            ]],
            [14, 14, "bob", null, [{"key": "title", "before": "Plot", "deleted": true}]],
            [5, 13, "bob", null, [{"key": "body", "kind": "text", "text": [{"pos": 0, "deleted": "old", "inserted": "yours"}]}]],
            [4, 12, "ada", null, [{"key": "body", "kind": "text", "text": [{"pos": 5, "inserted": "hey"}]}]],
            [3, 3, "ada", null, [
                {"key": "body", "kind": "text", "created": true, "text": [{"pos": 0, "inserted": "old: "}]},
                {"key": "n", "kind": "counter", "after": 2, "created": true, "edits": [{"op": "add", "key": "n", "amount": 2}]},
            ]],
            [2, 2, "ada", "Better / 100%", [{"key": "title", "before": "Plan", "after": "Plot"}]],
            [1, 1, "ada", null, [{"key": "title", "after": "Plan", "created": true}]],
        ])
    );

    let epochs = async |set: &dyn Fn(&mut ActivityQuery)| {
        let mut query = ActivityQuery::default();
        query.limit = Some(1);
        set(&mut query);
        Vec::from_iter(entries(&ada.history(), query).await.iter().map(|entry| entry.epoch.get()))
    };
    assert_eq!(epochs(&|_| {}).await, [16, 15, 14, 13, 12, 3, 2, 1]);
    assert_eq!(epochs(&|query| query.oldest_first = true).await, [1, 2, 3, 12, 13, 14, 15, 16]);
    assert_eq!(epochs(&|query| query.keys = "ti".into()).await, [14, 2, 1]);
    assert_eq!(epochs(&|query| query.author = Some("ada".into())).await, [12, 3, 2, 1]);
    let (since, until) = (Some(all[2].time_micros), Some(all[0].time_micros));
    assert_eq!(epochs(&|query| (query.since, query.until) = (since, until)).await, [15, 14]);

    let passages = ada.history().at(Point::Now).await.unwrap().authors("body", None).await.unwrap();
    let passages =
        Value::from_iter(passages.iter().map(|it| json!([it.start, it.end, it.author, it.text])));
    assert_eq!(passages, json!([[0, 5, "bob", "yours"], [5, 10, "ada", ": hey"]]));
}

#[tokio::test]
async fn every_past_state_is_what_a_reader_saw_through_archiving_and_a_restart() {
    let hub = Guarded::start_with(small).await;
    let (room, mut random) = (room_of(&hub, "ada w:r").await, fastrand::Rng::with_seed(1));
    let mut seen = vec![(SystemTime::now(), json!({}))];
    let steps = every_kind().into_iter().map(Some).chain(vec![None; 300]);
    for edits in steps {
        let (key, len) = (
            format!("k/{}", random.u8(..12)),
            room.get_as::<String>("text").unwrap().map_or(0, |it| it.chars().count()),
        );
        let edits = edits.unwrap_or_else(|| match random.u8(..8) {
            0 if room.get(&key).is_some() => json!([{"op": "delete", "key": key}]),
            0 | 1 => put(&key, random.u32(..)),
            2 => json!([{"op": "add", "key": "counter", "amount": 1}]),
            3 if len > 0 => splice("text", random.usize(..len), 1, ""),
            _ => splice("text", len, 0, "é"),
        });
        save(&room, edits).await;
        seen.push((SystemTime::now(), shown(&room)));
    }
    let (history, hub) = (room.history(), hub.restart().await);
    room.sync().await.unwrap();
    for (epoch, (time, cells)) in
        seen.iter().enumerate().filter(|(epoch, _)| *epoch < 4 || epoch % 5 == 2)
    {
        assert_eq!(shown_at(&history, Epoch::new(epoch as u64)).await.unwrap(), *cells, "{epoch}");
        assert_eq!(history.at(*time).await.unwrap().epoch().get(), epoch as u64);
    }
    let (code, detail) = refusal(history.at(Epoch::new(303)).await);
    assert!(code == ReasonCode::Invalid && detail.contains("the latest is 302"), "{detail}");
    let changes = history.differences("", Epoch::new(1), Epoch::new(2)).await.unwrap();
    let keys = Vec::from_iter(changes.iter().map(|change| change.key.as_str())).join(" ");
    assert_eq!(keys, "counter doc empty gone new register rich sequence set text tree value");
    assert_eq!(json!([&changes[11].before, &changes[11].after]), json!([{"n": 1}, null]));
    let store = rusqlite::Connection::open(hub.folder.path().join("hub/hub.sqlite")).unwrap();
    let sql =
        "SELECT json_array_length(CAST(body AS TEXT), '$.checkpoints') FROM rows WHERE kind = 17";
    assert!(store.query_one(sql, [], |row| row.get::<_, u32>(0)).unwrap() > 1);
}

#[tokio::test]
async fn a_revert_is_one_save_through_the_rules_and_offline_edits_still_merge() {
    let rules = Rules::new().validate(|save| match save.principal().as_str() {
        "eve" => Err(Denial::reject("not you")),
        _ => Ok(()),
    });
    let hub = Guarded::start_with(|builder| builder.rules(rules)).await;
    let (room, [first, second]) = (room_of(&hub, "ada w:r").await, every_kind());
    let (history, then) = (room.history(), save(&room, first).await);
    let before = shown(&room);
    save(&room, second).await;
    let bob = hub.client("bob w:r").await;
    bob.room("r").await.unwrap().sync().await.unwrap();
    bob.close().await.unwrap();
    let (bob, away) = offline(&hub.folder, "bob").await;
    away.edit(|tx| tx.text("text")?.insert(0, "Oh, ").and(tx.add("counter", 100))).unwrap();
    bob.close().await.unwrap();

    let refused = room_of(&hub, "eve w:r").await.history().revert("", then, None).await;
    assert_eq!(refusal(refused), (ReasonCode::Denied, "not you".into()));
    assert_eq!(history.revert("gone".parse::<Key>().unwrap(), then, None).await.unwrap().get(), 3);
    assert_eq!((&shown(&room)["gone"], &shown(&room)["new"]), (&before["gone"], &json!(1)));
    assert_eq!(history.revert("", then, Some("Back")).await.unwrap().get(), 4);
    assert_eq!(shown(&room), before);
    assert!(room.document("doc", |doc| doc.text("/notes").is_some()).unwrap());
    assert_eq!(history.revert("", then, None).await.unwrap().get(), 4);
    let latest = &entries(&history, ActivityQuery::default()).await[0];
    assert_eq!((latest.author.as_str(), latest.message.as_deref()), ("ada", Some("Back")));
    let authors = history.at(Point::Now).await.unwrap().authors("text", None).await.unwrap();
    assert_eq!(Vec::from_iter(authors.iter().map(|it| it.author.as_deref())), [Some("ada")]);

    let merged = shown(&room_of(&hub, "bob w:r").await);
    assert_eq!((&merged["text"], &merged["counter"]), (&json!("Oh, Hello wörld"), &json!(105)));
}

#[tokio::test]
async fn a_named_version_outlives_the_history_and_keeps_its_blobs() {
    let mut timing = syncline::Timing::default();
    timing.blob_grace = Duration::from_millis(40);
    let hub = Guarded::start_with(|builder| builder.timing(timing.clone())).await;
    let room = room_of(&hub, "ada w:r").await;
    let (history, mut blobs) = (room.history(), Vec::new());
    for content in ["named", "passing", "latest"] {
        blobs.push(room.add_blob(content.as_bytes()).await.unwrap());
        save(&room, json!([{"op": "put", "key": "file", "blob": blobs.last()}])).await;
    }
    assert_eq!(history.name("v1", Epoch::new(1)).await.unwrap().get(), 1);
    assert_eq!(refusal(history.name("v1", Point::Now).await).0, ReasonCode::ConditionFailed);
    assert_eq!(refusal(history.name("1st", Point::Now).await).0, ReasonCode::Invalid);
    tokio::time::sleep(timing.blob_grace * 2).await;
    assert_eq!(hub.hub.collect_blobs().await.unwrap(), 0);

    let brief = Retention::For(Duration::from_micros(1));
    let hub = hub.restart_with(|builder| builder.timing(timing.clone()).history(brief)).await;
    room.sync().await.unwrap();
    let (code, detail) = refusal(history.at(Epoch::new(2)).await);
    assert_eq!(
        (code, &*detail),
        (ReasonCode::NotKept, "epoch 2 is no longer kept; the earliest is epoch 3")
    );
    assert_eq!(entries(&history, ActivityQuery::default()).await, []);
    let held = async || {
        let store = FileBlobs::new(hub.folder.path().join("hub"));
        store.unused(Duration::ZERO).await.unwrap().remove(0).1
    };
    while held().await.contains(&blobs[1]) {
        hub.hub.collect_blobs().await.unwrap();
    }
    assert_eq!(held().await.len(), 2);

    let hub = hub.restart_with(|builder| builder.history(Retention::None)).await;
    save(&room, put("other", 1)).await;
    assert!(
        refusal(history.activity(&ActivityQuery::default()).await).1.contains("keeps no history")
    );
    assert_eq!(shown_at(&history, "v1").await.unwrap(), json!({"file": {"blob": blobs[0]}}));
    assert_eq!(history.differences("", "v1", Point::Now).await.unwrap().len(), 2);
    history.revert("other", "v1", None).await.unwrap();
    assert!(room.get("other").is_none());

    // History that is switched on again starts from what the log has.
    let hub = hub.restart_with(small).await;
    save(&room, put("other", 2)).await;
    assert_eq!(history.revert("", "v1", None).await.unwrap().get(), 7);
    let (fresh, mut content) = (hub.seen("r").await, String::new());
    fresh.open_blob(blobs[0]).await.unwrap().read_to_string(&mut content).unwrap();
    assert_eq!((shown(&fresh), &*content), (json!({"file": {"blob": blobs[0]}}), "named"));
    history.remove_name("v1").await.unwrap();
    assert_eq!(refusal(history.at("v1").await).0, ReasonCode::NotKept);
}

#[tokio::test]
async fn history_that_starts_late_tells_of_the_log_and_has_the_states_from_then_on() {
    let hub = Guarded::start_with(|builder| small(builder).history(Retention::None)).await;
    let room = room_of(&hub, "ada w:r").await;
    for number in 0..60 {
        save(
            &room,
            json!([put(&format!("k/{number}"), number)[0], splice("text", number, 0, "x")[0]]),
        )
        .await;
    }
    let (history, before, _hub) = (room.history(), shown(&room), hub.restart_with(small).await);
    save(&room, splice("text", 0, 1, "y")).await;
    let earliest = history.overview().await.unwrap().earliest;
    assert!((60..=61).contains(&earliest.get()));
    assert_eq!(
        shown_at(&history, earliest).await.unwrap(),
        if earliest.get() == 60 { before } else { shown(&room) }
    );
    assert_eq!(refusal(history.at(Epoch::new(59)).await).0, ReasonCode::NotKept);
    let all = entries(&history, ActivityQuery::default()).await;
    assert!((3..60).contains(&all.len()));
    assert_eq!(
        json!(all[1].changes),
        json!([{"key": "k/59", "after": 59}, {"key": "text", "kind": "text"}])
    );
}

#[tokio::test]
async fn history_follows_rights_by_key() {
    let hub = Guarded::start().await;
    let (all, guest) =
        (room_of(&hub, "ada w:r").await, room_of(&hub, "bob w:r=a/").await.history());
    let both = |tx: &mut syncline::Transaction<'_>| {
        tx.put("a/1", &1).and(tx.text("b/SECRET")?.push("SECRET"))
    };
    all.save().message("SECRET").edit(both).unwrap();
    all.save().message("Open").edit(|tx| tx.put("a/1", &2)).unwrap();
    save(&all, splice("b/SECRET", 0, 1, "")).await;
    let mut archive = Vec::new();
    guest.export(&mut archive, true).await.unwrap();
    let told = entries(&guest, ActivityQuery::default()).await;
    assert_eq!(
        Value::from_iter(told.iter().map(|it| json!([it.epoch, it.message]))),
        json!([[2, "Open"], [1, null]])
    );
    let differences = guest.differences("", Epoch::ZERO, Point::Now).await.unwrap();
    let all_told = json!([
        told,
        differences,
        shown_at(&guest, Point::Now).await.unwrap(),
        String::from_utf8(archive).unwrap()
    ]);
    assert!(!all_told.to_string().contains("SECRET") && differences.len() == 1, "{all_told}");
    assert_eq!(
        refusal(guest.at(Point::Now).await.unwrap().authors("b/SECRET", None).await).0,
        ReasonCode::Forbidden
    );
    assert_eq!(refusal(guest.name("mine", Point::Now).await).0, ReasonCode::Forbidden);
    guest.revert("", Epoch::new(1), Some("A guest's word")).await.unwrap();
    all.sync().await.unwrap();
    assert_eq!(shown(&all), json!({"a/1": 1, "b/SECRET": "ECRET"}));
    let reader = room_of(&hub, "cy r:r").await.history();
    assert_eq!(refusal(reader.revert("", Epoch::ZERO, None).await).0, ReasonCode::Forbidden);
    let stranger = hub.client("dan w:other").await.room("r").await.unwrap().history();
    assert_eq!(refusal(stranger.overview().await).0, ReasonCode::Forbidden);
}

#[tokio::test]
async fn fetched_pages_are_there_offline_and_the_rest_fails_at_once() {
    let hub = Guarded::start().await;
    let client = hub.client("ada w:r").await;
    let room = client.room("r").await.unwrap();
    save(&room, put("a", 1)).await;
    let (fetched, mut other) = (ActivityQuery::default(), ActivityQuery::default());
    other.oldest_first = true;
    let page = room.history().activity(&fetched).await.unwrap();
    client.close().await.unwrap();
    let (builder, token) = (hub.builder("ada"), hub.token("ada w:r"));
    hub.hub.shutdown().await;

    let history = builder.token(token).open().await.unwrap().room("r").await.unwrap().history();
    let kept = history.activity(&fetched).await.unwrap();
    assert!(
        kept.offline && !page.offline && kept.entries == page.entries && page.entries.len() == 1
    );
    assert!(
        matches!(history.activity(&other).await, Err(Error::Offline(cause)) if cause.contains("not been fetched"))
    );
    assert!(matches!(history.at(Epoch::ZERO).await, Err(Error::Offline(_))));
    assert!(matches!(history.delete_room().await, Err(Error::Offline(_))));
}

#[tokio::test]
async fn a_room_comes_back_from_its_archive_with_or_without_its_history() {
    let hub = Guarded::start_with(small).await;
    let (room, bob, [first, second]) =
        (room_of(&hub, "ada w:r").await, room_of(&hub, "bob w:r").await, every_kind());
    let content = Vec::from_iter((0..200_000).map(|number| number as u8));
    let blob = room.add_blob(std::io::Cursor::new(content.clone())).await.unwrap();
    save(&room, first).await;
    room.save().message("With a file").edit(|tx| tx.put("file", &json!({"name": blob}))).unwrap();
    room.history().name("start", Point::Now).await.unwrap();
    let start = shown(&room);
    bob.sync().await.unwrap();
    save(&bob, second).await;
    save(&bob, json!([{"op": "delete", "key": "file"}])).await;
    let operator = hub.client("root o:*").await;
    let (mut plain, mut full) = (Vec::new(), Vec::new());
    room.history().export(&mut plain, false).await.unwrap();
    room.history().export(&mut full, true).await.unwrap();

    let copy = hub.client("cy w:*").await.room("plain").await.unwrap();
    assert_eq!(refusal(copy.history().import(&full[..]).await).0, ReasonCode::Forbidden);
    copy.history().import(&plain[..]).await.unwrap();
    assert_eq!(shown(&copy), shown(&bob));
    assert_eq!(refusal(copy.history().import(&plain[..]).await).0, ReasonCode::ConditionFailed);
    let cut =
        operator.room("cut").await.unwrap().history().import(&plain[..plain.len() - 22]).await;
    assert!(matches!(&cut, Err(Error::Archive(_))), "{cut:?}");

    let copy = operator.room("full").await.unwrap();
    let as_saved =
        format!("\u{feff}{}\r\n", String::from_utf8(full).unwrap().replace('\n', "\r\n\r\n"));
    copy.history().import(as_saved.as_bytes()).await.unwrap();
    assert_eq!(
        (shown(&copy), shown_at(&copy.history(), "start").await.unwrap()),
        (shown(&bob), start.clone())
    );
    let outline = async |room: &Room| {
        let all = entries(&room.history(), ActivityQuery::default()).await.into_iter();
        Vec::from_iter(all.map(|entry| (entry.author, entry.time_micros, entry.message)))
    };
    assert_eq!(outline(&copy).await, outline(&room).await);

    copy.history().at("start").await.unwrap().copy_to("branch", "").await.unwrap();
    let (branch, mut read) = (hub.seen("branch").await, Vec::new());
    branch.open_blob(blob).await.unwrap().read_to_end(&mut read).unwrap();
    assert!(shown(&branch) == start && read == content);
}
