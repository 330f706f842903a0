//! Seeded random histories, checked against the model and the invariants.

use fastrand::Rng;

use super::model::{Character, Model};
use super::random_splice;
use crate::{ApplyError, Crdt, Delta, PeerId, Text, TextDelta};

/// One commit, as each implementation sends it.
#[derive(Clone)]
struct Message {
    bytes: Vec<u8>,
    touched: Vec<Character>,
}

struct Peer {
    text: Text,
    model: Model,
    caret: usize,
    inbox: Vec<Message>,
}

impl Peer {
    fn new(id: u64) -> Self {
        let id = PeerId::new(id);
        Self { text: Text::new(id), model: Model::new(id), caret: 0, inbox: Vec::new() }
    }

    fn edit(&mut self, rng: &mut Rng) -> Message {
        let mut touched = Vec::new();
        let ((), delta) = self.text.record(|text| {
            for _ in 0..rng.usize(1..5) {
                let splice = random_splice(rng, &mut self.caret, text.len());
                text.splice(splice.0, splice.1, &splice.2).unwrap();
                touched.extend(self.model.splice(&splice));
            }
        });
        let bytes = delta.encode();
        assert_eq!(TextDelta::decode(&bytes).unwrap(), delta);
        Message { bytes, touched }
    }

    /// Tries any waiting message. It may come too early, and it may come again.
    fn receive(&mut self, rng: &mut Rng) {
        let Some(index) = rng.choice(0..self.inbox.len().min(4)) else { return };
        let delta = TextDelta::decode(&self.inbox[index].bytes).unwrap();
        let verdict = self.text.check(&delta);
        assert_eq!(self.text.apply(&delta), verdict);
        match verdict {
            Ok(()) => self.model.merge(&self.inbox[index].touched),
            Err(ApplyError::MissingBase { .. }) => return,
            Err(error) => panic!("an honest delta was refused: {error}"),
        }
        if rng.u8(..5) > 0 {
            self.inbox.remove(index);
        }
    }

    fn skip_ticks(&mut self, ticks: u64) {
        self.model.clock += ticks;
        self.text.advance_clock(self.model.clock);
    }

    fn reload(&mut self) {
        self.text = Text::decode(self.text.history.peer(), &self.text.encode()).unwrap();
        self.text.advance_clock(self.model.clock);
    }

    fn assert_matches_model(&self) {
        self.text.assert_invariants();
        assert_eq!(self.text.characters(), self.model.in_order().collect::<Vec<_>>());
        assert_eq!(self.text.clock(), self.model.clock);
    }
}

fn run_history(seed: u64) {
    println!("seed {seed}");
    let rng = &mut Rng::with_seed(seed);
    let mut peers: Vec<_> = (0..rng.u64(2..5)).map(Peer::new).collect();
    for _ in 0..120 {
        let actor = rng.usize(..peers.len());
        match rng.u8(..20) {
            0 => peers[actor].reload(),
            1 => peers[actor].skip_ticks(rng.u64(..3)),
            2..10 => (0..6).for_each(|_| peers[actor].receive(rng)),
            _ => {
                // The author hears its own message too.
                let message = peers[actor].edit(rng);
                peers.iter_mut().for_each(|peer| peer.inbox.push(message.clone()));
            }
        }
        peers[actor].assert_matches_model();
    }
    for peer in &mut peers {
        while !peer.inbox.is_empty() {
            peer.receive(rng);
        }
        peer.assert_matches_model();
    }
    assert!(peers.is_sorted_by(|a, b| a.text.characters() == b.text.characters()));
}

#[test]
fn concurrent_peers_match_the_model_whatever_the_delivery_order() {
    (0..16).for_each(run_history);
}

#[test]
fn a_deep_tree_matches_a_plain_string_at_the_author_and_at_a_reader() {
    let rng = &mut Rng::with_seed(1);
    let (mut author, mut reader) = (Text::new(PeerId::new(1)), Text::new(PeerId::new(2)));
    let (mut plain, mut caret) = (Vec::new(), 0);
    for step in 1..=30_000 {
        let (pos, delete, insert) = random_splice(rng, &mut caret, plain.len());
        plain.splice(pos..pos + delete, insert.chars());
        let ((), delta) = author.record(|text| text.splice(pos, delete, &insert).unwrap());
        reader.apply(&delta).unwrap();
        if step % 12_000 == 0 {
            reader = Text::decode(PeerId::new(2), &reader.encode()).unwrap();
        }
    }
    assert!(author.order.height() >= 3);
    author.assert_invariants();
    reader.assert_invariants();
    assert_eq!(author.to_string(), String::from_iter(plain));
    assert_eq!(author.characters(), reader.characters());
}

#[test]
fn insertions_at_one_position_from_many_writers_go_by_descending_id() {
    let mut writers: Vec<u64> = (0..8_000).collect();
    Rng::with_seed(2).shuffle(&mut writers);
    let mut text = Text::new(PeerId::new(u64::MAX));
    for &writer in &writers {
        let mut own = Text::new(PeerId::new(writer));
        text.apply(&own.record(|own| own.insert(0, &format!("{writer},"))).1).unwrap();
    }
    assert!(text.order.height() >= 3);
    text.assert_invariants();
    let expected: String = (0..8_000).rev().map(|writer| format!("{writer},")).collect();
    assert_eq!(text.to_string(), expected);
}
