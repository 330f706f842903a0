//! Reactive graphs of numbers, behind one trait.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use reactive_graph::computed::ArcMemo;
use reactive_graph::effect::ImmediateEffect;
use reactive_graph::signal::ArcRwSignal;
use reactive_graph::traits::{Get, GetUntracked, Set};
use syncline_reactive::Graph;

pub trait Library: Default + 'static {
    const NAME: &str;
    type Source: Clone;
    type Computed: Clone;

    fn source(&mut self, value: i64) -> Self::Source;
    fn add_to_source(&mut self, source: &Self::Source, amount: i64) -> Self::Computed;
    fn add(&mut self, input: &Self::Computed, amount: i64) -> Self::Computed;
    fn join(&mut self, left: &Self::Computed, right: &Self::Computed) -> Self::Computed;
    /// An effect that stores the sum of some sources.
    fn watch(&mut self, sources: Vec<Self::Source>, sum: Arc<AtomicI64>);
    fn get(&mut self, cell: &Self::Computed) -> i64;
    fn set(&mut self, source: &Self::Source, value: i64);
    fn set_in_batch(&mut self, sources: &[Self::Source], value: i64);
}

impl Library for Graph {
    const NAME: &str = "syncline";
    type Source = syncline_reactive::Source<i64>;
    type Computed = syncline_reactive::Computed<i64>;

    fn source(&mut self, value: i64) -> Self::Source {
        Graph::source(self, value)
    }

    fn add_to_source(&mut self, &source: &Self::Source, amount: i64) -> Self::Computed {
        self.computed(move |graph| Ok(graph.get(source)? + amount))
    }

    fn add(&mut self, &input: &Self::Computed, amount: i64) -> Self::Computed {
        self.computed(move |graph| Ok(graph.get(input)? + amount))
    }

    fn join(&mut self, &left: &Self::Computed, &right: &Self::Computed) -> Self::Computed {
        self.computed(move |graph| Ok(graph.get(left)? + graph.get(right)?))
    }

    fn watch(&mut self, sources: Vec<Self::Source>, sum: Arc<AtomicI64>) {
        let effect = self.effect(move |graph| {
            sources
                .iter()
                .try_fold(0, |sum, it| Ok(sum + graph.get(*it)?))
                .map(|total| sum.store(total, Ordering::Relaxed))
        });
        effect.expect("its sources are there");
    }

    fn get(&mut self, cell: &Self::Computed) -> i64 {
        Graph::get(self, *cell).expect("nothing fails")
    }

    fn set(&mut self, source: &Self::Source, value: i64) {
        Graph::set(self, *source, value).expect("nothing fails")
    }

    fn set_in_batch(&mut self, sources: &[Self::Source], value: i64) {
        self.batch(|graph| sources.iter().try_for_each(|it| graph.set(*it, value)))
            .expect("nothing fails")
    }
}

/// With its default engine, or with the one that counts revisions.
pub struct Lazily<const HAS_REVISIONS: bool>(lazily::Context);

impl<const HAS_REVISIONS: bool> Default for Lazily<HAS_REVISIONS> {
    fn default() -> Self {
        Self(if HAS_REVISIONS {
            lazily::Context::with_revision_engine()
        } else {
            lazily::Context::new()
        })
    }
}

impl<const HAS_REVISIONS: bool> Library for Lazily<HAS_REVISIONS> {
    const NAME: &str = if HAS_REVISIONS { "lazily revisions" } else { "lazily" };
    type Source = lazily::Source<i64>;
    type Computed = lazily::Computed<i64>;

    fn source(&mut self, value: i64) -> Self::Source {
        self.0.source(value)
    }

    fn add_to_source(&mut self, &source: &Self::Source, amount: i64) -> Self::Computed {
        self.0.computed(move |context| context.get(&source) + amount)
    }

    fn add(&mut self, &input: &Self::Computed, amount: i64) -> Self::Computed {
        self.0.computed(move |context| context.get(&input) + amount)
    }

