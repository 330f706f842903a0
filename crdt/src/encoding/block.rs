//! Compressed blocks whose expansion is bounded.

use zlib_rs::{DeflateConfig, InflateConfig, ReturnCode};

use super::{Reader, Writer, ensure};
use crate::DecodeError;

/// No block inflates to more than this many times its size, so a small input cannot claim much
/// memory. The writer pads the rare block that compresses better.
const MAX_EXPANSION: usize = 32;

/// Selects bare DEFLATE with the largest window. The snapshot has a checksum of its own.
const BARE_DEFLATE: i32 = -15;

pub fn write_block(writer: &mut Writer, plain: &[u8]) {
    let mut packed = deflate(plain)
        .filter(|packed| packed.len() < plain.len())
        .unwrap_or_else(|| plain.to_vec());
    packed.resize(packed.len().max(plain.len().div_ceil(MAX_EXPANSION)), 0);
    writer.count(plain.len());
    writer.bytes(&packed);
}

pub fn read_block(reader: &mut Reader<'_>) -> Result<Vec<u8>, DecodeError> {
    let len: usize = reader.narrow()?;
    let packed = reader.bytes()?;
    if packed.len() == len {
        return Ok(packed.to_vec());
    }
    ensure(len.div_ceil(MAX_EXPANSION) <= packed.len(), "a block claims too many bytes")?;
    let mut plain = vec![0; len];
    let config = InflateConfig { window_bits: BARE_DEFLATE };
    let (written, code) = zlib_rs::decompress_slice(&mut plain, packed, config);
    ensure(code == ReturnCode::Ok && written.len() == len, "a block does not inflate")?;
    Ok(plain)
}

fn deflate(plain: &[u8]) -> Option<Vec<u8>> {
    // Setting the compressor up costs more than it could save on so little.
    if plain.len() < 64 {
        return None;
    }
    let mut packed = vec![0; zlib_rs::compress_bound(plain.len())];
    let config = DeflateConfig { window_bits: BARE_DEFLATE, ..DeflateConfig::default() };
    let (written, code) = zlib_rs::compress_slice(&mut packed, plain, config);
    let len = written.len();
    packed.truncate(len);
    (code == ReturnCode::Ok).then_some(packed)
}
