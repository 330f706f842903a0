//! Pages of saves, as people read them and as an archive has them.
//!
//! A page is found first, in either direction. Its saves are then made again, in order, on the cells from before it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use smallvec::SmallVec;
use syncline_wire::native::{ActivityPage, ActivityQuery, CrdtKind, Entry, Op, Prefixes};
use syncline_wire::{Epoch, Key, MutatorName};

use super::Setback;
use super::segment::{Note, Piece, Segment};
use super::state::{Budget, Cells, Trail, edits_between};
use super::story::{Subject, Typing, fit};
use super::view::{Past, Wanted};
use crate::cell::{CrdtError, KeyRange, LiveDelta};
use crate::limits::OVERHEAD_BYTES;
use crate::{Edit, Principal};

const USUAL_ENTRIES: usize = 50;
const MOST_ENTRIES: usize = 1000;

/// A pause of this many microseconds ends a run of typing.
const PAUSE: u64 = 60_000_000;

/// A page ends after this many segments with saves for it, or eight times as many in all.
const MOST_SEGMENTS: usize = 8;
/// One with more counts as several.
const SEGMENT_SAVES: u64 = 1 << 14;

/// A save, as far as a reader wants it and may see it.
pub(super) struct Act {
    pub(super) epoch: u64,
    pub(super) time: u64,
    pub(super) author: Principal,
    pub(super) message: Option<String>,
    mutator: Option<MutatorName>,
    changes: SmallVec<[Piece; 1]>,
    is_typing: bool,
    /// If not, it is there only for the saves after it.
    is_asked_for: bool,
}

/// The saves of one page, oldest first.
struct Page {
    acts: Vec<Act>,
    /// The epoch at which it has stopped short, if it has.
    stop: Option<Epoch>,
}

fn is_typing(Piece { recreate, op, .. }: &Piece) -> bool {
    match op {
        _ if *recreate => false,
        Op::Edit { kind: CrdtKind::Text | CrdtKind::RichText, .. } => true,
        Op::Edit { kind: kind @ CrdtKind::Document, delta } => {
            matches!(LiveDelta::decode(*kind, delta), Ok(LiveDelta::Document(it)) if it.is_typing())
        }
        _ => false,
    }
}

impl Act {
    /// Whether both are typing, with no pause between them.
    fn is_near(&self, other: &Self) -> bool {
        self.is_typing && other.is_typing && self.time.abs_diff(other.time) <= PAUSE
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        self.is_near(next)
            && self.typist() == next.typist()
            && self.is_asked_for == next.is_asked_for
    }

    fn typist(&self) -> (&Principal, Option<&Key>) {
        (&self.author, self.changes.first().map(|piece| &piece.key))
    }

    fn entry(&self) -> Entry {
        let mut entry = Entry::default();
        (entry.epoch, entry.first_epoch) = (Epoch::new(self.epoch), Epoch::new(self.epoch));
        (entry.author, entry.time_micros) = (self.author.to_string(), self.time);
        (entry.message, entry.mutator) = (self.message.clone(), self.mutator.clone());
        entry
    }
}

fn acts_of(
    mut segment: Segment,
    query: &ActivityQuery,
    readable: &Prefixes,
) -> Result<Vec<Act>, Setback> {
    segment.unpack()?;
    let mut changes = BTreeMap::<u64, SmallVec<[Piece; 1]>>::new();
    std::mem::take(&mut segment.pieces)
        .into_iter()
        .for_each(|it| changes.entry(it.first()).or_default().push(it));
    if readable.is_all() && query.keys == Default::default() {
        let spoken = segment.notes.iter().filter(|(_, note)| note.message.is_some());
        spoken.for_each(|(epoch, _)| _ = changes.entry(*epoch).or_default());
    }
    let act = |(epoch, changes): (u64, SmallVec<[Piece; 1]>)| {
        let Note { mutator, message } = segment.notes.remove(&epoch).unwrap_or_default();
        let message =
            message.filter(|(_, keys)| keys.iter().all(|key| readable.covers(key.as_str())));
        let (time, author) = (segment.time_at(epoch), segment.author_at(epoch));
        Act {
            is_asked_for: query.author.as_ref().is_none_or(|wanted| wanted == author.as_str())
                && query.since.is_none_or(|since| time >= since)
                && query.until.is_none_or(|until| time < until),
            is_typing: message.is_none() && matches!(&changes[..], [only] if is_typing(only)),
            message: message.map(|(message, _)| message),
            mutator: mutator.filter(|_| readable.is_all()),
            epoch,
            time,
            author,
            changes,
        }
    };
    Ok(changes.into_iter().map(act).collect())
}

/// The cells that a page changes, as its saves are made.
struct Subjects<'a> {
    past: Past<'a>,
    keys: BTreeSet<Key>,
    /// As they were at this epoch.
    cells: Option<(Epoch, Cells)>,
    met: HashMap<Key, Subject>,
}

