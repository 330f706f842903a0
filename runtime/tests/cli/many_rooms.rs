//! `sync` on a replica that holds more rooms than it opens at once.

use syncline::Client;

use crate::harness::{Hub, World};

/// Queues a save in each of so many rooms of the replica `a`.
#[tokio::main]
async fn queue_in_rooms(world: &World, count: usize) {
    let client = Client::builder(world.path("a")).open().await.unwrap();
    for number in 0..count {
        client.room(format!("r/{number}")).await.unwrap().edit(|tx| tx.add("n", 1)).unwrap();
    }
    client.close().await.unwrap();
}

fn sync_gets_through(count: usize, options: &[&str]) {
    let world = World::new();
    let (hub, replica) = (Hub::with(&world.path("hub"), options), world.replica("a"));
    queue_in_rooms(&world, count);
    replica.via(&hub).ok(&["sync"]);
    assert_eq!(replica.status()["state"], "synced");
    let (other, last) = (world.replica("b").via(&hub), format!("r/{}", count - 1));
    assert_eq!(other.ok(&["rooms"]).lines().count(), count);

    // With nothing queued, it still catches up in every room.
    other.ok(&["add", &last, "n", "1"]);
    replica.via(&hub).ok(&["sync"]);
    assert_eq!(replica.ok(&["get", &last, "n"]), "2");
}

#[test]
fn sync_gets_through_more_rooms_than_a_link_follows() {
    sync_gets_through(300, &["--max-rooms-per-connection", "20"]);
}

#[test]
#[ignore = "slow"]
fn sync_gets_through_6000_rooms() {
    sync_gets_through(6000, &[]);
}

#[test]
fn a_room_that_the_hub_cannot_serve_stops_no_other() {
    let world = World::new();
    let replica = world.replica("a");
    replica.via(&world.hub()).ok(&["put", "full", "k", &format!("{:?}", "x".repeat(20_000))]);
    let hub = Hub::with(&world.path("hub"), &["--max-room-bytes", "5000"]);
    replica.ok(&["add", "full", "n", "1"]);
    queue_in_rooms(&world, 200);
    replica.via(&hub).run(&["sync"]).expect(1, "room full: the hub cannot serve the room");
    assert_eq!(replica.status()["pending"], 1);
}
