//! The `syncline` command.

mod absent;
mod admin;
mod admission;
mod apply;
mod args;
mod claims;
mod commands;
mod drafts;
mod folder;
mod frame;
mod help;
mod history;
mod lease;
mod lines;
mod log;
mod query;
mod report;
mod rooms;
mod rules;
mod serve;
mod session;
mod status;
mod tally;
mod terminal;
mod token_file;
mod tokens;
mod watch;
mod write;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;

use self::args::{Cli, Command};
use self::terminal::{complain, print, print_json};

/// How a run that met no error ended. Of several, the last applies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Done = 0,
    HandedBack = 3,
    Unreached = 4,
}

fn main() -> ExitCode {
    match run(help::parse().unwrap_or_else(|error| help::exit(error))) {
        Ok(ending) => ExitCode::from(ending as u8),
        Err(error) => {
            complain(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

#[tokio::main]
async fn run(cli: Cli) -> anyhow::Result<Ending> {
    // With a handler, a write past the limit on file sizes is an error like a full disk's.
    #[cfg(unix)]
    let _handler = tokio::signal::unix::signal(libc::SIGXFSZ.into())?;
    match cli.command {
        Command::Serve(options) => serve::run(options).await,
        Command::Rules(command) => rules::run(command),
        Command::WebhookSecret(store) => admin::webhook_secret(store).await,
        Command::Restore { backup, store, .. } => admin::restore(backup.as_deref(), store).await,
        Command::Migrate { folder, store } => admin::migrate(&folder, &store).await,
        Command::Keygen { file, rotate } => tokens::keygen(&file, rotate),
        Command::Token(options) => tokens::token(options),
        Command::Backup { store, destination } => admin::backup(store, &destination),
        Command::Hold { store, reason, lift } => {
            admin::hold(store, (!lift).then_some(reason)).await
        }
        Command::Trash(args) => match folder::trash(&cli.client.replica, args) {
            Err(error) if is_broken_pipe(&error) => Ok(Ending::Done),
            result => result,
        },
        Command::Frame { from, to } => frame::run(from, to),
        Command::Completions { shell } => match help::completions(shell) {
            Err(error) if is_broken_pipe(&error) => Ok(Ending::Done),
            result => result,
        },
        Command::Client(command) => commands::run(cli.client, command).await,
    }
}

/// Then whoever was reading, such as `head`, has all it wants.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

fn read_file(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Resolves when the user or the system asks the process to stop. Listening starts at the call.
fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    let (mut interrupt, mut terminate) = {
        use tokio::signal::unix::{SignalKind, signal};
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?)
    };
    #[cfg(windows)]
    let (mut interrupt, mut terminate) =
        (tokio::signal::windows::ctrl_c()?, tokio::signal::windows::ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
