//! Which paths are left alone, in both directions: those in a `.gitignore`, `.git`, the replica, and all outside the part of the room that is held.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::time::Duration;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use syncline_wire::native::Prefixes;

use super::disk::{Disk, Node};
use super::names;
use super::withheld::Withheld;

/// How long a list that has gone still counts. Whoever removes a tree may remove its list first.
const GRACE: Duration = Duration::from_secs(10);

pub(super) struct Ignored {
    /// The replica's path, if it is in the folder.
    pub(super) replica: Option<String>,
    /// Paths that stay ignored whatever the lists say.
    pub(super) withheld: Withheld,
    /// The paths whose cells the replica holds.
    pub(super) held: Prefixes,
    /// Each folder's list, since the last [`reread`](Self::reread).
    lists: HashMap<String, Option<List>>,
    earlier: HashMap<String, List>,
    /// The files that lists link to, and the folders of those lists.
    links: HashMap<String, BTreeSet<String>>,
}

struct List {
    rules: Gitignore,
    gone_at: Option<Duration>,
}

impl Ignored {
    pub(super) fn new(replica: Option<String>, withheld: Withheld) -> Self {
        Self {
            replica,
            withheld,
            held: Prefixes::ALL,
            lists: HashMap::new(),
            earlier: HashMap::new(),
            links: HashMap::new(),
        }
    }

    /// Has the lists read again on need.
    pub(super) fn reread(&mut self) {
        self.earlier.extend(self.lists.drain().filter_map(|(folder, list)| Some((folder, list?))));
    }

    /// The same for one list, which no longer counts if it is gone.
    pub(super) fn forget(&mut self, folder: &str) {
        self.lists.remove(folder);
        self.earlier.remove(folder);
    }

    /// The folders whose list a file is, or is linked to by.
    pub(super) fn ruled_by(&self, file: &str) -> Vec<String> {
        let own = names::is_ignore_list(file).then(|| names::split(file).0.to_owned());
        self.links.get(file).into_iter().flatten().cloned().chain(own).collect()
    }

    /// Whether a path is ignored, or lies in a folder that is.
    pub(super) fn covers(
        &mut self,
        disk: &impl Disk,
        path: &str,
        is_folder: bool,
    ) -> io::Result<bool> {
        for step in names::steps(path) {
            if self.names(disk, step, is_folder || step != path)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether the replica holds no cell for a path, or for anything beneath it.
    pub(super) fn is_unheld(&self, path: &str, is_folder: bool) -> bool {
        let leads_there =
            |prefix: &str| prefix.strip_prefix(path).is_some_and(|rest| rest.starts_with('/'));
        !(self.held.covers(path) || is_folder && self.held.iter().any(leads_there))
    }

    /// For a path whose folder is not ignored. The nearest list with a matching line decides.
    pub(super) fn names(
        &mut self,
        disk: &impl Disk,
        path: &str,
        is_folder: bool,
    ) -> io::Result<bool> {
        let (mut folder, name) = names::split(path);
        if names::is_git(name)
            || names::is_unfinished(name)
            || self.is_unheld(path, is_folder)
            || self.replica.as_deref() == Some(path)
            || self.withheld.paths().contains(path)
        {
            return Ok(true);
        }
        loop {
            if !self.lists.contains_key(folder) {
                let list = self.read(disk, folder)?.map(|rules| List { rules, gone_at: None });
                let lingering = self.earlier.remove(folder).and_then(|mut list| {
                    let gone_at = *list.gone_at.get_or_insert(disk.now());
                    (disk.now() < gone_at + GRACE).then_some(list)
                });
                self.lists.insert(folder.into(), list.or(lingering));
            }
            let within = path[folder.len()..].trim_start_matches('/');
            match self.lists[folder].as_ref().map(|list| list.rules.matched(within, is_folder)) {
                Some(found) if !found.is_none() => return Ok(found.is_ignore()),
                _ if folder.is_empty() => return Ok(false),
                _ => folder = names::split(folder).0,
            }
        }
    }

    /// A list that cannot be read is an error, and never an empty list.
    fn read(&mut self, disk: &impl Disk, folder: &str) -> io::Result<Option<Gitignore>> {
        let path = names::join(folder, ".gitignore");
        let named = |cause: &dyn std::fmt::Display| io::Error::other(format!("{path}: {cause}"));
        let stamp = match disk.probe(&path)? {
            Some(Node::File(stamp)) => stamp,
            Some(Node::Special) => {
                let (Node::File(stamp), target) =
                    disk.resolve(&path).map_err(|error| named(&error))?
                else {
                    return Ok(None);
                };
                if let Some(target) = target {
                    self.links.entry(target).or_default().insert(folder.into());
                }
                stamp
            }
            _ => return Ok(None),
        };
        let (_, bytes) = disk.read(&path, stamp).map_err(|error| named(&error))?;
        let bytes = bytes.ok_or_else(|| named(&"it is too large"))?;
        parse(&bytes).map(Some).map_err(|error| named(&error))
    }
}

/// Where git would read a list as nonsense, this goes by what its author must have meant.
fn parse(bytes: &[u8]) -> Result<Gitignore, ignore::Error> {
    let wide = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&Vec::from_iter(bytes.as_chunks().0.iter().copied().map(unit)))
    };
    let text = match bytes {
        [0xff, 0xfe, ..] => wide(u16::from_le_bytes),
        [0xfe, 0xff, ..] => wide(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    };
    let text = if text.contains('\n') { text } else { text.replace('\r', "\n") };
    let mut list = GitignoreBuilder::new(".");
    for line in text.trim_start_matches('\u{feff}').lines() {
        // As in git, a line that is no pattern is passed over.
        _ = list.add_line(None, line);
        // Braces are a choice to the first release, and plain characters to git.
        if line.contains(['{', '}']) {
            _ = list.add_line(None, &line.replace('{', "\\{").replace('}', "\\}"));
        }
    }
    list.build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_counts_in_any_encoding_and_braces_in_both_meanings() {
        let list = "\u{feff}*.env\r\n{{x}}.key\r\n*.{a,b}\r\n";
        let wide = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(list.encode_utf16().flat_map(unit));
        for bytes in [
            list.into(),
            list.replace('\n', "").into(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
        ] {
            let rules = parse(&bytes).unwrap();
            let ignored = ["s.env", "{{x}}.key", "f.b", "plain"]
                .map(|name| rules.matched(name, false).is_ignore());
            assert_eq!(ignored, [true, true, true, false], "{bytes:?}");
        }
    }
}
