//! Rebasing the deltas of sets and registers.

use super::parts::Piece;
use crate::rebase::{Cause, Trace, Withdrawn};

pub(super) fn withdraw<K, V>(pieces: &[Piece<K, V>], cause: Cause, withdrawn: &mut Withdrawn) {
    for piece in pieces {
        if let Piece::Op(op) = piece {
            let trace = Trace::Superseded(op.supersedes.clone());
            withdrawn.add((None, op.id, 1), op.previous, cause, trace);
        }
    }
}

/// A write that superseded a withdrawn one supersedes what that one did.
pub(super) fn rebase<K, V>(pieces: &mut [Piece<K, V>], withdrawn: &Withdrawn) {
    for piece in pieces {
        if let Piece::Op(op) = piece {
            op.previous = withdrawn.previous(None, op.id.peer, op.previous);
            op.supersedes = withdrawn.in_force_for(std::mem::take(&mut op.supersedes));
        }
    }
}
