//! Connections, their settings, and their deadlines.

use std::error::Error;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio_postgres::Row;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;

use super::Postgres;
use super::address::Address;
use crate::store::StorageError;

/// How long the server may take over one step.
const PATIENCE: Duration = Duration::from_secs(30);

/// - A commit waits for the disk and any synchronous standby, whatever the server's default.
/// - A hub that hangs gives up its locks.
/// - Every statement finds its rows by index, and a plan made while a table was small must not outlive that.
const SETTINGS: &str = "
    SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
        WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '10s';
    SET lock_timeout = '20s';
    SET enable_seqscan = off;
    SET plan_cache_mode = force_generic_plan;
    SET jit = off;
    SET client_min_messages = warning;";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// A connection. One that is dropped in a transaction, or after a failure, is closed, which rolls back.
pub(super) struct Session {
    client: Option<Object>,
    is_sound: bool,
    is_in_transaction: bool,
    permit: Option<OwnedSemaphorePermit>,
}

pub(super) fn pool(address: &Address) -> Pool {
    let prepare = Hook::async_fn(|client, _| {
        Box::pin(async {
            client.batch_execute(SETTINGS).await.map_err(HookError::Backend)?;
            let sql = "SELECT current_setting('fsync')::bool, current_setting('server_encoding')";
            let server = client.query_one(sql, &[]).await.map_err(HookError::Backend)?;
            match (server.get(0), server.get(1)) {
                (true, "UTF8" | "SQL_ASCII") => Ok(()),
                (true, _) => Err(HookError::message("the database's encoding must be UTF8")),
                (false, _) => Err(HookError::message(
                    "the server has fsync off, so a crash could lose confirmed saves",
                )),
            }
        })
    });
    let manager = Manager::new(address.config.clone(), address.tls.clone());
    let pool = Pool::builder(manager).max_size(address.connections).post_create(prepare);
    pool.build().expect("only the pool's own timeouts need a runtime")
}

/// The driver's errors keep their causes apart. The server's details are left out, since they quote rows.
pub(super) fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(server), _) => server.message().to_owned(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

pub(super) fn failed(cause: impl std::fmt::Display) -> StorageError {
    StorageError::Failed(format!("PostgreSQL: {cause}"))
}

pub(super) async fn in_time<T>(
    step: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, StorageError> {
    patiently(step).await?.map_err(|error| match error.code() {
        Some(&SqlState::LOCK_NOT_AVAILABLE) => StorageError::InUse("a lock in PostgreSQL".into()),
        _ => failed(describe(&error)),
    })
}

async fn patiently<T>(step: impl Future<Output = T>) -> Result<T, StorageError> {
    tokio::time::timeout(PATIENCE, step)
        .await
        .map_err(|_| failed(format_args!("no answer within {PATIENCE:?}")))
}

impl Postgres {
    pub(super) async fn session(&self) -> Result<Session, StorageError> {
        let client = patiently(self.pool.get()).await?.map_err(|error| match error {
            PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => {
                failed(describe(&error))
            }
            PoolError::PostCreateHook(HookError::Message(why)) => {
                StorageError::Unsuitable(format!("PostgreSQL: {why}"))
            }
            other => failed(other),
        })?;
        Ok(Session { client: Some(client), is_sound: true, is_in_transaction: false, permit: None })
    }

    /// One for work that can take long, which holds up no save.
    pub(super) async fn bulk_session(&self) -> Result<Session, StorageError> {
        let permit = self.bulk.clone().acquire_owned().await.map_err(failed)?;
        let mut session = self.session().await?;
        session.permit = Some(permit);
        Ok(session)
    }
}

impl Session {
    fn client(&self) -> &Object {
        self.client.as_ref().expect("it is taken only on drop")
    }

    /// Runs statements in order, in one round trip, and returns the rows of each.
    pub(super) async fn pipeline(
        &mut self,
        steps: &[(&str, Parameters<'_>)],
    ) -> Result<Vec<Vec<Row>>, StorageError> {
        self.is_sound = false;
        let client = self.client();
        let rows = in_time(async {
            let statements =
                try_join_all(steps.iter().map(|(sql, _)| client.prepare_cached(sql))).await?;
            // The driver sends each when it is first polled. One that cannot be sent stops those behind it.
            try_join_all(
                statements
                    .iter()
                    .zip(steps)
                    .map(|(statement, (_, values))| client.query(statement, values)),
            )
            .await
        })
        .await?;
        self.is_sound = true;
        Ok(rows)
    }

    pub(super) async fn query(
        &mut self,
        sql: &str,
        values: Parameters<'_>,
    ) -> Result<Vec<Row>, StorageError> {
        Ok(self.pipeline(&[(sql, values)]).await?.remove(0))
    }

    pub(super) async fn query_one(
        &mut self,
        sql: &str,
        values: Parameters<'_>,
    ) -> Result<Row, StorageError> {
        self.query(sql, values).await?.pop().ok_or_else(|| failed("a row is missing"))
    }

    /// Takes rows as they come, however many there are.
    pub(super) async fn stream(
        &mut self,
        sql: &str,
        values: Parameters<'_>,
        mut take: impl FnMut(Row) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        self.is_sound = false;
        let statement = in_time(self.client().prepare_cached(sql)).await?;
        let mut rows =
            in_time(self.client().query_raw(&statement, values.iter().copied())).await?.boxed();
        while let Some(row) = in_time(rows.try_next()).await? {
            take(row)?;
        }
        self.is_sound = true;
        Ok(())
    }

    /// Runs statements without parameters.
    pub(super) async fn script(&mut self, sql: &str) -> Result<(), StorageError> {
        self.is_sound = false;
        in_time(self.client().batch_execute(sql)).await.map(|()| self.is_sound = true)
    }

    /// Starts a transaction with this script.
    pub(super) async fn begin(&mut self, sql: &str) -> Result<(), StorageError> {
        self.is_in_transaction = true;
        self.script(sql).await
    }

    /// Starts a transaction, and runs these in it.
    pub(super) async fn begin_with(
        &mut self,
        steps: &[(&str, Parameters<'_>)],
    ) -> Result<Vec<Vec<Row>>, StorageError> {
        self.is_in_transaction = true;
        Ok(self.pipeline(&[&[("BEGIN", &[][..])], steps].concat()).await?.split_off(1))
    }

    /// Runs these, and commits. If one fails, the server takes the commit for a rollback.
    pub(super) async fn finish(
        &mut self,
        steps: &[(&str, Parameters<'_>)],
    ) -> Result<(), StorageError> {
        self.pipeline(&[steps, &[("COMMIT", &[][..])]].concat()).await?;
        self.is_in_transaction = false;
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.client.take_if(|_| self.is_in_transaction || !self.is_sound).map(Object::take);
    }
}
