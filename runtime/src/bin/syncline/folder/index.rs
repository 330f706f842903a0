//! What each file last had in common with the room. It lives in the replica's folder, as
//! `folders/ID/index.json`, with the texts that it names beside it in `texts/`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use syncline::{Key, RoomName, Ticket};

use super::disk::{Content, Stamp};

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Entry {
    /// What the file held when it was last written to the room, or from it.
    pub base: Option<Content>,
    /// The file's stamp then.
    pub stamp: Option<Stamp>,
    /// What is about to be written to the file, so that after a crash it is not taken for an edit.
    pub incoming: Option<Content>,
    /// The text whose edits are about to be saved, so that after a crash they are not made again.
    pub outgoing: Option<Content>,
    /// The saves of it that may yet come back. Until then the room's cell says nothing sure.
    pub tickets: Vec<Ticket>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    version: u32,
    /// The folder that the entries are about.
    pub identity: Option<(u64, Option<Duration>)>,
    pub entries: BTreeMap<Key, Entry>,
    /// The room's drafts and archives that have been dealt with.
    pub seen: BTreeSet<Ticket>,
    #[serde(skip)]
    folder: PathBuf,
    #[serde(skip)]
    pub is_changed: bool,
    #[serde(skip)]
    has_new_texts: bool,
}

impl Index {
    pub fn load(replica: &Path, room: &RoomName, root: &Path) -> anyhow::Result<Self> {
        let id = Content::of_text(&format!("{room}\n{}", root.display())).blob.to_string();
        let folder = replica.join("folders").join(&id[..32]);
        let path = folder.join("index.json");
        let read = || match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Ok(Self { version: VERSION, ..Self::default() })
            }
            json => {
                let json = json?;
                let version = serde_json::from_slice::<serde_json::Value>(&json)?["version"].take();
                ensure!(
                    version == VERSION,
                    "it has format version {version}, and this release reads {VERSION}"
                );
                Ok(serde_json::from_slice(&json)?)
            }
        };
        Ok(Self { folder, ..read().with_context(|| format!("cannot read {}", path.display()))? })
    }

    pub fn set(&mut self, key: &Key, entry: Entry) {
        let entry = Some(entry).filter(|entry| *entry != Entry::default());
        self.is_changed |= self.entries.get(key) != entry.as_ref();
        match entry {
            Some(entry) => _ = self.entries.insert(key.clone(), entry),
            None => _ = self.entries.remove(key),
        }
    }

    fn text_path(&self, content: Content) -> PathBuf {
        self.folder.join("texts").join(content.blob.to_string())
    }

    /// It is not synced. One that a power cut spoils costs a merge, which becomes a conflict.
    pub fn keep_text(&mut self, content: Content, text: &str) -> io::Result<()> {
        self.has_new_texts = true;
        // Writing it again would empty it first, while the stored index may name it.
        if fs::read(self.text_path(content)).is_ok_and(|kept| kept == text.as_bytes()) {
            return Ok(());
        }
        fs::create_dir_all(self.folder.join("texts"))?;
        fs::write(self.text_path(content), text)
    }

    pub fn text(&self, content: Content) -> Option<String> {
        fs::read_to_string(self.text_path(content))
            .ok()
            .filter(|text| Content::of_text(text) == content)
    }

    /// Writes it if it has changed, and removes the texts that it no longer names.
    pub fn save(&mut self) -> anyhow::Result<()> {
        if !std::mem::take(&mut self.is_changed) {
            return Ok(());
        }
        let write = || {
            fs::create_dir_all(&self.folder)?;
            let unfinished = self.folder.join("index.new");
            let mut file = fs::File::create(&unfinished)?;
            file.write_all(&serde_json::to_vec(self)?).and(file.sync_all())?;
            fs::rename(unfinished, self.folder.join("index.json"))
        };
        write().with_context(|| format!("cannot write to {}", self.folder.display()))?;
        _ = fs::File::open(&self.folder).and_then(|folder| folder.sync_all());
        if std::mem::take(&mut self.has_new_texts) {
            let named = self
                .entries
                .values()
                .flat_map(|entry| [entry.base, entry.incoming, entry.outgoing])
                .flatten();
            let named: HashSet<PathBuf> = named.map(|content| self.text_path(content)).collect();
            let texts = fs::read_dir(self.folder.join("texts"))?.flatten().map(|text| text.path());
            texts.filter(|path| !named.contains(path)).try_for_each(fs::remove_file)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sample_of_version_1_opens() {
        let replica = tempfile::tempdir().unwrap();
        let load = || {
            Index::load(replica.path(), &"files".parse().unwrap(), Path::new("/tmp/sample"))
                .unwrap()
        };
        let folder = replica.path().join("folders/b253336d25fb0972e3c3e020c8b97521");
        fs::create_dir_all(&folder).unwrap();
        fs::write(
            folder.join("index.json"),
            include_bytes!("../../../../tests/samples/v1/folder/index.json"),
        )
        .unwrap();
        let bases = Vec::from_iter(load().entries.into_values().map(|entry| entry.base.unwrap()));
        assert_eq!((bases.len(), bases[0]), (2, Content::of_text("line\n")));
    }
}
