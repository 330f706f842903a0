//! `syncline export`, `import` and `copy`.

use std::fs;

use serde_json::json;

use crate::folders::{files, until};
use crate::harness::{Hub, World};
use crate::history::{EVERY_KIND, signed_in};
use crate::web::Http;

#[test]
fn a_room_comes_back_on_another_hub_with_its_blob_and_its_history() {
    let world = World::new();
    let keys = world.keys();
    let [hub, other] = ["hub", "other"].map(|it| Hub::with(&world.path(it), &["--keys", &keys]));
    let (ada, token) = (signed_in(&world, &hub, "ada --write *"), world.token("ada --write *"));
    let (content, http) = (Vec::from_iter((0..280_000).map(|n| n as u8)), Http::to(&hub.url));
    let blob = http.bearing(&token).send("POST /v1/blobs?room=r", &content).ok()["blob"].take();
    ada.apply("r", EVERY_KIND).expect(0, "");
    ada.ok(&["versions", "r", "--name", "first"]);
    ada.apply("r", json!({"op": "put", "key": "cover", "blob": blob}).to_string()).expect(0, "");
    ada.ok(&["delete", "r", "text", "--message", "Gone"]);
    let (now, first) = (ada.ok(&["dump", "r"]), ada.ok(&["dump", "r", "--at", "first"]));

    let file = world.file("archive.jsonl", "an older one");
    ada.ok(&["export", "r", &file, "--history"]);
    let (operator, bob) =
        (signed_in(&world, &other, "root --own *"), signed_in(&world, &other, "bob --write *"));
    bob.run(&["import", "whole", &file]).expect(1, "only an operator");
    operator.ok(&["import", "whole", &file]);
    assert_eq!(bob.ok(&["dump", "whole", "--at", "first"]), first);
    for field in ["/author", "/message", "/time"] {
        assert_eq!(bob.column(&["history", "whole"], field), ada.column(&["history", "r"], field));
    }

    let saved = format!("\u{feff}{}\r\n\r\n", ada.ok(&["export", "r"]).replace('\n', "\r\n"));
    let mut import = bob.spawn(&["import", "plain"]);
    import.write(saved.as_bytes());
    import.finish().expect(0, "");
    assert_eq!(bob.column(&["history", "plain", "--limit", "1"], "/author"), json!(["bob"]));
    bob.run(&["import", "plain", &world.file("saved", saved)]).expect(1, "exists already");
    bob.ok(&["copy", "whole", "copy"]);
    for room in ["whole", "plain", "copy"] {
        assert_eq!(bob.ok(&["dump", room]), now);
        let target = format!("/v1/blobs?room={room}&blob={}", blob.as_str().unwrap());
        assert!(Http::to(&other.url).bearing(&token).get(&target).body == content, "{room}");
    }
    ada.ok(&["copy", "r", "part", "te", "--at", "first"]);
    assert_eq!(ada.ok(&["dump", "part"]), r#"{"text":"é\u202e😀"}"#);
}

#[test]
fn an_erasure_takes_only_its_own_prefix_out_of_an_archive() {
    let world = World::new();
    let hub = world.hub();
    let ada = world.replica("ada").via(&hub);
    for round in ["1", "2", "3"] {
        ["open", "p/a", "p/b/c"].into_iter().for_each(|key| _ = ada.ok(&["put", "r", key, round]));
        ada.ok(&["splice", "r", "p/text", "0", "0", round]);
        ada.ok(&["versions", "r", "--name", &format!("v{round}")]);
        match round {
            "1" => ada.ok(&["erase", "r", "p/", "--yes"]),
            "2" => ada.ok(&["erase", "r", "p/b/", "--yes"]),
            _ => ada.ok(&["revert", "r", "p/text", "--to", "v2"]),
        };
    }
    let file = world.file("archive", "");
    ada.ok(&["export", "r", &file, "--history"]);
    ada.ok(&["import", "again", &file]);
    let times = ada.column(&["history", "r", "open"], "/time");
    assert_eq!(ada.column(&["history", "again", "open"], "/time"), times);
    let times = times.as_array().unwrap().iter().map(|time| time.as_str().unwrap());
    for point in times.chain(["v1", "v2", "v3"]) {
        let [old, new] = ["r", "again"].map(|room| ada.run(&["dump", room, "--at", point]).out);
        assert!(old == new && old.contains("open"), "{point}: {old} {new}");
    }
    assert_eq!(ada.ok(&["dump", "again"]), r#"{"open":3,"p/a":3,"p/b/c":3,"p/text":"21"}"#);
    let told = ada.column(&["history", "r", "--limit", "1"], "/message");
    assert_eq!(told, json!(["reverted to epoch 9"]));
    ada.run(&["revert", "r", "--to", "v1"]).expect(0, "\"p/\" is left as it is");
    ada.run(&["copy", "r", "part", "--at", "v1"]).expect(1, "has been erased");
}

#[test]
fn large_bytes_fit_an_archive_and_a_request_imports_again_after_a_deletion() {
    let world = World::new();
    let hub = world.hub();
    let http = Http::to(&hub.url);
    let base64 = "////".repeat(1_500_000);
    http.post("/v1/saves?room=r", json!({"op": "put", "key": "big", "base64": base64})).ok();
    let archive = http.get("/v1/archives?room=r").body;
    for _ in 0..2 {
        http.with("Idempotency-Key: one").send("PUT /v1/archives?room=again", &archive).ok();
        assert!(http.get("/v1/archives?room=again").text().contains(&base64));
        http.send("DELETE /v1/rooms?room=again", "").ok();
    }
}

#[test]
fn an_edit_that_does_not_fit_is_named_by_its_line() {
    let world = World::new();
    let hub = world.hub();
    let ada = world.replica("ada").via(&hub);
    let put = |key| json!({"cell": [{"op": "put", "key": key, "value": 1}]});
    let edits = json!([{"op": "splice", "key": "t", "pos": 9, "text": "x"}]);
    let save = json!({"save": {"epoch": 2, "author": "ada", "time_micros": 1, "edits": edits}});
    for (room, history, bad) in [("cells", false, json!({"cell": edits})), ("saves", true, save)] {
        let first = json!({"version": 1, "room": "r", "epoch": 1, "history": history});
        let (first, last) = (json!({"syncline_archive": first}), json!({"end": {"lines": 4}}));
        let archive = format!("{first}\n{}\n\n{bad}\n{}\n{last}\n", put("a"), put("z"));
        let file = world.file(room, &archive);
        ada.run(&["import", room, &file]).expect(1, "line 4 of the archive: ");
    }
}

#[test]
fn a_bad_archive_makes_no_room_and_a_failed_export_no_file() {
    let world = World::new();
    let hub = world.hub();
    let ada = world.replica("ada").via(&hub);
    let cells =
        (0..30).map(|n| json!({"op": "put", "key": n.to_string(), "value": "x".repeat(80_000)}));
    ada.apply("r", String::from_iter(cells.map(|it| format!("{it}\n")))).expect(0, "");
    let archive = ada.ok(&["export", "r"]);
    let (cut, _) = archive.rsplit_once('\n').unwrap();
    for (bad, complaint) in
        [(cut.into(), "cut short"), (format!("{cut}\n{{"), "line 32"), ("{}".into(), "line 1")]
    {
        ada.run(&["import", "new", &world.file("bad", &bad)]).expect(1, complaint);
        let mut import = ada.spawn(&["import", "new", "-"]);
        import.write(bad.as_bytes());
        import.finish().expect(1, complaint);
    }
    assert_eq!(ada.ok(&["rooms"]), "r");

    let (file, url) = (world.file("out/archive", "an older one"), hub.url.clone());
    ada.cramped().run(&["export", "r", &file]).expect(1, "cannot export to");
    drop(hub);
    ada.with(&["--hub", &url, "--timeout", "0.1"])
        .run(&["export", "r", &file])
        .expect(4, "gave up");
    assert_eq!(files(&world.path("out")).len(), 1);
    assert_eq!(fs::read_to_string(file).unwrap(), "an older one");
}

#[test]
fn an_import_goes_on_after_a_kill_of_the_hub_and_makes_each_save_once() {
    let world = World::new();
    let mut hub = world.hub();
    let (ada, http) = (world.replica("ada").via(&hub), Http::to(&hub.url));
    let save = json!([{"op": "add", "key": "n", "amount": 1}, {"op": "put", "key": "k", "value": "x".repeat(9000)}]);
    ada.apply("r", format!("{save}\n").repeat(200)).expect(0, "");
    let file = world.file("archive", "");
    ada.ok(&["export", "r", &file, "--history"]);
    let import = ada.spawn(&["import", "again", &file]);
    until(|| http.get("/v1/rooms?prefix=again").ok()["rooms"] != json!([]));
    hub.crash_in_place();
    import.finish().expect(0, "");
    assert_eq!(ada.ok(&["get", "again", "n"]), "200");
    ada.run(&["export", "misspelt"]).expect(0, "has no cells");
}
