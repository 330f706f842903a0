//! The families of cases. To add one, write a module and list its `run` here.

mod outbox;
mod text_local;
mod wire;

use anyhow::Result;

use crate::Comparison;

pub const FAMILIES: &[fn(&mut Comparison) -> Result<()>] =
    &[text_local::run, wire::run, outbox::run];
