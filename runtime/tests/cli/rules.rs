//! Rules in JavaScript.

use serde_json::{Value, json};

use crate::harness::{Hub, Run, World};
use crate::web::Http;

const SHOP: &str = r#"
import { Conflict, Later } from "syncline/rules";
export const mutators = {
  order(tx, args, who) {
    const id = (tx.get("last") ?? 0) + 1;
    tx.put("last", id);
    tx.put(`orders/${id}`, { item: args, by: who.subject });
    return id;
  },
  note(tx, text, who, { room }) {
    tx.text("notes").push(text);
    tx.text("notes").insert(tx.text("notes").length, who.claims.org ?? room);
    tx.richText("doc").push(text);
    tx.richText("doc").mark(0, 2, "bold");
    tx.document("board").set("/n", tx.get("big") + 1n);
    tx.put("bytes", new Uint8Array([1]));
    return [tx.keys("b"), tx.document("board").get("/n"), tx.get("bytes") instanceof Uint8Array];
  },
  taken() { throw new Conflict("it is taken"); },
  wait(tx, _, __, { now }) { throw new Later("not yet", now + 60000); },
};
export function validate(save) {
  if (save.after("price") < 0) throw new Error("a price cannot be negative");
}
export const rights = (claims) => ({ write: [`${claims.org}/*`] });
export const unique = [{ keys: "users/*", field: "email" }];
export const charts = {
  issue: {
    keys: "issues/*", field: "state",
    chart: { initial: "open", states: {
      issue: { initial: "open" },
      open: { parent: "issue", on: { close: { target: "closed", guard: "isStaff" } } },
      closed: { parent: "issue", kind: "final", entry: ["count"] } } },
    guards: { isStaff: (who) => who.claims.staff },
    actions: { count: (tx) => tx.add("closed", 1) },
  },
};
"#;

fn put(key: &str, value: impl Into<Value>) -> Value {
    json!({"op": "put", "key": key, "value": value.into()})
}

fn try_saves(world: &World, rules: &str, saves: &[Value], options: &[&str]) -> (Run, Vec<Value>) {
    world.file("rules.js", rules);
    world
        .file("saves.jsonl", String::from_iter(saves.iter().map(|save| format!("{save}\r\n\r\n"))));
    let run = world.run(&[&["rules", "test", "rules.js", "saves.jsonl"], options].concat());
    let lines = run.out.lines().map(|line| line.parse().unwrap()).collect();
    (run, lines)
}

