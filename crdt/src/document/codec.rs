//! The bytes of a document's delta: its links, its operations, and its texts' operations.

use super::NodeKind;
use super::delta::{Action, At, DocumentDelta, Link, Op, Target, Vacated};
use crate::encoding::{Part, Reader, Writer, ensure};
use crate::id::{Anchor, Id};
use crate::{DecodeError, JsonValue, PeerId, RichTextDelta};

/// The tag of a creation is the index of its kind.
const KINDS: [NodeKind; 6] = [
    NodeKind::Value,
    NodeKind::Map,
    NodeKind::List,
    NodeKind::Text,
    NodeKind::RichText,
    NodeKind::Counter,
];
const MOVE: u8 = 6;
const REVIVE: u8 = 7;
const REMOVE: u8 = 8;
const SET: u8 = 9;
const ADD: u8 = 10;
const RESTORE: u8 = 11;
/// The target is a key, and not a slot.
const KEYED: u8 = 1 << 4;
/// The author follows. Otherwise it is that of the operation before, or of the first link.
const NEW_AUTHOR: u8 = 1 << 5;

/// The flags that a delta starts with.
const CATCH_UP: u8 = 1;
const VACATES: u8 = 1 << 1;

const OUT_OF_RANGE: &str = "a counter is out of range";

impl Part for DocumentDelta {
    fn write(&self, writer: &mut Writer) {
        let vacates = !self.vacated.is_empty();
        writer.byte((CATCH_UP * u8::from(self.is_catch_up)) | (VACATES * u8::from(vacates)));
        if vacates {
            self.vacated.write(writer);
        }
        writer.count(self.links.len());
        for link in &self.links {
            writer.peer(link.peer);
            writer.number(link.from);
            writer.number(link.to - link.from);
        }
        writer.count(self.ops.len());
        let mut before = start(&self.links);
        self.ops.iter().for_each(|op| write_op(writer, op, std::mem::replace(&mut before, op.id)));
        writer.count(self.leaves.len());
        for (node, edits) in &self.leaves {
            node.write(writer);
            edits.write(writer);
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let mut delta = Self::read_links(reader)?;
        delta.ops = delta.read_ops(reader)?.collect::<Result<_, _>>()?;
        for _ in 0..reader.count()? {
            delta.leaves.push((Id::read(reader)?, RichTextDelta::read(reader)?));
        }
        Ok(delta)
    }
}

impl Part for Vacated {
    fn write(&self, writer: &mut Writer) {
        self.placement.write(writer);
        self.parent.write(writer);
        writer.bytes(self.key.as_bytes());
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let (placement, parent) = (Id::read(reader)?, Part::read(reader)?);
        Ok(Self { placement, parent, key: reader.text()?.into() })
    }
}

impl DocumentDelta {
    pub(super) fn read_links(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let flags = reader.byte()?;
        ensure(flags <= CATCH_UP | VACATES, "a flag is unknown")?;
        let vacated = if flags & VACATES == 0 { Vec::new() } else { Part::read(reader)? };
        let count = reader.count()?;
        let link = |_| {
            let (peer, from, ticks) = (reader.peer()?, reader.number()?, reader.number()?);
            Ok(Link {
                peer,
                from,
                to: from.checked_add(ticks).ok_or(DecodeError::BadData(OUT_OF_RANGE))?,
            })
        };
        let links = (0..count).map(link).collect::<Result<_, DecodeError>>()?;
        Ok(Self { links, vacated, is_catch_up: flags & CATCH_UP != 0, ..Self::default() })
    }

