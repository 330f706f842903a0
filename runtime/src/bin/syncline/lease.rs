//! `syncline lease`.

use std::time::Duration;

use clap::{Args, Subcommand};
use syncline::{IdempotencyKey, Lease, RoomName};

use crate::admission::once;
use crate::args::seconds;
use crate::print_json;
use crate::session::Session;

#[derive(Debug, Subcommand)]
pub enum LeaseCommand {
    /// Take it, unless another holds it, and print its fence for `--lease NAME --fence N`
    Acquire {
        /// Any name that the token could write as a room
        name: RoomName,
        /// How long it lasts
        #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
        ttl: Duration,
        /// Names the operation, so that repeating it gets the first answer; a random one by default
        #[arg(long, value_name = "ID")]
        request_id: Option<IdempotencyKey>,
    },
    /// Keep it for longer, unless another has taken it
    Renew {
        #[command(flatten)]
        held: Held,
        /// How long it lasts from now
        #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = seconds)]
        ttl: Duration,
    },
    /// Give it up
    Release(Held),
}

#[derive(Debug, Args)]
pub struct Held {
    /// The lease
    name: RoomName,
    /// Its fence, as `acquire` printed it
    #[arg(long, value_name = "N")]
    fence: u64,
}

pub async fn run(session: &mut Session, command: LeaseCommand) -> anyhow::Result<()> {
    anyhow::ensure!(session.has_hub(), "only the hub has leases; pass --hub or set SYNCLINE_HUB");
    let (hub, lease) =
        (session.client.admissions(), |Held { name, fence }| Lease::new(name, fence, 0));
    match command {
        LeaseCommand::Acquire { name, ttl, request_id } => {
            once(session, request_id, async |id| print_json(&hub.acquire(id, name, ttl).await?))
                .await
        }
        LeaseCommand::Renew { held, ttl } => session
            .answer(hub.renew(&lease(held), ttl))
            .await?
            .map_or(Ok(()), |renewed| print_json(&renewed?)),
        LeaseCommand::Release(held) => {
            Ok(session.answer(hub.release(&lease(held))).await?.unwrap_or(Ok(()))?)
        }
    }
}
