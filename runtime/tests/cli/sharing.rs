//! Invitations, lesser approvals, looking operations up, and leases.

use serde_json::{Value, json};

use crate::harness::{Hub, Replica, World};
use crate::web::Http;

fn start(world: &World) -> Hub {
    Hub::with(&world.path("hub"), &["--keys", &world.keys()])
}

fn user(world: &World, hub: &Hub, options: &str) -> Replica {
    let name = options.split(' ').next().unwrap();
    world.replica(name).with(&[
        "--hub",
        &hub.url,
        "--timeout",
        "120",
        "--token",
        &world.token(options),
    ])
}

fn answer(user: &Replica, command: &str) -> Value {
    user.ok(&Vec::from_iter(command.split(' '))).parse().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

#[test]
fn an_invitation_is_redeemed_once_for_each_use_by_a_crowd_and_through_a_kill() {
    let world = World::new();
    let mut hub = start(&world);
    let (owner, http) = (user(&world, &hub, "owner --own team/*"), Http::to(&hub.url));
    owner.ok(&["put", "team/notes", "a", "1"]);
    let invite = "admission invite --read team/notes --uses 3 --request-id first";
    let invitation = answer(&owner, invite);
    assert_eq!(answer(&owner, invite), invitation);
    let found = &answer(&owner, "admission look-up first")["invited"];
    assert_eq!((&found["id"], &found["code"]), (&invitation["id"], &Value::Null));
    owner.run(&["admission", "look-up", "second"]).expect(1, "no operation");
    assert_eq!(answer(&owner, "admission invitations")["code"], Value::Null);

    let guests =
        Vec::from_iter((0..8).map(|number| http.bearing(&world.token(&format!("guest{number}")))));
    let redeem = |guest: &Http| {
        guest.post("/v1/operations", json!({"redeem": {"code": invitation["code"]}})).status()
    };
    let statuses = std::thread::scope(|threads| {
        let running = Vec::from_iter(guests.iter().map(|guest| threads.spawn(|| redeem(guest))));
        Vec::from_iter(running.into_iter().map(|thread| thread.join().unwrap()))
    });
    assert_eq!(statuses.iter().filter(|status| **status == 200).count(), 3);
    hub.crash_in_place();
    for (guest, status) in guests.iter().zip(statuses) {
        assert_eq!(
            (redeem(guest), guest.get("/v1/cells?room=team/notes").status()),
            if status == 200 { (200, 200) } else { (409, 404) }
        );
        guest.post("/v1/saves?room=team/notes", "[]").problem(403, "forbidden");
    }
}

#[test]
fn only_an_owner_invites_and_an_invitation_can_end() {
    let world = World::new();
    let hub = start(&world);
    let [owner, writer, guest] =
        ["owner --own team/*", "writer --write team/*", "guest"].map(|it| user(&world, &hub, it));
    writer.run(&["admission", "invite", "--read", "team/a"]).expect(1, "only the owner");
    owner.run(&["admission", "invite", "--read", "*"]).expect(1, "only the owner");
    let redeem =
        |invitation: &Value| guest.run(&["admission", "redeem", text(&invitation["code"])]);
    redeem(&answer(&owner, "admission invite --write team/a --ttl 0.001")).expect(1, "expired");
    let withdrawn = answer(&owner, "admission invite --write team/a");
    guest.run(&["admission", "withdraw", text(&withdrawn["id"])]).expect(1, "no invitation");
    owner.ok(&["admission", "withdraw", text(&withdrawn["id"])]);
    redeem(&withdrawn).expect(1, "withdrawn");

    let invitation = answer(&owner, "admission invite --write team/a --uses 9");
    let admission: Value = redeem(&invitation).out.parse().unwrap();
    guest.ok(&["put", "team/a", "a", "1"]);
    answer(
        &owner,
        &format!(
            "admission revoke {} --revision {}",
            text(&admission["id"]),
            admission["revision"]
        ),
    );
    Http::to(&hub.url)
        .bearing(&world.token("guest"))
        .post("/v1/operations", json!({"redeem": {"code": invitation["code"]}}))
        .problem(403, "forbidden");
}

#[test]
fn an_approval_may_grant_less_and_never_more() {
    let world = World::new();
    let hub = start(&world);
    let [owner, guest] = ["owner --own *", "guest"].map(|it| user(&world, &hub, it));
    let asked = answer(&guest, "admission request --write team/*");
    let approve =
        ["admission", "approve", text(&asked["id"]), "--revision", &asked["revision"].to_string()];
    owner.run(&[&approve[..], &["--read", "other"]].concat()).expect(1, "");
    let mistaken = json!({"id": asked["id"], "revision": asked["revision"], "rights": {}});
    let owners = Http::to(&hub.url).bearing(&world.token("owner --own *"));
    let refusal = owners.post("/v1/operations", json!({"approve": mistaken}));
    assert!(refusal.problem(400, "bad_request").contains("takes no \"rights\""));
    let large = json!({"rights": {"read": ["x"]}, "lasts_micros": 1, "uses": 1, "note": "n".repeat(250_000)});
    let invite = |_| owners.post("/v1/operations", json!({"invite": large})).status();
    assert_eq!([0; 5].map(invite), [200, 200, 200, 200, 429]);
    owner.ok(&[&approve[..], &["--read", "team/a"]].concat());
    let http = Http::to(&hub.url).bearing(&world.token("guest"));
    let listed = &http.get("/v1/admissions").ok()["admissions"][0];
    assert_eq!(
        json!([listed["rights"], listed["asked"]]),
        json!([{"read": ["team/a"]}, {"write": ["team/*"]}])
    );
    assert_eq!(
        ["a", "b"].map(|room| http.get(&format!("/v1/cells?room=team/{room}")).status()),
        [200, 404]
    );
    http.with("Idempotency-Key: mine")
        .post(
            "/v1/operations",
            json!({"invite": {"rights": {"read": ["x"]}, "lasts_micros": 9, "uses": 1}}),
        )
        .problem(403, "forbidden");
    http.get("/v1/operations?id=other").problem(404, "not_found");
    assert_eq!(http.get("/v1/invitations").ok()["invitations"], json!([]));
}

#[test]
fn a_superseded_holders_saves_come_back_even_from_its_offline_queue() {
    let world = World::new();
    let mut hub = start(&world);
    let [first, second, reader] =
        ["first --write *", "second --write *", "reader --read *"].map(|it| user(&world, &hub, it));
    reader.run(&["lease", "acquire", "mailer"]).expect(1, "may write");
    let fence = answer(&first, "lease acquire mailer --ttl 1h")["fence"].to_string();
    let put = ["put", "jobs", "by", "\"first\"", "--lease", "mailer", "--fence", &fence];
    first.ok(&put);
    second.run(&["lease", "acquire", "mailer"]).expect(1, "\"first\" holds");
    world.replica("first").ok(&put);
    answer(&first, &format!("lease renew mailer --fence {fence} --ttl 0.001"));
    hub.crash_in_place();

    let http =
        Http::to(&hub.url).bearing(&world.token("second --write *")).with("Idempotency-Key: take");
    let taken = http
        .post(
            "/v1/operations",
            json!({"acquire": {"name": "mailer", "lasts_micros": 3_600_000_000_u64}}),
        )
        .ok();
    assert_eq!(http.get("/v1/operations?id=take").ok(), taken);
    first.run(&["sync"]).expect(3, "another has taken it");
    first.run(&["lease", "renew", "mailer", "--fence", &fence]).expect(1, "another has taken it");
    let save = |fence: &str| {
        http.post(
            &format!("/v1/saves?room=jobs&lease=mailer&fence={fence}"),
            json!({"op": "put", "key": "by", "value": 2}),
        )
    };
    save(&fence).problem(409, "superseded");
    let fence = taken["leased"]["fence"].to_string();
    assert_eq!(save(&fence).ok()["epoch"], 2);
    second.ok(&["lease", "release", "mailer", "--fence", &fence]);
    answer(&first, "lease acquire mailer");
}
