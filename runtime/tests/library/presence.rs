//! Who else is in a room.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde_json::{Value, json};
use syncline::{Presence, TextCursor, Timing};
use syncline_wire::native::{Envelope, Json, RoomFrame, Subscribe};

use crate::guarded::Guarded;

async fn until(others: &mut BoxStream<'static, Vec<Presence>>, expected: &[(&str, Value)]) {
    let read = |peer: &Presence| {
        (peer.principal.clone(), serde_json::from_str(peer.state.as_str()).unwrap())
    };
    let expected: Vec<_> =
        expected.iter().map(|(name, state)| (name.to_string(), state.clone())).collect();
    while others.next().await.unwrap().iter().map(read).collect::<Vec<(_, Value)>>() != expected {}
}

#[tokio::test]
async fn presence_comes_changes_outlives_a_restart_and_goes_with_its_peer() {
    let hub = Guarded::start().await;
    let (writer, reader) = (hub.client("writer w:r").await, hub.client("reader r:r").await);
    let (shown, watching) = (writer.room("r").await.unwrap(), reader.room("r").await.unwrap());
    shown.edit(|tx| tx.text("t")?.push("hello")).unwrap().outcome().await.unwrap();
    let state = json!({ "secret marker": shown.cursor("t", 4).unwrap() });
    shown.set_presence(&state).unwrap();
    let mut others = watching.presence();
    until(&mut others, &[("writer", state.clone())]).await;

    shown.edit(|tx| tx.text("t")?.insert(0, "oh, ")).unwrap().outcome().await.unwrap();
    watching.sync().await.unwrap();
    let cursor: TextCursor = serde_json::from_value(state["secret marker"].clone()).unwrap();
    assert_eq!(watching.position("t", cursor), Some(8));
    assert!(shown.set_presence(&"x".repeat(5000)).unwrap_err().to_string().contains("4096"));

    let hub = hub.restart().await;
    watching.sync().await.unwrap();
    until(&mut watching.presence(), &[("writer", state)]).await;
    shown.clear_presence().unwrap();
    until(&mut others, &[]).await;
    shown.set_presence(&2).unwrap();
    until(&mut others, &[("writer", json!(2))]).await;
    writer.close().await.unwrap();
    until(&mut others, &[]).await;

    reader.close().await.unwrap();
    hub.hub.shutdown().await;
    for store in ["hub", "writer", "reader"] {
        for file in std::fs::read_dir(hub.folder.path().join(store)).unwrap() {
            let bytes = std::fs::read(file.unwrap().path()).unwrap();
            assert!(!String::from_utf8_lossy(&bytes).contains("secret marker"));
        }
    }
}

#[tokio::test]
async fn a_silent_peer_goes_with_its_lease_and_an_outsider_shows_nothing() {
    let mut timing = Timing::default();
    (timing.heartbeat, timing.silence) = (Duration::from_millis(100), Duration::from_secs(2));
    let hub = Guarded::start_with(|builder| builder.timing(timing.clone())).await;
    let reader =
        hub.builder("reader").token(hub.token("reader r:r")).timing(timing).open().await.unwrap();
    let mut others = reader.room("r").await.unwrap().presence();
    let mut links = Vec::new();
    for rights in ["outsider r:other", "silent r:r"] {
        let mut raw = hub.raw(rights).await;
        for frame in [
            RoomFrame::Subscribe(Subscribe::default()),
            RoomFrame::SetPresence { state: Some(Json::null()) },
        ] {
            raw.send(Envelope::Room { room: "r".parse().unwrap(), frame }).await;
        }
        links.push(raw);
    }
    until(&mut others, &[("silent", Value::Null)]).await;
    assert_eq!(others.next().await.unwrap(), []);
}