impl<'a> Subjects<'a> {
    fn new(past: Past<'a>, acts: &[Act]) -> Self {
        let changes = acts.iter().filter(|act| act.is_asked_for).flat_map(|act| &act.changes);
        Self {
            past,
            keys: changes.map(|piece| piece.key.clone()).collect(),
            cells: None,
            met: HashMap::new(),
        }
    }

    /// A cell just before a save. Those that were not known are read again once they are.
    fn before(&mut self, act: &Act, key: &Key) -> Result<&mut Subject, Setback> {
        let (index, epoch) = (&self.past.index, Epoch::new(act.epoch - 1));
        let mut copies =
            index.erasures.iter().map(|it| it.until).chain([index.exact_from]).flatten();
        let is_outdated =
            |(then, _): &mut (Epoch, _)| copies.any(|copy| *then < copy && copy <= epoch);
        self.cells.take_if(is_outdated);
        let (then, cells) = match &mut self.cells {
            Some(cells) => cells,
            none => {
                self.met.clear();
                let (first, last) =
                    (self.keys.first().unwrap_or(key), self.keys.last().unwrap_or(key));
                let range = KeyRange::default().starting(first.as_str()).through(last.as_str());
                let is_wanted = |key: &str| self.keys.contains(key);
                none.insert((epoch, self.past.cells(epoch, range, &is_wanted, Budget::NONE)?))
            }
        };
        if !self.met.contains_key(key) {
            let is_known = index.exact_from.is_some_and(|first| first <= *then)
                && !index.erased_at(*then).any(|prefix| key.as_str().starts_with(prefix))
                || cells.trails.get(key).is_some_and(Trail::is_whole);
            let shown = if is_known { cells.get(key)? } else { cells.get(key).unwrap_or_default() };
            self.met.insert(key.clone(), Subject::new(shown, is_known));
        }
        Ok(self.met.get_mut(key).expect("it has just been met"))
    }

    /// Has `make` make what some saves in a row do to each of the page's cells.
    fn each<T>(
        &mut self,
        run: &[Act],
        mut make: impl FnMut(&mut Subject, &[&Piece]) -> Result<T, CrdtError>,
    ) -> Result<Vec<T>, Setback> {
        let mut made = Vec::new();
        let pieces = Vec::from_iter(run.iter().flat_map(|act| &act.changes));
        for pieces in pieces.chunk_by(|one, next| one.key == next.key) {
            let key = &pieces[0].key;
            if self.keys.contains(key) {
                let result = make(self.before(&run[0], key)?, pieces);
                made.push(
                    result
                        .map_err(|error| Setback::damaged(format_args!("cell {key:?}: {error}")))?,
                );
            }
        }
        Ok(made)
    }
}

