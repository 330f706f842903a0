//! The cases in which CRDTs tend to fall off a cliff, each at two sizes. Without one, ten times
//! the work takes little more than ten times as long.

use criterion::{BatchSize, Criterion};
use syncline_crdt::{
    Counter, Crdt, EditError, LeafKind, LwwRegister, NodeId, OrSet, PeerId, Seed, Sequence, Stamp,
    Text, Tree,
};

type Edit<C> = fn(&mut C, u64) -> Result<(), EditError>;

fn main() {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    measure::<Text>(&mut criterion, "text", |text, step| {
        text.insert(scatter(step, text.len()), "x")
    });
    measure::<Sequence<u64>>(&mut criterion, "sequence", |list, step| {
        list.insert(scatter(step, list.len()), step)
    });
    measure::<Tree>(&mut criterion, "tree", |tree, _| {
        tree.create(NodeId::ROOT, None, Seed::Leaf(LeafKind::Raw, "x".into())).map(drop)
    });
    measure::<OrSet<u64>>(&mut criterion, "set", |set, step| set.insert(step).map(drop));
    measure::<LwwRegister<u64>>(&mut criterion, "register", |register, step| {
        register.set(step, Stamp { wall_micros: step, logical: 0, peer: register.peer() })
    });
    measure::<Counter>(&mut criterion, "counter", |counter, _| counter.add(1));
    criterion.final_summary();
}

fn scatter(step: u64, len: usize) -> usize {
    fastrand::Rng::with_seed(step).usize(..=len)
}

fn branch<C: Crdt>(peer: u64, edits: u64, edit: Edit<C>) -> C {
    let mut replica = C::new(PeerId::new(peer));
    (0..edits).for_each(|step| edit(&mut replica, step).unwrap());
    replica
}

fn measure<C: Crdt + Clone>(criterion: &mut Criterion, name: &str, edit: Edit<C>) {
    for size in [10_000, 100_000] {
        criterion.bench_function(&format!("{name}/edit/{size}"), |bencher| {
            bencher.iter(|| branch(1, size, edit))
        });

        // All at one position, or on one element, and in the order that skips the most.
        let first_edit =
            |writer| C::new(PeerId::new(writer)).record(|replica| edit(replica, 0).unwrap()).1;
        let deltas: Vec<C::Delta> = (1..=size).rev().map(first_edit).collect();
        criterion.bench_function(&format!("{name}/writers/{size}"), |bencher| {
            bencher.iter(|| {
                let mut replica = C::new(PeerId::new(0));
                deltas.iter().for_each(|delta| replica.apply(delta).unwrap());
                C::decode(PeerId::new(0), &replica.encode()).unwrap()
            });
        });

        let (ours, theirs) = (branch(1, size, edit), branch(2, size, edit));
        criterion.bench_function(&format!("{name}/branches/{size}"), |bencher| {
            bencher.iter_batched_ref(
                || ours.clone(),
                |ours| assert!(ours.merge(&theirs).unwrap()),
                BatchSize::LargeInput,
            );
        });
    }
}
