//! The tables, and the steps from each version of them to the next.

use super::dialer::Server;
use super::transaction::Transaction;
use crate::store::StorageError;

/// Each takes the store to the next version. A released one never changes.
///
/// Unlogged tables hold what may be lost: a crash empties them, and hubs do without.
const MIGRATIONS: &[&str] = &[
    "
    CREATE TABLE syncline.rooms (
        name    text COLLATE \"C\" PRIMARY KEY,
        id      bigint GENERATED ALWAYS AS IDENTITY,
        commits bigint NOT NULL DEFAULT 0,
        epoch   bigint NOT NULL DEFAULT 0,
        digest  bytea,
        head    bytea,
        -- The transaction of its first accepted save.
        born    bigint
    ) WITH (fillfactor = 50);
    CREATE INDEX ON syncline.rooms (born);

    CREATE TABLE syncline.rows (
        room bigint,
        part bigint,
        kind smallint,
        key  bytea,
        body bytea NOT NULL,
        PRIMARY KEY (room, kind, key, part)
    ) WITH (fillfactor = 85);
    ALTER TABLE syncline.rows ALTER body SET STORAGE EXTERNAL;

    CREATE UNLOGGED TABLE syncline.recent (
        room    bigint,
        number  bigint,
        written timestamptz NOT NULL DEFAULT clock_timestamp(),
        body    bytea NOT NULL,
        PRIMARY KEY (room, number)
    );
    ALTER TABLE syncline.recent ALTER body SET STORAGE EXTERNAL;

    CREATE UNLOGGED TABLE syncline.presence (
        room  text COLLATE \"C\",
        hub   integer,
        until timestamptz NOT NULL,
        peers bytea NOT NULL,
        PRIMARY KEY (room, hub)
    );
    CREATE SEQUENCE syncline.hubs AS integer CYCLE;

    CREATE TABLE syncline.blobs (
        id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        room     text COLLATE \"C\" NOT NULL,
        name     text COLLATE \"C\" NOT NULL,
        size     bigint NOT NULL,
        held     bigint NOT NULL DEFAULT 0,
        is_whole boolean NOT NULL DEFAULT false,
        used     timestamptz NOT NULL DEFAULT clock_timestamp(),
        UNIQUE (room, name)
    );
    CREATE TABLE syncline.chunks (
        blob  bigint REFERENCES syncline.blobs ON DELETE CASCADE,
        start bigint,
        body  bytea NOT NULL,
        PRIMARY KEY (blob, start)
    );
    ALTER TABLE syncline.chunks ALTER body SET STORAGE EXTERNAL;

    CREATE TABLE syncline.hold (
        is_set boolean PRIMARY KEY DEFAULT true CHECK (is_set),
        reason bytea NOT NULL
    );",
    // Rooms have rows of history too. `born` is now also the transaction that has deleted a room, or used its name again.
    "ALTER TABLE syncline.rooms ADD is_deleted boolean NOT NULL DEFAULT false",
];

/// A table in a publication cannot be updated without a replica identity. The others have their primary keys.
const COUNT: &str = "ALTER TABLE syncline.format REPLICA IDENTITY FULL;
    UPDATE syncline.format SET version = version + 1";

/// No standby is waited for, since that happens before anything in the tables is trusted.
pub(super) async fn migrate(mut transaction: Transaction) -> Result<Server, StorageError> {
    // Even `IF NOT EXISTS` can fail in a race. It also needs the right to create, so it is not used.
    transaction.query("SELECT pg_advisory_xact_lock(hashtext('syncline'), 0)", &[]).await?;
    let sql = "SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'syncline'),
        EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = ('syncline', 'format'))";
    let present = transaction.query_one(sql, &[]).await?;
    if !present.get::<_, bool>(0) {
        transaction.script("CREATE SCHEMA syncline").await?;
    }
    if !present.get::<_, bool>(1) {
        transaction.script("CREATE TABLE syncline.format AS SELECT 0 AS version").await?;
    }
    let format = transaction.query_one("SELECT version::integer FROM syncline.format", &[]).await?;
    let (found, supported) = (format.get::<_, i32>(0).cast_unsigned(), MIGRATIONS.len() as u32);
    let store = "the PostgreSQL database".to_owned();
    let missing = MIGRATIONS.get(found as usize..).ok_or(StorageError::NewerFormat {
        store,
        found,
        supported,
    })?;
    for migration in missing {
        transaction.script(migration).await?;
        transaction.script(COUNT).await?;
    }
    Ok(transaction.commit(&[]).await?.server)
}
