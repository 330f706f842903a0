//! What a kind of CRDT cell provides.
//!
//! A kind is one module in `kinds/`, with a row in the table of `live.rs` and one in the wire's. Its edits, its value
//! and its patches are variants of the public [`Edit`], [`CellValue`] and [`Patch`](super::Patch).

pub(crate) use syncline_crdt::EditError as CrdtEditError;
pub(crate) use syncline_crdt::rebase::Aliases;
use syncline_crdt::rebase::Rebase;
use syncline_crdt::revert::Revert;
use syncline_crdt::{ApplyError, Crdt, DecodeError, packing};
use syncline_wire::Key;
use syncline_wire::native::{CrdtKind, Json};

use super::edit::Edit;
use super::edit::json::Fields;
use super::patch::Patches;
use super::value::CellValue;

/// The delta of a kind's CRDT.
pub(crate) type DeltaOf<K> = <<K as Kind>::Crdt as Crdt>::Delta;

/// What it takes to undo some of its edits.
pub(crate) type StepOf<K> = <<K as Kind>::Crdt as Revert>::Step;

/// Its [`Crdt`] gives merging and the encodings.
pub(crate) trait Kind {
    type Crdt: Rebase + Revert + Clone + std::fmt::Debug;

    /// The names of its edits in JSON.
    const VERBS: &[&str];

    /// Whether its deltas hold JSON elements as they are, which may name blobs.
    const HOLDS_JSON: bool = false;

    fn value(crdt: &Self::Crdt) -> CellValue;

    /// The characters of a text, or the items of a sequence.
    fn len(_: &Self::Crdt) -> usize {
        0
    }

    /// The JSON that a value holds.
    fn elements(_: CellValue) -> Vec<Json> {
        Vec::new()
    }

    /// `None` for an edit of another kind.
    fn weigh(edit: &Edit) -> Option<Weight>;

    /// Makes an edit that it has weighed.
    fn edit(
        crdt: &mut Self::Crdt,
        edit: &Edit,
        wall_micros: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError>;

    /// The edits that empty a cell with this value.
    fn clear(key: &Key, value: CellValue) -> Vec<Edit>;

    /// The edits that make a new cell show the same. There is at least one.
    fn fill(key: &Key, crdt: &Self::Crdt) -> Vec<Edit>;

    /// The edits that make one cell show what another does. They keep what they can, so that concurrent edits merge.
    fn update(key: &Key, from: &Self::Crdt, to: &Self::Crdt) -> Result<Vec<Edit>, CrdtEditError> {
        Ok([Self::clear(key, Self::value(from)), Self::fill(key, to)].concat())
    }

    /// Takes back what is left of a step.
    fn revert(
        crdt: &mut Self::Crdt,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError>;

    /// Applies another writer's delta where patches are wanted.
    fn apply(
        crdt: &mut Self::Crdt,
        delta: &DeltaOf<Self>,
        patches: &mut Patches,
    ) -> Result<(), ApplyError>;

    /// Refuses a delta that the CRDT would take early, since a room's log has no holes.
    fn check_order(_: &Self::Crdt, _: &DeltaOf<Self>) -> Result<(), ApplyError> {
        Ok(())
    }

    /// How far a delta moves a clock that all writers share. It fails for what no honest writer sends.
    fn shared_clock(_: &DeltaOf<Self>) -> Result<u64, CrdtError> {
        Ok(0)
    }

    /// Whether it has a delta already that it would otherwise take for a second history. In a mesh one
    /// delta can come by several ways.
    fn has_applied(_: &Self::Crdt, _: &DeltaOf<Self>) -> bool {
        false
    }

    /// Whether what [`Crdt::delta_since`] gives can be kept in order with recorded deltas.
    const CATCHES_UP_BY_DELTA: bool = true;

    /// Whether an encoded delta can be in a run.
    fn fits_pack(_: &[u8]) -> bool {
        true
    }

    /// Packs the deltas of a run, unless one does not allow it.
    fn pack(deltas: &mut dyn Iterator<Item = &[u8]>) -> Option<Vec<u8>> {
        Some(packing::pack(deltas))
    }

    fn unpack(packed: &[u8], count: usize, take: &mut dyn FnMut(&[u8])) -> Result<(), DecodeError> {
        packing::unpack(packed, count, take)
    }

    /// One delta for all of a pack, if that is quicker than unpacking it.
    fn joined(_packed: &[u8]) -> Option<DeltaOf<Self>> {
        None
    }

    /// The same for its first few deltas.
    fn joined_first(_packed: &[u8], _count: u64) -> Option<DeltaOf<Self>> {
        None
    }

    /// Takes the fields of one of its verbs.
    fn read(verb: &str, key: Key, fields: &mut Fields) -> Result<Edit, String>;

    /// For an edit that it has weighed.
    fn write(edit: Edit) -> Fields;
}

/// What an edit does to a cell's size.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Weight {
    /// The content that it adds to its delta, in bytes.
    Adds(usize),
    OnlyRemoves,
}

/// How far one delta may move a clock that all writers share. Counters skip only after a rollback,
/// and a far jump would use up the range for everyone.
pub(crate) const MAX_CLOCK_JUMP: u64 = 1 << 32;

/// Why encoded CRDT data cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum CrdtError {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error(transparent)]
    Edit(#[from] CrdtEditError),
    #[error("this version has no {0} cells")]
    UnknownKind(CrdtKind),
    #[error("the delta is for another kind of cell")]
    WrongKind,
    #[error("its counters jump too far ahead")]
    ClockJump,
    #[error("it holds operations that no edit makes")]
    NotAnEdit,
    #[error("its version is unreadable")]
    BadVersion,
    #[error("a run has more saves than it may")]
    LongRun,
    #[error("a run has no deltas")]
    NotAtHand,
}
