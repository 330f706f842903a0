//! Linking to the peers of a signaling session.

use std::collections::HashMap;
use std::sync::Arc;

use syncline_transport::signaling::SignalingClient;
use syncline_transport::webrtc::{Config, Rendezvous};
use syncline_transport::{AnyTransport, Url};
use syncline_wire::PeerId;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use super::link::Node;
use super::{Mesh, Peering};
use crate::client::link::{Failure, dialer};

impl Mesh {
    /// Joins a session on a signaling server as `peer`, and keeps a WebRTC link to each other peer in
    /// it. Of each two, the lower id dials. Open links outlast the server.
    pub fn join_session(
        &self,
        server: &Url,
        session: &str,
        peer: PeerId,
        mut config: Config,
    ) -> Peering {
        let (node, dialer, server, session) =
            (Arc::clone(&self.node), self.dialer.clone(), server.clone(), session.to_owned());
        (config.fragments, config.max_frame_bytes) = (true, node.limits.frame_bytes);
        self.spawn(async move {
            let mut meeting = Meeting {
                node: Arc::clone(&node),
                peer,
                tasks: JoinSet::new(),
                dialled: HashMap::new(),
            };
            let mut pause = node.backoff();
            loop {
                match timeout(
                    node.timing.silence,
                    SignalingClient::connect(&dialer, &server, &session, peer),
                )
                .await
                {
                    Ok(Ok(client)) => {
                        pause.succeeded();
                        meeting.attend(Rendezvous::new(client, config.clone())).await;
                    }
                    Ok(Err(error)) => node.failed(&error),
                    Err(_) => node.failed(&Failure::Dial),
                }
                sleep(pause.delay()).await;
                pause.failed();
            }
        })
    }
}

struct Meeting {
    node: Arc<Node>,
    peer: PeerId,
    tasks: JoinSet<()>,
    /// The task that keeps the link to each higher peer.
    dialled: HashMap<PeerId, AbortHandle>,
}

impl Meeting {
    /// Returns when the signaling link ends.
    async fn attend(&mut self, rendezvous: Rendezvous) {
        let (rendezvous, mut earlier) = (Arc::new(rendezvous), std::mem::take(&mut self.dialled));
        let mut roster = rendezvous.peers();
        loop {
            let present = roster.borrow_and_update().clone();
            self.dialled
                .extract_if(|other, _| !present.contains(other))
                .for_each(|(_, task)| task.abort());
            for other in present.into_iter().filter(|other| *other > self.peer) {
                // A task from before could not dial again, since its signaling link is gone.
                earlier.remove(&other).inspect(|task| task.abort());
                self.dialled.entry(other).or_insert_with(|| {
                    let rendezvous = Arc::clone(&rendezvous);
                    let dial = dialer(move || {
                        let rendezvous = Arc::clone(&rendezvous);
                        async move { rendezvous.connect(other).await }
                    });
                    self.tasks.spawn(Arc::clone(&self.node).keep_linked(dial))
                });
            }
            let is_open = tokio::select! {
                changed = roster.changed() => changed.is_ok(),
                Some(_) = self.tasks.join_next() => true,
                accepted = rendezvous.accept() => accepted.is_ok_and(|(_, channel)| {
                    let node = Arc::clone(&self.node);
                    self.tasks.spawn(async move { _ = node.converse(AnyTransport::new(channel)).await });
                    true
                }),
            };
            if !is_open {
                self.dialled.extend(earlier);
                return;
            }
        }
    }
}
