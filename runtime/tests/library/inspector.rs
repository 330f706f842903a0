//! The hub's page, behind nginx, in headless Chromium, driven through the DevTools protocol.

#[expect(dead_code, reason = "the proxy tests use the rest")]
#[path = "../proxies/nginx.rs"]
mod nginx;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};
use syncline::history::Point;
use syncline::transport::Framing;
use syncline::{Edit, Room, SaveBuilder};
use tempfile::TempDir;

use self::nginx::Nginx;
use crate::guarded::{Guarded, Raw};

const MARKUP: &str = "<img src=x onerror=\"document.title='ran'\">";

struct Browser {
    process: Child,
    link: Raw,
    session: Value,
    calls: u64,
    _profile: TempDir,
}

impl Drop for Browser {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Browser {
    async fn start() -> Self {
        let profile = TempDir::new().unwrap();
        let mut process = Command::new("chromium")
            .args([
                "--headless",
                "--no-sandbox",
                "--disable-gpu",
                "--disable-background-networking",
                "--no-proxy-server",
            ])
            .args([
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
                "--remote-debugging-port=0",
                "--window-size=1280,900",
            ])
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .stderr(Stdio::piped())
            .spawn()
            .expect("chromium is installed");
        let mut lines =
            BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let url = lines
            .find_map(|line| Some(line.strip_prefix("DevTools listening on ")?.to_owned()))
            .unwrap();
        std::thread::spawn(|| lines.count());
        let mut browser = Self {
            process,
            link: Raw::dial(&url).await,
            session: "".into(),
            calls: 0,
            _profile: profile,
        };
        let page = browser.call("Target.createTarget", json!({ "url": "about:blank" })).await;
        let attached = browser.call(
            "Target.attachToTarget",
            json!({ "targetId": page["targetId"], "flatten": true }),
        );
        browser.session = attached.await["sessionId"].take();
        browser
    }

    async fn call(&mut self, method: &str, params: Value) -> Value {
        self.calls += 1;
        let call = json!({ "id": self.calls, "sessionId": self.session, "method": method, "params": params });
        self.link.0.send(call.to_string().into(), Framing::Text).await.unwrap();
        self.link.0.flush().await.unwrap();
        loop {
            let mut reply: Value =
                serde_json::from_slice(&self.link.1.receive().await.unwrap()).unwrap();
            if reply["id"] == self.calls {
                return reply["result"].take();
            }
        }
    }

    async fn evaluate(&mut self, expression: &str) -> Value {
        self.call("Runtime.evaluate", json!({ "expression": expression })).await["result"]["value"]
            .take()
    }

    /// Waits until an element's text has this in it, and returns all of that text.
    async fn shows(&mut self, id: &str, wanted: &str) -> String {
        for _ in 0..2000 {
            match self
                .evaluate(&format!(
                    "document.getElementById('{id}')?.innerText.replace(/\\n*\\t\\n*/g, '\\t')"
                ))
                .await
            {
                Value::String(text) if text.contains(wanted) => return text,
                _ => tokio::time::sleep(Duration::from_millis(25)).await,
            }
        }
        panic!("#{id} never showed {wanted:?}: {}", self.evaluate("document.body.innerText").await)
    }

