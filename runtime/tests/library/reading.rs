//! Typed reads, pages, watches, views and the status.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use syncline::{CellValue, Change, Client, Error, Json, Limits, State, TextPatch, Watch};
use tempfile::TempDir;

use crate::harness::{client, hub, offline, synced};

fn set(key: &str, value: CellValue) -> Change {
    Change::Set { key: key.parse().unwrap(), value }
}

fn unread(watch: &mut Watch) -> Vec<Change> {
    std::iter::from_fn(|| watch.next().now_or_never()?).collect()
}

#[tokio::test]
async fn big_integers_and_long_decimals_come_back_exactly() {
    #[derive(Deserialize)]
    struct Account {
        id: u128,
        balance: Json,
    }
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let text =
        r#"{"id":340282366920938463463374607431768211455,"balance":0.10000000000000000000001}"#;
    let save = synced(&folder, "a", &hub).await.edit(|tx| {
        tx.put("account", &text.parse::<Json>()?)?;
        (0..2).try_for_each(|_| tx.add("sum", i64::MAX))
    });
    save.unwrap().outcome().await.unwrap();

    let room = synced(&folder, "b", &hub).await;
    let Account { id, balance } = room.get_as("account").unwrap().unwrap();
    assert_eq!((id, balance.as_str()), (u128::MAX, "0.10000000000000000000001"));
    assert_eq!(room.get_as("sum").unwrap(), Some(u64::MAX - 1));
    assert_eq!(room.get_as::<u8>("absent").unwrap(), None);
    assert!(matches!(room.get_as::<i64>("sum"), Err(Error::Type(_))));
}

#[tokio::test]
async fn pages_cover_a_prefix_once_and_in_order() {
    let folder = TempDir::new().unwrap();
    let (_, room) = offline(&folder, "a").await;
    let keys = ["a", "t/1", "t/10", "t/2", "t/3", "t0"];
    room.edit(|tx| keys.iter().rev().try_for_each(|key| tx.put(key, &0))).unwrap();
    for limit in 0..6 {
        let first = room.page("t/", Some(&"a".parse().unwrap()), limit);
        let next = |page: &syncline::Page| Some(room.page("t/", Some(page.next.as_ref()?), limit));
        let pages: Vec<_> = std::iter::successors(Some(first), next).collect();
        assert_eq!(pages.len(), 4_usize.div_ceil(limit.max(1)));
        assert!(
            pages
                .iter()
                .flat_map(|page| &page.cells)
                .map(|(key, _)| key.as_str())
                .eq(keys[1..5].iter().copied())
        );
    }
}

#[tokio::test]
async fn a_watch_gives_each_step_and_a_text_as_patches() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let (a, b) = (synced(&folder, "a", &hub).await, synced(&folder, "b", &hub).await);
    a.edit(|tx| tx.text("w/text")?.push("héllo")).unwrap().outcome().await.unwrap();
    let (mut watch, mut whole) = (a.watch("w/"), a.watch_whole("w/text"));
    (1..=2).for_each(|_| _ = a.edit(|tx| tx.add("w/n", 1).and(tx.add("other", 1))).unwrap());
    a.edit(|tx| tx.text("w/text")?.splice(1, 1, "e")).unwrap();
    a.edit(|tx| tx.delete("w/n")).unwrap();
    assert!(a.edit(|tx| tx.put("w/abandoned", &1).and(tx.add("w/text", 1))).is_err());
    b.sync().await.unwrap();
    b.edit(|tx| tx.text("w/text")?.push("!")).unwrap().outcome().await.unwrap();
    a.sync().await.unwrap();

    let text = |patch| Change::Text { key: "w/text".parse().unwrap(), patches: vec![patch] };
    let expected = [
        set("w/text", CellValue::Text("héllo".into())),
        set("w/n", CellValue::Counter(1)),
        set("w/n", CellValue::Counter(2)),
        text(TextPatch::new(1, 1, "e")),
        Change::Deleted { key: "w/n".parse().unwrap() },
        text(TextPatch::new(5, 0, "!")),
    ];
    assert_eq!(unread(&mut watch), expected);
    assert_eq!(
        unread(&mut whole),
        ["héllo", "hello", "hello!"].map(|text| set("w/text", CellValue::Text(text.into())))
    );
}

