//! Devices that read a room's history, name versions, revert, export, erase and delete, under the same faults.
//!
//! Each save has characters of its own, its [tokens](tokens), by which it is known in a log, a row or a frame.

mod activity;
mod deeds;
mod findings;
mod model;
mod tokens;
mod transfer;

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use syncline_replica::AskId;
use syncline_wire::Epoch;
use syncline_wire::native::{ActivityQuery, Inquiry, Keys, PageQuery, Point, Question, Reply};

use self::model::Model;
use self::tokens::Made;
use self::transfer::Transfer;
use super::{DEVICES, FOLDERS, PREFIXES, PartsSimulation};
use crate::simulation::referee::{Broken, Promise};
use crate::simulation::retention::{Policy, micros};

/// This device may always do everything.
pub(super) const OWNER: usize = 0;

pub(super) struct Past {
    pub(super) policy: Policy,
    model: Model,
    backup: Model,
    saves: Vec<Made>,
    /// The questions that have no reply yet, and how many there have been.
    open: BTreeMap<(usize, AskId), Asked>,
    requests: u64,
    pub(super) replies: Vec<(usize, AskId, Reply)>,
    /// The keys of each revert, and who has asked for it, by its message.
    reverts: BTreeMap<String, (usize, Keys)>,
    transfer: Option<Transfer>,
}

struct Asked {
    question: Question,
    /// These are the model's as of then.
    head: Epoch,
    kept_from: Option<Epoch>,
    /// Whether the hub has since been restored or had its history switched, or the asker's rights have changed.
    is_upset: bool,
    is_transfer: bool,
}

impl Past {
    /// Without a source of chance, the hub keeps none.
    pub(super) fn new(random: Option<&mut Rng>) -> Self {
        let policy = random.map_or(Policy::NONE, Policy::draw);
        let (saves, open, requests, replies, reverts, transfer) = Default::default();
        let model = Model::new(policy.is_on());
        Self {
            policy,
            backup: model.clone(),
            model,
            saves,
            open,
            requests,
            replies,
            reverts,
            transfer,
        }
    }

    pub(super) fn rights_changed(&mut self, device: usize) {
        let own = self.open.iter_mut().filter(|((asker, _), _)| *asker == device);
        own.for_each(|(_, asked)| asked.is_upset |= device != OWNER);
    }

    pub(super) fn back_up(&mut self) {
        self.backup = self.model.clone();
    }

    pub(super) fn restore(&mut self) {
        self.model = self.backup.clone();
        self.upset();
    }

    fn upset(&mut self) {
        self.open.values_mut().for_each(|asked| asked.is_upset = true);
        self.model.kept_from.take_if(|_| self.policy.other.is_some());
    }

    /// The erasure or the deletion that is under way. There is one at a time.
    fn erasing(&self) -> Option<&Inquiry> {
        self.open.values().find_map(|asked| match &asked.question {
            Question::History { inquiry, .. } => Some(&**inquiry)
                .filter(|it| matches!(it, Inquiry::Erase { .. } | Inquiry::Delete { .. })),
            _ => None,
        })
    }
}

impl PartsSimulation {
    fn draw_keys(&mut self) -> Keys {
        match self.random.u8(..6) {
            0 => Keys::Key(format!("{}v0", self.draw_folder()).parse().expect("a key")),
            1 | 2 => PREFIXES[self.random.usize(..PREFIXES.len())].into(),
            _ => Keys::default(),
        }
    }

