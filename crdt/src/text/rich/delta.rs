//! Edits to a rich text, in the form that travels: a text's operations, and two more.

use super::RichText;
use crate::encoding::{Reader, Writer};
use crate::id::Id;
use crate::rebase::{Aliases, Cause, Rebase, Site, Withdrawn};
use crate::text::delta::{Op, read_ops, write_ops};
use crate::text::packing::{read_first, read_joined};
use crate::text::{Text, TextDelta, since};
use crate::{DecodeError, Delta, PeerId};

/// Insertions, deletions and marks of a [`RichText`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RichTextDelta(pub(in crate::text) TextDelta);

impl RichTextDelta {
    /// See [`TextDelta::is_recordable`].
    pub fn is_recordable(&self) -> bool {
        self.0.is_recordable()
    }

    /// See [`TextDelta::last_counter`].
    pub fn last_counter(&self) -> u64 {
        self.0.last_counter()
    }

    /// See [`TextDelta::joined`].
    #[doc(hidden)]
    pub fn joined(packed: &[u8]) -> Result<Self, DecodeError> {
        read_joined::<true>(&mut Reader::new(packed)).map(|ops| Self(TextDelta { ops }))
    }

    /// See [`TextDelta::joined_first`].
    #[doc(hidden)]
    pub fn joined_first(packed: &[u8], count: u64) -> Result<Self, DecodeError> {
        read_first::<true>(packed, count).map(|ops| Self(TextDelta { ops }))
    }
}

impl Delta for RichTextDelta {
    fn encode(&self) -> Vec<u8> {
        self.0.encode_as::<true>()
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
        TextDelta::decode_as::<true>(bytes).map(Self)
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn append(&mut self, later: Self) {
        self.0.append(later.0);
    }

    fn is_by(&self, peer: PeerId) -> bool {
        self.0.is_by(peer)
    }
}

impl Rebase for RichText {
    const HAS_PARTS: bool = true;

    fn has_passed(&self, delta: &RichTextDelta) -> bool {
        self.text.has_passed(&delta.0)
    }

    fn withdraw(delta: &RichTextDelta, added: i128, cause: Cause, withdrawn: &mut Withdrawn) {
        Text::withdraw(&delta.0, added, cause, withdrawn);
    }

    fn rebase(
        delta: &mut RichTextDelta,
        added: i128,
        withdrawn: &mut Withdrawn,
    ) -> Result<(), Cause> {
        Text::rebase(&mut delta.0, added, withdrawn)
    }

    fn fulfil(predicted: &RichTextDelta, real: &RichTextDelta, withdrawn: &mut Withdrawn) {
        Text::fulfil(&predicted.0, &real.0, withdrawn);
    }

    fn reissue(&self, delta: &RichTextDelta, aliases: &mut Aliases) -> Option<RichTextDelta> {
        self.text.reissue(&delta.0, aliases).map(RichTextDelta)
    }
}

/// As a part of a document's delta, which keeps each author's chain itself.
impl RichTextDelta {
    pub(crate) fn write(&self, writer: &mut Writer) {
        write_ops(writer, &self.0.ops);
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        read_ops::<true>(reader).map(|ops| Self(TextDelta { ops }))
    }

    /// The first id of each operation, and its last counter.
    pub(crate) fn ticks(&self) -> impl Iterator<Item = (Id, u64)> {
        self.0.ops.iter().map(|op| (op.id, op.last()))
    }

    /// What comes after each author's counter `known`, to follow on in `text`.
    pub(crate) fn chained(self, known: impl Fn(PeerId) -> u64, text: &RichText) -> Self {
        let news = self.0.ops.iter().filter_map(|op| op.after(known(op.id.peer)));
        let last = |op: &Op| text.text.history.last_of(op.id.peer);
        Self(TextDelta {
            ops: since::chained(news.map(|op| op.into_owned()).collect(), last).into(),
        })
    }

    pub(crate) fn withdraw_at(&self, site: Site, cause: Cause, withdrawn: &mut Withdrawn) {
        self.0.withdraw(site, cause, withdrawn);
    }

    pub(crate) fn rebase_at(&mut self, site: Site, withdrawn: &mut Withdrawn) -> Result<(), Cause> {
        self.0.rebase(site, withdrawn)
    }

    /// The same edits as the operations that follow `clock`.
    pub(crate) fn reissued(&self, clock: Id, aliases: &mut Aliases) -> Option<Self> {
        self.0.reissued(None, clock, 0, aliases).map(Self)
    }
}
