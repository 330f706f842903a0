//! The kinds of CRDT cell. Each module has all that is particular to one: its [`Kind`](super::kind::Kind),
//! and the methods by which an app edits it. An absent cell is created by its first edit.

mod counter;
mod document;
mod item;
mod register;
mod rich_text;
mod sequence;
mod set;
mod text;
mod tree;

pub(super) use self::counter::CounterKind;
pub use self::document::DocumentEditor;
pub(super) use self::document::DocumentKind;
pub(super) use self::register::RegisterKind;
pub use self::rich_text::RichTextEditor;
pub(super) use self::rich_text::RichTextKind;
pub use self::sequence::SequenceEditor;
pub(super) use self::sequence::SequenceKind;
pub(super) use self::set::SetKind;
pub use self::text::TextEditor;
pub(super) use self::text::TextKind;
pub(super) use self::tree::TreeKind;
