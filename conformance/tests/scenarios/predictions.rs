//! Running a queued call's mutator again, as the cells beneath it change.

use serde_json::json;
use syncline_conformance::World;
use syncline_replica::{Denial, Rules};

use crate::script::*;

fn shop() -> Rules {
    Rules::new().mutator("order", |room, item: String| {
        if room.get("closed").is_some() {
            return Err(Denial::reject("closed"));
        }
        let id = room.get_as::<u64>("last")?.unwrap_or_default() + 1;
        room.put("last", &id)?;
        room.put(&format!("orders/{id}"), &item)?;
        room.text("journal")?.push(&format!("{id};"))?;
        Ok(id)
    })
}

fn predict(world: &mut World, name: &str) {
    let (replica, _) = world.replica(name);
    while let Some(mut forecast) = replica.poll_forecast(&|_| true) {
        forecast.run(&shop());
        replica.take_forecast(forecast);
    }
    world.store(name);
}

/// `a` follows the room, and has two calls that the hub puts off.
fn waiting() -> World {
    let rules = shop().validate(|save| match save.principal().as_str() {
        "a" if save.before("go").is_none() => Err(Denial::defer(save.now() + DAY, "not yet")),
        _ => Ok(()),
    });
    let mut world = world().with_rules(rules);
    for item in ["tea", "jam"] {
        world.save_with("a", calling("order", item), vec![]).unwrap();
    }
    world.publish("b", [insert("journal", 0, ">")]);
    catch_up(&mut world);
    world
}

fn catch_up(world: &mut World) {
    world.connect("a");
    world.exchange("a");
    predict(world, "a");
}

#[test]
fn calls_are_renumbered_behind_anothers_and_stay_so_through_a_crash() {
    let mut world = waiting();
    assert_eq!(
        world.cells("a"),
        json!({"last": 2, "orders/1": "tea", "orders/2": "jam", "journal": ">1;2;"})
    );
    world.save_with("b", calling("order", "ham"), vec![]).unwrap();
    world.sync("b");
    catch_up(&mut world);
    let mut expected = json!({"last": 3, "orders/1": "ham", "orders/2": "tea", "orders/3": "jam", "journal": ">1;2;3;"});
    assert_eq!(world.cells("a"), expected);
    world.crash("a");
    assert_eq!(world.cells("a"), expected);

    world.publish("b", [put("go", true)]);
    world.sync("a");
    expected["go"] = true.into();
    assert_eq!((world.cells("a"), world.drafts("a")), (expected, vec![]));
}

#[test]
fn a_call_that_fails_here_shows_nothing_and_is_shown_again_when_it_can_succeed() {
    let mut world = waiting();
    world.publish("b", [put("closed", true)]);
    catch_up(&mut world);
    assert_eq!(
        (world.cells("a"), world.room("a").pending()),
        (json!({"closed": true, "journal": ">"}), 2)
    );
    world.publish("b", [delete("closed")]);
    catch_up(&mut world);
    assert_eq!(world.cells("a")["journal"], ">1;2;");
}

#[test]
fn a_change_that_no_call_has_read_runs_none() {
    let mut world = waiting();
    world.publish("b", [put("weather", "fair")]);
    world.exchange("a");
    let forecast = world.replica("a").0.poll_forecast(&|_| true);
    assert!(forecast.is_none_or(|mut forecast| forecast.next_call().is_none()));
}
