//! Counter cells.

use syncline_crdt::revert::Revert;
use syncline_crdt::{ApplyError, Counter, Crdt};
use syncline_wire::Key;

use crate::cell::edit::json::{Fields, needed};
use crate::cell::edit::{Edit, EditError};
use crate::cell::kind::{Aliases, CrdtEditError, DeltaOf, Kind, StepOf, Weight};
use crate::cell::patch::{Patch, Patches};
use crate::cell::transaction::Transaction;
use crate::cell::value::CellValue;

pub(crate) struct CounterKind;

impl Kind for CounterKind {
    type Crdt = Counter;
    const VERBS: &[&str] = &["add"];
    /// Its totals skip the additions between.
    const CATCHES_UP_BY_DELTA: bool = false;

    fn value(counter: &Counter) -> CellValue {
        CellValue::Counter(counter.value())
    }

    fn weigh(edit: &Edit) -> Option<Weight> {
        matches!(edit, Edit::Add { .. }).then_some(Weight::Adds(0))
    }

    fn edit(
        crdt: &mut Self::Crdt,
        edit: &Edit,
        _: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        let Edit::Add { amount, .. } = edit else { unreachable!("it was weighed") };
        crdt.add(*amount)?;
        patches.extend([Patch::Add((*amount).into())]);
        Ok(())
    }

    fn clear(key: &Key, value: CellValue) -> Vec<Edit> {
        let CellValue::Counter(sum) = value else { return Vec::new() };
        Patch::Add(-sum).into_edits(key)
    }

    fn fill(key: &Key, crdt: &Self::Crdt) -> Vec<Edit> {
        Patch::Add(crdt.value())
            .into_edits(key)
            .into_iter()
            .chain([Edit::Add { key: key.clone(), amount: 0 }])
            .collect()
    }

    fn update(key: &Key, from: &Counter, to: &Counter) -> Result<Vec<Edit>, CrdtEditError> {
        Ok(Patch::Add(to.value().wrapping_sub(from.value())).into_edits(key))
    }

    fn revert(
        crdt: &mut Self::Crdt,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        patches.extend([Patch::Add(-step)]);
        crdt.revert(step, copies)
    }

    fn apply(
        crdt: &mut Self::Crdt,
        delta: &DeltaOf<Self>,
        patches: &mut Patches,
    ) -> Result<(), ApplyError> {
        let before = crdt.value();
        crdt.apply(delta)?;
        patches.extend([Patch::Add(crdt.value().wrapping_sub(before))]);
        Ok(())
    }

    fn check_order(counter: &Counter, delta: &DeltaOf<Self>) -> Result<(), ApplyError> {
        counter.check_in_order(delta)
    }

    fn has_applied(counter: &Counter, delta: &DeltaOf<Self>) -> bool {
        let mut after = counter.clone();
        after.apply(delta).is_ok() && after.version() == counter.version()
    }

    fn read(_: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        Ok(Edit::Add { key, amount: needed(fields.amount.take(), "amount")? })
    }

    fn write(edit: Edit) -> Fields {
        let Edit::Add { key, amount } = edit else { unreachable!("it was weighed") };
        Fields { amount: Some(amount), ..Fields::new("add", key) }
    }
}

impl Transaction<'_> {
    /// Adds to a counter, which starts at 0.
    pub fn add(&mut self, key: &str, amount: i64) -> Result<(), EditError> {
        self.apply(Edit::Add { key: key.parse()?, amount })
    }
}
