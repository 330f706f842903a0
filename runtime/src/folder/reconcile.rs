//! Bringing some paths into step: looking at each, pairing renames, and acting on each decision.

use std::collections::BTreeSet;

use syncline_wire::Key;

use super::cells::{self, Cell, Cells};
use super::coming_lists::ComingLists;
use super::disk::{Disk, Place, Stamp};
use super::index::Entry;
use super::obstacles::{Way, check_vacated, make_way};
use super::pull::{self, Puller};
use super::push::{Pusher, Write};
use super::renames::{self, Candidate, Rename};
use super::sides::{Item, Items, SETTLING, Sides};
use super::survey::Suspects;
use super::version::{Decision, Version, content_of, decide};
use super::{FileError, FolderError, Notice, names, reuse};

/// How many files, or how much text, share one commit of the index.
const BATCH_FILES: usize = 4096;
const BATCH_BYTES: usize = 8 << 20;

pub(super) struct Reconciler<'a, D, C> {
    pub(super) sides: &'a mut Sides<D, C>,
    pub(super) pusher: &'a mut Pusher,
    pub(super) puller: &'a mut Puller,
    /// The files to read whatever their stamps say.
    pub(super) written: &'a BTreeSet<Key>,
    pub(super) lists: ComingLists,
}

impl Item {
    pub(super) fn decision(&self) -> Decision {
        decide(self.base, self.file, self.cell.version)
    }
}

fn neighbours<D, C>(sides: &Sides<D, C>, key: &Key) -> Vec<String> {
    sides.index.texts_near(key)
}

