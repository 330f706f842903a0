//! How a validator or a mutator says no.

use syncline_wire::native::{JsonError, ReasonCode};
use web_time::SystemTime;

use crate::EditError;
use crate::authority::judge::{Objection, returned};

/// A longer reason is cut, so that a frame of outcomes stays small.
const MAX_DETAIL_BYTES: usize = 1024;

/// Why a hook will not take a save. `?` turns a failed edit or conversion into a rejection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Denial {
    kind: Kind,
    detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Return(ReasonCode),
    Defer(SystemTime),
}

impl Denial {
    /// Hands the save back as rejected: it is wrong.
    pub fn reject(reason: impl Into<String>) -> Self {
        Self::new(ReasonCode::Denied, reason)
    }

    /// Hands the save back as conflicted: the room has changed, or another has won.
    pub fn conflict(reason: impl Into<String>) -> Self {
        Self::new(ReasonCode::Contested, reason)
    }

    /// Hands the save back as rejected, with the code `hook_failed`: the rule itself is at fault.
    pub fn fault(reason: impl Into<String>) -> Self {
        Self::new(ReasonCode::HookFailed, reason)
    }

    /// Decides nothing. The author's queue in this room waits, and is sent again at a time on the
    /// hub's clock.
    pub fn defer(until: SystemTime, reason: impl Into<String>) -> Self {
        Self { kind: Kind::Defer(until), detail: reason.into() }
    }

    pub(crate) fn new(code: ReasonCode, detail: impl Into<String>) -> Self {
        Self { kind: Kind::Return(code), detail: detail.into() }
    }

    pub(crate) fn into_objection(self, now: SystemTime) -> Objection {
        let detail = self.detail[..self.detail.floor_char_boundary(MAX_DETAIL_BYTES)].to_owned();
        match self.kind {
            Kind::Return(code) => returned(code, detail),
            Kind::Defer(until) => {
                let wait = Some(until.duration_since(now).unwrap_or_default());
                Objection::Deferred { wait, detail }
            }
        }
    }
}

impl From<EditError> for Denial {
    fn from(error: EditError) -> Self {
        Self::reject(error.to_string())
    }
}

impl From<JsonError> for Denial {
    fn from(error: JsonError) -> Self {
        Self::reject(error.to_string())
    }
}
