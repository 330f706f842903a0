//! A child's place among its siblings.
//!
//! A rank names no other node, so a child can be placed before its neighbours have arrived.

use crate::encoding::{Part, Reader, Writer, ensure};
use crate::id::Id;
use crate::{DecodeError, PeerId};

/// The room left between neighbours that are added in a row.
const STEP: i64 = 1 << 16;

/// Levels, compared in order. The last holds the id that made the rank, so no two are equal, and
/// its digit is above the least, so there is always room before it.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Rank(Vec<Level>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Level {
    digit: i64,
    peer: PeerId,
    counter: u64,
}

impl Rank {
    /// A rank after `low`, which may be empty, and before `high`.
    pub fn between(low: &Self, high: Option<&Self>, id: Id) -> Self {
        let level = |digit| Level { digit, peer: id.peer, counter: id.counter };
        let (mut levels, mut high) = (Vec::new(), high);
        loop {
            let (below, above) =
                (low.0.get(levels.len()), high.and_then(|high| high.0.get(levels.len())));
            let digit = match (below.map(|level| level.digit), above.map(|level| level.digit)) {
                (None, None) => Some(0),
                (Some(below), None) => below.checked_add(STEP),
                (None, Some(above)) => above.checked_sub(STEP).filter(|digit| *digit > i64::MIN),
                (Some(below), Some(above)) => {
                    Some(below.midpoint(above)).filter(|middle| below < *middle && *middle < above)
                }
            };
            if let Some(digit) = digit {
                levels.push(level(digit));
                return Self(levels);
            }
            let shared = below.copied().unwrap_or_else(|| {
                *above.filter(|above| above.digit == i64::MIN).unwrap_or(&level(i64::MIN))
            });
            high = high.filter(|_| above == Some(&shared));
            levels.push(shared);
        }
    }

    /// The same place, as made by other operations.
    pub fn renamed(&self, rename: impl Fn(Id) -> Id) -> Self {
        let renamed = |level: &Level| {
            let Id { counter, peer } = rename(Id::new(level.counter, level.peer));
            Level { digit: level.digit, peer, counter }
        };
        Self(self.0.iter().map(renamed).collect())
    }

    pub fn is_made_by(&self, id: Id) -> bool {
        self.0
            .last()
            .is_some_and(|last| last.digit > i64::MIN && Id::new(last.counter, last.peer) == id)
    }
}

impl Part for Rank {
    fn write(&self, writer: &mut Writer) {
        writer.count(self.0.len());
        for level in &self.0 {
            writer.near(0, level.digit.cast_unsigned());
            Id::new(level.counter, level.peer).write(writer);
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let count = reader.count()?;
        ensure(count > 0, "a rank is empty")?;
        let mut level = || {
            let (digit, Id { counter, peer }) = (reader.near(0)?.cast_signed(), Id::read(reader)?);
            Ok(Level { digit, peer, counter })
        };
        (0..count).map(|_| level()).collect::<Result<_, _>>().map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn there_is_room_between_any_two_ranks_and_rows_stay_short() {
        let id = |counter| Id::new(counter, PeerId::new(counter % 3));
        let extreme = |digit, counter| Rank(vec![Level { digit, peer: id(counter).peer, counter }]);
        let mut ranks =
            vec![extreme(i64::MIN + 1, 1), extreme(0, 3), extreme(0, 2), extreme(i64::MAX, 4)];
        for counter in 5..600 {
            let at = (counter as usize * 7919) % (ranks.len() + 1) * usize::from(counter % 5 > 0);
            let low = at.checked_sub(1).map_or(Rank::default(), |before| ranks[before].clone());
            ranks.insert(at, Rank::between(&low, ranks.get(at), id(counter)));
            assert!(
                ranks[at].is_made_by(id(counter)) && ranks.is_sorted_by(|one, next| one < next)
            );
        }
        let last = (1..100_000)
            .fold(Rank::default(), |last, counter| Rank::between(&last, None, id(counter)));
        assert_eq!(last.0.len(), 1);
    }
}
