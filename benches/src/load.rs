//! Loading a hub: its process, peers that do as little as the protocol allows, and the bare disk.

mod disk;
pub mod parts;
mod peer;
mod process;

pub use disk::insert_rows;
pub use peer::{Peer, put, submit};
pub use process::{Server, memory_of, serve_if_asked};

/// A JSON string that takes 64 bytes, and differs for each number.
pub fn value(number: u64) -> String {
    format!("{number:062}")
}
