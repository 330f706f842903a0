//! Each library as an editor that replays transactions and hands out their updates.

use anyhow::Result;
use diamond_types::list::ListCRDT;
use diamond_types::list::encoding::{ENCODE_FULL, ENCODE_PATCH};
use loro::{ExportMode, LoroDoc};
use serde::{Deserialize, Serialize};
use syncline_benches::{Patch, Trace};
use syncline_crdt::{Crdt, Delta, PeerId, Text, TextDelta};
use yrs::updates::decoder::Decode;
use yrs::{GetString, ReadTxn, StateVector, Text as _, Transact};

use super::rope::Rope;

pub trait Editor: Sized {
    const NAME: &str;

    fn new(peer: u64) -> Self;

    /// Makes one transaction, and adds its encoded update to `updates` if there is such a list.
    fn edit(&mut self, patches: &[Patch], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()>;

    fn receive(&mut self, update: &[u8]) -> Result<()>;

    fn text(&self) -> String;

    fn replay(trace: &Trace, mut updates: Option<&mut Vec<Vec<u8>>>) -> Result<Self> {
        let mut editor = Self::new(1);
        trace
            .transactions()
            .try_for_each(|patches| editor.edit(patches, updates.as_deref_mut()))?;
        Ok(editor)
    }
}

impl Editor for Text {
    const NAME: &str = "syncline";

    fn new(peer: u64) -> Self {
        Self::new(PeerId::new(peer))
    }

    fn edit(&mut self, patches: &[Patch], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()> {
        let (edited, delta) = self.record(|text| {
            patches.iter().try_for_each(|patch| text.splice(patch.pos, patch.delete, &patch.insert))
        });
        updates.into_iter().for_each(|updates| updates.push(delta.encode()));
        Ok(edited?)
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.apply(&TextDelta::decode(update)?)?)
    }

    fn text(&self) -> String {
        self.into()
    }
}

impl Editor for ListCRDT {
    const NAME: &str = "diamond-types";

    fn new(peer: u64) -> Self {
        let mut doc = Self::new();
        doc.get_or_create_agent_id(&peer.to_string());
        doc
    }

    fn edit(&mut self, patches: &[Patch], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()> {
        let before = self.oplog.local_version();
        for &Patch { pos, delete, ref insert } in patches {
            if delete > 0 {
                self.delete_without_content(0, pos..pos + delete);
            }
            if !insert.is_empty() {
                self.insert(0, pos, insert);
            }
        }
        updates
            .into_iter()
            .for_each(|updates| updates.push(self.oplog.encode_from(ENCODE_PATCH, &before)));
        Ok(())
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.merge_data_and_ff(update).map(drop)?)
    }

    fn text(&self) -> String {
        self.branch.content().to_string()
    }
}

pub struct Cola<R>(cola::Replica, R);

#[derive(Serialize, Deserialize)]
enum ColaOp {
    Insert(cola::Insertion, String),
    Delete(cola::Deletion),
}

impl<R: Rope> Editor for Cola<R> {
    const NAME: &str = "cola + jumprope";

    fn new(peer: u64) -> Self {
        Self(cola::Replica::new(1, 0).fork(peer + 1), R::default())
    }

    fn edit(&mut self, patches: &[Patch], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()> {
        let mut ops = Vec::new();
        for &Patch { pos, delete, ref insert } in patches {
            if delete > 0 {
                self.1.remove(pos..pos + delete);
                ops.push(ColaOp::Delete(self.0.deleted(pos..pos + delete)));
            }
            if !insert.is_empty() {
                self.1.insert(pos, insert);
                ops.push(ColaOp::Insert(self.0.inserted(pos, insert.len()), insert.to_string()));
            }
        }
        updates
            .into_iter()
            .try_for_each(|updates| bincode::serialize(&ops).map(|update| updates.push(update)))?;
        Ok(())
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        for op in bincode::deserialize::<Vec<ColaOp>>(update)? {
            match op {
                ColaOp::Insert(insertion, text) => self
                    .0
                    .integrate_insertion(&insertion)
                    .into_iter()
                    .for_each(|pos| self.1.insert(pos, &text)),
                ColaOp::Delete(deletion) => self
                    .0
                    .integrate_deletion(&deletion)
                    .into_iter()
                    .rev()
                    .for_each(|range| self.1.remove(range)),
            }
        }
        Ok(())
    }

    fn text(&self) -> String {
        self.1.read()
    }
}

pub struct Yrs(pub yrs::Doc, yrs::TextRef);

impl Editor for Yrs {
    const NAME: &str = "yrs";

