//! The ways in which one replica's operations reach another.

use anyhow::Result;
use serde_json::json;
use syncline_crdt::{CharOp, Crdt, Delta, Text, TextDelta};

#[derive(Clone, Copy, Debug)]
pub enum Carrier {
    Merge,
    /// An encoded delta, from a sender that has been through a snapshot.
    Delta,
    /// Per-character operations as JSON, last character first.
    CharOps,
}

impl Carrier {
    pub const ALL: [Self; 3] = [Self::Merge, Self::Delta, Self::CharOps];

    /// Brings `into` all that `from` has, and returns whether any of it was new.
    pub fn carry(self, from: &Text, into: &mut Text) -> Result<bool> {
        let before = into.version();
        let delta = match self {
            Self::Merge => return Ok(into.merge(from)?),
            Self::Delta => {
                let reloaded = Text::decode(from.peer(), &from.encode())?;
                TextDelta::decode(&reloaded.delta_since(&before).encode())?
            }
            Self::CharOps => {
                let sent = json!(from.char_ops_since(&before).collect::<Vec<_>>());
                let received: Vec<CharOp> = serde_json::from_value(sent)?;
                into.delta_from_char_ops(received.into_iter().rev())?
            }
        };
        into.apply(&delta)?;
        Ok(into.version() != before)
    }
}
