//! The commands that work on a hub's store.

use std::path::Path;

use syncline::store::SqliteHubAdmin;

use crate::args::StoreOption;
use crate::{Ending, complain};

pub fn restore(backup: &Path, store: StoreOption) -> anyhow::Result<Ending> {
    SqliteHubAdmin::open(backup)?.restore(store.folder()?)?;
    complain(
        "restored; revoke again what was revoked since the backup, then run `syncline admission reopen`",
    );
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
