//! Making an archive of a room, and a room of an archive, by asking a hub one question after another.

use std::collections::{BTreeSet, VecDeque};
use std::mem;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Deserialize;
use syncline_wire::native::{
    Blob, Finding, Inquiry, Keys, PageQuery, Point, Question, Reason, ReasonCode, Reply, Version,
};
use syncline_wire::{Epoch, IdempotencyKey, RoomName};

use super::lines::{Line, VERSION};

/// How much of a blob one line has, and how many bytes of other lines go to the hub at once.
const CHUNK_BYTES: usize = 96 << 10;

fn invalid(detail: impl Into<String>) -> Reason {
    Reason::new(ReasonCode::Invalid, detail)
}

fn about(room: &RoomName, inquiry: Inquiry) -> Question {
    Question::History { room: room.clone(), inquiry: Box::new(inquiry) }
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
    versions: VecDeque<Version>,
    lines: u64,
}

impl Exporter {
    /// For some cells as they were at a point.
    pub fn of_cells(room: RoomName, at: Point, keys: Keys) -> Self {
        let (has_history, page, blobs, seen, span, versions, lines) = Default::default();
        let next = Some(Inquiry::Overview(at));
        Self { room, keys, has_history, next, page, blobs, seen, span, versions, lines }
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
            _ => return Err(invalid("the hub's reply does not fit the question")),
        }
        if self.blobs.is_empty() {
            self.write_page(&mut lines);
        }
        self.lines += lines.matches('\n').count() as u64;
        if self.question().is_none() {
            self.write_versions(None, &mut lines, true);
            Line::End { lines: self.lines }.write_to(&mut lines);
        }
        Ok(lines)
    }

    fn take_finding(&mut self, finding: Finding, lines: &mut String) -> Result<(), Reason> {
        let mut page = PageQuery::of(self.keys.clone());
        page.limit = Some(usize::MAX);
        self.next = match (finding, &self.next) {
            (Finding::Overview(found), _) => {
                self.span = (
                    if self.has_history { found.whole_from.min(found.epoch) } else { found.epoch },
                    found.epoch,
                );
                let is_kept = |version: &Version| self.has_history && version.epoch >= self.span.0;
                self.versions = found.versions.into_iter().filter(is_kept).collect();
                let (room, history) = (self.room.clone(), self.has_history);
                Line::SynclineArchive { version: VERSION, room, epoch: found.epoch, history }
                    .write_to(lines);
                Some(Inquiry::ExportCells { at: self.span.0, page })
            }
            (Finding::Lines { lines, blobs, start, after }, Some(asked)) => {
                self.page = lines;
                self.blobs.extend(
                    blobs.into_iter().filter(|blob| self.seen.insert(*blob)).map(|blob| (blob, 0)),
                );
                let after =
                    if let Inquiry::ExportCells { .. } = asked { Some(self.span.0) } else { after };
                let saves = after
                    .filter(|after| *after < self.span.1)
                    .map(|after| Inquiry::ExportSaves { after, through: self.span.1 });
                page.start = start;
                if page.start.is_some() {
                    Some(Inquiry::ExportCells { at: self.span.0, page })
                } else {
                    saves
                }
            }
            _ => return Err(invalid("the hub's reply does not fit the question")),
        };
        Ok(())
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
                self.write_versions(Some(save.epoch), lines, false);
            }
            lines.push_str(line);
        }
    }

    fn write_versions(&mut self, before: Option<Epoch>, lines: &mut String, counts: bool) {
        while let Some(version) =
            self.versions.pop_front_if(|it| before.is_none_or(|epoch| it.epoch < epoch))
        {
            let Version { name, author, time_micros, .. } = version;
            Line::Version { name, author, time_micros }.write_to(lines);
            self.lines += u64::from(counts);
        }
    }
}

/// Takes the lines of an archive, and gives the questions that make a room of it. Ask each before the next, and stop at a refusal.
#[derive(Debug)]
pub struct Importer {
    room: RoomName,
    request_id: IdempotencyKey,
    /// `None` before the first line.
    has_history: Option<bool>,
    /// The bytes after the last whole line, and the lines that wait to be sent.
    rest: Vec<u8>,
    batch: String,
    batches: u64,
    /// How many lines there have been, with the blank ones and without.
    numbers: (u64, u64),
    has_ended: bool,
}

