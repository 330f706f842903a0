//! Folder sync at full size.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use syncline::store::blob_of;

use crate::folders::{Side, files, sides, stamps, until};
use crate::harness::{Process, World};

const BINARY_BYTES: u64 = 200_000_000;

/// The most memory that a process has held so far, unless it has ended. Its code, which an unoptimised build has much of, does not count.
fn peak_bytes(process: &Process) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", process.0.id())).ok()?;
    let kib = |name| status.split_once(name)?.1.split_whitespace().next()?.parse::<u64>().ok();
    Some(kib("VmHWM:")?.saturating_sub(kib("RssFile:")?) * 1024)
}

fn is_mid_transfer(store: &Path) -> bool {
    let is_part = |path: &Path| path.extension().is_some_and(|end| end == "part");
    files(&store.join("blobs")).iter().any(|path| {
        is_part(path) && path.metadata().is_ok_and(|part| part.len() > BINARY_BYTES / 4)
    })
}

/// Runs `--once` to its end, or until it is to be killed. Returns its peak memory.
fn measured(side: &Side, is_to_be_killed: Option<&dyn Fn() -> bool>) -> u64 {
    let (process, mut peak) = (side.start(&side.online, &["--once"]), 0);
    until(|| {
        peak_bytes(&process).map(|now| peak = now).is_none()
            || is_to_be_killed.is_some_and(|is_due| is_due())
    });
    match is_to_be_killed {
        Some(is_due) => assert!(is_due(), "it ended first"),
        None => process.finish().expect(0, ""),
    }
    peak
}

#[test]
#[ignore = "slow"]
fn two_thousand_files_and_200_mb_converge_after_kills_in_little_memory() {
    let world = World::new();
    let mut hub = world.hub();
    let [a, b] = sides(&world, &hub);
    let name = |number| format!("{}/{number}.txt", number % 40);
    let body = |number| format!("the body of file {number}\n").repeat(40);
    (0..2000).for_each(|number| a.write(&name(number), body(number)));
    let mut peaks = vec![measured(&a, None), measured(&b, None)];

    (0..2000)
        .step_by(2)
        .for_each(|number| a.write(&name(number), format!("top\n{}", body(number))));
    (0..2000).step_by(3).for_each(|number| b.write(&name(number), body(number) + "end\n"));
    let (mut binary, mut random, mut block) = (
        File::create(a.root.join("big.bin")).unwrap(),
        fastrand::Rng::with_seed(1),
        vec![0; 1_000_000],
    );
    for _ in 0..BINARY_BYTES / 1_000_000 {
        random.fill(&mut block);
        binary.write_all(&block).unwrap();
    }
    peaks.push(measured(&a, Some(&|| is_mid_transfer(&world.path("hub")))));
    peaks.extend(peak_bytes(&hub.process));
    hub.crash_in_place();
    peaks.push(measured(&a, None));
    peaks.push(measured(&b, Some(&|| is_mid_transfer(&world.path("replica1")))));
    peaks.extend([measured(&b, None), measured(&a, None)]);
    peaks.extend(peak_bytes(&hub.process));
    println!("peak bytes of each process: {peaks:?}");
    assert!(peaks.iter().all(|peak| (1..BINARY_BYTES / 4).contains(peak)), "{peaks:?}");

    for side in [&a, &b] {
        assert_eq!(files(&side.root).len(), 2001);
        for number in 0..2000 {
            let [top, end] = [(2, "top\n"), (3, "end\n")]
                .map(|(step, line)| if number % step == 0 { line } else { "" });
            assert_eq!(side.text(&name(number)).unwrap(), format!("{top}{}{end}", body(number)));
        }
    }
    let [sent, received] =
        [&a, &b].map(|side| blob_of(File::open(side.root.join("big.bin")).unwrap()).unwrap());
    assert_eq!(sent, received);
    let before = (stamps(&a.root), stamps(&b.root));
    [&a, &b].into_iter().for_each(Side::sync);
    assert!((stamps(&a.root), stamps(&b.root)) == before);
}
