//! Register cells.

use serde::Serialize;
use syncline_crdt::revert::Revert;
use syncline_crdt::{ApplyError, Crdt, LwwRegister, Stamp};
use syncline_wire::Key;
use syncline_wire::native::Json;

use super::item::Item;
use crate::cell::edit::json::Fields;
use crate::cell::edit::{Edit, EditError};
use crate::cell::kind::{Aliases, CrdtEditError, DeltaOf, Kind, StepOf, Weight};
use crate::cell::patch::{Patch, Patches};
use crate::cell::transaction::Transaction;
use crate::cell::value::CellValue;

pub(crate) struct RegisterKind;

fn held(register: &LwwRegister<Item>) -> Option<Json> {
    register.get().map(|item| item.0.clone())
}

impl Kind for RegisterKind {
    type Crdt = LwwRegister<Item>;
    const VERBS: &[&str] = &["assign"];
    const HOLDS_JSON: bool = true;

    fn value(register: &Self::Crdt) -> CellValue {
        CellValue::Register(held(register))
    }

    fn elements(value: CellValue) -> Vec<Json> {
        if let CellValue::Register(Some(value)) = value { vec![value] } else { Vec::new() }
    }

    fn weigh(edit: &Edit) -> Option<Weight> {
        if let Edit::Assign { value, .. } = edit {
            Some(Weight::Adds(value.as_str().len()))
        } else {
            None
        }
    }

    fn edit(
        crdt: &mut Self::Crdt,
        edit: &Edit,
        wall_micros: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        let Edit::Assign { value, .. } = edit else { unreachable!("it was weighed") };
        // A write replaces those that it saw whatever its stamp, so no clock need be kept.
        crdt.set(Item(value.clone()), Stamp { wall_micros, logical: 0, peer: crdt.peer() })?;
        patches.extend([Patch::Assign(Some(value.clone()))]);
        Ok(())
    }

    fn clear(key: &Key, _: CellValue) -> Vec<Edit> {
        Vec::from_iter(Json::new(&()).map(|value| Edit::Assign { key: key.clone(), value }))
    }

    fn fill(key: &Key, crdt: &Self::Crdt) -> Vec<Edit> {
        Patch::Assign(held(crdt)).into_edits(key)
    }

    fn update(key: &Key, _: &Self::Crdt, to: &Self::Crdt) -> Result<Vec<Edit>, CrdtEditError> {
        Ok(Self::fill(key, to))
    }

    fn revert(
        crdt: &mut Self::Crdt,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        crdt.revert(step, copies).map(|()| patches.extend([Patch::Assign(held(crdt))]))
    }

    fn apply(
        crdt: &mut Self::Crdt,
        delta: &DeltaOf<Self>,
        patches: &mut Patches,
    ) -> Result<(), ApplyError> {
        crdt.apply(delta)?;
        patches.extend([Patch::Assign(held(crdt))]);
        Ok(())
    }

    fn read(_: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        Ok(Edit::Assign { key, value: fields.take_json()? })
    }

    fn write(edit: Edit) -> Fields {
        let Edit::Assign { key, value } = edit else { unreachable!("it was weighed") };
        Fields { value: Some(value), ..Fields::new("assign", key) }
    }
}

impl Transaction<'_> {
    /// Writes a register. Of concurrent writes the one made last wins, whichever reaches the hub last.
    pub fn assign(
        &mut self,
        key: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.apply(Edit::Assign { key: key.parse()?, value: Json::new(value)? })
    }
}
