//! Tokens that expire, and an operator who admits and revokes.
//!
//! `ada`'s tokens cover every room. `bob`'s cover all but the last, which he has only by admission.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use syncline_replica::engine::Responder;
use syncline_replica::{Access, Credential, LinkId, Principal, TokenNeed, Transmit};
use syncline_wire::native::{
    AdmissionState, Envelope, Operation, Question, Reply, Rights, SESSION_ID, Token, TokenFault,
};
use syncline_wire::{Codec, Handshake, PeerId, feature};

use super::referee::{Broken, Promise};
use super::{Plant, Simulation};

/// The least time between renewals, unless tokens end sooner; and whatever they do.
pub(super) const RENEWAL: Duration = Duration::from_secs(6);
const LEAST_RENEWAL: Duration = Duration::from_secs(1);

/// How late a hub may notice an expiry.
const GRAIN: Duration = Duration::from_millis(25);

/// What a token says, in time since the start.
#[derive(Clone, Copy)]
pub(super) struct Span {
    issued: Duration,
    expires: Duration,
    /// Whether it names someone other than the owner of the device that has it.
    is_strangers: bool,
}

/// It is at the first hub, on a link that no fault reaches, but the hub's disk and process are as bad as ever.
#[derive(Default)]
pub(super) struct Operator {
    link: Option<LinkId>,
    /// What it has asked, and when.
    asking: Option<(Question, Duration)>,
    asked: u64,
    wants_bob_out: bool,
    to_fence: Option<String>,
    /// Whether things stood as it wants at its last look.
    is_content: bool,
    /// What the hub has reported, and must therefore enforce, each with the time of the report.
    bob_is_out: Option<Duration>,
    fences: BTreeMap<String, (Duration, Duration)>,
}

impl Operator {
    pub(super) fn hub_crashed(&mut self) {
        (self.link, self.asking) = (None, None);
    }

    /// A backup knows nothing of later revocations, nor of later admissions, which may not be made again soon.
    pub(super) fn hub_restored(&mut self, wants_bob_out: bool) {
        self.wants_bob_out = wants_bob_out;
        (self.bob_is_out, self.fences, self.is_content) = Default::default();
    }
}

impl Simulation {
    /// Whether a principal has a room only by admission.
    pub(super) fn needs_admission(&self, principal: &str, room: usize) -> bool {
        self.plan.token_life.is_some() && principal == "bob" && room + 1 == self.plan.rooms.len()
    }

    pub(super) fn credential(&self, device: usize) -> Credential {
        match self.plan.token_life {
            Some(_) => Credential::Token(None),
            None => self.devices[device].principal.clone().into(),
        }
    }

    /// The app's token provider, which sometimes fails or hangs.
    pub(super) fn provide_token(
        &mut self,
        index: usize,
        need: TokenNeed,
        responder: Responder<Token, String>,
    ) -> Result<(), Broken> {
        let (life, now) = (
            self.plan.token_life.expect("only a hub that checks tokens asks for one"),
            self.agenda.now(),
        );
        if need != TokenNeed::First {
            let last = self.devices[index].renewed_at.replace(now);
            self.referee.tally.renewals += 1;
            Promise::Bounded.require(
                last.is_none_or(|last| now >= last + LEAST_RENEWAL),
                format_args!("device{index} renews again too soon"),
            )?;
        }
        let life = if now < self.plan.storm { life } else { Duration::from_secs(86_400) };
        let [issued, expires] = [now, now + life].map(|time| time.as_nanos());
        let is_strangers = self.devices[index].has_owner && self.chance(150);
        self.referee.tally.strangers += u64::from(is_strangers);
        let token = match self.chance(200) {
            true => Err("planted".to_owned()),
            false => Ok(format!("{issued}-{expires}-{}", u8::from(is_strangers))
                .parse()
                .expect("it is digits")),
        };
        self.agenda.note(format_args!("device{index} needs a token ({need:?}): {token:?}"));
        match token.is_err() && self.random.u8(..4) == 0 {
            true => self.devices[index].unanswered = Some(responder),
            false => responder.send(token),
        }
        Ok(())
    }

