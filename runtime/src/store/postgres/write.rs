//! Writing some rooms: one transaction, from their row locks to its commit.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;

use async_trait::async_trait;
use syncline_replica::store::{Edition, Found, News};
use syncline_wire::RoomName;

use super::connection::failed;
use super::fence::{Fact, Fences};
use super::statement::{Parameter, Statement};
use super::transaction::{Kind, Transaction};
use super::{Postgres, rooms};
use crate::store::shared::{IfLocked, LockedRooms};
use crate::store::{DeletedRows, HubCommit, PutRow, StorageError};

/// About the most that one statement carries. A hub that takes 10 s to send one is taken for hung.
const STATEMENT_BYTES: usize = 8 << 20;

/// The most that one transaction passes on to the other hubs. They load any further rooms instead. A commit
/// has each value twice, in the log and in its cell, and this fits the largest save of the default limits.
const RELAY_BYTES: usize = 24 << 20;

/// An index entry must fit a third of a page, so a longer key is hashed. No cell's key is that long.
const KEY_BYTES: usize = 2048;

// Both go in the order of the names, so that no two hubs wait for each other.
pub(super) const CREATE: &str = "INSERT INTO syncline.rooms (name)
    SELECT name FROM unnest($1::text[]) AS name ORDER BY name COLLATE \"C\" ON CONFLICT DO NOTHING";
const LOCK: &str =
    "SELECT name FROM syncline.rooms WHERE name = ANY($1) ORDER BY name FOR NO KEY UPDATE";
const LOCK_FREE: &str =
    "SELECT name FROM syncline.rooms WHERE name = ANY($1) FOR NO KEY UPDATE SKIP LOCKED";
const SET_PATIENCE: &str = "SELECT set_config('lock_timeout', $1, true)";

/// `OFFSET 0` keeps the planner from turning the join round, and walking all the rows.
const DELETE: &str = "DELETE FROM syncline.rows WHERE ctid = ANY(ARRAY(
    SELECT found.ctid
    FROM unnest($1::bigint[], $2::smallint[], $3::bytea[], $4::bigint[], $5::bigint[]) AS gone (room, kind, key, low, high),
    LATERAL (
        SELECT ctid FROM syncline.rows
        WHERE room = gone.room AND kind = gone.kind AND key = gone.key AND part BETWEEN low AND high OFFSET 0
    ) AS found))";
const PUT: &str = "INSERT INTO syncline.rows (room, kind, key, part, body)
    SELECT * FROM unnest($1::bigint[], $2::smallint[], $3::bytea[], $4::bigint[], $5::bytea[])
    ON CONFLICT (room, kind, key, part) DO UPDATE SET body = excluded.body";
const ADVANCE: &str = "UPDATE syncline.rooms SET commits = commits + 1, epoch = next.epoch, digest = next.digest, head = next.head,
        born = CASE WHEN next.epoch > 0 AND (born IS NULL OR rooms.is_deleted <> next.is_deleted)
            THEN pg_current_xact_id()::text::bigint ELSE born END,
        is_deleted = next.is_deleted
    FROM unnest($1::text[], $2::bigint[], $3::bytea[], $4::bytea[], $5::boolean[]) AS next (name, epoch, digest, head, is_deleted)
    WHERE rooms.name = next.name AND rooms.name = ANY($1)";
const CLEAR_CELLS: &str = "DELETE FROM syncline.rows WHERE room = $1 AND kind = $2::integer";
const CLEAR_RELAYED: &str = "DELETE FROM syncline.recent WHERE room = $1";
const RELAY: &str = "INSERT INTO syncline.recent (room, number, body)
    SELECT * FROM unnest($1::bigint[], $2::bigint[], $3::bytea[])
    ON CONFLICT (room, number) DO UPDATE SET body = excluded.body";

/// Dropping it releases the rooms, and writes nothing.
pub(super) struct Locked {
    transaction: Transaction,
    fences: Arc<Fences>,
    /// Each room's id and state.
    locked: HashMap<RoomName, (i64, Edition)>,
}

/// Changes to rows, by column.
#[derive(Default)]
pub(super) struct Writes {
    deleted: Columns<i64>,
    put: Columns<Vec<u8>>,
    bytes: usize,
    heads: Heads,
}

type Heads = (Vec<String>, Vec<i64>, Vec<Vec<u8>>, Vec<Vec<u8>>, Vec<bool>);
type Columns<Last> = (Vec<i64>, Vec<i16>, Vec<Vec<u8>>, Vec<i64>, Vec<Last>);

