//! Making a room of an archive, by asking a hub one question after another.

use std::mem;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use syncline_wire::native::{Inquiry, Question, Reason, ReasonCode};
use syncline_wire::{Epoch, IdempotencyKey, RoomName};

use super::lines::{CHUNK_BYTES, Line, VERSION, about, at_line, invalid};
use crate::ids::key_of;

/// Takes the lines of an archive, and gives the questions that make a room of it. Ask each before the next, and stop at a refusal.
#[derive(Debug)]
pub struct Importer {
    room: RoomName,
    request_id: IdempotencyKey,
    /// `None` before the first line.
    has_history: Option<bool>,
    /// The last time that a line has given. Cells have none of their own, so each batch begins with it.
    time: Option<u64>,
    /// The bytes after the last whole line, and the lines that wait to be sent.
    rest: Vec<u8>,
    batch: String,
    batches: u64,
    /// The number of the last line in the batch.
    batched: u64,
    /// How many lines there have been, with the blank ones and without.
    numbers: (u64, u64),
    has_ended: bool,
}

impl Importer {
    /// A line may have this many bytes.
    const LINE_BYTES: usize = 64 << 20;

    /// With the same id, it goes on from where an earlier attempt has ended.
    pub fn new(room: RoomName, request_id: IdempotencyKey) -> Self {
        let (has_history, time, rest, batch, batches, batched, numbers, has_ended) =
            Default::default();
        Self {
            room,
            request_id,
            has_history,
            time,
            rest,
            batch,
            batches,
            batched,
            numbers,
            has_ended,
        }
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
                taken.map_err(|cause| at_line(self.numbers.0, invalid(cause.to_string())))?;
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
            (Ok(Line::SynclineArchive { history, time_micros, .. }), None) => {
                self.time = time_micros.filter(|_| history);
                self.has_history = Some(history);
                questions.push(self.take_batch());
            }
            (Ok(_), None) => return Err("it does not begin a Syncline archive".into()),
            (Err(error), None) => {
                return Err(format!("it does not begin a Syncline archive: {error}").into());
            }
            (Err(error), _) => return Err(error.into()),
            (Ok(Line::SynclineArchive { .. }), _) => {
                return Err("it begins a second archive".into());
            }
            (Ok(Line::Number(_)), _) => return Err("it has no place in an archive".into()),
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
            (Ok(line), _) => {
                if !self.batch.is_empty() && self.batch.len() + text.len() > CHUNK_BYTES {
                    questions.push(self.take_batch());
                }
                let is_first = self.batch.is_empty();
                if let (time_micros @ Some(_), true) = (self.time, is_first) {
                    let (version, room, epoch) = (VERSION, self.room.clone(), Epoch::ZERO);
                    Line::SynclineArchive { version, room, epoch, history: true, time_micros }
                        .write_to(&mut self.batch);
                }
                if let Line::Save { time_micros, .. } = line {
                    self.time = Some(time_micros);
                }
                if mem::replace(&mut self.batched, self.numbers.0) + 1 < self.numbers.0 || is_first
                {
                    Line::Number(self.numbers.0).write_to(&mut self.batch);
                }
                self.batch.extend([text, "\n"]);
            }
        }
        self.numbers.1 += 1;
        Ok(())
    }

    fn take_batch(&mut self) -> Question {
        let request_id = key_of(&format!("{}/{}", self.request_id, self.batches));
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
