//! Turning saves into runs and back, for the queue and for links.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use syncline_wire::native::{Change, Op, Run, Save, SaveId, Target, WriterId};

use super::{CrdtError, LiveDelta, attachments};
use crate::limits::{OVERHEAD_BYTES, save_size};

/// Fewer saves than this gain too little from packing.
pub(crate) const SHORTEST_RUN: usize = 16;

/// The most saves that the runs of one frame may hold.
pub(crate) const MOST_IN_RUNS: usize = 1 << 14;

/// The change and the delta of a save that can be in a run.
pub(crate) fn member(save: &Save) -> Option<(&Change, &Bytes)> {
    let Save { id, builds_on, conditions, changes, deadline: None, once: None, call: None } = save
    else {
        return None;
    };
    let before = SaveId { sequence: id.sequence.checked_sub(1)?, ..*id };
    let [change @ Change { op: Op::Edit { kind, delta }, recreate: false, target, .. }] =
        &changes[..]
    else {
        return None;
    };
    let fits = *builds_on == [before]
        && conditions.is_empty()
        && (matches!(target, Target::Generation(_)) || *target == Target::SameAs(before))
        && LiveDelta::fits_pack(*kind, delta)
        && attachments::of_save(save).next().is_none();
    fits.then_some((change, delta))
}

/// Whether two saves can follow each other in a run.
pub(crate) fn continues(earlier: &Save, later: &Save) -> bool {
    let (Some((one, _)), Some((next, _))) = (member(earlier), member(later)) else { return false };
    let targets = match (one.target, next.target) {
        (Target::SameAs(_), Target::SameAs(_)) => true,
        (one, next) => one == next,
    };
    let kinds = matches!((&one.op, &next.op), (Op::Edit { kind, .. }, Op::Edit { kind: other, .. }) if kind == other);
    later.builds_on[0] == earlier.id && one.key == next.key && targets && kinds
}

/// The run that these saves would be, without its deltas.
fn describe<'a>(mut saves: impl ExactSizeIterator<Item = &'a Save>) -> Option<Run> {
    let (count, first) = (saves.len().try_into().ok()?, saves.next()?);
    let Change { key, target, op: Op::Edit { kind, .. }, .. } = member(first)?.0 else {
        return None;
    };
    let generation = if let Target::Generation(epoch) = target { Some(*epoch) } else { None };
    Some(Run::new(first.id, count, key.clone(), *kind, generation))
}

/// Packs saves that [continue](continues) each other.
pub(crate) fn pack<'a>(saves: impl ExactSizeIterator<Item = &'a Save> + Clone) -> Option<Run> {
    let mut run = describe(saves.clone())?;
    let mut deltas = saves.filter_map(|save| match &save.changes.first()?.op {
        Op::Edit { delta, .. } => Some(&delta[..]),
        _ => None,
    });
    run.deltas = LiveDelta::pack(run.kind, &mut deltas)?.into();
    Some(run)
}

/// The sequence numbers of a run's saves.
fn sequences(Run { first, count, .. }: &Run) -> Result<Range<u64>, CrdtError> {
    let end = first.sequence.checked_add((*count).into());
    let end = end.filter(|_| first.sequence > 0 && *count as usize <= MOST_IN_RUNS);
    Ok(first.sequence..end.ok_or(CrdtError::LongRun)?)
}

fn save_in(run: &Run, sequence: u64, delta: Bytes) -> Save {
    let before = SaveId { sequence: sequence - 1, ..run.first };
    let target = run.generation.map_or(Target::SameAs(before), Target::Generation);
    let op = Op::Edit { kind: run.kind, delta };
    let change = Change { key: run.key.clone(), target, recreate: false, op };
    Save { builds_on: vec![before], ..Save::new(SaveId { sequence, ..run.first }, vec![change]) }
}

/// The saves of a run.
pub(crate) fn unpack(run: &Run) -> Result<Vec<Save>, CrdtError> {
    let (sequences, mut bytes, mut ranges) = (sequences(run)?, Vec::new(), Vec::new());
    LiveDelta::unpack(run.kind, &run.deltas, run.count as usize, &mut |delta| {
        ranges.push(bytes.len()..bytes.len() + delta.len());
        bytes.extend_from_slice(delta);
    })?;
    let bytes = Bytes::from(bytes);
    let save = |(sequence, range)| save_in(run, sequence, bytes.slice(range));
    Ok(sequences.zip(ranges).map(save).collect())
}

/// A run's last save, with the edits of all of them, if its kind can join them.
fn join(run: &Run) -> Option<Save> {
    let delta = LiveDelta::joined(run.kind, &run.deltas)?.encode().into();
    Some(save_in(run, sequences(run).ok()?.next_back()?, delta))
}

/// Takes the runs out of a frame's saves. Those that the receiver `has` go without their deltas.
pub(crate) fn fold(saves: &mut Vec<Save>, has: impl Fn(SaveId) -> bool) -> Vec<Run> {
    if saves.len() < SHORTEST_RUN {
        return Vec::new();
    }
    let (mut runs, mut is_folded, mut place, mut space) = (Vec::new(), Vec::new(), 0, MOST_IN_RUNS);
    for chunk in saves.chunk_by(|one, next| continues(one, next) && has(one.id) == has(next.id)) {
        let run = match (SHORTEST_RUN..=space).contains(&chunk.len()) {
            true if has(chunk[0].id) => describe(chunk.iter()),
            true => pack(chunk.iter()),
            false => None,
        };
        is_folded.resize(is_folded.len() + chunk.len(), run.is_some());
        match run {
            Some(mut run) => {
                (run.place, space) = (place, space - chunk.len());
                runs.push(run);
            }
            None => place += chunk.len() as u32,
        }
    }
    let mut is_folded = is_folded.into_iter();
    saves.retain(|_| is_folded.next() == Some(false));
    runs
}

