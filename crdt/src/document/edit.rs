//! Local edits of a document, by path. Each is checked in full before its first operation.

use serde::Serialize;

use super::author::Spot;
use super::delta::Action;
use super::nodes::{Body, NodeIndex, ROOT};
use super::path::{Walk, bad_path};
use super::{Document, NodeKind};
use crate::{EditError, JsonValue, PathProblem, RichEdit, RichText};

/// What to do at one path of a [`Document`], which has a method for each.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DocumentEdit {
    /// Puts a value there, in place of any other.
    Set(JsonValue),
    /// Inserts an item into a list.
    Insert(JsonValue),
    /// Inserts a node of this kind, which starts as this value.
    Create(NodeKind, JsonValue),
    /// Makes the smallest edit after which the node reads as this.
    Update(JsonValue),
    /// Removes the node.
    Remove,
    /// Moves the node at this other path there.
    MoveFrom(String),
    /// Adds to a counter.
    Add(i64),
    /// Replaces a range of a text. Positions count Unicode scalars.
    Splice {
        /// Where the range starts.
        pos: usize,
        /// Its length.
        delete: usize,
        /// What takes its place.
        text: String,
    },
    /// Edits a rich text.
    Rich(RichEdit),
}

fn json(value: &(impl Serialize + ?Sized)) -> Result<JsonValue, EditError> {
    JsonValue::new(value).map_err(|error| EditError::BadValue(format!("bad value: {error}").into()))
}

/// The maps that a path goes through are created as needed.
impl Document {
    /// Makes an edit that is given as data.
    pub fn edit(&mut self, path: &str, edit: &DocumentEdit) -> Result<(), EditError> {
        match edit {
            DocumentEdit::Set(value) => self.put(path, value, false),
            DocumentEdit::Update(value) => self.put(path, value, true),
            DocumentEdit::Insert(value) => self.add_node(path, NodeKind::of(value), value),
            DocumentEdit::Create(kind, value) => self.add_node(path, *kind, value),
            DocumentEdit::Remove => self.remove(path),
            DocumentEdit::MoveFrom(from) => self.move_to(from, path),
            DocumentEdit::Add(amount) => self.add(path, *amount),
            DocumentEdit::Splice { pos, delete, text } => self.splice(path, *pos, *delete, text),
            DocumentEdit::Rich(edit) => self.edit_rich(path, edit),
        }
    }

    /// Puts a value at a path. A plain value, a text or a counter that can hold it stays the same node. A map or a list is
    /// replaced whole, so concurrent edits of the old one go with it; [`update`](Self::update) keeps those.
    pub fn set(&mut self, path: &str, value: &(impl Serialize + ?Sized)) -> Result<(), EditError> {
        self.put(path, &json(value)?, false)
    }

    /// Makes the smallest edit that it finds after which the document reads as `value`. An item that is now elsewhere is
    /// moved, if no other has its member `id`, or it is unchanged and in the same or a sibling list. Texts and counters stay what they are.
    pub fn update(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), EditError> {
        self.put("", &json(value)?, true)
    }

    /// Inserts an item into a list, where the index `-` appends. An absent list is created. In a map, it sets a new node.
    pub fn insert(
        &mut self,
        path: &str,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        let value = json(value)?;
        self.add_node(path, NodeKind::of(&value), &value)
    }

    /// Like [`insert`](Self::insert), for a text, a rich text or a counter that starts as `value`.
    pub fn create(
        &mut self,
        path: &str,
        kind: NodeKind,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), EditError> {
        self.add_node(path, kind, &json(value)?)
    }

    /// Removes a node and all below it, concurrent edits included. What others have moved into it meanwhile goes back.
    pub fn remove(&mut self, path: &str) -> Result<(), EditError> {
        let node = self.find_below_root(path)?;
        self.check_room().map(|()| self.remove_node(node))
    }

    /// Moves a node to where [`insert`](Self::insert) would put one. As in JSON Patch, `to` counts it as gone from `from`.
    pub fn move_to(&mut self, from: &str, to: &str) -> Result<(), EditError> {
        let node = self.find_below_root(from)?;
        // Below an item's own path is the item after it, if there is one.
        let is_below = to.strip_prefix(from).is_some_and(|below| below.starts_with('/'));
        let walk = self.walk(to, Some(node));
        let walk =
            walk.map_err(|error| if is_below { bad_path(to, PathProblem::Cycle) } else { error })?;
        match self.next_member(&walk)? {
            _ if self.ancestry(walk.parent).any(|above| above == node) => {
                Err(walk.fails(PathProblem::Cycle))
            }
            Some(there) if there == node => Ok(()),
            _ => {
                let is_deeper = Some(walk.depth) > self.depth(node);
                self.check_spot(&walk, if is_deeper { self.height(node) } else { 0 })?;
                let spot = self.make_spot(&walk, true)?;
                self.move_node(node, spot);
                Ok(())
            }
        }
    }

    /// Adds to a counter, which is created if absent.
    pub fn add(&mut self, path: &str, amount: i64) -> Result<(), EditError> {
        let counter = self.leaf(path, NodeKind::Counter, || Ok(()))?;
        self.author(Action::Add { node: self.named(counter), amount });
        Ok(())
    }

    /// Replaces `delete` Unicode scalars of a text, which is created if absent.
    pub fn splice(
        &mut self,
        path: &str,
        pos: usize,
        delete: usize,
        text: &str,
    ) -> Result<(), EditError> {
        self.edit_text(path, NodeKind::Text, |leaf| leaf.splice(pos, delete, text))
    }

