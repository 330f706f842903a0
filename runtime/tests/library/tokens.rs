//! What a token lets its holder do, and how a client keeps one.

use std::convert::Infallible;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use syncline::transport::{FrameSource, Transport, memory};
use syncline::{
    Access, Authenticator, Client, Epoch, Error, Keys, Outcome, PlainTerms, ReasonCode, RoomError,
    State, Timing, Token, TokenFault, TokenNeed,
};
use syncline_wire::native::{self, Envelope, RoomFrame, Subscribe, Verdict};

use crate::guarded::{Guarded, HOUR, Raw, access, submit};

fn code(outcome: Outcome) -> ReasonCode {
    let Outcome::Returned(draft) = outcome else { panic!("{outcome:?}") };
    draft.reason().code
}

fn verdict(frame: RoomFrame) -> Verdict {
    let RoomFrame::Outcomes(outcomes) = frame else { panic!("{frame:?}") };
    let [native::Outcome { verdict, .. }] = outcomes.try_into().unwrap();
    verdict
}

fn subscribe() -> RoomFrame {
    RoomFrame::Subscribe(Subscribe::default())
}

#[tokio::test]
async fn a_missing_expired_or_altered_token_reads_and_writes_nothing() {
    let hub = Guarded::start().await;
    hub.put("r", "secret").await;
    let signed =
        |keys: &Keys, lasts| keys.sign(&access("eve w:*"), lasts).unwrap().expose().to_owned();
    let (weak, strong) = (hub.token("eve"), signed(&hub.keys, HOUR));
    let [weak, strong] = [&weak, &strong].map(|token| token.split('.').collect::<Vec<_>>());
    // {"alg":"none"}
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", strong[1]);
    for (index, (token, fault)) in [
        (None, TokenFault::Missing),
        (Some(signed(&hub.keys, Duration::ZERO)), TokenFault::Expired),
        (Some([weak[0], strong[1], weak[2]].join(".")), TokenFault::Invalid),
        (Some(unsigned), TokenFault::Invalid),
        (Some(signed(&Keys::generate().unwrap(), HOUR)), TokenFault::Invalid),
    ]
    .into_iter()
    .enumerate()
    {
        let builder = token
            .iter()
            .fold(hub.builder(&index.to_string()), |builder, token| builder.token(token));
        let client = builder.open().await.unwrap();
        let room = client.room("r").await.unwrap();
        room.edit(|tx| tx.put("planted", &1)).unwrap().stored().await.unwrap();
        let refusal = room.sync().await.unwrap_err();
        assert!(matches!(&refusal, Error::Unauthorized(why) if why.fault == fault), "{refusal}");
        assert!(room.get("secret").is_none() && client.status().needs_attention);
        assert_eq!((room.pending(), room.drafts().len()), (1, 0));

        // Nor does it help to go on regardless.
        let mut raw = Raw::greet(&hub.hub).await;
        let request = u64::from(token.is_some());
        if let Some(token) = token {
            raw.send(Envelope::Authenticate { request, token: token.parse().unwrap() }).await;
        }
        for frame in [subscribe(), submit(1, 1, "planted")] {
            raw.send(Envelope::Room { room: "r".parse().unwrap(), frame }).await;
        }
        assert_eq!(raw.receive().await, Ok(Envelope::Unauthorized { request, fault }));
        assert!(raw.receive().await.is_err());
    }
    assert!(hub.seen("r").await.get("planted").is_none());
}

#[tokio::test]
async fn a_read_only_token_reads_and_gets_its_save_back() {
    let hub = Guarded::start().await;
    hub.put("team/a", "title").await;
    let room = hub.client("reader r:team/*").await.room("team/a").await.unwrap();
    let outcome = room.edit(|tx| tx.put("planted", &1)).unwrap().outcome().await.unwrap();
    assert_eq!(code(outcome), ReasonCode::Forbidden);
    assert!(room.drafts()[0].reason().to_string().starts_with("rejected"));
    assert_eq!(room.scan(""), hub.seen("team/a").await.scan(""));
    assert!(room.get("title").is_some() && room.get("planted").is_none());
}

