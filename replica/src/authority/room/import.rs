//! Making saves of the lines of an archive.

use std::mem;
use std::time::Duration;

use syncline_wire::native::{ReasonCode, Save, Verdict};
use web_time::SystemTime;

use super::Room;
use super::decide::{Answer, Batch};
use super::deeds::refused;
use crate::authority::access::Caller;
use crate::authority::admission::Permission;
use crate::authority::rate_limit::RateLimit;
use crate::authority::rules::{Context, Maker};
use crate::history::{Line, at_line, read_lines};
use crate::store::StorageError;
use crate::{Edit, Rules};

impl Room {
    /// An archive's cells are the caller's saves like any other. Its history is an operator's word, which no rule judges again.
    pub(super) fn import(
        &mut self,
        (caller, permission): (&Caller, Permission),
        (is_first, has_history): (bool, bool),
        lines: &str,
        batch: &Batch<'_>,
    ) -> Result<Result<Verdict, Answer>, StorageError> {
        let lines = match read_lines(lines) {
            _ if has_history && !caller.is_operator() => {
                let detail = "only an operator, whose token owns \"*\", may import history, since that names its authors";
                return Ok(Ok(refused(ReasonCode::Forbidden, detail)));
            }
            _ if has_history && !self.past.index.is_on => {
                return Ok(Ok(refused(ReasonCode::NotKept, "the hub keeps no history")));
            }
            _ if is_first && self.exists() => {
                return Ok(Ok(refused(
                    ReasonCode::ConditionFailed,
                    "the room exists already; choose another name, or delete it",
                )));
            }
            Ok(lines) => lines,
            Err(reason) => return Ok(Ok(Verdict::Returned(reason))),
        };
        let (rules, rate) = (Rules::new(), RateLimit::new(u32::MAX, Duration::ZERO));
        // The log has one time for each stretch of saves.
        let as_it_was =
            |room: &mut Self, time: u64, author: &Caller, save: (&[Edit], Option<&str>)| {
                let time = time.min(batch.wall_micros());
                let wall = SystemTime::UNIX_EPOCH + Duration::from_micros(time);
                room.log.seal(batch.wall_micros());
                let then = Batch { rules: &rules, rate: &rate, wall, ..*batch };
                let made = room.make_save((author, permission.clone()), save, &then);
                room.log.seal(time);
                made
            };
        let (mut lines, mut time) = (lines.into_iter().peekable(), u64::MAX);
        let (mut cells, mut spans) = (Vec::new(), Vec::new());
        while let Some((number, line)) = lines.next() {
            let mut culprit = Some(number);
            let made = match line {
                Line::SynclineArchive { time_micros: Some(first), .. } if has_history => {
                    time = first;
                    continue;
                }
                Line::Cell(edits) => {
                    spans.push((number, cells.len()..cells.len() + edits.len()));
                    cells.extend(edits);
                    if matches!(lines.peek(), Some((_, Line::Cell(_)))) {
                        continue;
                    }
                    let (edits, spans) = (mem::take(&mut cells), mem::take(&mut spans));
                    let made = match has_history {
                        true => as_it_was(self, time, caller, (&edits, None))?,
                        false => {
                            self.make_save((caller, permission.clone()), (&edits, None), batch)?
                        }
                    };
                    // They are one save, of which a rule may refuse no line in particular.
                    let mut suspects =
                        spans.into_iter().filter(|_| matches!(made, Ok(Verdict::Returned(_))));
                    let misfit =
                        suspects.find(|(_, span)| !self.fits(&edits[span.clone()], caller, batch));
                    culprit = misfit.map(|(number, _)| number);
                    made
                }
                Line::Save { author, time_micros, message, edits, .. } if has_history => {
                    time = time_micros;
                    as_it_was(self, time, &Caller::Trusted(author), (&edits, message.as_deref()))?
                }
                Line::Version { name, author, time_micros } if has_history => {
                    Ok(self.name(name, self.log.last_epoch(), (author, time_micros)))
                }
                _ => Ok(refused(ReasonCode::Invalid, "it is out of place")),
            };
            match (made, culprit) {
                (Ok(Verdict::Accepted { .. } | Verdict::Satisfied { .. }), _) => {}
                (Ok(Verdict::Returned(reason)), Some(number)) => {
                    return Ok(Ok(Verdict::Returned(at_line(number, reason))));
                }
                (made, _) => return Ok(made),
            }
        }
        Ok(Ok(Verdict::Satisfied { epoch: self.log.last_epoch(), result: None }))
    }

    /// Whether some edits could be made. It changes nothing.
    fn fits(&mut self, edits: &[Edit], caller: &Caller, batch: &Batch<'_>) -> bool {
        let save = Save::new(self.marks.next_for(caller.principal()), Vec::new());
        let context = Context { room: batch.room, who: caller.who(), now: batch.wall };
        let setting = (batch.limits, batch.source, batch.leases);
        Maker::Edits(edits).run(&mut self.judge, &save, context, setting).is_ok()
    }
}
