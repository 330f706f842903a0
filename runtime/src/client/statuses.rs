//! A replica's status as it changes.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream, Stream, StreamExt};
use syncline_replica::Status;

use super::shared::Shared;

/// The status now, and then each different one, from [`Client::statuses`](super::Client::statuses).
/// A slow consumer gets the latest. It ends when the client closes.
pub struct Statuses(BoxStream<'static, Status>);

impl Statuses {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let next = |(shared, last): (Arc<Shared>, Option<Status>)| async move {
            let status =
                shared.wait_for_status(|status| Some(status) != last.as_ref()).await.ok()?;
            Some((status.clone(), (shared, Some(status))))
        };
        Self(stream::unfold((shared, None), next).fuse().boxed())
    }

    /// The next status.
    pub async fn next(&mut self) -> Option<Status> {
        self.0.next().await
    }
}

impl Stream for Statuses {
    type Item = Status;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Status>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for Statuses {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Statuses").finish_non_exhaustive()
    }
}
