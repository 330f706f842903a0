//! The index's version, and taking over the first release's.
//!
//! Version 1 is all in `index.json`, with its texts in `texts/`. Since then that file holds only the
//! version, so that each release refuses a later one's index by name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use serde::Deserialize;
use syncline_replica::{Lineage, Ticket};
use syncline_wire::Key;
use syncline_wire::native::Blob;

use super::{Entry, Head, Index, Sent, VERSION, unreadable};
use crate::folder::FolderError;
use crate::folder::os::{if_present, write_whole};
use crate::folder::version::Version;

#[derive(Deserialize)]
struct Versioned {
    version: u64,
}

#[derive(Deserialize)]
struct OldIndex {
    identity: Option<(u64, Option<Duration>)>,
    entries: BTreeMap<Key, OldEntry>,
    /// The drafts and archives that had been dealt with.
    seen: BTreeSet<Ticket>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OldEntry {
    /// It moved when a save was made, so while there are `tickets` the room may never have it.
    base: Option<OldContent>,
    incoming: Option<OldContent>,
    outgoing: Option<OldContent>,
    tickets: Vec<Ticket>,
}

#[derive(Clone, Copy, Deserialize)]
struct OldContent {
    blob: Blob,
}

/// `setbacks` gives the ids of the room's drafts and archives.
pub(in crate::folder) fn open(
    folder: &Path,
    setbacks: impl FnOnce() -> BTreeSet<Ticket>,
) -> Result<Index, FolderError> {
    let path = folder.join("index.json");
    let failed = |cause: io::Error| FolderError::at(&path, cause);
    let damaged = |cause: serde_json::Error| unreadable(&path, cause.into());
    let json = if_present(fs::read(&path)).map_err(failed)?;
    let versioned = json.as_deref().map(serde_json::from_slice::<Versioned>).transpose();
    let version = versioned.map_err(damaged)?.map(|json| json.version);
    if let Some(version) = version.filter(|version| *version > VERSION) {
        return Err(FolderError::Newer { path, version });
    }
    let mut index = Index::create(folder)?;
    if version != Some(VERSION) {
        // Whoever removes `index.json` wants the folder to join anew.
        index.update_all(|_, entry| *entry = Entry::default());
        index.head = Head::default();
        if let Some(json) = json {
            let old = serde_json::from_slice(&json).map_err(damaged)?;
            import(&mut index, old, &folder.join("texts"), &setbacks())?;
        }
        index.commit()?;
        write_whole(&path, format!(r#"{{"version":{VERSION}}}"#).as_bytes()).map_err(failed)?;
    }
    if_present(fs::remove_dir_all(folder.join("texts"))).map_err(failed)?;
    Ok(index)
}

fn import(
    index: &mut Index,
    old: OldIndex,
    texts: &Path,
    setbacks: &BTreeSet<Ticket>,
) -> Result<(), FolderError> {
    // The first release's rooms all have the default lineage.
    index.head.lineage = setbacks.is_subset(&old.seen).then(Lineage::default);
    index.head.identity = old.identity;
    let version =
        |old: Option<OldContent>| Some(Version { content: old?.blob, is_executable: false });
    for (key, old) in old.entries {
        let (base, sent) = match old.tickets.last() {
            Some(last) => (
                None,
                Some(Sent { version: version(old.base), revision: None, ticket: Some(*last) }),
            ),
            None => {
                let sent = version(old.outgoing).map(|sent| Sent {
                    version: Some(sent),
                    revision: None,
                    ticket: None,
                });
                (version(old.base), sent)
            }
        };
        let entry = Entry { base, sent, incoming: version(old.incoming), ..Entry::default() };
        index.update(&key, |new| *new = entry);
        for content in entry.contents().into_iter().flatten() {
            index.keep_text(
                &key,
                content,
                fs::read_to_string(texts.join(content.to_string())).ok(),
            );
        }
        if index.changed.len() >= 100 {
            index.commit()?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::folder::location::Location;
    use crate::folder::version::content_of;
    use crate::folder::withheld::Withheld;

    #[test]
    fn the_sample_of_version_1_opens_and_a_later_version_is_refused() {
        let replica = tempfile::tempdir().unwrap();
        let location =
            Location::new("/tmp/sample".as_ref(), &"files".parse().unwrap(), replica.path());
        let (folder, line) = (location.unwrap().state, content_of(b"line\n"));
        assert!(!cfg!(target_os = "linux") || folder.ends_with("b253336d25fb0972e3c3e020c8b97521"));
        fs::create_dir_all(folder.join("texts")).unwrap();
        fs::write(folder.join("texts").join(line.to_string()), "line\n").unwrap();
        let sample = include_bytes!("../../../tests/samples/v1/folder/index.json");
        fs::write(folder.join("index.json"), sample).unwrap();
        for _ in 0..2 {
            let (index, key) = (open(&folder, BTreeSet::new).unwrap(), "a.txt".parse().unwrap());
            assert_eq!((index.scan("").count(), index.get(&key).base.unwrap().content), (2, line));
            assert_eq!(index.text(&key, line).unwrap(), "line\n");
        }
        fs::write(folder.join("index.json"), r#"{"version":3}"#).unwrap();
        assert!(matches!(open(&folder, BTreeSet::new), Err(FolderError::Newer { version: 3, .. })));
    }

    #[test]
    fn the_sample_of_version_2_opens_with_its_withheld_paths() {
        let (folder, line) = (tempfile::tempdir().unwrap(), content_of(b"line\n"));
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v2/folder");
        for name in ["index.json", "index.sqlite", "withheld.json"] {
            fs::copy(sample.join(name), folder.path().join(name)).unwrap();
        }
        let (index, key) = (open(folder.path(), BTreeSet::new).unwrap(), "a.txt".parse().unwrap());
        assert_eq!((index.scan("").count(), index.get(&key).base.unwrap().content), (2, line));
        assert_eq!(index.text(&key, line).unwrap(), "line\n");
        let withheld = Withheld::open(folder.path()).unwrap();
        assert_eq!(withheld.paths(), &BTreeSet::from(["build".parse().unwrap()]));
    }
}
