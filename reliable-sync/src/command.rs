//! Commands: asking a peer to do something, and learning for certain whether it did.

mod caller;
mod executor;
mod plane;

pub use self::caller::{Call, CallError, Caller};
pub use self::executor::{Executor, Order};
pub use self::plane::CommandPlane;
