//! Which room's accepted saves to deliver next: at least once, in order within a room, and with backoff.
//!
//! The cursors are the cells of one of the hub's own rooms, each under its room's name. So they are stored, backed up and
//! shared among hubs as any cell is.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem;

use syncline_reliable_sync::Backoff;
use syncline_wire::native::{Json, Value};
use syncline_wire::{Epoch, Key, RoomName};
use web_time::Instant;

use crate::authority::{CellPage, SaveRange, is_reserved};
use crate::{Edit, Position, Timing};

/// After this many failures in a row, a room shares the pace of all such rooms.
const FREE_RETRIES: u32 = 3;

/// So many retries may be under way at once, so that rooms that hang leave room for the others.
const RETRY_LANES: usize = 4;

/// One consumer's progress through all of a hub's rooms. A room has one delivery under way at a time.
#[derive(Debug)]
pub struct Dispatch {
    cursors: BTreeMap<RoomName, Position>,
    unstored: BTreeSet<RoomName>,
    /// The rooms that may have saves to deliver.
    behind: BTreeMap<RoomName, Lag>,
    /// Those of them that wait for their turn, that wait to be tried again, that keep failing, and that are being tried again.
    turns: VecDeque<RoomName>,
    retries: BTreeSet<(Instant, RoomName)>,
    stubborn: BTreeSet<(Instant, RoomName)>,
    retrying: BTreeSet<RoomName>,
    /// Paces those that keep failing together, so that a dead consumer is not tried for each.
    pace: Backoff,
    paused_until: Option<Instant>,
    timing: Timing,
    seed: u64,
}

#[derive(Debug)]
struct Lag {
    since: Instant,
    /// Whether it may have had more saves since it was last read.
    has_news: bool,
    failures: u32,
    /// After a failure: how long to wait, and where that delivery ended, so that the next is the same.
    failure: Option<(Backoff, Option<Epoch>)>,
}

impl Dispatch {
    /// It starts every room at its beginning. `seed` is for the jitter.
    pub fn new(timing: &Timing, seed: u64) -> Self {
        let (cursors, unstored, behind, turns, retries, stubborn, retrying, paused_until) =
            Default::default();
        let pace = Backoff::new(timing.first_retry, timing.longest_retry, seed);
        Self {
            cursors,
            unstored,
            behind,
            turns,
            retries,
            stubborn,
            retrying,
            pace,
            paused_until,
            timing: timing.clone(),
            seed,
        }
    }

    /// Takes a page of the stored cursors.
    pub fn load(&mut self, page: &CellPage) {
        let cursors = page
            .cells
            .iter()
            .filter_map(|(key, value, _)| Some((key.as_str().parse().ok()?, value.to().ok()?)));
        self.cursors.extend(cursors);
    }

    /// A room may have accepted saves.
    pub fn hint(&mut self, room: &RoomName, now: Instant) {
        if let Some(lag) = self.behind.get_mut(room) {
            lag.has_news = true;
        } else if !is_reserved(room) {
            self.behind.insert(
                room.clone(),
                Lag { since: now, has_news: true, failures: 0, failure: None },
            );
            self.turns.push_back(room.clone());
        }
    }

    /// The store has a room at this epoch. Tell it of all at the start, and in time of those that other hubs write.
    pub fn survey(&mut self, room: &RoomName, epoch: Epoch, now: Instant) {
        if self.cursors.get(room).copied().unwrap_or_default().epoch() != epoch {
            self.hint(room, now);
        }
    }

    /// The next saves to read and deliver. Answer with [`delivered`](Self::delivered) or [`failed`](Self::failed).
    pub fn poll(&mut self, now: Instant) -> Option<(RoomName, SaveRange)> {
        let room = match self.deadline().is_some_and(|at| at <= now) {
            true => {
                let (_, room) = if self.retries.first().is_some_and(|(at, _)| *at <= now) {
                    self.retries.pop_first()?
                } else {
                    self.paused_until = self.paused_until.map(|_| now + self.pace.delay());
                    self.stubborn.pop_first()?
                };
                self.retrying.insert(room.clone());
                room
            }
            false => self.turns.pop_front()?,
        };
        let lag = self.behind.get_mut(&room)?;
        lag.has_news = false;
        let after = Some(self.cursors.get(&room).copied().unwrap_or_default());
        let through = lag.failure.as_ref().and_then(|(_, through)| *through);
        Some((room, SaveRange { after, through, prefix: String::new() }))
    }

