//! The embedded stores: one SQLite file in a folder, in WAL mode with `synchronous=FULL`.

mod cells;
mod database;
mod hub;
mod replica;

pub use self::hub::SqliteHubStore;
pub use self::replica::SqliteReplicaStore;
