//! `room/`: what a trace costs an app, which makes a save of each transaction.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use loro::LoroDoc;
use syncline::{CellValue, Client, Room};
use syncline_benches::load::Server;
use syncline_benches::{Contender, Row, Trace, race};
use syncline_crdt::{Crdt, Text};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

use super::editors::Editor;
use crate::Comparison;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    comparison.for_each_trace("room/typing/", |case, trace| {
        let (trace, runtime) = (trace.into_ascii(), Runtime::new()?);
        let ours = Contender::new(Text::NAME, || {
            runtime.block_on(type_offline(tempfile::tempdir()?.path(), &trace))
        });
        let theirs = Contender::new(LoroDoc::NAME, || {
            let mut updates = Vec::new();
            let text = LoroDoc::replay(&trace, Some(&mut updates))?.text();
            black_box(updates);
            Ok(text)
        });
        race(case, &trace.end, ours, vec![theirs])
    })?;
    comparison.for_each_trace("room/catch-up/", |case, trace| {
        Runtime::new()?.block_on(catch_up(case, &trace))
    })
}

fn text_of(room: &Room) -> Result<String> {
    room.get("text")
        .and_then(|value| if let CellValue::Text(text) = value { Some(text) } else { None })
        .context("there is no text")
}

/// From opening a new replica until it is closed, with every save on its disk.
async fn type_offline(folder: &Path, trace: &Trace) -> Result<String> {
    let client = Client::builder(folder).open().await?;
    let room = client.room("room").await?;
    for patches in trace.transactions() {
        room.edit(|tx| {
            let mut text = tx.text("text")?;
            patches.iter().try_for_each(|patch| text.splice(patch.pos, patch.delete, &patch.insert))
        })?;
    }
    let text = text_of(&room)?;
    client.close().await?;
    Ok(text)
}

/// All the bytes that pass in either direction while the queue reaches the hub, and then a new replica the text.
async fn catch_up(case: &str, trace: &Trace) -> Result<Row> {
    let folder = tempfile::tempdir()?;
    type_offline(&folder.path().join("first"), trace).await?;
    let (hub, bytes) = (Server::hub(folder.path().join("hub"))?, Arc::new(AtomicU64::new(0)));
    for replica in ["first", "second"] {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("ws://{}", listener.local_addr()?);
        let relay = tokio::spawn(count(
            listener,
            hub.url.trim_start_matches("ws://").to_owned(),
            Arc::clone(&bytes),
        ));
        let client = Client::builder(folder.path().join(replica)).hub(&url).open().await?;
        let room = client.room("room").await?;
        room.sync().await?;
        ensure!(
            text_of(&room)? == trace.end && room.drafts().is_empty(),
            "the {replica} replica has the wrong text"
        );
        client.close().await?;
        relay.await??;
        eprintln!("{case}: {} bytes after the {replica} replica", bytes.load(Ordering::Relaxed));
    }
    let snapshot = Text::replay(trace, None)?.encode().len();
    Ok(Row::cost(
        case,
        "bytes",
        bytes.load(Ordering::Relaxed) as f64,
        "its snapshot",
        snapshot as f64,
    ))
}

/// Relays one connection.
async fn count(listener: TcpListener, hub: String, bytes: Arc<AtomicU64>) -> Result<()> {
    let (mut client, mut hub) = (listener.accept().await?.0, TcpStream::connect(hub).await?);
    let ((from_client, to_client), (from_hub, to_hub)) = (client.split(), hub.split());
    let pass = async |mut from: ReadHalf<'_>, mut to: WriteHalf<'_>| {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer).await
            && to.write_all(&buffer[..count]).await.is_ok()
        {
            bytes.fetch_add(count as u64, Ordering::Relaxed);
        }
        Ok(())
    };
    tokio::select! {
        ended = pass(from_client, to_hub) => ended,
        ended = pass(from_hub, to_client) => ended,
    }
}
