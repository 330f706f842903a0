//! `syncline keygen` and `syncline token`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use clap::Args;
use syncline::{Access, Json, Keys, Principal, Rights, RoomPattern};

use crate::args::{check_prefix, seconds};
use crate::{Ending, print};

#[derive(Args)]
#[command(
    after_help = "A pattern is a room's name, or a prefix that ends in `*`; quote it from the shell:
  syncline token --keys hub.keys --subject laptop --write 'team/*' --read news"
)]
pub struct TokenOptions {
    /// The file from `keygen`
    #[arg(long, value_name = "FILE")]
    keys: PathBuf,
    /// Who holds the token
    #[arg(long, value_name = "NAME")]
    subject: String,
    #[command(flatten)]
    rights: RightsOptions,
    /// Rooms to read, write and admit others to; '*' makes an operator
    #[arg(long, value_name = "PATTERN")]
    own: Vec<RoomPattern>,
    /// Something more that it says, for rules to read; a value that is not JSON is a string
    #[arg(long, value_name = "NAME=VALUE", value_parser = claim)]
    claim: Vec<(String, Json)>,
    /// How long it lasts: seconds, or a time such as 30m, 1h or 7d
    #[arg(long, value_name = "SECONDS", default_value = "86400", value_parser = seconds)]
    ttl: Duration,
}

#[derive(Debug, Args)]
pub struct RightsOptions {
    /// Rooms to read
    #[arg(long, value_name = "PATTERN")]
    read: Vec<RoomPattern>,
    /// Rooms to read and write
    #[arg(long, value_name = "PATTERN")]
    write: Vec<RoomPattern>,
    /// Rooms, and a prefix of the keys to read there
    #[arg(long, num_args = 2, value_names = ["PATTERN", "PREFIX"])]
    read_keys: Vec<String>,
    /// The same to read and write
    #[arg(long, num_args = 2, value_names = ["PATTERN", "PREFIX"])]
    write_keys: Vec<String>,
}

impl RightsOptions {
    pub fn rights(self) -> anyhow::Result<Rights> {
        let pairs = |words: &[String]| {
            let pair = |[rooms, prefix]: &[String; 2]| {
                check_prefix(prefix).map_err(anyhow::Error::msg)?;
                Ok((rooms.parse().with_context(|| format!("{rooms:?}"))?, prefix.clone()))
            };
            words.as_chunks().0.iter().map(pair).collect::<anyhow::Result<_>>()
        };
        let mut rights = Rights::default();
        (rights.read, rights.write) = (self.read.into(), self.write.into());
        (rights.read_keys, rights.write_keys) = (pairs(&self.read_keys)?, pairs(&self.write_keys)?);
        Ok(rights)
    }
}

fn claim(text: &str) -> anyhow::Result<(String, Json)> {
    let (name, value) =
        text.split_once('=').context("expected a name and a value, such as org=acme")?;
    anyhow::ensure!(
        !Keys::RESERVED_CLAIMS.contains(&name),
        "a hub reads the claim {name} itself, so it cannot be given here"
    );
    Ok((name.into(), value.parse().or_else(|_| Json::new(value))?))
}

pub fn keygen(file: &Path, rotate: bool) -> anyhow::Result<Ending> {
    let keys = if rotate { Keys::load(file)?.rotated() } else { Keys::generate() }?;
    keys.save(file, rotate)?;
    Ok(Ending::Done)
}

pub fn token(options: TokenOptions) -> anyhow::Result<Ending> {
    let mut access = Access::new(Principal::new(options.subject));
    (access.rights, access.owns) = (options.rights.rights()?, options.own.into());
    access.claims = Some(Json::new(&BTreeMap::from_iter(options.claim))?);
    print(Keys::load(options.keys)?.sign(&access, options.ttl)?.expose())?;
    Ok(Ending::Done)
}
