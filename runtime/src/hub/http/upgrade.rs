//! A request for a WebSocket.

use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use hyper::{Request, Response};
use percent_encoding::percent_decode_str;
use syncline_transport::websocket::WebSocket;
use syncline_wire::native::Token;

use super::{bearer, items};
use crate::hub::purpose::{Purpose, Role};
use crate::hub::shared::Shared;

/// The subprotocol that the hub picks, so that it need not repeat a token.
const PROTOCOL: &str = "syncline";
/// A subprotocol that goes on with a percent-encoded token.
const TOKEN_PROTOCOL: &str = "syncline.token.";

pub(super) fn accept(
    shared: &Shared,
    request: &Request<Incoming>,
) -> Result<(Response<String>, Purpose), Box<dyn std::error::Error>> {
    let after = |prefix| {
        request.uri().path().strip_prefix(prefix).map(|rest| percent_decode_str(rest).decode_utf8())
    };
    let mut purpose =
        Purpose::read(after("/plain/").transpose()?.as_deref(), request.uri().query())?;
    if let Some(session) = after("/session/").transpose()? {
        shared.web.signaling.as_ref().ok_or("this hub does no signaling")?;
        purpose.role = Role::Signaling(session.parse()?);
    }
    if let Some(token) = bearer(request.headers()) {
        purpose.token = Some(token.parse()?);
    }
    purpose.token = token_protocol(request)?.or(purpose.token);
    let mut response = WebSocket::response(request)?;
    if items(request.headers(), header::SEC_WEBSOCKET_PROTOCOL).any(|name| name == PROTOCOL) {
        response
            .headers_mut()
            .insert(header::SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(PROTOCOL));
    }
    Ok((response, purpose))
}

/// A browser can set no header on a WebSocket but its subprotocols, and proxies log queries.
fn token_protocol(
    request: &Request<Incoming>,
) -> Result<Option<Token>, Box<dyn std::error::Error>> {
    let offered = || items(request.headers(), header::SEC_WEBSOCKET_PROTOCOL);
    let Some(token) = offered().find_map(|name| name.strip_prefix(TOKEN_PROTOCOL)) else {
        return Ok(None);
    };
    if !offered().any(|name| name == PROTOCOL) {
        return Err(format!("offer the subprotocol {PROTOCOL} beside the token").into());
    }
    Ok(Some(percent_decode_str(token).decode_utf8()?.parse()?))
}
