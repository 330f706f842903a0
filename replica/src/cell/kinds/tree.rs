//! Tree cells.

use syncline_crdt::revert::Revert;
use syncline_crdt::{ApplyError, Crdt, NodeId, Seed, Tree, TreePatch};
use syncline_wire::Key;
use syncline_wire::native::Json;

use crate::cell::edit::json::{Fields, needed};
use crate::cell::edit::{Edit, EditError, TreeEdit};
use crate::cell::kind::{Aliases, CrdtEditError, CrdtError, DeltaOf, Kind, StepOf, Weight};
use crate::cell::patch::{Patch, Patches};
use crate::cell::transaction::Transaction;
use crate::cell::value::{CellValue, TreeNode};

pub(crate) struct TreeKind;

impl Kind for TreeKind {
    type Crdt = Tree;
    const VERBS: &[&str] =
        &["tree_insert", "tree_move", "tree_remove", "tree_splice", "tree_split", "tree_merge"];

    fn value(tree: &Tree) -> CellValue {
        let node = |(depth, id)| Some(TreeNode { depth, content: tree.get(id)? });
        CellValue::Tree(tree.walk().filter_map(node).collect())
    }

    fn weigh(edit: &Edit) -> Option<Weight> {
        let Edit::Tree { edit, .. } = edit else { return None };
        Some(match edit {
            TreeEdit::Splice { text, .. }
            | TreeEdit::Insert(Seed::Element(text) | Seed::Leaf(_, text)) => {
                Weight::Adds(text.len())
            }
            TreeEdit::Remove => Weight::OnlyRemoves,
            _ => Weight::Adds(0),
        })
    }

    fn edit(
        crdt: &mut Self::Crdt,
        edit: &Edit,
        _: u64,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        let Edit::Tree { path, edit, .. } = edit else { unreachable!("it was weighed") };
        noting(crdt, patches, |tree| edit.make(tree, path))
    }

    fn clear(key: &Key, value: CellValue) -> Vec<Edit> {
        let CellValue::Tree(nodes) = value else { return Vec::new() };
        let remove = |_| Edit::Tree { key: key.clone(), path: vec![0], edit: TreeEdit::Remove };
        nodes.iter().filter(|node| node.depth == 0).map(remove).collect()
    }

    fn fill(key: &Key, crdt: &Self::Crdt) -> Vec<Edit> {
        let mut path = Vec::<usize>::new();
        let insert = |(depth, node): (usize, NodeId)| {
            let index = path.get(depth).map_or(0, |before| before + 1);
            path.splice(depth.., [index]);
            Some(Edit::Tree {
                key: key.clone(),
                path: path.clone(),
                edit: TreeEdit::Insert(crdt.get(node)?),
            })
        };
        let edits = Vec::from_iter(crdt.walk().filter_map(insert));
        let passing = [TreeEdit::Insert(Seed::Element("empty".into())), TreeEdit::Remove];
        let at_start = |edit| Edit::Tree { key: key.clone(), path: vec![0], edit };
        if edits.is_empty() { passing.map(at_start).into() } else { edits }
    }

    fn revert(
        crdt: &mut Self::Crdt,
        step: &StepOf<Self>,
        copies: &mut Aliases,
        patches: &mut Patches,
    ) -> Result<(), CrdtEditError> {
        noting(crdt, patches, |tree| tree.revert(step, copies))
    }

    fn apply(
        crdt: &mut Self::Crdt,
        delta: &DeltaOf<Self>,
        patches: &mut Patches,
    ) -> Result<(), ApplyError> {
        noting(crdt, patches, |tree| tree.apply(delta))
    }

    fn check_order(tree: &Tree, delta: &DeltaOf<Self>) -> Result<(), ApplyError> {
        tree.check_in_order(delta)
    }

    fn shared_clock(delta: &DeltaOf<Self>) -> Result<u64, CrdtError> {
        Ok(delta.last_counter())
    }

