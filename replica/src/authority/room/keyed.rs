//! The first answer to each idempotency key, which every later save with that key gets again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem;

use syncline_wire::IdempotencyKey;
use syncline_wire::native::{Digest, Json, Once, Reason, ReasonCode, Verdict};

use crate::Principal;
use crate::limits::verdict_size;
use crate::store::{HubCommit, KeyedVerdict};

#[derive(Debug, Default)]
pub(crate) struct Keyed {
    answers: HashMap<Scoped, (Digest, Verdict, u64)>,
    /// When each was given.
    ages: BTreeSet<(u64, Scoped)>,
    bytes: usize,
    unstored: BTreeMap<Scoped, KeyedVerdict>,
    forgotten: BTreeSet<Scoped>,
}

type Scoped = (Principal, IdempotencyKey);

impl Keyed {
    pub(crate) fn from_stored(stored: Vec<KeyedVerdict>) -> Self {
        let mut keyed = Self::default();
        keyed.follow(Vec::new(), stored);
        keyed
    }

    /// Takes on what has been stored.
    pub(crate) fn follow(&mut self, forgotten: Vec<Scoped>, stored: Vec<KeyedVerdict>) {
        // Another hub may have used a key again that this one has yet to forget on disk.
        for scoped in forgotten {
            self.unindex(&scoped);
            self.forgotten.remove(&scoped);
        }
        stored.into_iter().for_each(|answer| self.index(answer));
    }

    /// What they count for against the room's quota.
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// The answer to a save whose key has been used before.
    pub(crate) fn replay(&self, principal: &Principal, once: &Once) -> Option<Verdict> {
        let (body, verdict, _) = self.answers.get(&(principal.clone(), once.key.clone()))?;
        Some(match verdict.clone() {
            _ if *body != once.body => Verdict::Returned(Reason::new(
                ReasonCode::ReusedKey,
                format!("the idempotency key {:?} was used for other work", once.key),
            )),
            Verdict::Accepted { epoch, result } => Verdict::Satisfied { epoch, result },
            other => other,
        })
    }

    pub(crate) fn find(&self, principal: &Principal, key: &IdempotencyKey) -> Option<&Verdict> {
        self.answers.get(&(principal.clone(), key.clone())).map(|(_, verdict, _)| verdict)
    }

    pub(crate) fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }

    pub(crate) fn record(&mut self, answer: KeyedVerdict) {
        self.unstored.insert((answer.principal.clone(), answer.once.key.clone()), answer.clone());
        self.index(answer);
    }

    fn index(&mut self, KeyedVerdict { principal, once, verdict, decided_at }: KeyedVerdict) {
        self.unindex(&(principal.clone(), once.key.clone()));
        self.bytes += once.key.as_str().len() + verdict_size(&verdict);
        self.ages.insert((decided_at, (principal.clone(), once.key.clone())));
        self.answers.insert((principal, once.key), (once.body, verdict, decided_at));
    }

    fn unindex(&mut self, scoped: &Scoped) {
        if let Some((_, verdict, decided_at)) = self.answers.remove(scoped) {
            self.bytes -= scoped.1.as_str().len() + verdict_size(&verdict);
            self.ages.remove(&(decided_at, scoped.clone()));
        }
    }

    /// Keeps each answer, without its reason's words, and with what is to be left of its result.
    pub(crate) fn forget_details(&mut self, rest_of: impl Fn(&Principal, Json) -> Option<Json>) {
        for ((principal, key), (body, full, decided_at)) in Vec::from_iter(self.answers.clone()) {
            let mut verdict = full.clone();
            match &mut verdict {
                Verdict::Accepted { result, .. } | Verdict::Satisfied { result, .. } => {
                    *result = result.take().and_then(|result| rest_of(&principal, result))
                }
                Verdict::Returned(reason) => reason.detail.clear(),
            }
            if verdict != full {
                self.record(KeyedVerdict {
                    principal,
                    once: Once { key, body, replay_only: false },
                    verdict,
                    decided_at,
                });
            }
        }
    }

    pub(crate) fn forget_before(&mut self, time: u64) {
        while self.ages.first().is_some_and(|(decided_at, _)| *decided_at < time)
            && let Some((_, scoped)) = self.ages.pop_first()
        {
            self.unindex(&scoped);
            self.forgotten.insert(scoped);
        }
    }

    pub(crate) fn take_unstored(&mut self, commit: &mut HubCommit) {
        commit.forgotten_keys.extend(mem::take(&mut self.forgotten));
        commit.keyed = mem::take(&mut self.unstored).into_values().collect();
    }
}
