//! Replicas with more cells than they keep in memory.

use std::collections::BTreeMap;

use syncline::{
    CellValue, Client, EditError, Error, Hub, Key, Limits, Origin, Query, Room, RoomError, Update,
    Updates,
};
use tempfile::TempDir;

use crate::harness::{hub_builder, synced};

const CELLS: usize = 2000;

/// A snapshot has many pages, the replica stores each before it reads on, and the log is short.
fn limits() -> Limits {
    let mut limits = Limits::default();
    (limits.batch_bytes, limits.backlog_bytes, limits.log_bytes) = (4000, 4000, 2000);
    limits
}

async fn filled(folder: &TempDir) -> (Hub, Room) {
    let hub = hub_builder(folder).limits(limits()).start().await.unwrap();
    let all = synced(folder, "all", &hub).await;
    let key = |number: usize| format!("{}/{number:04}", ["a", "b"][number % 2]);
    let fill = all.edit(|tx| {
        tx.text("a/text")?.push("Hello")?;
        (0..CELLS).try_for_each(|number| tx.put(&key(number), &number))
    });
    fill.unwrap().outcome().await.unwrap();
    (hub, all)
}

async fn paged(folder: &TempDir, hub: Option<&Hub>) -> (Client, Room) {
    let builder = Client::builder(folder.path().join("paged")).limits(limits()).cache_bytes(8000);
    let client = builder.hubs(hub.map(Hub::url)).open().await.unwrap();
    (client.clone(), client.room("r").await.unwrap())
}

/// Follows updates until a copy is as the room. Returns the last one's origin.
async fn follow(updates: &mut Updates, copy: &mut BTreeMap<Key, CellValue>, room: &Room) -> Origin {
    let wanted = room.scan("");
    loop {
        let origin = match updates.next().await.unwrap() {
            Update::Set { key, value, origin, .. } => (copy.insert(key, value), origin).1,
            Update::Deleted { key, origin, .. } => (copy.remove(&key), origin).1,
            _ => continue,
        };
        if *copy == wanted {
            return origin;
        }
    }
}

#[tokio::test]
async fn watches_and_queries_follow_cells_that_come_and_go_in_bulk() {
    let folder = TempDir::new().unwrap();
    let (hub, all) = filled(&folder).await;
    let (_client, room) = paged(&folder, Some(&hub)).await;
    let (mut updates, mut copy) = (room.updates(""), BTreeMap::new());
    let mut live = room.query(&Query::of("a/*")).await.unwrap();
    room.sync().await.unwrap();
    assert_eq!(follow(&mut updates, &mut copy, &all).await, Origin::Remote);
    while live.next().await.unwrap().count < CELLS / 2 + 1 {}

    room.select(["a/"]).unwrap();
    assert_eq!(room.scan(""), all.scan("a/"));
    assert_eq!(follow(&mut updates, &mut copy, &room).await, Origin::Unsynced);
    all.edit(|tx| tx.delete("b/0001")).unwrap().outcome().await.unwrap();
    room.select([""]).unwrap();
    room.sync().await.unwrap();
    assert_eq!(room.scan(""), all.scan(""));
    follow(&mut updates, &mut copy, &all).await;
}

#[tokio::test]
async fn offline_edits_of_unloaded_cells_merge_with_a_snapshot() {
    let folder = TempDir::new().unwrap();
    let (hub, all) = filled(&folder).await;
    let (client, room) = paged(&folder, Some(&hub)).await;
    room.sync().await.unwrap();
    client.close().await.unwrap();

    let (client, room) = paged(&folder, None).await;
    assert_eq!(room.revision("b/1999"), all.revision("b/1999"));
    room.edit(|tx| tx.text("a/text")?.push(" there").and(tx.move_cell("a/0002", "c"))).unwrap();
    let first = Vec::from_iter(room.page("a/", None, 2).cells.into_iter().map(|(key, _)| key));
    assert!(first.iter().map(Key::as_str).eq(["a/0000", "a/0004"]));
    client.close().await.unwrap();

    all.edit(|tx| tx.text("a/text")?.insert(0, "Oh. ")).unwrap();
    for number in (1..200).step_by(2) {
        all.edit(|tx| tx.delete(&format!("b/{number:04}"))).unwrap().outcome().await.unwrap();
    }
    let (client, room) = paged(&folder, Some(&hub)).await;
    room.sync().await.unwrap();
    all.sync().await.unwrap();
    assert_eq!(room.get_as("a/text").unwrap(), Some("Oh. Hello there".to_owned()));
    assert_eq!(room.scan(""), all.scan(""));
    client.close().await.unwrap();
    assert_eq!(synced(&folder, "paged", &hub).await.scan(""), all.scan(""));
}

#[tokio::test]
async fn a_cell_that_cannot_be_read_is_an_error_and_nothing_is_saved_on_it() {
    let folder = TempDir::new().unwrap();
    let (hub, _all) = filled(&folder).await;
    let (client, room) = paged(&folder, Some(&hub)).await;
    room.sync().await.unwrap();
    client.close().await.unwrap();
    let file = folder.path().join("paged/replica.sqlite");
    let mut bytes = std::fs::read(&file).unwrap();
    for at in Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at..].starts_with(b"Hello"))) {
        bytes[at] = b'J';
    }
    std::fs::write(&file, bytes).unwrap();

    let (client, room) = paged(&folder, None).await;
    let mut live = room.query(&Query::of("a/*")).await.unwrap();
    live.next().await.unwrap();
    assert!(!live.is_complete() && live.problem().unwrap().contains("checksum"));
    client.close().await.unwrap();

    let (_client, room) = paged(&folder, None).await;
    assert_eq!(room.get_as("b/0001").unwrap(), Some(1));
    let edit = room.edit(|tx| tx.put("has", &tx.get("a/text").is_some()));
    assert!(matches!(edit, Err(Error::Edit(EditError::Storage(_)))), "{edit:?}");
    assert!(room.try_get("a/text").unwrap_err().to_string().contains("checksum"));
    assert!(matches!(room.error(), Some(RoomError::Unreadable(_))));
}

#[cfg(feature = "folder")]
#[tokio::test]
async fn a_lost_row_is_an_error_when_the_room_opens() {
    let folder = TempDir::new().unwrap();
    let (hub, _all) = filled(&folder).await;
    let (client, room) = paged(&folder, Some(&hub)).await;
    room.sync().await.unwrap();
    client.close().await.unwrap();
    let file = rusqlite::Connection::open(folder.path().join("paged/replica.sqlite")).unwrap();
    assert_eq!(file.execute("DELETE FROM rows WHERE key = 'b/0001'", []), Ok(1));
    drop(file);

    let client = Client::builder(folder.path().join("paged")).cache_bytes(0).open().await.unwrap();
    let error = client.room("r").await.unwrap_err().to_string();
    assert!(error.contains("damaged") && error.contains("rows"), "{error}");
}
