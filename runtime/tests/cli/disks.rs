//! Real stores that are killed, filled up, cut short and bit-flipped.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fastrand::Rng;

use crate::harness::{Hub, Run, World};

/// Saves that each count once in `n`, and leave a receipt of this size.
fn lines(numbers: std::ops::Range<usize>, bytes: usize) -> String {
    let receipt = "x".repeat(bytes);
    let line = |n| {
        format!(
            "[{{\"op\":\"add\",\"key\":\"n\",\"amount\":1}},{{\"op\":\"put\",\"key\":\"k/{n}\",\"value\":\"{receipt}\"}}]\n"
        )
    };
    numbers.map(line).collect()
}

/// The numbers of the receipts in a dump, which must agree with the count.
fn receipts(dump: &str) -> Vec<usize> {
    let cells: BTreeMap<String, serde_json::Value> = serde_json::from_str(dump).unwrap();
    let mut numbers: Vec<usize> =
        cells.keys().filter_map(|key| key.strip_prefix("k/")?.parse().ok()).collect();
    numbers.sort_unstable();
    assert_eq!(cells.get("n").map_or(Some(0), |n| n.as_u64()), Some(numbers.len() as u64));
    numbers
}

#[test]
fn killing_the_hub_and_the_client_at_random_moments_loses_and_doubles_nothing() {
    let (world, mut random) = (World::new(), Rng::with_seed(1));
    let (mut hub, a, mut stored) = (world.hub(), world.replica("a"), 0);
    for round in 1.. {
        if round > 12 && stored > 500 {
            break;
        }
        let mut apply = a.via(&hub).spawn(&["apply", "r"]);
        // The pause only picks the moment: every moment must do.
        for chunk in 0..random.usize(1..8) {
            apply.write(lines(stored + chunk * 50..stored + chunk * 50 + 50, 10).as_bytes());
            std::thread::sleep(std::time::Duration::from_micros(random.u64(..round * 6000)));
            if random.u8(..6) == 0 {
                hub = hub.crash();
            }
        }
        drop(apply);
        let kept = receipts(&a.ok(&["dump", "r"]));
        assert!(
            kept.len() >= stored && kept.iter().copied().eq(0..kept.len()),
            "a prefix is stored"
        );
        stored = kept.len();
    }
    a.via(&hub).apply("r", lines(stored..stored + 1, 10)).expect(0, "");
    let fresh = world.replica("b").via(&hub);
    assert!(receipts(&fresh.ok(&["dump", "r"])).into_iter().eq(0..=stored));
    assert_eq!(fresh.ok(&["get", "r", "n", "--revision"]), (stored + 1).to_string());
}

#[cfg(unix)]
#[test]
fn a_full_disk_on_either_side_is_an_error_and_all_that_was_stored_arrives_later() {
    let world = World::new();
    let (a, input) = (world.replica("a"), world.path("lines"));
    a.apply("r", lines(0..10, 10)).expect(0, "");
    fs::write(&input, lines(10..3000, 1000)).unwrap();
    a.cramped().run(&["apply", "r", input.to_str().unwrap()]).expect(1, "replica.sqlite");
    let stored = receipts(&a.ok(&["dump", "r"])).len();
    assert!((10..3000).contains(&stored));
    a.apply("r", lines(stored..3000, 1000)).expect(0, "");

    let mut full = Hub::cramped(&world.path("hub"));
    let sync = a.via(&full).spawn(&["sync"]);
    assert!(
        full.process
            .complaints()
            .any(|line| line.contains("cannot commit") && line.contains("hub.sqlite"))
    );
    drop(sync);
    assert!(a.status()["pending"].as_u64() > Some(0) && a.status()["drafts"] == 0);
    let hub = full.crash();
    a.via(&hub).ok(&["sync"]);
    assert!(receipts(&world.replica("b").via(&hub).ok(&["dump", "r"])).into_iter().eq(0..3000));
}

