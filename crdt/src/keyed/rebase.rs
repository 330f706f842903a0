//! Rebasing the deltas of sets and registers.

use super::parts::Piece;
use crate::Element;
use crate::id::Id;
use crate::rebase::{Cause, Trace, Withdrawn};

pub(super) fn withdraw<K: Element, V>(
    pieces: &[Piece<K, V>],
    cause: Cause,
    withdrawn: &mut Withdrawn,
) {
    for piece in pieces {
        if let Piece::Op(op) = piece {
            if op.value.is_none() {
                withdrawn
                    .unremoved
                    .entry(op.key.to_bytes().into())
                    .or_default()
                    .extend(&op.supersedes);
            }
            let trace = Trace::Superseded(op.supersedes.clone());
            withdrawn.add((None, op.id, 1), op.previous, cause, trace);
        }
    }
}

/// A write supersedes what the withdrawn ones before it did.
pub(super) fn rebase<K: Element, V>(pieces: &mut [Piece<K, V>], withdrawn: &Withdrawn) {
    for piece in pieces {
        if let Piece::Op(op) = piece {
            let unremoved = withdrawn.unremoved.get(&*op.key.to_bytes()).into_iter().flatten();
            let is_earlier = |id: &&Id| id.peer != op.id.peer || id.counter < op.id.counter;
            let mut ended = std::mem::take(&mut op.supersedes);
            ended.extend(Vec::from_iter(
                unremoved.filter(is_earlier).filter(|id| !ended.contains(id)),
            ));
            op.previous = withdrawn.previous(None, op.id.peer, op.previous);
            op.supersedes = withdrawn.in_force_for(ended);
        }
    }
}
