//! The CRDT layer, on generated workloads that need no trace files.

use std::hint::black_box;

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use syncline_benches::Patch;
use syncline_crdt::{Counter, CounterDelta, Crdt, Delta, PeerId, Text, TextDelta};

const EDITS: usize = 100_000;
const LATIN: &str = "the quick brown fox jumps over a lazy dog\n";
const MIXED: &str = "同期された文書 καλημέρα 🦀🌍";

/// Peer ids as wide as those that replicas draw.
fn peer(number: usize) -> PeerId {
    PeerId::new((1 << 52) + number as u64)
}

/// Keystrokes with some backspaces, and a jump to a random position every `burst` or so.
fn typing(edits: usize, alphabet: &str, burst: u32) -> Vec<Patch> {
    let mut rng = fastrand::Rng::with_seed(7);
    let alphabet: Vec<char> = alphabet.chars().collect();
    let (mut pos, mut len) = (0, 0);
    let keystroke = |_| {
        if rng.u32(..burst) == 0 {
            pos = rng.usize(..=len);
        }
        if pos > 0 && rng.u32(..6) == 0 {
            (pos, len) = (pos - 1, len - 1);
            return Patch { pos, delete: 1, insert: String::new() };
        }
        (pos, len) = (pos + 1, len + 1);
        Patch { pos: pos - 1, delete: 0, insert: alphabet[rng.usize(..alphabet.len())].into() }
    };
    (0..edits).map(keystroke).collect()
}

fn commit(text: &mut Text, patch: &Patch) -> TextDelta {
    let (edited, delta) = text.record(|text| text.splice(patch.pos, patch.delete, &patch.insert));
    edited.expect("generated patches are in range");
    delta
}

fn replay(mut text: Text, patches: &[Patch]) -> Text {
    for patch in patches {
        black_box(&commit(&mut text, patch));
    }
    text
}

fn updates(author: PeerId, patches: &[Patch]) -> Vec<Vec<u8>> {
    let mut text = Text::new(author);
    patches.iter().map(|patch| commit(&mut text, patch).encode()).collect()
}

fn receive(mut text: Text, updates: &[Vec<u8>]) -> Text {
    for update in updates {
        let delta = TextDelta::decode(update).expect("the update was just encoded");
        text.apply(&delta).expect("updates are in order");
    }
    text
}

fn local(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("text/local");
    let paste = MIXED.repeat(50_000);
    let cases = [
        ("typing", "", typing(EDITS, LATIN, 25)),
        ("typing-10x", "", typing(10 * EDITS, LATIN, 25)),
        ("typing-non-ascii", "", typing(EDITS, MIXED, 25)),
        ("scattered", "", typing(EDITS, LATIN, 1)),
        ("scattered-in-paste", &paste, typing(EDITS, MIXED, 1)),
    ];
    for (name, start, patches) in cases {
        group.throughput(Throughput::Elements(patches.len() as u64));
        // With a paste, spread the edits over all of it.
        let stretch = 1 + start.chars().count() / patches.len();
        let patches: Vec<_> =
            patches.into_iter().map(|patch| Patch { pos: patch.pos * stretch, ..patch }).collect();
        group.bench_function(name, |bencher| {
            bencher.iter(|| {
                let mut text = Text::new(peer(0));
                text.insert(0, start).expect("the paste fits");
                String::from(&replay(text, &patches))
            });
        });
    }
}

fn remote(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("text/remote");
    group.throughput(Throughput::Elements(EDITS as u64));
    let patches = typing(EDITS, LATIN, 25);
    let empty = Text::new(peer(0));
    let branch = replay(empty.clone(), &patches);
    // By descending id, so that each insertion belongs after all those before it.
    let crowd = (1..=EDITS).rev().flat_map(|writer| updates(peer(writer), &patches[..1])).collect();
    let cases = [
        ("typing", &empty, updates(peer(1), &patches)),
        ("offline-branch", &branch, updates(peer(1), &patches)),
        ("writers-at-one-position", &empty, crowd),
    ];
    for (name, start, updates) in cases {
        group.bench_function(name, |bencher| {
            bencher.iter_batched(
                || start.clone(),
                |text| receive(text, &updates),
                BatchSize::LargeInput,
            );
        });
    }
}

fn snapshot(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("text/snapshot");
    let text = replay(Text::new(peer(0)), &typing(EDITS, LATIN, 25));
    let bytes = text.encode();
    group.bench_function("encode", |bencher| bencher.iter(|| text.encode()));
    group.bench_function("decode", |bencher| {
        bencher.iter(|| Text::decode(peer(1), &bytes).expect("the snapshot was just encoded"));
    });
}

fn counter(criterion: &mut Criterion) {
    let (mut sender, mut receiver) = (Counter::new(peer(0)), Counter::new(peer(1)));
    criterion.bench_function("counter/add-and-deliver", |bencher| {
        bencher.iter(|| {
            let (added, delta) = sender.record(|counter| counter.add(1));
            added.expect("the total is small");
            let delta = CounterDelta::decode(&delta.encode()).expect("the delta was just encoded");
            receiver.apply(&delta).expect("deltas are in order");
        });
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20);
    targets = local, remote, snapshot, counter
}
criterion_main!(benches);
