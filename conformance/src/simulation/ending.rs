//! What must hold once the faults have stopped.

use std::collections::BTreeSet;
use std::time::Duration;

use syncline_replica::State;
use syncline_wire::native::SaveId;

use super::Simulation;
use super::model::History;
use super::referee::{Broken, Entry, Promise};

/// Longer than any backoff, so that nothing is still waiting to be tried.
const QUIET: Duration = Duration::from_secs(45);

/// How long after the storm the quiet must have begun.
const RECOVERY: Duration = Duration::from_secs(240);

impl Simulation {
    pub(super) fn has_settled(&self) -> Result<bool, Broken> {
        let (last, storm) = (self.last_traffic, self.plan.storm);
        Promise::Settles
            .require(last < storm + RECOVERY, format_args!("the traffic does not stop"))?;
        Ok(self.agenda.now() > last.max(storm) + QUIET)
    }

    pub(super) fn check_ending(&mut self) -> Result<(), Broken> {
        self.check_presence()?;
        self.policy().check_tended(&self.store.rooms, self.agenda.wall())?;
        if self.plan.has_backend {
            self.check_webhook_has_all()?;
            self.check_invitation_is_used()?;
        }
        (0..self.plan.rooms.len()).try_for_each(|room| self.check_blobs(room))?;
        for device in 0..self.devices.len() {
            let status = self.devices[device].process.engine.status();
            let is_well = status.state == State::Synced && status.storage_failure.is_none();
            Promise::Settles.require(is_well, format_args!("device{device} ends as {status:?}"))?;
            let app = &self.devices[device].app;
            let is_done = app.downloads.is_empty() && app.views.is_empty();
            Promise::Settles.require(
                is_done,
                format_args!("device{device} is still fetching a blob or a view"),
            )?;
            self.check_converged(device, false)?;
            // What counts is what is on the disk.
            self.crash_device(device)?;
            self.referee.tally.crashes -= 1;
            self.check_converged(device, true)?;
            (0..self.plan.rooms.len()).try_for_each(|room| self.check_fates(device, room))?;
        }
        (0..self.plan.rooms.len()).try_for_each(|room| self.check_order(room))
    }

    fn check_converged(&self, device: usize, is_reopened: bool) -> Result<(), Broken> {
        for (room, history) in self.referee.histories.iter().enumerate() {
            // It may have released a room that a restored hub does not list before it could rewind that.
            if is_reopened
                && self.devices[device].is_onlooker
                && history.epoch().get() == 0
                && self.referee.tally.restores > 0
            {
                continue;
            }
            let first = Vec::from_iter(self.shown(0, room).scan("").map(|(_, value)| value));
            let shown = self.shown(device, room);
            let differs = |why| {
                Promise::MatchesModel.broken(format_args!("device{device} ends wrong: {why}"))
            };
            history.state.compare(&shown).map_err(differs)?;
            // The model knows what a cell holds, but not in which order.
            let agrees = shown.scan("").map(|(_, value)| value).eq(first);
            Promise::Settles
                .require(agrees, format_args!("device{device} differs from device0"))?;
        }
        Ok(())
    }

    /// A restored hub may take a lost save from a copy of the replica that has it as a draft.
    fn has_twins_across_a_restore(&self) -> bool {
        self.referee.tally.copies > 0 && self.referee.tally.restores > 0
    }

    fn check_fates(&self, device: usize, room: usize) -> Result<(), Broken> {
        let drafts: BTreeSet<_> =
            self.shown(device, room).drafts().map(|draft| draft.id()).collect();
        for (ticket, Entry { id, is_attended, .. }) in &self.devices[device].ledgers[room].entries {
            let is_logged = self.referee.histories[room].epochs.contains_key(id);
            let came_back = *is_attended || drafts.contains(ticket);
            let has_ended = is_logged || came_back || self.referee.attempts[room][id].is_satisfied;
            Promise::NothingLost
                .require(has_ended, format_args!("{id} of device{device} has vanished"))?;
            // So may any hub, in a later round, from a copy that has never heard of the refusal.
            let is_twin = self.has_twins_across_a_restore()
                || self.referee.tally.copies > 0
                    && self.referee.histories[room].rebased.contains(id);
            let is_both = is_logged && came_back && !is_twin;
            Promise::ExactlyOnce
                .require(!is_both, format_args!("{id} is in the log, and came back too"))?;
        }
        Ok(())
    }

    fn check_order(&self, room: usize) -> Result<(), Broken> {
        let History { epochs, rebased, .. } = &self.referee.histories[room];
        for (id, epoch) in epochs.iter().filter(|_| !self.has_twins_across_a_restore()) {
            // A save whose base a restore has lost holds back only those that share a cell with it.
            // Nor does one that is a draft on the copy which has gone on.
            let is_held = |earlier: &&SaveId| {
                let is_twin = self.referee.copied_writers.contains(&earlier.writer)
                    && self.referee.ever_returned.contains(&(room, **earlier));
                !(rebased.contains(earlier) && (self.referee.tally.restores > 0 || is_twin))
            };
            let mut earlier = self.referee.attempts[room][id].behind.iter().filter(is_held);
            if let Some(overtaken) = earlier.find(|earlier| epochs.get(earlier) > Some(epoch)) {
                return Err(Promise::InOrder.broken(format_args!("{id} has overtaken {overtaken}")));
            }
        }
        Ok(())
    }
}
