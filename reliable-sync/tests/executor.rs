//! A caller and an executor, over a link that breaks.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use syncline_reliable_sync::{Call, CallError, Caller, Executor, Order};
use syncline_wire::plain::{
    CommandCancel, CommandPolicy, CommandStatus, CommandSubmit, Dedupe, Id, Payload,
};
use syncline_wire::{Codec, Session, feature};

fn session() -> Session {
    Session::preconfigured(Codec::Json, 1 << 20).with_feature(feature::COMMANDS)
}

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn submit(command: &str, key: &str, dedupe: Dedupe, supersede: bool) -> CommandSubmit {
    let text = String::new;
    CommandSubmit {
        command_id: id(command),
        causation_id: id(command),
        source: text(),
        target: text(),
        namespace: text(),
        name: text(),
        authority_generation: 1,
        idempotency_key: id(key),
        deadline_ms: 1000,
        policy: CommandPolicy { dedupe, supersede, cancel_on_preempt: true },
        payload_type: text(),
        payload_hash: text(),
        payload: Payload::Inline(Default::default()),
        required_features: Vec::new(),
    }
}

fn cancel(command: &str) -> CommandCancel {
    CommandCancel {
        command_id: id(command),
        causation_id: id("cancel"),
        source: String::new(),
        authority_generation: 1,
        reason: None,
    }
}

fn ends() -> (Caller, Executor) {
    (Caller::new(session(), Default::default()), Executor::new("worker", 1, Default::default()))
}

fn exchange(caller: &mut Caller, executor: &mut Executor, now: Instant) {
    std::iter::from_fn(|| caller.poll_transmit())
        .for_each(|frame| executor.receive(&frame, &session(), now));
    std::iter::from_fn(|| executor.poll_transmit())
        .for_each(|frame| _ = caller.receive(&frame).unwrap());
}

fn status(call: &Call) -> Option<CommandStatus> {
    call.result().map(|result| match result {
        Err(CallError::NotApplied(state)) => state.status,
        other => other.unwrap().status,
    })
}

#[test]
fn a_command_ends_at_once_only_while_it_has_not_run() {
    use CommandStatus::*;
    let ((mut caller, mut executor), now) = (ends(), Instant::now());
    let mut call = |command, key, supersede| {
        caller.submit(submit(command, key, Dedupe::SameIdempotencyKey, supersede)).unwrap()
    };
    let mut calls = vec![
        call("running", "a", false),
        call("repeat", "a", false),
        call("late", "b", false),
        call("old", "c", false),
        call("new", "c", true),
    ];
    calls.push(
        caller
            .submit(CommandSubmit {
                authority_generation: 2,
                ..submit("stray", "d", Dedupe::None, false)
            })
            .unwrap(),
    );
    exchange(&mut caller, &mut executor, now);
    assert!(
        matches!(executor.poll_order(), Some(Order::Run(it)) if it.command_id == id("running"))
    );
    for command in ["running", "new"] {
        caller.cancel(cancel(command)).unwrap();
    }
    exchange(&mut caller, &mut executor, now);
    executor.handle_timeout(now + Duration::from_secs(1));
    exchange(&mut caller, &mut executor, now);
    assert_eq!(
        Vec::from_iter(calls.iter().map(status)),
        [None, None, Some(TimedOut), Some(Superseded), Some(Cancelled), Some(Rejected)]
    );
    assert_eq!(
        [executor.poll_order(), executor.poll_order()],
        [Some(Order::Stop(id("running"), "cancelled")), None]
    );

    executor.finish(&id("running"), Ok(()));
    calls.push(caller.submit(submit("again", "a", Dedupe::SameIdempotencyKey, false)).unwrap());
    exchange(&mut caller, &mut executor, now);
    assert_eq!([0, 1, 6].map(|at| status(&calls[at])), [Some(Applied); 3]);
    assert_eq!((executor.poll_order(), executor.next_deadline()), (None, None));
}

#[test]
fn through_lost_frames_and_crashes_a_key_has_its_effect_once_if_any_call_says_so() {
    for seed in 0..200 {
        let (mut random, (mut caller, mut executor), now) =
            (fastrand::Rng::with_seed(seed), ends(), Instant::now());
        let (mut calls, mut running, mut effects) =
            (Vec::new(), Vec::<Box<CommandSubmit>>::new(), BTreeMap::<Id, u32>::new());
        for step in 0..400 {
            match if step < 200 { random.u8(..9) } else { 4 + step as u8 % 4 } {
                0 => {
                    let key = random.u8(..8).to_string();
                    calls.push((
                        id(&key),
                        caller
                            .submit(submit(
                                &calls.len().to_string(),
                                &key,
                                Dedupe::SameIdempotencyKey,
                                false,
                            ))
                            .unwrap(),
                    ));
                }
                1 => _ = caller.cancel(cancel(&random.usize(..=calls.len()).to_string())).unwrap(),
                2 => {
                    if random.bool() {
                        let crashed = std::mem::replace(&mut executor, ends().1);
                        crashed
                            .receipts()
                            .cloned()
                            .for_each(|(key, receipt)| executor.restore(key, receipt));
                        running.clear();
                    }
                    executor.connected();
                    caller.resend(session());
                }
                4 => caller
                    .poll_transmit()
                    .iter()
                    .for_each(|frame| executor.receive(frame, &session(), now)),
                5 => std::iter::from_fn(|| executor.poll_transmit())
                    .for_each(|frame| _ = caller.receive(&frame).unwrap()),
                6 => running.extend(
                    executor
                        .poll_order()
                        .and_then(|order| if let Order::Run(it) = order { Some(it) } else { None }),
                ),
                7 if let Some(command) = running.pop() => {
                    let is_applied = random.bool();
                    *effects.entry(command.idempotency_key).or_default() += u32::from(is_applied);
                    executor.finish(
                        &command.command_id,
                        if is_applied { Ok(()) } else { Err("no".into()) },
                    );
                }
                _ => {}
            }
        }
        for (key, call) in &calls {
            let is_applied = calls
                .iter()
                .any(|(other, call)| other == key && status(call) == Some(CommandStatus::Applied));
            assert!(status(call).is_some(), "{seed}");
            assert_eq!(effects.get(key).copied().unwrap_or(0), u32::from(is_applied), "{seed}");
        }
    }
}

#[test]
fn a_key_stays_applied_when_a_later_command_with_it_fails() {
    let ((mut caller, mut executor), now) = (ends(), Instant::now());
    for (command, outcome) in [("first", Ok(())), ("second", Err("no".into()))] {
        caller.submit(submit(command, "key", Dedupe::SameCommandId, false)).unwrap();
        exchange(&mut caller, &mut executor, now);
        executor.poll_order().unwrap();
        executor.finish(&id(command), outcome);
    }
    let third = caller.submit(submit("third", "key", Dedupe::SameIdempotencyKey, false)).unwrap();
    exchange(&mut caller, &mut executor, now);
    assert_eq!((status(&third), executor.poll_order()), (Some(CommandStatus::Applied), None));
}
