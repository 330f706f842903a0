//! What a room has to store.

use syncline_wire::RoomName;

use super::Room;
use crate::Limits;
use crate::client::event::Answer;
use crate::queued::Stretch;
use crate::store::{ReplicaCommit, RoomHead};

/// What a commit puts on disk.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored {
    pub(crate) head: RoomHead,

    /// How many of this opening's rewinds it includes.
    pub(crate) rewinds: u64,
    /// The version of its scope.
    pub(crate) scope: u64,
}

/// A commit, and what may be said once it is done.
pub(crate) struct Committing {
    pub(crate) commit: ReplicaCommit,
    pub(crate) stored: Stored,
    pub(crate) answers: Vec<Answer>,
}

impl Room {
    /// Everything that changed since the last commit, which must have succeeded.
    pub(crate) fn take_commit(&mut self, name: &RoomName, limits: &Limits) -> Option<Committing> {
        let RoomHead { cursor, is_ready, .. } = self.stored.head;
        let has_news = (self.follower.cursor(), self.is_ready()) != (cursor, is_ready)
            || self.has_unstored_rewind()
            || (self.is_ready() && self.follower.kinds() != self.stored.head.kinds)
            || self.content.next_ticket != self.stored.head.next_ticket
            || self.content.scope.version != self.stored.scope
            || self.content.has_answers()
            || self.pages.has_unstored()
            || self.activity.has_unstored()
            || self.content.bulk.has_unstored();
        let is_whole =
            !self.is_halted() && (!self.content.is_between_states() || self.has_unstored_rewind());
        if !(self.content.has_local_writes() || has_news && is_whole) {
            return None;
        }
        let mut commit = ReplicaCommit::new(name.clone(), self.stored.head);
        self.content.take_local_writes(&mut commit);
        if is_whole {
            match self.content.take_hub_writes(&mut commit, limits) {
                Ok(answers) => return Some(self.commit_all(commit, answers)),
                Err(error) => self.halt(&error),
            }
        }
        self.content.queue.take_new_saves(&mut commit);
        self.content.drafts.take_renames(&mut commit, true);
        let head = &mut commit.head;
        head.pending += commit.enqueued.iter().map(Stretch::count).sum::<usize>();
        head.drafts = (head.drafts + commit.drafted.len()).saturating_sub(commit.discarded.len());
        head.archives = head.archives.saturating_sub(commit.unarchived.len());
        let stored = Stored { head: commit.head, ..self.stored };
        Some(Committing { commit, stored, answers: Vec::new() })
    }

    fn commit_all(&mut self, mut commit: ReplicaCommit, answers: Vec<Answer>) -> Committing {
        commit.pages = self.pages.take_unstored();
        self.activity.take_unstored(&mut commit);
        let scope = &self.content.scope;
        commit.extent = (scope.version != self.stored.scope).then(|| scope.extent.clone());
        commit.head = RoomHead {
            cursor: self.follower.cursor(),
            heard: self.follower.heard(),
            is_ready: self.is_ready(),
            next_ticket: self.content.next_ticket,
            first_pending: self.content.queue.head().unwrap_or(self.content.next_ticket),
            pending: self.pending(),
            drafts: self.drafts().len(),
            archives: self.archives().len(),
            is_mesh: self.stored.head.is_mesh,
            lineage: self.lineage,
            deleted_at: self.deleted_at,
            kinds: self.follower.kinds(),
        };
        Committing {
            stored: Stored {
                head: commit.head,
                rewinds: self.follower.rewinds(),
                scope: scope.version,
            },
            commit,
            answers,
        }
    }
}
