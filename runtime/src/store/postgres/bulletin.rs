//! Waking the other hubs, by `NOTIFY`. Nothing depends on a notice arriving.
//!
//! A transaction that notifies takes one lock for the whole server at its commit. So notices have a
//! connection of their own, and never share a transaction with saves.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use syncline_wire::RoomName;
use tokio::time::{sleep, timeout};
use tokio_postgres::AsyncMessage;

use super::Postgres;
use super::session::{describe, failed, in_time};
use crate::store::StorageError;

/// The server takes no payload of this size.
const PAYLOAD_BYTES: usize = 8000;

/// The least time between two notices of one hub.
const PAUSE: Duration = Duration::from_millis(2);

/// How often a quiet connection is tried, since a dead one only looks quiet.
const PROBE: Duration = Duration::from_secs(15);

/// What may have changed.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notice {
    pub(crate) rooms: BTreeSet<RoomName>,
    pub(crate) presence: BTreeSet<RoomName>,
    pub(crate) anything: bool,
}

impl Notice {
    fn anything() -> Self {
        Self { anything: true, ..Self::default() }
    }

    fn payload(&self) -> String {
        let json = serde_json::to_string(self).expect("it has only string keys");
        if json.len() < PAYLOAD_BYTES { json } else { Self::anything().payload() }
    }
}

impl Postgres {
    /// Sends what `next` gives, and passes on the other hubs' notices, until the connection fails.
    pub(crate) async fn exchange_notices<F: Future<Output = Notice>>(
        &self,
        next: impl Fn() -> F,
        take: impl Fn(Notice),
    ) -> Result<Infallible, StorageError> {
        let (client, mut connection) =
            in_time(self.address.config.connect(self.address.tls.clone())).await?;
        let own_process = std::sync::OnceLock::new();
        let listen = async {
            let mut messages =
                futures_util::stream::poll_fn(|context| connection.poll_message(context));
            loop {
                let message =
                    messages.next().await.ok_or_else(|| failed("the connection is closed"))?;
                if let AsyncMessage::Notification(notice) =
                    message.map_err(|error| failed(describe(&error)))?
                    && own_process.get() != Some(&notice.process_id())
                {
                    take(
                        serde_json::from_str(notice.payload())
                            .unwrap_or_else(|_| Notice::anything()),
                    );
                }
            }
        };
        let speak = async {
            in_time(client.batch_execute("SET synchronous_commit = off; LISTEN syncline")).await?;
            let process: i32 =
                in_time(client.query_one("SELECT pg_backend_pid()", &[])).await?.get(0);
            own_process.get_or_init(|| process);
            take(Notice::anything());
            let notify = in_time(client.prepare("SELECT pg_notify('syncline', $1)")).await?;
            loop {
                match timeout(PROBE, next()).await {
                    Ok(notice) if self.address.notifies => {
                        in_time(client.execute(&notify, &[&notice.payload()])).await.map(drop)?
                    }
                    Ok(_) => {}
                    Err(_) => in_time(client.check_connection()).await?,
                }
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            ended = listen => ended,
            ended = speak => ended,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_of_too_many_rooms_names_none() {
        let read = |count| {
            let rooms =
                (0..count).map(|number| format!("room/{number}").parse().unwrap()).collect();
            serde_json::from_str::<Notice>(&Notice { rooms, ..Notice::default() }.payload())
                .unwrap()
        };
        assert_eq!((read(500).rooms.len(), read(1000)), (500, Notice::anything()));
    }
}
