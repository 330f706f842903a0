//! Transactions. Every statement is in one that brings its own settings, so nothing is left on a
//! connection, and nothing that a pooler's other clients have left there matters.

use std::mem;
use std::pin::pin;
use std::time::Duration;

use deadpool::managed::{Object, PoolError};
use futures_util::future::{try_join, try_join_all};
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tokio_postgres::Row;

use super::Postgres;
use super::connection::{PATIENCE, failed, in_time, within};
use super::dialer::{Dialer, SERVER, Server};
use super::statement::{Parameters, Statement, typed};
use crate::store::StorageError;

/// - A hub that hangs gives up its locks.
/// - Every statement finds its rows by index, however small a table was when it was last analysed.
/// - The warning of a commit that no standby acknowledged gets through.
const SETTINGS: &str = "
    SET LOCAL idle_in_transaction_session_timeout = '10s';
    SET LOCAL lock_timeout = '20s';
    SET LOCAL enable_seqscan = off;
    SET LOCAL plan_cache_mode = force_generic_plan;
    SET LOCAL jit = off;
    SET LOCAL client_min_messages = warning";

/// A commit that takes longer is logged while it still waits.
const SLOW_COMMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// Its commit waits for the disk and any synchronous standby, whatever the server's default.
    Durable,
    /// It waits for no standby. It only reads, or writes what nobody is told of.
    Local,
    /// The same, and it reads the store as of one moment.
    Snapshot,
}

impl Kind {
    fn opening(self, application: &str) -> String {
        let isolation = if self == Self::Snapshot { "REPEATABLE READ" } else { "READ COMMITTED" };
        let commit = match self {
            Self::Durable => {
                "CASE current_setting('synchronous_commit') WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END"
            }
            Self::Local | Self::Snapshot => "'local'",
        };
        // Hubs know each other by it, and a pooler may have changed it.
        let application = application.replace('\\', r"\\").replace('\'', "''");
        format!(
            "BEGIN ISOLATION LEVEL {isolation}; {SETTINGS}; SET LOCAL application_name = E'{application}';
            SELECT {SERVER}, set_config('synchronous_commit', {commit}, true)"
        )
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// It begins with its first statements, in the same round trip.
    Unopened,
    Open,
    /// The server has yet to answer.
    Waiting,
    Committed,
}

/// One that is dropped before its commit has its connection closed, which rolls back.
pub(super) struct Transaction {
    store: Postgres,
    connection: Option<Object<Dialer>>,
    kind: Kind,
    state: State,
    permit: Option<OwnedSemaphorePermit>,
    /// Known once a statement has run.
    pub(super) server: Server,
}

impl Postgres {
    pub(super) async fn begin(&self, kind: Kind) -> Result<Transaction, StorageError> {
        let patience = PATIENCE.max(self.dialer().address.connect_timeout);
        let connection = within(patience, self.pool.get()).await?.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => failed(other),
        })?;
        Ok(Transaction {
            store: self.clone(),
            connection: Some(connection),
            kind,
            state: State::Unopened,
            permit: None,
            server: Server::default(),
        })
    }

    /// One for work that can take long, which holds up no save.
    pub(super) async fn begin_bulk(&self, kind: Kind) -> Result<Transaction, StorageError> {
        let permit = self.bulk.clone().acquire_owned().await.map_err(failed)?;
        let mut transaction = self.begin(kind).await?;
        transaction.permit = Some(permit);
        Ok(transaction)
    }
}

