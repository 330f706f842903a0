//! The one HTTP request of a connection: for a WebSocket, or for a page.

use std::convert::Infallible;
use std::net::IpAddr;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use syncline_transport::websocket::WebSocket;
use syncline_transport::{AnyTransport, Socket, TransportError};

use super::listener::{Purpose, Role};
use super::shared::{Peer, Shared};

/// The most that a request's line and headers may take. A token takes up to half.
const HEAD_BYTES: usize = 32 << 10;

const TEXT: &str = "text/plain; charset=utf-8";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(super) async fn serve(
    shared: &Arc<Shared>,
    socket: Socket,
) -> Result<Option<(AnyTransport, Peer)>, TransportError> {
    let upgrade = Mutex::new(None);
    let service = service_fn(|mut request: Request<Incoming>| {
        let (response, purpose) = route(shared, &request);
        *upgrade.lock() = purpose.map(|purpose| (hyper::upgrade::on(&mut request), purpose));
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let failed = |error: hyper::Error| TransportError::Failed(error.to_string());
    let connection = http1::Builder::new()
        .max_buf_size(HEAD_BYTES)
        .serve_connection(TokioIo::new(socket), service);
    connection.with_upgrades().await.map_err(failed)?;
    let Some((upgraded, purpose)) = upgrade.into_inner() else { return Ok(None) };
    let parts = upgraded.await.map_err(failed)?.downcast::<TokioIo<Socket>>();
    let parts = parts.expect("it is the stream that was served");
    let socket =
        WebSocket::upgraded(parts.io.into_inner(), &parts.read_buf, shared.limits.frame_bytes);
    Ok(Some((AnyTransport::new(socket.await), shared.peer(purpose))))
}

fn route(shared: &Shared, request: &Request<Incoming>) -> (Response<String>, Option<Purpose>) {
    if let (None, Err(reason)) = (&shared.authenticator, check_local(request)) {
        return (page(StatusCode::FORBIDDEN, TEXT, reason), None);
    }
    if request.headers().contains_key(header::UPGRADE) {
        return match upgrade(shared, request) {
            Ok((response, purpose)) => (response, Some(purpose)),
            Err(error) => (page(StatusCode::BAD_REQUEST, TEXT, error), None),
        };
    }
    let response = match request.uri().path() {
        _ if !matches!(*request.method(), Method::GET | Method::HEAD) => {
            page(StatusCode::METHOD_NOT_ALLOWED, TEXT, "only GET and HEAD are served\n")
        }
        "/" => {
            page(StatusCode::OK, "text/html; charset=utf-8", include_str!("inspector/index.html"))
        }
        "/inspector.css" => {
            page(StatusCode::OK, "text/css", include_str!("inspector/inspector.css"))
        }
        "/inspector.js" => {
            page(StatusCode::OK, "text/javascript", include_str!("inspector/inspector.js"))
        }
        "/healthz" => match shared.ailment() {
            None => page(StatusCode::OK, TEXT, "ok\n"),
            Some(ailment) => page(StatusCode::SERVICE_UNAVAILABLE, TEXT, format!("{ailment}\n")),
        },
        "/metrics" => {
            let counts = shared.with(|authority| authority.counts());
            page(StatusCode::OK, OPEN_METRICS, shared.metrics.render(counts))
        }
        _ => page(StatusCode::NOT_FOUND, TEXT, "not found\n"),
    };
    (response, None)
}

fn page(status: StatusCode, kind: &'static str, body: impl ToString) -> Response<String> {
    let mut response = Response::new(body.to_string());
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONNECTION, "close"),
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
        ),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn text(request: &Request<Incoming>, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

fn upgrade(
    shared: &Shared,
    request: &Request<Incoming>,
) -> Result<(Response<String>, Purpose), Box<dyn std::error::Error>> {
    let after = |prefix| {
        request.uri().path().strip_prefix(prefix).map(|rest| percent_decode_str(rest).decode_utf8())
    };
    let mut purpose =
        Purpose::read(after("/plain/").transpose()?.as_deref(), request.uri().query())?;
    if let Some(session) = after("/session/").transpose()? {
        shared.signaling.as_ref().ok_or("this hub does no signaling")?;
        purpose.role = Role::Signaling(session.parse()?);
    }
    let credential = text(request, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    if let Some((_, token)) = credential.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
    {
        purpose.token = Some(token.parse()?);
    }
    Ok((WebSocket::response(request)?, purpose))
}

/// Any web page can make a browser dial loopback. `Origin` gives such a page away, and `Host`
/// gives away one whose own name was made to resolve here.
fn check_local(request: &Request<Incoming>) -> Result<(), &'static str> {
    if !text(request, header::HOST).is_some_and(is_loopback) {
        return Err("this hub answers only to localhost and loopback addresses");
    }
    let is_local =
        |origin: &str| origin.split_once("://").is_some_and(|(_, host)| is_loopback(host));
    match text(request, header::ORIGIN).is_none_or(is_local) {
        true => Ok(()),
        false => Err("this hub serves only pages from this machine"),
    }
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
