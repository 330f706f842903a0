//! One run of a client command: opening the replica, waiting for the hub, and the exit status.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use syncline::store::{Sqlite, StorageError};
use syncline::transport::Url;
use syncline::transport::tls::ClientTls;
use syncline::{
    Client, ClientBuilder, EditError, Error, Obstacle, Prefixes, Principal, Returned, Room,
    RoomError, RoomName, Status, Timing, TokenFault, Unauthorized,
};
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use crate::absent::{Absent, is_absent};
use crate::args::ClientOptions;
use crate::token_file::TokenFile;
use crate::{Ending, complain, read_file, report, stop_requested};

/// How many rooms `sync` has open at once. A link follows only so many, and each takes memory.
const ROOMS_AT_ONCE: usize = 128;

/// How often a wait looks for progress, or tries the replica's lock.
const POLL: Duration = Duration::from_millis(25);

/// More returned saves than this are only counted.
const DRAFTS_NAMED: usize = 10;

/// What a command wants of the replica.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To list its standing, even beside a process that has it.
    List,
    /// To print what it holds, even if it can store nothing more.
    Read,
    /// To change what is there, so it must exist.
    Amend,
    /// To store new work, or what the hub sends.
    Work,
}

pub struct Session {
    pub client: Client,
    pub replica: PathBuf,
    purpose: Purpose,
    /// What to hold of the rooms that the command opens. `None` leaves each as it is.
    pub selection: Option<Prefixes>,
    hubs: Vec<Url>,
    token_file: Option<TokenFile>,
    timeout: Duration,
    /// `None` for a command that sees to its own drafts.
    returned: Option<Returned>,
    handed_back: usize,
    archives_at_start: usize,
    /// Why the last wait for the hub gave up, if it did, and the rooms' progress by then.
    given_up: Option<(String, u64)>,
    /// Whether the local disk has kept a room from catching up.
    is_held_back: bool,
    /// Whether the hub has gone away during work that cannot go on later.
    is_cut_off: bool,
    reporter: Option<AbortHandle>,
}

impl Session {
    pub async fn open(options: ClientOptions, purpose: Purpose) -> anyhow::Result<Self> {
        let hubs: Vec<_> = options.hub.into_iter().filter(|hub| !hub.is_empty()).collect();
        let trust = |path| {
            ClientTls::trusting_pem(&read_file(path)?).with_context(|| path.display().to_string())
        };
        let tls = options.ca.as_deref().map(trust).transpose()?.unwrap_or_default();
        // A command should notice a hub's return, or a lost request, well within its timeout.
        let mut timing = Timing::default();
        timing.longest_retry =
            (options.timeout / 10).clamp(timing.first_retry, Duration::from_secs(1));
        if hubs.len() > 1 {
            timing.silence =
                (options.timeout / 5 * 2).clamp(Duration::from_secs(2), timing.silence);
            timing.heartbeat = timing.silence / 3;
        }
        let token_file = options.token_file.filter(|_| !hubs.is_empty());
        let token_file = token_file.map(TokenFile::open).transpose()?;
        let client = match purpose {
            Purpose::List | Purpose::Amend | Purpose::Read
                if hubs.is_empty() && is_absent(&options.replica) =>
            {
                let absent = format!(
                    "there is no replica in {}; check --replica",
                    options.replica.display()
                );
                anyhow::ensure!(purpose != Purpose::Amend, absent);
                complain(format_args!("warning: {absent}"));
                Client::with_store(Absent)
            }
            _ => {
                open_store(&options.replica, purpose, options.timeout, options.replica_cache)
                    .await?
            }
        };
        let client = client.timing(timing).tls(tls).hubs(&hubs).resume_queues(false);
        let client = match (options.token, &token_file) {
            (Some(token), _) => client.token(token),
            (None, Some(file)) => file.present(client),
            (None, None) => client,
        };
        let client = client.open().await?;
        Ok(Self {
            returned: Some(client.returned()),
            handed_back: 0,
            replica: options.replica,
            archives_at_start: client.status().archives,
            client,
            hubs: hubs.iter().map(|hub| hub.parse()).collect::<Result<_, _>>()?,
            timeout: options.timeout,
            purpose,
            selection: None,
            token_file,
            given_up: None,
            is_held_back: false,
            is_cut_off: false,
            reporter: None,
        })
    }

    /// For a command that keeps running: says when the hub goes away and comes back, until the session
    /// closes or the handle is aborted.
    pub fn report_trouble(&mut self) -> AbortHandle {
        self.reporter.insert(report::follow(&self.client).abort_handle()).clone()
    }

