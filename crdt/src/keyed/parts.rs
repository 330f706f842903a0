//! What the deltas of sets, registers and maps are made of.

use crate::encoding::{Part, Reader, Writer, ensure};
use crate::id::Id;
use crate::{DecodeError, Element, PeerId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Piece<K, V> {
    Op(Op<K, V>),
    /// The outcome of operations that are no longer kept one by one.
    CatchUp(Vec<Share<K, V>>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Op<K, V> {
    pub id: Id,
    /// The counter of the author's operation before this one, or 0.
    pub previous: u64,
    pub key: K,
    /// The writes to the key that were in force where this was made.
    pub supersedes: Vec<Id>,
    /// `None` only removes.
    pub value: Option<V>,
}

/// What is left of one peer's operations.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Share<K, V> {
    pub peer: PeerId,
    /// The receiver must have the operations through here.
    pub base: u64,
    pub latest: u64,
    /// The counters through `base` that are in force, as ascending inclusive ranges.
    pub kept: Vec<(u64, u64)>,
    /// The later writes that are in force, ascending.
    pub added: Vec<(u64, K, V)>,
    /// Whose writes this peer has superseded, and the counter at which it last did.
    pub superseded: Vec<(PeerId, u64)>,
    /// The last operations to supersede its writes, by the peers that have no share here.
    pub needs: Vec<Id>,
}

impl<K, V> Piece<K, V> {
    pub fn author(&self) -> Option<PeerId> {
        match self {
            Self::Op(op) => Some(op.id.peer),
            Self::CatchUp(_) => None,
        }
    }
}

impl<K, V> Share<K, V> {
    /// Whether the write with this counter is known to be superseded.
    pub fn ends(&self, counter: u64) -> bool {
        let range = self.kept.get(self.kept.partition_point(|(_, last)| *last < counter));
        counter <= self.latest
            && range.is_none_or(|(first, _)| counter < *first)
            && self.added.binary_search_by_key(&counter, |(counter, ..)| *counter).is_err()
    }
}

impl<K: Element, V: Element> Part for Piece<K, V> {
    fn write(&self, writer: &mut Writer) {
        match self {
            Self::Op(op) => {
                writer.byte(op.value.is_some().into());
                writer.link(op.id, op.previous);
                writer.element(&op.key);
                op.supersedes.write(writer);
                op.value.iter().for_each(|value| writer.element(value));
            }
            Self::CatchUp(shares) => {
                writer.byte(2);
                shares.write(writer);
            }
        }
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        match reader.byte()? {
            kind @ (0 | 1) => {
                let ((id, previous), key, supersedes) =
                    (reader.link()?, reader.element()?, Part::read(reader)?);
                let value = (kind == 1).then(|| reader.element()).transpose()?;
                Ok(Self::Op(Op { id, previous, key, supersedes, value }))
            }
            2 => {
                let shares: Vec<Share<K, V>> = Part::read(reader)?;
                ensure(
                    shares.is_sorted_by(|one, next| one.peer < next.peer),
                    "peers are out of order",
                )?;
                Ok(Self::CatchUp(shares))
            }
            _ => Err(DecodeError::BadData("an operation is unknown")),
        }
    }
}

impl<K: Element, V: Element> Part for Share<K, V> {
    fn write(&self, writer: &mut Writer) {
        writer.peer(self.peer);
        writer.number(self.base);
        writer.number(self.latest - self.base);
        let mut at = 0;
        let mut step =
            |writer: &mut Writer, to: u64| writer.number(to - std::mem::replace(&mut at, to));
        writer.count(self.kept.len());
        for (first, last) in &self.kept {
            step(writer, *first);
            step(writer, *last);
        }
        writer.count(self.added.len());
        for (counter, key, value) in &self.added {
            step(writer, *counter);
            writer.element(key);
            writer.element(value);
        }
        writer.count(self.superseded.len());
        for (peer, counter) in &self.superseded {
            writer.peer(*peer);
            writer.number(*counter);
        }
        self.needs.write(writer);
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        const RANGE: DecodeError = DecodeError::BadData("a counter is out of range");
        let (peer, base) = (reader.peer()?, reader.number()?);
        let latest = base.checked_add(reader.number()?).ok_or(RANGE)?;
        let mut at = 0_u64;
        let mut step = |reader: &mut Reader<'_>, least: u64, most: u64| {
            let step = reader.number()?;
            at = at.checked_add(step).filter(|next| step >= least && *next <= most).ok_or(RANGE)?;
            Ok::<_, DecodeError>(at)
        };
        let kept =
            (0..reader.count()?).map(|_| Ok((step(reader, 1, base)?, step(reader, 0, base)?)));
        let kept = kept.collect::<Result<_, DecodeError>>()?;
        let added = (0..reader.count()?)
            .map(|_| Ok((step(reader, 1, latest)?, reader.element()?, reader.element()?)));
        let added = added.collect::<Result<_, DecodeError>>()?;
        let superseded = (0..reader.count()?).map(|_| Ok((reader.peer()?, reader.number()?)));
        Ok(Self {
            peer,
            base,
            latest,
            kept,
            added,
            superseded: superseded.collect::<Result<_, DecodeError>>()?,
            needs: Part::read(reader)?,
        })
    }
}
