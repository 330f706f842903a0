//! The lines of an archive, each of which is one JSON object.

use serde::{Deserialize, Serialize};
use syncline_wire::native::{Blob, Inquiry, Question, Reason, ReasonCode};
use syncline_wire::{Epoch, RoomName};

use crate::{Edit, Principal};

pub(super) const VERSION: u32 = 1;

/// How much of a blob one line has, and how many bytes of other lines go to the hub at once.
pub(super) const CHUNK_BYTES: usize = 96 << 10;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Line {
    /// The first.
    SynclineArchive {
        version: u32,
        room: RoomName,
        epoch: Epoch,
        history: bool,
        /// With history, when the room was as its cells are.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        time_micros: Option<u64>,
    },
    /// Part of a blob. All of it comes before any line that names it.
    Blob { name: Blob, offset: u64, base64: String },
    /// The edits that make one cell.
    Cell(#[serde(serialize_with = "Edit::serialize_compactly")] Vec<Edit>),
    Save {
        epoch: Epoch,
        author: Principal,
        time_micros: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        #[serde(serialize_with = "Edit::serialize_compactly")]
        edits: Vec<Edit>,
    },
    /// Names the state that the lines before it lead to.
    Version { name: String, author: String, time_micros: u64 },
    /// The last. It counts those before it, so that a file which was cut short is noticed.
    End { lines: u64 },
    /// Only in what a hub is sent: the number that the next line has in its archive.
    Number(u64),
}

impl Line {
    pub(super) fn write_to(&self, lines: &mut String) {
        lines.push_str(&serde_json::to_string(self).expect("it has only string keys"));
        lines.push('\n');
    }
}

pub(super) fn invalid(detail: impl Into<String>) -> Reason {
    Reason::new(ReasonCode::Invalid, detail)
}

pub(super) fn about(room: &RoomName, inquiry: Inquiry) -> Question {
    Question::History { room: room.clone(), inquiry: Box::new(inquiry) }
}

pub(crate) fn at_line(number: u64, reason: Reason) -> Reason {
    Reason::new(reason.code, format!("line {number} of the archive: {}", reason.detail))
}

/// The lines of a batch, each with its number in the archive.
pub(crate) fn read_lines(batch: &str) -> Result<Vec<(u64, Line)>, Reason> {
    let (mut lines, mut number) = (Vec::new(), 1);
    for line in batch.lines() {
        number = match serde_json::from_str(line) {
            Ok(Line::Number(next)) => next,
            Ok(line) => {
                lines.push((number, line));
                number.saturating_add(1)
            }
            Err(error) => return Err(at_line(number, invalid(error.to_string()))),
        };
    }
    Ok(lines)
}
