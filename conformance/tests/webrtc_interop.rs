//! The `lazily` crate's signaling client and data channel, against our server and ours.

use std::time::Duration;

use lazily::{
    IpcMessage, IpcSink, IpcSource, PeerPermissions, Str0mNet, WebRtcSink, WebRtcSource,
    answer_next_offer, offer_to_peer,
};
use syncline::transport::signaling::{Policy, SignalingClient};
use syncline::transport::webrtc::{Config, DataChannel, Rendezvous};
use syncline::transport::{Dialer, FrameSink, FrameSource, Framing, Transport};
use syncline::{Codec, Epoch, Hub, PeerId};
use syncline_wire::plain::{Delta, Frame, OutboxAck};

const PATIENCE: Duration = Duration::from_secs(60);

/// We send a delta, and the crate acknowledges it.
async fn exchange(ours: DataChannel, theirs: Str0mNet) {
    assert!(!ours.fragments());
    let (mut sink, mut source) = ours.split();
    let delta =
        Frame::Delta(Delta { base_epoch: Epoch::new(6), epoch: Epoch::new(7), ops: Vec::new() });
    sink.send(Codec::Json.encode(&delta), Framing::Binary).await.unwrap();
    let mut their_source = WebRtcSource::new(theirs.channel());
    let received = loop {
        match their_source.recv().unwrap() {
            Some(message) => break message,
            None => tokio::task::yield_now().await,
        }
    };
    assert_eq!(serde_json::json!(received), serde_json::json!(delta));

    let ack = Frame::OutboxAck(OutboxAck { through_epoch: Epoch::new(7) });
    let message: IpcMessage = serde_json::from_value(serde_json::json!(ack)).unwrap();
    WebRtcSink::new(theirs.channel(), PeerPermissions::new(), lazily::PeerId(1))
        .send(&message)
        .unwrap();
    assert_eq!(Codec::Json.decode::<Frame>(source.receive().await.unwrap()).unwrap(), ack);
}

#[tokio::test(flavor = "multi_thread")]
async fn frames_cross_whichever_side_offers() {
    let folder = tempfile::tempdir().unwrap();
    let hub = Hub::builder(folder.path())
        .listen("127.0.0.1:0")
        .signaling(Policy::Open)
        .start()
        .await
        .unwrap();
    let mut theirs =
        lazily::SignalingClient::connect(&hub.url(), "s", lazily::PeerId(2)).await.unwrap();
    theirs.recv().await.unwrap().unwrap();
    let ours = SignalingClient::connect(&Dialer::default(), &hub.urls()[0], "s", PeerId::new(1))
        .await
        .unwrap();
    let (mut config, loopback) = (Config::default(), "127.0.0.1:0".parse().unwrap());
    (config.fragments, config.patience) = (false, PATIENCE);
    let ours = Rendezvous::new(ours, config);

    let (dialled, answered) = tokio::join!(
        ours.connect(PeerId::new(2)),
        answer_next_offer(&mut theirs, loopback, PATIENCE)
    );
    exchange(dialled.unwrap(), answered.unwrap().1).await;
    let (accepted, offered) = tokio::join!(
        ours.accept(),
        offer_to_peer(&mut theirs, lazily::PeerId(1), loopback, PATIENCE)
    );
    exchange(accepted.unwrap().1, offered.unwrap()).await;
}
