//! The embedded stores: one SQLite file in a folder, in WAL mode with `synchronous=FULL`.

mod database;
mod fault;
mod files;
mod hub;
mod lock;
mod reads;
mod replica;
mod rooms;

pub use self::hub::{SqliteHubAdmin, SqliteHubStore};
pub use self::reads::{SqliteReader, SqliteReads};
pub use self::replica::SqliteReplicaStore;
