//! The graph, through its public calls.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Waker};

use fastrand::Rng;
use futures_channel::oneshot;
use syncline_reactive::{Cell, Computed, Error, Graph, Scope, Source};

const LONG: u64 = 1_000_000;

fn chain(graph: &mut Graph, first: Computed<u64>, length: u64) -> Computed<u64> {
    (0..length).fold(first, |below, _| graph.computed(move |graph| Ok(graph.get(below)? + 1)))
}

/// What an effect has seen of a cell since the last call.
fn watch<C: Cell<Value: Clone>>(graph: &mut Graph, cell: C) -> impl Fn() -> Vec<C::Value> + use<C> {
    let (tell, told) = mpsc::channel();
    graph.effect(move |graph| Ok(_ = tell.send(graph.get(cell)?))).unwrap();
    move || told.try_iter().collect()
}

#[test]
fn a_chain_of_a_million_is_read_written_failed_and_dropped_on_another_thread() {
    let mut graph = Graph::new();
    let source = graph.source(0u64);
    let first = graph
        .computed(move |graph| graph.get(source)?.checked_add(1).ok_or(Error::failed("too big")));
    let last = chain(&mut graph, first, LONG);
    let run = move || {
        assert_eq!(graph.get(last).unwrap(), LONG + 1);
        let before = graph.counts().computations;
        graph.set(source, 5).unwrap();
        assert_eq!(graph.get(last).unwrap(), LONG + 6);
        assert_eq!(graph.counts().computations - before, LONG + 1);
        graph.set(source, u64::MAX).unwrap();
        for _ in 0..2 {
            assert_eq!(graph.get(last).unwrap_err().to_string(), "too big");
        }
        graph.set(source, 1).unwrap();
        assert_eq!(graph.get(last).unwrap(), LONG + 2);
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_cycle_of_any_length_is_an_error_until_it_is_broken() {
    for length in [0, 1, 5000] {
        let mut graph = Graph::new();
        let back = graph.source(None::<Computed<u64>>);
        let first =
            graph.computed(move |graph| graph.get(back)?.map_or(Ok(0), |last| graph.get(last)));
        let last = chain(&mut graph, first, length);
        assert_eq!(graph.get(last).unwrap(), length);
        graph.set(back, Some(last)).unwrap();
        for cell in [last, first, last] {
            assert!(matches!(graph.get(cell), Err(Error::Cycle(_))), "{length}");
        }
        graph.set(back, None).unwrap();
        assert_eq!(graph.get(last).unwrap(), length);
    }
}

#[test]
fn a_runaway_is_named_and_the_next_write_reaches_it_again() {
    let mut graph = Graph::new();
    let (count, limit) = (graph.source(0), graph.source(0));
    let next = graph.computed(move |graph| Ok((graph.get(count)? + 1).min(graph.get(limit)?)));
    let effect =
        graph.effect(move |graph| graph.get(next).and_then(|next| graph.set(count, next))).unwrap();
    graph.set(limit, 500).unwrap();
    assert!(matches!(graph.set(limit, u64::MAX), Err(Error::Runaway(id)) if id == effect.into()));
    graph.set(limit, 7).unwrap();
    assert_eq!(graph.get(count).unwrap(), 7);
}

#[test]
fn a_long_cascade_of_effects_is_no_runaway() {
    let mut graph = Graph::new();
    let sources = Vec::from_iter((0..30_000).map(|_| graph.source(0)));
    for pair in sources.windows(2) {
        let (from, to) = (pair[0], pair[1]);
        graph.effect(move |graph| graph.get(from).and_then(|value| graph.set(to, value))).unwrap();
    }
    graph.set(sources[0], 9).unwrap();
    assert_eq!(graph.get(sources[29_999]).unwrap(), 9);
}

#[test]
fn a_failing_or_panicking_effect_stops_no_other_and_runs_again() {
    let mut graph = Graph::new();
    let source = graph.source(0);
    let checked = graph.computed(move |graph| match graph.get(source)? {
        1 => Err(Error::failed("one")),
        2 => panic!("two"),
        other => Ok(other),
    });
    let (fragile, sound) = (watch(&mut graph, checked), watch(&mut graph, source));
    assert_eq!(graph.set(source, 1).unwrap_err().to_string(), "one");
    assert!(catch_unwind(AssertUnwindSafe(|| graph.set(source, 2))).is_err());
    graph.set(source, 3).unwrap();
    assert_eq!((fragile(), sound()), (vec![0, 3], vec![0, 1, 2, 3]));
}

#[test]
fn a_value_that_recovers_by_itself_tells_those_that_had_made_do() {
    let (mut graph, is_up) = (Graph::new(), Arc::new(Mutex::new(false)));
    let service = Arc::clone(&is_up);
    let fetched =
        graph.computed(move |_| service.lock().unwrap().then_some(1).ok_or(Error::failed("down")));
    let shown = graph.computed(move |graph| Ok(graph.get(fetched).unwrap_or(0)));
    let seen = watch(&mut graph, shown);
    *is_up.lock().unwrap() = true;
    assert_eq!((graph.get(fetched).unwrap(), seen()), (1, vec![0, 1]));
}

#[test]
fn a_computed_value_cannot_write_and_a_handle_works_in_one_graph_only() {
    let (mut graph, mut other) = (Graph::new(), Graph::new());
    let (source, _) = (graph.source(0), other.source(0));
    let writer = graph.computed(move |graph| graph.untracked(|graph| graph.set(source, 1)));
    assert!(matches!(graph.get(writer), Err(Error::WriteInComputed(_))));
    assert!(matches!(other.get(source), Err(Error::Disposed(_))));
}

#[test]
fn an_effect_cleans_up_what_it_has_made_and_may_dispose_itself() {
    let mut graph = Graph::new();
    let (source, own) = (graph.source(0), graph.source(None));
    let (tell, told) = mpsc::channel();
    let effect = graph.effect(move |graph| {
        let (value, tell, mut scope) = (graph.get(source)?, tell.clone(), Scope::new());
        let inner =
            graph.within(&mut scope, |graph| graph.computed(move |graph| graph.get(source)));
        graph.get(inner)?;
        graph.on_cleanup(move |graph| _ = graph.end(scope).map(|()| tell.send(value)));
        graph.get(own)?.filter(|_| value == 2).map_or(Ok(()), |own| graph.dispose(own))
    });
    graph.batch(|graph| graph.set(own, effect.ok()).and(graph.set(source, 1))).unwrap();
    (2..5).for_each(|value| graph.set(source, value).unwrap());
    assert_eq!((Vec::from_iter(told.try_iter()), graph.len()), (vec![0, 1, 2], 2));
    assert!(!graph.has_dependents(source));
}

#[test]
fn a_superseded_future_is_dropped_and_a_failed_one_starts_again() {
    let (mut graph, mut context) = (Graph::new(), Context::from_waker(Waker::noop()));
    let (query, (ask, asked)) = (graph.source("a"), mpsc::channel());
    let found = graph.async_computed(move |graph| {
        let (answer, answered) = oneshot::channel::<u32>();
        ask.send((graph.get(query)?, answer)).unwrap();
        Ok(async { answered.await.map_err(Error::failed) })
    });
    let doubled = graph.computed(move |graph| Ok(graph.get(found)? * 2));
    let seen = watch(&mut graph, doubled);
    graph.set(query, "b").unwrap();
    let [(_, stale), ("b", fresh)] = <[_; 2]>::try_from(Vec::from_iter(asked.try_iter())).unwrap()
    else {
        panic!()
    };
    assert!(stale.send(1).is_err() && graph.poll_value(doubled, &mut context).is_pending());
    fresh.send(2).unwrap();
    graph.poll(&mut context).unwrap();
    assert_eq!(seen(), [4]);

    graph.set(query, "c").unwrap();
    drop(asked.try_recv());
    assert!(matches!(graph.poll_value(doubled, &mut context), Poll::Ready(Err(Error::Failed(_)))));
    assert!(graph.poll_value(doubled, &mut context).is_pending());
    asked.try_recv().unwrap().1.send(3).unwrap();
    assert!(matches!(graph.poll_value(doubled, &mut context), Poll::Ready(Ok(6))));
    let before = graph.len();
    graph.dispose(found).unwrap();
    assert_eq!((seen(), graph.len()), (vec![6], before - 2));
}

/// Reads a switch, and then one of two others; now and then it fails.
#[derive(Clone, Copy)]
struct Formula([usize; 3]);

#[derive(Clone, Copy)]
enum Any {
    Source(Source<u8>),
    Computed(Computed<u8>),
}

impl Formula {
    fn apply(self, mut get: impl FnMut(usize) -> Option<u8>) -> Option<u8> {
        let switch = get(self.0[0]).unwrap_or(1);
        let value = (switch + get(self.0[1 + usize::from(switch % 2)])?) % 5;
        (value < 4).then_some(value)
    }
}

impl Any {
    fn get(self, graph: &mut Graph) -> Option<u8> {
        match self {
            Self::Source(cell) => graph.get(cell).ok(),
            Self::Computed(cell) => graph.get(cell).ok(),
        }
    }
}

#[test]
fn random_graphs_agree_with_evaluation_from_scratch() {
    for seed in 0..300 {
        let (mut random, mut graph) = (Rng::with_seed(seed), Graph::new());
        let (sources, mut inputs) = ([(); 4].map(|()| graph.source(0)), [0; 4]);
        let (mut cells, mut formulas) = (sources.map(Any::Source).to_vec(), Vec::new());
        // Every tenth is deep enough to be interrupted.
        let reach = if seed % 10 == 0 { 2 } else { 30 };
        for _ in 0..if reach == 2 { 600 } else { 25 } {
            let formula = Formula(
                [(); 3].map(|()| random.usize(cells.len().saturating_sub(reach)..cells.len())),
            );
            let read = formula.0.map(|at| (at, cells[at]));
            let cell = graph.computed(move |graph| {
                let get = |at| read.iter().find(|it| it.0 == at)?.1.get(graph);
                formula.apply(get).ok_or(Error::failed("no value"))
            });
            cells.push(Any::Computed(cell));
            formulas.push(formula);
        }
        let seen = Arc::new(Mutex::new(Vec::new()));
        let watched = [(); 3].map(|()| random.usize(..cells.len()));
        for at in watched {
            let (cell, seen) = (cells[at], Arc::clone(&seen));
            let run = move |graph: &mut Graph| {
                seen.lock().unwrap().push((at, cell.get(graph)));
                Ok(())
            };
            graph.effect(run).unwrap();
        }
        let mut shown = std::collections::HashMap::new();
        for _ in 0..30 {
            let mut expected = inputs.map(Some).to_vec();
            formulas.iter().for_each(|formula| expected.push(formula.apply(|at| expected[at])));
            for (at, value) in seen.lock().unwrap().drain(..) {
                assert_eq!(value, expected[at], "seed {seed}: a glitch");
                shown.insert(at, value);
            }
            watched.iter().for_each(|at| assert_eq!(shown[at], expected[*at], "seed {seed}"));
            let at = random.usize(..cells.len());
            assert_eq!(cells[at].get(&mut graph), expected[at], "seed {seed}");
            let write = |graph: &mut Graph| {
                (0..random.u8(1..4)).try_for_each(|_| {
                    let at = random.usize(..4);
                    inputs[at] = random.u8(..4);
                    _ = cells[random.usize(..cells.len())].get(graph);
                    graph.set(sources[at], inputs[at])
                })
            };
            seen.lock().unwrap().clear();
            graph.batch(write).unwrap();
        }
    }
}

#[test]
fn a_write_wakes_the_task_that_waits_for_what_it_supersedes() {
    struct Flag(std::sync::atomic::AtomicBool);
    impl std::task::Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, std::sync::atomic::Ordering::SeqCst);
        }
    }
    let (mut graph, flag) = (Graph::new(), Arc::new(Flag(false.into())));
    let input = graph.source(0);
    let value = graph.async_computed(move |graph| {
        let input = graph.get(input)?;
        Ok(std::future::poll_fn(
            move |_| if input == 0 { Poll::Pending } else { Poll::Ready(Ok(input)) },
        ))
    });
    let waker = Waker::from(Arc::clone(&flag));
    assert!(graph.poll_value(value, &mut Context::from_waker(&waker)).is_pending());
    graph.set(input, 1).unwrap();
    assert!(flag.0.load(std::sync::atomic::Ordering::SeqCst));
    assert!(matches!(
        graph.poll_value(value, &mut Context::from_waker(&waker)),
        Poll::Ready(Ok(1))
    ));
}
