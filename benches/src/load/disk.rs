//! What SQLite alone can do on this disk.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Appends rows of 64 bytes to a new table, with the stores' durability. Returns the time of each commit.
pub fn insert_rows(commits: u64, rows_per_commit: u64) -> Result<Vec<Duration>> {
    let folder = tempfile::tempdir()?;
    let mut database = rusqlite::Connection::open(folder.path().join("raw.sqlite"))?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE rows (id INTEGER PRIMARY KEY, body BLOB)",
    )?;
    let mut times = Vec::new();
    for _ in 0..commits {
        let (start, transaction) = (Instant::now(), database.transaction()?);
        let mut insert = transaction.prepare_cached("INSERT INTO rows (body) VALUES (?1)")?;
        (0..rows_per_commit).try_for_each(|row| insert.execute([[row as u8; 64]]).map(drop))?;
        drop(insert);
        transaction.commit()?;
        times.push(start.elapsed());
    }
    let rows: i64 = database.query_one("SELECT count(*) FROM rows", [], |row| row.get(0))?;
    ensure!(rows.cast_unsigned() == commits * rows_per_commit, "SQLite has lost rows");
    Ok(times)
}
