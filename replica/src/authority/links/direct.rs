//! A link with no frames, over which a driver asks for one thing at a time, as for an HTTP request.

use std::collections::VecDeque;

use syncline_wire::RoomName;
use syncline_wire::native::{
    Deferral, Envelope, Prefixes, Question, Reply, RoomFrame, Unavailable, Verdict,
};

use crate::authority::room::{Image, Proposal, Reading};

/// What such a link asks for.
#[derive(Clone, Debug)]
pub enum Request {
    /// It gets a [`Response::Reply`].
    Ask(Question),
    /// It gets a [`Response::Image`], and from then on follows the room.
    Read(RoomName, Reading),
    /// It gets a [`Response::Verdict`].
    Write(RoomName, Proposal),
}

/// What it gets, once that is on disk.
#[derive(Debug)]
pub enum Response {
    /// The answer to a question.
    Reply(Reply),
    /// What there is to read.
    Image(Box<Image>),
    /// What has become of a save.
    Verdict(Verdict),
    /// The save has not been decided.
    Deferred(Deferral),
    /// The room cannot be served, or no longer. What has become of a save is not known.
    Unavailable(Unavailable),
}

#[derive(Debug, Default)]
pub(crate) struct Direct {
    /// The room that it follows, and what it waits to read of that.
    pub(crate) room: Option<RoomName>,
    pub(crate) reading: Option<Reading>,
    pub(crate) readable: Prefixes,
    pub(crate) responses: VecDeque<Response>,
}

impl Direct {
    /// Takes what a native link would be sent.
    pub(crate) fn take(&mut self, envelope: &Envelope) {
        self.responses.extend(match envelope.clone() {
            Envelope::Reply { reply, .. } => Some(Response::Reply(*reply)),
            Envelope::Room { frame: RoomFrame::Outcomes(mut outcomes), .. } => {
                outcomes.pop().map(|it| Response::Verdict(it.verdict))
            }
            Envelope::Room { frame: RoomFrame::Deferred(deferral), .. } => {
                Some(Response::Deferred(deferral))
            }
            Envelope::Room { frame: RoomFrame::Unavailable(why), .. } => {
                (self.room, self.reading) = (None, None);
                Some(Response::Unavailable(why))
            }
            _ => None,
        });
    }
}
