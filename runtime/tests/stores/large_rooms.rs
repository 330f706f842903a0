//! Rooms with more cells than their hubs keep in memory.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use syncline::store::{HubStore, Sqlite};
use syncline::transport::{Dialer, Transport};
use syncline::{Client, Codec, Hub, Limits, RoomName};
use syncline_replica::store::{KeyRange, Seek};
use syncline_wire::plain::Frame;
use tempfile::TempDir;

use crate::harness::{self, World};
use crate::server::Server;
use crate::web::Http;

const CELLS: usize = 3000;
const CACHE_BYTES: usize = 40_000;

const RULES: &str = "export const unique = [{ keys: 'cells/*', field: 'n' }];
export const mutators = {
  copy: (tx) => tx.putBlob('copy', tx.get('meta').file),
  sum: (tx) => tx.keys('cells/').reduce((sum, key) => sum + tx.get(key).n, 0),
};
export function validate(save) {
  if (save.before('cells/0000') === undefined && save.keys.length < 2) throw new Error('no first cell');
}";

fn key(number: usize) -> String {
    format!("cells/{number:04}")
}

fn put(number: usize, n: usize) -> Value {
    json!({"op": "put", "key": key(number), "value": {"n": n}})
}

fn pages(http: &Http, order: &str) -> BTreeMap<String, Value> {
    let (mut cells, mut after) = (BTreeMap::new(), String::new());
    loop {
        let page =
            http.get(&format!("/v1/cells?room=r&prefix=cells/&limit=700{order}{after}")).ok();
        cells.extend(page["cells"].as_object().unwrap().clone());
        let Some(next) = page["next"].as_str() else { return cells };
        assert_eq!(cells.len() % 700, 0);
        after = format!("&after={next}");
    }
}

/// One hub writes, and the last one reads.
fn serve_beyond_the_cache(world: &World, store: &Path, count: usize) {
    let (rules, cache) = (world.file("rules.js", RULES), CACHE_BYTES.to_string());
    let options = [
        "--rules",
        &rules,
        "--rule-timeout",
        "1h",
        "--cache-bytes",
        &cache,
        "--batch-bytes",
        "4KiB",
    ];
    let start = |more: &[&str]| harness::Hub::with(store, &[&options[..], more].concat());
    let first = start(&[]);
    let all = Vec::from_iter((0..CELLS).map(|number| put(number, number)));
    Http::to(&first.url).post("/v1/saves?room=r", json!(all)).ok();
    let blob = Http::to(&first.url).send("POST /v1/blobs?room=r", "content").ok()["blob"].clone();
    let meta = json!({"op": "put", "key": "meta", "value": {"file": blob}});
    let file = json!({"op": "put", "key": "a", "blob": blob});
    Http::to(&first.url).post("/v1/saves?room=r", json!([meta, file])).ok();
    drop(first);

    // The quota counts the cells that are not loaded: each has some 84 bytes.
    let hubs = Vec::from_iter((0..count).map(|_| start(&["--max-room-bytes", "300000"])));
    let [writer, reader] = [&hubs[0], &hubs[count - 1]].map(|hub| Http::to(&hub.url));
    let large = json!({"op": "put", "key": "large", "value": "x".repeat(60_000)});
    writer.post("/v1/saves?room=r", large).problem(422, "room_full");
    writer.post("/v1/saves?room=r", put(1, 2999)).problem(409, "contested");
    writer.post("/v1/calls?room=r&mutator=copy", "").ok();
    let tidy = ["a", "meta", "copy"].map(|key| json!({"op": "delete", "key": key}));
    writer.post("/v1/saves?room=r", json!(tidy)).ok();
    let sum = reader.post("/v1/calls?room=r&mutator=sum", "").ok();
    assert_eq!(sum["result"], CELLS * (CELLS - 1) / 2);

    let url = hubs[count - 1].url.clone();
    let mut model = BTreeMap::from_iter((0..CELLS).map(|it| (key(it), json!({"n": it}))));
    let newcomer = world.replica("newcomer");
    std::thread::scope(|threads| {
        let syncing =
            threads.spawn(|| newcomer.ok(&["--replica-cache", "20kB", "--hub", &url, "sync", "r"]));
        for step in (1..).take_while(|step| *step < 20 || !syncing.is_finished()) {
            let [changed, gone] = [7919, 104_729].map(|prime| 1 + step * prime % (CELLS - 1));
            let delete = json!({"op": "delete", "key": key(gone)});
            writer.post("/v1/saves?room=r", json!([put(changed, CELLS + step), delete])).ok();
            model.insert(key(changed), json!({"n": CELLS + step}));
            model.remove(&key(gone));
        }
    });
    for options in [&["--replica-cache", "20kB", "--hub", &url][..], &[]] {
        let dump = newcomer.ok(&[options, &["dump", "r"]].concat());
        assert!(serde_json::from_str::<BTreeMap<String, Value>>(&dump).unwrap() == model);
    }
    assert!(pages(&reader, "") == model && pages(&reader, "&desc") == model);

    let frame = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let address = format!("{url}/plain/r?handshake=false").parse().unwrap();
        let (_sink, mut source) = Dialer::default().connect(&address).await.unwrap().split();
        Codec::Json.decode(source.receive().await.unwrap()).unwrap()
    });
    assert!(matches!(frame, Frame::Snapshot(snapshot) if snapshot.nodes.len() == model.len()));
    for http in [writer, reader] {
        let metrics = http.get("/metrics");
        let cached =
            metrics.text().lines().find_map(|it| it.strip_prefix("syncline_cached_bytes "));
        assert!(cached.unwrap().parse::<usize>().unwrap() <= CACHE_BYTES);
    }
}

