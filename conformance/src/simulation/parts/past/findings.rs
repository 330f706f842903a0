//! What a hub shows of the past is the model's, and what it refuses is not kept.

use std::collections::BTreeMap;
use std::rc::Rc;

use syncline_replica::{CellKind, CellValue, Prefixes};
use syncline_wire::Epoch;
use syncline_wire::native::{
    CrdtKind, Difference, Differences, Finding, Inquiry, Json, Keys, PageQuery, Passage, PastCells,
    Point, Reason, ReasonCode, Reply,
};

use super::model::{Erasure, Moment};
use super::{Asked, PartsSimulation};
use crate::simulation::model::kind_of;
use crate::simulation::parts::checks::keys;
use crate::simulation::referee::{Broken, Promise};

pub(super) fn json(value: &CellValue) -> Json {
    Json::new(value).expect("it is JSON")
}

fn crdt_kind(value: &CellValue) -> Option<CrdtKind> {
    if let CellKind::Crdt(kind) = kind_of(value) { Some(kind) } else { None }
}

fn plain(value: Option<&CellValue>) -> Option<String> {
    match value {
        Some(CellValue::Text(text)) => Some(text.clone()),
        Some(CellValue::RichText(content)) => Some(content.plain()),
        None => Some(String::new()),
        _ => None,
    }
}

/// What it says of a cell is so. If the cell `is_known`, it also says all that it should.
pub(super) fn check_difference(
    told: &Difference,
    [before, after]: [Option<&CellValue>; 2],
    is_known: bool,
) -> Result<(), Broken> {
    let agrees = |said: &Option<Json>, value: Option<&CellValue>| match said {
        Some(said) => value.map(json).as_ref() == Some(said),
        None => !is_known || value.is_none_or(|value| plain(Some(value)).is_some()),
    };
    let is_edited = told.before.is_none() && told.after.is_none() && !told.deleted && is_known;
    let leads_there =
        plain(before).zip(plain(after)).filter(|_| is_edited).is_none_or(|(before, after)| {
            let mut text = Vec::from_iter(before.chars());
            told.text.iter().all(|change| {
                let (range, old) = (
                    change.pos..change.pos + change.deleted.chars().count(),
                    change.deleted.chars(),
                );
                range.end <= text.len() && text.splice(range, change.inserted.chars()).eq(old)
            }) && text.into_iter().eq(after.chars())
        });
    let is_created = before.is_none() && after.is_some();
    let is_true = agrees(&told.before, before)
        && agrees(&told.after, after)
        && leads_there
        && told.deleted == after.is_none()
        && (told.created == is_created || !is_known && is_created)
        && after.is_none_or(|after| told.kind == crdt_kind(after));
    Promise::TruePast.require(is_true, format_args!("{before:?} to {after:?} is told as {told:?}"))
}

impl PartsSimulation {
    pub(super) fn readable(&self, device: usize) -> Prefixes {
        self.devices[device].access.rights.readable(&self.room)
    }

    /// `None` for a version that has gone with its room.
    pub(super) fn epoch_of(&self, point: &Point) -> Option<Epoch> {
        let model = &self.past.model;
        match point {
            Point::Epoch(epoch) => Some(*epoch),
            Point::Version(name) => model.versions.get(name).copied(),
            Point::Time(time) => {
                let count = model.moments.partition_point(|moment| moment.time <= *time);
                Some(Epoch::new(count as u64 - 1))
            }
            _ => Some(model.head()),
        }
    }

    fn has_expired(&self, epoch: Epoch) -> bool {
        let replaced = self.past.model.since(epoch).first().map(|next| next.time);
        self.past.policy.has_expired(replaced, self.wall())
    }

    /// Whether the hub has had to keep an epoch, name or no name, ever since it was asked.
    pub(super) fn must_keep(&self, asked: &Asked, epoch: Epoch) -> bool {
        // The saves that were made while the cells were copied after an erasure expire together.
        let mut copies = self.unsettled(epoch).filter(|erasure| erasure.epoch <= epoch);
        self.past.policy.is_on()
            && asked.kept_from.is_some_and(|first| first <= epoch)
            && epoch >= self.past.model.deleted
            && !self.has_expired(epoch)
            && !copies.any(|erasure| self.has_expired(erasure.epoch))
    }

    /// The erasures whose cells may not be known at an epoch.
    fn unsettled(&self, epoch: Epoch) -> impl Iterator<Item = &Erasure> {
        self.past
            .model
            .erasures
            .iter()
            .filter(move |it| it.answered.is_none_or(|known| epoch < known))
    }

