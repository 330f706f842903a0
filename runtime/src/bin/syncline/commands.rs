//! The client commands.

use anyhow::Context;
use serde::Serialize;
use syncline::{
    Edit, Epoch, Expect, ItemId, Json, Prefixes, Principal, RoomError, RoomName, Value,
};

use crate::args::{CellArgs, ClientCommand, ClientOptions, check_prefix};
use crate::claims::Claims;
use crate::session::{Purpose, Session};
use crate::write::{self, Work};
use crate::{
    Ending, admission, apply, complain, drafts, folder, history, is_broken_pipe, lease, log, print,
    print_json, query, rooms, status, watch,
};

#[derive(Serialize)]
struct Item {
    id: ItemId,
    value: Json,
}

pub async fn run(mut options: ClientOptions, command: ClientCommand) -> anyhow::Result<Ending> {
    use ClientCommand::{Archives, Drafts, HandOver, Status};
    let author = makes_saves(&command).then(|| Claims::given(&options)).and_then(Claims::subject);
    if matches!(command, Status { .. } | Drafts { .. } | Archives { .. } | HandOver { .. }) {
        options.hub.clear();
    }
    let selection = selection(&options, &command)?;
    let mut session = Session::open(options, purpose(&command)).await?;
    session.selection = selection;
    let work = async {
        session.check_author(author).await?;
        dispatch(&mut session, command).await
    };
    let result = work.await.map_err(|error| session.explain(error));
    let ending = session.close().await;
    match result {
        Err(error) if !is_broken_pipe(&error) => Err(error),
        _ => Ok(ending?),
    }
}

/// A command that syncs a room by its name takes all of it, unless told otherwise.
fn selection(options: &ClientOptions, command: &ClientCommand) -> anyhow::Result<Option<Prefixes>> {
    use ClientCommand::*;
    for prefix in &options.only {
        check_prefix(prefix).map_err(|problem| anyhow::anyhow!("--only {problem}"))?;
    }
    let syncs_named_rooms = match command {
        Status { .. } | Drafts { .. } | Archives { .. } | HandOver { .. } => false,
        Admission(_) | Lease(_) | Rooms { .. } => false,
        Sync { rooms } => !rooms.is_empty(),
        _ => true,
    };
    if options.only.is_empty() {
        let has_hub = options.hub.iter().any(|hub| !hub.is_empty());
        return Ok(
            (syncs_named_rooms && has_hub && !matches!(command, Query(_))).then_some(Prefixes::ALL)
        );
    }
    anyhow::ensure!(
        !matches!(command, Past(command) if !command.takes_selection()),
        "--only is not for this command, which the hub carries out on the room or the prefix that it names"
    );
    let is_harmless = matches!(command, Status { .. } | Drafts { .. } | Archives { .. });
    anyhow::ensure!(syncs_named_rooms || is_harmless, "--only is for a command that names a room");
    Ok(Some(options.only.iter().collect()).filter(|_| syncs_named_rooms))
}

fn purpose(command: &ClientCommand) -> Purpose {
    use ClientCommand::*;
    match command {
        Status { .. }
        | Drafts { retry: None, discard: None, .. }
        | Archives { discard: None, .. } => Purpose::List,
        Drafts { .. } | Archives { .. } | HandOver { .. } => Purpose::Amend,
        Get { .. } | Dump { .. } | Watch { .. } | Log { .. } | Rooms { .. } | Query(_) => {
            Purpose::Read
        }
        Past(command) if command.only_reads() => Purpose::Read,
        _ => Purpose::Work,
    }
}

fn makes_saves(command: &ClientCommand) -> bool {
    use ClientCommand::*;
    matches!(
        command,
        Put { .. }
            | Delete { .. }
            | DeletePrefix { .. }
            | Move { .. }
            | Splice { .. }
            | Add { .. }
            | Call { .. }
            | Apply { .. }
            | Folder(_)
            | Drafts { retry: Some(_), .. }
    )
}

