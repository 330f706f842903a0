//! Many deltas of a text as one, and where to cut that to get them back.
//!
//! A pack has three blocks: the joined operations with lengths in place of their texts, those texts, and the cuts.
//! A cut is the length of one original operation, with two flags. Equal cuts in a row are counted.

use super::delta::{Action, Op, Ops, read_ops, write_ops};
use super::{Direction, TextDelta};
use crate::encoding::{Reader, Writer, read_block, write_block};
use crate::id::Anchor;
use crate::{DecodeError, Delta};

/// The operation is the last of its delta.
const ENDS: u64 = 1;
/// It is a deletion that goes backwards, which says nothing of those around it if it has one character.
const BACKWARD: u64 = 2;

/// No delta of a pack has more operations. So the number of deltas bounds what a pack can unfold into.
const MOST_OPS: usize = 512;
/// Nor has a whole pack more than this, since an operation takes far more memory than bytes.
const MOST_OPS_IN_ALL: usize = 1 << 16;

const TOO_MUCH: DecodeError = DecodeError::BadData("a pack has too much");
const BAD_CUT: DecodeError = DecodeError::BadData("a pack's cuts do not fit its operations");

/// What `syncline-replica` packs with. `RICH` says which type the deltas are of.
#[doc(hidden)]
impl TextDelta {
    /// Whether an encoded delta is short enough for a pack.
    pub fn fits_pack<const RICH: bool>(delta: &[u8]) -> bool {
        delta.len() <= 2 * MOST_OPS
            || Self::decode_as::<RICH>(delta).is_ok_and(|it| it.ops.len() <= MOST_OPS)
    }

    /// Packs encoded deltas, unless they are too many, or one is empty or is not [recordable](Self::is_recordable).
    pub fn pack<'a, const RICH: bool>(deltas: impl Iterator<Item = &'a [u8]>) -> Option<Vec<u8>> {
        let (mut joined, mut texts, mut cuts) =
            (Vec::<Op>::new(), Vec::new(), Vec::<(u64, u64)>::new());
        let mut room = MOST_OPS_IN_ALL;
        for delta in deltas {
            let delta = Self::decode_as::<RICH>(delta)
                .ok()
                .filter(|it| it.is_recordable() && !it.is_empty())?;
            let count = delta.ops.len();
            room = room.checked_sub(count)?;
            for (mut op, number) in delta.ops.into_iter().zip(1..) {
                let is_backward =
                    matches!(op.action, Action::Delete { direction: Direction::Backward, .. });
                let cut = (u64::from(op.len) << 2)
                    | (BACKWARD * u64::from(is_backward))
                    | (ENDS * u64::from(number == count));
                match cuts.last_mut() {
                    Some((last, times)) if *last == cut => *times += 1,
                    _ => cuts.push((cut, 1)),
                }
                if let Action::Insert { origin, text } = &op.action {
                    texts.extend_from_slice(text.as_bytes());
                    op.action = Action::InsertBlank { origin: *origin };
                }
                if !joined.last_mut().is_some_and(|last| last.join(&op)) {
                    joined.push(op);
                }
            }
        }
        let [mut ops, mut counted, mut packed] = <[Writer; 3]>::default();
        write_ops(&mut ops, &joined);
        cuts.into_iter().flat_map(<[u64; 2]>::from).for_each(|number| counted.number(number));
        for block in [ops.as_slice(), &texts, counted.as_slice()] {
            write_block(&mut packed, block);
        }
        Some(packed.into_vec())
    }

    /// One delta that does the work of all those in a pack.
    pub fn joined(packed: &[u8]) -> Result<Self, DecodeError> {
        read_joined::<false>(&mut Reader::new(packed)).map(|ops| Self { ops })
    }

    /// The same for the first `count` of them.
    pub fn joined_first(packed: &[u8], count: u64) -> Result<Self, DecodeError> {
        read_first::<false>(packed, count).map(|ops| Self { ops })
    }

    /// Gives `take` each of the `count` deltas in a pack, encoded.
    pub fn unpack<const RICH: bool>(
        packed: &[u8],
        count: usize,
        take: &mut dyn FnMut(&[u8]),
    ) -> Result<(), DecodeError> {
        let mut reader = Reader::new(packed);
        let mut pieces =
            Pieces { ops: read_joined::<RICH>(&mut reader)?.into_iter(), current: None };
        let cuts = read_block(&mut reader)?;
        reader.finish()?;
        let (mut cuts, mut delta, mut left) = (Reader::new(&cuts), Self::default(), count);
        let mut room = MOST_OPS_IN_ALL as u64;
        while !cuts.is_empty() {
            let (cut, times) = (cuts.number()?, cuts.number()?);
            room = room.checked_sub(times).ok_or(TOO_MUCH)?;
            for _ in 0..times {
                (left > 0 && delta.ops.len() < MOST_OPS).then_some(()).ok_or(TOO_MUCH)?;
                delta.ops.push(pieces.cut(cut).ok_or(BAD_CUT)?);
                if cut & ENDS != 0 {
                    take(&delta.encode_as::<RICH>());
                    delta.ops.clear();
                    left -= 1;
                }
            }
        }
        if left == 0 && pieces.current.is_none() && pieces.ops.len() == 0 {
            Ok(())
        } else {
            Err(BAD_CUT)
        }
    }
}

