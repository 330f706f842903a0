//! Which paths are left alone, in both directions: those in a `.gitignore`, `.git`, and the replica.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use ignore::gitignore::Gitignore;

use super::disk::is_unfinished;

/// It reads each `.gitignore` once, so make a new one for each pass.
pub struct Ignored {
    root: PathBuf,
    replica: PathBuf,
    rules: HashMap<PathBuf, Gitignore>,
}

impl Ignored {
    pub fn new(root: &Path, replica: &Path) -> Self {
        Self { root: root.to_owned(), replica: replica.to_owned(), rules: HashMap::new() }
    }

    /// Whether a file is, or lies in a folder that is.
    pub fn covers(&mut self, file: &Path) -> bool {
        let depth = file.components().count().saturating_sub(self.root.components().count());
        let paths: Vec<&Path> = file.ancestors().take(depth).collect();
        paths.into_iter().rev().any(|path| self.names(path, path != file))
    }

    /// The nearest `.gitignore` with a matching line decides.
    fn names(&mut self, path: &Path, is_folder: bool) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.eq_ignore_ascii_case(".git") || is_unfinished(&name) || path == self.replica {
            return true;
        }
        let mut folders =
            path.ancestors().skip(1).take_while(|folder| folder.starts_with(&self.root));
        let verdict = folders.find_map(|folder| {
            // As in git, a line that is no pattern is passed over.
            let rules = self
                .rules
                .entry(folder.to_owned())
                .or_insert_with(|| Gitignore::new(folder.join(".gitignore")).0);
            Some(rules.matched(path, is_folder))
                .filter(|found| !found.is_none())
                .map(|found| found.is_ignore())
        });
        verdict.unwrap_or(false)
    }

    /// The files under a folder that are not ignored, and the folders that cannot be read. It removes
    /// what an interrupted write has left.
    pub fn walk(&mut self, folder: PathBuf) -> Vec<Result<PathBuf, (PathBuf, std::io::Error)>> {
        let (mut found, mut folders) = (Vec::new(), vec![folder]);
        while let Some(folder) = folders.pop() {
            let listed = fs::read_dir(&folder).and_then(|entries| {
                entries
                    .map(|entry| entry.and_then(|entry| Ok((entry.path(), entry.file_type()?))))
                    .collect()
            });
            let entries: Vec<_> =
                listed.map_err(|error| found.push(Err((folder, error)))).unwrap_or_default();
            for (path, kind) in entries {
                let name = path.file_name().unwrap_or_default().to_string_lossy();
                if kind.is_file() && is_unfinished(&name) {
                    _ = fs::remove_file(&path);
                } else if kind.is_dir() && !self.names(&path, true) {
                    folders.push(path);
                } else if kind.is_file() && !self.names(&path, false) {
                    found.push(Ok(path));
                }
            }
        }
        found
    }
}
