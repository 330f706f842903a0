//! Answering an inquiry from a room's past, for someone who may read some of its cells.

use std::collections::BTreeSet;

use syncline_wire::native::{
    Blob, Differences, Finding, Inquiry, Json, Keys, Overview, PageQuery, PastCells, Point,
    Prefixes, ReasonCode,
};
use syncline_wire::{Epoch, Key};

use super::Setback;
use super::lines::Line;
use super::state::{Budget, Cells, Shown, edits_between};
use super::story::{compare, fit};
use super::view::{Past, View};
use crate::cell::{KeyRange, attachments};
use crate::limits::OVERHEAD_BYTES;
use crate::store::HistoryStore;

const USUAL_CELLS: usize = 1000;
const MOST_CELLS: usize = 10_000;

/// What comes of an inquiry.
#[derive(Debug)]
pub(crate) enum Conclusion {
    Found(Finding),
    /// The room has to do the rest.
    Deed(Deed),
}

/// What a room is asked to do, once the past has been read for that.
#[derive(Debug)]
pub(crate) enum Deed {
    Name(Epoch),
    Restore(Restoration),
}

/// The cells that have changed since a point, as they were.
#[derive(Debug)]
pub(crate) struct Restoration {
    pub(crate) cells: Vec<(Key, Option<Shown>)>,
    pub(crate) epoch: Epoch,
    /// Those of their blobs that the store has. It has just used them.
    pub(crate) blobs: Vec<Blob>,
    /// Those that their readers could fetch then. A name in a text gives no such right.
    pub(crate) attached: BTreeSet<Blob>,
    /// That of the index which they were read by.
    pub(crate) era: u64,
}

impl View {
    pub(crate) fn answer(
        &self,
        inquiry: &Inquiry,
        readable: &Prefixes,
        store: &dyn HistoryStore,
    ) -> Result<Conclusion, Setback> {
        let past = Past::new(self, store);
        if self.index.awaits_copy() {
            return Err(Setback::Outdated);
        }
        Ok(Conclusion::Found(match inquiry {
            Inquiry::Overview(point) => Finding::Overview(past.overview(point, readable)?),
            Inquiry::Activity(query) => Finding::Activity(past.activity(query, readable)?),
            Inquiry::Cells { at, page } => Finding::Cells(past.shown_cells(at, page, readable)?),
            Inquiry::Differences { from, to, page } => {
                Finding::Differences(past.differences([from, to], page, readable)?)
            }
            Inquiry::Authors { key, .. } if !readable.covers(key.as_str()) => {
                return Err(Setback::refused(
                    ReasonCode::Forbidden,
                    format!("this token may not read {key:?}"),
                ));
            }
            Inquiry::Authors { key, path, at } => {
                let epoch = past.resolve_for(at, &key.clone().into(), readable)?;
                Finding::Authors(past.authors_of(key, path.as_deref(), epoch)?)
            }
            Inquiry::ExportCells { at, page } => past.cell_lines(*at, page, readable)?,
            Inquiry::ExportSaves { after, through } => {
                past.save_lines((*after, *through), readable)?
            }
            Inquiry::Name { at: Some(at), .. } => {
                return Ok(Conclusion::Deed(Deed::Name(past.resolve(at)?)));
            }
            Inquiry::Revert { keys, to, .. } => {
                return Ok(Conclusion::Deed(Deed::Restore(past.restoration(keys, to, readable)?)));
            }
            _ => {
                return Err(Setback::refused(
                    ReasonCode::Invalid,
                    "this hub does not know the inquiry",
                ));
            }
        }))
    }
}

fn range_of(keys: &Keys, start: Option<&str>) -> KeyRange {
    let range = if let Keys::Key(key) = keys {
        KeyRange::at(key.as_str())
    } else {
        KeyRange::under(keys.prefix())
    };
    range.starting(start.unwrap_or_default())
}

fn limit_of(page: &PageQuery) -> usize {
    page.limit.unwrap_or(USUAL_CELLS).clamp(1, MOST_CELLS)
}

