//! Live queries on a client.

use futures_util::FutureExt;
use serde_json::json;
use syncline::{Client, Comparison, LiveQuery, Query};
use tempfile::TempDir;

use crate::guarded::Guarded;
use crate::harness::{Barrier, client, hub, offline};

async fn until(live: &mut LiveQuery, wanted: &[&str]) {
    let shown = |row: &syncline::Row| {
        format!("{} {} {}", row.room, row.key, json!(row.joined.get("owner")))
    };
    while !live.rows().map(shown).eq(wanted.iter().copied()) {
        live.next().await.unwrap();
    }
}

#[tokio::test]
async fn a_query_spans_the_hubs_rooms_and_works_offline() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let (a, b) = (client(&folder, "a", &hub).await, client(&folder, "b", &hub).await);
    let put = async |room: &str, key: &str, value| {
        a.room(room)
            .await
            .unwrap()
            .edit(|tx| tx.put(key, &value))
            .unwrap()
            .outcome()
            .await
            .unwrap();
    };
    put("t/web/issues", "i/1", json!({"rank": 2, "owner": "ada", "tags": ["bug"]})).await;
    put("t/web/notes", "i/9", json!({"rank": 0, "tags": ["bug"]})).await;
    let query = Query::of("i/*")
        .filter("tags", Comparison::Contains, "bug")
        .join_in("owner", "people", "u/*")
        .order_by("rank");
    let mut live = b.query("t/*/issues", &query).await.unwrap();
    until(&mut live, &["t/web/issues i/1 null"]).await;
    put("t/api/issues", "i/1", json!({"rank": 1, "tags": ["ui", "bug"]})).await;
    put("people", "u/ada", json!("Ada")).await;
    let both = ["t/api/issues i/1 null", r#"t/web/issues i/1 "Ada""#];
    until(&mut live, &both).await;
    assert_eq!(b.held_rooms().len(), 3);
    b.release("t/api/issues").await.unwrap();
    until(&mut live, &both[1..]).await;
    b.close().await.unwrap();
    assert_eq!(live.next().await, None);

    let b = Client::builder(folder.path().join("b")).open().await.unwrap();
    assert_eq!(b.query("t/*/issues", &query).await.unwrap().next().await.unwrap().count, 2);
}

#[tokio::test]
async fn a_query_waits_for_the_end_of_an_edit() {
    let folder = TempDir::new().unwrap();
    let ((_client, room), barrier) = (offline(&folder, "a").await, Barrier::new());
    room.edit(|tx| tx.put("from", &5)).unwrap();
    let mut live = room.query(&Query::of("*").sum("")).await.unwrap();
    let held = barrier.clone();
    let editing = std::thread::spawn(move || {
        room.edit(|tx| {
            tx.put("from", &2)?;
            held.block();
            tx.put("to", &3)
        })
    });
    barrier.is_reached().await;
    assert_eq!(live.next().now_or_never(), None);
    barrier.open();
    assert_eq!(live.next().await.unwrap().count, 2);
    assert!(live.groups().map(|all| all.sums[""].as_str()).eq(["5"]));
    editing.join().unwrap().unwrap();
}

#[tokio::test]
async fn a_query_that_cannot_take_effect_is_refused() {
    let folder = TempDir::new().unwrap();
    let (client, _room) = offline(&folder, "a").await;
    let all = || Query::of("*");
    for (rooms, query, cause) in [
        ("r/", all(), "pattern"),
        ("r", Query::of("i/:id"), "wildcards"),
        ("r", all().order_by("a..b"), "empty name"),
        ("r", all().filter("a", Comparison::In, 1), "array"),
        ("r", all().join("a", "users/"), "exactly one *"),
        ("r", all().join("a", "u/*").join("a.b", "v/*"), "joined cell"),
    ] {
        let error = client.query(rooms, &query).await.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_query_says_that_a_room_which_it_names_is_forbidden() {
    let hub = Guarded::start().await;
    let client = hub.client("ada r:open").await;
    let mut live = client.query("open", &Query::of("*").join_in("by", "shut", "*")).await.unwrap();
    while live.problem().is_none() {
        live.next().await.unwrap();
    }
    assert!(live.problem().unwrap().starts_with("room shut: "));
}
