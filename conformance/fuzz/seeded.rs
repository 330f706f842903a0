//! Each fuzz target on its seeds and on a fixed set of mutations of them.

mod targets;

use fastrand::Rng;
use targets::TARGETS;

fn mutate(input: &mut Vec<u8>, other: &[u8], random: &mut Rng) {
    let at = random.usize(..=input.len());
    let end = (at + random.usize(..4)).min(input.len());
    let new = match random.u8(..5) {
        0 => Vec::new(),
        1 => vec![0xff; random.usize(..11)],
        2 => other.iter().copied().skip(random.usize(..=other.len())).take(24).collect(),
        _ => input[at..end].iter().map(|byte| byte ^ (1 << random.u8(..8))).collect(),
    };
    input.splice(at..end, new);
}

fn run(name: &str, rounds: usize) {
    let target = TARGETS.iter().find(|target| target.name == name).unwrap();
    let (seeds, mut random) = ((target.seeds)(), Rng::with_seed(1));
    seeds.iter().for_each(|seed| target.check(seed));
    for _ in 0..rounds {
        let mut input = random.choice(&seeds).unwrap().clone();
        for _ in 0..random.usize(1..4) {
            mutate(&mut input, random.choice(&seeds).unwrap(), &mut random);
        }
        let outcome = std::panic::catch_unwind(|| target.check(&input));
        assert!(outcome.is_ok(), "the input was {}", hex::encode(input));
    }
}

#[test]
fn frames_are_read_or_refused() {
    run("frames", 5000);
}

#[test]
fn crdt_encodings_are_read_or_refused() {
    run("crdts", 5000);
}

#[test]
fn journals_are_read_or_refused() {
    run("journal", 200);
}

#[test]
fn senseless_frames_do_a_hub_no_harm() {
    run("hub", 300);
}

#[test]
fn senseless_frames_do_a_replica_no_harm() {
    run("replica", 300);
}