#[tokio::test]
async fn a_slow_watcher_is_told_that_it_lagged_and_then_catches_up() {
    let folder = TempDir::new().unwrap();
    let mut limits = Limits::default();
    limits.watch_bytes = 1000;
    let client = Client::builder(folder.path()).limits(limits).open().await.unwrap();
    let room = client.room("r").await.unwrap();
    let mut watch = room.watch("");
    // Many cells skip no step, so they are no lag.
    room.edit(|tx| (0..100).try_for_each(|n| tx.put(&format!("k/{n}"), &n))).unwrap();
    assert_eq!(unread(&mut watch).len(), 100);

    (0..1000).for_each(|_| _ = room.edit(|tx| tx.text("t")?.push("x")).unwrap());
    let changes = unread(&mut watch);
    assert!(changes.len() < 20);
    assert_eq!(
        changes[changes.len() - 2..],
        [Change::Lagged, set("t", CellValue::Text("x".repeat(1000)))]
    );
    room.edit(|tx| tx.text("t")?.push("y")).unwrap();
    assert!(matches!(unread(&mut watch)[..], [Change::Text { .. }]));

    for key in (0..1000).map(|n| format!("brief/{n}")) {
        room.edit(|tx| tx.put(&key, &0)).and_then(|_| room.edit(|tx| tx.delete(&key))).unwrap();
    }
    let changes = unread(&mut watch);
    assert!(
        changes.len() < 30 && changes.contains(&Change::Lagged),
        "cells that came and went are not kept"
    );
}

#[tokio::test]
async fn a_view_follows_remote_edits_and_recomputes_only_for_what_it_read() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let (writer, reader) = (synced(&folder, "a", &hub).await, client(&folder, "b", &hub).await);
    let (room, runs) = (reader.room("r").await.unwrap(), Arc::new(AtomicUsize::new(0)));
    let counted = Arc::clone(&runs);
    let mut done = room.derive(move |cells| {
        counted.fetch_add(1, Ordering::SeqCst);
        cells.scan("todos/").filter(|(_, done)| done.to().unwrap_or(false)).count()
    });
    assert_eq!(done.next().await, Some(0));
    for (key, expected_runs) in [("title", 1), ("todos/1", 2)] {
        room.edit(|tx| tx.put(key, &false)).unwrap();
        assert_eq!((done.next().now_or_never(), done.get()), (None, 0));
        assert_eq!(runs.load(Ordering::SeqCst), expected_runs);
    }
    writer.edit(|tx| tx.put("todos/2", &true)).unwrap();
    assert_eq!(done.next().await, Some(1));
    assert_eq!(tokio::join!(done.next(), reader.close()).0, None);
}

#[tokio::test]
async fn a_held_read_ends_with_its_condition_its_timeout_or_its_client() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let (writer, reader) = (synced(&folder, "a", &hub).await, client(&folder, "b", &hub).await);
    let room = reader.room("r").await.unwrap();
    let at_least = |wanted: u8, timeout| {
        room.wait_until(timeout, move |cells| {
            cells.get_as::<u8>("n").ok()?.filter(|n| *n >= wanted)
        })
    };
    let count = async {
        for _ in 0..3 {
            writer.edit(|tx| tx.add("n", 1)).unwrap().outcome().await.unwrap();
        }
    };
    assert_eq!(tokio::join!(at_least(3, Duration::MAX), count).0.unwrap(), 3);
    assert_eq!(at_least(3, Duration::ZERO).await.unwrap(), 3);
    assert!(matches!(at_least(4, Duration::from_millis(1)).await, Err(Error::TimedOut(_))));
    assert!(matches!(
        tokio::join!(at_least(4, Duration::MAX), reader.close()).0,
        Err(Error::Closed)
    ));
}

#[tokio::test]
async fn the_status_streams_each_difference_until_the_client_closes() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let client = client(&folder, "a", &hub).await;
    let room = client.room("r").await.unwrap();
    client.wait_for(|status| status.state == State::Synced).await.unwrap();
    let mut statuses = client.statuses().map(|status| (status.state, status.unreachable.is_some()));
    assert_eq!(statuses.next().await, Some((State::Synced, false)));
    assert_eq!(statuses.next().now_or_never(), None);
    room.edit(|tx| tx.add("n", 1)).unwrap();
    assert_eq!(statuses.next().await, Some((State::Pending, false)));
    assert_eq!(statuses.next().await, Some((State::Synced, false)));
    hub.shutdown().await;
    assert_eq!(statuses.next().await, Some((State::Syncing, true)));
    client.close().await.unwrap();
    assert!(statuses.all(|status| async move { status == (State::Syncing, true) }).await);
}
