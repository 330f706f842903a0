//! `syncline apply`.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;
use std::{io, slice};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use syncline::{Error, Room, RoomError, RoomName, Save, SaveBuilder, TokenFault};
use tokio::sync::mpsc;

use crate::lines::{self, Batch};
use crate::session::Session;

/// How many batches may be ahead of a hub that is answering. More would only fill memory.
const BATCHES_AHEAD: usize = 32;

pub async fn run(
    session: &mut Session,
    room: &RoomName,
    file: Option<PathBuf>,
    message: Option<&str>,
) -> anyhow::Result<()> {
    let (batches, size) = match file.filter(|path| path.as_os_str() != "-") {
        None => (lines::read(io::stdin()), None),
        Some(path) => {
            let file =
                File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
            let size = file
                .metadata()
                .ok()
                .filter(|metadata| metadata.is_file())
                .map(|metadata| metadata.len());
            (lines::read(file), size)
        }
    };
    let room = session.room_to_write(room).await?;
    let bar = progress_bar(size)?;
    let fed = feed(session, &room, batches, message, &bar).await;
    // The saves before a bad line stand, so they are seen through too.
    let synced = session.sync(slice::from_ref(&room)).await;
    fed.and(synced.map_err(Into::into))
}

async fn feed(
    session: &mut Session,
    room: &Room,
    mut batches: mpsc::Receiver<Batch>,
    message: Option<&str>,
    bar: &ProgressBar,
) -> anyhow::Result<()> {
    // The last save of each recent batch.
    let mut recent: VecDeque<Save> = VecDeque::new();
    let mut saves = 0;
    loop {
        let batch = tokio::select! {
            biased;
            error = failure(room) => return Err(error.into()),
            batch = batches.recv() => batch,
        };
        let Some(Batch { lines, bytes, error }) = batch else { return Ok(()) };
        saves += lines.len();
        let mut last = None;
        for line in lines {
            let save = message.into_iter().fold(room.save(), SaveBuilder::message);
            let save = save.edit(|tx| line.edits.into_iter().try_for_each(|edit| tx.apply(edit)));
            last = Some(save.with_context(|| format!("line {}", line.number))?);
        }
        error.map_or(Ok(()), Err)?;

        // One batch is made while the one before it is written.
        if let Some(previous) = recent.back() {
            previous.stored().await?;
        }
        recent.extend(last);
        if recent.len() > BATCHES_AHEAD
            && let Some(oldest) = recent.pop_front()
            && session.client.status().unauthorized.is_none()
        {
            session
                .wait_for_hub(slice::from_ref(room), async { oldest.outcome().await.map(drop) })
                .await?;
        }
        bar.inc(bytes);
        bar.set_message(format!("{saves} saves, {} queued", room.pending()));
    }
}

/// A refused room or token does not stop the input: its saves are kept, as drafts or in the queue.
/// Another subject's token does, since they would be credited to the replica's owner.
async fn failure(room: &Room) -> Error {
    match room.failure().await {
        Error::Unauthorized(why) if why.fault == TokenFault::OtherPrincipal => {
            Error::Unauthorized(why)
        }
        Error::Unauthorized(_) | Error::Room(RoomError::NotFound) => std::future::pending().await,
        error => error,
    }
}

/// It draws only on a terminal.
fn progress_bar(size: Option<u64>) -> anyhow::Result<ProgressBar> {
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{bar:30} {percent:>3}% {msg}"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read, {msg}"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}
