//! Rooms, cells, saves and changes over HTTP.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::harness::{Hub, World};
use crate::web::Http;

const SAVES: &str = "/v1/saves?room=team%2Fnotes";
const CELLS: &str = "/v1/cells?room=team/notes";
const CHANGES: &str = "/v1/changes?room=team/notes";

fn put(key: &str, value: impl Into<Value>) -> Value {
    json!({"op": "put", "key": key, "value": value.into()})
}

#[test]
fn what_is_answered_is_on_disk_and_merges_with_a_replicas_edits() {
    let world = World::new();
    let (mut hub, ada) = (world.hub(), world.replica("ada"));
    let http = Http::to(&hub.url);
    ada.via(&hub).ok(&["splice", "team/notes", "body", "0", "0", "Hello"]);
    ada.ok(&["splice", "team/notes", "body", "0", "0", "Oh. "]);
    let save = json!([{"op": "splice", "key": "body", "pos": 5, "delete": 0, "text": "!"}, {"op": "add", "key": "n", "amount": 2}]);
    assert_eq!(http.post(SAVES, format!("\u{feff} {save}\r\n")).ok(), json!({"epoch": 2}));
    hub.crash_in_place();
    assert_eq!(ada.via(&hub).ok(&["dump", "team/notes"]), r#"{"body":"Oh. Hello!","n":2}"#);
    let page = http.get(CELLS).ok();
    assert_eq!(
        json!([page["epoch"], page["cells"], page["next"]]),
        json!([3, {"body": "Oh. Hello!", "n": 2}, null])
    );
    assert_eq!(
        http.get("/v1/rooms?prefix=team").ok(),
        json!({"rooms": ["team/notes"], "next": null})
    );
    assert_eq!(http.get("/v1/openapi.json").ok()["openapi"], "3.1.0");
}

#[test]
fn cells_come_in_pages_in_either_direction() {
    let world = World::new();
    let hub = world.hub();
    let http = Http::to(&hub.url);
    http.post(
        SAVES,
        Value::from_iter(["a", "b/1", "b/2", "b/3", "b0", "c"].map(|key| put(key, 1))),
    )
    .ok();
    for (order, expected) in
        [("", json!([["b/1", "b/2"], ["b/3"]])), ("&desc", json!([["b/2", "b/3"], ["b/1"]]))]
    {
        let first = http.get(&format!("{CELLS}&prefix=b/&limit=2{order}")).ok();
        let second = http
            .get(&format!(
                "{CELLS}&prefix=b/&limit=2{order}&after={}",
                first["next"].as_str().unwrap()
            ))
            .ok();
        assert_eq!(second["next"], Value::Null);
        assert_eq!(
            json!(
                [first, second]
                    .map(|page| Vec::from_iter(page["cells"].as_object().unwrap().keys().cloned()))
            ),
            expected
        );
    }
    assert!(http.get(&format!("{CELLS}&desc=true")).text().contains(r#"{"c":1,"b0":1,"#));
    assert_eq!(http.get(&format!("{CELLS}&key=b0&revisions")).ok()["revisions"], json!({"b0": 1}));
    assert_eq!(http.get(&format!("{CELLS}&key=b")).ok()["cells"], json!({}));
}

#[test]
fn a_key_makes_a_retry_safe_across_a_kill_and_a_replica() {
    let world = World::new();
    let (mut hub, add) = (world.hub(), json!({"op": "add", "key": "n", "amount": 1}));
    let http = Http::to(&hub.url).with("Idempotency-Key: \"once\"");
    assert_eq!(http.post(SAVES, &add).ok()["epoch"], 1);
    hub.crash_in_place();
    assert_eq!(http.post(SAVES, &add).ok()["epoch"], 1);
    world.replica("a").via(&hub).ok(&["add", "team/notes", "n", "1", "--idempotency-key", "once"]);
    http.post(SAVES, put("other", 1)).problem(409, "reused_key");
    assert_eq!(http.get(CELLS).ok()["cells"], json!({"n": 1}));
}

#[test]
fn a_retry_gets_its_first_answer_in_a_full_room() {
    let world = World::new();
    let hub = Hub::with(&world.path("hub"), &["--max-room-bytes", "2000"]);
    let save = |number| {
        Http::to(&hub.url).with(format!("Idempotency-Key: {number}")).post(SAVES, put("a", number))
    };
    let accepted = (1..1000).take_while(|number| save(*number).status() == 200).count();
    save(1000).problem(422, "room_full");
    assert_eq!(save(accepted).ok()["epoch"], accepted);
}

#[test]
fn each_mistake_has_its_problem() {
    let world = World::new();
    let hub =
        Hub::with(&world.path("hub"), &["--max-frame-bytes", "32KiB", "--max-save-bytes", "1000"]);
    let http = Http::to(&hub.url);
    http.post(SAVES, put("a", 1)).ok();
    http.post(SAVES, json!({"op": "put", "key": "a", "value": 2, "if_absent": true}))
        .problem(409, "condition_failed");
    http.post(SAVES, json!({"op": "add", "key": "a", "amount": 1})).problem(409, "wrong_kind");
    http.post(SAVES, json!({"op": "splice", "key": "t", "pos": 9, "text": "x"}))
        .problem(422, "invalid");
    http.post("/v1/calls?room=r&mutator=none", "").problem(422, "unknown_mutator");
    for size in [2000, 40_000] {
        http.post(SAVES, put("a", "x".repeat(size))).problem(413, "too_large");
    }
    for body in ["", "{", r#"{"op":"pat","key":"a"}"#, "[1]"] {
        http.post(SAVES, body).problem(400, "bad_request");
    }
    http.send(&format!("POST {SAVES}"), put("a", 1).to_string()).problem(415, "wrong_type");
    for query in [
        "",
        "room=",
        "room=r&prefx=a",
        "room=r&room=s",
        "room=r&limit=0",
        "room=r&desc=no",
        "room=%ff",
        "room=r&key=a&limit=1",
    ] {
        http.get(&format!("/v1/cells?{query}")).problem(400, "bad_request");
    }
    http.get("/v1/cells?room=$admissions").problem(404, "not_found");
    http.post("/v1/saves?room=$webhooks", put("secret", 1)).problem(403, "forbidden");
    http.get("/v1/cell").problem(404, "no_route");
    assert_eq!(http.get(SAVES).headers["allow"], "POST");
    assert_eq!(http.get(CELLS).ok()["cells"], json!({"a": 1}));

    world.run(&["hold", "--store", "hub", "--reason", "upgrading"]).expect(0, "");
    let held = std::iter::repeat_with(|| http.post(SAVES, put("a", 1)))
        .find(|it| it.status() != 200)
        .unwrap();
    assert_eq!(held.problem(503, "unavailable"), "upgrading");
}

#[test]
fn a_token_has_the_rights_and_the_rate_that_it_has_on_a_link() {
    let world = World::new();
    let hub =
        Hub::with(&world.path("hub"), &["--keys", &world.keys(), "--max-saves-per-second", "1"]);
    let http = Http::to(&hub.url);
    let [writer, reader, other] = ["w --write team/*", "r --read team/notes", "o --write other"]
        .map(|it| http.bearing(&world.token(it)));
    http.get(CELLS).problem(401, "token_missing");
    http.bearing("forged").get(CELLS).problem(401, "token_invalid");
    http.bearing(&world.token("w --write * --ttl 0")).get(CELLS).problem(401, "token_expired");
    writer.post(SAVES, put("a", 1)).ok();
    reader.post(SAVES, put("a", 2)).problem(403, "forbidden");
    assert_eq!(reader.get(CELLS).ok()["cells"], json!({"a": 1}));
    for target in [CELLS, CHANGES] {
        other.get(target).problem(404, "not_found");
    }
    assert_eq!(other.get("/v1/rooms").ok()["rooms"], json!([]));
    let paced = std::iter::repeat_with(|| writer.post(SAVES, put("a", 1)))
        .find(|it| it.status() != 200)
        .unwrap();
    paced.problem(429, "later");
    assert!(paced.headers["retry-after"].parse::<u8>().unwrap() > 0);
    let preflight = http.with("Origin: https://app.test").send(&format!("OPTIONS {SAVES}"), "");
    assert_eq!(
        (preflight.status(), &*preflight.headers["access-control-allow-origin"]),
        (204, "*")
    );
}

#[test]
fn a_foreign_page_cannot_use_a_hub_without_keys() {
    let world = World::new();
    let hub = world.hub();
    let http = Http::to(&hub.url);
    for foreign in [
        "Origin: https://evil.test",
        "Origin: null",
        "Sec-Fetch-Site: cross-site",
        "X-Forwarded-For: 10.0.0.1",
    ] {
        for response in [http.with(foreign).post(SAVES, put("a", 1)), http.with(foreign).get(CELLS)]
        {
            response.problem(403, "foreign_origin");
            assert!(!response.headers.contains_key("access-control-allow-origin"));
        }
    }
    assert_eq!(
        http.with("Origin: http://localhost:5173")
            .with("Sec-Fetch-Site: cross-site")
            .get(CELLS)
            .ok()["epoch"],
        0
    );
}

#[test]
fn changes_resume_after_a_kill_and_tell_of_a_gap() {
    let world = World::new();
    let mut hub = Hub::with(&world.path("hub"), &["--keep-log-bytes", "4KiB"]);
    let http = Http::to(&hub.url);
    http.post(SAVES, put("before", 0)).ok();
    let (mut all, mut some) = (http.events(CHANGES), http.events(&format!("{CHANGES}&prefix=b")));
    assert_eq!(all.next().unwrap()["id"], http.get(CELLS).ok()["cursor"]);
    http.post(SAVES, put("a", "one\n\ndata: two")).ok();
    world.replica("a").via(&hub).ok(&["splice", "team/notes", "body", "0", "0", "Hi"]);
    let first = all.next().unwrap();
    assert_eq!(
        first["data"].parse::<Value>().unwrap()["changes"],
        json!([put("a", "one\n\ndata: two")])
    );
    let edit = some.find_map(|event| event.get("data")?.parse::<Value>().ok()).unwrap();
    assert_eq!(
        edit["changes"],
        json!([{"op": "edit", "key": "body", "kind": "text", "value": "Hi"}])
    );

    hub.crash_in_place();
    let resuming = http.with(format!("Last-Event-ID: {}", first["id"]));
    assert_eq!(
        resuming.events(&format!("{CHANGES}&after=0")).next().unwrap()["id"],
        edit["cursor"]
    );
    (0..9).for_each(|_| _ = http.post(SAVES, put("a", "x".repeat(1000))).ok());
    let mut late = resuming.events(CHANGES);
    let (gap, next) = (late.next().unwrap(), late.next().unwrap());
    let [told, save]: [Value; 2] = [&gap, &next].map(|event| event["data"].parse().unwrap());
    assert_eq!(
        (&*gap["event"], &told["after"], save["epoch"].as_u64()),
        ("gap", &json!(2), told["through"].as_u64().map(|it| it + 1))
    );
    let forked = http.with("Last-Event-ID: 12-0123456789abcdef").events(CHANGES).next().unwrap();
    assert!(forked["data"].contains(r#""restored":true"#), "{forked:?}");
    // A stream does not hold up a hub that is stopping.
    hub.process.terminate().expect(0, "");
    assert_eq!(late.last().unwrap()["event"], "problem");
}

#[test]
fn a_stream_ends_when_its_token_is_revoked() {
    let world = World::new();
    let hub = Hub::with(&world.path("hub"), &["--keys", &world.keys()]);
    let http = Http::to(&hub.url);
    let events = http.events(&format!("{CHANGES}&token={}", world.token("r --read team/*")));
    let operator = http.bearing(&world.token("root --own *"));
    operator.post("/v1/operations", json!({"revoke_tokens": {"principal": "r"}})).ok();
    operator.post(SAVES, put("secret", 1)).ok();
    let [data] =
        Vec::from_iter(events.filter_map(|mut event| event.remove("data"))).try_into().unwrap();
    assert!(data.contains("token_revoked"), "{data}");
}

#[test]
fn one_connection_serves_several_requests() {
    let world = World::new();
    let hub = world.hub();
    let (mut socket, mut answers) =
        (std::net::TcpStream::connect(&hub.url["ws://".len()..]).unwrap(), String::new());
    let request = format!("GET {CELLS} HTTP/1.1\r\nHost: localhost\r\n");
    write!(socket, "{request}\r\n{request}Connection: close\r\n\r\n").unwrap();
    socket.read_to_string(&mut answers).unwrap();
    assert_eq!(answers.matches("200 OK").count(), 2);
}
