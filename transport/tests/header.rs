//! The C header is generated from the code.

use std::{env, fs};

/// After changing the C ABI, run this with `SYNCLINE_REGENERATE=1`.
#[test]
fn the_header_matches_the_code() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config {
        language: cbindgen::Language::C,
        header: Some("/* Generated from src/ffi.rs by tests/header.rs. */".into()),
        include_guard: Some("SYNCLINE_FFI_H".into()),
        cpp_compat: true,
        usize_is_size_t: true,
        enumeration: cbindgen::EnumConfig { prefix_with_name: true, ..Default::default() },
        ..Default::default()
    };
    let bindings =
        cbindgen::Builder::new().with_config(config).with_src(root.join("src/ffi.rs")).generate();
    let mut generated = Vec::new();
    bindings.unwrap().write(&mut generated);

    let committed = root.join("include/syncline_ffi.h");
    if env::var_os("SYNCLINE_REGENERATE").is_some() {
        fs::write(&committed, &generated).unwrap();
    }
    let (committed, generated) =
        (fs::read_to_string(committed).unwrap(), String::from_utf8(generated).unwrap());
    assert!(committed.lines().eq(generated.lines()), "syncline_ffi.h and ffi.rs differ");
}