    /// Edits a rich text, which is created if absent.
    pub fn edit_rich(&mut self, path: &str, edit: &RichEdit) -> Result<(), EditError> {
        self.edit_text(path, NodeKind::RichText, |leaf| leaf.edit(edit))
    }

    fn edit_text(
        &mut self,
        path: &str,
        kind: NodeKind,
        edit: impl Fn(&mut RichText) -> Result<(), EditError>,
    ) -> Result<(), EditError> {
        let peer = self.peer;
        let leaf = self.leaf(path, kind, || edit(&mut RichText::new(peer)))?;
        self.edit_leaf(leaf, edit)
    }

    /// The node at a path, which is created if it is absent and `trial` passes.
    fn leaf(
        &mut self,
        path: &str,
        kind: NodeKind,
        trial: impl Fn() -> Result<(), EditError>,
    ) -> Result<NodeIndex, EditError> {
        let walk = self.walk(path, None)?;
        match self.next(&walk)?.map(|node| (node, self.node(node).kind())) {
            Some((node, found)) if found == kind => self.check_room().map(|()| node),
            Some((_, other)) => Err(walk.fails(PathProblem::Kind(other))),
            None => {
                self.check_spot(&walk, 0).and_then(|()| trial())?;
                let leaf = self.make_spot(&walk, false).map(|spot| self.create_node(spot, kind))?;
                self.note_implicit(leaf);
                Ok(leaf)
            }
        }
    }

    fn find_below_root(&self, path: &str) -> Result<NodeIndex, EditError> {
        Some(self.find(path)?)
            .filter(|node| *node != ROOT)
            .ok_or_else(|| bad_path(path, PathProblem::Root))
    }

    fn add_node(&mut self, path: &str, kind: NodeKind, value: &JsonValue) -> Result<(), EditError> {
        let walk = self.walk(path, None)?;
        self.next_member(&walk)?;
        kind.check(value)?;
        self.check_spot(&walk, 0)?;
        if kind == NodeKind::of(value) {
            self.check_depth(&walk, value)?;
        }
        let spot = self.make_spot(&walk, true)?;
        self.build(spot, kind, value).map(drop)
    }

    fn put(&mut self, path: &str, value: &JsonValue, is_update: bool) -> Result<(), EditError> {
        let walk = self.walk(path, None)?;
        let old = self.next(&walk)?;
        self.check_depth(&walk, value)?;
        self.check_room()?;
        let fitting = old.filter(|old| self.node(*old).kind().check(value).is_ok());
        match (fitting.map(|node| (node, self.node(node).kind())), value) {
            (Some((node, _)), _) if is_update => self.update_node(node, value),
            (Some((ROOT, _)), JsonValue::Map(members)) => {
                let all = self.members(ROOT).into_iter().map(|(_, node)| node);
                Vec::from_iter(all).into_iter().for_each(|node| self.remove_node(node));
                members.iter().try_for_each(|(key, it)| {
                    self.build(Spot::Key(ROOT, key), NodeKind::of(it), it).map(drop)
                })
            }
            (None | Some((_, NodeKind::Map | NodeKind::List)), _) => {
                self.check_spot(&walk, 0)?;
                let spot = self.make_spot(&walk, false)?;
                old.into_iter().for_each(|old| self.remove_node(old));
                self.build(spot, NodeKind::of(value), value).map(drop)
            }
            (Some((leaf, _)), _) => self.fill_leaf(leaf, value),
        }
    }

    fn check_depth(&self, walk: &Walk<'_>, value: &JsonValue) -> Result<(), EditError> {
        let fits = Self::MAX_DEPTH.checked_sub(walk.depth).is_some_and(|levels| value.fits(levels));
        if fits { Ok(()) } else { Err(EditError::TooDeep { limit: Self::MAX_DEPTH }) }
    }

    /// Whether a node with this many levels below it can be put at the end of a walk.
    fn check_spot(&self, walk: &Walk<'_>, height: usize) -> Result<(), EditError> {
        match walk.depth + height <= Self::MAX_DEPTH {
            _ if walk.rest().is_empty() => Err(walk.fails(PathProblem::Root)),
            true => self.check_room(),
            false => Err(EditError::TooDeep { limit: Self::MAX_DEPTH }),
        }
    }

    /// Creates what a walk lacks. The last is a list if its step is `-`, or is `0` and the edit `inserts`.
    fn make_spot<'w>(&mut self, walk: &'w Walk<'_>, inserts: bool) -> Result<Spot<'w>, EditError> {
        let mut spot = match &self.node(walk.parent).body {
            Body::List(list) => {
                let index = self.index(walk, &walk.rest()[0], list.slots.len())?;
                Spot::After(
                    walk.parent,
                    index.checked_sub(1).and_then(|left| list.slots.at(left)).unwrap_or(0),
                )
            }
            _ => Spot::Key(walk.parent, &walk.rest()[0]),
        };
        for (step, left) in walk.rest()[1..].iter().zip((0..walk.rest().len() - 1).rev()) {
            let is_index = step == "-" || inserts && left == 0 && step == "0";
            let parent =
                self.create_node(spot, if is_index { NodeKind::List } else { NodeKind::Map });
            self.note_implicit(parent);
            spot = if is_index { Spot::After(parent, 0) } else { Spot::Key(parent, step) };
        }
        Ok(spot)
    }
}
