//! Questions, replies and presence. The first two travel as their JSON, with any chunk of a blob
//! beside it.

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Convert, malformed, pb};
use crate::native::{Json, Presence, PresenceUpdate, Question, Reply};
use crate::{DecodeError, PeerId};

pub(super) trait Exchanged: Clone + Serialize + DeserializeOwned {
    fn chunk(&mut self) -> Option<&mut Bytes>;

    fn to_exchange(&self, nonce: u64) -> pb::Exchange {
        let mut bare = self.clone();
        let chunk = bare.chunk().map(std::mem::take).unwrap_or_default();
        pb::Exchange {
            nonce,
            json: serde_json::to_string(&bare).expect("it has only string keys"),
            chunk,
        }
    }

    fn from_exchange(exchange: pb::Exchange) -> Result<Box<Self>, DecodeError> {
        let mut content: Box<Self> = serde_json::from_str(&exchange.json).map_err(malformed)?;
        if let Some(chunk) = content.chunk() {
            *chunk = exchange.chunk;
        }
        Ok(content)
    }
}

impl Exchanged for Question {
    fn chunk(&mut self) -> Option<&mut Bytes> {
        if let Self::PutBlob { chunk, .. } = self { Some(chunk) } else { None }
    }
}

impl Exchanged for Reply {
    fn chunk(&mut self) -> Option<&mut Bytes> {
        if let Self::Chunk { chunk } = self { Some(chunk) } else { None }
    }
}

impl Convert for PresenceUpdate {
    type Pb = pb::PresenceUpdate;

    fn to_pb(&self) -> pb::PresenceUpdate {
        pb::PresenceUpdate {
            present: self.present.to_pb(),
            gone: self.gone.iter().map(|peer| peer.get()).collect(),
        }
    }

    fn from_pb(update: pb::PresenceUpdate) -> Result<Self, DecodeError> {
        Ok(Self {
            present: Vec::from_pb(update.present)?,
            gone: update.gone.into_iter().map(PeerId::new).collect(),
        })
    }
}

impl Convert for Presence {
    type Pb = pb::Presence;

    fn to_pb(&self) -> pb::Presence {
        pb::Presence {
            peer: self.peer.get(),
            principal: self.principal.clone(),
            state: self.state.to_pb(),
        }
    }

    fn from_pb(presence: pb::Presence) -> Result<Self, DecodeError> {
        let pb::Presence { peer, principal, state } = presence;
        Ok(Self { peer: PeerId::new(peer), principal, state: Json::from_pb(state)? })
    }
}
