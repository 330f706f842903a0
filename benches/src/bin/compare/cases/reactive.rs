//! `reactive/`: the same shapes in each library. A step writes a new value, and reads what follows from it.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use anyhow::Result;
use syncline_benches::{Contender, race};
use syncline_reactive::Graph;

use super::reactive_libraries::{Alien, Lazily, Leptos, Library};
use crate::Comparison;

/// A name, the steps of one round, and what a step must read for a value.
type Shape = (&'static str, i64, fn(i64) -> i64);

const SHAPES: [Shape; 6] = [
    ("cached-read", 100_000, |_| 1),
    ("fan-out-256", 100, |value| 256 * value + 255 * 128),
    ("chain-1000", 100, |value| value + 1000),
    ("diamonds-100", 100, |value| 100 * (2 * value + 3)),
    ("batch-64", 1000, |value| 64 * value),
    ("build-1000000", 1, |value| 500_000 * (value + 1)),
];

pub fn run(comparison: &mut Comparison) -> Result<()> {
    for (shape, steps, read) in SHAPES {
        let case = format!("reactive/{shape}");
        if comparison.wants(&case) {
            let ours = contender::<Graph>(shape, steps).at_most(if steps == 1 { 5 } else { 101 });
            let mut peers = vec![
                contender::<Lazily<false>>(shape, steps),
                contender::<Alien>(shape, steps),
                contender::<Leptos>(shape, steps),
            ];
            // With that engine, a batch runs no effect.
            peers.extend((shape != "batch-64").then(|| contender::<Lazily<true>>(shape, steps)));
            let row = race(&case, &(1..=steps).map(read).sum(), ours, peers)?;
            comparison.report(&if steps == 1 { row } else { row.per(steps as u64) })?;
        }
    }
    Ok(())
}

fn contender<L: Library>(shape: &str, steps: i64) -> Contender<'static, i64> {
    let mut library = L::default();
    let source = library.source(0);
    let first = library.add_to_source(&source, 1);
    let ends = match shape {
        "cached-read" => {
            return repeated::<L>(steps, move |_| black_box(&mut library).get(black_box(&first)));
        }
        "fan-out-256" => {
            Vec::from_iter((0..256).map(|amount| library.add_to_source(&source, amount)))
        }
        "chain-1000" => vec![(1..1000).fold(first, |last, _| library.add(&last, 1))],
        "diamonds-100" => Vec::from_iter((0..100).map(|_| {
            let [left, right] = [1, 2].map(|amount| library.add_to_source(&source, amount));
            library.join(&left, &right)
        })),
        "batch-64" => {
            let (sources, sum) =
                (Vec::from_iter((0..64).map(|_| library.source(0))), Arc::new(AtomicI64::new(0)));
            library.watch(sources.clone(), Arc::clone(&sum));
            return repeated::<L>(steps, move |value| {
                library.set_in_batch(&sources, value);
                sum.load(Ordering::Relaxed)
            });
        }
        _ => return building::<L>(),
    };
    repeated::<L>(steps, move |value| {
        library.set(&source, value);
        ends.iter().map(|end| library.get(end)).sum()
    })
}

/// 500,000 sources, each with a computed value that is read once. alien-signals never frees a node, so no library does while it is timed.
fn building<L: Library>() -> Contender<'static, i64> {
    let mut built = Vec::new();
    repeated::<L>(1, move |value| {
        let mut library = L::default();
        let cells = Vec::from_iter((0..500_000).map(|_| {
            let source = library.source(value);
            library.add_to_source(&source, 1)
        }));
        let sum = cells.iter().map(|cell| library.get(cell)).sum();
        built.push((library, cells));
        sum
    })
}

fn repeated<L: Library>(
    steps: i64,
    mut step: impl FnMut(i64) -> i64 + 'static,
) -> Contender<'static, i64> {
    Contender::new(L::NAME, move || Ok((1..=steps).map(&mut step).sum()))
}