impl Importer {
    /// A line may have this many bytes.
    const LINE_BYTES: usize = 64 << 20;

    /// With the same id, it goes on from where an earlier attempt has ended.
    pub fn new(room: RoomName, request_id: IdempotencyKey) -> Self {
        let (has_history, rest, batch, batches, numbers, has_ended) = Default::default();
        Self { room, request_id, has_history, rest, batch, batches, numbers, has_ended }
    }

    /// Takes the next bytes, which may end anywhere.
    pub fn push(&mut self, bytes: &[u8]) -> Result<Vec<Question>, Reason> {
        let mut questions = Vec::new();
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.rest.extend_from_slice(part);
            if self.rest.len() > Self::LINE_BYTES {
                let detail = format!(
                    "line {} of the archive has over {} bytes",
                    self.numbers.0 + 1,
                    Self::LINE_BYTES
                );
                return Err(Reason::new(ReasonCode::TooLarge, detail));
            }
            if part.ends_with(b"\n") {
                self.numbers.0 += 1;
                let line = mem::take(&mut self.rest);
                let taken = self.take_line(&line, &mut questions);
                taken.map_err(|cause| {
                    invalid(format!("line {} of the archive: {cause}", self.numbers.0))
                })?;
            }
        }
        Ok(questions)
    }

    /// There are no more.
    pub fn finish(mut self) -> Result<Vec<Question>, Reason> {
        let questions = self.push(b"\n")?;
        if self.has_ended {
            Ok(questions)
        } else {
            Err(invalid("the archive is cut short: it lacks its last line"))
        }
    }

    fn take_line(
        &mut self,
        line: &[u8],
        questions: &mut Vec<Question>,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let text = str::from_utf8(line)?.trim_start_matches('\u{feff}').trim();
        if text.is_empty() {
            return Ok(());
        }
        let line = serde_json::from_str(text);
        match (line, self.has_history) {
            _ if self.has_ended => return Err("it comes after the last".into()),
            (Ok(Line::SynclineArchive { version: found @ (0 | 2..), .. }), None) => {
                return Err(format!("it has format version {found}, and this release reads {VERSION}; upgrade Syncline").into());
            }
            (Ok(Line::SynclineArchive { history, .. }), None) => {
                self.has_history = Some(history);
                questions.push(self.take_batch());
            }
            (_, None) => return Err("it does not begin a Syncline archive".into()),
            (Err(error), _) => return Err(error.into()),
            (Ok(Line::SynclineArchive { .. }), _) => {
                return Err("it begins a second archive".into());
            }
            (Ok(Line::Save { .. } | Line::Version { .. }), Some(false)) => {
                return Err("it is history, and the first line says that there is none".into());
            }
            (Ok(Line::Blob { name, offset, base64 }), _) => {
                let chunk = BASE64_STANDARD.decode(base64)?.into();
                // The hub remembers a blob only for a while, so nothing waits behind a long one.
                questions.extend((!self.batch.is_empty()).then(|| self.take_batch()));
                questions.push(Question::PutBlob {
                    room: self.room.clone(),
                    blob: name,
                    offset,
                    chunk,
                });
            }
            (Ok(Line::End { lines }), _) if lines != self.numbers.1 => {
                return Err(format!(
                    "it counts {lines} lines before it, and there are {}",
                    self.numbers.1
                )
                .into());
            }
            (Ok(Line::End { .. }), _) => {
                self.has_ended = true;
                questions.push(self.take_batch());
            }
            (Ok(_), _) => {
                if !self.batch.is_empty() && self.batch.len() + text.len() > CHUNK_BYTES {
                    questions.push(self.take_batch());
                }
                self.batch.extend([text, "\n"]);
            }
        }
        self.numbers.1 += 1;
        Ok(())
    }

    fn take_batch(&mut self) -> Question {
        let name = blake3::hash(format!("{}/{}", self.request_id, self.batches).as_bytes());
        let request_id = name.to_hex()[..32].parse().expect("it is short");
        let (is_first, has_history) = (self.batches == 0, self.has_history == Some(true));
        self.batches += 1;
        about(
            &self.room,
            Inquiry::Import {
                request_id,
                is_first,
                has_history,
                lines: mem::take(&mut self.batch),
            },
        )
    }
}
