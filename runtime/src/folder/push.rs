//! Saving files' changes, and hearing what came of them.
//!
//! A save has a condition on each cell that it changes, so the hub never combines two edits that no
//! folder has compared. One that comes back is made again from the file, against the newer cell.

use std::collections::HashMap;
use std::time::Duration;

use syncline_replica::{CellValue, EditError, Expect, Ticket, Transaction};
use syncline_wire::Key;
use syncline_wire::native::{Reason, ReasonCode, Refusal};

use super::cells::{self, Cell, Cells};
use super::diff::splices;
use super::disk::Disk;
use super::index::Sent;
use super::landing::{self, Receipt};
use super::merge::merge;
use super::sides::{Item, Sides};
use super::version::Version;
use super::{FileError, FolderError, Notice, names};
use crate::Error;

/// After losing this many races in a row, a text is taken to be edited live. Its next save has no
/// condition, and merges as any editor's does, unless it fails to reach the hub in time.
const MOST_RACES: u8 = 6;
const RACE_DEADLINE: Duration = Duration::from_secs(2);

/// What a save does to one file's cells.
pub(super) struct Write {
    pub(super) key: Key,
    pub(super) old: Cell,
    pub(super) new: Option<Version>,
    /// The new content, unless that is a blob or the old content.
    pub(super) text: Option<String>,
    /// The file as it is.
    pub(super) file: Option<Version>,
}

#[derive(Default)]
pub(super) struct Pusher {
    planned: Vec<Vec<Write>>,
    setbacks: HashMap<Key, Setback>,
    /// The tickets of the saves that this run has made, until they have their outcomes. See [`landing`](super::landing).
    tickets: HashMap<Key, Ticket>,
}

/// How a file's last saves have failed.
enum Setback {
    Races(u8),
    /// The hub has no space for it as a text.
    TooLarge,
    /// It is not offered again until the file changes, or for lack of space until the next rescan.
    Refused(Option<Version>, Reason),
}

fn is_about_space(reason: &Reason) -> bool {
    matches!(reason.code, ReasonCode::RoomFull | ReasonCode::TooLarge | ReasonCode::MissingBlob)
}

impl Write {
    pub(super) fn deletion(item: &Item) -> Self {
        Self { key: item.key.clone(), old: item.cell, new: None, text: None, file: None }
    }

    /// Whether the cell is still as it was read.
    fn check(&self, tx: &Transaction<'_>) -> bool {
        let key = self.key.as_str();
        tx.revision(key) == self.old.revision
            && tx.get(key).map(|value| cells::content(&value)) == self.old.content().map(Some)
    }

    fn make(
        &self,
        tx: &mut Transaction<'_>,
        edits: &[(usize, usize, &str)],
    ) -> Result<(), EditError> {
        let key = self.key.as_str();
        tx.expect(key, self.old.revision.map_or(Expect::Absent, Expect::Revision))?;
        match (self.new, &self.text) {
            (None, _) => tx.delete(key)?,
            (Some(new), _) if Some(new.content) == self.old.content() => {}
            (Some(_), Some(_)) if self.old.is_text => splice(tx, key, edits)?,
            (Some(_), Some(text)) => tx.delete(key).and_then(|()| tx.text(key)?.push(text))?,
            (Some(new), None) => tx.delete(key).and_then(|()| tx.put_blob(key, new.content))?,
        }
        match (
            names::marker(&self.key).filter(|marker| tx.is_synced(marker.as_str())),
            self.new.is_some_and(|new| new.is_executable),
            self.old.is_marked,
        ) {
            (Some(marker), true, false) => tx.put(marker.as_str(), &true),
            (Some(marker), false, true) => tx.delete(marker.as_str()),
            _ => Ok(()),
        }
    }
}

fn splice(
    tx: &mut Transaction<'_>,
    key: &str,
    edits: &[(usize, usize, &str)],
) -> Result<(), EditError> {
    let mut text = tx.text(key)?;
    edits.iter().try_for_each(|(pos, delete, insert)| text.splice(*pos, *delete, insert))
}

impl Pusher {
    pub(super) fn plan(&mut self, save: Vec<Write>) {
        self.planned.push(save);
    }

    pub(super) fn planned(&self) -> usize {
        self.planned.len()
    }

    pub(super) fn abandon(&mut self) {
        self.planned.clear();
    }

    /// Whether the hub has refused this version of a file for good. It is an error if it lacked space.
    pub(super) fn is_refused(&self, key: &Key, file: Option<Version>) -> Result<bool, FileError> {
        match self.setbacks.get(key) {
            Some(Setback::Refused(version, reason)) if *version == file => {
                match is_about_space(reason) {
                    true => Err(FileError::Refused(reason.clone())),
                    false => Ok(true),
                }
            }
            _ => Ok(false),
        }
    }

    pub(super) fn takes_text(&self, key: &Key) -> bool {
        !matches!(self.setbacks.get(key), Some(Setback::TooLarge))
    }

    pub(super) fn retry_for_space(&mut self) {
        self.setbacks.retain(
            |_, setback| !matches!(setback, Setback::Refused(_, reason) if is_about_space(reason)),
        );
    }

    /// The file and the room agree, whatever happened before.
    pub(super) fn forget(&mut self, key: &Key) {
        self.setbacks.remove(key);
    }

    fn lose_race(&mut self, key: &Key) {
        if let Setback::Races(count) = self.setbacks.entry(key.clone()).or_insert(Setback::Races(0))
        {
            *count = count.saturating_add(1);
        }
    }

