//! The marks of a rich text, author by author, in four blocks: the distinct styles, each mark's style, the gaps
//! between their counters, and their ranges.

use foldhash::HashMap;

use crate::encoding::{Reader, Writer, ensure, read_block, write_block};
use crate::id::Id;
use crate::text::History;
use crate::text::delta::{Mark, Style};
use crate::{DecodeError, PeerId};

pub(super) fn write(writer: &mut Writer, history: &History, peers: &[(PeerId, u64)]) {
    let [mut styles, mut choices, mut counters, mut ranges] = <[Writer; 4]>::default();
    let mut numbers = HashMap::<&Style, usize>::default();
    for author in peers.iter().filter_map(|(peer, _)| history.authors.get(*peer)) {
        let mut previous = 0;
        counters.count(author.marks.len());
        for (id, mark) in author.marks.iter().map(|&index| &history.marks[index as usize]) {
            let next = numbers.len();
            choices.count(*numbers.entry(&mark.style).or_insert_with(|| {
                mark.style.write(&mut styles);
                next
            }));
            counters.number(id.counter - std::mem::replace(&mut previous, id.counter));
            mark.write_range(&mut ranges, *id);
        }
    }
    [styles, choices, counters, ranges]
        .iter()
        .for_each(|block| write_block(writer, block.as_slice()));
}

pub(super) fn read(
    reader: &mut Reader<'_>,
    history: &mut History,
    peers: &[(PeerId, u64)],
) -> Result<(), DecodeError> {
    let blocks =
        [read_block(reader)?, read_block(reader)?, read_block(reader)?, read_block(reader)?];
    let [mut listed, mut choices, mut counters, mut ranges] =
        blocks.each_ref().map(|it| Reader::new(it));
    let mut styles = Vec::new();
    while !listed.is_empty() {
        styles.push(Style::read(&mut listed)?);
    }
    for &(peer, last) in peers {
        let mut id = Id::new(0, peer);
        for _ in 0..counters.count()? {
            let gap = counters.number()?;
            ensure((1..=last - id.counter).contains(&gap), "a counter is out of range")?;
            id.counter += gap;
            let style = styles.get(choices.narrow::<usize>()?);
            let style = style.ok_or(DecodeError::BadData("a style is not listed"))?;
            let mark = Mark::read_range(&mut ranges, id, style.clone())?;
            let is_anchored = mark.neighbours().all(|neighbour| history.find(neighbour).is_some());
            ensure(is_anchored, "a mark lacks its characters")?;
            history.add_mark(id, mark);
        }
    }
    [choices, counters, ranges].iter().try_for_each(Reader::finish)
}
