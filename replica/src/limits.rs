//! Bounds on sizes, and how long each side waits.

use std::time::Duration;

use syncline_wire::DEFAULT_MAX_FRAME_BYTES;
use syncline_wire::native::{HubLimits, Op, Save, Value, Verdict};
use web_time::SystemTime;

/// The most prefixes that an app can select in one room. Queries and queued saves may add some.
pub(crate) const MOST_PREFIXES: usize = 4096;

/// Bounds on what a replica or a hub holds and sends. Past one comes a typed refusal or
/// backpressure, never a silent drop.
///
/// ```
/// let mut limits = syncline_replica::Limits::default();
/// limits.save_bytes = 1 << 20;
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The largest frame. A save may take half of it, and a cell five eighths, whatever their own
    /// limits are. Default: 16 MiB.
    pub frame_bytes: usize,
    /// A longer native frame travels in parts, none longer than this. Default: 256 KiB.
    pub part_bytes: usize,
    /// The largest save. Default: 8 MiB.
    pub save_bytes: usize,
    /// The largest CRDT cell on a hub, compressed. Default: 10 MiB.
    pub cell_bytes: usize,
    /// The size at which a frame of saves or cells is closed. Default: 256 KiB.
    pub batch_bytes: usize,
    /// The most unanswered saves and drafts that a replica keeps for one room. Default: 1 GiB.
    pub queue_bytes: usize,
    /// How much of a room's queue is sent ahead of the answers. Default: 2 MiB.
    pub in_flight_bytes: usize,
    /// How much input may wait for the disk before a link is no longer read. Default: 8 MiB.
    pub backlog_bytes: usize,
    /// How much of a room's log a hub keeps. A reader further behind gets a snapshot.
    /// Default: 4 MiB.
    pub log_bytes: usize,
    /// A room's quota on a hub: its cells, and what it remembers of writers, of saves that are not
    /// in the log, and of idempotency keys. Default: 2 GiB.
    pub room_bytes: usize,
    /// About how much memory a hub spends on the cells of all its rooms. It reads the others from its store as they are
    /// needed. Only the built-in stores can be read so. Default: 64 MiB.
    pub cache_bytes: usize,
    /// The largest result of a mutator. Default: 64 KiB.
    pub result_bytes: usize,
    /// How much a hub keeps, for each room, of the latest reasons and results. Older saves are
    /// answered with the code alone. Default: 4 MiB.
    pub detail_bytes: usize,
    /// How much a replica keeps, for each room, of its latest accepted saves. They come back as
    /// drafts if the hub is restored from a backup that lacks them. Default: 8 MiB.
    pub kept_bytes: usize,
    /// How much a replica keeps, for each room, of the pages of activity that it has last fetched. Default: 1 MiB.
    pub activity_bytes: usize,
    /// How much of a watch's changes may be unread before it is told that it lagged.
    /// Default: 1 MiB.
    pub watch_bytes: usize,
    /// How much a mesh room holds of deltas that came before what they build on. Others are pulled
    /// again. Default: 1 MiB.
    pub held_bytes: usize,
    /// The most rooms that one link to a hub may follow. Default: 4,096.
    pub rooms_per_link: usize,
    /// The largest blob. Default: 4 GiB.
    pub blob_bytes: u64,
    /// The most that one room's blobs may take, whole or not. Default: 64 GiB.
    pub room_blob_bytes: u64,
    /// The largest presence of one peer in one room, as JSON. Default: 4 KiB.
    pub presence_bytes: usize,
    /// How many automatically adopted rooms may be loading at once. Default: 25.
    pub adopting_rooms: usize,
    /// How many rooms one automatic adoption may hold. Default: 500.
    pub adopted_rooms: usize,
    /// The most links that a hub serves at once. Default: 16,384.
    pub links: usize,
    /// How many saves a hub decides each second for one principal. The rest are deferred.
    /// Default: 100,000.
    pub saves_per_second: u32,
    /// How often each hour a principal may make the hub record something without the right to
    /// write: a run of forbidden saves, a request for admission, or a KiB of an invitation. The rest are deferred.
    /// Default: 1,000.
    pub refusals_per_hour: u32,
    /// The most requests for admission that may be pending on a hub. Default: 256.
    pub pending_admissions: usize,
    /// The most of them from one principal. Default: 32.
    pub pending_admissions_per_principal: usize,
    /// The largest such request, as JSON. Default: 256 KiB.
    pub admission_bytes: usize,
    /// The most invitations that one principal may have made, and that have not expired. Default: 1,000.
    pub invitations_per_principal: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            frame_bytes: DEFAULT_MAX_FRAME_BYTES,
            part_bytes: 256 << 10,
            save_bytes: 8 << 20,
            cell_bytes: 10 << 20,
            batch_bytes: 256 << 10,
            queue_bytes: 1 << 30,
            in_flight_bytes: 2 << 20,
            backlog_bytes: 8 << 20,
            log_bytes: 4 << 20,
            room_bytes: 2 << 30,
            cache_bytes: 64 << 20,
            result_bytes: 64 << 10,
            detail_bytes: 4 << 20,
            kept_bytes: 8 << 20,
            activity_bytes: 1 << 20,
            watch_bytes: 1 << 20,
            held_bytes: 1 << 20,
            rooms_per_link: 4096,
            blob_bytes: 4 << 30,
            room_blob_bytes: 64 << 30,
            presence_bytes: 4 << 10,
            adopting_rooms: 25,
            adopted_rooms: 500,
            links: 16_384,
            saves_per_second: 100_000,
            refusals_per_hour: 1000,
            pending_admissions: 256,
            pending_admissions_per_principal: 32,
            admission_bytes: 256 << 10,
            invitations_per_principal: 1000,
        }
    }
}

