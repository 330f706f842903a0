//! Cells, as replicas and hubs both hold and edit them.

pub(crate) mod attachments;
pub mod binding;
mod confirmed;
mod edit;
mod held;
mod kind;
mod kinds;
mod live;
mod map;
mod overlay;
mod patch;
mod range;
pub(crate) mod run;
mod staging;
mod transaction;
mod value;
mod visible;

pub use self::confirmed::CellWrite;
pub(crate) use self::confirmed::{CellSource, Confirmed, Enough, fold_for_travel};
pub use self::edit::{Edit, EditError, Expect, SequenceEdit, TreeEdit};
pub(crate) use self::held::{Held, footprint};
pub(crate) use self::kind::{CrdtError, MAX_CLOCK_JUMP, Weight};
pub use self::kinds::{DocumentEditor, RichTextEditor, SequenceEditor, TextEditor};
pub(crate) use self::live::{Live, LiveDelta, LiveStep};
pub use self::map::CellMap;
pub(crate) use self::overlay::{Beneath, Overlay};
pub(crate) use self::patch::Patches;
pub use self::patch::{Origin, Patch};
pub use self::range::KeyRange;
pub(crate) use self::staging::{CellStep, Coverage, Generation, Staging, Step, Workspace};
pub(crate) use self::transaction::Lender;
pub use self::transaction::Transaction;
pub use self::value::{CellKind, CellValue, TreeNode};
pub(crate) use self::visible::Visible;
