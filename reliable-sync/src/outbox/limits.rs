//! The watermarks of an outbox.

/// How much an [`Outbox`](super::Outbox) holds.
///
/// It is full once either high watermark is reached, and stays so until both measures are down to
/// the low one. An empty outbox takes one frame of any size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OutboxLimits {
    /// The high watermark in frames. Default: 1,048,576.
    pub frames: usize,
    /// The high watermark in bytes, as stored. Default: 256 MiB.
    pub bytes: usize,
    /// The low watermark, as a share of the high ones. The distance keeps a producer from being
    /// stopped and started for every frame. Default: 75.
    pub low_percent: u8,
    /// The most stored bytes to fuse into one delta. Keep it well under the link's frame limit.
    /// Default: 64 KiB.
    pub fused_bytes: usize,
}

impl Default for OutboxLimits {
    fn default() -> Self {
        Self { frames: 1 << 20, bytes: 256 << 20, low_percent: 75, fused_bytes: 64 << 10 }
    }
}

impl OutboxLimits {
    pub(super) fn is_full(&self, was_full: bool, frames: usize, bytes: usize) -> bool {
        let is_over = |level: usize, high: usize| {
            let low = high as u128 * u128::from(self.low_percent) / 100;
            level >= high.max(1) || (was_full && level as u128 > low)
        };
        is_over(frames, self.frames) || is_over(bytes, self.bytes)
    }
}
