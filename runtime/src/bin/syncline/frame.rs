//! `syncline frame`.

use std::io::{self, Read, Write};

use anyhow::{anyhow, ensure};
use bytes::Bytes;
use syncline_wire::native::Envelope;
use syncline_wire::plain::Frame;
use syncline_wire::{Codec, DEFAULT_MAX_FRAME_BYTES};

use crate::Ending;

pub fn run(from: Codec, to: Codec) -> anyhow::Result<Ending> {
    let mut input = Vec::new();
    io::stdin().take(DEFAULT_MAX_FRAME_BYTES as u64 + 1).read_to_end(&mut input)?;
    ensure!(
        input.len() <= DEFAULT_MAX_FRAME_BYTES,
        "the frame is over the limit of {DEFAULT_MAX_FRAME_BYTES} bytes"
    );
    let without_mark = input.strip_prefix("\u{feff}".as_bytes()).filter(|_| from.is_text());
    let input = Bytes::copy_from_slice(without_mark.unwrap_or(&input));

    let output = match (from.decode::<Frame>(input.clone()), from.decode::<Envelope>(input)) {
        (Ok(frame), _) => to.encode(&frame),
        (_, Ok(envelope)) => to.encode(&envelope),
        (Err(plain), Err(native)) if plain == native => return Err(plain.into()),
        (Err(plain), Err(native)) => {
            return Err(anyhow!("as a plain frame, {plain}; as a room envelope, {native}"));
        }
    };
    let mut out = io::stdout();
    out.write_all(&output)?;
    // The output is exactly the frame, so only a person gets a line break.
    if to.is_text() && io::IsTerminal::is_terminal(&out) {
        writeln!(out)?;
    }
    out.flush()?;
    Ok(Ending::Done)
}