#[test]
fn a_hub_on_sqlite_serves_a_room_beyond_its_cache() {
    let world = World::new();
    serve_beyond_the_cache(&world, &world.path("hub"), 1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_hubs_on_postgres_serve_a_room_beyond_their_caches() {
    let (world, server) = (World::new(), Server::start());
    serve_beyond_the_cache(&world, Path::new(&server.url()), 2);
}

async fn fill(store: impl HubStore) {
    let (hub, folder) = (
        Hub::with_store(store).listen("127.0.0.1:0").start().await.unwrap(),
        TempDir::new().unwrap(),
    );
    let client = Client::builder(folder.path()).hub(hub.url()).open().await.unwrap();
    let room = client.room("r").await.unwrap();
    for step in 0..60 {
        let name = format!("{}{}", ["a", "é", "\u{10ffff}"][step % 3], step % 4);
        let save =
            room.edit(|tx| tx.put(&name, &step).and(tx.text(&format!("{name}/t"))?.push("x")));
        save.unwrap().outcome().await.unwrap();
    }
    client.close().await.unwrap();
    hub.shutdown().await;
}

/// What a store finds for each of many seeks, without the digests that differ from store to store.
async fn seek_all(store: &dyn HubStore) -> Vec<(KeyRange, Vec<String>)> {
    let (room, mut found) = ("r".parse::<RoomName>().unwrap(), Vec::new());
    let known = store.load(room.clone()).await.unwrap().edition;
    let edges = ["", "a1", "a1\0", "b", "é2/t", "\u{10ffff}", "\u{10ffff}9"];
    for (place, from) in edges.iter().enumerate() {
        for until in edges[place + 1..].iter().map(|it| Some(it.to_string())).chain([None]) {
            for (bytes, is_backward) in
                [(1, false), (1, true), (usize::MAX, false), (usize::MAX, true)]
            {
                let range = KeyRange { from: from.to_string(), until: until.clone() };
                let seeks = vec![Seek { range, bytes, is_backward }];
                let answers = store.paged().unwrap().seek(room.clone(), known, seeks).await;
                let [answer] = &answers.unwrap().unwrap()[..] else { panic!() };
                found
                    .push((answer.range.clone(), answer.keys().map(ToString::to_string).collect()));
            }
        }
    }
    found
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn both_stores_find_the_same_cells() {
    let (folder, server) = (TempDir::new().unwrap(), Server::start());
    fill(Sqlite::hub(folder.path()).await.unwrap()).await;
    fill(server.store().await).await;
    let found = seek_all(&Sqlite::hub(folder.path()).await.unwrap()).await;
    assert_eq!(found, seek_all(&server.store().await).await);
    assert_eq!(found.iter().map(|(_, keys)| keys.len()).max(), Some(24));
}

#[tokio::test]
async fn a_store_that_reads_only_whole_rooms_takes_no_budget() {
    let (folder, mut limits) = (TempDir::new().unwrap(), Limits::default());
    limits.cache_bytes = 1 << 20;
    let store = std::sync::Arc::new(Sqlite::hub(folder.path()).await.unwrap());
    let builder = Hub::with_store(crate::suite::Both(store, Default::default())).limits(limits);
    let error = builder.listen("127.0.0.1:0").start().await.err().unwrap();
    assert!(error.to_string().contains("cache_bytes"), "{error}");
}
