//! The `syncline` command, as scripts use it.

mod access;
mod big_folders;
mod commands;
mod crashes;
mod disks;
mod folders;
mod frame;
mod harness;
mod input;
mod operating;
mod traces;
