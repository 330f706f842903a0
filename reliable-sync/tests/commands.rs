//! Calls, receipts and the command plane.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use syncline_reliable_sync::{
    CallError, Caller, CommandPlane, Folded, ProjectionError, ProjectionLimits,
};
use syncline_wire::plain::{
    CausalReceipts, CommandCancel, CommandEvent, CommandEventKind, CommandEvents, CommandPolicy,
    CommandStatus, CommandSubmit, Dedupe, Frame, Id, Payload, Receipt, ReceiptOutcome,
};
use syncline_wire::{Codec, Session, feature};

fn id(text: &str) -> Id {
    text.parse().unwrap()
}

fn session() -> Session {
    Session::preconfigured(Codec::Json, 1 << 20).with_feature(feature::COMMANDS)
}

fn caller() -> Caller {
    Caller::new(session(), ProjectionLimits::default())
}

fn command(name: &str, dedupe: Dedupe) -> CommandSubmit {
    CommandSubmit {
        command_id: id(name),
        causation_id: id(name),
        source: "app".into(),
        target: "printer".into(),
        namespace: "office".into(),
        name: "print".into(),
        authority_generation: 3,
        idempotency_key: id("page-1"),
        deadline_ms: 1000,
        policy: CommandPolicy { dedupe, supersede: false, cancel_on_preempt: false },
        payload_type: "page".into(),
        payload_hash: "none".into(),
        payload: Payload::Inline(Default::default()),
        required_features: Vec::new(),
    }
}

fn receipts(list: &[(&str, ReceiptOutcome, Option<&str>)]) -> Frame {
    let receipt = |(command, outcome, reason): &(&str, ReceiptOutcome, Option<&str>)| Receipt {
        receipt_id: id(&format!("{command}-{outcome:?}")),
        causation_id: id(command),
        observer: "printer".into(),
        generation: 3,
        outcome: *outcome,
        reason: reason.map(Into::into),
        payload_hash: None,
    };
    Frame::CausalReceipts(CausalReceipts { receipts: list.iter().map(receipt).collect() })
}

fn event(command: &str, kind: CommandEventKind) -> Frame {
    let event = CommandEvent {
        event_id: id(&format!("{kind:?}")),
        command_id: id(command),
        kind,
        generation: 3,
        detail: None,
    };
    Frame::CommandEvents(CommandEvents { events: vec![event] })
}

fn sent(caller: &mut Caller) -> Vec<String> {
    let name = |frame| match frame {
        Frame::CommandSubmit(submit) => format!("submit {}", submit.command_id),
        Frame::CommandCancel(cancel) => format!("cancel {}", cancel.command_id),
        other => panic!("{other:?}"),
    };
    std::iter::from_fn(|| caller.poll_transmit()).map(name).collect()
}

#[test]
fn a_call_is_woken_by_a_terminal_receipt_and_by_nothing_before_it() {
    struct Flag(AtomicBool);
    impl Wake for Flag {
        fn wake(self: Arc<Self>) {
            self.0.store(true, Ordering::SeqCst);
        }
    }
    let flag = Arc::new(Flag(AtomicBool::new(false)));
    let waker = Waker::from(Arc::clone(&flag));
    let mut context = Context::from_waker(&waker);

    let mut caller = caller();
    let mut call = pin!(caller.submit(command("a", Dedupe::None)).unwrap());
    assert!(call.as_mut().poll(&mut context).is_pending());
    for frame in [
        event("a", CommandEventKind::Started),
        event("a", CommandEventKind::TimedOut),
        receipts(&[("a", ReceiptOutcome::Accepted, None)]),
    ] {
        assert_eq!(caller.receive(&frame), Ok(Folded::Recorded));
        assert_eq!(caller.receive(&frame), Ok(Folded::Duplicate));
    }
    assert_eq!(caller.plane().get("a").unwrap().unwrap().status, CommandStatus::Running);
    assert!(!flag.0.load(Ordering::SeqCst));

    caller.receive(&receipts(&[("a", ReceiptOutcome::Applied, None)])).unwrap();
    assert!(flag.0.load(Ordering::SeqCst));
    assert!(matches!(call.poll(&mut context), Poll::Ready(Ok(state)) if state.terminal));
}

