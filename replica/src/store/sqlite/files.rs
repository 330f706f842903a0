//! Folders and files that appear durably, and whole or not at all.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::store::StorageError;

pub(super) fn failed(path: &Path) -> impl Fn(io::Error) -> StorageError {
    move |error| StorageError::Failed(format!("{}: {error}", path.display()))
}

/// A new folder must be synced into its parent.
pub(super) fn create_folder(folder: &Path) -> io::Result<()> {
    let folder = std::path::absolute(folder)?;
    let missing = folder.ancestors().take_while(|path| !path.exists()).count();
    if missing == 0 && !folder.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    fs::create_dir_all(&folder)?;
    folder.ancestors().skip(1).take(missing).try_for_each(sync_folder)
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}

/// Has `write` make a file under another name, and then moves it to `path`. So a store that is
/// there but empty is a damaged one, never a half-made one.
pub(super) fn create(
    path: &Path,
    write: impl FnOnce(&Path) -> Result<(), StorageError>,
) -> Result<(), StorageError> {
    let unfinished = path.with_extension("new");
    File::create(&unfinished).map_err(failed(&unfinished))?;
    write(&unfinished).inspect_err(|_| _ = fs::remove_file(&unfinished))?;
    let publish = || {
        File::options().write(true).open(&unfinished)?.sync_all()?;
        fs::rename(&unfinished, path)?;
        std::path::absolute(path)?.parent().map_or(Ok(()), sync_folder)
    };
    publish().map_err(failed(path))
}

/// Copies a store's folder of blobs, if it has one, but for the unfinished ones. One that is
/// collected meanwhile is passed over.
pub(super) fn copy_blobs(from: &Path, to: &Path) -> io::Result<()> {
    let copy = || {
        if fs::metadata(from)?.is_file() {
            return fs::copy(from, to)
                .and_then(|_| File::options().write(true).open(to)?.sync_all());
        }
        fs::create_dir_all(to)?;
        for entry in fs::read_dir(from)? {
            let name = entry?.file_name();
            if Path::new(&name).extension().is_none() {
                copy_blobs(&from.join(&name), &to.join(&name))?;
            }
        }
        sync_folder(to)
    };
    copy()
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
