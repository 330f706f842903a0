//! What receipts say of each request.

use std::collections::{HashMap, HashSet};

use syncline_wire::plain::{Id, Receipt};

/// What taking in a receipt, an event or a command did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Folded {
    /// It was new, and counts.
    Recorded,
    /// It had come before.
    Duplicate,
    /// It belongs to another generation of the authority.
    Stale,
    /// Nothing is known of its request.
    Unknown,
    /// Its request had already ended.
    TooLate,
}

/// Why a projection refused something.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProjectionError {
    /// A request was said to be both applied and rejected. No winner is picked.
    #[error("request {0:?} has terminal receipts that disagree")]
    Conflict(Id),
    /// A projection's status, flag and receipt differ on whether a command has ended.
    #[error("the state of command {0:?} contradicts itself")]
    Inconsistent(Id),
    /// It holds as much as its limits allow.
    #[error("too much is tracked; forget the requests that have ended")]
    Full,
}

/// How much a projection remembers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProjectionLimits {
    /// The most requests. Default: 65,536.
    pub requests: usize,
    /// The most receipts, and the most events, for one request. A terminal receipt is always
    /// taken. Default: 4,096.
    pub reports_per_request: usize,
}

impl Default for ProjectionLimits {
    fn default() -> Self {
        Self { requests: 1 << 16, reports_per_request: 4096 }
    }
}

/// Folds receipts, in any order and however often repeated, into the last word on each request.
#[derive(Debug, Default)]
pub struct ReceiptProjection {
    requests: HashMap<Id, Request>,
    limits: ProjectionLimits,
}

#[derive(Debug)]
struct Request {
    generation: u64,
    seen: HashSet<Id>,
    furthest: Option<Receipt>,
    has_conflict: bool,
}

impl ReceiptProjection {
    /// An empty projection.
    pub fn new(limits: ProjectionLimits) -> Self {
        Self { requests: HashMap::new(), limits }
    }

    /// Starts to follow a request under a generation of its authority. Another generation than
    /// before starts it afresh.
    pub fn track(&mut self, request: Id, generation: u64) -> Result<(), ProjectionError> {
        match self.requests.get(&request) {
            Some(known) if known.generation == generation => return Ok(()),
            None if self.requests.len() >= self.limits.requests => {
                return Err(ProjectionError::Full);
            }
            _ => {}
        }
        self.requests.insert(
            request,
            Request { generation, seen: HashSet::new(), furthest: None, has_conflict: false },
        );
        Ok(())
    }

    /// Stops following a request.
    pub fn forget(&mut self, request: &str) {
        self.requests.remove(request);
    }

    /// Takes in a receipt.
    pub fn fold(&mut self, receipt: &Receipt) -> Result<Folded, ProjectionError> {
        let Some(request) = self.requests.get_mut(&receipt.causation_id) else {
            return Ok(Folded::Unknown);
        };
        if receipt.generation != request.generation {
            return Ok(Folded::Stale);
        }
        if request.seen.contains(&receipt.receipt_id) {
            return Ok(Folded::Duplicate);
        }
        let (outcome, furthest) =
            (receipt.outcome, request.furthest.as_ref().map(|known| known.outcome));
        if let Some(ended) = furthest.filter(|furthest| furthest.is_terminal()) {
            if outcome.is_terminal() && outcome != ended {
                request.has_conflict = true;
                return Err(ProjectionError::Conflict(receipt.causation_id.clone()));
            }
            return Ok(Folded::TooLate);
        }
        if !outcome.is_terminal() && request.seen.len() >= self.limits.reports_per_request {
            return Err(ProjectionError::Full);
        }
        request.seen.insert(receipt.receipt_id.clone());
        if Some(outcome) > furthest {
            request.furthest = Some(receipt.clone());
        }
        Ok(Folded::Recorded)
    }

    /// The receipt that ended a request, if one has. After a conflict, this stays an error.
    pub fn terminal(&self, request: &str) -> Result<Option<&Receipt>, ProjectionError> {
        match self.requests.get_key_value(request) {
            Some((id, known)) if known.has_conflict => Err(ProjectionError::Conflict(id.clone())),
            _ => Ok(self.furthest(request).filter(|receipt| receipt.outcome.is_terminal())),
        }
    }

    /// The first receipt with the furthest outcome so far, terminal or not.
    pub fn furthest(&self, request: &str) -> Option<&Receipt> {
        self.requests.get(request)?.furthest.as_ref()
    }
}
