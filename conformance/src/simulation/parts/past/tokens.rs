//! Saves that leave characters of their own in cells of every kind, and where those may not be found.

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use syncline_crdt::packing::{Reader, read_block};
use syncline_replica::{EditError, Terms, Ticket};
use syncline_wire::native::{Change, CrdtKind, Envelope, Op, ReasonCode, RoomFrame, Value};
use syncline_wire::{Codec, Epoch};

use super::{OWNER, PartsSimulation};
use crate::simulation::model::tokens;
use crate::simulation::parts::OLD;
use crate::simulation::referee::{Broken, Promise};
use crate::simulation::workload::{Step, WorkId, contest, make, token};

/// Where a save has a token.
#[derive(Clone, Copy)]
enum Place {
    Text,
    Cell,
    Message,
}

pub(super) struct Made {
    number: usize,
    pub(super) device: usize,
    ticket: Ticket,
    /// Those of its text, and of its other cell.
    folders: [&'static str; 2],
    has_message: bool,
    /// The epochs of its replica and of the hub's last deletion, when it was made.
    known: Epoch,
    deleted: Epoch,
    /// Those that it has changed in the log.
    pub(super) keys: Vec<String>,
}

/// Odd, since those tokens have four bytes, which other bytes hardly ever match.
fn work(number: usize, place: Place) -> WorkId {
    6 * number + 2 * place as usize + 1
}

/// Whether one of the first saves can have made a character. The bytes of a writer's id may spell any other.
pub(super) fn is_token(found: char, saves: usize) -> bool {
    (1..work(saves, Place::Text)).step_by(2).any(|work| token(work) == found)
}

pub(super) fn tokens_in(bytes: &[u8]) -> impl Iterator<Item = char> {
    let starts = bytes.windows(4).filter(|bytes| bytes[0] == 0xf0);
    starts.filter_map(|bytes| str::from_utf8(bytes).ok()?.chars().next())
}

/// Also those in whatever looks like a compressed block, wherever that starts.
fn unpack_tokens(bytes: &[u8], found: &mut BTreeSet<char>) {
    found.extend(tokens_in(bytes));
    for start in 0..bytes.len() {
        let (mut outline, rest) = (Reader::new(&bytes[start..]), &bytes[start..]);
        let sizes = outline.narrow::<usize>().and_then(|plain| Ok((plain, outline.bytes()?.len())));
        if sizes.is_ok_and(|(plain, packed)| plain >= 64 && packed < plain)
            && let Ok(plain) = read_block(&mut Reader::new(rest))
        {
            unpack_tokens(&plain, found);
        }
    }
}

pub(super) fn changed_tokens(change: &Change) -> BTreeSet<char> {
    match &change.op {
        Op::Put(Value::Json(json)) => tokens_in(json.as_str().as_bytes()).collect(),
        Op::Edit { delta, .. } => tokens_in(delta).collect(),
        _ => BTreeSet::new(),
    }
}

impl Made {
    pub(super) fn is_among(&self, tokens: &BTreeSet<char>) -> bool {
        tokens.contains(&token(work(self.number, Place::Text)))
    }

    pub(super) fn message(&self) -> Option<String> {
        self.has_message.then(|| token(work(self.number, Place::Message)).into())
    }

    /// Whether its author knew the room from before a deletion, and not from after it.
    pub(super) fn is_before(&self, deletion: Epoch) -> bool {
        Epoch::ZERO < self.known && self.known < deletion
    }
}

impl PartsSimulation {
    pub(in crate::simulation::parts) fn save_tokens(&mut self, device: usize) {
        let (folder, is_typing) = (self.draw_folder(), self.random.u8(..40) == 0);
        for _ in 0..if is_typing { 20 } else { 1 } {
            let is_plain = is_typing || self.random.u8(..4) == 0;
            self.save_once(device, folder, is_plain);
        }
        self.store_device(device);
    }

    fn save_once(&mut self, device: usize, folder: &'static str, is_plain: bool) {
        let (number, wall, known) =
            (self.past.saves.len(), self.wall(), self.shown(device).epoch());
        let (folders, slot) = ([folder, self.draw_folder()], self.random.u8(..2));
        let [one, other] = [slot, 1 - slot].map(|slot| format!("{}v{slot}", folders[1]));
        let (text, mut terms) = (format!("{folder}t"), Terms::default());
        let has_message = !is_plain && self.random.u8(..3) == 0;
        terms.message = has_message.then(|| token(work(number, Place::Message)).into());
        let (replica, random) = (&mut self.devices[device].replica, &mut self.random);
        replica.set_wall_clock(wall);
        let made: Result<_, EditError> = replica.edit_with(&self.room, terms, |tx| {
            let held = tx.get(&text).as_ref().and_then(tokens).unwrap_or_default();
            if let Some(old) = random.choice(held).filter(|_| random.u8(..3) == 0) {
                make(tx, &text, Step::Remove(CrdtKind::Text, old), random)?;
            }
            make(
                tx,
                &text,
                Step::Insert(CrdtKind::Text, token(work(number, Place::Text))),
                random,
            )?;
            let work = work(number, Place::Cell);
            match random.u8(..12) {
                _ if is_plain => Ok(()),
                0 => tx.move_cell(&one, &other),
                _ => contest(&one, work, tx, random).into_iter().try_for_each(|step| match step {
                    Step::Put(_) => tx.put(&one, &token(work)),
                    step => make(tx, &one, step, random),
                }),
            }
        });
        self.note(format_args!(
            "device{device} at {known} makes save {number} in {text} and {one}: {made:?}"
        ));
        if let Ok(ticket) = made {
            let (deleted, keys) = (self.past.model.deleted, Vec::new());
            self.past.saves.push(Made {
                number,
                device,
                ticket,
                folders,
                has_message,
                known,
                deleted,
                keys,
            });
        }
    }

