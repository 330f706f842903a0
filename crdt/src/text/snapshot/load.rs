//! Reading a snapshot. A checksum proves nothing of the writer, so every claim is checked.

use super::columns::{COLUMNS, Columns};
use super::{Role, Segment};
use crate::encoding::{Reader, ensure, read_block};
use crate::id::Id;
use crate::text::delta::{Action, read_ops};
use crate::text::history::{Author, Content, Deletion, Run};
use crate::text::order::Piece;
use crate::text::{History, MAX_BYTES, Order, Place, Span, Text};
use crate::{DecodeError, PeerId};

pub(in crate::text) fn load<const RICH: bool>(
    peer: PeerId,
    bytes: &[u8],
) -> Result<Text, DecodeError> {
    let mut reader = super::format::<RICH>().sealed_reader(bytes)?;
    let mut history = History::new(peer);
    let peers = read_head(&read_block(&mut reader)?, &mut history)?;
    history.content = read_content(read_block(&mut reader)?)?;
    let mut blocks: [Vec<u8>; COLUMNS] = Default::default();
    for block in &mut blocks {
        *block = read_block(&mut reader)?;
    }

    // The first column has one byte per segment.
    let count = blocks[0].len();
    let mut loader = Loader::new(history, peers.len(), count);
    let mut columns = Columns::new(&peers, blocks.each_ref().map(|block| Reader::new(block)));
    if RICH {
        loader.push_bracketed((0..count).map(|_| columns.read::<true>()))?;
    } else {
        for _ in 0..count {
            let (segment, author) = columns.read::<false>()?;
            let origin = loader.origin_of(segment.id)?;
            loader.push(segment, origin, author)?;
        }
    }
    columns.into_columns().iter().try_for_each(Reader::finish)?;
    let mut text = loader.finish(&peers)?;
    if RICH {
        ensure(text.history.collected.is_empty(), "a rich text collects nothing")?;
        super::marks::read(&mut reader, &mut text.history, &peers)?;
    }
    reader.finish()?;
    Ok(text)
}

/// Reads the operations of the head into `history`, and returns each author's latest counter.
fn read_head(block: &[u8], history: &mut History) -> Result<Vec<(PeerId, u64)>, DecodeError> {
    let mut reader = Reader::new(block);
    let peers = (0..reader.count()?)
        .map(|_| Ok((reader.peer()?, reader.number()?)))
        .collect::<Result<Vec<_>, DecodeError>>()?;
    ensure(peers.is_sorted_by(|a, b| a.0 < b.0), "authors are out of order")?;
    history.late_deletions = read_ops::<false>(&mut reader)?.into_vec();
    reader.finish()?;
    Ok(peers)
}

fn read_content(block: Vec<u8>) -> Result<Content, DecodeError> {
    ensure(block.len() <= MAX_BYTES, "the text is too long")?;
    String::from_utf8(block)
        .map(Content::new)
        .map_err(|_| DecodeError::BadData("text is not UTF-8"))
}

/// Makes a run and a piece of each segment.
struct Loader {
    history: History,
    pieces: Vec<Piece>,
    /// For each author, the first counter and the index of each of its runs.
    runs_by_author: Vec<Vec<(u64, u32)>>,
    /// The runs that can still hold the origin of a later one, by ascending id.
    ancestors: Vec<u32>,
    /// The characters of the content that belong to a run so far.
    claimed: u32,
}

impl Loader {
    fn new(mut history: History, authors: usize, segments: usize) -> Self {
        // The spare room saves the first edits from moving everything.
        history.runs.reserve(segments + segments / 16);
        Self {
            history,
            pieces: Vec::with_capacity(segments),
            runs_by_author: vec![Vec::new(); authors],
            ancestors: Vec::new(),
            claimed: 0,
        }
    }

