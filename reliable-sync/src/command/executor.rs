//! The answering side: each command runs at most once, and ends in one receipt.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::time::{Duration, Instant};

use syncline_wire::Session;
use syncline_wire::plain::{
    CausalReceipts, CommandEvent, CommandEventKind, CommandEvents, CommandSubmit, Dedupe, Frame,
    Id, Receipt, ReceiptOutcome,
};

use crate::ProjectionLimits;

/// What an [`Executor`] asks of its application.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Order {
    /// Run this, and then call [`Executor::finish`].
    Run(Box<CommandSubmit>),
    /// Give a running command up if it has had no effect yet, and finish it with this reason: `cancelled`, `superseded` or `timed_out`.
    Stop(Id, &'static str),
}

/// Admits one caller's commands by their policies, without I/O. It outlives the caller's links.
///
/// A command that the application has been told to run ends only when that says how. So no receipt says that it had no effect, unless that is so.
#[derive(Debug)]
pub struct Executor {
    name: String,
    generation: u64,
    limits: ProjectionLimits,
    unfinished: HashMap<Id, Unfinished>,
    /// With each its idempotency key.
    ended: BTreeMap<Id, (Id, Receipt)>,
    /// For an idempotency key, a command that has been applied, and those that are to run or running.
    applied: HashMap<Id, Id>,
    by_key: HashMap<Id, Vec<Id>>,
    deadlines: BTreeSet<(Instant, Id)>,
    orders: VecDeque<Order>,
    outgoing: VecDeque<Frame>,
}

#[derive(Debug)]
struct Unfinished {
    key: Id,
    is_preemptible: bool,
    deadline: Option<Instant>,
    is_running: bool,
    is_stopping: bool,
    events: usize,
    /// The commands that repeat it, and end as it does.
    repeats: Vec<Id>,
}

impl Executor {
    /// An executor that signs its receipts with `name`, and runs only the commands that are meant for this generation.
    pub fn new(name: impl Into<String>, generation: u64, limits: ProjectionLimits) -> Self {
        let (unfinished, ended, applied, by_key, deadlines, orders, outgoing) = Default::default();
        Self {
            name: name.into(),
            generation,
            limits,
            unfinished,
            ended,
            applied,
            by_key,
            deadlines,
            orders,
            outgoing,
        }
    }

    /// The terminal receipts, each with its command's idempotency key. To run nothing twice across a crash, store them with
    /// the commands' effects before you [transmit](Self::poll_transmit).
    pub fn receipts(&self) -> impl Iterator<Item = &(Id, Receipt)> {
        self.ended.values()
    }

    /// Takes one of those back after a restart.
    pub fn restore(&mut self, key: Id, receipt: Receipt) {
        if receipt.outcome == ReceiptOutcome::Applied {
            self.applied.entry(key.clone()).or_insert_with(|| receipt.causation_id.clone());
        }
        self.ended.insert(receipt.causation_id.clone(), (key, receipt));
    }

    /// Drops a command that has ended, to make room. A repeat of it would run again.
    pub fn forget(&mut self, command: &Id) {
        if let Some((key, _)) =
            self.ended.remove(command).filter(|(key, _)| self.applied.get(key) == Some(command))
        {
            self.applied.remove(&key);
        }
    }

    /// A new link is open. It sends every terminal receipt again, since the last link may have lost some.
    pub fn connected(&mut self) {
        let receipts = Vec::from_iter(self.receipts().map(|(_, receipt)| receipt.clone()));
        self.outgoing = receipts
            .chunks(256)
            .map(|some| Frame::CausalReceipts(CausalReceipts { receipts: some.to_vec() }))
            .collect();
    }

    /// Takes a frame from a link with these terms. It ignores all but submits and cancels.
    pub fn receive(&mut self, frame: &Frame, session: &Session, now: Instant) {
        match frame {
            Frame::CommandSubmit(submit) => self.admit(submit, session, now),
            Frame::CommandCancel(cancel) if cancel.authority_generation == self.generation => {
                self.stop(&cancel.command_id, "cancelled")
            }
            _ => {}
        }
    }

    fn admit(&mut self, submit: &CommandSubmit, session: &Session, now: Instant) {
        let CommandSubmit { command_id: id, idempotency_key: key, policy, .. } = submit;
        if let Some((_, receipt)) = self.ended.get(id) {
            return self.send(receipt.clone());
        }
        let refusal = match submit.required_features.iter().find(|it| !session.has(it)) {
            _ if self.unfinished.contains_key(id) => return,
            _ if self.unfinished.len() + self.ended.len() >= self.limits.requests => {
                return self.send(self.receipt(
                    id,
                    submit.authority_generation,
                    Err("too many commands are tracked".into()),
                ));
            }
            _ if submit.authority_generation != self.generation => {
                Some(format!("the generation is {}", self.generation))
            }
            missing => missing.map(|feature| format!("the link lacks the feature {feature:?}")),
        };
        if let Some(reason) = refusal {
            return self
                .record(key.clone(), self.receipt(id, submit.authority_generation, Err(reason)));
        }
        let mut new = Unfinished {
            key: key.clone(),
            is_preemptible: policy.cancel_on_preempt,
            deadline: None,
            is_running: false,
            is_stopping: false,
            events: 0,
            repeats: Vec::new(),
        };
        let (earlier, goes_by_key) = (
            self.by_key.get(key).cloned().unwrap_or_default(),
            policy.dedupe == Dedupe::SameIdempotencyKey,
        );
        match earlier.last().and_then(|latest| self.unfinished.get_mut(latest)) {
            _ if goes_by_key && self.applied.contains_key(key) => {
                return self.record(key.clone(), self.receipt(id, self.generation, Ok(())));
            }
            Some(_) if policy.supersede => earlier.iter().for_each(|old| self.supersede(old)),
            Some(old) if goes_by_key => {
                // It is as good as running: it cannot be stopped alone.
                old.repeats.push(id.clone());
                (new.is_running, new.is_stopping) = (true, true);
                self.unfinished.insert(id.clone(), new);
                return self.report(id, CommandEventKind::Accepted, None);
            }
            _ => {}
        }
        new.deadline = now
            .checked_add(Duration::from_millis(submit.deadline_ms))
            .filter(|_| submit.deadline_ms > 0);
        self.deadlines.extend(new.deadline.map(|at| (at, id.clone())));
        self.by_key.entry(key.clone()).or_default().push(id.clone());
        self.unfinished.insert(id.clone(), new);
        self.orders.push_back(Order::Run(Box::new(submit.clone())));
        self.report(id, CommandEventKind::Accepted, None);
    }

