//! Carrying a file's edits over to a text that has moved on meanwhile.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

/// After this, a diff settles for a coarser answer.
const PATIENCE: Duration = Duration::from_secs(2);

/// A position, a count of Unicode scalars to delete, and a text.
type Splice<'a> = (usize, usize, &'a str);

/// A range of the old text, in bytes, and what takes its place.
type Hunk<'a> = (Range<usize>, &'a str);

fn lines(text: &str) -> Vec<&str> {
    text.split_inclusive('\n').collect()
}

/// Runs of ASCII letters and digits, and each other character alone.
fn words(text: &str) -> Vec<&str> {
    let mut rest = text;
    let next = || {
        let run = rest.bytes().take_while(u8::is_ascii_alphanumeric).count();
        let (word, after) = rest.split_at(run.max(rest.chars().next()?.len_utf8()));
        rest = after;
        Some(word)
    };
    std::iter::from_fn(next).collect()
}

fn hunks<'a>(
    old: &str,
    new: &'a str,
    split: fn(&str) -> Vec<&str>,
    deadline: Instant,
) -> Vec<Hunk<'a>> {
    let [old_parts, new_parts] = [old, new].map(split);
    let bytes = |parts: &[&str]| parts.iter().map(|part| part.len()).sum::<usize>();
    let (mut from, mut to, mut found) = (0, 0, Vec::new());
    for step in
        capture_diff_slices_deadline(Algorithm::Myers, &old_parts, &new_parts, Some(deadline))
    {
        let (removed, added) =
            (bytes(&old_parts[step.old_range()]), bytes(&new_parts[step.new_range()]));
        found.extend(
            (step.tag() != DiffTag::Equal).then(|| (from..from + removed, &new[to..to + added])),
        );
        (from, to) = (from + removed, to + added);
    }
    found
}

/// By lines, and then by words within the lines that differ.
fn diff<'a>(old: &str, new: &'a str, deadline: Instant) -> Vec<Hunk<'a>> {
    let refine = |(range, text): Hunk<'a>| {
        let finer = hunks(&old[range.clone()], text, words, deadline).into_iter();
        finer
            .map(move |(within, text)| (range.start + within.start..range.start + within.end, text))
    };
    hunks(old, new, lines, deadline).into_iter().flat_map(refine).collect()
}

/// The splices that do to `current` what was done to `base` to make `edited`, to be applied in order.
/// They delete nothing that `current` has gained, and leave out an edit that it has already. Gives
/// `None` if both have changed, and too much to say where each edit belongs.
pub fn splices<'a>(base: &str, edited: &'a str, current: &str) -> Option<Vec<Splice<'a>>> {
    splices_by(base, edited, current, Instant::now() + PATIENCE)
}

fn splices_by<'a>(
    base: &str,
    edited: &'a str,
    current: &str,
    deadline: Instant,
) -> Option<Vec<Splice<'a>>> {
    let (theirs, ours) = (diff(base, current, deadline), diff(base, edited, deadline));
    if current != base && Instant::now() >= deadline {
        return None;
    }
    // The stretches of `base` that `current` still has, and where it has them.
    let (mut kept, mut from, mut to) = (Vec::new(), 0, 0);
    for (range, text) in theirs.iter().chain(&[(base.len()..base.len(), "")]) {
        kept.push((from..range.start, to));
        (from, to) = (range.end, to + range.start - from + text.len());
    }
    let mut changes: Vec<Hunk<'a>> = Vec::new();
    for (range, mut text) in ours {
        let twin = theirs.binary_search_by_key(&range.start, |(range, _)| range.start);
        let twin = twin.ok().map(|twin| &theirs[twin]).filter(|twin| twin.0 == range);
        let mut shared = 0;
        match twin {
            Some((_, other)) if *other == text => continue,
            // Whole lines that both have added in one place count once.
            Some((_, other)) if range.is_empty() => {
                let pairs = text.split_inclusive('\n').zip(other.split_inclusive('\n'));
                shared = pairs
                    .take_while(|(one, other)| one == other && one.ends_with('\n'))
                    .map(|(line, _)| line.len())
                    .sum();
                text = &text[shared..];
            }
            _ => {}
        }
        // Where both have inserted, this goes first. Where its place is gone, it goes to the next.
        let first = kept.partition_point(|(stretch, _)| stretch.end < range.start);
        let place = |(stretch, at): &(Range<usize>, usize), pos: usize| {
            at + pos.clamp(stretch.start, stretch.end) - stretch.start
        };
        let start = place(&kept[first], range.start) + shared;
        changes.push((start..start, text));
        let overlapping = kept[first..]
            .iter()
            .take_while(|(stretch, _)| !range.is_empty() && stretch.start < range.end);
        changes.extend(
            overlapping.map(|stretch| (place(stretch, range.start)..place(stretch, range.end), "")),
        );
    }
    let (mut read, mut pos) = (0, 0);
    let in_scalars = |(range, text): Hunk<'a>| {
        let start = pos + current[read..range.start].chars().count();
        (read, pos) = (range.end, start + text.chars().count());
        (start, current[range].chars().count(), text)
    };
    changes.retain(|(range, text)| !(range.is_empty() && text.is_empty()));
    Some(changes.into_iter().map(in_scalars).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(base: &str, edited: &str, current: &str) -> String {
        let mut text: Vec<char> = current.chars().collect();
        for (pos, delete, insert) in splices(base, edited, current).unwrap() {
            text.splice(pos..pos + delete, insert.chars());
        }
        text.into_iter().collect()
    }

    #[test]
    fn both_sides_edits_survive_and_a_shared_one_counts_once() {
        for (base, edited, current, expected) in [
            ("a b c", "A b c", "a b C", "A b C"),
            ("one\r\ntwo", "one\r\ntwo\r\n", "\u{feff}one\r\ntwo", "\u{feff}one\r\ntwo\r\n"),
            ("a\nb\nc\n", "a\n", "a\nb\nnew\nc\n", "a\nnew\n"),
            ("a\n", "a\nmine\n", "a\ntheirs\n", "a\nmine\ntheirs\n"),
            ("a\nb\n", "a\nsame\nb\nmore\n", "a\nsame\nb\n", "a\nsame\nb\nmore\n"),
            ("one\n", "one\ntwo\nthree\n", "one\ntwo\n", "one\ntwo\nthree\n"),
            ("x 😀 y", "x 😀 é y", "", "é "),
        ] {
            assert_eq!(merged(base, edited, current), expected);
        }
    }

    #[test]
    fn a_coarse_diff_is_never_merged() {
        assert_eq!(splices_by("a b", "A b", "a B", Instant::now()), None);
        assert!(splices_by("a b", "A b", "a b", Instant::now()).is_some());
    }

    #[test]
    fn any_three_texts_merge_and_an_unchanged_side_gives_way() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = || -> String {
            (0..random.usize(..12))
                .filter_map(|_| random.choice(["a", "bb", " ", "\n", "é", "😀"]))
                .collect()
        };
        for _ in 0..3000 {
            let (base, one, other) = (text(), text(), text());
            merged(&base, &one, &other);
            for (edited, current) in [(&one, &base), (&base, &one), (&one, &one)] {
                assert_eq!(merged(&base, edited, current), one, "{base:?}");
            }
        }
    }
}
