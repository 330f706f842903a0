//! Random concurrent histories, on `Text` and on the `lazily` crate's `TextCrdt`.

use fastrand::Rng;
use lazily::{TextCrdt, TextOp};
use serde::Serialize;
use serde::de::DeserializeOwned;
use syncline_crdt::{CharId, CharOp, Crdt, PeerId, Text, Version};

const PEERS: usize = 3;

/// Passes a value from one implementation to the other as JSON.
fn translate<T: DeserializeOwned>(value: impl Serialize) -> T {
    serde_json::from_str(&serde_json::to_string(&value).unwrap()).unwrap()
}

fn random_splice(rng: &mut Rng, len: usize) -> (usize, usize, String) {
    let pos = if rng.u8(..4) == 0 { 0 } else { rng.usize(..=len) };
    let delete = rng.usize(..=(len - pos).min(2));
    (pos, delete, (0..rng.usize(..4)).map(|_| rng.choice(['a', 'b', 'é', '🦀']).unwrap()).collect())
}

/// One peer, in both implementations.
#[derive(Clone)]
struct Twins {
    ours: Text,
    theirs: TextCrdt,
}

impl Twins {
    fn new(peer: u64) -> Self {
        Self { ours: Text::new(PeerId::new(peer)), theirs: TextCrdt::new(peer) }
    }

    fn edit(&mut self, rng: &mut Rng) {
        let (pos, delete, insert) = random_splice(rng, self.ours.len());
        self.ours.splice(pos, delete, &insert).unwrap();
        self.theirs.delete_range(pos, delete);
        self.theirs.insert_str(pos, &insert);
    }

    /// Each twin hears from the other implementation.
    fn hear(&mut self, sender: &Self, rng: &mut Rng) {
        let mut ops: Vec<CharOp> =
            translate(sender.theirs.delta_since(&translate(self.ours.version())));
        ops.sort_by_key(|op| op.id);
        rng.shuffle(&mut ops);
        self.ours.apply(&self.ours.delta_from_char_ops(ops).unwrap()).unwrap();

        let version = translate(self.theirs.version_vector());
        let ops: Vec<TextOp> = translate(sender.ours.char_ops_since(&version).collect::<Vec<_>>());
        self.theirs.apply_delta(&ops);
    }

    fn assert_alike(&self) {
        assert_eq!(self.ours.to_string(), self.theirs.text());
        assert_eq!(self.ours.tombstone_count(), self.theirs.tombstone_count() as u64);
        let mut ours: Vec<_> = self.ours.char_ops_since(&Version::default()).collect();
        let mut theirs: Vec<CharOp> = translate(self.theirs.delta_since(&Default::default()));
        ours.sort_by_key(|op| op.id);
        theirs.sort_by_key(|op| op.id);
        assert_eq!(ours, theirs);
    }
}

fn run_histories(merge: impl Fn(&mut Twins, &Twins, &mut Rng)) {
    for seed in 0..30 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        let mut peers: Vec<_> = (0..PEERS as u64).map(Twins::new).collect();
        for _ in 0..60 {
            let actor = rng.usize(..PEERS);
            if rng.u8(..3) == 0 {
                let sender = peers[rng.usize(..PEERS)].clone();
                merge(&mut peers[actor], &sender, rng);
            } else {
                peers[actor].edit(rng);
            }
            peers[actor].assert_alike();
        }
    }
}

#[test]
fn both_implementations_make_the_same_characters_of_the_same_history() {
    run_histories(|twins, sender, _| {
        twins.ours.merge(&sender.ours).unwrap();
        twins.theirs.merge(&sender.theirs);
        // Lazily forgets the greater of two concurrent deletions, so its clock may lag. Deleting
        // a deleted character again moves the clock and changes nothing else.
        let empty = Version::default();
        let ops = twins.ours.char_ops_since(&empty);
        let deleted = Some(CharId { counter: twins.ours.clock(), peer: PeerId::new(u64::MAX) });
        let again = ops.filter(|op| op.deleted.is_some()).map(|op| CharOp { deleted, ..op });
        twins.theirs.apply_delta(&translate::<Vec<TextOp>>(again.take(1).collect::<Vec<_>>()));
    });
}

#[test]
fn each_implementation_follows_the_operations_of_the_other() {
    run_histories(Twins::hear);
}
