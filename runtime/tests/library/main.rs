//! The client and the hub through their public API.

mod admissions;
mod basics;
mod deciding;
mod guarded;
mod harness;
mod limits;
mod meshes;
mod reading;
mod storage;
mod tokens;
