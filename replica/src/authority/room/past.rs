//! A loaded room's part in its history: it has the index, gives views of it, and stores what chores have made.

use std::collections::BTreeSet;
use std::mem;
use std::sync::Arc;

use syncline_wire::Epoch;
use syncline_wire::native::{Inquiry, PageQuery, Point};

use super::{Batch, Room};
use crate::Retention;
use crate::cell::{Enough, Held, KeyRange};
use crate::history::{Amendment, Chore, Index, Outlook, View};
use crate::limits::micros;
use crate::store::{HistoryWrites, StorageError};

#[derive(Debug)]
pub(super) struct Past {
    /// As the store has it, and as it is here. Switching it on waits for the next commit that there is anyway.
    stored: Arc<Index>,
    pub(super) index: Arc<Index>,
    /// The store has no log before this epoch.
    log_floor: Epoch,
    pub(super) writes: HistoryWrites,
    unarchived: Unarchived,
}

/// The stretch of the log in memory that is not archived.
#[derive(Debug, Default)]
struct Unarchived {
    after: Epoch,
    through: Epoch,
    bytes: usize,
    /// Of its first save.
    time: Option<u64>,
}

impl Past {
    pub(super) fn from_stored(index: Arc<Index>, horizon: Epoch) -> Self {
        let (writes, unarchived) = Default::default();
        Self {
            log_floor: index.log_floor(horizon),
            stored: Arc::clone(&index),
            index,
            writes,
            unarchived,
        }
    }

    /// Takes on what another hub has stored.
    pub(super) fn follow(&mut self, index: Option<Arc<Index>>, horizon: Epoch) {
        self.stored = index.unwrap_or_else(|| Arc::clone(&self.stored));
        (self.log_floor, self.index) = (self.stored.log_floor(horizon), Arc::clone(&self.stored));
    }

    /// The index, for a change that needs a commit.
    pub(super) fn change(&mut self) -> &mut Index {
        let index = Arc::make_mut(&mut self.index);
        index.serial += 1;
        index
    }

    pub(super) fn has_unstored(&self) -> bool {
        self.index.serial != self.stored.serial
    }
}

impl Room {
    pub(crate) fn index(&self) -> &Index {
        &self.past.index
    }

    /// Starts to keep its history, if the hub keeps any and it does not yet.
    pub(crate) fn keep_history(&mut self, batch: &Batch<'_>) -> Result<(), StorageError> {
        if batch.retention != Retention::None && !self.past.index.is_on {
            let first =
                self.log.segments().after(Epoch::ZERO).next().map(|it| it.delta()).transpose()?;
            let time = first.map_or(batch.wall_micros(), |delta| delta.accepted_at);
            Arc::make_mut(&mut self.past.index).switch_on(self.log.horizon().epoch, time);
        }
        Ok(())
    }

    /// Their bytes, and the time of the first, which is 0 if that has left memory.
    fn unarchived(&mut self) -> Result<(usize, Option<u64>), StorageError> {
        let (index, counted) = (&self.past.index, &mut self.past.unarchived);
        if !index.is_on || index.archived < self.log.horizon().epoch {
            return Ok((0, index.is_on.then_some(0)));
        }
        if counted.after != index.archived {
            *counted = Unarchived {
                after: index.archived,
                through: index.archived,
                ..Unarchived::default()
            };
        }
        for segment in self.log.segments().after(counted.through) {
            if counted.time.is_none() {
                counted.time = Some(segment.delta()?.accepted_at);
            }
            (counted.through, counted.bytes) = (segment.epoch(), counted.bytes + segment.size());
        }
        Ok((counted.bytes, counted.time))
    }

    /// Everything decided must be on disk.
    pub(crate) fn view(&self, batch: &Batch<'_>) -> View {
        let index = Arc::clone(&self.past.index);
        let log = self.log.segments().after(index.archived).filter(|_| index.is_on);
        View {
            room: batch.room.clone(),
            log: log.map(|segment| segment.stored.clone()).collect(),
            head: self.log.head().epoch,
            present: None,
            authors: self.marks.authors().clone(),
            retention: batch.retention,
            limits: batch.limits.clone(),
            now: batch.wall_micros(),
            index,
        }
    }

