//! The first answer to each idempotency key, which every later save with that key gets again.

use std::collections::HashMap;
use std::mem;

use syncline_wire::IdempotencyKey;
use syncline_wire::native::{Digest, Once, Reason, ReasonCode, Verdict};

use super::Principal;
use crate::limits::verdict_size;
use crate::store::KeyedVerdict;

#[derive(Debug, Default)]
pub(super) struct Keyed {
    answers: HashMap<(Principal, IdempotencyKey), (Digest, Verdict)>,
    bytes: usize,
    unstored: Vec<KeyedVerdict>,
}

impl Keyed {
    pub(super) fn from_stored(stored: Vec<KeyedVerdict>) -> Self {
        let mut keyed = Self::default();
        stored.into_iter().for_each(|answer| keyed.index(answer));
        keyed
    }

    /// What they count for against the room's quota.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The answer to a save whose key has been used before.
    pub(super) fn replay(&self, principal: &Principal, once: &Once) -> Option<Verdict> {
        let (body, verdict) = self.answers.get(&(principal.clone(), once.key.clone()))?;
        Some(match verdict.clone() {
            _ if *body != once.body => Verdict::Returned(Reason::new(
                ReasonCode::ReusedKey,
                format!("the idempotency key {:?} was used for other work", once.key),
            )),
            Verdict::Accepted { epoch, result } => Verdict::Satisfied { epoch, result },
            other => other,
        })
    }

    pub(super) fn record(&mut self, answer: KeyedVerdict) {
        self.unstored.push(answer.clone());
        self.index(answer);
    }

    fn index(&mut self, KeyedVerdict { principal, once, verdict }: KeyedVerdict) {
        self.bytes += once.key.as_str().len() + verdict_size(&verdict);
        self.answers.insert((principal, once.key), (once.body, verdict));
    }

    pub(super) fn take_unstored(&mut self) -> Vec<KeyedVerdict> {
        mem::take(&mut self.unstored)
    }
}
