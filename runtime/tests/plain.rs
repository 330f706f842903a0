//! A hub's room, mirrored over a plain lazily-ipc link.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use syncline::transport::{Dialer, FrameSink, FrameSource, Framing, Transport, TransportError};
use syncline::{Client, Codec, Epoch, Hub, Room, Timing};
use syncline_wire::plain::{
    Delta, DeltaOp, Frame, Node, NodeState, OutboxAck, Payload, ResyncRequest,
};
use syncline_wire::{Handshake, NodeId, PeerId, feature};
use tempfile::TempDir;

async fn start(timing: Timing) -> (Hub, Room, TempDir) {
    let folder = TempDir::new().unwrap();
    let hub =
        Hub::builder(folder.path()).listen("127.0.0.1:0").timing(timing).start().await.unwrap();
    let client = Client::builder(folder.path()).hub(hub.url()).open().await.unwrap();
    (hub, client.room("é/r").await.unwrap(), folder)
}

struct Link(Box<dyn FrameSink>, Box<dyn FrameSource>);

impl Link {
    async fn open(hub: &Hub, query: &str) -> Result<Self, TransportError> {
        let url = format!("{}/plain/%C3%A9/r?{query}", hub.url()).parse().unwrap();
        let (sink, source) = Dialer::default().connect(&url).await?.split();
        Ok(Self(sink, source))
    }

    async fn send_bytes(&mut self, frame: Bytes) {
        self.0.send(frame, Framing::Binary).await.unwrap();
        self.0.flush().await.unwrap();
    }

    async fn send(&mut self, frame: Frame) {
        self.send_bytes(Codec::Json.encode(&frame)).await;
    }

    async fn receive(&mut self) -> Frame {
        Codec::Json.decode(self.1.receive().await.unwrap()).unwrap()
    }
}

#[tokio::test]
async fn the_hub_greets_first_and_uses_what_was_negotiated() {
    let (hub, room, _folder) = start(Timing::default()).await;
    room.edit(|tx| tx.put_bytes("k", vec![1, 2, 3])).unwrap().outcome().await.unwrap();
    let mut link = Link::open(&hub, "").await.unwrap();
    let theirs = Handshake::decode(&link.1.receive().await.unwrap()).unwrap();
    let ours =
        Handshake::new(PeerId::new(5), "é/r", Codec::Json).with_feature(feature::JSON_BASE64);
    ours.negotiate(&theirs).unwrap();
    link.send_bytes(ours.encode()).await;
    let node = r#"{"node":1,"type_tag":"syncline.bytes","state":{"Payload":"AQID"},"key":"k"}"#;
    assert_eq!(
        link.1.receive().await.unwrap(),
        format!(r#"{{"Snapshot":{{"epoch":1,"nodes":[{node}],"edges":[],"roots":[1]}}}}"#)
    );

    let mut stranger = Link::open(&hub, "").await.unwrap();
    stranger.1.receive().await.unwrap();
    stranger.send_bytes(Handshake::new(PeerId::new(5), "other", Codec::Json).encode()).await;
    assert!(stranger.1.receive().await.unwrap_err().to_string().contains("session_id"));
    assert!(Link::open(&hub, "codec=morse").await.is_err());
}

#[tokio::test]
async fn a_mirror_gets_a_snapshot_on_request_or_when_it_stops_acknowledging_and_cannot_write() {
    let mut timing = Timing::default();
    (timing.request, timing.idle_room) = (Duration::from_millis(20), Duration::from_millis(80));
    let (hub, room, _folder) = start(timing).await;
    let mut link = Link::open(&hub, "handshake=false").await.unwrap();
    assert!(matches!(link.receive().await, Frame::Snapshot(_)));
    link.send(Frame::OutboxAck(OutboxAck { through_epoch: Epoch::ZERO })).await;
    link.send(Frame::ResyncRequest(ResyncRequest { from_epoch: Epoch::ZERO })).await;
    assert!(matches!(link.receive().await, Frame::Snapshot(_)));

    room.edit(|tx| tx.add("n", 1)).unwrap();
    assert!(matches!(link.receive().await, Frame::Delta(_)));
    assert!(matches!(link.receive().await, Frame::Snapshot(snapshot) if snapshot.epoch.get() == 1));

    link.send(Frame::Delta(Delta::default())).await;
    while link
        .1
        .receive()
        .await
        .inspect_err(|error| assert!(error.to_string().contains("read-only")))
        .is_ok()
    {}
}

#[tokio::test]
async fn deltas_keep_a_mirror_of_many_cells_equal_to_the_room() {
    let (hub, room, _folder) = start(Timing::default()).await;
    let mut link = Link::open(&hub, "handshake=false").await.unwrap();
    link.receive().await;
    let mut nodes: BTreeMap<NodeId, (String, Bytes)> = BTreeMap::new();
    let mut random = fastrand::Rng::with_seed(1);
    for epoch in 1..=60 {
        room.edit(|tx| {
            (0..random.usize(1..[4, 400][epoch % 2])).try_for_each(|_| {
                let key = random.u16(..3000).to_string();
                if random.u8(..3) == 0 { tx.delete(&key) } else { tx.put(&key, &random.u8(..)) }
            })
        })
        .unwrap();
        let Frame::Delta(delta) = link.receive().await else { panic!("not a delta") };
        for op in delta.ops {
            match op {
                DeltaOp::NodeAdd(Node {
                    node,
                    key: Some(key),
                    state: NodeState::Payload(bytes),
                    ..
                }) => {
                    assert_eq!(nodes.insert(node, (key.to_string(), bytes)), None);
                }
                DeltaOp::CellSet { node, payload: Payload::Inline(bytes) } => {
                    nodes.get_mut(&node).unwrap().1 = bytes
                }
                DeltaOp::NodeRemove { node } => _ = nodes.remove(&node).unwrap(),
                other => panic!("{other:?}"),
            }
        }
        let expected = room
            .scan("")
            .into_iter()
            .map(|(key, value)| (key.to_string(), value.to_string().into()));
        assert!(
            nodes.values().cloned().collect::<BTreeMap<_, _>>().into_iter().eq(expected),
            "epoch {epoch}"
        );
    }
}