    pub(super) fn may_hide(&self, key: &str, epoch: Epoch) -> bool {
        self.unsettled(epoch).any(|erasure| key.starts_with(&erasure.prefix))
    }

    pub(super) fn check_refusal(
        &mut self,
        asked: &Asked,
        (points, keys): (&[&Point], &Keys),
        reason: &Reason,
    ) -> Result<(), Broken> {
        let is_kept = |point: &&Point| {
            self.epoch_of(point).is_some_and(|epoch| {
                let is_there = match point {
                    Point::Version(_) => true,
                    // It is not known how long the first state had been there before history began.
                    Point::Time(_) => {
                        self.must_keep(asked, epoch)
                            && (asked.kept_from < Some(epoch) || epoch == Epoch::ZERO)
                    }
                    _ => self.must_keep(asked, epoch),
                };
                is_there && !self.may_hide(keys.prefix(), epoch)
            })
        };
        let is_justified = reason.code == ReasonCode::NotKept && !points.iter().all(is_kept);
        self.tally.not_kept += 1;
        Promise::TruePast
            .require(is_justified, format_args!("{:?} is refused: {reason}", asked.question))
    }

    pub(super) fn check_finding(
        &mut self,
        device: usize,
        asked: &Asked,
        inquiry: &Inquiry,
        reply: Reply,
    ) -> Result<(), Broken> {
        let readable = self.readable(device);
        let finding = match (reply, inquiry) {
            (Reply::Found(finding), _) => *finding,
            (Reply::Refused(_), _) if readable.is_empty() => return Ok(()),
            (Reply::Refused(reason), Inquiry::Cells { at, page }) => {
                return self.check_refusal(asked, (&[at], &page.keys), &reason);
            }
            (Reply::Refused(reason), Inquiry::Differences { from, to, page }) => {
                return self.check_refusal(asked, (&[from, to], &page.keys), &reason);
            }
            (Reply::Refused(reason), Inquiry::Authors { key, at, .. }) => {
                let has_text = self
                    .epoch_of(at)
                    .is_some_and(|it| self.past.model.at(it).state.contains_key(key.as_str()));
                return match has_text && readable.covers(key.as_str()) {
                    true => self.check_refusal(asked, (&[at], &key.clone().into()), &reason),
                    false => Ok(()),
                };
            }
            (Reply::Refused(_), Inquiry::Activity(_)) if !self.past.policy.is_on() => return Ok(()),
            (reply, _) => {
                return Err(Promise::TruePast.broken(format_args!("{inquiry:?} gets {reply:?}")));
            }
        };
        if self.past.policy.is_on() {
            let head = self.past.model.head();
            self.past.model.kept_from.get_or_insert(head);
        }
        let next = |page: &PageQuery, start: Option<String>| {
            let mut page = page.clone();
            page.start = Some(start?);
            Some(page)
        };
        let next = match (inquiry, finding) {
            (Inquiry::Cells { at, page }, Finding::Cells(found)) => {
                self.check_point(asked, at, found.epoch)?;
                self.check_cells(page, &readable, &found)?;
                self.tally.views += 1;
                self.tally.named_views +=
                    u64::from(matches!(at, Point::Version(_)) && self.has_expired(found.epoch));
                next(page, found.next).map(|page| Inquiry::Cells { at: found.epoch.into(), page })
            }
            (Inquiry::Differences { from, to, page }, Finding::Differences(found)) => {
                self.check_point(asked, from, found.from)?;
                self.check_point(asked, to, found.to)?;
                self.check_differences(page, &readable, &found)?;
                self.tally.differences += found.changes.len() as u64;
                let (from, to) = (found.from.into(), found.to.into());
                next(page, found.next).map(|page| Inquiry::Differences { from, to, page })
            }
            (Inquiry::Authors { key, at: Point::Epoch(epoch), .. }, Finding::Authors(passages)) => {
                self.tally.passages += passages.len() as u64;
                self.check_authors(key.as_str(), *epoch, &passages).map(|()| None)?
            }
            (Inquiry::Activity(query), Finding::Activity(page)) => {
                self.check_activity((asked, query), &readable, &page)?;
                self.tally.entries += page.entries.len() as u64;
                page.next.map(Inquiry::Activity)
            }
            (_, finding) => {
                return Err(Promise::TruePast.broken(format_args!("{inquiry:?} gets {finding:?}")));
            }
        };
        next.into_iter().for_each(|next| self.inquire(device, next));
        Ok(())
    }