    /// No frame has what its receiver may not read, or what has been erased.
    pub(in crate::simulation::parts) fn check_tokens_sent(
        &self,
        device: usize,
        frame: &Bytes,
    ) -> Result<(), Broken> {
        let Some(link) = &self.devices[device].link else { return Ok(()) };
        let envelope = Codec::Protobuf.decode(frame.clone());
        let (made_after, readable) = match envelope {
            // These quote an author's own saves.
            Ok(Envelope::Room { frame: RoomFrame::Outcomes(_), .. }) => return Ok(()),
            Ok(Envelope::Reply { .. }) => (link.drained.0, link.drained.1.union(&link.readable)),
            _ => (Duration::MAX, link.readable.clone()),
        };
        let is_closed = |folder: &str, name: &str| !readable.covers(&format!("{folder}{name}"));
        // Its bytes may spell anything.
        let digest = match &envelope {
            Ok(Envelope::Room { frame: RoomFrame::SnapshotPage(page), .. }) => page.cursor.digest,
            Ok(Envelope::Room { frame: RoomFrame::Delta(delta), .. }) => delta.cursor.digest,
            _ => Default::default(),
        };
        for sent in tokens_in(frame).filter(|sent| tokens_in(&digest.0).all(|it| it != *sent)) {
            let Some(work) = (sent as usize).checked_sub(token(1) as usize) else { continue };
            let Some(made) = self.past.saves.get(work / 6) else { continue };
            let is_forbidden = match work % 6 {
                0 => is_closed(made.folders[0], "t"),
                2 => is_closed(made.folders[1], "v0") && is_closed(made.folders[1], "v1"),
                4 => made.device != device && made.keys.iter().any(|key| is_closed(key, "")),
                _ => false,
            };
            Promise::DefaultDeny.require(
                !is_forbidden,
                format_args!("device{device} is sent {sent} of save {}", made.number),
            )?;
            // Another hub hears of an erasure when it next looks at the store, as it does for a new link.
            let answered = self.past.model.gone.get(&sent).copied().flatten();
            let is_erased = answered.is_some_and(|time| {
                self.hubs.len() == 1 && time < made_after || time < link.opened
            });
            Promise::StaysErased.require(
                !is_erased,
                format_args!("device{device} is sent {sent} of save {}", made.number),
            )?;
        }
        Ok(())
    }

    pub(super) fn check_rows(&self) -> Result<(), Broken> {
        let gone = &self.past.model.gone;
        for (kind, body) in self.store.bodies(&self.room).into_iter().filter(|_| !gone.is_empty()) {
            let mut found = BTreeSet::new();
            unpack_tokens(&body, &mut found);
            found.retain(|token| gone.get(token).is_some_and(Option::is_some));
            Promise::StaysErased
                .require(found.is_empty(), format_args!("a row of kind {kind} has {found:?}"))?;
        }
        Ok(())
    }

    /// Each save ends once, and no replica takes a deletion for a restore.
    pub(super) fn check_fates(&mut self) -> Result<(), Broken> {
        let (model, is_restored) = (&self.past.model, self.tally.restores > 0);
        // A replica that knows nothing of parts takes any change of its rights for one.
        for device in 0..OLD {
            let has_none = is_restored || self.shown(device).archives().len() == 0;
            Promise::StaysErased
                .require(has_none, format_args!("device{device} has an archive"))?;
        }
        let mut late_saves = 0;
        for made @ Made { number, device, ticket, .. } in &self.past.saves {
            let code = self.shown(*device).draft(*ticket).map(|draft| draft.reason().code);
            // A replica keeps no saves for the restore of a room that has been deleted. It may have heard of
            // that though the owner never has.
            let is_deleted =
                self.tally.deletions > 0 || self.shown(*device).deleted_at() > Epoch::ZERO;
            let may_vanish = model.has_gaps || is_restored && is_deleted;
            let ends = usize::from(model.logged.contains(number)) + usize::from(code.is_some());
            Promise::NothingLost
                .require(ends > 0 || may_vanish, format_args!("save {number} has vanished"))?;
            Promise::ExactlyOnce
                .require(ends < 2, format_args!("save {number} has ended twice: {code:?}"))?;
            let is_late = *device == OWNER && made.is_before(made.deleted) && !is_restored;
            let is_told = matches!(code, Some(ReasonCode::Deleted | ReasonCode::Dependency));
            Promise::StaysErased.require(
                !is_late || is_told,
                format_args!("save {number} is late, and ends as {code:?}"),
            )?;
            late_saves += u64::from(code == Some(ReasonCode::Deleted));
        }
        self.tally.late_saves += late_saves;
        Ok(())
    }
}
