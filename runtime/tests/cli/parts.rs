//! `--only`, and rights by key.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use serde_json::{Value, json};

use crate::folders::sides;
use crate::harness::{Hub, Replica, World};
use crate::web::Http;

/// It is in the keys and the values of all that the guest may not read.
const MARKER: &str = "xyzzy";

const RULES: &str = r#"
export const mutators = {
  peek: (tx) => tx.get(tx.keys("secret/")[0]),
  list: (tx) => tx.keys(),
  stash(tx) { tx.put("secret/xyzzy-new", 1) },
  note(tx) { tx.put("public/note", 1); return tx.get("secret/xyzzy") },
  own(tx) { tx.add("users/ada/n", 1); return tx.get("public/title") },
};
export function validate(save) {
  if (save.keys.includes("users/ada/guess")) throw new Error(`it is ${save.before("secret/xyzzy")}`);
  if (save.keys.includes("users/ada/bad")) throw new Error(`not in ${save.before("public/title")}`);
}
export const rights = (claims) => claims.user && {
  read_keys: [["r", "public/"]],
  write_keys: [["r", `users/${claims.user}/`]],
};"#;

/// Stands before a hub, and keeps all that it sends.
struct Tap {
    url: String,
    sent: Arc<Mutex<Vec<u8>>>,
}

impl Tap {
    fn on(hub: &Hub) -> Self {
        let (listener, sent) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
        let (url, hub) =
            (format!("ws://{}", listener.local_addr().unwrap()), hub.url.replace("ws://", ""));
        let kept = Arc::clone(&sent);
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let (mut hub, kept) = (TcpStream::connect(&hub).unwrap(), Arc::clone(&kept));
                let (mut from, mut to) = (client.try_clone().unwrap(), hub.try_clone().unwrap());
                thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                thread::spawn(move || {
                    let mut buffer = [0; 1 << 14];
                    while let Ok(count @ 1..) = hub.read(&mut buffer) {
                        kept.lock().unwrap().extend(&buffer[..count]);
                        _ = client.write_all(&buffer[..count]);
                    }
                    client.shutdown(Shutdown::Both)
                });
            }
        });
        Self { url, sent }
    }

    fn take(&self) -> String {
        String::from_utf8_lossy(&std::mem::take(&mut *self.sent.lock().unwrap())).into()
    }
}

fn put(key: &str, value: impl Into<Value>) -> Value {
    json!({"op": "put", "key": key, "value": value.into()})
}

fn start(world: &World) -> (Hub, Http, Tap) {
    let hub = Hub::with(
        &world.path("hub"),
        &["--keys", &world.keys(), "--rules", &world.file("rules.js", RULES)],
    );
    let (owner, tap) = (Http::to(&hub.url).bearing(&world.token("owner --own *")), Tap::on(&hub));
    owner
        .post("/v1/saves?room=r", json!([put("public/title", "Plan"), put("secret/xyzzy", MARKER)]))
        .ok();
    (hub, owner, tap)
}

fn user(world: &World, tap: &Tap, options: &str) -> Replica {
    let name = options.split(' ').next().unwrap();
    world.replica(name).with(&[
        "--hub",
        &tap.url,
        "--timeout",
        "120",
        "--token",
        &world.token(options),
    ])
}