    fn draw_folder(&mut self) -> &'static str {
        FOLDERS[self.random.usize(..FOLDERS.len())]
    }

    /// Half are recent.
    fn draw_epoch(&mut self) -> Epoch {
        let head = self.past.model.head().get();
        let first = if self.random.bool() { head.saturating_sub(10) } else { 0 };
        Epoch::new(self.random.u64(first..=head))
    }

    fn draw_point(&mut self) -> Point {
        let name = self.random.choice(self.past.model.versions.keys()).cloned();
        match (self.random.u8(..5), name) {
            (0, Some(name)) => Point::Version(name),
            (1, _) => Point::Time(micros(self.wall()) - self.random.u64(1..20_000_000)),
            _ => self.draw_epoch().into(),
        }
    }

    fn draw_page(&mut self) -> PageQuery {
        let mut page = PageQuery::of(self.draw_keys());
        page.limit = self.random.bool().then(|| self.random.usize(1..5));
        page
    }

    fn draw_activity(&mut self) -> ActivityQuery {
        let (mut query, now) = (ActivityQuery::default(), micros(self.wall()));
        (query.keys, query.through) = (self.draw_keys(), Some(self.past.model.head()));
        query.after = self.random.bool().then(|| self.draw_epoch());
        let random = &mut self.random;
        (query.oldest_first, query.limit) = (random.bool(), Some(random.usize(3..60)));
        query.author = (random.u8(..4) == 0).then(|| format!("device{}", random.usize(..DEVICES)));
        [query.since, query.until] =
            [30, 5].map(|most| (random.u8(..6) == 0).then(|| now - random.u64(..most * 1_000_000)));
        query
    }

    pub(super) fn act_on_past(&mut self, device: usize) {
        self.past.requests += 1;
        let (number, is_free) = (self.past.requests, self.past.erasing().is_none());
        let request_id = number.to_string().parse().expect("it is digits");
        let (asker, inquiry) = match self.random.u8(..100) {
            0..20 => (device, Inquiry::Cells { at: self.draw_point(), page: self.draw_page() }),
            20..45 => (device, Inquiry::Activity(self.draw_activity())),
            45..57 => {
                let [from, to] = [(); 2].map(|()| self.draw_point());
                (device, Inquiry::Differences { from, to, page: self.draw_page() })
            }
            57..63 => {
                let key = format!("{}t", self.draw_folder()).parse().expect("a key");
                (device, Inquiry::Authors { key, path: None, at: self.draw_epoch().into() })
            }
            63..69 => {
                let at = Some(self.draw_epoch().into());
                (OWNER, Inquiry::Name { request_id, name: format!("v{number}"), at })
            }
            69..81 => {
                let asker = if self.random.bool() { OWNER } else { device };
                let (keys, message) = (self.draw_keys(), format!("revert {number}"));
                self.past.reverts.insert(message.clone(), (asker, keys.clone()));
                let (to, message) = (self.draw_point(), Some(message));
                (asker, Inquiry::Revert { request_id, keys, to, message })
            }
            81..85 if is_free => {
                let prefix = if self.random.u8(..4) == 0 { "" } else { self.draw_folder() };
                (OWNER, Inquiry::Erase { request_id, prefix: prefix.into() })
            }
            85..87 if is_free => (OWNER, Inquiry::Delete { request_id }),
            87..92 => return self.begin_transfer(),
            92..95 if self.past.policy.switch() => {
                self.note(format_args!("history is switched"));
                self.tally.switches += 1;
                self.past.upset();
                return self.crash_hub();
            }
            95.. => {
                let time = Duration::from_millis(self.random.u64(..8000));
                self.devices[device].offline_until = self.elapsed + time;
                return self.disconnect(device);
            }
            _ => return,
        };
        self.inquire(asker, inquiry);
    }

    fn inquire(&mut self, device: usize, inquiry: Inquiry) {
        self.ask(
            device,
            Question::History { room: self.room.clone(), inquiry: Box::new(inquiry) },
            false,
        );
    }

    fn ask(&mut self, device: usize, question: Question, is_transfer: bool) {
        let (id, model) = (self.devices[device].replica.ask(question.clone()), &self.past.model);
        let (head, kept_from) = (model.head(), model.kept_from);
        let asked = Asked { question, head, kept_from, is_upset: false, is_transfer };
        self.past.open.insert((device, id), asked);
    }

    /// A device has crashed, and its app repeats its questions with their ids.
    pub(super) fn ask_again(&mut self, device: usize) {
        let own = self.past.open.extract_if(.., |(asker, _), _| *asker == device);
        for (_, asked) in Vec::from_iter(own) {
            let id = self.devices[device].replica.ask(asked.question.clone());
            self.past.open.insert((device, id), asked);
        }
    }

    pub(super) fn take_replies(&mut self) -> Result<(), Broken> {
        for (device, id, reply) in std::mem::take(&mut self.past.replies) {
            let asked = self.past.open.remove(&(device, id)).expect("it has asked");
            let Question::History { inquiry, .. } = &asked.question else { continue };
            self.note(format_args!("device{device} has a reply to {inquiry:?}"));
            match inquiry.request_id() {
                _ if asked.is_transfer => self.go_on_with_transfer(&asked, reply)?,
                Some(_) => self.check_deed(device, &asked, inquiry, reply)?,
                None if asked.is_upset => {}
                None => self.check_finding(device, &asked, inquiry, reply)?,
            }
        }
        Ok(())
    }

    pub(super) fn check_past_ending(&mut self) -> Result<(), Broken> {
        let open = Vec::from_iter(self.past.open.values().map(|asked| &asked.question));
        Promise::Settles.require(open.is_empty(), format_args!("no reply to {open:?}"))?;
        self.past.policy.check_tended(&self.store, self.wall())?;
        self.check_rows()?;
        self.check_fates()
    }
}
