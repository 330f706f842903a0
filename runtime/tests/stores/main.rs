//! Both stores of a hub, and hubs that share PostgreSQL. The tests that start a server are ignored by default.
#![cfg(unix)]

mod backend;
mod failover;
#[path = "../cli/harness.rs"]
#[expect(dead_code, reason = "the command's own tests use the rest")]
mod harness;
mod history;
mod large_rooms;
mod pooler;
mod processes;
mod samples;
mod server;
mod setup;
mod standby;
mod suite;
mod two_hubs;
mod urls;
#[path = "../cli/web.rs"]
#[expect(dead_code, reason = "the same")]
mod web;
