//! Work on a room's past. It has a view and needs no room, so it holds up no save and no reader.

use std::collections::{BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};

use syncline_wire::native::Prefixes;

use crate::authority::access::LinkId;
use crate::authority::room::Petition;
use crate::history::{Amendment, Chore, Conclusion, Setback, View};
use crate::store::{HistoryStore, StorageError};

/// How many inquiries are answered at once, beside one chore; and how many one link may have waiting.
const MOST_RUNNING: usize = 4;
const MOST_OF_LINK: usize = 64;

/// An inquiry, and where its reply goes.
#[derive(Debug)]
pub(crate) struct Asked {
    pub(crate) link: LinkId,
    pub(crate) nonce: u64,
    pub(crate) readable: Prefixes,
    /// How many erasures its room had had, once its past has been read.
    pub(crate) era: u64,
    pub(crate) petition: Petition,
}

#[derive(Debug)]
pub(crate) enum Errand {
    Answer(View, Box<Asked>),
    Chore(View, Chore),
}

#[derive(Debug)]
pub(crate) enum Done {
    Answer(Box<Asked>, Result<Conclusion, Setback>),
    Chore(Result<Amendment, Setback>),
}

#[derive(Debug, Default)]
pub(crate) struct Errands {
    inquiries: VecDeque<Errand>,
    chores: VecDeque<Errand>,
    /// The inquiries that wait or run. One that is asked again meanwhile gets one reply.
    asked: BTreeSet<(LinkId, u64)>,
    running: usize,
    is_tending: bool,
}

fn guarded<T>(work: impl FnOnce() -> Result<T, Setback>) -> Result<T, Setback> {
    let panicked =
        || StorageError::Failed("the hub panicked while it worked on the room's history".into());
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(panicked().into()))
}

impl Errand {
    pub(super) fn view(&self) -> &View {
        let (Self::Answer(view, _) | Self::Chore(view, _)) = self;
        view
    }

    pub(super) fn run(self, store: &dyn HistoryStore) -> Done {
        match self {
            Self::Answer(view, mut asked) => {
                asked.era = view.index.era;
                let conclusion =
                    guarded(|| view.answer(&asked.petition.inquiry, &asked.readable, store));
                Done::Answer(asked, conclusion)
            }
            Self::Chore(view, chore) => Done::Chore(guarded(|| view.run(chore, store))),
        }
    }
}

impl Done {
    pub(super) fn failure(&self) -> Option<&StorageError> {
        match self {
            Self::Answer(_, Err(Setback::Storage(error)))
            | Self::Chore(Err(Setback::Storage(error))) => Some(error),
            _ => None,
        }
    }
}

impl Errands {
    pub(crate) fn has_space_for(&self, link: LinkId) -> bool {
        self.asked.range((link, 0)..=(link, u64::MAX)).nth(MOST_OF_LINK).is_none()
    }

    pub(super) fn add(&mut self, errand: Errand) {
        match &errand {
            Errand::Answer(_, asked) if !self.asked.insert((asked.link, asked.nonce)) => {}
            Errand::Answer(..) => self.inquiries.push_back(errand),
            Errand::Chore(..) => self.chores.push_back(errand),
        }
    }

    pub(super) fn has_work(&self) -> bool {
        !self.inquiries.is_empty() && self.running < MOST_RUNNING
            || !self.chores.is_empty() && !self.is_tending
    }

    pub(super) fn start_next(&mut self) -> Option<Errand> {
        if let Some(chore) = self.chores.pop_front_if(|_| !self.is_tending) {
            self.is_tending = true;
            return Some(chore);
        }
        self.inquiries.pop_front_if(|_| self.running < MOST_RUNNING).inspect(|_| self.running += 1)
    }

    pub(crate) fn end(&mut self, done: &Done) {
        match done {
            Done::Answer(asked, _) => {
                self.asked.remove(&(asked.link, asked.nonce));
                self.running -= 1;
            }
            Done::Chore(_) => self.is_tending = false,
        }
    }
}