    /// Makes the planned saves, once the index says that they are going.
    pub(super) fn flush<D: Disk, C: Cells>(
        &mut self,
        sides: &mut Sides<D, C>,
    ) -> Result<(), FolderError> {
        if self.planned.is_empty() {
            return Ok(());
        }
        for write in self.planned.iter().flatten() {
            let sent = Sent { version: write.file, revision: write.old.revision, ticket: None };
            sides.index.update(&write.key, |entry| entry.sent = Some(sent));
        }
        sides.commit()?;
        for save in std::mem::take(&mut self.planned) {
            let made = self.make(&mut sides.cells, &save);
            for Write { key, text, .. } in &save {
                let ticket = made.as_ref().ok().copied();
                sides.index.update(key, |entry| {
                    entry.sent = entry
                        .sent
                        .zip(ticket)
                        .map(|(sent, ticket)| Sent { ticket: Some(ticket), ..sent })
                });
                match &made {
                    Ok(ticket) => {
                        self.tickets.insert(key.clone(), *ticket);
                        sides.awaited.insert(key.clone());
                        continue;
                    }
                    Err(Error::Edit(EditError::Abandoned(_))) => self.lose_race(key),
                    Err(Error::Edit(EditError::TooLarge { .. })) if text.is_some() => {
                        self.setbacks.insert(key.clone(), Setback::TooLarge);
                    }
                    Err(_) => continue,
                }
                sides.again.insert(key.clone());
            }
            match made {
                Ok(_) | Err(Error::Edit(EditError::Abandoned(_))) => {}
                // Its text goes again as a blob.
                Err(Error::Edit(EditError::TooLarge { .. }))
                    if save.iter().any(|write| write.text.is_some()) => {}
                Err(cause @ Error::Edit(_)) => {
                    sides.report.fail(save[0].key.as_str(), cause.into())
                }
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(())
    }

    fn make(&self, cells: &mut impl Cells, save: &[Write]) -> Result<Ticket, Error> {
        let stale = || EditError::Abandoned("the cell has changed".into());
        let mut edits = Vec::new();
        for write in save {
            let old = write.text.as_ref().map(|_| write.old.text(cells, &write.key)).transpose();
            let texts = old.map_err(|_| stale())?.flatten().zip(write.text.as_deref());
            if let (Some((old, new)), Some(Setback::Races(MOST_RACES..)), 1) =
                (&texts, self.setbacks.get(&write.key), save.len())
                && write.new.is_some_and(|new| new.is_executable == write.old.is_marked)
            {
                return cells.edit(Some(RACE_DEADLINE), |tx| {
                    let Some(CellValue::Text(now)) = tx.get(write.key.as_str()) else {
                        return Err(stale());
                    };
                    let merged = merge(old, new, &now).ok_or_else(stale)?;
                    splice(tx, write.key.as_str(), &splices(&now, &merged))
                });
            }
            edits.push(texts.map(|(old, new)| splices(&old, new)).unwrap_or_default());
        }
        cells.edit(None, |tx| {
            save.iter().all(|write| write.check(tx)).then_some(()).ok_or_else(stale)?;
            save.iter().zip(&edits).try_for_each(|(write, edits)| write.make(tx, edits))
        })
    }

    /// For a save that has left the queue. Returns what the item's file and cell both come from.
    pub(super) fn base_after<D: Disk, C: Cells>(
        &mut self,
        sides: &mut Sides<D, C>,
        item: &Item,
        sent: Sent,
        is_doubted: bool,
    ) -> Result<Option<Version>, FileError> {
        let (key, Sent { version, ticket, .. }) = (&item.key, sent);
        let returned = sides.cells.read(|room| {
            let draft = room.draft(ticket?)?;
            draft
                .edits()
                .iter()
                .any(|edit| edit.key() == key)
                .then(|| (draft.id(), draft.reason().clone()))
        });
        if let Some((id, reason)) = returned {
            // The file holds all that the draft does.
            sides.cells.discard(id)?;
            self.note_return(sides, key, version, reason);
            self.tickets.remove(key);
            return Ok(item.base);
        }
        let is_accepted =
            |ticket: &Ticket| !is_doubted && sides.cells.read(|room| room.was_accepted(*ticket));
        let receipt = match ticket.filter(is_accepted) {
            Some(ticket) if self.tickets.get(key) == Some(&ticket) => Receipt::OfThisRun,
            Some(_) => Receipt::OfEarlierRun,
            None => Receipt::Missing,
        };
        let base = landing::base(sides, item, sent, receipt)?;
        self.tickets.remove(key);
        if base == version {
            self.forget(key);
        }
        Ok(base)
    }

    fn note_return<D, C>(
        &mut self,
        sides: &mut Sides<D, C>,
        key: &Key,
        version: Option<Version>,
        reason: Reason,
    ) {
        let is_race = matches!(reason.code.refusal(), Refusal::Conflicted | Refusal::Expired)
            && reason.code != ReasonCode::Contested;
        let setback = match reason.code {
            _ if is_race => return self.lose_race(key),
            ReasonCode::MissingBase | ReasonCode::WrongWriter | ReasonCode::Skipped
                if !self.setbacks.contains_key(key) =>
            {
                return self.lose_race(key);
            }
            ReasonCode::TooLarge if self.takes_text(key) => Setback::TooLarge,
            _ => {
                if !is_about_space(&reason) {
                    sides.report.tell(Notice::Refused { key: key.clone(), reason: reason.clone() });
                }
                Setback::Refused(version, reason)
            }
        };
        self.setbacks.insert(key.clone(), setback);
    }
}
