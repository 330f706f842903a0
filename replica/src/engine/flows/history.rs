//! Asking the hub of a room's past. Nothing here waits for a hub that is out of reach, but for the reply to a change.

use syncline_wire::RoomName;
use syncline_wire::native::{Finding, Inquiry, Question, Reply};

use super::ask::{ask, ask_while};
use crate::Replica;
use crate::engine::error::CallError;
use crate::engine::shared::Shared;

pub(in crate::engine) fn offline(replica: &Replica) -> Option<CallError> {
    replica.unreachable().map(|cause| CallError::Offline(cause.to_owned()))
}

/// For a step of an export or an import too.
pub(in crate::engine) async fn ask_now(
    shared: &Shared,
    question: Question,
) -> Result<Reply, CallError> {
    let only_reads = match &question {
        Question::History { inquiry, .. } => inquiry.request_id().is_none(),
        other => matches!(other, Question::GetBlob { .. }),
    };
    if only_reads {
        ask_while(shared, question, offline).await
    } else {
        ask(shared, question).await
    }
}

pub(in crate::engine) async fn inquire(
    shared: &Shared,
    room: &RoomName,
    inquiry: Inquiry,
) -> Result<Reply, CallError> {
    let query = if let Inquiry::Activity(query) = &inquiry { Some(query.clone()) } else { None };
    let reply =
        ask_now(shared, Question::History { room: room.clone(), inquiry: Box::new(inquiry) }).await;
    let Some(query) = query else { return reply };
    match reply {
        Ok(Reply::Found(finding)) => {
            if let Finding::Activity(page) = &*finding {
                shared.input(|state| {
                    (!state.life.is_closing)
                        .then(|| state.replica.keep_activity(room, &query, page))
                });
            }
            Ok(Reply::Found(finding))
        }
        Err(error @ (CallError::NoHub | CallError::Offline(_))) => {
            let cause = if let CallError::Offline(cause) = error {
                cause
            } else {
                "there is no hub".into()
            };
            let kept = shared.lock().replica.kept_activity(room, &query);
            let page = kept.ok_or_else(|| {
                CallError::Offline(format!("{cause}, and this page has not been fetched before"))
            })?;
            Ok(Reply::Found(Box::new(Finding::Activity(page))))
        }
        other => other,
    }
}
