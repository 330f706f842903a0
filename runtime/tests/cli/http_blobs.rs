//! Blobs over HTTP.

use serde_json::json;
use syncline::store::blob_of;

use crate::harness::{Hub, World};
use crate::web::Http;

fn content() -> Vec<u8> {
    let mut content = b"<script>alert(1)</script>".to_vec();
    content.extend(std::iter::repeat_with(|| fastrand::u8(..)).take(1_300_000));
    content
}

#[test]
fn a_posted_blob_can_be_named_and_read_in_ranges_but_never_as_a_page() {
    let (world, content) = (World::new(), content());
    let (hub, blob) = (world.hub(), blob_of(&*content).unwrap());
    let (http, target) = (Http::to(&hub.url), format!("/v1/blobs?room=r&blob={blob}"));
    let name = json!({"op": "put", "key": "file", "blob": blob});
    http.get(&target).problem(404, "not_found");
    http.post("/v1/saves?room=r", &name).problem(422, "missing_blob");
    assert_eq!(
        http.with("Content-Type: text/html").send("POST /v1/blobs?room=r", &content).ok()["blob"],
        blob.to_string()
    );
    let hub = hub.crash();
    http.post("/v1/saves?room=r", &name).ok();
    assert_eq!(
        world.replica("a").via(&hub).ok(&["get", "r", "file"]),
        json!({"blob": blob}).to_string()
    );

    let whole = http.get(&target);
    assert!(whole.body == content);
    for (name, value) in [
        ("content-type", "application/octet-stream"),
        ("content-disposition", "attachment"),
        ("x-content-type-options", "nosniff"),
    ] {
        assert_eq!(whole.headers[name], value);
    }
    assert!(whole.headers["content-security-policy"].contains("sandbox"));
    let size = content.len();
    for (range, part) in
        [("1-3", 1..4), ("600000-", 600_000..size), ("-5", size - 5..size), ("9-99999999", 9..size)]
    {
        let response = http.with(format!("Range: bytes={range}")).get(&target);
        assert_eq!(
            response.headers["content-range"],
            format!("bytes {}-{}/{size}", part.start, part.end - 1)
        );
        assert!(response.status() == 206 && response.body == content[part]);
    }
    http.with(format!("Range: bytes={size}-")).get(&target).problem(416, "bad_range");
    http.get(&target.replace("room=r", "room=other")).problem(404, "not_found");
    let empty = http.send("POST /v1/blobs?room=r", "").ok();
    assert_eq!(
        http.get(&format!("/v1/blobs?room=r&blob={}", empty["blob"].as_str().unwrap())).status(),
        200
    );
}

#[test]
fn an_upload_goes_on_where_it_stopped_and_is_checked() {
    let (world, content) = (World::new(), content());
    let (hub, size) = (world.hub(), content.len());
    let (http, put) =
        (Http::to(&hub.url), format!("PUT /v1/blobs?room=r&blob={}", blob_of(&*content).unwrap()));
    let part = |start: usize, end: usize| {
        http.with(format!("Content-Range: bytes {start}-{}/{size}", end - 1))
            .send(&put, &content[start..end])
    };
    http.send(&put, vec![0; size]).problem(422, "invalid");
    http.send(&put, "short").problem(400, "bad_request");
    assert_eq!(part(0, 700_000).status(), 202);
    let _hub = hub.crash();
    assert_eq!(
        http.with(format!("Content-Range: bytes */{size}")).send(&put, "").json()["held"],
        700_000
    );
    part(800_000, 800_001).problem(409, "blob_gap");
    assert_eq!(part(600_000, size).ok()["held"], size);
    assert!(http.get(&put["PUT ".len()..]).body == content);
}

#[test]
fn blobs_meet_the_rights_and_the_limits() {
    let world = World::new();
    let hub = Hub::with(
        &world.path("hub"),
        &["--keys", &world.keys(), "--max-blob-bytes", "10", "--max-room-blob-bytes", "12"],
    );
    let [writer, reader, other] =
        ["w --write r", "r --read r", "o"].map(|it| Http::to(&hub.url).bearing(&world.token(it)));
    let post = |http: &Http, content| http.send("POST /v1/blobs?room=r", content);
    post(&reader, "1").problem(403, "forbidden");
    post(&writer, "12345678901").problem(413, "too_large");
    let target = format!(
        "/v1/blobs?room=r&blob={}",
        post(&writer, "1234567890").ok()["blob"].as_str().unwrap()
    );
    post(&writer, "abcdefghij").problem(422, "room_full");
    assert_eq!(reader.get(&target).text(), "1234567890");
    other.get(&target).problem(404, "not_found");
}
