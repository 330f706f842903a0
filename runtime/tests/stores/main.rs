//! Both stores of a hub, and hubs that share PostgreSQL. The tests that start a server are ignored by default.
#![cfg(unix)]

#[path = "../cli/harness.rs"]
#[expect(dead_code, reason = "the command's own tests use the rest")]
mod harness;
mod processes;
mod samples;
mod server;
mod setup;
mod suite;
mod two_hubs;
