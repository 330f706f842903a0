//! Errors, with the codes of `errors.ts`.

use std::fmt::Display;

use serde::Serialize;
use syncline_replica::EditError;
use syncline_replica::engine::CallError;
use syncline_replica::store::StorageError;
use syncline_wire::NameError;
use syncline_wire::native::ReasonCode;
use wasm_bindgen::JsValue;

#[derive(Debug, Serialize)]
pub struct Fault {
    code: &'static str,
    message: String,
}

impl Fault {
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self { code, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new("invalid_argument", message)
    }
}

impl From<Fault> for JsValue {
    fn from(Fault { code, message }: Fault) -> Self {
        crate::js::new_error(code, &message)
    }
}

impl From<EditError> for Fault {
    fn from(error: EditError) -> Self {
        use EditError::*;
        let code = match error {
            Key(_) | Value(_) | IdleUndoManager | NoSuchSelection(_) => "invalid_argument",
            WrongKind { .. } => "wrong_kind",
            TooLarge { .. } | PresenceTooLarge { .. } => "too_large",
            QueueFull { .. } => "queue_full",
            NoSuchDraft(_) | NoSuchSave(_) | NoSuchCell(_) | NoSuchArchive(_) => "not_found",
            NeedsDraft { .. } | Gone(_) => "gone",
            Nested(_) => "transaction",
            Unreadable(_) => "storage",
            NotOpen(_) => "closed",
            _ => "bad_edit",
        };
        Self::new(code, error)
    }
}

impl From<CallError> for Fault {
    fn from(error: CallError) -> Self {
        use CallError::*;
        let code = match error {
            Edit(error) => return error.into(),
            Storage(_) => "storage",
            Room(_) => "room_unavailable",
            Unauthorized(_) => "unauthorized",
            Refused(ref reason) if reason.code == ReasonCode::TooLarge => "too_large",
            Refused(_) | BadReply => "refused",
            RequestId(_) => "invalid_argument",
            NoHub => "no_hub",
            Closed => "closed",
            _ => "internal",
        };
        Self::new(code, error)
    }
}

impl From<StorageError> for Fault {
    fn from(error: StorageError) -> Self {
        Self::new("storage", error)
    }
}

impl From<NameError> for Fault {
    fn from(error: NameError) -> Self {
        Self::invalid(format_args!("bad name: {error}"))
    }
}
