//! The saves that an app may undo, and redo.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use syncline_crdt::rebase::{Alias, Aliases};
use syncline_crdt::{ItemId, TextCursor};
use syncline_wire::native::Json;
use syncline_wire::{Epoch, Key, MutatorName};

use crate::cell::{CellStep, Coverage, Generation, Step};
use crate::limits::micros;
use crate::{Edit, EditError, Ticket};

/// Typing without a pause is undone in parts of this many saves.
const MOST_SAVES_IN_GROUP: usize = 256;

/// Which saves an undo manager covers, and how it groups them. At first it covers nothing.
#[derive(Clone, Debug)]
pub struct UndoOptions {
    keys: Vec<String>,
    prefixes: Vec<String>,
    mutators: Vec<String>,
    limit: usize,
    pause: Duration,
}

impl Default for UndoOptions {
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            prefixes: Vec::new(),
            mutators: Vec::new(),
            limit: 100,
            pause: Duration::from_millis(500),
        }
    }
}

impl UndoOptions {
    /// Also covers this cell.
    #[must_use]
    pub fn key(mut self, key: &str) -> Self {
        self.keys.push(key.to_owned());
        self
    }

    /// Also covers every cell whose key starts with this. `""` is the whole room.
    #[must_use]
    pub fn prefix(mut self, prefix: &str) -> Self {
        self.prefixes.push(prefix.to_owned());
        self
    }

    /// Also covers the calls of this mutator that [say which call undoes them](crate::Terms::undo).
    #[must_use]
    pub fn mutator(mut self, name: &str) -> Self {
        self.mutators.push(name.to_owned());
        self
    }

    /// How many undos it keeps; 100 unless set.
    #[must_use]
    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    /// Typing in one text is undone together until there is a pause this long; half a second unless set.
    #[must_use]
    pub fn pause(self, pause: Duration) -> Self {
        Self { pause, ..self }
    }

    pub(crate) fn check(&self) -> Result<(), EditError> {
        self.keys.iter().try_for_each(|key| key.parse::<Key>().map(drop))?;
        self.mutators.iter().try_for_each(|name| name.parse::<MutatorName>().map(drop))?;
        let is_idle = self.limit == 0
            || [&self.keys, &self.prefixes, &self.mutators].iter().all(|it| it.is_empty());
        if is_idle { Err(EditError::IdleUndoManager) } else { Ok(()) }
    }

    fn covers(&self, key: &Key) -> bool {
        let key = key.as_str();
        self.keys.iter().any(|own| own == key)
            || self.prefixes.iter().any(|prefix| key.starts_with(prefix))
    }
}

/// Names an undo manager. None is used twice, so a handle that outlives its room finds nothing in the next opening.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct UndoId(u64);

/// Which of a manager's two stacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Undo,
    Redo,
}

/// A selection by identity: the cell, the node of a document, the anchor and the head.
#[derive(Clone, Debug)]
pub(crate) struct Selected(pub(crate) Key, pub(crate) Option<ItemId>, pub(crate) [TextCursor; 2]);

/// A call, and the one that takes it back.
#[derive(Clone, Debug)]
pub(crate) struct Opposites {
    pub(crate) made: (MutatorName, Json),
    pub(crate) undo: (MutatorName, Json),
}

/// The saves that are undone together, and what was selected before them.
#[derive(Debug)]
pub(crate) struct Group {
    pub(crate) saves: Vec<(Ticket, Vec<Step>)>,
    /// Set if it is one call, which has no steps.
    pub(crate) calls: Option<Opposites>,
    pub(crate) selected: Option<Selected>,
    pub(crate) label: Option<String>,
}

/// What one undo has brought back under new ids, by cell.
pub(crate) type Copies = Vec<(Key, Vec<Alias>)>;

/// An undo or a redo that awaits its outcome: what it has taken from a stack, and the copies that it has made.
#[derive(Debug)]
pub(crate) struct Reversal {
    pub(crate) way: Way,
    pub(crate) group: Group,
    pub(crate) copies: Copies,
}

#[derive(Debug)]
pub(crate) struct Stacks {
    id: UndoId,
    options: UndoOptions,
    groups: [VecDeque<Group>; 2],
    /// The text that the latest group has been typed in, and when last.
    pub(crate) typing: Option<((Key, String), u64)>,
    pub(crate) selected: Option<Selected>,
    pub(crate) copies: HashMap<Key, Aliases>,
    pub(crate) reversals: BTreeMap<Ticket, Reversal>,
}

