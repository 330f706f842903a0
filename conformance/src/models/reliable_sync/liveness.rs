//! Which documents are open in a live process, as an OR-set and LWW registers say.
//!
//! Each operation is made by a replica of its own, which has seen only the additions that it names.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use serde_json::json;
use syncline_crdt::{Crdt, LwwRegister, OrSet, PeerId, Stamp};
use syncline_wire::plain;

use crate::facts::Object;

#[derive(Clone)]
struct Cells {
    open: OrSet<String>,
    alive: BTreeMap<String, LwwRegister<bool>>,
}

impl Cells {
    fn new(peer: usize) -> Self {
        Self { open: OrSet::new(PeerId::new(peer as u64)), alive: BTreeMap::new() }
    }

    fn merged<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut cells = Self::new(0);
        parts.into_iter().for_each(|part| _ = cells.merge(part));
        cells
    }

    fn merge(&mut self, other: &Self) -> bool {
        let mut changed = self.open.merge(&other.open) == Ok(true);
        for (key, register) in &other.alive {
            changed |= self
                .alive
                .entry(key.clone())
                .or_insert_with(|| LwwRegister::new(PeerId::new(0)))
                .merge(register)
                == Ok(true);
        }
        changed
    }

    fn live_docs(&self) -> BTreeSet<&str> {
        let is_alive = |pid: &str| {
            self.alive.get(&format!("alive/{pid}")).and_then(LwwRegister::get) == Some(&true)
        };
        self.open
            .iter()
            .filter_map(|key| key.split_once('/'))
            .filter(|(_, pid)| is_alive(pid))
            .map(|(doc, _)| doc)
            .collect()
    }

    fn reading(&self) -> (BTreeSet<&String>, Vec<Option<&bool>>) {
        (self.open.iter().collect(), self.alive.values().map(LwwRegister::get).collect())
    }
}

/// The state of each operation's replica, and the operation that made each tag.
#[derive(Default)]
struct History {
    ops: Vec<Cells>,
    tags: BTreeMap<String, usize>,
    removed: BTreeSet<String>,
    stamps: Vec<Stamp>,
}

impl History {
    fn add(&mut self, key: String) -> Result<()> {
        let mut cells = Cells::new(self.ops.len() + 1);
        cells.open.insert(key)?;
        self.ops.push(cells);
        Ok(())
    }

    fn set(
        &mut self,
        key: String,
        value: bool,
        plain::Stamp { wall_time, logical, peer }: plain::Stamp,
    ) -> Result<()> {
        let stamp = Stamp { wall_micros: wall_time, logical, peer: PeerId::new(peer.get()) };
        let mut register = LwwRegister::new(PeerId::new(self.ops.len() as u64 + 1));
        register.set(value, stamp)?;
        self.stamps.push(stamp);
        self.ops.push(Cells { alive: [(key, register)].into(), ..Cells::new(0) });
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
            ("lww", None) => self.set(key, op.take("value")?, stamp),
            ("orset", Some("add")) => {
                self.tags.insert(op.take("tag")?, self.ops.len());
                self.add(key)
            }
            ("orset", Some("remove")) => {
                let mut cells = Cells::new(self.ops.len() + 1);
                for tag in op.take::<Vec<String>>("observed_tags")? {
                    cells.merge(&self.ops[*self.tags.get(&tag).context("no such tag")?]);
                    self.removed.insert(tag);
                }
                cells.open.remove(&key)?;
                self.ops.push(cells);
                Ok(())
            }
            other => bail!("unknown operation {other:?}"),
        }
    }
}

pub fn replay(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let (kind, key) = (scenario.optional("register_kind")?, scenario.optional::<String>("key")?);
        let mut history = History::default();
        if scenario.has("open_set") {
            scenario.each("open_set", |entry| {
                let key = entry.take("key")?;
                if entry.take("present")? { history.add(key) } else { Ok(()) }
            })?;
            for (pid, alive) in scenario.take::<BTreeMap<String, bool>>("alive_before")? {
                history.set(format!("alive/pid{pid}"), alive, plain::Stamp::default())?;
            }
        }
        let before = Cells::merged(&history.ops);
        match scenario.optional::<Object>("op")? {
            Some(mut op) => history.run(&mut op, None, None).and_then(|()| op.finish())?,
            None => scenario.each("ops", |op| history.run(op, kind.as_ref(), key.as_ref()))?,
        }
        scenario.optional::<Vec<String>>("replicas")?;

        let mut cells = Cells::merged(&history.ops);
        let redelivered = history.ops.iter().filter(|op| cells.merge(op)).count();
        let is_order_independent = Cells::merged(history.ops.iter().rev()).reading() == cells.reading();
        scenario.check_some(json!({ "reverse_order_equivalent": is_order_independent, "redeliver": redelivered == 0 }))?;
        let register = key.as_ref().and_then(|key| cells.alive.get(key));
        let is_present = key.as_ref().is_some_and(|key| cells.open.contains(key));
        let survivor = history.tags.keys().find(|tag| is_present && !history.removed.contains(*tag));
        scenario.expect("expect", json!({
            "present": is_present,
            "reason": survivor.map(|tag| format!("add_tag_{tag}_not_observed_by_remove")),
            "value": register.and_then(LwwRegister::get),
            "resolution": (register.and_then(LwwRegister::stamp) == history.stamps.iter().copied().max()).then_some("max_stamp"),
            "order_independent": is_order_independent,
            "redeliver_applied_count": redelivered,
            "live_docs_before": before.live_docs(),
            "live_docs_after": cells.live_docs(),
            "converged_live_docs": cells.live_docs(),
            "cascade": before.live_docs().difference(&cells.live_docs()).count() > 1,
            "per_doc_isolation": closing_one_leaves_the_rest(&cells)?,
        }))
    })
}

fn closing_one_leaves_the_rest(cells: &Cells) -> Result<bool> {
    for doc in cells.live_docs() {
        let mut closed = cells.clone();
        for key in cells.open.iter().filter(|key| key.split('/').next() == Some(doc)) {
            closed.open.remove(key)?;
        }
        if !cells.live_docs().difference(&closed.live_docs()).eq([&doc]) {
            return Ok(false);
        }
    }
    Ok(true)
}
