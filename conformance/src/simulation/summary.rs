//! A frame as one line of a trace.

use std::fmt;

use syncline_wire::native::{Envelope, RoomFrame, Save};

/// `None` is a handshake.
pub(super) struct Summary<'a>(pub(super) &'a Option<Envelope>);

impl fmt::Display for Summary<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (room, frame) = match self.0 {
            None => return write!(out, "handshake"),
            Some(Envelope::Room { room, frame }) => (room, frame),
            Some(other) => return write!(out, "{other:?}"),
        };
        let ids = |saves: &[Save]| {
            saves.iter().map(|save| save.id.to_string()).collect::<Vec<_>>().join(" ")
        };
        match frame {
            RoomFrame::Subscribe(from) => {
                let rewind = if from.rewind { ", to rewind" } else { "" };
                write!(out, "{room} subscribe {} from {}{rewind}", from.request, from.cursor.epoch)
            }
            RoomFrame::Submit(submit) => write!(out, "{room} submit {}", ids(&submit.saves)),
            RoomFrame::Delta(delta) => {
                write!(out, "{room} delta to {}: {}", delta.cursor.epoch, ids(&delta.saves))
            }
            RoomFrame::SnapshotPage(page) => {
                let which = if page.last { "last page" } else { "page" };
                write!(
                    out,
                    "{room} {which} {} at {} for {}",
                    page.index, page.cursor.epoch, page.request
                )
            }
            RoomFrame::Outcomes(outcomes) => {
                write!(out, "{room} outcomes")?;
                outcomes
                    .iter()
                    .try_for_each(|outcome| write!(out, " {}: {:?}", outcome.save, outcome.verdict))
            }
            other => write!(out, "{room} {other:?}"),
        }
    }
}
