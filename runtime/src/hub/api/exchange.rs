//! Reading one request: its parameters, its token and its body.

use std::collections::HashMap;
use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{self, AsHeaderName};
use hyper::{Request, StatusCode};
use percent_encoding::percent_decode_str;
use syncline_wire::IdempotencyKey;
use syncline_wire::native::{Reason, ReasonCode, TokenFault};
use tokio::time::timeout;

use super::Problem;
use crate::hub::direct::Direct;
use crate::hub::http::{bearer, text};
use crate::hub::purpose::{Purpose, Role};
use crate::hub::shared::Shared;
use crate::random;

pub(super) struct Exchange {
    pub(super) shared: Arc<Shared>,
    request: Request<Incoming>,
    parameters: HashMap<&'static str, String>,
}

impl Exchange {
    pub(super) fn new(
        shared: &Arc<Shared>,
        request: Request<Incoming>,
        known: &[&'static str],
    ) -> Result<Self, Problem> {
        let (query, mut parameters) = (request.uri().query().unwrap_or_default(), HashMap::new());
        percent_decode_str(query)
            .decode_utf8()
            .map_err(|_| Problem::bad("the query is not UTF-8"))?;
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let unknown = || {
                let takes = if known.is_empty() { "none".into() } else { known.join(", ") };
                Problem::bad(format_args!(
                    "unknown parameter {:?}; this route takes {takes}",
                    format!("{name:.24}")
                ))
            };
            let name = known.iter().find(|known| **known == name).ok_or_else(unknown)?;
            if parameters.insert(*name, value.into_owned()).is_some() {
                return Err(Problem::bad(format_args!("the parameter {name} is given twice")));
            }
        }
        Ok(Self { shared: Arc::clone(shared), request, parameters })
    }

    pub(super) fn optional<T: FromStr<Err: Display>>(
        &self,
        name: &str,
    ) -> Result<Option<T>, Problem> {
        let parsed = self.parameters.get(name).map(|value| value.parse()).transpose();
        parsed.map_err(|error| Problem::bad(format_args!("bad {name}: {error}")))
    }

    pub(super) fn required<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, Problem> {
        self.optional(name)?
            .ok_or_else(|| Problem::bad(format_args!("the parameter {name} is missing")))
    }

    /// A parameter that is true by its name alone.
    pub(super) fn flag(&self, name: &str) -> Result<bool, Problem> {
        match self.parameters.get(name).map(|value| value.to_lowercase()).as_deref() {
            None | Some("false" | "0") => Ok(false),
            Some("" | "true" | "1") => Ok(true),
            Some(_) => Err(Problem::bad(format_args!("{name} is true or false"))),
        }
    }

    pub(super) fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        text(self.request.headers(), name)
    }

    /// The header's specification puts it in quotes, and most clients do not.
    pub(super) fn idempotency_key(&self) -> Result<Option<IdempotencyKey>, Problem> {
        let bare = |key: &'_ str| {
            key.strip_prefix('"').and_then(|key| key.strip_suffix('"')).unwrap_or(key).parse()
        };
        let key = self.header("idempotency-key").map(bare).transpose();
        key.map_err(|error| {
            Problem::bad(format_args!("bad Idempotency-Key, which takes ASCII: {error}"))
        })
    }

    /// That key, or else a new one.
    pub(super) fn request_id(&self) -> Result<IdempotencyKey, Problem> {
        self.idempotency_key()?.map_or_else(random::name, Ok).map_err(Problem::unavailable)
    }

    /// Checks its token.
    pub(super) async fn link(&mut self) -> Result<Direct, Problem> {
        let token =
            bearer(self.request.headers()).or(self.parameters.get("token").map(String::as_str));
        let token = token.map(str::parse).transpose().map_err(|_| TokenFault::Invalid)?;
        let peer = self.shared.peer(Purpose { role: Role::Direct, token });
        Ok(Direct::open(&self.shared, peer.credential).await?)
    }

    /// The body's length, if it has been told.
    pub(super) fn length(&self) -> Option<u64> {
        self.request.body().size_hint().exact()
    }

    /// The next part of the body.
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, Problem> {
        if self.header(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "wrong_type",
                "send the body without a Content-Encoding",
            ));
        }
        let stalled =
            |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "stalled", "the body has stopped coming");
        let frame = timeout(self.shared.timing.silence, self.request.body_mut().frame())
            .await
            .map_err(stalled)?;
        let frame = frame
            .transpose()
            .map_err(|error| Problem::bad(format_args!("the body is cut short: {error}")))?;
        Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// Fails if there is a body, whose sender may take it to narrow what is done.
    pub(super) async fn refuse_body(&mut self) -> Result<(), Problem> {
        while let Some(chunk) = self.chunk().await? {
            if !chunk.is_empty() {
                return Err(Problem::bad("this route takes no body, but parameters in its query"));
            }
        }
        Ok(())
    }

    /// The whole body, which must say that it is JSON. A form on a web page cannot say so.
    pub(super) async fn json_text(&mut self) -> Result<String, Problem> {
        let kind = self.header(header::CONTENT_TYPE).and_then(|kind| kind.split(';').next());
        if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
            return Err(Problem::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                "wrong_type",
                "send Content-Type: application/json",
            ));
        }
        let (limit, mut body) = (self.shared.limits.frame_bytes, Vec::new());
        let told = self.length().unwrap_or_default();
        while told.max(body.len() as u64) <= limit as u64 {
            let Some(chunk) = self.chunk().await? else {
                let text =
                    str::from_utf8(&body).map_err(|_| Problem::bad("the body is not UTF-8"))?;
                return Ok(text.trim_start_matches('\u{feff}').to_owned());
            };
            body.extend(chunk);
        }
        Err(Reason::new(
            ReasonCode::TooLarge,
            format!("the body is over the hub's limit of {limit} bytes"),
        )
        .into())
    }
}
