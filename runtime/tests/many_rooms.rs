//! U11, alone in its process so that the process's memory is its own.
#![cfg(target_os = "linux")]

use std::alloc::System;
use std::time::Duration;

use cap::Cap;
use futures_util::{StreamExt, stream};
use syncline::{Client, Hub, Limits, Timing};

const ROOMS: usize = 50_000;
const IDLE: Duration = Duration::from_millis(100);

#[global_allocator]
static HEAP: Cap<System> = Cap::new(System, usize::MAX);

fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() * 1024
}

/// The bytes allocated and resident, once the hub has closed the rooms that were in use.
async fn at_rest() -> [usize; 2] {
    let mut before = usize::MAX;
    while HEAP.allocated() < before {
        before = HEAP.allocated();
        tokio::time::sleep(IDLE * 5).await;
    }
    [HEAP.allocated(), resident_bytes()]
}

async fn each(rooms: std::ops::Range<usize>, visit: impl AsyncFn(String)) {
    stream::iter(rooms).for_each_concurrent(250, |number| visit(format!("room/{number}"))).await
}

#[tokio::test]
#[ignore = "slow"]
async fn u11_memory_levels_off_over_50_000_rooms_and_all_reopen() {
    let (folder, mut timing, mut limits) =
        (tempfile::tempdir().unwrap(), Timing::default(), Limits::default());
    (timing.idle_room, limits.saves_per_second) = (IDLE, 1_000_000);
    let hub = Hub::builder(folder.path().join("hub"))
        .listen("127.0.0.1:0")
        .timing(timing)
        .limits(limits)
        .start()
        .await
        .unwrap();
    let open = |name| Client::builder(folder.path().join(name)).hub(hub.url()).open();
    let client = open("a").await.unwrap();
    let write = async |name: String| {
        let room = client.room(&name).await.unwrap();
        room.edit(|tx| tx.text("t")?.push(&name.repeat(100))).unwrap().outcome().await.unwrap();
        client.release(&name).await.unwrap();
    };
    each(0..ROOMS / 2, &write).await;
    let halfway = at_rest().await;
    each(ROOMS / 2..ROOMS, &write).await;
    let end = at_rest().await;
    let [allocated, resident] = [0, 1].map(|it| end[it].saturating_sub(halfway[it]) / (ROOMS / 2));
    println!("bytes allocated and resident: {halfway:?} halfway and {end:?} at the end");
    // A released room costs its name and its counts.
    assert!(allocated < 300, "{allocated} bytes allocated a room");
    // This sees SQLite too, but moves with the allocator's spare pages. A room's text alone is 1,000 bytes.
    assert!(resident < 1_000, "{resident} bytes resident a room");

    let fresh = open("b").await.unwrap();
    assert_eq!(fresh.rooms("").await.unwrap().len(), ROOMS);
    let read = async |name: String| {
        for (client, needs_hub) in [(&client, false), (&fresh, true)] {
            let room = client.room(&name).await.unwrap();
            if needs_hub {
                room.ready().await.unwrap();
            }
            assert_eq!(room.get_as("t").unwrap(), Some(name.repeat(100)));
            client.release(&name).await.unwrap();
        }
    };
    each(0..ROOMS, read).await;
}