impl Limits {
    /// Those that a hub tells its replicas.
    pub(crate) fn of_hub(&self) -> HubLimits {
        let mut told = HubLimits::default();
        [
            told.save_bytes,
            told.cell_bytes,
            told.room_bytes,
            told.presence_bytes,
            told.rooms_per_link,
        ] = [
            self.save_bytes,
            self.cell_bytes,
            self.room_bytes,
            self.presence_bytes,
            self.rooms_per_link,
        ]
        .map(|limit| limit as u64);
        (told.blob_bytes, told.room_blob_bytes) = (self.blob_bytes, self.room_blob_bytes);
        told.saves_per_second = self.saves_per_second.into();
        told
    }

    /// Lowers what travels whole, so that it fits a frame of this size in any codec.
    pub(crate) fn within(mut self, frame_bytes: usize) -> Self {
        for (limit, sixteenths) in [
            (&mut self.cell_bytes, 10),
            (&mut self.save_bytes, 8),
            (&mut self.admission_bytes, 4),
            (&mut self.result_bytes, 2),
            (&mut self.batch_bytes, 1),
        ] {
            *limit = (*limit).min(frame_bytes / 16 * sixteenths);
        }
        self
    }
}

/// How long a replica or a hub waits.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The time between a replica's pings. Default: 5 s.
    pub heartbeat: Duration,
    /// A link is closed after this long without a frame. Default: 15 s.
    pub silence: Duration,
    /// A replica asks again after up to this long without an answer. The wait doubles with each
    /// failure, to at most eight times this. Default: 5 s.
    pub request: Duration,
    /// The first pause after a failed connection or commit. Default: 100 ms.
    pub first_retry: Duration,
    /// The longest such pause. Default: 10 s.
    pub longest_retry: Duration,
    /// A hub drops a room from memory after this long without a reader or a writer. It also archives the saves of a room
    /// that is written slowly once they are this old. Default: 60 s.
    pub idle_room: Duration,
    /// A hub remembers an idempotency key for this long. Default: 90 days.
    pub key_retention: Duration,
    /// A hub closes a link that has not sent its handshake and its token by then. Default: 10 s.
    pub handshake: Duration,
    /// The least time between a replica's renewals of its token, unless tokens end sooner. Default: 60 s.
    pub renewal: Duration,
    /// How far ahead of a hub's clock that of another issuer of tokens may be. Revoking a principal's
    /// tokens covers those that are dated up to this much later. Default: 60 s.
    pub token_skew: Duration,
    /// A request for admission expires after this long without a decision. Default: 24 h.
    pub admission: Duration,
    /// A blob that nothing names is collected once it has been unused for this long. Default: 24 h.
    pub blob_grace: Duration,
    /// How often a hub on a shared store looks for what it was not told of. Default: 1 s.
    pub poll: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            heartbeat: Duration::from_secs(5),
            silence: Duration::from_secs(15),
            request: Duration::from_secs(5),
            first_retry: Duration::from_millis(100),
            longest_retry: Duration::from_secs(10),
            idle_room: Duration::from_secs(60),
            key_retention: Duration::from_secs(90 * 24 * 3600),
            handshake: Duration::from_secs(10),
            renewal: Duration::from_secs(60),
            token_skew: Duration::from_secs(60),
            admission: Duration::from_secs(24 * 3600),
            blob_grace: Duration::from_secs(24 * 3600),
            poll: Duration::from_secs(1),
        }
    }
}

/// The longest wait: a year, which an `Instant` can always be advanced by.
pub(crate) const FOREVER: Duration = Duration::from_secs(365 * 24 * 3600);

impl Timing {
    pub(crate) fn clamped(mut self) -> Self {
        let Self { heartbeat, silence, request, idle_room, handshake, renewal, poll, .. } =
            &mut self;
        for wait in [heartbeat, silence, request, idle_room, handshake, renewal, poll] {
            *wait = (*wait).min(FOREVER);
        }
        self
    }
}

/// What each save, change, condition, dependency or cell counts for, besides its keys and content.
/// It is more than any codec spends on them.
pub(crate) const OVERHEAD_BYTES: usize = 64;

/// The size of a save, as the limits count it.
pub(crate) fn save_size(save: &Save) -> usize {
    let content = |op: &Op| match op {
        Op::Put(value) => Value::size(value),
        Op::Delete => 0,
        Op::Edit { delta, .. } => delta.len(),
    };
    let changes = save.changes.iter().map(|change| change.key.as_str().len() + content(&change.op));
    let conditions = save.conditions.iter().map(|condition| condition.key().as_str().len());
    let once = save.once.iter().map(|once| OVERHEAD_BYTES + once.key.as_str().len());
    let call = save.call.iter().map(|call| {
        let values = [&call.arguments, &call.result].into_iter().flatten();
        OVERHEAD_BYTES
            + call.mutator.as_str().len()
            + values.map(|json| json.as_str().len()).sum::<usize>()
    });
    let parts = 1 + save.builds_on.len() + save.conditions.len() + save.changes.len();
    parts * OVERHEAD_BYTES + changes.chain(conditions).chain(once).chain(call).sum::<usize>()
}

/// The size of a verdict with its reason or result.
pub(crate) fn verdict_size(verdict: &Verdict) -> usize {
    OVERHEAD_BYTES
        + match verdict {
            Verdict::Accepted { result, .. } | Verdict::Satisfied { result, .. } => {
                result.as_ref().map_or(0, |json| json.as_str().len())
            }
            Verdict::Returned(reason) => reason.detail.len(),
        }
}

pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

pub(crate) fn micros_since_1970(time: SystemTime) -> u64 {
    micros(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}
