//! Errors, with the codes of `errors.ts`.

use std::fmt::Display;

use serde::Serialize;
use syncline_replica::engine::CallError;
use syncline_replica::store::StorageError;
use syncline_replica::{EditError, binding};
use syncline_wire::NameError;
use syncline_wire::native::ReasonCode;
use wasm_bindgen::JsValue;

#[derive(Debug, Serialize)]
pub struct Fault(binding::Fault);

impl Fault {
    pub fn new(code: &'static str, message: impl Display) -> Self {
        Self(binding::Fault::new(code, message))
    }

    pub fn invalid(message: impl Display) -> Self {
        Self(binding::Fault::invalid(message))
    }
}

impl From<Fault> for JsValue {
    fn from(Fault(fault): Fault) -> Self {
        crate::js::new_error(fault.code, &fault.message)
    }
}

impl From<binding::Fault> for Fault {
    fn from(fault: binding::Fault) -> Self {
        Self(fault)
    }
}

impl From<EditError> for Fault {
    fn from(error: EditError) -> Self {
        Self(error.into())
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
            Refused(ref reason) if reason.code == ReasonCode::NotKept => "not_kept",
            Refused(ref reason) if reason.code == ReasonCode::WrongKind => "wrong_kind",
            Refused(_) | BadReply => "refused",
            RequestId(_) => "invalid_argument",
            NoHub => "no_hub",
            Offline(_) => "offline",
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
        Self(error.into())
    }
}
