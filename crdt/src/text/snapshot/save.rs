//! Writing a snapshot.

use super::Segment;
use super::columns::Columns;
use crate::encoding::{Writer, seal, write_block};
use crate::text::delta::write_ops;
use crate::text::history::Deletion;
use crate::text::{Span, Text};

pub(in crate::text) fn save<const RICH: bool>(text: &Text) -> Vec<u8> {
    let segment = |(span, deletion)| Segment::new(&text.history, span, deletion);
    save_segments::<RICH>(text, segments(text).into_iter().map(segment))
}

/// Saves the text as if it were made of `segments`, which hold all its visible characters.
pub(in crate::text) fn save_segments<const RICH: bool>(
    text: &Text,
    segments: impl IntoIterator<Item = Segment>,
) -> Vec<u8> {
    let peers = text.history.authors.latest();
    let mut head = Writer::default();
    head.count(peers.len());
    for &(peer, last) in &peers {
        head.peer(peer);
        head.number(last);
    }
    let late = text.history.late_deletions.iter().cloned();
    write_ops(&mut head, &late.chain(text.history.collected_marks()).collect::<Vec<_>>());

    let mut columns = Columns::new(&peers, Default::default());
    segments.into_iter().for_each(|segment| columns.write(segment));

    let mut writer = super::format::<RICH>().writer();
    write_block(&mut writer, head.as_slice());
    write_block(&mut writer, String::from(text).as_bytes());
    for column in columns.into_columns() {
        write_block(&mut writer, column.as_slice());
    }
    if RICH {
        super::marks::write(&mut writer, &text.history, &peers);
    }
    seal(writer)
}

/// The document in parts that are hidden by the deletion given, or else visible or a handle.
pub(in crate::text) fn segments(text: &Text) -> Vec<(Span, Option<Deletion>)> {
    let mut deletions: Vec<_> = text.history.deletions.iter().collect();
    deletions.sort_unstable_by_key(|deletion| deletion.target.start);
    let mut segments = Vec::new();
    for piece in text.order.pieces() {
        if piece.is_visible() || text.history.is_handle(piece.start) {
            segments.push((piece.span(), None));
        } else {
            let parts = deletions_within(&deletions, piece.span());
            segments.extend(parts.map(|part| (part.target, Some(part))));
        }
    }
    segments
}

/// The deletions that hide `span`, cut to fit it. `sorted` goes by target, and has no overlaps.
fn deletions_within(sorted: &[Deletion], span: Span) -> impl Iterator<Item = Deletion> {
    let first = sorted.partition_point(|deletion| deletion.target.end() <= span.start);
    let overlapping =
        sorted[first..].iter().take_while(move |deletion| deletion.target.start < span.end());
    overlapping.map(move |deletion| {
        let from = deletion.target.start.max(span.start).offset;
        let to = deletion.target.end().min(span.end()).offset;
        deletion.part(from - deletion.target.start.offset, to - from)
    })
}
