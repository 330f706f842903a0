//! `syncline folder` and `syncline trash`.

use std::path::{Component, Path, PathBuf};
use std::slice;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use syncline::folder::{
    Folder, FolderError, Monitor, Notice, Summary, Trash, TrashId, TrashLimits,
};
use syncline::{Client, Error, Key, Room, RoomError, RoomName};

use crate::args::seconds;
use crate::session::Session;
use crate::{Ending, complain, print, print_json, stop_requested};

const REDRAW: Duration = Duration::from_millis(200);

#[derive(Debug, Args)]
pub struct FolderArgs {
    /// The folder; it is created the first time
    path: PathBuf,
    /// The room
    #[arg(long)]
    room: RoomName,
    /// Reconcile both ways, and exit
    #[arg(long)]
    once: bool,
    /// Go on though the folder has become empty: if its files were deleted, they leave the room; if
    /// it is another folder in the same place, it is filled
    #[arg(long)]
    allow_empty: bool,
    /// Sync a path that has stayed on this machine since the rule that ignored it went; repeatable
    #[arg(long, value_name = "PATH")]
    release: Vec<PathBuf>,
    /// How often to look for changes that the system has not told of [default: 10s, or more for a large folder]
    #[arg(long, value_name = "TIME", value_parser = seconds, conflicts_with = "once")]
    rescan: Option<Duration>,
    /// How long the trash keeps a file
    #[arg(long, value_name = "TIME", value_parser = seconds, default_value = "30d")]
    trash_age: Duration,
    /// The most that the trash may take
    #[arg(long, value_name = "SIZE", default_value = "2GiB")]
    trash_size: ByteSize,
}

#[derive(Debug, Args)]
pub struct TrashArgs {
    /// The synced folder
    path: PathBuf,
    /// The room that it is synced with
    #[arg(long)]
    room: RoomName,
    /// Copy a file back, beside whatever has its name now, and print its path; repeatable
    #[arg(long, value_name = "ID")]
    restore: Vec<TrashId>,
}

