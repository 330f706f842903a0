//! Recorded keystrokes, in the format of <https://github.com/josephg/editing-traces>.

use std::fs;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use serde::Deserialize;
use serde::de::IgnoredAny;

/// One splice. Positions and counts are in Unicode scalars.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Patch {
    /// Where it starts.
    pub pos: usize,
    /// How many characters it deletes.
    pub delete: usize,
    /// What it inserts in their place.
    pub insert: String,
}

/// One author's edits, from an empty text to `end`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    /// All patches, each in range. One flat list keeps the cost of walking it out of the timings.
    patches: Vec<Patch>,
    /// The patches of each transaction.
    transactions: Vec<Range<usize>>,
    /// The text after the last transaction.
    pub end: String,
}

impl Trace {
    /// Every patch, in order.
    pub fn patches(&self) -> &[Patch] {
        &self.patches
    }

    /// The patches, grouped by transaction.
    pub fn transactions(&self) -> impl Iterator<Item = &[Patch]> {
        self.transactions.iter().map(|range| &self.patches[range.clone()])
    }

    /// The same edits with `_` for each non-ASCII character, so that a position means the same to
    /// a library that counts bytes.
    pub fn into_ascii(mut self) -> Self {
        let inserts = self.patches.iter_mut().map(|patch| &mut patch.insert);
        for text in inserts.chain([&mut self.end]).filter(|text| !text.is_ascii()) {
            *text = text.replace(|char: char| !char.is_ascii(), "_");
        }
        self
    }

    /// Some peers panic on a position out of range, so a bad file is refused beforehand.
    fn check_ranges(&self) -> Result<()> {
        let mut len = 0;
        for patch in &self.patches {
            ensure!(
                patch.pos <= len && patch.delete <= len - patch.pos,
                "{patch:?} is out of range"
            );
            len = len - patch.delete + patch.insert.chars().count();
        }
        Ok(())
    }
}

/// Several authors' edits, each made on the text as some earlier ones had left it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// In an order in which each comes after its parents.
    pub commits: Vec<Commit>,
}

/// One transaction of a [`History`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    /// Counts from 0.
    pub author: usize,
    /// The commits that its author had, with all that those had.
    pub parents: Vec<usize>,
    /// Its edits.
    pub patches: Vec<Patch>,
}

/// A `.json` or `.json.gz` file that has not been read yet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TraceFile {
    /// The file's name without its extensions.
    pub name: String,
    path: PathBuf,
}

impl TraceFile {
    /// Every trace in `folder` and below, by name.
    pub fn find(folder: &Path) -> Result<Vec<Self>> {
        let mut found = Vec::new();
        let entries =
            fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
        for entry in entries {
            let path = entry?.path();
            if path.is_dir() {
                found.extend(Self::find(&path)?);
            } else {
                found.extend(Self::at(path));
            }
        }
        found.sort();
        Ok(found)
    }

    fn at(path: PathBuf) -> Option<Self> {
        let file = path.file_name()?.to_str()?;
        let name = file.strip_suffix(".gz").unwrap_or(file).strip_suffix(".json")?.to_owned();
        Some(Self { name, path })
    }

    /// Reads the trace, unless it is a concurrent one.
    pub fn read_sequential(&self) -> Result<Option<Trace>> {
        self.parse()
            .and_then(RawTrace::into_sequential)
            .with_context(|| format!("cannot read the trace {}", self.path.display()))
    }

    /// Reads the trace if it is a concurrent one, in ASCII.
    pub fn read_concurrent(&self) -> Result<Option<History>> {
        let raw = self
            .parse()
            .with_context(|| format!("cannot read the trace {}", self.path.display()))?;
        let commit = |RawTransaction { agent, parents, patches }| {
            let patch = |RawPatch(pos, delete, insert, _)| Patch {
                pos,
                delete,
                insert: insert.replace(|char: char| !char.is_ascii(), "_"),
            };
            Some(Commit {
                author: agent,
                parents: parents?,
                patches: Vec::into_iter(patches).map(patch).collect(),
            })
        };
        Ok(raw
            .txns
            .into_iter()
            .map(commit)
            .collect::<Option<_>>()
            .map(|commits| History { commits }))
    }

    fn parse(&self) -> Result<RawTrace> {
        let mut json = fs::read(&self.path)?;
        if self.path.extension().is_some_and(|extension| extension == "gz") {
            let packed = std::mem::take(&mut json);
            GzDecoder::new(packed.as_slice()).read_to_end(&mut json)?;
        }
        Ok(serde_json::from_slice(&json)?)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawTrace {
    #[serde(default)]
    start_content: String,
    end_content: String,
    txns: Vec<RawTransaction>,
}

#[derive(Deserialize)]
struct RawTransaction {
    #[serde(default)]
    agent: usize,
    parents: Option<Vec<usize>>,
    patches: Vec<RawPatch>,
}

/// Some traces end each patch with a timestamp.
#[derive(Deserialize)]
struct RawPatch(usize, usize, String, #[serde(default)] IgnoredAny);

impl RawTrace {
    fn into_sequential(self) -> Result<Option<Trace>> {
        if self.txns.iter().any(|transaction| transaction.parents.is_some()) {
            return Ok(None);
        }
        let start = Some(self.start_content).filter(|start| !start.is_empty());
        let start = start.map(|start| vec![RawPatch(0, 0, start, IgnoredAny)]);
        let mut trace =
            Trace { patches: Vec::new(), transactions: Vec::new(), end: self.end_content };
        for patches in start.into_iter().chain(self.txns.into_iter().map(|raw| raw.patches)) {
            let first = trace.patches.len();
            let patch = |RawPatch(pos, delete, insert, _)| Patch { pos, delete, insert };
            trace.patches.extend(patches.into_iter().map(patch));
            trace.transactions.push(first..trace.patches.len());
        }
        trace.check_ranges()?;
        Ok(Some(trace))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Result<Option<Trace>> {
        let folder = tempfile::tempdir()?;
        fs::create_dir(folder.path().join("nested"))?;
        fs::write(folder.path().join("nested/memo.json"), json)?;
        fs::write(folder.path().join("README.md"), "not a trace")?;
        let files = TraceFile::find(folder.path())?;
        assert_eq!(files.iter().map(|file| &file.name).collect::<Vec<_>>(), ["memo"]);
        files[0].read_sequential()
    }

    #[test]
    fn the_start_content_becomes_the_first_transaction() {
        let json = r#"{"startContent":"né","endContent":"n!","txns":[{"patches":[[1,1,"!"]]}]}"#;
        let trace = read(json).unwrap().unwrap().into_ascii();
        let patch = |pos, delete, insert: &str| vec![Patch { pos, delete, insert: insert.into() }];
        assert_eq!(trace.transactions().collect::<Vec<_>>(), [patch(0, 0, "n_"), patch(1, 1, "!")]);
    }

    #[test]
    fn a_concurrent_trace_is_passed_over() {
        let json = r#"{"endContent":"a","txns":[{"parents":[],"patches":[[0,0,"a","noon"]]}]}"#;
        assert_eq!(read(json).unwrap(), None);
    }

    #[test]
    fn a_patch_out_of_range_is_refused() {
        let error = read(r#"{"endContent":"","txns":[{"patches":[[0,1,""]]}]}"#).unwrap_err();
        assert!(format!("{error:#}").contains("out of range"));
    }
}