/// A room's undo managers.
#[derive(Default)]
pub(crate) struct Undo {
    managers: Vec<Stacks>,
    /// The keys that any of them covers.
    pub(crate) coverage: Option<Coverage>,
}

impl std::fmt::Debug for Undo {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.managers.fmt(formatter)
    }
}

impl Undo {
    /// Notes that a save has been made again under other ids.
    pub(crate) fn rename(&mut self, renames: &Copies) {
        for stacks in &mut self.managers {
            for (key, aliases) in renames.iter().filter(|(key, _)| stacks.options.covers(key)) {
                let copies = stacks.copies.entry(key.clone()).or_insert_with(Aliases::for_copies);
                copies.extend(aliases.iter().copied());
            }
        }
    }

    pub(crate) fn add(&mut self, options: UndoOptions) -> UndoId {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let (id, (groups, typing, selected, copies, reversals)) =
            (UndoId(NEXT.fetch_add(1, Ordering::Relaxed)), Default::default());
        self.managers.push(Stacks { id, options, groups, typing, selected, copies, reversals });
        self.cover();
        id
    }

    pub(crate) fn remove(&mut self, id: UndoId) {
        self.managers.retain(|stacks| stacks.id != id);
        self.cover();
    }

    pub(crate) fn add_key(&mut self, id: UndoId, key: &Key) {
        if let Some(stacks) = self.get(id).filter(|stacks| !stacks.options.covers(key)) {
            stacks.options.keys.push(key.to_string());
            self.cover();
        }
    }

    /// Nothing of a room that has been deleted is to come back by an undo.
    pub(crate) fn clear(&mut self) {
        self.managers.iter_mut().for_each(Stacks::clear);
    }

    fn cover(&mut self) {
        let all = Vec::from_iter(self.managers.iter().map(|stacks| stacks.options.clone()));
        self.coverage = (!all.is_empty())
            .then(|| Arc::new(move |key: &Key| all.iter().any(|it| it.covers(key))) as Coverage);
    }

    pub(crate) fn get(&mut self, id: UndoId) -> Option<&mut Stacks> {
        self.managers.iter_mut().find(|stacks| stacks.id == id)
    }

    /// Takes the steps of a save that the app has made. `typed` is the text of a save that only types.
    pub(crate) fn record(
        &mut self,
        (ticket, label): (Ticket, Option<&str>),
        steps: &[Step],
        typed: Option<&(Key, String)>,
        wall_micros: u64,
    ) {
        for stacks in &mut self.managers {
            let is_covered = |step: &&Step| {
                stacks.options.covers(&step.key)
                    || matches!(&step.what, CellStep::MovedFrom(key, _) if stacks.options.covers(key))
            };
            let save = (ticket, Vec::from_iter(steps.iter().filter(is_covered).cloned()));
            if save.1.is_empty() {
                continue;
            }
            let before = std::mem::replace(
                &mut stacks.typing,
                typed.map(|text| (text.clone(), wall_micros)),
            );
            let goes_on = before.is_some_and(|(text, at)| {
                Some(&text) == typed && wall_micros.abs_diff(at) < micros(stacks.options.pause)
            });
            stacks.stack(Way::Redo).clear();
            match stacks
                .stack(Way::Undo)
                .back_mut()
                .filter(|group| goes_on && group.saves.len() < MOST_SAVES_IN_GROUP)
            {
                Some(group) if group.label.as_deref() == label => group.saves.push(save),
                _ => _ = stacks.push(Way::Undo, save, label),
            }
        }
    }

    /// The same for a call.
    pub(crate) fn record_call(
        &mut self,
        (ticket, label): (Ticket, Option<&str>),
        calls: &Opposites,
    ) {
        for stacks in &mut self.managers {
            if stacks.options.mutators.iter().any(|name| name == calls.made.0.as_str()) {
                stacks.typing = None;
                stacks.stack(Way::Redo).clear();
                stacks.push(Way::Undo, (ticket, Vec::new()), label).calls = Some(calls.clone());
            }
        }
    }

