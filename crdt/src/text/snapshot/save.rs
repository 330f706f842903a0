//! Writing a snapshot.

use super::Segment;
use super::columns::Columns;
use crate::encoding::{Format, Writer, seal, write_block};
use crate::text::delta::write_ops;
use crate::text::history::Deletion;
use crate::text::{Span, Text};

pub(in crate::text) fn save(text: &Text) -> Vec<u8> {
    let peers = text.history.authors.latest();
    let mut head = Writer::default();
    head.count(peers.len());
    for &(peer, last) in &peers {
        head.peer(peer);
        head.number(last);
    }
    write_ops(&mut head, &text.history.late_deletions);

    let mut columns = Columns::new(&peers, Default::default());
    for_each_segment(text, |segment| columns.write(segment));

    let mut writer = Format::TEXT_SNAPSHOT.writer();
    write_block(&mut writer, head.as_slice());
    write_block(&mut writer, String::from(text).as_bytes());
    for column in columns.into_columns() {
        write_block(&mut writer, column.as_slice());
    }
    seal(writer)
}

fn for_each_segment(text: &Text, mut visit: impl FnMut(Segment)) {
    let mut deletions = text.history.deletions.clone();
    deletions.sort_unstable_by_key(|deletion| deletion.target.start);
    let segment =
        |span: Span, deleted| Segment { id: text.history.id(span.start), len: span.len, deleted };
    for piece in text.order.pieces() {
        if piece.is_visible() {
            visit(segment(piece.span(), None));
            continue;
        }
        for part in deletions_within(&deletions, piece.span()) {
            visit(segment(part.target, Some((part.id, part.direction))));
        }
    }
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
