//! What TypeScript is told of a room after each commit: `Report` in `session.ts`.

use serde::Serialize;
use syncline_replica::store::ReplicaCommit;
use syncline_replica::{Answer, Draft, Edit, Outcome, Room, Ticket};
use syncline_wire::native::{Json, ReasonCode, Refusal};
use syncline_wire::{Epoch, IdempotencyKey, MutatorName, RoomName};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    room: &'a RoomName,
    is_ready: bool,
    epoch: Epoch,
    stored: Ticket,
    is_whole: bool,
    drafted: Vec<ShownDraft<'a>>,
    discarded: &'a [Ticket],
    accepted: Vec<(Ticket, Epoch)>,
    results: Vec<(Ticket, &'a Json)>,
    unknown: Vec<Ticket>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ShownDraft<'a> {
    id: Ticket,
    reason: ShownReason<'a>,
    edits: &'a [Edit],
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    depends_on: Option<Ticket>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<ShownCall<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    idempotency_key: Option<&'a IdempotencyKey>,
}

#[derive(Serialize)]
struct ShownReason<'a> {
    code: ReasonCode,
    detail: &'a str,
    refusal: Refusal,
}

#[derive(Serialize)]
struct ShownCall<'a> {
    mutator: &'a MutatorName,
    arguments: &'a Json,
}

fn shown(draft: &Draft) -> ShownDraft<'_> {
    let (code, detail) = (draft.reason().code, &draft.reason().detail);
    ShownDraft {
        id: draft.id(),
        reason: ShownReason { code, detail, refusal: code.refusal() },
        edits: draft.edits(),
        message: draft.message(),
        depends_on: draft.depends_on(),
        call: draft.call().map(|(mutator, arguments)| ShownCall { mutator, arguments }),
        idempotency_key: draft.idempotency_key(),
    }
}

pub fn of_commits<'a>(
    commits: &'a [ReplicaCommit],
    answers: &'a [(RoomName, Answer)],
) -> Vec<Report<'a>> {
    let report = |commit: &'a ReplicaCommit| {
        let answers =
            answers.iter().filter(|(room, _)| *room == commit.room).map(|(_, answer)| answer);
        let accepted = |answer: &Answer| match answer.outcome {
            Outcome::Accepted { epoch } => Some((answer.ticket, epoch)),
            Outcome::Returned(_) => None,
        };
        Report {
            room: &commit.room,
            is_ready: commit.head.is_ready,
            epoch: commit.head.cursor.epoch,
            stored: commit.head.next_ticket,
            is_whole: false,
            drafted: commit.drafted.iter().map(shown).collect(),
            discarded: &commit.discarded,
            accepted: answers.clone().filter_map(accepted).collect(),
            results: answers.filter_map(|it| Some((it.ticket, it.result.as_ref()?))).collect(),
            unknown: Vec::new(),
        }
    };
    commits.iter().map(report).collect()
}

/// All of it, for a client that comes now and still waits for some outcomes.
pub fn whole<'a>(name: &'a RoomName, room: &'a Room, unanswered: Vec<Ticket>) -> Report<'a> {
    let ended =
        unanswered.into_iter().filter(|it| !room.is_queued(*it) && room.draft(*it).is_none());
    let (accepted, unknown): (Vec<_>, _) = ended.partition(|ticket| room.was_accepted(*ticket));
    Report {
        room: name,
        is_ready: room.stored_head().is_ready,
        epoch: room.stored_head().cursor.epoch,
        stored: room.stored_head().next_ticket,
        is_whole: true,
        drafted: room.drafts().map(shown).collect(),
        discarded: &[],
        accepted: accepted.into_iter().map(|ticket| (ticket, room.epoch())).collect(),
        results: Vec::new(),
        unknown,
    }
}
