//! A hub that checks tokens, its clients, and peers that speak the protocol by hand.

use std::time::Duration;

use syncline::transport::{Dialer, FrameSink, FrameSource, Framing, Transport, TransportError};
use syncline::{Access, Client, ClientBuilder, Codec, Hub, HubBuilder, Keys, Principal, Room};
use syncline_wire::native::{
    Change, Envelope, Json, Op, RoomFrame, SESSION_ID, Save, SaveId, Submit, Target, Value,
    WriterId,
};
use syncline_wire::{Handshake, PeerId, feature};
use tempfile::TempDir;

use crate::harness::hub_builder;

pub const HOUR: Duration = Duration::from_secs(3600);

pub struct Guarded {
    pub folder: TempDir,
    pub keys: Keys,
    pub hub: Hub,
}

/// Reads `NAME r:PATTERN w:PATTERN o:PATTERN`. With `=PREFIX` after its pattern, a right is by key.
pub fn access(text: &str) -> Access {
    let mut words = text.split(' ');
    let principal = Principal::new(words.next().unwrap());
    words.fold(Access::new(principal), |access, word| match word.split_once(':').unwrap() {
        ("r", part) if let Some((rooms, keys)) = part.split_once('=') => {
            access.read_keys(rooms.parse().unwrap(), keys)
        }
        ("w", part) if let Some((rooms, keys)) = part.split_once('=') => {
            access.write_keys(rooms.parse().unwrap(), keys)
        }
        ("r", rooms) => access.read(rooms.parse().unwrap()),
        ("w", rooms) => access.write(rooms.parse().unwrap()),
        (_, rooms) => access.own(rooms.parse().unwrap()),
    })
}

impl Guarded {
    pub async fn start() -> Self {
        Self::start_with(|builder| builder).await
    }

    pub async fn start_with(set: impl FnOnce(HubBuilder) -> HubBuilder) -> Self {
        let (folder, keys) = (TempDir::new().unwrap(), Keys::generate().unwrap());
        let hub = set(hub_builder(&folder).authenticator(keys.clone())).start().await.unwrap();
        Self { folder, keys, hub }
    }

    pub async fn restart(self) -> Self {
        self.restart_with(|builder| builder).await
    }

    pub async fn restart_with(self, set: impl FnOnce(HubBuilder) -> HubBuilder) -> Self {
        let url = self.hub.url();
        self.hub.shutdown().await;
        let builder = set(hub_builder(&self.folder).authenticator(self.keys.clone()));
        Self { hub: builder.listen(url).start().await.unwrap(), ..self }
    }

    pub fn token(&self, text: &str) -> String {
        self.keys.sign(&access(text), HOUR).unwrap().expose().to_owned()
    }

    pub fn builder(&self, replica: &str) -> ClientBuilder {
        Client::builder(self.folder.path().join(replica)).hub(self.hub.url())
    }

    /// Its replica is named for its principal.
    pub async fn client(&self, text: &str) -> Client {
        self.builder(access(text).principal.as_str()).token(self.token(text)).open().await.unwrap()
    }

    /// A room, as a new client with every right finds it.
    pub async fn seen(&self, room: &str) -> Room {
        let replica = fastrand::u64(..).to_string();
        let client = self.builder(&replica).token(self.token("witness w:*")).open().await.unwrap();
        let room = client.room(room).await.unwrap();
        room.sync().await.unwrap();
        room
    }

    pub async fn put(&self, room: &str, key: &str) {
        let save = self.seen(room).await.edit(|tx| tx.put(key, &1)).unwrap();
        save.outcome().await.unwrap();
    }

    pub async fn raw(&self, text: &str) -> Raw {
        let mut raw = Raw::greet(&self.hub).await;
        raw.send(Envelope::Authenticate { request: 1, token: self.token(text).parse().unwrap() })
            .await;
        assert!(matches!(raw.receive().await, Ok(Envelope::Authenticated { request: 1, .. })));
        raw
    }
}

pub struct Raw(pub Box<dyn FrameSink>, pub Box<dyn FrameSource>);

impl Raw {
    pub async fn dial(url: &str) -> Self {
        let (sink, source) =
            Dialer::default().connect(&url.parse().unwrap()).await.unwrap().split();
        Self(sink, source)
    }

    pub async fn greet(hub: &Hub) -> Self {
        let mut raw = Self::dial(&hub.url()).await;
        let hello = Handshake::new(PeerId::new(1), SESSION_ID, Codec::Protobuf);
        raw.send_bytes(hello.with_feature(feature::ROOMS).encode().to_vec()).await;
        raw.1.receive().await.unwrap();
        raw
    }

    pub async fn send_bytes(&mut self, frame: Vec<u8>) {
        _ = self.0.send(frame.into(), Framing::Binary).await;
        _ = self.0.flush().await;
    }

    pub async fn send(&mut self, envelope: Envelope) {
        self.send_bytes(Codec::Protobuf.encode(&envelope).to_vec()).await;
    }

    pub async fn receive(&mut self) -> Result<Envelope, TransportError> {
        Ok(Codec::Protobuf.decode(self.1.receive().await?).unwrap())
    }

    /// Sends a frame about a room, and returns the next such frame.
    pub async fn say(&mut self, room: &str, frame: RoomFrame) -> RoomFrame {
        self.send(Envelope::Room { room: room.parse().unwrap(), frame }).await;
        match self.receive().await.unwrap() {
            Envelope::Room { frame, .. } => frame,
            other => panic!("{other:?}"),
        }
    }

    pub async fn ending(self) -> String {
        ending(self.1).await
    }
}

/// Reads to the end, and returns the hub's reason.
pub async fn ending(mut source: Box<dyn FrameSource>) -> String {
    loop {
        if let Err(error) = source.receive().await {
            return error.to_string();
        }
    }
}

pub fn submit(writer: u64, sequence: u64, key: &str) -> RoomFrame {
    let op = Op::Put(Value::Json(Json::null()));
    let change = Change { key: key.parse().unwrap(), target: Target::Any, recreate: false, op };
    let save = Save::new(SaveId { writer: WriterId::from_random(writer), sequence }, vec![change]);
    RoomFrame::Submit(Submit { after: None, saves: vec![save], sent_at: None, settle: false })
}
