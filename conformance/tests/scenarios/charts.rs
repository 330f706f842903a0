//! A state chart as a hub's rule.

use serde_json::{Value, json};
use syncline_conformance::World;
use syncline_reactive::Chart;
use syncline_replica::{ChartRule, Denial, Edit, Rules};

use crate::script::*;

fn chart() -> Chart {
    let json = r#"{"initial": "packing", "states": {
        "order": {"initial": "active"},
        "active": {"parent": "order", "initial": "packing", "on": {"hold": "held"}},
        "packing": {"parent": "active", "on": {"packed": "ready"}},
        "ready": {"parent": "active", "on": {"ship": {"target": "shipped", "guard": "is_staff", "action": ["note"]}}},
        "before": {"parent": "active", "history": "shallow"},
        "held": {"parent": "order", "on": {"resume": "before"}},
        "shipped": {"parent": "order", "kind": "final", "entry": ["count"]}}}"#;
    Chart::from_json(json).unwrap()
}

fn rule() -> ChartRule {
    ChartRule::new("orders/*", chart())
        .field("state")
        .guard("is_staff", |who| who.as_str() == "staff")
        .action("count", |room, _| Ok(room.add("shipped", 1)?))
        .action("note", |room, sent| {
            Ok(room.put(
                "parcel",
                sent.data.as_ref().ok_or_else(|| Denial::reject("name the parcel"))?,
            )?)
        })
}

/// Syncs one save, and returns why it came back.
fn refusal(world: &mut World, who: &str, event: Option<Value>, edits: Vec<Edit>) -> Option<String> {
    world.sync(who);
    let ticket = world
        .save_with(who, event.map(|event| calling("order", event)).unwrap_or_default(), edits)
        .unwrap();
    world.sync(who);
    world.room(who).draft(ticket).map(|draft| draft.reason().detail.clone())
}

fn send(world: &mut World, who: &str, event: &str) -> Option<String> {
    refusal(world, who, Some(json!({"key": "orders/1", "event": event})), vec![])
}

#[test]
fn events_move_a_cell_with_their_effects_and_a_refusal_says_what_is_allowed() {
    let kinds = [
        edit(
            r#"{"op": "put", "key": "orders/1", "value": {"total": 12345678901234567890.10, "state": "packing"}}"#,
        ),
        edit(json!({"op": "assign", "key": "orders/1", "value": {"total": 1, "state": "packing"}})),
        edit(
            json!({"op": "doc_set", "key": "orders/1", "path": "", "value": {"total": 1, "state": "packing"}}),
        ),
    ];
    for creation in kinds {
        let world = &mut world().with_rules(Rules::new().chart("order", rule()));
        assert!(
            send(world, "a", "packed")
                .unwrap()
                .ends_with(r#"state null; allowed from there: starting it through "order""#)
        );
        assert_eq!(refusal(world, "a", None, vec![creation]), None);
        let first = world.room("a").get("orders/1").unwrap().to_string();
        assert_eq!(["packed", "hold"].map(|event| send(world, "a", event)), [None, None]);
        world.crash_hub();
        assert_eq!(send(world, "a", "resume"), None);
        assert_eq!(world.cells("a")["orders/1"]["state"]["active"], json!(["ready"]));
        assert!(
            send(world, "a", "ship")
                .unwrap()
                .ends_with(r#"allowed from there: sending "hold" through "order""#)
        );
        assert_eq!(send(world, "staff", "ship").unwrap(), "name the parcel");
        assert_eq!(world.cells("staff")["shipped"], Value::Null);
        assert!(
            refusal(world, "a", None, vec![delete("orders/1")]).unwrap().starts_with("nobody may")
        );

        assert_eq!(
            refusal(
                world,
                "staff",
                Some(json!({"key": "orders/1", "event": "ship", "data": "P7"})),
                vec![]
            ),
            None
        );
        let (cells, last) =
            (world.cells("staff"), world.room("staff").get("orders/1").unwrap().to_string());
        assert_eq!(
            [&cells["shipped"], &cells["parcel"], &cells["orders/1"]["state"]["active"]],
            [&json!(1), &json!("P7"), &json!(["shipped"])]
        );
        assert_eq!(first.contains("7890.10,"), last.contains("7890.10,"));
        assert_eq!(refusal(world, "a", None, vec![delete("orders/1")]), None);
    }
}

#[test]
fn a_plain_write_stands_in_only_for_an_event_without_actions() {
    let world = &mut world().with_rules(
        Rules::new().chart("order", rule().deletable_if(|who| who.as_str() == "staff")),
    );
    let mut write = |who, state: &str| {
        refusal(world, who, None, vec![put("orders/1", json!({"state": state}))])
    };
    assert_eq!(
        ["ready", "packing", "ready"].map(|state| write("a", state).is_none()),
        [false, true, true]
    );
    assert_eq!(
        write("staff", "shipped").unwrap(),
        r#"nobody may take "orders/1" from "ready" to "shipped" with a plain write; allowed from there: sending "ship" or "hold" through "order""#
    );
    assert_eq!(
        ["a", "staff"].map(|who| refusal(world, who, None, vec![delete("orders/1")]).is_none()),
        [false, true]
    );
    assert!(
        refusal(world, "a", None, vec![put("orders/1", json!({"state": ["packing"]}))]).is_some()
    );
    let mut start = |key| refusal(world, "a", Some(json!({"key": key})), vec![]).is_none();
    assert_eq!(["orders/1", "orders/1", "other"].map(&mut start), [true, false, false]);
    assert_eq!(world.cells("a"), json!({"orders/1": {"state": "packing"}}));
}

#[test]
fn a_chart_that_cannot_take_effect_is_an_error() {
    let error = |rules: Rules| rules.check().unwrap_err().to_string();
    assert!(
        error(Rules::new().chart("order", ChartRule::new("orders/*", chart())))
            .ends_with(r#"its guard "is_staff" is not defined"#)
    );
    assert!(
        error(Rules::new().chart("order", rule().action("mail", |_, _| Ok(()))))
            .ends_with(r#"it has no action "mail""#)
    );
    assert!(
        error(Rules::new().chart("order", rule()).mutator("order", |_, (): ()| Ok(())))
            .ends_with("another mutator has its name")
    );
}
