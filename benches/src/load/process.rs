//! A server in a process of its own, on loopback.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use syncline::store::Postgres;
use syncline::{Hub, Rules, Script};

/// Makes this program a hub on the store that it names.
const STORE: &str = "SYNCLINE_BENCH_STORE";

/// Gives that hub a validator, which sleeps for each save in the room that this names.
const SLEEPY_ROOM: &str = "SYNCLINE_BENCH_SLEEPY_ROOM";
const SLEEP: Duration = Duration::from_millis(100);

/// Gives it the rules of the JavaScript module that this holds.
const SCRIPT: &str = "SYNCLINE_BENCH_SCRIPT";

/// Has it keep no history.
const NO_HISTORY: &str = "SYNCLINE_BENCH_NO_HISTORY";

/// It is killed when dropped, and stops by itself once its standard input closes.
pub struct Server {
    process: Child,
    /// Its address, which is the first line that it prints.
    pub url: String,
}

/// Call this first in `main`. In the process that [`Server::hub`] starts, it serves and never returns.
pub fn serve_if_asked() -> Result<()> {
    _ = rlimit::increase_nofile_limit(u64::MAX);
    let Ok(store) = std::env::var(STORE) else { return Ok(()) };
    let runtime = tokio::runtime::Runtime::new()?;
    let script = std::env::var(SCRIPT)
        .ok()
        .map(|source| Script::new("rules.js", source).load())
        .transpose()?;
    let hub = runtime.block_on(async {
        let builder = match Postgres::is_url(&store) {
            true => Hub::with_store(Postgres::connect(&store).await?),
            false => Hub::builder(store),
        };
        // All the peers are one principal, so its allowance would be the thing measured.
        let mut limits = syncline::Limits::default();
        limits.saves_per_second = u32::MAX;
        if std::env::var_os(SLEEPY_ROOM).is_some() {
            limits.cache_bytes = usize::MAX;
        }
        let rules = std::env::var(SLEEPY_ROOM).into_iter().fold(
            script.unwrap_or_else(Rules::new),
            |rules, room| {
                rules.validate(move |save| {
                    if save.room().as_str() == room {
                        std::thread::sleep(SLEEP);
                    }
                    Ok(())
                })
            },
        );
        let builder = match std::env::var_os(NO_HISTORY) {
            Some(_) => builder.history(syncline::Retention::None),
            None => builder,
        };
        builder.rules(rules).limits(limits).listen("127.0.0.1:0").start().await
    })?;
    println!("{}", hub.url());
    std::io::stdin().lines().for_each(drop);
    std::process::exit(0)
}

impl Server {
    /// A hub on a folder or a `postgres://` URL.
    pub fn hub(store: impl AsRef<OsStr>) -> Result<Self> {
        Self::start(Command::new(std::env::current_exe()?).env(STORE, store))
    }

    /// The same with a validator for every room, which takes 100 ms in one of them. It loads any room whole.
    pub fn hub_with_hook(store: impl AsRef<OsStr>, sleepy_room: &str) -> Result<Self> {
        Self::start(
            Command::new(std::env::current_exe()?).env(STORE, store).env(SLEEPY_ROOM, sleepy_room),
        )
    }

    /// The same with rules in JavaScript.
    pub fn hub_with_script(store: impl AsRef<OsStr>, source: &str) -> Result<Self> {
        Self::start(Command::new(std::env::current_exe()?).env(STORE, store).env(SCRIPT, source))
    }

    /// The same with no history.
    pub fn hub_without_history(store: impl AsRef<OsStr>) -> Result<Self> {
        Self::start(Command::new(std::env::current_exe()?).env(STORE, store).env(NO_HISTORY, ""))
    }

    /// Any other server.
    pub fn start(command: &mut Command) -> Result<Self> {
        let started = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut server = Self {
            process: started.with_context(|| format!("cannot run {:?}", command.get_program()))?,
            url: String::new(),
        };
        let output = server.process.stdout.take().expect("it is piped");
        server.url =
            BufReader::new(output).lines().next().context("the server did not start")??;
        Ok(server)
    }

    /// Its resident memory in KiB, and the most since the last call. Only Linux tells.
    pub fn memory(&self) -> Result<(u64, u64)> {
        memory_of(self.process.id())
    }
}

/// The same for any process.
pub fn memory_of(id: u32) -> Result<(u64, u64)> {
    let status = std::fs::read_to_string(format!("/proc/{id}/status"))?;
    std::fs::write(format!("/proc/{id}/clear_refs"), "5")?;
    let field = |name| status.split_once(name)?.1.split_whitespace().next()?.parse().ok();
    field("VmRSS:").zip(field("VmHWM:")).context("the process has no memory figures")
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
