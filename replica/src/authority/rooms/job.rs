//! The work on one room that can take long. A job owns its room, so it needs nothing of the hub.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use syncline_wire::RoomName;
use web_time::{Instant, SystemTime};

use super::errands::{Done, Errand};
use super::inbox::Request;
use crate::Retention;
use crate::authority::access::LinkId;
use crate::authority::admission::{Leases, Permission, Reliance, is_reserved};
use crate::authority::known_blobs::KnownBlobs;
use crate::authority::rate_limit::RateLimit;
use crate::authority::room::{Answer, Batch, Placement, Published, Room, Standing, Wish};
use crate::authority::settings::Settings;
use crate::cell::CellSource;
use crate::store::{CellReader, HubCommit, HubRoom, HubTask, News, NoReader, StorageError};

/// A job is quick if it takes in no more than this, for a room of no more than sixteen times that.
const QUICK_BYTES: usize = 64 << 10;

/// What a hub needs done.
#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a box would break those who match it")]
pub enum HubWork {
    /// Work for its store.
    Store(HubTask),
    /// Run this, on any thread, and pass the result to [`Authority::finished`](crate::Authority::finished).
    Run(Job),
}

/// Loads, decides, thins out or frees one room, or works on its past.
#[derive(Debug)]
#[must_use]
pub struct Job {
    pub(super) name: RoomName,
    pub(super) task: Task,
}

#[derive(Debug)]
pub(super) enum Task {
    Load(Box<Result<HubRoom, StorageError>>),
    Follow(Box<Room>, News),
    Decide(Box<Room>, Box<Decisions>),
    /// Keep only this much of its cells.
    Unload(Box<Room>, usize),
    Free(Box<Room>),
    Errand(Box<Errand>),
}

/// One batch: the feeds to start, and then the requests to decide.
#[derive(Debug)]
pub(super) struct Decisions {
    pub(super) starts: Vec<(LinkId, Wish)>,
    pub(super) requests: Vec<(Request, Permission)>,
    pub(super) bytes: usize,
    /// Whether it may begin a chore.
    pub(super) may_tend: bool,
    pub(super) conditions: Conditions,
}

/// What a batch takes from the hub.
#[derive(Clone, Debug)]
pub(crate) struct Conditions {
    pub(crate) settings: Arc<Settings>,
    pub(crate) rate: RateLimit,
    pub(crate) blobs: KnownBlobs,
    /// `None` until they have been read.
    pub(crate) leases: Option<Leases>,
    pub(crate) hold: Option<Arc<str>>,
    pub(crate) now: Instant,
    pub(crate) wall: SystemTime,
}

/// What a [`Job`] has made.
#[derive(Debug)]
#[must_use]
pub struct JobResult {
    pub(crate) name: RoomName,
    pub(super) made: Result<Made, StorageError>,
}

#[derive(Debug)]
pub(super) enum Made {
    Loaded(Box<Room>, Published),
    Followed(Box<Room>, Standing),
    Decided(Box<Room>, Box<Decided>),
    /// Another hub wrote the room before the batch had loaded its cells.
    Outdated(Box<Room>),
    Unloaded(Box<Room>),
    Errand(Box<Done>),
    Nothing,
}

#[derive(Debug)]
pub(super) struct Decided {
    pub(super) placements: Vec<(LinkId, Placement)>,
    pub(super) answers: Vec<Answer>,
    pub(super) leases: Reliance,
    pub(super) commit: Option<HubCommit>,
    pub(super) errands: Vec<Errand>,
    /// Whether the history has changed, or was to, so that there may be another chore.
    pub(super) has_amended: bool,
}

impl Job {
    /// The job that takes the result of a [`HubTask::Load`].
    pub fn load(name: RoomName, stored: Result<HubRoom, StorageError>) -> Self {
        Self { name, task: Task::Load(Box::new(stored)) }
    }

    /// The room that waits for it. None does for a job that frees one, or works on its past.
    pub fn room(&self) -> Option<&RoomName> {
        Some(&self.name).filter(|_| !matches!(self.task, Task::Free(_) | Task::Errand(_)))
    }

