//! This build beside the first release's binary, which `SYNCLINE_FIRST_RELEASE` names.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::folders::{Side, converge, sides};
use crate::harness::{Hub, Replica, World};

fn old(side: &Side) -> Side {
    Side {
        root: side.root.clone(),
        online: side.online.of_first_release(),
        offline: side.offline.of_first_release(),
    }
}

#[test]
#[ignore = "needs the first release's binary"]
fn an_old_folder_converges_with_a_new_one_and_keeps_its_bases_when_upgraded() {
    for is_hub_old in [false, true] {
        let world = World::new();
        let hub = if is_hub_old { Hub::of_first_release(&world.path("hub")) } else { world.hub() };
        let [new, upgraded] = sides(&world, &hub);
        let old = old(&upgraded);
        ["note", "script", "moved", "gone"]
            .into_iter()
            .for_each(|name| new.write(name, format!("a {name} b")));
        fs::set_permissions(new.root.join("script"), fs::Permissions::from_mode(0o755)).unwrap();
        old.write("nul", "a\0b");
        converge(&new, &old);
        new.write("note", "A note b");
        old.write("note", "a note B");
        new.write("nul", "a\0c");
        old.rename("moved", "there");
        old.rename("script", "tool");
        new.write("moved", "a moved b c");
        converge(&old, &new);
        assert_ne!(new.root.join("tool").metadata().unwrap().permissions().mode() & 0o100, 0);
        assert_eq!(old.texts(), ["A note B", "a\0c", "a gone b", "a moved b c", "a script b"]);

        old.write("note", "A note B end");
        old.write("queued", "x");
        old.queue();
        old.write("there", "a moved b c d");
        old.remove("gone");
        new.write("there", "A moved b c");
        new.write("note", "top A note B");
        converge(&new, &upgraded);
        assert_eq!(new.texts(), ["A moved b c d", "a\0c", "a script b", "top A note B end", "x"]);
        old.try_sync().expect(1, "format version 2");
    }
}

const NEW_KIND: &str = r#"{"op":"doc_add","key":"new","path":"/n","amount":7}"#;

#[test]
#[ignore = "needs the first release's binary"]
fn an_old_client_goes_on_without_a_new_kind_cannot_harm_it_and_gets_it_when_upgraded() {
    let world = World::new();
    let hub = world.hub();
    let (new, upgraded) = (world.replica("new").via(&hub), world.replica("old").via(&hub));
    let (old, late) =
        (upgraded.of_first_release(), world.replica("late").via(&hub).of_first_release());
    let saves = |lines: &[&str]| lines.join("\n");
    old.apply("r", saves(&[r#"{"op":"put","key":"was","value":1}"#])).expect(0, "");
    new.ok(&["dump", "r"]);
    let mixed = r#"[{"op":"doc_add","key":"new","path":"/n","amount":1},{"op":"put","key":"seen","value":2}]"#;
    let replaced =
        r#"[{"op":"delete","key":"was"},{"op":"rich_splice","key":"was","pos":0,"text":"x"}]"#;
    new.apply("r", saves(&[NEW_KIND, mixed, replaced])).expect(0, "");
    let dump =
        |replica: &Replica| replica.ok(&["dump", "r"]).split_whitespace().collect::<String>();
    // One follows the log, and the other starts from a snapshot.
    assert_eq!([&old, &late].map(dump), [r#"{"seen":2}"#; 2]);

    old.apply("r", r#"{"op":"put","key":"new","value":0}"#).expect(3, "only a newer version");
    old.apply("r", r#"[{"op":"put","key":"new","value":0},{"op":"delete","key":"new"}]"#);
    old.apply("r", r#"{"op":"put","key":"more","value":4}"#).expect(0, "");
    assert_eq!(
        [&new, &upgraded].map(dump),
        [r#"{"more":4,"new":{"n":8},"seen":2,"was":[{"insert":"x"}]}"#; 2]
    );
}

#[test]
#[ignore = "needs the first release's binary"]
fn what_an_old_hub_cannot_take_is_a_draft_that_says_so() {
    let world = World::new();
    let hub = Hub::of_first_release(&world.path("hub"));
    let replica = world.replica("a").via(&hub);
    replica
        .apply("r", [NEW_KIND, r#"{"op":"put","key":"k","value":1}"#].join("\n"))
        .expect(3, "document");
    assert!(replica.ok(&["drafts", "r"]).contains("document"));
    assert_eq!(world.replica("b").via(&hub).ok(&["get", "r", "k"]), "1");
}

#[test]
#[ignore = "needs the first release's binary"]
fn an_old_hub_has_no_history_and_its_store_has_that_of_its_log() {
    let world = World::new();
    let hub = Hub::of_first_release(&world.path("hub"));
    let old = world.replica("old").via(&hub).of_first_release();
    old.ok(&["put", "r", "k", "1"]);
    old.ok(&["splice", "r", "text", "0", "0", "Hello"]);
    let new = world.replica("new").via(&hub);
    new.ok(&["put", "r", "k", "2", "--message", "Carried"]);
    let commands: [&[&str]; 5] = [
        &["history", "r"],
        &["dump", "r", "--at", "1"],
        &["revert", "r", "--to", "1"],
        &["export", "r"],
        &["delete-room", "r", "--yes"],
    ];
    commands.iter().for_each(|args| new.run(args).expect(1, "the hub is too old"));
    hub.process.terminate().expect(0, "");

    let hub = world.hub();
    let new = new.via(&hub);
    assert_eq!(new.column(&["history", "r"], "/message"), json!(["Carried", null, null]));
    assert_eq!(new.ok(&["dump", "r", "--at", "2"]), r#"{"k":1,"text":"Hello"}"#);
}

#[test]
#[ignore = "needs the first release's binary"]
fn no_old_client_or_folder_brings_a_deleted_room_back() {
    let world = World::new();
    let hub = world.hub();
    let [idle, queued] = sides(&world, &hub).map(|side| old(&side));
    idle.write("note", "one");
    converge(&idle, &queued);
    queued.write("note", "one two");
    queued.write("new", "x");
    queued.queue();
    let late = world.replica("late").of_first_release();
    late.via(&hub).ok(&["sync", "r"]);
    late.ok(&["put", "r", "queued", "1"]);

    let new = world.replica("new").via(&hub);
    new.ok(&["delete-room", "r", "--yes"]);
    for _ in 0..2 {
        let runs = [late.via(&hub).run(&["sync"]), idle.try_sync(), queued.try_sync()];
        assert_eq!([new.ok(&["rooms"]), new.ok(&["dump", "r"])], ["", "{}"], "{runs:?}");
    }
    assert!(late.ok(&["drafts", "r"]).contains("queued"));
}
