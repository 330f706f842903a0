//! The files of a synced folder. No key leads outside it: each is checked, and no symlink is followed.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};
use syncline::store::blob_of;
use syncline::{Blob, Key};

/// A larger file is a blob whatever it holds, since a save must be able to carry all of a text.
pub const LARGEST_TEXT_BYTES: u64 = 4 << 20;

/// What a file that is being written has around the random part of its name.
const UNFINISHED: (&str, &str) = (".syncline-", ".unfinished");

/// A file's times can stay the same across two writes that are this close.
const TICK: Duration = Duration::from_millis(20);

/// What says, without reading it, that a file has not changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    modified: Option<Duration>,
    inode: u64,
    changed: (i64, i64),
}

/// What a file or a cell holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Content {
    pub blob: Blob,
    pub is_text: bool,
}

pub struct Disk {
    pub root: PathBuf,
}

fn since_1970(time: io::Result<SystemTime>) -> Option<Duration> {
    time.ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        let (inode, changed) = {
            use std::os::unix::fs::MetadataExt;
            (file.ino(), (file.ctime(), file.ctime_nsec()))
        };
        #[cfg(not(unix))]
        let (inode, changed) = Default::default();
        Self { size: file.len(), modified: since_1970(file.modified()), inode, changed }
    }
}

impl Content {
    pub fn of_text(text: &str) -> Self {
        Self { blob: blob_of(text.as_bytes()).expect("memory can be read"), is_text: true }
    }
}

pub fn is_unfinished(name: &str) -> bool {
    name.starts_with(UNFINISHED.0) && name.ends_with(UNFINISHED.1)
}

/// The key of a path within `root`, if it can have one.
pub fn key_of(root: &Path, path: &Path) -> anyhow::Result<Key> {
    let names: Option<Vec<&str>> =
        path.strip_prefix(root)?.iter().map(|name| name.to_str()).collect();
    Ok(names.ok_or_else(|| anyhow::anyhow!("its name is not UTF-8"))?.join("/").parse()?)
}

fn metadata(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}

impl Disk {
    /// Tells this folder from another in its place, such as the mount point beneath it.
    pub fn identity(&self) -> io::Result<(u64, Option<Duration>)> {
        let folder = fs::metadata(&self.root)?;
        Ok((Stamp::of(&folder).inode, since_1970(folder.created())))
    }

    pub fn path(&self, key: &Key) -> anyhow::Result<PathBuf> {
        let mut path = self.root.clone();
        for name in key.as_str().split('/') {
            let is_plain = Path::new(name).components().eq([Component::Normal(name.as_ref())]);
            ensure!(is_plain && !name.contains('\0'), "it is not a path within the folder");
            path.push(name);
            ensure!(
                !metadata(&path)?.is_some_and(|found| found.is_symlink()),
                "symlinks are not followed"
            );
        }
        Ok(path)
    }

    /// `None` if there is no file. A folder in its place is none.
    pub fn stamp(&self, key: &Key) -> anyhow::Result<Option<Stamp>> {
        match metadata(&self.path(key)?)? {
            Some(found) if found.is_file() => Ok(Some(Stamp::of(&found))),
            Some(found) if !found.is_dir() => bail!("it is not a regular file"),
            _ => Ok(None),
        }
    }

    /// Reads a file that has this stamp. Gives `None` if it has changed since.
    pub fn read(
        &self,
        key: &Key,
        stamp: Stamp,
    ) -> anyhow::Result<Option<(Content, Option<String>)>> {
        let age = since_1970(Ok(SystemTime::now()))
            .zip(stamp.modified)
            .and_then(|(now, then)| now.checked_sub(then));
        std::thread::sleep(TICK.saturating_sub(age.unwrap_or(TICK)));
        let (mut file, mut bytes) = (File::open(self.path(key)?)?, Vec::new());
        Read::by_ref(&mut file).take(LARGEST_TEXT_BYTES + 1).read_to_end(&mut bytes)?;
        let blob = blob_of(bytes.as_slice().chain(file))?;
        let text = String::from_utf8(bytes).ok().filter(|_| blob.size <= LARGEST_TEXT_BYTES);
        Ok((self.stamp(key)? == Some(stamp))
            .then(|| (Content { blob, is_text: text.is_some() }, text)))
    }

    /// Replaces a file at once, unless it no longer has the stamp `old`. Returns the new one.
    pub fn write(
        &self,
        key: &Key,
        mut content: impl Read,
        old: Option<Stamp>,
    ) -> anyhow::Result<Option<Stamp>> {
        let path = self.path(key)?;
        let folder = path.parent().unwrap_or(&self.root);
        fs::create_dir_all(folder)?;
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        let mut file = builder.prefix(UNFINISHED.0).suffix(UNFINISHED.1).tempfile_in(folder)?;
        if let Some(existing) = metadata(&path)?.filter(Metadata::is_file) {
            file.as_file().set_permissions(existing.permissions())?;
        }
        io::copy(&mut content, file.as_file_mut())?;
        file.flush().and(file.as_file().sync_all())?;
        if self.stamp(key)? != old {
            return Ok(None);
        }
        let file = file.persist(&path).map_err(|error| error.error)?;
        Ok(Some(Stamp::of(&file.metadata()?)))
    }

    /// Also removes the folders that this leaves empty.
    pub fn remove(&self, key: &Key) -> anyhow::Result<()> {
        let path = self.path(key)?;
        fs::remove_file(&path)?;
        _ = path
            .ancestors()
            .skip(1)
            .take_while(|folder| *folder != self.root)
            .try_for_each(fs::remove_dir);
        Ok(())
    }

    /// Moves a file to a name of its own, such as `plan.conflict-1a2b3c4d.md`, and returns that.
    pub fn set_aside(&self, key: &Key, content: Content) -> anyhow::Result<Key> {
        let path = self.path(key)?;
        let stem = path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default();
        let (stem, hash) = (&stem[..stem.floor_char_boundary(200)], content.blob.to_string());
        let extension =
            path.extension().map(|end| format!(".{}", end.display())).unwrap_or_default();
        for digits in 8..16 {
            let aside =
                path.with_file_name(format!("{stem}.conflict-{}{extension}", &hash[..digits]));
            if metadata(&aside)?.is_none() {
                let key = key_of(&self.root, &aside)?;
                return Ok(fs::rename(&path, aside).map(|()| key)?);
            }
        }
        bail!("there are too many copies of it from earlier conflicts")
    }

    /// Makes the renames and removals in these files' folders last.
    pub fn sync_folders<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        let paths: Vec<PathBuf> = keys.map(|key| self.root.join(key.as_str())).collect();
        let folders = paths
            .iter()
            .flat_map(|path| path.ancestors().skip(1))
            .filter(|folder| folder.starts_with(&self.root));
        for folder in folders.collect::<std::collections::BTreeSet<_>>() {
            // It may have been removed, and not every system can sync one.
            _ = File::open(folder).and_then(|folder| folder.sync_all());
        }
    }
}
