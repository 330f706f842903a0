//! The bytes of a list of operations. Each starts with a tag that says which fields follow.

use super::{Action, Mark, Op, Ops, Style};
use crate::encoding::{Reader, Writer, ensure};
use crate::id::{Anchor, Id};
use crate::text::{Direction, MAX_BYTES, count_chars};
use crate::{DecodeError, PeerId};

const KIND: u8 = 0b11;
const INSERT_AT_START: u8 = 0;
const INSERT_AFTER: u8 = 1;
const DELETE_FORWARD: u8 = 2;
const DELETE_BACKWARD: u8 = 3;

/// The author and its previous counter follow. Otherwise they come from the operation before.
const NEW_CHAIN: u8 = 1 << 2;
/// The number of counters skipped since the author's previous operation follows.
const SKIPS: u8 = 1 << 3;
/// The origin or target is another peer's, whose id follows.
const FOREIGN: u8 = 1 << 4;
/// The insertion has a length in place of its text.
const BLANK: u8 = 1 << 5;
/// The operation is the mark of a collection, and has no fields of its own.
const COLLECTED: u8 = 1 << 6;
/// Only in a rich text: the insertion goes before the character that it names. Alone, it is the tag of a mark.
const BEFORE: u8 = 1 << 7;
const MARK: u8 = BEFORE;

const OUT_OF_RANGE: &str = "a counter is out of range";

/// An author and the counter of its latest operation.
type Chain = (PeerId, u64);

pub(in crate::text) fn write_ops(writer: &mut Writer, ops: &[Op]) {
    writer.count(ops.len());
    let mut chain = None;
    for op in ops {
        write_op(writer, op, chain);
        chain = Some((op.id.peer, op.last()));
    }
}

#[inline(always)]
pub(in crate::text) fn read_ops<const RICH: bool>(
    reader: &mut Reader<'_>,
) -> Result<Ops, DecodeError> {
    let count = reader.count()?;
    if count == 1 {
        return Ok(Ops::from_buf([read_op::<RICH>(reader, None)?]));
    }
    let mut ops = Ops::new();
    let mut chain = None;
    for _ in 0..count {
        let op = read_op::<RICH>(reader, chain)?;
        chain = Some((op.id.peer, op.last()));
        ops.push(op);
    }
    Ok(ops)
}

fn write_op(writer: &mut Writer, op: &Op, chain: Option<Chain>) {
    let insertion = |origin| match origin {
        Anchor::Edge => INSERT_AT_START,
        Anchor::After(_) => INSERT_AFTER,
        Anchor::Before(_) => INSERT_AFTER | BEFORE,
    };
    let (kind, anchor) = match op.action {
        Action::Insert { origin, .. } => (insertion(origin), origin.id()),
        Action::InsertBlank { origin } => (insertion(origin) | BLANK, origin.id()),
        Action::Mark(_) => (MARK, None),
        Action::Collected => (COLLECTED, None),
        Action::Delete { target, direction: Direction::Forward } => (DELETE_FORWARD, Some(target)),
        Action::Delete { target, direction: Direction::Backward } => {
            (DELETE_BACKWARD, Some(target))
        }
    };
    let new_chain = chain != Some((op.id.peer, op.previous));
    let skipped = op.id.counter - op.previous - 1;
    let foreign = anchor.map(|anchor| anchor.peer).filter(|&peer| peer != op.id.peer);
    let flag = |flag, set| if set { flag } else { 0 };
    writer.byte(
        kind | flag(NEW_CHAIN, new_chain)
            | flag(SKIPS, skipped > 0)
            | flag(FOREIGN, foreign.is_some()),
    );
    if new_chain {
        writer.peer(op.id.peer);
        writer.number(op.previous);
    }
    if skipped > 0 {
        writer.number(skipped);
    }
    if let Some(peer) = foreign {
        writer.peer(peer);
    }
    if let Some(anchor) = anchor {
        writer.number(op.id.counter - anchor.counter);
    }
    match &op.action {
        Action::Insert { text, .. } => writer.bytes(text.as_bytes()),
        Action::InsertBlank { .. } | Action::Delete { .. } => writer.number(op.len),
        Action::Collected => {}
        Action::Mark(mark) => {
            mark.style.write(writer);
            mark.write_range(writer, op.id);
        }
    }
}

