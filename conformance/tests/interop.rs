//! Syncline against the `lazily` crate, the protocol's reference peer.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::{Arc, Mutex};

use lazily::{
    CapabilityHandshake, Clock, DeltaOp, InMemoryOutbox, IpcCodec, IpcMessage, IpcSink, IpcSource,
    IpcValue, NodeState, PeerId, PeerPermissions, SnapshotProvider, SyncDriver, WebRtcSink,
    WebRtcSource, WsDataChannel,
};
use serde_json::Value;
use syncline::plain::{Link, Publisher, Shared};
use syncline::transport::Listener;
use syncline::transport::websocket::WebSocket;
use syncline::{Client, Hub};
use syncline_conformance::OWN_FIXTURES;
use syncline_wire::plain::Frame;
use syncline_wire::{Codec, Handshake, Session};

const CODECS: [(Codec, IpcCodec); 2] =
    [(Codec::Json, IpcCodec::Json), (Codec::MessagePack, IpcCodec::MessagePack)];

#[test]
fn both_write_the_same_bytes_for_each_frame_and_read_each_other() {
    let fixture: Value = fs::read_to_string(format!("{OWN_FIXTURES}/wire/plain_frames.json"))
        .unwrap()
        .parse()
        .unwrap();
    let frames = fixture["frames"].as_array().unwrap();
    assert!(frames.len() >= 5);
    for case in frames {
        let ours: Frame = serde_json::from_value(case["wire"].clone()).unwrap();
        let theirs: IpcMessage = serde_json::from_value(case["wire"].clone()).unwrap();
        for (our_codec, their_codec) in CODECS {
            let (our_bytes, their_bytes) =
                (our_codec.encode(&ours), their_codec.encode(&theirs).unwrap());
            assert_eq!(their_codec.decode(&our_bytes).unwrap(), theirs);
            assert_eq!(our_bytes, their_bytes, "{our_codec} {}", case["name"]);
            assert_eq!(our_codec.decode::<Frame>(their_bytes.into()).unwrap(), ours);
        }
    }
}

#[test]
fn the_handshakes_agree() {
    let ours = Handshake::new(syncline_wire::PeerId::new(1), "graph", Codec::Json);
    let theirs = CapabilityHandshake::new(PeerId(2), "graph");
    assert!(theirs.is_compatible_with(&serde_json::from_slice(&ours.encode()).unwrap()));
    assert!(
        ours.negotiate(&Handshake::decode(&serde_json::to_vec(&theirs).unwrap()).unwrap()).is_ok()
    );
}

type Halves = (WebRtcSink<WsDataChannel>, WebRtcSource<WsDataChannel>);

/// The current socket of a driver that outlives it.
#[derive(Clone)]
struct Socket {
    halves: Arc<Mutex<Option<Halves>>>,
}

impl Socket {
    async fn dial(&self, hub: &Hub, (ours, theirs): (Codec, IpcCodec)) {
        self.open(format!("{}/plain/team/notes?codec={ours}&handshake=false", hub.url()), theirs)
            .await
    }

    async fn open(&self, url: String, theirs: IpcCodec) {
        let channel =
            WsDataChannel::from_stream(tokio_tungstenite::connect_async(url).await.unwrap().0);
        let sink =
            WebRtcSink::with_codec(channel.clone(), PeerPermissions::new(), PeerId(2), theirs);
        *self.halves.lock().unwrap() = Some((sink, WebRtcSource::with_codec(channel, theirs)));
    }
}

impl IpcSink for Socket {
    type Error = String;

    fn send(&mut self, message: &IpcMessage) -> Result<(), String> {
        self.halves
            .lock()
            .unwrap()
            .as_mut()
            .unwrap()
            .0
            .send(message)
            .map_err(|error| error.to_string())
    }
}

impl IpcSource for Socket {
    type Error = String;

    fn recv(&mut self) -> Result<Option<IpcMessage>, String> {
        self.halves.lock().unwrap().as_mut().unwrap().1.recv().map_err(|error| error.to_string())
    }
}

/// A mirror needs no time, and serves nothing.
struct Unused;

impl Clock for Unused {
    fn now_millis(&self) -> u64 {
        0
    }
}

impl SnapshotProvider for Unused {
    fn snapshot(&self, _: u64) -> IpcMessage {
        panic!("a hub asks for no snapshots")
    }
}

struct Mirror {
    driver: SyncDriver<Socket, Socket, InMemoryOutbox, Unused, Unused>,
    nodes: BTreeMap<u64, (String, Vec<u8>)>,
    /// From the dependent to its dependency.
    edges: BTreeSet<(u64, u64)>,
    snapshots: usize,
}

impl Mirror {
    /// Runs the driver to an epoch, and returns the cells as `key=value`.
    async fn at(&mut self, epoch: u64) -> Vec<String> {
        while self.driver.last_epoch() < epoch || self.snapshots == 0 {
            for message in self.driver.tick().unwrap().applied {
                self.apply(message);
            }
            tokio::task::yield_now().await;
        }
        let mut cells: Vec<_> = self
            .nodes
            .values()
            .map(|(key, value)| format!("{key}={}", str::from_utf8(value).unwrap()))
            .collect();
        cells.sort();
        cells
    }

