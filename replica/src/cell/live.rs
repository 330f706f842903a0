//! All kinds of CRDT cell behind one type, so that the rest of the crate need not tell them apart.

use bytes::Bytes;
use syncline_crdt::rebase::{Aliases, Cause, Rebase, Withdrawn};
use syncline_crdt::revert::Revert;
use syncline_crdt::{Crdt, Delta, PeerId};
use syncline_wire::Key;
use syncline_wire::native::{CrdtKind, Json, Run, WriterId};

use super::edit::Edit;
use super::edit::json::Fields;
use super::kind::{CrdtEditError, CrdtError, DeltaOf, Kind, MAX_CLOCK_JUMP, StepOf, Weight};
use super::patch::Patches;
use super::value::CellValue;

macro_rules! kinds {
    ($($kind:ident: $module:ty,)*) => {
        /// A decoded CRDT.
        #[derive(Clone, Debug)]
        pub(crate) enum Live {
            $($kind(Box<<$module as Kind>::Crdt>),)*
        }

        /// A decoded delta.
        pub(crate) enum LiveDelta {
            $($kind(DeltaOf<$module>),)*
        }

        #[derive(Clone, Debug)]
        pub(crate) enum LiveStep {
            $($kind(StepOf<$module>),)*
        }

        /// Runs `$body` with `$K` as the [`Kind`] that a [`CrdtKind`] names.
        macro_rules! of_kind {
            ($named:expr, $K:ident => $body:expr, $unknown:ident => $else:expr) => {
                match $named {
                    $(CrdtKind::$kind => { type $K = $module; $body })*
                    $unknown => $else,
                }
            };
        }

        /// The same for a [`Live`] or a [`LiveDelta`], whose content is `$it`.
        macro_rules! each {
            ($Enum:ident, $value:expr, $K:ident, $it:ident => $body:expr) => {
                match $value {
                    $($Enum::$kind($it) => { #[allow(unused)] type $K = $module; $body })*
                }
            };
        }

        /// The same for two that must be of one kind.
        macro_rules! both {
            ($A:ident, $B:ident, $pair:expr, $K:ident, ($a:ident, $b:ident) => $body:expr) => {
                match $pair {
                    $(($A::$kind($a), $B::$kind($b)) => { #[allow(unused)] type $K = $module; $body })*
                    _ => Err(CrdtError::WrongKind),
                }
            };
        }

        impl Live {
            /// Decodes a state, in which local edits are by `peer`. No bytes are the empty state.
            pub(crate) fn decode(kind: CrdtKind, peer: PeerId, state: &[u8]) -> Result<Self, CrdtError> {
                match kind {
                    $(CrdtKind::$kind if state.is_empty() => Ok(Self::$kind(Box::new(Crdt::new(peer)))),
                    CrdtKind::$kind => Ok(Self::$kind(Box::new(Crdt::decode(peer, state)?))),)*
                    unknown => Err(CrdtError::UnknownKind(unknown)),
                }
            }

            pub(crate) fn kind(&self) -> CrdtKind {
                match self { $(Self::$kind(_) => CrdtKind::$kind,)* }
            }

            pub(crate) fn delta_since(&self, version: &[u8]) -> Result<LiveDelta, CrdtError> {
                let bad = |_| CrdtError::BadVersion;
                Ok(match self {
                    $(Self::$kind(crdt) => {
                        LiveDelta::$kind(crdt.delta_since(&serde_json::from_slice(version).map_err(bad)?))
                    })*
                })
            }

            pub(crate) fn fork(&self, peer: PeerId) -> Self {
                match self { $(Self::$kind(crdt) => Self::$kind(Box::new(crdt.fork(peer))),)* }
            }

            pub(crate) fn no_delta(&self) -> LiveDelta {
                match self { $(Self::$kind(_) => LiveDelta::$kind(Default::default()),)* }
            }

            /// All of its operations, from which an empty cell becomes the same.
            pub(crate) fn whole(&self) -> LiveDelta {
                match self { $(Self::$kind(crdt) => LiveDelta::$kind(crdt.delta_since(&Default::default())),)* }
            }

            /// See [`Rebase::reissue`].
            pub(crate) fn reissue(&self, delta: &LiveDelta, aliases: &mut Aliases) -> Option<LiveDelta> {
                match (self, delta) {
                    $((Self::$kind(crdt), LiveDelta::$kind(delta)) => crdt.reissue(delta, aliases).map(LiveDelta::$kind),)*
                    _ => None,
                }
            }

            /// For an edit of this kind.
            pub(crate) fn edit(&mut self, edit: &Edit, wall_micros: u64, patches: &mut Patches) -> Result<LiveDelta, CrdtEditError> {
                match self {
                    $(Self::$kind(crdt) => {
                        let (made, delta) = crdt.record(|crdt| <$module>::edit(crdt, edit, wall_micros, patches));
                        made.map(|()| LiveDelta::$kind(delta))
                    })*
                }
            }
        }

        /// Each of these also gives what it takes to undo it.
        impl Live {
            pub(crate) fn edit_observed(&mut self, edit: &Edit, wall_micros: u64, patches: &mut Patches) -> Result<(LiveDelta, LiveStep), CrdtEditError> {
                match self {
                    $(Self::$kind(crdt) => {
                        let ((made, delta), step) = crdt.observe(|crdt| crdt.record(|crdt| <$module>::edit(crdt, edit, wall_micros, patches)));
                        made.map(|()| (LiveDelta::$kind(delta), LiveStep::$kind(step)))
                    })*
                }
            }

            /// For a delta of this replica's own.
            pub(crate) fn apply_observed(&mut self, delta: &LiveDelta, patches: &mut Patches) -> Result<LiveStep, CrdtError> {
                match (self, delta) {
                    $((Self::$kind(crdt), LiveDelta::$kind(delta)) => {
                        let (applied, step) = crdt.observe(|crdt| <$module>::apply(crdt, delta, patches));
                        Ok(applied.map(|()| LiveStep::$kind(step))?)
                    })*
                    _ => Err(CrdtError::WrongKind),
                }
            }

            /// `None` for a step of another kind. After an error, the delta has what was done before.
            pub(crate) fn revert(&mut self, step: &LiveStep, copies: &mut Aliases, patches: &mut Patches) -> Option<(Result<(), CrdtEditError>, LiveDelta, LiveStep)> {
                match (self, step) {
                    $((Self::$kind(crdt), LiveStep::$kind(step)) => {
                        let ((made, delta), step) = crdt.observe(|crdt| crdt.record(|crdt| <$module>::revert(crdt, step, copies, patches)));
                        Some((made, LiveDelta::$kind(delta), LiveStep::$kind(step)))
                    })*
                    _ => None,
                }
            }
        }

        impl LiveDelta {
            /// See [`Kind::joined`].
            pub(crate) fn joined(kind: CrdtKind, packed: &[u8]) -> Option<Self> {
                match kind {
                    $(CrdtKind::$kind => <$module>::joined(packed).map(Self::$kind),)*
                    _ => None,
                }
            }

            /// See [`Kind::joined_first`].
            pub(crate) fn joined_first(kind: CrdtKind, packed: &[u8], count: u64) -> Option<Self> {
                match kind {
                    $(CrdtKind::$kind => <$module>::joined_first(packed, count).map(Self::$kind),)*
                    _ => None,
                }
            }

            pub(crate) fn decode(kind: CrdtKind, delta: &[u8]) -> Result<Self, CrdtError> {
                match kind {
                    $(CrdtKind::$kind => Ok(Self::$kind(Delta::decode(delta)?)),)*
                    unknown => Err(CrdtError::UnknownKind(unknown)),
                }
            }

            pub(crate) fn kind(&self) -> CrdtKind {
                match self { $(Self::$kind(_) => CrdtKind::$kind,)* }
            }
        }
    };
}

kinds! {
    Text: super::kinds::TextKind,
    Counter: super::kinds::CounterKind,
    Set: super::kinds::SetKind,
    Sequence: super::kinds::SequenceKind,
    Register: super::kinds::RegisterKind,
    Tree: super::kinds::TreeKind,
    RichText: super::kinds::RichTextKind,
    Document: super::kinds::DocumentKind,
}

impl LiveDelta {
    pub(crate) fn encode(&self) -> Vec<u8> {
        each!(Self, self, K, delta => delta.encode())
    }

    pub(crate) fn is_empty(&self) -> bool {
        each!(Self, self, K, delta => delta.is_empty())
    }

    pub(crate) fn is_by(&self, writer: WriterId) -> bool {
        each!(Self, self, K, delta => delta.is_by(PeerId::new(writer.get())))
    }

    /// See [`Rebase::rebase`].
    pub(crate) fn rebase(&mut self, added: i128, withdrawn: &mut Withdrawn) -> Result<(), Cause> {
        each!(Self, self, K, delta => <K as Kind>::Crdt::rebase(delta, added, withdrawn))
    }

    pub(crate) fn withdraw(&self, added: i128, cause: Cause, withdrawn: &mut Withdrawn) {
        each!(Self, self, K, delta => <K as Kind>::Crdt::withdraw(delta, added, cause, withdrawn))
    }

    /// See [`Rebase::fulfil`].
    pub(crate) fn fulfil(&self, real: &Self, withdrawn: &mut Withdrawn) {
        _ = both!(Self, Self, (self, real), K, (predicted, real) => {
            <K as Kind>::Crdt::fulfil(predicted, real, withdrawn);
            Ok(())
        });
    }

    pub(crate) fn fits_pack(kind: CrdtKind, delta: &[u8]) -> bool {
        of_kind!(kind, K => K::fits_pack(delta), _other => false)
    }

    pub(crate) fn pack(kind: CrdtKind, deltas: &mut dyn Iterator<Item = &[u8]>) -> Option<Vec<u8>> {
        of_kind!(kind, K => K::pack(deltas), _other => None)
    }

    pub(crate) fn unpack(
        kind: CrdtKind,
        packed: &[u8],
        count: usize,
        take: &mut dyn FnMut(&[u8]),
    ) -> Result<(), CrdtError> {
        of_kind!(kind, K => Ok(K::unpack(packed, count, take)?), other => Err(CrdtError::UnknownKind(other)))
    }

    /// Adds a later delta of the same cell.
    pub(crate) fn append(&mut self, later: Self) {
        let appended = both!(Self, Self, (self, later), K, (delta, later) => {
            delta.append(later);
            Ok(())
        });
        appended.expect("a cell keeps its kind until it is deleted")
    }
}

impl LiveStep {
    /// See [`Revert::inherit`].
    pub(crate) fn inherit(&mut self, withdrawn: &Self) {
        _ = both!(Self, Self, (self, withdrawn), K, (later, withdrawn) => {
            <K as Kind>::Crdt::inherit(later, withdrawn);
            Ok(())
        });
    }
}

impl Edit {
    /// The least that it adds to a CRDT's delta.
    #[doc(hidden)]
    pub fn added_bytes(&self) -> usize {
        if let Some((_, Weight::Adds(bytes))) = self.weigh() { bytes } else { 0 }
    }

    /// For an edit of a CRDT, its kind and its weight.
    pub(crate) fn weigh(&self) -> Option<(CrdtKind, Weight)> {
        CrdtKind::ALL
            .iter()
            .find_map(|kind| Some((*kind, of_kind!(*kind, K => K::weigh(self), _other => None)?)))
    }
}

/// What is so of a kind, without a cell of it.
impl Live {
    pub(crate) fn verbs() -> impl Iterator<Item = &'static str> {
        CrdtKind::ALL.iter().flat_map(|kind| of_kind!(*kind, K => K::VERBS, _other => &[])).copied()
    }

    pub(crate) fn read_edit(verb: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        let has_verb =
            |kind: &&CrdtKind| of_kind!(**kind, K => K::VERBS.contains(&verb), _other => false);
        let kind = CrdtKind::ALL.iter().find(has_verb).expect("the verb was looked up");
        of_kind!(*kind, K => K::read(verb, key, fields), _other => unreachable!("it has a verb"))
    }

    pub(crate) fn write_edit(edit: Edit) -> Fields {
        let (kind, _) = edit.weigh().expect("every other edit is of a CRDT");
        of_kind!(kind, K => K::write(edit), _other => unreachable!("it has an edit"))
    }

    pub(crate) fn clearing(kind: CrdtKind, key: &Key, value: CellValue) -> Vec<Edit> {
        of_kind!(kind, K => K::clear(key, value), _other => Vec::new())
    }

    pub(crate) fn has_parts(kind: CrdtKind) -> bool {
        of_kind!(kind, K => <K as Kind>::Crdt::HAS_PARTS, _other => false)
    }

    pub(crate) fn holds_json(kind: CrdtKind) -> bool {
        of_kind!(kind, K => K::HOLDS_JSON, _other => false)
    }

    pub(crate) fn elements(kind: CrdtKind, value: CellValue) -> Vec<Json> {
        of_kind!(kind, K => K::elements(value), _other => Vec::new())
    }
}

impl Live {
    /// The peer to decode with where nothing is edited. It is above every writer id.
    pub(crate) const READER: PeerId = PeerId::new(1 << 53);

    /// Decodes a state and applies the deltas that follow it.
    pub(crate) fn restore(
        kind: CrdtKind,
        peer: PeerId,
        state: &[u8],
        deltas: &[Bytes],
    ) -> Result<Self, CrdtError> {
        let mut live = Self::decode(kind, peer, state)?;
        deltas.iter().try_for_each(|delta| live.apply_encoded(delta))?;
        Ok(live)
    }

    pub(crate) fn apply_encoded(&mut self, delta: &[u8]) -> Result<(), CrdtError> {
        self.apply(&LiveDelta::decode(self.kind(), delta)?)
    }

    /// Applies the deltas of a run, up to the first that does not apply.
    pub(crate) fn apply_run(&mut self, run: &Run) -> Result<(), CrdtError> {
        if LiveDelta::joined(run.kind, &run.deltas).is_some_and(|all| self.apply(&all).is_ok()) {
            return Ok(());
        }
        let mut applied = Ok(());
        LiveDelta::unpack(run.kind, &run.deltas, run.count as usize, &mut |delta| {
            if applied.is_ok() {
                applied = LiveDelta::decode(run.kind, delta).and_then(|delta| self.apply(&delta));
            }
        })?;
        applied
    }

    pub(crate) fn value(&self) -> CellValue {
        each!(Self, self, K, crdt => K::value(crdt))
    }

    pub(crate) fn filling(&self, key: &Key) -> Vec<Edit> {
        each!(Self, self, K, crdt => K::fill(key, crdt))
    }

    /// See [`Kind::update`]. There are none if the two show the same.
    pub(crate) fn updating(&self, key: &Key, to: &Self) -> Result<Vec<Edit>, CrdtError> {
        if self.value() == to.value() {
            return Ok(Vec::new());
        }
        both!(Self, Self, (self, to), K, (from, to) => Ok(K::update(key, from, to)?))
    }

    pub(crate) fn len(&self) -> usize {
        each!(Self, self, K, crdt => K::len(crdt))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        each!(Self, self, K, crdt => crdt.encode())
    }

    /// As JSON. Equal versions give equal bytes.
    pub(crate) fn version(&self) -> Vec<u8> {
        each!(Self, self, K, crdt => serde_json::to_vec(&crdt.version()))
            .expect("a version is lists and numbers")
    }

    pub(crate) fn peer(&self) -> PeerId {
        each!(Self, self, K, crdt => crdt.peer())
    }

    pub(crate) fn clock(&self) -> u64 {
        each!(Self, self, K, crdt => crdt.clock())
    }

    pub(crate) fn advance_clock(&mut self, at_least: u64) {
        each!(Self, self, K, crdt => crdt.advance_clock(at_least))
    }

    pub(crate) fn catches_up_by_delta(&self) -> bool {
        each!(Self, self, K, _crdt => K::CATCHES_UP_BY_DELTA)
    }

    pub(crate) fn has_applied(&self, delta: &LiveDelta) -> bool {
        both!(Self, LiveDelta, (self, delta), K, (crdt, delta) => Ok(K::has_applied(crdt, delta)))
            .unwrap_or(false)
    }

    pub(crate) fn has_passed(&self, delta: &LiveDelta) -> bool {
        both!(Self, LiveDelta, (self, delta), _K, (crdt, delta) => Ok(crdt.has_passed(delta)))
            .unwrap_or(false)
    }

    pub(crate) fn merge(&mut self, other: &Self) -> Result<(), CrdtError> {
        both!(Self, Self, (self, other), K, (crdt, other) => Ok(crdt.merge(other).map(drop)?))
    }

    /// Also refuses what no honest writer sends, and would harm the others.
    pub(crate) fn check(&self, delta: &LiveDelta) -> Result<(), CrdtError> {
        both!(Self, LiveDelta, (self, delta), K, (crdt, delta) => {
            K::check_order(crdt, delta)?;
            match K::shared_clock(delta)?.saturating_sub(crdt.clock()) <= MAX_CLOCK_JUMP {
                true => Ok(crdt.check(delta)?),
                false => Err(CrdtError::ClockJump),
            }
        })
    }

    pub(crate) fn apply(&mut self, delta: &LiveDelta) -> Result<(), CrdtError> {
        self.apply_noting(delta, &mut Patches::default())
    }

    pub(crate) fn apply_noting(
        &mut self,
        delta: &LiveDelta,
        patches: &mut Patches,
    ) -> Result<(), CrdtError> {
        both!(Self, LiveDelta, (self, delta), K, (crdt, delta) => {
            K::check_order(crdt, delta)?;
            Ok(if patches.are_wanted() { K::apply(crdt, delta, patches) } else { crdt.apply(delta) }?)
        })
    }
}
