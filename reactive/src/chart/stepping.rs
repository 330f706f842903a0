//! What an event does.

use std::collections::{BTreeSet, VecDeque};

use super::{Chart, ChartError, Configuration, Definition, Edge, Index, Kind};

/// How many `done.state` events may follow from one event.
const MOST_RAISED: usize = 1000;

/// Only the chart itself raises the events that start so.
const DONE: &str = "done.state.";

/// What has come of an event.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// Where the chart now stands.
    pub configuration: Configuration,
    /// The exits' actions from the inside out, then the transitions', and then the entries' from the outside in.
    pub actions: Vec<String>,
}

/// A transition that is to be taken.
struct Move<'a> {
    source: Index,
    edge: &'a Edge,
    /// The state that it stays in. All that is active in that is left. `None` if even the root is.
    domain: Option<Index>,
}

/// Running it.
impl Chart {
    /// Enters the initial states. No `done.state` event follows from that.
    pub fn start(&self) -> Step {
        let (mut step, mut entered) = (Step::default(), BTreeSet::new());
        self.0.enter(self.0.initial, None, &step.configuration, &mut entered);
        self.0.arrive(entered, &mut step);
        step
    }

    /// Takes an event and all that follows from it, or gives `None` if no active state does. `passes` answers for each guard.
    ///
    /// From each leaf, the innermost transition whose guard passes counts. Of two that would leave the same state, the one
    /// from further inside wins, and otherwise the one that was declared first.
    pub fn send(
        &self,
        from: &Configuration,
        event: &str,
        mut passes: impl FnMut(&str) -> bool,
    ) -> Result<Option<Step>, ChartError> {
        if !self.0.is_whole(&from.active) {
            return Err(ChartError::BadConfiguration("that of another chart".into()));
        }
        if event.starts_with(DONE) {
            return Ok(None);
        }
        let mut step = Step { configuration: from.clone(), actions: Vec::new() };
        let Some(mut raised) = self.0.take(event, &mut passes, &mut step) else { return Ok(None) };
        for _ in 0..MOST_RAISED {
            let Some(event) = raised.pop_front() else { return Ok(Some(step)) };
            raised.extend(self.0.take(&event, &mut passes, &mut step).into_iter().flatten());
        }
        Err(ChartError::Endless)
    }

    /// The events that it would take now, from the innermost states out.
    pub fn allowed(&self, from: &Configuration, mut passes: impl FnMut(&str) -> bool) -> Vec<&str> {
        let mut events = Vec::new();
        for edge in from
            .active
            .iter()
            .rev()
            .filter_map(|it| self.0.states.get(*it))
            .flat_map(|state| &state.edges)
        {
            if !edge.event.starts_with(DONE)
                && !events.contains(&&*edge.event)
                && edge.guard.as_deref().is_none_or(&mut passes)
            {
                events.push(&edge.event);
            }
        }
        events
    }
}

impl Definition {
    /// Returns the events that it raises, unless it is refused.
    fn take(
        &self,
        event: &str,
        passes: &mut dyn FnMut(&str) -> bool,
        step: &mut Step,
    ) -> Option<VecDeque<String>> {
        let moves = self.choose(event, passes, &step.configuration);
        let is_left = |state: &Index| moves.iter().any(|it| self.is_inside(it.domain, *state));
        let left = Vec::from_iter(step.configuration.active.iter().copied().filter(is_left));
        left.iter().for_each(|state| self.remember(*state, &mut step.configuration));
        for state in left.iter().rev() {
            step.configuration.active.remove(state);
            step.actions.extend_from_slice(&self.states[*state].exit);
        }
        let mut entered = BTreeSet::new();
        for Move { edge, domain, .. } in &moves {
            step.actions.extend_from_slice(&edge.actions);
            self.enter(edge.target, *domain, &step.configuration, &mut entered);
        }
        (!moves.is_empty()).then(|| self.arrive(entered, step))
    }

