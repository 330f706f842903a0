//! x
mod backoff;
mod coordinator;

pub use backoff::Backoff;
pub use coordinator::{Action, Coordinator};