    /// Notes that a save is in the log at `epoch`.
    pub(crate) fn confirm(
        &mut self,
        ticket: Ticket,
        epoch: Epoch,
        generation_of: impl Fn(&str) -> Option<Epoch>,
    ) {
        for stacks in &mut self.managers {
            stacks.reversals.remove(&ticket);
            for Group { saves, .. } in stacks.groups_mut() {
                let Ok(at) = saves.binary_search_by_key(&ticket, |save| save.0) else { continue };
                for step in &mut saves[at].1 {
                    let now = generation_of(step.key.as_str());
                    if let Some(generation @ Generation::Awaited) = step.generation_mut() {
                        *generation = Generation::Known(now.map_or(epoch, |now| now.min(epoch)));
                    }
                }
            }
        }
    }

    /// Forgets a save that has done nothing after all. An undo that has only come back with another can be made again.
    pub(crate) fn withdraw(&mut self, ticket: Ticket, is_dependent: bool) {
        self.managers.iter_mut().for_each(|stacks| stacks.withdraw_reversal(ticket, is_dependent));
        for stack in self.managers.iter_mut().flat_map(|stacks| &mut stacks.groups) {
            let place = |(at, group): (usize, &Group)| {
                Some((at, group.saves.binary_search_by_key(&ticket, |save| save.0).ok()?))
            };
            let Some((at, index)) = stack.iter().enumerate().find_map(place) else { continue };
            let (_, withdrawn) = stack[at].saves.remove(index);
            let later = stack
                .range_mut(at..)
                .flat_map(|group| &mut group.saves)
                .filter(|save| save.0 > ticket);
            for step in later.flat_map(|(_, steps)| steps) {
                let key = step.key.clone();
                withdrawn
                    .iter()
                    .rev()
                    .filter(|gone| gone.key == key)
                    .for_each(|gone| step.inherit(gone));
            }
            stack.retain(|group| !group.saves.is_empty());
        }
    }
}

impl Stacks {
    pub(crate) fn stack(&mut self, way: Way) -> &mut VecDeque<Group> {
        &mut self.groups[way as usize]
    }

    /// Begins a group.
    pub(crate) fn push(
        &mut self,
        way: Way,
        save: (Ticket, Vec<Step>),
        label: Option<&str>,
    ) -> &mut Group {
        let label = label.map(str::to_owned);
        let (selected, limit) = (self.selected.clone(), self.options.limit);
        let stack = self.stack(way);
        stack.drain(..(stack.len() + 1).saturating_sub(limit));
        stack.push_back_mut(Group { saves: vec![save], calls: None, selected, label })
    }

    /// Whether the cells may not yet show what an undo or a redo does.
    pub(crate) fn awaits_a_call(&self) -> bool {
        self.reversals.values().any(|reversal| reversal.group.calls.is_some())
    }

    pub(crate) fn clear(&mut self) {
        (self.groups, self.typing, self.copies, self.reversals) = Default::default();
    }

    /// A cell that undoing has brought back has a new generation, and stands for the one that earlier steps edited.
    pub(crate) fn forget_generation(&mut self, key: &Key) {
        let saves = self.groups_mut().flat_map(|group| &mut group.saves);
        let steps = saves.flat_map(|(_, steps)| steps).filter(|step| step.key == *key);
        steps.filter_map(Step::generation_mut).for_each(|it| *it = Generation::Any);
    }

    fn groups_mut(&mut self) -> impl Iterator<Item = &mut Group> {
        self.groups.iter_mut().flatten()
    }

    fn withdraw_reversal(&mut self, ticket: Ticket, is_dependent: bool) {
        for reversal in self.reversals.values_mut() {
            reversal.group.saves.retain(|save| save.0 != ticket);
        }
        let Some(Reversal { way, group, copies }) = self.reversals.remove(&ticket) else { return };
        for (key, copies) in copies {
            self.copies.entry(key).and_modify(|all| all.forget(&copies));
        }
        if let Some(&(first, _)) = group.saves.first().filter(|_| is_dependent) {
            let stack = self.stack(way);
            stack.insert(stack.partition_point(|other| other.saves[0].0 < first), group);
        }
    }
}

/// The text that some edits type in, if they do nothing else.
pub(crate) fn typed_in(edits: &[Edit]) -> Option<(Key, String)> {
    let (key, path) = edits.first()?.typed_in()?;
    edits
        .iter()
        .all(|edit| edit.typed_in() == Some((key, path)))
        .then(|| (key.clone(), path.to_owned()))
}
