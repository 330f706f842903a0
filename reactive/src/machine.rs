//! A flat state machine.

use std::fmt;

use crate::{Computed, Effect, Error, Graph, Source};

/// A state in a source, and a pure function that gives the next one for an event, or refuses it.
///
/// ```
/// use syncline_reactive::{Graph, Machine};
///
/// let mut graph = Graph::new();
/// let door = Machine::new(&mut graph, "shut", |state, event| match (*state, *event) {
///     ("shut", "push") => Some("open"),
///     _ => None,
/// });
/// let is_open = door.is(&mut graph, "open");
/// assert!(door.send(&mut graph, &"push")? && graph.get(is_open)?);
/// assert!(!door.send(&mut graph, &"push")?);
/// # Ok::<(), syncline_reactive::Error>(())
/// ```
pub struct Machine<S, E> {
    state: Source<S>,
    next: Box<Next<S, E>>,
}

type Next<S, E> = dyn Fn(&S, &E) -> Option<S> + Send + Sync;

impl<S: Clone + PartialEq + Send + 'static, E> Machine<S, E> {
    /// A machine in its first state.
    pub fn new(
        graph: &mut Graph,
        first: S,
        next: impl Fn(&S, &E) -> Option<S> + Send + Sync + 'static,
    ) -> Self {
        Self { state: graph.source(first), next: Box::new(next) }
    }

    /// The state, to read.
    pub fn state(&self) -> Source<S> {
        self.state
    }

    /// Returns whether the event was accepted. One that leads to the same state runs nothing.
    pub fn send(&self, graph: &mut Graph, event: &E) -> Result<bool, Error> {
        let next =
            graph.untracked(|graph| Ok::<_, Error>((self.next)(graph.read(self.state)?, event)))?;
        next.map_or(Ok(false), |next| graph.set(self.state, next).map(|()| true))
    }

    /// Whether it is in a state.
    pub fn is(&self, graph: &mut Graph, wanted: S) -> Computed<bool> {
        let state = self.state;
        graph.computed(move |graph| Ok(*graph.read(state)? == wanted))
    }

    /// Calls `changed` with the old state and the new, after each change or batch of changes.
    pub fn on_transition(
        &self,
        graph: &mut Graph,
        mut changed: impl FnMut(&S, &S) + Send + 'static,
    ) -> Result<Effect, Error> {
        let (state, mut last) = (self.state, None);
        graph.effect(move |graph| {
            let new = graph.read(state)?;
            last.replace(new.clone())
                .filter(|old| old != new)
                .iter()
                .for_each(|old| changed(old, new));
            Ok(())
        })
    }
}

impl<S, E> fmt::Debug for Machine<S, E> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Machine").field(&self.state).finish()
    }
}
