//! Keeping what was ignored on this machine when sync takes away the rule that ignored it.

use syncline_wire::Key;

use super::cells::Cells;
use super::disk::{Disk, Node};
use super::ignored::Ignored;
use super::sides::Sides;
use super::survey::Walk;
use super::{FileError, names};

/// Withholds all that is ignored in a folder, whose list is about to change or which is about to become
/// `renamed`. Commit before either happens.
pub(super) fn withhold<D: Disk, C: Cells>(
    sides: &mut Sides<D, C>,
    folder: &str,
    renamed: &str,
) -> Result<(), FileError> {
    let mut walk = Walk::default();
    walk.add(sides, folder);
    if walk.has_gaps {
        return Err(FileError::Blocked(folder.into()));
    }
    // What is merely not held has no rule to lose.
    walk.ignored.retain(|path| !sides.ignored.is_unheld(path, true));
    for path in walk.ignored {
        let moved = names::join(renamed, path[folder.len()..].trim_start_matches('/'));
        for path in [path, moved].into_iter().filter_map(|path| path.parse().ok()) {
            sides.ignored.withheld.add(&sides.disk, path)?;
        }
    }
    Ok(())
}

/// The same, if the file that is about to change is a list, or what a list links to.
pub(super) fn before_changing<D: Disk, C: Cells>(
    sides: &mut Sides<D, C>,
    key: &Key,
) -> Result<(), FileError> {
    for folder in sides.ignored.ruled_by(key.as_str()) {
        withhold(sides, &folder, &folder)?;
        sides.commit().map_err(std::io::Error::other)?;
    }
    Ok(())
}

/// Stops withholding the paths that a list ignores after all, and those that are gone if that matters.
/// Returns the others that are there.
pub(super) fn review<D: Disk, C: Cells>(
    Sides { disk, cells, ignored, .. }: &mut Sides<D, C>,
) -> Vec<Key> {
    let (mut by_lists, mut present) =
        (Ignored::new(ignored.replica.clone(), Default::default()), Vec::new());
    let withheld = &mut ignored.withheld;
    for key in withheld.paths().clone() {
        let is_in_room = |room: &syncline_replica::Room| {
            room.contains(key.as_str()) || room.keys(&names::beneath(key.as_str())).next().is_some()
        };
        match disk.probe(key.as_str()) {
            Ok(Some(node)) => match by_lists.covers(disk, key.as_str(), node == Node::Folder) {
                Ok(true) => _ = withheld.release(disk, &key),
                _ => present.push(key),
            },
            Ok(None) if cells.read(is_in_room) => _ = withheld.release(disk, &key),
            Ok(None) if matches!(disk.probe(names::split(key.as_str()).0), Ok(None)) => {
                withheld.vacate(&key)
            }
            // A program may be about to write it again.
            Ok(None) | Err(_) => {}
        }
    }
    withheld.retrace(disk);
    present
}
