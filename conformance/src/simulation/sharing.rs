//! Two hubs on one store: its locks and its news, and the check that neither speaks from a stale cache.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use syncline_replica::ADMISSIONS_ROOM;
use syncline_replica::store::{
    Attendee, Findings, HubCommit, HubTask, News, Refresh, SharedTask, StorageError,
};
use syncline_wire::native::{Envelope, RoomFrame};
use syncline_wire::{Epoch, RoomName};

use super::hub::Step;
use super::referee::{Broken, Promise};
use super::{Plant, Simulation};

/// What the store has read, on its way to a hub.
pub(super) enum Reading {
    News(Refresh, Result<News, StorageError>, Duration),
    Findings(Result<Findings, StorageError>),
    Present(Result<Vec<(RoomName, Vec<Attendee>)>, StorageError>),
}

/// Where the store stood when a link's requests reached their hub.
#[derive(Default)]
pub(super) struct Asked {
    subscriptions: BTreeMap<(RoomName, u64), Epoch>,
    /// For the rooms that the link was following.
    pings: BTreeMap<u64, BTreeMap<RoomName, Epoch>>,
    following: Vec<RoomName>,
}

impl Simulation {
    pub(super) fn read_shared(&mut self, hub: usize, task: SharedTask) {
        let reading = match task {
            SharedTask::Refresh(refresh) => {
                let locks = refresh.locks && self.plant != Some(Plant::NoLocks);
                if locks && *self.store.locks.entry(refresh.room.clone()).or_insert(hub) != hub {
                    self.referee.tally.lock_waits += 1;
                    return self.hubs[hub]
                        .steps
                        .push_back(Step::Run(HubTask::Shared(SharedTask::Refresh(refresh))));
                }
                let news = self.write_luck().1.and_then(|()| self.news(&refresh));
                Reading::News(refresh, news, self.agenda.now())
            }
            SharedTask::Survey(survey) => Reading::Findings(self.write_luck().1.map(|()| {
                let rooms = survey.rooms.iter().filter(|_| self.plant != Some(Plant::BlindSurveys));
                let editions = rooms.map(|room| (room.clone(), self.store.edition(room))).collect();
                let mut findings = Findings::new(editions);
                if survey.lists {
                    findings.new_rooms = self.store.rooms.hub_rooms().unwrap_or_default();
                    let listed = self.hubs[hub].listed_life.replace(self.store.life);
                    findings.starts_over = listed.is_some_and(|life| life != self.store.life);
                }
                findings
            })),
            SharedTask::Meet(meeting) => {
                Reading::Present(self.write_luck().1.map(|()| self.meet(hub, meeting)))
            }
            other => unreachable!("no hub here is set up for {other:?}"),
        };
        self.hubs[hub].steps.push_back(Step::Deliver(reading));
    }

    /// Sometimes it stops short, or the commits are no longer kept.
    fn news(&mut self, Refresh { room, known, .. }: &Refresh) -> Result<News, StorageError> {
        let most = if self.chance(100) { self.random.usize(..3) } else { usize::MAX };
        let kept =
            self.store.recent.range((room.clone(), known.commits + 1)..=(room.clone(), u64::MAX));
        let mut commits = kept
            .take(most)
            .map(|(_, bytes)| HubCommit::decode(bytes))
            .collect::<Result<Vec<_>, _>>()?;
        if self.plant == Some(Plant::NewsWithoutMarks) {
            commits.iter_mut().for_each(|commit| commit.marks.clear());
        }
        self.referee.tally.commits_followed += commits.len() as u64;
        Ok(News::new(self.store.edition(room), commits, self.store.edition(&ADMISSIONS_ROOM)))
    }

    pub(super) fn deliver_reading(&mut self, hub: usize, reading: Reading) -> Result<(), Broken> {
        let (now, wall) = (self.agenda.instant(), self.agenda.wall());
        let (Refresh { room, known, .. }, news, read_at) = match reading {
            Reading::News(refresh, news, read_at) => (refresh, news, read_at),
            Reading::Findings(findings) => {
                self.hubs[hub].authority.surveyed(findings, now);
                return Ok(());
            }
            Reading::Present(peers) => {
                self.hubs[hub].authority.met(peers);
                return Ok(());
            }
        };
        let reach = news
            .as_ref()
            .map(|news| (news.commits.last().map_or(known, HubCommit::edition), news.edition));
        self.agenda.note(format_args!(
            "hub{hub} has news of {room}: {:?}",
            reach.map(|(got, all)| (got.commits, all.commits))
        ));
        if room == *ADMISSIONS_ROOM && reach.is_ok_and(|(got, all)| got == all) {
            self.hubs[hub].has_read_admissions(read_at);
        }
        match self.hubs[hub].authority.refreshed(&room, news, now, wall) {
            Some(work) => self.add_work(hub, work)?,
            None => self.unlock(hub, &room),
        }
        Ok(())
    }

    pub(super) fn unlock(&mut self, hub: usize, room: &RoomName) {
        self.hubs[hub].unlocked.remove(room);
        self.store.locks.retain(|locked, holder| (locked, *holder) != (room, hub));
    }

    /// A frame is reaching a hub.
    pub(super) fn note_asked(&mut self, link: usize, frame: &Bytes) {
        if !self.is_shared() {
            return;
        }
        let (link, store) = (&mut self.links[link], &self.store);
        let Asked { subscriptions, pings, following } = &mut link.asked;
        let epoch = |room: &RoomName| store.edition(room).cursor.epoch;
        match link.codec.decode(frame.clone()) {
            Ok(Envelope::Ping { nonce }) => {
                pings
                    .entry(nonce)
                    .or_insert(following.iter().map(|room| (room.clone(), epoch(room))).collect());
            }
            Ok(Envelope::Room { room, frame: RoomFrame::Subscribe(subscribe) }) => {
                following.retain(|followed| *followed != room);
                pings.values_mut().for_each(|epochs| _ = epochs.remove(&room));
                subscriptions.entry((room.clone(), subscribe.request)).or_insert(epoch(&room));
            }
            _ => {}
        }
    }

    /// An answer must be as new as the store was when its request came.
    pub(super) fn check_fresh(&mut self, link: usize, envelope: &Envelope) -> Result<(), Broken> {
        let Asked { subscriptions, pings, following } = &mut self.links[link].asked;
        let is_fresh = match envelope {
            Envelope::Heartbeat { nonce, rooms, .. } => rooms.iter().all(|(room, epoch)| {
                pings.get(nonce).and_then(|epochs| epochs.get(room)) <= Some(epoch)
            }),
            Envelope::Room { room, frame: RoomFrame::Resumed { request, epoch } } => {
                following.push(room.clone());
                subscriptions.get(&(room.clone(), *request)) <= Some(epoch)
            }
            Envelope::Room {
                room,
                frame: RoomFrame::Unavailable(_) | RoomFrame::Forked { .. },
            } => {
                following.retain(|followed| followed != room);
                pings.values_mut().for_each(|epochs| _ = epochs.remove(room));
                true
            }
            _ => true,
        };
        Promise::TruthfulStatus
            .require(is_fresh, format_args!("link {link} is answered from a stale cache"))
    }
}
