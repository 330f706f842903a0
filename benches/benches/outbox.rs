//! A hundred frames through an outbox: appended, committed together and acknowledged.

use criterion::Criterion;
use syncline_benches::cell_write;
use syncline_reliable_sync::{JournalStore, MemoryStore, Outbox, OutboxStore, SqliteStore};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let folder = tempfile::tempdir().unwrap();
    measure(&mut criterion, "memory", MemoryStore::default());
    measure(&mut criterion, "journal", JournalStore::open(folder.path().join("journal")).unwrap());
    measure(&mut criterion, "sqlite", SqliteStore::open(folder.path().join("sqlite")).unwrap());
    criterion.final_summary();
}

fn measure(criterion: &mut Criterion, name: &str, mut store: impl OutboxStore) {
    let mut outbox = Outbox::default();
    criterion.bench_function(&format!("outbox/{name}/100-frames"), |bencher| {
        bencher.iter(|| {
            let start = outbox.acknowledged();
            (1..=100).for_each(|step| outbox.append(cell_write(start.get() + step)).unwrap());
            outbox.commit(&mut store).unwrap();
            assert!(outbox.acknowledge(start.checked_add(100).unwrap()));
        });
    });
}
