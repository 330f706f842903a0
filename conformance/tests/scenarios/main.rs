//! The shipped replica and hub machines, one step at a time.

mod bootstrap;
mod forks;
mod hooks;
mod kinds;
mod links;
mod moves;
mod order;
mod rebase;
mod renewals;
mod runs;
mod script;
mod tabs;
mod terms;
