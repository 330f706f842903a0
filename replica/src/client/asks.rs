//! The questions that a replica has for its hub. Each is asked until it is answered or dropped.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use syncline_wire::native::{Envelope, Question, Reply};

use crate::Timing;
use crate::limits::FOREVER;

/// Names a question to a [`Replica`](super::Replica).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AskId(u64);

#[derive(Debug, Default)]
pub(super) struct Asks {
    open: BTreeMap<AskId, Ask>,
    made: u64,
}

#[derive(Debug)]
struct Ask {
    question: Question,
    /// `None` if it is to be sent now.
    again_at: Option<Instant>,
    /// Why the hub has put it off.
    deferred: Option<String>,
}

impl Asks {
    pub(super) fn add(&mut self, question: Question) -> AskId {
        self.made += 1;
        self.open.insert(AskId(self.made), Ask { question, again_at: None, deferred: None });
        AskId(self.made)
    }

    pub(super) fn remove(&mut self, id: AskId) {
        self.open.remove(&id);
    }

    pub(super) fn deferred(&self) -> Option<&str> {
        self.open.values().find_map(|ask| ask.deferred.as_deref())
    }

    pub(super) fn poll_frame(
        &mut self,
        timing: &Timing,
        now: Instant,
    ) -> Option<(AskId, Envelope)> {
        let (id, ask) = self.open.iter_mut().find(|(_, ask)| ask.again_at.is_none())?;
        ask.again_at = Some(now + timing.request);
        Some((*id, Envelope::Ask { nonce: id.0, question: Box::new(ask.question.clone()) }))
    }

    /// Returns the reply if it is the last word on an open question.
    pub(super) fn take(
        &mut self,
        nonce: u64,
        reply: Reply,
        timing: &Timing,
        now: Instant,
    ) -> Option<(AskId, Reply)> {
        let Reply::Later { wait_micros, detail } = reply else {
            return self.open.remove(&AskId(nonce)).map(|_| (AskId(nonce), reply));
        };
        let ask = self.open.get_mut(&AskId(nonce))?;
        let wait = Duration::from_micros(wait_micros).max(timing.first_retry).min(FOREVER);
        (ask.again_at, ask.deferred) = (Some(now + wait), Some(super::room::printable(&detail)));
        None
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.open.values().filter_map(|ask| ask.again_at).min()
    }

    pub(super) fn handle_timeout(&mut self, now: Instant) {
        self.open.values_mut().for_each(|ask| _ = ask.again_at.take_if(|at| *at <= now));
    }

    pub(super) fn disconnected(&mut self) {
        self.open.values_mut().for_each(|ask| (ask.again_at, ask.deferred) = (None, None));
    }
}
