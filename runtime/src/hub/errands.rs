//! What a link of any kind waits for beside its peer: the check of its token, and its work on blobs.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use futures_util::future::Either;
use syncline_replica::{Access, Authority};
use syncline_wire::native::{Token, TokenFault};
use tokio::time::timeout;

use super::blobs;
use super::shared::{Seat, Shared};

/// Runs them for as long as the link lasts.
pub(super) async fn run(seat: &Seat) -> Infallible {
    let next = |authority: &mut Authority, id| {
        let token = authority.poll_token(id).map(Either::Left);
        token.or_else(|| authority.poll_blob_task(id).map(Either::Right))
    };
    loop {
        // Boxed, since a link seldom comes here.
        match seat.wait(next).await {
            Either::Left(token) => Box::pin(check(seat, token)).await,
            Either::Right(task) => Box::pin(blobs::serve(seat, task)).await,
        }
    }
}

async fn check(seat: &Seat, token: Token) {
    let verdict = timeout(seat.shared.timing.handshake / 2, access_of(&seat.shared, &token)).await;
    let verdict = verdict.unwrap_or(Err(TokenFault::Unchecked));
    seat.with(|authority, id| authority.checked(id, verdict, Instant::now(), SystemTime::now()));
    seat.shared.to_timer.notify_one();
}

async fn access_of(shared: &Shared, token: &Token) -> Result<Access, TokenFault> {
    let authenticator = shared.authenticator.as_ref().map(|it| Arc::clone(&it.read()));
    let access = authenticator.ok_or(TokenFault::Unchecked)?.authenticate(token).await?;
    let principal = access.principal.clone();
    tracing::debug!(principal = principal.as_str(), "a token is sound");
    let Some(rules) =
        Some(shared.rules.read()).filter(|rules| rules.has_rights()).map(|it| it.clone())
    else {
        return Ok(access);
    };
    shared.workers.run(move || rules.grant(access)).await.map_err(|denial| {
        tracing::warn!(principal = principal.as_str(), %denial, "the rule for rights has refused a token");
        TokenFault::Invalid
    })
}
