//! The room at every epoch. It applies each save of the log to the cells, as a reader does, and knows nothing of segments or checkpoints.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use syncline_replica::CellValue;
use syncline_replica::store::{Found, HubCommit, HubRoom};
use syncline_wire::native::{Cell, Change, Condition, Content, Inquiry, Op, Save};
use syncline_wire::{Epoch, Protobuf};

use super::tokens::{changed_tokens, is_token, tokens_in};
use super::{OWNER, PartsSimulation};
use crate::simulation::parts::checks::keys;
use crate::simulation::referee::{Broken, Promise, delta_of};
use crate::simulation::retention::micros;

pub(super) type State = BTreeMap<String, CellValue>;

/// A save, and the room after it.
#[derive(Default)]
pub(super) struct Moment {
    pub(super) state: State,
    pub(super) author: String,
    pub(super) time: u64,
    pub(super) message: Option<String>,
    /// The keys that it changes, each with the tokens in that change.
    pub(super) changes: BTreeMap<String, BTreeSet<char>>,
}

#[derive(Clone)]
pub(super) struct Erasure {
    pub(super) prefix: String,
    pub(super) epoch: Epoch,
    /// The room's epoch when it was answered. Its cells are known again by then.
    pub(super) answered: Option<Epoch>,
}

#[derive(Clone, Default)]
pub(super) struct Model {
    cells: BTreeMap<String, Content>,
    /// By epoch.
    pub(super) moments: Vec<Rc<Moment>>,
    /// The hub keeps the states from this epoch on until they expire, if that is known.
    pub(super) kept_from: Option<Epoch>,
    pub(super) versions: BTreeMap<String, Epoch>,
    pub(super) erasures: Vec<Erasure>,
    pub(super) deleted: Epoch,
    /// The tokens that have been erased, each with when that was answered.
    pub(super) gone: BTreeMap<char, Option<Duration>>,
    /// The numbers of the saves in the log, and the messages of the reverts.
    pub(super) logged: BTreeSet<usize>,
    reverts: BTreeSet<String>,
    /// Whether saves have been accepted and erased by one commit, so that no log has had them.
    pub(super) has_gaps: bool,
}

fn shown(key: &str, content: &Content) -> CellValue {
    let (name, content, mut room) =
        (key.parse().expect("a key"), content.clone(), HubRoom::default());
    let cell = Cell { key: name, generation: Epoch::new(1), revision: Epoch::new(1), content };
    room.add_row(Found::KIND, 0, cell.to_protobuf().into()).expect("it is a cell");
    room.get(key).expect("the log's deltas apply")
}

impl Model {
    pub(super) fn new(is_kept: bool) -> Self {
        Self {
            moments: vec![Rc::default()],
            kept_from: is_kept.then_some(Epoch::ZERO),
            ..Self::default()
        }
    }

    pub(super) fn head(&self) -> Epoch {
        Epoch::new(self.moments.len() as u64 - 1)
    }

    pub(super) fn at(&self, epoch: Epoch) -> &Moment {
        &self.moments[epoch.get() as usize]
    }

    pub(super) fn since(&self, epoch: Epoch) -> &[Rc<Moment>] {
        &self.moments[epoch.get() as usize + 1..]
    }

    fn apply(&mut self, save: &Save, (author, time, message): (usize, u64, Option<String>)) {
        let (mut state, mut changes) = (self.at(self.head()).state.clone(), BTreeMap::new());
        for change @ Change { key, recreate, op, .. } in &save.changes {
            let (key, old) =
                (key.to_string(), self.cells.remove(key.as_str()).filter(|_| !recreate));
            let content = match (op, old) {
                (Op::Delete, _) => None,
                (Op::Put(value), _) => Some(Content::Value(value.clone())),
                (Op::Edit { delta, .. }, Some(Content::Crdt { kind, state, deltas })) => {
                    Some(Content::Crdt {
                        kind,
                        state,
                        deltas: [deltas, vec![delta.clone()]].concat(),
                    })
                }
                (Op::Edit { kind, delta }, _) => Some(Content::Crdt {
                    kind: *kind,
                    state: Bytes::new(),
                    deltas: vec![delta.clone()],
                }),
            };
            state.remove(&key);
            state.extend(content.as_ref().map(|content| (key.clone(), shown(&key, content))));
            self.cells.extend(content.map(|content| (key.clone(), content)));
            changes.insert(key, changed_tokens(change));
        }
        let author = format!("device{author}");
        self.moments.push(Rc::new(Moment { state, author, time, message, changes }));
    }

    /// Goes on from the rows of the cells, at an epoch to which no log leads.
    fn skip_to(&mut self, epoch: Epoch, rows: Vec<(u8, Bytes)>, time: u64) {
        self.cells.clear();
        for (_, body) in rows.into_iter().filter(|(kind, _)| *kind == Found::KIND) {
            let Cell { key, content, .. } = Cell::from_own_protobuf(body).expect("it was stored");
            match (self.cells.get_mut(key.as_str()), content) {
                (Some(Content::Crdt { deltas, .. }), Content::Crdt { deltas: more, .. }) => {
                    deltas.extend(more)
                }
                (_, content) => _ = self.cells.insert(key.to_string(), content),
            }
        }
        self.has_gaps |= self.head().get() + 1 < epoch.get();
        let state = self.cells.iter().map(|(key, content)| (key.clone(), shown(key, content)));
        let moment = Moment { state: state.collect(), time, ..Moment::default() };
        self.moments.resize(epoch.get() as usize + 1, Rc::new(moment));
    }