#[test]
fn nothing_that_a_principal_may_not_read_is_sent_to_it() {
    let world = World::new();
    let (_hub, owner, tap) = start(&world);
    let (ada, http) = (
        user(&world, &tap, "ada --claim user=ada"),
        Http::to(&tap.url).bearing(&world.token("ada --claim user=ada")),
    );
    assert_eq!(ada.ok(&["dump", "r"]), r#"{"public/title":"Plan"}"#);
    ada.ok(&["splice", "r", "users/ada/text", "0", "0", "mine"]);

    let [open, closed] = ["plain", MARKER]
        .map(|content| owner.send("POST /v1/blobs?room=r", content).ok()["blob"].clone());
    let guarded = json!({"op": "expect", "key": "secret/xyzzy", "if_revision": 1});
    let blob = |key, blob| json!({"op": "put", "key": key, "blob": blob});
    owner
        .post(
            "/v1/saves?room=r",
            json!([blob("public/file", &open), blob("secret/xyzzy-file", &closed), guarded]),
        )
        .ok();
    assert_eq!(owner.post("/v1/calls?room=r&mutator=note", "").ok()["result"], MARKER);
    owner
        .post(
            "/v1/saves?room=r",
            json!({"op": "move", "key": "users/ada/text", "to_key": "secret/xyzzy-text"}),
        )
        .ok();

    let offline = world.replica("ada");
    offline.ok(&["splice", "r", "users/ada/text", "4", "0", "!"]);
    ada.run(&["sync", "r"]).expect(3, "was deleted");
    assert!(!ada.ok(&["--only", "users/", "log", "r"]).contains("public/note"));
    assert!(ada.ok(&["log", "r"]).contains("public/note"));
    ada.run(&["get", "r", "secret/a"]).expect(1, "not synced");
    ada.run(&["put", "r", "public/title", "1"]).expect(3, "may not write");
    ada.run(&["put", "r", "users/ada/guess", "1"]).expect(3, "a rule has objected");
    ada.run(&["put", "r", "users/ada/bad", "1"]).expect(3, "not in Plan");
    ada.apply(
        "r",
        json!([put("users/ada/a", 1), {"op": "expect", "key": "secret/a", "if_absent": true}])
            .to_string(),
    )
    .expect(3, "may not read");
    for mutator in ["peek", "list", "stash", "note"] {
        ada.run(&["call", "r", mutator]).expect(3, "may not");
        http.post(&format!("/v1/calls?room=r&mutator={mutator}"), "").problem(403, "forbidden");
    }
    assert_eq!(ada.ok(&["call", "r", "own"]), r#""Plan""#);

    for order in ["", "&desc"] {
        let cells = http.get(&format!("/v1/cells?room=r{order}")).ok();
        assert_eq!(cells["cells"].as_object().unwrap().len(), 4);
    }
    assert_eq!(http.get("/v1/cells?room=r&prefix=secret/").ok()["cells"], json!({}));
    http.post(
        "/v1/saves?room=r",
        json!({"op": "move", "key": "secret/a", "to_key": "users/ada/b"}),
    )
    .problem(403, "forbidden");
    assert_eq!(
        http.events("/v1/changes?room=r&after=0")
            .filter(|event| event.contains_key("data"))
            .take(6)
            .count(),
        6
    );
    let [open, closed] = [open, closed]
        .map(|blob| http.get(&format!("/v1/blobs?room=r&blob={}", blob.as_str().unwrap())));
    assert_eq!((open.text(), closed.status()), ("plain", 404));

    let sent = tap.take();
    assert!(sent.contains("public/title") && !sent.contains(MARKER), "{sent}");
    user(&world, &tap, "reader --read r").ok(&["dump", "r"]);
    assert!(tap.take().contains(MARKER));
}

#[test]
fn the_cells_leave_a_replica_whose_token_has_less() {
    let world = World::new();
    let (_hub, _, tap) = start(&world);
    assert!(user(&world, &tap, "ada --read r").ok(&["dump", "r"]).contains(MARKER));
    user(&world, &tap, "ada --read-keys r public/").ok(&["sync"]);
    assert_eq!(world.replica("ada").ok(&["dump", "r"]), r#"{"public/title":"Plan"}"#);
    assert_eq!(world.replica("ada").status()["archives"], 0);
    world
        .run(&["token", "--keys", &world.keys(), "--subject", "a", "--read-keys", "r", "a/*"])
        .expect(1, "to the letter");
}

#[test]
fn widening_fetches_only_what_is_new_or_has_changed() {
    let world = World::new();
    let (_hub, owner, tap) = start(&world);
    let save = |edits: Value| owner.post("/v1/saves?room=r", edits).ok();
    save(json!([put("a/same", 1), put("a/changed", 1), put("a/gone", 1), put("b/new", 1)]));
    let bob = user(&world, &tap, "bob --write r");
    bob.ok(&["sync", "r", "--only", "a/"]);
    assert!(!tap.take().contains("b/new"));
    bob.run(&["get", "r", "b/new", "--only", "a/"]).expect(1, "not synced");
    bob.run(&["get", "r", "a/none", "--only", "a/"]).expect(1, "has no cell");
    save(json!([put("a/changed", 2), {"op": "delete", "key": "a/gone"}]));
    assert_eq!(
        bob.ok(&["dump", "r", "--only", "a/", "--only", "b/"]),
        r#"{"a/changed":2,"a/same":1,"b/new":1}"#
    );
    bob.ok(&["sync"]);
    let sent = tap.take();
    assert!(
        sent.contains("b/new") && !sent.contains("a/same") && !sent.contains("public/"),
        "{sent}"
    );
    assert!(bob.ok(&["query", "r", "public/*", "--only", "a/"]).contains("Plan"));
    assert!(bob.ok(&["dump", "r"]).contains(MARKER));
    bob.run(&["sync", "--only", "a/"]).expect(1, "names a room");
}

#[test]
fn a_folder_syncs_only_its_subfolders_and_deletes_nothing_outside_them() {
    let world = World::new();
    let hub = world.hub();
    let [whole, part] = sides(&world, &hub);
    [".gitignore", "docs/a/plan", "src/main"]
        .iter()
        .zip(["*.env", "plan", "main"])
        .for_each(|(path, text)| whole.write(path, text));
    whole.sync();
    let sync =
        |only: &str| part.start(&part.online, &["--once", "--only", only]).finish().expect(0, "");
    sync("docs/a/");
    assert_eq!(part.names(), [".gitignore", "docs/a/plan"]);
    ["docs/a/new", "docs/a/secret.env", "docs/local", "local"]
        .iter()
        .for_each(|path| part.write(path, path));
    sync("docs/a/");
    sync("src/");
    part.remove("docs/a/plan");
    sync("src/");
    whole.sync();
    assert_eq!(whole.names(), [".gitignore", "docs/a/new", "docs/a/plan", "src/main"]);
    assert_eq!(
        [part.text("docs/a/new").unwrap(), part.text("src/main").unwrap()],
        ["docs/a/new", "main"]
    );
}

#[test]
fn narrowing_and_widening_a_folder_undo_nobodys_changes() {
    let world = World::new();
    let hub = world.hub();
    let [whole, part] = sides(&world, &hub);
    let paths = ["docs/edited", "docs/gone", "docs/mine", "docs/my-gone", "src/edited", "src/gone"];
    paths.iter().for_each(|path| whole.write(path, "old"));
    [&whole, &part].iter().for_each(|side| side.sync());
    ["docs/edited", "src/edited"].iter().for_each(|path| whole.write(path, "new"));
    ["docs/gone", "src/gone"].iter().for_each(|path| whole.remove(path));
    whole.sync();
    part.write("docs/mine", "new");
    part.remove("docs/my-gone");
    part.start(&part.online, &["--once", "--only", "src/"]).finish().expect(0, "");
    for side in [&part, &whole] {
        side.sync();
        assert_eq!(side.names(), ["docs/edited", "docs/mine", "src/edited"]);
        assert_eq!(side.texts(), ["new"; 3]);
    }
}

#[test]
fn a_folder_that_may_not_read_the_executable_bits_syncs_the_files_and_leaves_those_alone() {
    let world = World::new();
    let (hub, _, tap) = start(&world);
    let [mut owner, mut guest] = sides(&world, &hub);
    (owner.online, guest.online) = (
        user(&world, &tap, "replica0 --write *"),
        user(&world, &tap, "replica1 --write-keys * docs/"),
    );
    for text in ["first", "second"] {
        guest.write("docs/run", text);
        fs::set_permissions(guest.root.join("docs/run"), fs::Permissions::from_mode(0o755))
            .unwrap();
        guest.try_sync().expect(0, "reads only");
        owner.sync();
        assert_eq!(owner.texts(), [text]);
    }
    owner.write("docs/run", "third");
    owner.sync();
    guest.try_sync().expect(0, "");
    assert_eq!(guest.texts(), ["third"]);
    assert_ne!(guest.root.join("docs/run").metadata().unwrap().permissions().mode() & 0o100, 0);
}

#[test]
fn a_delete_needs_its_cell_and_follows_it_beside_one_that_has_moved_out_of_reach() {
    let world = World::new();
    let (_hub, owner, tap) = start(&world);
    let (ada, offline) = (user(&world, &tap, "ada --write-keys r public/"), world.replica("ada"));
    ["public/x", "public/y"]
        .iter()
        .for_each(|key| _ = ada.ok(&["splice", "r", key, "0", "0", "text"]));
    ada.run(&["delete", "r", "secret/xyzzy"]).expect(1, "not synced");
    ada.run(&["delete-prefix", "r", "p"]).expect(1, "not synced");
    let moved = |key, to| json!({"op": "move", "key": key, "to_key": to});
    owner
        .post(
            "/v1/saves?room=r",
            json!([moved("public/x", "public/z"), moved("public/y", "secret/y")]),
        )
        .ok();
    offline
        .apply("r", r#"[{"op":"delete","key":"public/x"},{"op":"delete","key":"public/y"}]"#)
        .expect(0, "");
    assert_eq!(ada.ok(&["dump", "r"]), r#"{"public/title":"Plan"}"#);
}

#[test]
#[ignore = "needs the first release's binary"]
fn the_first_release_sees_no_more_than_it_may_and_its_hub_serves_no_parts() {
    let world = World::new();
    let (_hub, owner, tap) = start(&world);
    let old = |options| user(&world, &tap, options).of_first_release();
    let ada = old("ada --write-keys r public/");
    ada.ok(&["add", "r", "public/n", "1"]);
    owner.post("/v1/saves?room=r", put("secret/xyzzy", 2)).ok();
    ada.ok(&["add", "r", "public/n", "1"]);
    ada.run(&["put", "r", "secret/a", "1"]).expect(3, "may not write");
    ada.ok(&["log", "r"]);
    assert_eq!(ada.ok(&["dump", "r"]), r#"{"public/n":2,"public/title":"Plan"}"#);
    assert!(!tap.take().contains(MARKER));
    assert!(old("ada --write r").run(&["dump", "r"]).out.contains(MARKER));

    let hub = Hub::of_first_release(&world.path("old-hub"));
    world.replica("new").via(&hub).run(&["sync", "r", "--only", "a/"]).expect(1, "too old");
}
