//! A hub among others on one store. Its rooms are caches, so whatever it tells a link of the present
//! waits for a read of the store that began after the link asked.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::{Instant, SystemTime};

use syncline_wire::RoomName;
use syncline_wire::native::{Presence, Question};

use super::admission::ADMISSIONS_ROOM;
use super::directory::Stage;
use super::{Authority, LinkId};
use crate::LinkError;
use crate::limits::OVERHEAD_BYTES;
use crate::store::{
    Edition, Findings, HubCommit, HubTask, Meeting, News, SharedTask, StorageError, Survey,
};

#[derive(Debug, Default)]
pub(super) struct Sharing {
    /// Those who wait for a survey.
    survey: Rounds,
    is_surveying: bool,
    wants_list: bool,
    wants_poll: bool,
    next_poll: Option<Instant>,
    /// Those who wait for the admissions to be read.
    registry: Rounds,
    /// The state of the admissions that is in force, and whether any link has needed them.
    pub(super) admissions: Option<Edition>,
    pub(super) checks_tokens: bool,
    is_meeting: bool,
    /// The rooms in which presence at other hubs may have changed.
    unmet: BTreeSet<RoomName>,
    next_showing: Option<Instant>,
}

/// Who waits for the read that is under way, and who came too late for it.
#[derive(Debug, Default)]
struct Rounds {
    current: Waiting,
    next: Waiting,
}

#[derive(Debug, Default)]
struct Waiting {
    pings: BTreeMap<LinkId, u64>,
    tokens: BTreeSet<LinkId>,
    /// Each with its nonce, and its part of its link's backlog.
    questions: Vec<(LinkId, u64, Question, usize)>,
}

/// How far a link's token has got, before it may be checked.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Vetting {
    New,
    AwaitsRegistry,
    Ready,
}

impl Rounds {
    fn begin(&mut self) {
        self.current = mem::take(&mut self.next);
    }
}

impl Authority {
    /// Makes it one of several hubs on a store, so that it has [shared tasks](SharedTask) too. No two
    /// that run at once may have the same `number`.
    #[must_use]
    #[doc(hidden)]
    pub fn on_shared_store(mut self, number: u32) -> Self {
        self.links.hub_number = Some(number);
        self
    }

    /// Another hub may have written a room. Without this call, the news takes up to [`Timing::poll`](crate::Timing::poll).
    #[doc(hidden)]
    pub fn hint(&mut self, name: &RoomName) {
        self.sharing.wants_list |= self.directory.lacks(name);
        if let Some(slot) = self.rooms.get_mut(name)
            && (slot.has_subscribers() || *name == *ADMISSIONS_ROOM)
        {
            slot.suspect();
            self.note_if_due(name);
        }
    }

    /// The same for the presence in a room.
    #[doc(hidden)]
    pub fn hint_presence(&mut self, name: &RoomName) {
        if self.rooms.get(name).is_some_and(|slot| slot.company.is_watched()) {
            self.sharing.unmet.insert(name.clone());
        }
    }

    /// The same for anything at all.
    #[doc(hidden)]
    pub fn hint_all(&mut self) {
        self.sharing.wants_poll = true;
        self.sharing.unmet.extend(self.rooms_with_presence());
    }