    fn join(&mut self, &left: &Self::Computed, &right: &Self::Computed) -> Self::Computed {
        self.0.computed(move |context| context.get(&left) + context.get(&right))
    }

    fn watch(&mut self, sources: Vec<Self::Source>, sum: Arc<AtomicI64>) {
        self.0.effect(move |context| {
            sum.store(sources.iter().map(|it| context.get(it)).sum(), Ordering::Relaxed)
        });
    }

    fn get(&mut self, cell: &Self::Computed) -> i64 {
        self.0.get(cell)
    }

    fn set(&mut self, source: &Self::Source, value: i64) {
        self.0.set(source, value)
    }

    fn set_in_batch(&mut self, sources: &[Self::Source], value: i64) {
        self.0.batch(|context| sources.iter().for_each(|it| context.set(it, value)))
    }
}

#[derive(Default)]
pub struct Alien;

impl Library for Alien {
    const NAME: &str = "alien-signals";
    type Source = alien_signals::Signal<i64>;
    type Computed = alien_signals::Computed<i64>;

    fn source(&mut self, value: i64) -> Self::Source {
        alien_signals::signal(value)
    }

    fn add_to_source(&mut self, &source: &Self::Source, amount: i64) -> Self::Computed {
        alien_signals::computed(move |_| source.get() + amount)
    }

    fn add(&mut self, &input: &Self::Computed, amount: i64) -> Self::Computed {
        alien_signals::computed(move |_| input.get() + amount)
    }

    fn join(&mut self, &left: &Self::Computed, &right: &Self::Computed) -> Self::Computed {
        alien_signals::computed(move |_| left.get() + right.get())
    }

    fn watch(&mut self, sources: Vec<Self::Source>, sum: Arc<AtomicI64>) {
        alien_signals::effect(move || {
            sum.store(sources.iter().map(|it| it.get()).sum(), Ordering::Relaxed)
        });
    }

    fn get(&mut self, cell: &Self::Computed) -> i64 {
        cell.get()
    }

    fn set(&mut self, source: &Self::Source, value: i64) {
        source.set(value)
    }

    fn set_in_batch(&mut self, sources: &[Self::Source], value: i64) {
        alien_signals::start_batch();
        sources.iter().for_each(|it| it.set(value));
        alien_signals::end_batch();
    }
}

#[derive(Default)]
pub struct Leptos(Vec<ImmediateEffect>);

impl Library for Leptos {
    const NAME: &str = "reactive_graph";
    type Source = ArcRwSignal<i64>;
    type Computed = ArcMemo<i64>;

    fn source(&mut self, value: i64) -> Self::Source {
        ArcRwSignal::new(value)
    }

    fn add_to_source(&mut self, source: &Self::Source, amount: i64) -> Self::Computed {
        let source = source.clone();
        ArcMemo::new(move |_| source.get() + amount)
    }

    fn add(&mut self, input: &Self::Computed, amount: i64) -> Self::Computed {
        let input = input.clone();
        ArcMemo::new(move |_| input.get() + amount)
    }

    fn join(&mut self, left: &Self::Computed, right: &Self::Computed) -> Self::Computed {
        let (left, right) = (left.clone(), right.clone());
        ArcMemo::new(move |_| left.get() + right.get())
    }

    fn watch(&mut self, sources: Vec<Self::Source>, sum: Arc<AtomicI64>) {
        self.0.push(ImmediateEffect::new(move || {
            sum.store(sources.iter().map(Get::get).sum(), Ordering::Relaxed)
        }));
    }

    fn get(&mut self, cell: &Self::Computed) -> i64 {
        cell.get_untracked()
    }

    fn set(&mut self, source: &Self::Source, value: i64) {
        source.set(value)
    }

    fn set_in_batch(&mut self, sources: &[Self::Source], value: i64) {
        reactive_graph::effect::batch(|| sources.iter().for_each(|it| it.set(value)))
    }
}