impl Transaction {
    /// Runs statements in order, in one round trip, and returns the rows of each.
    pub(super) async fn pipeline(
        &mut self,
        steps: &[Statement<'_>],
    ) -> Result<Vec<Vec<Row>>, StorageError> {
        let before = mem::replace(&mut self.state, State::Waiting);
        let connection = self.connection.as_ref().expect("it is taken only on drop");
        let (client, dialer) = (&connection.client, self.store.dialer());
        let open = async {
            if before == State::Unopened {
                let opening = self.kind.opening(&dialer.address.application);
                let answer = dialer.promptly(client.simple_query(&opening)).await?;
                self.server = dialer.read_server(&answer)?;
            }
            Ok(())
        };
        let values = Vec::from_iter(steps.iter().map(|(_, values)| typed(values)));
        let run = async |index: usize| client.query_typed(steps[index].0, &values[index]).await;
        // The driver sends each when it is first polled. One that cannot be sent stops those behind it.
        let rows = try_join(open, in_time(try_join_all((0..steps.len()).map(run)))).await;
        connection.check_acknowledged()?;
        let ((), rows) = rows?;
        self.state = State::Open;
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
        one(self.query(sql, values).await?)
    }

    /// For what cannot share a round trip with the opening.
    async fn start_waiting(&mut self) -> Result<&tokio_postgres::Client, StorageError> {
        self.pipeline(&[]).await?;
        self.state = State::Waiting;
        Ok(&self.connection.as_ref().expect("it is taken only on drop").client)
    }

    /// Takes rows as they come, however many there are.
    pub(super) async fn stream(
        &mut self,
        sql: &str,
        values: Parameters<'_>,
        mut take: impl FnMut(Row) -> Result<(), StorageError>,
    ) -> Result<(), StorageError> {
        let client = self.start_waiting().await?;
        let mut rows = in_time(client.query_typed_raw(sql, typed(values))).await?.boxed();
        while let Some(row) = in_time(rows.try_next()).await? {
            take(row).inspect_err(|_| self.state = State::Open)?;
        }
        self.state = State::Open;
        Ok(())
    }

    /// Runs statements without parameters.
    pub(super) async fn script(&mut self, sql: &str) -> Result<(), StorageError> {
        in_time(self.start_waiting().await?.batch_execute(sql)).await?;
        self.state = State::Open;
        Ok(())
    }

    /// Runs these, and commits. If one fails, the server takes the commit for a rollback.
    pub(super) async fn commit(mut self, steps: &[Statement<'_>]) -> Result<Ended, StorageError> {
        let rows = self.commit_all(steps).await?.pop().unwrap_or_default();
        Ok(Ended { rows, server: mem::take(&mut self.server) })
    }

    /// The same, with the rows of each.
    pub(super) async fn commit_all(
        &mut self,
        steps: &[Statement<'_>],
    ) -> Result<Vec<Vec<Row>>, StorageError> {
        let (store, kind) = (self.store.clone(), self.kind);
        let steps = [steps, &[("COMMIT", &[][..])]].concat();
        let mut rows = log_if_slow(store.dialer(), kind, self.pipeline(&steps)).await?;
        self.state = State::Committed;
        rows.pop();
        Ok(rows)
    }

    pub(super) async fn commit_one(
        self,
        sql: &str,
        values: Parameters<'_>,
    ) -> Result<Ended, StorageError> {
        self.commit(&[(sql, values)]).await
    }
}

async fn log_if_slow<T>(dialer: &Dialer, kind: Kind, commit: impl Future<Output = T>) -> T {
    let mut commit = pin!(commit);
    if kind == Kind::Durable {
        if let Ok(ended) = timeout(SLOW_COMMIT, &mut commit).await {
            return ended;
        }
        let cause = match dialer.has_standby() {
            true => "its synchronous standby is probably away or behind; see pg_stat_replication",
            false => "its disk, a lock or the network may be holding it up; see pg_stat_activity",
        };
        tracing::warn!("a commit has waited {SLOW_COMMIT:?} for PostgreSQL: {cause}");
    }
    commit.await
}

/// A transaction that has committed.
pub(super) struct Ended {
    /// Those of its last statement.
    pub(super) rows: Vec<Row>,
    pub(super) server: Server,
}

pub(super) fn one(mut rows: Vec<Row>) -> Result<Row, StorageError> {
    rows.pop().ok_or_else(|| failed("a row is missing"))
}

impl Drop for Transaction {
    fn drop(&mut self) {
        let is_unfinished = matches!(self.state, State::Open | State::Waiting);
        let Some(connection) = self.connection.take_if(|_| is_unfinished) else { return };
        match tokio::runtime::Handle::try_current() {
            // A server process that waits for a lock or a standby does not notice that its client has gone. It
            // keeps its place in the pool meanwhile, or each retry would add one until the server is full.
            Ok(runtime) if self.state == State::Waiting => {
                let permit = self.permit.take();
                runtime.spawn(async move {
                    _ = in_time(connection.client.check_connection()).await;
                    drop((Object::take(connection), permit));
                });
            }
            _ => drop(Object::take(connection)),
        }
    }
}
