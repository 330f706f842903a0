//! What readers see of a room: its log as far as that is on disk. It stays with the hub while a job has the room.

use std::sync::Arc;

use syncline_wire::Epoch;
use syncline_wire::native::{Cursor, Delta, KindSet, LogEntry, LogPage, Prefixes};

use super::Room;
use super::cut::{Cut, changes_in, placeholder};
use super::marks::Authors;
use super::segment::{Segment, Segments, keep_kinds};
use crate::limits::{OVERHEAD_BYTES, save_size};
use crate::store::StorageError;

#[derive(Debug, Default)]
pub(crate) struct Published {
    pub(crate) segments: Segments,
    horizon: Epoch,
    head: Cursor,
    authors: Authors,
    /// Counts the room's erasures and deletions, and says whether its last save was one of the latter.
    pub(crate) era: u64,
    pub(crate) is_deleted: bool,
}

/// What a page of the log is made from.
#[derive(Debug)]
pub(crate) struct LogExcerpt {
    page: LogPage,
    after: Epoch,
    segments: Vec<Arc<Segment>>,
    authors: Authors,
    readable: Prefixes,
    batch_bytes: usize,
}

impl Published {
    pub(crate) fn epoch(&self) -> Epoch {
        self.head.epoch
    }

    /// Catches up with a room all of whose decisions are on disk, at the cost of what is new.
    pub(crate) fn follow(&mut self, room: &mut Room) {
        room.log.mark_stored();
        self.segments.0.extend(room.log.segments().after(self.epoch()).cloned());
        self.horizon = room.log.horizon().epoch;
        while self.segments.0.pop_front_if(|old| old.epoch() <= self.horizon).is_some() {}
        (self.head, self.authors) = (room.log.head(), room.marks.authors().clone());
        (self.era, self.is_deleted) = (room.index().era, room.index().deleted == Some(self.head));
    }

    /// The next stretch for a reader of part of the room who has been `sent` it through an epoch, and the epochs of its saves. Nothing
    /// up to `clear` concerns that reader. `None` if the log no longer has what follows.
    pub(crate) fn cut(
        &self,
        (cut, kinds): (&Cut, KindSet),
        [sent, clear]: [Epoch; 2],
        batch_bytes: usize,
    ) -> Option<(Delta, Vec<Epoch>)> {
        let mut delta =
            Delta { base_epoch: sent, cursor: self.head, accepted_at: 0, saves: Vec::new() };
        let (mut epochs, mut read, mut bytes) = (Vec::new(), clear.max(sent), 0);
        while read < self.epoch() && bytes <= batch_bytes {
            let segment = self.segments.starting_at(read)?;
            let stretch = segment.indexed().ok()?;
            (read, delta.cursor) = (segment.epoch(), stretch.delta.cursor);
            // Skipping takes time too.
            bytes += segment.size() / 16;
            for (epoch, save) in cut.saves(stretch, &self.authors, kinds) {
                (bytes, delta.accepted_at) = (bytes + save_size(&save), stretch.delta.accepted_at);
                if cut.counts_saves() {
                    delta.saves.resize_with((epoch.get() - sent.get() - 1) as usize, placeholder);
                }
                epochs.push(epoch);
                delta.saves.push(save);
            }
            if cut.counts_saves() {
                delta.saves.resize_with((read.get() - sent.get()) as usize, placeholder);
                break;
            }
        }
        cut.mask(&mut delta.cursor);
        Some((delta, epochs))
    }

    pub(crate) fn excerpt(
        &self,
        after: Epoch,
        readable: Prefixes,
        batch_bytes: usize,
    ) -> LogExcerpt {
        let segments = self.segments.excerpt(after, 2 * batch_bytes);
        let page = LogPage::new(after, self.horizon, self.epoch());
        LogExcerpt { page, after, segments, authors: self.authors.clone(), readable, batch_bytes }
    }
}

impl LogExcerpt {
    pub(crate) fn into_page(self, kinds: KindSet) -> Result<LogPage, StorageError> {
        let (Self { mut page, after, segments, authors, readable, batch_bytes }, mut bytes) =
            (self, 0);
        for segment in segments {
            let delta = segment.delta()?;
            let epochs = (delta.base_epoch.get()..).map(|before| Epoch::new(before + 1));
            for (mut save, epoch) in
                delta.saves.into_iter().zip(epochs).filter(|(_, at)| *at > after)
            {
                if bytes > batch_bytes {
                    return Ok(page);
                }
                if !readable.is_all() {
                    save = changes_in(&save, &readable);
                    if save.changes.is_empty() {
                        bytes += 2 * OVERHEAD_BYTES;
                        page.entries.push(LogEntry::new(epoch, String::new(), 0, placeholder()));
                        continue;
                    }
                }
                keep_kinds(&mut save, kinds);
                let author =
                    authors.get(&save.id.writer).map(ToString::to_string).unwrap_or_default();
                bytes += save_size(&save) + OVERHEAD_BYTES + author.len();
                page.entries.push(LogEntry::new(epoch, author, delta.accepted_at, save));
            }
        }
        Ok(page)
    }
}
