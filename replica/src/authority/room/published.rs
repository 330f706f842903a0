//! What readers see of a room: its log as far as that is on disk. It stays with the hub while a job has the room.

use std::sync::Arc;

use syncline_wire::Epoch;
use syncline_wire::native::{KindSet, LogEntry, LogPage};

use super::Room;
use super::marks::Authors;
use super::segment::{Segment, Segments, keep_kinds};
use crate::limits::{OVERHEAD_BYTES, save_size};
use crate::store::StorageError;

#[derive(Debug, Default)]
pub(crate) struct Published {
    pub(crate) segments: Segments,
    horizon: Epoch,
    pub(crate) epoch: Epoch,
    authors: Authors,
}

/// What a page of the log is made from.
#[derive(Debug)]
pub(crate) struct LogExcerpt {
    page: LogPage,
    after: Epoch,
    segments: Vec<Arc<Segment>>,
    authors: Authors,
    batch_bytes: usize,
}

impl Published {
    /// Catches up with a room all of whose decisions are on disk, at the cost of what is new.
    pub(crate) fn follow(&mut self, room: &mut Room) {
        room.log.mark_stored();
        self.segments.0.extend(room.log.segments().after(self.epoch).cloned());
        (self.horizon, self.epoch) = (room.log.horizon().epoch, room.log.head().epoch);
        while self.segments.0.pop_front_if(|old| old.epoch() <= self.horizon).is_some() {}
        self.authors = room.marks.authors().clone();
    }

    pub(crate) fn excerpt(&self, after: Epoch, batch_bytes: usize) -> LogExcerpt {
        let segments = self.segments.excerpt(after, 2 * batch_bytes);
        let page = LogPage::new(after, self.horizon, self.epoch);
        LogExcerpt { page, after, segments, authors: self.authors.clone(), batch_bytes }
    }
}

impl LogExcerpt {
    pub(crate) fn into_page(self, kinds: KindSet) -> Result<LogPage, StorageError> {
        let (Self { mut page, after, segments, authors, batch_bytes }, mut bytes) = (self, 0);
        for segment in segments {
            let delta = segment.delta()?;
            let epochs = (delta.base_epoch.get()..).map(|before| Epoch::new(before + 1));
            for (mut save, epoch) in
                delta.saves.into_iter().zip(epochs).filter(|(_, at)| *at > after)
            {
                if bytes > batch_bytes {
                    return Ok(page);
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
