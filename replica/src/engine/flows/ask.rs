//! Waiting for the hub's reply to a question.

use syncline_wire::native::{Question, Reply};

use crate::engine::error::CallError;
use crate::engine::shared::Shared;
use crate::engine::state::Topic;
use crate::{AskId, Replica};

/// Stops the asking when nobody waits any more.
struct Asking<'a>(&'a Shared, AskId);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.replica.drop_question(self.1);
        state.listeners.replies.remove(&self.1);
    }
}

pub(super) async fn ask(shared: &Shared, question: Question) -> Result<Reply, CallError> {
    ask_while(shared, question, |_| None).await
}

/// The same, until `obstacle` finds one.
pub(super) async fn ask_while(
    shared: &Shared,
    question: Question,
    obstacle: impl Fn(&Replica) -> Option<CallError>,
) -> Result<Reply, CallError> {
    shared.require_hub()?;
    let asking = Asking(shared, shared.input(|state| state.replica.ask(question)));
    let reply =
        shared.wait(Topic::Replica, |state| match state.listeners.replies.remove(&asking.1) {
            Some(Reply::Refused(reason)) => Some(Err(CallError::Refused(reason))),
            Some(reply) => Some(Ok(reply)),
            None => state
                .life
                .require_open()
                .err()
                .or_else(|| CallError::pause_of(&state.replica))
                .or_else(|| obstacle(&state.replica))
                .map(Err),
        });
    reply.await
}
