//! Machines and charts.

use std::sync::mpsc;

use fastrand::Rng;
use serde_json::json;
use syncline_reactive::{Chart, ChartError, Graph, Machine, State, StateChart, Transition};

fn after(chart: &Chart, events: &[&str]) -> (String, Vec<String>) {
    let send = |step: syncline_reactive::Step, event: &&str| {
        chart.send(&step.configuration, event, |_| true).unwrap().unwrap()
    };
    let step = events.iter().fold(chart.start(), send);
    (chart.leaves(&step.configuration).join(" "), step.actions)
}

#[test]
fn of_two_regions_that_leave_at_once_the_one_declared_first_wins() {
    let region = |name: &str| {
        format!(
            r#""{name}": {{"parent": "both", "on": {{"go": "by_{name}"}}}}, "by_{name}": {{"parent": "root"}}"#
        )
    };
    for [first, second] in [["zebra", "ant"], ["ant", "zebra"]] {
        let (regions, rest) = (
            [first, second].map(region).join(",\r\n"),
            r#""root": {"initial": "both"}, "both": {"parent": "root", "parallel": true, "on": {"go": "both"}}"#,
        );
        let chart = Chart::from_json(&format!(
            "\u{feff}{{\"initial\": \"both\", \"states\": {{{regions}, {rest}}}}}"
        ))
        .unwrap();
        assert_eq!(after(&chart, &["go"]).0, format!("by_{first}"));
    }
}

#[test]
fn an_external_transition_leaves_its_state_and_an_internal_one_does_not() {
    let outer = State::new("outer").within("root").initial("a").entry("in").exit("out");
    let outer =
        outer.on("again", "outer").on("inside", Transition::to("b").internal().action("moved"));
    let chart = Chart::builder().state(State::new("root").initial("outer")).state(outer);
    let chart = chart
        .state(State::new("a").within("outer"))
        .state(State::new("b").within("outer"))
        .build()
        .unwrap();
    assert_eq!(after(&chart, &["inside"]), ("b".into(), vec!["moved".into()]));
    assert_eq!(after(&chart, &["inside", "again"]), ("a".into(), vec!["out".into(), "in".into()]));
}

#[test]
fn a_parallel_state_is_done_once_all_of_its_regions_are() {
    let mut chart = Chart::builder().state(State::new("root").initial("checks"));
    chart = chart
        .state(State::new("checks").within("root").parallel().on("done.state.checks", "merged"));
    for name in ["tests", "review"] {
        let (waiting, passed) = (format!("{name} waiting"), format!("{name} passed"));
        chart = chart.state(State::new(name).within("checks").initial(&waiting));
        chart = chart.state(State::new(waiting).within(name).on(name, &*passed));
        chart = chart.state(State::new(passed).within(name).finishing());
    }
    let chart = chart.state(State::new("merged").within("root").finishing()).build().unwrap();
    assert_eq!(after(&chart, &["review"]).0, "tests waiting review passed");
    assert_eq!(after(&chart, &["review", "tests"]).0, "merged");
    assert!(chart.is_done(&chart.restore(&json!("merged")).unwrap()));
    for bad in [
        json!("checks"),
        json!(["merged", "tests passed"]),
        json!("tests passed"),
        json!([]),
        json!(7),
    ] {
        assert!(matches!(chart.restore(&bad), Err(ChartError::BadConfiguration(_))), "{bad}");
    }
}

