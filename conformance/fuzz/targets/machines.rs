//! The hub and the replica, each fed nonsense by the other side.

use std::time::{Duration, Instant};

use serde_json::json;
use syncline_conformance::{Direction, World};
use syncline_replica::{Edit, Limits, Principal, Retention, Rules, Transitions, Transmit};
use syncline_wire::native::{Envelope, Json, Obstacle, Question, RoomFrame, SESSION_ID};
use syncline_wire::{Codec, Handshake, PeerId, feature};

use super::nonsense::Nonsense;

fn world() -> World {
    let mut limits = Limits::default();
    (limits.log_bytes, limits.batch_bytes, limits.detail_bytes) = (2000, 300, 400);
    World::new(limits, 0)
}

fn edits(json: serde_json::Value) -> Vec<Edit> {
    serde_json::from_value(json).unwrap()
}

/// Whatever a peer sends, the room stays sound for an honest replica, before and after a restart.
pub fn hub(input: &[u8]) {
    let rules = Rules::new()
        .transitions(Transitions::of("c/*").field("state").allow((), json!([])))
        .validate(|save| Ok(save.keys().for_each(|key| _ = save.after(key.as_str()))))
        .mutator("edit", |room, value: Json| Ok(room.text("text")?.push(value.as_str())?));
    let (mut world, mut nonsense) =
        (world().with_rules(rules).with_history(Retention::All), Nonsense::new(input));
    let (now, room) = (Instant::now(), world.replica("witness").1);
    let hello = Handshake::new(PeerId::new(1), SESSION_ID, Codec::Protobuf)
        .with_feature(feature::ROOMS)
        .with_feature(feature::HISTORY);
    let links =
        ["ada", "ada", "ada", "bob"].map(|name| world.hub().connected(Principal::new(name), now));
    links.iter().for_each(|link| world.hub().receive(*link, hello.encode(), now));
    world.connect("witness");
    while !nonsense.is_used_up() {
        let (link, room) = (links[nonsense.below(links.len())], room.clone());
        let envelope = if nonsense.below(4) == 3 {
            let question = Question::History { room, inquiry: Box::new(nonsense.inquiry()) };
            Envelope::Ask { nonce: 1, question: Box::new(question) }
        } else {
            Envelope::Room { room, frame: nonsense.frame_for_a_hub() }
        };
        world.hub().receive(link, Codec::Protobuf.encode(&envelope), now);
        if nonsense.below(3) == 2 {
            continue;
        }
        world.exchange("witness");
        while let Some(transmit) = world.hub().poll_transmit(link) {
            let Transmit::Frame(frame, _) = transmit else { panic!("{transmit:?}") };
            match Codec::Protobuf.decode(frame) {
                Ok(Envelope::Room { frame: RoomFrame::Delta(delta), .. }) => {
                    nonsense.cursors.push(delta.cursor)
                }
                Ok(Envelope::Room { frame: RoomFrame::Unavailable(why), .. }) => {
                    // An erasure has every reader ask again.
                    let is_dismissal = why.detail == "the hub has to read the room again";
                    assert!(why.cause != Obstacle::Storage || is_dismissal, "{why:?}")
                }
                _ => {}
            }
        }
    }
    world.store_hub(None);
    world.crash_hub();
    // Its own writer id may have been taken, so it only reads.
    ["newcomer", "witness"].iter().for_each(|name| world.visit(name, None).unwrap());
    let cells = |world: &mut World, name| {
        json!(Vec::from_iter(
            world.room(name).scan("").map(|(key, value)| (key, value.to_string()))
        ))
    };
    assert_eq!(cells(&mut world, "newcomer"), cells(&mut world, "witness"));
}

/// Whatever a hub sends, the replica can be edited, and opens again.
pub fn replica(input: &[u8]) {
    let (mut world, mut nonsense) = (world(), Nonsense::new(input));
    let work = [
        json!([{"op": "splice", "key": "text", "pos": 0, "text": "ab"}]),
        json!([{"op": "add", "key": "a", "amount": 1}]),
        json!([{"op": "put", "key": "b", "value": 1, "if_revision": 1}]),
        json!([{"op": "delete", "key": "text"}, {"op": "delete", "key": "a"}]),
    ];
    world.connect("a");
    world.exchange("a");
    while !nonsense.is_used_up() {
        match nonsense.below(8) {
            0 | 1 => _ = world.save("a", edits(work[nonsense.below(work.len())].clone())),
            7 => world.wait(Duration::from_secs(4)),
            _ => {
                let (room, epoch) = (world.replica("a").1, world.room("a").epoch());
                let frame = Codec::Protobuf
                    .encode(&Envelope::Room { room, frame: nonsense.frame_for_a_replica(epoch) });
                world
                    .in_flight("a", Direction::ToReplica)
                    .into_iter()
                    .for_each(|frames| frames.push_back(frame.clone()));
                world.deliver("a", Direction::ToReplica);
            }
        }
        world.store("a");
        world.in_flight("a", Direction::ToHub).into_iter().for_each(|frames| frames.clear());
    }
    world.crash("a");
}
