//! Each library as an editor of rich text.

use std::ops::Range;

use anyhow::{Context, Result};
use automerge::marks::{ExpandMark, Mark};
use automerge::transaction::Transactable;
use automerge::{AutoCommit, ObjId, ObjType, ROOT, ReadDoc};
use loro::{ExpandType, ExportMode, LoroDoc, LoroText, StyleConfig, StyleConfigMap, TextDelta};
use syncline_crdt::{Block, Crdt, Delta, PeerId, RichText, RichTextDelta};
use yrs::types::Attrs;
use yrs::types::text::YChange;
use yrs::updates::decoder::Decode;
use yrs::{ReadTxn, StateVector, Text as _, Transact};

pub enum Step {
    /// Its text has no newline.
    Splice(usize, usize, String),
    /// A block of this type ends here.
    Block(usize, &'static str),
    Mark(Range<usize>, &'static str),
}

pub trait RichEditor: Sized + 'static {
    const NAME: &str;

    /// An empty text. `first` makes whatever the others need before they can take its updates.
    fn new(first: bool) -> Result<Self>;

    /// Makes one transaction, and adds its encoded update to `updates` if there is such a list.
    fn edit(&mut self, steps: &[Step], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()>;

    fn receive(&mut self, update: &[u8]) -> Result<()>;

    /// Reads the formatted spans, and joins their text.
    fn read(&self) -> Result<String>;

    /// Its smallest form that can still merge any edit, and the one that loads fastest.
    fn save(&mut self) -> Result<[Vec<u8>; 2]>;

    fn load(saved: &[u8]) -> Result<Self>;
}

impl RichEditor for RichText {
    const NAME: &str = "syncline";

    fn new(first: bool) -> Result<Self> {
        Ok(Self::new(PeerId::new(first.into())))
    }

    fn edit(&mut self, steps: &[Step], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()> {
        let (edited, delta) = self.record(|text| {
            steps.iter().try_for_each(|step| match step {
                Step::Splice(pos, delete, insert) => text.splice(*pos, *delete, insert),
                Step::Block(pos, kind) => text.split_block(*pos, &Block::new(*kind)),
                Step::Mark(range, name) => text.mark(range.clone(), *name, true),
            })
        });
        updates.into_iter().for_each(|updates| updates.push(delta.encode()));
        std::hint::black_box(&delta);
        Ok(edited?)
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.apply(&RichTextDelta::decode(update)?)?)
    }

    fn read(&self) -> Result<String> {
        Ok(self.content().plain())
    }

    fn save(&mut self) -> Result<[Vec<u8>; 2]> {
        Ok([self.encode(), self.encode()])
    }

    fn load(saved: &[u8]) -> Result<Self> {
        Ok(Self::decode(PeerId::new(2), saved)?)
    }
}

pub struct Loro(LoroDoc, LoroText);

impl Loro {
    fn of(doc: LoroDoc) -> Self {
        let mut styles = StyleConfigMap::default_rich_text_config();
        styles.insert("block".into(), StyleConfig { expand: ExpandType::None });
        doc.config_text_style(styles);
        let text = doc.get_text("t");
        Self(doc, text)
    }
}

impl RichEditor for Loro {
    const NAME: &str = "loro";

    fn new(_: bool) -> Result<Self> {
        Ok(Self::of(LoroDoc::new()))
    }

    fn edit(&mut self, steps: &[Step], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()> {
        let (Self(doc, text), before) = (&*self, updates.as_ref().map(|_| self.0.oplog_vv()));
        for step in steps {
            match step {
                Step::Splice(pos, delete, insert) => {
                    text.delete(*pos, *delete).and_then(|()| text.insert(*pos, insert))
                }
                Step::Block(pos, kind) => {
                    text.insert(*pos, "\n").and_then(|()| text.mark(*pos..pos + 1, "block", *kind))
                }
                Step::Mark(range, name) => text.mark(range.clone(), name, true),
            }?;
        }
        doc.commit();
        if let Some((updates, before)) = updates.zip(before) {
            updates.push(doc.export(ExportMode::updates(&before))?);
        }
        Ok(())
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.0.import(update).map(drop)?)
    }

    fn read(&self) -> Result<String> {
        let text =
            |span| if let TextDelta::Insert { insert, .. } = span { insert } else { String::new() };
        Ok(self.1.to_delta().into_iter().map(text).collect())
    }

    fn save(&mut self) -> Result<[Vec<u8>; 2]> {
        let [log, snapshot] =
            [self.0.export(ExportMode::all_updates())?, self.0.export(ExportMode::Snapshot)?];
        Ok([if log.len() < snapshot.len() { log } else { snapshot.clone() }, snapshot])
    }

    fn load(saved: &[u8]) -> Result<Self> {
        Ok(Self::of(LoroDoc::from_snapshot(saved)?))
    }
}

pub struct Yrs(yrs::Doc, yrs::TextRef);

impl RichEditor for Yrs {
    const NAME: &str = "yrs";

    fn new(first: bool) -> Result<Self> {
        let doc = yrs::Doc::with_client_id(1 + u64::from(first));
        let text = doc.get_or_insert_text("t");
        Ok(Self(doc, text))
    }

    fn edit(&mut self, steps: &[Step], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()> {
        let (mut transaction, text) = (self.0.transact_mut(), &self.1);
        for step in steps {
            match step {
                Step::Splice(pos, delete, insert) => {
                    if *delete > 0 {
                        text.remove_range(&mut transaction, *pos as u32, *delete as u32);
                    }
                    text.insert(&mut transaction, *pos as u32, insert);
                }
                Step::Block(pos, kind) => {
                    let attributes = Attrs::from([("block".into(), (*kind).into())]);
                    text.insert_with_attributes(&mut transaction, *pos as u32, "\n", attributes);
                }
                Step::Mark(range, name) => {
                    let attributes = Attrs::from([((*name).into(), true.into())]);
                    text.format(
                        &mut transaction,
                        range.start as u32,
                        range.len() as u32,
                        attributes,
                    );
                }
            }
        }
        updates.into_iter().for_each(|updates| updates.push(transaction.encode_update_v1()));
        Ok(())
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.0.transact_mut().apply_update(yrs::Update::decode_v1(update)?)?)
    }

    fn read(&self) -> Result<String> {
        let transaction = self.0.transact();
        let spans = self.1.diff(&transaction, YChange::identity);
        Ok(spans.into_iter().map(|span| span.insert.to_string(&transaction)).collect())
    }

    fn save(&mut self) -> Result<[Vec<u8>; 2]> {
        let saved = self.0.transact().encode_state_as_update_v2(&StateVector::default());
        Ok([saved.clone(), saved])
    }

    fn load(saved: &[u8]) -> Result<Self> {
        let loaded = Self::new(false)?;
        loaded.0.transact_mut().apply_update(yrs::Update::decode_v2(saved)?)?;
        Ok(loaded)
    }
}

pub struct Automerge(AutoCommit);

impl Automerge {
    fn text(&self) -> Result<ObjId> {
        Ok(self.0.get(ROOT, "t")?.context("there is no text")?.1)
    }
}

impl RichEditor for Automerge {
    const NAME: &str = "automerge";

    fn new(first: bool) -> Result<Self> {
        let mut doc = AutoCommit::new();
        first.then(|| doc.put_object(ROOT, "t", ObjType::Text)).transpose()?;
        Ok(Self(doc))
    }

    fn edit(&mut self, steps: &[Step], updates: Option<&mut Vec<Vec<u8>>>) -> Result<()> {
        let (text, doc) = (self.text()?, &mut self.0);
        for step in steps {
            match step {
                Step::Splice(pos, delete, insert) => {
                    doc.splice_text(&text, *pos, delete.cast_signed(), insert)
                }
                Step::Block(pos, kind) => {
                    doc.split_block(&text, *pos).and_then(|block| doc.put(block, "type", *kind))
                }
                Step::Mark(range, name) => {
                    let expand = if *name == "link" { ExpandMark::None } else { ExpandMark::After };
                    doc.mark(&text, Mark::new((*name).into(), true, range.start, range.end), expand)
                }
            }?;
        }
        doc.commit();
        updates.into_iter().for_each(|updates| updates.push(doc.save_incremental()));
        Ok(())
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.0.load_incremental(update).map(drop)?)
    }

    fn read(&self) -> Result<String> {
        let text = |span| {
            if let automerge::Span::Text { text, .. } = span { text } else { "\n".to_owned() }
        };
        Ok(self.0.spans(self.text()?)?.map(text).collect())
    }

    fn save(&mut self) -> Result<[Vec<u8>; 2]> {
        let saved = self.0.save();
        Ok([saved.clone(), saved])
    }

    fn load(saved: &[u8]) -> Result<Self> {
        Ok(Self(AutoCommit::load(saved)?))
    }
}
