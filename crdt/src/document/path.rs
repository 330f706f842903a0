//! From paths to nodes, and back.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::Document;
use super::delta::At;
use super::nodes::{Body, NodeIndex, ROOT, ROOT_ID};
use crate::{EditError, ItemId, PathProblem};

/// How far a path leads, short of its last step.
pub(super) struct Walk<'p> {
    path: &'p str,
    pub parent: NodeIndex,
    steps: SmallVec<[Cow<'p, str>; 4]>,
    taken: usize,
    /// That of the path's end.
    pub depth: usize,
    /// A node that counts as gone from its list, since it is about to move.
    moving: Option<NodeIndex>,
}

pub(super) fn bad_path(path: &str, problem: PathProblem) -> EditError {
    EditError::BadPath { path: path.into(), problem }
}

impl Walk<'_> {
    /// The steps from the parent, of which only the last can lead to a node. There are none for the root.
    pub fn rest(&self) -> &[Cow<'_, str>] {
        &self.steps[self.taken..]
    }

    pub fn fails(&self, problem: PathProblem) -> EditError {
        bad_path(self.path, problem)
    }
}

/// The step of a JSON Pointer to the member of that name, with the `/` before it.
pub fn pointer_step(name: &str) -> String {
    format!("/{}", name.replace('~', "~0").replace('/', "~1"))
}

fn unescaped(step: &str) -> Option<Cow<'_, str>> {
    match step.bytes().any(|byte| byte == b'~') {
        false => Some(step.into()),
        true if step.split('~').skip(1).all(|after| after.starts_with(['0', '1'])) => {
            Some(step.replace("~1", "/").replace("~0", "~").into())
        }
        true => None,
    }
}

impl Document {
    pub(super) fn with_id(&self, ItemId(id): ItemId) -> Option<NodeIndex> {
        let own = || self.created_by(id).filter(|node| self.node(*node).id == id);
        let node = if id == ROOT_ID { ROOT } else { self.shared.get(&id).copied().or_else(own)? };
        self.ancestry(node)
            .take_while(|above| self.is_shown(*above))
            .any(|above| above == ROOT)
            .then_some(node)
    }

    /// Whether its parent shows it.
    fn is_shown(&self, node: NodeIndex) -> bool {
        match self.standing(node) {
            Some((placement, At::Key(key, _))) => self.member(placement.parent, key) == Some(node),
            standing => standing.is_some() || node == ROOT,
        }
    }

    pub(super) fn member(&self, map: NodeIndex, key: &str) -> Option<NodeIndex> {
        self.winner(self.entry(map, key)?)
    }

    fn index_in(&self, list: NodeIndex, node: NodeIndex) -> Option<usize> {
        let (placement, _) =
            self.standing(node).filter(|(placement, _)| placement.parent == list)?;
        if let Body::List(list) = &self.node(list).body {
            Some(list.slots.index_of(placement.slot))
        } else {
            None
        }
    }

    /// A node's parent, and its key or its index there.
    fn step_to(&self, node: NodeIndex, moving: Option<NodeIndex>) -> Option<(NodeIndex, String)> {
        let (placement, at) = self.standing(node)?;
        if let At::Key(key, _) = at {
            return Some((placement.parent, key.to_string()));
        }
        let index = self.index_in(placement.parent, node)?;
        let gone = moving.and_then(|moving| self.index_in(placement.parent, moving));
        Some((
            placement.parent,
            (index - usize::from(gone.is_some_and(|gone| gone < index))).to_string(),
        ))
    }

    /// The JSON Pointer of a node that is shown.
    pub(super) fn path_of(&self, node: NodeIndex) -> Option<String> {
        self.depth(node)?;
        let below_root = self.ancestry(node).take_while(|above| *above != ROOT);
        let steps =
            below_root.map(|above| self.step_to(above, None).filter(|_| self.is_shown(above)));
        let steps = steps.collect::<Option<Vec<_>>>()?;
        Some(steps.iter().rev().map(|(_, step)| pointer_step(step)).collect())
    }

