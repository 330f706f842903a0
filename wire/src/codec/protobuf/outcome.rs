//! Outcomes.

use super::pb::outcome::Verdict as PbVerdict;
use super::{Convert, enumeration, missing, pb, required};
use crate::native::{Outcome, Reason, ReasonCode, Verdict};
use crate::{DecodeError, Epoch};

enumeration!(ReasonCode {
    ConditionFailed, WrongKind, DeadGeneration, Dependency, MissingBase, Invalid, TooLarge,
    WrongWriter, ReusedId, Skipped, Expired, ReusedKey, Denied, Contested, ForbiddenTransition,
    UnknownMutator, HookFailed, RoomFull, Forbidden, Closed, MissingBlob, Lost, Kept,
    Unsupported, Superseded, Held, Deleted, NotKept, Rebased, Other
} else Ok(Self::Other));

impl Convert for Outcome {
    type Pb = pb::Outcome;

    fn to_pb(&self) -> pb::Outcome {
        let (verdict, result) = match &self.verdict {
            Verdict::Accepted { epoch, result } => (PbVerdict::Accepted(epoch.get()), result),
            Verdict::Satisfied { epoch, result } => (PbVerdict::Satisfied(epoch.get()), result),
            Verdict::Returned(reason) => (PbVerdict::Returned(reason.to_pb()), &None),
        };
        pb::Outcome {
            save: Some(self.save.to_pb()),
            verdict: Some(verdict),
            result: result.to_pb(),
        }
    }

    fn from_pb(outcome: pb::Outcome) -> Result<Self, DecodeError> {
        let result = Option::from_pb(outcome.result)?;
        let verdict = match outcome.verdict.ok_or_else(|| missing("an outcome's verdict"))? {
            PbVerdict::Accepted(epoch) => Verdict::Accepted { epoch: Epoch::new(epoch), result },
            PbVerdict::Satisfied(epoch) => Verdict::Satisfied { epoch: Epoch::new(epoch), result },
            PbVerdict::Returned(reason) => Verdict::Returned(Reason::from_pb(reason)?),
        };
        Ok(Self { save: required(outcome.save, "an outcome's save")?, verdict })
    }
}

impl Convert for Reason {
    type Pb = pb::Reason;

    fn to_pb(&self) -> pb::Reason {
        pb::Reason { code: self.code.to_pb(), detail: self.detail.clone() }
    }

    fn from_pb(reason: pb::Reason) -> Result<Self, DecodeError> {
        Ok(Self { code: ReasonCode::from_pb(reason.code)?, detail: reason.detail })
    }
}
