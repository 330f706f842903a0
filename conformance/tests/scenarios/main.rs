//! The shipped replica and hub machines, one step at a time.

mod bootstrap;
mod forks;
mod hooks;
mod links;
mod script;
mod terms;