    fn rooms_with_presence(&self) -> Vec<RoomName> {
        self.rooms
            .iter()
            .filter(|(_, slot)| slot.company.is_watched())
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Returns when to call it again.
    pub(super) fn poll_others(&mut self, now: Instant) -> Instant {
        if self.sharing.next_poll.is_none_or(|at| at <= now) {
            self.sharing.next_poll = Some(now + self.timing.poll);
            if !self.links.is_draining() {
                self.hint_all();
            }
        }
        if self.sharing.next_showing.is_none_or(|at| at <= now) {
            self.sharing.next_showing = Some(now + self.timing.silence / 3);
            self.links.presence_news.extend(self.rooms_with_presence());
        }
        self.sharing.next_poll.unwrap_or(now)
    }

    pub(super) fn ping(&mut self, id: LinkId, nonce: u64) {
        match self.links.is_shared() {
            true => _ = self.sharing.survey.next.pings.insert(id, nonce),
            false => self.links.get_mut(id).into_iter().for_each(|link| link.answer_ping(nonce)),
        }
    }

    /// Gives the question back, unless it has to wait.
    pub(super) fn put_off(
        &mut self,
        id: LinkId,
        nonce: u64,
        question: Question,
        frame_bytes: usize,
    ) -> Option<Question> {
        let rounds = match &question {
            _ if !self.links.is_shared() => return Some(question),
            Question::Rooms { after: None, .. } => &mut self.sharing.survey,
            Question::Admissions { after: None } => &mut self.sharing.registry,
            _ => return Some(question),
        };
        let (bytes, needs_registry) =
            (frame_bytes + OVERHEAD_BYTES, matches!(question, Question::Admissions { .. }));
        self.links.get_mut(id)?.waiting_bytes += bytes;
        rounds.next.questions.push((id, nonce, question, bytes));
        if needs_registry {
            self.want_fresh_registry();
        }
        None
    }

    /// Whether the admissions have been read since a link presented its token.
    pub(super) fn is_vetted(&mut self, id: LinkId) -> bool {
        let is_shared = self.links.is_shared();
        let Some(link) = self.links.get_mut(id).filter(|link| link.identity.check.is_some()) else {
            return false;
        };
        let is_ready = !is_shared || link.identity.vetting == Vetting::Ready;
        if is_shared && link.identity.vetting == Vetting::New {
            link.identity.vetting = Vetting::AwaitsRegistry;
            self.sharing.registry.next.tokens.insert(id);
            self.want_fresh_registry();
        }
        is_ready
    }

    fn want_fresh_registry(&mut self) {
        self.want_registry();
        self.hint(&ADMISSIONS_ROOM);
    }

    pub(super) fn has_shared_work(&self) -> bool {
        self.is_survey_due() || self.is_meeting_due()
    }

    fn is_survey_due(&self) -> bool {
        let Sharing { survey: Rounds { next, .. }, is_surveying, wants_list, wants_poll, .. } =
            &self.sharing;
        !is_surveying
            && (*wants_list || *wants_poll || !next.pings.is_empty() || !next.questions.is_empty())
    }

    fn is_meeting_due(&self) -> bool {
        !(self.sharing.is_meeting
            || self.sharing.unmet.is_empty() && self.links.presence_news.is_empty())
    }

    /// Adds to the rooms' own tasks.
    pub(super) fn add_shared_tasks(&mut self, tasks: &mut Vec<HubTask>) {
        let reads_registry = |task: &HubTask| match task {
            HubTask::Shared(SharedTask::Refresh(refresh)) => refresh.room == *ADMISSIONS_ROOM,
            HubTask::Load(room) => *room == *ADMISSIONS_ROOM,
            _ => false,
        };
        if tasks.iter().any(reads_registry) {
            self.sharing.registry.begin();
        }
        if self.is_survey_due() {
            tasks.push(HubTask::Shared(SharedTask::Survey(self.begin_survey())));
        }
        if self.is_meeting_due() {
            tasks.push(HubTask::Shared(SharedTask::Meet(self.begin_meeting())));
        }
    }

    fn begin_survey(&mut self) -> Survey {
        let Sharing { survey, is_surveying, wants_list, wants_poll, .. } = &mut self.sharing;
        survey.begin();
        let (is_poll, wants_list) = (mem::take(wants_poll), mem::take(wants_list));
        *is_surveying = true;
        let pinging = survey.current.pings.keys().filter_map(|id| self.links.get(*id));
        let mut rooms: BTreeSet<_> = pinging.flat_map(|link| link.rooms()).collect();
        if is_poll {
            rooms.extend(
                self.rooms.iter().filter(|(_, slot)| slot.has_subscribers()).map(|(name, _)| name),
            );
        }
        rooms.extend(self.uses_registry.then_some(&*ADMISSIONS_ROOM));
        let lists = is_poll || wants_list || !survey.current.questions.is_empty();
        Survey {
            rooms: rooms.into_iter().cloned().collect(),
            lists: lists && self.directory.stage != Stage::Unused,
        }
    }

    /// Takes the result of a [`SharedTask::Survey`]. A failure closes the links that waited for it, so
    /// that their replicas try another hub.
    #[doc(hidden)]
    pub fn surveyed(&mut self, result: Result<Findings, StorageError>, now: Instant) {
        self.sharing.is_surveying = false;
        let waiting = mem::take(&mut self.sharing.survey.current);
        match result {
            Ok(Findings { editions, new_rooms, starts_over }) => {
                if starts_over {
                    self.forget_rooms();
                }
                for (name, edition) in editions {
                    self.rooms
                        .get_mut(&name)
                        .into_iter()
                        .for_each(|slot| slot.survey(&name, edition, &mut self.links));
                    self.note_if_due(&name);
                }
                new_rooms.iter().for_each(|name| self.room_exists(name));
            }
            Err(error) => {
                for id in waiting.pings.keys().chain(waiting.questions.iter().map(|(id, ..)| id)) {
                    self.links.close(*id, LinkError::Unavailable(error.to_string()));
                }
            }
        }
        self.release(waiting, now);
    }

    /// The admissions have just been read, or have failed to be.
    pub(super) fn release_for_registry(&mut self) {
        let waiting = mem::take(&mut self.sharing.registry.current);
        if let Some((now, _)) = self.clock {
            self.release(waiting, now);
        }
        let Waiting { tokens, questions, .. } = &self.sharing.registry.next;
        if !(tokens.is_empty() && questions.is_empty()) {
            self.want_fresh_registry();
        }
    }

    fn release(&mut self, Waiting { pings, tokens, questions }: Waiting, now: Instant) {
        for (id, nonce) in pings {
            self.links.wake(id).into_iter().for_each(|link| link.answer_ping(nonce));
        }
        for id in tokens {
            self.links.wake(id).into_iter().for_each(|link| link.identity.vetting = Vetting::Ready);
        }
        for (id, nonce, question, bytes) in questions {
            let Some(link) = self.links.wake(id) else { continue };
            link.waiting_bytes -= bytes;
            if let Some(caller) = link.identity.caller.clone().filter(|_| !link.is_cut())
                && let Err(error) = self.ask(id, caller, (nonce, question), bytes, now)
            {
                self.links.close(id, error);
            }
        }
    }

    /// Takes the result of a [`SharedTask::Refresh`]. If that locked the room, its waiting saves are decided
    /// now: write any commit before the lock is released, and tell [`committed`](Self::committed).
    #[doc(hidden)]
    pub fn refreshed(
        &mut self,
        name: &RoomName,
        result: Result<News, StorageError>,
        now: Instant,
        wall: SystemTime,
    ) -> Option<HubCommit> {
        self.clock = Some((now, wall));
        let is_judged = self.sharing.checks_tokens && *name != *ADMISSIONS_ROOM;
        let (slot, in_force) = (self.rooms.get_mut(name)?, self.sharing.admissions);
        let mut awaits_admissions = false;
        let result = result.and_then(|news| {
            if is_judged && slot.is_locked() {
                let in_force = in_force.ok_or_else(|| {
                    StorageError::Failed("the admissions are not read yet".into())
                })?;
                awaits_admissions = slot.await_admissions(in_force, news.admissions);
            } else if slot.is_locked() {
                slot.admit_latecomers();
            }
            Ok(news)
        });
        let is_current = slot.refreshed(name, result, &mut self.links);
        self.after_storage(name);
        if awaits_admissions {
            self.want_fresh_registry();
        }
        is_current.then(|| {
            self.in_batch(name, (now, wall), |slot, links, batch| slot.serve(links, batch))
        })?
    }

    fn begin_meeting(&mut self) -> Meeting {
        self.sharing.is_meeting = true;
        let (mut wanted, changed) =
            (mem::take(&mut self.sharing.unmet), mem::take(&mut self.links.presence_news));
        wanted.extend(changed.iter().cloned());
        let local = |name: RoomName| {
            let present = self.rooms.get(&name).map(|slot| slot.company.local());
            (name, present.unwrap_or_default())
        };
        Meeting {
            shown: changed.into_iter().map(local).collect(),
            lasts: self.timing.silence,
            wanted: wanted.into_iter().collect(),
        }
    }

    /// Takes the result of a [`SharedTask::Meet`]. Presence is shown and read again in time, so a failure needs no cure.
    #[doc(hidden)]
    pub fn met(&mut self, result: Result<Vec<(RoomName, Vec<Presence>)>, StorageError>) {
        self.sharing.is_meeting = false;
        for (name, remote) in result.unwrap_or_default() {
            if let Some(slot) = self.rooms.get_mut(&name) {
                slot.company.set_remote(remote, &name, &mut self.links);
            }
        }
    }
}
