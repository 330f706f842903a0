//! The engine's streams, in this crate's terms.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_util::stream::{BoxStream, Stream, StreamExt};
use syncline_replica::engine::Update;
use syncline_replica::{CellValue, Draft, Patch, Status, TextPatch};
use syncline_wire::{Key, RoomName};

pub(super) type SyncStream<T> = Box<dyn Stream<Item = T> + Send + Sync + Unpin>;

macro_rules! stream {
    ($(#[$doc:meta])* $name:ident($inner:ty): $item:ty) => {
        $(#[$doc])*
        pub struct $name(pub(super) $inner);

        // They only take items from queues of the engine's.
        impl std::panic::UnwindSafe for $name {}
        impl std::panic::RefUnwindSafe for $name {}

        impl $name {
            /// The next item, until it ends.
            pub async fn next(&mut self) -> Option<$item> {
                self.0.next().await
            }
        }

        impl Stream for $name {
            type Item = $item;

            fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<$item>> {
                self.0.poll_next_unpin(context)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    };
}

stream! {
    /// The status now, and then each different one, from [`Client::statuses`](super::Client::statuses).
    /// A slow consumer gets the latest. It ends when the client closes.
    Statuses(BoxStream<'static, Status>): Status
}

stream! {
    /// The saves that the hub hands back, with their rooms, from [`Client::returned`](super::Client::returned).
    /// It ends when the client closes.
    Returned(SyncStream<(RoomName, Draft)>): (RoomName, Draft)
}

stream! {
    /// A stream of [`Change`]s, from [`Room::watch`](super::Room::watch). It ends when the client closes, or the room is released.
    Watch(SyncStream<Change>): Change
}

pub(super) use stream;

/// One item of a [`Watch`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// A cell holds this. A text comes so at first, after a rollback, and after a lag.
    Set {
        /// The cell.
        key: Key,
        /// All of its content.
        value: CellValue,
    },
    /// A text was edited.
    Text {
        /// The cell.
        key: Key,
        /// What to do, in order, to the text as the watch last had it. They count Unicode scalars.
        patches: Vec<TextPatch>,
    },
    /// A cell is gone.
    Deleted {
        /// The cell.
        key: Key,
    },
    /// The consumer fell so far behind that steps are skipped. The changes that follow bring each
    /// cell up to date all the same.
    Lagged,
}

impl Change {
    /// For a watch that gets no patches but a text's.
    pub(super) fn of(update: Update) -> Self {
        match update {
            Update::Set { key, value, .. } => Self::Set { key, value },
            Update::Patched { key, patches, .. } => Self::Text {
                key,
                patches: patches.iter().filter_map(Patch::to_text_patch).collect(),
            },
            Update::Deleted { key, .. } => Self::Deleted { key },
            _ => Self::Lagged,
        }
    }
}