    /// A handle has the id of a segment that comes later, so all are read first.
    fn push_bracketed(
        &mut self,
        read: impl ExactSizeIterator<Item = Result<(Segment, usize), DecodeError>>,
    ) -> Result<(), DecodeError> {
        const UNPAIRED: DecodeError = DecodeError::BadData("a handle lacks its character");
        let (mut segments, mut open) =
            (Vec::<(Segment, usize)>::with_capacity(read.len()), Vec::new());
        let mut handles = Vec::new();
        for segment in read {
            let (segment, author) = segment?;
            match segment.role {
                Role::Plain => {}
                Role::Handle => open.push(segments.len()),
                Role::Closing => {
                    let handle = open.pop().ok_or(UNPAIRED)?;
                    segments[handle].0.id = segment.id;
                    handles.push((Place::first_of(segments.len()).packed(), handle as u32));
                }
            }
            segments.push((segment, author));
        }
        open.pop().map_or(Ok(()), |_| Err(UNPAIRED))?;
        let mut closed = handles.iter().map(|(_, handle)| *handle);
        for (segment, author) in segments {
            let origin = match (segment.role == Role::Closing).then(|| closed.next()).flatten() {
                Some(handle) => {
                    // Whatever is between the two has greater ids, or the handle would be gone.
                    let at =
                        self.ancestors.iter().rposition(|run| *run == handle).ok_or(UNPAIRED)?;
                    self.ancestors.truncate(at);
                    self.history.runs[handle as usize].origin()
                }
                None => self.origin_of(segment.id)?,
            };
            if segment.role == Role::Handle {
                let start = Place::first_of(self.pieces.len());
                self.history.runs.push(Run::handle(segment.id, origin));
                self.pieces.push(Piece::new(Span { start, len: 1 }, false));
                self.ancestors.push(start.run);
            } else {
                self.push(segment, origin, author)?;
            }
        }
        self.history.handles.runs = handles.into_iter().collect();
        Ok(())
    }

    #[inline(always)]
    fn push(
        &mut self,
        Segment { id, len, deleted, .. }: Segment,
        origin: Option<Place>,
        author: usize,
    ) -> Result<(), DecodeError> {
        let span = Span { start: Place::first_of(self.pieces.len()), len };
        let content = match deleted {
            Some((tick, direction)) => {
                ensure(direction.is_causal(tick, id, len), "a deletion is older than its target")?;
                self.history.deletions.push_stored(Deletion { id: tick, target: span, direction });
                None
            }
            None => Some(self.claim(len)?),
        };
        self.history.runs.push(Run::new(id, len, origin, content));
        self.pieces.push(Piece::new(span, content.is_some()));
        self.runs_by_author[author].push((id.counter, span.start.run));
        self.ancestors.push(span.start.run);
        Ok(())
    }

    /// Takes the next `len` characters of the content, and returns where they start.
    fn claim(&mut self, len: u32) -> Result<u32, DecodeError> {
        let start = self.claimed;
        ensure(len <= self.history.content.chars() - start, "the text is shorter than its ids")?;
        self.claimed += len;
        Ok(start)
    }

    /// The nearest character so far with an id below `id`.
    #[inline]
    fn origin_of(&mut self, id: Id) -> Result<Option<Place>, DecodeError> {
        while let Some(&index) = self.ancestors.last() {
            let run = &self.history.runs[index as usize];
            if run.id < id {
                let older = run.last() < id.counter || run.id.peer > id.peer;
                ensure(older, "a character is no newer than its origin")?;
                let offset = (run.last().min(id.counter - 1) - run.id.counter) as u32;
                return Ok(Some(Place { run: index, offset }));
            }
            self.ancestors.pop();
        }
        Ok(None)
    }

    fn finish(self, peers: &[(PeerId, u64)]) -> Result<Text, DecodeError> {
        let mut history = self.history;
        ensure(self.claimed == history.content.chars(), "the text is longer than its ids")?;
        for (&(peer, last), mut runs) in peers.iter().zip(self.runs_by_author) {
            runs.sort_unstable_by_key(|&(counter, _)| counter);
            let distinct = runs.is_sorted_by(|a, b| history.runs[a.1 as usize].last() < b.0);
            ensure(distinct, "two characters have the same id")?;
            let runs = runs.iter().map(|&(_, run)| run).collect();
            *history.authors.entry(peer) = Author { last, runs, stored: last, ..Author::default() };
            history.advance_clock(last);
        }
        for op in std::mem::take(&mut history.late_deletions) {
            ensure(op.last() <= history.last_of(op.id.peer), "a counter is out of range")?;
            match op.action {
                Action::Delete { .. } => history.late_deletions.push(op),
                Action::Collected => history.note_collected(op.id),
                _ => return Err(DecodeError::BadData("the head holds an insertion")),
            }
        }
        let order = Order::from_whole_runs(&self.pieces, &history);
        Ok(Text { history, order })
    }
}