#[test]
fn a_hub_applies_each_export_on_links_and_over_http() {
    let world = World::new();
    let hub = Hub::with(
        &world.path("hub"),
        &["--rules", &world.file("rules.js", SHOP), "--keys", &world.keys()],
    );
    let token = world.token("ada --claim org=acme");
    let (ada, http) = (
        world.replica("ada").with(&["--hub", &hub.url, "--timeout", "120", "--token", &token]),
        Http::to(&hub.url),
    );
    assert_eq!(ada.ok(&["call", "acme/shop", "order", "\"tea\""]), "1");
    ada.run(&["put", "acme/shop", "price", "-1"]).expect(3, "a price cannot be negative");
    ada.run(&["put", "other/shop", "price", "1"]).expect(3, "");

    let bob = http.bearing(&world.token("bob --claim org=acme --claim staff=true"));
    assert_eq!(
        bob.post("/v1/calls?room=acme/shop&mutator=order", "\"jam\"").ok(),
        json!({"epoch": 2, "result": 2})
    );
    assert_eq!(ada.ok(&["get", "acme/shop", "orders/2"]), r#"{"item":"jam","by":"bob"}"#);
    let save = |edit| bob.post("/v1/saves?room=acme/shop", edit);
    assert_eq!(save(put("price", -1)).problem(422, "denied"), "a price cannot be negative");
    save(put("users/a", json!({"email": "a@x"}))).ok();
    save(put("users/b", json!({"email": "a@x"}))).problem(409, "contested");
    assert_eq!(
        bob.post("/v1/calls?room=acme/shop&mutator=wait", "").problem(429, "later"),
        "not yet"
    );

    save(put("issues/1", json!({"state": "open"}))).ok();
    let close = r#"{"key":"issues/1","event":"close"}"#;
    ada.run(&["call", "acme/shop", "issue", close]).expect(3, "may not send");
    bob.post("/v1/calls?room=acme/shop&mutator=issue", close).ok();
    assert_eq!(ada.ok(&["get", "acme/shop", "closed"]), "1");

    // A token without the claim shares no room with others that lack it, and keeps its own rights.
    let plain = http.bearing(&world.token("eve --write own"));
    plain.post("/v1/saves?room=undefined/shop", put("a", 1)).problem(403, "forbidden");
    plain.post("/v1/saves?room=own", put("a", 1)).ok();
    for (org, room, outcome) in [
        (json!("null-island"), "null-island/a", "accepted"),
        (json!(null), "null/a", "rejected"),
        (json!({"id": 1}), "[object Object]/a", "rejected"),
    ] {
        let case =
            json!({"save": put("a", 1), "room": room, "claims": {"org": org}, "expect": outcome});
        try_saves(&world, SHOP, &[case], &[]).0.expect(0, "");
    }
}

#[test]
fn saves_are_tried_with_no_hub() {
    let (world, rules) = (World::new(), format!("\u{feff}{}", SHOP.replace('\n', "\r\n")));
    let saves = [
        put("big", 9_007_199_254_740_993_u64),
        json!({"call": "note", "args": "😀é"}),
        json!({"save": [put("price", -1)], "expect": "rejected"}),
        json!({"call": "taken", "expect": "conflicted"}),
        json!({"call": "wait", "expect": "deferred"}),
        json!({"call": "order", "room": "acme/shop", "subject": "ada", "claims": {"org": "acme"}}),
        json!({"call": "order", "room": "acme/shop", "claims": {"org": "other"}, "expect": "rejected"}),
    ];
    let (run, lines) = try_saves(&world, &rules, &saves, &[]);
    run.expect(0, "");
    assert_eq!(
        lines[1]["result"],
        json!([["big", "board", "bytes"], 9_007_199_254_740_994_u64, true])
    );
    let changed = |key| {
        lines[1]["changes"].as_array().unwrap().iter().find(|it| it["key"] == key).unwrap()["value"]
            .clone()
    };
    assert_eq!(
        (changed("notes"), &changed("doc")[0]),
        (json!("😀étest"), &json!({"insert": "😀", "attributes": {"bold": true}}))
    );
    assert_eq!(
        lines[2],
        json!({"line": 5, "outcome": "rejected", "code": "denied", "reason": "a price cannot be negative"})
    );
    assert_eq!(lines[5]["changes"][1], put("orders/1", json!({"item": null, "by": "ada"})));

    try_saves(&world, SHOP, &[put("price", -1)], &[]).0.expect(3, "");
    try_saves(&world, SHOP, &[json!({"save": put("price", 1), "expect": "rejected"})], &[])
        .0
        .expect(1, "line 1 is accepted");
    try_saves(&world, SHOP, &[json!({"cal": "order"})], &[]).0.expect(1, "line 1: ");
    try_saves(&world, SHOP, &[], &[]).0.expect(1, "no save");
    for (code, status) in [(json!(null), 1), (json!("denied"), 1), (json!("hook_failed"), 0)] {
        let case = json!({"save": put("a", 1), "expect": "rejected", "code": code});
        try_saves(&world, "export const validate = () => null.a", &[case], &[])
            .0
            .expect(status, "");
    }
}

#[test]
fn a_validator_tells_kinds_that_look_the_same() {
    let rules = r#"export function validate({ keys: [key], kindBefore, kindAfter }) {
        if (key !== "kept") throw new Error(["kept", key].flatMap((it) => [kindBefore(it), kindAfter(it)]).join());
    }"#;
    let (delete, text) = (
        json!({"op": "delete", "key": "kept"}),
        json!({"op": "splice", "key": "kept", "pos": 0, "text": "x"}),
    );
    let saves = [
        put("kept", "x"),
        put("a", 1),
        json!([put("a", 1), delete, text]),
        json!([put("a", 1), delete]),
    ];
    let (_, lines) = try_saves(&World::new(), rules, &saves, &[]);
    let seen = Vec::from_iter(lines[1..].iter().map(|line| &line["reason"]));
    assert_eq!(seen, ["value,value,,value", "value,text,,value", "value,,,value"]);
}

