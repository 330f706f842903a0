//! What a page's commands name outside the hub, and the test's own on loopback that takes its place.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;

use crate::markdown::root;
use crate::server::Server;
use crate::web::{Message, Mock};

/// What the manual writes for the hub's address.
pub const SHOWN_ADDRESS: &str = "127.0.0.1:7420";

/// What it writes for a database. Each mention is a new and empty one.
pub const SHOWN_DATABASE: &str = "postgres://USER@HOST/NAME";

#[derive(Default)]
pub struct StandIns {
    pub webhook: Option<Mock>,
    pub provider: Option<Mock>,
    /// The URL of each that has been made.
    pub databases: Vec<String>,
    server: Option<Server>,
}

impl StandIns {
    /// Gives the command with these in it. It fails if the command would reach anything else.
    pub fn put_into(&mut self, command: &str) -> Result<String> {
        let (mut local, mut option) = (String::new(), "");
        for piece in command.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end();
            local += &self.replace(option, word)?;
            local += &piece[word.len()..];
            if !["", "\\"].contains(&word) {
                option = word;
            }
        }
        Ok(local)
    }

    fn replace(&mut self, option: &str, word: &str) -> Result<String> {
        Ok(match (option, word) {
            (_, "" | "\\") => word.into(),
            (_, SHOWN_DATABASE) => self.add_database(),
            ("--listen", _) => listener(word)?,
            ("--webhook", _) => self.webhook.insert(Mock::start(200, "")).url.clone(),
            ("--jwks", _) => self.provider.insert(Mock::start(200, key_set()?)).url.clone(),
            // The hub compares these with what it is sent, and never calls them.
            ("--issuer" | "--audience" | "--auth-proxy", _) => word.into(),
            _ => {
                let is_hub = word.split("://").skip(1).all(|rest| rest.starts_with(SHOWN_ADDRESS));
                ensure!(is_hub, "nothing stands in for {word}");
                word.into()
            }
        })
    }

    fn add_database(&mut self) -> String {
        let server = self.server.get_or_insert_with(Server::start);
        let name = format!("manual{}", self.databases.len());
        server.sql(&format!("CREATE DATABASE {name}"));
        let url = format!("postgres://syncline@127.0.0.1:{}/{name}", server.port);
        self.databases.push(url.clone());
        url
    }
}

pub fn next_request(mock: &Mock) -> Result<Message> {
    let request = mock.requests.recv_timeout(Duration::from_secs(120));
    Ok(request.context("the hub has not called")?.0)
}

/// What the tracker's README takes for granted: its rules, a built app and a certificate.
pub fn add_tracker_files(folder: &Path) -> Result<()> {
    fs::copy(root().join("web/examples/tracker/rules.js"), folder.join("rules.js"))?;
    fs::create_dir(folder.join("dist"))?;
    fs::write(folder.join("dist/index.html"), "<!doctype html>")?;
    let certified = rcgen::generate_simple_self_signed(["localhost".into()])?;
    fs::write(folder.join("chain.pem"), certified.cert.pem())?;
    Ok(fs::write(folder.join("key.pem"), certified.signing_key.serialize_pem())?)
}

/// The same kind of address, with a free port on loopback or a socket in the scratch folder.
fn listener(address: &str) -> Result<String> {
    if let Some(name) = address.strip_prefix("unix:///run/") {
        return Ok(format!("unix://\"$HOME\"/{name}"));
    }
    match [SHOWN_ADDRESS, "127.0.0.1:7421", "0.0.0.0:7420"].iter().find(|it| address.contains(*it))
    {
        Some(shown) => Ok(address.replace(shown, "127.0.0.1:0")),
        None => bail!("a test cannot listen on {address}"),
    }
}

fn key_set() -> Result<serde_json::Value> {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519)?;
    let public = URL_SAFE_NO_PAD.encode(pair.public_key_raw());
    Ok(json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "kid": "one", "x": public }] }))
}

#[test]
fn a_command_that_would_reach_anything_else_is_refused() {
    for command in [
        "curl http://elsewhere.invalid/",
        "syncline --hub ws://127.0.0.1:7421 dump room",
        "syncline serve --listen \\\n    [::]:7420",
    ] {
        assert!(StandIns::default().put_into(command).is_err(), "{command}");
    }
}
