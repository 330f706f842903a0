//! Set cells.

mod member;

use serde::Serialize;
use syncline_crdt::revert::Revert;
use syncline_crdt::{ApplyError, Crdt, OrSet};
use syncline_wire::Key;
use syncline_wire::native::Json;

use self::member::Member;
use crate::cell::edit::json::Fields;
use crate::cell::edit::{Edit, EditError};
use crate::cell::kind::{Aliases, CrdtEditError, DeltaOf, Kind, StepOf, Weight};
use crate::cell::patch::{Patch, Patches};
use crate::cell::transaction::Transaction;
use crate::cell::value::CellValue;

pub(crate) struct SetKind;

impl Kind for SetKind {
    type Crdt = OrSet<Member>;
    const VERBS: &[&str] = &["set_add", "set_remove"];
    const HOLDS_JSON: bool = true;

    fn value(set: &Self::Crdt) -> CellValue {
        CellValue::Set(Member::shown(set))
    }

    fn elements(value: CellValue) -> Vec<Json> {
        if let CellValue::Set(elements) = value {
            elements.into_iter().collect()
        } else {
            Vec::new()
        }
    }

    fn weigh(edit: &Edit) -> Option<Weight> {
        match edit {
            Edit::SetAdd { value, .. } => Some(Weight::Adds(value.as_str().len())),
            Edit::SetRemove { .. } => Some(Weight::OnlyRemoves),
            _ => None,
        }
    }

    fn edit(
        crdt: &mut Self::Crdt,
        edit: &Edit,
        _: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        let (Edit::SetAdd { value, .. } | Edit::SetRemove { value, .. }) = edit else {
            unreachable!("it was weighed")
        };
        let member = Member::new(value.clone());
        let change = |set: &mut Self::Crdt| match edit {
            Edit::SetAdd { .. } => member.clone().add_to(set),
            _ => member.remove_from(set),
        };
        noting(crdt, vec![&member], patches, change)
    }

    fn clear(key: &Key, value: CellValue) -> Vec<Edit> {
        Self::elements(value)
            .into_iter()
            .map(|value| Edit::SetRemove { key: key.clone(), value })
            .collect()
    }

    fn fill(key: &Key, crdt: &Self::Crdt) -> Vec<Edit> {
        let add = |value| Edit::SetAdd { key: key.clone(), value };
        match Member::shown(crdt) {
            none if none.is_empty() => {
                vec![Edit::SetRemove { key: key.clone(), value: Json::null() }]
            }
            shown => shown.into_iter().map(add).collect(),
        }
    }

    fn update(key: &Key, from: &Self::Crdt, to: &Self::Crdt) -> Result<Vec<Edit>, CrdtEditError> {
        let [from, to] = [from, to].map(Member::shown);
        let gone = from.difference(&to).cloned().map(Patch::SetRemove);
        let come = to.difference(&from).cloned().map(Patch::SetAdd);
        Ok(gone.chain(come).flat_map(|patch| patch.into_edits(key)).collect())
    }

    fn revert(
        crdt: &mut Self::Crdt,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        noting(crdt, step.elements().collect(), patches, |set| set.revert(step, copies))
    }

    fn apply(
        crdt: &mut Self::Crdt,
        delta: &DeltaOf<Self>,
        patches: &mut Patches,
    ) -> Result<(), ApplyError> {
        let members = delta.elements();
        if members.is_none() {
            patches.give_up();
        }
        noting(crdt, members.unwrap_or_default(), patches, |set| set.apply(delta))
    }

    fn read(verb: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        let value = fields.take_json()?;
        Ok(if verb == "set_add" {
            Edit::SetAdd { key, value }
        } else {
            Edit::SetRemove { key, value }
        })
    }

    fn write(edit: Edit) -> Fields {
        match edit {
            Edit::SetAdd { key, value } => {
                Fields { value: Some(value), ..Fields::new("set_add", key) }
            }
            Edit::SetRemove { key, value } => {
                Fields { value: Some(value), ..Fields::new("set_remove", key) }
            }
            _ => unreachable!("it was weighed"),
        }
    }
}

/// Makes a change to some members. Where another spelling of one is involved, it tells of no patch.
fn noting<E>(
    set: &mut OrSet<Member>,
    mut members: Vec<&Member>,
    patches: &mut Patches,
    change: impl FnOnce(&mut OrSet<Member>) -> Result<(), E>,
) -> Result<(), E> {
    if !patches.are_wanted() {
        return change(set);
    }
    members.sort_unstable();
    members.dedup();
    let presence =
        |set: &OrSet<Member>| Vec::from_iter(members.iter().map(|member| member.presence_in(set)));
    let (before, size) = (presence(set), set.len());
    change(set)?;
    let mut expected = size;
    for ((member, before), after) in members.iter().zip(before).zip(presence(set)) {
        match (before, after) {
            (Some(false), Some(true)) => {
                expected += 1;
                patches.extend([Patch::SetAdd(member.spelling().clone())])
            }
            (Some(true), Some(false)) => {
                expected -= 1;
                patches.extend([Patch::SetRemove(member.spelling().clone())])
            }
            (Some(_), Some(_)) => {}
            _ => patches.give_up(),
        }
    }
    if expected != set.len() || members.windows(2).any(|two| two[0].is_respelling_of(two[1])) {
        patches.give_up();
    }
    Ok(())
}

impl Transaction<'_> {
    /// Adds to a set. Elements are equal if their JSON text is, but for the order of an object's members.
    pub fn set_add(
        &mut self,
        key: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.apply(Edit::SetAdd { key: key.parse()?, value: Json::new(value)? })
    }

    /// Removes from a set. A concurrent addition survives this.
    pub fn set_remove(
        &mut self,
        key: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.apply(Edit::SetRemove { key: key.parse()?, value: Json::new(value)? })
    }
}
