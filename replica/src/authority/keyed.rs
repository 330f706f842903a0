//! The first answer to each idempotency key, which every later save with that key gets again.

use std::collections::{HashMap, VecDeque};
use std::mem;

use syncline_wire::IdempotencyKey;
use syncline_wire::native::{Digest, Once, Reason, ReasonCode, Verdict};

use super::Principal;
use crate::limits::verdict_size;
use crate::store::{HubCommit, KeyedVerdict};

#[derive(Debug, Default)]
pub(super) struct Keyed {
    answers: HashMap<Scoped, (Digest, Verdict)>,
    /// When each was given, oldest first.
    ages: VecDeque<(u64, Scoped)>,
    bytes: usize,
    unstored: Vec<KeyedVerdict>,
    forgotten: Vec<Scoped>,
}

type Scoped = (Principal, IdempotencyKey);

impl Keyed {
    pub(super) fn from_stored(mut stored: Vec<KeyedVerdict>) -> Self {
        stored.sort_by_key(|answer| answer.decided_at);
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

    fn index(&mut self, KeyedVerdict { principal, once, verdict, decided_at }: KeyedVerdict) {
        self.bytes += once.key.as_str().len() + verdict_size(&verdict);
        self.ages.push_back((decided_at, (principal.clone(), once.key.clone())));
        self.answers.insert((principal, once.key), (once.body, verdict));
    }

    pub(super) fn forget_before(&mut self, time: u64) {
        while let Some((_, scoped)) = self.ages.pop_front_if(|(decided_at, _)| *decided_at < time)
            && let Some((_, verdict)) = self.answers.remove(&scoped)
        {
            self.bytes -= scoped.1.as_str().len() + verdict_size(&verdict);
            self.forgotten.push(scoped);
        }
    }

    pub(super) fn take_unstored(&mut self, commit: &mut HubCommit) {
        (commit.forgotten_keys, commit.keyed) =
            (mem::take(&mut self.forgotten), mem::take(&mut self.unstored));
    }
}
