//! Checks Syncline from the outside, through the crates' public APIs.
//!
//! [`replay_folder`] runs JSON fixtures, whose format `docs/reference/conformance.md` describes. [`World`]
//! runs the shipped replica and hub machines on one thread, in virtual time, a step at a time. The
//! [`simulation`] runs them under random faults.

mod codecs;
mod facts;
pub mod journal;
mod models;
mod runner;
pub mod simulation;
mod world;

pub use models::Verdict;
pub use runner::{Report, replay, replay_folder};
pub use world::{Direction, Link, World};

/// The folder of the project's own fixtures.
pub const OWN_FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures");
