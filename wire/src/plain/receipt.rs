//! Proof of what became of a request. An acknowledgement only proves delivery.

use serde::{Deserialize, Serialize};

use super::Id;

/// A batch of receipts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CausalReceipts {
    /// The receipts.
    pub receipts: Vec<Receipt>,
}

/// One observer's word on one request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Receipt {
    /// Names it, so that a repeat changes nothing.
    pub receipt_id: Id,
    /// The request.
    pub causation_id: Id,
    /// Who says so.
    pub observer: String,
    /// The term of the authority under which it was given.
    pub generation: u64,
    /// How far the request has got.
    pub outcome: ReceiptOutcome,
    /// Why it was rejected.
    pub reason: Option<String>,
    /// A hash of what the observer saw.
    pub payload_hash: Option<String>,
}

/// How far a request has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReceiptOutcome {
    /// It was seen.
    Observed,
    /// It was let in.
    Accepted,
    /// It has had its effect.
    Applied,
    /// It will have none.
    Rejected,
}

impl ReceiptOutcome {
    /// Whether this is the last word.
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Applied | Self::Rejected)
    }
}