/// Where the page after some cells starts. Their range may end at any cell's key, which a reader is not to learn.
fn next_of(found: &KeyRange, keys: &Keys, readable: &Prefixes) -> Option<String> {
    let until = found.until.as_deref()?;
    let next_part = || readable.iter().filter(|prefix| *prefix > until).min();
    let next = if readable.covers(until) { until } else { next_part()? };
    keys.covers(next).then(|| next.to_owned())
}

fn lines_found(lines: String, (start, after): (Option<String>, Option<Epoch>)) -> Finding {
    let blobs = BTreeSet::from_iter(attachments::in_bytes(lines.as_bytes())).into_iter().collect();
    Finding::Lines { lines, blobs, start, after }
}

impl Past<'_> {
    fn overview(self, point: &Point, readable: &Prefixes) -> Result<Overview, Setback> {
        let mut overview = Overview::default();
        (overview.epoch, overview.latest) = (self.resolve(point)?, self.head);
        overview.earliest = if self.is_on() { self.earliest()? } else { self.head };
        overview.earliest_micros = self.time_of(overview.earliest)?;
        for epoch in BTreeSet::from_iter(self.index.erasures.iter().filter_map(|it| it.until)) {
            let ending = self.index.erasures.iter().filter(|it| it.until == Some(epoch));
            let ending = Prefixes::from_iter(ending.map(|it| &it.prefix)).intersection(readable);
            let later = self.erased(epoch, &Keys::default(), readable);
            let known = ending.iter().filter(|prefix| !later.covers(prefix));
            overview.erased.extend(known.map(|prefix| (epoch, prefix.to_owned())));
        }
        overview.whole_from =
            overview.erased.iter().map(|(epoch, _)| *epoch).fold(overview.earliest, Epoch::max);
        overview.deleted_at = self.index.deleted.map(|cursor| cursor.epoch);
        overview.versions = self.index.versions.values().cloned().collect();
        overview.versions.sort_by_key(|version| version.epoch);
        Ok(overview)
    }

    /// The erased prefixes among some readable keys.
    fn erased(self, epoch: Epoch, keys: &Keys, readable: &Prefixes) -> Prefixes {
        let keys = readable.intersection(&Prefixes::from_iter([keys.prefix()]));
        Prefixes::from_iter(self.index.erased_at(epoch)).intersection(&keys)
    }

    /// The epoch of a point at which some of these cells are known.
    fn resolve_for(
        self,
        point: &Point,
        keys: &Keys,
        readable: &Prefixes,
    ) -> Result<Epoch, Setback> {
        let epoch = self.resolve(point)?;
        if !self.erased(epoch, keys, readable).covers(keys.prefix()) {
            return Ok(epoch);
        }
        let erasures =
            self.index.erasures.iter().filter(|it| keys.prefix().starts_with(&it.prefix));
        let earliest = erasures.filter_map(|it| it.until).max().unwrap_or_default();
        let detail = format!(
            "the past of {:?} has been erased; the earliest is epoch {earliest}",
            keys.prefix()
        );
        Err(Setback::refused(ReasonCode::NotKept, detail))
    }

    fn page_at(
        self,
        epoch: Epoch,
        page: &PageQuery,
        readable: &Prefixes,
    ) -> Result<Cells, Setback> {
        let budget =
            Budget { cells: limit_of(page), bytes: self.limits.batch_bytes.saturating_mul(4) };
        self.cells(
            epoch,
            range_of(&page.keys, page.start.as_deref()),
            &|key| readable.covers(key),
            budget,
        )
    }

    /// Gives `take` each cell of a page, which says how much that has added. Returns where the next page starts.
    fn each_cell(
        self,
        (epoch, page): (Epoch, &PageQuery),
        readable: &Prefixes,
        mut take: impl FnMut(&Key, Shown) -> Result<usize, Setback>,
    ) -> Result<Option<String>, Setback> {
        let (found, mut bytes) = (self.page_at(epoch, page, readable)?, 0);
        for key in found.trails.keys() {
            if bytes > self.limits.batch_bytes.saturating_mul(2) {
                return Ok(Some(key.to_string()));
            }
            bytes += found.get(key)?.map_or(Ok(0), |shown| take(key, shown))?;
        }
        Ok(next_of(&found.range, &page.keys, readable))
    }

    fn shown_cells(
        self,
        at: &Point,
        page: &PageQuery,
        readable: &Prefixes,
    ) -> Result<PastCells, Setback> {
        let mut shown = PastCells::default();
        shown.epoch = self.resolve_for(at, &page.keys, readable)?;
        shown.erased = self.erased(shown.epoch, &page.keys, readable).into();
        shown.next = self.each_cell((shown.epoch, page), readable, |key, cell| {
            let json = Json::new(&cell.value()).map_err(Setback::damaged)?;
            let bytes = OVERHEAD_BYTES + key.as_str().len() + json.as_str().len();
            shown.kinds.extend(cell.live().map(|live| (key.clone(), live.kind())));
            shown.cells.insert(key.clone(), json);
            Ok(bytes)
        })?;
        Ok(shown)
    }

    fn cell_lines(
        self,
        at: Epoch,
        page: &PageQuery,
        readable: &Prefixes,
    ) -> Result<Finding, Setback> {
        let (epoch, mut lines) =
            (self.resolve_for(&at.into(), &page.keys, readable)?, String::new());
        let start = self.each_cell((epoch, page), readable, |key, cell| {
            let before = lines.len();
            Line::Cell(edits_between(key, None, Some(&cell)).map_err(Setback::damaged)?)
                .write_to(&mut lines);
            Ok(lines.len() - before)
        })?;
        Ok(lines_found(lines, (start, None)))
    }

    fn save_lines(
        self,
        (after, through): (Epoch, Epoch),
        readable: &Prefixes,
    ) -> Result<Finding, Setback> {
        // A name keeps the state at an epoch, and not the saves after it.
        if self.resolve(&after.into())? < self.earliest()? {
            let detail = "part of the room's past has expired meanwhile";
            return Err(Setback::refused(ReasonCode::NotKept, detail));
        }
        let mut lines = String::new();
        let after = self.saves((after, through), readable, |act, edits| {
            let (epoch, author, message) =
                (Epoch::new(act.epoch), act.author.clone(), act.message.clone());
            Line::Save { epoch, author, time_micros: act.time, message, edits }.write_to(&mut lines)
        })?;
        Ok(lines_found(lines, (None, after)))
    }

    /// The first keys of a range that may differ between two epochs, and the part of the range that those are all of.
    fn changed(
        self,
        [one, other]: [Epoch; 2],
        (mut range, most): (KeyRange, usize),
        readable: &Prefixes,
    ) -> Result<(BTreeSet<Key>, KeyRange), Setback> {
        let (after, through, mut keys) = (one.min(other), one.max(other), BTreeSet::new());
        let erased = Prefixes::from_iter(self.index.erased_at(after));
        let is_known = |key: &str| readable.covers(key) && !erased.covers(key);
        let mut add = |found: &mut dyn Iterator<Item = Key>, range: &mut KeyRange| {
            keys.extend(found);
            while keys.len() > most {
                *range = range.clone().before(keys.pop_last().as_ref().map(Key::as_str));
            }
        };
        // The saves after a named version may be gone, and then any cell may differ.
        if !self.index.is_on || after < self.index.start {
            for epoch in [after, through] {
                let budget = Budget { cells: most, bytes: self.limits.log_bytes.saturating_mul(4) };
                let found = self.cells(epoch, range, &is_known, budget)?;
                range = found.range;
                add(&mut found.trails.into_keys(), &mut range);
            }
        } else {
            for source in self.sources(after.get(), through.get()) {
                let is_wanted =
                    |key: &str| *key >= *range.from && !range.ends_by(key) && is_known(key);
                let pieces = self.read(source, &is_wanted)?.pieces.into_iter();
                let between = pieces
                    .filter(|it| it.count_through(through.get()) > it.count_through(after.get()));
                add(&mut between.map(|piece| piece.key), &mut range);
            }
        }
        keys.retain(|key| !range.ends_by(key.as_str()));
        Ok((keys, range))
    }

    /// The cells that may differ between two epochs, as they are at each, from the start of a range on.
    fn both(
        self,
        epochs: [Epoch; 2],
        (range, most): (KeyRange, usize),
        readable: &Prefixes,
    ) -> Result<(BTreeSet<Key>, [Cells; 2]), Setback> {
        let (mut keys, range) = self.changed(epochs, (range, most), readable)?;
        let budget = Budget { cells: most, bytes: self.limits.log_bytes.saturating_mul(4) };
        let first = self.cells(epochs[0], range, &|key| keys.contains(key), budget)?;
        let second =
            self.cells(epochs[1], first.range.clone(), &|key| keys.contains(key), budget)?;
        keys.retain(|key| !second.range.ends_by(key.as_str()));
        Ok((keys, [first, second]))
    }

    fn differences(
        self,
        points: [&Point; 2],
        page: &PageQuery,
        readable: &Prefixes,
    ) -> Result<Differences, Setback> {
        let [from, to] = points.map(|point| self.resolve_for(point, &page.keys, readable));
        let mut found = Differences::default();
        (found.from, found.to) = (from?, to?);
        found.erased = self.erased(found.from.min(found.to), &page.keys, readable).into();
        let range = range_of(&page.keys, page.start.as_deref());
        let (keys, [from, to]) =
            self.both([found.from, found.to], (range, limit_of(page)), readable)?;
        found.next = next_of(&to.range, &page.keys, readable);
        let mut space = self.limits.frame_bytes / 2;
        for key in keys {
            if space < self.limits.frame_bytes / 16 * 7 {
                found.next = Some(key.to_string());
                break;
            }
            let mut told =
                compare(&key, from.get(&key)?, to.get(&key)?).map_err(Setback::damaged)?;
            told.iter_mut().for_each(|told| _ = fit(told, &mut space));
            found.changes.extend(told);
        }
        Ok(found)
    }

    fn restoration(
        self,
        keys: &Keys,
        to: &Point,
        readable: &Prefixes,
    ) -> Result<Restoration, Setback> {
        let epochs = [self.resolve_for(to, keys, readable)?, self.resolve(&Point::Now)?];
        let (mut cells, mut blobs, mut bytes) = (Vec::new(), BTreeSet::<Blob>::new(), 0);
        let (mut start, mut attached) = (Some(keys.prefix().to_owned()), BTreeSet::new());
        while let Some(first) = start {
            let (changed, [then, now]) =
                self.both(epochs, (range_of(keys, Some(&first)), 8 * MOST_CELLS), readable)?;
            start = next_of(&now.range, keys, readable);
            if start.as_ref() == Some(&first) {
                let detail =
                    "without history, the hub compares only so many cells; revert a longer prefix";
                return Err(Setback::refused(ReasonCode::TooLarge, detail));
            }
            for key in changed {
                let wanted = then.get(&key)?;
                let edits = edits_between(&key, now.get(&key)?.as_ref(), wanted.as_ref())
                    .map_err(Setback::damaged)?;
                let edits = serde_json::to_vec(&edits).ok().filter(|_| !edits.is_empty());
                let Some(edits) = edits else { continue };
                if let named @ [_, ..] = &Vec::from_iter(attachments::in_bytes(&edits))[..] {
                    blobs.extend(named);
                    attached.extend(then.stored(&key)?.iter().flat_map(attachments::attached_to));
                }
                bytes += edits.len();
                if bytes / 4 > self.limits.save_bytes {
                    let detail = format!(
                        "it takes a save of far over {} bytes; revert a longer prefix",
                        self.limits.save_bytes
                    );
                    return Err(Setback::refused(ReasonCode::TooLarge, detail));
                }
                cells.push((key, wanted));
            }
        }
        let mut held = Vec::new();
        for blob in blobs {
            held.extend(self.store.use_blob(&self.room, blob)?.then_some(blob));
        }
        Ok(Restoration { cells, epoch: epochs[0], blobs: held, attached, era: self.index.era })
    }
}