    /// The same for one that prints without end. It blocks for as long as nobody reads its output, so a task of its own ends the process.
    pub fn exit_when_asked(&mut self) -> std::io::Result<()> {
        let (stop, client, reporter) =
            (stop_requested()?, self.client.clone(), self.report_trouble());
        tokio::spawn(async move {
            stop.await;
            reporter.abort();
            std::process::exit(client.close().await.map_or(1, |()| 0));
        });
        Ok(())
    }

    /// Fails if a save by the subject that the token names would be credited to another, the replica's owner.
    pub async fn check_author(&mut self, subject: Option<Principal>) -> anyhow::Result<()> {
        let pair = subject.zip(self.client.owner());
        let Some((subject, owner)) = pair.filter(|(subject, owner)| subject != owner) else {
            return Ok(());
        };
        // An app's hub may know the same person by another name than the token does.
        let client = self.client.clone();
        let verdict = client.wait_for(|status| {
            status.connected || status.unauthorized.is_some() || status.unreachable.is_some()
        });
        anyhow::ensure!(
            self.answer(verdict).await?.transpose()?.is_some_and(|status| status.connected),
            "nothing was stored: the replica belongs to {:?}, and the token is for {:?}; use another replica, or hand this one over",
            owner.as_str(),
            subject.as_str()
        );
        Ok(())
    }

    /// For a command that keeps running: waits for the token file to replace a revoked token. Returns whether it did.
    pub async fn replace_revoked(&self, why: &Unauthorized) -> bool {
        let Some(file) = &self.token_file else { return false };
        file.replace_revoked(&self.client, why).await
    }

    /// For a command that keeps running: fails once the hub has refused the token for good.
    pub async fn until_refused(&self) -> Result<(), Error> {
        let is_paused =
            |status: &Status| status.unauthorized.as_ref().is_some_and(|why| why.is_paused);
        while let Some(why) = self.client.wait_for(is_paused).await?.unauthorized {
            if !self.replace_revoked(&why).await {
                return Err(Error::Unauthorized(why));
            }
        }
        Ok(())
    }

