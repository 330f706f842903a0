//! How two peers come to trust each other: the handshake, the proof of the secret, and the hook.

use std::collections::VecDeque;

use bytes::Bytes;
use syncline_wire::native::{Digest, Envelope, MeshFrame, Token};
use syncline_wire::{Handshake, PeerId, Session, feature};

use super::MeshConfig;
use crate::link::{self, digest};
use crate::{LinkError, ReplicaConfig};

#[derive(Debug)]
pub(super) struct Greeting {
    config: MeshConfig,
    handshake: Handshake,
    challenge: Digest,
    pub(super) session: Option<Session>,
    /// The peer's id, and then its challenge.
    peer: PeerId,
    their_challenge: Option<Digest>,
    is_proven: bool,
    hook: Hook,
    pub(super) unsent: VecDeque<Bytes>,
}

#[derive(Debug, PartialEq)]
enum Hook {
    Unasked(Option<Token>),
    Asked,
    Passed,
}

impl Greeting {
    pub(super) fn new(id: PeerId, challenge: Digest, config: &ReplicaConfig) -> Self {
        let handshake =
            link::handshake(id, config.codec, &config.limits).with_feature(feature::MESH);
        let config = config.mesh.clone().unwrap_or_default();
        // With neither a secret nor a hook, nobody gets in.
        let is_proven = config.secret.is_none() && config.has_hook;
        Self {
            hook: if config.has_hook { Hook::Unasked(None) } else { Hook::Passed },
            unsent: [handshake.encode()].into(),
            session: None,
            peer: id,
            their_challenge: None,
            is_proven,
            config,
            handshake,
            challenge,
        }
    }

    fn is_candidate(&self) -> bool {
        self.is_proven && self.their_challenge.is_some()
    }

    pub(super) fn is_admitted(&self) -> bool {
        self.is_candidate() && self.hook == Hook::Passed
    }

    pub(super) fn awaits_hook(&self) -> bool {
        self.is_candidate() && self.hook != Hook::Passed
    }

    pub(super) fn poll_candidate(&mut self) -> Option<Option<Token>> {
        let Hook::Unasked(token) = &self.hook else { return None };
        let token = self.is_candidate().then(|| token.clone())?;
        self.hook = Hook::Asked;
        Some(token)
    }

    pub(super) fn judge(&mut self, is_admitted: bool) -> Result<(), LinkError> {
        is_admitted.then(|| self.hook = Hook::Passed).ok_or(LinkError::NotAdmitted)
    }

    /// Decodes a frame, and returns it if the peer is in and it is no greeting.
    pub(super) fn read(&mut self, frame: Bytes) -> Result<Option<MeshFrame>, LinkError> {
        let Some(session) = &self.session else { return self.negotiate(&frame).map(|()| None) };
        match session.decode(frame) {
            Ok(Envelope::Mesh(frame)) => match *frame {
                MeshFrame::Hello { challenge, token } if self.their_challenge.is_none() => {
                    self.their_challenge = Some(challenge);
                    if let Hook::Unasked(presented) = &mut self.hook {
                        *presented = token;
                    }
                    // A peer without the secret says so with a proof that fails.
                    let proof = self.proof(self.handshake.peer_id, [challenge, self.challenge]);
                    self.say(MeshFrame::Proof(proof.unwrap_or_default()))?
                }
                MeshFrame::Proof(proof) if !self.is_proven => {
                    let Some(theirs) = self.their_challenge else { return Ok(None) };
                    let expected = self.proof(self.peer, [self.challenge, theirs]);
                    // Hashes compare in constant time.
                    self.is_proven = expected
                        .is_some_and(|ours| blake3::hash(&ours.0) == blake3::hash(&proof.0));
                    self.is_proven.then_some(()).ok_or(LinkError::NotAdmitted)?
                }
                MeshFrame::Hello { .. } | MeshFrame::Proof(_) => {}
                frame => return Ok(Some(frame).filter(|_| self.is_admitted())),
            },
            Ok(_) => return Err(LinkError::WrongDirection),
            Err(error) => {
                return Err(if self.is_admitted() { error.into() } else { LinkError::NotAdmitted });
            }
        }
        Ok(None)
    }

    fn negotiate(&mut self, frame: &[u8]) -> Result<(), LinkError> {
        let theirs = Handshake::decode(frame)?;
        self.session = Some(self.handshake.negotiate_requiring(&theirs, &[feature::MESH])?);
        // Otherwise a stranger could pass our own proof from one link back to us on another.
        if theirs.peer_id == self.handshake.peer_id {
            return Err(LinkError::NotAdmitted);
        }
        self.peer = theirs.peer_id;
        self.say(MeshFrame::Hello { challenge: self.challenge, token: self.config.token.clone() })
    }

    fn say(&mut self, frame: MeshFrame) -> Result<(), LinkError> {
        let encoded =
            self.session.as_ref().map(|session| session.encode(&Envelope::Mesh(Box::new(frame))));
        self.unsent.extend(encoded.transpose()?);
        Ok(())
    }

    /// The verifier's challenge comes first.
    fn proof(&self, prover: PeerId, challenges: [Digest; 2]) -> Option<Digest> {
        let key = blake3::derive_key("syncline mesh v1 admission", self.config.secret.as_ref()?);
        let mut hasher = blake3::Hasher::new_keyed(&key);
        hasher
            .update(&prover.get().to_le_bytes())
            .update(&challenges[0].0)
            .update(&challenges[1].0);
        Some(digest(hasher.finalize()))
    }
}
