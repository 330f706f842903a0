//! `syncline serve`.

use std::io;

use anyhow::bail;
use syncline::Hub;

use crate::args::ServeOptions;
use crate::{Ending, print, stop_requested};

pub async fn run(options: ServeOptions) -> anyhow::Result<Ending> {
    if options.store.to_string_lossy().contains("://") {
        bail!("--store takes a folder, not a URL");
    }
    tracing_subscriber::fmt().with_writer(io::stderr).with_target(false).init();
    let stop = stop_requested()?;
    let hub = Hub::builder(options.store).listen(options.listen).start().await?;
    print(format_args!("listening on {}", hub.url()))?;
    stop.await;
    hub.shutdown().await;
    Ok(Ending::Done)
}