    /// Names the token file in an error that is the token's fault, whichever type has wrapped that.
    pub fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        match (&self.token_file, self.client.status().unauthorized) {
            (Some(file), Some(why)) if error.to_string() == why.detail => file.explain(&why),
            _ => error,
        }
    }

    pub fn leave_drafts_to_caller(&mut self) {
        self.returned = None;
    }

    pub fn note_returned(&mut self, saves: usize) {
        self.handed_back += saves;
    }

    pub fn has_hub(&self) -> bool {
        !self.hubs.is_empty()
    }

    /// Whether there is a hub, and the last wait for it came to its goal.
    pub fn is_in_touch(&self) -> bool {
        self.has_hub() && self.given_up.is_none() && !self.is_held_back
    }

    /// Opens a room to read it, and catches up if there is a hub.
    pub async fn room(&mut self, name: &RoomName) -> anyhow::Result<Room> {
        let room = open_room(&self.client, name, &self.selection).await?;
        match self.sync(std::slice::from_ref(&room)).await {
            Ok(()) => {}
            // What is here can still be read. Closing reports the failure.
            Err(Error::Storage(_)) => self.is_held_back = true,
            Err(error) => return Err(error.into()),
        }
        Self::check_found(&room)?;
        let selected =
            self.selection.iter().flat_map(Prefixes::iter).filter(|prefix| !prefix.is_empty());
        for prefix in selected.filter(|prefix| {
            self.purpose == Purpose::Read && room.is_ready() && !room.is_synced(prefix)
        }) {
            complain(format_args!("warning: {}", EditError::NotSynced(prefix.into())));
        }
        Ok(room)
    }

    /// The same to write it. Work is stored even if the hub refuses the room or the token,
    /// unless that is another subject's: the work would be credited to the replica's owner.
    pub async fn room_to_write(&mut self, name: &RoomName) -> Result<Room, Error> {
        let room = open_room(&self.client, name, &self.selection).await?;
        match self.sync(std::slice::from_ref(&room)).await {
            Ok(()) => Ok(room),
            Err(Error::Unauthorized(why)) if why.fault != TokenFault::OtherPrincipal => Ok(room),
            Err(error) => Err(error),
        }
    }

    /// Fails if what has been read of a room may lack cells.
    pub fn check_read(room: &Room) -> anyhow::Result<()> {
        let failure = room.error().filter(|error| matches!(error, RoomError::Unreadable(_)));
        failure.map_or(Ok(()), |error| Err(error).context(format!("room {}", room.name())))
    }

    pub fn check_found(room: &Room) -> anyhow::Result<()> {
        let missing = room.error().filter(|error| *error == RoomError::NotFound);
        missing.map_or(Ok(()), |error| Err(error).context(format!("room {}", room.name())))
    }

    /// Sends the rooms' queues and catches up, if there is a hub. A room that is not found stops no other.
    pub async fn sync(&mut self, rooms: &[Room]) -> Result<(), Error> {
        let client = self.client.clone();
        let sync = async |room: &Room| match room.sync().await {
            Err(Error::Room(RoomError::NotFound)) => Ok(()),
            result => result,
        };
        let synced = async {
            let is_settled = |status: &Status| status.connected || status.unauthorized.is_some();
            if let Some(refusal) = client.wait_for(is_settled).await?.unauthorized {
                return Err(Error::Unauthorized(refusal));
            }
            try_join_all(rooms.iter().map(sync)).await.map(drop)
        };
        self.wait_for_hub(rooms, synced).await
    }

    /// The same for any number of rooms, of which only some are open at once. Returns those that the hub
    /// refused. Neither they nor a slow room hold up the others.
    pub async fn sync_each(
        &mut self,
        names: Vec<RoomName>,
    ) -> Result<BTreeMap<RoomName, RoomError>, Error> {
        self.sync(&[]).await?;
        let (client, refused) = (self.client.clone(), Mutex::new(BTreeMap::new()));
        let selection = self.selection.clone();
        // The open rooms, and the progress of those that are done.
        let state = Mutex::new((BTreeMap::new(), 0));
        let visit = async |name: RoomName| {
            let room = open_room(&client, &name, &selection).await?;
            state.lock().0.insert(name.clone(), room.clone());
            match room.sync().await {
                Err(Error::Room(error)) => _ = refused.lock().insert(name.clone(), error),
                result => result?,
            }
            state.lock().0.remove(&name);
            state.lock().1 += room.progress() + 1;
            client.release(&name).await
        };
        let synced = async {
            let (mut names, mut at_once) = (BTreeSet::from_iter(names), ROOMS_AT_ONCE);
            loop {
                stream::iter(names).map(Ok).try_for_each_concurrent(at_once, &visit).await?;
                // A hub does not say how many rooms a link may follow.
                at_once /= 2;
                let is_crowded_out = |_: &RoomName, error: &mut RoomError| {
                    matches!(error, RoomError::Unavailable { cause: Obstacle::TooManyRooms, .. })
                        && at_once > 0
                };
                names = refused.lock().extract_if(.., is_crowded_out).map(|room| room.0).collect();
                if names.is_empty() {
                    return Ok(());
                }
            }
        };
        let progress = || {
            let (open, done) = &*state.lock();
            done + open.values().map(Room::progress).sum::<u64>()
        };
        self.wait_while_it_moves(progress, || false, synced).await?;
        Ok(refused.into_inner())
    }

    /// Waits for something that needs the hub's answer, unless the timeout passes first.
    pub async fn answer<T>(&mut self, work: impl Future<Output = T>) -> Result<Option<T>, Error> {
        let mut answer = None;
        let goal = async {
            answer = Some(work.await);
            Ok(())
        };
        self.wait_for_hub(&[], goal).await.map(|()| answer)
    }

    /// Waits for work on a room's history. There is no result if the timeout passes first, or if the hub goes away.
    pub async fn see_through<T>(
        &mut self,
        room: &Room,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, Error> {
        let mut answer = None;
        let goal = async { work.await.map(|found| answer = Some(found)) };
        match self.wait_for_hub(std::slice::from_ref(room), goal).await {
            Err(error @ Error::Offline(_)) => {
                complain(error);
                self.is_cut_off = true;
                Ok(None)
            }
            waited => waited.map(|()| answer),
        }
    }

    /// The same for one inquiry, which is made again if the hub is back in time.
    pub async fn inquire<T>(
        &mut self,
        room: &Room,
        ask: impl AsyncFn() -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let answered = async {
            loop {
                match ask().await {
                    Err(Error::Offline(_)) => sleep(POLL).await,
                    answer => return answer,
                }
            }
        };
        self.see_through(room, answered).await
    }

    /// Waits for `goal` until the rooms have made no progress for the timeout. A hub that has used
    /// up one timeout gets another only after some progress.
    pub async fn wait_for_hub(
        &mut self,
        rooms: &[Room],
        goal: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        self.wait_unless_busy(rooms, || false, goal).await
    }

    /// The same, but the time does not count while `is_busy` says that the work is on this machine.
    pub async fn wait_unless_busy(
        &mut self,
        rooms: &[Room],
        is_busy: impl Fn() -> bool,
        goal: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        self.wait_while_it_moves(|| rooms.iter().map(Room::progress).sum(), is_busy, goal).await
    }

    async fn wait_while_it_moves(
        &mut self,
        progress: impl Fn() -> u64,
        is_busy: impl Fn() -> bool,
        goal: impl Future<Output = Result<(), Error>>,
    ) -> Result<(), Error> {
        let (mut seen, mut since) = (progress(), Instant::now());
        if !self.has_hub() || self.given_up.as_ref().is_some_and(|(_, then)| *then == seen) {
            return Ok(());
        }
        let mut goal = pin!(goal);
        loop {
            if let Ok(result) = timeout(POLL, &mut goal).await {
                self.given_up = None;
                return result;
            }
            if progress() != seen || is_busy() {
                (seen, since) = (progress(), Instant::now());
            } else if since.elapsed() >= self.timeout {
                let status = self.client.status();
                // No new token has come, as from a token file that nothing has refreshed.
                if let Some(refusal) = status.unauthorized {
                    return Err(Error::Unauthorized(refusal));
                }
                let cause = status.unreachable.or(status.storage_failure).or(status.deferred);
                self.given_up = Some((cause.unwrap_or_else(|| "it did not answer".into()), seen));
                return Ok(());
            }
        }
    }

    /// Stores everything, and reports what the hub handed back or left unanswered.
    pub async fn close(mut self) -> Result<Ending, Error> {
        self.reporter.iter().for_each(AbortHandle::abort);
        match self.client.close().await {
            Err(Error::Storage(cause)) if self.purpose == Purpose::Read => complain(format_args!(
                "warning: the replica cannot store what the hub sends, so it may be behind: {cause}"
            )),
            closed => closed?,
        }
        let mut returned = 0;
        while let Some(drafts) = &mut self.returned
            && let Some((room, draft)) = drafts.next().await
        {
            returned += 1;
            if returned <= DRAFTS_NAMED {
                complain(format_args!(
                    "{}; kept as draft {} of room {room}",
                    draft.reason(),
                    draft.id()
                ));
            }
        }
        if returned > DRAFTS_NAMED {
            complain(format_args!(
                "{returned} saves were handed back in all; `syncline drafts ROOM` lists them"
            ));
        }
        if self.client.status().archives > self.archives_at_start {
            complain(
                "the hub may lack history that this replica had confirmed, so the replica has set it aside; `syncline archives ROOM` shows it",
            );
        }
        if let Status { unauthorized: Some(why), pending: pending @ 1.., .. } = self.client.status()
        {
            let remedy = match why.fault {
                TokenFault::OtherPrincipal => "its owner's token, or for `syncline hand-over`",
                _ => "a valid token",
            };
            complain(format_args!(
                "the queue is kept for a sync with {remedy} (queued saves: {pending})"
            ));
        }
        if let Some((cause, _)) = &self.given_up {
            let hub = Vec::from_iter(self.hubs.iter().map(Url::to_string)).join(", ");
            let (waited, pending) = (self.timeout, self.client.status().pending);
            complain(format_args!(
                "gave up on {hub} after {waited:?}: {cause} (queued saves: {pending})"
            ));
            return Ok(Ending::Unreached);
        }
        if self.is_cut_off || self.is_held_back && self.purpose == Purpose::Read {
            return Ok(Ending::Unreached);
        }
        Ok(if returned + self.handed_back > 0 { Ending::HandedBack } else { Ending::Done })
    }
}

pub async fn open_room(
    client: &Client,
    name: &RoomName,
    selection: &Option<Prefixes>,
) -> Result<Room, Error> {
    match selection {
        Some(keys) => client.room_part(name, keys.iter()).await,
        None => client.room(name).await,
    }
}

/// Waits up to `patience` for another process to release the replica.
async fn open_store(
    folder: &Path,
    purpose: Purpose,
    patience: Duration,
    cache_bytes: Option<usize>,
) -> Result<ClientBuilder, StorageError> {
    let started = Instant::now();
    loop {
        let store = match Sqlite::replica(folder).await {
            // That process may still be creating it. Its rooms change, so each is read at once.
            Err(in_use @ StorageError::InUse(_)) if purpose == Purpose::List => {
                Sqlite::replica_to_read(folder).await.map(Client::with_store).or(Err(in_use))
            }
            opened => opened.map(|store| {
                cache_bytes.into_iter().fold(Client::with_store(store), ClientBuilder::cache_bytes)
            }),
        };
        match store {
            Err(StorageError::InUse(_)) if started.elapsed() < patience => sleep(POLL).await,
            store => return store,
        }
    }
}