#[inline(always)]
fn read_op<const RICH: bool>(
    reader: &mut Reader<'_>,
    chain: Option<Chain>,
) -> Result<Op, DecodeError> {
    let tag = reader.byte()?;
    let (author, previous) = match tag & NEW_CHAIN {
        0 => chain.ok_or(DecodeError::BadData("an operation has no author"))?,
        _ => (reader.peer()?, reader.number()?),
    };
    let skipped = if tag & SKIPS == 0 { 0 } else { reader.number()? };
    let counter = previous.checked_add(skipped).and_then(|before| before.checked_add(1));
    let id = Id::new(counter.ok_or(DecodeError::BadData(OUT_OF_RANGE))?, author);
    let (len, action) = read_action::<RICH>(reader, tag, id)?;
    ensure(id.can_start(len), OUT_OF_RANGE)?;
    Ok(Op { id, len, previous, action })
}

#[inline(always)]
fn read_action<const RICH: bool>(
    reader: &mut Reader<'_>,
    tag: u8,
    id: Id,
) -> Result<(u32, Action), DecodeError> {
    let (kind, origin) = match (tag & !(NEW_CHAIN | SKIPS | FOREIGN), tag & KIND) {
        (kind, INSERT_AT_START) => (kind, Anchor::Edge),
        (kind, INSERT_AFTER) if RICH && kind & BEFORE != 0 => {
            (kind & !BEFORE, Anchor::Before(read_anchor(reader, tag, id)?))
        }
        (kind, _) => (kind, Anchor::After(read_anchor(reader, tag, id)?)),
    };
    match (kind, origin) {
        (INSERT_AT_START | INSERT_AFTER, _) => read_insertion(reader, origin),
        (DELETE_FORWARD, Anchor::After(target)) => {
            read_deletion(reader, id, target, Direction::Forward)
        }
        (DELETE_BACKWARD, Anchor::After(target)) => {
            read_deletion(reader, id, target, Direction::Backward)
        }
        _ if kind & !INSERT_AFTER == BLANK => {
            Ok((reader.narrow()?, Action::InsertBlank { origin }))
        }
        (COLLECTED, _) if !RICH => Ok((1, Action::Collected)),
        (MARK, _) if RICH => {
            let style = Style::read(reader)?;
            Ok((1, Action::Mark(Box::new(Mark::read_range(reader, id, style)?))))
        }
        _ => Err(DecodeError::BadData("an operation has an unknown tag")),
    }
}

/// Reads the origin or target of operation `id`, which must be older.
#[inline(always)]
fn read_anchor(reader: &mut Reader<'_>, tag: u8, id: Id) -> Result<Id, DecodeError> {
    let peer = if tag & FOREIGN == 0 { id.peer } else { reader.peer()? };
    let age = reader.number()?;
    ensure((1..id.counter).contains(&age), OUT_OF_RANGE)?;
    Ok(Id::new(id.counter - age, peer))
}

#[inline(always)]
fn read_insertion(reader: &mut Reader<'_>, origin: Anchor) -> Result<(u32, Action), DecodeError> {
    let text = match reader.bytes()? {
        // A keystroke is not worth the calls that validate and copy.
        &[byte] if byte.is_ascii() => {
            return Ok((1, Action::Insert { origin, text: super::keystroke(byte) }));
        }
        bytes => str::from_utf8(bytes).map_err(|_| DecodeError::BadData("text is not UTF-8"))?,
    };
    ensure(text.len() <= MAX_BYTES, "an insertion is too long")?;
    Ok((count_chars(text) as u32, Action::Insert { origin, text: text.into() }))
}

fn read_deletion(
    reader: &mut Reader<'_>,
    id: Id,
    target: Id,
    direction: Direction,
) -> Result<(u32, Action), DecodeError> {
    let len = reader.narrow()?;
    ensure(target.can_start(len) && direction.is_causal(id, target, len), OUT_OF_RANGE)?;
    Ok((len, Action::Delete { target, direction }))
}
