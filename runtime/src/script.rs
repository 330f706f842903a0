//! Rules in JavaScript, as [`Rules`] that call into QuickJS.

mod engine;
mod exports;
mod pool;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, fs, io};

use syncline_replica::{Rules, RulesError};

use self::pool::Pool;

/// A thread has 2 MiB, and a rule's calls back into the hub need some of that.
const MOST_STACK_BYTES: usize = 1 << 20;

/// One ES module that exports some of `validate`, `mutators`, `rights`, `unique` and `charts`. The manual's page on rules has their forms.
///
/// It has no files, no network and no timers. A rule that throws or passes a cap fails only its own save. Several copies of the
/// module may run at once, and any may be dropped, so it must keep nothing in its variables.
///
/// ```
/// let source = "export function validate(save) {
///     if (save.after('price') < 0) throw new Error('a price cannot be negative');
/// }";
/// let rules = syncline::Script::new("rules.js", source).load()?;
/// # Ok::<(), syncline::ScriptError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Script {
    name: String,
    source: String,
    time: Duration,
    memory_bytes: usize,
    stack_bytes: usize,
}

/// Why a [`Script`] does not load.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ScriptError {
    /// Its file cannot be read.
    #[error("cannot read {}: {cause}", .path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// It does not parse, it throws, or it exports something of the wrong form.
    #[error("{name}{}: {cause}", .line.map(|line| format!(":{line}")).unwrap_or_default())]
    Module {
        /// Its name.
        name: String,
        /// Where, if that is known.
        line: Option<u32>,
        /// What is wrong.
        cause: String,
    },
    /// One of its rules cannot take effect.
    #[error(transparent)]
    Rules(#[from] RulesError),
}

impl Script {
    /// How long each call may take unless told otherwise.
    pub const TIME: Duration = Duration::from_secs(1);
    /// How much memory each copy of the module may take.
    pub const MEMORY_BYTES: usize = 64 << 20;
    /// How much stack.
    pub const STACK_BYTES: usize = 512 << 10;

    /// `name` is what errors call it, which the author of a failed save sees too.
    pub fn new(name: impl Into<String>, source: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            source: source.into(),
            time: Self::TIME,
            memory_bytes: Self::MEMORY_BYTES,
            stack_bytes: Self::STACK_BYTES,
        }
    }

    /// Reads it from a file.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ScriptError> {
        let path = path.as_ref();
        let source = fs::read_to_string(path)
            .map_err(|cause| ScriptError::File { path: path.into(), cause })?;
        Ok(Self::new(
            path.file_name().unwrap_or_default().to_string_lossy(),
            source.trim_start_matches('\u{feff}'),
        ))
    }

    /// Caps the time of each call, and of loading.
    pub fn time(self, time: Duration) -> Self {
        Self { time, ..self }
    }

    /// Caps the memory, at no less than 1 MiB.
    pub fn memory_bytes(self, memory_bytes: usize) -> Self {
        Self { memory_bytes, ..self }
    }

    /// Caps the stack, at 64 KiB to 1 MiB.
    pub fn stack_bytes(self, stack_bytes: usize) -> Self {
        Self { stack_bytes, ..self }
    }

    /// Runs the module, and gives its rules. More can be added to them in Rust.
    pub fn load(self) -> Result<Rules, ScriptError> {
        if self.memory_bytes < 1 << 20 || !(64 << 10..=MOST_STACK_BYTES).contains(&self.stack_bytes)
        {
            return Err(self.error(
                None,
                "it needs at least 1 MiB of memory, and takes 64 KiB to 1 MiB of stack",
            ));
        }
        let rules = exports::rules(&Arc::new(Pool::new(self)?))?;
        rules.check()?;
        Ok(rules)
    }

    fn error(&self, line: Option<u32>, cause: impl fmt::Display) -> ScriptError {
        ScriptError::Module { name: self.name.clone(), line, cause: cause.to_string() }
    }

    /// The first line of this module in a stack trace.
    fn line_in(&self, trace: &str) -> Option<u32> {
        let place = format!("{}:", self.name);
        trace
            .split(&place)
            .skip(1)
            .find_map(|rest| rest.split([':', ')', '\n']).next()?.parse().ok())
    }
}

impl fmt::Debug for Script {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Script").field("name", &self.name).finish_non_exhaustive()
    }
}
