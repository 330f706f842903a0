//! What apps do, in terms that the model can follow without any CRDT.
//!
//! Each piece of work has a number. It leaves a receipt under that number, and whatever it adds to
//! a CRDT other than a counter is a character that nothing else adds.

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use syncline_replica::engine::CallError;
use syncline_replica::{
    CellKind, CellValue, Denial, EditError, Expect, LeafKind, Rules, Seed, Terms, Transaction,
    Transitions, TreeEdit,
};
use syncline_wire::Epoch;
use syncline_wire::native::{CrdtKind, Json, ReasonCode};

use super::Simulation;
use super::blobs::blob_of;
use super::model::{Lists, kind_of, tokens};
use super::referee::{Broken, Promise};

pub(super) type WorkId = usize;

#[derive(Clone, Debug)]
pub(super) struct Work {
    pub(super) manner: Manner,
    pub(super) steps: Vec<(String, Step)>,
    pub(super) expires_at: Option<Duration>,
    /// The room and the principal, within which an idempotency key holds.
    pub(super) scope: (usize, String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    /// Nothing stands in its way: it adds to `tally` and to `journal`.
    Calm,
    /// The same, but it is one keystroke of many in `journal`.
    Typed,
    /// It edits cells that are fought over: deleted, made again as other kinds, and guarded.
    Contested,
    /// It has an idempotency key, and is done again on other devices.
    Keyed,
    /// It calls a mutator.
    Call,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// The cell's revision, or that it is absent.
    Expect(Option<Epoch>),
    Put(i64),
    /// Puts a value that names this work's blob.
    Name(WorkId, Naming),
    Delete,
    Add(i64),
    Insert(CrdtKind, char),
    Remove(CrdtKind, char),
    /// Reorders a sequence or a tree, moves an item of a document to its other list, or formats a rich text.
    Move(CrdtKind),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Naming {
    Cell,
    Attachment,
    /// Inside JSON, and nobody has the blob.
    MereText,
}

impl Step {
    /// The kind of cell that it edits, or creates.
    pub(super) fn kind(self) -> Option<CellKind> {
        match self {
            Self::Expect(_) | Self::Delete => None,
            Self::Put(_) | Self::Name(..) => Some(CellKind::Value),
            Self::Add(_) => Some(CellKind::Crdt(CrdtKind::Counter)),
            Self::Insert(kind, _) | Self::Remove(kind, _) | Self::Move(kind) => {
                Some(CellKind::Crdt(kind))
            }
        }
    }
}

pub(super) const MESH_KEYS: [&str; 3] = ["x", "y", "z"];

pub(super) const KINDS: [CrdtKind; 8] = [
    CrdtKind::Text,
    CrdtKind::Counter,
    CrdtKind::Set,
    CrdtKind::Sequence,
    CrdtKind::Register,
    CrdtKind::Tree,
    CrdtKind::RichText,
    CrdtKind::Document,
];

/// The character that only this work adds. Half of them take two units of UTF-16.
pub(super) fn token(work: WorkId) -> char {
    char::from_u32([0x4e00, 0x1f300][work % 2] + work as u32).expect("there is little work")
}

/// The validator rejects these values.
pub(super) fn is_forbidden(value: i64) -> bool {
    value % 7 == 6
}

/// Whether `state` may go from one value to another.
pub(super) fn is_transition(from: Option<i64>, to: Option<i64>) -> bool {
    matches!((from, to), (None, Some(0)) | (Some(0), Some(1)) | (Some(1), None))
}

/// Whether the mutator writes for this work. Otherwise it skips, rejects or panics.
pub(super) fn is_written(work: WorkId) -> bool {
    work % 8 > 2
}

pub(super) fn rules() -> Rules {
    let states = Transitions::of("state").allow((), 0).allow(0, 1).allow(1, ());
    let rules = Rules::new().transitions(states).validate(|save| {
        let second =
            save.now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        let put = |key| {
            save.keys()
                .any(|changed| changed.as_str() == key)
                .then(|| save.after(key)?.to().ok())?
        };
        match (put("guarded"), put("slow")) {
            (Some(value), _) if is_forbidden(value) => Err(Denial::reject("not that one")),
            (_, Some(_)) if second % 4 < 2 => {
                Err(Denial::defer(save.now() + Duration::from_secs(1), "later"))
            }
            _ => Ok(()),
        }
    });
    rules.mutator("create", |room, work: WorkId| {
        room.add("created", 1)?;
        let number: i64 = room.get_as("created")?.unwrap_or_default();
        room.put(&format!("call/{work}"), &number)?;
        room.text("journal")?.insert(0, &token(work).to_string())?;
        match work % 8 {
            0 => room.skip(),
            1 => return Err(Denial::reject("not this time")),
            // Unlike `panic!`, this prints nothing.
            2 => std::panic::resume_unwind(Box::new(())),
            _ => {}
        }
        Ok(number)
    })
}

/// Chooses steps for a key that suit what the transaction shows.
pub(super) fn contest(
    key: &str,
    work: WorkId,
    tx: &Transaction<'_>,
    random: &mut Rng,
) -> Vec<Step> {
    let shown = tx.get(key);
    let create = |kind| match kind {
        CellKind::Crdt(CrdtKind::Counter) => Step::Add(work as i64 - 20),
        CellKind::Crdt(kind) => Step::Insert(kind, token(work)),
        _ => Step::Put(work as i64),
    };
    let any_kind =
        random.choice(KINDS).filter(|_| random.u8(..7) > 0).map_or(CellKind::Value, CellKind::Crdt);
    let held = shown.as_ref().and_then(tokens).unwrap_or_default();
    let mut steps = match (key, shown.as_ref().map(kind_of), random.u8(..12)) {
        (_, Some(_), 0) => vec![Step::Delete],
        ("state", ..) => vec![Step::Put(random.i64(0..2))],
        ("guarded" | "slow", ..) => vec![Step::Put(work as i64)],
        (_, None, _) => vec![create(any_kind)],
        (_, Some(_), 1) => vec![Step::Delete, create(any_kind)],
        (_, Some(CellKind::Crdt(kind)), 2..=4)
            if kind != CrdtKind::Register && !held.is_empty() =>
        {
            vec![Step::Remove(kind, held[work % held.len()])]
        }
        (
            _,
            Some(CellKind::Crdt(
                kind @ (CrdtKind::Sequence
                | CrdtKind::Tree
                | CrdtKind::RichText
                | CrdtKind::Document),
            )),
            5..=7,
        ) if !held.is_empty() => {
            vec![Step::Move(kind)]
        }
        (_, Some(kind), _) => vec![create(kind)],
    };
    if random.u8(..5) == 0 {
        steps.push(Step::Expect(tx.revision(key)));
    }
    steps
}

pub(super) fn make(
    tx: &mut Transaction<'_>,
    key: &str,
    step: Step,
    random: &mut Rng,
) -> Result<(), EditError> {
    let held = tx.get(key).as_ref().and_then(tokens).unwrap_or_default();
    let index =
        |token| held.iter().position(|other| *other == token).expect("it was chosen among these");
    // The journal grows at its start, so that its drafts can always be retried.
    let gap = if key == "journal" { 0 } else { random.usize(..=held.len()) };
    let firsts =
        tx.get(key).and_then(|value| value.to::<Lists>().ok()).map_or(0, |lists| lists.a.len());
    let item = |index: usize| {
        index.checked_sub(firsts).map_or(format!("/a/{index}"), |rest| format!("/b/{rest}"))
    };
    match step {
        Step::Expect(revision) => tx.expect(key, revision.map_or(Expect::Absent, Expect::Revision)),
        Step::Put(value) => tx.put(key, &value),
        Step::Name(work, Naming::Cell) => tx.put_blob(key, blob_of(work)),
        Step::Name(work, _) => tx.put(key, &serde_json::json!({ "blob": blob_of(work) })),
        Step::Delete => tx.delete(key),
        Step::Add(amount) => tx.add(key, amount),
        Step::Insert(CrdtKind::Text, token) => tx.text(key)?.insert(gap, &token.to_string()),
        Step::Insert(CrdtKind::Set, token) => tx.set_add(key, &token),
        Step::Insert(CrdtKind::Sequence, token) => tx.sequence(key)?.insert(gap, &token),
        Step::Insert(CrdtKind::Register, token) => tx.assign(key, &token),
        Step::Insert(CrdtKind::RichText, token) => {
            tx.rich_text(key)?.insert(gap, &token.to_string())
        }
        Step::Insert(CrdtKind::Document, token) => tx.document(key)?.insert(&item(gap), &token),
        Step::Insert(_, token) => {
            tx.edit_tree(key, &[gap], TreeEdit::Insert(Seed::Leaf(LeafKind::Raw, token.into())))
        }
        Step::Remove(CrdtKind::Text, token) => tx.text(key)?.delete(index(token), 1),
        Step::Remove(CrdtKind::Set, token) => tx.set_remove(key, &token),
        Step::Remove(CrdtKind::Sequence, token) => tx.sequence(key)?.remove(index(token)),
        Step::Remove(CrdtKind::RichText, token) => tx.rich_text(key)?.delete(index(token), 1),
        Step::Remove(CrdtKind::Document, token) => tx.document(key)?.remove(&item(index(token))),
        Step::Move(CrdtKind::RichText) => {
            let (name, value) =
                (["bold", "link", "comment"][random.usize(..3)], random.u8(..3).checked_sub(1));
            tx.rich_text(key)?.mark(random.usize(..=gap)..gap, name, &value)
        }
        Step::Move(CrdtKind::Document) => {
            let index = gap % held.len();
            tx.document(key)?.move_to(&item(index), if index < firsts { "/b/0" } else { "/a/0" })
        }
        Step::Remove(_, token) => tx.edit_tree(key, &[index(token)], TreeEdit::Remove),
        Step::Move(CrdtKind::Sequence) => tx.sequence(key)?.move_to(gap % held.len(), 0),
        Step::Move(_) => tx.edit_tree(key, &[gap % held.len()], TreeEdit::Move(0)),
    }
}

/// One piece of work in a mesh room, where deleting a cell clears it.
pub(super) fn in_mesh(
    tx: &mut Transaction<'_>,
    work: WorkId,
    random: &mut Rng,
) -> Result<(), EditError> {
    let key = MESH_KEYS[random.usize(..MESH_KEYS.len())];
    let steps = contest(key, work, tx, random);
    let step = steps.into_iter().next().filter(|step| !matches!(step, Step::Put(_)));
    // A cleared register holds no character.
    let is_register = matches!(tx.get(key), Some(CellValue::Register(_)));
    step.filter(|step| !(is_register && *step == Step::Delete))
        .map_or(Ok(()), |step| make(tx, key, step, random))?;
    make(tx, "tally", Step::Add(1), random)?;
    make(tx, "journal", Step::Insert(CrdtKind::Text, token(work)), random)
}

impl Simulation {
    pub(super) fn act(&mut self) -> Result<(), Broken> {
        let (device, room) =
            (self.random.usize(..self.devices.len()), self.random.usize(..self.plan.rooms.len()));
        let device = if self.devices[device].is_onlooker { 0 } else { device };
        match self.random.u8(..22) {
            0 if self.random.u8(..6) == 0 => {
                (0..20).try_for_each(|_| self.save(device, room, Manner::Typed))
            }
            0..6 => self.save(device, room, Manner::Calm),
            6..14 => self.save(device, room, Manner::Contested),
            14..16 => self.save(device, room, Manner::Keyed),
            16..18 => self.save(device, room, Manner::Call),
            18..20 => self.show_presence(device, room),
            _ => self.attend_to_a_draft(device, room),
        }?;
        self.read_updates(device, room, true)?;
        self.run_device(device)
    }

    fn new_work(&mut self, device: usize, room: usize, manner: Manner) -> WorkId {
        let (works, scope) =
            (&mut self.referee.works, (room, self.devices[device].principal.as_str().to_owned()));
        let earlier =
            works.iter().rposition(|work| work.manner == Manner::Keyed && work.scope == scope);
        if let Some(earlier) = earlier.filter(|_| manner == Manner::Keyed && self.random.bool()) {
            return earlier;
        }
        let id = works.len();
        let mut steps = match manner {
            Manner::Calm => vec![
                (format!("calm/{id}"), Step::Put(0)),
                ("tally".into(), Step::Add(1)),
                ("journal".into(), Step::Insert(CrdtKind::Text, token(id))),
            ],
            Manner::Typed => vec![("journal".into(), Step::Insert(CrdtKind::Text, token(id)))],
            Manner::Contested => vec![(format!("contested/{id}"), Step::Put(0))],
            Manner::Keyed => {
                vec![(format!("keyed/{id}"), Step::Put(0)), ("keyed".into(), Step::Add(1))]
            }
            Manner::Call => vec![(format!("guess/{id}"), Step::Put(0))],
        };
        if manner == Manner::Contested
            && let Some(&naming) =
                [Naming::Cell, Naming::Attachment, Naming::MereText].get(self.random.usize(..9))
        {
            steps.push((format!("file/{id}"), Step::Name(id, naming)));
        }
        works.push(Work { manner, steps, expires_at: None, scope });
        id
    }

    fn save(&mut self, device: usize, room: usize, manner: Manner) -> Result<(), Broken> {
        let (id, mut terms) = (self.new_work(device, room, manner), Terms::default());
        match manner {
            Manner::Keyed => terms.idempotency_key = id.to_string().parse().ok(),
            Manner::Call => terms.call = "create".parse().ok().zip(Json::new(&id).ok()),
            Manner::Contested if self.random.u8(..6) == 0 => {
                terms.expires_in = Some(self.up_to(3000))
            }
            _ => {}
        }
        self.referee.works[id].expires_at = terms.expires_in.map(|time| self.agenda.now() + time);
        let wall = self.wall_of(device);
        let (steps, random, name) =
            (&mut self.referee.works[id].steps, &mut self.random, &self.plan.rooms[room]);
        let made = self.devices[device].app.rooms[&room].0.edit(terms, wall, |tx| {
            let mut keys = ["x", "x", "y", "y", "z", "state", "guarded", "slow"];
            random.shuffle(&mut keys);
            let count = if manner == Manner::Contested {
                1 + usize::from(keys[0] != keys[1] && random.bool())
            } else {
                0
            };
            for key in &keys[..count] {
                steps.extend(
                    contest(key, id, tx, random).into_iter().map(|step| (key.to_string(), step)),
                );
            }
            // Calm work then has to be rebased over it. It would come back with a journal that this had created.
            if tx.revision("journal").is_some() && random.bool() {
                let entry = ("journal".into(), Step::Insert(CrdtKind::Text, token(id)));
                match manner {
                    Manner::Contested => steps.extend([
                        (format!("calm/{id}"), Step::Put(0)),
                        ("tally".into(), Step::Add(1)),
                        entry,
                    ]),
                    Manner::Call => steps.extend([("created".into(), Step::Add(1)), entry]),
                    _ => {}
                }
            }
            steps.iter().try_for_each(|(key, step)| make(tx, key, *step, random))
        });
        let made = made.map(|save| save.ticket());
        self.agenda
            .note(format_args!("device{device} does work {id} in {name}: {steps:?}: {made:?}"));
        let is_rebasing = self.shown(device, room).is_catching_up_on_itself();
        self.referee.has_interrupted_a_rebase |= is_rebasing;
        match made {
            Ok(ticket) => _ = self.devices[device].made.insert((room, ticket), id),
            Err(CallError::Edit(EditError::QueueFull { .. })) => {
                self.referee.tally.full_queues += 1
            }
            Err(error) => {
                return Err(Promise::MatchesModel.broken(format!("a sound edit failed: {error}")));
            }
        }
        Ok(())
    }

    /// Retries work whose edits mean the same wherever they land, and discards the rest. After a
    /// copy, two devices may have the same draft, and retrying both would rightly do it twice.
    fn attend_to_a_draft(&mut self, index: usize, room: usize) -> Result<(), Broken> {
        let (wall, device, name) =
            (self.wall_of(index), &mut self.devices[index], &self.plan.rooms[room]);
        let handle = &device.app.rooms[&room].0;
        let drafts = handle.read(|room| {
            Vec::from_iter(room.drafts().map(|draft| (draft.id(), draft.reason().code)))
        });
        let Some((ticket, code)) = self.random.choice(drafts) else { return Ok(()) };
        // A rewind can return a save that is not stored yet.
        let made = device
            .made
            .get(&(room, ticket))
            .or(device.ledgers[room].never_queued.get(&ticket))
            .copied();
        let work = made.unwrap_or_else(|| device.ledgers[room].entries[&ticket].work);
        let is_retried = self.referee.tally.copies == 0
            && match self.referee.works[work].manner {
                Manner::Calm | Manner::Typed | Manner::Call => true,
                Manner::Keyed => code == ReasonCode::Lost,
                Manner::Contested => false,
            };
        self.agenda.note(format_args!(
            "device{index} takes up draft {ticket} of {name}; retried: {is_retried}"
        ));
        self.referee.has_interrupted_a_rebase |=
            handle.read(|room| room.is_catching_up_on_itself());
        if !is_retried {
            handle.discard_draft(ticket).expect("it is there");
        } else if let Ok(retry) = handle.retry_draft(ticket, wall) {
            device.made.insert((room, retry.ticket()), work);
            self.referee.tally.retries += 1;
        }
        Ok(())
    }
}

impl Simulation {
    /// Each queued call guesses its number anew.
    pub(super) fn predict_again(&mut self, device: usize) {
        let inputs = &self.devices[device].process.inputs;
        while let Some(mut forecast) = inputs.poll_forecast(&|_| true) {
            forecast.run(&Rules::new().mutator("create", |room, work: WorkId| {
                room.add("created", 1)?;
                let number: i64 = room.get_as("created")?.unwrap_or_default();
                room.put(&format!("guess/{work}"), &number)?;
                // A calm save would come back with the call that had created its text.
                if room.revision("journal").is_some() {
                    room.text("journal")?.insert(0, &token(work).to_string())?;
                }
                Ok(())
            }));
            inputs.take_forecast(forecast);
            self.referee.tally.forecasts += 1;
        }
    }
}

pub(super) fn number(value: Option<CellValue>) -> Option<i64> {
    value?.to().ok()
}
