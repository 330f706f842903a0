//! Commands, for links that negotiated [`feature::COMMANDS`](crate::feature::COMMANDS).

use serde::{Deserialize, Serialize};

use super::{Id, Payload};

/// Asks a peer to do something. Only a terminal [`Receipt`](super::Receipt) ends it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandSubmit {
    /// Names it. Receipts for it have this as their `causation_id`.
    pub command_id: Id,
    /// What led to it, or its own id.
    pub causation_id: Id,
    /// Who asks.
    pub source: String,
    /// Who is asked.
    pub target: String,
    /// The application that defines `name` and the payload.
    pub namespace: String,
    /// What to do.
    pub name: String,
    /// The term of the authority that it is meant for.
    pub authority_generation: u64,
    /// Equal for commands that mean the same.
    pub idempotency_key: Id,
    /// How long the target may take, in milliseconds.
    pub deadline_ms: u64,
    /// How it gets on with other commands.
    pub policy: CommandPolicy,
    /// How to read the payload.
    pub payload_type: String,
    /// A hash of the payload.
    pub payload_hash: String,
    /// The arguments.
    pub payload: Payload,
    /// What the target must support.
    pub required_features: Vec<String>,
}

/// What a target does when commands overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandPolicy {
    /// What counts as a repeat.
    pub dedupe: Dedupe,
    /// Whether it displaces an unfinished command with the same idempotency key.
    pub supersede: bool,
    /// Whether it is cancelled when something displaces it.
    pub cancel_on_preempt: bool,
}

/// What makes a command a repeat, which the target does not run again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dedupe {
    /// Nothing does, so it is not safe to send twice.
    None,
    /// Its idempotency key.
    SameIdempotencyKey,
    /// Its id.
    SameCommandId,
}

/// Asks the target to give up a command that has not ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandCancel {
    /// The command.
    pub command_id: Id,
    /// Names this request.
    pub causation_id: Id,
    /// Who asks.
    pub source: String,
    /// The command's generation.
    pub authority_generation: u64,
    /// Why.
    pub reason: Option<String>,
}

/// A batch of progress reports.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandEvents {
    /// The reports.
    pub events: Vec<CommandEvent>,
}

/// A progress report. No kind of event ends a command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandEvent {
    /// Names it, so that a repeat changes nothing.
    pub event_id: Id,
    /// The command.
    pub command_id: Id,
    /// What happened.
    pub kind: CommandEventKind,
    /// The command's generation.
    pub generation: u64,
    /// For people.
    pub detail: Option<String>,
}

/// What a [`CommandEvent`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandEventKind {
    /// The target has seen it.
    Observed,
    /// The target will run it.
    Accepted,
    /// It is running.
    Started,
    /// It is still running.
    Progress,
    /// It is being cancelled.
    Cancelled,
    /// Another is displacing it.
    Superseded,
    /// Its deadline has passed.
    TimedOut,
}

/// Where every known command stands. It brings a peer up to date after a reconnect.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandProjection {
    /// The authority's current term.
    pub generation: u64,
    /// The commands.
    pub commands: Vec<CommandState>,
}

/// Where one command stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandState {
    /// The command.
    pub command_id: Id,
    /// How far it has got.
    pub status: CommandStatus,
    /// Whether a terminal receipt has ended it.
    pub terminal: bool,
    /// Its generation.
    pub generation: u64,
    /// That receipt's reason.
    pub reason: Option<String>,
    /// That receipt's id.
    pub terminal_receipt_id: Option<String>,
    /// The last event taken in.
    pub last_event_id: Option<String>,
}

/// How far a command has got. The unfinished ones come first, in the order that they are reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandStatus {
    /// Nothing has been heard of it.
    Submitted,
    /// The target has it.
    Accepted,
    /// The target is running it.
    Running,
    /// It has had its effect.
    Applied,
    /// It was refused.
    Rejected,
    /// It was given up on request.
    Cancelled,
    /// Another took its place.
    Superseded,
    /// It ran out of time.
    TimedOut,
}

impl CommandStatus {
    /// Whether this is the last word.
    pub fn is_terminal(self) -> bool {
        self >= Self::Applied
    }
}
