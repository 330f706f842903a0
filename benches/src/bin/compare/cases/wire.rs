//! `wire/`: a delta of 100 cell writes is encoded, decoded and compared with the original.

use std::hint::black_box;

use anyhow::Result;
use lazily::{IpcCodec, IpcMessage};
use syncline_benches::{Contender, cell_writes, race};
use syncline_wire::Codec;
use syncline_wire::plain::Frame;

use crate::Comparison;

/// Enough for the clock's own cost not to count.
const REPEATS: u64 = 200;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    for (codec, their_codec, peer) in [
        (Codec::Json, IpcCodec::Json, "lazily json"),
        (Codec::MessagePack, IpcCodec::MessagePack, "lazily msgpack"),
        (Codec::Protobuf, IpcCodec::MessagePack, "lazily msgpack"),
    ] {
        let case = format!("wire/{codec}/delta-100");
        if !comparison.wants(&case) {
            continue;
        }
        let frame = cell_writes();
        let message = IpcCodec::Json.decode(&Codec::Json.encode(&frame))?;
        let ours = repeated("syncline", || {
            Ok(codec.decode::<Frame>(codec.encode(black_box(&frame)))? == frame)
        });
        let theirs = repeated(peer, || {
            Ok(their_codec.decode(&their_codec.encode(black_box::<&IpcMessage>(&message))?)?
                == message)
        });
        comparison.report(&race(&case, &true, ours, vec![theirs])?.per(REPEATS))?;
    }
    Ok(())
}

fn repeated<'a>(
    name: &'static str,
    round_trip: impl Fn() -> Result<bool> + 'a,
) -> Contender<'a, bool> {
    Contender::new(name, move || (0..REPEATS).try_fold(true, |all, _| Ok(all & round_trip()?)))
}
