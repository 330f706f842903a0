//! Peers with no hub, and hubs on other carriers.

use std::future::ready;

use syncline::store::StorageError;
use syncline::transport::signaling::{Policy, SignalingClient};
use syncline::transport::tls::{ClientTls, ServerTls};
use syncline::transport::{Dialer, memory};
use syncline::{
    CellValue, Change, Client, CrdtKind, EditError, Error, Mesh, MeshBuilder, PeerId, Room, State,
};
use tempfile::TempDir;

use crate::guarded::Guarded;
use crate::harness::{hub_builder, offline};

const SECRET: &str = "a secret of some length";

fn builder(folder: &TempDir, name: &str) -> MeshBuilder {
    Mesh::builder(folder.path().join(name)).secret(SECRET)
}

async fn open(builder: MeshBuilder) -> (Mesh, Room) {
    let mesh = builder.open().await.unwrap();
    (mesh.clone(), mesh.room("r").await.unwrap())
}

fn link(one: &Mesh, other: &Mesh) {
    let (left, right) = memory::pair();
    one.attach(left);
    other.serve(right);
}

#[tokio::test]
async fn peers_converge_on_each_kind_of_socket_and_watch_each_others_edits() {
    for scheme in [
        "ws://127.0.0.1:0",
        "tcp://127.0.0.1:0",
        #[cfg(unix)]
        "unix://FOLDER/socket",
    ] {
        let folder = TempDir::new().unwrap();
        let url = scheme.replace("FOLDER", folder.path().to_str().unwrap());
        let ((a, at_a), (b, at_b)) =
            (open(builder(&folder, "a").listen(url)).await, open(builder(&folder, "b")).await);
        at_a.edit(|tx| tx.text("t")?.push("a").and(tx.set_add("s", &1)).and(tx.add("n", 2)))
            .unwrap();
        at_b.edit(|tx| tx.sequence("q")?.push(&1).and(tx.assign("v", "x")).and(tx.add("n", 3)))
            .unwrap();
        b.dial(&a.urls()[0]);
        at_b.sync().await.unwrap();
        assert_eq!((at_a.scan(""), at_a.get_as("n").unwrap()), (at_b.scan(""), Some(5)));

        let mut watch = at_b.watch("t");
        watch.next().await;
        at_a.edit(|tx| tx.text("t")?.push("!")).unwrap();
        assert!(
            matches!(watch.next().await, Some(Change::Text { patches, .. }) if patches[0].insert == "!")
        );
        assert_eq!(a.wait_for(|status| status.state == State::Synced).await.unwrap().peers, 1);
    }
}

#[tokio::test]
async fn a_mesh_room_clears_for_delete_and_refuses_what_needs_a_hub() {
    let folder = TempDir::new().unwrap();
    let (mesh, room) = open(builder(&folder, "a")).await;
    room.edit(|tx| {
        tx.text("t")?.push("é").and(tx.set_add("s", &1)).and(tx.add("n", 7)).and(tx.assign("v", &1))
    })
    .unwrap();
    for refused in [
        room.edit(|tx| tx.add("n", 1).and(tx.put("k", &1))),
        room.save().idempotency_key("k").edit(|tx| tx.add("n", 1)),
    ] {
        assert!(matches!(refused, Err(Error::Edit(EditError::NeedsHub))));
    }
    assert_eq!(room.get_as("n").unwrap(), Some(7));
    room.edit(|tx| ["t", "s", "n", "v", "absent"].iter().try_for_each(|key| tx.delete(key)))
        .unwrap();
    assert_eq!(
        serde_json::json!(room.scan("")),
        serde_json::json!({"t": "", "s": [], "n": 0, "v": null})
    );
    mesh.close().await.unwrap();

    let client = Client::builder(folder.path().join("a")).open().await.unwrap();
    assert!(matches!(client.room("r").await, Err(Error::Storage(StorageError::OtherKind))));
    let (client, room) = offline(&folder, "b").await;
    room.edit(|tx| tx.add("n", 1)).unwrap();
    client.close().await.unwrap();
    assert!(builder(&folder, "b").open().await.unwrap().room("r").await.is_err());
}

