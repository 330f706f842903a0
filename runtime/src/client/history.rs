//! A room's past.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use syncline_replica::engine::{self, CallError};
use syncline_replica::{Exporter, Importer};
use syncline_wire::native::{
    ActivityPage, ActivityQuery, Difference, Differences, Finding, Inquiry, Json, Keys, Overview,
    PageQuery, Passage, PastCells, Point, Question, Reason, Reply,
};
use syncline_wire::{Epoch, IdempotencyKey, Key, RoomName};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{EditError, Error, random};

/// What the hub keeps of a room's past, as far as this client may read it. [`Room::history`](crate::Room::history) gives it.
///
/// While the hub is out of reach, each call fails at once with [`Error::Offline`]. Only pages of [activity](Self::activity) that
/// have been fetched before are still there. A call that changes anything first waits for the room to sync, and happens once.
///
/// ```
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let hub = syncline::Hub::builder(folder.path().join("hub")).listen("127.0.0.1:0").start().await?;
/// # let client = syncline::Client::builder(folder.path().join("replica")).hub(hub.url()).open().await?;
/// use syncline::history::{ActivityQuery, Point};
///
/// let room = client.room("notes").await?;
/// let history = room.history();
/// room.edit(|tx| tx.put("title", "Plan"))?;
/// history.name("first draft", Point::Now).await?;
/// room.edit(|tx| tx.put("title", "Scrap"))?;
/// room.sync().await?;
///
/// let latest = &history.activity(&ActivityQuery::default()).await?.entries[0];
/// assert_eq!(latest.changes[0].before, Some(r#""Plan""#.parse()?));
/// assert_eq!(history.at("first draft").await?.get_as("title").await?, Some("Plan".to_owned()));
///
/// history.revert("title", "first draft", Some("Bring the plan back")).await?;
/// assert_eq!(room.get_as("title")?, Some("Plan".to_owned()));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct History(pub(super) engine::Room);

/// A room as it was at one epoch. Each call asks the hub.
#[derive(Clone, Debug)]
pub struct Past {
    history: History,
    epoch: Epoch,
}

fn key_of(key: &str) -> Result<Key, Error> {
    Ok(key.parse().map_err(EditError::Key)?)
}

/// Reading.
impl History {
    async fn find(&self, inquiry: Inquiry) -> Result<Finding, Error> {
        match self.0.inquire(inquiry).await? {
            Reply::Found(finding) => Ok(*finding),
            _ => Err(Error::BadReply),
        }
    }

    /// The earliest and the latest epoch, and the named versions.
    pub async fn overview(&self) -> Result<Overview, Error> {
        self.overview_at(Point::Now).await
    }

    /// The same, with the epoch that a point stands for. If that is no longer kept, the error names the earliest.
    pub async fn overview_at(&self, point: impl Into<Point>) -> Result<Overview, Error> {
        let Finding::Overview(found) = self.find(Inquiry::Overview(point.into())).await? else {
            return Err(Error::BadReply);
        };
        Ok(found)
    }

    /// A page of who has changed what. Its `next` is the query for the page after it.
    pub async fn activity(&self, query: &ActivityQuery) -> Result<ActivityPage, Error> {
        let Finding::Activity(found) = self.find(Inquiry::Activity(query.clone())).await? else {
            return Err(Error::BadReply);
        };
        Ok(found)
    }

    /// That page as it was last fetched, without asking the hub.
    pub fn fetched_activity(&self, query: &ActivityQuery) -> Option<ActivityPage> {
        self.0.inspect(|replica, _| replica.kept_activity(self.0.name(), query))
    }

    /// The room at an epoch, a time or a named version. If that is no longer kept, the error names the earliest epoch.
    pub async fn at(&self, point: impl Into<Point>) -> Result<Past, Error> {
        Ok(Past { history: self.clone(), epoch: self.overview_at(point).await?.epoch })
    }

