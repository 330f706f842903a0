//! Where each command stands.

use std::collections::{BTreeMap, HashSet};

use syncline_wire::plain::{
    CommandCancel, CommandEvent, CommandEventKind, CommandProjection, CommandState, CommandStatus,
    CommandSubmit, Dedupe, Frame, Id, Receipt, ReceiptOutcome,
};

use crate::{Folded, ProjectionError, ProjectionLimits, ReceiptProjection};

/// Folds command frames and receipts into the state of each command. Both ends of a link keep one,
/// and fold what they send as well as what they receive.
///
/// Only a terminal receipt ends a command. Events and cancels do not, and whatever names another
/// generation than the command's is ignored.
#[derive(Debug, Default)]
pub struct CommandPlane {
    generation: u64,
    commands: BTreeMap<Id, Command>,
    receipts: ReceiptProjection,
    limits: ProjectionLimits,
}

#[derive(Debug)]
struct Command {
    state: CommandState,
    /// Unknown for a command that was learned from a projection.
    idempotency_key: Option<Id>,
    events: HashSet<Id>,
    is_cancel_requested: bool,
    has_conflict: bool,
}

impl CommandPlane {
    /// A plane with no commands.
    pub fn new(limits: ProjectionLimits) -> Self {
        Self { receipts: ReceiptProjection::new(limits), limits, ..Self::default() }
    }

    /// Takes in a frame. It is [`Folded::Recorded`] if any part of it is. A part that is refused
    /// does not keep out the others.
    pub fn fold(&mut self, frame: &Frame) -> Result<Folded, ProjectionError> {
        match frame {
            Frame::CommandSubmit(submit) => self.submit(submit),
            Frame::CommandCancel(cancel) => Ok(self.cancel(cancel)),
            Frame::CommandEvents(batch) => {
                summarize(batch.events.iter().map(|event| self.event(event)))
            }
            Frame::CausalReceipts(batch) => {
                summarize(batch.receipts.iter().map(|receipt| self.receipt(receipt)))
            }
            Frame::CommandProjection(image) if image.generation < self.generation => {
                Ok(Folded::Stale)
            }
            Frame::CommandProjection(image) => {
                self.generation = image.generation;
                summarize(image.commands.iter().map(|state| self.adopt(state)))
            }
            _ => Ok(Folded::Unknown),
        }
    }

    /// Where a command stands. After its terminal receipts disagreed, this stays an error.
    pub fn get(&self, command: &str) -> Result<Option<&CommandState>, ProjectionError> {
        match self.commands.get_key_value(command) {
            Some((id, known)) if known.has_conflict => Err(ProjectionError::Conflict(id.clone())),
            found => Ok(found.map(|(_, known)| &known.state)),
        }
    }

    /// Every command that is not in conflict, by id: the frame that brings a peer up to date.
    pub fn projection(&self) -> CommandProjection {
        CommandProjection {
            generation: self.generation,
            commands: self
                .commands
                .values()
                .filter(|known| !known.has_conflict)
                .map(|known| known.state.clone())
                .collect(),
        }
    }

    /// For a target: whether it has been asked to give up a command. It answers with a rejected
    /// receipt whose reason is `cancelled`.
    pub fn is_cancel_requested(&self, command: &str) -> bool {
        self.commands.get(command).is_some_and(|known| known.is_cancel_requested)
    }

    /// For a target: another, unfinished command that `submit` repeats or supersedes by its policy.
    pub fn overlapping(&self, submit: &CommandSubmit) -> Option<&CommandState> {
        let goes_by_key =
            submit.policy.supersede || submit.policy.dedupe == Dedupe::SameIdempotencyKey;
        let same_key = self
            .commands
            .values()
            .filter(|known| known.idempotency_key.as_ref() == Some(&submit.idempotency_key));
        same_key
            .map(|known| &known.state)
            .find(|state| goes_by_key && !state.terminal && state.command_id != submit.command_id)
    }

    /// Drops a command. A repeat of it would then count as new.
    pub fn forget(&mut self, command: &str) {
        self.commands.remove(command);
        self.receipts.forget(command);
    }

    fn submit(&mut self, submit: &CommandSubmit) -> Result<Folded, ProjectionError> {
        if self.commands.contains_key(&submit.command_id) {
            return Ok(Folded::Duplicate);
        }
        let state = CommandState {
            command_id: submit.command_id.clone(),
            status: CommandStatus::Submitted,
            terminal: false,
            generation: submit.authority_generation,
            reason: None,
            terminal_receipt_id: None,
            last_event_id: None,
        };
        self.insert(state, Some(submit.idempotency_key.clone()))
    }

    fn insert(
        &mut self,
        state: CommandState,
        idempotency_key: Option<Id>,
    ) -> Result<Folded, ProjectionError> {
        self.receipts.track(state.command_id.clone(), state.generation)?;
        self.generation = self.generation.max(state.generation);
        let command = Command {
            state,
            idempotency_key,
            events: HashSet::new(),
            is_cancel_requested: false,
            has_conflict: false,
        };
        self.commands.insert(command.state.command_id.clone(), command);
        Ok(Folded::Recorded)
    }

