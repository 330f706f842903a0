//! Editing, links and closing.

use std::sync::Arc;

use bytes::Bytes;
use syncline::transport::{
    Dialer, FrameSink, FrameSource, Framing, Transport, TransportError, memory,
};
use syncline::{
    CellValue, Change, Client, Codec, Epoch, Error, LeafKind, Outcome, Seed, State, TreeEdit,
};
use syncline_wire::native::{Envelope, SESSION_ID};
use syncline_wire::{Handshake, PeerId, feature};
use tempfile::TempDir;

use crate::harness::{client, hub};

#[tokio::test]
async fn a_json_client_on_a_memory_link_shares_a_room_with_a_protobuf_one() {
    let folder = TempDir::new().unwrap();
    let hub = Arc::new(hub(&folder).await);
    let a = client(&folder, "a", &hub).await.room("r").await.unwrap();
    a.edit(|tx| tx.text("t")?.push("from a")).unwrap().outcome().await.unwrap();

    let dial = move || {
        let (ours, theirs) = memory::pair();
        hub.attach(theirs);
        async { Ok(ours) }
    };
    let b = Client::builder(folder.path().join("b"))
        .hub_via(dial)
        .codec(Codec::Json)
        .open()
        .await
        .unwrap();
    let b = b.room("r").await.unwrap();
    b.sync().await.unwrap();
    let save =
        b.edit(|tx| tx.text("t")?.push(", from b").and(tx.put_bytes("raw", vec![0, 255]))).unwrap();
    assert_eq!(save.outcome().await.unwrap(), Outcome::Accepted { epoch: Epoch::new(2) });
    a.sync().await.unwrap();
    assert_eq!(a.get("t"), Some(CellValue::Text("from a, from b".into())));
    assert_eq!(a.scan(""), b.scan(""));
}

#[tokio::test]
async fn a_bad_frame_closes_only_its_own_link_and_says_why() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let room = client(&folder, "a", &hub).await.room("r").await.unwrap();
    room.sync().await.unwrap();

    let hello = |codec| Handshake::new(PeerId::new(1), SESSION_ID, codec);
    let native = |codec| hello(codec).with_feature(feature::ROOMS).encode();
    let heartbeat = Codec::Json.encode(&Envelope::Heartbeat {
        nonce: 1,
        rooms: Vec::new(),
        holding: false,
        directory: 0,
    });
    let cases: [(Vec<Bytes>, &str); 5] = [
        (vec!["hello".into()], "not a lazily-ipc handshake"),
        (
            vec![hello(Codec::Protobuf).with_feature("syncline-rooms-v2").encode()],
            "syncline-rooms-v2",
        ),
        (vec![native(Codec::Protobuf), vec![0xff; 9].into()], "bad protobuf frame"),
        (vec![native(Codec::Json), r#"{"Room":{"room":"a//b"}}"#.into()], "bad json frame"),
        (vec![native(Codec::Json), heartbeat], "only travels the other way"),
    ];
    for (frames, expected) in cases {
        let socket = Dialer::default().connect(&hub.urls()[0]).await.unwrap();
        let (mut sink, mut source) = socket.split();
        for frame in frames {
            sink.send(frame, Framing::Binary).await.unwrap();
        }
        sink.flush().await.unwrap();
        let ending = loop {
            if let Err(error) = source.receive().await {
                break error;
            }
        };
        assert!(
            matches!(&ending, TransportError::Closed(reason) if reason.contains(expected)),
            "{ending}"
        );
    }
    let outcome = room.edit(|tx| tx.add("n", 1)).unwrap().outcome().await.unwrap();
    assert_eq!(outcome, Outcome::Accepted { epoch: Epoch::new(1) });
}

#[tokio::test]
async fn a_failed_or_panicking_edit_leaves_no_trace() {
    let folder = TempDir::new().unwrap();
    let room = Client::builder(folder.path()).open().await.unwrap().room("r").await.unwrap();
    room.edit(|tx| tx.text("t")?.push("kept")).unwrap();
    let before = room.scan("");
    let failing = room.edit(|tx| {
        tx.text("t")?.push(" lost")?;
        tx.put("new", &1)?;
        tx.add("t", 1)
    });
    assert!(matches!(failing, Err(Error::Edit(_))));
    let panicking = || room.edit(|tx| tx.delete("t").map(|()| panic!("the app's own bug")));
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(panicking)).is_err());
    assert_eq!((room.scan(""), room.pending()), (before, 1));
}

#[tokio::test]
async fn closing_stores_every_save_and_the_next_opening_sends_them() {
    let folder = TempDir::new().unwrap();
    let offline = Client::builder(folder.path().join("a")).open().await.unwrap();
    let room = offline.room("r").await.unwrap();
    let mut watch = room.watch("");
    let save = room.edit(|tx| tx.add("n", 7)).unwrap();
    assert!(matches!(save.outcome().await, Err(Error::NoHub)));
    offline.close().await.unwrap();
    assert!(matches!(room.edit(|tx| tx.add("n", 1)), Err(Error::Closed)));
    assert!(matches!(watch.next().await, Some(Change::Set { value: CellValue::Counter(7), .. })));
    assert_eq!(watch.next().await, None);

    let hub = hub(&folder).await;
    let online = client(&folder, "a", &hub).await;
    online.wait_for(|status| status.state == State::Synced).await.unwrap();
    let other = client(&folder, "b", &hub).await.room("r").await.unwrap();
    other.sync().await.unwrap();
    assert_eq!(other.get("n"), Some(CellValue::Counter(7)));
}

#[tokio::test]
async fn every_kind_of_cell_is_edited_through_a_transaction_and_reaches_another_replica() {
    let folder = TempDir::new().unwrap();
    let hub = hub(&folder).await;
    let a = client(&folder, "a", &hub).await.room("r").await.unwrap();
    let save = a.edit(|tx| {
        ["x", "y"].iter().try_for_each(|tag| tx.set_add("tags", tag))?;
        tx.set_remove("tags", "x")?;
        tx.assign("title", "Plan")?;
        let mut steps = tx.sequence("steps")?;
        (1..=4).try_for_each(|step| steps.push(&step))?;
        steps.move_to(0, 3).and(steps.replace(0, "two")).and(steps.remove(1))?;
        tx.edit_tree("doc", &[0], TreeEdit::Insert(Seed::Leaf(LeafKind::Raw, "Hi".into())))
    });
    save.unwrap().outcome().await.unwrap();
    let b = client(&folder, "b", &hub).await.room("r").await.unwrap();
    b.sync().await.unwrap();
    let expected = serde_json::json!({
        "doc": {"nodes": [{"depth": 0, "leaf": "raw", "text": "Hi"}], "text": "Hi"},
        "steps": ["two", 4, 1],
        "tags": ["y"],
        "title": "Plan",
    });
    assert_eq!(serde_json::to_value(b.scan("")).unwrap(), expected);
}
