//! A long pack of typing, with LZMA in place of each block's DEFLATE. That finds text that was pasted from far back, and takes
//! too long for a pack that someone waits for.

use std::io::{Read, Write};

use lzma_rust2::{DICT_SIZE_MIN, Lzma2Options, Lzma2Reader, Lzma2Writer};
use syncline_crdt::packing::{Reader, Writer, read_block};

use super::rows::Damage;

/// A shorter pack gains too little.
pub(super) const LEAST_BYTES: usize = 4 << 10;

fn window_for(bytes: usize) -> u32 {
    bytes.clamp(DICT_SIZE_MIN as usize, 4 << 20) as u32
}

pub(super) fn squeeze(pack: &[u8]) -> Result<Vec<u8>, Damage> {
    let (mut blocks, mut dense) = (Reader::new(pack), Writer::default());
    while !blocks.is_empty() {
        let (plain, mut options) = (read_block(&mut blocks)?, Lzma2Options::with_preset(6));
        // No block is aligned to words, so a byte's position says nothing.
        (options.lzma_options.dict_size, options.lzma_options.pb) = (window_for(plain.len()), 0);
        let mut writer = Lzma2Writer::new(Vec::new(), options);
        writer.write_all(&plain)?;
        dense.count(plain.len());
        dense.bytes(&writer.finish()?);
    }
    Ok(dense.into_vec())
}

/// The pack, with blocks that are not compressed.
pub(super) fn loosen(dense: &[u8]) -> Result<Vec<u8>, Damage> {
    let (mut blocks, mut pack) = (Reader::new(dense), Writer::default());
    while !blocks.is_empty() {
        let (len, mut plain): (usize, _) = (blocks.narrow()?, Vec::new());
        let reader = Lzma2Reader::new(blocks.bytes()?, window_for(len), None);
        if reader.take(len as u64).read_to_end(&mut plain)? != len {
            return Err("a block is shorter than it says".into());
        }
        pack.count(len);
        pack.bytes(&plain);
    }
    Ok(pack.into_vec())
}

#[cfg(test)]
mod tests {
    use syncline_crdt::packing::write_block;

    use super::*;

    #[test]
    fn blocks_come_back_and_a_distant_copy_costs_little() {
        let mut random = fastrand::Rng::with_seed(1);
        let pasted = Vec::from_iter((0..40_000).map(|_| random.u8(..))).repeat(2);
        let mut pack = Writer::default();
        [&pasted[..], &[]].into_iter().for_each(|plain| write_block(&mut pack, plain));
        let dense = squeeze(pack.as_slice()).unwrap();
        assert!(dense.len() < 42_000 && loosen(&dense[..dense.len() / 2]).is_err());
        let loose = loosen(&dense).unwrap();
        let mut blocks = Reader::new(&loose);
        assert_eq!([(); 2].map(|()| read_block(&mut blocks).unwrap()), [pasted, Vec::new()]);
    }
}