/// What the receiver of a frame has to do with its runs.
pub(crate) trait Receiver {
    /// A save that came without its delta.
    fn own(&self, _id: SaveId) -> Option<Save> {
        None
    }

    /// Whether only the result of a writer's saves matters, and not each of them.
    fn only_reads(&self, _writer: WriterId) -> bool {
        false
    }
}

/// The hub, which judges each save.
impl Receiver for () {}

/// Puts runs back among a frame's saves, unless they take more than `max_bytes`. Returns the indexes of the saves that
/// stand for a whole run, each with its length.
pub(crate) fn unfold(
    saves: &mut Vec<Save>,
    runs: &[Run],
    mut max_bytes: usize,
    receiver: &impl Receiver,
) -> Result<BTreeMap<usize, u32>, CrdtError> {
    let count: u64 = runs.iter().map(|run| u64::from(run.count)).sum();
    if count > MOST_IN_RUNS.min(max_bytes / OVERHEAD_BYTES) as u64 {
        return Err(CrdtError::LongRun);
    }
    let (mut others, mut placed, mut joined) =
        (std::mem::take(saves).into_iter(), 0, BTreeMap::new());
    for run in runs {
        saves.extend(others.by_ref().take(run.place.saturating_sub(placed) as usize));
        placed = placed.max(run.place);
        let id = |offset| SaveId { sequence: run.first.sequence.wrapping_add(offset), ..run.first };
        let unfolded = match run.deltas.is_empty() {
            true => (0..run.count.into())
                .map(|offset| receiver.own(id(offset)))
                .collect::<Option<_>>()
                .ok_or(CrdtError::NotAtHand)?,
            false
                if receiver.only_reads(run.first.writer)
                    && let Some(all) = join(run) =>
            {
                joined.insert(saves.len(), run.count);
                vec![all]
            }
            false => unpack(run)?,
        };
        max_bytes = max_bytes
            .checked_sub(unfolded.iter().map(save_size).sum())
            .ok_or(CrdtError::LongRun)?;
        saves.extend(unfolded);
    }
    saves.extend(others);
    Ok(joined)
}

#[cfg(test)]
mod tests {
    use syncline_crdt::{Crdt, Delta, PeerId, Text};
    use syncline_wire::native::CrdtKind;

    use super::*;
    use crate::cell::Live;

    /// Keystrokes, with a long paste among them.
    fn typing() -> Vec<Save> {
        let (writer, mut text) = (WriterId::from_random(1), Text::new(PeerId::new(1)));
        let save = |sequence: u64| {
            let typed = "é".repeat(if sequence == 20 { 5000 } else { 1 });
            let delta = text.record(|text| text.insert(text.len() / 2, &typed)).1.encode().into();
            let before = SaveId { writer, sequence: sequence - 1 };
            let (key, op) = ("t".parse().unwrap(), Op::Edit { kind: CrdtKind::Text, delta });
            let change = Change { key, target: Target::SameAs(before), recreate: false, op };
            Save { builds_on: vec![before], ..Save::new(SaveId { writer, sequence }, vec![change]) }
        };
        (2..40).map(save).collect()
    }

    #[test]
    fn a_paste_does_not_end_a_run() {
        let mut saves = typing();
        let runs = fold(&mut saves, |_| false);
        assert_eq!((saves.len(), runs.len()), (0, 1));
        assert!(runs[0].deltas.len() < 1000);
        unfold(&mut saves, &runs, 1 << 20, &()).unwrap();
        assert_eq!(saves, typing());
    }

    #[test]
    fn a_reader_gets_a_run_as_one_save_with_the_same_effect() {
        struct Reader;
        impl Receiver for Reader {
            fn only_reads(&self, _: WriterId) -> bool {
                true
            }
        }
        let text_after = |saves: &[Save]| {
            let deltas = saves.iter().map(|save| member(save).unwrap().1.clone());
            let live = Live::restore(CrdtKind::Text, Live::READER, &[], &Vec::from_iter(deltas));
            live.unwrap().encode()
        };
        let mut saves = typing();
        let runs = fold(&mut saves, |_| false);
        assert_eq!(unfold(&mut saves, &runs, 1 << 20, &Reader).unwrap(), [(0, 38)].into());
        assert_eq!((saves.len(), text_after(&saves)), (1, text_after(&typing())));
    }

    #[test]
    fn a_damaged_run_is_refused_or_stays_within_its_limit() {
        let (run, mut random) = (pack(typing().iter()).unwrap(), fastrand::Rng::with_seed(1));
        let mut refused = 0;
        for _ in 0..3000 {
            let (mut damaged, mut bytes, mut saves) =
                (run.clone(), run.deltas.to_vec(), Vec::new());
            match random.u8(..8) {
                0 => damaged.count = random.u32(..) >> random.u8(..32),
                1 => damaged.first.sequence = u64::MAX - random.u64(..80),
                2 => damaged.kind = CrdtKind::Set,
                3 => bytes.truncate(random.usize(1..bytes.len())),
                _ => bytes[random.usize(..run.deltas.len())] = random.u8(..),
            }
            damaged.deltas = bytes.into();
            match unfold(&mut saves, &[damaged], 1 << 16, &()) {
                Ok(_) => assert!(saves.iter().map(save_size).sum::<usize>() <= 1 << 16),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 1000, "{refused}");
    }
}