pub(super) fn read_joined<const RICH: bool>(reader: &mut Reader<'_>) -> Result<Ops, DecodeError> {
    let (ops, texts) = (read_block(reader)?, read_block(reader)?);
    (Reader::new(&ops).count()? <= MOST_OPS_IN_ALL).then_some(()).ok_or(TOO_MUCH)?;
    let mut ops = read_ops::<RICH>(&mut Reader::new(&ops))?;
    let mut texts =
        str::from_utf8(&texts).map_err(|_| DecodeError::BadData("text is not UTF-8"))?;
    for op in &mut ops {
        match op.action {
            Action::InsertBlank { origin } => {
                let text = take_chars(&mut texts, op.len).ok_or(BAD_CUT)?.into();
                op.action = Action::Insert { origin, text };
            }
            Action::Delete { .. } | Action::Mark(_) => {}
            _ => return Err(BAD_CUT),
        }
    }
    Ok(ops)
}

pub(super) fn read_first<const RICH: bool>(
    packed: &[u8],
    mut count: u64,
) -> Result<Ops, DecodeError> {
    let mut reader = Reader::new(packed);
    let (mut ops, cuts) = (read_joined::<RICH>(&mut reader)?, read_block(&mut reader)?);
    let (mut cuts, mut ticks) = (Reader::new(&cuts), 0_u64);
    while count > 0 {
        let (cut, mut times) = (cuts.number()?, cuts.number()?);
        if cut & ENDS != 0 {
            times = times.min(count);
            count -= times;
        }
        ticks = ticks.saturating_add((cut >> 2).saturating_mul(times));
    }
    let is_whole = |op: &&Op| ticks.checked_sub(op.len.into()).map(|rest| ticks = rest).is_some();
    let whole = ops.iter().take_while(is_whole).count();
    let partial = ops.drain(whole..).next().filter(|_| ticks > 0);
    if let Some(op) = partial {
        let is_backward =
            matches!(op.action, Action::Delete { direction: Direction::Backward, .. });
        let mut pieces = Pieces { ops: Ops::new().into_iter(), current: Some((op, 0, 0)) };
        ops.push(pieces.cut((ticks << 2) | (BACKWARD * u64::from(is_backward))).ok_or(BAD_CUT)?);
    }
    Ok(ops)
}

fn take_chars<'a>(text: &mut &'a str, count: u32) -> Option<&'a str> {
    let (start, last) = text.char_indices().nth(count.checked_sub(1)? as usize)?;
    let taken;
    (taken, *text) = text.split_at(start + last.len_utf8());
    Some(taken)
}

impl Op {
    /// Takes in the next operation, if cutting can give it back.
    fn join(&mut self, next: &Self) -> bool {
        let is_next = self.id.is_followed_by(self.len, next.id) && next.previous == self.last();
        let Some(len) = self.len.checked_add(next.len).filter(|_| is_next) else { return false };
        match (&self.action, &next.action) {
            (Action::InsertBlank { .. }, Action::InsertBlank { origin })
                if *origin == Anchor::After(self.id.plus(self.len - 1)) => {}
            (
                &Action::Delete { target, direction },
                &Action::Delete { target: more, direction: onward },
            ) => {
                let (first, joint) = match target.is_followed_by(self.len, more) {
                    true => (target, Direction::Forward),
                    false if more.is_followed_by(next.len, target) => (more, Direction::Backward),
                    false => return false,
                };
                let suits = |len, direction| len == 1 || direction == joint;
                if !(suits(self.len, direction) && suits(next.len, onward)) {
                    return false;
                }
                self.action = Action::Delete { target: first, direction: joint };
            }
            _ => return false,
        }
        self.len = len;
        true
    }
}

/// Joined operations, as they are cut up again.
struct Pieces {
    ops: smallvec::IntoIter<[Op; 1]>,
    /// One that is partly cut, with how many of its ticks and its bytes are.
    current: Option<(Op, u32, usize)>,
}

impl Pieces {
    fn cut(&mut self, cut: u64) -> Option<Op> {
        let (op, done, mut bytes) =
            self.current.take().or_else(|| Some((self.ops.next()?, 0, 0)))?;
        let len = u32::try_from(cut >> 2).ok().filter(|len| (1..=op.len - done).contains(len))?;
        let (id, before) = (op.id.plus(done), done.checked_sub(1).map(|last| op.id.plus(last)));
        let action = match &op.action {
            Action::Insert { origin, text } => {
                let text = take_chars(&mut &text[bytes..], len)?;
                bytes += text.len();
                Action::Insert { origin: before.map_or(*origin, Anchor::After), text: text.into() }
            }
            Action::Delete { target, direction: joint } => {
                let target = target.plus(joint.first_tick(op.len, done, len));
                let direction =
                    if cut & BACKWARD == 0 { Direction::Forward } else { Direction::Backward };
                direction
                    .is_causal(id, target, len)
                    .then_some(Action::Delete { target, direction })?
            }
            Action::Mark(_) => op.action.clone(),
            _ => return None,
        };
        let previous = before.map_or(op.previous, |before| before.counter);
        self.current = (done + len < op.len).then_some((op, done + len, bytes));
        Some(Op { id, len, previous, action })
    }
}
