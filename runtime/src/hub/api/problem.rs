//! Errors, as RFC 9457 has them.

use std::fmt::Display;

use hyper::StatusCode;
use hyper::header::{self, HeaderName};
use serde::Serialize;
use serde_json::{Value, json};
use syncline_replica::LinkError;
use syncline_wire::native::{Obstacle, Reason, ReasonCode, Refusal, TokenFault};

use super::to_json;
use crate::hub::direct::Setback;
use crate::hub::http::{Response, respond, whole, with};

pub(super) struct Problem {
    status: StatusCode,
    body: Value,
    header: Option<(HeaderName, String)>,
}

impl Problem {
    pub(super) fn new(status: StatusCode, code: impl Serialize, detail: impl Display) -> Self {
        let (title, detail) = (status.canonical_reason(), detail.to_string());
        let body = json!({"type": "about:blank", "title": title, "status": status.as_u16(), "code": code, "detail": detail});
        Self { status, body, header: None }
    }

    pub(super) fn bad(detail: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", detail)
    }

    pub(super) fn unavailable(detail: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
            .with(header::RETRY_AFTER, 1)
    }

    pub(super) fn with(self, name: HeaderName, value: impl Display) -> Self {
        Self { header: Some((name, value.to_string())), ..self }
    }

    pub(super) fn member(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.body[name] = value.into();
        self
    }

    pub(super) fn to_json(&self) -> String {
        to_json(&self.body)
    }

    pub(super) fn into_response(self) -> Response {
        with(
            respond(self.status, "application/problem+json", whole(self.to_json() + "\n")),
            self.header,
        )
    }
}

impl From<Reason> for Problem {
    fn from(Reason { code, detail, .. }: Reason) -> Self {
        let status = match code {
            ReasonCode::Forbidden => StatusCode::FORBIDDEN,
            ReasonCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ReasonCode::NotKept | ReasonCode::Deleted => StatusCode::GONE,
            _ if code.refusal() == Refusal::Conflicted => StatusCode::CONFLICT,
            _ => StatusCode::UNPROCESSABLE_ENTITY,
        };
        Self::new(status, code, detail)
    }
}

impl From<TokenFault> for Problem {
    fn from(fault: TokenFault) -> Self {
        let (code, challenge) = match fault {
            TokenFault::Unchecked => return Self::unavailable(fault),
            TokenFault::Missing => ("token_missing", "Bearer"),
            TokenFault::Expired => ("token_expired", r#"Bearer error="invalid_token""#),
            TokenFault::Revoked => ("token_revoked", r#"Bearer error="invalid_token""#),
            _ => ("token_invalid", r#"Bearer error="invalid_token""#),
        };
        Self::new(StatusCode::UNAUTHORIZED, code, fault).with(header::WWW_AUTHENTICATE, challenge)
    }
}

impl From<Setback> for Problem {
    fn from(setback: Setback) -> Self {
        match setback {
            Setback::Closed(LinkError::Unauthorized(fault)) => fault.into(),
            Setback::Refused(reason) => reason.into(),
            Setback::Paced(wait, detail) => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, "later", detail)
                    .with(header::RETRY_AFTER, wait.as_secs_f64().ceil().max(1.0))
            }
            Setback::Unavailable(why) => match why.cause {
                Obstacle::NotFound | Obstacle::Withdrawn => {
                    Self::new(StatusCode::NOT_FOUND, "not_found", why.detail)
                }
                Obstacle::Full => Reason::new(ReasonCode::RoomFull, why.detail).into(),
                _ => Self::unavailable(why.detail),
            },
            other => Self::unavailable(other),
        }
    }
}
