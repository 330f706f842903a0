//! Having the hub name a version, revert, erase or delete. None of it is queued.

use syncline::history::{History, Keys, Overview, Point};
use syncline::{Error, ReasonCode, Room, RoomName};

use super::open;
use crate::session::Session;
use crate::{complain, print};

/// Without a result, it says what is known of the change.
async fn carry_out<T>(
    session: &mut Session,
    room: &Room,
    change: impl AsyncFn(History) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    let was_in_touch = session.is_in_touch();
    let done = session.inquire(room, async || change(room.history()).await).await?;
    match (&done, was_in_touch) {
        (Some(_), _) => {}
        (None, true) => complain("the hub may or may not have done it, and it is not queued"),
        (None, false) => complain("it has not been done, and it is not queued"),
    }
    Ok(done)
}

pub async fn name(
    session: &mut Session,
    room: &RoomName,
    name: &str,
    at: Point,
) -> anyhow::Result<()> {
    let room = open(session, room).await?;
    let epoch = carry_out(session, &room, async |it| it.name(name, at.clone()).await).await?;
    Ok(epoch.map_or(Ok(()), print)?)
}

pub async fn remove_name(session: &mut Session, room: &RoomName, name: &str) -> anyhow::Result<()> {
    let room = open(session, room).await?;
    Ok(carry_out(session, &room, async |it| it.remove_name(name).await).await.map(drop)?)
}

pub async fn revert(
    session: &mut Session,
    room: &RoomName,
    keys: Keys,
    to: Point,
    message: Option<&str>,
) -> anyhow::Result<()> {
    let room = open(session, room).await?;
    // A point that cannot be had is an error, and only a refusal of the save hands that back.
    let revert = async |history: History| {
        let Overview { epoch, erased, .. } = history.overview_at(to.clone()).await?;
        for (_, prefix) in erased.iter().filter(|it| it.0 > epoch) {
            if keys.covers(prefix) && prefix != keys.prefix() {
                complain(format_args!(
                    "{prefix:?} is left as it is, since its past has been erased"
                ));
            }
        }
        match history.revert(keys.clone(), epoch, message).await {
            Err(Error::Refused(reason)) if reason.code != ReasonCode::NotKept => Ok(Some(reason)),
            done => done.map(|_| None),
        }
    };
    if let Some(reason) = carry_out(session, &room, revert).await?.flatten() {
        complain(format_args!("{reason}; nothing was reverted"));
        session.note_returned(1);
    }
    Ok(())
}

pub async fn erase(session: &mut Session, room: &RoomName, prefix: &str) -> anyhow::Result<()> {
    let room = open(session, room).await?;
    Ok(carry_out(session, &room, async |it| it.erase(prefix).await).await.map(drop)?)
}

pub async fn delete_room(session: &mut Session, room: &RoomName) -> anyhow::Result<()> {
    let room = open(session, room).await?;
    if carry_out(session, &room, async |it| it.delete_room().await).await?.is_some() {
        session.client.collect_blobs().await?;
    }
    Ok(())
}
