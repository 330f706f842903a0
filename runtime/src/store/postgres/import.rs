//! Taking over a hub's folder, and closing a restored store to admissions.

use std::path::Path;
use std::time::{Duration, Instant, SystemTime};

use syncline_replica::store::Loading;
use syncline_replica::{ADMISSIONS_ROOM, close_admissions};
use syncline_wire::RoomName;
use syncline_wire::native::Blob;

use super::transaction::{Kind, Transaction};
use super::write::{CREATE, Writes};
use super::{Postgres, blobs, rooms, set_hold};
use crate::store::{
    BlobResult, BlobStore, FileBlobs, HubCommit, HubStore, Sqlite, SqliteHubAdmin, StorageError,
};

const MOVED: &str = "this hub's data has moved to PostgreSQL";
const CHUNK_BYTES: usize = 1 << 20;

type Source = Sqlite<SqliteHubAdmin>;

impl Postgres {
    /// Copies all of a stopped hub's folder into this store, which must be empty, in one transaction.
    /// Replicas then resume from where they are. Returns the number of rooms.
    ///
    /// The folder is left with a [write hold](crate::Hub::hold_writes), so that a hub which is started on it
    /// by mistake confirms nothing.
    pub async fn move_from(&self, folder: impl AsRef<Path>) -> Result<usize, StorageError> {
        let (source, stopped) = (open(folder.as_ref()).await?, Sqlite::hub(folder.as_ref()).await?);
        let rooms = self.import(&source, false).await?;
        stopped.set_hold(Some(MOVED.into())).await.map(|()| rooms)
    }

    /// Copies a [backup](SqliteHubAdmin::backup) in the same way, and [closes the copy to admissions](Self::close_admissions).
    pub async fn restore(&self, backup: impl AsRef<Path>) -> Result<usize, StorageError> {
        self.import(&open(backup.as_ref()).await?, true).await
    }

    /// Admits nobody more until an operator reopens admissions. Call it when the database has gone back in
    /// time, since it may then hold admissions that have been revoked.
    pub async fn close_admissions(&self) -> Result<(), StorageError> {
        let stored = self.load(ADMISSIONS_ROOM.clone()).await?;
        self.commit(vec![close_admissions(stored, Instant::now(), SystemTime::now())?]).await
    }

    async fn import(&self, source: &Source, closes: bool) -> Result<usize, StorageError> {
        let mut transaction = self.begin_bulk(Kind::Durable).await?;
        // Reading a large room from the folder takes a while.
        transaction.script("SET LOCAL idle_in_transaction_session_timeout = 0; LOCK syncline.rooms, syncline.blobs IN EXCLUSIVE MODE").await?;
        let sql = "SELECT EXISTS (SELECT FROM syncline.rooms WHERE commits > 0) OR EXISTS (SELECT FROM syncline.blobs)";
        if transaction.query_one(sql, &[]).await?.get(0) {
            return Err(StorageError::Unsuitable(
                "the PostgreSQL database already holds rooms; use an empty one".into(),
            ));
        }
        let names = source.run(SqliteHubAdmin::rooms).await?;
        let count = names.iter().filter(|name| **name != *ADMISSIONS_ROOM).count();
        for name in names {
            let copy =
                source.run(move |source| Ok(HubCommit::copy_of(name.clone(), source.load(&name)?)));
            write(&mut transaction, &copy.await?).await?;
        }
        for (room, blobs) in source.1.unused(Duration::ZERO).await? {
            for blob in blobs {
                copy_blob(&mut transaction, &source.1, &room, blob).await?;
            }
        }
        if closes {
            let stored = rooms::load(&mut transaction, &ADMISSIONS_ROOM, Loading::Whole).await?;
            write(&mut transaction, &close_admissions(stored, Instant::now(), SystemTime::now())?)
                .await?;
        }
        set_hold(
            &mut transaction,
            source.run(SqliteHubAdmin::hold).await?.filter(|reason| reason != MOVED),
        )
        .await?;
        transaction.commit(&[]).await?;
        Ok(count)
    }
}

async fn open(folder: &Path) -> Result<Source, StorageError> {
    Sqlite::open(folder.to_owned(), SqliteHubAdmin::open).await
}

async fn write(transaction: &mut Transaction, commit: &HubCommit) -> Result<(), StorageError> {
    let (name, mut writes) = (commit.room.as_str(), Writes::default());
    transaction.query(CREATE, &[&[name].as_slice()]).await?;
    let id = transaction
        .query_one("SELECT id FROM syncline.rooms WHERE name = $1", &[&name])
        .await?
        .get(0);
    writes.add(transaction, id, commit).await?;
    writes.send(transaction).await
}

/// An unfinished one is passed over. Its author sends it again.
async fn copy_blob(
    transaction: &mut Transaction,
    files: &FileBlobs,
    room: &RoomName,
    blob: Blob,
) -> Result<(), StorageError> {
    if files.get(room, blob, 0, 0).await?.is_none() {
        return Ok(());
    }
    let sql = "INSERT INTO syncline.blobs (room, name, size) VALUES ($1, $2, $3) RETURNING id";
    let id: i64 = transaction
        .query_one(sql, &[&room.as_str(), &blob.to_string(), &blob.size.cast_signed()])
        .await?
        .get(0);
    for offset in (0..blob.size).step_by(CHUNK_BYTES) {
        let chunk = files.get(room, blob, offset, CHUNK_BYTES).await?.unwrap_or_default();
        transaction.query(blobs::APPEND, &[&id, &offset.cast_signed(), &&*chunk]).await?;
    }
    match blobs::verify(transaction, id, blob).await? {
        BlobResult::Whole => Ok(()),
        _ => Err(StorageError::Damaged(format!(
            "the blob {blob} of room {room:?} does not match its hash"
        ))),
    }
}