    fn new(peer: u64) -> Self {
        let doc = yrs::Doc::with_client_id(peer);
        let text = doc.get_or_insert_text("t");
        Self(doc, text)
    }

    fn edit(&mut self, patches: &[Patch], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()> {
        let mut transaction = self.0.transact_mut();
        for patch in patches {
            if patch.delete > 0 {
                self.1.remove_range(
                    &mut transaction,
                    patch.pos.try_into()?,
                    patch.delete.try_into()?,
                );
            }
            self.1.insert(&mut transaction, patch.pos.try_into()?, &patch.insert);
        }
        updates.into_iter().for_each(|updates| updates.push(transaction.encode_update_v1()));
        Ok(())
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.0.transact_mut().apply_update(yrs::Update::decode_v1(update)?)?)
    }

    fn text(&self) -> String {
        self.1.get_string(&self.0.transact())
    }
}

impl Editor for LoroDoc {
    const NAME: &str = "loro";

    fn new(_: u64) -> Self {
        Self::new()
    }

    fn edit(&mut self, patches: &[Patch], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()> {
        let (text, before) = (self.get_text("t"), self.oplog_vv());
        for patch in patches {
            text.delete(patch.pos, patch.delete)?;
            text.insert(patch.pos, &patch.insert)?;
        }
        self.commit();
        updates.into_iter().try_for_each(|updates| {
            self.export(ExportMode::updates(&before)).map(|update| updates.push(update))
        })?;
        Ok(())
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.import(update).map(drop)?)
    }

    fn text(&self) -> String {
        self.get_text("t").to_string()
    }
}

/// An editor that can also store its document, and catch another up.
pub trait Keeper: Editor {
    /// All that `other` lacks, as one update.
    fn update_for(&self, other: &Self) -> Result<Vec<u8>>;

    fn save(&self) -> Result<Vec<u8>>;

    fn load(saved: &[u8]) -> Result<Self>;
}

impl Keeper for Text {
    fn update_for(&self, other: &Self) -> Result<Vec<u8>> {
        Ok(self.delta_since(&other.version()).encode())
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(self.encode())
    }

    fn load(saved: &[u8]) -> Result<Self> {
        Ok(Self::decode(PeerId::new(0), saved)?)
    }
}

impl Keeper for ListCRDT {
    /// Every history here starts with a part that both have, and then shares nothing more.
    fn update_for(&self, other: &Self) -> Result<Vec<u8>> {
        let shared =
            other.oplog.iter_history().next().map(|first| first.span.end.min(self.oplog.len()) - 1);
        let is_shared = |time: &usize| {
            self.oplog.local_to_remote_time(*time) == other.oplog.local_to_remote_time(*time)
        };
        let base = shared.and_then(|last| (0..=last).rev().find(is_shared));
        Ok(self.oplog.encode_from(ENCODE_PATCH, base.as_slice()))
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(self.oplog.encode(ENCODE_FULL))
    }

    fn load(saved: &[u8]) -> Result<Self> {
        Ok(Self::load_from(saved)?)
    }
}

impl Keeper for Yrs {
    fn update_for(&self, other: &Self) -> Result<Vec<u8>> {
        Ok(self.0.transact().encode_state_as_update_v1(&other.0.transact().state_vector()))
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(self.0.transact().encode_state_as_update_v2(&StateVector::default()))
    }

    fn load(saved: &[u8]) -> Result<Self> {
        let loaded = Self::new(0);
        loaded.0.transact_mut().apply_update(yrs::Update::decode_v2(saved)?)?;
        Ok(loaded)
    }
}

impl Keeper for LoroDoc {
    fn update_for(&self, other: &Self) -> Result<Vec<u8>> {
        Ok(self.export(ExportMode::updates(&other.oplog_vv()))?)
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(self.export(ExportMode::Snapshot)?)
    }

    fn load(saved: &[u8]) -> Result<Self> {
        Ok(Self::from_snapshot(saved)?)
    }
}