#[test]
fn a_cancelled_call_ends_with_its_receipt_and_only_safe_commands_are_resent() {
    let mut caller = caller();
    let call = caller.submit(command("z-safe", Dedupe::SameCommandId)).unwrap();
    caller.submit(command("once", Dedupe::None)).unwrap();
    let cancel = CommandCancel {
        command_id: id("z-safe"),
        causation_id: id("c"),
        source: "app".into(),
        authority_generation: 3,
        reason: None,
    };
    assert_eq!(
        caller.cancel(CommandCancel { authority_generation: 2, ..cancel.clone() }),
        Ok(Folded::Stale)
    );
    assert_eq!(caller.cancel(cancel), Ok(Folded::Recorded));
    assert_eq!(sent(&mut caller), ["submit z-safe", "submit once", "cancel z-safe"]);
    caller.submit(command("unsent", Dedupe::None)).unwrap();
    caller.resend(session());
    assert_eq!(sent(&mut caller), ["submit z-safe", "cancel z-safe", "submit unsent"]);

    assert_eq!(call.result(), None);
    caller.receive(&receipts(&[("z-safe", ReceiptOutcome::Rejected, Some("cancelled"))])).unwrap();
    assert!(
        matches!(call.result(), Some(Err(CallError::NotApplied(state))) if state.status == CommandStatus::Cancelled)
    );
}

#[test]
fn receipts_that_disagree_fail_their_call_and_no_other() {
    let mut caller = caller();
    let [torn, sound] =
        ["torn", "sound"].map(|name| caller.submit(command(name, Dedupe::None)).unwrap());
    let conflict = ProjectionError::Conflict(id("torn"));
    let batch = [
        ("torn", ReceiptOutcome::Applied, None),
        ("torn", ReceiptOutcome::Rejected, None),
        ("sound", ReceiptOutcome::Applied, None),
    ];
    assert_eq!(caller.receive(&receipts(&batch)), Err(conflict.clone()));
    assert_eq!(torn.result(), Some(Err(conflict.into())));
    assert!(sound.result().unwrap().is_ok());
}

#[test]
fn a_projection_ends_a_call_whose_receipt_was_lost_and_never_reopens_one() {
    let (mut caller, mut target) = (caller(), CommandPlane::default());
    let call = caller.submit(command("a", Dedupe::SameIdempotencyKey)).unwrap();
    target.fold(&caller.poll_transmit().unwrap()).unwrap();
    assert_eq!(
        target.overlapping(&command("b", Dedupe::SameIdempotencyKey)).unwrap().command_id,
        id("a")
    );
    let before = Frame::CommandProjection(target.projection());
    target.fold(&receipts(&[("a", ReceiptOutcome::Applied, None)])).unwrap();

    caller.receive(&Frame::CommandProjection(target.projection())).unwrap();
    assert!(call.result().unwrap().is_ok());
    assert_eq!(caller.receive(&before), Ok(Folded::TooLate));
    assert_eq!(caller.plane().projection(), target.projection());
    assert!(caller.receive(&receipts(&[("a", ReceiptOutcome::Rejected, None)])).is_err());
}

#[test]
fn a_command_that_cannot_be_carried_or_tracked_is_refused_unsent() {
    let mut bare =
        Caller::new(Session::preconfigured(Codec::Json, 1 << 20), ProjectionLimits::default());
    assert_eq!(
        bare.submit(command("a", Dedupe::None)).unwrap_err(),
        CallError::MissingFeature(feature::COMMANDS.into())
    );

    let mut limits = ProjectionLimits::default();
    limits.requests = 1;
    let mut caller = Caller::new(session(), limits);
    let demanding =
        CommandSubmit { required_features: vec!["duplex".into()], ..command("a", Dedupe::None) };
    assert_eq!(caller.submit(demanding).unwrap_err(), CallError::MissingFeature("duplex".into()));
    let call = caller.submit(command("a", Dedupe::None)).unwrap();
    assert_eq!(
        caller.submit(command("a", Dedupe::None)).unwrap_err(),
        CallError::ReusedId(id("a"))
    );
    assert_eq!(
        caller.submit(command("b", Dedupe::None)).unwrap_err(),
        ProjectionError::Full.into()
    );
    assert_eq!(sent(&mut caller), ["submit a"]);
    caller.forget("a");
    assert_eq!(call.result(), Some(Err(CallError::Abandoned)));
    assert!(caller.submit(command("b", Dedupe::None)).is_ok());
}

#[test]
fn a_projection_can_neither_end_a_call_without_a_receipt_nor_overturn_one() {
    let mut caller = caller();
    let call = caller.submit(command("a", Dedupe::None)).unwrap();
    let mut image = caller.plane().projection();
    image.commands[0].status = CommandStatus::Applied;
    assert_eq!(
        caller.receive(&Frame::CommandProjection(image)),
        Err(ProjectionError::Inconsistent(id("a")))
    );
    assert_eq!(call.result(), None);

    caller.receive(&receipts(&[("a", ReceiptOutcome::Applied, None)])).unwrap();
    let mut image = caller.plane().projection();
    (image.commands[0].generation, image.commands[0].status) = (4, CommandStatus::Rejected);
    assert_eq!(
        caller.receive(&Frame::CommandProjection(image)),
        Err(ProjectionError::Conflict(id("a")))
    );
    assert_eq!(caller.plane().projection().commands, []);
}
