//! Work of several steps. Each is an async function that waits only on the state and on effects, so it runs
//! on any executor, and may be dropped at any of its steps.

pub(super) mod admissions;
mod ask;
pub(super) mod blobs;
pub(super) mod collector;
pub(super) mod discovery;
pub(super) mod history;
pub(super) mod opening;

pub use self::admissions::AdmissionList;
pub use self::discovery::RoomChange;
