//! Additions to a counter, in the form that travels.

use smallvec::SmallVec;

use super::Share;
use crate::encoding::{Format, ensure};
use crate::{DecodeError, Delta, PeerId};

/// Additions to a [`Counter`](crate::Counter). Any number of them in a row take the room of one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CounterDelta {
    pub(super) updates: SmallVec<[Update; 1]>,
}

/// The author's additions after operation `previous`, given as the share that they lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Update {
    pub author: PeerId,
    pub previous: u64,
    pub share: Share,
}

impl Delta for CounterDelta {
    fn encode(&self) -> Vec<u8> {
        let mut writer = Format::COUNTER_DELTA.writer();
        writer.count(self.updates.len());
        for update in &self.updates {
            writer.peer(update.author);
            update.share.write(&mut writer);
            writer.number(update.share.last() - update.previous);
        }
        writer.into_vec()
    }

    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut reader = Format::COUNTER_DELTA.reader(bytes)?;
        let mut updates = SmallVec::new();
        for _ in 0..reader.count()? {
            let author = reader.peer()?;
            let share = Share::read(&mut reader)?;
            let ticks = reader.number()?;
            ensure((1..=share.last()).contains(&ticks), "a counter is out of range")?;
            updates.push(Update { author, previous: share.last() - ticks, share });
        }
        reader.finish()?;
        Ok(Self { updates })
    }

    fn is_empty(&self) -> bool {
        self.updates.is_empty()
    }

    fn append(&mut self, later: Self) {
        for update in later.updates {
            match self.updates.last_mut() {
                Some(tail)
                    if (tail.author, tail.share.last()) == (update.author, update.previous) =>
                {
                    tail.share = update.share;
                }
                _ => self.updates.push(update),
            }
        }
    }

    fn is_by(&self, peer: PeerId) -> bool {
        self.updates.iter().all(|update| update.author == peer)
    }
}
