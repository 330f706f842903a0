//! The client and the hub through their public API.

mod admissions;
mod attachments;
mod backend;
mod basics;
mod blobs;
mod closures;
mod deciding;
mod discovery;
mod documents;
mod guarded;
mod harness;
mod inspector;
mod isolation;
mod limits;
mod meshes;
mod owners;
mod parts;
mod plain_links;
mod presence;
mod queries;
mod queues;
mod reading;
mod storage;
mod tokens;
mod undo;
mod updates;
