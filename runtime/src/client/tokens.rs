//! The task that gets a replica the tokens that it asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use syncline_replica::TokenNeed;
use syncline_wire::native::Token;
use tokio::time::timeout;

use super::shared::Shared;

pub(super) type Provider =
    Box<dyn Fn(TokenNeed) -> BoxFuture<'static, Result<Token, String>> + Send>;

pub(super) async fn run(shared: Arc<Shared>, provider: Provider, patience: Duration) {
    let closing = Arc::clone(&shared);
    let provide = async move {
        loop {
            let need = shared.wait(|state| state.replica.poll_token_need(Instant::now())).await;
            let token = timeout(patience, provider(need)).await;
            let token = token.unwrap_or_else(|_| Err(format!("it took over {patience:?}")));
            shared.update(|replica| replica.token_provided(token));
        }
    };
    closing.unless_closing::<()>(provide).await;
}
