//! What stops a folder, what stops one of its files, and what its user should hear of.

use std::path::PathBuf;
use std::{fmt, io};

use syncline_replica::EditError;
use syncline_wire::native::Reason;
use syncline_wire::{Key, NameError, RoomName};

use super::TrashId;
use crate::Error;

/// Why a folder is not being synced.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FolderError {
    /// It was synced before, and is not there now.
    #[error("{} is missing, so nothing was synced", .0.display())]
    Missing(PathBuf),
    /// It had files and has none. See [`FolderBuilder::allow_empty`](super::FolderBuilder::allow_empty).
    #[error("{} is empty, and may not be mounted, so nothing was synced", .0.display())]
    Empty(PathBuf),
    /// It is a file, or lies within the replica.
    #[error("{} must be a folder outside the replica", .0.display())]
    Unsuitable(PathBuf),
    /// It, its index or its trash cannot be read or written.
    #[error("cannot use {}: {cause}", path.display())]
    Io {
        /// Which.
        path: PathBuf,
        /// The answer of the system, or of SQLite.
        cause: io::Error,
    },
    /// Its room has been deleted since they were last synced. Its files are left as they are.
    #[error("the room has been deleted, so nothing was synced; to make a new room of the files, remove {}", .0.display())]
    RoomDeleted(PathBuf),
    /// Its replica has been replaced, or has gone back to another history of the room, and the hub is out of reach.
    #[error(
        "only the hub can say whether the room has been deleted since the last sync, so nothing is synced without it"
    )]
    NeedsHub,
    /// Its index cannot be understood.
    #[error(
        "{} is damaged ({cause}); remove it, and the folder joins the room anew without deleting or overwriting a file",
        path.display()
    )]
    DamagedIndex {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// Its record of the [withheld](Notice::Withheld) paths cannot be understood.
    #[error(
        "{} is damaged ({cause}); add the paths that must stay on this machine to a .gitignore, and then remove it",
        path.display()
    )]
    DamagedWithheld {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: io::Error,
    },
    /// Its index is from a later release.
    #[error("{} has format version {version}, which this release cannot read", path.display())]
    Newer {
        /// The index.
        path: PathBuf,
        /// Its version.
        version: u64,
    },
    /// A path to [release](super::FolderBuilder::release) is not withheld.
    #[error(
        "{0:?} is not withheld; each run names the paths that are, and a folder is released whole"
    )]
    NotWithheld(Key),
    /// The replica has no trash for it.
    #[error("this replica has never synced {} with room {room:?}", path.display())]
    NeverSynced {
        /// The folder.
        path: PathBuf,
        /// The room.
        room: RoomName,
    },
    /// The trash has no such item.
    #[error("the trash has no item {0}")]
    NotInTrash(TrashId),
    /// The room cannot go on.
    #[error(transparent)]
    Room(#[from] Error),
}

/// Why one file is not being synced. It is tried again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FileError {
    /// The system refused.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// Its key has `.`, `..` or a NUL.
    #[error("it is not a path within the folder")]
    Outside,
    /// Its key means something else on Windows.
    #[error("Windows does not allow its name")]
    NotOnWindows,
    /// It is in `.syncline/executable`.
    #[error("its path is reserved")]
    Reserved,
    /// Its name cannot be a key.
    #[error("its name is not UTF-8")]
    NotUtf8,
    /// Its path cannot be a key.
    #[error(transparent)]
    Name(#[from] NameError),
    /// A symlink, a device or the like is in its way.
    #[error("{0:?} is neither a file nor a folder, and symlinks are not followed")]
    Special(String),
    /// Something that must stay where it is is in its way.
    #[error("{0:?} is in its way")]
    Blocked(String),
    /// It is new, and the room has a list that may ignore it, which could not be brought here.
    #[error("it waits for the room's {0:?}, which may ignore it")]
    AwaitsList(Key),
    /// The room has a value or another CRDT under its key.
    #[error("its cell is neither a text nor a blob")]
    OtherKind,
    /// It changed while it was being read.
    #[error("it keeps changing")]
    Busy,
    /// The hub has no space for it.
    #[error("the hub did not take it: {0}")]
    Refused(Reason),
    /// Its save or its blob failed.
    #[error(transparent)]
    Room(#[from] Error),
}

impl From<EditError> for FileError {
    fn from(error: EditError) -> Self {
        Self::Room(error.into())
    }
}

impl FolderError {
    pub(super) fn at(path: impl Into<PathBuf>, cause: io::Error) -> Self {
        Self::Io { path: path.into(), cause }
    }
}

/// Something for a folder's user to know.
#[derive(Debug)]
#[non_exhaustive]
pub enum Notice {
    /// A version has been given another name, since it could not be merged or had no place.
    Conflict {
        /// The name that it had.
        key: Key,
        /// The name that it has.
        copy: Key,
    },
    /// An edit has followed a file to another name, though only their likeness says that it was renamed.
    GuessedRename {
        /// The file that was edited, and is gone.
        from: Key,
        /// The file that has the edit.
        to: Key,
    },
    /// The hub would not take a change. It is kept on this side.
    Refused {
        /// The file.
        key: Key,
        /// Why.
        reason: Reason,
    },
    /// A file is passed over for now. It is said once.
    Skipped {
        /// The file, or a folder that cannot be listed.
        path: String,
        /// Why.
        cause: FileError,
    },
    /// Another folder's change would have ended the ignoring of a path, so it stays on this machine.
    Withheld(Key),
    /// Some changes will be seen only by the next rescan.
    Unwatched(io::Error),
    /// A disk is failing or full, or the hub is needed. The folder keeps trying.
    Stalled(FolderError),
}

impl fmt::Display for Notice {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict { key, copy } => {
                write!(formatter, "{key:?} is in conflict, so one version is now {copy:?}")
            }
            Self::GuessedRename { from, to } => {
                write!(formatter, "{from:?} seems to have become {to:?}, so its edit goes there")
            }
            Self::Refused { key, reason } => {
                write!(formatter, "the hub did not take {key:?}: {reason}")
            }
            Self::Skipped { path, cause } => write!(formatter, "skipping {path:?}: {cause}"),
            Self::Withheld(key) => {
                write!(
                    formatter,
                    "the rule that ignored {key:?} is gone; it stays on this machine until it is released"
                )
            }
            Self::Unwatched(cause) => {
                write!(
                    formatter,
                    "some changes will wait for a rescan, as they cannot be watched: {cause}"
                )
            }
            Self::Stalled(cause) => write!(formatter, "{cause}; trying again"),
        }
    }
}
