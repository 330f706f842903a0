//! Encoding a frame that is made from a room's content, which needs nothing of the hub.

use std::sync::Arc;

use bytes::Bytes;
use syncline_wire::native::{Envelope, KindSet, RoomFrame, SaveId, SnapshotPage};
use syncline_wire::{RoomName, Session};

use super::plain::PlainUpdate;
use crate::LinkError;
use crate::authority::room::{LogExcerpt, Segment};
use crate::limits::save_size;

/// A link's next frame, still to be encoded. Any thread may [run](Self::run) it.
#[derive(Debug)]
#[must_use]
pub struct Encoding {
    pub(crate) session: Arc<Session>,
    pub(crate) kinds: KindSet,
    pub(crate) room: RoomName,
    /// The subscription that it is for.
    pub(crate) request: u64,
    pub(crate) content: Content,
}

#[derive(Debug)]
pub(crate) enum Content {
    /// If it is to be packed in runs, with the stretches that the link has submitted itself.
    Delta(Arc<Segment>, Option<Vec<(SaveId, u64)>>),
    /// A delta for a reader of part of the room.
    Cut(Box<RoomFrame>),
    Snapshot(Box<SnapshotPage>),
    Log(Box<LogExcerpt>),
    Plain(Box<PlainUpdate>),
}

/// A frame for [`Authority::encoded`](crate::Authority::encoded).
#[derive(Debug)]
#[must_use]
pub struct Encoded {
    pub(crate) room: RoomName,
    pub(crate) request: u64,
    pub(crate) is_delta: bool,
    pub(crate) frame: Result<Bytes, LinkError>,
}

impl Encoding {
    /// Whether it takes less time than handing it to another thread would.
    pub fn is_quick(&self) -> bool {
        const QUICK_BYTES: usize = 16 << 10;
        match &self.content {
            Content::Delta(segment, _) => segment.size() <= QUICK_BYTES,
            Content::Snapshot(page) => {
                let sizes = page.cells.iter().map(crate::cell::footprint);
                page.last && sizes.sum::<usize>() <= QUICK_BYTES
            }
            Content::Cut(frame) => {
                matches!(&**frame, RoomFrame::Excerpt(it) if it.delta.saves.iter().map(save_size).sum::<usize>() <= QUICK_BYTES)
            }
            Content::Log(_) | Content::Plain(_) => false,
        }
    }

    /// Encodes the frame.
    pub fn run(self) -> Encoded {
        let Self { session, kinds, room, request, content } = self;
        let is_delta = matches!(content, Content::Delta(..) | Content::Cut(_));
        let encode = |frame| Ok(session.encode(&Envelope::Room { room: room.clone(), frame })?);
        let frame = match content {
            Content::Delta(segment, own) => {
                segment.frame(room.clone(), &session, kinds, own.as_deref())
            }
            Content::Cut(frame) => encode(*frame),
            Content::Snapshot(mut page) => {
                page.cells.iter_mut().for_each(crate::cell::fold_for_travel);
                encode(RoomFrame::SnapshotPage(*page))
            }
            Content::Log(excerpt) => match excerpt.into_page(kinds) {
                Ok(page) => encode(RoomFrame::LogPage(page)),
                Err(error) => Err(LinkError::Unavailable(error.to_string())),
            },
            Content::Plain(update) => {
                update.into_frame().and_then(|frame| Ok(session.encode(&frame)?))
            }
        };
        Encoded { room, request, is_delta, frame }
    }
}
