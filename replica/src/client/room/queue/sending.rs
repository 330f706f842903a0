//! How much of the queue is on its way to the hub, and what goes next.

use syncline_wire::native::{
    Condition, CrdtKind, KindSet, Op, Reason, ReasonCode, Save, SaveId, Submit,
};

use super::{Ending, Entry, Queue};
use crate::cell::run::{self, MOST_IN_RUNS, SHORTEST_RUN};
use crate::limits::{OVERHEAD_BYTES, save_size};
use crate::queued::Rounds;
use crate::{Limits, Ticket};

/// How many saves are sent at the start of a round. Each answer allows one more, so a refusal wastes about as
/// many saves as have gone through since the last.
const FIRST_SAVES: usize = 8;

#[derive(Debug)]
pub(super) struct Window {
    /// The last save passed since the room's subscription began, and the last that was sent.
    through: Option<Ticket>,
    last_sent: Option<SaveId>,
    bytes: usize,
    saves: usize,
    most_saves: usize,
    answers: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Misfit {
    /// It is larger than this.
    Size(usize),
    Kind(CrdtKind),
    Condition,
    /// The hub has decided its id in this round, with another copy's body.
    Decided(u64),
}

impl Entry {
    /// Whether the answer to its id in this round is for another copy's body.
    pub(crate) fn is_decided_for_a_copy(&self) -> bool {
        matches!(self.misfit, Some(Misfit::Decided(round)) if round == self.save().id.round())
    }
}

/// What a link to a hub can carry.
#[derive(Default)]
pub(crate) struct Capacity {
    pub(crate) limits: Limits,
    pub(crate) kinds: KindSet,
    pub(crate) has_runs: bool,
    pub(crate) has_moves: bool,
    pub(crate) has_selections: bool,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            through: None,
            last_sent: None,
            bytes: 0,
            saves: 0,
            most_saves: usize::MAX,
            answers: 0,
        }
    }
}

impl Window {
    /// A save has had its first answer.
    pub(super) fn land(&mut self, ticket: Ticket, weight: u32, ending: &Ending) {
        if Some(ticket) <= self.through {
            (self.bytes, self.saves) = (self.bytes - weight as usize, self.saves - 1);
        }
        if !matches!(ending, Ending::Unapplied(_)) {
            (self.most_saves, self.answers) = (self.most_saves.saturating_add(1), self.answers + 1);
        }
    }
}

impl Capacity {
    fn misfit(&self, save: &Save, size: usize) -> Option<Misfit> {
        let mut kinds = save.changes.iter().filter(|_| save.call.is_none()).filter_map(|change| {
            if let Op::Edit { kind, .. } = change.op { Some(kind) } else { None }
        });
        let is_newer = |condition: &Condition| {
            matches!(condition, Condition::Present { .. } | Condition::Move { .. })
        };
        let unknown = kinds.find(|kind| !self.kinds.contains(*kind)).map(Misfit::Kind);
        unknown
            .or((!self.has_moves && save.conditions.iter().any(is_newer))
                .then_some(Misfit::Condition))
            .or((size > self.limits.save_bytes).then_some(Misfit::Size(self.limits.save_bytes)))
    }
}

/// The saves of one frame.
#[derive(Default)]
struct Frame {
    saves: Vec<Save>,
    /// As the limits count them, and roughly as they travel.
    size: usize,
    bytes: usize,
    /// How many at the end form a run.
    run: usize,
    is_bare: bool,
}

impl Frame {
    /// Returns what the save counts for in the window, unless it belongs in the next frame.
    fn add(
        &mut self,
        save: &Save,
        is_bare: bool,
        Capacity { limits, has_runs, .. }: &Capacity,
    ) -> Option<usize> {
        let (size, is_in_run) = (
            save_size(save),
            *has_runs && self.saves.last().is_some_and(|last| run::continues(last, save)),
        );
        self.run = if is_in_run { self.run + 1 } else { 1 };
        let bytes = run::member(save)
            .filter(|_| self.run > SHORTEST_RUN)
            .map_or(size, |(_, delta)| delta.len());
        let fits = is_bare == self.is_bare
            && self.bytes + bytes <= limits.batch_bytes
            && self.size + size <= limits.save_bytes
            && self.saves.len() < MOST_IN_RUNS;
        if !fits && !self.saves.is_empty() {
            return None;
        }
        let mut save = if is_bare { Save::new(save.id, Vec::new()) } else { save.clone() };
        if save.call.is_some() {
            save.changes.clear();
        }
        self.saves.push(save);
        (self.size, self.bytes, self.is_bare) = (self.size + size, self.bytes + bytes, is_bare);
        Some(bytes.max(OVERHEAD_BYTES))
    }
}

impl Queue {
    pub(crate) fn has_in_flight(&self) -> bool {
        self.window.saves > 0
    }

    /// The last save that has been sent on this subscription.
    pub(crate) fn sent_through(&self) -> Option<Ticket> {
        self.window.through
    }

    /// How many saves may be on their way at once.
    pub(crate) fn most_in_flight(&self) -> usize {
        self.window.most_saves
    }

    /// Counts the saves that have had a final answer.
    pub(crate) fn answers(&self) -> u64 {
        self.window.answers
    }

