//! What every carrier must do.

use bytes::Bytes;
use syncline_transport::websocket::{Url, WebSocket};
use syncline_transport::{FrameSink, FrameSource, Framing, Transport, TransportError, memory};
use tokio::net::TcpListener;

const LIMIT: usize = 64 << 10;

async fn listen() -> (TcpListener, Url) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap()).parse().unwrap();
    (listener, url)
}

async fn websocket_pair() -> (WebSocket, WebSocket) {
    let (listener, url) = listen().await;
    let accept =
        async { WebSocket::accept(listener.accept().await.unwrap().0, LIMIT, |_| Ok(())).await };
    let (client, server) = tokio::join!(WebSocket::connect(&url, None, LIMIT), accept);
    (client.unwrap(), server.unwrap().0)
}

macro_rules! carrier {
    ($name:ident, $pair:expr) => {
        mod $name {
            use super::*;

            #[tokio::test]
            async fn frames_arrive_in_order_and_before_the_close_reason() {
                let (left, right) = $pair;
                let ((mut sink, _source), (_sink, mut source)) = (left.split(), right.split());
                let frame = |number: usize| Bytes::from(number.to_string().repeat(number % 900));
                let write = async {
                    for number in 0..3000 {
                        let framing = [Framing::Text, Framing::Binary][number % 2];
                        sink.send(frame(number), framing).await.unwrap();
                    }
                    sink.close("done").await.unwrap();
                };
                let read = async {
                    for number in 0..3000 {
                        assert_eq!(source.receive().await, Ok(frame(number)));
                    }
                    assert_eq!(source.receive().await, Err(TransportError::Closed("done".into())));
                };
                tokio::join!(write, read);
            }

            #[tokio::test]
            async fn a_frame_over_the_limit_is_refused() {
                let (left, right) = $pair;
                let ((mut sink, _source), (_sink, mut source)) = (left.split(), right.split());
                let write = async {
                    for bytes in [LIMIT, LIMIT + 1] {
                        sink.send(vec![0; bytes].into(), Framing::Binary).await.unwrap();
                    }
                    sink.flush().await.unwrap();
                };
                let read = async {
                    assert_eq!(source.receive().await.unwrap().len(), LIMIT);
                    let refusal = TransportError::TooLarge { bytes: LIMIT + 1, limit: LIMIT };
                    assert_eq!(source.receive().await, Err(refusal));
                };
                tokio::join!(write, read);
            }

            #[tokio::test]
            async fn a_vanished_peer_is_an_error() {
                let (left, right) = $pair;
                drop(left);
                assert!(right.split().1.receive().await.is_err());
            }
        }
    };
}

carrier!(in_memory, memory::pair_with_limit(LIMIT));
carrier!(websocket, websocket_pair().await);

#[tokio::test]
async fn a_long_close_reason_is_cut_between_characters() {
    let (left, right) = websocket_pair().await;
    let (mut sink, _source) = left.split();
    sink.close(&"é".repeat(100)).await.unwrap();
    assert_eq!(right.split().1.receive().await, Err(TransportError::Closed("é".repeat(61))));
}

#[tokio::test]
async fn the_server_sees_the_token_and_can_refuse_the_upgrade() {
    let (listener, url) = listen().await;
    let accept = async {
        WebSocket::accept(listener.accept().await.unwrap().0, LIMIT, |upgrade| {
            assert_eq!(upgrade.header("authorization"), Some(&b"Bearer secret"[..]));
            Err::<(), _>("no".to_owned())
        })
        .await
    };
    let (client, server) = tokio::join!(WebSocket::connect(&url, Some("secret"), LIMIT), accept);
    assert!(client.unwrap_err().to_string().contains("403"));
    assert!(server.is_err());
}

#[test]
fn only_websocket_addresses_parse() {
    for good in ["ws://localhost", "ws://127.0.0.1:7420/path", "ws://[::1]:7420"] {
        assert!(good.parse::<Url>().is_ok(), "{good}");
    }
    for bad in ["", "127.0.0.1:7420", "http://localhost", "ws://", "ws://localhost:99999"] {
        assert!(matches!(bad.parse::<Url>(), Err(TransportError::BadAddress { .. })), "{bad}");
    }
}
