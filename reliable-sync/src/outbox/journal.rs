//! An outbox store in one append-only file.

mod format;

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, SeekFrom, Write as _};
use std::path::{self, Path, PathBuf};

use self::format::{COMMIT_HEAD_BYTES, HEADER_BYTES, NOTE_BYTES, PUT_BYTES, Salt, is_blank};
use super::{Contents, Lane, OutboxStore, StoreError, Write};

/// The file grows by this many zeros at a time. Syncing bytes that are already allocated spares
/// the file system a commit of its own.
const GROWTH_BYTES: usize = 256 << 10;
/// The file is rewritten once it is this much larger than twice what it holds.
const SLACK_BYTES: u64 = 1 << 20;

/// A checksummed journal, with one sync for each commit.
///
/// A torn last commit is dropped, and damage is refused. Handles in one process or
/// several may share the file: they take turns through `<path>.lock`. Each keeps a copy of the
/// stored frames in memory.
#[derive(Debug)]
pub struct JournalStore {
    path: PathBuf,
    /// A file of its own, because compaction replaces the journal. It notes where the last commit
    /// ends, which tells damage there from a torn write. The note is made after the sync and is not
    /// synced itself, so it may fall behind but is never ahead.
    lock: File,
    view: Option<View>,
    /// After a failed sync, the system may show bytes that it will never write.
    needs_rewrite: bool,
}

/// What a handle has read of the file.
#[derive(Debug)]
struct View {
    salt: Salt,
    /// Where the next commit goes.
    end: u64,
    contents: Contents,
}

impl JournalStore {
    /// Opens the journal at `path`, or creates it. Its folder must exist.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path::absolute(path)?;
        let lock = File::options()
            .create(true)
            .truncate(false)
            .write(true)
            .read(true)
            .open(path.with_added_extension("lock"));
        let lock =
            lock.map_err(|error| StoreError::Failed(format!("{}: {error}", path.display())))?;
        let mut store = Self { path, lock, view: None, needs_rewrite: false };
        store.locked(|store| {
            if !store.path.try_exists()? {
                rewrite(&store.path, Contents::default())?;
            }
            store.view = Some(store.catch_up()?.1);
            Ok(())
        })?;
        Ok(store)
    }

    fn locked<T>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        self.lock.lock()?;
        let result = work(self);
        self.lock.unlock()?;
        result.map_err(|error| match error {
            StoreError::Damaged(cause) => {
                StoreError::Damaged(format!("{}: {cause}", self.path.display()))
            }
            other => other,
        })
    }

    /// Takes the view out, with all that other handles have written. The caller puts it back on
    /// success, so any failure leads to a fresh reading.
    fn catch_up(&mut self) -> Result<(File, View), StoreError> {
        let mut file = File::options().read(true).write(true).open(&self.path)?;
        let salt = Salt::from_header(&read(&mut file, 0, HEADER_BYTES as u64)?)?;
        let len = file.seek(SeekFrom::End(0))?;
        let mut view = match self.view.take().filter(|view| view.salt == salt && view.end <= len) {
            Some(view) if is_blank(&read(&mut file, view.end, COMMIT_HEAD_BYTES as u64)?) => {
                return Ok((file, view));
            }
            Some(view) => view,
            None => View { salt, end: HEADER_BYTES as u64, contents: Contents::default() },
        };
        let bytes = read(&mut file, view.end, len)?;
        let sound = salt.replay(view.end, &bytes, &mut view.contents)?;
        view.end += sound as u64;
        if salt.noted_end(&read(&mut self.lock, 0, NOTE_BYTES)?).is_some_and(|end| end > view.end) {
            let lock = self.path.with_added_extension("lock");
            return Err(StoreError::Damaged(format!(
                "the commits from byte {} on are lost; to go on without them, close every handle and delete {}",
                view.end,
                lock.display()
            )));
        }
        if !is_blank(&bytes[sound..]) {
            file.set_len(view.end)?;
        }
        // Whoever wrote these bytes, or renamed the file, may have died before syncing.
        file.sync_data()?;
        sync_folder(&self.path)?;
        Ok((file, view))
    }

    fn write(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        let (mut file, mut view) = self.catch_up()?;
        writes.iter().for_each(|write| view.contents.apply(write));
        let is_wasteful = view.end > 2 * view.contents.bytes(PUT_BYTES) as u64 + SLACK_BYTES;
        if std::mem::replace(&mut self.needs_rewrite, true) || is_wasteful {
            drop(file);
            view = rewrite(&self.path, view.contents)?;
        } else {
            view.end = append(&mut file, view.end, view.salt.commit(view.end, writes))?;
        }
        // The commit stands even if the note fails.
        _ = self.lock.rewind().and_then(|()| self.lock.write_all(&view.salt.note(view.end)));
        (self.view, self.needs_rewrite) = (Some(view), false);
        Ok(())
    }
}

impl OutboxStore for JournalStore {
    fn load(&mut self) -> Result<Contents, StoreError> {
        self.locked(|store| {
            let (_, view) = store.catch_up()?;
            Ok(store.view.insert(view).contents.clone())
        })
    }

    fn commit(&mut self, writes: &[Write]) -> Result<(), StoreError> {
        self.locked(|store| store.write(writes))
    }
}

fn read(file: &mut File, offset: u64, at_most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(at_most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Returns where the commit ends.
fn append(file: &mut File, offset: u64, mut commit: Vec<u8>) -> io::Result<u64> {
    let end = offset + commit.len() as u64;
    if end > file.seek(SeekFrom::End(0))? {
        commit.resize(commit.len() + GROWTH_BYTES, 0);
    }
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(&commit)?;
    file.sync_data()?;
    Ok(end)
}

/// Replaces the file, at once, with one that holds just `contents`.
fn rewrite(path: &Path, contents: Contents) -> io::Result<View> {
    let mut writes = Vec::new();
    for lane in Lane::ALL {
        writes.push(Write::Acknowledge { lane, through: contents.cursor(lane) });
        let put = |(position, frame): (u64, &bytes::Bytes)| Write::Put {
            lane,
            position,
            frame: frame.clone(),
        };
        writes.extend(contents.frames(lane).map(put));
    }
    let salt = Salt(RandomState::new().hash_one(path));
    let mut bytes = salt.header();
    // The empty commit keeps damage to the first from passing for a torn write.
    for writes in [&writes[..], &[]] {
        bytes.extend(salt.commit(bytes.len() as u64, writes));
    }
    let draft = path.with_added_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(&bytes)?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    sync_folder(path)?;
    Ok(View { salt, end: bytes.len() as u64, contents })
}

/// Makes the file's name durable. Only Unix can open a folder to do so.
fn sync_folder(path: &Path) -> io::Result<()> {
    path.parent().filter(|_| cfg!(unix)).map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}