    /// Whether it runs none of the app's code, reads no cells, and takes about as long as handing it to another thread would.
    pub fn is_quick(&self) -> bool {
        let is_small = |room: &Room| room.bytes() <= 16 * QUICK_BYTES;
        match &self.task {
            Task::Load(stored) => stored.iter().all(|stored| {
                let log = stored.log.iter().map(|segment| segment.frame.len());
                let cells = stored.cells.loaded();
                is_little(cells.map(|held| held.footprint()).chain(log))
            }),
            Task::Follow(room, News { commits, .. }) => {
                let log = commits.iter().flat_map(|commit| &commit.log).map(|it| it.frame.len());
                commits.is_empty() || is_small(room) && is_little(log)
            }
            Task::Decide(room, batch) => {
                let runs_hooks = batch.bytes > 0 && !batch.conditions.settings.rules.is_empty();
                let searches = |(request, _): &(Request, _)| matches!(request, Request::Saves(it) if room.searches_log(it));
                let reads_log = room.log_bytes() > QUICK_BYTES
                    && (batch.starts.iter().any(|(_, start)| start.reads_log())
                        || batch.requests.iter().any(searches));
                let is_deed = |(request, _): &(Request, _)| matches!(request, Request::Inquiry(it) if it.petition.inquiry.request_id().is_some());
                let is_little = is_small(room)
                    && batch.bytes <= QUICK_BYTES
                    && !batch.requests.iter().any(is_deed);
                is_little && room.is_whole() && !runs_hooks && !reads_log
            }
            Task::Unload(room, _) | Task::Free(room) => is_small(room),
            Task::Errand(_) => false,
        }
    }

    /// Does the work. A panic fails its room alone, which is then read again.
    pub fn run(self) -> JobResult {
        self.run_with(&NoReader)
    }

    /// The same for a room that may have been loaded [in part](crate::store::Loading::Paged).
    #[doc(hidden)]
    pub fn run_with(self, reader: &dyn CellReader) -> JobResult {
        let Self { name, task } = self;
        let made =
            catch_unwind(AssertUnwindSafe(|| task.run(&name, reader))).unwrap_or_else(|_| {
                Err(StorageError::Failed("the hub panicked while it worked on the room".into()))
            });
        JobResult { name, made }
    }
}

fn is_little(mut sizes: impl Iterator<Item = usize>) -> bool {
    sizes.try_fold(QUICK_BYTES, usize::checked_sub).is_some()
}

impl JobResult {
    pub(crate) fn awaits_leases(&self) -> bool {
        matches!(&self.made, Ok(Made::Decided(_, decided)) if decided.leases.is_waiting())
    }

    /// Why the room cannot be served, if the job has failed.
    pub fn failure(&self) -> Option<(&RoomName, &StorageError)> {
        match &self.made {
            Ok(Made::Errand(done)) => Some((&self.name, done.failure()?)),
            made => Some((&self.name, made.as_ref().err()?)),
        }
    }

    /// When the room that it has loaded was last erased or deleted.
    pub(crate) fn erased_at(&self) -> Option<u64> {
        let Ok(Made::Loaded(room, _)) = &self.made else { return None };
        Some(room.index().erased_at).filter(|time| *time > 0)
    }

    /// What it has made of the room's past, if that was its work.
    pub(crate) fn take_errand(&mut self) -> Option<Done> {
        let made = self.made.as_mut().ok().filter(|made| matches!(made, Made::Errand(_)))?;
        if let Made::Errand(done) = std::mem::replace(made, Made::Nothing) {
            Some(*done)
        } else {
            None
        }
    }
}

