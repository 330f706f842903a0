//! The asking side: commands as calls that resolve.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use syncline_wire::plain::{
    CommandCancel, CommandState, CommandStatus, CommandSubmit, Dedupe, Frame, Id,
};
use syncline_wire::{Session, feature};

use super::CommandPlane;
use crate::{Folded, ProjectionError, ProjectionLimits};

/// Why a call did not end in [`CommandStatus::Applied`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// A terminal receipt says that it had no effect.
    #[error("command {:?} ended as {:?}", .0.command_id, .0.status)]
    NotApplied(Box<CommandState>),
    /// Its receipts disagree, or too many commands are tracked.
    #[error(transparent)]
    Projection(#[from] ProjectionError),
    /// The link did not negotiate commands, or something that this one requires. It was not sent.
    #[error("the link lacks the feature {0:?}")]
    MissingFeature(String),
    /// Another command has its id. It was not sent.
    #[error("the command id {0:?} is in use")]
    ReusedId(Id),
    /// It was forgotten, or its [`Caller`] dropped, so its outcome is unknown.
    #[error("the call was abandoned, and its outcome is unknown")]
    Abandoned,
}

type CallResult = Result<CommandState, CallError>;

/// A future that resolves only on a command's terminal receipt. It needs no particular runtime.
///
/// Delivery, admission, events and time prove nothing, so none of them resolves it.
#[derive(Debug)]
pub struct Call(Arc<Mutex<Answer>>);

#[derive(Debug, Default)]
struct Answer {
    result: Option<CallResult>,
    waker: Option<Waker>,
}

fn lock(answer: &Mutex<Answer>) -> MutexGuard<'_, Answer> {
    answer.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Call {
    /// The result, if there is one yet.
    pub fn result(&self) -> Option<Result<CommandState, CallError>> {
        lock(&self.0).result.clone()
    }
}

impl Future for Call {
    type Output = Result<CommandState, CallError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let mut answer = lock(&self.0);
        answer.waker = Some(context.waker().clone());
        answer.result.clone().map_or(Poll::Pending, Poll::Ready)
    }
}

/// Submits and cancels commands over one link, without I/O.
#[derive(Debug)]
pub struct Caller {
    session: Session,
    plane: CommandPlane,
    unfinished: BTreeMap<Id, Unfinished>,
    submitted: u64,
    outgoing: VecDeque<Frame>,
}

#[derive(Debug)]
struct Unfinished {
    order: u64,
    is_sent: bool,
    submit: Box<CommandSubmit>,
    cancel: Option<Box<CommandCancel>>,
    answer: Arc<Mutex<Answer>>,
}

impl Unfinished {
    fn resolve(&self, result: CallResult) {
        let mut answer = lock(&self.answer);
        answer.result.get_or_insert(result);
        let waker = answer.waker.take();
        drop(answer);
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.resolve(Err(CallError::Abandoned));
    }
}

impl Caller {
    /// A caller on a link with these terms.
    pub fn new(session: Session, limits: ProjectionLimits) -> Self {
        Self {
            session,
            plane: CommandPlane::new(limits),
            unfinished: BTreeMap::new(),
            submitted: 0,
            outgoing: VecDeque::new(),
        }
    }

    /// Where the commands stand.
    pub fn plane(&self) -> &CommandPlane {
        &self.plane
    }

    /// Submits a command. Dropping the call does not stop it: watch the [`plane`](Self::plane) instead.
    pub fn submit(&mut self, submit: CommandSubmit) -> Result<Call, CallError> {
        if let Some(missing) = missing_feature(&self.session, &submit) {
            return Err(CallError::MissingFeature(missing.to_owned()));
        }
        let (id, submit) = (submit.command_id.clone(), Box::new(submit));
        let frame = Frame::CommandSubmit(submit.clone());
        if self.plane.fold(&frame)? == Folded::Duplicate {
            return Err(CallError::ReusedId(id));
        }
        self.outgoing.push_back(frame);
        self.submitted += 1;
        let answer = Arc::default();
        self.unfinished.insert(
            id,
            Unfinished {
                order: self.submitted,
                is_sent: false,
                submit,
                cancel: None,
                answer: Arc::clone(&answer),
            },
        );
        Ok(Call(answer))
    }

    /// Asks the target to give up a command. Its call still waits for the receipt, which may yet
    /// say applied. Nothing is sent unless this returns [`Folded::Recorded`].
    pub fn cancel(&mut self, cancel: CommandCancel) -> Result<Folded, ProjectionError> {
        let cancel = Box::new(cancel);
        let frame = Frame::CommandCancel(cancel.clone());
        let folded = self.plane.fold(&frame)?;
        if folded == Folded::Recorded {
            self.outgoing.push_back(frame);
            if let Some(unfinished) = self.unfinished.get_mut(&cancel.command_id) {
                unfinished.cancel = Some(cancel);
            }
        }
        Ok(folded)
    }

    /// Takes a frame from the peer, and resolves the calls that it ends.
    pub fn receive(&mut self, frame: &Frame) -> Result<Folded, ProjectionError> {
        let folded = self.plane.fold(frame);
        match frame {
            Frame::CausalReceipts(batch) => {
                batch.receipts.iter().for_each(|receipt| self.settle(&receipt.causation_id))
            }
            Frame::CommandProjection(image) => {
                image.commands.iter().for_each(|state| self.settle(&state.command_id))
            }
            _ => {}
        }
        folded
    }

    fn settle(&mut self, id: &Id) {
        let result = match self.plane.get(id.as_str()) {
            Ok(Some(state)) if state.status == CommandStatus::Applied => Ok(state.clone()),
            Ok(Some(state)) if state.terminal => {
                Err(CallError::NotApplied(Box::new(state.clone())))
            }
            Ok(_) => return,
            Err(conflict) => Err(conflict.into()),
        };
        if let Some(unfinished) = self.unfinished.remove(id) {
            unfinished.resolve(result);
        }
    }

    /// Sends again, on the same link or a new one, each unanswered command whose policy makes that
    /// safe, and each cancel. The others wait for the peer's projection. Call it on a reconnect,
    /// and when a command's deadline passes.
    pub fn resend(&mut self, session: Session) {
        self.session = session;
        self.outgoing.clear();
        let mut unfinished: Vec<&Unfinished> = self.unfinished.values().collect();
        unfinished.sort_unstable_by_key(|unfinished| unfinished.order);
        for Unfinished { submit, cancel, is_sent, .. } in unfinished {
            if missing_feature(&self.session, submit).is_some() {
                continue;
            }
            if submit.policy.dedupe != Dedupe::None || !is_sent {
                self.outgoing.push_back(Frame::CommandSubmit(submit.clone()));
            }
            self.outgoing.extend(cancel.clone().map(Frame::CommandCancel));
        }
    }

    /// The next frame to send.
    pub fn poll_transmit(&mut self) -> Option<Frame> {
        let frame = self.outgoing.pop_front()?;
        if let Frame::CommandSubmit(submit) = &frame
            && let Some(unfinished) = self.unfinished.get_mut(&submit.command_id)
        {
            unfinished.is_sent = true;
        }
        Some(frame)
    }

    /// Drops a command, to make room. If it has not ended, its call is abandoned.
    pub fn forget(&mut self, command: &str) {
        self.plane.forget(command);
        self.unfinished.remove(command);
    }
}

fn missing_feature<'a>(session: &Session, submit: &'a CommandSubmit) -> Option<&'a str> {
    let required = submit.required_features.iter().map(String::as_str);
    std::iter::once(feature::COMMANDS).chain(required).find(|needed| !session.has(needed))
}
