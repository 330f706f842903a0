//! Keyed maps and trees. A reader counts as invalidated if the graph would look at it again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Value, json};
use syncline_reactive::{Computed, ComputedMap, Error, Graph, KeyedEdit, SourceMap, SourceTree};

use crate::facts::Object;

type Map = SourceMap<String, i64>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ordered<V> {
    order: Vec<String>,
    values: BTreeMap<String, V>,
}

impl<V> Ordered<V> {
    fn entries(mut self) -> Result<Vec<(String, V)>> {
        self.order
            .into_iter()
            .map(|key| self.values.remove_entry(&key).context("a key has no value"))
            .collect()
    }
}

/// A computed value that has made one read.
pub fn reader(
    graph: &mut Graph,
    read: impl Fn(&mut Graph) -> Result<(), Error> + Send + 'static,
) -> Result<Computed<()>> {
    let reader = graph.computed(read);
    Ok(graph.get(reader).map(|()| reader)?)
}

fn value_readers(graph: &mut Graph, map: Map) -> Result<BTreeMap<String, Computed<()>>> {
    let keys = map.keys(graph)?.to_vec();
    keys.into_iter()
        .map(|key| Ok((key.clone(), reader(graph, move |graph| map.get(graph, &key).map(drop))?)))
        .collect()
}

pub fn replay_map(fixture: &mut Object) -> Result<()> {
    let graph = &mut Graph::new();
    let map = Map::new(graph);
    if let Some(mut change) = fixture.optional::<Object>("reconcile")? {
        map.reconcile(graph, change.take::<Ordered<_>>("prior")?.entries()?)?;
        let facts = reconcile(graph, map, change.take("target")?)?;
        return change.finish().and_then(|()| fixture.expect("expected", facts));
    }
    map.reconcile(graph, fixture.take::<Ordered<_>>("initial")?.entries()?)?;
    fixture.each("steps", |step| {
        let values = value_readers(graph, map)?;
        let cells = values.keys().map(|key| map.cell(graph, key)).collect::<Result<Vec<_>, _>>()?;
        let membership = reader(graph, move |graph| map.len(graph).map(drop))?;
        let order = reader(graph, move |graph| map.keys(graph).map(drop))?;
        edit(graph, map, step.take("op")?)?;

        let keys = map.keys(graph)?.to_vec();
        let stale =
            values.iter().filter(|(key, reader)| keys.contains(key) && !graph.is_fresh(**reader));
        let mut facts = json!({
            "order": keys,
            "membership": BTreeSet::from_iter(&keys),
            "invalidates": {
                "value": Vec::from_iter(stale.map(|(key, _)| key)),
                "membership": !graph.is_fresh(membership),
                "order": !graph.is_fresh(order),
            },
        });
        for key in &keys {
            facts["values"][key] = map.get(graph, key)?.into();
        }
        for (key, cell) in values.keys().zip(cells) {
            facts["handle_stable"][key] = (map.cell(graph, key)? == cell).into();
        }
        step.take::<Object>("expected")?.check_within(facts)
    })
}

fn edit(graph: &mut Graph, map: Map, mut op: Object) -> Result<()> {
    let key = op.take("key")?;
    match op.take::<String>("type")?.as_str() {
        "set_value" => map.set(graph, key, op.take("value")?)?,
        "insert" if op.take::<String>("at")? == "end" => map.set(graph, key, op.take("value")?)?,
        "remove" => ensure!(map.remove(graph, &key)?, "no such key"),
        "move_to" => map.move_to(graph, &key, op.take("index")?)?,
        "move_before" => map.move_before(graph, &key, &op.take("before")?)?,
        "move_after" => map.move_after(graph, &key, &op.take("after")?)?,
        other => bail!("unknown op {other:?}"),
    }
    op.finish()
}

