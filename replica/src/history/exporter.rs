//! Making an archive of a room, by asking a hub one question after another.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use syncline_wire::native::{
    Blob, Finding, Inquiry, Keys, Overview, PageQuery, Point, Question, Reason, ReasonCode, Reply,
    Version,
};
use syncline_wire::{Epoch, RoomName};

use super::lines::{CHUNK_BYTES, Line, VERSION, about, invalid};

const MISFIT: &str = "the hub's reply does not fit the question";

fn not_kept(detail: String) -> Reason {
    Reason::new(ReasonCode::NotKept, detail)
}

fn cells_at(at: Epoch, keys: Keys) -> Inquiry {
    let mut page = PageQuery::of(keys);
    page.limit = Some(usize::MAX);
    Inquiry::ExportCells { at, page }
}

/// Gives the lines of an archive. Ask each [`question`](Self::question), and give it the reply, be that a refusal.
#[derive(Debug)]
pub struct Exporter {
    room: RoomName,
    keys: Keys,
    has_history: bool,
    /// What to ask once the blobs of the last page are written, and that page.
    next: Option<Inquiry>,
    page: String,
    blobs: VecDeque<(Blob, u64)>,
    seen: BTreeSet<Blob>,
    /// The epochs of its cells and of its last save.
    span: (Epoch, Epoch),
    /// The erasures within that, and of how many the cells have been written.
    erased: Vec<(Epoch, String)>,
    resumed: usize,
    versions: VecDeque<Version>,
    lines: u64,
}

impl Exporter {
    /// For some cells as they were at a point.
    pub fn of_cells(room: RoomName, at: Point, keys: Keys) -> Self {
        let (has_history, page, blobs, seen, span, erased, resumed, versions, lines) =
            Default::default();
        let next = Some(Inquiry::Overview(at));
        Self {
            room,
            keys,
            has_history,
            next,
            page,
            blobs,
            seen,
            span,
            erased,
            resumed,
            versions,
            lines,
        }
    }

    /// For a room as it is, with or without the saves that have led there.
    pub fn of_room(room: RoomName, has_history: bool) -> Self {
        Self { has_history, ..Self::of_cells(room, Point::Now, Keys::default()) }
    }

    /// `None` once the archive is whole.
    pub fn question(&self) -> Option<Question> {
        let get = |&(blob, offset): &(Blob, u64)| Question::GetBlob {
            room: self.room.clone(),
            blob,
            offset,
            length: CHUNK_BYTES as u32,
        };
        self.blobs.front().map(get).or_else(|| Some(about(&self.room, self.next.clone()?)))
    }

    /// Returns the next lines.
    pub fn take(&mut self, reply: Reply) -> Result<String, Reason> {
        let mut lines = String::new();
        match (reply, self.blobs.pop_front()) {
            (Reply::Chunk { chunk }, Some((name, offset)))
                if !chunk.is_empty() || name.size == 0 =>
            {
                Line::Blob { name, offset, base64: BASE64_STANDARD.encode(&chunk) }
                    .write_to(&mut lines);
                let end = offset + chunk.len() as u64;
                (end < name.size).then(|| self.blobs.push_front((name, end)));
            }
            // Any text may look like the name of one.
            (Reply::Refused(reason), Some((_, 0))) if reason.code == ReasonCode::MissingBlob => {}
            (Reply::Refused(reason), _) => return Err(reason),
            (Reply::Found(finding), None) => self.take_finding(*finding, &mut lines)?,
            _ => return Err(invalid(MISFIT)),
        }
        if self.blobs.is_empty() {
            self.write_page(&mut lines);
        }
        let is_whole = self.question().is_none();
        if is_whole {
            self.write_versions(None, &mut lines);
        }
        self.lines += lines.matches('\n').count() as u64;
        if is_whole {
            Line::End { lines: self.lines }.write_to(&mut lines);
        }
        Ok(lines)
    }

