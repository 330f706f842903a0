//! A WebSocket with no replica behind it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use syncline::transport::{Dialer, FrameSink, FrameSource, Framing, Transport};
use syncline_wire::native::{
    Change, Cursor, Envelope, Interest, Json, Op, Prefixes, Question, Reply, RoomFrame, SESSION_ID,
    Save, SaveId, Submit, Subscribe, Target, Value, Verdict,
};
use syncline_wire::{Codec, Handshake, PeerId, RoomName, feature};

/// No run waits longer than this for a frame.
const PATIENCE: Duration = Duration::from_secs(60);

/// One connection.
pub struct Peer(Box<dyn FrameSink>, Box<dyn FrameSource>);

/// The frame that submits a writer's next save.
pub fn submit(room: &RoomName, save: Save) -> Bytes {
    let after =
        (save.id.sequence > 1).then(|| SaveId { sequence: save.id.sequence - 1, ..save.id });
    let frame =
        RoomFrame::Submit(Submit { after, saves: vec![save], sent_at: None, settle: false });
    Codec::Protobuf.encode(&Envelope::Room { room: room.clone(), frame })
}

/// Sets the cell with this number to 64 bytes.
pub fn put(number: u64) -> Change {
    let op = Op::Put(Value::Json(Json::new(&super::value(number)).expect("it is a string")));
    Change {
        key: format!("{number:08}").parse().expect("it is digits"),
        target: Target::Any,
        recreate: false,
        op,
    }
}

impl Peer {
    /// Opens a WebSocket to any server.
    pub async fn dial(url: &str) -> Result<Self> {
        let (sink, source) = Dialer::default().connect(&url.parse()?).await?.split();
        Ok(Self(sink, source))
    }

    /// Opens a link to a hub.
    pub async fn greet(url: &str) -> Result<Self> {
        let (mut peer, hello) =
            (Self::dial(url).await?, Handshake::new(PeerId::new(1), SESSION_ID, Codec::Protobuf));
        peer.send([hello.with_feature(feature::ROOMS).with_feature(feature::SELECTIONS).encode()])
            .await?;
        peer.receive().await.map(|_| peer)
    }

    /// Follows a room from a cursor. Returns the cursor after any snapshot, and how many cells that had.
    pub async fn follow(&mut self, room: &RoomName, cursor: Cursor) -> Result<(Cursor, usize)> {
        let frame = RoomFrame::Subscribe(Subscribe {
            request: 1,
            cursor,
            unanswered: Vec::new(),
            rewind: false,
            bookmark: None,
        });
        self.send([Codec::Protobuf.encode(&Envelope::Room { room: room.clone(), frame })]).await?;
        let mut cells = 0;
        loop {
            match Codec::Protobuf.decode(self.receive().await?)? {
                Envelope::Room { frame: RoomFrame::Resumed { .. }, .. } => return Ok((cursor, 0)),
                Envelope::Room { frame: RoomFrame::SnapshotPage(page), .. } => {
                    cells += page.cells.len();
                    if page.last {
                        return Ok((page.cursor, cells));
                    }
                }
                Envelope::Heartbeat { .. } => {}
                other => bail!("the hub answered a subscription with {other:?}"),
            }
            self.ping().await?;
        }
    }

    /// Follows the cells under a prefix of a room that has some. Returns how many its snapshot has had, and its bytes.
    pub async fn follow_part(&mut self, room: &RoomName, prefix: &str) -> Result<(usize, usize)> {
        let keys = Prefixes::from_iter([prefix]);
        let interest = Box::new(Interest::new(keys.clone(), keys, Prefixes::ALL));
        let frame = RoomFrame::SubscribeTo(Subscribe::default(), interest);
        self.send([Codec::Protobuf.encode(&Envelope::Room { room: room.clone(), frame })]).await?;
        let (mut cells, mut bytes) = (0, 0);
        loop {
            let frame = self.receive().await?;
            bytes += frame.len();
            let Envelope::Room { frame: RoomFrame::SnapshotPage(page), .. } =
                Codec::Protobuf.decode(frame)?
            else {
                bail!("the hub answered a subscription with no snapshot");
            };
            cells += page.cells.len();
            if page.last {
                return Ok((cells, bytes));
            }
        }
    }

    /// A hub closes a link that does not do so now and then.
    pub async fn ping(&mut self) -> Result<()> {
        self.send([Codec::Protobuf.encode(&Envelope::Ping { nonce: 1 })]).await
    }

    /// Sends frames in one write.
    pub async fn send(&mut self, frames: impl IntoIterator<Item = Bytes>) -> Result<()> {
        for frame in frames {
            self.0.send(frame, Framing::Binary).await?;
        }
        Ok(self.0.flush().await?)
    }

    /// The next frame.
    pub async fn receive(&mut self) -> Result<Bytes> {
        Ok(tokio::time::timeout(PATIENCE, self.1.receive())
            .await
            .context("the server is silent")??)
    }

    /// Asks a question, while nothing else is on its way.
    pub async fn ask(&mut self, question: Question) -> Result<Reply> {
        self.send([
            Codec::Protobuf.encode(&Envelope::Ask { nonce: 1, question: Box::new(question) })
        ])
        .await?;
        match Codec::Protobuf.decode(self.receive().await?)? {
            Envelope::Reply { reply, .. } => Ok(*reply),
            other => bail!("the hub answered a question with {other:?}"),
        }
    }

    /// Sends frames with at most `window` unconfirmed, until all are confirmed. `confirms` says how many a reply is for.
    pub async fn pipeline(
        &mut self,
        frames: &[Bytes],
        window: usize,
        confirms: impl Fn(Bytes) -> Result<usize>,
    ) -> Result<()> {
        let (mut sent, mut confirmed) = (0, 0);
        while confirmed < frames.len() {
            let next = frames.len().min(confirmed + window);
            self.send(frames[sent..next].iter().cloned()).await?;
            sent = next;
            confirmed += confirms(self.receive().await?)?;
            while let Some(reply) = futures_util::FutureExt::now_or_never(self.1.receive()) {
                confirmed += confirms(reply?)?;
            }
        }
        Ok(())
    }

    /// The same for saves, each of which the hub must accept.
    pub async fn write(&mut self, saves: &[Bytes], window: usize) -> Result<()> {
        self.pipeline(saves, window, |reply| match Codec::Protobuf.decode(reply)? {
            Envelope::Room { frame: RoomFrame::Outcomes(outcomes), .. }
                if outcomes.iter().all(|it| matches!(it.verdict, Verdict::Accepted { .. })) =>
            {
                Ok(outcomes.len())
            }
            Envelope::Room { frame: RoomFrame::Delta(_), .. }
            | Envelope::Heartbeat { .. }
            | Envelope::Receiving => Ok(0),
            other => bail!("the hub answered a save with {other:?}"),
        })
        .await
    }
}
