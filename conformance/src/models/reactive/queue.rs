//! A queue, with a reader for each thing that can be read of it.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use syncline_reactive::{Error, Graph, PopError, PushError, Queue};

use super::keyed::reader;
use crate::facts::Object;

type Read = fn(Queue<String>, &mut Graph) -> Result<Value, Error>;

const READS: [(&str, Read); 6] = [
    ("elements", |queue, graph| Ok(queue.items(graph)?.cloned().collect())),
    ("head", |queue, graph| Ok(queue.head(graph)?.cloned().into())),
    ("len", |queue, graph| queue.len(graph).map(Value::from)),
    ("is_empty", |queue, graph| queue.is_empty(graph).map(Value::from)),
    ("is_full", |queue, graph| queue.is_full(graph).map(Value::from)),
    ("closed", |queue, graph| queue.is_closed(graph).map(Value::from)),
];

pub fn replay(fixture: &mut Object) -> Result<()> {
    // These say in words what the steps check.
    fixture.optional::<Object>("invariants")?;
    let (graph, mut initial): (_, Object) = (&mut Graph::new(), fixture.take("initial")?);
    let queue = Queue::bounded(graph, initial.optional("capacity")?.unwrap_or(usize::MAX));
    initial.check(json!({ "elements": [], "closed": false }))?;
    fixture.each("steps", |step| {
        let readers =
            READS.map(|(_, read)| reader(graph, move |graph| read(queue, graph).map(drop)));
        let returned = run(graph, queue, step.take("op")?)?;
        step.check_some(json!({ "returns": returned }))?;
        let mut facts = json!({});
        for ((name, read), reader) in READS.into_iter().zip(readers) {
            facts["invalidates"][name] = (!graph.is_fresh(reader?)).into();
            facts[name] = read(queue, graph)?;
        }
        step.take::<Object>("expected")?.check_within(facts)
    })
}

fn run(graph: &mut Graph, queue: Queue<String>, mut op: Object) -> Result<Option<String>> {
    op.optional::<u64>("producer")?;
    let returned = match op.take::<String>("type")?.as_str() {
        "push" | "try_push" => match queue.push(graph, op.take("value")?) {
            Err(PushError::Full(_)) => Some("Full".into()),
            Err(PushError::Closed(_)) => Some("Closed".into()),
            pushed => pushed.map(|()| None)?,
        },
        "pop" | "try_pop" => Some(match queue.pop(graph) {
            Err(PopError::Empty) => "Empty".into(),
            Err(PopError::Closed) => "Closed".into(),
            popped => popped?,
        }),
        "close" => queue.close(graph).map(|()| None)?,
        "batch" => {
            let ops: Vec<Object> = op.take("ops")?;
            graph.batch(|graph| {
                Ok(ops.into_iter().try_fold(None, |_, op| run(graph, queue, op)))
            })??
        }
        other => bail!("unknown op {other:?}"),
    };
    op.finish().map(|()| returned)
}
