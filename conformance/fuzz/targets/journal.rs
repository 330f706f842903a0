//! An outbox's journal. Each part but the last gets the checksums of a commit, and the last is
//! appended as it is.

use syncline_conformance::journal;
use syncline_reliable_sync::{JournalStore, Outbox, OutboxLimits};
use syncline_wire::plain::{Delta, Frame};
use syncline_wire::{Codec, Epoch};

use super::{joined, parts};

pub fn run(input: &[u8]) {
    let (mut parts, mut bytes) = (parts(input).peekable(), journal::header());
    while let Some(part) = parts.next() {
        match parts.peek() {
            Some(_) => journal::append_commit(&mut bytes, part),
            None => bytes.extend(part),
        }
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("journal"), bytes).unwrap();
    if let Ok(mut store) = JournalStore::open(folder.path().join("journal"))
        && let Ok(mut outbox) = Outbox::open(&mut store, OutboxLimits::default())
    {
        _ = outbox.append(delta(3));
    }
}

fn delta(epoch: u64) -> Frame {
    Frame::Delta(Delta {
        base_epoch: Epoch::new(epoch - 1),
        epoch: Epoch::new(epoch),
        ops: Vec::new(),
    })
}

pub fn seeds() -> Vec<Vec<u8>> {
    let record = |opcode, position: u64| [&[opcode, 0], &position.to_le_bytes()[..]].concat();
    let put = |epoch| {
        let frame = Codec::Protobuf.encode(&delta(epoch));
        [&record(1, epoch)[..], &(frame.len() as u64).to_le_bytes(), &frame].concat()
    };
    vec![joined([put(1), [put(2), put(3)].concat(), record(2, 1), record(3, 3), Vec::new()])]
}
