//! The frames that follow a room's log.

use bytes::Bytes;

use super::{Convert, malformed, pb, required};
use crate::native::{
    Bookmark, Cursor, Delta, Digest, Json, LogEntry, LogPage, Mark, SnapshotPage, Span, Subscribe,
};
use crate::{DecodeError, Epoch, Key};

impl Convert for Digest {
    type Pb = Bytes;

    fn to_pb(&self) -> Bytes {
        Bytes::copy_from_slice(&self.0)
    }

    fn from_pb(digest: Bytes) -> Result<Self, DecodeError> {
        digest[..].try_into().map(Self).map_err(|_| malformed("a digest has 16 bytes"))
    }
}

impl Convert for Cursor {
    type Pb = pb::Cursor;

    fn to_pb(&self) -> pb::Cursor {
        pb::Cursor { epoch: self.epoch.get(), digest: self.digest.to_pb() }
    }

    fn from_pb(cursor: pb::Cursor) -> Result<Self, DecodeError> {
        Ok(Self { epoch: Epoch::new(cursor.epoch), digest: Digest::from_pb(cursor.digest)? })
    }
}

impl Convert for Subscribe {
    type Pb = pb::Subscribe;

    fn to_pb(&self) -> pb::Subscribe {
        pb::Subscribe {
            request: self.request,
            cursor: Some(self.cursor.to_pb()),
            unanswered: self.unanswered.to_pb(),
            rewind: self.rewind,
            bookmark: self.bookmark.to_pb(),
            interest: None,
        }
    }

    fn from_pb(subscribe: pb::Subscribe) -> Result<Self, DecodeError> {
        Ok(Self {
            request: subscribe.request,
            cursor: Option::from_pb(subscribe.cursor)?.unwrap_or_default(),
            unanswered: Vec::from_pb(subscribe.unanswered)?,
            rewind: subscribe.rewind,
            bookmark: Option::from_pb(subscribe.bookmark)?,
        })
    }
}

impl Convert for Bookmark {
    type Pb = pb::Bookmark;

    fn to_pb(&self) -> pb::Bookmark {
        pb::Bookmark { cursor: Some(self.cursor.to_pb()), through: self.through.to_pb() }
    }

    fn from_pb(bookmark: pb::Bookmark) -> Result<Self, DecodeError> {
        Ok(Self {
            cursor: required(bookmark.cursor, "a bookmark's cursor")?,
            through: Key::from_pb(bookmark.through)?,
        })
    }
}

impl Convert for Delta {
    type Pb = pb::RoomDelta;

    fn to_pb(&self) -> pb::RoomDelta {
        pb::RoomDelta {
            base_epoch: self.base_epoch.get(),
            cursor: Some(self.cursor.to_pb()),
            accepted_at: self.accepted_at,
            saves: self.saves.to_pb(),
            runs: Vec::new(),
        }
    }

    fn from_pb(delta: pb::RoomDelta) -> Result<Self, DecodeError> {
        Ok(Self {
            base_epoch: Epoch::new(delta.base_epoch),
            cursor: required(delta.cursor, "a delta's cursor")?,
            accepted_at: delta.accepted_at,
            saves: Vec::from_pb(delta.saves)?,
        })
    }
}

impl Convert for SnapshotPage {
    type Pb = pb::SnapshotPage;

    fn to_pb(&self) -> pb::SnapshotPage {
        pb::SnapshotPage {
            request: self.request,
            cursor: Some(self.cursor.to_pb()),
            index: self.index,
            continues: self.continues,
            cells: self.cells.to_pb(),
            removed: self.removed.to_pb(),
            bookmark: self.bookmark.to_pb(),
            last: self.last,
            marks: self.marks.to_pb(),
        }
    }

    fn from_pb(page: pb::SnapshotPage) -> Result<Self, DecodeError> {
        Ok(Self {
            request: page.request,
            cursor: required(page.cursor, "a snapshot's cursor")?,
            index: page.index,
            continues: page.continues,
            cells: Vec::from_pb(page.cells)?,
            removed: Vec::from_pb(page.removed)?,
            bookmark: Option::from_pb(page.bookmark)?,
            last: page.last,
            marks: Vec::from_pb(page.marks)?,
        })
    }
}

impl Convert for Mark {
    type Pb = pb::Mark;

    fn to_pb(&self) -> pb::Mark {
        let spans = self.unaccepted.iter().map(|&Span { first, last }| pb::Span { first, last });
        pb::Mark {
            writer: self.writer.get(),
            through: self.through,
            unaccepted: spans.collect(),
            results: self.results.to_pb(),
        }
    }

    fn from_pb(mark: pb::Mark) -> Result<Self, DecodeError> {
        let spans = mark.unaccepted.iter().map(|&pb::Span { first, last }| Span { first, last });
        Ok(Self {
            writer: mark.writer.try_into().map_err(malformed)?,
            through: mark.through,
            unaccepted: spans.collect(),
            results: Vec::from_pb(mark.results)?,
        })
    }
}

impl Convert for (u64, Json) {
    type Pb = pb::CallResult;

    fn to_pb(&self) -> pb::CallResult {
        pb::CallResult { sequence: self.0, json: self.1.to_pb() }
    }

    fn from_pb(result: pb::CallResult) -> Result<Self, DecodeError> {
        Ok((result.sequence, Json::from_pb(result.json)?))
    }
}

impl Convert for LogPage {
    type Pb = pb::LogPage;

    fn to_pb(&self) -> pb::LogPage {
        let [after, horizon, head] = [self.after, self.horizon, self.head].map(Epoch::get);
        pb::LogPage { after, horizon, head, entries: self.entries.to_pb() }
    }

    fn from_pb(page: pb::LogPage) -> Result<Self, DecodeError> {
        let [after, horizon, head] = [page.after, page.horizon, page.head].map(Epoch::new);
        Ok(Self { after, horizon, head, entries: Vec::from_pb(page.entries)? })
    }
}

impl Convert for LogEntry {
    type Pb = pb::LogEntry;

    fn to_pb(&self) -> pb::LogEntry {
        pb::LogEntry {
            epoch: self.epoch.get(),
            author: self.author.clone(),
            accepted_at: self.accepted_at,
            save: Some(self.save.to_pb()),
        }
    }

    fn from_pb(entry: pb::LogEntry) -> Result<Self, DecodeError> {
        Ok(Self {
            epoch: Epoch::new(entry.epoch),
            author: entry.author,
            accepted_at: entry.accepted_at,
            save: required(entry.save, "a log entry's save")?,
        })
    }
}
