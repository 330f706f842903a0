//! The published `.proto` is the source of the codec's message types.

use std::path::Path;
use std::{env, fs};

/// After editing the `.proto`, run this with `SYNCLINE_REGENERATE=1`.
#[test]
fn the_proto_file_matches_the_code() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let out = tempfile::tempdir().unwrap();
    let descriptors = protox::compile(["syncline.proto"], [root.join("proto")]).unwrap();
    let messages = &descriptors.file[0].message_type;
    let mut layouts =
        String::from("pub mod layout {\n    use super::super::census::{Field, Layout};\n");
    for message in messages {
        let fields = message.field.iter().filter_map(|field| {
            let inner = messages
                .iter()
                .find(|inner| field.type_name().rsplit('.').next() == Some(inner.name()));
            let is_list = field.label().as_str_name() == "LABEL_REPEATED";
            let inner = inner
                .map_or("None".into(), |inner| format!("Some(&{})", inner.name().to_uppercase()));
            (is_list || inner != "None")
                .then(|| format!("Field({}, {is_list}, {inner})", field.number()))
        });
        let (name, fields) = (message.name().to_uppercase(), fields.collect::<Vec<_>>().join(", "));
        layouts += &format!("    pub const {name}: Layout = Layout(&[{fields}]);\n");
    }
    prost_build::Config::new()
        .bytes(["."])
        .boxed(".syncline.v1.Save.once")
        .boxed(".syncline.v1.Save.call")
        .disable_comments(["."])
        .out_dir(out.path())
        .compile_fds(descriptors)
        .unwrap();
    let generated =
        fs::read_to_string(out.path().join("syncline.v1.rs")).unwrap() + &layouts + "}\n";

    let committed = root.join("src/codec/protobuf/generated.rs");
    if env::var_os("SYNCLINE_REGENERATE").is_some() {
        fs::write(&committed, &generated).unwrap();
    }
    let committed = fs::read_to_string(committed).unwrap();
    assert!(committed.lines().eq(generated.lines()), "generated.rs and syncline.proto differ");
}
