//! How much a run exercised.

use std::fmt;
use std::ops::AddAssign;

macro_rules! tally {
    ($($field:ident: $words:literal,)*) => {
        /// How often each thing happened.
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct Tally {
            $(pub(super) $field: u64,)*
        }

        impl Tally {
            /// Each count, with what it counts.
            pub fn counts(&self) -> impl Iterator<Item = (u64, &'static str)> {
                [$((self.$field, $words),)*].into_iter()
            }
        }

        impl AddAssign for Tally {
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

tally! {
    frames: "frames",
    lost: "lost",
    duplicated: "duplicated",
    delayed: "delayed",
    reordered: "out of order",
    partitions: "partitions",
    skews: "changes of a clock",
    accepted: "saves accepted",
    returned: "returned",
    rebased: "accepted after a rebase",
    runs: "runs sent",
    selections: "selections",
    changes_of_rights: "changes of rights by key",
    excerpts: "excerpts sent",
    widenings: "snapshots of part of a room that build on what is held",
    retries: "retried",
    deferrals: "deferrals",
    full_queues: "edits refused by a full queue",
    openings: "openings of a replica",
    crashes: "crashes",
    disk_failures: "disk failures",
    resumed_snapshots: "snapshots carried on",
    windows: "snapshots that moved on to a later cursor",
    cell_reads: "reads of cells on demand",
    outdated_reads: "of them too late",
    paged_openings: "openings of a paged replica",
    replacements: "changes of its cells in bulk",
    copies: "copied replicas",
    restores: "restores",
    rewinds: "rewinds",
    renewals: "renewals of a token",
    expiries: "links closed at expiry",
    revocations: "revocations",
    pauses: "pauses for a token",
    removals: "rooms not found",
    withdrawals: "rooms withdrawn",
    lost_and_barred: "rooms archived for want of access",
    strangers: "tokens of another principal",
    parts: "parts of long frames",
    chunks: "chunks of blobs stored",
    downloads: "blobs fetched",
    vain_lookups: "names of no blob looked up",
    collected: "blobs collected",
    presences: "updates of presence",
    patches: "updates as patches",
    rollbacks: "updates by a rollback",
    adoptions: "rooms adopted",
    releases: "released",
    vain_dials: "dials that failed or hung",
    commits_followed: "commits of another hub followed",
    lock_waits: "waits for a room's lock",
    commits_postponed: "commits put off for a new lock",
    store_restarts: "restarts of a shared store",
    deliveries: "saves delivered to a webhook",
    gaps: "gaps that it was told of",
    redemptions: "invitations redeemed",
    jobs: "saves under a lease",
    superseded: "superseded",
    forecasts: "passes over queued calls",
    views: "views of the past",
    not_kept: "refused as not kept",
    history_reads: "reads of history",
    switches: "switches of history",
    entries: "entries of activity",
    differences: "differences",
    passages: "passages with authors",
    named_views: "views that only a name has kept",
    reverts: "reverts",
    imports: "rooms exported and imported",
    imported_saves: "saves imported with their authors",
    erasures: "erasures",
    deletions: "deletions",
    late_saves: "saves returned from a deleted room",
    mesh_saves: "saves in meshes",
    mesh_frames: "frames in meshes",
    mesh_pulls: "pulls",
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> =
            self.counts().map(|(count, words)| format!("{count} {words}")).collect();
        formatter.write_str(&counts.join(", "))
    }
}