    /// When a retry is due.
    pub fn deadline(&self) -> Option<Instant> {
        let paced = self.stubborn.first().map(|(at, _)| self.paused_until.unwrap_or(*at).max(*at));
        let first = self.retries.first().map(|(at, _)| *at).into_iter().chain(paced).min();
        first.filter(|_| self.retrying.len() < RETRY_LANES)
    }

    /// The consumer has all up to `cursor`, of a room that was then at `epoch`.
    pub fn delivered(&mut self, room: &RoomName, cursor: Position, epoch: Epoch, now: Instant) {
        self.retrying.remove(room);
        if self.cursors.get(room).copied().unwrap_or_default() != cursor {
            self.cursors.insert(room.clone(), cursor);
            self.unstored.insert(room.clone());
            self.pace.succeeded();
            self.paused_until = None;
        }
        if self.behind.remove(room).is_some_and(|lag| lag.has_news || cursor.epoch() < epoch) {
            self.hint(room, now);
        }
    }

    /// It has not taken the saves through an epoch, or they could not be read.
    pub fn failed(&mut self, room: &RoomName, through: Option<Epoch>, now: Instant) {
        self.retrying.remove(room);
        let Some(lag) = self.behind.get_mut(room) else { return };
        lag.failures = lag.failures.saturating_add(1);
        self.seed = self.seed.wrapping_add(1);
        let fresh =
            || (Backoff::new(self.timing.first_retry, self.timing.longest_retry, self.seed), None);
        let (wait, end) = lag.failure.get_or_insert_with(fresh);
        let waiting =
            if lag.failures > FREE_RETRIES { &mut self.stubborn } else { &mut self.retries };
        waiting.insert((now + wait.delay(), room.clone()));
        wait.failed();
        *end = through.or(*end);
        self.paused_until.get_or_insert(now);
        self.pace.failed();
    }

    /// How many rooms are behind, and since when one of them has got no further.
    pub fn backlog(&self) -> (usize, Option<Instant>) {
        (self.behind.len(), self.behind.values().map(|lag| lag.since).min())
    }

    /// Whether a cursor has moved since it was last taken.
    pub fn has_unstored(&self) -> bool {
        !self.unstored.is_empty()
    }

    /// The edits that store up to `most` of those. Until they are on disk, a crash repeats deliveries.
    pub fn take_unstored(&mut self, most: usize) -> Vec<Edit> {
        let mut rooms = mem::take(&mut self.unstored).into_iter();
        let put = |room: RoomName| {
            let value = Value::Json(Json::new(self.cursors.get(&room)?).ok()?);
            Some(Edit::Put { key: Key::new(room.as_str()).ok()?, value, expect: None })
        };
        let edits = rooms.by_ref().take(most).filter_map(put).collect();
        self.unstored = rooms.collect();
        edits
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rooms_that_keep_failing_hold_up_no_other() {
        let (timing, mut now) = (Timing::default(), Instant::now());
        let (mut dispatch, name) = (Dispatch::new(&timing, 1), |it: &str| it.parse().unwrap());
        (0..20).for_each(|number| dispatch.hint(&name(&format!("bad{number}")), now));
        for _ in 0..200 {
            while let Some((room, _)) = dispatch.poll(now) {
                dispatch.failed(&room, None, now);
            }
            now = dispatch.deadline().unwrap();
        }
        let (hanging, good) = (dispatch.poll(now).unwrap().0, name("good"));
        dispatch.hint(&good, now);
        for wait in [timing.first_retry, timing.first_retry * 2] {
            assert_eq!(dispatch.poll(now).unwrap().0, good);
            dispatch.failed(&good, None, now);
            now += wait * 2;
        }
        dispatch.failed(&hanging, None, now);

        let later = std::iter::from_fn(|| {
            now += timing.longest_retry * 2;
            dispatch.poll(now)
        });
        assert_eq!(later.count(), RETRY_LANES);
    }
}
