//! Every limit and deadline that a hub goes by, as an option.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use bytesize::ByteSize;
use clap::Args;
use syncline::{Limits, Timing};

use crate::args::seconds;

#[derive(Default)]
struct Settings {
    limits: Limits,
    timing: Timing,
}

/// Each row is an option, the setting that it gives, the name of its value and its parser.
macro_rules! options {
    ($($(#[$help:meta])+ $option:ident: $type:ty = $group:ident.$field:ident, $value:literal, $parser:ident;)+) => {
        #[derive(Args)]
        #[command(next_help_heading = "Limits, retention and deadlines (such as 8MiB, 1000, 30s or 7d)")]
        pub struct LimitOptions {$(
            $(#[$help])+
            #[arg(long, value_name = $value, value_parser = |text: &str| -> anyhow::Result<$type> { $parser(text) })]
            #[arg(default_value = Settings::default().$group.$field.shown($value))]
            $option: $type,
        )+}

        impl LimitOptions {
            pub fn settings(&self) -> (Limits, Timing) {
                let mut settings = Settings::default();
                $(settings.$group.$field = self.$option;)+
                (settings.limits, settings.timing)
            }
        }
    };
}

options! {
    /// The largest frame, and the largest body over HTTP
    max_frame_bytes: usize = limits.frame_bytes, "BYTES", frame;
    /// The largest save; at most half a frame
    max_save_bytes: usize = limits.save_bytes, "BYTES", size;
    /// The largest CRDT cell, compressed; at most five eighths of a frame
    max_cell_bytes: usize = limits.cell_bytes, "BYTES", size;
    /// The largest result of a mutator
    max_result_bytes: usize = limits.result_bytes, "BYTES", size;
    /// The largest presence of one peer
    max_presence_bytes: usize = limits.presence_bytes, "BYTES", size;
    /// The quota of each room
    max_room_bytes: usize = limits.room_bytes, "BYTES", size;
    /// The largest blob
    max_blob_bytes: u64 = limits.blob_bytes, "BYTES", size;
    /// The quota of each room's blobs
    max_room_blob_bytes: u64 = limits.room_blob_bytes, "BYTES", size;
    /// The most connections at once, and HTTP requests among them
    max_connections: usize = limits.links, "N", count;
    /// The most rooms on each
    max_rooms_per_connection: usize = limits.rooms_per_link, "N", count;
    /// The most saves a second from each principal; the rest wait
    max_saves_per_second: u32 = limits.saves_per_second, "N", count;
    /// How often each hour a principal may have forbidden saves recorded, ask for admission, invite or redeem
    max_refusals_per_hour: u32 = limits.refusals_per_hour, "N", count;
    /// The most pending requests for admission
    max_pending_admissions: usize = limits.pending_admissions, "N", count;
    /// The most of them from one principal
    max_pending_admissions_per_principal: usize = limits.pending_admissions_per_principal, "N", count;
    /// The largest such request, or invitation
    max_admission_bytes: usize = limits.admission_bytes, "BYTES", size;
    /// The most open invitations from one principal
    max_invitations_per_principal: usize = limits.invitations_per_principal, "N", count;
    /// How much of a connection's input may wait for the disk
    max_backlog_bytes: usize = limits.backlog_bytes, "BYTES", piece;
    /// The size at which a frame of saves or cells is closed
    batch_bytes: usize = limits.batch_bytes, "BYTES", piece;
    /// A longer frame travels in parts of this size
    part_bytes: usize = limits.part_bytes, "BYTES", piece;
    /// About how much memory the cells of all rooms may take; the rest are read from the store as they are needed
    cache_bytes: usize = limits.cache_bytes, "BYTES", size;
    /// How much of each room's log is kept, for readers and webhooks that are behind
    keep_log_bytes: usize = limits.log_bytes, "BYTES", size;
    /// How much of each room's latest reasons and results is kept
    keep_detail_bytes: usize = limits.detail_bytes, "BYTES", size;
    /// How long an idempotency key or a request id is kept
    keep_keys: Duration = timing.key_retention, "SECONDS", above_zero;
    /// How long a blob that nothing names is kept
    keep_unused_blobs: Duration = timing.blob_grace, "SECONDS", above_zero;
    /// How long a request for admission waits for a decision
    keep_requests: Duration = timing.admission, "SECONDS", above_zero;
    /// How long a room that nobody uses stays in memory
    keep_idle_rooms: Duration = timing.idle_room, "SECONDS", above_zero;
    /// How long a connection has to open or to send its next request, and again to present its token
    handshake_timeout: Duration = timing.handshake, "SECONDS", seconds;
    /// How long a peer may be silent or stalled; keep it above the clients' heartbeat of 5 s
    silence_timeout: Duration = timing.silence, "SECONDS", above_zero;
    /// How long the hub itself keeps trying an HTTP request that is put off
    request_timeout: Duration = timing.request, "SECONDS", above_zero;
    /// The time between pings on plain links and on streams of events
    heartbeat: Duration = timing.heartbeat, "SECONDS", above_zero;
    /// The first pause after a failed delivery
    first_retry: Duration = timing.first_retry, "SECONDS", above_zero;
    /// The longest such pause
    longest_retry: Duration = timing.longest_retry, "SECONDS", above_zero;
    /// How often a hub on PostgreSQL looks for what it was not told of
    poll_interval: Duration = timing.poll, "SECONDS", above_zero;
}

/// A default, as its option takes it.
trait Shown {
    fn shown(self, unit: &str) -> String;
}

impl Shown for Duration {
    fn shown(self, _: &str) -> String {
        shown_time(self)
    }
}

impl Shown for u64 {
    fn shown(self, unit: &str) -> String {
        let fits = |(shift, _): &(u32, &str)| unit == "BYTES" && self.trailing_zeros() >= *shift;
        let (shift, unit) =
            [(30, "GiB"), (20, "MiB"), (10, "KiB")].into_iter().find(fits).unwrap_or_default();
        format!("{}{unit}", self >> shift)
    }
}

impl Shown for usize {
    fn shown(self, unit: &str) -> String {
        (self as u64).shown(unit)
    }
}

impl Shown for u32 {
    fn shown(self, unit: &str) -> String {
        u64::from(self).shown(unit)
    }
}

pub fn shown_time(time: Duration) -> String {
    const DAY: u64 = 24 * 3600;
    match time.as_secs() {
        seconds @ DAY.. if seconds % DAY == 0 => format!("{}d", seconds / DAY),
        _ => humantime::format_duration(time).to_string(),
    }
}

pub fn size<T: TryFrom<u64>>(text: &str) -> anyhow::Result<T> {
    let ByteSize(bytes) =
        text.parse().map_err(|_| anyhow!("give bytes, or a size such as 64KiB or 2GB"))?;
    T::try_from(bytes).ok().context("it is too large")
}

fn piece(text: &str) -> anyhow::Result<usize> {
    size(text).and_then(|bytes| {
        Some(bytes).filter(|bytes| *bytes >= 1 << 10).context("it is at least 1KiB")
    })
}

fn frame(text: &str) -> anyhow::Result<usize> {
    let bytes: u32 = size(text)?;
    ensure!(bytes >= 32 << 10, "it is at least 32KiB");
    Ok(bytes as usize)
}

fn count<T: TryFrom<u64>>(text: &str) -> anyhow::Result<T> {
    T::try_from(text.parse::<std::num::NonZeroU64>()?.get()).ok().context("it is too large")
}

pub fn above_zero(text: &str) -> anyhow::Result<Duration> {
    let time = seconds(text)?;
    ensure!(
        (Duration::from_millis(1)..=Duration::from_secs(100 * 366 * 24 * 3600)).contains(&time),
        "it is from 1ms to 100 years"
    );
    Ok(time)
}

#[cfg(test)]
mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    /// A hub has no use for these, or takes them elsewhere.
    const OTHERS: [&str; 10] = [
        "queue_bytes",
        "in_flight_bytes",
        "kept_bytes",
        "activity_bytes",
        "watch_bytes",
        "held_bytes",
        "adopting_rooms",
        "adopted_rooms",
        "renewal",
        "token_skew",
    ];

    fn settings(arguments: Vec<String>) -> String {
        let matches = LimitOptions::augment_args(Command::new("serve").no_binary_name(true))
            .get_matches_from(arguments);
        format!("{:#?}", LimitOptions::from_arg_matches(&matches).unwrap().settings())
    }

    #[test]
    fn every_setting_has_an_option_with_its_default() {
        let usual = settings(Vec::new());
        assert_eq!(usual, format!("{:#?}", (Limits::default(), Timing::default())));
        let command = LimitOptions::augment_args(Command::new("serve"));
        let changed = settings(
            command
                .get_arguments()
                .map(|it| format!("--{}=54321", it.get_long().unwrap()))
                .collect(),
        );
        let unchanged = usual.lines().zip(changed.lines()).filter(|(one, other)| one == other);
        assert_eq!(
            Vec::from_iter(unchanged.filter_map(|(line, _)| Some(line.split_once(':')?.0.trim()))),
            OTHERS
        );
    }
}
