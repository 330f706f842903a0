//! The commands that make one save.

use std::slice;

use futures_util::FutureExt;
use syncline::{Edit, Error, Json, Lease, MutatorName, RoomName, Transaction};

use crate::args::SaveOptions;
use crate::session::Session;
use crate::{print, print_json};

pub enum Work {
    Edit(Edit),
    DeletePrefix(String),
    Call(MutatorName, Json),
}

pub async fn run(
    session: &mut Session,
    room: &RoomName,
    work: Work,
    options: SaveOptions,
) -> anyhow::Result<()> {
    let room = session.room_to_write(room).await?;
    let mut save = room.save();
    if let Some(key) = &options.idempotency_key {
        save = save.idempotency_key(key.as_str());
    }
    if let Some(message) = options.message.text {
        save = save.message(message);
    }
    if let Some(time) = options.expires_in {
        save = save.expires_in(time);
    }
    if let Some((name, fence)) = options.lease.zip(options.fence) {
        save = save.under(&Lease::new(name, fence, 0));
    }
    if let Work::Call(mutator, arguments) = &work {
        save = save.calling(mutator.as_str(), arguments);
    }
    let is_call = matches!(work, Work::Call(..));
    let edit = |tx: &mut Transaction<'_>| match work {
        Work::Edit(edit) => tx.apply(edit),
        Work::DeletePrefix(prefix) => tx.delete_prefix(&prefix),
        Work::Call(..) => Ok(()),
    };
    if options.draft {
        return Ok(print(save.keep(edit).await?.id())?);
    }
    let save = save.edit(edit);
    Session::check_read(&room)?;
    let save = save?;
    save.stored().await?;
    session.sync(slice::from_ref(&room)).await?;
    // The session reports a save that came back or is still queued.
    match tokio::task::coop::unconstrained(save.result::<Json>()).now_or_never() {
        Some(Ok(result)) => print_json(&result),
        Some(Err(error @ Error::NoResult)) if is_call => Err(error.into()),
        _ => Ok(()),
    }
}