    fn read(verb: &str, key: Key, fields: &mut Fields) -> Result<Edit, String> {
        let edit = match verb {
            "tree_insert" => TreeEdit::Insert(match fields.element.take() {
                Some(name) => Seed::Element(name),
                None => Seed::Leaf(
                    needed(fields.leaf.take(), "leaf")?,
                    needed(fields.text.take(), "text")?,
                ),
            }),
            "tree_move" => TreeEdit::Move(needed(fields.to.take(), "to")?),
            "tree_splice" => {
                let (pos, delete, text) = fields.take_splice()?;
                TreeEdit::Splice { pos, delete, text }
            }
            "tree_split" => TreeEdit::Split(needed(fields.pos.take(), "pos")?),
            "tree_merge" => TreeEdit::Merge,
            _ => TreeEdit::Remove,
        };
        Ok(Edit::Tree { key, path: fields.take_path()?, edit })
    }

    fn write(edit: Edit) -> Fields {
        let Edit::Tree { key, path, edit } = edit else { unreachable!("it was weighed") };
        let new = |verb| Fields { path: Json::new(&path).ok(), ..Fields::new(verb, key) };
        match edit {
            TreeEdit::Insert(Seed::Element(name)) => {
                Fields { element: Some(name), ..new("tree_insert") }
            }
            TreeEdit::Insert(Seed::Leaf(kind, text)) => {
                Fields { leaf: Some(kind), text: Some(text), ..new("tree_insert") }
            }
            TreeEdit::Move(to) => Fields { to: Some(to), ..new("tree_move") },
            TreeEdit::Remove => new("tree_remove"),
            TreeEdit::Splice { pos, delete, text } => Fields {
                pos: Some(pos),
                delete: Some(delete),
                text: Some(text),
                ..new("tree_splice")
            },
            TreeEdit::Split(pos) => Fields { pos: Some(pos), ..new("tree_split") },
            TreeEdit::Merge => new("tree_merge"),
        }
    }
}

fn noting<T>(tree: &mut Tree, patches: &mut Patches, change: impl FnOnce(&mut Tree) -> T) -> T {
    if !patches.are_wanted() {
        return change(tree);
    }
    let (result, steps) = tree.with_patches(change);
    patches.extend(steps.into_iter().map(|step| match step {
        TreePatch::Insert(path, seed) => Patch::Tree(path, TreeEdit::Insert(seed)),
        TreePatch::Move(path, to) => Patch::Tree(path, TreeEdit::Move(to)),
        TreePatch::Remove(path) => Patch::Tree(path, TreeEdit::Remove),
        TreePatch::Splice { path, pos, delete, text } => {
            Patch::Tree(path, TreeEdit::Splice { pos, delete, text })
        }
    }));
    result
}

impl TreeEdit {
    fn make(&self, tree: &mut Tree, path: &[usize]) -> Result<(), CrdtEditError> {
        let child = |parent, index| tree.child(parent, index).ok_or(CrdtEditError::NoSuchNode);
        let (&index, above) = path.split_last().ok_or(CrdtEditError::NoSuchNode)?;
        let parent = above.iter().try_fold(NodeId::ROOT, |parent, index| child(parent, *index))?;
        let sibling = |index: Option<usize>| index.map(|index| child(parent, index)).transpose();
        let node = child(parent, index);
        match self {
            Self::Insert(seed) => {
                tree.create(parent, sibling(index.checked_sub(1))?, seed.clone()).map(drop)
            }
            Self::Move(to) => tree
                .reorder(node?, sibling(if *to > index { Some(*to) } else { to.checked_sub(1) })?),
            Self::Remove => tree.remove(node?),
            Self::Splice { pos, delete, text } => tree.edit_leaf(node?, *pos, *delete, text),
            Self::Split(pos) => tree.split_leaf(node?, *pos).map(drop),
            Self::Merge => tree.merge_leaves(node?, child(parent, index + 1)?),
        }
    }
}

impl Transaction<'_> {
    /// Edits a tree at a path, which is an index among the children at each depth.
    pub fn edit_tree(
        &mut self,
        key: &str,
        path: &[usize],
        edit: TreeEdit,
    ) -> Result<(), EditError> {
        self.apply(Edit::Tree { key: key.parse()?, path: path.to_vec(), edit })
    }
}
