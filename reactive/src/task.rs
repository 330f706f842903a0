//! Computed values that take time.

use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};

use crate::{Cell, Computed, Error, Graph, NodeId};

/// The nodes whose futures have been woken, and the tasks that wait for that.
#[derive(Default)]
pub(crate) struct Alarms {
    woken: Arc<Mutex<Woken>>,
    /// Whether a task waits for a value, which a write may supersede.
    is_awaited: bool,
}

impl Alarms {
    fn register(&self, waker: &Waker) {
        let tasks = &mut lock(&self.woken).tasks;
        if !tasks.iter().any(|task| task.will_wake(waker)) {
            tasks.push(waker.clone());
        }
    }

    #[inline]
    pub(crate) fn note_write(&mut self) {
        if mem::take(&mut self.is_awaited) {
            wake_tasks(lock(&self.woken));
        }
    }
}

fn wake_tasks(mut woken: MutexGuard<'_, Woken>) {
    let tasks = mem::take(&mut woken.tasks);
    drop(woken);
    tasks.into_iter().for_each(Waker::wake);
}

#[derive(Default)]
struct Woken {
    nodes: Vec<NodeId>,
    tasks: Vec<Waker>,
}

struct Alarm(NodeId, Arc<Mutex<Woken>>);

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        let mut woken = lock(&self.1);
        woken.nodes.push(self.0);
        wake_tasks(woken);
    }
}

type Work<T> = Pin<Box<dyn Future<Output = Result<T, Error>> + Send>>;

/// One attempt at a value. No two are equal.
enum Attempt<T> {
    Running(Work<T>),
    Done(T),
    Failed(Error),
}

struct Attempting<T>(Mutex<Attempt<T>>);

impl<T> PartialEq for Attempting<T> {
    fn eq(&self, _: &Self) -> bool {
        false
    }
}

/// Async values.
impl Graph {
    /// A computed value whose closure reads its inputs, and returns a future for the result. Until that is there, a read
    /// fails with [`Error::Pending`], and an effect that passes this on runs again once it is.
    ///
    /// The future starts at the first read, and goes on while a task of any executor calls [`poll`](Self::poll) or
    /// [`resolve`](Self::resolve). If an input changes first, the future is dropped unfinished at the next read, and another starts.
    /// After a failure, the next read starts another too.
    ///
    /// ```
    /// use std::task::{Context, Poll, Waker};
    /// use syncline_reactive::Graph;
    ///
    /// let mut graph = Graph::new();
    /// let user = graph.source(7);
    /// let name = graph.async_computed(move |graph| {
    ///     let id = graph.get(user)?;
    ///     Ok(async move { Ok(format!("user {id}")) })
    /// });
    /// let polled = graph.poll_value(name, &mut Context::from_waker(Waker::noop()));
    /// assert!(matches!(polled, Poll::Ready(Ok(name)) if name == "user 7"));
    /// ```
    pub fn async_computed<T, F>(
        &mut self,
        mut start: impl FnMut(&mut Self) -> Result<F, Error> + Send + 'static,
    ) -> Computed<T>
    where
        T: Clone + PartialEq + Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let attempt = self.unscoped(|graph| {
            graph.computed(move |graph| {
                Ok(Attempting(Mutex::new(Attempt::Running(Box::pin(start(graph)?)))))
            })
        });
        let value = self.computed(move |graph| {
            let waker =
                Waker::from(Arc::new(Alarm(graph.running(), Arc::clone(&graph.alarms.woken))));
            let mut state = lock(&graph.read(attempt)?.0);
            if let Attempt::Running(work) = &mut *state
                && let Poll::Ready(result) = work.as_mut().poll(&mut Context::from_waker(&waker))
            {
                *state = result.map_or_else(Attempt::Failed, Attempt::Done);
            }
            let error = match &*state {
                Attempt::Running(_) => return Err(Error::Pending),
                Attempt::Done(value) => return Ok(value.clone()),
                Attempt::Failed(error) => error.clone(),
            };
            drop(state);
            graph.expire(attempt.into());
            Err(error)
        });
        self.attach(value.into(), attempt.into());
        value
    }

    /// Lets the async values that have been woken go on, and runs the effects that wait for them. It has the task woken
    /// when there is more to do.
    pub fn poll(&mut self, context: &mut Context<'_>) -> Result<(), Error> {
        self.alarms.register(context.waker());
        let nodes = mem::take(&mut lock(&self.alarms.woken).nodes);
        self.batch(|graph| {
            nodes.into_iter().for_each(|node| graph.retry(node));
            Ok(())
        })
    }

    /// The same, and then a cell's value, unless it waits for an async one. With the graph behind a lock, call this from
    /// [`poll_fn`], so that others can write meanwhile.
    pub fn poll_value<C: Cell<Value: Clone>>(
        &mut self,
        cell: C,
        context: &mut Context<'_>,
    ) -> Poll<Result<C::Value, Error>> {
        match self.batch(|graph| graph.poll(context).and_then(|()| graph.get(cell))) {
            Err(Error::Pending) => {
                self.alarms.is_awaited = true;
                Poll::Pending
            }
            result => Poll::Ready(result),
        }
    }

    /// Waits for a cell's value. Dropping this stops no work that a later call wants.
    pub async fn resolve<C: Cell<Value: Clone>>(&mut self, cell: C) -> Result<C::Value, Error> {
        poll_fn(|context| self.poll_value(cell, context)).await
    }
}