    /// How some cells differ between two points.
    pub async fn differences(
        &self,
        keys: impl Into<Keys>,
        from: impl Into<Point>,
        to: impl Into<Point>,
    ) -> Result<Vec<Difference>, Error> {
        let mut query = PageQuery::of(keys);
        let mut page = self.differences_page(&query, from.into(), to.into()).await?;
        let mut all = Vec::new();
        loop {
            all.append(&mut page.changes);
            let Some(next) = page.next else { return Ok(all) };
            query.start = Some(next);
            page = self.differences_page(&query, page.from.into(), page.to.into()).await?;
        }
    }

    /// One page of that.
    pub async fn differences_page(
        &self,
        page: &PageQuery,
        from: Point,
        to: Point,
    ) -> Result<Differences, Error> {
        let Finding::Differences(found) =
            self.find(Inquiry::Differences { from, to, page: page.clone() }).await?
        else {
            return Err(Error::BadReply);
        };
        Ok(found)
    }
}

/// Changing.
impl History {
    /// The room shows the result on return.
    async fn change(
        &self,
        inquiry: impl FnOnce(IdempotencyKey) -> Inquiry,
    ) -> Result<Epoch, Error> {
        let Reply::Done { revision, .. } = self.0.inquire(inquiry(random::name()?)).await? else {
            return Err(Error::BadReply);
        };
        self.0.sync().await?;
        Ok(revision)
    }

    /// Names a point, whose state then outlives the time for which history is kept, and returns its epoch. A name starts with
    /// no digit. It takes the right to write all of the room.
    pub async fn name(&self, name: &str, at: impl Into<Point>) -> Result<Epoch, Error> {
        let (name, at) = (name.to_owned(), Some(at.into()));
        self.change(|request_id| Inquiry::Name { request_id, name, at }).await
    }

    /// Removes such a name.
    pub async fn remove_name(&self, name: &str) -> Result<(), Error> {
        self.change(|request_id| Inquiry::Name { request_id, name: name.to_owned(), at: None })
            .await
            .map(drop)
    }

    /// Brings the cells under a prefix, or the one with a [`Key`], back to a past state, and returns the epoch at which they are so.
    ///
    /// It is one new save, which the hub's rules may [refuse](Error::Refused). Deleted cells come back, and newer ones go. A CRDT
    /// gets few edits, so what others have done offline still merges.
    pub async fn revert(
        &self,
        keys: impl Into<Keys>,
        to: impl Into<Point>,
        message: Option<&str>,
    ) -> Result<Epoch, Error> {
        let (keys, to, message) = (keys.into(), to.into(), message.map(String::from));
        self.change(|request_id| Inquiry::Revert { request_id, keys, to, message }).await
    }

    /// Erases for good all that the cells under a prefix have held, but for what they hold now. Only an owner may.
    pub async fn erase(&self, prefix: &str) -> Result<(), Error> {
        self.change(|request_id| Inquiry::Erase { request_id, prefix: prefix.to_owned() })
            .await
            .map(drop)
    }

    /// Deletes the room and its past for good. Only an owner may. Every replica drops its cells, and gets its queued saves back
    /// as drafts. The next save begins a new room of the same name.
    pub async fn delete_room(&self) -> Result<(), Error> {
        self.change(|request_id| Inquiry::Delete { request_id }).await.map(drop)
    }
}

/// Archives.
impl History {
    async fn next_lines(&self, exporter: &mut Exporter) -> Result<Option<String>, Error> {
        let Some(question) = exporter.question() else { return Ok(None) };
        let reply = match self.0.transfer(question).await {
            Err(CallError::Refused(reason)) => Reply::Refused(reason),
            other => other?,
        };
        exporter.take(reply).map(Some).map_err(Error::Refused)
    }

