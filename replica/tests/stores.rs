//! Stores that are damaged, foreign or from a later release.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use syncline_replica::store::sqlite::SqliteReplicaStore;
use syncline_replica::store::{ReplicaRoom, StorageError};
use syncline_replica::{Replica, ReplicaConfig};

/// Makes a store with three queued saves, and returns its file.
fn written(folder: &Path) -> PathBuf {
    let (mut store, room) = (SqliteReplicaStore::open(folder).unwrap(), "notes".parse().unwrap());
    let mut replica = Replica::new(ReplicaConfig::default(), 1, Vec::new());
    replica.open_room(&room, ReplicaRoom::default()).unwrap();
    for word in ["first", "second", "third"] {
        replica.edit(&room, |tx| tx.put("k", word)).unwrap();
    }
    let commit = replica.poll_commit(Instant::now()).unwrap();
    // A commit with an unknown result is made again.
    (0..2).for_each(|_| store.commit(&commit).unwrap());
    folder.join("replica.sqlite")
}

fn read(folder: &Path) -> Result<String, StorageError> {
    Ok(format!("{:?}", SqliteReplicaStore::open(folder)?.load(&"notes".parse().unwrap())?))
}

#[test]
fn no_changed_byte_gives_other_data_and_a_refused_file_is_left_as_it_is() {
    let folder = tempfile::tempdir().unwrap();
    let file = written(folder.path());
    let (sound, expected) = (fs::read(&file).unwrap(), read(folder.path()).unwrap());
    let mut refused = 0;
    for at in (0..sound.len()).filter(|at| sound[*at] != 0).step_by(3) {
        let (mut damaged, trial) = (sound.clone(), tempfile::tempdir().unwrap());
        damaged[at] ^= 1 << (at % 8);
        let file = trial.path().join("replica.sqlite");
        fs::write(&file, &damaged).unwrap();
        match read(trial.path()) {
            Ok(found) => assert_eq!(found, expected, "byte {at}"),
            Err(error) => {
                assert!(error.to_string().contains(file.to_str().unwrap()), "byte {at}: {error}");
                assert!(fs::read(&file).unwrap() == damaged, "byte {at}");
                refused += 1;
            }
        }
    }
    assert!(refused > 100);
}

#[test]
fn a_file_that_is_cut_short_or_gone_is_not_taken_for_a_new_one() {
    let folder = tempfile::tempdir().unwrap();
    let file = written(folder.path());
    let sound = fs::read(&file).unwrap();
    for length in [sound.len() - 4096, 4096, 50, 1, 0] {
        fs::write(&file, &sound[..length]).unwrap();
        assert!(matches!(read(folder.path()), Err(StorageError::Damaged(_))), "{length} bytes");
        assert_eq!(fs::read(&file).unwrap(), sound[..length]);
    }
    fs::remove_file(&file).unwrap();
    fs::write(file.with_extension("sqlite-wal"), "what was committed last").unwrap();
    assert!(matches!(read(folder.path()), Err(StorageError::Damaged(_))) && !file.exists());
}

#[test]
fn a_newer_format_is_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let file = written(folder.path());
    let mut newer = fs::read(&file).unwrap();
    // The last byte of `user_version`.
    newer[63] = 3;
    fs::write(&file, &newer).unwrap();
    let store = file.display().to_string();
    assert_eq!(
        read(folder.path()),
        Err(StorageError::NewerFormat { store, found: 3, supported: 2 })
    );
    assert!(fs::read(&file).unwrap() == newer);
}
