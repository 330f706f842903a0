//! Listing a hub's admissions, and changing them.

use syncline_wire::Epoch;
use syncline_wire::native::{Admission, Invitation, Operation, Question, Reply};

use super::ask::ask;
use crate::engine::error::CallError;
use crate::engine::shared::Shared;

/// The admissions that a client has requested or may decide.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdmissionList {
    /// Oldest first.
    pub admissions: Vec<Admission>,
    /// What reopening needs, while a restore has the hub closed to admissions.
    pub closed: Option<Epoch>,
}

pub(in crate::engine) async fn list(shared: &Shared) -> Result<AdmissionList, CallError> {
    let (mut list, mut after) = (AdmissionList::default(), None);
    loop {
        let Reply::Admissions { admissions, next, closed } =
            ask(shared, Question::Admissions { after: after.clone() }).await?
        else {
            return Err(CallError::BadReply);
        };
        list.admissions.extend(admissions);
        list.closed = closed;
        if next <= after {
            list.admissions.sort_by_key(|admission| admission.requested_at);
            return Ok(list);
        }
        after = next;
    }
}

pub(in crate::engine) async fn invitations(shared: &Shared) -> Result<Vec<Invitation>, CallError> {
    let (mut all, mut after) = (Vec::new(), None);
    loop {
        let Reply::Invitations { invitations, next } =
            ask(shared, Question::Invitations { after: after.clone() }).await?
        else {
            return Err(CallError::BadReply);
        };
        all.extend(invitations);
        if next <= after {
            all.sort_by_key(|invitation| invitation.created_at);
            return Ok(all);
        }
        after = next;
    }
}

/// Without an operation, it looks up the one with that id.
pub(in crate::engine) async fn operate(
    shared: &Shared,
    request_id: &str,
    operation: Option<Operation>,
) -> Result<Reply, CallError> {
    let request_id = request_id.parse().map_err(CallError::RequestId)?;
    let question = match operation {
        Some(operation) => Question::Operate { request_id, operation },
        None => Question::LookUp { request_id },
    };
    ask(shared, question).await
}