impl Past<'_> {
    fn page_of(
        self,
        query: &ActivityQuery,
        (floor, readable): (Epoch, &Prefixes),
    ) -> Result<Page, Setback> {
        let is_wanted: Wanted<'_> = &|key| query.keys.covers(key) && readable.covers(key);
        let (mut after, mut through) =
            (query.after.unwrap_or_default().max(floor), query.through.unwrap_or(self.head));
        if let Some(before) = query.since.and_then(|since| since.checked_sub(1)) {
            after = after.max(self.epoch_at(before)?.0);
        }
        if let Some(until) = query.until {
            through = through.min(self.epoch_at(until)?.0);
        }
        let mut sources = Vec::from_iter(self.sources(after.get(), through.get()));
        if !query.oldest_first {
            sources.reverse();
        }
        let limit = query.limit.unwrap_or(USUAL_ENTRIES).clamp(1, MOST_ENTRIES);
        let (mut page, mut last) = (Page { acts: Vec::new(), stop: None }, None::<usize>);
        let (mut entries, mut typists, mut bytes, mut effort) = (0, BTreeSet::new(), 0, 0);
        'sources: for source in sources {
            let segment = self.read(source, is_wanted)?;
            if effort >= 8 * MOST_SEGMENTS {
                page.stop =
                    Some(Epoch::new(if query.oldest_first { segment.base } else { segment.end }));
                break;
            }
            let saves: u64 = segment.pieces.iter().map(Piece::count).sum();
            effort += (8 * saves.div_ceil(SEGMENT_SAVES) as usize).max(1);
            let mut acts = acts_of(segment, query, readable)?;
            acts.retain(|act| (after.get() + 1..=through.get()).contains(&act.epoch));
            if !query.oldest_first {
                acts.reverse();
            }
            for act in acts {
                if act.is_asked_for {
                    if last
                        .replace(page.acts.len())
                        .is_none_or(|last| !page.acts[last].is_near(&act))
                    {
                        if entries >= limit || bytes >= self.limits.batch_bytes {
                            page.stop = Some(Epoch::new(act.epoch - u64::from(query.oldest_first)));
                            break 'sources;
                        }
                        typists.clear();
                    }
                    let (author, key) = act.typist();
                    if typists.insert((author.clone(), key.cloned())) {
                        entries += 1;
                        bytes +=
                            act.changes.iter().map(|it| OVERHEAD_BYTES + it.size()).sum::<usize>();
                    }
                }
                page.acts.push(act);
            }
        }
        if !query.oldest_first {
            page.acts.reverse();
        }
        Ok(page)
    }

    pub(super) fn activity(
        self,
        query: &ActivityQuery,
        readable: &Prefixes,
    ) -> Result<ActivityPage, Setback> {
        let Page { acts, stop } = self.page_of(query, (self.floor()?, readable))?;
        let (mut subjects, mut entries) = (Subjects::new(self, &acts), Vec::<Entry>::new());
        let (mut typists, mut last) = (BTreeMap::<_, (Entry, Typing)>::new(), None::<&Act>);
        let finish = |(mut entry, typing): (Entry, Typing)| {
            entry.changes.push(typing.told);
            entry
        };
        for run in acts.chunk_by(Act::is_continued_by) {
            let (first, end) = (&run[0], &run[run.len() - 1]);
            if !first.is_asked_for {
                subjects.each(run, |subject, pieces| subject.change(pieces.iter().copied()))?;
                continue;
            }
            if last.replace(end).is_some_and(|last| !last.is_near(first)) {
                entries.extend(std::mem::take(&mut typists).into_values().map(finish));
            }
            let mut changes = subjects.each(run, |subject, pieces| subject.tell(pieces))?;
            let Some(told) = changes.pop_if(|_| first.is_typing) else {
                entries.push(first.entry());
                entries
                    .last_mut()
                    .into_iter()
                    .for_each(|entry| entry.changes = std::mem::take(&mut changes));
                continue;
            };
            let others = typists
                .iter_mut()
                .filter(|(who, (_, it))| **who != first.typist() && it.told.key == told.key);
            others.for_each(|(_, (_, typing))| typing.follow(&told));
            let (entry, typing) = typists
                .entry(first.typist())
                .or_insert_with(|| (first.entry(), Typing::new(&told.key)));
            (entry.epoch, entry.time_micros) = (Epoch::new(end.epoch), end.time);
            typing.add(told);
        }
        entries.extend(typists.into_values().map(finish));
        entries.sort_by_key(|entry| entry.epoch);
        if !query.oldest_first {
            entries.reverse();
        }
        let mut space = self.limits.frame_bytes / 4;
        for entry in &mut entries {
            let fitting = entry.changes.iter_mut().position(|told| !fit(told, &mut space));
            entry.truncated = fitting.inspect(|count| entry.changes.truncate(*count)).is_some();
        }
        let mut page = ActivityPage::default();
        page.entries = entries;
        page.next = stop.map(|stop| {
            let mut next = query.clone();
            *(if query.oldest_first { &mut next.after } else { &mut next.through }) = Some(stop);
            next
        });
        Ok(page)
    }

    /// The next saves as edits, each with the last of its run, and the epoch that the next come after. They leave out
    /// the cells that are not known at the start.
    pub(super) fn saves(
        self,
        (after, through): (Epoch, Epoch),
        readable: &Prefixes,
        mut take: impl FnMut(&Act, Vec<Edit>),
    ) -> Result<Option<Epoch>, Setback> {
        let mut query = ActivityQuery::default();
        (query.after, query.through) = (Some(after), Some(through));
        (query.oldest_first, query.limit) = (true, Some(MOST_ENTRIES));
        let Page { mut acts, stop } = self.page_of(&query, (after, readable))?;
        let erased = Prefixes::from_iter(self.index.erased_at(after));
        acts.retain_mut(|act| {
            let was_empty = act.changes.is_empty();
            act.changes.retain(|piece| !erased.covers(piece.key.as_str()));
            was_empty || !act.changes.is_empty()
        });
        let mut subjects = Subjects::new(self, &acts);
        let is_named = |from: &Act, until: &Act| {
            self.index
                .versions
                .values()
                .any(|it| (from.epoch..until.epoch).contains(&it.epoch.get()))
        };
        for run in acts.chunk_by(|one, next| one.is_continued_by(next) && !is_named(one, next)) {
            let edits = subjects.each(run, |subject, pieces| {
                let before = subject.shown.clone();
                subject.change(pieces.iter().copied())?;
                edits_between(&pieces[0].key, before.as_ref(), subject.shown.as_ref())
            })?;
            take(&run[run.len() - 1], edits.concat());
        }
        Ok(stop)
    }
}
