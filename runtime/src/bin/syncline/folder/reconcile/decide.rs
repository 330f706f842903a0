//! What to do about one file.
//!
//! | Against the base | The cell is the same | The cell has changed | The cell is gone |
//! |---|---|---|---|
//! | The file is the same | Nothing | Write the file | Remove the file |
//! | The file has changed | Save it | Merge texts; else keep both | Save it anew |
//! | The file is gone | Delete the cell | Write the file | Nothing |

use anyhow::bail;
use syncline::{CellValue, EditError, Expect, Key, Transaction};

use super::Reconciler;
use crate::complain;
use crate::folder::disk::{Content, Stamp};
use crate::folder::ignored::Ignored;
use crate::folder::index::Entry;
use crate::folder::merge;

/// A change to make to a file, once the index says that it is coming.
pub(super) struct Pull {
    pub(super) key: Key,
    /// `None` removes it.
    pub(super) content: Option<Content>,
    old: Option<Stamp>,
}

/// A file or a cell. A file that is as its base was has not been read, and has no text.
#[derive(Default)]
struct Side {
    content: Option<Content>,
    text: Option<String>,
}

impl Side {
    fn of_cell(value: Option<CellValue>) -> Option<Self> {
        Some(match value {
            None => Self::default(),
            Some(CellValue::Text(text)) => {
                Self { content: Some(Content::of_text(&text)), text: Some(text) }
            }
            Some(CellValue::Blob(blob)) => {
                Self { content: Some(Content { blob, is_text: false }), text: None }
            }
            Some(_) => return None,
        })
    }

    /// Whichever kind either is.
    fn is(&self, other: Option<Content>) -> bool {
        self.content.map(|content| content.blob) == other.map(|content| content.blob)
    }
}

impl Reconciler {
    pub(super) fn decide(
        &mut self,
        key: &Key,
        ignored: &mut Ignored,
    ) -> anyhow::Result<Option<Pull>> {
        let mut entry = self.index.entries.get(key).cloned().unwrap_or_default();
        let value = self.room.get(key.as_str());
        let path = match self.disk.path(key) {
            // A symlink that the room knows nothing of is no trouble.
            Err(_) if value.is_none() && entry.base.is_none() => return Ok(None),
            path => path?,
        };
        if ignored.covers(&path) {
            self.index.set(key, Entry { tickets: entry.tickets, ..Entry::default() });
            return Ok(None);
        }
        let stamp = self.disk.stamp(key)?;
        let Some(cell) = Side::of_cell(value) else {
            return if stamp.is_none() {
                Ok(None)
            } else {
                bail!("its cell is neither a text nor a blob")
            };
        };
        let Some(file) = self.read_file(key, stamp, &entry)? else {
            self.again.insert(key.clone());
            return Ok(None);
        };
        if let Some(written) = entry.incoming.take().filter(|written| file.is(Some(*written))) {
            entry.base = Some(written);
        }
        let announced = entry.outgoing.take();
        if let Some(current) = cell.text.as_ref().filter(|_| announced.is_some()) {
            let texts = self.text(entry.base).zip(self.text(announced));
            let is_saved = texts
                .and_then(|(base, sent)| Some(merge::splices(&base, &sent, current)?.is_empty()));
            match is_saved {
                Some(true) => entry.base = announced,
                Some(false) => {}
                // With no telling, both versions are kept.
                None => entry.base = None,
            }
        }
        entry.stamp = stamp.filter(|_| file.is(entry.base));
        self.index.set(key, entry.clone());

        // A room that is loading, or was taken away, has cells that it does not show.
        let is_sure = entry.tickets.is_empty() && (self.room.is_ready() || entry.base.is_none());
        match (file.is(entry.base), cell.is(entry.base)) {
            (true, true) => Ok(None),
            _ if file.is(cell.content) && is_sure => {
                self.settle(key, &cell, stamp, entry).map(|()| None)
            }
            (false, _)
                if let (Some(edited), Some(current)) = (&file.text, &cell.text)
                    && let Some(base) = self.text(entry.base)
                    && let Some(splices) = merge::splices(&base, edited, current) =>
            {
                if announced != file.content {
                    self.index.keep_text(Content::of_text(edited), edited)?;
                    self.index.set(key, Entry { outgoing: file.content, ..entry });
                    self.announced.insert(key.clone());
                    return Ok(None);
                }
                self.push(key, &file, stamp, entry, |tx, _| {
                    if !matches!(tx.get(key.as_str()), Some(CellValue::Text(now)) if now == *current) {
                        return Ok(false);
                    }
                    let mut text = tx.text(key.as_str())?;
                    splices.into_iter().try_for_each(|(pos, delete, insert)| text.splice(pos, delete, insert)).map(|()| true)
                })
            }
            _ if !is_sure => Ok(None),
            // What a cell lacks may have been handed back or lost, and not undone by anyone.
            (true, false) if self.setbacks().any(|id| !self.index.seen.contains(&id)) => {
                self.again.insert(key.clone());
                Ok(None)
            }
            (true, false) => self.plan_pull(key, &cell, stamp, entry),
            (false, is_cell_same) if is_cell_same || cell.content.is_none() => {
                self.replace(key, &file, &cell, stamp, entry)
            }
            (false, _) => {
                if let Some(content) = file.content {
                    let aside = self.disk.set_aside(key, content)?;
                    complain(format_args!(
                        "{key:?} could not be merged with the room's; this side's is now {aside:?}"
                    ));
                    self.again.insert(aside);
                }
                self.plan_pull(key, &cell, None, Entry::default())
            }
        }
    }

