//! The owner exports the room, and imports that as another.

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;
use syncline_replica::store::HubCommit;
use syncline_replica::{Exporter, Importer};
use syncline_wire::native::{Question, Reason, ReasonCode, Reply, WriterId};
use syncline_wire::{Epoch, RoomName};

use super::{Asked, OWNER, PartsSimulation};
use crate::simulation::parts::checks::keys;
use crate::simulation::referee::{Broken, Promise, delta_of};

pub(super) struct Transfer {
    copy: RoomName,
    exporter: Exporter,
    archive: String,
    /// The rest of the import, once the archive is whole.
    questions: Option<VecDeque<Question>>,
    /// The copy's writers, and the authors of its saves that change anything.
    writers: BTreeMap<WriterId, String>,
    authors: Vec<String>,
}

impl Transfer {
    pub(super) fn follow(&mut self, commit: &HubCommit) {
        if commit.room == self.copy {
            self.writers
                .extend(commit.marks.iter().map(|it| (it.writer, it.principal.to_string())));
            let saves = commit.log.iter().filter_map(delta_of).flat_map(|delta| delta.saves);
            let saves = saves.filter(|save| !save.changes.is_empty());
            self.authors
                .extend(saves.filter_map(|save| self.writers.get(&save.id.writer).cloned()));
        }
    }

    /// The next question, unless it is done.
    fn take(&mut self, reply: Reply) -> Result<Option<Question>, Reason> {
        if let Reply::Refused(reason) = reply {
            return Err(reason);
        }
        if self.questions.is_none() {
            self.archive += &self.exporter.take(reply)?;
            if let Some(question) = self.exporter.question() {
                return Ok(Some(question));
            }
            let mut importer = Importer::new(self.copy.clone(), "import".parse().expect("a key"));
            let first = importer.push(self.archive.as_bytes())?;
            self.questions = Some(first.into_iter().chain(importer.finish()?).collect());
        }
        Ok(self.questions.as_mut().and_then(VecDeque::pop_front))
    }
}

impl PartsSimulation {
    pub(super) fn begin_transfer(&mut self) {
        if self.past.transfer.is_none() {
            let copy = format!("copy{}", self.past.requests).parse().expect("a name");
            let exporter = Exporter::of_room(self.room.clone(), self.random.bool());
            let (archive, questions, writers, authors) = Default::default();
            self.ask(OWNER, exporter.question().expect("it has just begun"), true);
            self.past.transfer =
                Some(Transfer { copy, exporter, archive, questions, writers, authors });
        }
    }

    pub(super) fn go_on_with_transfer(
        &mut self,
        asked: &Asked,
        reply: Reply,
    ) -> Result<(), Broken> {
        let Some(mut transfer) = self.past.transfer.take().filter(|_| !asked.is_upset) else {
            return Ok(());
        };
        match transfer.take(reply) {
            Ok(Some(question)) => {
                self.past.transfer = Some(transfer);
                self.ask(OWNER, question, true);
                Ok(())
            }
            Ok(None) => self.check_copy(&transfer),
            // What it was exporting has expired or been erased meanwhile.
            Err(reason) if reason.code == ReasonCode::NotKept => Ok(()),
            Err(reason) => {
                Err(Promise::TruePast.broken(format_args!("a transfer fails: {reason}")))
            }
        }
    }

    fn check_copy(&mut self, transfer: &Transfer) -> Result<(), Broken> {
        let lines =
            Vec::from_iter(transfer.archive.lines().filter_map(|line| line.parse::<Value>().ok()));
        let at = |line: &Value| {
            self.past.model.at(Epoch::new(line["epoch"].as_u64().unwrap_or_default()))
        };
        let (state, stored) = (
            &at(&lines[0]["syncline_archive"]).state,
            self.store.load_hub(&transfer.copy).expect("it was stored"),
        );
        for key in keys() {
            let (copy, original) = (stored.get(&key), state.get(&key));
            Promise::TruePast.require(
                copy.as_ref() == original,
                format_args!("{key} is imported as {copy:?}, and was {original:?}"),
            )?;
        }
        let saves = lines.iter().filter_map(|line| line.get("save"));
        let saves = saves.filter(|save| save["edits"].as_array().is_some_and(|it| !it.is_empty()));
        let authors = Vec::from_iter(saves.map(|save| at(save).author.clone()));
        self.tally.imports += 1;
        self.tally.imported_saves += authors.len() as u64;
        // Between them are the importer's own, which make the cells that no kept save has.
        let mut made = transfer.authors.iter();
        Promise::TruePast.require(
            authors.iter().all(|author| made.any(|it| it == author)),
            format_args!("{authors:?} are imported as {:?}", transfer.authors),
        )
    }
}