impl Postgres {
    /// Locks rooms, and reads what has been written since they were in these states. Ask again for those that get `None`.
    pub(super) async fn lock(
        &self,
        rooms: Vec<(&RoomName, Edition)>,
        if_locked: IfLocked,
    ) -> Result<(Locked, Vec<Option<News>>), StorageError> {
        let (names, known) = rooms::parameters(&rooms);
        let new = Vec::from_iter(
            rooms.iter().filter(|(_, known)| known.commits == 0).map(|(name, _)| name.as_str()),
        );
        let mut transaction = self.begin(Kind::Durable).await?;
        let patience = if if_locked == IfLocked::Wait { "20s" } else { "250ms" };
        let lock = if if_locked == IfLocked::Skip { LOCK_FREE } else { LOCK };
        let steps: [Statement<'_>; _] = [
            (SET_PATIENCE, &[&patience]),
            (CREATE, &[&new]),
            (lock, &[&&names[..rooms.len()]]),
            (SET_PATIENCE, &[&"20s"]),
            // A statement of its own, so that it sees the commit that the lock waited for.
            (&rooms::NEWS, &[&names, &known]),
        ];
        let steps = steps.into_iter().filter(|(sql, _)| *sql != CREATE || !new.is_empty());
        let results = transaction.pipeline(&Vec::from_iter(steps)).await?;
        let [.., got, _, found] = &results[..] else { unreachable!("each statement has its rows") };
        let got: HashSet<&str> = got.iter().map(|row| row.get(0)).collect();
        let (mut news, mut locked) = (rooms::news(found), HashMap::new());
        for (((name, _), row), news) in rooms.iter().zip(found).zip(&mut news) {
            match row.get::<_, Option<i64>>("id") {
                Some(id) if got.contains(name.as_str()) => {
                    _ = locked.insert((*name).clone(), (id, rooms::edition(row)))
                }
                Some(_) => *news = None,
                // A restore has taken it away, which is news enough.
                None => {}
            }
        }
        // The hub answers from the news at once, before this transaction's own commit.
        self.confirm(&transaction.server, rooms::unknown(&rooms, found)).await?;
        Ok((Locked { transaction, fences: Arc::clone(&self.fences), locked }, news))
    }
}

#[async_trait]
impl LockedRooms for Locked {
    async fn commit(mut self: Box<Self>, commits: &[HubCommit]) -> Result<(), StorageError> {
        let (mut writes, mut relayed) = (Writes::default(), <(Vec<_>, Vec<_>, Vec<_>)>::default());
        let mut space = RELAY_BYTES;
        for commit in commits {
            let locked =
                self.locked.remove(&commit.room).filter(|(_, edition)| *edition == commit.base);
            let (id, _) = locked.ok_or_else(|| {
                failed(format_args!("another hub has written room {:?}", commit.room))
            })?;
            writes.add(&mut self.transaction, id, commit).await?;
            let encoded = Some(commit.encode()).filter(|bytes| bytes.len() <= space);
            space -= encoded.as_ref().map_or(0, Vec::len);
            relayed
                .extend(encoded.map(|bytes| (id, commit.edition().commits.cast_signed(), bytes)));
        }
        let mut steps = writes.columns();
        if !relayed.0.is_empty() {
            steps.push((RELAY, vec![&relayed.0, &relayed.1, &relayed.2]));
        }
        let server = self.transaction.commit(&statements(&steps)).await?.server;
        let facts = commits.iter().map(|commit| Fact::room(&commit.room, commit.edition()));
        self.fences.remember(&server, facts);
        Ok(())
    }
}

impl Writes {
    /// Adds a commit of the room with this id, and sends what has piled up.
    pub(super) async fn add(
        &mut self,
        transaction: &mut Transaction,
        id: i64,
        commit: &HubCommit,
    ) -> Result<(), StorageError> {
        let (rows, cursor) = (commit.rows(), commit.cursor);
        let address = |key: String| match key.len() <= KEY_BYTES {
            true => key.into_bytes(),
            false => [&[0xff][..], blake3::hash(key.as_bytes()).as_bytes()].concat(),
        };
        self.heads.extend([(
            commit.room.to_string(),
            cursor.epoch.get().cast_signed(),
            cursor.digest.0.to_vec(),
            rows.head,
            commit.summary().is_deleted,
        )]);
        if commit.clears_cells() {
            transaction.query(CLEAR_CELLS, &[&id, &i32::from(Found::KIND)]).await?;
        }
        if commit.scrubs() {
            transaction.query(CLEAR_RELAYED, &[&id]).await?;
        }
        for DeletedRows { kind, key, parts, .. } in rows.deleted {
            self.bytes += key.len() + 64;
            self.deleted.extend([(
                id,
                i16::from(kind),
                address(key),
                parts.start().cast_signed(),
                parts.end().cast_signed(),
            )]);
            self.send_if_full(transaction).await?;
        }
        for PutRow { kind, key, part, body, .. } in rows.put {
            self.bytes += key.len() + body.len() + 64;
            self.put.extend([(id, i16::from(kind), address(key), part.cast_signed(), body)]);
            self.send_if_full(transaction).await?;
        }
        Ok(())
    }

    async fn send_if_full(&mut self, transaction: &mut Transaction) -> Result<(), StorageError> {
        if self.bytes > STATEMENT_BYTES {
            mem::take(self).send(transaction).await?;
        }
        Ok(())
    }

    pub(super) async fn send(&self, transaction: &mut Transaction) -> Result<(), StorageError> {
        transaction.pipeline(&statements(&self.columns())).await.map(drop)
    }

    /// The statements that have anything to do, and their parameters.
    fn columns(&self) -> Vec<(&'static str, Vec<&dyn Parameter>)> {
        let Self { deleted, put, heads, .. } = self;
        let steps: [(usize, &str, Vec<&dyn Parameter>); 3] = [
            (
                deleted.0.len(),
                DELETE,
                vec![&deleted.0, &deleted.1, &deleted.2, &deleted.3, &deleted.4],
            ),
            (put.0.len(), PUT, vec![&put.0, &put.1, &put.2, &put.3, &put.4]),
            (heads.0.len(), ADVANCE, vec![&heads.0, &heads.1, &heads.2, &heads.3, &heads.4]),
        ];
        steps.into_iter().filter(|step| step.0 > 0).map(|(_, sql, values)| (sql, values)).collect()
    }
}

fn statements<'a>(steps: &'a [(&str, Vec<&dyn Parameter>)]) -> Vec<Statement<'a>> {
    steps.iter().map(|(sql, values)| (*sql, values.as_slice())).collect()
}
