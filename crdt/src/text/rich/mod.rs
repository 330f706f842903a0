//! Rich text: a [`Text`] in [Fugue's order](super::fugue) whose history also holds marks, as in Peritext.
//!
//! A mark is anchored beside two characters, and holds for all that ever comes between them. A block's
//! type and an embed's content are marks on one character.

mod delta;
mod edit;
mod format;
mod patch;
mod read;
mod styles;
mod undo;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::OnceLock;

pub use delta::RichTextDelta;
use foldhash::HashMap;
use styles::{Styles, Winners};
use undo::Displaced;
pub use undo::RichStep;

use super::delta::Effect;
use super::{Side, Text, TextCursor, Unit, record, snapshot};
use crate::id::{Anchor, Id};
use crate::{ApplyError, Crdt, DecodeError, EditError, PeerId, Version};

/// With more new marks than this, the styles are quicker to work out anew.
const MOST_NEW_MARKS: usize = 64;

/// The names of the attributes of a character. A block's own attributes have a prefix.
const KIND: &str = "type";
const PATH: &str = "path";
const EMBEDDED: &str = "embed";
const OWN: char = '.';

/// Formatted text that many peers edit at once: characters, embeds and block markers, with marks over them.
///
/// Each of the three takes one position. A marker is a newline that *ends* its block, as in Quill.
///
/// ```
/// use syncline_crdt::{Block, Crdt, PeerId, RichText};
///
/// let mut ada = RichText::new(PeerId::new(1));
/// ada.insert(0, "PlanBuy tea")?;
/// let mut bob = ada.fork(PeerId::new(2));
/// ada.split_block(4, &Block::new("heading"))?;
/// ada.mark(5..12, "bold", true)?;
/// bob.insert(8, "green ")?;
/// ada.merge(&bob)?;
/// assert_eq!(ada.content().to_markdown(), "# Plan\n\n**Buy green tea**\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct RichText {
    pub(super) text: Text,
    /// How many of the history's marks the other fields know of.
    indexed: usize,
    attributes: HashMap<Id, Winners>,
    /// The characters that a mark starts or ends right after, by author and counter.
    edges: BTreeSet<(PeerId, u64)>,
    has_overlaps: bool,
    /// Editing needs none of this, so it is worked out when something is first read.
    styles: OnceLock<Styles>,
    /// Set while edits are observed.
    displaced: Option<Vec<Displaced>>,
}

impl RichText {
    /// An empty text that edits as `peer`.
    pub fn new(peer: PeerId) -> Self {
        Self::of(Text::new(peer))
    }

    fn of(text: Text) -> Self {
        let (indexed, attributes, edges, has_overlaps, styles, displaced) = Default::default();
        let mut rich = Self { text, indexed, attributes, edges, has_overlaps, styles, displaced };
        rich.index_marks();
        rich
    }

    /// The number of positions.
    pub fn len(&self) -> usize {
        self.text.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
    }

    /// See [`RichContent::plain`](crate::RichContent::plain).
    pub fn plain(&self) -> String {
        String::from(&self.text)
    }

    /// See [`Text::len_in`].
    pub fn len_in(&self, unit: Unit) -> usize {
        self.text.len_in(unit)
    }

    /// See [`Text::convert`].
    pub fn convert(&self, offset: usize, from: Unit, to: Unit) -> Result<usize, EditError> {
        self.text.convert(offset, from, to)
    }

    /// See [`Text::cursor_at`].
    pub fn cursor_at(&self, unit: Unit, pos: usize, side: Side) -> Result<TextCursor, EditError> {
        self.text.cursor_at(unit, pos, side)
    }

    /// See [`Text::position_of`].
    pub fn position_of(&self, unit: Unit, cursor: TextCursor) -> Option<usize> {
        self.text.position_of(unit, cursor)
    }

    fn styles(&self) -> &Styles {
        self.styles.get_or_init(|| Styles::new(&self.text, self.indexed))
    }

    /// Takes in the marks that the history has gained.
    #[inline(never)]
    fn index_marks(&mut self) {
        let count = self.text.history.marks.len();
        if count - self.indexed > MOST_NEW_MARKS && self.displaced.is_none() {
            self.styles.take();
        }
        while self.indexed < count {
            self.note_displaced();
            let (index, marks) = (self.indexed as u32, &self.text.history.marks);
            let mark = &marks[self.indexed].1;
            self.indexed += 1;
            if let Some(character) = mark.character() {
                styles::admit(self.attributes.entry(character).or_default(), index, marks);
                continue;
            }
            for edge in [mark.start, mark.end] {
                if let Anchor::After(id) = edge {
                    self.edges.insert((id.peer, id.counter));
                }
            }
            self.has_overlaps |= mark.style.effect == Effect::Add;
            self.styles.get_mut().into_iter().for_each(|styles| styles.add(&self.text, index));
        }
    }
}

impl Crdt for RichText {
    type Delta = RichTextDelta;
    type Version = Version;

    fn new(peer: PeerId) -> Self {
        Self::new(peer)
    }

    fn peer(&self) -> PeerId {
        self.text.peer()
    }

    fn version(&self) -> Version {
        self.text.version()
    }

    fn delta_since(&self, version: &Version) -> RichTextDelta {
        RichTextDelta(self.text.delta_since(version))
    }

    fn fork(&self, peer: PeerId) -> Self {
        Self::of(self.text.fork(peer))
    }

    #[inline]
    fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, RichTextDelta) {
        let start = record::Start::new(&self.text.history);
        let result = edit(self);
        (result, RichTextDelta(start.local_edits(&self.text.history)))
    }

    fn check(&self, delta: &RichTextDelta) -> Result<(), ApplyError> {
        self.text.check(&delta.0)
    }

    fn apply(&mut self, delta: &RichTextDelta) -> Result<(), ApplyError> {
        self.text.apply(&delta.0)?;
        if self.indexed < self.text.history.marks.len() {
            self.index_marks();
        }
        Ok(())
    }

    fn encode(&self) -> Vec<u8> {
        snapshot::save::<true>(&self.text)
    }

    fn decode(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError> {
        snapshot::load::<true>(peer, bytes).map(Self::of)
    }

    fn clock(&self) -> u64 {
        self.text.clock()
    }

    fn advance_clock(&mut self, at_least: u64) {
        // Typing goes on at the caret only while the clock stays.
        if at_least > self.clock() {
            self.text.advance_clock(at_least);
        }
    }
}

impl fmt::Debug for RichText {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RichText")
            .field("peer", &self.peer())
            .field("clock", &self.clock())
            .field("content", &self.content().to_quill())
            .finish()
    }
}