fn reconcile(graph: &mut Graph, map: Map, target: Ordered<i64>) -> Result<Value> {
    let (mut readers, mut ops) = (value_readers(graph, map)?, Vec::new());
    for edit in map.reconcile(graph, target.entries()?)? {
        let (op, key) = match &edit {
            KeyedEdit::Remove { key } => (json!({ "type": "remove", "key": key }), key),
            KeyedEdit::Insert { key, after } => {
                (json!({ "type": "insert", "key": key, "after": after }), key)
            }
            KeyedEdit::Move { key, after } => {
                (json!({ "type": "move", "key": key, "after": after }), key)
            }
        };
        readers.remove(key);
        ops.push(op);
    }
    readers.retain(|_, reader| graph.is_fresh(*reader));
    Ok(
        json!({ "ops": ops, "result_order": map.keys(graph)?, "stable_keys_not_invalidated": Vec::from_iter(readers.keys()) }),
    )
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Branch {
    id: String,
    value: i64,
    children: Option<Ordered<Branch>>,
}

pub fn replay_tree(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let (graph, root): (_, Branch) = (&mut Graph::new(), scenario.take("tree")?);
        let tree = SourceTree::new(graph, root.id.clone(), root.value)?;
        let (mut ids, mut below) = (vec![root.id.clone()], vec![root]);
        while let Some(parent) = below.pop() {
            for (_, child) in parent.children.map_or(Ok(Vec::new()), Ordered::entries)? {
                tree.push(graph, &parent.id, child.id.clone(), child.value)?;
                ids.push(child.id.clone());
                below.push(child);
            }
        }
        let own: fn(i64) -> i64 = match scenario.take::<String>("fold")?.as_str() {
            "sum" => |value| value,
            "count_positive" => |value| i64::from(value > 0),
            other => bail!("unknown fold {other:?}"),
        };
        let fold = tree.fold(graph, move |value, below| own(*value) + below.iter().sum::<i64>());
        let results = |graph: &mut Graph| {
            Value::from_iter(ids.iter().map(|id| (id.clone(), fold.get(graph, id).ok())))
        };
        scenario.expect("expect_initial", results(graph))?;

        let mut readers = BTreeMap::new();
        for id in &ids {
            let (fold, own) = (fold.clone(), id.clone());
            readers.insert(id, reader(graph, move |graph| fold.get(graph, &own).map(drop))?);
        }
        if let Some(mut edit) = scenario.optional::<Object>("edit")? {
            tree.set(graph, &edit.take("id")?, edit.take("value")?)?;
            edit.finish()?;
        }
        if let Some(mut removal) = scenario.optional::<Object>("remove_child")? {
            let child = removal.take("child")?;
            ensure!(
                tree.children(graph, &removal.take("parent")?)?.contains(&child),
                "no such child"
            );
            tree.remove(graph, &child)?;
            removal.finish()?;
        }
        let cached = Vec::from_iter(
            readers
                .iter()
                .map(|(id, reader)| (format!("sibling_{id}_cached"), graph.is_fresh(*reader))),
        );
        let mut facts = results(graph);
        cached.into_iter().for_each(|(key, is_cached)| facts[key] = is_cached.into());
        let before = graph.counts();
        graph.get(readers[&ids[0]])?;
        facts["downstream_consumer_reran"] = (graph.counts() != before).into();
        scenario.expect("expect_after", facts)
    })
}

/// The same entries made at the start, and each by its first read.
pub fn replay_family(fixture: &mut Object) -> Result<()> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Entry {
        kind: String,
        val: i64,
    }

    let mut spec: Object = fixture.take("spec")?;
    let mut entries: BTreeMap<String, Entry> = spec.optional("entries")?.unwrap_or_default();
    let values: BTreeMap<String, i64> = spec.optional("val")?.unwrap_or_default();
    entries
        .extend(values.into_iter().map(|(key, val)| (key, Entry { kind: "computed".into(), val })));
    spec.finish()?;

    let graph = &mut Graph::new();
    let (sources, eager, lazy) =
        (Map::new(graph), ComputedMap::new(graph), ComputedMap::new(graph));
    for (key, &Entry { ref kind, val }) in &entries {
        match kind.as_str() {
            "source" => sources.set(graph, key.clone(), val)?,
            "computed" => _ = eager.insert_computed(graph, key.clone(), move |_| Ok(val))?,
            other => bail!("unknown kind {other:?}"),
        }
    }
    let present = |graph: &mut Graph, map: ComputedMap<String, i64>| {
        Ok::<_, Error>([sources.keys(graph)?.to_vec(), map.keys(graph)?.to_vec()].concat())
    };
    let read = |graph: &mut Graph, map: ComputedMap<String, i64>, key: String| {
        let val = entries.get(&key).context("no such key")?.val;
        anyhow::Ok(
            sources
                .get(graph, &key)?
                .map_or_else(|| map.get_or_compute(graph, key, move |_| Ok(val)), Ok)?,
        )
    };
    let mut facts = json!({
        "default_mode": "eager",
        "eager_present": present(graph, eager)?,
        "lazy_present_at_build": present(graph, lazy)?,
    });
    let mut counts = Vec::new();
    for key in fixture.take::<Vec<String>>("reads")? {
        read(graph, lazy, key)?;
        counts.push(present(graph, lazy)?.len());
    }
    facts["present_after_each_read"] = counts.into();
    facts["lazy_present_after_reads"] = present(graph, lazy)?.into();
    for key in entries.keys() {
        let value = read(graph, eager, key.clone())?;
        ensure!(read(graph, lazy, key.clone())? == value, "the modes differ on {key:?}");
        facts["observe"][key] = value.into();
    }
    fixture.expect("expected", facts)
}
