//! Which history a cursor is from, however long ago it was compacted.

use syncline_wire::Epoch;
use syncline_wire::native::{Cursor, Digest};

use crate::store::Term;

#[derive(Debug)]
pub(crate) struct Terms {
    terms: Vec<Term>,
    /// The tag of this loading's term, once it has written.
    current: Option<[u8; 8]>,
    unstored: Option<Term>,
}

impl Terms {
    pub(crate) fn from_stored(terms: Vec<Term>) -> Self {
        Self { terms, current: None, unstored: None }
    }

    pub(crate) fn len(&self) -> usize {
        self.terms.len()
    }

    /// Marks the digest of the segment after `base_epoch` as this term's. The first one, which
    /// covers the time and all the history before it, gives the term its tag.
    pub(crate) fn tag(&mut self, base_epoch: Epoch, mut digest: Digest) -> Digest {
        let tag = *self.current.get_or_insert_with(|| {
            let term = Term { base_epoch, tag: std::array::from_fn(|at| digest.0[at]) };
            self.terms.push(term);
            self.unstored.insert(term).tag
        });
        digest.0[..tag.len()].copy_from_slice(&tag);
        digest
    }

    /// Whether a cursor is from the term that its epoch lies in.
    pub(crate) fn include(&self, cursor: Cursor) -> bool {
        self.tag_at(cursor.epoch).is_some_and(|tag| cursor.digest.0.starts_with(&tag))
    }

    pub(crate) fn tag_at(&self, epoch: Epoch) -> Option<[u8; 8]> {
        self.terms[..self.terms.partition_point(|term| term.base_epoch < epoch)]
            .last()
            .map(|term| term.tag)
    }

    /// Goes on in a term that another hub has begun, so that hubs which take turns add no more.
    pub(crate) fn follow(&mut self, term: Term) {
        self.terms.push(term);
        self.current = Some(term.tag);
    }

    pub(crate) fn take_unstored(&mut self) -> Option<Term> {
        self.unstored.take()
    }
}
