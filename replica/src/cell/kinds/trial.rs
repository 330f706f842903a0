//! A counter under a kind that no release has. Tests use it to see how peers get on without a kind.

use syncline_crdt::{ApplyError, Counter};
use syncline_wire::Key;

use super::counter::CounterKind;
use crate::cell::edit::Edit;
use crate::cell::edit::json::{Fields, needed};
use crate::cell::kind::{Aliases, CrdtEditError, DeltaOf, Kind, StepOf, Weight};
use crate::cell::patch::Patches;
use crate::cell::value::CellValue;

pub(crate) struct TrialKind;

fn own(edit: Edit) -> Edit {
    if let Edit::Add { key, amount } = edit { Edit::Trial { key, amount } } else { edit }
}

impl Kind for TrialKind {
    type Crdt = Counter;
    const VERBS: &[&str] = &["trial"];
    const CATCHES_UP_BY_DELTA: bool = false;

    fn value(counter: &Counter) -> CellValue {
        CounterKind::value(counter)
    }

    fn weigh(edit: &Edit) -> Option<Weight> {
        matches!(edit, Edit::Trial { .. }).then_some(Weight::Adds(0))
    }

    fn edit(
        crdt: &mut Self::Crdt,
        edit: &Edit,
        wall_micros: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        let Edit::Trial { key, amount } = edit.clone() else { unreachable!("it was weighed") };
        CounterKind::edit(crdt, &Edit::Add { key, amount }, wall_micros, patches)
    }

    fn clear(key: &Key, value: CellValue) -> Vec<Edit> {
        CounterKind::clear(key, value).into_iter().map(own).collect()
    }

    fn fill(key: &Key, crdt: &Self::Crdt) -> Vec<Edit> {
        CounterKind::fill(key, crdt).into_iter().map(own).collect()
    }

    fn revert(
        crdt: &mut Self::Crdt,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        CounterKind::revert(crdt, step, copies, patches)
    }

    fn apply(
        crdt: &mut Self::Crdt,
        delta: &DeltaOf<Self>,
        patches: &mut Patches,
    ) -> Result<(), ApplyError> {
        CounterKind::apply(crdt, delta, patches)
    }

    fn check_order(counter: &Counter, delta: &DeltaOf<Self>) -> Result<(), ApplyError> {
        CounterKind::check_order(counter, delta)
    }

    fn has_applied(counter: &Counter, delta: &DeltaOf<Self>) -> bool {
        CounterKind::has_applied(counter, delta)
    }

    fn read(_: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        Ok(Edit::Trial { key, amount: needed(fields.amount.take(), "amount")? })
    }

    fn write(edit: Edit) -> Fields {
        let Edit::Trial { key, amount } = edit else { unreachable!("it was weighed") };
        Fields { amount: Some(amount), ..Fields::new("trial", key) }
    }
}
