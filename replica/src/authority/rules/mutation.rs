//! What a mutator works on.

use std::ops::{Deref, DerefMut};

use syncline_wire::RoomName;
use web_time::SystemTime;

use super::Context;
use crate::{Principal, Transaction, Who};

/// A [`Transaction`] on the hub's own copy of a room. Nothing else is decided while it runs.
pub struct Mutation<'a> {
    transaction: Transaction<'a>,
    context: Context<'a>,
    is_skipped: bool,
}

impl<'a> Mutation<'a> {
    pub(crate) fn new(transaction: Transaction<'a>, context: Context<'a>) -> Self {
        Self { transaction, context, is_skipped: false }
    }

    /// The room.
    pub fn room(&self) -> &RoomName {
        self.context.room
    }

    /// The caller.
    pub fn principal(&self) -> &Principal {
        self.context.who.principal
    }

    /// The same, with its token's claims.
    pub fn who(&self) -> Who<'a> {
        self.context.who
    }

    /// The time on the hub's clock.
    pub fn now(&self) -> SystemTime {
        self.context.now
    }

    /// Writes nothing, whatever edits are made, and lets the call succeed with its result. Making
    /// no edit has the same effect.
    pub fn skip(&mut self) {
        self.is_skipped = true;
    }

    pub(crate) fn is_skipped(&self) -> bool {
        self.is_skipped
    }
}

impl<'a> Deref for Mutation<'a> {
    type Target = Transaction<'a>;

    fn deref(&self) -> &Transaction<'a> {
        &self.transaction
    }
}

impl DerefMut for Mutation<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.transaction
    }
}

impl std::fmt::Debug for Mutation<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Mutation").finish_non_exhaustive()
    }
}
