//! Replays a folder of fixtures, and prints a line for each.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use syncline_conformance::{OWN_FIXTURES, Report, Verdict, replay_folder};

/// Replay JSON fixtures through Syncline's public APIs.
#[derive(Parser)]
struct Args {
    /// Where to search for fixtures; the project's own by default
    dir: Option<PathBuf>,
}

fn main() -> ExitCode {
    let folder = Args::parse().dir.unwrap_or_else(|| OWN_FIXTURES.into());
    let reports = match replay_folder(&folder) {
        Ok(reports) => reports,
        Err(error) => {
            eprintln!("error: {error:#}");
            return ExitCode::FAILURE;
        }
    };
    let (mut passed, mut failed) = (0, 0);
    for Report { path, verdict } in reports {
        let (count, word, note) = match verdict {
            Verdict::Passed { skipped_parts } => (
                &mut passed,
                "pass",
                skipped_parts.iter().map(|part| format!("; skipped {part}")).collect(),
            ),
            Verdict::Failed(cause) => (&mut failed, "FAIL", format!(": {cause}")),
        };
        *count += 1;
        println!("{}", format!("{word} {}{note}", path.display()).replace(char::is_control, " "));
    }
    // A file that cannot be run has failed, so none is ever skipped.
    println!("{passed} passed, {failed} failed, 0 skipped");
    if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
