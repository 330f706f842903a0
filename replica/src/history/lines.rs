//! The lines of an archive, each of which is one JSON object.

use serde::{Deserialize, Serialize};
use syncline_wire::native::{Blob, Reason, ReasonCode};
use syncline_wire::{Epoch, RoomName};

use crate::{Edit, Principal};

pub(super) const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Line {
    /// The first.
    SynclineArchive { version: u32, room: RoomName, epoch: Epoch, history: bool },
    /// Part of a blob. All of it comes before any line that names it.
    Blob { name: Blob, offset: u64, base64: String },
    /// The edits that make one cell.
    Cell(Vec<Edit>),
    Save {
        epoch: Epoch,
        author: Principal,
        time_micros: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        message: Option<String>,
        edits: Vec<Edit>,
    },
    /// Names the state that the lines before it lead to.
    Version { name: String, author: String, time_micros: u64 },
    /// The last. It counts those before it, so that a file which was cut short is noticed.
    End { lines: u64 },
}

impl Line {
    pub(super) fn write_to(&self, lines: &mut String) {
        lines.push_str(&serde_json::to_string(self).expect("it has only string keys"));
        lines.push('\n');
    }
}

pub(crate) fn read_lines(lines: &str) -> Result<Vec<Line>, Reason> {
    let bad =
        |error| Reason::new(ReasonCode::Invalid, format!("a line of the archive is bad: {error}"));
    lines.lines().map(|line| serde_json::from_str(line).map_err(bad)).collect()
}