    /// The index that a step stands for in a list, where `-` is the end.
    pub(super) fn index(
        &self,
        walk: &Walk<'_>,
        step: &str,
        len: usize,
    ) -> Result<usize, EditError> {
        let gone = walk.moving.and_then(|moving| self.index_in(walk.parent, moving));
        let is_plain = !step.starts_with(['0', '+']) || step == "0";
        let index = if step == "-" {
            Some(len)
        } else {
            let index = step.parse::<u32>().ok().filter(|_| is_plain).map(|index| index as usize);
            index.map(|index| index.saturating_add(gone.is_some_and(|gone| gone <= index).into()))
        };
        index
            .filter(|index| *index <= len)
            .ok_or_else(|| walk.fails(PathProblem::Index(len as u32)))
    }

    /// What the next step leads to. It fails where nothing could be put either.
    pub(super) fn next(&self, walk: &Walk<'_>) -> Result<Option<NodeIndex>, EditError> {
        match (&self.node(walk.parent).body, walk.rest().first()) {
            (_, None) => Ok(Some(ROOT)),
            (Body::Map(_), Some(key)) => Ok(self.member(walk.parent, key)),
            (Body::List(list), Some(step)) => {
                Ok(list.get(self.index(walk, step, list.slots.len())?))
            }
            _ => Err(walk.fails(PathProblem::Kind(self.node(walk.parent).kind()))),
        }
    }

    /// The same, but for an item of a list.
    pub(super) fn next_member(&self, walk: &Walk<'_>) -> Result<Option<NodeIndex>, EditError> {
        match (&self.node(walk.parent).body, walk.rest().first()) {
            (Body::List(list), Some(step)) => {
                self.index(walk, step, list.slots.len()).map(|_| None)
            }
            _ => self.next(walk),
        }
    }

    pub(super) fn walk<'p>(
        &self,
        path: &'p str,
        moving: Option<NodeIndex>,
    ) -> Result<Walk<'p>, EditError> {
        let mut ends = path.bytes().zip(0..).filter(|(byte, _)| *byte == b'/').map(|(_, at)| at);
        let mut done = ends.next().unwrap_or(path.len());
        let start = match Some(&path[..done]).filter(|start| !start.is_empty()).map(str::parse) {
            None => ROOT,
            Some(Ok(id)) => self.with_id(id).ok_or_else(|| bad_path(path, PathProblem::Missing))?,
            Some(Err(_)) => return Err(bad_path(path, PathProblem::Syntax)),
        };
        let mut steps = SmallVec::new();
        for end in ends.chain((done < path.len()).then_some(path.len())) {
            let step = unescaped(&path[std::mem::replace(&mut done, end) + 1..end]);
            steps.push(step.ok_or_else(|| bad_path(path, PathProblem::Syntax))?);
        }
        let mut walk = Walk {
            path,
            parent: start,
            depth: self.depth(start).unwrap_or(0) + steps.len(),
            steps,
            taken: 0,
            moving,
        };
        if walk.depth > Self::SHOWN_DEPTH {
            return Err(EditError::TooDeep { limit: Self::MAX_DEPTH });
        }
        if let Some((parent, step)) =
            walk.rest().is_empty().then(|| self.step_to(start, moving)).flatten()
        {
            walk.parent = parent;
            walk.steps.push(step.into());
        }
        while walk.rest().len() > 1 {
            match self.next(&walk)? {
                Some(child) => walk.parent = child,
                None if matches!(self.node(walk.parent).body, Body::Map(_)) => break,
                None => return Err(walk.fails(PathProblem::Missing)),
            }
            walk.taken += 1;
        }
        Ok(walk)
    }

    pub(super) fn find(&self, path: &str) -> Result<NodeIndex, EditError> {
        let walk = self.walk(path, None)?;
        self.next(&walk)?.ok_or_else(|| walk.fails(PathProblem::Missing))
    }
}
