//! The `syncline` command, as scripts use it.

mod access;
mod commands;
mod crashes;
mod disks;
mod frame;
mod harness;
mod input;
mod operating;
mod traces;