    fn apply(&mut self, message: IpcMessage) {
        let cell = |key: Option<lazily::NodeKey>, state| match state {
            NodeState::Payload(bytes) => (key.unwrap().to_string(), bytes),
            other => panic!("{other:?}"),
        };
        match message {
            IpcMessage::Snapshot(snapshot) => {
                self.snapshots += 1;
                self.edges = snapshot
                    .edges
                    .iter()
                    .map(|edge| (edge.dependent.0, edge.dependency.0))
                    .collect();
                self.nodes = snapshot
                    .nodes
                    .into_iter()
                    .map(|node| (node.node.0, cell(node.key, node.state)))
                    .collect();
            }
            IpcMessage::Delta(delta) => delta.ops.into_iter().for_each(|op| match op {
                DeltaOp::NodeAdd { node, key, state, .. } => {
                    _ = self.nodes.insert(node.0, cell(key, state))
                }
                DeltaOp::NodeRemove { node } => _ = self.nodes.remove(&node.0).unwrap(),
                DeltaOp::EdgeAdd { dependent, dependency } => {
                    assert!(self.edges.insert((dependent.0, dependency.0)))
                }
                DeltaOp::EdgeRemove { dependent, dependency } => {
                    assert!(self.edges.remove(&(dependent.0, dependency.0)))
                }
                DeltaOp::CellSet { node, payload: IpcValue::Inline(bytes) }
                | DeltaOp::SlotValue { node, payload: IpcValue::Inline(bytes) } => {
                    self.nodes.get_mut(&node.0).unwrap().1 = bytes
                }
                other => panic!("{other:?}"),
            }),
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn its_driver_mirrors_a_room_over_a_websocket_across_a_reconnect() {
    for codecs in CODECS {
        let folder = tempfile::tempdir().unwrap();
        let start =
            |address: String| Hub::builder(folder.path().join("hub")).listen(address).start();
        let hub = start("127.0.0.1:0".into()).await.unwrap();
        let client =
            Client::builder(folder.path().join("replica")).hub(hub.url()).open().await.unwrap();
        let room = client.room("team/notes").await.unwrap();
        room.edit(|tx| tx.text("body")?.push("Hé").and(tx.put("old", &[1])))
            .unwrap()
            .outcome()
            .await
            .unwrap();

        let socket = Socket { halves: Arc::default() };
        socket.dial(&hub, codecs).await;
        let driver =
            SyncDriver::new(socket.clone(), socket.clone(), InMemoryOutbox::new(), Unused, Unused);
        let mut mirror =
            Mirror { driver, nodes: BTreeMap::new(), edges: BTreeSet::new(), snapshots: 0 };
        assert_eq!(mirror.at(1).await, [r#"body="Hé""#, "old=[1]"]);
        room.edit(|tx| tx.text("body")?.push("!").and(tx.delete("old")).and(tx.add("likes", 2)))
            .unwrap();
        assert_eq!(mirror.at(2).await, [r#"body="Hé!""#, "likes=2"]);

        let address = hub.url();
        hub.shutdown().await;
        while mirror.driver.tick().is_ok() {
            tokio::task::yield_now().await;
        }
        let hub = start(address).await.unwrap();
        room.edit(|tx| tx.add("likes", 1)).unwrap().outcome().await.unwrap();
        socket.dial(&hub, codecs).await;
        mirror.driver.on_reconnect();
        assert_eq!(mirror.at(3).await, [r#"body="Hé!""#, "likes=3"]);
        room.edit(|tx| tx.delete("likes").and(tx.put("likes", "many"))).unwrap();
        assert_eq!(mirror.at(4).await, [r#"body="Hé!""#, r#"likes="many""#]);
        assert_eq!(mirror.snapshots, 2, "one for each connection");
    }
}

#[tokio::test]
async fn its_driver_mirrors_a_published_graph_with_its_edges() {
    for (ours, theirs) in CODECS {
        let mut publisher = Publisher::default();
        let (is_on, level) = (publisher.graph().source(false), publisher.graph().source(7));
        let light = publisher
            .graph()
            .computed(move |graph| if graph.get(is_on)? { graph.get(level) } else { Ok(0) });
        publisher.publish("is_on".parse().unwrap(), is_on).unwrap();
        publisher.publish("level".parse().unwrap(), level).unwrap();
        publisher.publish("light".parse().unwrap(), light).unwrap();
        let (publisher, listener) = (
            Shared::new(publisher),
            Listener::bind(&"ws://127.0.0.1:0".parse().unwrap()).await.unwrap(),
        );
        let (url, served) = (listener.url().to_string(), publisher.clone());
        tokio::spawn(async move {
            let socket =
                WebSocket::accept(listener.accept().await.unwrap(), 1 << 20).await.unwrap();
            Link::preconfigured(socket, Session::preconfigured(ours, 1 << 20))
                .publish(&served)
                .await
        });

        let socket = Socket { halves: Arc::default() };
        socket.open(url, theirs).await;
        let driver = SyncDriver::new(socket.clone(), socket, InMemoryOutbox::new(), Unused, Unused);
        let mut mirror =
            Mirror { driver, nodes: BTreeMap::new(), edges: BTreeSet::new(), snapshots: 0 };
        assert_eq!(mirror.at(1).await, ["is_on=false", "level=7", "light=0"]);
        for (epoch, is, shown, edges) in
            [(2, true, "light=7", &[(3, 1), (3, 2)][..]), (3, false, "light=0", &[(3, 1)])]
        {
            publisher.update(|publisher| publisher.graph().set(is_on, is)).unwrap();
            assert_eq!(mirror.at(epoch).await[2], shown);
            assert!(mirror.edges.iter().eq(edges) && mirror.snapshots == 1);
        }
    }
}