#[tokio::test]
async fn a_forbidden_room_is_answered_exactly_as_a_missing_one() {
    let hub = Guarded::start().await;
    hub.put("exists", "secret").await;
    let mut raw = hub.raw("eve w:mine").await;
    let mut answers = Vec::new();
    for room in ["exists", "missing", "$admissions"] {
        answers
            .push([raw.say(room, subscribe()).await, raw.say(room, submit(1, 1, "planted")).await]);
        raw.send(Envelope::Room {
            room: room.parse().unwrap(),
            frame: RoomFrame::ReadLog { after: Epoch::ZERO },
        })
        .await;
    }
    assert!(answers.iter().all(|answer| *answer == answers[0]), "{answers:?}");
    raw.send(Envelope::Ping { nonce: 1 }).await;
    assert_eq!(
        raw.receive().await,
        Ok(Envelope::Heartbeat { nonce: 1, rooms: Vec::new(), holding: false, directory: 0 })
    );
    assert!(
        hub.seen("exists").await.get("planted").is_none()
            && hub.seen("missing").await.scan("").is_empty()
    );

    let plain =
        |room| format!("{}/plain/{room}?handshake=false&token={}", hub.hub.url(), hub.token("eve"));
    let mut firsts = Vec::new();
    for room in ["exists", "missing"] {
        firsts.push(Raw::dial(&plain(room)).await.1.receive().await);
    }
    assert!(firsts[0].is_err() && firsts[0] == firsts[1], "{firsts:?}");
}

#[tokio::test]
async fn a_plain_link_needs_a_token_and_ends_with_it() {
    let hub = Guarded::start().await;
    hub.put("r", "title").await;
    let url = format!("{}/plain/r?handshake=false", hub.hub.url());
    assert!(
        Raw::dial(&url).await.1.receive().await.unwrap_err().to_string().contains("needs a token")
    );
    let mut mirror = Raw::dial(&format!("{url}&token={}", hub.token("mirror r:r"))).await;
    assert!(String::from_utf8_lossy(&mirror.1.receive().await.unwrap()).contains("title"));
    let brief = hub.keys.sign(&access("mirror r:r"), Duration::from_millis(300)).unwrap();
    assert!(
        Raw::dial(&format!("{url}&token={}", brief.expose()))
            .await
            .ending()
            .await
            .contains("expired")
    );
}

#[tokio::test]
async fn a_plain_link_that_the_app_attaches_needs_a_token_too() {
    let hub = Guarded::start().await;
    hub.put("r", "title").await;
    let first_frame = async |token: Option<String>| {
        let ((ours, theirs), mut terms) = (memory::pair(), PlainTerms::new("r".parse().unwrap()));
        terms.has_handshake = false;
        hub.hub.attach_plain(theirs, terms, token.map(|token| token.parse().unwrap()));
        let (_sink, mut source) = ours.split();
        source.receive().await
    };
    assert!(first_frame(None).await.unwrap_err().to_string().contains("needs a token"));
    let snapshot = first_frame(Some(hub.token("mirror r:r"))).await.unwrap();
    assert!(String::from_utf8_lossy(&snapshot).contains("title"));
}

#[tokio::test]
async fn no_peer_writes_under_anothers_writer_id() {
    let hub = Guarded::start().await;
    let ada = hub.client("ada w:*").await;
    let (shared, other) = (ada.room("shared").await.unwrap(), ada.room("other").await.unwrap());
    shared.edit(|tx| tx.put("k", &1)).unwrap().outcome().await.unwrap();
    let writer = shared.log(Epoch::ZERO).await.unwrap().entries[0].save.id.writer.get();

    let mut eve = hub.raw("eve w:*").await;
    for sequence in [1, 2] {
        let verdict = verdict(eve.say("shared", submit(writer, sequence, "planted")).await);
        assert!(matches!(verdict, Verdict::Returned(why) if why.code == ReasonCode::WrongWriter));
    }
    // Taking the id first in another room gains nothing, since ada has another there.
    eve.say("other", submit(writer, 1, "squatted")).await;
    for room in [&shared, &other] {
        let outcome = room.edit(|tx| tx.put("k", &2)).unwrap().outcome().await.unwrap();
        assert_eq!(outcome, Outcome::Accepted { epoch: Epoch::new(2) });
    }
    assert!(shared.get("planted").is_none());
}

