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
}

/// Why a delta was refused.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[non_exhaustive]
pub enum ApplyError {
    /// The delta names something as an item or a place of a sequence that is neither.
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
