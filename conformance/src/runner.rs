//! Finding fixtures, and turning each into a verdict.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use anyhow::ensure;
use serde_json::Value;
use walkdir::WalkDir;

use crate::models::{self, Verdict};

/// A fixture's verdict.
#[derive(Clone, Debug)]
pub struct Report {
    /// The file, relative to the folder.
    pub path: PathBuf,
    /// What became of it.
    pub verdict: Verdict,
}

/// Replays every `.json` file under `folder`, in path order. Finding none is an error.
pub fn replay_folder(folder: &Path) -> anyhow::Result<Vec<Report>> {
    let mut reports = Vec::new();
    for entry in WalkDir::new(folder).follow_links(true).sort_by_file_name() {
        let entry = entry?;
        if entry.file_type().is_file()
            && entry.path().extension().is_some_and(|ending| ending == "json")
        {
            let verdict = match fs::read_to_string(entry.path()) {
                Ok(json) if is_schema(json.trim_start_matches(BOM)) => continue,
                Ok(json) => replay_text(json.trim_start_matches(BOM)),
                Err(error) => Verdict::Failed(error.to_string()),
            };
            let relative = entry.path().strip_prefix(folder).ok().filter(|_| entry.depth() > 0);
            reports.push(Report { path: relative.unwrap_or(entry.path()).to_owned(), verdict });
        }
    }
    ensure!(!reports.is_empty(), "there are no fixtures under {}", folder.display());
    Ok(reports)
}

const BOM: char = '\u{feff}';

/// A specification keeps its schemas beside its fixtures.
fn is_schema(json: &str) -> bool {
    json.parse::<Value>()
        .is_ok_and(|json| json.get("$schema").is_some() && json.get("kind").is_none())
}

/// Replays one fixture. A chart in it has its states in the order of their names.
pub fn replay(fixture: Value) -> Verdict {
    replay_text(&fixture.to_string())
}

fn replay_text(json: &str) -> Verdict {
    match catch_unwind(AssertUnwindSafe(|| models::replay(json))) {
        Ok(Ok(verdict)) => verdict,
        Ok(Err(error)) => Verdict::Failed(format!("{error:#}")),
        Err(_) => Verdict::Failed("the replay panicked".into()),
    }
}
