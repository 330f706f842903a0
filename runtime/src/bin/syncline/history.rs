//! The commands for a room's past.

mod activity;
mod archive;
mod changing;
mod states;

use std::path::PathBuf;

use clap::Subcommand;
use syncline::history::{Keys, Past, Point, parse_point};
use syncline::{Key, Prefixes, Room, RoomName};

use self::activity::ActivityArgs;
pub use self::states::{dump, get};
use crate::args::{CellArgs, MessageOption, check_prefix};
use crate::session::Session;

#[derive(Debug, Subcommand)]
pub enum HistoryCommand {
    /// Print who changed what, newest first, one JSON line for each save or run of typing
    History(ActivityArgs),
    /// Print the cells that differ between two points, one JSON line each
    Diff {
        /// The room
        room: RoomName,
        /// Only keys that start with this
        #[arg(value_parser = prefix)]
        prefix: Option<String>,
        /// An epoch, a time such as 2026-01-31T09:30:00Z, or a version's name
        #[arg(long, value_name = "POINT", value_parser = parse_point)]
        from: Point,
        /// Another; the present by default
        #[arg(long, value_name = "POINT", value_parser = parse_point)]
        to: Option<Point>,
    },
    /// Print who wrote each range of a text, one JSON line each
    Authors {
        #[command(flatten)]
        cell: CellArgs,
        /// Where the text is in a document, as a JSON Pointer
        #[arg(long, value_name = "POINTER")]
        path: Option<String>,
        /// As it was at an epoch, at a time or in a named version
        #[arg(long, value_name = "POINT", value_parser = parse_point)]
        at: Option<Point>,
    },
    /// Print, name or remove versions, whose states outlive the time for which history is kept
    Versions {
        /// The room
        room: RoomName,
        /// Give the present this name, which starts with no digit, and print its epoch
        #[arg(long, conflicts_with = "remove")]
        name: Option<String>,
        /// Name this epoch, time or version instead
        #[arg(long, value_name = "POINT", value_parser = parse_point, requires = "name", conflicts_with = "remove")]
        at: Option<Point>,
        /// Remove this name
        #[arg(long, value_name = "NAME")]
        remove: Option<String>,
    },
    /// Bring cells back to a past state, as one new save
    Revert {
        /// The room
        room: RoomName,
        /// Only keys that start with this
        #[arg(value_parser = prefix)]
        prefix: Option<String>,
        /// Only this cell
        #[arg(long, conflicts_with = "prefix")]
        key: Option<Key>,
        /// An epoch, a time such as 2026-01-31T09:30:00Z, or a version's name
        #[arg(long, value_name = "POINT", value_parser = parse_point)]
        to: Point,
        #[command(flatten)]
        message: MessageOption,
    },
    /// Make a new room of a room's cells, as they are or as they were
    Copy {
        /// The room
        room: RoomName,
        /// The new room, which must not exist
        new: RoomName,
        /// Only keys that start with this
        #[arg(value_parser = prefix)]
        prefix: Option<String>,
        /// As they were at an epoch, at a time or in a named version
        #[arg(long, value_name = "POINT", value_parser = parse_point)]
        at: Option<Point>,
    },
    /// Erase for good all that some cells have held, but for what they hold now
    Erase {
        /// The room
        room: RoomName,
        /// The start of their keys; '' is all
        #[arg(value_parser = prefix)]
        prefix: String,
        /// Confirm it; it cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Delete a room and its past for good
    DeleteRoom {
        /// The room
        room: RoomName,
        /// Confirm it; it cannot be undone
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Write a room and its blobs as an archive of JSON lines
    Export {
        /// The room
        room: RoomName,
        /// The archive; standard output by default
        file: Option<PathBuf>,
        /// With each save that the hub has kept, and the named versions
        #[arg(long)]
        history: bool,
    },
    /// Make a room of an archive
    Import {
        /// The room, which must not exist
        room: RoomName,
        /// The archive; standard input by default
        file: Option<PathBuf>,
    },
}

impl HistoryCommand {
    /// Whether `--only` narrows what it prints.
    pub fn takes_selection(&self) -> bool {
        matches!(self, Self::History(_) | Self::Diff { .. } | Self::Authors { .. })
    }

    pub fn only_reads(&self) -> bool {
        self.takes_selection()
            || matches!(self, Self::Export { .. } | Self::Versions { name: None, remove: None, .. })
    }
}

fn prefix(text: &str) -> Result<String, String> {
    check_prefix(text).map(|()| text.to_owned())
}

fn keys(prefix: Option<String>, key: Option<Key>) -> Keys {
    key.map_or_else(|| Keys::Prefix(prefix.unwrap_or_default()), Keys::Key)
}

pub async fn run(session: &mut Session, command: HistoryCommand) -> anyhow::Result<()> {
    use HistoryCommand::*;
    let or_now = |point: Option<Point>| point.unwrap_or(Point::Now);
    match command {
        History(args) => activity::run(session, args).await,
        Diff { room, prefix, from, to } => {
            states::diff(session, &room, keys(prefix, None), (from, or_now(to))).await
        }
        Authors { cell, path, at } => {
            states::authors(session, cell, path.as_deref(), or_now(at)).await
        }
        Versions { room, name: Some(name), at, .. } => {
            changing::name(session, &room, &name, or_now(at)).await
        }
        Versions { room, remove: Some(name), .. } => {
            changing::remove_name(session, &room, &name).await
        }
        Versions { room, .. } => states::versions(session, &room).await,
        Revert { room, prefix, key, to, message } => {
            changing::revert(session, &room, keys(prefix, key), to, message.text.as_deref()).await
        }
        Copy { room, new, prefix, at } => {
            archive::copy(session, &room, &new, &prefix.unwrap_or_default(), or_now(at)).await
        }
        Erase { room, prefix, .. } => changing::erase(session, &room, &prefix).await,
        DeleteRoom { room, .. } => changing::delete_room(session, &room).await,
        Export { room, file, history } => archive::export(session, &room, file, history).await,
        Import { room, file } => archive::import(session, &room, file).await,
    }
}

fn require_hub(session: &Session) -> anyhow::Result<()> {
    let advice = "only the hub has a room's history; pass --hub or set SYNCLINE_HUB";
    anyhow::ensure!(session.has_hub(), advice);
    Ok(())
}

/// Opens a room for what only the hub can do.
async fn open(session: &mut Session, name: &RoomName) -> anyhow::Result<Room> {
    require_hub(session)?;
    session.room(name).await
}

/// The same with one of its states, unless the hub is not reached.
async fn open_at(
    session: &mut Session,
    name: &RoomName,
    at: Point,
) -> anyhow::Result<Option<(Room, Past)>> {
    let room = open(session, name).await?;
    let past = session.inquire(&room, async || room.history().at(at.clone()).await).await?;
    Ok(past.map(|past| (room, past)))
}

fn selection(session: &Session) -> Prefixes {
    session.selection.clone().unwrap_or(Prefixes::ALL)
}
