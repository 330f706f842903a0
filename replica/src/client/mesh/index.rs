//! The versions of a mesh room's cells, summed up so that two peers can find where they differ.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use syncline_wire::Key;
use syncline_wire::native::{CrdtKind, Digest, MESH_BUCKETS};

use crate::link::digest;

/// A cell, in the order in which peers compare them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::client) struct CellId {
    pub(super) place: u64,
    pub(super) key: Key,
    pub(super) kind: CrdtKind,
}

#[derive(Debug)]
pub(in crate::client) struct Index {
    /// Nearly every place has one cell.
    places: BTreeMap<u64, Vec<(CellId, u128)>>,
    /// The exclusive or of the digests in each.
    buckets: [u128; MESH_BUCKETS],
}

const BUCKET_SHIFT: u32 = u64::BITS - MESH_BUCKETS.ilog2();

fn number(hash: blake3::Hash) -> u128 {
    u128::from_le_bytes(digest(hash).0)
}

impl CellId {
    pub(super) fn new(key: Key, kind: CrdtKind) -> Self {
        let place = number(blake3::hash(format!("{kind}:{key}").as_bytes())) as u64;
        Self { place, key, kind }
    }

    fn digest(&self, version: &[u8]) -> u128 {
        number(blake3::Hasher::new().update(&self.place.to_le_bytes()).update(version).finalize())
    }
}

impl Index {
    pub(super) fn new() -> Self {
        Self { places: BTreeMap::new(), buckets: [0; MESH_BUCKETS] }
    }

    pub(super) fn set(&mut self, id: CellId, version: &[u8]) {
        let (new, bucket) =
            (id.digest(version), &mut self.buckets[(id.place >> BUCKET_SHIFT) as usize]);
        let cells = self.places.entry(id.place).or_default();
        let old = cells.extract_if(.., |(other, _)| *other == id).next().map_or(0, |(_, old)| old);
        cells.push((id, new));
        *bucket ^= old ^ new;
    }

    pub(super) fn is_at(&self, id: &CellId, version: &[u8]) -> bool {
        let mut cells = self.places.get(&id.place).into_iter().flatten();
        cells.any(|(other, digest)| other == id && *digest == id.digest(version))
    }

    pub(super) fn within(&self, places: RangeInclusive<u64>) -> impl Iterator<Item = &CellId> {
        self.places.range(places).flat_map(|(_, cells)| cells).map(|(id, _)| id)
    }

    pub(super) fn root(&self) -> Digest {
        Digest(self.buckets.iter().fold(0, |all, bucket| all ^ bucket).to_le_bytes())
    }

    pub(super) fn buckets(&self) -> Vec<Digest> {
        self.buckets.iter().map(|bucket| Digest(bucket.to_le_bytes())).collect()
    }

    /// The runs of places in which a peer's buckets differ from these.
    pub(super) fn differences(&self, theirs: &[Digest]) -> Vec<RangeInclusive<u64>> {
        let differs = |bucket: &usize| {
            theirs.get(*bucket) != Some(&Digest(self.buckets[*bucket].to_le_bytes()))
        };
        let differing: Vec<u64> =
            (0..MESH_BUCKETS).filter(differs).map(|bucket| bucket as u64).collect();
        let places = |run: &[u64]| {
            run[0] << BUCKET_SHIFT
                ..=(run[run.len() - 1] << BUCKET_SHIFT | u64::MAX >> MESH_BUCKETS.ilog2())
        };
        differing.chunk_by(|one, next| one + 1 == *next).map(places).collect()
    }
}
