//! The client's machine as WebAssembly. The npm package's TypeScript gives it a disk, sockets and timers.
//!
//! Nothing here decides anything about sync. It carries the [`Engine`](syncline_replica::engine::Engine)'s
//! calls and effects over the boundary, where positions in texts count UTF-16 units.

// Only JavaScript holds its types.
#![allow(missing_debug_implementations)]

mod archives;
mod blobs;
mod core;
mod driver;
mod error;
mod forecast;
mod js;
mod link;
#[cfg(target_arch = "wasm32")]
mod memory;
mod options;
mod patches;
mod query;
mod records;
mod reports;
mod requests;
mod room;
mod undo;
mod watches;
