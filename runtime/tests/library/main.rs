//! The client and the hub through their public API.

mod admissions;
mod basics;
mod blobs;
mod deciding;
mod discovery;
mod guarded;
mod harness;
mod inspector;
mod limits;
mod meshes;
mod presence;
mod reading;
mod storage;
mod tokens;
