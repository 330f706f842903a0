//! The `syncline` command, as scripts use it.
// The harness sends signals and sets limits through `sh`, and folders are compared by inode.
#![cfg(unix)]

mod access;
mod archives;
mod big_folders;
mod commands;
mod crashes;
mod deletion;
mod disks;
#[cfg(target_os = "linux")]
mod failing_disks;
mod first_release;
mod folder_leaks;
mod folder_losses;
mod folder_merges;
mod folder_upkeep;
mod folders;
mod frame;
mod harness;
mod history;
mod http;
mod http_blobs;
mod http_history;
mod input;
mod many_rooms;
mod operating;
mod parts;
mod queries;
mod rebasing;
mod reporting;
mod rules;
mod settings;
mod sharing;
mod sign_in;
mod traces;
mod web;
mod webhooks;