    fn supersede(&mut self, id: &Id) {
        if self.unfinished.get(id).is_some_and(|it| it.is_preemptible || !it.is_running) {
            self.stop(id, "superseded");
        }
    }

    fn stop(&mut self, id: &Id, reason: &'static str) {
        match self.unfinished.get_mut(id) {
            Some(command) if !command.is_running => self.finish(id, Err(reason.into())),
            Some(command) if !command.is_stopping => {
                command.is_stopping = true;
                self.orders.push_back(Order::Stop(id.clone(), reason));
            }
            _ => {}
        }
    }

    /// The next thing to do. A command that is cancelled, superseded or out of time before it is taken never comes.
    pub fn poll_order(&mut self) -> Option<Order> {
        loop {
            let order = self.orders.pop_front()?;
            let id = match &order {
                Order::Run(submit) => &submit.command_id,
                Order::Stop(id, _) => id,
            };
            let Some(command) = self.unfinished.get_mut(id) else { continue };
            match (std::mem::replace(&mut command.is_running, true), &order) {
                (false, _) => self.report(id, CommandEventKind::Started, None),
                (true, Order::Run(_)) => continue,
                _ => {}
            }
            return Some(order);
        }
    }

    /// Tells the caller how a running command is doing.
    pub fn progress(&mut self, command: &Id, detail: impl Into<String>) {
        self.report(command, CommandEventKind::Progress, Some(detail.into()));
    }

    /// Ends a command: it has had its effect, or for this reason it has had none. Only the first call counts.
    pub fn finish(&mut self, command: &Id, outcome: Result<(), String>) {
        let Some(Unfinished { key, deadline, repeats, .. }) = self.unfinished.remove(command)
        else {
            return;
        };
        deadline.into_iter().for_each(|at| _ = self.deadlines.remove(&(at, command.clone())));
        let mut others = self.by_key.remove(&key).unwrap_or_default();
        others.retain(|other| other != command);
        self.by_key.extend((!others.is_empty()).then(|| (key.clone(), others)));
        self.record(key, self.receipt(command, self.generation, outcome.clone()));
        repeats.iter().for_each(|repeat| self.finish(repeat, outcome.clone()));
    }

    /// The next frame to send.
    pub fn poll_transmit(&mut self) -> Option<Frame> {
        self.outgoing.pop_front()
    }

    /// When to call [`handle_timeout`](Self::handle_timeout).
    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(at, _)| *at)
    }

    /// Stops the commands whose time is up. A `deadline_ms` of 0 is none.
    pub fn handle_timeout(&mut self, now: Instant) {
        while self.next_deadline().is_some_and(|at| at <= now)
            && let Some((_, id)) = self.deadlines.pop_first()
        {
            self.stop(&id, "timed_out");
        }
    }

    fn report(&mut self, id: &Id, kind: CommandEventKind, detail: Option<String>) {
        if let Some(command) =
            self.unfinished.get_mut(id).filter(|it| it.events < self.limits.reports_per_request)
        {
            command.events += 1;
            let event = CommandEvent {
                event_id: derived_id(id, command.events),
                command_id: id.clone(),
                kind,
                generation: self.generation,
                detail,
            };
            self.outgoing.push_back(Frame::CommandEvents(CommandEvents { events: vec![event] }));
        }
    }

    fn receipt(&self, id: &Id, generation: u64, outcome: Result<(), String>) -> Receipt {
        Receipt {
            receipt_id: derived_id(id, 0),
            causation_id: id.clone(),
            observer: self.name.clone(),
            generation,
            outcome: if outcome.is_ok() {
                ReceiptOutcome::Applied
            } else {
                ReceiptOutcome::Rejected
            },
            reason: outcome.err(),
            payload_hash: None,
        }
    }

    fn record(&mut self, key: Id, receipt: Receipt) {
        self.send(receipt.clone());
        self.restore(key, receipt);
    }

    fn send(&mut self, receipt: Receipt) {
        self.outgoing.push_back(Frame::CausalReceipts(CausalReceipts { receipts: vec![receipt] }));
    }
}

/// The command's own id may be as long as an id can be.
fn derived_id(command: &Id, number: usize) -> Id {
    let hashed =
        || Id::new(&format!("{:08x}#{number}", crc32fast::hash(command.as_str().as_bytes())));
    Id::new(&format!("{command}#{number}")).or_else(|_| hashed()).expect("it is short and plain")
}
