//! Requests to the few web addresses that a hub is given.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::{Method, Request, Response, Uri};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use syncline_transport::tls::ClientTls;
use syncline_transport::{Dialer, Url};

/// The longest answer that is read.
const BODY_BYTES: usize = 1 << 20;

type Failure = Box<dyn std::error::Error + Send + Sync>;

/// An `http` or `https` URL. It is reached as a hub would be, so through the same proxies. Redirects are not followed.
pub(crate) struct Endpoint {
    address: Url,
    target: Uri,
    /// `Host`, and the URL's password.
    headers: HeaderMap,
    origin: String,
    dialer: Dialer,
    idle: Mutex<Vec<SendRequest<Full<Bytes>>>>,
}

/// It does not quote the text, which may hold a secret.
#[derive(Debug, thiserror::Error)]
#[error("expected a URL that starts with https:// or http://")]
pub(crate) struct BadUrl;

impl FromStr for Endpoint {
    type Err = BadUrl;

    fn from_str(text: &str) -> Result<Self, BadUrl> {
        let uri: Uri = text.parse().map_err(|_| BadUrl)?;
        let scheme =
            uri.scheme_str().filter(|scheme| ["http", "https"].contains(scheme)).ok_or(BadUrl)?;
        let authority = uri.authority().ok_or(BadUrl)?.as_str();
        let (user, host) =
            authority.rsplit_once('@').map_or((None, authority), |(user, host)| (Some(user), host));
        let basic = user.map(|user| {
            format!("Basic {}", STANDARD.encode(Vec::from_iter(percent_decode_str(user))))
        });
        let mut headers = HeaderMap::new();
        for (name, value) in [
            (header::HOST, Some(host)),
            (header::USER_AGENT, Some("syncline")),
            (header::AUTHORIZATION, basic.as_deref()),
        ] {
            headers.extend(
                value
                    .map(HeaderValue::from_str)
                    .transpose()
                    .map_err(|_| BadUrl)?
                    .map(|value| (name, value)),
            );
        }
        let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
        Ok(Self {
            address: format!("{}://{host}", scheme.replace("http", "ws"))
                .parse()
                .map_err(|_| BadUrl)?,
            target: format!("{}{query}", uri.path()).parse().map_err(|_| BadUrl)?,
            headers,
            origin: format!("{scheme}://{host}"),
            dialer: Dialer::default(),
            idle: Mutex::default(),
        })
    }
}

impl Endpoint {
    pub(crate) fn trust(&mut self, tls: ClientTls) {
        self.dialer.tls = tls;
    }

    /// Whether anyone on the way to it could read or change what is sent.
    pub(crate) async fn is_exposed(&self) -> bool {
        !self.address.is_secure()
            && !self
                .address
                .resolve()
                .await
                .is_ok_and(|all| all.iter().all(|at| at.ip().is_loopback()))
    }

    /// The request may arrive twice. The answer has no body if that is too long or cut short.
    pub(crate) async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Option<Bytes>>, Failure> {
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, self.target.clone(), headers);
        request.headers_mut().extend(self.headers.clone());
        let idle = self.idle.lock().pop();
        // The server may have closed that one meanwhile.
        if let Some(connection) = idle
            && let Ok(response) = self.send_over(connection, request.clone()).await
        {
            return Ok(response);
        }
        let (connection, traffic) =
            http1::handshake(TokioIo::new(self.dialer.socket(&self.address).await?)).await?;
        tokio::spawn(traffic);
        self.send_over(connection, request).await
    }

    async fn send_over(
        &self,
        mut connection: SendRequest<Full<Bytes>>,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Option<Bytes>>, Failure> {
        connection.ready().await?;
        let (head, body) = connection.send_request(request).await?.into_parts();
        let body = Limited::new(body, BODY_BYTES).collect().await.ok().map(|body| body.to_bytes());
        self.idle.lock().extend(body.is_some().then_some(connection));
        Ok(Response::from_parts(head, body))
    }
}

/// Only its origin, since the rest may hold a secret.
impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.origin)
    }
}
