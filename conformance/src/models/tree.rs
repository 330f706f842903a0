//! The specification's lossless tree.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use syncline_crdt::{Crdt, Delta, NodeId, Seed, Tree, TreeDelta};

use super::replicas::Replicas;
use crate::facts::Object;

#[derive(Default)]
struct Labels(BTreeMap<String, NodeId>);

impl Labels {
    fn optional(&self, step: &mut Object, key: &str) -> Result<Option<NodeId>> {
        step.optional::<String>(key)?
            .map(|label| self.0.get(&label).copied().context("no such label"))
            .transpose()
    }

    fn node(&self, step: &mut Object, key: &str) -> Result<NodeId> {
        self.optional(step, key)?.with_context(|| format!("`{key}` is missing"))
    }

    fn create(
        &mut self,
        tree: &mut Tree,
        parent: NodeId,
        after: Option<NodeId>,
        spec: &mut Object,
    ) -> Result<NodeId> {
        let seed = match spec.optional::<Object>("leaf")? {
            Some(mut leaf) => {
                (Seed::Leaf(leaf.take("kind")?, leaf.take("text")?), leaf.finish()?).0
            }
            None => Seed::Element(spec.take("element")?),
        };
        let node = tree.create(parent, after, seed)?;
        self.0.insert(spec.take("label")?, node);
        self.create_children(tree, node, spec).map(|()| node)
    }

    fn create_children(
        &mut self,
        tree: &mut Tree,
        parent: NodeId,
        spec: &mut Object,
    ) -> Result<()> {
        let mut after = None;
        for mut child in spec.optional::<Vec<Object>>("children")?.unwrap_or_default() {
            after = Some(self.create(tree, parent, after, &mut child)?);
            child.finish()?;
        }
        Ok(())
    }

    fn edit(&mut self, tree: &mut Tree, step: &mut Object) -> Result<()> {
        match step.take::<String>("op")?.as_str() {
            "create" => {
                _ = self.create(
                    tree,
                    self.node(step, "parent")?,
                    self.optional(step, "after")?,
                    step,
                )?
            }
            "reorder" => tree.reorder(self.node(step, "node")?, self.optional(step, "after")?)?,
            "tombstone" => tree.remove(self.node(step, "node")?)?,
            "edit_leaf" => tree.edit_leaf(
                self.node(step, "node")?,
                step.take("at_byte")?,
                step.take("delete_bytes")?,
                &step.take::<String>("insert")?,
            )?,
            "split" => {
                let rest = tree.split_leaf(self.node(step, "node")?, step.take("at_byte")?)?;
                self.0.insert(step.take("new_label")?, rest);
            }
            "merge_leaves" => {
                tree.merge_leaves(self.node(step, "left")?, self.node(step, "right")?)?
            }
            other => bail!("unknown op {other:?}"),
        }
        Ok(())
    }
}

/// Sends what the receiver lacks: all of it, or the chosen operations in the chosen order.
fn send(replicas: &mut Replicas<Tree>, mut route: Object) -> Result<()> {
    let (from, to): (String, String) = (route.take("from")?, route.take("to")?);
    let version = replicas.get(&to)?.version();
    let parts = replicas.get(&from)?.delta_since(&version).into_parts();
    let chosen: Option<Vec<usize>> = route.optional("only")?.or(route.optional("order")?);
    for index in chosen.unwrap_or_else(|| (0..parts.len()).collect()) {
        replicas
            .get(&to)?
            .apply(&TreeDelta::decode(&parts.get(index).context("no such operation")?.encode())?)?;
    }
    route.finish()
}

pub fn replay(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let mut seed: Object = scenario.take("seed")?;
        let (mut replicas, mut labels, mut root) = (Replicas::new(seed.take("peer")?), Labels::default(), seed.take("tree")?);
        labels.create_children(replicas.get("a")?, NodeId::ROOT, &mut root)?;
        root.finish().and(seed.finish())?;
        if scenario.has("steps") {
            scenario.each("steps", |step| match step.optional("sync")?.or(step.optional("deliver")?) {
                Some(route) => send(&mut replicas, route),
                None if replicas.exchange(step)?.is_some() => Ok(()),
                None => labels.edit(replicas.on(step)?, step),
            })?;
        }
        let expect: Value = scenario.clone().take("expect")?;
        scenario.expect("expect", json!({
            "render": replicas.get("a")?.render(),
            "live_nodes": replicas.get("a")?.walk().count(),
            "render_on": replicas.facts_on(&expect, "render_on", |tree, _| json!(tree.render()))?,
            "converged": replicas.agreeing(&expect["converged"], |tree| json!([tree.render(), tree.version()])),
        }))
    })
}
