//! Puts hubs under a bounded load, on loopback and with fsync on, and prints what they do.

mod bootstrap;
mod connections;
mod latency;
mod parts;
mod throughput;

use std::ffi::OsString;

use anyhow::Result;
use clap::{Parser, Subcommand};
use syncline_wire::RoomName;

/// Measure hubs that this program starts. Memory figures need Linux.
#[derive(Parser)]
struct Options {
    /// A scratch database, as postgres://…; by default a temporary folder
    #[arg(long, global = true, value_name = "URL")]
    store: Option<OsString>,
    #[command(subcommand)]
    scenario: Scenario,
}

#[derive(Subcommand)]
enum Scenario {
    /// The time from a client's edit to each reader
    Latency(latency::Options),
    /// The memory of idle connections, and the time until all are back after a crash
    Connections(connections::Options),
    /// The time and the hub's memory for sending a large room to new replicas
    Bootstrap(bootstrap::Options),
    /// The hub's time and memory for a room that is larger than its cache
    Large(parts::Large),
    /// Saves a second to readers who each follow a part of one room
    Readers(parts::Readers),
    /// Accepted saves a second
    Throughput(throughput::Options),
}

fn main() -> Result<()> {
    syncline_benches::load::serve_if_asked()?;
    let (Options { store, scenario }, folder) = (Options::parse(), tempfile::tempdir()?);
    let store = store.unwrap_or_else(|| folder.path().into());
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        match scenario {
            Scenario::Latency(options) => latency::run(&store, options).await,
            Scenario::Connections(options) => connections::run(&store, options).await,
            Scenario::Bootstrap(options) => bootstrap::run(&store, options).await,
            Scenario::Large(options) => parts::large(&store, options).await,
            Scenario::Readers(options) => parts::readers(&store, options).await,
            Scenario::Throughput(options) => throughput::run(&store, options).await,
        }
    })
}

/// A room that no earlier run has used.
fn new_room() -> RoomName {
    format!("load/{:x}", fastrand::u64(..)).parse().expect("it is letters and digits")
}
