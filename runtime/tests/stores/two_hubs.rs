//! What works across two hubs on one database.

use std::io::Cursor;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use futures_util::stream::BoxStream;
use syncline::store::Postgres;
use syncline::transport::Dialer;
use syncline::{
    Access, CellValue, Client, Epoch, Expect, Hub, Keys, Limits, Outcome, Principal, Room,
    RoomChange, RoomName, Timing, TokenFault,
};
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::server::Server;

const NEVER: Duration = Duration::from_secs(3600);

struct Pair {
    hubs: Vec<Hub>,
    keys: Keys,
    timing: Timing,
    folder: TempDir,
    server: Server,
}

impl Pair {
    /// Only notifications can tell one hub of the other, or else only polling can.
    async fn start(notifies: bool) -> Self {
        let (server, keys, mut timing, mut hubs) =
            (Server::start(), Keys::generate().unwrap(), Timing::default(), Vec::new());
        (timing.heartbeat, timing.silence) = (NEVER, 3 * NEVER);
        timing.poll = if notifies { NEVER } else { Duration::from_millis(100) };
        for _ in 0..2 {
            let store =
                Postgres::connect(&format!("{}?notify={notifies}", server.url())).await.unwrap();
            let hub = Hub::with_store(store).authenticator(keys.clone()).timing(timing.clone());
            hubs.push(hub.listen("127.0.0.1:0").start().await.unwrap());
        }
        Self { hubs, keys, timing, folder: TempDir::new().unwrap(), server }
    }

    async fn client(&self, name: &str, hub: usize) -> Client {
        let access =
            Access::new(Principal::new(name)).own("*".parse().unwrap()).write("*".parse().unwrap());
        let builder = Client::builder(self.folder.path().join(format!("{name}{hub}")))
            .timing(self.timing.clone());
        builder
            .hub(self.hubs[hub].url())
            .token(self.keys.sign(&access, NEVER).unwrap().expose())
            .open()
            .await
            .unwrap()
    }

    async fn room(&self, name: &str, hub: usize) -> Room {
        let room = self.client(name, hub).await.room("r").await.unwrap();
        room.sync().await.unwrap();
        room
    }
}

async fn add(room: &Room) -> Outcome {
    room.edit(|tx| tx.add("n", 1)).unwrap().outcome().await.unwrap()
}

async fn until(room: &Room, count: i128) {
    room.wait_until(NEVER, |cells| {
        (cells.get("n") == Some(CellValue::Counter(count))).then_some(())
    })
    .await
    .unwrap();
}

fn added(client: &Client) -> BoxStream<'static, RoomName> {
    let added = async |change| if let RoomChange::Added(room) = change { Some(room) } else { None };
    client.watch_rooms("").filter_map(added).boxed()
}