    /// All that the cells under a prefix have held goes, but for what they hold now.
    fn doom(&mut self, prefix: &str, saves: usize) {
        for moment in &self.moments {
            let changes = moment.changes.iter().filter(|(key, _)| key.starts_with(prefix));
            for (_, tokens) in changes {
                let spoken = tokens_in(moment.message.as_deref().unwrap_or_default().as_bytes());
                tokens
                    .iter()
                    .copied()
                    .chain(spoken)
                    .filter(|it| is_token(*it, saves))
                    .for_each(|it| _ = self.gone.entry(it).or_default());
            }
        }
        for value in self.moments[self.moments.len() - 1].state.values() {
            let json = serde_json::to_vec(value).expect("it is JSON");
            tokens_in(&json).for_each(|token| _ = self.gone.remove(&token));
        }
    }
}

impl PartsSimulation {
    /// A commit has reached the disk.
    pub(in crate::simulation::parts) fn follow(
        &mut self,
        commit: &HubCommit,
    ) -> Result<(), Broken> {
        if commit.room != self.room {
            self.past.transfer.iter_mut().for_each(|transfer| transfer.follow(commit));
            return Ok(());
        }
        let before = self.past.model.head();
        for delta in commit.log.iter().filter_map(delta_of) {
            delta.saves.iter().try_for_each(|save| self.follow_save(save, delta.accepted_at))?;
        }
        let (epoch, now, is_deleted) =
            (commit.cursor.epoch, micros(self.wall()), commit.summary().is_deleted);
        if self.past.model.head() < epoch {
            self.past.model.skip_to(epoch, self.store.bodies(&self.room), now);
        }
        if before < epoch && commit.horizon == commit.cursor {
            let saves = self.past.saves.len();
            let (erasing, model) = (self.past.erasing().cloned(), &mut self.past.model);
            match erasing {
                Some(Inquiry::Delete { .. }) if is_deleted => {
                    model.doom("", saves);
                    (model.deleted, model.versions, model.erasures) =
                        (epoch, BTreeMap::new(), Vec::new());
                }
                Some(Inquiry::Erase { prefix, .. }) => {
                    model.doom(&prefix, saves);
                    model.erasures.push(Erasure { prefix, epoch, answered: None });
                }
                _ => return Err(Promise::NothingLost.broken("the log is cleared unasked")),
            }
        }
        let (stored, state) = (
            self.store.load_hub(&self.room).expect("it was stored"),
            &self.past.model.at(epoch).state,
        );
        let differs = keys().find(|key| stored.get(key).as_ref() != state.get(key));
        let remains = is_deleted && !state.is_empty();
        Promise::StaysErased.require(!remains, format_args!("a deleted room has {state:?}"))?;
        Promise::MatchesModel
            .require(differs.is_none(), format_args!("the log does not lead to {differs:?}"))
    }

    fn follow_save(&mut self, save: &Save, time: u64) -> Result<(), Broken> {
        let mut message = save.conditions.iter().find_map(|it| Condition::message_in(it.key()));
        let tokens = BTreeSet::from_iter(save.changes.iter().flat_map(changed_tokens));
        let revert = message.as_ref().and_then(|it| self.past.reverts.get_key_value(it));
        let model = &mut self.past.model;
        let author = if let Some((message, (author, wanted))) = revert {
            let is_first = model.reverts.insert(message.clone());
            Promise::ExactlyOnce.require(is_first, format_args!("{message} is made twice"))?;
            let is_within = save.changes.iter().all(|change| wanted.covers(change.key.as_str()));
            Promise::TruePast.require(is_within, format_args!("{message} changes other cells"))?;
            let back = tokens.iter().find(|token| model.gone.contains_key(token));
            Promise::StaysErased
                .require(back.is_none(), format_args!("{message} brings {back:?} back"))?;
            *author
        } else if let Some(number) = self.past.saves.iter().position(|it| it.is_among(&tokens)) {
            let made = &mut self.past.saves[number];
            Promise::ExactlyOnce.require(
                model.logged.insert(number),
                format_args!("save {number} is logged twice"),
            )?;
            let is_late = made.is_before(model.deleted) && self.tally.restores == 0;
            Promise::StaysErased
                .require(!is_late, format_args!("save {number} is of a deleted room"))?;
            made.keys = save.changes.iter().map(|change| change.key.to_string()).collect();
            message = made.message();
            // Its author may name what it saw before that was erased, as to remove it.
            model.gone.retain(|token, _| !tokens.contains(token));
            made.device
        } else {
            OWNER
        };
        model.apply(save, (author, time, message));
        Ok(())
    }
}
