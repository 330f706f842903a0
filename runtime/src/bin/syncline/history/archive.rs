//! `syncline export`, `import` and `copy`.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::pin::Pin;
use std::task::{self, Poll};

use anyhow::{Context, anyhow};
use syncline::history::Point;
use syncline::{Error, Reason, Room, RoomName};
use syncline_replica::Importer;
use tempfile::NamedTempFile;
use tokio::io::AsyncWrite;

use super::{open, open_at, require_hub};
use crate::session::Session;
use crate::{complain, print};

/// It blocks, so a slow reader does not count against the hub.
struct Sink<F>(F);

impl<F: FnMut(&[u8]) -> io::Result<()> + Unpin> AsyncWrite for Sink<F> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        _: &mut task::Context<'_>,
        lines: &[u8],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready((self.0)(lines).map(|()| lines.len()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut task::Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

fn named(file: Option<PathBuf>) -> Option<PathBuf> {
    file.filter(|path| path.as_os_str() != "-")
}

pub async fn export(
    session: &mut Session,
    name: &RoomName,
    file: Option<PathBuf>,
    with_history: bool,
) -> anyhow::Result<()> {
    let room = open(session, name).await?;
    if session.is_in_touch() && room.page("", None, 1).cells.is_empty() {
        complain(format_args!("warning: room {name} has no cells"));
    }
    let Some(path) = named(file) else {
        let show = |lines: &[u8]| String::from_utf8_lossy(lines).lines().try_for_each(print);
        return write_archive(session, &room, with_history, show).await.map(drop);
    };
    let written = export_to(session, &room, with_history, &path).await;
    written.with_context(|| format!("cannot export to {}", path.display()))
}

/// The file gets its name only once it is whole.
async fn export_to(
    session: &mut Session,
    room: &Room,
    with_history: bool,
    path: &Path,
) -> anyhow::Result<()> {
    // A pipe or a device cannot be replaced.
    if path.metadata().is_ok_and(|found| !found.is_file()) {
        let mut file = File::options().write(true).open(path)?;
        return write_archive(session, room, with_history, |it| file.write_all(it)).await.map(drop);
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    if write_archive(session, room, with_history, |lines| file.write_all(lines)).await? {
        file.as_file().sync_all()?;
        file.persist(&path)?;
    }
    Ok(())
}

/// Returns whether it is whole.
async fn write_archive(
    session: &mut Session,
    room: &Room,
    with_history: bool,
    write: impl FnMut(&[u8]) -> io::Result<()> + Unpin,
) -> anyhow::Result<bool> {
    match session.see_through(room, room.history().export(Sink(write), with_history)).await {
        Ok(written) => Ok(written.is_some()),
        Err(Error::Archive(error)) => Err(error.into()),
        Err(error) => Err(error.into()),
    }
}

pub async fn import(
    session: &mut Session,
    name: &RoomName,
    file: Option<PathBuf>,
) -> anyhow::Result<()> {
    require_hub(session)?;
    let archive = match named(file) {
        None => spooled(name, io::stdin().lock())?,
        Some(path) => checked(name, &path).with_context(|| path.display().to_string())?,
    };
    let room = session.room(name).await?;
    let history = room.history();
    let import = history.import(tokio::fs::File::from_std(archive));
    fill(session, &room, name, import).await
}

fn checked(room: &RoomName, path: &Path) -> anyhow::Result<File> {
    let mut file = File::open(path)?;
    if !file.metadata()?.is_file() {
        return spooled(room, file);
    }
    check(room, &file, io::sink())?;
    file.rewind()?;
    Ok(file)
}

/// What can be read only once waits in a file.
fn spooled(room: &RoomName, archive: impl Read) -> anyhow::Result<File> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file")?;
    check(room, archive, &file)?;
    file.rewind()?;
    Ok(file)
}

/// Reads an archive to its end, so that a bad one makes no part of a room.
fn check(room: &RoomName, mut archive: impl Read, mut copy: impl Write) -> anyhow::Result<()> {
    let bad = |reason: Reason| anyhow!("{}; nothing was imported", reason.detail);
    let (mut importer, mut bytes) = (Importer::new(room.clone(), "check".parse()?), [0; 64 << 10]);
    while let count @ 1.. = archive.read(&mut bytes)? {
        importer.push(&bytes[..count]).map_err(bad)?;
        copy.write_all(&bytes[..count]).context("cannot write a temporary file")?;
    }
    importer.finish().map(drop).map_err(bad)
}

pub async fn copy(
    session: &mut Session,
    name: &RoomName,
    new: &RoomName,
    prefix: &str,
    at: Point,
) -> anyhow::Result<()> {
    let Some((room, past)) = open_at(session, name, at).await? else { return Ok(()) };
    fill(session, &room, new, past.copy_to(new.as_str(), prefix)).await
}

/// Sees the making of a room through, by way of `room`.
async fn fill(
    session: &mut Session,
    room: &Room,
    new: &RoomName,
    work: impl Future<Output = Result<(), Error>>,
) -> anyhow::Result<()> {
    let was_in_touch = session.is_in_touch();
    let done = session.see_through(room, work).await;
    if was_in_touch && matches!(done, Ok(None)) {
        complain(format_args!("room {new} may have only a part; delete it before another try"));
    }
    done.map(drop).with_context(|| format!("cannot make room {new}"))
}