    /// The operations that follow its links.
    pub(super) fn read_ops<'r, 'b>(
        &self,
        reader: &'r mut Reader<'b>,
    ) -> Result<impl ExactSizeIterator<Item = Result<Op, DecodeError>> + use<'r, 'b>, DecodeError>
    {
        let mut before = start(&self.links);
        Ok((0..reader.count()?).map(move |_| read_op(reader, before).inspect(|op| before = op.id)))
    }
}

fn start(links: &[Link]) -> Id {
    links.first().map_or(Id::new(0, PeerId::new(0)), |link| Id::new(link.from, link.peer))
}

fn write_op(writer: &mut Writer, Op { id, action }: &Op, before: Id) {
    let tag = match action {
        Action::Create { kind, .. } => {
            KINDS.iter().take_while(|other| *other != kind).count() as u8
        }
        Action::Move { revives, .. } => MOVE + u8::from(*revives),
        Action::Remove { .. } => REMOVE,
        Action::Set { age: 0, .. } => SET,
        Action::Set { .. } => RESTORE,
        Action::Add { .. } => ADD,
    };
    let is_keyed = matches!(action.target(), Some(Target { at: At::Key(..), .. }));
    writer
        .byte(tag | (KEYED * u8::from(is_keyed)) | (NEW_AUTHOR * u8::from(id.peer != before.peer)));
    if id.peer != before.peer {
        writer.peer(id.peer);
    }
    writer.near(before.counter, id.counter);
    action.node().into_iter().for_each(|node| writer.anchor(*id, Anchor::After(node)));
    if let Some(Target { parent, at }) = action.target() {
        writer.anchor(*id, (*parent).into());
        match at {
            At::Key(key, generation) => {
                writer.bytes(key.as_bytes());
                writer.number(*generation);
            }
            At::Slot(anchor) => writer.anchor(*id, *anchor),
        }
    }
    match action {
        Action::Create { kind: NodeKind::Value, value, .. } | Action::Set { value, age: 0, .. } => {
            writer.json(value)
        }
        Action::Set { value, age, .. } => {
            writer.json(value);
            writer.number(*age);
        }
        Action::Remove { seen, .. } => {
            writer.count(seen.len());
            seen.iter().for_each(|seen| writer.anchor(*id, Anchor::After(*seen)));
        }
        Action::Add { amount, .. } => writer.near(0, amount.cast_unsigned()),
        Action::Create { .. } | Action::Move { .. } => {}
    }
}

#[inline]
fn read_op(reader: &mut Reader<'_>, before: Id) -> Result<Op, DecodeError> {
    let tag = reader.byte()?;
    let peer = if tag & NEW_AUTHOR == 0 { before.peer } else { reader.peer()? };
    let id = Id::new(reader.near(before.counter)?, peer);
    ensure(id.counter > 0, OUT_OF_RANGE)?;
    let older = |reader: &mut Reader<'_>| {
        reader.anchor(id)?.id().ok_or(DecodeError::BadData("the root cannot change"))
    };
    let target = |reader: &mut Reader<'_>| {
        let parent = reader.anchor(id)?.id();
        if tag & KEYED == 0 {
            return Ok(Target { parent, at: At::Slot(reader.anchor(id)?) });
        }
        let (key, generation) = (reader.text()?.into(), reader.number()?);
        // Each generation takes a tick, so nobody can use them up.
        ensure(generation < id.counter, OUT_OF_RANGE)
            .map(|()| Target { parent, at: At::Key(key, generation) })
    };
    let action = match tag & !(KEYED | NEW_AUTHOR) {
        0 => Action::Create { to: target(reader)?, kind: NodeKind::Value, value: reader.json(0)? },
        kind @ 1..MOVE => Action::Create {
            to: target(reader)?,
            kind: KINDS[usize::from(kind)],
            value: JsonValue::Null,
        },
        tag @ (MOVE | REVIVE) => {
            Action::Move { node: older(reader)?, to: target(reader)?, revives: tag == REVIVE }
        }
        REMOVE => {
            let node = older(reader)?;
            let mut seen =
                (0..reader.count()?).map(|_| older(reader)).collect::<Result<Vec<_>, _>>()?;
            seen.sort_unstable();
            Action::Remove { node, seen }
        }
        SET => Action::Set { node: older(reader)?, value: reader.json(0)?, age: 0 },
        RESTORE => {
            let (node, value, age) = (older(reader)?, reader.json(0)?, reader.number()?);
            // It must beat the creation, which a catch-up sends without its value.
            ensure(age <= id.counter - node.counter, OUT_OF_RANGE)?;
            Action::Set { node, value, age }
        }
        ADD => Action::Add { node: older(reader)?, amount: reader.near(0)?.cast_signed() },
        _ => return Err(DecodeError::BadData("an operation is unknown")),
    };
    Ok(Op { id, action })
}
