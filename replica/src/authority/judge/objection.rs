//! Why a save is not applied.

use std::time::Duration;

use syncline_wire::native::{Reason, ReasonCode};

use crate::store::StorageError;

#[derive(Debug)]
pub(crate) enum Objection {
    /// The save is at fault, and goes back to its author.
    Returned(Reason),
    /// It is too soon, or writes are held. The save and those behind it get no answer yet.
    Deferred { wait: Option<Duration>, detail: String },
    /// The store has not lately said that it has a blob that the save names.
    NeedsBlobs,
    /// The room has no space even to record an answer.
    Full,
    /// The room is at fault, so the save gets no answer.
    Damaged(StorageError),
}

impl From<StorageError> for Objection {
    fn from(error: StorageError) -> Self {
        Self::Damaged(error)
    }
}

pub(crate) fn returned(code: ReasonCode, detail: impl Into<String>) -> Objection {
    Objection::Returned(Reason::new(code, detail))
}

impl Objection {
    /// Takes out a rule's words, which may quote cells that the save's author may not read.
    pub(crate) fn without_detail(mut self) -> Self {
        if let Self::Returned(Reason { detail, .. }) | Self::Deferred { detail, .. } = &mut self {
            *detail =
                "a rule has objected, after reading a cell that the save's author may not read"
                    .into();
        }
        self
    }
}