#[tokio::test]
async fn one_key_made_as_two_kinds_keeps_both() {
    let folder = TempDir::new().unwrap();
    let ((a, at_a), (b, at_b)) =
        (open(builder(&folder, "a")).await, open(builder(&folder, "b")).await);
    at_a.edit(|tx| tx.add("k", 4)).unwrap();
    at_b.edit(|tx| tx.text("k")?.push("text")).unwrap();
    link(&a, &b);
    at_a.sync().await.unwrap();
    a.close().await.unwrap();
    for room in [open(builder(&folder, "a")).await.1, at_b] {
        assert_eq!(room.get("k"), Some(CellValue::Text("text".into())));
        assert_eq!(room.get_kind("k", CrdtKind::Counter), Some(CellValue::Counter(4)));
    }
}

#[tokio::test]
async fn only_the_secret_or_the_hook_lets_a_peer_in() {
    let folder = TempDir::new().unwrap();
    let bare = |name: &str| Mesh::builder(folder.path().join(name));
    for unguarded in [bare("x"), bare("x").secret("short")] {
        assert!(matches!(unguarded.open().await, Err(Error::OpenMesh)));
    }
    let hooked = |name, token| {
        bare(name)
            .token(token)
            .admit(|token| ready(token.is_some_and(|token| token.expose() == "good")))
    };
    for (guarded, stranger, friend) in [
        (
            builder(&folder, "a"),
            bare("b").secret("another secret of some length"),
            builder(&folder, "c"),
        ),
        (builder(&folder, "d"), bare("e").admit(|_| ready(true)), builder(&folder, "f")),
        (hooked("g", "good"), hooked("h", "bad"), hooked("i", "good")),
    ] {
        let ((mesh, room), (stranger, outside), (friend, inside)) =
            (open(guarded).await, open(stranger).await, open(friend).await);
        room.edit(|tx| tx.add("secret", 1)).unwrap().stored().await.unwrap();
        outside.edit(|tx| tx.add("planted", 1)).unwrap().stored().await.unwrap();
        link(&stranger, &mesh);
        let status = stranger.wait_for(|status| status.unreachable.is_some()).await.unwrap();
        assert!(status.unreachable.unwrap().contains("not admitted"));
        link(&mesh, &friend);
        inside.sync().await.unwrap();
        assert!(
            outside.get("secret").is_none()
                && inside.get("secret").is_some()
                && room.get("planted").is_none()
        );
    }
}

async fn refusal(mesh: &Mesh) -> String {
    mesh.wait_for(|status| status.unreachable.is_some()).await.unwrap().unreachable.unwrap()
}

