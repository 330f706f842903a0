//! The models of kind `ReliableSync`.

mod coordinator;
mod eviction;
mod liveness;
mod outbox;
mod receiver;
mod stores;

use anyhow::Result;

use crate::codecs::through_every_codec;
use crate::facts::Object;

/// Returns the parts that were skipped, or `None` for an unknown model.
pub fn replay(model: &str, fixture: &mut Object) -> Result<Option<Vec<String>>> {
    let sample = fixture.optional("wire")?.map(|wire| through_every_codec(&wire)).transpose()?;
    match model {
        "ResyncCoordinator" => coordinator::replay_streams(fixture)?,
        "MultiEpochDelta" => coordinator::replay_spans(fixture, sample)?,
        "DurableOutbox" => outbox::replay_recovery(fixture)?,
        "OutboxCoalesce" => outbox::replay_coalescing(fixture)?,
        "OutboxStore" => stores::replay_protocol(fixture)?,
        "OutboxJournalDecode" => stores::replay_journals(fixture)?,
        "LivenessCells" => liveness::replay(fixture)?,
        "PartitionEviction" => return eviction::replay(fixture).map(Some),
        _ => return Ok(None),
    }
    Ok(Some(Vec::new()))
}
