//! Receipts and commands, whose messages mirror their structs field for field.

use super::{Convert, enumeration, malformed, missing, pb, required};
use crate::DecodeError;
use crate::plain::{
    CommandCancel, CommandEvent, CommandEventKind, CommandPolicy, CommandProjection, CommandState,
    CommandStatus, CommandSubmit, Dedupe, Id, Receipt, ReceiptOutcome,
};

enumeration!(ReceiptOutcome { Observed, Accepted, Applied, Rejected } else Err(missing("a receipt's outcome")));

enumeration!(Dedupe { None, SameIdempotencyKey, SameCommandId } else Err(missing("a command's policy")));

enumeration!(CommandEventKind {
    Observed, Accepted, Started, Progress, Cancelled, Superseded, TimedOut
} else Err(missing("an event's kind")));

enumeration!(CommandStatus {
    Submitted, Accepted, Running, Applied, Rejected, Cancelled, Superseded, TimedOut
} else Err(missing("a command's status")));

impl Convert for Id {
    type Pb = String;

    fn to_pb(&self) -> String {
        self.to_string()
    }

    fn from_pb(id: String) -> Result<Self, DecodeError> {
        id.try_into().map_err(malformed)
    }
}

/// Converts the fields before the semicolon, and copies those after it.
macro_rules! mirrored {
    ($name:ident { $($converted:ident),*; $($copied:ident),* }) => {
        impl Convert for $name {
            type Pb = pb::$name;

            fn to_pb(&self) -> pb::$name {
                pb::$name { $($converted: self.$converted.to_pb(),)* $($copied: self.$copied.clone(),)* }
            }

            fn from_pb(pb: pb::$name) -> Result<Self, DecodeError> {
                Ok(Self { $($converted: Convert::from_pb(pb.$converted)?,)* $($copied: pb.$copied,)* })
            }
        }
    };
}

mirrored!(Receipt { receipt_id, causation_id, outcome; observer, generation, reason, payload_hash });
mirrored!(CommandCancel { command_id, causation_id; source, authority_generation, reason });
mirrored!(CommandEvent { event_id, command_id, kind; generation, detail });
mirrored!(CommandProjection { commands; generation });
mirrored!(CommandState { command_id, status; terminal, generation, reason, terminal_receipt_id, last_event_id });

impl Convert for CommandSubmit {
    type Pb = pb::CommandSubmit;

    fn to_pb(&self) -> pb::CommandSubmit {
        let submit = self.clone();
        pb::CommandSubmit {
            command_id: submit.command_id.to_pb(),
            causation_id: submit.causation_id.to_pb(),
            source: submit.source,
            target: submit.target,
            namespace: submit.namespace,
            name: submit.name,
            authority_generation: submit.authority_generation,
            idempotency_key: submit.idempotency_key.to_pb(),
            deadline_ms: submit.deadline_ms,
            dedupe: submit.policy.dedupe.to_pb(),
            supersede: submit.policy.supersede,
            cancel_on_preempt: submit.policy.cancel_on_preempt,
            payload_type: submit.payload_type,
            payload_hash: submit.payload_hash,
            payload: Some(submit.payload.to_pb()),
            required_features: submit.required_features,
        }
    }

    fn from_pb(submit: pb::CommandSubmit) -> Result<Self, DecodeError> {
        Ok(Self {
            command_id: Id::from_pb(submit.command_id)?,
            causation_id: Id::from_pb(submit.causation_id)?,
            source: submit.source,
            target: submit.target,
            namespace: submit.namespace,
            name: submit.name,
            authority_generation: submit.authority_generation,
            idempotency_key: Id::from_pb(submit.idempotency_key)?,
            deadline_ms: submit.deadline_ms,
            policy: CommandPolicy {
                dedupe: Dedupe::from_pb(submit.dedupe)?,
                supersede: submit.supersede,
                cancel_on_preempt: submit.cancel_on_preempt,
            },
            payload_type: submit.payload_type,
            payload_hash: submit.payload_hash,
            payload: required(submit.payload, "a command's payload")?,
            required_features: submit.required_features,
        })
    }
}
