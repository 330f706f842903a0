//! The commands that work on a hub's store.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use clap::Args;
use syncline::Webhook;
use syncline::store::{HubStore, Postgres, SqliteHubAdmin};

use crate::{Ending, complain, print};

#[derive(Clone, Args)]
pub struct StoreOption {
    /// The hub's folder, or postgres://USER@HOST/NAME; the variable keeps a password out of the process list
    #[arg(
        long,
        env = "SYNCLINE_STORE",
        value_name = "PATH | URL",
        default_value = "./syncline-hub",
        hide_env_values = true
    )]
    store: PathBuf,
}

pub enum Store {
    Folder(PathBuf),
    Postgres(Postgres),
}

impl StoreOption {
    fn url(&self) -> anyhow::Result<Option<&str>> {
        let is_no_path = |text: &&str| {
            ["://", "host=", "dbname=", "password="].iter().any(|part| text.contains(part))
        };
        let url = self.store.to_str().filter(is_no_path);
        ensure!(url.is_none_or(Postgres::is_url), "--store takes a folder or a postgres:// URL");
        Ok(url)
    }

    pub async fn open(self) -> anyhow::Result<Store> {
        Ok(match self.url()? {
            Some(url) => Store::Postgres(Postgres::connect(url).await?),
            None => Store::Folder(self.store),
        })
    }
}

pub async fn restore(backup: Option<&Path>, store: StoreOption) -> anyhow::Result<Ending> {
    match (backup, store.open().await?) {
        (Some(backup), Store::Folder(folder)) => SqliteHubAdmin::open(backup)?.restore(folder)?,
        (Some(backup), Store::Postgres(store)) => _ = store.restore(backup).await?,
        (None, Store::Postgres(store)) => store.close_admissions().await?,
        (None, Store::Folder(_)) => bail!("--in-place is for a store in PostgreSQL"),
    }
    complain(
        "restored; revoke again what was revoked since the backup, then run `syncline admission reopen`",
    );
    Ok(Ending::Done)
}

pub fn backup(store: StoreOption, destination: &Path) -> anyhow::Result<Ending> {
    ensure!(
        store.url()?.is_none(),
        "back PostgreSQL up with its own tools, such as `pg_dump --schema syncline`"
    );
    SqliteHubAdmin::open(store.store)?.backup(destination)?;
    Ok(Ending::Done)
}

pub async fn migrate(folder: &Path, url: &str) -> anyhow::Result<Ending> {
    let rooms = Postgres::connect(url).await?.move_from(folder).await;
    let rooms = rooms.with_context(|| format!("cannot move {}", folder.display()))?;
    complain(format_args!("moved {rooms} rooms; the folder is kept, with a hold on writes"));
    Ok(Ending::Done)
}

pub async fn hold(store: StoreOption, reason: Option<String>) -> anyhow::Result<Ending> {
    match store.open().await? {
        Store::Folder(folder) => SqliteHubAdmin::open(folder)?.set_hold(reason.as_deref())?,
        Store::Postgres(store) => store.set_hold(reason).await?,
    }
    Ok(Ending::Done)
}

pub async fn webhook_secret(store: StoreOption) -> anyhow::Result<Ending> {
    let secret = match store.open().await? {
        Store::Folder(folder) => {
            Webhook::stored_secret(async |room| SqliteHubAdmin::open(folder)?.load(&room)).await?
        }
        Store::Postgres(store) => {
            Webhook::stored_secret(async |room| store.load(room).await).await?
        }
    };
    print(secret.context("the store has none; a hub makes one when it starts with --webhook and without --webhook-secret")?)?;
    Ok(Ending::Done)
}