pub async fn run(session: &mut Session, args: FolderArgs) -> anyhow::Result<()> {
    let is_odd = |prefix: &&str| ["/", "./", "../"].iter().any(|start| prefix.starts_with(start));
    if let Some(odd) =
        session.selection.iter().flat_map(|subfolders| subfolders.iter()).find(is_odd)
    {
        anyhow::bail!("--only {odd:?}: give a path within the folder, such as docs/");
    }
    session.selection =
        session.selection.take().map(|subfolders| Folder::selection(subfolders.iter()));
    let room = session.room(&args.room).await?;
    if !room.readable().is_all() {
        complain(format_args!(
            "this token reads only {:?}, so no other path is synced",
            room.readable()
        ));
    }
    let style = ProgressStyle::with_template("{bar:30} {msg}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let mut trash = TrashLimits::default();
    (trash.age, trash.bytes) = (args.trash_age, args.trash_size.as_u64());
    let released: Vec<Key> =
        args.release.iter().map(|path| key_of(&args.path, path)).collect::<Result<_, _>>()?;
    let folder = Folder::builder(args.path, &room, &session.replica).allow_empty(args.allow_empty);
    let folder = released.into_iter().fold(folder, |folder, path| folder.release(path));
    let folder = args.rescan.into_iter().fold(folder, |folder, time| folder.rescan(time));
    let above = bar.clone();
    let folder = folder.trash(trash).on_notice(move |notice| above.suspend(|| tell(notice)));
    let mut folder = folder.open().await?;
    session.leave_drafts_to_caller();

    let drawing = draw(&bar, folder.monitor(), session.client.clone());
    let work = async {
        if args.once || !session.has_hub() {
            return once(session, &mut folder, &room).await.map(Some);
        }
        session.report_trouble();
        let stop = stop_requested()?;
        tokio::select! {
            () = stop => Ok(None),
            error = folder.follow() => Err(explain(error)),
        }
    };
    let summary = tokio::select! {
        summary = work => summary,
        () = drawing => unreachable!("it never ends"),
    };
    bar.finish_and_clear();
    let Some(Summary { failed, refused, is_busy, .. }) = summary? else { return Ok(()) };
    session.note_returned(refused);
    if is_busy {
        complain("the folder or the room keeps changing; the latest changes wait for the next run");
    }
    Session::check_found(&room)?;
    anyhow::ensure!(failed.is_empty(), "{} files could not be synced", failed.len());
    _ = session.client.collect_blobs().await?;
    Ok(())
}

/// A path may start at the folder, at the working directory, or at the root.
fn key_of(folder: &Path, path: &Path) -> anyhow::Result<Key> {
    let is_inside = path.is_relative() && folder.join(path).symlink_metadata().is_ok();
    let (whole, roots) =
        (std::path::absolute(path)?, [std::path::absolute(folder), folder.canonicalize()]);
    let within = roots.iter().flatten().find_map(|root| whole.strip_prefix(root).ok());
    let parts = within.filter(|_| !is_inside).unwrap_or(path).components();
    let names = parts
        .filter(|part| *part != Component::CurDir)
        .map(|part| part.as_os_str().to_string_lossy());
    let key = Vec::from_iter(names).join("/").parse();
    key.map_err(|_| anyhow::anyhow!("{} is not a path within {}", path.display(), folder.display()))
}

async fn once(session: &mut Session, folder: &mut Folder, room: &Room) -> anyhow::Result<Summary> {
    let (monitor, mut result) = (folder.monitor(), None);
    let synced = async {
        result = Some(folder.sync().await);
        Ok(())
    };
    session
        .wait_unless_busy(slice::from_ref(room), || monitor.progress().is_working, synced)
        .await?;
    match result {
        Some(Err(FolderError::Room(Error::Room(RoomError::NotFound)))) | None => {
            folder.sync_offline().await
        }
        Some(result) => result,
    }
    .map_err(explain)
}

fn tell(notice: Notice) {
    match notice {
        Notice::Withheld(_) => complain(format_args!("{notice}, by --release")),
        _ => complain(notice),
    }
}

fn explain(error: FolderError) -> anyhow::Error {
    match error {
        FolderError::Empty(_) => anyhow::anyhow!("{error}; if that is meant, pass --allow-empty"),
        _ => error.into(),
    }
}

/// It draws only on a terminal, and only while there is work.
async fn draw(bar: &ProgressBar, monitor: Monitor, client: Client) {
    let (transfers, mut is_drawn, mut most_blobs) = (client.transfers(), false, 0);
    while !bar.is_hidden() {
        tokio::time::sleep(REDRAW).await;
        let (files, blobs) = (monitor.progress(), transfers.borrow().clone());
        let [moved, size] = blobs
            .iter()
            .fold([0, 0], |[done, size], blob| [done + blob.done, size + blob.blob.size]);
        most_blobs = if files.blobs == 0 { 0 } else { most_blobs.max(files.blobs) };
        let (done, total, message) = match (files.total, size) {
            // Many small passes and transfers take turns, and none of them shows the whole.
            _ if most_blobs > 1 => {
                let done = most_blobs - files.blobs;
                let bytes = if size > 0 {
                    format!(", {} of {} under way", HumanBytes(moved), HumanBytes(size))
                } else {
                    String::new()
                };
                (done as u64, most_blobs as u64, format!("{done} of {most_blobs} files{bytes}"))
            }
            (0, 0) => {
                if std::mem::take(&mut is_drawn) {
                    bar.finish_and_clear();
                }
                continue;
            }
            (0, _) => (moved, size, format!("{} of {}", HumanBytes(moved), HumanBytes(size))),
            (total, _) => {
                (files.done as u64, total as u64, format!("{} of {total} files", files.done))
            }
        };
        bar.set_message(message);
        if !std::mem::replace(&mut is_drawn, true) {
            bar.reset();
        }
        bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        });
    }
    std::future::pending().await
}

pub fn trash(replica: &Path, args: TrashArgs) -> anyhow::Result<Ending> {
    let trash = Trash::open(&args.path, &args.room, replica)?;
    for id in &args.restore {
        print(trash.restore(*id)?)?;
    }
    if args.restore.is_empty() {
        for item in trash.list()? {
            let time = humantime::format_rfc3339_seconds(item.time).to_string();
            print_json(
                &serde_json::json!({ "id": item.id, "path": item.path, "size": item.size, "time": time }),
            )?;
        }
    }
    Ok(Ending::Done)
}