impl<D: Disk, C: Cells> Reconciler<'_, D, C> {
    /// Returns the paths that are out of step, and about which something can be done now.
    pub(super) fn inspect(&mut self, suspects: Suspects) -> Result<Items, FolderError> {
        let (total, mut items) = (suspects.len(), Items::new());
        for (done, (key, stamp)) in suspects.into_iter().enumerate() {
            self.sides.report.failed.remove(key.as_str());
            self.sides.report.count(done / 2, total);
            let item = self.attempt(&key, |this| this.inspect_one(&key, stamp));
            items.extend(item.flatten().map(|item| (key, item)));
            self.flush_if_full()?;
        }
        Ok(items)
    }

    fn inspect_one(&mut self, key: &Key, found: Option<Stamp>) -> Result<Option<Item>, FileError> {
        let sides = &mut *self.sides;
        // Its base stays, for when its cell is held again.
        if sides.ignored.is_unheld(key.as_str(), false) {
            return Ok(None);
        }
        let is_safe = names::check(key, cfg!(windows));
        let stamp = match found {
            Some(stamp) => Some(stamp),
            None if names::steps(key.as_str()).any(|step| names::is_git(names::split(step).1)) => {
                return Ok(None);
            }
            None if is_safe.is_err() => None,
            None => {
                let stamp = sides.find(key.as_str())?.stamp();
                if sides.ignored.covers(&sides.disk, key.as_str(), false)? {
                    // The base serves again if the ignoring ends.
                    let has_cell = sides.cells.read(|room| room.contains(key.as_str()));
                    sides.index.update(key, |entry| {
                        let Entry { base, is_doubted, sent, incoming, .. } = *entry;
                        let is_settled = base.is_some() && sent.is_none() && incoming.is_none();
                        *entry = match is_settled && has_cell && stamp.is_some() {
                            true => {
                                Entry { base, is_doubted, was_ignored: true, ..Entry::default() }
                            }
                            false => Entry::default(),
                        }
                    });
                    return Ok(None);
                }
                stamp
            }
        };
        if stamp.is_some() && sides.ignored.withheld.follow(&sides.disk, key)? {
            sides.index.update(key, |entry| *entry = Entry::default());
            return Ok(None);
        }
        let (entry, lineage) = (sides.index.get(key), sides.index.head.lineage);
        let cell = sides.cells.read(|room| {
            let is_sure = Some(room.lineage()) == lineage && !cells::is_unsure(room, key, &entry);
            is_sure.then(|| Cell::read(room, key))
        });
        let cell = match cell {
            Some(Ok(cell)) if stamp.is_some() || cell.version.is_some() => {
                is_safe.map(|()| cell)?
            }
            Some(Ok(cell)) => cell,
            // Other programs may keep their own cells in the room.
            Some(Err(_)) if stamp.is_none() => {
                sides.index.update(key, |entry| *entry = Entry::default());
                return Ok(None);
            }
            Some(Err(cause)) => return Err(cause),
            None => {
                sides.awaited.insert(key.clone());
                return Ok(None);
            }
        };
        let is_due = |stamp: Stamp| {
            cell.version != entry.base || sides.disk.now().abs_diff(stamp.modified) >= SETTLING
        };
        let file = match (stamp, entry.seen) {
            (Some(stamp), Some(seen))
                if seen.stamp == stamp
                    && !(seen.is_early && is_due(stamp))
                    && !self.written.contains(key) =>
            {
                Some(seen.version)
            }
            (Some(stamp), _) => Some(sides.read(key, stamp)?.0),
            (None, _) => None,
        };
        let has_bit =
            names::marker(key).is_none_or(|marker| sides.ignored.held.covers(marker.as_str()));
        let mut item = Item { key: key.clone(), base: entry.base, file, stamp, cell };
        self.update_base(&mut item, entry)?;
        // Without its cell, the executable bit stays as it is here.
        if !has_bit {
            item.cell.is_marked = file.is_some_and(|file| file.is_executable);
            let versions = item.base.iter_mut().chain(&mut item.cell.version);
            versions.for_each(|version| version.is_executable = item.cell.is_marked);
        }
        if item.decision() != Decision::Agree {
            return Ok(Some(item));
        }
        self.pusher.forget(key);
        self.sides.agree(&item)?;
        self.sides.index.update(key, |entry| entry.seen = entry.seen.filter(|_| stamp.is_some()));
        Ok(None)
    }

    /// Takes account of a write or a save that was under way, and of a room that may have lost the base.
    fn update_base(&mut self, item: &mut Item, entry: Entry) -> Result<(), FileError> {
        let content = |version: Option<Version>| version.map(|version| version.content);
        if entry.incoming.is_some() && content(entry.incoming) == content(item.file) {
            item.base = entry.incoming;
        }
        if entry.was_ignored && (item.file.is_none() || item.cell.version.is_none()) {
            item.base = None;
        }
        if entry.is_doubted {
            item.base = item.cell.version.filter(|cell| Some(cell.content) == content(item.base));
        }
        if let Some(sent) = entry.sent {
            item.base = self.pusher.base_after(self.sides, item, sent, entry.is_doubted)?;
        }
        let revision = item.cell.revision.filter(|_| content(item.base) == item.cell.content());
        self.sides.index.update(&item.key, |entry| {
            *entry = Entry { base: item.base, revision, seen: entry.seen, ..Entry::default() }
        });
        Ok(())
    }

    /// Removals come first and writes last, since a file may take the place of a folder.
    pub(super) fn act(&mut self, mut items: Items) -> Result<(), FolderError> {
        reuse::prevent_merges(self.sides, &items);
        self.follow_renames(&mut items);
        self.push_renames(&mut items)?;
        let mut items = Vec::from_iter(items.into_values());
        items.sort_by_key(|item| match item.decision() {
            Decision::Pull if item.cell.version.is_none() => 0,
            Decision::Push(None) => 1,
            Decision::Push(_) => 2,
            _ => 3,
        });
        let (total, pushes) = (
            items.len(),
            items.partition_point(|item| {
                item.cell.version.is_none() || matches!(item.decision(), Decision::Push(_))
            }),
        );
        for (done, item) in items.iter().enumerate() {
            if done == pushes {
                self.pusher.flush(self.sides)?;
            }
            self.sides.report.count((total + done) / 2, total);
            self.attempt(&item.key, |this| this.act_on(item));
            self.flush_if_full()?;
        }
        self.flush()
    }

    fn act_on(&mut self, item: &Item) -> Result<(), FileError> {
        let is_refused = self.pusher.is_refused(&item.key, item.file)?;
        match (item.decision(), item.cell.version) {
            (Decision::Pull, None) => pull::remove(self.sides, item),
            (Decision::Pull, Some(version)) => self.pull(item, version, false),
            (_, None) if is_refused => Ok(()),
            (_, Some(version)) if is_refused => self.pull(item, version, true),
            (Decision::Push(None), _) => {
                self.pusher.plan(vec![Write::deletion(item)]);
                Ok(())
            }
            (_, cell) => match (self.write(item, item)?, cell) {
                (None, Some(version)) => self.pull(item, version, true),
                (Some(write), Some(version)) if write.new == cell => {
                    self.pull(item, version, false)
                }
                (Some(write), _) => {
                    let is_new_blob = write.text.is_none()
                        && write.new.map(|new| new.content) != item.cell.content();
                    if let Some(new) = write.new
                        && (!is_new_blob || self.sides.cells.offer(&item.key, new.content)?)
                    {
                        self.pusher.plan(vec![write]);
                    }
                    Ok(())
                }
                (None, None) => Ok(()),
            },
        }
    }

    /// What the cell of `item` is to become, given its file and the base and the cell of `source`. They
    /// differ in a rename. Gives `None` if the two collide.
    fn write(&mut self, item: &Item, source: &Item) -> Result<Option<Write>, FileError> {
        let (sides, key) = (&mut *self.sides, &item.key);
        if item.base.is_none() || item.cell.version.is_none() {
            self.lists.check(sides, key)?;
            check_vacated(sides, key)?;
        }
        let decision = decide(source.base, item.file, source.cell.version);
        if decision == Decision::KeepBoth {
            return Ok(None);
        }
        let ours = sides.file_text(item)?.filter(|_| self.pusher.takes_text(key));
        let (new, text) = match decision {
            Decision::Merge { is_executable, .. } => {
                let Some(text) = sides.merge(source, ours.as_deref())? else { return Ok(None) };
                (Some(Version { content: content_of(text.as_bytes()), is_executable }), Some(text))
            }
            _ => {
                let new =
                    if let Decision::Push(new) = decision { new } else { source.cell.version };
                match new.zip(item.file).is_some_and(|(new, file)| new.content == file.content) {
                    true => (new, ours.clone()),
                    false => (new, source.cell.text(&sides.cells, &source.key)?),
                }
            }
        };
        item.file
            .into_iter()
            .for_each(|file| sides.index.keep_text(key, file.content, ours.clone()));
        Ok(Some(Write { key: key.clone(), old: item.cell, new, text, file: item.file }))
    }

    fn pull(&mut self, item: &Item, version: Version, keeps_both: bool) -> Result<(), FileError> {
        let Way::Elsewhere(place) = make_way(self.sides, &item.key)? else {
            return self.puller.plan(self.sides, item, version, keeps_both);
        };
        if self.pusher.is_refused(&item.key, None)? {
            return Err(FileError::Blocked(place.to_string()));
        }
        let copies = names::copies(&place, "conflict", version.content);
        for key in [place.clone()].into_iter().filter(|place| *place != item.key).chain(copies) {
            let entry = self.sides.index.get(&key);
            let old = self.sides.cells.read(|room| {
                (!cells::is_unsure(room, &key, &entry)).then(|| Cell::read(room, &key))
            });
            let mut save = vec![Write::deletion(item)];
            match old.ok_or(FileError::Busy)? {
                Ok(old) if old.content() == Some(version.content) => {}
                Ok(old) if old.version.is_none() && entry == Entry::default() => {
                    let text = item.cell.text(&self.sides.cells, &item.key)?;
                    save.push(Write { key: key.clone(), old, new: Some(version), text, file: None })
                }
                _ => continue,
            }
            self.pusher.plan(save);
            self.sides.report.tell(Notice::Conflict { key: item.key.clone(), copy: key });
            return Ok(());
        }
        Err(FileError::Blocked(place.to_string()))
    }

    /// Moves the files whose cells have moved.
    fn follow_renames(&mut self, items: &mut Items) {
        let is_new = |item: &Item| item.base.is_none() && item.file.is_none();
        let sides = &mut *self.sides;
        // A file whose save is on its way may turn out to be the source of a new cell.
        let is_gone = |key: &Key| {
            sides.index.get(key).base.is_some()
                && sides.index.get(key).sent.is_some_and(|sent| sent.version.is_some())
        };
        if items.values().any(is_new)
            && sides.cells.read(|room| {
                room.is_ready()
                    && sides
                        .awaited
                        .iter()
                        .any(|key| is_gone(key) && room.revision(key.as_str()).is_none())
            })
        {
            sides.deferred.extend(items.extract_if(.., |_, item| is_new(item)).map(|(key, _)| key));
        }
        let candidate = |item: &Item, version: Option<Version>| {
            Some(Candidate { key: item.key.clone(), content: version?.content, id: None })
        };
        let vanished =
            items.values().filter(|item| item.cell.version.is_none() && item.file.is_some());
        let vanished = vanished.filter_map(|item| candidate(item, item.base)).collect();
        let appeared = items.values().filter(|item| is_new(item));
        let appeared = appeared.filter_map(|item| candidate(item, item.cell.version)).collect();
        let text_of = |sides: &mut Sides<D, C>, file: &Candidate| match &items[&file.key] {
            item if is_new(item) => item.cell.text(&sides.cells, &file.key).ok()?,
            _ => sides.index.text(&file.key, file.content),
        };
        for Rename { from, to, is_guess } in
            renames::pair([vanished, appeared], sides, text_of, neighbours)
        {
            // After a failure both wait, so that the file is not taken for deleted.
            let source = &items[&from];
            let is_moved = sides.attempt(&from, |sides| pull::rename(sides, source, &items[&to]));
            if is_guess && is_moved == Some(true) && source.file != source.base {
                sides.report.tell(Notice::GuessedRename { from: from.clone(), to: to.clone() });
            }
            if is_moved != Some(false) {
                sides.deferred.insert(to.clone());
                items.remove(&from);
                items.remove(&to);
            }
        }
    }

    /// Saves each rename on the disk as one, with whatever others have done to the file meanwhile.
    fn push_renames(&mut self, items: &mut Items) -> Result<(), FolderError> {
        let sides = &mut *self.sides;
        let is_new = |item: &Item| item.base.is_none() && item.cell.version.is_none();
        let appeared = items.values().filter(|item| is_new(item)).filter_map(|item| {
            Some(Candidate {
                key: item.key.clone(),
                content: item.file?.content,
                id: item.stamp?.id,
            })
        });
        let appeared = Vec::from_iter(appeared);
        let gone = items.values().filter(|item| item.file.is_none() && item.cell.version.is_some());
        let mut gone = Vec::from_iter(gone.filter_map(|item| Some((item.key.clone(), item.base?))));
        // A file whose save is on its way is renamed after that.
        let sent = |key: &Key| {
            Some((key.clone(), sides.index.get(key).base.and(sides.index.get(key).sent?.version)?))
        };
        let sent =
            Vec::from_iter(sides.awaited.iter().filter(|_| !appeared.is_empty()).filter_map(sent));
        gone.extend(sent.into_iter().filter(|(key, _)| {
            sides.find(key.as_str()).is_ok_and(|place| !matches!(place, Place::Taken(_)))
        }));
        let vanished = gone.into_iter().map(|(key, version)| {
            let id = sides.index.get(&key).seen.and_then(|seen| seen.stamp.id);
            Candidate { key, content: version.content, id }
        });
        let vanished = vanished.collect();
        let text_of = |sides: &mut Sides<D, C>, file: &Candidate| match items.get(&file.key) {
            Some(item) if is_new(item) => sides.file_text(item).ok()?,
            _ => sides.index.text(&file.key, file.content),
        };
        for Rename { from, to, is_guess } in
            renames::pair([vanished, appeared], sides, text_of, neighbours)
        {
            let is_dealt_with = match items.get(&from) {
                Some(source) => {
                    self.attempt(&to, |this| this.push_rename(source, &items[&to], is_guess))
                        != Some(false)
                }
                None => true,
            };
            if is_dealt_with {
                self.sides.deferred.extend([from.clone(), to.clone()]);
                items.remove(&from);
                items.remove(&to);
            }
            self.flush_if_full()?;
        }
        Ok(())
    }

    /// Returns `false` if the two have to be taken for a deletion and a creation.
    fn push_rename(
        &mut self,
        source: &Item,
        item: &Item,
        is_guess: bool,
    ) -> Result<bool, FileError> {
        if self.pusher.is_refused(&source.key, None)?
            || self.pusher.is_refused(&item.key, item.file)?
        {
            return Ok(false);
        }
        let mut item = item.clone();
        if let (Some(file), Some(base)) = (&mut item.file, source.base)
            && base.is_executable
            && names::marker(&item.key).is_some()
            && !self.sides.disk.keeps_executable_bit()
        {
            file.is_executable = true;
            self.sides.index.update(&item.key, |entry| {
                entry.seen.iter_mut().for_each(|seen| seen.version = *file)
            });
        }
        let Some(write) = self.write(&item, source)? else { return Ok(false) };
        let blob = write.new.map(|new| new.content).filter(|_| write.text.is_none());
        // The hub has the source's blob, so that is not even copied into the replica.
        let lacking =
            blob.filter(|blob| source.cell.is_text || Some(*blob) != source.cell.content());
        if lacking.map_or(Ok(true), |blob| self.sides.cells.offer(&item.key, blob))? {
            self.pusher.plan(vec![Write::deletion(source), write]);
            if is_guess && source.cell.version != source.base {
                let (from, to) = (source.key.clone(), item.key.clone());
                self.sides.report.tell(Notice::GuessedRename { from, to });
            }
        }
        Ok(true)
    }

    fn attempt<T>(
        &mut self,
        key: &Key,
        work: impl FnOnce(&mut Self) -> Result<T, FileError>,
    ) -> Option<T> {
        let result = work(self);
        self.sides.attempt(key, |_| result)
    }

    fn flush_if_full(&mut self) -> Result<(), FolderError> {
        let planned = self.pusher.planned() + self.puller.planned();
        if planned >= BATCH_FILES || self.sides.index.unstored_bytes() >= BATCH_BYTES {
            self.flush()?;
            self.sides.commit()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<(), FolderError> {
        self.pusher.flush(self.sides)?;
        self.puller.flush(self.sides)
    }
}
