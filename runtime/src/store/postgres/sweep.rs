//! Clearing away what is kept only briefly, and what a hung hub holds. Every hub does so.

use super::Postgres;
use crate::store::StorageError;

/// A hub that is a minute behind in a room loads it again. Locked rows are passed over, so nobody waits.
const SWEEP: &str = "
    DELETE FROM syncline.recent WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM syncline.recent WHERE written < now() - interval '1 minute' FOR UPDATE SKIP LOCKED));
    DELETE FROM syncline.presence WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM syncline.presence WHERE until < now() FOR UPDATE SKIP LOCKED));";

/// The server's own timeout misses a hub that hangs in the middle of a message. This ends the connections
/// of this program and role that have locked rooms, and have kept the server waiting for as long.
const EVICT: &str = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE (datname, usename, application_name) = (current_database(), session_user, current_setting('application_name'))
        AND wait_event_type = 'Client' AND state_change < now() - interval '10 seconds'
        AND pid IN (SELECT pid FROM pg_locks WHERE relation = 'syncline.rooms'::regclass AND mode = 'RowShareLock')";

impl Postgres {
    pub(crate) async fn sweep(&self) -> Result<(), StorageError> {
        // Loads may all be waiting, so this does not queue with them.
        let evicted = self.session().await?.query(EVICT, &[]).await;
        self.bulk_session().await?.script(SWEEP).await.and(evicted.map(drop))
    }
}
