//! The writes that are in force, by key.
//!
//! Operations apply in causal order, so one counter for each peer says which have been seen. A
//! write that is seen and not in force was superseded, which is why there are no tombstones.

use std::borrow::Borrow;
use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use super::parts::{Op, Piece};
use super::writes::Writes;
use crate::id::Id;
use crate::recording::Recording;
use crate::{ApplyError, EditError, Element, PeerId};

#[derive(Clone, Debug)]
pub(super) struct Store<K, V> {
    pub peer: PeerId,
    /// Counts this peer's operations alone, so that nobody else can exhaust it.
    pub clock: u64,
    pub latest: BTreeMap<PeerId, u64>,
    /// For a peer and another whose writes it has superseded, the counter at which it last did.
    pub superseded: BTreeMap<(PeerId, PeerId), u64>,
    pub keys: HashMap<K, Writes<V>>,
    pub recording: Recording<Piece<K, V>>,
}

impl<K: Element + Eq + Hash, V: Element> Store<K, V> {
    pub fn new(peer: PeerId) -> Self {
        Self {
            peer,
            clock: 0,
            latest: BTreeMap::new(),
            superseded: BTreeMap::new(),
            keys: HashMap::new(),
            recording: Recording::default(),
        }
    }

    pub fn latest(&self, peer: PeerId) -> u64 {
        self.latest.get(&peer).copied().unwrap_or(0)
    }

    pub fn writes<Q: Eq + Hash + ?Sized>(
        &self,
        key: &Q,
    ) -> impl Iterator<Item = (Id, &V)> + use<'_, Q, K, V>
    where
        K: Borrow<Q>,
    {
        self.keys.get(key).into_iter().flat_map(Writes::iter)
    }

    /// Supersedes every write to `key`. Returns whether there was one.
    pub fn write(&mut self, key: K, value: Option<V>) -> Result<bool, EditError> {
        self.clock = self.clock.checked_add(1).ok_or(EditError::ClockExhausted)?;
        let id = Id::new(self.clock, self.peer);
        let previous = self.latest.insert(self.peer, self.clock).unwrap_or(0);
        let mut entry = occupy(&mut self.keys, key);
        let old = std::mem::take(entry.get_mut());
        self.superseded.extend(old.iter().map(|(ended, _)| ((id.peer, ended.peer), id.counter)));
        self.recording.note(|| {
            let supersedes = old.iter().map(|(ended, _)| ended).collect();
            Piece::Op(Op {
                id,
                previous,
                key: entry.key().clone(),
                supersedes,
                value: value.clone(),
            })
        });
        match value {
            Some(value) => entry.get_mut().insert(id, value),
            None => drop(entry.remove()),
        }
        Ok(!old.is_empty())
    }

    pub fn has_passed(&self, pieces: &[Piece<K, V>]) -> bool {
        pieces
            .iter()
            .any(|it| matches!(it, Piece::Op(op) if op.id.counter <= self.latest(op.id.peer)))
    }

    pub fn check(&self, pieces: &[Piece<K, V>]) -> Result<(), ApplyError> {
        let mut reached = BTreeMap::new();
        for piece in pieces {
            let latest = |peer| reached.get(&peer).copied().unwrap_or_else(|| self.latest(peer));
            let require = |Id { counter, peer }| {
                if counter <= latest(peer) {
                    Ok(())
                } else {
                    Err(ApplyError::MissingBase { peer, counter })
                }
            };
            match piece {
                Piece::Op(op) if op.id.counter <= latest(op.id.peer) => {}
                Piece::Op(op) if op.previous < latest(op.id.peer) => {
                    return Err(ApplyError::Forked { peer: op.id.peer, counter: op.previous });
                }
                Piece::Op(op) => {
                    require(Id::new(op.previous, op.id.peer))?;
                    op.supersedes.iter().copied().try_for_each(require)?;
                    reached.insert(op.id.peer, op.id.counter);
                }
                Piece::CatchUp(shares) => {
                    shares.iter().try_for_each(|share| require(Id::new(share.base, share.peer)))?;
                    shares.iter().flat_map(|share| &share.needs).copied().try_for_each(require)?;
                    let news: Vec<_> = shares
                        .iter()
                        .map(|share| (share.peer, share.latest.max(latest(share.peer))))
                        .collect();
                    reached.extend(news);
                }
            }
        }
        Ok(())
    }

    pub fn apply(&mut self, pieces: &[Piece<K, V>]) -> Result<(), ApplyError> {
        self.check(pieces)?;
        for piece in pieces {
            match piece {
                Piece::Op(op) if op.id.counter <= self.latest(op.id.peer) => {}
                Piece::Op(op) => self.integrate(op),
                Piece::CatchUp(shares) => self.catch_up(shares),
            }
        }
        Ok(())
    }

    fn integrate(&mut self, op: &Op<K, V>) {
        self.see(op.id);
        let mut entry = occupy(&mut self.keys, op.key.clone());
        for ended in &op.supersedes {
            entry.get_mut().remove(*ended);
            self.superseded.insert((op.id.peer, ended.peer), op.id.counter);
        }
        match &op.value {
            Some(value) => entry.get_mut().insert(op.id, value.clone()),
            None if entry.get().is_empty() => drop(entry.remove()),
            None => {}
        }
    }

    /// `id` must be new.
    pub fn see(&mut self, id: Id) {
        self.latest.insert(id.peer, id.counter);
        if id.peer == self.peer {
            self.clock = self.clock.max(id.counter);
        }
    }
}

fn occupy<K: Eq + Hash, V>(
    keys: &mut HashMap<K, Writes<V>>,
    key: K,
) -> std::collections::hash_map::OccupiedEntry<'_, K, Writes<V>> {
    match keys.entry(key) {
        Entry::Occupied(present) => present,
        absent => absent.insert_entry(Writes::default()),
    }
}
