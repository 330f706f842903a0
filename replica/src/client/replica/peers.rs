//! What passes between a replica and the peers of its mesh.

use bytes::Bytes;
use syncline_wire::native::Token;
use web_time::Instant;

use super::Replica;
use crate::LinkError;
use crate::client::mesh::{LinkEnd, PeerLink};

/// Links to peers, for a replica whose [`ReplicaConfig::mesh`](crate::ReplicaConfig::mesh) is set. Any other admits nobody.
impl Replica {
    /// Adds a link to a peer.
    pub fn add_peer(&mut self, end: LinkEnd, now: Instant) -> PeerLink {
        self.remote.mesh_mut().map(|mesh| mesh.add_peer(end, &self.config, now)).unwrap_or_default()
    }

    /// Forgets a link. Call this after any [`LinkError`] on it too.
    pub fn remove_peer(&mut self, id: PeerLink) {
        self.rooms.wakeups.is_everywhere = true;
        self.remote.mesh_mut().map(|mesh| mesh.links.remove(&id));
    }

    /// Notes why a link, or an attempt to open one, has failed. The status shows it while no peer is linked.
    pub fn peer_failed(&mut self, cause: String) {
        if let Some(mesh) = self.remote.mesh_mut() {
            mesh.last_failure = Some(cause);
        }
    }

    /// Why a link is to be closed, if it is.
    pub fn peer_error(&self, id: PeerLink) -> Option<&LinkError> {
        let Some(mesh) = self.remote.mesh() else { return Some(&LinkError::NotAdmitted) };
        mesh.links.get(&id)?.closing.as_ref()
    }

    /// Whether to read more from a link.
    pub fn wants_input_from(&self, id: PeerLink) -> bool {
        self.wants_input()
            && self
                .remote
                .mesh()
                .is_some_and(|mesh| mesh.links.get(&id).is_some_and(|link| link.wants_input()))
    }

    /// More of a long frame has arrived.
    pub fn receiving_from(&mut self, id: PeerLink, now: Instant) {
        self.remote
            .mesh_mut()
            .and_then(|mesh| mesh.links.get_mut(&id))
            .into_iter()
            .for_each(|link| link.hear_part(now));
    }

    /// A peer for the app's hook, with the token that it presented. Answer with [`admit`](Self::admit).
    pub fn poll_candidate(&mut self, id: PeerLink) -> Option<Option<Token>> {
        self.remote.mesh_mut()?.links.get_mut(&id)?.greeting.poll_candidate()
    }

    /// Takes the hook's answer.
    pub fn admit(&mut self, id: PeerLink, is_admitted: bool) {
        if let Some(link) = self.remote.mesh_mut().and_then(|mesh| mesh.links.get_mut(&id)) {
            link.greeting.judge(is_admitted).unwrap_or_else(|error| link.close(error));
        }
    }

    /// Takes a peer's frame. After an error, close the link.
    pub fn receive_from(
        &mut self,
        id: PeerLink,
        frame: Bytes,
        now: Instant,
    ) -> Result<(), LinkError> {
        let (remote, local) = self.split();
        remote.mesh_mut().ok_or(LinkError::NotAdmitted)?.receive(local, id, frame, now)
    }

    /// The next frame for a peer. After an error, close the link.
    pub fn poll_transmit_to(
        &mut self,
        id: PeerLink,
        now: Instant,
    ) -> Result<Option<Bytes>, LinkError> {
        let (remote, local) = self.split();
        remote.mesh_mut().ok_or(LinkError::NotAdmitted)?.poll_transmit(local, id, now)
    }
}
