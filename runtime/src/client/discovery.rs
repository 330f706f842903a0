//! Finding out which rooms there are.

use std::collections::{BTreeSet, VecDeque};

use futures_util::stream::{self, BoxStream, StreamExt};
use syncline_wire::RoomName;
use syncline_wire::native::{Question, Reply};
use tokio::sync::broadcast::{self, error::RecvError};

use super::Client;
use crate::Error;

/// One item of [`Client::watch_rooms`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RoomChange {
    /// There is such a room, and the client may read it.
    Added(RoomName),
    /// The client may no longer read it, or a restored hub lacks it.
    Removed(RoomName),
    /// The changes so far make up the hub's whole list.
    Listed,
}

struct Lister {
    client: Client,
    prefix: String,
    /// `None` means that the list must be read again.
    news: broadcast::Receiver<Option<RoomName>>,
    known: BTreeSet<RoomName>,
    unread: VecDeque<RoomChange>,
    is_stale: bool,
}

impl Client {
    /// The hub's rooms that this client may read and whose names start with `prefix`, sorted. A room
    /// exists once it has accepted a save. While the hub is unreachable, it keeps waiting.
    pub async fn rooms(&self, prefix: &str) -> Result<Vec<RoomName>, Error> {
        let mut all: Vec<RoomName> = Vec::new();
        loop {
            let after = all.last().cloned();
            let Reply::Rooms { rooms, more } =
                self.ask(Question::Rooms { prefix: prefix.into(), after: after.clone() }).await?
            else {
                return Err(Error::BadReply);
            };
            all.extend(rooms.into_iter().filter(|name| name.as_str().starts_with(prefix)));
            match (more, all.last() > after.as_ref()) {
                (false, _) => return Ok(all),
                (true, true) => {}
                (true, false) => return Err(Error::BadReply),
            }
        }
    }

    /// Streams those rooms, and then each change to the list, also across reconnects and pauses. It
    /// ends when the client closes, or at once if it has no hub.
    pub fn watch_rooms(&self, prefix: &str) -> BoxStream<'static, RoomChange> {
        let (news, (known, unread)) =
            (self.shared().lock().audience.room_news(), Default::default());
        let lister = Lister {
            client: self.clone(),
            prefix: prefix.into(),
            news,
            known,
            unread,
            is_stale: true,
        };
        stream::unfold(lister, |mut lister| async { Some((lister.next().await?, lister)) })
            .fuse()
            .boxed()
    }
}

impl Lister {
    async fn next(&mut self) -> Option<RoomChange> {
        while self.unread.is_empty() {
            if std::mem::take(&mut self.is_stale) {
                self.list().await?;
                continue;
            }
            match self.news.recv().await {
                Ok(Some(name))
                    if name.as_str().starts_with(&self.prefix)
                        && self.known.insert(name.clone()) =>
                {
                    return Some(RoomChange::Added(name));
                }
                Ok(Some(_)) => {}
                Ok(None) | Err(RecvError::Lagged(_)) => self.is_stale = true,
                Err(RecvError::Closed) => return None,
            }
        }
        self.unread.pop_front()
    }

    async fn list(&mut self) -> Option<()> {
        // The list covers all the news so far.
        self.news = self.news.resubscribe();
        let listed: BTreeSet<RoomName> = match self.client.rooms(&self.prefix).await {
            Ok(listed) => listed.into_iter().collect(),
            Err(Error::NoHub | Error::Closed) => return None,
            // The next link brings word to list again.
            Err(_) => return Some(()),
        };
        self.unread.extend(self.known.difference(&listed).cloned().map(RoomChange::Removed));
        self.unread.extend(listed.difference(&self.known).cloned().map(RoomChange::Added));
        self.unread.push_back(RoomChange::Listed);
        self.known = listed;
        Some(())
    }
}
