//! Blobs on their way, beside the passes so that they hold up no text.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use syncline::{Blob, Client, Error, Key, Room};
use tokio::task::JoinSet;

const AT_ONCE: usize = 4;

#[derive(Clone, Debug, PartialEq)]
enum Job {
    /// Copies a file into the replica, and then to the hub if that is in reach.
    Send(PathBuf, Blob, bool),
    Fetch(Blob),
}

/// A job's result is kept for the next pass over its key.
#[derive(Default)]
pub struct Transfers {
    waiting: Vec<(Key, Job, Room)>,
    running: JoinSet<(Key, Job, anyhow::Result<()>)>,
    /// Each key's job, and its result once it has one.
    jobs: HashMap<Key, (Job, Option<anyhow::Result<()>>)>,
}

/// It draws only on a terminal, until it is dropped.
pub struct Shown(tokio::task::JoinHandle<()>);

impl Drop for Shown {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Job {
    async fn run(&self, room: &Room) -> anyhow::Result<()> {
        match self {
            Self::Fetch(blob) => room.fetch_blob(*blob).await?,
            Self::Send(path, blob, is_online) => {
                let is_held =
                    room.has_blob(*blob).await? || room.add_blob(File::open(path)?).await? == *blob;
                anyhow::ensure!(is_held, "it changed while it was being read");
                if *is_online {
                    // A refusal is for the save to hear.
                    room.upload_blob(*blob).await.or_else(|error| {
                        if let Error::Refused(_) = error { Ok(()) } else { Err(error) }
                    })?
                }
            }
        }
        Ok(())
    }
}

impl Transfers {
    /// Whether a save may name the file's blob now. If not, that is under way.
    pub fn is_sent(
        &mut self,
        room: &Room,
        key: &Key,
        path: PathBuf,
        blob: Blob,
        is_online: bool,
    ) -> anyhow::Result<bool> {
        self.is_done(room, key, Job::Send(path, blob, is_online))
    }

    /// Whether the replica has a blob now. If not, that is under way.
    pub fn is_fetched(&mut self, room: &Room, key: &Key, blob: Blob) -> anyhow::Result<bool> {
        self.is_done(room, key, Job::Fetch(blob))
    }

    fn is_done(&mut self, room: &Room, key: &Key, job: Job) -> anyhow::Result<bool> {
        match self.jobs.remove(key) {
            Some((done, Some(Ok(())))) if done == job => return Ok(true),
            Some((done, Some(Err(error)))) if done == job => {
                let again = anyhow::anyhow!("{error:#}");
                self.jobs.insert(key.clone(), (done, Some(Err(error))));
                return Err(again);
            }
            Some(unfinished @ (_, None)) => _ = self.jobs.insert(key.clone(), unfinished),
            _ => {
                self.jobs.insert(key.clone(), (job.clone(), None));
                self.waiting.push((key.clone(), job, room.clone()));
            }
        }
        Ok(false)
    }

    /// The key of the next job to end, unless there are none. Cancelling the call loses nothing.
    pub async fn next(&mut self) -> Option<Key> {
        while self.running.len() < AT_ONCE
            && let Some((key, job, room)) = self.waiting.pop()
        {
            self.running.spawn(async move {
                let result = job.run(&room).await;
                (key, job, result)
            });
        }
        let (key, job, result) =
            self.running.join_next().await?.expect("a transfer does not panic");
        self.jobs.insert(key.clone(), (job, Some(result)));
        Some(key)
    }

    /// A job that has failed is not tried again before this.
    pub fn forget_failures(&mut self) {
        self.jobs.retain(|_, (_, result)| !matches!(result, Some(Err(_))));
    }

    /// Gives up the unfinished jobs, and returns whether there were any.
    pub fn abandon(&mut self) -> bool {
        (self.waiting, self.running) = Default::default();
        self.jobs.extract_if(|_, (_, result)| result.is_none()).count() > 0
    }

    pub fn show(&self, client: &Client) -> Shown {
        let mut transfers = client.transfers();
        Shown(tokio::spawn(async move {
            let style = ProgressStyle::with_template("{bar:30} {bytes} of {total_bytes}")
                .expect("a valid template");
            let bar =
                ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
            while transfers.changed().await.is_ok() {
                let all = transfers.borrow();
                bar.set_length(all.iter().map(|transfer| transfer.blob.size).sum());
                bar.set_position(all.iter().map(|transfer| transfer.done).sum());
            }
        }))
    }
}
