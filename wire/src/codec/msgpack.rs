//! MessagePack with named fields.
//!
//! Other lazily peers write byte strings as arrays of integers, and some refuse `bin`. Taking each
//! byte through serde is slow, so serde only ever sees `bin`, and one pass over the tokens converts
//! each way. The pass over incoming bytes also checks every length and the depth, before serde
//! allocates anything.

use rmp::Marker;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Codec, DecodeError};

/// The deepest frame nests 10 levels.
const MAX_DEPTH: usize = 32;

const UINT_8: u8 = 0xcc;

enum Token<'a> {
    Bin(&'a [u8]),
    Str(&'a [u8]),
    Array(usize),
    Map(usize),
    Scalar,
}

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    let with_bins = rmp_serde::to_vec_named(message).expect("a Vec takes every write");
    let mut out = Vec::with_capacity(2 * with_bins.len());
    let (mut rest, mut uncopied) = (&with_bins[..], &with_bins[..]);
    loop {
        let before = rest.len();
        match next_token(&mut rest) {
            Some(Token::Bin(bytes)) => {
                out.extend_from_slice(&uncopied[..uncopied.len() - before]);
                write_array(&mut out, bytes);
                uncopied = rest;
            }
            Some(_) => {}
            None => break,
        }
    }
    out.extend_from_slice(uncopied);
    out
}

fn write_array(out: &mut Vec<u8>, bytes: &[u8]) {
    rmp::encode::write_array_len(out, bytes.len() as u32).expect("a Vec takes every write");
    let mut end = out.len();
    out.resize(end + 2 * bytes.len(), UINT_8);
    for &byte in bytes {
        // A byte of 128 or more keeps the marker before it.
        end += usize::from(byte >= 0x80);
        out[end] = byte;
        end += 1;
    }
    out.truncate(end);
}

pub(super) fn decode<M: DeserializeOwned>(frame: &[u8]) -> Result<M, DecodeError> {
    let malformed =
        |cause: &dyn std::fmt::Display| DecodeError::malformed(Codec::MessagePack, cause);
    let (mut rest, mut with_bins) = (frame, Vec::with_capacity(frame.len()));
    copy_value(&mut rest, &mut with_bins, 0, false).map_err(|cause| malformed(&cause))?;
    if !rest.is_empty() {
        return Err(malformed(&"there are bytes after the frame"));
    }
    rmp_serde::from_slice(&with_bins).map_err(|error| malformed(&error))
}

/// Copies one value, as `bin` if it `is_bytes`. Returns whether, as a key, it announces bytes.
fn copy_value(
    input: &mut &[u8],
    out: &mut Vec<u8>,
    depth: usize,
    is_bytes: bool,
) -> Result<bool, &'static str> {
    if depth > MAX_DEPTH {
        return Err("it nests more than 32 levels deep");
    }
    let start = *input;
    let token = next_token(input).ok_or("it is cut short, or has an extension type")?;
    if let (Token::Array(len), true) = (&token, is_bytes)
        && copy_as_bin(input, *len, out).is_some()
    {
        return Ok(false);
    }
    out.extend_from_slice(&start[..start.len() - input.len()]);
    match token {
        Token::Array(len) => {
            (0..len).try_for_each(|_| copy_value(input, out, depth + 1, false).map(drop))?
        }
        Token::Map(len) => (0..len).try_for_each(|_| {
            let is_bytes = copy_value(input, out, depth + 1, false)?;
            copy_value(input, out, depth + 1, is_bytes).map(drop)
        })?,
        Token::Str(key) => return Ok(matches!(key, b"Inline" | b"Payload")),
        Token::Bin(_) | Token::Scalar => {}
    }
    Ok(false)
}

/// Converts `len` integers in their shortest forms. For anything else it changes nothing, and
/// serde takes the slow way or names the fault.
fn copy_as_bin(input: &mut &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    input.get(..len)?;
    let before = out.len();
    rmp::encode::write_bin_len(out, len as u32).ok()?;
    let start = out.len();
    out.resize(start + len, 0);
    let (mut at, mut is_valid) = (0, true);
    for slot in &mut out[start..] {
        let first = input.get(at).copied().unwrap_or(0xff);
        at += usize::from(first == UINT_8);
        is_valid &= first < 0x80 || first == UINT_8;
        *slot = input.get(at).copied().unwrap_or_default();
        at += 1;
    }
    let converted = is_valid.then(|| input.split_off(..at)).flatten();
    if converted.is_none() {
        out.truncate(before);
    }
    converted.map(drop)
}

/// Reads a scalar, or the header of an array or a map.
fn next_token<'a>(input: &mut &'a [u8]) -> Option<Token<'a>> {
    fn length(input: &mut &[u8], width: usize) -> Option<usize> {
        Some(input.split_off(..width)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    }
    fn sized<'a>(input: &mut &'a [u8], width: usize) -> Option<&'a [u8]> {
        let length = length(input, width)?;
        input.split_off(..length)
    }
    let skip = |input: &mut &[u8], width| input.split_off(..width).map(|_| Token::Scalar);
    match Marker::from_u8(*input.split_off_first()?) {
        Marker::FixPos(_) | Marker::FixNeg(_) | Marker::Null | Marker::True | Marker::False => {
            Some(Token::Scalar)
        }
        Marker::U8 | Marker::I8 => skip(input, 1),
        Marker::U16 | Marker::I16 => skip(input, 2),
        Marker::U32 | Marker::I32 | Marker::F32 => skip(input, 4),
        Marker::U64 | Marker::I64 | Marker::F64 => skip(input, 8),
        Marker::FixStr(len) => input.split_off(..usize::from(len)).map(Token::Str),
        Marker::Str8 => sized(input, 1).map(Token::Str),
        Marker::Str16 => sized(input, 2).map(Token::Str),
        Marker::Str32 => sized(input, 4).map(Token::Str),
        Marker::Bin8 => sized(input, 1).map(Token::Bin),
        Marker::Bin16 => sized(input, 2).map(Token::Bin),
        Marker::Bin32 => sized(input, 4).map(Token::Bin),
        Marker::FixArray(len) => Some(Token::Array(len.into())),
        Marker::Array16 => length(input, 2).map(Token::Array),
        Marker::Array32 => length(input, 4).map(Token::Array),
        Marker::FixMap(len) => Some(Token::Map(len.into())),
        Marker::Map16 => length(input, 2).map(Token::Map),
        Marker::Map32 => length(input, 4).map(Token::Map),
        _ => None,
    }
}
