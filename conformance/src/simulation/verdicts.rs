//! Whether the hub had a reason for each save that it kept out of the log.

use syncline_replica::store::HubCommit;
use syncline_wire::native::{Outcome, ReasonCode, SaveId, Verdict};

use super::Simulation;
use super::model::State;
use super::referee::{Broken, Promise, first_id};
use super::workload::{Manner, Step, is_forbidden};

fn is_gap(verdict: &Verdict) -> bool {
    matches!(verdict, Verdict::Returned(reason) if matches!(reason.code, ReasonCode::Skipped | ReasonCode::Forbidden))
}

impl Simulation {
    /// A commit has reached the hub's disk, and taken the room from `before` to what it is now.
    pub(super) fn check_decisions(
        &mut self,
        room: usize,
        commit: &HubCommit,
        before: &State,
    ) -> Result<(), Broken> {
        for decision in &commit.decisions {
            // A new round skips more ids than anyone has used.
            let (writer, span) = (decision.writer, decision.span.first..=decision.span.last);
            let ends = [*span.start(), *span.end()].map(|sequence| SaveId { writer, sequence });
            if ends.iter().any(|id| first_id(*id) != *id) && is_gap(&decision.verdict) {
                self.referee.histories[room].gaps.push((writer, span));
                continue;
            }
            for sequence in span {
                let id = SaveId { writer, sequence };
                let is_new = self.referee.histories[room].decided.insert(id);
                let has_reason = !is_new || self.has_reason(room, id, &decision.verdict, before);
                Promise::MatchesModel.require(
                    has_reason,
                    format_args!("{id} has no cause for {:?}", decision.verdict),
                )?;
            }
        }
        Ok(())
    }

    /// The order within a commit is not known, so a cell that it changed may be any cause.
    fn has_reason(&self, room: usize, id: SaveId, verdict: &Verdict, before: &State) -> bool {
        let (history, tally) = (&self.referee.histories[room], &self.referee.tally);
        let (id, is_rebased) = (first_id(id), first_id(id) != id);
        let Some(attempt) = self.referee.attempts[room].get(&id) else {
            let mut ledgers = self.devices.iter().map(|device| &device.ledgers[room]);
            return is_gap(verdict) && ledgers.any(|ledger| !ledger.never_queued.is_empty());
        };
        let (number, work) = (attempt.work, &self.referee.works[attempt.work]);
        let is_call = |ending| work.manner == Manner::Call && number % 8 == ending;
        let any_step = |test: &dyn Fn(&str, Step) -> bool| {
            work.steps.iter().any(|(key, step)| test(key, *step))
        };
        let is_copied = |id: &SaveId| self.referee.copied_writers.contains(&id.writer);
        let has_changed = |key: &str| before.revision(key) != history.state.revision(key);
        let code = match verdict {
            Verdict::Accepted { .. } => return history.epochs.contains_key(&id),
            Verdict::Satisfied { .. } => {
                return is_call(0)
                    || (work.manner == Manner::Keyed && history.works.contains(&number));
            }
            Verdict::Returned(reason) => reason.code,
        };
        // A cell that came and went within the commit leaves no sign.
        let may_have_changed = |key: &str| {
            has_changed(key) || (before.revision(key).is_none() && history.epoch() > before.epoch)
        };
        match code {
            ReasonCode::ConditionFailed => any_step(
                &|key, step| matches!(step, Step::Expect(wanted) if wanted != before.revision(key) || may_have_changed(key)),
            ),
            ReasonCode::WrongKind => {
                any_step(&|key, step| !before.fits(key, step) || may_have_changed(key))
            }
            ReasonCode::DeadGeneration => {
                tally.restores > 0 || any_step(&|key, _| history.state.was_deleted(key))
            }
            ReasonCode::Dependency => {
                let is_call = |id| {
                    self.referee.works[self.referee.attempts[room][id].work].manner == Manner::Call
                };
                attempt
                    .behind
                    .iter()
                    .any(|earlier| !history.is_logged_in_first_round(*earlier) || is_call(earlier))
            }
            ReasonCode::Expired => {
                work.expires_at.is_some_and(|at| at <= self.agenda.now() || tally.skews > 0)
            }
            ReasonCode::Denied => {
                is_call(1)
                    || any_step(
                        &|key, step| matches!((key, step), ("guarded", Step::Put(value)) if is_forbidden(value)),
                    )
            }
            ReasonCode::HookFailed => is_call(2),
            ReasonCode::ForbiddenTransition => any_step(&|key, _| key == "state"),
            // What a save builds on can be missing only if a hub lost it, if its cell was deleted
            // and made again, or if a copy of its replica, or that before a crash, has rebased the earlier saves otherwise.
            ReasonCode::MissingBase | ReasonCode::Invalid => {
                let is_shared = attempt.behind.iter().chain([&id]).any(is_copied);
                let adds = any_step(&|_, step| matches!(step, Step::Add(_)));
                tally.restores > 0
                    || any_step(&|key, _| history.state.was_deleted(key))
                    || is_rebased
                        && (is_shared && code == ReasonCode::MissingBase
                            || (is_shared || tally.crashes > 0) && adds)
            }
            ReasonCode::Forbidden => self.needs_admission(&work.scope.1, room),
            ReasonCode::Contested => is_rebased && is_copied(&id),
            ReasonCode::Skipped => tally.restores > 0,
            _ => false,
        }
    }

    /// An outcome is leaving the hub.
    pub(super) fn check_outcome(
        &mut self,
        room: usize,
        Outcome { save, verdict }: &Outcome,
    ) -> Result<(), Broken> {
        let history = &self.referee.histories[room];
        let is_stored = match verdict {
            Verdict::Accepted { .. } => history.epochs.contains_key(&first_id(*save)),
            // A copy of the replica has rebased it otherwise.
            Verdict::Returned(reason)
                if reason.code == ReasonCode::ReusedId
                    && history.epochs.contains_key(&first_id(*save)) =>
            {
                true
            }
            _ => {
                history.decided.contains(save)
                    || history.gaps.iter().any(|(writer, span)| {
                        *writer == save.writer && span.contains(&save.sequence)
                    })
            }
        };
        if let (Verdict::Satisfied { .. }, Some(attempt)) =
            (verdict, self.referee.attempts[room].get_mut(&first_id(*save)))
        {
            attempt.is_satisfied = true;
        }
        Promise::DiskFirst
            .require(is_stored, format_args!("the hub has not stored that {save} is {verdict:?}"))
    }
}
