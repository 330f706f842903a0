//! Hocuspocus from npm, and as much of its protocol as a writer and a reader need.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use syncline_benches::load::{Peer, Server};
use yrs::encoding::read::{Cursor, Read};
use yrs::encoding::write::Write;

const PACKAGES: [&str; 2] = ["@hocuspocus/server@4.8", "yjs@13"];

/// The kinds of message.
const SYNC: u8 = 0;
const AUTH: u8 = 2;
const SYNC_STATUS: u8 = 8;

/// The kinds of sync message.
const STEP_1: u8 = 0;
const STEP_2: u8 = 1;
const UPDATE: u8 = 2;

/// Installs it beside this program the first time.
pub fn start() -> Result<Server> {
    let folder = std::env::current_exe()?.with_file_name("hocuspocus");
    if !folder.join("node_modules/@hocuspocus/server").exists() {
        let mut npm = Command::new("npm");
        npm.args(["install", "--ignore-scripts", "--loglevel=error", "--prefix"])
            .arg(&folder)
            .args(PACKAGES);
        let status =
            npm.stdout(Stdio::null()).status().context("`hub/fanout` needs Node.js and npm")?;
        ensure!(status.success(), "npm could not install Hocuspocus");
    }
    std::fs::write(folder.join("server.mjs"), include_str!("hocuspocus.mjs"))?;
    Server::start(Command::new("node").arg(folder.join("server.mjs")))
}

fn message(document: &str, kinds: [u8; 2], body: &[u8]) -> Bytes {
    let mut bytes = Vec::new();
    bytes.write_string(document);
    bytes.write_all(&kinds);
    bytes.write_buf(body);
    bytes.into()
}

fn parse(message: &[u8]) -> Result<(u8, Cursor<'_>)> {
    let mut rest = Cursor::new(message);
    rest.read_buf()?;
    Ok((rest.read_u8()?, rest))
}

pub fn update(document: &str, update: &[u8]) -> Bytes {
    message(document, [SYNC, UPDATE], update)
}

/// Returns once the server has sent the document.
pub async fn join(url: &str, document: &str) -> Result<Peer> {
    let (mut peer, empty_state_vector) = (Peer::dial(url).await?, [0]);
    peer.send([
        message(document, [AUTH, 0], b""),
        message(document, [SYNC, STEP_1], &empty_state_vector),
    ])
    .await?;
    while content(&peer.receive().await?)?.is_none() {}
    Ok(peer)
}

pub fn confirms(reply: Bytes) -> Result<usize> {
    let (kind, mut rest) = parse(&reply)?;
    ensure!(kind != SYNC_STATUS || rest.read_u8()? == 1, "Hocuspocus refused an update");
    Ok(usize::from(kind == SYNC_STATUS))
}

/// The Yjs update in a message, if it has one.
pub fn content(message: &[u8]) -> Result<Option<Vec<u8>>> {
    let (kind, mut rest) = parse(message)?;
    let has_update = kind == SYNC && matches!(rest.read_u8()?, STEP_2 | UPDATE);
    Ok(if has_update { Some(rest.read_buf()?.to_vec()) } else { None })
}