    pub(super) fn check_token(&mut self, link: usize) {
        let (Some(id), hub) = (self.links[link].hub_end, self.links[link].hub) else { return };
        let Some(token) = self.hubs[hub].authority.poll_token(id) else { return };
        let (span, stranger) = (read(&token), Principal::new("eve"));
        let principal = if span.is_strangers {
            &stranger
        } else {
            &self.devices[self.links[link].device].principal
        };
        let start: SystemTime = self.agenda.wall() - self.agenda.now();
        let mut access =
            Access::new(principal.clone()).valid(start + span.issued, start + span.expires);
        for (room, name) in self.plan.rooms.iter().enumerate() {
            if !self.needs_admission(principal.as_str(), room)
                || self.plant == Some(Plant::WideTokens)
            {
                access = access.write(name.clone().into());
            }
        }
        access.expires_at.take_if(|_| self.plant == Some(Plant::EndlessTokens));
        let verdict = if self.chance(50) { Err(TokenFault::Unchecked) } else { Ok(access) };
        self.links[link].is_strangers |= span.is_strangers && self.links[link].token.is_none();
        self.links[link].token = Some(span);
        self.hubs[hub].authority.checked(id, verdict, self.agenda.instant(), self.agenda.wall());
    }

    /// A room's content is leaving the hub.
    pub(super) fn check_reader(&self, link: usize, room: usize) -> Result<(), Broken> {
        let principal = self.devices[self.links[link].device].principal.as_str();
        let known = self.revocations_known(self.links[link].hub).max(self.links[link].opened);
        let holds = |token: Span| {
            self.agenda.now() <= token.expires + GRAIN
                && self
                    .operator
                    .fences
                    .get(principal)
                    .is_none_or(|(fence, reported)| token.issued > *fence || *reported >= known)
        };
        let has_token = self.plan.token_life.is_none() || self.links[link].token.is_some_and(holds);
        Promise::DefaultDeny
            .require(has_token, format_args!("link {link} reads without a token"))?;
        self.check_admitted(principal, room, known)
    }

    /// A hub is letting a principal read or write a room, and must know what was revoked before `known`.
    pub(super) fn check_admitted(
        &self,
        principal: &str,
        room: usize,
        known: Duration,
    ) -> Result<(), Broken> {
        let is_out = self.operator.bob_is_out.is_some_and(|reported| reported < known)
            && self.needs_admission(principal, room);
        Promise::DefaultDeny
            .require(!is_out, format_args!("{principal} is in room{room} unadmitted"))
    }

    /// The operator's hub knows all of them, and another those from before its last read.
    pub(super) fn revocations_known(&self, hub: usize) -> Duration {
        if hub == 0 { Duration::MAX } else { self.hubs[hub].admissions_known() }
    }

    pub(super) fn revoke_or_admit(&mut self, device: usize) -> Result<(), Broken> {
        match self.random.u8(..3) {
            0 => self.operator.to_fence = Some(self.devices[device].principal.to_string()),
            _ => self.operator.wants_bob_out ^= true,
        }
        self.operator.is_content = false;
        self.prompt_operator();
        self.run_hubs()
    }

    pub(super) fn admit_for_good(&mut self) {
        (self.operator.wants_bob_out, self.operator.is_content) = (false, false);
    }

    /// Has the operator look at how things stand, unless it is waiting for the hub.
    pub(super) fn prompt_operator(&mut self) {
        if self.plan.token_life.is_some()
            && self.operator.asking.is_none()
            && !self.operator.is_content
        {
            self.ask(Question::Admissions { after: None });
        }
    }