    fn choose(
        &self,
        event: &str,
        passes: &mut dyn FnMut(&str) -> bool,
        from: &Configuration,
    ) -> Vec<Move<'_>> {
        let mut moves = Vec::<Move<'_>>::new();
        for leaf in from.leaves(self) {
            let edges = self
                .upwards(leaf)
                .flat_map(|state| self.states[state].edges.iter().map(move |edge| (state, edge)));
            let mut edges = edges.filter(|(_, edge)| edge.event == event);
            let Some((source, edge)) =
                edges.find(|(_, edge)| edge.guard.as_deref().is_none_or(&mut *passes))
            else {
                continue;
            };
            let new = Move { source, edge, domain: self.domain(source, edge) };
            let clashes = |old: &Move<'_>| {
                let overlap = |one: Option<Index>, other: Option<Index>| {
                    other.is_some_and(|other| self.is_inside(one, other))
                };
                old.domain == new.domain
                    || overlap(old.domain, new.domain)
                    || overlap(new.domain, old.domain)
            };
            if moves.iter().filter(|old| clashes(old)).all(|old| self.holds(old.source, source)) {
                moves.retain(|old| !clashes(old));
                moves.push(new);
            }
        }
        moves
    }

    fn is_inside(&self, domain: Option<Index>, state: Index) -> bool {
        domain.is_none_or(|domain| self.holds(domain, state))
    }

    /// A parallel state is no domain, since a region cannot be left alone.
    fn domain(&self, source: Index, Edge { target, is_internal, .. }: &Edge) -> Option<Index> {
        if *is_internal && (source == *target || self.holds(source, *target)) {
            return Some(source);
        }
        let fits = |outer: &Index| {
            self.states[*outer].kind != Kind::Parallel && self.holds(*outer, *target)
        };
        self.upwards(source).skip(1).find(fits)
    }

    fn remember(&self, state: Index, configuration: &mut Configuration) {
        for history in self.children(state) {
            let remembered = match self.states[history].kind {
                Kind::History { is_deep: true, .. } => {
                    configuration.leaves(self).filter(|it| self.holds(state, *it)).collect()
                }
                Kind::History { .. } => {
                    self.children(state).filter(|it| configuration.active.contains(it)).collect()
                }
                _ => continue,
            };
            configuration.histories.insert(history, remembered);
        }
    }

    /// Finds the states of a domain that are entered on the way to a target, and below and beside it.
    fn enter(
        &self,
        target: Index,
        domain: Option<Index>,
        from: &Configuration,
        entered: &mut BTreeSet<Index>,
    ) {
        let reach = |target: Index, entered: &mut BTreeSet<Index>| {
            entered.extend(self.upwards(target).take_while(|it| self.is_inside(domain, *it)));
        };
        match (self.states[target].kind, from.histories.get(&target)) {
            (Kind::History { .. }, Some(remembered)) => {
                remembered.iter().for_each(|it| reach(*it, entered))
            }
            (Kind::History { default, .. }, None) => {
                default.or(self.states[target].parent).into_iter().for_each(|it| reach(it, entered))
            }
            _ => reach(target, entered),
        }
        // A state comes before those in it, so one pass fills them all.
        let outermost = domain.unwrap_or(0);
        for state in outermost..self.states[outermost].end {
            match self.states[state].kind {
                _ if !entered.contains(&state) && Some(state) != domain => {}
                Kind::Compound { initial }
                    if !self.children(state).any(|it| entered.contains(&it)) =>
                {
                    reach(initial, entered)
                }
                Kind::Parallel => {
                    entered.extend(self.children(state).filter(|it| !self.is_history(*it)))
                }
                _ => {}
            }
        }
    }

    /// Returns the events that the final states among them raise.
    fn arrive(&self, entered: BTreeSet<Index>, step: &mut Step) -> VecDeque<String> {
        step.configuration.active.extend(&entered);
        step.actions.extend(entered.iter().flat_map(|state| &self.states[*state].entry).cloned());
        let finals = entered.iter().filter(|state| self.states[**state].kind == Kind::Final);
        let finished = |state: &Index| {
            self.upwards(*state).skip(1).take_while(|it| self.is_done(*it, &step.configuration))
        };
        let done = BTreeSet::from_iter(finals.flat_map(finished));
        done.into_iter().rev().map(|state| format!("{DONE}{}", self.states[state].name)).collect()
    }
}
