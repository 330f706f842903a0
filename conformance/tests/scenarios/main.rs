//! The shipped replica and hub machines, one step at a time.

mod bootstrap;
mod charts;
mod copies;
mod forks;
mod history;
mod hooks;
mod kinds;
mod links;
mod moves;
mod order;
mod predictions;
mod queries;
mod rebase;
mod renewals;
mod runs;
mod script;
mod tabs;
mod terms;
mod unique;
