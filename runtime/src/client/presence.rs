//! Who else is in a room.

use futures_util::stream::{self, BoxStream, StreamExt};
use serde::Serialize;
use syncline_replica::{EditError, TextCursor};
use syncline_wire::native::{Json, Presence};

use super::Room;
use crate::Error;

impl Room {
    /// Shows the room's other peers a small value, such as a name and a [cursor](Self::cursor). It is
    /// never stored, is sent again after a reconnect, and goes when this client's link does.
    pub fn set_presence(&self, state: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        self.show(Some(Json::new(state).map_err(EditError::from)?))
    }

    /// Shows them nothing.
    pub fn clear_presence(&self) -> Result<(), Error> {
        self.show(None)
    }

    fn show(&self, state: Option<Json>) -> Result<(), Error> {
        self.require_hub()?;
        Ok(self.shared().update(|replica| replica.set_presence(self.name(), state))?)
    }

    /// Streams the other peers that show a presence: as they are now, then after each change. A slow
    /// consumer gets the latest, and while there is no link there are none.
    pub fn presence(&self) -> BoxStream<'static, Vec<Presence>> {
        _ = self.shared().update(|replica| replica.watch_presence(self.name()));
        let next = |(room, seen): (Self, Option<u64>)| async move {
            let changed = room.shared().wait(|state| {
                match state.replica.room(room.name()).filter(|_| !state.is_closing) {
                    Some(now) if Some(now.presence_version()) == seen => None,
                    now => Some(
                        now.map(|now| (now.others().cloned().collect(), now.presence_version())),
                    ),
                }
            });
            let (others, version) = changed.await?;
            Some((others, (room, Some(version))))
        };
        stream::unfold((self.clone(), None), next).fuse().boxed()
    }

    /// A position in a text, in Unicode scalars, that follows edits and means the same on every replica.
    pub fn cursor(&self, key: &str, pos: usize) -> Option<TextCursor> {
        self.read(|room| room.cursor(key, pos))
    }

    /// Where such a cursor now is, unless the text there has not arrived yet.
    pub fn position(&self, key: &str, cursor: TextCursor) -> Option<usize> {
        self.read(|room| room.position(key, cursor))
    }
}
