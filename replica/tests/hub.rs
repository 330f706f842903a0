//! The hub's answers to saves that an honest replica would not make.

use std::time::{Instant, SystemTime};

use syncline_crdt::{Crdt, Delta, PeerId, Text};
use syncline_replica::store::{HubRoom, HubTask};
use syncline_replica::{Authority, Limits, Principal, Timing, Transmit};
use syncline_wire::native::*;
use syncline_wire::{Codec, Handshake, feature};

fn typing(sequence: u64, author: u64, clock: u64) -> Save {
    let mut text = Text::new(PeerId::new(author));
    text.advance_clock(clock);
    let op = Op::Edit {
        kind: CrdtKind::Text,
        delta: text.record(|text| text.insert(0, "x")).1.encode().into(),
    };
    let change = Change { key: "t".parse().unwrap(), target: Target::Any, recreate: false, op };
    Save::new(SaveId { writer: WriterId::from_random(7), sequence }, vec![change])
}

/// Submits a save on a new link. Returns why it came back, if it did.
fn submit(hub: &mut Authority, principal: &str, save: Save) -> Option<ReasonCode> {
    let (now, room) = (Instant::now(), "r".parse().unwrap());
    let link = hub.connected(Principal::new(principal), now);
    let hello = Handshake::new(syncline_wire::PeerId::new(1), SESSION_ID, Codec::Json)
        .with_feature(feature::ROOMS);
    hub.receive(link, hello.encode(), now);
    let frame =
        RoomFrame::Submit(Submit { after: None, saves: vec![save], sent_at: None, settle: false });
    hub.receive(link, Codec::Json.encode(&Envelope::Room { room, frame }), now);
    hub.poll_transmit(link).expect("the handshake");
    while let Some(task) = hub.poll_storage(now, SystemTime::UNIX_EPOCH).pop() {
        assert!(hub.poll_transmit(link).is_none(), "an answer left before its commit");
        match task {
            HubTask::Load(room) => hub.loaded(&room, Ok(HubRoom::default())),
            HubTask::Commit(commit) => hub.committed(&commit.room, Ok(())),
            HubTask::List => hub.listed(Ok(Vec::new())),
            _ => unreachable!("the hub has its store to itself"),
        }
    }
    let Some(Transmit::Frame(frame, _)) = hub.poll_transmit(link) else { panic!("no answer") };
    let Ok(Envelope::Room { frame: RoomFrame::Outcomes(outcomes), .. }) = Codec::Json.decode(frame)
    else {
        panic!("no outcome")
    };
    match &outcomes[0].verdict {
        Verdict::Returned(reason) => Some(reason.code),
        _ => None,
    }
}

fn hub() -> Authority {
    Authority::new(Limits::default(), Timing::default(), Instant::now())
}

#[test]
fn a_counter_from_the_far_future_cannot_lock_a_text() {
    let mut hub = hub();
    assert_eq!(submit(&mut hub, "ada", typing(1, 7, u64::MAX - 1)), Some(ReasonCode::Invalid));
    assert_eq!(submit(&mut hub, "ada", typing(2, 7, 0)), None);
}

#[test]
fn an_id_serves_one_body_one_author_and_one_principal() {
    let mut hub = hub();
    assert_eq!(submit(&mut hub, "ada", typing(2, 7, 0)), None);
    assert_eq!(submit(&mut hub, "ada", typing(2, 7, 0)), None);
    assert_eq!(submit(&mut hub, "ada", typing(2, 7, 5)), Some(ReasonCode::ReusedId));
    assert_eq!(submit(&mut hub, "ada", typing(1, 7, 0)), Some(ReasonCode::Skipped));
    assert_eq!(submit(&mut hub, "bob", typing(3, 7, 0)), Some(ReasonCode::WrongWriter));
    assert_eq!(submit(&mut hub, "ada", typing(3, 8, 0)), Some(ReasonCode::WrongWriter));
}
