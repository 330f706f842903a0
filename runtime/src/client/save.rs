//! Making a save, and following it to its outcome.

use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_replica::{
    Answer, Draft, EditError, Outcome, Rules, Terms, Ticket, Transaction, engine,
};
use syncline_wire::native::{Json, Lease};

use crate::Error;

/// The terms of a save, from [`Room::save`](crate::Room::save). A bad one is reported when the save is made.
#[derive(Debug)]
#[must_use = "nothing is saved before `edit`, `submit` or `keep`"]
pub struct SaveBuilder<'a> {
    room: &'a engine::Room,
    mutators: Option<&'a Rules>,
    terms: Result<Terms, EditError>,
}

impl<'a> SaveBuilder<'a> {
    pub(super) fn new(room: &'a engine::Room, mutators: Option<&'a Rules>) -> Self {
        Self { room, mutators, terms: Ok(Terms::default()) }
    }

    fn with(self, set: impl FnOnce(&mut Terms) -> Result<(), EditError>) -> Self {
        Self { terms: self.terms.and_then(|mut terms| set(&mut terms).map(|()| terms)), ..self }
    }

    /// Does the work once, however often and from whichever process it is asked for with this key.
    /// Later saves with the same edits, or the same call, get the first one's outcome and result.
    /// Any other is handed back as conflicted.
    pub fn idempotency_key(self, key: &str) -> Self {
        self.with(|terms| {
            terms.idempotency_key = Some(key.parse()?);
            Ok(())
        })
    }

    /// Has the save handed back as expired if the hub gets to it any later than this from now.
    pub fn expires_in(self, time: Duration) -> Self {
        self.with(|terms| {
            terms.expires_in = Some(time);
            Ok(())
        })
    }

    /// Ties the save to an earlier one of the room: if that comes back, or has, so does this.
    pub fn after(self, earlier: Ticket) -> Self {
        self.with(|terms| {
            terms.after.push(earlier);
            Ok(())
        })
    }

    /// Gives the save a message of up to about 1,000 bytes, which the room's [history](crate::Room::history) shows.
    pub fn message(self, message: impl Into<String>) -> Self {
        self.with(|terms| {
            terms.message = Some(message.into());
            Ok(())
        })
    }

    /// Has the save handed back as superseded if, when the hub gets to it, the lease has been released or another has taken it.
    pub fn under(self, lease: &Lease) -> Self {
        self.with(|terms| {
            terms.lease = Some(lease.clone());
            Ok(())
        })
    }

    /// Has the hub run one of its mutators. The edits are then only a prediction, which is shown
    /// until the outcome. Its conditions are sent with the call.
    pub fn calling(self, mutator: &str, arguments: &(impl Serialize + ?Sized)) -> Self {
        self.with(|terms| {
            terms.call = Some((mutator.parse()?, Json::new(arguments)?));
            Ok(())
        })
    }

    /// Gives the call that takes this one back, for an [undo manager](crate::UndoOptions::mutator) to make.
    pub fn undone_by(self, mutator: &str, arguments: &(impl Serialize + ?Sized)) -> Self {
        self.with(|terms| {
            terms.undo = Some((mutator.parse()?, Json::new(arguments)?));
            Ok(())
        })
    }

    /// Names the save for an undo manager, such as "Move to Done". Each undo and redo of it gives the name back.
    pub fn label(self, label: impl Into<String>) -> Self {
        self.with(|terms| {
            terms.label = Some(label.into());
            Ok(())
        })
    }

    /// Makes the save, as [`Room::edit`](crate::Room::edit) does.
    pub fn edit(
        self,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), EditError>,
    ) -> Result<Save, Error> {
        Ok(Save(self.room.edit(self.terms?, SystemTime::now(), edit)?))
    }

    /// Makes it with no edits of its own, as for a call that only [its mutator](crate::ClientBuilder::mutators) predicts.
    pub fn submit(self) -> Result<Save, Error> {
        match self.mutators {
            Some(rules) => Ok(Save(self.room.predict(rules, self.terms?, SystemTime::now())?)),
            None => self.edit(|_| Ok(())),
        }
    }

    /// Keeps the work as a draft, neither shown nor sent, and waits until that is on the local
    /// disk. [`Room::retry_draft`](crate::Room::retry_draft) submits it, without a deadline.
    pub async fn keep(
        self,
        edit: impl FnOnce(&mut Transaction<'_>) -> Result<(), EditError>,
    ) -> Result<Draft, Error> {
        Ok(self.room.keep(self.terms?, SystemTime::now(), edit).await?)
    }
}

/// A save on its way. Dropping the handle does not stop it.
#[derive(Debug)]
pub struct Save(pub(super) engine::Save);

impl Save {
    /// Its number in the room, which is also the id of its draft if it comes back.
    pub fn ticket(&self) -> Ticket {
        self.0.ticket()
    }

    /// Waits until it is on the local disk, where it survives a crash.
    ///
    /// After a storage error the client keeps trying, so the save may yet be stored.
    pub async fn stored(&self) -> Result<(), Error> {
        Ok(self.0.stored().await?)
    }

    /// Waits until it is on the hub's disk or handed back, for as long as that takes.
    pub async fn outcome(self) -> Result<Outcome, Error> {
        Ok(self.0.answer().await?.outcome)
    }

    /// Waits in the same way for what its mutator returned. If the call was handed back, the error
    /// is [`Error::Returned`].
    pub async fn result<T: DeserializeOwned>(self) -> Result<T, Error> {
        match self.0.answer().await? {
            Answer { outcome: Outcome::Returned(draft), .. } => {
                Err(Error::Returned(Box::new(draft)))
            }
            Answer { result, .. } => Ok(result.ok_or(Error::NoResult)?.to()?),
        }
    }
}
