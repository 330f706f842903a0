//! The client and the hub through their public API.

mod basics;
mod deciding;
mod harness;
mod reading;
mod storage;