    fn take_finding(&mut self, finding: Finding, lines: &mut String) -> Result<(), Reason> {
        self.next = match (finding, self.next.take()) {
            (Finding::Overview(found), _) if self.lines == 0 => Some(self.begin(found, lines)?),
            // Its pages do not say what they lack.
            (Finding::Overview(found), _) if self.erased_in(&found) != self.erased => {
                return Err(not_kept("part of the room's past has been erased meanwhile".into()));
            }
            (Finding::Overview(_), _) => None,
            (Finding::Lines { lines: page, blobs, start, after }, Some(asked)) => {
                self.page = page;
                self.blobs.extend(
                    blobs.into_iter().filter(|blob| self.seen.insert(*blob)).map(|blob| (blob, 0)),
                );
                Some(match asked {
                    Inquiry::ExportCells { at, mut page } => {
                        self.write_versions(Some(at), lines);
                        page.start = start;
                        match page.start {
                            Some(_) => Inquiry::ExportCells { at, page },
                            None => self.go_on_from(at),
                        }
                    }
                    Inquiry::ExportSaves { through, .. } => match after {
                        Some(after) if after < through => Inquiry::ExportSaves { after, through },
                        _ => self.go_on_from(through),
                    },
                    _ => return Err(invalid(MISFIT)),
                })
            }
            _ => return Err(invalid(MISFIT)),
        };
        Ok(())
    }

    fn begin(&mut self, found: Overview, lines: &mut String) -> Result<Inquiry, Reason> {
        let Overview { epoch, earliest, earliest_micros, .. } = found;
        let history = self.has_history;
        self.span = (if history { earliest.min(epoch) } else { epoch }, epoch);
        self.erased = self.erased_in(&found);
        if let (Some((until, prefix)), false) = (self.erased.last(), history) {
            let detail =
                format!("the past of {prefix:?} has been erased; the earliest is epoch {until}");
            return Err(not_kept(detail));
        }
        let is_kept = |version: &Version| history && version.epoch >= self.span.0;
        self.versions = found.versions.into_iter().filter(is_kept).collect();
        let (room, time_micros) = (self.room.clone(), earliest_micros.filter(|_| history));
        Line::SynclineArchive { version: VERSION, room, epoch, history, time_micros }
            .write_to(lines);
        Ok(cells_at(self.span.0, self.keys.clone()))
    }

    /// The erasures that hide some of its cells at its start.
    fn erased_in(&self, found: &Overview) -> Vec<(Epoch, String)> {
        let hides = |(until, prefix): &&(Epoch, String)| {
            *until > self.span.0
                && (self.keys.covers(prefix) || self.keys.prefix().starts_with(prefix))
        };
        found.erased.iter().filter(hides).cloned().collect()
    }

    /// What to ask once all through an epoch is written. The cells of an erased prefix come in where they are known again.
    fn go_on_from(&mut self, reached: Epoch) -> Inquiry {
        match self.erased.get(self.resumed) {
            Some((until, prefix)) if *until <= reached => {
                self.resumed += 1;
                cells_at(reached, prefix.as_str().into())
            }
            Some(&(through, _)) => Inquiry::ExportSaves { after: reached, through },
            None if reached < self.span.1 => {
                Inquiry::ExportSaves { after: reached, through: self.span.1 }
            }
            // A hub tells of every erasure since a point for as long as it has that point.
            None => Inquiry::Overview(self.span.1.into()),
        }
    }

    /// Each version goes before the first save after it.
    fn write_page(&mut self, lines: &mut String) {
        #[derive(Deserialize)]
        struct Outline {
            save: Place,
        }
        #[derive(Deserialize)]
        struct Place {
            epoch: Epoch,
        }
        for line in mem::take(&mut self.page).split_inclusive('\n') {
            if let Some(Ok(Outline { save })) =
                (!self.versions.is_empty()).then(|| serde_json::from_str(line))
            {
                self.write_versions(Some(save.epoch), lines);
            }
            lines.push_str(line);
        }
    }

    fn write_versions(&mut self, before: Option<Epoch>, lines: &mut String) {
        while let Some(version) =
            self.versions.pop_front_if(|it| before.is_none_or(|epoch| it.epoch < epoch))
        {
            let Version { name, author, time_micros, .. } = version;
            Line::Version { name, author, time_micros }.write_to(lines);
        }
    }
}
