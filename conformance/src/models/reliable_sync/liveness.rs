//! Which documents are open in a live process.
//!
//! Each operation is made on a plane of its own, which has seen only the additions that it names
//! and those of its own peer.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use serde_json::json;
use syncline_replica::CrdtPlane;
use syncline_wire::PeerId;
use syncline_wire::plain::{CrdtSync, Stamp};

use crate::facts::Object;

fn merged<'a>(peer: PeerId, frames: impl IntoIterator<Item = &'a CrdtSync>) -> Result<CrdtPlane> {
    let mut plane = CrdtPlane::new(peer);
    frames.into_iter().try_for_each(|frame| plane.ingest(frame).map(drop))?;
    Ok(plane)
}

fn reader<'a>(frames: impl IntoIterator<Item = &'a CrdtSync>) -> Result<CrdtPlane> {
    merged(PeerId::new(0), frames)
}

/// Splits `docA/pid100` or `alive/pid100`.
fn parts(key: &str) -> Result<(&str, &str)> {
    key.split_once('/').context("a key has two segments")
}

#[derive(Default)]
struct History {
    frames: Vec<CrdtSync>,
    /// The peer and the frame of each addition.
    tags: BTreeMap<String, (PeerId, CrdtSync)>,
    removed: BTreeSet<String>,
    latest_word: Option<(Stamp, bool)>,
}

impl History {
    fn open(&mut self, key: &str, tag: String, stamp: Stamp) -> Result<()> {
        let own = self.tags.values().filter(|(peer, _)| *peer == stamp.peer);
        let (document, process) = parts(key)?;
        let frame = merged(stamp.peer, own.map(|(_, frame)| frame))?.open(
            document,
            process,
            stamp.wall_time,
        )?;
        self.frames.push(frame.clone());
        self.tags.insert(tag, (stamp.peer, frame));
        Ok(())
    }

    fn close(&mut self, key: &str, tags: Vec<String>, stamp: Stamp) -> Result<()> {
        let seen = tags.iter().map(|tag| Ok(&self.tags.get(tag).context("no such tag")?.1));
        let (document, process) = parts(key)?;
        let mut plane = merged(stamp.peer, seen.collect::<Result<Vec<_>>>()?)?;
        self.frames.push(plane.close(document, process, stamp.wall_time)?);
        self.removed.extend(tags);
        Ok(())
    }

    fn set_alive(&mut self, process: &str, is_alive: bool, stamp: Stamp) -> Result<()> {
        self.frames.push(CrdtPlane::new(stamp.peer).set_alive(
            process,
            is_alive,
            stamp.wall_time,
        )?);
        self.latest_word = self.latest_word.max(Some((stamp, is_alive)));
        Ok(())
    }

    fn run(&mut self, op: &mut Object, kind: Option<&String>, key: Option<&String>) -> Result<()> {
        let kind = op
            .optional("register_kind")?
            .or(kind.cloned())
            .context("`register_kind` is missing")?;
        let key = op.optional("key")?.or(key.cloned()).context("`key` is missing")?;
        let stamp = op.take("stamp")?;
        match (kind.as_str(), op.optional::<String>("op")?.as_deref()) {
            ("lww", None) => self.set_alive(parts(&key)?.1, op.take("value")?, stamp),
            ("orset", Some("add")) => self.open(&key, op.take("tag")?, stamp),
            ("orset", Some("remove")) => self.close(&key, op.take("observed_tags")?, stamp),
            other => bail!("unknown operation {other:?}"),
        }
    }

    fn set_up(&mut self, scenario: &mut Object) -> Result<()> {
        scenario.each("open_set", |entry| {
            let key: String = entry.take("key")?;
            if entry.take("present")? {
                self.open(&key, key.clone(), Stamp::default())
            } else {
                Ok(())
            }
        })?;
        let mut alive = scenario.take::<BTreeMap<String, bool>>("alive_before")?.into_iter();
        alive.try_for_each(|(pid, is_alive)| {
            self.set_alive(&format!("pid{pid}"), is_alive, Stamp::default())
        })
    }
}

pub fn replay(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let (kind, key) = (scenario.optional("register_kind")?, scenario.optional::<String>("key")?);
        let mut history = History::default();
        if scenario.has("open_set") {
            history.set_up(scenario)?;
        }
        let before = reader(&history.frames)?.live_documents();
        match scenario.optional::<Object>("op")? {
            Some(mut op) => history.run(&mut op, None, None).and_then(|()| op.finish())?,
            None => scenario.each("ops", |op| history.run(op, kind.as_ref(), key.as_ref()))?,
        }
        scenario.optional::<Vec<String>>("replicas")?;

        let mut plane = reader(&history.frames)?;
        let redelivered = history.frames.iter().map(|frame| plane.ingest(frame)).sum::<Result<usize, _>>()?;
        let is_order_independent = reader(history.frames.iter().rev())?.since(&[]) == plane.since(&[]);
        scenario.check_some(json!({ "reverse_order_equivalent": is_order_independent, "redeliver": redelivered == 0 }))?;
        let key = key.as_deref().map(parts).transpose()?;
        let is_alive = key.map(|(_, process)| plane.is_alive(process));
        let is_present = plane.openings().any(|opening| Some(opening) == key);
        let survivor = history.tags.keys().find(|tag| is_present && !history.removed.contains(*tag));
        let live = plane.live_documents();
        scenario.expect("expect", json!({
            "present": is_present,
            "reason": survivor.map(|tag| format!("add_tag_{tag}_not_observed_by_remove")),
            "value": is_alive,
            "resolution": (is_alive == history.latest_word.map(|(_, word)| word)).then_some("max_stamp"),
            "order_independent": is_order_independent,
            "redeliver_applied_count": redelivered,
            "live_docs_before": before,
            "live_docs_after": live,
            "converged_live_docs": live,
            "cascade": before.difference(&live).count() > 1,
            "per_doc_isolation": closing_one_leaves_the_rest(&plane)?,
        }))
    })
}

fn closing_one_leaves_the_rest(plane: &CrdtPlane) -> Result<bool> {
    let live = plane.live_documents();
    for closed in &live {
        let mut copy = reader([&plane.since(&[])])?;
        for (document, process) in plane.openings().filter(|(document, _)| document == closed) {
            copy.close(document, process, 0)?;
        }
        if !live.difference(&copy.live_documents()).eq([closed]) {
            return Ok(false);
        }
    }
    Ok(true)
}
