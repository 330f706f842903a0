//! Compact JSON, with a choice of how byte strings are written.

use std::io;

use base64::engine::general_purpose::STANDARD;
use base64::write::EncoderWriter;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::ser::Formatter;

use super::{Codec, DecodeError};

pub(super) fn encode(message: &impl Serialize, bytes_as: impl Formatter) -> Vec<u8> {
    let mut json = Vec::with_capacity(256);
    message
        .serialize(&mut serde_json::Serializer::with_formatter(&mut json, bytes_as))
        .expect("frames have only string keys, and a Vec takes every write");
    json
}

pub(super) fn decode<M: DeserializeOwned>(json: &[u8]) -> Result<M, DecodeError> {
    serde_json::from_slice(json).map_err(|error| DecodeError::malformed(Codec::Json, error))
}

/// `[1,2,3]`: the canonical form of plain frames.
pub(super) struct ByteArrays;

impl Formatter for ByteArrays {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        out.write_all(b"[")?;
        let mut chunks = bytes.chunks(64).peekable();
        while let Some(chunk) = chunks.next() {
            let (mut text, mut end) = ([0; 4 * 64], 0);
            for &byte in chunk {
                text[end..end + 4].copy_from_slice(&DECIMALS[usize::from(byte)]);
                end += 2 + usize::from(byte >= 10) + usize::from(byte >= 100);
            }
            out.write_all(&text[..end - usize::from(chunks.peek().is_none())])?;
        }
        out.write_all(b"]")
    }
}

/// Each byte's digits, padded with commas. Copying all four and keeping one comma needs no branch.
static DECIMALS: [[u8; 4]; 256] = {
    let mut table = [[b','; 4]; 256];
    let mut byte = 0;
    while byte < 256 {
        let (mut rest, mut place) = (byte, 1 + (byte >= 10) as usize + (byte >= 100) as usize);
        while place > 0 {
            place -= 1;
            table[byte][place] = b'0' + (rest % 10) as u8;
            rest /= 10;
        }
        byte += 1;
    }
    table
};

/// `"AQID"`.
pub(super) struct Base64Strings;

impl Formatter for Base64Strings {
    fn write_byte_array<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        bytes: &[u8],
    ) -> io::Result<()> {
        out.write_all(b"\"")?;
        let mut encoder = EncoderWriter::new(out, &STANDARD);
        io::Write::write_all(&mut encoder, bytes)?;
        encoder.finish()?.write_all(b"\"")
    }
}
