//! Accepting WebSocket links, from this machine only.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use syncline_replica::PlainTerms;
use syncline_transport::websocket::{Upgrade, WebSocket};
use tokio::net::{TcpListener, lookup_host};
use tokio::time::{sleep, timeout};

use super::link;
use super::shared::{Peer, Shared};
use crate::Error;

/// Accepting fails when file descriptors run out. Retrying at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(super) async fn bind(address: &str) -> Result<(TcpListener, SocketAddr), Error> {
    let failed = |cause| Error::Listen { address: address.to_owned(), cause };
    let candidates: Vec<SocketAddr> = lookup_host(address).await.map_err(failed)?.collect();
    if let Some(exposed) = candidates.iter().find(|candidate| !candidate.ip().is_loopback()) {
        return Err(Error::NotLoopback(*exposed));
    }
    let listener = TcpListener::bind(&candidates[..]).await.map_err(failed)?;
    let bound = listener.local_addr().map_err(failed)?;
    Ok((listener, bound))
}

pub(super) async fn run(
    shared: Arc<Shared>,
    listener: TcpListener,
    max_frame_bytes: usize,
    upgrade_timeout: Duration,
) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                tracing::error!(%error, "cannot accept a connection");
                sleep(ACCEPT_PAUSE).await;
                continue;
            }
        };
        let shared = Arc::clone(&shared);
        tokio::spawn(async move {
            match timeout(upgrade_timeout, WebSocket::accept(stream, max_frame_bytes, admit)).await
            {
                Ok(Ok((socket, peer))) => link::serve(shared, socket, peer).await,
                Ok(Err(error)) => tracing::debug!(%error, "refused a connection"),
                Err(_) => tracing::debug!("a connection never asked for a WebSocket"),
            }
        });
    }
}

/// Any web page can make a browser dial loopback. `Origin` gives such a page away, and `Host`
/// gives away one whose own name was made to resolve here.
fn admit(upgrade: Upgrade<'_>) -> Result<Peer, String> {
    let text = |name| upgrade.header(name).map(String::from_utf8_lossy);
    if !text("host").is_some_and(|host| is_loopback(&host)) {
        return Err("this hub answers only to localhost and loopback addresses".into());
    }
    if text("origin")
        .is_some_and(|origin| !origin.split_once("://").is_some_and(|(_, host)| is_loopback(host)))
    {
        return Err("this hub serves only pages from this machine".into());
    }
    let plain =
        upgrade.path().strip_prefix("/plain/").map(|room| plain_terms(room, upgrade.query()));
    Ok(Peer { plain: plain.transpose().map_err(|error| error.to_string())?, ..Peer::default() })
}

/// Reads `/plain/ROOM?codec=msgpack&handshake=false`.
fn plain_terms(room: &str, query: Option<&str>) -> Result<PlainTerms, Box<dyn std::error::Error>> {
    let mut terms = PlainTerms::new(percent_decode_str(room).decode_utf8()?.parse()?);
    for (name, value) in form_urlencoded::parse(query.unwrap_or_default().as_bytes()) {
        match &*name {
            "codec" => terms.codec = value.parse()?,
            "handshake" => {
                terms.has_handshake = value.parse().map_err(|_| "handshake is true or false")?
            }
            unknown => {
                return Err(format!("unknown option {unknown:?}; use codec or handshake").into());
            }
        }
    }
    Ok(terms)
}

fn is_loopback(authority: &str) -> bool {
    let without_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = without_port.map_or(authority, |(host, _)| host).trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::is_loopback;

    #[test]
    fn only_loopback_names_pass() {
        for local in
            ["localhost", "LocalHost:7420", "127.0.0.1:80", "127.8.9.1", "[::1]", "[::1]:7420"]
        {
            assert!(is_loopback(local), "{local}");
        }
        for other in
            ["", "null", "example.com", "localhost.example.com", "127.0.0.1.example.com:80"]
        {
            assert!(!is_loopback(other), "{other}");
        }
    }
}
