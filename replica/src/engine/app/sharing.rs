//! Sharing one replica among several engines, as the tabs of a browser do.
//!
//! A driver carries the news from the host to each guest, in order and only once the saves in them are stored. It
//! carries one batch of a guest's work at a time the other way, and stores what was taken in the same commit.

use std::sync::Arc;

use syncline_wire::{Epoch, RoomName};
use web_time::SystemTime;

use super::engine::Engine;
use super::holding;
use super::room::Room;
use crate::Ticket;
use crate::client::room::content::Content;
use crate::client::{Taken, Work};
use crate::engine::error::CallError;

/// How much work is in one batch, at most.
const BATCH: usize = 1024;

#[doc(hidden)]
impl Engine {
    /// Opens a room as a guest, from its host's [snapshot](Room::snapshot).
    pub fn room_as_guest(&self, name: RoomName, snapshot: &[u8]) -> Result<Room, CallError> {
        self.0.input(|state| state.replica.open_as_guest(&name, snapshot))?;
        Ok(Room::new(Arc::clone(&self.0), name))
    }
}

/// As a host.
#[doc(hidden)]
impl Room {
    /// All that it shows. Take the news first, since those that follow go on from here.
    pub fn snapshot(&self) -> Result<Vec<u8>, CallError> {
        self.with_content(|content| content.snapshot().encode())
    }

    /// What has changed since the last time.
    pub fn take_news(&self) -> Result<Option<Vec<u8>>, CallError> {
        self.with_content(|content| content.take_news().map(|news| news.encode()))
    }

    /// The ticket that the next save gets. News may go once the saves before it are stored.
    pub fn next_ticket(&self) -> Result<Ticket, CallError> {
        self.with_content(|content| content.next_ticket)
    }

    /// Takes a guest's [batch](Self::batch). Tell the guest with the next news.
    pub fn take_works(&self, works: &[Work], wall: SystemTime) -> Result<Vec<Taken>, CallError> {
        let state = &mut *holding::lock_to_edit(&self.handle, &self.name, wall)?;
        let taken = state.replica.take_works(&self.name, works)?;
        state.publish();
        Ok(taken)
    }
}

/// As a guest.
#[doc(hidden)]
impl Room {
    /// The oldest work that the host has not taken.
    pub fn batch(&self) -> Result<Vec<Work>, CallError> {
        self.with_content(|content| {
            content.guest.iter().flat_map(|guest| guest.batch(BATCH)).collect()
        })
    }

    /// Takes the host's news or a snapshot, and what the host has taken by then.
    pub fn follow_host(&self, news: Option<&[u8]>, taken: &[Taken]) -> Result<(), CallError> {
        Ok(self.handle.input(|state| state.replica.follow_host(&self.name, news, taken))?)
    }

    /// The hub has accepted one of the host's saves.
    pub fn accepted_at_host(&self, ticket: Ticket, epoch: Epoch) -> Result<(), CallError> {
        self.with_content(|content| content.accepted_at_host(ticket, epoch))
    }

    /// The host has a new draft, perhaps because of another.
    pub fn returned_at_host(&self, ticket: Ticket, is_dependent: bool) -> Result<(), CallError> {
        self.with_content(|content| content.returned_at_host(ticket, is_dependent))
    }

    /// What to name in [`Terms::after`](crate::Terms::after) for a save of the host's.
    pub fn name_at_host(&self, ticket: Ticket) -> Result<Ticket, CallError> {
        self.with_content(|content| content.name_at_host(ticket))
    }

    fn with_content<T>(&self, work: impl FnOnce(&mut Content) -> T) -> Result<T, CallError> {
        Ok(work(&mut self.handle.lock().replica.rooms.get_mut(&self.name)?.content))
    }
}