impl Task {
    fn run(self, name: &RoomName, reader: &dyn CellReader) -> Result<Made, StorageError> {
        Ok(match self {
            Self::Load(stored) => {
                let mut room = Box::new(Room::from_stored(name, (*stored)?)?);
                let mut published = Published::default();
                published.follow(&mut room);
                Made::Loaded(room, published)
            }
            Self::Follow(mut room, news) => {
                let standing = room.follow(news)?;
                Made::Followed(room, standing)
            }
            Self::Decide(mut room, batch) => {
                let settings = Arc::clone(&batch.conditions.settings);
                let source = CellSource::new(reader, name, room.edition, &settings.limits)
                    .beyond(room.cached_bytes());
                match batch.decide(name, &mut room, &source) {
                    Err(_) if source.is_outdated() => Made::Outdated(room),
                    decided => Made::Decided(room, Box::new(decided?)),
                }
            }
            Self::Unload(mut room, kept_bytes) => {
                room.unload(kept_bytes);
                Made::Unloaded(room)
            }
            Self::Free(_) => Made::Nothing,
            Self::Errand(errand) => Made::Errand(Box::new(errand.run(reader.history()))),
        })
    }
}

impl Decisions {
    fn decide(
        self,
        name: &RoomName,
        room: &mut Room,
        source: &CellSource<'_>,
    ) -> Result<Decided, StorageError> {
        let Conditions { settings, rate, blobs, leases, hold, now, wall } = &self.conditions;
        let reliance = Reliance::on(leases.clone());
        let Settings { limits, timing, rules, retention } = &**settings;
        let retention = if is_reserved(name) { Retention::None } else { *retention };
        let (hold, now, wall) = (hold.as_deref(), *now, *wall);
        let batch = Batch {
            room: name,
            limits,
            source,
            rules,
            timing,
            retention,
            blobs,
            leases: &reliance,
            rate,
            hold,
            now,
            wall,
        };
        let place = |(id, wish)| Ok((id, room.place(wish, source)?));
        let placements = self.starts.into_iter().map(place).collect::<Result<_, StorageError>>()?;
        room.keep_history(&batch)?;
        let mut has_amended =
            self.requests.iter().any(|(it, _)| matches!(it, Request::Amendment(_)));
        let chore =
            (self.may_tend && !has_amended && hold.is_none()).then(|| room.next_chore(&batch));
        let mut errands = Vec::from_iter(
            chore.transpose()?.flatten().map(|it| Errand::Chore(room.view(&batch), it)),
        );
        // Views are of what is on disk, so they come first. What erases leaves nothing to decide on, so it comes last.
        let mut answers = Vec::from_iter(self.requests.iter().map(|_| Answer::default()));
        let (mut requests, mut erasing) = (Vec::new(), Vec::new());
        for (place, request) in self.requests.into_iter().enumerate() {
            match request {
                (Request::Inquiry(asked), _) if room.needs_past(&asked.petition) => errands
                    .push(Errand::Answer(room.view_for(&asked.petition.inquiry, &batch)?, asked)),
                (Request::Inquiry(ref asked), _) if asked.petition.erases() => {
                    erasing.push((place, request))
                }
                _ => requests.push((place, request)),
            }
        }
        let allowed = requests.iter().filter_map(|(_, asked)| match asked {
            (Request::Saves(it), Permission::Write(reach)) if !it.submit.settle => {
                Some(it.submit.saves.iter().filter(|save| reach.check(save, None).is_ok()))
            }
            _ => None,
        });
        room.prepare(allowed.flatten(), source)?;
        for (place, (request, permission)) in requests.into_iter().chain(erasing) {
            answers[place] = match request {
                Request::Saves(saves) => room.decide(saves, permission, &batch)?,
                Request::Admission(request, _) => {
                    room.decide_admission(*request, permission, &batch)?
                }
                Request::LookUp(principal, request_id, _) => room.look_up(&principal, &request_id),
                Request::Proposal(proposal) => {
                    room.decide_proposal(*proposal, permission, &batch)?
                }
                Request::Cursor(cursor) => room.check_cursor(cursor),
                Request::Blob(task, keys) => room.clear_blob((task, keys), source)?,
                Request::Inquiry(asked) => {
                    room.decide_petition(asked.petition, permission, &batch)?
                }
                Request::Amendment(amendment) => {
                    room.amend(*amendment);
                    Answer::default()
                }
            };
        }
        let commit = room.take_commit(&batch)?;
        has_amended |= room.is_spent;
        Ok(Decided { placements, answers, leases: reliance, commit, errands, has_amended })
    }
}
