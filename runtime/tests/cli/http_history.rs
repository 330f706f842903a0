//! A room's past over HTTP.

use serde_json::{Value, json};

use crate::harness::{Hub, World};
use crate::web::Http;

fn put(key: &str, value: impl Into<Value>) -> Value {
    json!({"op": "put", "key": key, "value": value.into()})
}

/// What each page has under a name.
fn pages(http: &Http, target: &str, name: &str) -> Vec<Value> {
    let next =
        |page: &Value| Some(http.get(&format!("{target}&start={}", page["next"].as_str()?)).ok());
    std::iter::successors(Some(http.get(target).ok()), next)
        .map(|page| page[name].clone())
        .collect()
}

#[test]
fn the_past_comes_in_pages_and_can_be_brought_back() {
    let world = World::new();
    let hub = world.hub();
    let http = Http::to(&hub.url);
    let text = json!({"op": "splice", "key": "t", "pos": 0, "text": "Hi"});
    http.post("/v1/saves?room=r&message=a%2Fb+c", json!([put("a", 1), put("b", u64::MAX), text]))
        .ok();
    assert_eq!(http.send("PUT /v1/versions?room=r&name=first", "").ok(), json!({"epoch": 1}));
    (2..=5).for_each(|n| _ = http.post("/v1/saves?room=r", put("a", n)).ok());
    let epochs = |options: &str| {
        let found = pages(&http, &format!("/v1/history?room=r&limit=2{options}"), "entries");
        Value::from_iter(
            found.iter().flat_map(|it| it.as_array().unwrap()).map(|it| it["epoch"].clone()),
        )
    };
    assert_eq!(epochs(""), json!([5, 4, 3, 2, 1]));
    assert_eq!(epochs("&oldest_first&through=4"), json!([1, 2, 3, 4]));
    assert_eq!(epochs("&until=2001-01-01"), json!([]));
    assert_eq!(http.get("/v1/history?room=r&key=b").ok()["entries"][0]["message"], "a/b c");
    assert_eq!(
        pages(&http, "/v1/history/cells?room=r&at=first&limit=2", "cells"),
        [json!({"a": 1, "b": u64::MAX}), json!({"t": "Hi"})]
    );
    assert_eq!(
        http.get("/v1/history/differences?room=r&from=first").ok()["changes"],
        json!([{"key": "a", "before": 1, "after": 5}])
    );
    assert_eq!(http.get("/v1/history/authors?room=r&key=t").ok()["passages"][0]["text"], "Hi");
    assert_eq!(http.get("/v1/versions?room=r").ok()["versions"][0]["name"], "first");

    let revert =
        || http.with("Idempotency-Key: once").send("POST /v1/reverts?room=r&to=first", "").ok();
    assert_eq!(revert(), json!({"epoch": 6}));
    assert_eq!(http.get("/v1/cells?room=r").ok()["cells"]["a"], 1);
    http.post("/v1/saves?room=r", put("a", 7)).ok();
    assert_eq!(revert(), json!({"epoch": 6}));
    http.send("POST /v1/copies?room=r&new=copy&at=3&key=a", "").ok();
    assert_eq!(http.get("/v1/cells?room=copy").ok()["cells"], json!({"a": 3}));
    http.send("POST /v1/copies?room=r&new=copy", "").problem(409, "condition_failed");

    let archive = http.get("/v1/archives?room=r&history").text().replace('\n', "\r\n");
    assert_eq!(
        http.send("PUT /v1/archives?room=again", format!("\u{feff}{archive}")).ok()["epoch"],
        7
    );
    assert_eq!(http.get("/v1/history/cells?room=again&at=4").ok()["cells"]["a"], 4);
    assert!(
        http.send("PUT /v1/archives?room=bad", "{}").problem(400, "bad_request").contains("line 1")
    );

    for bad in [
        "history?start=x",
        "history?since=3",
        "history?limit=0",
        "history/cells?at=1.5",
        "history/cells?key=a&prefix=a",
        "history/differences?to=1",
    ] {
        http.get(&format!("/v1/{bad}&room=r")).problem(400, "bad_request");
    }
    http.post("/v1/reverts?room=r&to=1", json!({"prefix": "a"})).problem(400, "bad_request");
    http.post("/v1/saves?room=r&message=", put("a", 1)).problem(400, "bad_request");
    http.send("DELETE /v1/versions?room=r&name=first", "").ok();
    http.send("DELETE /v1/versions?room=r&name=first", "").problem(404, "not_found");
}

