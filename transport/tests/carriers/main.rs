//! What every carrier must do.

#[cfg(feature = "ffi")]
mod c_side;
mod pairs;

use std::time::Duration;

use bytes::Bytes;
use syncline_transport::{
    AnyTransport, FrameSink, FrameSource, Framing, Transport, TransportError,
};
use tokio::time::timeout;

use self::pairs::LIMIT;

type Pair = (AnyTransport, AnyTransport);

/// A numbered plain frame of at least so many bytes, in its canonical JSON, as the C ABI needs.
fn sized(number: usize, bytes: usize) -> Bytes {
    let start = format!(r#"{{"Snapshot":{{"epoch":{number},"nodes":[{{"node":1,"type_tag":"t"#);
    let end = r#"","state":"Opaque"}],"edges":[],"roots":[]}}"#;
    format!("{start}{}{end}", "x".repeat(bytes.saturating_sub(start.len() + end.len()))).into()
}

fn frame(number: usize) -> Bytes {
    sized(number, number % 900)
}

async fn keeps_order_and_delivers_all_before_the_close((left, right): Pair) {
    let ((mut sink, _source), (_sink, mut source)) = (left.split(), right.split());
    let write = async {
        for number in 0..3000 {
            sink.send(frame(number), [Framing::Text, Framing::Binary][number % 2]).await.unwrap();
        }
        sink.close("done").await.unwrap();
    };
    let read = async {
        for number in 0..3000 {
            assert_eq!(source.receive().await, Ok(frame(number)));
        }
        let Err(TransportError::Closed(reason)) = source.receive().await else { panic!() };
        // The C ABI has no way to give one.
        let is_c = std::thread::current().name().is_some_and(|test| test.starts_with("c_abi"));
        assert_eq!(reason, if is_c { "" } else { "done" });
    };
    tokio::join!(write, read);
}

/// The frames come to more than any carrier's buffers hold.
async fn makes_the_writer_wait_and_drops_nothing((left, right): Pair) {
    let ((mut sink, _source), (_sink, mut source)) = (left.split(), right.split());
    let frame = |number| sized(number, 6000);
    let mut writer = tokio::spawn(async move {
        for number in 0..3000 {
            sink.send(frame(number), Framing::Binary).await.unwrap();
        }
        sink.flush().await.map(|()| sink)
    });
    assert!(timeout(Duration::from_millis(500), &mut writer).await.is_err(), "it never waited");
    for number in 0..3000 {
        assert_eq!(source.receive().await, Ok(frame(number)));
    }
    writer.await.unwrap().unwrap();
}

async fn refuses_a_frame_over_the_limit((left, right): Pair) {
    let ((mut sink, _source), (_sink, mut source)) = (left.split(), right.split());
    let write = async {
        for bytes in [LIMIT, LIMIT + 1] {
            _ = sink.send(sized(0, bytes), Framing::Binary).await;
        }
        _ = sink.flush().await;
        std::future::pending().await
    };
    let read = async {
        assert_eq!(source.receive().await.unwrap().len(), LIMIT);
        let refusal = TransportError::TooLarge { bytes: LIMIT + 1, limit: LIMIT };
        assert_eq!(source.receive().await, Err(refusal));
    };
    tokio::select! { () = write => {}, () = read => {} }
}

async fn carries_both_ways_at_once((left, right): Pair) {
    let talk = async |end: AnyTransport| {
        let (mut sink, mut source) = end.split();
        let write = async {
            for number in 0..20 {
                sink.send(sized(number, LIMIT), Framing::Binary).await.unwrap();
            }
            sink.flush().await.unwrap();
        };
        let read = async {
            for number in 0..20 {
                assert!(source.receive().await.unwrap() == sized(number, LIMIT));
            }
        };
        tokio::join!(write, read);
        (sink, source)
    };
    tokio::join!(talk(left), talk(right));
}

async fn reports_a_dead_peer_both_ways((left, right): Pair) {
    drop(left);
    let (mut sink, mut source) = right.split();
    assert!(source.receive().await.is_err());
    while sink.send(frame(899), Framing::Binary).await.and(sink.flush().await).is_ok() {}
}

macro_rules! carriers {
    ($($name:ident: $pair:expr,)*) => {$(
        mod $name {
            carriers!(@ $pair,
                keeps_order_and_delivers_all_before_the_close
                makes_the_writer_wait_and_drops_nothing
                refuses_a_frame_over_the_limit
                carries_both_ways_at_once
                reports_a_dead_peer_both_ways
            );
        }
    )*};
    (@ $pair:expr, $($test:ident)*) => {$(
        #[tokio::test]
        async fn $test() {
            super::$test($pair.await).await
        }
    )*};
}

carriers! {
    memory: crate::pairs::memory(),
    websocket: crate::pairs::sockets("ws"),
    tcp: crate::pairs::sockets("tcp"),
}

#[cfg(unix)]
carriers! {
    unix: crate::pairs::sockets("unix"),
}

#[cfg(all(unix, feature = "tls"))]
carriers! {
    websocket_with_tls: crate::pairs::sockets("wss"),
    tcp_with_tls: crate::pairs::sockets("tcps"),
    unix_with_tls: crate::pairs::sockets("unixs"),
}

#[cfg(feature = "webrtc")]
carriers! {
    webrtc: crate::pairs::webrtc(),
}

#[cfg(feature = "ffi")]
carriers! {
    c_abi: crate::c_side::pair(),
}

#[tokio::test]
async fn a_long_close_reason_is_cut_between_characters() {
    for scheme in ["ws", "tcp"] {
        let (left, right) = pairs::sockets(scheme).await;
        let (mut sink, _source) = left.split();
        sink.close(&"é".repeat(100)).await.unwrap();
        assert_eq!(right.split().1.receive().await, Err(TransportError::Closed("é".repeat(61))));
    }
}