async fn everything_reaches_the_other_hub(notifies: bool) {
    let pair = Pair::start(notifies).await;
    let (ada, bob) = (pair.client("ada", 0).await, pair.client("bob", 1).await);
    let (writing, reading) = (ada.room("r").await.unwrap(), bob.room("r").await.unwrap());
    reading.sync().await.unwrap();
    let mut rooms = added(&bob);
    for count in 1..=3 {
        add(&writing).await;
        until(&reading, count).await;
    }
    assert_eq!(rooms.next().await.unwrap().as_str(), "r");
    add(&ada.room("s").await.unwrap()).await;
    assert_eq!(rooms.next().await.unwrap().as_str(), "s");

    let content = Vec::from_iter((0..3_000_000).map(|at| (at % 251) as u8));
    let blob = writing.add_blob(Cursor::new(content)).await.unwrap();
    writing.edit(|tx| tx.put_blob("file", blob)).unwrap().outcome().await.unwrap();
    assert_eq!(syncline::store::blob_of(reading.open_blob(blob).await.unwrap()).unwrap(), blob);
    let copied = reading.edit(|tx| tx.put_blob("copy", blob)).unwrap().outcome().await;
    assert!(matches!(copied, Ok(Outcome::Accepted { .. })));

    let mut seen = [reading.presence(), writing.presence()];
    writing.set_presence("ada").and(reading.set_presence("bob")).unwrap();
    for (others, name) in seen.iter_mut().zip(["ada", "bob"]) {
        while !matches!(&others.next().await.unwrap()[..], [other] if other.principal == name) {}
    }
    writing.clear_presence().unwrap();
    while !seen[0].next().await.unwrap().is_empty() {}

    ada.admissions().revoke_tokens("out", "bob").await.unwrap();
    let refusal = bob.wait_for(|status| status.unauthorized.is_some()).await.unwrap().unauthorized;
    assert_eq!(refusal.unwrap().fault, TokenFault::Revoked);
    while !seen[1].next().await.unwrap().is_empty() {}
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn saves_rooms_blobs_presence_and_revocations_cross_by_notification() {
    everything_reaches_the_other_hub(true).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn they_cross_by_polling_when_every_notification_is_lost() {
    everything_reaches_the_other_hub(false).await
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_hub_that_was_told_nothing_still_answers_from_the_store() {
    let mut pair = Pair::start(true).await;
    let silent = Postgres::connect(&format!("{}?notify=false", pair.server.url())).await.unwrap();
    pair.hubs[0] = Hub::with_store(silent)
        .authenticator(pair.keys.clone())
        .listen("127.0.0.1:0")
        .start()
        .await
        .unwrap();
    let (ada, bob) = (pair.client("ada", 0).await, pair.client("bob", 1).await);
    let (writing, reading) = (ada.room("r").await.unwrap(), bob.room("r").await.unwrap());
    assert!(bob.rooms("").await.unwrap().is_empty());
    for count in 1..=20 {
        add(&writing).await;
        reading.sync().await.unwrap();
        assert_eq!(reading.get("n"), Some(CellValue::Counter(count)));
    }
    add(&ada.room("s").await.unwrap()).await;
    assert_eq!(bob.rooms("").await.unwrap().len(), 2);

    // A refusal moves no epoch, and must be known all the same.
    let once = |room: &Room| {
        room.save()
            .idempotency_key("k")
            .edit(|tx| tx.expect("x", Expect::Absent).and(tx.put("x", &1)))
            .unwrap()
    };
    let twin = pair.room("ada", 1).await;
    reading.edit(|tx| tx.put("x", &0)).unwrap().outcome().await.unwrap();
    assert!(matches!(once(&writing).outcome().await, Ok(Outcome::Returned(_))));
    reading.edit(|tx| tx.delete("x")).unwrap().outcome().await.unwrap();
    assert!(matches!(once(&twin).outcome().await, Ok(Outcome::Returned(_))));

    ada.admissions().revoke_tokens("bob", "bob").await.unwrap();
    reading.edit(|tx| tx.add("n", 100)).unwrap();
    assert_eq!(
        bob.wait_for(|status| status.unauthorized.is_some() || status.pending == 0)
            .await
            .unwrap()
            .pending,
        1
    );

    let eve = pair.keys.sign(&Access::new(Principal::new("eve")), NEVER).unwrap();
    ada.admissions().revoke_tokens("out", "eve").await.unwrap();
    let eve = Client::builder(pair.folder.path().join("eve"))
        .hub(pair.hubs[1].url())
        .token(eve.expose())
        .open()
        .await
        .unwrap();
    assert!(
        !eve.wait_for(|status| status.connected || status.unauthorized.is_some())
            .await
            .unwrap()
            .connected
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_room_is_found_though_a_later_one_committed_first() {
    let pair = Pair::start(false).await;
    let (ada, bob) = (pair.client("ada", 0).await, pair.client("bob", 1).await);
    let (mut rooms, slow) = (added(&bob), pair.server.connect("").await);
    slow.batch_execute("BEGIN; INSERT INTO syncline.rooms (name, born) VALUES ('early', pg_current_xact_id()::text::bigint)").await.unwrap();
    add(&ada.room("late").await.unwrap()).await;
    assert_eq!(rooms.next().await.unwrap().as_str(), "late");
    bob.rooms("").await.unwrap();
    slow.batch_execute("COMMIT").await.unwrap();
    assert_eq!(rooms.next().await.unwrap().as_str(), "early");
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_database_that_is_restored_under_running_hubs_hands_lost_saves_back() {
    let pair = Pair::start(false).await;
    let (writing, reading) = (pair.room("ada", 0).await, pair.room("bob", 1).await);
    add(&writing).await;
    let url = pair.server.url();
    pair.server.run("pg_dump", &["--schema=syncline", "--format=custom", "--file=backup", &url]);
    add(&writing).await;
    until(&reading, 2).await;
    let carl = pair.client("carl", 1).await;
    add(&carl.room("lost").await.unwrap()).await;
    assert_eq!(carl.rooms("").await.unwrap().len(), 2);
    // The hubs' transactions have to go on meanwhile.
    let pair = tokio::task::spawn_blocking(move || {
        pair.server
            .run("pg_restore", &["--clean", "--single-transaction", "--dbname", &url, "backup"]);
        pair
    });
    let pair = pair.await.unwrap();
    until(&reading, 1).await;
    until(&writing, 1).await;
    assert_eq!(add(&writing).await, Outcome::Accepted { epoch: Epoch::new(2) });
    assert_eq!((writing.drafts().len(), carl.rooms("").await.unwrap().len()), (1, 1));

    pair.server.store().await.close_admissions().await.unwrap();
    assert!(pair.client("operator", 1).await.admissions().list().await.unwrap().closed.is_some());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_hung_hub_holds_up_only_the_rooms_that_it_has_locked_and_those_not_for_good() {
    let pair = Pair::start(true).await;
    let (ada, mut rooms) = (pair.client("ada", 0).await, Vec::new());
    for name in ["w", "x", "y", "z"] {
        rooms.push(ada.room(name).await.unwrap());
        add(&rooms[rooms.len() - 1]).await;
    }
    let hung = pair.server.connect("?application_name=syncline").await;
    hung.batch_execute("BEGIN; SELECT FROM syncline.rooms WHERE name < 'z' FOR NO KEY UPDATE")
        .await
        .unwrap();
    for locked in &rooms[..3] {
        locked.edit(|tx| tx.add("n", 1)).unwrap();
        add(&rooms[3]).await;
    }
    assert_eq!((ada.status().pending, hung.is_closed()), (3, false));
    ada.wait_for(|status| status.pending == 0).await.unwrap();
    assert!(hung.batch_execute("COMMIT").await.is_err());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_room_that_a_hung_hub_is_creating_holds_up_no_other() {
    let pair = Pair::start(true).await;
    let ada = pair.client("ada", 0).await;
    let (old, new) = (ada.room("old").await.unwrap(), ada.room("new").await.unwrap());
    add(&old).await;
    let hung = pair.server.connect("").await;
    hung.batch_execute("BEGIN; INSERT INTO syncline.rooms (name) VALUES ('new')").await.unwrap();
    let held = new.edit(|tx| tx.add("n", 1)).unwrap();
    for _ in 0..20 {
        add(&old).await;
    }
    assert_eq!(ada.status().pending, 1);

    // These are locked too for a while, so that they come to share a batch with that room.
    let (names, mut saves) = (Vec::from_iter((0..20).map(|n| format!("also new {n}"))), Vec::new());
    hung.batch_execute("SAVEPOINT few").await.unwrap();
    hung.execute("INSERT INTO syncline.rooms (name) SELECT unnest($1::text[])", &[&names])
        .await
        .unwrap();
    for name in &names {
        saves.push(ada.room(name).await.unwrap().edit(|tx| tx.add("n", 1)).unwrap().outcome());
    }
    hung.batch_execute("SELECT pg_sleep(2); ROLLBACK TO few").await.unwrap();
    try_join_all(saves).await.unwrap();
    let (mut socket, mut metrics) =
        (Dialer::default().socket(&pair.hubs[0].urls()[0]).await.unwrap(), String::new());
    socket.write_all(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n").await.unwrap();
    socket.read_to_string(&mut metrics).await.unwrap();
    assert!(metrics.contains("syncline_storage_failures_total 0"), "{metrics}");
    assert_eq!(ada.status().pending, 1);

    hung.batch_execute("ROLLBACK").await.unwrap();
    assert_eq!(held.outcome().await.unwrap(), Outcome::Accepted { epoch: Epoch::new(1) });
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn the_largest_save_is_passed_on_to_the_other_hubs() {
    let pair = Pair::start(true).await;
    let (room, size) = (pair.room("ada", 0).await, Limits::default().save_bytes - 1024);
    room.edit(|tx| tx.put_bytes("large", vec![7; size])).unwrap().outcome().await.unwrap();
    let passed_on = format!("SELECT count(*) FROM syncline.recent WHERE length(body) > {size}");
    assert_eq!(pair.server.sql(&passed_on), "1");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_slow_hook_holds_up_no_other_room_and_its_own_saves_count_once() {
    let (server, folder) = (Server::start(), TempDir::new().unwrap());
    let gate = std::sync::Arc::new((tokio::sync::Notify::new(), std::sync::OnceLock::new()));
    let mut clients = Vec::new();
    for name in ["a", "b"] {
        let gate = gate.clone();
        let rules = syncline::Rules::new().validate(move |save| {
            if save.keys().any(|key| key.as_str() == "slow") {
                gate.0.notify_one();
                gate.1.wait();
                std::thread::sleep(Duration::from_millis(30));
            }
            Ok(())
        });
        let hub = Hub::with_store(Postgres::connect(&server.url()).await.unwrap()).rules(rules);
        let hub = hub.listen("127.0.0.1:0").start().await.unwrap();
        clients.push((
            Client::builder(folder.path().join(name)).hub(hub.url()).open().await.unwrap(),
            hub,
        ));
    }
    let edit = async |client: usize, room: &str, key: &str| {
        clients[client].0.room(room).await.unwrap().edit(|tx| tx.add(key, 1)).unwrap()
    };
    for room in ["slow/1", "slow/2", "slow/3", "slow/4"] {
        edit(0, room, "slow").await;
        gate.0.notified().await;
    }
    edit(0, "r", "n").await.outcome().await.unwrap();
    // The other hub gets ahead of a decision that is under way.
    edit(1, "slow/1", "n").await.outcome().await.unwrap();
    gate.1.set(()).unwrap();
    for _ in 0..5 {
        let saves = [edit(0, "slow/1", "slow").await, edit(1, "slow/1", "slow").await];
        try_join_all(saves.map(|save| save.outcome())).await.unwrap();
    }
    let room = clients[1].0.room("slow/1").await.unwrap();
    room.sync().await.unwrap();
    assert_eq!(["slow", "n"].map(|key| room.get_as(key).unwrap()), [Some(11), Some(1)]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn readers_of_the_same_part_see_each_other_across_hubs_and_nobody_else() {
    let (pair, mut rooms) = (Pair::start(true).await, Vec::new());
    for (name, hub, prefix) in [("guest", 0, "a/"), ("stranger", 1, "b/"), ("peer", 1, "a/")] {
        let access = Access::new(Principal::new(name)).read_keys("r".parse().unwrap(), prefix);
        let builder = Client::builder(pair.folder.path().join(name)).timing(pair.timing.clone());
        let token = pair.keys.sign(&access, NEVER).unwrap();
        let client = builder.hub(pair.hubs[hub].url()).token(token.expose()).open().await.unwrap();
        rooms.push(client.room("r").await.unwrap());
    }
    let owner = pair.room("owner", 0).await;
    let (mut seen, mut seen_by_owner) = (rooms[0].presence(), owner.presence());
    rooms[1].set_presence("in b").unwrap();
    while seen_by_owner.next().await.unwrap().is_empty() {}
    rooms[2].set_presence("in a").unwrap();
    let first = loop {
        if let present @ [_, ..] = &*seen.next().await.unwrap() {
            break Vec::from_iter(present.iter().map(|it| it.principal.clone()));
        }
    };
    assert_eq!(first, ["peer"]);
}
