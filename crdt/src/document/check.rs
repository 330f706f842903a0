//! Deciding whether a delta applies, before anything changes.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::delta::{Action, At, DocumentDelta, Link, Op, Target};
use super::nodes::{Body, ROOT_ID, shared_id};
use super::{Document, NodeKind};
use crate::id::Id;
use crate::{ApplyError, Crdt, Delta, PeerId, RichText, RichTextDelta};

/// What is new in a delta that applies.
pub(super) struct News<'a> {
    pub ops: Vec<&'a Op>,
    pub leaves: Vec<(Id, RichTextDelta)>,
}

/// What later operations can name an operation for.
#[derive(Clone, Copy, Default)]
pub(super) struct Made {
    /// The id and the kind of the node that it has created.
    node: Option<(Id, NodeKind)>,
    /// The id of the list in which it has made a slot.
    list: Option<Id>,
}

pub(super) fn unknown(Id { peer, counter }: Id) -> ApplyError {
    ApplyError::UnknownItem { peer, counter }
}

/// Checks that all that `op` names is of the right kind. `made` looks operations up.
pub(super) fn check_op(
    op: &Op,
    made: impl Fn(Id) -> Result<Made, ApplyError>,
) -> Result<Made, ApplyError> {
    let node = |name: Id, wanted: Option<NodeKind>| {
        let found =
            made(name)?.node.filter(|(_, kind)| wanted.is_none_or(|wanted| wanted == *kind));
        found.map(|(id, _)| id).ok_or(unknown(name))
    };
    let parent = |Target { parent, at }: &Target| match (*parent, at) {
        (None, At::Key(..)) => Ok(ROOT_ID),
        (None, At::Slot(_)) => Err(unknown(op.id)),
        (Some(parent), At::Key(..)) => node(parent, Some(NodeKind::Map)),
        (Some(parent), At::Slot(anchor)) => {
            match (node(parent, Some(NodeKind::List))?, anchor.id()) {
                (list, Some(slot)) if made(slot)?.list != Some(list) => Err(unknown(slot)),
                (list, _) => Ok(list),
            }
        }
    };
    let list = |to: &Target, parent| matches!(to.at, At::Slot(_)).then_some(parent);
    let changes = |name, kind| node(name, kind).map(|_| Made::default());
    match &op.action {
        Action::Create { to, kind, .. } => parent(to).map(|parent| Made {
            node: Some((shared_id(parent, &to.at, *kind).unwrap_or(op.id), *kind)),
            list: list(to, parent),
        }),
        Action::Move { node: name, to, .. } => {
            node(*name, None).and_then(|_| Ok(Made { node: None, list: list(to, parent(to)?) }))
        }
        Action::Remove { node, .. } => changes(*node, None),
        Action::Set { node, .. } => changes(*node, Some(NodeKind::Value)),
        Action::Add { node, .. } => changes(*node, Some(NodeKind::Counter)),
    }
}

impl Document {
    pub(super) fn made_by(&self, id: Id) -> Option<Made> {
        let logged = self.op(self.find_op(id)?);
        let (node, is_creation) =
            (self.node(logged.node), matches!(logged.op.action, Action::Create { .. }));
        let list = (logged.slot != 0).then(|| self.node(logged.parent).id);
        Some(Made { node: is_creation.then(|| (node.id, node.kind())), list })
    }

    pub(super) fn has_room_for(&self, ops: usize) -> bool {
        ops < i32::MAX as usize / 2 - self.ops.len()
    }

    /// How far each author that a delta links would then reach.
    fn check_links(&self, delta: &DocumentDelta) -> Result<BTreeMap<PeerId, u64>, ApplyError> {
        let mut reached = BTreeMap::new();
        for &Link { peer, from, to } in &delta.links {
            let is_first = !reached.contains_key(&peer);
            let known = reached.entry(peer).or_insert_with(|| self.latest(peer));
            if from > *known {
                return Err(ApplyError::MissingBase { peer, counter: from });
            }
            let holds_known =
                |(id, last): (Id, u64)| id.peer == peer && (id.counter..=last).contains(known);
            if is_first
                && !delta.is_catch_up
                && from < *known
                && *known < to
                && !delta.ticks().any(holds_known)
            {
                return Err(ApplyError::Forked { peer, counter: from });
            }
            *known = to.max(*known);
        }
        Ok(reached)
    }

    pub(super) fn prepare<'a>(&self, delta: &'a DocumentDelta) -> Result<News<'a>, ApplyError> {
        let reached = self.check_links(delta)?;
        let reach = |peer| reached.get(&peer).copied().unwrap_or_else(|| self.latest(peer));
        if let Some((Id { peer, .. }, counter)) =
            delta.ticks().find(|(id, last)| *last > reach(id.peer))
        {
            return Err(ApplyError::Inconsistent { peer, counter });
        }
        let look_up = |id: Id, earlier: &HashMap<Id, Made>| match self
            .made_by(id)
            .or_else(|| earlier.get(&id).copied())
        {
            None if id.counter > reach(id.peer) => {
                Err(ApplyError::MissingBase { peer: id.peer, counter: id.counter })
            }
            found => found.ok_or(unknown(id)),
        };
        let (mut ops, mut earlier, mut passed) = (Vec::new(), HashMap::default(), BTreeMap::new());
        for op in &delta.ops {
            let known = passed.entry(op.id.peer).or_insert_with(|| self.latest(op.id.peer));
            if op.id.counter > *known {
                *known = op.id.counter;
                let made = check_op(op, |id| look_up(id, &earlier))?;
                earlier.extend(op.action.target().map(|_| (op.id, made)));
                ops.push(op);
            }
        }
        if !self.has_room_for(ops.len()) {
            return Err(ApplyError::TooLarge);
        }

        let mut leaves = BTreeMap::<Id, (Id, RichTextDelta)>::new();
        for (name, edits) in &delta.leaves {
            let Some((id, NodeKind::Text | NodeKind::RichText)) = look_up(*name, &earlier)?.node
            else {
                return Err(unknown(*name));
            };
            leaves.entry(id).or_insert((*name, RichTextDelta::default())).1.append(edits.clone());
        }
        let leaves = leaves.into_iter().map(|(id, (name, edits))| {
            let node = self.shared.get(&id).copied().or_else(|| self.created_by(name));
            let text = match node.map(|node| &self.node(node).body) {
                Some(Body::Text(text) | Body::RichText(text)) => text,
                _ => &RichText::new(self.peer),
            };
            let edits = edits.chained(|peer| self.latest(peer), text);
            match text.check(&edits) {
                // The text alone cannot tell what has yet to arrive from what is elsewhere in the document.
                Err(ApplyError::MissingBase { peer, counter }) if counter <= reach(peer) => {
                    Err(ApplyError::UnknownCharacter { peer, counter })
                }
                checked => checked.map(|()| (name, edits)),
            }
        });
        Ok(News { ops, leaves: leaves.collect::<Result<_, _>>()? })
    }
}
