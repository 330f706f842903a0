//! Waiting for the hub's reply to a question.

use syncline_replica::AskId;
use syncline_wire::native::{Question, Reply};

use super::Client;
use super::shared::Shared;
use crate::Error;

/// Stops the asking when nobody waits any more.
struct Asking<'a>(&'a Shared, AskId);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let mut state = self.0.lock();
        state.replica.drop_question(self.1);
        state.audience.replies.remove(&self.1);
    }
}

impl Client {
    pub(super) async fn ask(&self, question: Question) -> Result<Reply, Error> {
        self.require_hub()?;
        self.shared().ask(question).await
    }
}

impl Shared {
    pub(super) async fn ask(&self, question: Question) -> Result<Reply, Error> {
        let asking = Asking(self, self.update(|replica| replica.ask(question)));
        let reply = self.wait(|state| match state.audience.replies.remove(&asking.1) {
            Some(Reply::Refused(reason)) => Some(Err(Error::Refused(reason))),
            Some(reply) => Some(Ok(reply)),
            None if state.is_closing => Some(Err(Error::Closed)),
            None => Error::pause_of(&state.replica).map(Err),
        });
        reply.await
    }
}
