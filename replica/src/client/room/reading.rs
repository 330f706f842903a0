//! What an app reads of an open room.

use serde::de::DeserializeOwned;
use syncline_crdt::{Document, ItemId, RichText, Side, TextCursor, Unit};
use syncline_wire::native::{Blob, CrdtKind, Json, JsonError, Presence};
use syncline_wire::{Epoch, Key};

use super::content::Content;
use super::{Room, RoomError};
use crate::cell::{Live, Visible, attachments};
use crate::client::writers::Writers;
use crate::derived::{Observers, Sealed, Touch};
use crate::draft::without_message;
use crate::queued::Stretch;
use crate::store::RoomHead;
use crate::{
    Archive, CellKind, CellValue, Draft, Edit, EditError, Lineage, QueueState, Reader, Source,
    Ticket,
};

impl Room {
    /// A cell's visible content.
    pub fn get(&self, key: &str) -> Option<CellValue> {
        self.content.view.value(key)
    }

    /// The cell of one kind. Where the peers of a mesh have made a key as several kinds, [`get`](Self::get)
    /// shows the first in [`CrdtKind`]'s order, and this reads the others.
    pub fn get_kind(&self, key: &str, kind: CrdtKind) -> Option<CellValue> {
        let shown =
            self.content.view.get(key).and_then(Visible::crdt).filter(|live| live.kind() == kind);
        shown
            .map(|live| live.value())
            .or_else(|| Some(self.content.shadowed.get(&key.parse().ok()?, kind)?.value()))
    }

    /// Whether there is such a cell.
    pub fn contains(&self, key: &str) -> bool {
        self.content.view.contains(key)
    }

    /// The same, but a key outside the part of the room that it holds is an error, and so is a failure to read its store.
    pub fn try_get(&self, key: &str) -> Result<Option<CellValue>, EditError> {
        match self.get(key) {
            None if let Some(failure) = self.content.view.failure() => {
                Err(EditError::Storage(failure.to_string()))
            }
            None if !self.held().covers(key) => Err(EditError::NotSynced(key.into())),
            found => Ok(found),
        }
    }

    /// A cell's content through its JSON form.
    pub fn get_as<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, JsonError> {
        self.get(key).map(|value| value.to_named(key)).transpose()
    }

