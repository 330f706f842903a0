//! Where cells have moved to, so that edits which were made before a move follow it.
//!
//! The moves from each key are kept as the result of an idempotency key, under a principal that no token names. So
//! they are stored, shared between hubs, counted against the quota and forgotten as those are.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use syncline_wire::native::{Condition, Digest, Json, Once, Op, Prefixes, Save, Target, Verdict};
use syncline_wire::{Epoch, Key};

use super::Room;
use crate::Principal;
use crate::cell::CellSource;
use crate::ids::key_of;
use crate::store::{KeyedVerdict, StorageError};

static MOVES: LazyLock<Principal> = LazyLock::new(|| Principal::new("\u{1}moves"));

/// How many moves are kept from one key, and how many one edit follows.
const MOST_MOVES: usize = 64;

#[derive(Serialize, Deserialize)]
struct Move {
    /// Of the cell that has moved.
    generation: Epoch,
    to: Key,
    /// When it did, which is its generation there.
    at: Epoch,
}

fn once_of(key: &Key) -> Once {
    Once { key: key_of(key.as_str()), body: Digest::default(), replay_only: false }
}

/// What an erasure leaves of a recorded result: nothing, unless that has moves to other keys.
pub(super) fn without_moves_to(prefix: &str, principal: &Principal, result: Json) -> Option<Json> {
    let mut moves: Vec<Move> = (*principal == *MOVES).then(|| result.to().ok())??;
    moves.retain(|it| !it.to.as_str().starts_with(prefix));
    Json::new(&moves).ok().filter(|_| !moves.is_empty())
}

impl Room {
    /// Oldest first.
    fn moves_from(&self, key: &Key) -> Vec<Move> {
        match self.keyed.replay(&MOVES, &once_of(key)) {
            Some(Verdict::Satisfied { result: Some(moves), .. }) => moves.to().unwrap_or_default(),
            _ => Vec::new(),
        }
    }

    /// Notes the moves of a save that is about to be applied.
    pub(super) fn note_moves(&mut self, conditions: &[Condition], at: Epoch, decided_at: u64) {
        for condition in conditions {
            let Condition::Move { key, to, .. } = condition else { continue };
            let Some(cell) = self.judge.confirmed.get(key.as_str()) else { continue };
            let mut moves = self.moves_from(key);
            moves.push(Move { generation: cell.generation, to: to.clone(), at });
            let result = Json::new(&moves[moves.len().saturating_sub(MOST_MOVES)..]).ok();
            let verdict = Verdict::Satisfied { epoch: at, result };
            self.keyed.record(KeyedVerdict {
                principal: MOVES.clone(),
                once: once_of(key),
                verdict,
                decided_at,
            });
        }
    }

    /// Whether a cell of this generation is the one that a target names.
    pub(super) fn is_named(
        &mut self,
        target: Target,
        generation: Epoch,
    ) -> Result<bool, StorageError> {
        Ok(match target {
            Target::Any => true,
            Target::Generation(named) => named == generation,
            // A cell from before the horizon is older than any save that is not.
            Target::SameAs(_) if generation <= self.log.horizon().epoch => true,
            Target::SameAs(earlier) => {
                self.log.epoch_of(earlier)?.is_some_and(|epoch| generation <= epoch)
            }
        })
    }

    /// Where the cell that a target names is now, if it has moved and is still there.
    fn whereabouts(
        &mut self,
        key: &Key,
        target: Target,
        source: &CellSource<'_>,
    ) -> Result<Option<(Key, Target)>, StorageError> {
        let mut place = (key.clone(), target);
        for hops in 0..MOST_MOVES {
            self.judge.confirmed.load([place.0.as_str()], source)?;
            let generation = self.judge.confirmed.get(place.0.as_str()).map(|cell| cell.generation);
            if generation.map_or(Ok(false), |generation| self.is_named(place.1, generation))? {
                return Ok((hops > 0).then_some(place));
            }
            let mut moves = self.moves_from(&place.0);
            place = loop {
                let Some(Move { generation, to, at }) = moves.pop() else { return Ok(None) };
                if self.is_named(place.1, generation)? {
                    break (to, Target::Generation(at));
                }
            };
        }
        Ok(None)
    }

    /// A save with the keys that its cells now have, if any of them has moved. To its author, a cell that has moved
    /// out of the `writable` keys is deleted.
    pub(super) fn follow_moves(
        &mut self,
        save: &Save,
        writable: &Prefixes,
        source: &CellSource<'_>,
    ) -> Result<Option<Save>, StorageError> {
        let mut followed = None::<Save>;
        let is_targeted = |target| target != Target::Any && self.keyed.bytes() > 0;
        let changes = save.changes.iter().enumerate();
        let changes = changes.filter(|(_, it)| {
            is_targeted(it.target) && !it.recreate && !matches!(it.op, Op::Put(_))
        });
        for (at, change) in Vec::from_iter(changes) {
            if let Some(place) = self.whereabouts(&change.key, change.target, source)?
                && writable.covers(place.0.as_str())
            {
                let change = &mut followed.get_or_insert_with(|| save.clone()).changes[at];
                (change.key, change.target) = place;
            }
        }
        for (at, condition) in save.conditions.iter().enumerate() {
            if let Condition::Move {
                key,
                target: target @ (Target::Generation(_) | Target::SameAs(_)),
                to,
            } = condition
                && let Some((key, target)) = self.whereabouts(key, *target, source)?
                && writable.covers(key.as_str())
            {
                followed.get_or_insert_with(|| save.clone()).conditions[at] =
                    Condition::Move { key, target, to: to.clone() };
            }
        }
        Ok(followed)
    }
}