    /// Focuses an element, and presses a key there.
    async fn press(&mut self, selector: &str, key: &str) {
        self.evaluate(&format!("document.querySelector('{selector}').focus()")).await;
        let (code, text) = match key {
            "Enter" => (13, "\r"),
            "End" => (35, ""),
            "Home" => (36, ""),
            "ArrowLeft" => (37, ""),
            "ArrowDown" => (40, ""),
            other => panic!("{other}"),
        };
        for kind in ["keyDown", "keyUp"] {
            let event =
                json!({ "type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text });
            self.call("Input.dispatchKeyEvent", event).await;
        }
    }

    async fn type_in(&mut self, id: &str, text: &str) {
        self.evaluate(&format!("document.getElementById('{id}').focus()")).await;
        self.call("Input.insertText", json!({ "text": text })).await;
    }

    async fn texts(&mut self, selector: &str) -> Value {
        self.evaluate(&format!(
            "[...document.querySelectorAll('{selector}')].map(it => it.textContent).join('|')"
        ))
        .await
    }

    async fn open_first_room(&mut self, hub: &Guarded, access: &str) {
        let url = format!("{}/#token={}", hub.hub.url().replace("ws:", "http:"), hub.token(access));
        self.call("Page.navigate", json!({ "url": url })).await;
        self.shows("rooms", "team/").await;
        self.press("#rooms button", "Enter").await;
    }

    async fn log_in(&mut self, token: &str) {
        self.evaluate(&format!("token.value = '{token}'; login.requestSubmit()")).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium and nginx"]
async fn the_inspector_obeys_tokens_updates_live_and_shows_text_as_text() {
    let hub = Guarded::start().await;
    for room in ["secret", "team/board"] {
        hub.put(room, "title").await;
    }
    let room = hub.client("laptop w:team/*").await.room("team/notes").await.unwrap();
    room.edit(|tx| tx.put("settings", &json!({ "theme": "dark", "id": u64::MAX }))).unwrap();
    room.edit(|tx| tx.text("plan.md")?.push("# Plan\n\n- Ship the café menu\n")).unwrap();
    room.edit(|tx| tx.put("markup", MARKUP)).unwrap();
    room.sync().await.unwrap();

    let mut browser = Browser::start().await;
    let nginx = Nginx::start(&hub.hub.url(), false, "");
    browser
        .call("Page.navigate", json!({ "url": format!("http://127.0.0.1:{}", nginx.port) }))
        .await;
    browser.shows("status", "needs a token").await;
    browser.log_in(&format!("{}A", hub.token("operator r:*"))).await;
    browser.shows("status", "not valid").await;
    assert_eq!(browser.shows("rooms", "").await, "");

    let token = hub.token("operator r:team/*");
    browser.log_in(&token).await;
    assert_eq!(browser.shows("rooms", "team/notes").await, "team/board\nteam/notes");
    browser.evaluate("rooms.lastChild.firstChild.click()").await;
    let cells = browser.shows("cells", "- Ship the café menu").await;
    assert!(cells.contains("<img src=x") && cells.contains(&u64::MAX.to_string()), "{cells}");
    browser.shows("peers", "laptop\treplica\t0").await;
    room.edit(|tx| tx.add("visits", 41).and_then(|()| tx.text("plan.md")?.push("- Tell everyone")))
        .unwrap();
    browser.shows("cells", "visits\tcounter\t41").await;
    browser.shows("cells", "- Tell everyone").await;
    hub.put("team/todo", "title").await;
    browser.shows("rooms", "team/todo").await;

    let hub = hub.restart().await;
    hub.put("team/notes", MARKUP).await;
    browser.shows("cells", "'ran'\">\tvalue\t1").await;
    assert_eq!(
        browser.evaluate("document.title + document.images.length").await,
        "Syncline inspector0"
    );

    let name = "team/\u{202e}txt.exe";
    let room = hub.client("tab\u{2067}let w:team/*").await.room(name).await.unwrap();
    room.edit(|tx| tx.text("k\u{200f}")?.push("שלום\u{202e}\u{9b}\u{7f}\n👩\u{200d}💻")).unwrap();
    browser.shows("rooms", r"team/\u202etxt.exe").await;
    browser.evaluate("rooms.lastChild.firstChild.click()").await;
    browser.shows("room-name", r"team/\u202etxt.exe").await;
    browser.shows("cells", "k\\u200f\ttext\tשלום\\u202e\\u009b\\u007f\n👩\u{200d}💻").await;
    browser.shows("peers", r"tab\u2067let").await;

    let log = std::fs::read_to_string(nginx.folder.path().join("access.log")).unwrap();
    assert!(log.contains("GET /v1/versions?room=team%2Fnotes HTTP/1.1\" 200"), "{log}");
    assert!(!log.contains("token") && !log.contains(&token), "{log}");
}

async fn save(room: &Room, message: Option<&str>, edits: Value) {
    let edits: Vec<Edit> = serde_json::from_str(&edits.to_string()).unwrap();
    room.sync().await.unwrap();
    let save = message.into_iter().fold(room.save(), SaveBuilder::message);
    save.edit(|tx| edits.into_iter().try_for_each(|edit| tx.apply(edit))).unwrap();
    room.sync().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn the_inspector_scrubs_through_each_change_by_the_keyboard() {
    let hub = Guarded::start().await;
    let ada = hub.client("ada o:team/*").await.room("team/launch").await.unwrap();
    let grace = hub.client("grace w:team/*").await.room("team/launch").await.unwrap();
    let notes = json!([
        {"insert": "Launch plan"}, {"insert": "\n", "attributes": {"header": 1}},
        {"insert": "We open on Friday, with the "}, {"insert": "new menu", "attributes": {"link": "https://example.com/menu"}}, {"insert": ".\n"},
        {"insert": "Print the cards"}, {"insert": "\n", "attributes": {"list": "checked"}},
        {"insert": "Hang the sign "}, {"insert": {"image": "sign.png"}}, {"insert": "\n", "attributes": {"list": "unchecked"}},
    ]);
    let board = json!({"todo": [{"title": "Order beans", "owner": "ada"}, {"title": "Train staff", "owner": "grace"}], "done": []});
    let first = json!([
        {"op": "rich_splice", "key": "notes", "pos": 0, "value": notes},
        {"op": "doc_set", "key": "board", "path": "", "value": board},
        {"op": "put", "key": "status", "value": "draft"},
        {"op": "put", "key": "settings", "value": {"seats": 24, "terrace": true}},
        {"op": "splice", "key": "menu.md", "pos": 0, "text": "# Menu\n- Espresso\n- Green tea"},
    ]);
    save(&ada, Some("Start the plan"), first).await;
    ada.history().name("first draft", Point::Now).await.unwrap();
    for (room, message, edit) in [
        (
            &grace,
            None,
            json!({"op": "splice", "key": "menu.md", "pos": 20, "delete": 5, "text": "Mint"}),
        ),
        (
            &ada,
            None,
            json!({"op": "doc_move", "key": "board", "from": "/todo/0", "path": "/done/0"}),
        ),
        (
            &grace,
            None,
            json!({"op": "mark", "key": "notes", "start": 23, "end": 29, "name": "bold", "value": true}),
        ),
        (
            &ada,
            Some("Ready for a second look"),
            json!({"op": "put", "key": "status", "value": "in review"}),
        ),
        (&grace, None, json!({"op": "add", "key": "votes", "amount": 3})),
    ] {
        save(room, message, json!([edit])).await;
    }
    hub.put("team/notes", "title").await;

    let mut browser = Browser::start().await;
    browser.open_first_room(&hub, "operator r:*").await;
    browser.shows("cells", "votes\tcounter\t3").await;
    browser.shows("activity", "Start the plan").await;
    assert_eq!(browser.texts(".author").await, "grace|ada|grace|ada|grace|ada");
    assert_eq!(
        browser.texts("#cells :is(.title, .bold, .link, .chip)").await,
        "Launch plan|Friday|new menu|image: sign.png"
    );
    assert_eq!(browser.texts(".entry:nth-child(3) :is(.text, .gained)").await, "Friday|+bold");
    assert_eq!(browser.texts(".entry:nth-child(5) :is(del, ins)").await, "Green|Mint");

    browser.press("#scrubber", "ArrowLeft").await;
    browser.shows("cell-count", "5 at epoch 5").await;
    assert_eq!(
        browser.texts(".entry[aria-current] :is(.author, .message, del, ins), .changed .key").await,
        r#"status|ada|Ready for a second look|"draft"|"in review""#
    );
    if let Ok(path) = std::env::var("SYNCLINE_SCREENSHOT") {
        browser.shows("peers", "grace").await;
        let picture = browser.call("Page.captureScreenshot", json!({})).await;
        let bytes = base64::Engine::decode(
            &base64::prelude::BASE64_STANDARD,
            picture["data"].as_str().unwrap(),
        );
        std::fs::write(path, bytes.unwrap()).unwrap();
    }
    browser.press("#scrubber", "Home").await;
    browser.shows("cell-note", "No cells").await;
    browser.press("#versions", "ArrowDown").await;
    browser.shows("cells", "Green tea").await;
    browser.press(".entry:nth-child(5) button", "Enter").await;
    browser.shows("cells", "Mint tea").await;

    let markup =
        json!([{"insert": MARKUP, "attributes": {"link": "javascript:1", MARKUP: MARKUP}}]);
    save(
        &ada,
        Some(MARKUP),
        json!([{"op": "rich_splice", "key": "notes", "pos": 0, "value": markup}]),
    )
    .await;
    browser.shows("epoch", "epoch 2 of 7").await;
    browser.press("#scrubber", "End").await;
    browser.shows("activity", MARKUP).await;
    browser.shows("cells", MARKUP).await;
    assert_eq!(browser.evaluate("document.querySelectorAll('img, a').length").await, 0);

    browser.press("#versions", "ArrowDown").await;
    browser.shows("cells", "Green tea").await;
    ada.history().erase("menu").await.unwrap();
    browser.shows("cell-note", "The past of \"menu\" has been erased").await;
    ada.history().delete_room().await.unwrap();
    browser.shows("cell-note", "no longer kept").await;
    browser.shows("activity-note", "No activity").await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Chromium"]
async fn the_inspector_pages_through_cells_and_activity() {
    let hub = Guarded::start().await;
    let room = hub.client("ada w:*").await.room("team/large").await.unwrap();
    for number in 1..=250 {
        room.edit(|tx| tx.put(&format!("k/{number:03}"), &number)).unwrap();
    }
    let long = format!("{}the end", "word ".repeat(1000));
    save(&room, None, json!([{"op": "splice", "key": "k/long", "pos": 0, "text": long}, {"op": "put", "key": "secret", "value": 1}])).await;

    let mut browser = Browser::start().await;
    browser.open_first_room(&hub, "eve r:team/*=k/").await;
    for last in ["k/100", "k/200"] {
        browser.shows("cells", last).await;
        browser.press("#cells-on", "Enter").await;
    }
    let page = browser.shows("cells", "k/250").await;
    assert!(page.starts_with("k/201") && !page.contains("the end") && !page.contains("secret"));
    browser.press("#cells .more", "Enter").await;
    browser.shows("cells", "the end").await;

    assert!(!browser.shows("activity", "k/212").await.contains("secret"));
    browser.press("#older", "Enter").await;
    browser.shows("activity", "k/172").await;
    assert_eq!(browser.texts(".entry:first-child .epochs").await, "211");
    browser.press("#newer", "Enter").await;
    browser.shows("activity", "k/long").await;

    browser.evaluate("scrubber.value = 150; scrubber.oninput()").await;
    browser.shows("activity", "k/150").await;
    browser.shows("cell-note", "No cells").await;
    browser.press("#cells-back", "Enter").await;
    let page = browser.shows("cells", "k/101").await;
    assert!(page.contains("k/150") && !page.contains("k/151"), "{page}");
    browser.press("#newer", "Enter").await;
    browser.shows("activity", "k/190").await;
    assert_eq!(browser.texts(".entry:last-child .epochs").await, "151");
    browser.type_in("prefix", "k/00").await;
    browser.shows("cell-count", "9 at epoch 150").await;
    browser.shows("activity", "k/001").await;
    browser.type_in("author", "nobody").await;
    browser.shows("activity-note", "No activity").await;
}