#[tokio::test]
async fn a_resent_save_gets_its_outcome_whatever_its_authors_rights_are_by_then() {
    let hub = Guarded::start().await;
    let accepted = hub.raw("ada w:r").await.say("r", submit(7, 1, "a")).await;
    let mut barred = hub.raw("ada").await;
    assert_eq!(barred.say("r", submit(7, 1, "a")).await, accepted);
    assert_eq!(hub.raw("another").await.say("r", submit(7, 1, "a")).await, accepted);
    let rejected = barred.say("r", submit(7, 2, "b")).await;
    assert!(matches!(verdict(rejected.clone()), Verdict::Returned(_)));
    assert_eq!(hub.raw("ada w:r").await.say("r", submit(7, 2, "b")).await, rejected);
}

#[tokio::test]
async fn a_room_that_is_no_longer_readable_leaves_the_replica_but_its_work_stays() {
    let hub = Guarded::start().await;
    hub.put("lost", "secret").await;
    hub.put("idle", "secret").await;
    let client = hub.client("ada w:*").await;
    for name in ["lost", "idle"] {
        client.room(name).await.unwrap().sync().await.unwrap();
    }
    client.close().await.unwrap();
    let open_offline = || Client::builder(hub.folder.path().join("ada")).open();
    let offline = open_offline().await.unwrap();
    for name in ["lost", "kept"] {
        offline.room(name).await.unwrap().edit(|tx| tx.add("n", 1)).unwrap();
    }
    offline.close().await.unwrap();

    let client = hub.client("ada w:kept").await;
    for name in ["lost", "idle"] {
        let gone = client.room(name).await.unwrap().sync().await;
        assert!(matches!(gone, Err(Error::Room(RoomError::NotFound))), "{gone:?}");
    }
    client.room("kept").await.unwrap().sync().await.unwrap();
    assert_eq!(hub.seen("kept").await.get_as("n").unwrap(), Some(1));
    client.close().await.unwrap();
    let offline = open_offline().await.unwrap();
    let lost = offline.room("lost").await.unwrap();
    assert_eq!(offline.held_rooms(), ["kept", "lost"].map(|name| name.parse().unwrap()));
    assert!(lost.scan("").is_empty() && lost.drafts()[0].reason().code == ReasonCode::Forbidden);
    offline.close().await.unwrap();

    let client = hub.client("ada").await;
    let lost = client.room("lost").await.unwrap();
    assert!(lost.ready().await.is_err());
    client.reauthorize_with(hub.token("ada w:lost")).unwrap();
    lost.ready().await.unwrap();
    lost.retry_draft(lost.drafts()[0].id()).unwrap().outcome().await.unwrap();
    assert_eq!(lost.scan(""), hub.seen("lost").await.scan(""));
    assert_eq!((lost.scan("").len(), lost.archives().len()), (2, 0));
}

type Needs = Arc<Mutex<Vec<TokenNeed>>>;

/// A client whose provider gives tokens that last as `lasts` says for each call, counting from 0.
async fn provided(
    hub: &Guarded,
    lasts: impl Fn(usize) -> Duration + Send + 'static,
) -> (Client, Needs) {
    let (needs, keys) = (Needs::default(), hub.keys.clone());
    let mut timing = Timing::default();
    timing.renewal = Duration::from_millis(100);
    let record = Arc::clone(&needs);
    let builder = hub.builder("ada").timing(timing).token_provider(move |need| {
        let mut needs = record.lock().unwrap();
        let token = keys.sign(&access("ada w:*"), lasts(needs.len())).unwrap();
        needs.push(need);
        ready(Ok::<_, Infallible>(token.expose().to_owned()))
    });
    (builder.open().await.unwrap(), needs)
}