#[test]
fn what_a_chart_cannot_honour_is_refused_by_name() {
    for (state, cause) in [
        (r#""run": ["poll"]"#, "run"),
        (r#""on": {"go": {"target": "a", "guard": {"expr": "x"}}}"#, "\"go\" of \"a\""),
        (r#""initial": "root""#, "not in it"),
        (r#""parallel": true"#, "no regions"),
        (r#"}, "a": {"parent": "root""#, "twice"),
        (r#"}, "b": {"parent": "b""#, "inside itself"),
    ] {
        let state = if state.starts_with('}') { state.into() } else { format!(", {state}") };
        let json = format!(
            r#"{{"initial": "a", "states": {{"root": {{"initial": "a"}}, "a": {{"parent": "root"{state}}}}}}}"#
        );
        let error = Chart::from_json(&json).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn random_charts_stay_whole_and_balance_their_entries_and_exits() {
    let mut built = 0;
    for seed in 0..1500 {
        let mut random = Rng::with_seed(seed);
        let parents = Vec::from_iter((0..10).map(|at| (at > 0).then(|| random.usize(..at))));
        let mut chart = Chart::builder();
        for (at, parent) in parents.iter().enumerate() {
            let mut state = parent
                .iter()
                .fold(State::new(at.to_string()), |state, it| state.within(it.to_string()));
            state = match (parents.iter().position(|it| *it == Some(at)), random.u8(..6)) {
                (Some(_), 0..2) => state.parallel(),
                (Some(child), _) => state.initial(child.to_string()),
                (None, kind @ 0..2) => {
                    chart = chart.state(if kind == 0 {
                        state.deep_history()
                    } else {
                        state.shallow_history()
                    });
                    continue;
                }
                _ => state,
            };
            for event in ["x", "y", "z"].into_iter().filter(|_| random.bool()).collect::<Vec<_>>() {
                let transition = Transition::to(random.usize(..10).to_string());
                state =
                    state.on(event, if random.bool() { transition.internal() } else { transition });
            }
            chart = chart.state(state.entry(format!("+{at}")).exit(format!("-{at}")));
        }
        let Ok(chart) = chart.build() else { continue };
        let (mut step, mut is_active) = (chart.start(), [false; 10]);
        built += 1;
        for _ in 0..30 {
            for action in step.actions.drain(..) {
                let was = std::mem::replace(
                    &mut is_active[action[1..].parse::<usize>().unwrap()],
                    action.starts_with('+'),
                );
                assert_eq!(was, action.starts_with('-'), "seed {seed}");
            }
            assert!(
                (0..10)
                    .all(|at| is_active[at] == chart.matches(&step.configuration, &at.to_string())),
                "seed {seed}"
            );
            assert_eq!(
                chart.restore(&chart.store(&step.configuration)).as_ref(),
                Ok(&step.configuration),
                "seed {seed}"
            );
            let event = ["x", "y", "z"][random.usize(..3)];
            let next = chart.send(&step.configuration, event, |_| true).unwrap();
            assert_eq!(
                next.is_some(),
                chart.allowed(&step.configuration, |_| true).contains(&event)
            );
            step = next.unwrap_or(step);
        }
    }
    assert!(built > 300, "{built}");
}

#[test]
fn machines_and_charts_run_only_the_effects_that_a_change_concerns() {
    let (mut graph, (tell, told)) = (Graph::new(), mpsc::channel());
    let counter =
        Machine::new(&mut graph, 0, |count, step: &u8| Some(count + step).filter(|it| *it < 3));
    counter.on_transition(&mut graph, move |old, new| _ = tell.send((*old, *new))).unwrap();
    assert_eq!(
        [1, 0, 5, 1].map(|step| counter.send(&mut graph, &step).unwrap()),
        [true, true, false, true]
    );
    assert!(told.try_iter().eq([(0, 1), (1, 2)]));

    let chart = Chart::builder().state(State::new("root").initial("a"));
    let states = [("a", "b"), ("b", "c"), ("c", "a")]
        .map(|(name, next)| State::new(name).within("root").on("next", next));
    let (light, _) = StateChart::start(
        &mut graph,
        states.into_iter().fold(chart, |chart, it| chart.state(it)).build().unwrap(),
    );
    let is_c = light.matches(&mut graph, "c").unwrap();
    graph.effect(move |graph| graph.get(is_c).map(drop)).unwrap();
    let before = graph.counts().effect_runs;
    (0..2).for_each(|_| assert!(light.send(&mut graph, "next", |_| true).unwrap().is_some()));
    assert_eq!((graph.get(is_c).unwrap(), graph.counts().effect_runs - before), (true, 1));
    assert!(light.matches(&mut graph, "d").is_err());
}

#[test]
fn nobody_else_can_say_that_a_state_is_done() {
    let json = r#"{"initial": "checks", "states": {"root": {"initial": "checks"}, "merged": {"parent": "root"},
        "checks": {"parent": "root", "initial": "running", "on": {"done.state.checks": "merged"}},
        "running": {"parent": "checks", "on": {"pass": "passed"}}, "passed": {"parent": "checks", "kind": "final"}}}"#;
    let chart = Chart::from_json(json).unwrap();
    let start = chart.start().configuration;
    assert_eq!(
        (chart.send(&start, "done.state.checks", |_| true), chart.allowed(&start, |_| true)),
        (Ok(None), vec!["pass"])
    );
    assert!(
        chart.matches(
            &chart.send(&start, "pass", |_| true).unwrap().unwrap().configuration,
            "merged"
        )
    );
}
