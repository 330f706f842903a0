//! The published `.proto` is the source of the codec's message types.

use std::path::Path;
use std::{env, fs};

/// After editing the `.proto`, run this with `SYNCLINE_REGENERATE=1`.
#[test]
fn the_proto_file_matches_the_code() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let out = tempfile::tempdir().unwrap();
    let descriptors = protox::compile(["syncline.proto"], [root.join("proto")]).unwrap();
    prost_build::Config::new()
        .bytes(["."])
        .disable_comments(["."])
        .out_dir(out.path())
        .compile_fds(descriptors)
        .unwrap();
    let generated = fs::read_to_string(out.path().join("syncline.v1.rs")).unwrap();

    let committed = root.join("src/codec/protobuf/generated.rs");
    if env::var_os("SYNCLINE_REGENERATE").is_some() {
        fs::write(&committed, &generated).unwrap();
    }
    let committed = fs::read_to_string(committed).unwrap();
    assert!(committed.lines().eq(generated.lines()), "generated.rs and syncline.proto differ");
}
