//! Rules, HTTP, sharing and webhooks on two hubs over one database.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{Hub, World};
use crate::server::Server;
use crate::web::{Http, Message, Mock};

const RULES: &str = "export const unique = [{ keys: 'users/*', field: 'email' }];
export const mutators = { next(tx) { const id = (tx.get('last') ?? 0) + 1; tx.put('last', id); return id; } };";

/// Makes eight requests at once, half of them at each hub.
fn at_once(hubs: &[Hub; 2], send: impl Fn(usize, Http) -> Message + Sync) -> Vec<Message> {
    std::thread::scope(|threads| {
        let start = |number: usize| {
            let (send, http) = (&send, Http::to(&hubs[number % 2].url));
            threads.spawn(move || send(number, http))
        };
        Vec::from_iter((0..8).map(start)).into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn accepted(responses: &[Message]) -> usize {
    assert!(
        responses.iter().all(|response| [200, 409].contains(&response.status())),
        "{responses:?}"
    );
    responses.iter().filter(|response| response.status() == 200).count()
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_hubs_decide_as_one() {
    let (world, server) = (World::new(), Server::start());
    let options = ["--rules", &world.file("rules.js", RULES), "--keys", &world.keys()];
    let hubs = [(); 2].map(|()| Hub::with(Path::new(&server.url()), &options));
    let token = world.token("owner --own *");
    let [one, other] = hubs.each_ref().map(|hub| Http::to(&hub.url).bearing(&token));
    let events = other.events("/v1/changes?room=r");

    let user =
        |number| json!({"op": "put", "key": format!("users/{number}"), "value": {"email": "a@x"}});
    assert_eq!(
        accepted(&at_once(&hubs, |number, http| http
            .bearing(&token)
            .post("/v1/saves?room=r", user(number)))),
        1
    );
    let calls = at_once(&hubs, |number, http| {
        http.bearing(&token)
            .with(format!("Idempotency-Key: {}", number / 2))
            .post("/v1/calls?room=r&mutator=next", "")
    });
    assert!(calls.chunks(2).all(|pair| pair[0].ok() == pair[1].ok()));
    for round in 5..15 {
        one.post("/v1/calls?room=r&mutator=next", "").ok();
        assert_eq!(other.get("/v1/cells?room=r").ok()["cells"]["last"], round);
    }
    let epochs =
        events.filter_map(|event| event.get("data")?.parse::<Value>().ok()?["epoch"].as_u64());
    assert_eq!(Vec::from_iter(epochs.take(15)), Vec::from_iter(1..=15));
    let blob = one.send("POST /v1/blobs?room=r", "content").ok()["blob"].clone();
    other.post("/v1/saves?room=r", json!({"op": "put", "key": "file", "blob": blob})).ok();
    assert_eq!(
        other
            .with("Range: bytes=3-")
            .get(&format!("/v1/blobs?room=r&blob={}", blob.as_str().unwrap()))
            .text(),
        "tent"
    );

    let invited = one.post("/v1/operations", json!({"invite": {"rights": {"read": ["r"]}, "lasts_micros": 1_000_000_000, "uses": 3}})).ok();
    let redeem = json!({"redeem": {"code": invited["invited"]["code"]}});
    assert_eq!(
        accepted(&at_once(&hubs, |number, http| http
            .bearing(&world.token(&format!("guest{number}")))
            .post("/v1/operations", &redeem))),
        3
    );

    let acquire = |micros: u64| json!({"acquire": {"name": "job", "lasts_micros": micros}});
    let target = format!(
        "/v1/saves?room=r&lease=job&fence={}",
        one.with("Idempotency-Key: l").post("/v1/operations", acquire(1)).ok()["leased"]["fence"]
    );
    assert_eq!(other.get("/v1/operations?id=l").ok()["leased"]["name"], "job");
    other.post(&target, "[]").ok();
    assert_eq!(
        accepted(&at_once(&hubs, |_, http| http
            .bearing(&token)
            .post("/v1/operations", acquire(1_000_000_000)))),
        1
    );
    for http in [one, other] {
        http.post(&target, "[]").problem(409, "superseded");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_webhook_loses_nothing_though_its_hubs_and_the_database_are_killed() {
    let (world, server, endpoint) = (World::new(), Server::start(), Mock::start(200, ""));
    let (url, options) = (
        format!("{}?notify=false", server.url()),
        ["--webhook", &endpoint.url, "--poll-interval", "0.2"],
    );
    let mut hubs = [(); 2].map(|()| Hub::with(Path::new(&url), &options));
    let mut heard = 0;
    for round in 0..6 {
        let lines = "{\"op\":\"add\",\"key\":\"n\",\"amount\":1}\n".repeat(100);
        world.replica("writer").via(&hubs[round % 2]).apply("r", lines).expect(0, "");
        match round % 3 {
            2 => {
                server.crash();
                server.up("")
            }
            hub => hubs[hub].crash_in_place(),
        }
        while heard < 100 * (round as u64 + 1) {
            for save in endpoint.taken().json()["saves"].as_array().unwrap() {
                let epoch = save["epoch"].as_u64().unwrap();
                assert!(epoch <= heard + 1);
                heard = heard.max(epoch);
            }
        }
    }
    assert!(world.run(&["webhook-secret", "--store", &url]).out.starts_with("whsec_"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_guest_names_at_one_hub_the_blob_that_it_has_sent_to_the_other() {
    let (world, server) = (World::new(), Server::start());
    let hubs = [(); 2].map(|()| Hub::with(Path::new(&server.url()), &["--keys", &world.keys()]));
    let at = |hub: usize, who| Http::to(&hubs[hub].url).bearing(&world.token(who));
    let blob = at(0, "owner --own *").send("POST /v1/blobs?room=r", "content").ok()["blob"].clone();
    let [one, other] = [0, 1].map(|hub| at(hub, "guest --write-keys r a/"));
    let save = json!({"op": "put", "key": "a/file", "blob": blob});
    let place = format!("/v1/blobs?room=r&blob={}", blob.as_str().unwrap());
    let probe = one.with("Content-Range: bytes */7").send(&format!("PUT {place}"), "");
    assert_eq!((probe.status(), &probe.json()["held"]), (202, &json!(0)));
    assert_eq!(one.send(&format!("PUT {place}"), "a guess").status(), 422);
    other.post("/v1/saves?room=r", &save).problem(422, "missing_blob");
    one.send(&format!("PUT {place}"), "content").ok();
    other.post("/v1/saves?room=r", &save).ok();
    assert_eq!(other.get(&place).text(), "content");
}
