//! Making a save's changes on the hub.

use std::sync::Arc;

use syncline_wire::Key;
use syncline_wire::native::{Call, Change, Condition, Json, Lease, ReasonCode, Save};

use super::cells::Cells;
use super::{Context, Denial, Mutation, Mutator, guard};
use crate::authority::admission::Reliance;
use crate::authority::judge::{Checked, Judge, Objection, returned, whole};
use crate::cell::{CellSource, Overlay, Staging};
use crate::limits::micros_since_1970;
use crate::{Edit, EditError, Limits, Transaction};

/// What makes them.
pub(crate) enum Maker<'a> {
    Mutator(Arc<Mutator>, &'a Call),
    Edits(&'a [Edit]),
}

impl Maker<'_> {
    /// Returns the save with its changes, moves and result. The room is not changed yet.
    pub(crate) fn run(
        &self,
        judge: &mut Judge,
        save: &Save,
        context: Context<'_>,
        (limits, source, leases): (&Limits, &CellSource<'_>, &Reliance),
    ) -> Result<(Save, Vec<Checked>), Objection> {
        let name = save.call.as_ref().map_or("", |call| call.mutator.as_str());
        let readable = judge.readable.clone();
        let mut overlay = Overlay::new(Cells::new(judge, source));
        let mut staging = Staging::new(micros_since_1970(context.now));
        staging.max_bytes = limits.save_bytes;
        let made = guard(format_args!("the mutator {name:?}"), context, || {
            let mut mutation = Mutation::new(Transaction::new(&mut overlay, &mut staging), context);
            let result = self.make(&mut mutation)?;
            Ok((mutation.is_skipped(), result))
        });
        let is_written = matches!(made, Ok((false, _)));
        let mut changes = if is_written { staging.changes(&overlay) } else { Vec::new() };
        let conditions = staging.conditions(&overlay, is_written);
        let mut edited = overlay.take_edited();
        let is_secret = |it: &Condition| {
            !it.key().as_str().starts_with(Lease::PREFIX)
                && !it.is_message()
                && !readable.covers(it.key().as_str())
        };
        let has_seen_secrets = overlay.cells.has_seen_secrets() || conditions.iter().any(is_secret);
        overlay.cells.finish()?;
        if has_seen_secrets {
            let detail = format!("the mutator {name:?} uses a cell that its caller may not read");
            return Err(returned(ReasonCode::Forbidden, detail));
        }
        let (_, result) = made?;
        if result.as_str().len() > limits.result_bytes {
            let detail = format!("the result of {name:?} passes {} bytes", limits.result_bytes);
            return Err(returned(ReasonCode::TooLarge, detail));
        }
        let keys = changes.iter().map(|it| &it.key).chain(conditions.iter().map(Condition::key));
        judge.confirmed.load(keys.map(Key::as_str), source)?;
        conditions.iter().try_for_each(|condition| leases.check(judge, condition))?;
        for (_, to) in staging.moves() {
            if let (Ok(at), Some(live)) =
                (changes.binary_search_by(|change| change.key.cmp(to)), edited.get(to))
            {
                changes[at].op = whole(to, live)?;
            }
        }
        let check = |change: &Change| judge.check_made(change, edited.remove(&change.key), limits);
        let checked = changes.iter().map(check).collect::<Result<_, _>>()?;
        let mut mutated = Save { changes, ..save.clone() };
        mutated.conditions.extend(
            conditions
                .into_iter()
                .filter(|it| it.is_message() || matches!(it, Condition::Move { .. })),
        );
        mutated.call.iter_mut().for_each(|call| call.result = Some(result.clone()));
        Ok((mutated, checked))
    }

    fn make(&self, room: &mut Mutation<'_>) -> Result<Json, Denial> {
        match self {
            Self::Mutator(mutator, call) => {
                mutator(room, &call.arguments.clone().unwrap_or_else(Json::null))
            }
            Self::Edits(edits) => {
                edits
                    .iter()
                    .try_for_each(|edit| room.apply(edit.clone()))
                    .map_err(as_from_a_replica)?;
                Ok(Json::null())
            }
        }
    }
}

/// The reason that the save would come back with, had a replica made it on other cells.
fn as_from_a_replica(error: EditError) -> Denial {
    let code = match error {
        EditError::WrongKind { .. } => ReasonCode::WrongKind,
        EditError::NoSuchCell(_) | EditError::Occupied(_) => ReasonCode::ConditionFailed,
        EditError::TooLarge { .. } => ReasonCode::TooLarge,
        _ => ReasonCode::Invalid,
    };
    Denial::new(code, error.to_string())
}