    fn ask(&mut self, question: Question) {
        let (hub, now) = (&mut self.hubs[0].authority, self.agenda.instant());
        let link = *self.operator.link.get_or_insert_with(|| {
            // A trusted peer may approve its own requests.
            let link = hub.connected(Principal::new("bob"), now);
            let hello = Handshake::new(PeerId::new(1), SESSION_ID, Codec::Protobuf);
            hub.receive(link, hello.with_feature(feature::ROOMS).encode(), now);
            link
        });
        self.operator.asked += 1;
        self.operator.asking = Some((question.clone(), self.agenda.now()));
        let ask = Envelope::Ask { nonce: self.operator.asked, question: Box::new(question) };
        hub.receive(link, Codec::Protobuf.encode(&ask), now);
    }

    fn operate(&mut self, operation: Operation) {
        self.agenda.note(format_args!("the operator asks for {operation:?}"));
        self.operator.bob_is_out.take_if(|_| matches!(operation, Operation::Approve { .. }));
        let request_id = self.operator.asked.to_string().parse().expect("it is digits");
        self.ask(Question::Operate { request_id, operation });
    }

    pub(super) fn run_operator(&mut self) {
        while let Some(link) = self.operator.link
            && let Some(transmit) = self.hubs[0].authority.poll_transmit(link)
        {
            let Transmit::Frame(frame, codec) = transmit else {
                self.hubs[0].authority.disconnected(link);
                return self.operator.hub_crashed();
            };
            if let Ok(Envelope::Reply { reply, .. }) = codec.decode(frame)
                && let Some((question, asked_at)) = self.operator.asking.take()
            {
                self.take_reply(question, asked_at, *reply);
            }
        }
    }

    fn take_reply(&mut self, question: Question, asked_at: Duration, reply: Reply) {
        match (question, reply) {
            (Question::Operate { operation, .. }, Reply::Done { .. }) => {
                self.agenda.note(format_args!("the operator hears that it is done"));
                match operation {
                    Operation::Revoke { .. } => self.operator.bob_is_out = Some(self.agenda.now()),
                    Operation::RevokeTokens { principal } => {
                        self.operator.to_fence = None;
                        self.operator.fences.insert(principal, (asked_at, self.agenda.now()));
                    }
                    _ => return self.prompt_operator(),
                }
                self.referee.tally.revocations += 1;
            }
            (Question::Admissions { after }, Reply::Admissions { admissions, next, .. }) => {
                let live = admissions.into_iter().find(|admission| {
                    admission.principal == "bob"
                        && matches!(
                            admission.state,
                            AdmissionState::Pending | AdmissionState::Approved
                        )
                });
                let live =
                    live.map(|admission| (admission.state, admission.id, admission.revision));
                match (live, self.operator.wants_bob_out, self.operator.to_fence.clone()) {
                    (_, _, Some(principal)) if after.is_none() => {
                        self.operate(Operation::RevokeTokens { principal })
                    }
                    (None, ..) if next.is_some() => self.ask(Question::Admissions { after: next }),
                    (None, false, _) => {
                        let room = self.plan.rooms.last().expect("there is one").clone();
                        let rights = Rights::default().write(room.into());
                        self.operate(Operation::Request { rights, note: String::new() })
                    }
                    (Some((AdmissionState::Pending, id, revision)), false, _) => {
                        self.operate(Operation::Approve { id, revision })
                    }
                    (Some((AdmissionState::Approved, id, revision)), true, _) => {
                        self.operate(Operation::Revoke { id, revision })
                    }
                    _ => self.operator.is_content = self.operator.to_fence.is_none(),
                }
            }
            _ => {}
        }
    }
}

fn read(token: &Token) -> Span {
    let mut numbers = token.expose().split('-').map(|number| number.parse().expect("it is digits"));
    let [issued, expires, is_strangers] =
        [(); 3].map(|()| numbers.next().expect("the provider made it"));
    let [issued, expires] = [issued, expires].map(Duration::from_nanos);
    Span { issued, expires, is_strangers: is_strangers == 1 }
}