#[tokio::test]
async fn peers_link_over_tls_only_with_a_certificate_that_they_trust() {
    let (folder, made) = (
        TempDir::new().unwrap(),
        rcgen::generate_simple_self_signed(["localhost".into()]).unwrap(),
    );
    let (chain, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    let tls = ServerTls::from_pem(chain.as_bytes(), key.as_bytes()).unwrap();
    let (a, at_a) = open(builder(&folder, "a").server_tls(tls).listen("tcps://localhost:0")).await;
    at_a.edit(|tx| tx.add("n", 1)).unwrap().stored().await.unwrap();

    let (wary, _) = open(builder(&folder, "b")).await;
    wary.dial(&a.urls()[0]);
    assert!(refusal(&wary).await.contains("TLS failed"));

    let roots = ClientTls::trusting_pem(chain.as_bytes()).unwrap();
    let (trusting, room) = open(builder(&folder, "c").client_tls(roots)).await;
    trusting.dial(&a.urls()[0]);
    room.sync().await.unwrap();
    assert_eq!(room.get_as("n").unwrap(), Some(1));
}

#[tokio::test]
async fn a_stranger_gets_nothing_by_joining_two_listeners_or_by_asking_one_for_its_token() {
    let folder = TempDir::new().unwrap();
    let ((a, _), (b, _)) = (open(builder(&folder, "a")).await, open(builder(&folder, "b")).await);
    let (left, right) = memory::pair();
    a.serve(left);
    b.serve(right);
    assert!(refusal(&a).await.contains("not admitted"));

    let bare = |name: &str| Mesh::builder(folder.path().join(name));
    let (heard, mut tokens) = tokio::sync::mpsc::unbounded_channel();
    let (stranger, _) = open(bare("c").admit(move |token| ready(heard.send(token).is_ok()))).await;
    let (listener, _) =
        open(bare("d").token("precious").admit(|token| ready(token.is_some()))).await;
    link(&stranger, &listener);
    assert!(refusal(&stranger).await.contains("not admitted") && tokens.try_recv().is_err());
}

#[cfg(feature = "webrtc")]
#[tokio::test]
async fn a_stranger_cannot_relay_the_proof_between_two_channels() {
    use syncline::transport::{AnyTransport, FrameSink, FrameSource, Framing, Transport, webrtc};

    let channel = async || {
        let config = webrtc::Config::default();
        let (offer, description) = webrtc::offer(&config).await.unwrap();
        let (mut far, answer) = webrtc::answer(&config, &description).await.unwrap();
        let mut near = offer.answered(&answer).unwrap();
        let (near, far) = tokio::try_join!(near.open(), far.open()).unwrap();
        (near, AnyTransport::new(far).split())
    };
    let folder = TempDir::new().unwrap();
    let ((a, _), (b, _)) = (open(builder(&folder, "a")).await, open(builder(&folder, "b")).await);
    let ((at_a, (to_a, from_a)), (at_b, (to_b, from_b))) = (channel().await, channel().await);
    for (mut source, mut sink) in [(from_a, to_b), (from_b, to_a)] {
        tokio::spawn(async move {
            while let Ok(frame) = source.receive().await {
                _ = sink.send(frame, Framing::Binary).await;
            }
        });
    }
    a.attach(at_a);
    b.serve(at_b);
    assert!(refusal(&a).await.contains("not admitted"));
}

#[tokio::test]
async fn a_new_room_is_not_synced_until_compared_and_a_full_one_stops_no_other() {
    let (folder, mut limits) = (TempDir::new().unwrap(), syncline::Limits::default());
    limits.room_bytes = 2000;
    let ((a, at_a), (b, at_b)) =
        (open(builder(&folder, "a")).await, open(builder(&folder, "b").limits(limits)).await);
    a.room("later").await.unwrap().edit(|tx| tx.add("n", 1)).unwrap();
    link(&a, &b);
    let synced = || b.wait_for(|status| status.state == State::Synced);
    synced().await.unwrap();
    let later = b.room("later").await.unwrap();
    synced().await.unwrap();
    assert!(later.get("n").is_some());

    let long: String = std::iter::repeat_with(fastrand::alphanumeric).take(5000).collect();
    at_a.edit(|tx| tx.text("long")?.push(&long)).unwrap();
    at_a.sync().await.unwrap();
    at_a.edit(|tx| tx.add("n", 1)).unwrap();
    assert!(at_b.failure().await.to_string().contains("quota of 2000 bytes"));
    later.edit(|tx| tx.add("n", 1)).unwrap();
    later.sync().await.unwrap();
    assert!(at_b.edit(|tx| tx.text("long")?.push("more")).is_err());
    at_b.edit(|tx| tx.delete("long")).unwrap();
}

#[cfg(feature = "webrtc")]
#[tokio::test]
async fn a_mesh_converges_over_webrtc_through_a_hubs_signaling() {
    let folder = TempDir::new().unwrap();
    let hub = hub_builder(&folder).signaling(Policy::Open).start().await.unwrap();
    // More than one message of a channel holds, however it is compressed.
    let long: String = std::iter::repeat_with(fastrand::alphanumeric).take(150_000).collect();
    let mut peers = Vec::new();
    // The highest id leaves the roster first when the server stops.
    for id in (1..=3).rev() {
        let (mesh, room) = open(builder(&folder, &id.to_string())).await;
        room.edit(|tx| tx.add("n", 1).and(tx.text(&id.to_string())?.push(&long))).unwrap();
        mesh.join_session(&hub.urls()[0], "team/r", PeerId::new(id), Default::default());
        peers.push((mesh, room));
    }
    for (mesh, _) in &peers {
        mesh.wait_for(|status| status.peers == 2).await.unwrap();
    }
    hub.shutdown().await;
    peers[0].1.edit(|tx| tx.add("n", 1)).unwrap();
    for (_, room) in &peers {
        room.sync().await.unwrap();
        assert_eq!(
            (room.get_as("n").unwrap(), room.get_as("3").unwrap()),
            (Some(4), Some(long.clone()))
        );
    }
}

#[tokio::test]
async fn signaling_on_a_guarded_hub_needs_a_token_that_writes_the_sessions_room() {
    let hub = Guarded::start_with(|builder| builder.signaling(Policy::Open)).await;
    let join = async |query: String| {
        let url = format!("{}?{query}", hub.hub.url()).parse().unwrap();
        SignalingClient::connect(&Dialer::default(), &url, "team/r", PeerId::new(1)).await
    };
    for refused in [String::new(), format!("token={}", hub.token("eve r:* w:other"))] {
        assert!(join(refused).await.is_err());
    }
    let mut ada = join(format!("token={}", hub.token("ada w:team/*"))).await.unwrap();
    hub.client("operator o:*").await.admissions().revoke_tokens("out", "ada").await.unwrap();
    assert!(ada.receive().await.unwrap_err().to_string().contains("revoked"));
}

#[cfg(unix)]
#[tokio::test]
async fn a_hub_serves_clients_and_plain_links_on_tcp_and_unix_sockets() {
    use std::time::Duration;

    use crate::guarded::Raw;

    let folder = TempDir::new().unwrap();
    let unix = |name| format!("unix://{}/{name}", folder.path().display());
    let mut hub = hub_builder(&folder).listen("tcp://127.0.0.1:0").also_listen(unix("native"));
    for has_handshake in [false, true] {
        for place in
            ["tcp://127.0.0.1:0".to_owned(), unix(if has_handshake { "with" } else { "without" })]
        {
            hub = hub.also_listen(format!("{place}?plain=r&handshake={has_handshake}"));
        }
    }
    let hub = hub.start().await.unwrap();
    let (native, plain) = hub.urls().split_at(2);
    for (url, name) in native.iter().zip(["a", "b"]) {
        let client =
            Client::builder(folder.path().join(name)).hub(url.to_string()).open().await.unwrap();
        let room = client.room("r").await.unwrap();
        room.edit(|tx| tx.put(name, &1)).unwrap();
        room.wait_until(Duration::from_secs(60), |cells| cells.get("a")).await.unwrap();
        room.sync().await.unwrap();
    }
    for (index, url) in plain.iter().enumerate() {
        let mut link = Raw::dial(&url.to_string()).await;
        if index >= 2 {
            let theirs = link.1.receive().await.unwrap();
            link.send_bytes(theirs.to_vec()).await;
        }
        assert!(link.1.receive().await.unwrap().starts_with(br#"{"Snapshot":{"epoch":2"#));
    }
}

#[tokio::test]
async fn peers_merge_documents_and_undo_their_own_edits() {
    let folder = tempfile::tempdir().unwrap();
    let ((one, ada), (other, bob)) =
        (open(builder(&folder, "ada")).await, open(builder(&folder, "bob")).await);
    let undo = ada.undo_manager(syncline::UndoOptions::default().prefix("")).unwrap();
    for (room, name) in [(&ada, "ada"), (&bob, "bob")] {
        room.edit(|tx| {
            tx.document("d")?
                .set(&format!("/people/{name}"), &1)
                .and(tx.rich_text("r")?.insert(0, name))
        })
        .unwrap();
    }
    link(&one, &other);
    ada.sync().await.unwrap();
    undo.undo().unwrap().unwrap();
    ada.sync().await.unwrap();
    let shown = ["d", "r"].map(|key| bob.get(key).unwrap().to_string());
    assert_eq!(shown, [r#"{"people":{"bob":1}}"#, r#"[{"insert":"bob"}]"#]);
}
