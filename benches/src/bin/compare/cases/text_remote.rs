//! `text/remote/`: a reader decodes and applies one update per transaction, and reads the text.

use std::time::{Duration, Instant};

use anyhow::Result;
use diamond_types::list::ListCRDT;
use jumprope::{JumpRope, JumpRopeBuf};
use loro::LoroDoc;
use syncline_benches::{Contender, Trace, race};
use syncline_crdt::Text;

use super::editors::{Cola, Editor, Yrs};
use crate::Comparison;

/// A peer that needs this many times as long as another cannot be the fastest, so it sits out.
const HOPELESS: u32 = 4;

pub fn run(comparison: &mut Comparison) -> Result<()> {
    comparison.for_each_trace("text/remote/", |case, trace| {
        let (trace, mut best) = (trace.into_ascii(), Duration::MAX);
        let peers = [
            qualify::<Cola<JumpRope>>,
            qualify::<Cola<JumpRopeBuf>>,
            qualify::<Yrs>,
            qualify::<ListCRDT>,
            qualify::<LoroDoc>,
        ];
        let peers = peers.into_iter().filter_map(|qualify| qualify(&trace, &mut best).transpose());
        race(
            case,
            &trace.end,
            contender::<Text>(updates::<Text>(&trace)?),
            peers.collect::<Result<_>>()?,
        )
    })
}

fn updates<E: Editor>(trace: &Trace) -> Result<Vec<Vec<u8>>> {
    let mut updates = Vec::new();
    E::replay(trace, Some(&mut updates))?;
    Ok(updates)
}

fn qualify<E: Editor>(
    trace: &Trace,
    best: &mut Duration,
) -> Result<Option<Contender<'static, String>>> {
    let (updates, mut reader, start) = (updates::<E>(trace)?, E::new(2), Instant::now());
    for some in updates.chunks(256) {
        some.iter().try_for_each(|update| reader.receive(update))?;
        if start.elapsed() / HOPELESS > *best {
            return Ok(None);
        }
    }
    *best = start.elapsed().min(*best);
    Ok(Some(contender::<E>(updates)))
}

fn contender<E: Editor>(updates: Vec<Vec<u8>>) -> Contender<'static, String> {
    Contender::new(E::NAME, move || {
        let mut reader = E::new(2);
        updates.iter().try_for_each(|update| reader.receive(update))?;
        Ok(reader.text())
    })
}
