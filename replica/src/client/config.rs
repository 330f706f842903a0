//! How a replica is set up.

use std::fmt;

use syncline_wire::Codec;
use syncline_wire::native::{KindSet, Token, WriterId};

use crate::{Limits, Timing};

/// How a [`Replica`](super::Replica) behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplicaConfig {
    /// Whether anyone will connect it to a hub. Default: `true`.
    pub has_hub: bool,
    /// Makes it a peer of a mesh, which has no hub. Default: none.
    pub mesh: Option<MeshConfig>,
    /// The codec to ask the hub for. Default: protobuf.
    pub codec: Codec,
    /// The token to present to a hub that asks for one. Default: none.
    pub token: Option<Token>,
    /// Whether anyone will answer [`Replica::poll_token_need`](super::Replica::poll_token_need). Default: `false`.
    pub can_renew: bool,
    /// The first writer id in every room, in place of random ones, so that a test reads the same each time.
    pub writer: Option<WriterId>,
    /// The kinds of cell to offer its peers. A test can leave some out, to stand for an older release.
    #[doc(hidden)]
    pub kinds: KindSet,
    /// About how much memory the cells of its open rooms may take, if its driver loads those [paged](crate::store::ReplicaRoom::paged).
    /// Default: none, so that they are all in memory.
    pub cache_bytes: Option<usize>,
    /// Its bounds.
    pub limits: Limits,
    /// Its deadlines.
    pub timing: Timing,
}

impl Default for ReplicaConfig {
    fn default() -> Self {
        Self {
            has_hub: true,
            mesh: None,
            codec: Codec::Protobuf,
            token: None,
            can_renew: false,
            writer: None,
            kinds: KindSet::all(),
            cache_bytes: None,
            limits: Limits::default(),
            timing: Timing::default(),
        }
    }
}

/// Whom a mesh lets in. A peer that is in may read and write every room that both have open.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct MeshConfig {
    /// What every peer must prove that it knows. It is never sent.
    pub secret: Option<Vec<u8>>,
    /// Whether the app judges each peer, through [`Replica::poll_candidate`](super::Replica::poll_candidate).
    pub has_hook: bool,
    /// What to present to the other peers' hooks.
    pub token: Option<Token>,
}

impl fmt::Debug for MeshConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("MeshConfig")
            .field("has_hook", &self.has_hook)
            .finish_non_exhaustive()
    }
}
