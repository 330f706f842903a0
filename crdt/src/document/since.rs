//! What a replica at some version lacks; and the snapshot, which is all operations and each text's own snapshot.

use super::Document;
use super::check::{check_op, unknown};
use super::delta::{Action, DocumentDelta, Link, Op};
use super::moves::Late;
use super::nodes::{Body, Node, Write};
use crate::encoding::{Format, INCOHERENT, Part, Reader, Writer, ensure};
use crate::id::Id;
use crate::{Crdt, DecodeError, Delta, PeerId, RichText, Version};

impl Document {
    pub(super) fn since(&self, version: &Version) -> DocumentDelta {
        if version.includes(&self.version()) {
            return DocumentDelta::default();
        }
        let leaves = self.leaves().map(|(name, text)| (name, text.delta_since(version)));
        DocumentDelta {
            leaves: leaves.filter(|(_, edits)| !edits.is_empty()).collect(),
            ..self.ops_since(version)
        }
    }

    fn leaves(&self) -> impl Iterator<Item = (Id, &RichText)> {
        self.nodes.iter().filter_map(|node| match &node.body {
            Body::Text(text) | Body::RichText(text) => Some((node.earliest, &**text)),
            _ => None,
        })
    }

    fn ops_since(&self, version: &Version) -> DocumentDelta {
        let mut delta = DocumentDelta { is_catch_up: true, ..DocumentDelta::default() };
        for (&peer, author) in self.authors.iter().filter(|(_, author)| author.latest > 0) {
            let from = version.get(peer).min(author.latest);
            delta.links.push(Link { peer, from, to: author.latest });
            for (_, index) in
                &author.ops[author.ops.partition_point(|(counter, _)| *counter <= from)..]
            {
                let (mut op, node) = (self.op(*index).op.clone(), self.node(self.op(*index).node));
                if let (Action::Create { value, .. }, Body::Value(current, writer)) =
                    (&mut op.action, &node.body)
                    && writer.by == op.id
                {
                    value.clone_from(current);
                }
                delta.ops.push(op);
            }
        }
        delta.ops.extend(self.nodes.iter().filter_map(|Node { id: node, body, .. }| match body {
            Body::Value(value, Write { rank, by: id })
                if id != node && id.counter > version.get(id.peer) =>
            {
                let (value, age) = (value.clone(), id.counter - rank);
                Some(Op { id: *id, action: Action::Set { node: *node, value, age } })
            }
            _ => None,
        }));
        // The order of ids is causal, and the same on every replica.
        delta.ops.sort_by_key(|op| op.id);
        delta
    }

    pub(super) fn save(&self) -> Vec<u8> {
        let (mut block, mut leaves) = (Writer::default(), Vec::from_iter(self.leaves()));
        self.ops_since(&Version::default()).write(&mut block);
        leaves.sort_unstable_by_key(|(name, _)| *name);
        for (name, text) in leaves {
            name.write(&mut block);
            block.bytes(&text.encode());
        }
        Format::DOCUMENT_SNAPSHOT.seal_block(&block)
    }

    pub(super) fn load(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError> {
        let block = Format::DOCUMENT_SNAPSHOT.open_block(bytes)?;
        let (mut document, mut reader) = (Self::new(peer), Reader::new(&block));
        let head = DocumentDelta::read_links(&mut reader)?;
        head.links.iter().for_each(|link| document.reach(Id::new(link.to, link.peer)));
        let (ops, mut before) = (head.read_ops(&mut reader)?, None);
        ensure(document.has_room_for(ops.len()), "there are too many operations")?;
        for op in ops {
            let op = op?;
            let is_next =
                before.replace(op.id) < Some(op.id) && op.id.counter <= document.latest(op.id.peer);
            let checked = check_op(&op, |id| document.made_by(id).ok_or(unknown(id)));
            checked.ok().filter(|_| is_next).ok_or(INCOHERENT)?;
            document.integrate(op, &mut Late::default());
        }
        ensure(reader.count()? == 0, "a snapshot has texts as deltas")?;
        let version = document.version();
        while !reader.is_empty() {
            let (leaf, stored) = (
                document.created_by(Id::read(&mut reader)?),
                RichText::decode(peer, reader.bytes()?)?,
            );
            match leaf.map(|leaf| document.body_mut(leaf)) {
                Some(Body::Text(text) | Body::RichText(text))
                    if version.includes(&stored.version()) =>
                {
                    **text = stored
                }
                _ => return Err(INCOHERENT),
            }
        }
        Ok(document)
    }
}
