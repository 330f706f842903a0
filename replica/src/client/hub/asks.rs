//! The questions that a replica has for its hub. Each is asked until it is answered or dropped.

use std::collections::BTreeMap;
use std::time::Duration;

use syncline_wire::RoomName;
use syncline_wire::native::{Question, Reply};
use web_time::Instant;

use crate::client::room::{Upload, printable};
use crate::limits::FOREVER;
use crate::{AskId, Timing};

#[derive(Debug, Default)]
pub(crate) struct Asks {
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
    /// Set if this waits for the reply, and not the app.
    upload: Option<Upload>,
}

impl Asks {
    pub(crate) fn add(&mut self, question: Question, upload: Option<Upload>) -> AskId {
        self.made += 1;
        self.open
            .insert(AskId(self.made), Ask { question, again_at: None, deferred: None, upload });
        AskId(self.made)
    }

    pub(crate) fn remove(&mut self, id: AskId) {
        self.open.remove(&id);
    }

    pub(crate) fn deferred(&self) -> Option<&str> {
        self.open.values().find_map(|ask| ask.deferred.as_deref())
    }

    pub(crate) fn poll(&mut self, timing: &Timing, now: Instant) -> Option<(AskId, Question)> {
        let (id, ask) = self.open.iter_mut().find(|(_, ask)| ask.again_at.is_none())?;
        ask.again_at = Some(now + timing.request);
        Some((*id, ask.question.clone()))
    }

    /// The room whose blob a question moves.
    pub(crate) fn room(&self, nonce: u64) -> Option<&RoomName> {
        match &self.open.get(&AskId(nonce))?.question {
            Question::PutBlob { room, chunk, .. } if !chunk.is_empty() => Some(room),
            Question::GetBlob { room, .. } => Some(room),
            _ => None,
        }
    }

    /// The link is slow, not lossy: what is awaited may be behind what has just come.
    pub(crate) fn extend_deadlines(&mut self, timing: &Timing, now: Instant) {
        let awaited = self.open.values_mut().filter(|ask| ask.deferred.is_none());
        awaited.flat_map(|ask| &mut ask.again_at).for_each(|at| *at = now + timing.request);
    }

    /// Returns the reply if it is the last word on an open question.
    pub(crate) fn take(
        &mut self,
        nonce: u64,
        reply: Reply,
        timing: &Timing,
        now: Instant,
    ) -> Option<(AskId, Reply, Option<Upload>)> {
        let Reply::Later { wait_micros, detail } = reply else {
            self.extend_deadlines(timing, now);
            return self.open.remove(&AskId(nonce)).map(|ask| (AskId(nonce), reply, ask.upload));
        };
        let ask = self.open.get_mut(&AskId(nonce))?;
        let wait = Duration::from_micros(wait_micros).max(timing.first_retry / 10).min(FOREVER);
        (ask.again_at, ask.deferred) = (Some(now + wait), Some(printable(&detail)));
        None
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.open.values().filter_map(|ask| ask.again_at).min()
    }

    pub(crate) fn handle_timeout(&mut self, now: Instant) {
        self.open.values_mut().for_each(|ask| _ = ask.again_at.take_if(|at| *at <= now));
    }

    pub(crate) fn disconnected(&mut self) {
        self.open.values_mut().for_each(|ask| (ask.again_at, ask.deferred) = (None, None));
    }
}
