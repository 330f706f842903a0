//! The frames with which peers find each other through a signaling server. They are always JSON,
//! with the variant in a `type` field.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::native::Json;
use crate::{Codec, DecodeError, PeerId};

/// The longest frame that is read. A session description takes a few kilobytes.
pub const MAX_FRAME_BYTES: usize = 1 << 20;

/// From a peer to the server. None says who sent it: the server knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum ClientFrame {
    /// Enters the session.
    Join {
        /// Under this id.
        peer: PeerId,
        /// What it can do.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        capabilities: Option<Vec<String>>,
    },
    /// Proposes a connection.
    Offer {
        /// The other peer.
        to: PeerId,
        /// The session description.
        sdp: String,
    },
    /// Takes up an offer.
    Answer {
        /// The other peer.
        to: PeerId,
        /// The session description.
        sdp: String,
    },
    /// Names a way to reach this peer.
    Ice {
        /// The other peer.
        to: PeerId,
        /// The candidate.
        candidate: String,
    },
    /// Passes on any value.
    Relay {
        /// The other peer.
        to: PeerId,
        /// The value.
        payload: Json,
    },
    /// Leaves the session.
    Leave {},
}

/// From the server to a peer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
#[non_exhaustive]
pub enum ServerFrame {
    /// Answers a join.
    Welcome {
        /// The peer that joined.
        peer: PeerId,
        /// The others in the session.
        peers: Vec<PeerId>,
    },
    /// Another peer has come.
    PeerJoined {
        /// That peer.
        peer: PeerId,
    },
    /// Another peer has gone.
    PeerLeft {
        /// That peer.
        peer: PeerId,
    },
    /// A forwarded offer.
    Offer {
        /// Its sender.
        from: PeerId,
        /// The session description.
        sdp: String,
    },
    /// A forwarded answer.
    Answer {
        /// Its sender.
        from: PeerId,
        /// The session description.
        sdp: String,
    },
    /// A forwarded candidate.
    Ice {
        /// Its sender.
        from: PeerId,
        /// The candidate.
        candidate: String,
    },
    /// A forwarded value.
    Relay {
        /// Its sender.
        from: PeerId,
        /// The value.
        payload: Json,
    },
    /// A frame was refused.
    Error {
        /// For programs.
        code: String,
        /// For people.
        message: String,
    },
}

impl ClientFrame {
    /// The frame's JSON.
    pub fn encode(&self) -> String {
        encode(self)
    }

    /// Reads a frame.
    pub fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        decode(json)
    }
}

impl ServerFrame {
    /// The frame's JSON.
    pub fn encode(&self) -> String {
        encode(self)
    }

    /// Reads a frame.
    pub fn decode(json: &[u8]) -> Result<Self, DecodeError> {
        match decode(json)? {
            Self::Welcome { peer, peers } if peers.contains(&peer) => {
                Err(DecodeError::malformed(Codec::Json, "a welcome lists the peer that joined"))
            }
            frame => Ok(frame),
        }
    }
}

// Serde's own `tag = "type"` buffers a frame, which would round the numbers in a relayed value. So
// the enums are tagged from outside, and these two move the tag.

fn encode(frame: &impl Serialize) -> String {
    let outside = serde_json::to_string(frame).expect("frames have only string keys");
    let (tag, fields) =
        outside[1..outside.len() - 1].split_once(":{").expect("every variant is a struct");
    format!("{{\"type\":{tag}{}{fields}", if fields == "}" { "" } else { "," })
}

fn decode<F: DeserializeOwned>(json: &[u8]) -> Result<F, DecodeError> {
    if json.len() > MAX_FRAME_BYTES {
        return Err(DecodeError::TooLarge { bytes: json.len(), limit: MAX_FRAME_BYTES });
    }
    let retag = || {
        let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(json)?;
        let tag = fields.remove("type").ok_or_else(|| serde::de::Error::missing_field("type"))?;
        let outside = BTreeMap::from([(serde_json::from_str::<String>(tag.get())?, fields)]);
        serde_json::from_str(&serde_json::to_string(&outside)?)
    };
    retag().map_err(|error| DecodeError::malformed(Codec::Json, error))
}