#[test]
fn a_rule_that_runs_wild_fails_only_its_own_save() {
    let wild = [
        ("for (;;) try { for (;;); } catch {}", "it ran for more than"),
        ("for (;;) try { tx.keys(); } catch {}", "it ran for more than"),
        ("/(a+)+b/.test('a'.repeat(99))", "it ran for more than"),
        ("const all = []; for (;;) all.push(new Uint8Array(1e6))", "out of memory"),
        ("const down = () => down() + 1; down()", "stack"),
        ("tx.get('none').field", "rules.js:7: TypeError"),
        ("return Promise.resolve()", "cannot be async"),
        ("return new Map()", "JSON has no Map"),
        ("throw 'just so'", "just so"),
        ("fetch('http://127.0.0.1')", "fetch is not defined"),
        ("require('fs')", "require is not defined"),
        ("std.open('x')", "std is not defined"),
    ];
    let mutators = wild
        .iter()
        .enumerate()
        .map(|(index, (body, _))| format!("m{index}(tx) {{ tx.put('left', 1); {body} }},\n"));
    let rules = format!(
        "export const mutators = {{\n{}look: (tx) => tx.keys() }};",
        String::from_iter(mutators)
    );
    let calls = (0..wild.len())
        .flat_map(|index| [json!({"call": format!("m{index}")}), json!({"call": "look"})]);
    let (run, lines) = try_saves(
        &World::new(),
        &rules,
        &Vec::from_iter(calls),
        &["--max-rule-memory-bytes", "8MiB"],
    );
    run.expect(3, "");
    for ((body, cause), pair) in wild.iter().zip(lines.chunks(2)) {
        assert!(pair[0]["reason"].as_str().unwrap().contains(cause), "{body}: {}", pair[0]);
        assert_eq!(pair[1]["result"], json!([]));
    }
    assert_eq!(lines.len(), 2 * wild.len());
}

#[test]
fn a_module_that_does_not_load_stops_the_start() {
    let world = World::new();
    for (source, cause) in [
        ("export const mutators = {\n  a(tx) {\n    let 1;\n  } }", "rules.js:3: "),
        ("export const unique = [];\nmissing();", "rules.js:2: missing is not defined"),
        ("import fs from 'node:fs'; export const unique = [];", "bundle the rules"),
        ("for (;;);", "ran for more than"),
        ("for (;;) await 0;", "ran for more than"),
        ("await new Promise(() => {});", "never comes"),
        ("", "exports no rule"),
        ("export default { validate() {} }", "\"default\" would do nothing"),
        (
            "export const unique = []; export function validator() {}",
            "\"validator\" would do nothing",
        ),
        ("export async function validate() {}", "cannot be async"),
        ("export const mutators = { a: 1 }", "the mutator a must be a function"),
        ("export const unique = [{ keys: 'a/*', feild: 'b' }]", "\"feild\""),
        ("export const unique = [{ keys: 'a/:id' }]", "cannot take effect"),
        ("export const charts = { a: { keys: 'a', chart: {} } }", "the chart \"a\""),
    ] {
        world.file("rules.js", source);
        world.run(&["serve", "--listen", "127.0.0.1:0", "--rules", "rules.js"]).expect(1, cause);
    }
    assert!(!world.path("syncline-hub").exists());
}

#[test]
fn a_hangup_reloads_rules_and_keys_and_keeps_the_old_ones_on_an_error() {
    let world = World::new();
    let rules = |limit: u8, room: &str| {
        let validate = format!("export const validate = (save) => save.after('n') <= {limit};");
        world.file(
            "rules.js",
            format!("{validate} export const rights = () => ({{ write: ['r', '{room}'] }});"),
        )
    };
    let mut hub =
        Hub::with(&world.path("hub"), &["--rules", &rules(1, "old"), "--keys", &world.keys()]);
    let http = Http::to(&hub.url).bearing(&world.token("ada"));
    let status = |http: &Http, n: u8| http.post("/v1/saves?room=r", put("n", n)).status();
    let [kept, dropped] = ["r", "old"].map(|room| http.events(&format!("/v1/changes?room={room}")));
    assert_eq!([1, 2].map(|n| status(&http, n)), [200, 422]);
    rules(2, "new");
    hub.reload("the keys are reloaded");
    assert_eq!([2, 3].map(|n| status(&http, n)), [200, 422]);
    assert_eq!(dropped.last().unwrap()["event"], "problem");

    world.file("rules.js", "export const");
    world.file("keys.json", "{");
    hub.reload("the old keys stay");
    assert_eq!([2, 3].map(|n| status(&http, n)), [200, 422]);

    std::fs::remove_file(world.path("keys.json")).unwrap();
    world.keys();
    hub.reload("the keys are reloaded");
    assert_eq!(
        [&http, &Http::to(&hub.url).bearing(&world.token("ada"))].map(|http| status(http, 1)),
        [401, 200]
    );
    let kinds = Vec::from_iter(
        kept.filter(|event| event.contains_key("data")).map(|mut event| event.remove("event")),
    );
    assert_eq!(kinds, [None, None, None, Some("problem".into())]);
}
