//! Stamping a write so that it wins, without spreading a stamp from the future.

use syncline_crdt::HybridClock;
use syncline_wire::native::WriterId;
use syncline_wire::plain::Stamp;
use syncline_wire::{Key, PeerId};

/// A stamp above `seen`, the cell's, and above `latest`, the highest of `peer` in any cell.
///
/// A frontier needs each peer's stamps to rise. So to pass a stamp far ahead of the time, the write
/// goes out under an alias that serves this one cell, and the peer's own clock stays where it is.
pub(super) fn next(
    peer: PeerId,
    key: &Key,
    latest: Option<Stamp>,
    seen: Option<Stamp>,
    now_micros: u64,
) -> Option<Stamp> {
    let own = after(latest, Stamp { wall_time: now_micros, logical: 0, peer })?;
    match seen {
        Some(far)
            if far.wall_time.saturating_sub(own.wall_time)
                > HybridClock::DEFAULT_MAX_LEAD_MICROS =>
        {
            after(seen, Stamp { peer: alias(peer, key), ..own })
        }
        _ => after(seen, own),
    }
}

/// `wanted`, or the least stamp of its peer that is above `floor` whoever made that.
fn after(floor: Option<Stamp>, wanted: Stamp) -> Option<Stamp> {
    let Some(Stamp { wall_time, logical, .. }) = floor else { return Some(wanted) };
    let (wall_time, logical) = match logical.checked_add(1) {
        Some(next) => (wall_time, next),
        None => (wall_time.checked_add(1)?, 0),
    };
    Some(wanted.max(Stamp { wall_time, logical, peer: wanted.peer }))
}

fn alias(peer: PeerId, key: &Key) -> PeerId {
    let mut hasher = blake3::Hasher::new();
    let hash = hasher.update(&peer.get().to_le_bytes()).update(key.as_str().as_bytes()).finalize();
    let bits = u64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at]));
    // Within what JavaScript reads exactly, as a writer id is.
    PeerId::new(WriterId::from_random(bits).get())
}
