//! `outbox/`: acknowledging from a long backlog, and appending durably.

use anyhow::{Result, ensure};
use lazily::{DurableOutbox, InMemoryOutbox, IpcCodec, IpcMessage, SqliteOutbox};
use syncline_benches::{Contender, Row, cell_write, race};
use syncline_reliable_sync::{JournalStore, MemoryStore, Outbox, OutboxLimits};
use syncline_wire::plain::Frame;
use syncline_wire::{Codec, Epoch};

use crate::Comparison;

/// At least this many frames stay retained throughout.
const RETAINED: u64 = 100_000;
const ACKS_PER_ROUND: u64 = 20;
/// Enough for every round's acknowledgements.
const SPARE: u64 = 128 * ACKS_PER_ROUND;

const APPENDS_PER_ROUND: u64 = 1000;
/// How many appends share one sync. lazily has no way to group them.
const GROUP: usize = 100;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    for (case, measure) in
        [("outbox/ack", acknowledge as fn(&str) -> Result<Row>), ("outbox/durable", append)]
    {
        if comparison.wants(case) {
            comparison.report(&measure(case)?)?;
        }
    }
    Ok(())
}

fn theirs(frame: &Frame) -> Result<IpcMessage> {
    Ok(IpcCodec::Json.decode(&Codec::Json.encode(frame))?)
}

/// Each acknowledgement frees one frame, in the outbox and in its store.
fn acknowledge(case: &str) -> Result<Row> {
    let (mut store, mut outbox, mut peer) =
        (MemoryStore::default(), Outbox::default(), InMemoryOutbox::new());
    for epoch in 1..=RETAINED + SPARE {
        peer.append(epoch, theirs(&cell_write(epoch))?);
        outbox.append(cell_write(epoch))?;
    }
    outbox.commit(&mut store)?;

    let ours = Contender::new("syncline", || {
        let start = outbox.acknowledged().get();
        for through in start + 1..=start + ACKS_PER_ROUND {
            outbox.acknowledge(Epoch::new(through));
            outbox.commit(&mut store)?;
        }
        Ok(outbox.acknowledged().get() - start)
    });
    let lazily = Contender::new("lazily", || {
        let start = peer.acked_through();
        (start + 1..=start + ACKS_PER_ROUND).for_each(|through| peer.ack_through(through));
        Ok(peer.acked_through() - start)
    });
    let row = race(case, &ACKS_PER_ROUND, ours, vec![lazily])?;
    let left = Outbox::open(&mut store, OutboxLimits::default())?.len();
    ensure!(
        left == peer.retained_epochs().len() && left as u64 >= RETAINED,
        "{case}: the wrong frames are left"
    );
    Ok(row.per(ACKS_PER_ROUND))
}

/// Both sides encode each frame and sync it to disk, and both are read back at the end.
fn append(case: &str) -> Result<Row> {
    let folder = tempfile::tempdir()?;
    let (journal, database) = (folder.path().join("journal"), folder.path().join("lazily.sqlite"));
    let (mut store, mut outbox) = (JournalStore::open(&journal)?, Outbox::default());
    // lazily leaves the journal mode to the file, and WAL is its fastest.
    rusqlite::Connection::open(&database)?.pragma_update(None, "journal_mode", "WAL")?;
    let mut peer = SqliteOutbox::open(&database, "outbox")?;
    let (mut our_head, mut their_head, message) = (0, 0, theirs(&cell_write(1))?);

    let ours = Contender::new("syncline", || {
        for _ in 0..APPENDS_PER_ROUND {
            our_head += 1;
            outbox.append(cell_write(our_head))?;
            if outbox.len() % GROUP == 0 {
                outbox.commit(&mut store)?;
            }
        }
        Ok(())
    });
    let lazily = Contender::new("lazily", || {
        for _ in 0..APPENDS_PER_ROUND {
            their_head += 1;
            peer.append(their_head, message.clone());
        }
        Ok(())
    });
    let row = race(case, &(), ours, vec![lazily])?;
    let stored = Outbox::open(&mut JournalStore::open(&journal)?, OutboxLimits::default())?.len();
    let their_stored = SqliteOutbox::open(&database, "outbox")?.retained_epochs().len();
    ensure!(
        [stored, their_stored] == [our_head as usize; 2],
        "{case}: frames are missing from disk"
    );
    Ok(row.per(APPENDS_PER_ROUND))
}
