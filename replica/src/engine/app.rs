//! The side that an app sees.

mod adoption;
mod engine;
mod holding;
mod query;
mod room;
mod save;
mod sharing;
mod undo;
mod updates;
mod view;

pub use self::adoption::{Adopted, Adoption};
pub use self::engine::Engine;
pub use self::holding::OpenEdit;
pub use self::query::LiveQuery;
pub use self::room::Room;
pub use self::save::Save;
pub use self::undo::UndoManager;
pub use self::updates::Updates;
pub use self::view::{Cells, View};
