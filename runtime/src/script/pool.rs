//! Running a rule on whichever copy of its module is free.

use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::Deserialize;
use syncline_replica::Denial;

use super::engine::{Crash, Engine, Host, Task};
use super::{Script, ScriptError};

/// How many copies are kept while nothing runs.
const IDLE_ENGINES: usize = 8;

pub(super) struct Pool {
    pub(super) script: Script,
    idle: Mutex<Vec<Engine>>,
}

/// What the prelude makes of what a rule has thrown.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Thrown {
    Reject(String),
    Conflict(String),
    /// With a time in milliseconds since 1970.
    Later(String, u64),
    /// With a stack trace.
    Fault(String, String),
}

impl Pool {
    pub(super) fn new(script: Script) -> Result<Self, ScriptError> {
        Ok(Self { idle: Mutex::new(vec![Engine::start(&script)?]), script })
    }

    /// Gives what the rule has returned, as JSON.
    pub(super) fn run(&self, task: Task<'_>, host: Host<'_>) -> Result<String, Denial> {
        let idle = self.idle.lock().pop();
        let engine = idle
            .map_or_else(|| Engine::start(&self.script), Ok)
            .map_err(|error| Denial::fault(error.to_string()))?;
        let answer =
            engine.run(&self.script, task, host).map_err(|crash| self.fault(task, crash))?;
        let answer = match answer.strip_prefix('!').map(serde_json::from_str) {
            None => Ok(answer),
            Some(Ok(Thrown::Reject(reason))) => Err(Denial::reject(reason)),
            Some(Ok(Thrown::Conflict(reason))) => Err(Denial::conflict(reason)),
            Some(Ok(Thrown::Later(reason, until))) => {
                Err(Denial::defer(SystemTime::UNIX_EPOCH + Duration::from_millis(until), reason))
            }
            // It may have been cut off anywhere, as by the cap on memory, so this copy is not used again.
            Some(Ok(Thrown::Fault(cause, trace))) => {
                return Err(self.fault(task, Crash { line: self.script.line_in(&trace), cause }));
            }
            Some(Err(error)) => {
                return Err(self.fault(task, Crash { line: None, cause: error.to_string() }));
            }
        };
        let mut idle = self.idle.lock();
        if idle.len() < IDLE_ENGINES && !engine.has_leftovers() {
            idle.push(engine);
        }
        answer
    }

    fn fault(
        &self,
        Task { kind, name, room, .. }: Task<'_>,
        Crash { line, cause }: Crash,
    ) -> Denial {
        let rule = if name.is_empty() { kind.into() } else { format!("the {kind} {name}") };
        let detail = format!("{rule} has failed: {}", self.script.error(line, cause));
        tracing::warn!(room, "{detail:.2000}");
        Denial::fault(detail)
    }
}