    /// A command that can still change, or why there is none.
    fn open(&mut self, id: &Id, generation: u64) -> Result<&mut Command, Folded> {
        match self.commands.get_mut(id) {
            None => Err(Folded::Unknown),
            Some(known) if known.state.generation != generation => Err(Folded::Stale),
            Some(known) if known.state.terminal => Err(Folded::TooLate),
            Some(known) => Ok(known),
        }
    }

    fn cancel(&mut self, cancel: &CommandCancel) -> Folded {
        match self.open(&cancel.command_id, cancel.authority_generation) {
            Ok(command) if command.is_cancel_requested => Folded::Duplicate,
            Ok(command) => {
                command.is_cancel_requested = true;
                Folded::Recorded
            }
            Err(ignored) => ignored,
        }
    }

    fn event(&mut self, event: &CommandEvent) -> Result<Folded, ProjectionError> {
        let limit = self.limits.reports_per_request;
        let command = match self.open(&event.command_id, event.generation) {
            Ok(command) if command.events.contains(&event.event_id) => {
                return Ok(Folded::Duplicate);
            }
            Ok(command) if command.events.len() >= limit => return Err(ProjectionError::Full),
            Ok(command) => command,
            Err(ignored) => return Ok(ignored),
        };
        command.events.insert(event.event_id.clone());
        command.state.last_event_id = Some(event.event_id.to_string());
        command.state.status = command.state.status.max(match event.kind {
            CommandEventKind::Observed | CommandEventKind::Accepted => CommandStatus::Accepted,
            CommandEventKind::Started | CommandEventKind::Progress => CommandStatus::Running,
            _ => CommandStatus::Submitted,
        });
        Ok(Folded::Recorded)
    }

    fn receipt(&mut self, receipt: &Receipt) -> Result<Folded, ProjectionError> {
        let Some(command) = self.commands.get_mut(&receipt.causation_id) else {
            return Ok(Folded::Unknown);
        };
        match self.receipts.fold(receipt) {
            Ok(Folded::Recorded) | Err(ProjectionError::Conflict(_)) => {}
            other => return other,
        }
        let status = match (receipt.outcome, receipt.reason.as_deref()) {
            (ReceiptOutcome::Observed | ReceiptOutcome::Accepted, _) => CommandStatus::Accepted,
            (ReceiptOutcome::Applied, _) => CommandStatus::Applied,
            (ReceiptOutcome::Rejected, Some("cancelled")) => CommandStatus::Cancelled,
            (ReceiptOutcome::Rejected, Some("superseded")) => CommandStatus::Superseded,
            (ReceiptOutcome::Rejected, Some("timed_out")) => CommandStatus::TimedOut,
            (ReceiptOutcome::Rejected, _) => CommandStatus::Rejected,
        };
        let terminal = status.is_terminal();
        command.advance(CommandState {
            status,
            terminal,
            reason: receipt.reason.clone().filter(|_| terminal),
            terminal_receipt_id: terminal.then(|| receipt.receipt_id.to_string()),
            ..command.state.clone()
        })
    }

    fn adopt(&mut self, state: &CommandState) -> Result<Folded, ProjectionError> {
        if state.terminal != state.status.is_terminal()
            || state.terminal != state.terminal_receipt_id.is_some()
        {
            return Err(ProjectionError::Inconsistent(state.command_id.clone()));
        }
        let state = state.clone();
        match self.commands.get_mut(&state.command_id) {
            Some(known) if known.state.generation == state.generation => known.advance(state),
            Some(known) if known.state.generation > state.generation => Ok(Folded::Stale),
            // A new authority neither reopens nor overturns what has ended.
            Some(known) if known.state.terminal => known.advance(state),
            known => {
                let key = known.and_then(|known| known.idempotency_key.take());
                self.insert(state, key)
            }
        }
    }
}

impl Command {
    fn advance(&mut self, next: CommandState) -> Result<Folded, ProjectionError> {
        let is_applied = |state: &CommandState| state.status == CommandStatus::Applied;
        if self.state.terminal && next.terminal && is_applied(&self.state) != is_applied(&next) {
            self.has_conflict = true;
            return Err(ProjectionError::Conflict(next.command_id));
        }
        if self.state.terminal {
            return Ok(Folded::TooLate);
        }
        if next.status >= self.state.status {
            self.state = next;
        }
        Ok(Folded::Recorded)
    }
}

fn summarize(
    parts: impl Iterator<Item = Result<Folded, ProjectionError>>,
) -> Result<Folded, ProjectionError> {
    let mut summary = Ok(Folded::Duplicate);
    for part in parts {
        if summary.is_ok() && (part.is_err() || summary != Ok(Folded::Recorded)) {
            summary = part;
        }
    }
    summary
}
