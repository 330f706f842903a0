//! Webhooks.

use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::harness::{Hub, World};
use crate::web::{Http, Message, Mock};

const ADD: &str = "{\"op\":\"add\",\"key\":\"n\",\"amount\":1}\n";

fn signature(request: &Message, secret: &str) -> String {
    let key = hmac::Key::new(
        hmac::HMAC_SHA256,
        &STANDARD.decode(&secret.trim()["whsec_".len()..]).unwrap(),
    );
    let content =
        [&*request.headers["webhook-id"], &request.headers["webhook-timestamp"], request.text()]
            .join(".");
    format!("v1,{}", STANDARD.encode(hmac::sign(&key, content.as_bytes())))
}

fn epochs(request: &Message) -> Vec<u64> {
    request.json()["saves"]
        .as_array()
        .unwrap()
        .iter()
        .map(|save| save["epoch"].as_u64().unwrap())
        .collect()
}

fn metric(http: &Http, name: &str) -> u64 {
    let page = http.get("/metrics");
    let line =
        page.text().lines().find(|line| line.starts_with(&format!("syncline_webhook_{name}{{")));
    line.unwrap().rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn a_delivery_is_signed_with_the_stores_secret_or_with_each_given_one() {
    let (world, endpoint) = (World::new(), Mock::start(200, ""));
    let hub = Hub::with(
        &world.path("hub"),
        &["--webhook", &endpoint.url.replace("://", "://user:p%40ss@")],
    );
    let secret = world.run(&["webhook-secret", "--store", "hub"]).out;
    let hub = hub.crash();
    world.replica("a").via(&hub).ok(&["put", "team/r", "a", "1"]);
    let request = endpoint.taken();
    assert_eq!(request.headers["webhook-signature"], signature(&request, &secret));
    assert_eq!(request.headers["authorization"], format!("Basic {}", STANDARD.encode("user:p@ss")));
    assert_eq!(
        json!([request.json()["room"], request.json()["saves"][0]["changes"]]),
        json!(["team/r", [{"op": "put", "key": "a", "value": 1}]])
    );
    assert_eq!(Http::to(&hub.url).get("/v1/rooms").ok()["rooms"], json!(["team/r"]));
    let log = hub.process.terminate().err;
    assert!(!log.contains("p%40ss") && !log.contains(secret.trim()), "{log}");

    let secrets = [1, 2].map(|byte| format!("whsec_{}", STANDARD.encode([byte; 24])));
    let _hub = Hub::with(
        &world.path("hub"),
        &["--webhook", &endpoint.url, "--webhook-secret", &secrets.join(",")],
    );
    let request = endpoint.taken();
    assert_eq!(
        request.headers["webhook-signature"],
        secrets.map(|secret| signature(&request, &secret)).join(" ")
    );
    world
        .run(&["serve", "--webhook", &endpoint.url, "--webhook-secret", "whsec_short"])
        .expect(1, "24 to 64 bytes");
    world.run(&["serve", "--webhook", "example.test/hook"]).expect(1, "https://");
}

#[test]
fn kills_and_failures_lose_no_save_and_keep_each_rooms_order() {
    let (world, endpoint) = (World::new(), Mock::start(200, ""));
    let mut hub =
        Hub::with(&world.path("hub"), &["--webhook", &endpoint.url, "--longest-retry", "0.2"]);
    for round in 0..6 {
        endpoint.answer([200, 500, 302][round % 3], "");
        for room in ["a", "b"] {
            world.replica("writer").via(&hub).apply(room, ADD.repeat(300)).expect(0, "");
        }
        hub.crash_in_place();
    }
    endpoint.answer(200, "");
    let mut heard = [0, 0];
    while heard != [1800; 2] {
        let request = endpoint.taken();
        let (heard, epochs) =
            (&mut heard[usize::from(request.json()["room"] == "b")], epochs(&request));
        assert!(epochs[0] <= *heard + 1 && epochs.windows(2).all(|pair| pair[1] == pair[0] + 1));
        *heard = epochs[epochs.len() - 1].max(*heard);
    }
}

#[test]
fn a_dead_endpoint_shows_in_the_metrics_and_is_told_of_its_gap() {
    let (world, endpoint) = (World::new(), Mock::start(500, ""));
    let options =
        ["--webhook", &endpoint.url, "--keep-log-bytes", "4KiB", "--longest-retry", "0.2"];
    let hub = Hub::with(&world.path("hub"), &options);
    let http = Http::to(&hub.url);
    let save = |http: &Http| {
        http.post("/v1/saves?room=r", json!({"op": "put", "key": "a", "value": "x".repeat(1000)}))
            .ok()
    };
    save(&http);
    let ids = Vec::from_iter(
        endpoint.requests.iter().take(3).map(|(request, _)| request.headers["webhook-id"].clone()),
    );
    assert!(ids.iter().all(|id| *id == ids[0]));
    assert!(metric(&http, "failures_total") >= 2 && metric(&http, "rooms_behind") == 1);
    (0..19).for_each(|_| _ = save(&http));
    // The next of them has been read since the last save.
    endpoint.requests.try_iter().for_each(drop);
    endpoint.requests.iter().take(2).for_each(drop);
    endpoint.answer(200, "");
    let mut request = endpoint.taken();
    let (gap, mut got): (Value, _) = (request.json()["gap"].clone(), epochs(&request));
    while got.last() != Some(&20) {
        request = endpoint.taken();
        got.extend(epochs(&request));
    }
    assert_eq!(
        (&gap["after"], got),
        (&json!(0), Vec::from_iter(gap["through"].as_u64().unwrap() + 1..=20))
    );

    while metric(&http, "rooms_behind") > 0 {}
    assert_eq!(metric(&http, "gaps_total"), 1);
    hub.process.terminate().expect(0, "");
    let hub = Hub::with(&world.path("hub"), &options);
    save(&Http::to(&hub.url));
    assert_eq!(epochs(&endpoint.taken()), [21]);
}

#[test]
fn neither_a_hold_nor_a_quota_keeps_the_secret_and_the_cursors_from_the_store() {
    let (world, endpoint) = (World::new(), Mock::start(200, ""));
    let (store, options) =
        (world.path("hub"), ["--webhook", &endpoint.url, "--max-room-bytes", "1000"]);
    let save = |hub: &Hub, room: usize| {
        let put = json!({"op": "put", "key": "a", "value": 1});
        Http::to(&hub.url).post(&format!("/v1/saves?room={room}"), put).ok()
    };
    let hub = world.hub();
    (0..30).for_each(|room| _ = save(&hub, room));
    hub.process.terminate().expect(0, "");
    let hold = |more: &[&str]| {
        world.replica("a").ok(&[&["hold", "--store", store.to_str().unwrap()], more].concat())
    };
    hold(&[]);
    let hub = Hub::with(&store, &options);
    (0..30).for_each(|_| _ = endpoint.taken());
    while metric(&Http::to(&hub.url), "rooms_behind") > 0 {}
    hub.process.terminate().expect(0, "");
    hold(&["--lift"]);
    let hub = Hub::with(&store, &options);
    save(&hub, 30);
    assert_eq!(endpoint.taken().json()["room"], "30");
}
