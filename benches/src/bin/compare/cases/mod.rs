//! The families of cases. To add one, write a module and list its `run` here.

mod collections;
mod document;
mod editors;
mod folder;
mod histories;
mod history;
mod hocuspocus;
mod hub;
mod isolation;
mod outbox;
mod parts;
mod query;
mod reactive;
mod reactive_libraries;
mod rich;
mod rich_editors;
mod room;
mod rope;
mod text_local;
mod text_merge;
mod text_remote;
mod text_stored;
mod wire;

use anyhow::Result;

use crate::Comparison;

pub const FAMILIES: &[fn(&mut Comparison) -> Result<()>] = &[
    text_local::run,
    text_remote::run,
    text_merge::run,
    text_stored::run,
    rich::run,
    document::run,
    room::run,
    collections::run,
    reactive::run,
    query::run,
    wire::run,
    outbox::run,
    hub::run,
    history::run,
    parts::run,
    isolation::run,
    folder::run,
];