    fn text(&self, content: Option<Content>) -> Option<String> {
        self.index.text(content.filter(|content| content.is_text)?)
    }

    /// Gives `None` if the file is being written.
    fn read_file(
        &mut self,
        key: &Key,
        stamp: Option<Stamp>,
        entry: &Entry,
    ) -> anyhow::Result<Option<Side>> {
        let earlier = self.read.remove(key).filter(|(then, _)| Some(*then) == stamp);
        let (stamp, content, text) = match (stamp, earlier) {
            (None, _) => return Ok(Some(Side::default())),
            _ if stamp == entry.stamp => return Ok(Some(Side { content: entry.base, text: None })),
            (_, Some((stamp, content))) => (stamp, content, None),
            (Some(stamp), None) => match self.disk.read(key, stamp)? {
                Some((content, text)) => (stamp, content, text),
                None => return Ok(None),
            },
        };
        self.read.extend((!content.is_text).then(|| (key.clone(), (stamp, content))));
        Ok(Some(Side { content: Some(content), text }))
    }

    /// Notes that the file and the room have this in common.
    fn settle(
        &mut self,
        key: &Key,
        side: &Side,
        stamp: Option<Stamp>,
        entry: Entry,
    ) -> anyhow::Result<()> {
        if let (Some(content), Some(text)) = (side.content, &side.text) {
            self.index.keep_text(content, text)?;
        }
        self.index.set(key, Entry { base: side.content, stamp, ..entry });
        Ok(())
    }

    /// Makes the cell what the file is, on condition that nobody has changed it.
    fn replace(
        &mut self,
        key: &Key,
        file: &Side,
        cell: &Side,
        stamp: Option<Stamp>,
        entry: Entry,
    ) -> anyhow::Result<Option<Pull>> {
        let blob = file.content.filter(|content| !content.is_text).map(|content| content.blob);
        if let Some(blob) = blob.filter(|_| self.rejected.get(key) != Some(&file.content))
            && !self.transfers.is_sent(
                &self.room,
                key,
                self.disk.path(key)?,
                blob,
                self.is_online,
            )?
        {
            return Ok(None);
        }
        let name = key.as_str();
        self.push(key, file, stamp, entry, |tx, text| {
            if !Side::of_cell(tx.get(name)).is_some_and(|now| now.is(cell.content)) {
                return Ok(false);
            }
            tx.expect(name, tx.revision(name).map_or(Expect::Absent, Expect::Revision))?;
            tx.delete(name)?;
            match (blob, file.content) {
                (Some(blob), _) => tx.put_blob(name, blob)?,
                (None, Some(_)) => tx.text(name)?.push(text)?,
                (None, None) => {}
            }
            Ok(true)
        })
    }

    /// `edit` gets the file's text, and says `false` if the cell has changed too much since it was read.
    fn push(
        &mut self,
        key: &Key,
        file: &Side,
        stamp: Option<Stamp>,
        mut entry: Entry,
        edit: impl FnOnce(&mut Transaction<'_>, &str) -> Result<bool, EditError>,
    ) -> anyhow::Result<Option<Pull>> {
        if self.rejected.get(key) == Some(&file.content) {
            return Ok(None);
        }
        self.rejected.remove(key);
        let mut is_made = false;
        let save = self.room.edit(|tx| {
            edit(tx, file.text.as_deref().unwrap_or_default()).map(|fits| is_made = fits)
        })?;
        if is_made {
            entry.tickets.push(save.ticket());
            self.settle(key, file, stamp, entry)?;
        } else {
            self.again.insert(key.clone());
        }
        self.last_save = Some(save);
        Ok(None)
    }

    fn plan_pull(
        &mut self,
        key: &Key,
        cell: &Side,
        old: Option<Stamp>,
        entry: Entry,
    ) -> anyhow::Result<Option<Pull>> {
        self.index.set(key, entry.clone());
        match (cell.content, &cell.text) {
            (Some(content), Some(text)) => self.index.keep_text(content, text)?,
            (Some(content), None)
                if !(self.is_online
                    && self.transfers.is_fetched(&self.room, key, content.blob)?) =>
            {
                return Ok(None);
            }
            _ => {}
        }
        self.index.set(key, Entry { incoming: cell.content, ..entry });
        Ok(Some(Pull { key: key.clone(), content: cell.content, old }))
    }

    pub(super) async fn pull(&mut self, Pull { key, content, old }: &Pull) -> anyhow::Result<()> {
        let stamp = match *content {
            Some(content) if content.is_text => {
                let Some(text) = self.index.text(content) else {
                    bail!("its text could not be kept")
                };
                tokio::task::block_in_place(|| self.disk.write(key, text.as_bytes(), *old))?
            }
            Some(content) => {
                let blob = self.room.open_blob(content.blob).await?;
                tokio::task::block_in_place(|| self.disk.write(key, blob, *old))?
            }
            None if self.disk.stamp(key)? == *old => {
                self.disk.remove(key)?;
                self.index.set(key, Entry::default());
                return Ok(());
            }
            None => None,
        };
        match stamp {
            Some(_) => self.index.set(key, Entry { base: *content, stamp, ..Entry::default() }),
            // It was edited just now.
            None => _ = self.again.insert(key.clone()),
        }
        Ok(())
    }
}
