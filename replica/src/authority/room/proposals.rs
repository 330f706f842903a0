//! Saves that the hub makes for someone who has no replica.

use syncline_wire::native::{Call, Json, Save};
use syncline_wire::{IdempotencyKey, MutatorName};

use super::Room;
use super::decide::{Answer, Batch};
use crate::authority::access::Caller;
use crate::authority::admission::{Permission, is_reserved};
use crate::cell::attachments;
use crate::store::StorageError;
use crate::{Edit, Limits, Rules, draft};

/// Work for the hub to make a save of, on its own copy of a room.
#[derive(Clone, Debug, Default)]
pub struct Proposal {
    /// With a call, only their conditions count.
    pub edits: Vec<Edit>,
    /// A mutator, and its arguments.
    pub call: Option<(MutatorName, Json)>,
    /// It means the same as a replica's.
    pub idempotency_key: Option<IdempotencyKey>,
}

impl Proposal {
    /// The blobs that it names. The hub has to have heard of them lately.
    pub fn blobs(&self) -> Vec<syncline_wire::native::Blob> {
        let mut blobs = Vec::from_iter(attachments::in_bytes(&self.encode()));
        blobs.sort_unstable();
        blobs.dedup();
        blobs
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&(&self.edits, &self.call)).expect("edits have only string keys")
    }
}

impl Room {
    pub(crate) fn decide_proposal(
        &mut self,
        (caller, Proposal { edits, call, idempotency_key }): (Caller, Proposal),
        permission: Permission,
        batch: &Batch<'_>,
    ) -> Result<Answer, StorageError> {
        let mut save = Save::new(self.marks.next_for(caller.principal()), Vec::new());
        if let Some((mutator, arguments)) = call {
            save.call = Some(Box::new(Call { mutator, arguments: Some(arguments), result: None }));
            save.conditions = edits.iter().filter_map(Edit::condition).collect();
        }
        save.once = idempotency_key.map(|key| Box::new(draft::once(key, &save, &edits)));
        let edits = save.call.is_none().then_some(&*edits);
        match is_reserved(batch.room) {
            true => self.decide_reserved((save, edits), &caller, permission, &Rules::new(), batch),
            false => self.decide_own((save, edits), &caller, permission, batch),
        }
    }

    /// In the hub's own rooms, neither a hold nor a quota may stand in the way, as of a revocation.
    pub(super) fn decide_reserved(
        &mut self,
        work: (Save, Option<&[Edit]>),
        caller: &Caller,
        permission: Permission,
        rules: &Rules,
        batch: &Batch<'_>,
    ) -> Result<Answer, StorageError> {
        let (room_bytes, save_bytes, result_bytes) = (usize::MAX, usize::MAX, usize::MAX);
        let limits = Limits { room_bytes, save_bytes, result_bytes, ..batch.limits.clone() };
        let batch = Batch { rules, limits: &limits, hold: None, ..*batch };
        self.decide_own(work, caller, permission, &batch)
    }
}
