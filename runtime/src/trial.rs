//! Trying saves against rules, with no hub.

use std::time::{Duration, Instant, SystemTime};

use syncline_replica::direct::{Proposal, Reading, Request, Response, SaveRange};
use syncline_replica::store::{HubTask, MemoryStore, StorageError};
use syncline_replica::{Access, Authority, CellChange, CellValue, Credential, Edit, LinkId, Rules};
use syncline_wire::native::{Json, Reason, Verdict};
use syncline_wire::{Epoch, MutatorName, RoomName};

use crate::Error;

/// A hub's decisions on rooms in memory, for testing [`Rules`].
///
/// ```
/// use syncline::{Access, Denial, Principal, Rules, Trial, Tried};
///
/// let mut trial = Trial::new(Rules::new().validate(|save| match save.after_as::<i64>("price")? {
///     Some(..0) => Err(Denial::reject("a price cannot be negative")),
///     _ => Ok(()),
/// }))?;
/// let ada = Access::new(Principal::new("ada")).write("shop".parse()?);
/// let edit = serde_json::from_str(r#"{"op":"put","key":"price","value":-1}"#)?;
/// assert!(matches!(trial.save(&ada, &"shop".parse()?, vec![edit])?, Tried::Returned(_)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Trial {
    hub: Authority,
    store: MemoryStore,
}

/// What a hub would do with a save.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tried {
    /// It would accept it.
    #[non_exhaustive]
    Accepted {
        /// The room's epoch then.
        epoch: Epoch,
        /// What its mutator has returned.
        result: Option<Json>,
        /// What it has changed.
        changes: Vec<CellChange>,
    },
    /// It would hand it back.
    Returned(Reason),
    /// It would have it wait, for this reason.
    Deferred(String),
}

impl Trial {
    /// All its rooms are empty.
    pub fn new(rules: Rules) -> Result<Self, Error> {
        rules.check()?;
        let hub = Authority::new(Default::default(), Default::default(), Instant::now())
            .with_rules(rules);
        Ok(Self { hub, store: MemoryStore::default() })
    }

    /// Tries a save by someone with just these rights. [`Rules::grant`] gives those of a token.
    pub fn save(
        &mut self,
        who: &Access,
        room: &RoomName,
        edits: Vec<Edit>,
    ) -> Result<Tried, Error> {
        self.propose(who, room, Proposal { edits, ..Proposal::default() })
    }

    /// Tries a call in the same way.
    pub fn call(
        &mut self,
        who: &Access,
        room: &RoomName,
        mutator: MutatorName,
        arguments: Json,
    ) -> Result<Tried, Error> {
        self.propose(
            who,
            room,
            Proposal { call: Some((mutator, arguments)), ..Proposal::default() },
        )
    }

    /// A cell, as the accepted saves have left it.
    pub fn get(&self, room: &RoomName, key: &str) -> Option<CellValue> {
        self.store.load_hub(room).ok()?.get(key)
    }

    fn propose(
        &mut self,
        who: &Access,
        room: &RoomName,
        proposal: Proposal,
    ) -> Result<Tried, Error> {
        let mut access = who.clone();
        (access.issued_at, access.expires_at) = (None, None);
        let link =
            self.hub.connected_direct(Credential::Token(Some("trial".parse()?)), Instant::now());
        self.until(|hub| hub.poll_token(link))?;
        self.hub.checked(link, Ok(access), Instant::now(), SystemTime::now());
        let tried = self.decide(link, room, proposal);
        self.hub.disconnected(link);
        tried
    }

    fn decide(
        &mut self,
        link: LinkId,
        room: &RoomName,
        proposal: Proposal,
    ) -> Result<Tried, Error> {
        Ok(match self.request(link, Request::Write(room.clone(), proposal))? {
            Response::Verdict(Verdict::Accepted { epoch, result }) => {
                let range = SaveRange {
                    after: (epoch.get() - 1).to_string().parse().ok(),
                    ..SaveRange::default()
                };
                let Response::Image(image) =
                    self.request(link, Request::Read(room.clone(), Reading::Saves(range.clone())))?
                else {
                    return Err(Error::BadReply);
                };
                let changes = image
                    .saves(room, &range)?
                    .saves
                    .into_iter()
                    .flat_map(|save| save.changes)
                    .collect();
                Tried::Accepted { epoch, result, changes }
            }
            Response::Verdict(Verdict::Satisfied { epoch, result }) => {
                Tried::Accepted { epoch, result, changes: Vec::new() }
            }
            Response::Verdict(Verdict::Returned(reason)) => Tried::Returned(reason),
            Response::Deferred(deferral) => {
                let wait = Duration::from_micros(deferral.wait_micros.unwrap_or_default());
                Tried::Deferred(format!("{} (for {wait:.1?})", deferral.detail))
            }
            _ => return Err(Error::BadReply),
        })
    }

    fn request(&mut self, link: LinkId, request: Request) -> Result<Response, Error> {
        self.hub.request(link, request, Instant::now());
        self.until(|hub| hub.poll_response(link))?
            .map_err(|error| StorageError::Failed(error.to_string()).into())
    }

    /// Runs the hub's storage work until `check` has an answer.
    fn until<T>(&mut self, mut check: impl FnMut(&mut Authority) -> Option<T>) -> Result<T, Error> {
        loop {
            if let Some(answer) = check(&mut self.hub) {
                return Ok(answer);
            }
            if !self.hub.has_storage_work() {
                return Err(Error::BadReply);
            }
            for task in self.hub.poll_storage(Instant::now(), SystemTime::now()) {
                match task {
                    HubTask::Load(room) => self.hub.loaded(&room, self.store.load_hub(&room)),
                    HubTask::Commit(commit) => {
                        self.store.commit_hub(&commit);
                        self.hub.committed(&commit.room, Ok(()));
                    }
                    _ => self.hub.listed(self.store.hub_rooms()),
                }
            }
        }
    }
}
