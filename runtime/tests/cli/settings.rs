//! A hub's file of settings, and its static files.

use crate::harness::{Hub, World};
use crate::web::Http;

#[test]
fn a_file_gives_what_the_command_line_leaves_open() {
    let world = World::new();
    world.file("etc/rules.js", "export const mutators = { say: (tx, text) => text };");
    let settings = "\u{feff}# A hub\r\nrules = 'rules.js'\r\nstore = 'unused'\r\n\r\nmax_result_bytes = 5\r\nmax-save-bytes = '1KiB'\r\nsignaling = false\r\n";
    let config = world.file("etc/syncline.toml", settings);
    for (more, status) in
        [(&[][..], 413), (&["--max-result-bytes", "1kB", "--rule-timeout", "5s"], 200)]
    {
        let hub = Hub::with(&world.path("hub"), &[&["--config", &config], more].concat());
        assert_eq!(
            Http::to(&hub.url).post("/v1/calls?room=r&mutator=say", "\"hello\"").status(),
            status
        );
    }
    assert!(!world.path("etc/unused").exists());
}

#[test]
fn a_setting_that_cannot_take_effect_is_an_error() {
    let world = World::new();
    for (settings, cause) in [
        ("max-sav-bytes = 1", "max-sav-bytes is no option"),
        ("token = 'x'", "token is no option"),
        ("[limits]\nmax-save-bytes = 1", "outside any table"),
        ("\nwebhook-secret = whsec_hush", "line 2"),
        ("max-save-bytes = 'lots'", "max-save-bytes"),
        ("keep-keys = 0", "keep-keys"),
        ("store = ['a', 'b']", "store: it takes one"),
        ("signaling = 'yes'", "true or false"),
        ("audience = 'sync'", "--issuer"),
        ("rule-timeout = 2", "--rules"),
    ] {
        let run = world.run(&["serve", "--config", &world.file("syncline.toml", settings)]);
        run.expect(2, cause);
        assert!(!run.err.contains("hush"));
    }
}

#[test]
fn the_shipped_settings_are_read() {
    let world = World::new();
    let config = world.file("syncline.toml", include_str!("../../deploy/syncline.toml"));
    world.keys();
    let hub = Hub::with(&world.path("hub"), &["--config", &config]);
    Http::to(&hub.url).get("/v1/rooms").problem(401, "token_missing");
}

#[test]
fn an_app_is_served_beside_the_hub_and_nothing_else_is() {
    let world = World::new();
    for (name, content) in [
        ("app/index.html", "<h1>App"),
        ("app/core.wasm", "wasm"),
        ("app/.env", "secret"),
        ("outside", "secret"),
    ] {
        world.file(name, content);
    }
    let hub = Hub::with(&world.path("hub"), &["--static", world.path("app").to_str().unwrap()]);
    let (http, page) = (Http::to(&hub.url), Http::to(&hub.url).with("Accept: text/html,*/*"));
    assert_eq!([http.get("/").text(), page.get("/issues/7").text()], ["<h1>App"; 2]);
    assert_eq!(http.get("/core.wasm").headers["content-type"], "application/wasm");
    for hidden in [
        "/missing.js",
        "/.env",
        "/%2eenv",
        "/../outside",
        "/%2e%2e/outside",
        "/x/..%2f..%2foutside",
    ] {
        assert_eq!(http.get(hidden).status(), 404, "{hidden}");
    }
    assert!(page.get("/inspector").text().contains("inspector.js"));
    world.replica("a").via(&hub).ok(&["put", "r", "a", "1"]);

    let serve = |more: &[&str]| {
        world.run(&[&["serve", "--listen", "127.0.0.1:0", "--static"], more].concat())
    };
    serve(&["."]).expect(1, "store is in there");
    serve(&["none"]).expect(1, "none");
    serve(&[".", "--keys", &world.keys()]).expect(1, "keys.json to anyone");
}
