//! The ids of a save that is sent again with another body.
//!
//! A hub decides each id once, so a rebased save needs a new one. It must be the same in every copy of the
//! replica, or each would have the work done. So it is the old id in a later round, which the upper half of the
//! sequence number counts. Taking it also makes the hub skip what is left of the writer's earlier rounds.

use syncline_wire::native::SaveId;

const ROUND: u64 = 1 << 32;

/// No save has this bit, so whatever builds on an id with it is never applied.
const PREDICTED: u64 = ROUND / 2;

/// A writer makes no more saves than this.
pub(crate) const MOST_SAVES: u64 = PREDICTED - 1;

pub(crate) trait Rounds: Sized {
    fn round(self) -> u64;

    /// The id in its first round.
    fn original(self) -> Self;

    fn later_by(self, rounds: u64) -> Self;

    /// What an edit builds on if it follows this call's prediction.
    fn predicted(self) -> Self;
}

impl Rounds for SaveId {
    fn round(self) -> u64 {
        self.sequence / ROUND
    }

    fn original(self) -> Self {
        Self { sequence: self.sequence % PREDICTED, ..self }
    }

    fn later_by(self, rounds: u64) -> Self {
        Self { sequence: self.sequence.saturating_add(rounds.saturating_mul(ROUND)), ..self }
    }

    fn predicted(self) -> Self {
        Self { sequence: self.sequence | PREDICTED, ..self }
    }
}
