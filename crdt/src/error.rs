//! One error type per kind of call. A call that fails has changed nothing.

use thiserror::Error;

use crate::PeerId;

/// Why a local edit was refused.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum EditError {
    /// The edit reaches past the end of the text.
    #[error("cannot edit {count} characters at position {pos} of a text of {len} characters")]
    OutOfRange {
        /// Where the edit starts.
        pos: usize,
        /// How many characters it deletes.
        count: usize,
        /// The length of the text.
        len: usize,
    },
    /// The offset falls inside a character.
    #[error("offset {offset} is inside a character")]
    NotABoundary {
        /// The offset, in the unit that it was given in.
        offset: usize,
    },
    /// The logical clock has too few ticks left.
    #[error("the logical clock is exhausted; copy the value into a new CRDT")]
    ClockExhausted,
    /// A sequence has no such index.
    #[error("there is no index {index} in a list of {len} items")]
    NoSuchIndex {
        /// The index asked for.
        index: usize,
        /// The number of items.
        len: usize,
    },
    /// A sequence has no item with this id.
    #[error("the list has no item {0}; it may have been removed")]
    NoSuchItem(crate::ItemId),
    /// A tree lacks the node, or it is of the wrong kind or in the wrong place.
    #[error("the tree has no node of that kind there")]
    NoSuchNode,
    /// The value would outgrow its type's limit.
    #[error("the value would outgrow its size limit; continue in a new CRDT")]
    TooLarge,
    /// A value would nest too deeply.
    #[error("the value would nest more than {limit} levels deep")]
    TooDeep {
        /// The most levels.
        limit: usize,
    },
    /// A value, a mark's name or a Quill delta cannot be used. The text says why.
    #[error("{0}")]
    BadValue(Box<str>),
    /// A path does not lead to a node of a document that takes the edit.
    #[error("the path {path:?} {problem}")]
    BadPath {
        /// The path.
        path: Box<str>,
        /// What is wrong with it.
        problem: PathProblem,
    },
}

/// Why a path of a [`Document`](crate::Document) cannot be edited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum PathProblem {
    /// It breaks the syntax.
    #[error("is not a JSON Pointer such as `/todo/0`, with or without a node's id in front")]
    Syntax,
    /// There is nothing there.
    #[error("leads to nothing")]
    Missing,
    /// It goes past the end of a list, or into a list by a name.
    #[error("has no index of its list, which has {0} items")]
    Index(u32),
    /// It leads to or through a node of this kind, which does not take the edit.
    #[error("meets a {0}, which does not take this edit")]
    Kind(crate::NodeKind),
    /// The root is always a map, and cannot move or go.
    #[error("is the root, which stays a map")]
    Root,
    /// A node cannot move into itself.
    #[error("is inside the node that is to move there")]
    Cycle,
}

/// Why a delta was refused.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum ApplyError {
    /// The delta names something as an item, a node or a place that is no such thing.
    #[error("the delta names item {counter} of peer {peer}, which was never inserted")]
    UnknownItem {
        /// Its supposed author.
        peer: PeerId,
        /// Its counter.
        counter: u64,
    },
    /// The delta builds on an operation that has not arrived. It may succeed later.
    #[error("the delta builds on operation {counter} of peer {peer}; apply that one first")]
    MissingBase {
        /// The author of the missing operation.
        peer: PeerId,
        /// The counter of the missing operation.
        counter: u64,
    },
    /// The delta continues its author's history from before the latest known operation.
    #[error(
        "peer {peer} has two histories after operation {counter}; give each replica its own id"
    )]
    Forked {
        /// The author with two histories.
        peer: PeerId,
        /// The last operation that they can have in common.
        counter: u64,
    },
    /// The delta names a character that its supposed author never inserted.
    #[error("the delta names character {counter} of peer {peer}, which was never inserted")]
    UnknownCharacter {
        /// The supposed author of the character.
        peer: PeerId,
        /// The supposed counter of the character.
        counter: u64,
    },
    /// The delta inserts a character without its text and does not delete it.
    #[error("character {counter} of peer {peer} has no text, yet the delta leaves it visible")]
    MissingText {
        /// The author of the character.
        peer: PeerId,
        /// The counter of the character.
        counter: u64,
    },
    /// The sender has collected tombstones that this replica still needs to hear of.
    #[error("operations of peer {peer} up to {counter} were collected; start from a snapshot")]
    Collected {
        /// An author of collected operations.
        peer: PeerId,
        /// The counter of the latest of them.
        counter: u64,
    },
    /// A per-character operation contradicts another, or comes after later ones of its author.
    #[error("operation {counter} of peer {peer} does not fit its author's history")]
    Inconsistent {
        /// The author of the operation.
        peer: PeerId,
        /// The counter of the operation.
        counter: u64,
    },
    /// One author deletes a character twice in the delta, which no replica does.
    #[error("peer {peer} deletes the same character twice in one delta")]
    RepeatedDeletion {
        /// The author of the deletions.
        peer: PeerId,
    },
    /// The value would outgrow its type's limit.
    #[error("the delta would make the value outgrow its size limit")]
    TooLarge,
}

/// Why bytes are not a delta or a snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// A later release wrote the bytes.
    #[error("{format} version {found} is newer than version {supported}; upgrade to read it")]
    NewerVersion {
        /// The name of the format, such as `text snapshot`.
        format: &'static str,
        /// The version of the bytes.
        found: u8,
        /// The newest version that this release reads.
        supported: u8,
    },
    /// The bytes changed after they were written.
    #[error("the snapshot does not match its checksum; restore it from another copy")]
    Checksum,
    /// The bytes do not follow the format.
    #[error("bad CRDT data: {0}")]
    BadData(&'static str),
}
