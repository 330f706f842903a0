//! The options of a client and of a save, as TypeScript writes them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use syncline_replica::engine::Room;
use syncline_replica::{ReplicaConfig, Terms, Ticket};
use syncline_wire::native::{Json, Lease};
use syncline_wire::{IdempotencyKey, MutatorName, RoomName};

use crate::error::Fault;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Options {
    pub hubs: usize,
    token: Option<String>,
    can_renew: bool,
    #[serde(default)]
    limits: BTreeMap<String, u64>,
    #[serde(default)]
    timing: BTreeMap<String, u64>,
}

impl Options {
    pub fn config(self) -> Result<ReplicaConfig, Fault> {
        let mut config = ReplicaConfig::default();
        config.token = self.token.map(|token| token.parse()).transpose().map_err(Fault::invalid)?;
        config.can_renew = self.can_renew;
        let ReplicaConfig { limits, timing, .. } = &mut config;
        for (name, value) in self.limits {
            let size = || {
                usize::try_from(value)
                    .map_err(|_| Fault::invalid(format_args!("{name} must be below 4 GiB")))
            };
            match &*name {
                "saveBytes" => limits.save_bytes = size()?,
                "queueBytes" => limits.queue_bytes = size()?,
                "roomBytes" => limits.room_bytes = size()?,
                "keptBytes" => limits.kept_bytes = size()?,
                "activityBytes" => limits.activity_bytes = size()?,
                "watchBytes" => limits.watch_bytes = size()?,
                "blobBytes" => limits.blob_bytes = value,
                "roomBlobBytes" => limits.room_blob_bytes = value,
                "presenceBytes" => limits.presence_bytes = size()?,
                "adoptingRooms" => limits.adopting_rooms = size()?,
                "adoptedRooms" => limits.adopted_rooms = size()?,
                _ => return Err(Fault::invalid(format_args!("unknown limit {name:?}"))),
            }
        }
        for (name, value) in self.timing {
            *match &*name {
                "heartbeat" => &mut timing.heartbeat,
                "silence" => &mut timing.silence,
                "request" => &mut timing.request,
                "firstRetry" => &mut timing.first_retry,
                "longestRetry" => &mut timing.longest_retry,
                "renewal" => &mut timing.renewal,
                "blobGrace" => &mut timing.blob_grace,
                _ => return Err(Fault::invalid(format_args!("unknown timing {name:?}"))),
            } = Duration::from_millis(value);
        }
        Ok(config)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SaveOptions {
    call: Option<(MutatorName, Json)>,
    undo: Option<(MutatorName, Json)>,
    label: Option<String>,
    idempotency_key: Option<IdempotencyKey>,
    expires_in: Option<f64>,
    lease: Option<(RoomName, u64)>,
    message: Option<String>,
    /// Saves that were made here, and those that only this tab's host has.
    #[serde(default)]
    after: Vec<Ticket>,
    #[serde(default)]
    after_at_host: Vec<Ticket>,
}

impl SaveOptions {
    pub fn terms(self, room: &Room) -> Result<Terms, Fault> {
        let mut terms = Terms::default();
        (terms.call, terms.idempotency_key, terms.after, terms.message) =
            (self.call, self.idempotency_key, self.after, self.message);
        (terms.undo, terms.label) = (self.undo, self.label);
        terms.expires_in = self.expires_in.map(|time| duration("expiresIn", time)).transpose()?;
        terms.lease = self.lease.map(|(name, fence)| Lease::new(name, fence, 0));
        for ticket in self.after_at_host {
            terms.after.push(room.share(|replica, name| replica.name_at_host(name, ticket))?);
        }
        Ok(terms)
    }
}

pub fn duration(name: &str, milliseconds: f64) -> Result<Duration, Fault> {
    Duration::try_from_secs_f64(milliseconds / 1e3)
        .map_err(|_| Fault::invalid(format_args!("{name} must be a number of milliseconds from 0")))
}