    /// Takes every save for unsent again.
    pub(crate) fn rewind(&mut self) {
        self.window = Window {
            most_saves: self.window.most_saves,
            answers: self.window.answers,
            ..Window::default()
        };
    }

    pub(crate) fn slow_down(&mut self) {
        self.window.most_saves = FIRST_SAVES;
    }

    /// Has a save sent again as a bare id, to learn what has become of it.
    pub(crate) fn ask_again(&mut self, ticket: Ticket) {
        self.get(ticket)
            .into_iter()
            .for_each(|entry| entry.misfit = Some(Misfit::Decided(entry.save().id.round())));
        self.rewind();
    }

    /// Has a save wait until the hub has been asked about its blobs again.
    pub(crate) fn upload_again(&mut self, ticket: Ticket) {
        if let Some(queued) = self.entries.get(&ticket).and_then(|entry| entry.stretch.alone()) {
            self.uploads.add(queued);
        }
    }

    /// Why only the id of a save was sent, if a blob could not be given or the link cannot carry it.
    pub(crate) fn hindrance(&self, ticket: Ticket) -> Option<Reason> {
        let entry = self.alone(ticket)?;
        let unsupported = |what| {
            Reason::new(
                ReasonCode::Unsupported,
                format!("the hub {what}; upgrade it, and retry the draft"),
            )
        };
        self.uploads.failure(ticket).cloned().or_else(|| match entry.misfit? {
            Misfit::Size(limit) => {
                let detail = format!(
                    "it has {} bytes, and the hub's limit is {limit}",
                    save_size(entry.save())
                );
                Some(Reason::new(ReasonCode::TooLarge, detail))
            }
            Misfit::Kind(kind) => Some(unsupported(format!("has no {kind} cells"))),
            Misfit::Condition => {
                Some(unsupported("can neither move a cell nor expect one to be present".into()))
            }
            Misfit::Decided(_) => None,
        })
    }

    /// The next frame of saves from `start` on and before `end`, if the window has room for one. Saves that
    /// cannot be accepted, because the room is barred or something hinders them, go as bare ids to be settled.
    pub(crate) fn next_submit(
        &mut self,
        (start, end): (Ticket, Ticket),
        is_barred: bool,
        capacity: &Capacity,
        wall_micros: u64,
    ) -> Option<Submit> {
        if self.has_in_flight() && self.window.bytes >= capacity.limits.in_flight_bytes {
            return None;
        }
        let end = self
            .uploads
            .first_blocked()
            .filter(|_| !is_barred)
            .map_or(end, |blocked| blocked.min(end));
        let (after, mut frame) =
            (self.window.last_sent.filter(|_| self.has_in_flight()), Frame::default());
        while self.window.saves < self.window.most_saves
            && let Some(ticket) = self
                .first_from(self.window.through.map_or(start, Ticket::next))
                .filter(|it| *it < end)
            && self.get(ticket).is_some()
            && let Some(entry) = self.alone(ticket).filter(|entry| self.is_due(entry))
        {
            if entry.ending.is_none() {
                let decided = entry.misfit.filter(|_| entry.is_decided_for_a_copy());
                let misfit =
                    decided.or_else(|| capacity.misfit(entry.save(), save_size(entry.save())));
                let is_bare =
                    is_barred || misfit.is_some() || self.uploads.failure(ticket).is_some();
                let (id, Some(weight)) =
                    (entry.save().id, frame.add(entry.save(), is_bare, capacity))
                else {
                    break;
                };
                let weight = u32::try_from(weight).unwrap_or(u32::MAX);
                self.entries
                    .entry(ticket)
                    .and_modify(|entry| (entry.misfit, entry.weight) = (misfit, weight));
                let window = &mut self.window;
                (window.bytes, window.saves, window.last_sent) =
                    (window.bytes + weight as usize, window.saves + 1, Some(id));
            }
            self.window.through = Some(ticket);
        }
        let Frame { saves, is_bare: settle, .. } = frame;
        let sent_at = saves.iter().any(|save| save.deadline.is_some()).then_some(wall_micros);
        (!saves.is_empty()).then_some(Submit { after, saves, sent_at, settle })
    }

    /// Whether sending can go on with a save, or past it.
    fn is_due(&self, entry: &Entry) -> bool {
        match entry.ending() {
            // A new round begins there.
            Some(Ending::Unapplied(_)) => false,
            Some(Ending::Accepted { id, .. }) => id.round() <= entry.save().id.round(),
            Some(_) => true,
            None => self.keeps_its_turn(entry.save()),
        }
    }

    /// The first release's saves have no [guards](Self::guard), so one may have to wait for those before it.
    fn keeps_its_turn(&self, save: &Save) -> bool {
        let Some(before) =
            self.window.last_sent.filter(|id| self.has_in_flight() && !save.builds_on.contains(id))
        else {
            return true;
        };
        let before = self.ticket_of(before).and_then(|ticket| self.alone(ticket));
        let mut links = before.iter().flat_map(|entry| &entry.save().builds_on);
        links.all(|link| save.builds_on.contains(link) || !self.may_fail(*link))
    }
}