    /// The same for an inquiry.
    pub(crate) fn view_for(
        &mut self,
        inquiry: &Inquiry,
        batch: &Batch<'_>,
    ) -> Result<View, StorageError> {
        let (mut view, confirmed) = (self.view(batch), &mut self.judge.confirmed);
        let (is_off, window) =
            (!view.index.is_on || batch.retention == Retention::None, batch.source.window_bytes());
        let rest_of = |page: &PageQuery| {
            KeyRange::under(page.keys.prefix()).starting(page.start.as_deref().unwrap_or_default())
        };
        let (range, bytes) = match inquiry {
            Inquiry::Overview(_) => (None, 0),
            Inquiry::ExportCells { at, .. } | Inquiry::Cells { at: Point::Epoch(at), .. }
                if *at != view.head =>
            {
                return Ok(view);
            }
            Inquiry::ExportCells { page, .. }
            | Inquiry::Cells { at: Point::Epoch(_) | Point::Now, page } => {
                (Some(rest_of(page)), window)
            }
            // A named version is compared with the cells themselves.
            Inquiry::Differences { page, .. } if is_off => (Some(rest_of(page)), window),
            Inquiry::Revert { keys, .. } if is_off => {
                (Some(KeyRange::under(keys.prefix())), batch.limits.save_bytes.saturating_mul(4))
            }
            _ => return Ok(view),
        };
        confirmed.make_space(batch.source);
        let parts =
            confirmed.load_ranges(range.as_slice(), (Enough::bytes(bytes), false), batch.source)?;
        view.present = Some(confirmed.cells().excerpt(parts));
        Ok(view)
    }

    /// Everything decided must be on disk.
    pub(crate) fn next_chore(&mut self, batch: &Batch<'_>) -> Result<Option<Chore>, StorageError> {
        let (unarchived_bytes, unarchived_time) = self.unarchived()?;
        let mut chore = self.past.index.next_chore(&Outlook {
            horizon: self.log.horizon().epoch,
            unarchived_bytes,
            unarchived_time,
            cell_bytes: self.judge.confirmed.bytes(),
            retention: batch.retention,
            limits: batch.limits,
            now: batch.wall_micros(),
            patience: micros(batch.timing.idle_room),
        });
        if let Some(Chore::Copy { start, cells, next }) = &mut chore {
            let (rest, confirmed) =
                (KeyRange::default().starting(start), &mut self.judge.confirmed);
            confirmed.make_space(batch.source);
            let enough = Enough::bytes(batch.source.window_bytes());
            for part in confirmed.load_ranges(&[rest], (enough, false), batch.source)? {
                next.clone_from(&part.until);
                cells.extend(confirmed.cells().between(part).map(Held::to_cell));
            }
        }
        Ok(chore)
    }

    /// Takes on what a chore has made, unless the index has changed meanwhile.
    pub(crate) fn amend(&mut self, Amendment { index, rows, scrubs }: Amendment) {
        if (index.serial, index.era) == (self.past.index.serial, self.past.index.era)
            && self.can_lead_to(&index)
        {
            self.past.index = Arc::new(index);
            self.past.change();
            (self.past.writes.rows, self.past.writes.scrubs) = (rows, scrubs);
        }
    }

    /// Before its first commit, an index has no serial of its own. The store may have gone back in time since, too.
    fn can_lead_to(&self, amended: &Index) -> bool {
        let is_same_start = self.past.stored.is_on || amended.start == self.past.index.start;
        is_same_start && amended.archived <= self.log.head().epoch
    }

    /// Returns whether the log's rows are to be trimmed, too.
    pub(super) fn take_history(&mut self) -> Result<(HistoryWrites, bool), StorageError> {
        let (_, unarchived_time) = self.unarchived()?;
        let Past { stored, index, log_floor, writes, .. } = &mut self.past;
        let mut writes = mem::take(writes);
        writes.log_floor = index.log_floor(self.log.horizon().epoch);
        writes.oldest = index.oldest(unarchived_time);
        writes.is_deleted = index.deleted == Some(self.log.head());
        if !Arc::ptr_eq(stored, index) {
            let kept = BTreeSet::from_iter(index.rows());
            writes.rows.retain(|(row, _)| kept.contains(row));
            writes.dropped =
                BTreeSet::from_iter(stored.rows()).difference(&kept).copied().collect();
            *stored = Arc::clone(writes.index.insert(Arc::clone(index)));
        }
        let trims = mem::replace(log_floor, writes.log_floor) != writes.log_floor;
        Ok((writes, trims))
    }
}
