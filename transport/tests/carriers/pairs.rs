//! Both ends of a link on each carrier.

use syncline_transport::framed::Framed;
use syncline_transport::websocket::WebSocket;
use syncline_transport::{AnyTransport, Dialer, Listener, Socket, Url};

use crate::Pair;

pub const LIMIT: usize = 200_000;

pub async fn memory() -> Pair {
    let (left, right) = syncline_transport::memory::pair_with_limit(LIMIT);
    (AnyTransport::new(left), AnyTransport::new(right))
}

/// The server's end comes first.
pub async fn sockets(scheme: &str) -> Pair {
    let folder = tempfile::tempdir().unwrap();
    let place = match scheme.starts_with("unix") {
        true => folder.path().join("socket").display().to_string(),
        false => "localhost:0".to_owned(),
    };
    let listener = Listener::bind(&format!("{scheme}://{place}").parse().unwrap()).await.unwrap();
    let mut dialer = Dialer::default();
    dialer.max_frame_bytes = LIMIT;
    let secure = securing(listener.url(), &mut dialer);
    let accept = async {
        let socket = secure(listener.accept().await.unwrap()).await;
        match listener.url().is_websocket() {
            true => AnyTransport::new(WebSocket::accept(socket, LIMIT).await.unwrap()),
            false => AnyTransport::new(Framed::new(socket, LIMIT).giving_reasons()),
        }
    };
    let (server, client) = tokio::join!(accept, dialer.connect(listener.url()));
    (server, client.unwrap())
}

#[cfg(feature = "tls")]
fn securing(url: &Url, dialer: &mut Dialer) -> impl AsyncFn(Socket) -> Socket + use<> {
    use syncline_transport::tls::{ClientTls, ServerTls};
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (chain, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    dialer.tls = ClientTls::trusting_pem(chain.as_bytes()).unwrap();
    let tls =
        url.is_secure().then(|| ServerTls::from_pem(chain.as_bytes(), key.as_bytes()).unwrap());
    async move |socket| match &tls {
        Some(tls) => tls.accept(socket).await.unwrap(),
        None => socket,
    }
}

#[cfg(not(feature = "tls"))]
fn securing(_: &Url, _: &mut Dialer) -> impl AsyncFn(Socket) -> Socket + use<> {
    async |socket| socket
}

#[cfg(feature = "webrtc")]
pub async fn webrtc() -> Pair {
    use syncline_transport::webrtc::{Config, answer, offer};
    let mut config = Config::default();
    config.max_frame_bytes = LIMIT;
    let (offer, description) = offer(&config).await.unwrap();
    let (mut right, description) = answer(&config, &description).await.unwrap();
    let mut left = offer.answered(&description).unwrap();
    let (left, right) = tokio::try_join!(left.open(), right.open()).unwrap();
    (AnyTransport::new(left), AnyTransport::new(right))
}
