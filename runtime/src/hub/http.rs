//! A connection's HTTP requests, up to one for a WebSocket.

mod files;
mod pages;
mod patient;
mod upgrade;

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use syncline_transport::websocket::WebSocket;
use syncline_transport::{AnyTransport, Socket, TransportError};
use tokio::time::sleep;

pub(super) use self::files::Files;
use self::patient::Patient;
use super::link::GRACE;
use super::purpose::{Purpose, Role};
use super::shared::{Peer, Shared};
use super::{api, origin};

/// The most that a request's line and headers may take. A token takes up to half.
const HEAD_BYTES: usize = 32 << 10;

pub(super) type Body = UnsyncBoxBody<Bytes, io::Error>;
pub(super) type Response = hyper::Response<Body>;

pub(super) async fn serve(
    shared: &Arc<Shared>,
    socket: Socket,
) -> Result<Option<(AnyTransport, Peer)>, TransportError> {
    let upgrade = Mutex::new(None);
    let service = service_fn(|mut request: Request<Incoming>| {
        let (upgraded, upgrade) = (hyper::upgrade::on(&mut request), &upgrade);
        async move {
            let (response, purpose) = route(shared, request).await;
            *upgrade.lock() = purpose.map(|purpose| (upgraded, purpose));
            Ok::<_, Infallible>(response)
        }
    });
    let failed = |error: hyper::Error| TransportError::Failed(error.to_string());
    let connection = http1::Builder::new()
        .max_buf_size(HEAD_BYTES)
        .timer(TokioTimer::new())
        .header_read_timeout(shared.timing.handshake)
        .serve_connection(TokioIo::new(Patient::new(socket, shared.timing.silence)), service);
    tokio::select! {
        served = connection.with_upgrades() => served.map_err(failed)?,
        () = async { shared.until_draining().await; sleep(GRACE).await } => return Ok(None),
    }
    let Some((upgraded, purpose)) = upgrade.into_inner() else { return Ok(None) };
    let parts = upgraded.await.map_err(failed)?.downcast::<TokioIo<Patient>>();
    let parts = parts.expect("it is the stream that was served");
    let socket = parts.io.into_inner().socket;
    let socket = WebSocket::upgraded(socket, &parts.read_buf, shared.limits.frame_bytes);
    let socket = match purpose.role {
        Role::Native => socket.await,
        // These have no heartbeat of their own.
        _ => socket.await.pinging(shared.timing.heartbeat),
    };
    Ok(Some((AnyTransport::new(socket), shared.peer(purpose))))
}

async fn route(shared: &Arc<Shared>, request: Request<Incoming>) -> (Response, Option<Purpose>) {
    let welcome = match shared.authenticator {
        Some(_) => Ok(()),
        None => origin::check(request.headers(), &shared.web.sites),
    };
    // An offer of anything else, such as h2c, may be passed over (RFC 9110, section 7.8).
    let is_upgrade = items(request.headers(), header::UPGRADE)
        .any(|name| name.eq_ignore_ascii_case("websocket"));
    let response = match welcome {
        _ if !is_upgrade && request.uri().path().starts_with("/v1/") => {
            api::serve(shared, request, welcome).await
        }
        Err(reason) => pages::text(StatusCode::FORBIDDEN, reason),
        Ok(()) if is_upgrade => match upgrade::accept(shared, &request) {
            Ok((response, purpose)) => return (response.map(whole), Some(purpose)),
            Err(error) => pages::text(StatusCode::BAD_REQUEST, error),
        },
        Ok(()) => pages::serve(shared, request).await,
    };
    (response, None)
}

pub(super) fn whole(content: impl Into<Bytes>) -> Body {
    Full::new(content.into()).map_err(|never| match never {}).boxed_unsync()
}

/// A response that nothing is to keep, or to take for another kind.
pub(super) fn respond(status: StatusCode, kind: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    with(response, headers)
}

/// Sets headers that the hub has made itself.
pub(super) fn with<V: AsRef<str>>(
    mut response: Response,
    headers: impl IntoIterator<Item = (HeaderName, V)>,
) -> Response {
    for (name, value) in headers {
        response
            .headers_mut()
            .insert(name, HeaderValue::from_str(value.as_ref()).expect("it is plain text"));
    }
    response
}

pub(super) fn text(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

/// The items of a header that is a list.
fn items(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lines = headers.get_all(name).into_iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).map(str::trim)
}