    fn check_point(&self, asked: &Asked, point: &Point, found: Epoch) -> Result<(), Broken> {
        // To a room that has been made anew, any earlier time is that of its beginning.
        let is_anew = matches!(point, Point::Time(_)) && self.past.model.at(found).state.is_empty();
        let agrees =
            self.epoch_of(point).is_none_or(|epoch| epoch == found || is_anew && epoch < found);
        let is_deleted = found < self.past.model.deleted && self.past.model.deleted <= asked.head;
        Promise::StaysErased
            .require(!is_deleted, format_args!("epoch {found} of a deleted room is shown"))?;
        Promise::TruePast.require(
            agrees,
            format_args!(
                "{point:?} is taken for epoch {found}, and not {:?}",
                self.epoch_of(point)
            ),
        )
    }

    /// The keys that a page must have, if there are such cells. It may say that some are erased, if they are.
    fn keys_of(
        &self,
        (page, readable): (&PageQuery, &Prefixes),
        (epoch, erased): (Epoch, &[String]),
        next: &Option<String>,
    ) -> Result<Vec<String>, Broken> {
        let is_deleted = epoch < self.past.model.deleted;
        let hidden = erased.iter().find(|prefix| !self.may_hide(prefix, epoch) && !is_deleted);
        Promise::TruePast
            .require(hidden.is_none(), format_args!("{hidden:?} is hidden at {epoch}"))?;
        let is_on_page = |key: &String| {
            page.keys.covers(key)
                && readable.covers(key)
                && page.start.as_ref().is_none_or(|start| key >= start)
                && next.as_ref().is_none_or(|next| key < next)
                && !erased.iter().any(|prefix| key.starts_with(prefix))
        };
        Ok(keys().filter(is_on_page).collect())
    }

    fn check_cells(
        &self,
        page: &PageQuery,
        readable: &Prefixes,
        found: &PastCells,
    ) -> Result<(), Broken> {
        let state = &self.past.model.at(found.epoch).state;
        let keys = self.keys_of((page, readable), (found.epoch, &found.erased), &found.next)?;
        let cell = |key: &String| {
            state.get(key).map(|value| (key.clone(), (json(value), crdt_kind(value))))
        };
        let wanted = BTreeMap::from_iter(keys.iter().filter_map(cell));
        let shown = found
            .cells
            .iter()
            .map(|(key, json)| (key.to_string(), (json.clone(), found.kinds.get(key).copied())));
        Promise::TruePast
            .require(shown.eq(wanted.clone()), format_args!("{found:?} is shown for {wanted:?}"))
    }

    fn check_differences(
        &self,
        page: &PageQuery,
        readable: &Prefixes,
        found: &Differences,
    ) -> Result<(), Broken> {
        let states = [found.from, found.to].map(|epoch| &self.past.model.at(epoch).state);
        let mut keys =
            self.keys_of((page, readable), (found.from.min(found.to), &found.erased), &found.next)?;
        keys.retain(|key| states[0].get(key) != states[1].get(key));
        let agrees = found.changes.iter().map(|told| told.key.as_str()).eq(&keys);
        Promise::TruePast.require(agrees, format_args!("{keys:?} differ, and not {found:?}"))?;
        found.changes.iter().try_for_each(|told| {
            check_difference(told, states.map(|it| it.get(told.key.as_str())), true)
        })
    }

    /// A character that a revert has brought back is by whoever asked for that.
    fn check_authors(&self, key: &str, epoch: Epoch, passages: &[Passage]) -> Result<(), Broken> {
        let model = &self.past.model;
        let text: String = passages.iter().map(|passage| passage.text.as_str()).collect();
        let is_text = plain(model.at(epoch).state.get(key)) == Some(text);
        let is_true = |passage: &Passage| {
            passage.text.chars().all(|token| {
                let has_written =
                    |it: &&Rc<Moment>| it.changes.get(key).is_some_and(|it| it.contains(&token));
                let last = model.moments[..=epoch.get() as usize].iter().rfind(has_written);
                last.is_none_or(|last| match &passage.author {
                    Some(author) => *author == last.author,
                    None => {
                        last.message.as_ref().is_some_and(|it| self.past.reverts.contains_key(it))
                    }
                })
            })
        };
        let holds = is_text && (model.has_gaps || passages.iter().all(is_true));
        Promise::TruePast.require(holds, format_args!("{key} at {epoch} is not {passages:?}"))
    }
}
