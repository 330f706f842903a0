//! Who wrote each range of a text.
//!
//! A character's id names its writer, whose principal a room knows for good. What the hub writes for someone has ids of the
//! hub's own, so its author is that of the save which has brought it.

use std::collections::BTreeMap;

use syncline_crdt::{Insertion, PeerId};
use syncline_wire::native::{Op, Passage, ReasonCode, WriterId};
use syncline_wire::{Epoch, Key};

use super::Setback;
use super::state::{Budget, Shown};
use super::view::Past;
use crate::Principal;
use crate::cell::{KeyRange, Live, LiveDelta};

/// By peer and first counter: where each insertion ends, and whose it is.
type Brought = BTreeMap<(PeerId, u64), (u64, Principal)>;

fn writer_of(peer: PeerId) -> Option<WriterId> {
    peer.get().try_into().ok()
}

fn insertions(delta: &LiveDelta) -> Vec<Insertion> {
    match delta {
        LiveDelta::Text(delta) => delta.authorship().collect(),
        LiveDelta::RichText(delta) => delta.authorship().collect(),
        LiveDelta::Document(delta) => delta.authorship().collect(),
        _ => Vec::new(),
    }
}

impl Past<'_> {
    pub(super) fn authors_of(
        self,
        key: &Key,
        path: Option<&str>,
        epoch: Epoch,
    ) -> Result<Vec<Passage>, Setback> {
        let shown =
            self.cells(epoch, KeyRange::at(key.as_str()), &|_| true, Budget::NONE)?.get(key)?;
        let (text, runs): (String, Vec<Insertion>) =
            match (shown.as_ref().and_then(Shown::live), path) {
                (Some(Live::Text(text)), None) => (text.to_string(), text.authorship().collect()),
                (Some(live), _) if let Some(text) = live.rich_text(path) => {
                    (text.plain(), text.authorship().collect())
                }
                _ => {
                    let place = path.map(|path| format!(" at {path:?}")).unwrap_or_default();
                    return Err(Setback::refused(
                        ReasonCode::WrongKind,
                        format!("{key:?} has no text{place} at epoch {epoch}"),
                    ));
                }
            };
        let is_hubs = runs.iter().any(|(peer, _)| writer_of(*peer).is_none());
        let brought = if is_hubs { self.brought_by_hub(key, epoch)? } else { Brought::new() };
        let author_of = |peer, counter| match writer_of(peer) {
            Some(writer) => self.authors.get(&writer),
            None => {
                let (_, (end, author)) = brought.range((peer, 0)..=(peer, counter)).next_back()?;
                Some(author).filter(|_| counter < *end)
            }
        };
        let ids = runs
            .into_iter()
            .flat_map(|(peer, counters)| counters.map(move |counter| (peer, counter)));
        let mut passages = Vec::<Passage>::new();
        for (pos, (letter, (peer, counter))) in text.chars().zip(ids).enumerate() {
            let author = author_of(peer, counter).map(Principal::as_str);
            if passages.last().is_none_or(|last| last.author.as_deref() != author) {
                let mut passage = Passage::default();
                (passage.start, passage.author) = (pos, author.map(String::from));
                passages.push(passage);
            }
            let last = passages.last_mut().expect("there is one by now");
            last.end = pos + 1;
            last.text.push(letter);
        }
        Ok(passages)
    }

    fn brought_by_hub(self, key: &Key, epoch: Epoch) -> Result<Brought, Setback> {
        let mut brought = Brought::new();
        for source in self.sources(self.index.start.get(), epoch.get()) {
            let mut segment = self.read(source, &|other| other == key.as_str())?;
            segment.unpack()?;
            for piece in segment.pieces.iter().filter(|piece| piece.first() <= epoch.get()) {
                // A cell that is made anew uses the same ids again.
                if piece.replaces() {
                    brought.clear();
                }
                let Op::Edit { kind, delta } = &piece.op else { continue };
                let delta = LiveDelta::decode(*kind, delta).map_err(Setback::damaged)?;
                for (peer, counters) in
                    insertions(&delta).into_iter().filter(|(peer, _)| writer_of(*peer).is_none())
                {
                    brought
                        .entry((peer, counters.start))
                        .or_insert((counters.end, segment.author_at(piece.first())));
                }
            }
        }
        Ok(brought)
    }
}
