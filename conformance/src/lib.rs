//! Checks Syncline from the outside, through the crates' public APIs.
//!
//! [`replay_folder`] runs JSON fixtures, whose format `docs/conformance.md` describes. [`World`]
//! runs the shipped replica and hub machines on one thread, in virtual time.

mod codecs;
mod facts;
mod models;
mod runner;
mod world;

pub use runner::{Report, Verdict, replay, replay_folder};
pub use world::{Direction, Link, World};

/// The folder of the project's own fixtures.
pub const OWN_FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");