    /// The visible cells whose keys start with `prefix`, in key order.
    pub fn scan<'a>(&'a self, prefix: &str) -> impl Iterator<Item = (&'a Key, CellValue)> {
        self.scan_after(prefix, None)
    }

    /// Those of them that come after a key.
    pub fn scan_after<'a>(
        &'a self,
        prefix: &str,
        after: Option<&Key>,
    ) -> impl Iterator<Item = (&'a Key, CellValue)> {
        self.content.view.scan(prefix, after).filter_map(|it| Some((it.lend_key(), it.value()?)))
    }

    /// The keys that start with `prefix`, in order.
    pub fn keys<'a>(&'a self, prefix: &str) -> impl Iterator<Item = &'a Key> {
        self.content.view.scan(prefix, None).map(|seen| seen.lend_key())
    }

    /// The epoch of a cell's last confirmed change.
    pub fn revision(&self, key: &str) -> Option<Epoch> {
        self.content.view.revision(key, &self.content.confirmed)
    }

    /// How many of the hub's saves are confirmed here.
    pub fn epoch(&self) -> Epoch {
        self.follower.cursor().epoch
    }

    /// How many of them are on the local disk, unless that still holds another lineage.
    pub fn stored_epoch(&self) -> Option<Epoch> {
        let head = &self.stored.head;
        (head.lineage == self.lineage || self.epoch() == Epoch::ZERO).then_some(head.cursor.epoch)
    }

    /// Where it stands on the local disk.
    #[doc(hidden)]
    pub fn stored_head(&self) -> &RoomHead {
        &self.stored.head
    }

    /// Changes when the confirmed cells stop following from those that were here before. Cells also come and go with what is [held](Self::held).
    pub fn lineage(&self) -> Lineage {
        self.lineage
    }

    /// The epoch at which the room was last deleted while this replica had it, or 0. Whatever an app has derived from its cells
    /// before then should not be written back.
    pub fn deleted_at(&self) -> Epoch {
        self.deleted_at
    }

    /// Whether a queued save is shown in a cell, which may then differ from the confirmed one.
    pub fn is_pending(&self, key: &Key) -> bool {
        self.content.view.last_pending(key).is_some()
    }

    /// Whether a save is among the latest [accepted ones](crate::Limits::kept_bytes).
    pub fn was_accepted(&self, ticket: Ticket) -> bool {
        self.content.accepted.contains(ticket)
    }

    /// One draft.
    pub fn draft(&self, id: Ticket) -> Option<&Draft> {
        self.content.drafts.get(id)
    }

    /// Whether a hub has ever said what the room holds. Until then it is loading, and a cell that is
    /// not here may well exist.
    pub fn is_ready(&self) -> bool {
        self.follower.is_ready()
    }

    /// How many saves wait for their outcome.
    pub fn pending(&self) -> usize {
        self.content.queue.len()
    }

    /// The drafts, oldest first.
    pub fn drafts(&self) -> impl ExactSizeIterator<Item = &Draft> {
        self.content.drafts.iter()
    }

    /// What the replica has given up to follow a restored hub, oldest first.
    pub fn archives(&self) -> impl ExactSizeIterator<Item = &Archive> {
        self.content.archives.values()
    }

    /// Whether a save or a kept draft has reached the local disk.
    pub fn is_stored(&self, ticket: Ticket) -> bool {
        ticket < self.stored.head.next_ticket
    }

    /// Whether a save waits for its outcome.
    pub fn is_queued(&self, ticket: Ticket) -> bool {
        self.content.queue.contains(ticket)
    }

    /// The queued saves, and how far each has got.
    pub fn queue(&self) -> QueueState {
        let (queue, stored) = (&self.content.queue, self.stored.head.next_ticket);
        let sent = queue.sent_through().filter(|_| self.follower.is_answered());
        QueueState::new(
            queue.stretches().map(Stretch::tickets),
            sent,
            stored,
            self.deferred().is_some(),
        )
    }

    /// Whether the hub is known to be further through the queue than this replica is. If a copy of the replica, or this
    /// one before a crash, has got it there by rebasing, the cells may meanwhile show only part of a queued save.
    #[doc(hidden)]
    pub fn is_catching_up_on_itself(&self) -> bool {
        let Content { queue, accepted, .. } = &self.content;
        queue.has_accepted() || queue.head().is_some_and(|head| accepted.last() > Some(head))
    }

    /// The cells that queued saves change, here or in a guest's host: in no order, and some twice.
    pub fn pending_keys(&self) -> impl Iterator<Item = &Key> {
        self.content.view.pending_keys().chain(self.content.pending_at_host())
    }

    /// What the app asked for in a queued save.
    pub fn queued_edits(&self, ticket: Ticket) -> Option<Vec<Edit>> {
        self.content.queue.read(ticket).map(|queued| without_message(&queued.edits).to_vec())
    }

    /// A position in a text or a rich text, in Unicode scalars, that follows edits and means the same on every replica.
    pub fn cursor(&self, key: &str, pos: usize) -> Option<TextCursor> {
        self.text_cursor(key, None, Unit::Scalar, pos, Side::Left)
    }

    /// Where such a cursor now is, unless the text there has not arrived.
    pub fn position(&self, key: &str, cursor: TextCursor) -> Option<usize> {
        self.text_position(key, None, Unit::Scalar, cursor)
    }

    /// `path` is for a text in a document.
    #[doc(hidden)]
    pub fn text_cursor(
        &self,
        key: &str,
        path: Option<&str>,
        unit: Unit,
        pos: usize,
        side: Side,
    ) -> Option<TextCursor> {
        match self.live(key)? {
            Live::Text(text) if path.is_none() => text.cursor_at(unit, pos, side).ok(),
            other => other.rich_text(path)?.cursor_at(unit, pos, side).ok(),
        }
    }

    #[doc(hidden)]
    pub fn text_position(
        &self,
        key: &str,
        path: Option<&str>,
        unit: Unit,
        cursor: TextCursor,
    ) -> Option<usize> {
        match self.live(key)? {
            Live::Text(text) if path.is_none() => text.position_of(unit, cursor),
            other => other.rich_text(path)?.position_of(unit, cursor),
        }
    }

    /// An offset in a text of either kind, in other units. `None` if there is no such text.
    #[doc(hidden)]
    pub fn convert(
        &self,
        (key, path): (&str, Option<&str>),
        offset: usize,
        units: [Unit; 2],
    ) -> Option<Result<usize, syncline_crdt::EditError>> {
        self.live(key)?.convert(path, offset, units)
    }

    /// The units of a text of either kind, or the items of a sequence.
    #[doc(hidden)]
    pub fn length(&self, key: &str, path: Option<&str>, unit: Unit) -> Option<usize> {
        self.live(key)?.length(path, unit)
    }

    /// A rich text cell; or with a path, a text of either kind in a document.
    #[doc(hidden)]
    pub fn rich_text(&self, key: &str, path: Option<&str>) -> Option<&RichText> {
        self.live(key)?.rich_text(path)
    }

    /// Which edits a cell takes.
    pub fn kind(&self, key: &str) -> Option<CellKind> {
        self.content.view.get(key).map(Visible::kind)
    }

    /// A document cell, for its parts, its ids and its texts' cursors.
    pub fn document(&self, key: &str) -> Option<&Document> {
        self.live(key)?.document()
    }

    /// The items of a sequence, each with the id by which an edit can name it.
    pub fn items(&self, key: &str) -> Option<Vec<(ItemId, Json)>> {
        self.live(key)?.items()
    }

    fn live(&self, key: &str) -> Option<&Live> {
        self.content.view.get(key)?.crdt()
    }

    /// What keeps the room from syncing, if anything does.
    pub fn error(&self) -> Option<&RoomError> {
        let error = self.content.view.failure().or(self.error.as_ref());
        error.or(self.follower.is_barred().then_some(&RoomError::NotFound))
    }

    /// Why the hub has told the queue to wait, while it does.
    pub fn deferred(&self) -> Option<&str> {
        self.follower.parking().map(|parking| parking.detail.as_str())
    }

    /// The other peers that show a presence, once [`Replica::watch_presence`](crate::Replica::watch_presence) has asked for them.
    pub fn others(&self) -> impl Iterator<Item = &Presence> {
        self.presence.others.values()
    }

    /// Rises when those may have changed.
    pub fn presence_version(&self) -> u64 {
        self.presence.version
    }

    /// The blobs that its loaded cells, queue, drafts and archives name.
    pub(crate) fn blobs(&self) -> impl Iterator<Item = Blob> {
        let confirmed = attachments::named_in(self.content.confirmed.cells());
        let archived = self.archives().flat_map(|archive| archive.cells.iter());
        let cells = confirmed.chain(archived.flat_map(attachments::named_by));
        let queued = self.content.queue.singles().flat_map(|queued| queued.blobs());
        cells.chain(queued).chain(self.drafts().flat_map(Draft::blobs))
    }

    /// Rises when a save is answered or the room catches up, but not for heartbeats or retries.
    pub fn progress(&self) -> u64 {
        self.progress
    }

    pub(crate) fn note_progress(&mut self) {
        self.progress += 1;
    }
}

impl Source for Room {}

impl Sealed for Room {
    fn observers(&self) -> &Observers {
        self.content.view.observers()
    }
}

impl<'a> Reader<'a, Room> {
    /// A cell's visible content.
    pub fn get(&self, key: &str) -> Option<CellValue> {
        self.note(Touch::Key(key)).get(key)
    }

    /// The same through its JSON form.
    pub fn get_as<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, JsonError> {
        self.note(Touch::Key(key)).get_as(key)
    }

    /// The visible cells whose keys start with `prefix`, in key order.
    pub fn scan(&self, prefix: &str) -> impl Iterator<Item = (&'a Key, CellValue)> {
        self.note_prefix(prefix).scan(prefix)
    }

    /// Their keys.
    pub fn keys(&self, prefix: &str) -> impl Iterator<Item = &'a Key> {
        self.note_prefix(prefix).keys(prefix)
    }
}

/// A room with nothing in it, which belongs to no replica.
impl Default for Room {
    fn default() -> Self {
        Self::open(Default::default(), true, Writers::new(0), (None, &Default::default()))
            .expect("nothing is damaged")
    }
}
