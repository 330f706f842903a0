//! Stores that a release wrote. They are never written again, and every later release must open them.

mod v1;
mod v2;

use std::path::Path;
use std::process::Command;

use syncline::Mesh;

use crate::harness::{Hub, World};

/// A world that has the samples under these paths.
fn copy_of(paths: &[&str]) -> World {
    let (world, mut copy) = (World::new(), Command::new("cp"));
    copy.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/samples"));
    assert!(copy.arg("-R").args(paths).arg(world.path("")).status().unwrap().success());
    world
}

/// A hub on which nothing in a sample expires, however old that gets.
fn ageless_hub(store: &Path, keys: &str) -> Hub {
    Hub::with(store, &["--keys", keys, "--history", "all", "--keep-keys", "100years"])
}

async fn mesh_of(world: &World) -> Mesh {
    Mesh::builder(world.path("mesh")).secret("any secret will do here").open().await.unwrap()
}
