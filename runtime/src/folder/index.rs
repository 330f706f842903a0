//! What each file last had in common with the room, so that a difference can be told to be the file's,
//! the room's, or both. It is a SQLite database with a row for each file, so a change costs its own rows.

mod first_release;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::{Connection, ErrorCode, OptionalExtension, params};
use serde::{Deserialize, Serialize};
use syncline_replica::{Lineage, Ticket};
use syncline_wire::native::Blob;
use syncline_wire::{Epoch, Key};

pub(super) use self::first_release::open;
use super::FolderError;
use super::disk::Stamp;
use super::version::Version;

/// Entries are in postcard's encoding, so any change to their types needs another.
const VERSION: u64 = 2;

/// How many entries on each side of a key count as near it, and the longest text that is read of them.
const NEIGHBOURS: usize = 8;
const NEIGHBOUR_BYTES: u64 = 64 << 10;

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS head (id INTEGER PRIMARY KEY, head TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, entry BLOB NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS texts (key TEXT, hash BLOB, text TEXT NOT NULL, PRIMARY KEY (key, hash));";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// What the file and the confirmed cell both come from. A save moves it only once it is accepted.
    pub(super) base: Option<Version>,
    /// Whether the room may have lost the base since.
    pub(super) is_doubted: bool,
    /// Whether the path has been ignored since, so that a file or a cell that is gone was not deleted for others.
    pub(super) was_ignored: bool,
    /// A revision at which the cell has the base's content.
    pub(super) revision: Option<Epoch>,
    /// What the file held when it was last read or written.
    pub(super) seen: Option<Seen>,
    /// The save that is on its way, noted before it is made.
    pub(super) sent: Option<Sent>,
    /// What is about to be written, so that after a crash it is not taken for an edit.
    pub(super) incoming: Option<Version>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Seen {
    pub(super) stamp: Stamp,
    pub(super) version: Version,
    /// Whether it was read so soon after a write that more could follow under the same stamp.
    pub(super) is_early: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Sent {
    /// The file as it was, which is the base if the save is accepted.
    pub(super) version: Option<Version>,
    /// The cell's revision when the save was made.
    pub(super) revision: Option<Epoch>,
    pub(super) ticket: Option<Ticket>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Head {
    /// The folder that the entries are about.
    pub(super) identity: Option<(u64, Option<Duration>)>,
    /// The room's history that they are about, and how much of it the replica had stored.
    pub(super) lineage: Option<Lineage>,
    pub(super) epoch: Epoch,
    /// The room's last deletion before they were made.
    #[serde(default)]
    pub(super) deleted_at: Epoch,
    /// The epoch at which they have left another history, until the hub has said that this was not by a deletion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) left_at: Option<Epoch>,
}

/// Changes show at once, and last from the next [`commit`](Self::commit).
pub(super) struct Index {
    pub(super) head: Head,
    stored_head: Head,
    entries: BTreeMap<Key, Entry>,
    changed: BTreeSet<Key>,
    /// `None` for one that is to be removed.
    texts: BTreeMap<(Key, Blob), Option<String>>,
    text_bytes: usize,
    database: Connection,
    pub(super) path: PathBuf,
}

impl Entry {
    /// The contents whose texts a merge may need.
    fn contents(&self) -> [Option<Blob>; 3] {
        let versions = [self.base, self.sent.and_then(|sent| sent.version), self.incoming];
        versions.map(|version| Some(version?.content))
    }
}

type Trouble = Box<dyn std::error::Error + Send + Sync>;

/// Tells damage from a disk that fails, which removing the index would not help.
fn unreadable(path: &Path, cause: Trouble) -> FolderError {
    let is_damage = match cause.downcast_ref().and_then(rusqlite::Error::sqlite_error_code) {
        Some(code) => matches!(code, ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt),
        None => !cause.is::<io::Error>(),
    };
    match is_damage {
        true => FolderError::DamagedIndex { path: path.into(), cause: io::Error::other(cause) },
        false => FolderError::at(path, io::Error::other(cause)),
    }
}

impl Index {
    fn create(folder: &Path) -> Result<Self, FolderError> {
        let path = folder.join("index.sqlite");
        let connect = || -> Result<Connection, Trouble> {
            fs::create_dir_all(folder)?;
            let database = Connection::open(&path)?;
            // One process has it, and needs no shared memory.
            database.pragma_update(None, "locking_mode", "EXCLUSIVE")?;
            database.pragma_update(None, "journal_mode", "WAL")?;
            database.pragma_update(None, "synchronous", "FULL")?;
            database.pragma_update(None, "journal_size_limit", 4 << 20)?;
            Ok(database)
        };
        let database = connect().map_err(|cause| unreadable(&path, cause))?;
        Self::load(database, path)
    }

    pub(super) fn load(database: Connection, path: PathBuf) -> Result<Self, FolderError> {
        let read = || -> Result<(Head, BTreeMap<Key, Entry>), Trouble> {
            database.execute_batch(SCHEMA)?;
            let head: Option<String> =
                database.query_one("SELECT head FROM head", [], |row| row.get(0)).optional()?;
            let mut select = database.prepare("SELECT key, entry FROM entries")?;
            let entries = select.query_and_then([], |row| -> Result<_, Trouble> {
                Ok((
                    row.get_ref(0)?.as_str()?.parse()?,
                    postcard::from_bytes(row.get_ref(1)?.as_blob()?)?,
                ))
            })?;
            let head = head.map(|head| serde_json::from_str(&head)).transpose()?;
            Ok((head.unwrap_or_default(), entries.collect::<Result<_, _>>()?))
        };
        let (head, entries) = read().map_err(|cause| unreadable(&path, cause))?;
        let (changed, texts, text_bytes) = Default::default();
        Ok(Self {
            stored_head: head.clone(),
            head,
            entries,
            changed,
            texts,
            text_bytes,
            database,
            path,
        })
    }

    /// What a crash would leave.
    #[cfg(test)]
    pub(super) fn into_database(self) -> Connection {
        self.database
    }

    pub(super) fn get(&self, key: &Key) -> Entry {
        self.entries.get(key).copied().unwrap_or_default()
    }

    /// The entries whose keys start with `prefix`.
    pub(super) fn scan(&self, prefix: &str) -> impl Iterator<Item = (&Key, &Entry)> {
        let from = self.entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.take_while(move |(key, _)| key.as_str().starts_with(prefix))
    }

    pub(super) fn update(&mut self, key: &Key, change: impl FnOnce(&mut Entry)) {
        let (old, mut entry) = (self.get(key), self.get(key));
        change(&mut entry);
        if entry != old {
            self.changed.insert(key.clone());
            match entry == Entry::default() {
                true => self.entries.remove(key),
                false => self.entries.insert(key.clone(), entry),
            };
        }
    }

    pub(super) fn update_all(&mut self, mut change: impl FnMut(&Key, &mut Entry)) {
        for key in Vec::from_iter(self.entries.keys().cloned()) {
            self.update(&key, |entry| change(&key, entry));
        }
    }

    /// Gives a file's base, with its text, to another key.
    pub(super) fn rename(&mut self, from: &Key, to: &Key) {
        let Entry { base, is_doubted, seen, .. } = self.get(from);
        if let Some(content) = base.map(|base| base.content) {
            self.keep_text(to, content, self.text(from, content));
        }
        self.update(to, |entry| *entry = Entry { base, is_doubted, seen, ..Entry::default() });
        self.update(from, |entry| *entry = Entry::default());
    }

    /// It is kept for as long as the key's entry names its content.
    pub(super) fn keep_text(&mut self, key: &Key, content: Blob, text: Option<String>) {
        if let Some(text) = text {
            self.text_bytes += text.len();
            self.texts.insert((key.clone(), content), Some(text));
            self.changed.insert(key.clone());
        }
    }

    /// Whatever is merged from this content will be a conflict.
    pub(super) fn drop_text(&mut self, key: &Key, content: Blob) {
        self.texts.insert((key.clone(), content), None);
        self.changed.insert(key.clone());
    }

    /// One that is unreadable costs a merge, which becomes a conflict.
    pub(super) fn text(&self, key: &Key, content: Blob) -> Option<String> {
        let stored = || {
            let mut select = self
                .database
                .prepare_cached("SELECT text FROM texts WHERE key = ? AND hash = ?")
                .ok()?;
            select.query_one(params![key.as_str(), content.hash], |row| row.get(0)).ok()
        };
        let text: String =
            self.texts.get(&(key.clone(), content)).cloned().unwrap_or_else(stored)?;
        (super::version::content_of(text.as_bytes()) == content).then_some(text)
    }

    /// The bases of a few short texts whose keys are nearest to this one.
    pub(super) fn texts_near(&self, key: &Key) -> Vec<String> {
        let before = self.entries.range::<Key, _>(..key).rev().take(NEIGHBOURS);
        let after = self.entries.range::<Key, _>((Bound::Excluded(key), Bound::Unbounded));
        let text = |(key, entry): (&Key, &Entry)| {
            self.text(key, Some(entry.base?.content).filter(|text| text.size <= NEIGHBOUR_BYTES)?)
        };
        before.chain(after.take(NEIGHBOURS)).filter_map(text).collect()
    }

    /// The bytes of text that wait for a commit.
    pub(super) fn unstored_bytes(&self) -> usize {
        self.text_bytes
    }

    pub(super) fn is_changed(&self) -> bool {
        !self.changed.is_empty() || self.head != self.stored_head
    }

    /// After a failure, the next commit stores these changes too.
    pub(super) fn commit(&mut self) -> Result<(), FolderError> {
        self.write().map_err(|cause| FolderError::at(&self.path, io::Error::other(cause)))?;
        (self.changed, self.texts, self.text_bytes) = Default::default();
        self.stored_head.clone_from(&self.head);
        Ok(())
    }

    fn write(&mut self) -> Result<(), Trouble> {
        let transaction = self.database.transaction()?;
        let run =
            |sql, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(sql)?.execute(values);
        if self.head != self.stored_head {
            run("REPLACE INTO head VALUES (1, ?)", params![serde_json::to_string(&self.head)?])?;
        }
        for ((key, content), text) in &self.texts {
            let (key, hash) = (key.as_str(), content.hash);
            match text {
                Some(text) => {
                    run("INSERT OR IGNORE INTO texts VALUES (?, ?, ?)", params![key, hash, text])?
                }
                None => run("DELETE FROM texts WHERE key = ? AND hash = ?", params![key, hash])?,
            };
        }
        for key in &self.changed {
            let (entry, key) = (self.entries.get(key), key.as_str());
            match entry {
                Some(entry) => run(
                    "REPLACE INTO entries VALUES (?, ?)",
                    params![key, postcard::to_stdvec(entry)?],
                )?,
                None => run("DELETE FROM entries WHERE key = ?", params![key])?,
            };
            let contents = entry.map(Entry::contents).unwrap_or_default();
            let [a, b, c] = contents.map(|content| content.map_or([0; 32], |content| content.hash));
            run(
                "DELETE FROM texts WHERE key = ? AND hash NOT IN (?, ?, ?)",
                params![key, a, b, c],
            )?;
        }
        Ok(transaction.commit()?)
    }
}
