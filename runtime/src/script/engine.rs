//! One copy of a module, in a QuickJS runtime of its own.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, Function, Module, Runtime};
use scoped_tls_hkt::scoped_thread_local;

use super::{Script, ScriptError};
use crate::store::paged::WAITED;

/// `web/src/rules/hub.ts`, bundled by `npm run prelude`. So a mutator has the very transaction of the npm package.
const PRELUDE: &str = include_str!("prelude.js");

/// The global that the prelude leaves, through which every rule is called.
const ENTRY: &str = "__syncline";

/// Answers a rule's questions about its room: a method and its argument.
pub(super) type Host<'a> = &'a dyn Fn(&str, &str) -> String;

// A rule runs on the thread that calls it.
scoped_thread_local!(static HOST: for<'a> &'a dyn Fn(&str, &str) -> String);
thread_local!(static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) });

pub(super) struct Engine(Context);

/// The arguments of the prelude's `run`.
#[derive(Clone, Copy, Default)]
pub(super) struct Task<'a> {
    pub(super) kind: &'a str,
    pub(super) name: &'a str,
    pub(super) input: &'a str,
    pub(super) room: &'a str,
    pub(super) subject: &'a str,
    pub(super) claims: &'a str,
    /// In milliseconds since 1970.
    pub(super) now: f64,
}

/// Why JavaScript has not returned.
pub(super) struct Crash {
    pub(super) line: Option<u32>,
    pub(super) cause: String,
}

/// A clock that stands still while cells are read from the store.
fn now() -> Instant {
    Instant::now() - WAITED.get()
}

fn is_overdue() -> bool {
    DEADLINE.get().is_some_and(|deadline| now() >= deadline)
}

fn too_long(time: Duration) -> String {
    format!("it ran for more than {time:?}")
}

impl Engine {
    pub(super) fn start(script: &Script) -> Result<Self, ScriptError> {
        let runtime = Runtime::new().map_err(|error| script.error(None, error))?;
        runtime.set_memory_limit(script.memory_bytes);
        runtime.set_max_stack_size(script.stack_bytes);
        runtime.set_interrupt_handler(Some(Box::new(is_overdue)));
        let engine = Self(Context::full(&runtime).map_err(|error| script.error(None, error))?);
        // However short a rule's time, a busy machine must be able to start another copy.
        let loaded = engine.within(script, script.time.max(Script::TIME), |ctx| load(ctx, script));
        loaded.map_err(|crash| script.error(crash.line, crash.cause))?;
        Ok(engine)
    }

    pub(super) fn run(
        &self,
        script: &Script,
        task: Task<'_>,
        host: Host<'_>,
    ) -> Result<String, Crash> {
        let Task { kind, name, input, room, subject, claims, now } = task;
        let call = |ctx: &Ctx<'_>| {
            ctx.globals()
                .get::<_, Function>(ENTRY)?
                .call((kind, name, input, room, subject, claims, now))
        };
        let answer: String = HOST.set(host, || self.within(script, script.time, call))?;
        // What it throws then may be only that its room no longer answers.
        match answer.starts_with('!') && is_overdue() {
            true => Err(Crash { line: None, cause: too_long(script.time) }),
            false => Ok(answer),
        }
    }

    /// Whether a rule has left promises behind. They are never run, and would pile up.
    pub(super) fn has_leftovers(&self) -> bool {
        self.0.runtime().is_job_pending()
    }

    fn within<T>(
        &self,
        script: &Script,
        time: Duration,
        run: impl FnOnce(&Ctx<'_>) -> rquickjs::Result<T>,
    ) -> Result<T, Crash> {
        DEADLINE.set(now().checked_add(time));
        self.0.with(|ctx| {
            run(&ctx).catch(&ctx).map_err(|caught| {
                let (cause, trace) = match caught {
                    CaughtError::Exception(error) => (error.message().unwrap_or_default(), error.stack()),
                    CaughtError::Error(rquickjs::Error::WouldBlock) => ("it waits for something that never comes".into(), None),
                    CaughtError::Error(error) => (error.to_string(), None),
                    CaughtError::Value(value) if value.is_null() => ("out of memory".into(), None),
                    CaughtError::Value(value) => (value.get::<rquickjs::Coerced<String>>().map(|it| it.0).unwrap_or_default(), None),
                };
                let cause = match cause {
                    _ if is_overdue() => too_long(time),
                    cause if cause.starts_with("could not load module") => format!("{cause}; bundle the rules into one file, which may import only \"syncline/rules\""),
                    cause if matches!(&*cause, "module is not defined" | "exports is not defined") => format!("{cause}; write the rules as an ES module, with `export`"),
                    cause => cause,
                };
                Crash { line: trace.and_then(|trace| script.line_in(&trace)), cause }
            })
        })
    }
}

fn load<'js>(ctx: &Ctx<'js>, script: &Script) -> rquickjs::Result<()> {
    let ask = |method: String, argument: String| match HOST.is_set() && !is_overdue() {
        true => HOST.with(|host| host(&method, &argument)),
        // The clock is looked at only now and then, and each of these calls may take long.
        false => "!transaction the rule's time is over".into(),
    };
    let log = |is_warning: bool, message: String| match is_warning {
        true => tracing::warn!("a rule says: {message:.2000}"),
        false => tracing::info!("a rule says: {message:.2000}"),
    };
    let (prelude, evaluated) = Module::declare(ctx.clone(), "syncline/rules", PRELUDE)?.eval()?;
    evaluated.finish::<()>()?;
    let adopt: Function = prelude.get::<_, Function>("start")?.call((
        ENTRY,
        Function::new(ctx.clone(), ask)?,
        Function::new(ctx.clone(), log)?,
    ))?;
    let (module, evaluated) =
        Module::declare(ctx.clone(), &*script.name, &*script.source)?.eval()?;
    evaluated.finish::<()>()?;
    _ = ctx.drain_jobs();
    adopt.call((module.namespace()?,))
}
