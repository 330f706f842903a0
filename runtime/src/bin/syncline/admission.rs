//! `syncline admission`.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, Subcommand};
use syncline::{AdmissionId, Admissions, Epoch, IdempotencyKey, Rights, RoomName};

use crate::args::seconds;
use crate::session::Session;
use crate::tokens::RightsOptions;
use crate::{complain, print_json};

#[derive(Debug, Args)]
#[command(after_help = "Example:
  syncline --token \"$OWNER\" admission claim team/notes
  syncline --token \"$DEVICE\" admission request --write team/notes --note 'the kitchen tablet'
  syncline --token \"$OWNER\" admission list
  syncline --token \"$OWNER\" admission approve ID --revision N
  syncline --token \"$OWNER\" admission invite --read team/notes --ttl 2d --uses 5
  syncline --token \"$GUEST\" admission redeem CODE")]
pub struct AdmissionArgs {
    /// Names the operation, so that repeating it gets the first answer; a random one by default
    #[arg(long, global = true, value_name = "ID")]
    request_id: Option<IdempotencyKey>,
    #[command(subcommand)]
    command: AdmissionCommand,
}

#[derive(Debug, Subcommand)]
enum AdmissionCommand {
    /// Print a JSON line for each admission that you have requested or may decide
    List,
    /// Become the owner of a room that your token may write; each name can be claimed once
    Claim {
        /// The room
        room: RoomName,
    },
    /// Ask the owner of some rooms for access, and print the admission's id and revision
    Request {
        #[command(flatten)]
        rights: RightsOptions,
        /// What the owner should know, such as the device's name
        #[arg(long, default_value = "")]
        note: String,
    },
    /// Grant a pending request; with --read or --write, only that much of it
    Approve {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        rights: RightsOptions,
    },
    /// Make an invitation to rooms that you own, and print it with its code
    Invite {
        #[command(flatten)]
        rights: RightsOptions,
        /// How long it can be redeemed
        #[arg(long, value_name = "SECONDS", default_value = "7d", value_parser = seconds)]
        ttl: Duration,
        /// By how many subjects
        #[arg(long, value_name = "N", default_value = "1")]
        uses: NonZeroU32,
        /// What the owners should know, such as whom it was sent to
        #[arg(long, default_value = "")]
        note: String,
    },
    /// Use an invitation, and print the admission that it gives
    Redeem {
        /// Its code
        #[arg(allow_hyphen_values = true)]
        code: String,
    },
    /// Print a JSON line for each invitation that you have made or may withdraw
    Invitations,
    /// End an invitation; those who have redeemed it stay
    Withdraw {
        /// The invitation
        id: AdmissionId,
    },
    /// Print the answer that one of your operations has had; exit 1 if the hub has recorded none
    LookUp {
        /// Its request id
        id: IdempotencyKey,
    },
    /// Turn a pending request down
    Refuse(Target),
    /// End an approved admission for good, and cut its connections
    Revoke(Target),
    /// As an operator, refuse every token issued to a subject so far
    RevokeTokens {
        /// The subject
        subject: String,
    },
    /// As an operator, let a restored hub admit again
    Reopen {
        /// The revision at which it was closed, as `list` says
        #[arg(long, value_name = "N")]
        revision: u64,
    },
}

#[derive(Debug, Args)]
struct Target {
    /// The admission
    id: AdmissionId,
    /// Its revision, as `list` printed it
    #[arg(long, value_name = "N")]
    revision: u64,
}

pub async fn run(session: &mut Session, args: AdmissionArgs) -> anyhow::Result<()> {
    anyhow::ensure!(
        session.has_hub(),
        "only the hub has admissions; pass --hub or set SYNCLINE_HUB"
    );
    let (hub, AdmissionArgs { request_id, command }) = (session.client.admissions(), args);
    match command {
        AdmissionCommand::List
        | AdmissionCommand::Invitations
        | AdmissionCommand::LookUp { .. } => {
            session.answer(operate(hub, command, "")).await?.unwrap_or(Ok(()))
        }
        _ => once(session, request_id, async |id| operate(hub, command, id).await).await,
    }
}

/// Runs an operation under its id, and says how to repeat it if the hub does not answer.
pub async fn once(
    session: &mut Session,
    request_id: Option<IdempotencyKey>,
    operate: impl AsyncFnOnce(&str) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let request_id = match request_id {
        Some(id) => id.to_string(),
        None => format!("{:016x}", getrandom::u64().map_err(anyhow::Error::msg)?),
    };
    session.answer(operate(&request_id)).await?.unwrap_or_else(|| {
        complain(format_args!(
            "it is not known to have happened; repeat it with --request-id {request_id}"
        ));
        Ok(())
    })
}

async fn operate(
    hub: Admissions,
    command: AdmissionCommand,
    request_id: &str,
) -> anyhow::Result<()> {
    let decided = match command {
        AdmissionCommand::List => {
            let list = hub.list().await?;
            if let Some(revision) = list.closed {
                complain(format_args!(
                    "a restore closed the hub to admissions at revision {revision}"
                ));
            }
            return list.admissions.iter().try_for_each(print_json);
        }
        AdmissionCommand::Claim { room } => return Ok(hub.claim(request_id, room).await?),
        AdmissionCommand::RevokeTokens { subject } => {
            return Ok(hub.revoke_tokens(request_id, &subject).await?);
        }
        AdmissionCommand::Reopen { revision } => {
            return Ok(hub.reopen(request_id, Epoch::new(revision)).await?);
        }
        AdmissionCommand::Request { rights, note } => {
            hub.request(request_id, rights.rights()?, &note).await
        }
        AdmissionCommand::Invitations => {
            return hub.invitations().await?.iter().try_for_each(print_json);
        }
        AdmissionCommand::Invite { rights, ttl, uses, note } => {
            return print_json(
                &hub.invite(request_id, rights.rights()?, ttl, uses.get(), &note).await?,
            );
        }
        AdmissionCommand::Redeem { code } => {
            return print_json(&hub.redeem(request_id, &code).await?);
        }
        AdmissionCommand::Withdraw { id } => return Ok(hub.withdraw(request_id, &id).await?),
        AdmissionCommand::LookUp { id } => {
            return print_json(
                &hub.look_up(id.as_str())
                    .await?
                    .context("the hub has recorded no operation of yours with this id")?,
            );
        }
        AdmissionCommand::Approve { target: Target { id, revision }, rights } => {
            match rights.rights()? {
                all if all == Rights::default() => {
                    hub.approve(request_id, &id, Epoch::new(revision)).await
                }
                some => hub.grant(request_id, &id, Epoch::new(revision), some).await,
            }
        }
        AdmissionCommand::Refuse(Target { id, revision }) => {
            hub.refuse(request_id, &id, Epoch::new(revision)).await
        }
        AdmissionCommand::Revoke(Target { id, revision }) => {
            hub.revoke(request_id, &id, Epoch::new(revision)).await
        }
    };
    print_json(&decided?)
}