#[test]
fn each_route_has_the_rights_of_a_link() {
    let world = World::new();
    let hub = Hub::with(&world.path("hub"), &["--keys", &world.keys()]);
    let [owner, writer, reader, stranger] =
        ["ada --own r", "bob --write r", "eve --read-keys r a", "max --write s"]
            .map(|options| Http::to(&hub.url).bearing(&world.token(options)));
    (1..=2).for_each(|n| {
        _ = writer.post("/v1/saves?room=r", json!([put("a", n), put("secret", n)])).ok()
    });
    for route in
        ["history?", "history/cells?at=1&", "history/differences?from=1&", "archives?history&"]
    {
        let target = format!("/v1/{route}room=r");
        assert!(writer.get(&target).text().contains("secret"), "{route}");
        let part = reader.get(&target);
        assert!(part.text().contains("\"a\"") && !part.text().contains("secret"), "{route}");
        stranger.get(&target).problem(404, "not_found");
        Http::to(&hub.url).get(&target).problem(401, "token_missing");
    }
    stranger.send("POST /v1/copies?room=r&new=s", "").problem(404, "not_found");
    writer.send("POST /v1/copies?room=r&new=s", "").problem(403, "forbidden");
    reader.send("POST /v1/reverts?room=r&to=1", "").problem(403, "forbidden");
    for request in ["DELETE /v1/history?room=r&prefix=secret", "DELETE /v1/rooms?room=r"] {
        writer.send(request, "").problem(403, "forbidden");
        let once = owner.with(format!("Idempotency-Key: {}", request.len()));
        assert_eq!(once.send(request, "").ok(), once.send(request, "").ok());
        let detail = owner.get("/v1/history/cells?room=r&at=1&key=secret").problem(410, "not_kept");
        assert!(detail.contains("the earliest is epoch"), "{detail}");
    }
    owner.send("DELETE /v1/rooms?room=r", "").problem(404, "not_found");
    let preflight =
        Http::to(&hub.url).with("Origin: https://app.test").send("OPTIONS /v1/rooms", "");
    assert_eq!(preflight.headers["access-control-allow-methods"], "GET, DELETE");
}

#[test]
fn a_foreign_page_changes_nothing_on_a_hub_without_keys() {
    let world = World::new();
    let hub = world.hub();
    let http = Http::to(&hub.url);
    http.post("/v1/saves?room=r", put("a", 1)).ok();
    for header in ["Origin: https://other.test", "Origin: null", "Sec-Fetch-Site: cross-site"] {
        for request in [
            "OPTIONS /v1/rooms?room=r",
            "DELETE /v1/rooms?room=r",
            "DELETE /v1/history?room=r&prefix=",
            "POST /v1/reverts?room=r&to=0",
            "GET /v1/archives?room=r",
        ] {
            http.with(header).send(request, "").problem(403, "foreign_origin");
        }
    }
    assert_eq!(http.get("/v1/versions?room=r").ok()["latest"], 1);
}

#[test]
fn a_reader_of_some_keys_learns_no_other_key_and_gains_no_blob() {
    let world = World::new();
    let hub = Hub::with(&world.path("hub"), &["--keys", &world.keys(), "--cache-bytes", "20000"]);
    let [owner, guest] = ["ada --own r", "eve --write-keys r pub/"]
        .map(|options| Http::to(&hub.url).bearing(&world.token(options)));
    let blob = owner.send("POST /v1/blobs?room=r", "content").ok()["blob"].take();
    let cells = (0..900)
        .map(|n| json!({"op": "put", "key": format!("priv/{n}"), "value": "x".repeat(2000)}));
    owner.post("/v1/saves?room=r", json!(Vec::from_iter(cells))).ok();
    let file = |key| json!({"op": "put", "key": key, "blob": blob});
    owner.post("/v1/saves?room=r", file("priv/file")).ok();
    let name = blob.as_str().unwrap();
    guest
        .post("/v1/saves?room=r", json!({"op": "splice", "key": "pub/t", "pos": 0, "text": name}))
        .ok();
    for start in ["", "&start=priv/3"] {
        let page = guest.get(&format!("/v1/history/cells?room=r{start}"));
        assert!(page.text().contains("pub/") && !page.text().contains("priv/"), "{}", page.text());
    }

    guest.post("/v1/saves?room=r", json!({"op": "delete", "key": "pub/t"})).ok();
    guest.send("POST /v1/reverts?room=r&prefix=pub/&to=3", "").ok();
    guest.post("/v1/saves?room=r", file("pub/file")).problem(422, "missing_blob");
}
