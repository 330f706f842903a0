//! History at the edges of what is kept.

use std::time::Duration;

use syncline_conformance::{Direction, World};
use syncline_replica::{AskId, Event, Exporter, HubWork, Retention};
use syncline_wire::Epoch;
use syncline_wire::native::{ActivityQuery, Finding, Inquiry, Question, ReasonCode, Reply};

use crate::script::*;

fn ask(world: &mut World, name: &str, inquiry: Inquiry) -> AskId {
    world.connect(name);
    world.exchange(name);
    let (replica, room) = world.replica(name);
    replica.ask(Question::History { room, inquiry: Box::new(inquiry) })
}

fn reply(world: &mut World, name: &str, asked: AskId) -> Reply {
    for _ in 0..100 {
        world.exchange(name);
        for event in world.events(name) {
            match event {
                Event::Replied { id, reply } if id == asked => return reply,
                _ => {}
            }
        }
        world.wait(Duration::from_millis(100));
    }
    panic!("there is no reply");
}

fn inquire(world: &mut World, inquiry: Inquiry) -> Reply {
    let asked = ask(world, "ada", inquiry);
    reply(world, "ada", asked)
}

fn erase_past(world: &mut World, prefix: &str) {
    let reply = inquire(
        world,
        Inquiry::Erase { request_id: "erase".parse().unwrap(), prefix: prefix.into() },
    );
    assert!(matches!(reply, Reply::Done { .. }), "{reply:?}");
}

#[track_caller]
fn assert_not_kept(reply: Reply) {
    assert!(matches!(&reply, Reply::Refused(why) if why.code == ReasonCode::NotKept), "{reply:?}");
}

#[test]
fn a_time_is_found_in_a_history_that_began_with_an_empty_log() {
    let mut world = world();
    world.publish("ada", [put("a", 1)]);
    erase_past(&mut world, "a");
    let mut world = world.with_history(Retention::All);
    world.sync("ada");
    world.wait(Duration::from_secs(1));
    world.publish("ada", [put("a", 2)]);
    let at = world.wall().into();
    let reply = inquire(&mut world, Inquiry::Overview(at));
    let Reply::Found(found) = reply else { panic!("{reply:?}") };
    assert!(matches!(*found, Finding::Overview(it) if it.epoch == world.room("ada").epoch()));
}

#[test]
fn activity_makes_up_no_value_for_a_cell_from_before_its_history() {
    let mut world = cramped_world();
    (0..60).for_each(|_| world.publish("ada", [add("count", 1)]));
    let mut world = world.with_history(Retention::All);
    world.publish("ada", [add("count", 1)]);
    let mut query = ActivityQuery::default();
    query.limit = Some(3);
    let reply = inquire(&mut world, Inquiry::Activity(query));
    let Reply::Found(found) = reply else { panic!("{reply:?}") };
    let Finding::Activity(page) = *found else { panic!("{found:?}") };
    let sums =
        page.entries.iter().map(|it| it.changes[0].after.as_ref().map(|sum| sum.to().unwrap()));
    assert_eq!(Vec::from_iter(sums), [Some(61), None, None]);
}

#[test]
fn a_named_version_does_not_let_an_export_pass_over_expired_saves() {
    let mut world = world().with_history(Retention::For(Duration::from_secs(60)));
    (1..=3).for_each(|value| world.publish("ada", [put("a", value)]));
    let (request_id, after) = ("name".parse().unwrap(), Epoch::new(1));
    let named =
        inquire(&mut world, Inquiry::Name { request_id, name: "v".into(), at: Some(after.into()) });
    assert!(matches!(named, Reply::Done { .. }), "{named:?}");
    world.disconnect("ada");
    world.wait(DAY);
    world.sync("ada");
    assert_not_kept(inquire(&mut world, Inquiry::ExportSaves { after, through: Epoch::new(3) }));
}

#[test]
fn an_export_does_not_pass_over_cells_that_were_erased_after_it_began() {
    let delete = |world: &mut World| {
        inquire(world, Inquiry::Delete { request_id: "delete".parse().unwrap() });
    };
    let expire = |world: &mut World| {
        world.disconnect("ada");
        world.wait(DAY);
        world.publish("ada", [put("a", 2)]);
    };
    // After the last two, the hub no longer knows of the erasure.
    let sequels: [fn(&mut World); 3] = [|_| {}, delete, expire];
    for sequel in sequels {
        let mut world = world().with_history(Retention::For(DAY / 2));
        world.publish("ada", [put("a", 1), put("b", 1)]);
        let mut exporter = Exporter::of_room(world.replica("ada").1, false);
        let mut step = |world: &mut World| {
            let Some(Question::History { inquiry, .. }) = exporter.question() else { panic!() };
            exporter.take(inquire(world, *inquiry))
        };
        step(&mut world).unwrap();
        erase_past(&mut world, "b");
        step(&mut world).unwrap();
        sequel(&mut world);
        assert_eq!(step(&mut world).unwrap_err().code, ReasonCode::NotKept);
    }
}

#[test]
fn what_was_read_before_an_erasure_is_not_sent_after_it() {
    let mut world = world().with_history(Retention::All);
    ["secret", "plain"].into_iter().for_each(|value| world.publish("ada", [put("a", value)]));
    let asked = ask(&mut world, "bob", Inquiry::Activity(ActivityQuery::default()));
    world.deliver("bob", Direction::ToHub);
    let (now, wall, disk) = (std::time::Instant::now(), world.wall(), world.hub_disk().clone());
    let mut read = None;
    while read.is_none() {
        let Some(HubWork::Run(job)) = world.hub().poll_work(now, wall).pop() else {
            panic!("no job")
        };
        match job.room() {
            Some(_) => assert!(world.hub().finished(job.run_with(&disk)).is_none()),
            None => read = Some(job.run_with(&disk)),
        }
    }
    erase_past(&mut world, "a");
    assert!(world.hub().finished(read.unwrap()).is_none());
    let told = format!("{:?}", reply(&mut world, "bob", asked));
    assert!(told.contains("erased the past") && !told.contains("secret"), "{told}");
}

#[test]
fn saves_that_reach_the_hub_after_their_room_was_deleted_stay_drafts() {
    let mut world = world();
    world.publish("ada", [put("a", 1)]);
    world.frames("bob");
    world.write("bob", [put("late", 1)]);
    let delayed = std::mem::take(world.in_flight("bob", Direction::ToHub).unwrap());
    let reply = inquire(&mut world, Inquiry::Delete { request_id: "delete".parse().unwrap() });
    assert!(matches!(reply, Reply::Done { .. }), "{reply:?}");
    world.exchange("bob");
    world.in_flight("bob", Direction::ToHub).unwrap().extend(delayed);
    world.publish("bob", [put("new", 1)]);
    assert_eq!(world.drafts("bob"), [ReasonCode::Deleted]);
    assert_eq!(world.cells("bob"), serde_json::json!({"new": 1}));
}