/// Copies a folder, and cuts one of its SQLite files short or flips a bit in it.
fn damage(sound: &Path, copy: &Path, random: &mut Rng) -> String {
    fs::create_dir(copy).unwrap();
    let victim = ["sqlite", "sqlite-wal"][random.usize(..2)];
    let mut what = String::new();
    for file in fs::read_dir(sound).unwrap().map(|entry| entry.unwrap().path()) {
        let mut bytes = fs::read(&file).unwrap();
        if file.extension().unwrap() == victim {
            let used: Vec<usize> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
            let (at, is_cut) =
                (random.choice(used).expect("both files hold something"), random.u8(..3) == 0);
            if is_cut {
                bytes.truncate(at)
            } else {
                bytes[at] ^= 1 << random.u8(..8)
            }
            what = format!("byte {at} of the {victim} file, cut: {is_cut}");
        }
        fs::write(copy.join(file.file_name().unwrap()), bytes).unwrap();
    }
    what
}

/// Returns whether the run recovered everything. Otherwise it must have named the store.
fn is_whole(run: &Run, store: &str, what: &str) -> bool {
    match run.status {
        0 => assert!(receipts(&run.out).into_iter().eq(0..60), "{what}"),
        _ => assert!(matches!(run.status, 1 | 4) && run.err.contains(store), "{what}: {run:?}"),
    }
    run.status == 0
}

/// Leaves a hub and a replica as SIGKILL does, with saves both in their files and in their logs.
fn kill_after_writes(world: &World) {
    let (hub, a) = (world.hub(), world.replica("a"));
    a.via(&hub).apply("r", lines(0..40, 300)).expect(0, "");
    hub.process.terminate().expect(0, "");
    let hub = world.hub();
    let mut watch = world.replica("witness").via(&hub).spawn(&["watch", "r", "n"]);
    let (mut counts, mut apply) = (watch.lines(), a.via(&hub).spawn(&["apply", "r"]));
    for n in 40..60 {
        apply.write(lines(n..n + 1, 300).as_bytes());
        counts.find(|line| line.ends_with(&format!(":{}}}", n + 1))).unwrap();
    }
}

#[test]
fn a_store_that_is_cut_short_or_bit_flipped_recovers_in_full_or_is_named() {
    let (world, mut random) = (World::new(), Rng::with_seed(1));
    kill_after_writes(&world);
    let mut endings = Vec::new();
    for trial in 0..30 {
        let name = format!("replica{trial}");
        let what = damage(&world.path("a"), &world.path(&name), &mut random);
        endings.push(is_whole(&world.replica(&name).run(&["dump", "r"]), "replica.sqlite", &what));
    }
    for trial in 0..12 {
        let store = world.path(&format!("hub{trial}"));
        let what = damage(&world.path("hub"), &store, &mut random);
        let run = Hub::try_start(&store).map_or_else(
            |run| run,
            |hub| {
                let copy = world.path(&format!("copy{trial}"));
                // A backup reads every row, so it fails at once where a client would wait.
                match world.replica("unused").run(&[
                    "backup",
                    "--store",
                    store.to_str().unwrap(),
                    copy.to_str().unwrap(),
                ]) {
                    Run { status: 0, .. } => {
                        world.replica(&format!("reader{trial}")).via(&hub).run(&["dump", "r"])
                    }
                    refused => refused,
                }
            },
        );
        endings.push(is_whole(&run, "hub.sqlite", &what));
    }
    assert!(endings.contains(&true) && endings.contains(&false));
}

#[test]
fn a_killed_hub_whose_log_is_cut_or_gone_is_neither_served_nor_backed_up_until_that_is_accepted() {
    let world = World::new();
    kill_after_writes(&world);
    let (store, log, copy) =
        (world.path("hub"), world.path("hub/hub.sqlite-wal"), world.path("copy"));
    let sound = fs::read(&log).unwrap();
    for kept in [Some(sound.len() / 2), None] {
        kept.map_or_else(|| fs::remove_file(&log), |kept| fs::write(&log, &sound[..kept])).unwrap();
        Hub::try_start(&store).err().unwrap().expect(1, "hub.lock");
        let backup = ["backup", "--store", store.to_str().unwrap(), copy.to_str().unwrap()];
        world.replica("unused").run(&backup).expect(1, "hub.lock");
    }
    fs::remove_file(store.join("hub.lock")).unwrap();
    let hub = world.hub();
    assert_eq!(receipts(&world.replica("b").via(&hub).ok(&["dump", "r"])).len(), 40);
}
