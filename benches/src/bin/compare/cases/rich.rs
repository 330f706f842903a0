//! `rich/`: the traces as rich text, with a mark every 50 edits and a typed block at each newline.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use syncline_benches::{Contender, Patch, Row, Trace, race};
use syncline_crdt::RichText;

use super::rich_editors::{Automerge, Loro, RichEditor, Step, Yrs};
use crate::Comparison;

const EDITS_PER_MARK: usize = 50;
const MARKED: usize = 20;
/// A peer that needs this many times as long as another cannot be the fastest, so it sits out.
const HOPELESS: u32 = 2;

type Script = Rc<Vec<Vec<Step>>>;

/// What one library brings to each case. It is absent from those in which it is hopeless.
struct Entry {
    local: Option<Contender<'static, String>>,
    remote: Option<Contender<'static, String>>,
    load: Option<Contender<'static, String>>,
    size: (usize, &'static str),
}

pub fn run(comparison: &mut Comparison) -> Result<()> {
    const FAMILIES: [&str; 4] = ["rich/local/", "rich/remote/", "rich/load/", "rich/size/"];
    let mut files = std::collections::BTreeMap::new();
    for family in FAMILIES {
        files.extend(
            comparison.trace_cases(family)?.into_iter().map(|(_, file)| (file.name.clone(), file)),
        );
    }
    // Replaying takes some peers minutes, so each does it once for all four cases.
    for (name, file) in files {
        let Some(trace) = file.read_sequential()?.map(Trace::into_ascii) else { continue };
        let (script, cases, mut best) =
            (script(&trace), FAMILIES.map(|family| format!("{family}{name}")), [Duration::MAX; 2]);
        let mut ours = enter::<RichText>(&script, &mut best.clone())?;
        let mut peers = [
            enter::<Loro>(&script, &mut best)?,
            enter::<Yrs>(&script, &mut best)?,
            enter::<Automerge>(&script, &mut best)?,
        ];
        let parts: [fn(&mut Entry) -> _; 3] =
            [|it| it.local.take(), |it| it.remote.take(), |it| it.load.take()];
        for (case, part) in cases.iter().zip(parts) {
            if comparison.wants(case) {
                let ours = part(&mut ours).context("we never sit out")?;
                comparison.report(&race(
                    case,
                    &trace.end,
                    ours,
                    peers.iter_mut().filter_map(part).collect(),
                )?)?;
            }
        }
        let (theirs, peer) = peers.iter().map(|peer| peer.size).min().context("there are peers")?;
        if comparison.wants(&cases[3]) {
            comparison.report(&Row::cost(
                &cases[3],
                "bytes",
                ours.size.0 as f64,
                peer,
                theirs as f64,
            ))?;
        }
    }
    Ok(())
}

/// A mark covers the 20 positions before the caret. Marks and blocks take turns among a few types.
fn script(trace: &Trace) -> Script {
    let (mut edits, mut kinds) = (0, ["heading", "quote", "bullet"].into_iter().cycle());
    let mut steps_of = |Patch { pos, delete, insert }: &Patch| {
        let (mut steps, mut pos, mut delete) = (Vec::new(), *pos, *delete);
        for (number, line) in insert.split('\n').enumerate() {
            if number > 0 {
                steps.extend(kinds.next().map(|kind| Step::Block(pos, kind)));
                pos += 1;
            }
            steps.extend(
                (delete + line.len() > 0).then(|| Step::Splice(pos, delete, line.to_owned())),
            );
            (pos, delete) = (pos + line.len(), 0);
        }
        edits += 1;
        let name = ["bold", "italic", "link"][edits / EDITS_PER_MARK % 3];
        steps.extend(
            (edits % EDITS_PER_MARK == 0 && pos > 0)
                .then(|| Step::Mark(pos.saturating_sub(MARKED)..pos, name)),
        );
        steps
    };
    Rc::new(
        trace
            .transactions()
            .map(|patches| patches.iter().flat_map(&mut steps_of).collect())
            .collect(),
    )
}

/// Whether a job's parts end before it is hopeless.
fn qualifies<T>(
    best: &mut Duration,
    parts: &[T],
    mut work: impl FnMut(&T) -> Result<()>,
) -> Result<bool> {
    let start = Instant::now();
    for some in parts.chunks(64) {
        some.iter().try_for_each(&mut work)?;
        if start.elapsed() / HOPELESS > *best {
            return Ok(false);
        }
    }
    *best = start.elapsed().min(*best);
    Ok(true)
}

fn enter<E: RichEditor>(
    script: &Script,
    [best_local, best_remote]: &mut [Duration; 2],
) -> Result<Entry> {
    let (mut author, mut updates) = (E::new(true)?, Vec::new());
    script.iter().try_for_each(|steps| author.edit(steps, Some(&mut updates)))?;
    let ([smallest, saved], mut writer, mut reader) =
        (author.save()?, E::new(true)?, E::new(false)?);
    let is_local = qualifies(best_local, script, |steps| writer.edit(steps, None))?;
    let is_remote = qualifies(best_remote, &updates, |update| reader.receive(update))?;
    let script = Rc::clone(script);
    let local = move || {
        let mut editor = E::new(true)?;
        script.iter().try_for_each(|steps| editor.edit(steps, None)).and_then(|()| editor.read())
    };
    let remote = move || {
        let mut reader = E::new(false)?;
        updates.iter().try_for_each(|update| reader.receive(update)).and_then(|()| reader.read())
    };
    let load = move || {
        let mut editor = E::load(&saved)?;
        let read = editor.read()?;
        editor.edit(&[Step::Splice(read.len() / 2, 0, "x".into())], None).map(|()| read)
    };
    Ok(Entry {
        local: is_local.then(|| Contender::new(E::NAME, local)),
        remote: is_remote.then(|| Contender::new(E::NAME, remote)),
        load: Some(Contender::new(E::NAME, load)),
        size: (smallest.len(), E::NAME),
    })
}
