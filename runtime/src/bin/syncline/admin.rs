//! The commands that run a hub or work on its store.

use std::io;
use std::path::Path;

use syncline::Hub;
use syncline::store::SqliteHubAdmin;

use crate::args::{ServeOptions, StoreOption};
use crate::{Ending, print, stop_requested};

pub async fn serve(options: ServeOptions) -> anyhow::Result<Ending> {
    let folder = options.store.folder()?;
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).init();
    let stop = stop_requested()?;
    let hub = Hub::builder(folder).listen(options.listen).start().await?;
    print(format_args!("listening on {}", hub.url()))?;
    stop.await;
    hub.shutdown().await;
    Ok(Ending::Done)
}

pub fn backup(store: StoreOption, destination: &Path) -> anyhow::Result<Ending> {
    SqliteHubAdmin::open(store.folder()?)?.backup(destination)?;
    Ok(Ending::Done)
}

pub fn hold(store: StoreOption, reason: Option<&str>) -> anyhow::Result<Ending> {
    SqliteHubAdmin::open(store.folder()?)?.set_hold(reason)?;
    Ok(Ending::Done)
}