async fn dispatch(session: &mut Session, command: ClientCommand) -> anyhow::Result<()> {
    match command {
        ClientCommand::Put {
            cell: CellArgs { room, key },
            json,
            if_revision,
            if_absent,
            if_present,
            terms,
        } => {
            let expect = if_revision
                .map(Epoch::new)
                .map(Expect::Revision)
                .or(if_absent.then_some(Expect::Absent))
                .or(if_present.then_some(Expect::Present));
            let edit = Edit::Put { key, value: Value::Json(json), expect };
            write::run(session, &room, Work::Edit(edit), terms).await
        }
        ClientCommand::Delete { cell: CellArgs { room, key }, terms } => {
            write::run(session, &room, Work::Edit(Edit::Delete { key }), terms).await
        }
        ClientCommand::DeletePrefix { room, prefix, terms } => {
            write::run(session, &room, Work::DeletePrefix(prefix), terms).await
        }
        ClientCommand::Move { cell: CellArgs { room, key }, to, terms } => {
            write::run(session, &room, Work::Edit(Edit::Move { key, to }), terms).await
        }
        ClientCommand::Splice { cell: CellArgs { room, key }, pos, replacement, terms } => {
            let (delete, text) = replacement.parts();
            write::run(session, &room, Work::Edit(Edit::Splice { key, pos, delete, text }), terms)
                .await
        }
        ClientCommand::Add { cell: CellArgs { room, key }, amount, terms } => {
            write::run(session, &room, Work::Edit(Edit::Add { key, amount }), terms).await
        }
        ClientCommand::Call { room, mutator, json, terms } => {
            write::run(session, &room, Work::Call(mutator, json), terms).await
        }
        ClientCommand::Log { room, after } => log::run(session, &room, Epoch::new(after)).await,
        ClientCommand::Admission(args) => admission::run(session, args).await,
        ClientCommand::Lease(command) => lease::run(session, command).await,
        ClientCommand::Rooms { prefix, follow } => rooms::run(session, &prefix, follow).await,
        ClientCommand::Query(args) => query::run(session, args).await,
        ClientCommand::Folder(args) => folder::run(session, args).await,
        ClientCommand::Apply { room, file, message } => {
            apply::run(session, &room, file, message.text.as_deref()).await
        }
        ClientCommand::Past(command) => history::run(session, command).await,
        ClientCommand::Get { cell, at: Some(at), .. } => history::get(session, cell, at).await,
        ClientCommand::Get { cell, revision, ids, .. } => get(session, cell, revision, ids).await,
        ClientCommand::Dump { room, at: Some(at) } => history::dump(session, &room, at).await,
        ClientCommand::Dump { room, at: None } => {
            let room = session.room(&room).await?;
            let cells = room.scan("");
            Session::check_read(&room).and_then(|()| print_json(&cells))
        }
        ClientCommand::Sync { rooms } => sync(session, rooms).await,
        ClientCommand::Watch { room, prefix } => {
            watch::run(session, &room, &prefix.unwrap_or_default()).await
        }
        ClientCommand::Status { json } => status::run(&session.client, json),
        ClientCommand::HandOver { subject } => {
            anyhow::ensure!(!subject.is_empty(), "the subject is empty");
            Ok(session.client.hand_over(Principal::new(subject)).await?)
        }
        ClientCommand::Drafts { room, retry, discard } => {
            drafts::drafts(&session.room(&room).await?, retry, discard)
        }
        ClientCommand::Archives { room, discard } => {
            drafts::archives(&session.room(&room).await?, discard)
        }
    }
}

async fn get(
    session: &mut Session,
    CellArgs { room, key }: CellArgs,
    revision: bool,
    ids: bool,
) -> anyhow::Result<()> {
    let room = session.room(&room).await?;
    let value = room.try_get(key.as_str())?.with_context(|| match room.is_ready() {
        true => format!("room {} has no cell {key:?}", room.name()),
        false => format!(
            "this replica has no cell {key:?}, and has not loaded room {} from a hub yet",
            room.name()
        ),
    })?;
    if ids {
        let items =
            room.items(key.as_str()).with_context(|| format!("{key:?} is not a sequence"))?;
        return print_json(&Vec::from_iter(
            items.into_iter().map(|(id, value)| Item { id, value }),
        ));
    }
    if !revision {
        return print_json(&value);
    }
    let unconfirmed =
        || format!("{key:?} has no revision yet, because the hub has not confirmed it");
    Ok(print(room.revision(key.as_str()).with_context(unconfirmed)?)?)
}

async fn sync(session: &mut Session, mut names: Vec<RoomName>) -> anyhow::Result<()> {
    if !session.has_hub() {
        complain("nothing was sent, because there is no hub; pass --hub or set SYNCLINE_HUB");
        return Ok(());
    }
    let is_named = !names.is_empty();
    if !is_named {
        names = session.client.held_rooms();
    }
    let mut errors = Vec::new();
    for (name, error) in session.sync_each(names).await? {
        match error {
            RoomError::NotFound if !is_named => {
                complain(format_args!("room {name}: {error}; its cells have left this replica"))
            }
            _ => errors.push(anyhow::Error::from(error).context(format!("room {name}"))),
        }
    }
    let last = errors.pop();
    errors.iter().for_each(|error| complain(format_args!("error: {error:#}")));
    last.map_or(Ok(()), Err)
}