    async fn ask_each(&self, questions: Result<Vec<Question>, Reason>) -> Result<(), Error> {
        let bad = |reason: Reason| {
            Error::Archive(std::io::Error::new(std::io::ErrorKind::InvalidData, reason.detail))
        };
        for question in questions.map_err(bad)? {
            self.0.transfer(question).await?;
        }
        Ok(())
    }

    /// Writes the room as the hub has it, with its blobs, as lines of JSON. With history, those are its earliest state and
    /// every save since.
    pub async fn export(
        &self,
        mut archive: impl AsyncWrite + Unpin,
        with_history: bool,
    ) -> Result<(), Error> {
        let mut exporter = Exporter::of_room(self.0.name().clone(), with_history);
        while let Some(lines) = self.next_lines(&mut exporter).await? {
            archive.write_all(lines.as_bytes()).await.map_err(Error::Archive)?;
        }
        archive.flush().await.map_err(Error::Archive)
    }

    /// Makes this room, which must not exist, of such an archive. One with history takes an operator. After an error the room
    /// has what came before that, and has to be deleted before another try.
    pub async fn import(&self, mut archive: impl AsyncRead + Unpin) -> Result<(), Error> {
        self.overview().await?;
        let (mut importer, mut bytes) =
            (Importer::new(self.0.name().clone(), random::name()?), vec![0; 64 << 10]);
        while let count @ 1.. = archive.read(&mut bytes).await.map_err(Error::Archive)? {
            self.ask_each(importer.push(&bytes[..count])).await?;
        }
        self.ask_each(importer.finish()).await?;
        Ok(self.0.sync().await?)
    }
}

impl Past {
    /// Its epoch.
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// What a cell showed, in its JSON form.
    pub async fn get(&self, key: &str) -> Result<Option<Json>, Error> {
        Ok(self.page(&PageQuery::of(key_of(key)?)).await?.cells.remove(key))
    }

    /// The same as a type.
    pub async fn get_as<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        Ok(self.get(key).await?.map(|json| json.to()).transpose()?)
    }

    /// All cells under a prefix.
    pub async fn cells(&self, prefix: &str) -> Result<BTreeMap<Key, Json>, Error> {
        let (mut query, mut all) = (PageQuery::of(prefix), BTreeMap::new());
        query.limit = Some(usize::MAX);
        loop {
            let page = self.page(&query).await?;
            all.extend(page.cells);
            let Some(next) = page.next else { return Ok(all) };
            query.start = Some(next);
        }
    }

    /// One page of them.
    pub async fn page(&self, page: &PageQuery) -> Result<PastCells, Error> {
        let inquiry = Inquiry::Cells { at: self.epoch.into(), page: page.clone() };
        let Finding::Cells(found) = self.history.find(inquiry).await? else {
            return Err(Error::BadReply);
        };
        Ok(found)
    }

    /// Who wrote each range of a text or a rich text; or with a `path`, of one in a document.
    pub async fn authors(&self, key: &str, path: Option<&str>) -> Result<Vec<Passage>, Error> {
        let inquiry = Inquiry::Authors {
            key: key_of(key)?,
            path: path.map(String::from),
            at: self.epoch.into(),
        };
        let Finding::Authors(found) = self.history.find(inquiry).await? else {
            return Err(Error::BadReply);
        };
        Ok(found)
    }

    /// Makes a new room of the cells under a prefix, with their blobs. Its saves are this client's, and pass the hub's rules.
    pub async fn copy_to(&self, room: &str, prefix: &str) -> Result<(), Error> {
        let (history, room) = (&self.history, room.parse::<RoomName>()?);
        let mut exporter =
            Exporter::of_cells(history.0.name().clone(), self.epoch.into(), prefix.into());
        let mut importer = Importer::new(room, random::name()?);
        while let Some(lines) = history.next_lines(&mut exporter).await? {
            history.ask_each(importer.push(lines.as_bytes())).await?;
        }
        history.ask_each(importer.finish()).await
    }
}
