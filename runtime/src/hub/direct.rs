//! A link with no frames, for an HTTP request or for the hub's own work.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use syncline_replica::direct::{
    CellPage, CellRange, Image, Proposal, Reading, Request, Response, SaveRange,
};
use syncline_replica::{AcceptedSaves, Authority, Credential, LinkError, LinkId};
use syncline_wire::native::{Blob, Question, Reason, Reply, Unavailable, Verdict};
use syncline_wire::{Epoch, RoomName};
use tokio::time::sleep;

use super::errands;
use super::purpose::Role;
use super::shared::{Peer, Seat, Shared};
use crate::store::StorageError;

/// A wait up to this long is made here, and any longer one is left to whoever asks.
const SHORT_WAIT: Duration = Duration::from_millis(250);

pub(super) struct Direct {
    seat: Arc<Seat>,
    errands: BoxFuture<'static, Infallible>,
}

/// Why a request has not been carried out.
#[derive(Debug, thiserror::Error)]
pub(super) enum Setback {
    #[error(transparent)]
    Closed(#[from] LinkError),
    #[error("{}", .0.detail)]
    Unavailable(Unavailable),
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error("{}", .0.detail)]
    Refused(Reason),
    /// The asker is to wait for this long.
    #[error("{1}")]
    Paced(Duration, String),
    /// The hub cannot do it for anyone now.
    #[error("{0}")]
    Busy(String),
}

impl Setback {
    /// For a response that does not fit its request.
    pub(super) fn odd() -> Self {
        Self::Busy("the hub has answered another request".into())
    }
}

impl Direct {
    /// Waits until it is let in.
    pub(super) async fn open(
        shared: &Arc<Shared>,
        credential: Credential,
    ) -> Result<Self, Setback> {
        let seat = Arc::new(Arc::clone(shared).seat(Peer { credential, role: Role::Direct }));
        let own = Arc::clone(&seat);
        let mut link = Self { seat, errands: async move { errands::run(&own).await }.boxed() };
        let decided = |authority: &mut Authority, id| match authority.is_let_in(id) {
            true => Some(Ok(())),
            false => authority.poll_response(id).map(|response| response.map(drop)),
        };
        link.wait(decided).await?;
        Ok(link)
    }

    pub(super) fn shared(&self) -> &Shared {
        &self.seat.shared
    }

    async fn wait<T>(&mut self, check: impl FnMut(&mut Authority, LinkId) -> Option<T>) -> T {
        tokio::select! {
            biased;
            never = &mut self.errands => match never {},
            answer = self.seat.wait(check) => answer,
        }
    }

    async fn send(&mut self, request: Request) -> Result<Response, Setback> {
        // A token that is being checked again may yet be refused.
        self.wait(|authority, id| {
            (authority.wants_input(id) || authority.is_closing(id)).then_some(())
        })
        .await;
        self.seat.with(|authority, id| authority.request(id, request, Instant::now()));
        match self.wait(Authority::poll_response).await? {
            Response::Unavailable(why) => Err(Setback::Unavailable(why)),
            response => Ok(response),
        }
    }

    /// Waits if that is short, and if the request has not taken too long. Returns whether it has.
    async fn has_waited(&mut self, wait: Duration, since: Instant) -> bool {
        let is_short = wait <= SHORT_WAIT && since.elapsed() < self.shared().timing.request;
        if is_short {
            sleep(wait).await;
        }
        is_short
    }

    pub(super) async fn ask(&mut self, question: Question) -> Result<Reply, Setback> {
        let since = Instant::now();
        loop {
            let (wait, detail) = match self.send(Request::Ask(question.clone())).await? {
                Response::Reply(Reply::Refused(reason)) => return Err(Setback::Refused(reason)),
                Response::Reply(Reply::Later { wait_micros, detail }) => {
                    (Duration::from_micros(wait_micros), detail)
                }
                Response::Reply(reply) => return Ok(reply),
                _ => return Err(Setback::odd()),
            };
            if !self.has_waited(wait, since).await {
                let is_paced = matches!(question, Question::Operate { .. });
                return Err(if is_paced {
                    Setback::Paced(wait, detail)
                } else {
                    Setback::Busy(detail)
                });
            }
        }
    }

    /// Gives the verdict once it is on disk.
    pub(super) async fn write(
        &mut self,
        room: &RoomName,
        proposal: Proposal,
    ) -> Result<Verdict, Setback> {
        let since = Instant::now();
        loop {
            for blob in proposal.blobs() {
                self.keep(room, blob).await?;
            }
            let deferral = match self.send(Request::Write(room.clone(), proposal.clone())).await? {
                Response::Verdict(verdict) => return Ok(verdict),
                Response::Deferred(deferral) => deferral,
                _ => return Err(Setback::odd()),
            };
            match deferral.wait_micros.map(Duration::from_micros) {
                Some(wait) if self.has_waited(wait, since).await => {}
                Some(wait) => return Err(Setback::Paced(wait, deferral.detail)),
                None => return Err(Setback::Busy(deferral.detail)),
            }
        }
    }

    /// Uses a blob, if the room has it, so that it is not collected before a save names it.
    async fn keep(&mut self, room: &RoomName, blob: Blob) -> Result<(), Setback> {
        let used = async {
            self.ask(Question::GetBlob { room: room.clone(), blob, offset: 0, length: 0 }).await?;
            self.ask(Question::PutBlob {
                room: room.clone(),
                blob,
                offset: 0,
                chunk: Default::default(),
            })
            .await
        };
        match used.await {
            // The save's verdict tells of that.
            Ok(_) | Err(Setback::Refused(_)) => Ok(()),
            Err(setback) => Err(setback),
        }
    }

    async fn read<T: Send + 'static>(
        &mut self,
        room: &RoomName,
        reading: Reading,
        take: impl FnOnce(&Image) -> Result<T, StorageError> + Send + 'static,
    ) -> Result<T, Setback> {
        let Response::Image(image) = self.send(Request::Read(room.clone(), reading)).await? else {
            return Err(Setback::odd());
        };
        Ok(self.seat.shared.workers.run(move || take(&image)).await?)
    }

    pub(super) async fn cells(
        &mut self,
        room: &RoomName,
        range: CellRange,
    ) -> Result<CellPage, Setback> {
        self.read(room, Reading::Cells(range.clone()), move |image| image.cells(&range)).await
    }

    /// The next saves, and the room's epoch.
    pub(super) async fn saves(
        &mut self,
        room: &RoomName,
        range: SaveRange,
    ) -> Result<(AcceptedSaves, Epoch), Setback> {
        let (name, reading) = (room.clone(), Reading::Saves(range.clone()));
        self.read(room, reading, move |image| Ok((image.saves(&name, &range)?, image.epoch())))
            .await
    }

    /// Waits until the room that it has last read is at another epoch.
    pub(super) async fn moved_from(&mut self, epoch: Epoch) -> Result<(), Setback> {
        self.wait(|authority, id| match authority.poll_response(id) {
            Some(Ok(Response::Unavailable(why))) => Some(Err(Setback::Unavailable(why))),
            Some(Err(error)) => Some(Err(error.into())),
            _ => authority.followed_epoch(id).filter(|now| *now != epoch).map(|_| Ok(())),
        })
        .await
    }
}