#[tokio::test]
async fn a_token_that_expired_offline_is_replaced_and_the_queue_drains() {
    let hub = Guarded::start().await;
    let offline = Client::builder(hub.folder.path().join("ada")).open().await.unwrap();
    let room = offline.room("r").await.unwrap();
    (0..20).for_each(|_| _ = room.edit(|tx| tx.add("n", 1)).unwrap());
    offline.close().await.unwrap();

    let (client, needs) = provided(&hub, |call| HOUR * call as u32).await;
    let status = client.wait_for(|status| status.state == State::Synced).await.unwrap();
    assert_eq!((status.drafts, status.unauthorized), (0, None));
    assert_eq!(*needs.lock().unwrap(), [TokenNeed::First, TokenNeed::Refused]);
    assert_eq!(hub.seen("r").await.get_as("n").unwrap(), Some(20));
}

#[tokio::test]
async fn renewals_stop_after_three_without_progress_until_the_app_reauthorizes() {
    let hub = Guarded::start().await;
    let (client, needs) = provided(&hub, |call| if call < 4 { Duration::ZERO } else { HOUR }).await;
    let room = client.room("r").await.unwrap();
    let save = room.edit(|tx| tx.add("n", 1)).unwrap();
    let status = client.wait_for(|status| status.needs_attention).await.unwrap();
    assert!(
        status.unauthorized.is_some_and(|why| why.is_paused && why.detail.contains("3 renewals"))
    );
    assert_eq!((needs.lock().unwrap().len(), status.pending), (4, 1));
    client.reauthorize();
    assert!(matches!(save.outcome().await.unwrap(), Outcome::Accepted { .. }));
}

#[tokio::test]
async fn an_apps_own_authenticator_may_be_down_for_a_while() {
    struct Flaky(Mutex<u8>);

    #[async_trait::async_trait]
    impl Authenticator for Flaky {
        async fn authenticate(&self, token: &Token) -> Result<Access, TokenFault> {
            let mut calls = self.0.lock().unwrap();
            *calls += 1;
            if *calls < 3 {
                Err(TokenFault::Unchecked)
            } else {
                Ok(access(&format!("{} w:r", token.expose())))
            }
        }
    }

    let hub = Guarded::start_with(|builder| builder.authenticator(Flaky(0.into()))).await;
    let room = hub.builder("a").token("ada").open().await.unwrap().room("r").await.unwrap();
    room.edit(|tx| tx.add("n", 1)).unwrap().outcome().await.unwrap();
    assert_eq!(room.log(Epoch::ZERO).await.unwrap().entries[0].author, "ada");
}

#[test]
fn a_rotated_key_set_takes_old_tokens_and_a_bad_one_is_never_quoted() {
    let old = Keys::generate().unwrap();
    let new = old.clone().rotated().unwrap();
    let [early, late] =
        [&old, &new].map(|keys| keys.sign(&access("ada r:a w:b o:c/*"), HOUR).unwrap());
    let found = new.verify(&early).unwrap();
    assert_eq!(
        (found.rights, found.owns),
        (access("a r:a w:b o:c/*").rights, access("a o:c/*").owns)
    );
    assert!(new.verify(&late).is_ok() && old.verify(&late) == Err(TokenFault::Invalid));
    for bad in [
        r#""hunter2""#,
        r#"{"keys":[]}"#,
        r#"{"keys":[{"kty":"oct","alg":"HS256","k":"hunter20"}]}"#,
    ] {
        assert!(!Keys::from_json(bad).unwrap_err().to_string().contains("hunter2"), "{bad}");
    }
}
