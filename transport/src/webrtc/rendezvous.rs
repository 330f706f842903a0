//! Opening channels to the peers of a signaling session.

use std::collections::{BTreeSet, HashMap};

use syncline_wire::PeerId;
use syncline_wire::signaling::{ClientFrame, ServerFrame};
use tokio::sync::{Mutex, mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::{Config, DataChannel, Opening, answer, offer};
use crate::TransportError;
use crate::signaling::SignalingClient;
use crate::transport::failed;

/// How many frames of one negotiation, and how many unaccepted channels, may wait.
const WINDOW: usize = 64;

type Opened = Result<DataChannel, TransportError>;

/// A peer in a session, which can dial the others and be dialled by them.
///
/// Of two peers only one should dial, such as the one with the lower id. Open channels outlive it.
#[derive(Debug)]
pub struct Rendezvous {
    dials: mpsc::Sender<(PeerId, oneshot::Sender<Opened>)>,
    accepted: Mutex<mpsc::Receiver<(PeerId, DataChannel)>>,
    peers: watch::Receiver<BTreeSet<PeerId>>,
}

/// One negotiation's share of the signaling link.
struct Line {
    peer: PeerId,
    config: Config,
    to_server: mpsc::Sender<ClientFrame>,
    from_peer: mpsc::Receiver<ServerFrame>,
}

fn ended<E>(_: E) -> TransportError {
    failed("the signaling link has ended")
}

impl Rendezvous {
    /// Takes a session over.
    pub fn new(client: SignalingClient, config: Config) -> Self {
        let ((dials, to_dial), (to_accept, accepted)) =
            (mpsc::channel(WINDOW), mpsc::channel(WINDOW));
        let (roster, peers) = watch::channel(client.peers().clone());
        tokio::spawn(route(client, config, to_dial, to_accept, roster));
        Self { dials, accepted: accepted.into(), peers }
    }

    /// The other peers in the session, as they come and go. It closes with the signaling link.
    pub fn peers(&self) -> watch::Receiver<BTreeSet<PeerId>> {
        self.peers.clone()
    }

    /// Opens a channel to a peer.
    pub async fn connect(&self, peer: PeerId) -> Opened {
        let (done, opened) = oneshot::channel();
        self.dials.send((peer, done)).await.map_err(ended)?;
        opened.await.map_err(ended)?
    }

    /// The next channel that a peer has opened.
    pub async fn accept(&self) -> Result<(PeerId, DataChannel), TransportError> {
        self.accepted.lock().await.recv().await.ok_or(()).map_err(ended)
    }
}

/// Runs until the link or the [`Rendezvous`] ends.
async fn route(
    mut client: SignalingClient,
    config: Config,
    mut dials: mpsc::Receiver<(PeerId, oneshot::Sender<Opened>)>,
    accepted: mpsc::Sender<(PeerId, DataChannel)>,
    roster: watch::Sender<BTreeSet<PeerId>>,
) -> Option<()> {
    let (to_server, mut outgoing) = mpsc::channel(WINDOW);
    let (mut lines, mut negotiations) =
        (HashMap::<PeerId, mpsc::Sender<ServerFrame>>::new(), JoinSet::new());
    // A new negotiation with a peer ends the one before.
    let open_line = |lines: &mut HashMap<_, mpsc::Sender<_>>, peer| {
        let (sender, from_peer) = mpsc::channel(WINDOW);
        lines.retain(|_, line| !line.is_closed());
        lines.insert(peer, sender);
        Line { peer, config: config.clone(), to_server: to_server.clone(), from_peer }
    };
    loop {
        tokio::select! {
            Some(frame) = outgoing.recv() => client.send(&frame).await.ok()?,
            Some(_) = negotiations.join_next() => {}
            dial = dials.recv() => {
                let (peer, done) = dial?;
                if !client.peers().contains(&peer) {
                    _ = done.send(Err(failed(format_args!("peer {peer} is not in the session"))));
                    continue;
                }
                let line = open_line(&mut lines, peer);
                negotiations.spawn(async { _ = done.send(line.dial().await) });
            }
            frame = client.receive() => match frame.ok()? {
                ServerFrame::Offer { from, sdp } => {
                    let (line, accepted) = (open_line(&mut lines, from), accepted.clone());
                    // A channel that nobody accepts is closed, so its peer finds out.
                    negotiations.spawn(async move { _ = line.answer(&sdp).await.map(|channel| accepted.try_send((from, channel)).is_ok()) });
                }
                frame @ (ServerFrame::Answer { from, .. } | ServerFrame::Ice { from, .. }) => {
                    _ = lines.get(&from).map(|line| line.try_send(frame));
                }
                _ => {
                    lines.retain(|peer, _| client.peers().contains(peer));
                    roster.send_if_modified(|peers| std::mem::replace(peers, client.peers().clone()) != *peers);
                }
            }
        }
    }
}

impl Line {
    async fn dial(mut self) -> Opened {
        let (offer, sdp) = offer(&self.config).await?;
        self.to_server.send(ClientFrame::Offer { to: self.peer, sdp }).await.map_err(ended)?;
        let (mut early, patience) = (Vec::new(), self.config.patience);
        let answer = async {
            loop {
                match self.from_peer.recv().await? {
                    ServerFrame::Answer { sdp, .. } => return Some(sdp),
                    ServerFrame::Ice { candidate, .. } if early.len() < WINDOW => {
                        early.push(candidate)
                    }
                    _ => {}
                }
            }
        };
        let answer = timeout(patience, answer).await.ok().flatten();
        let unanswered =
            || failed(format_args!("peer {} did not answer, or may not be signaled", self.peer));
        let opening = offer.answered(&answer.ok_or_else(unanswered)?)?;
        early.iter().for_each(|candidate| opening.add_candidate(candidate));
        self.finish(opening).await
    }

    async fn answer(self, offer: &str) -> Opened {
        let (opening, sdp) = answer(&self.config, offer).await?;
        self.to_server.send(ClientFrame::Answer { to: self.peer, sdp }).await.map_err(ended)?;
        self.finish(opening).await
    }

    async fn finish(mut self, mut opening: Opening) -> Opened {
        loop {
            tokio::select! {
                opened = opening.open() => return opened,
                frame = self.from_peer.recv() => match frame {
                    Some(ServerFrame::Ice { candidate, .. }) => opening.add_candidate(&candidate),
                    Some(_) => {}
                    None => return Err(failed(format_args!("peer {} has left or started again", self.peer))),
                }
            }
        }
    }
}
