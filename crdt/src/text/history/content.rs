//! All inserted text in order of arrival, addressed by character.

use crate::text::size::Size;
use crate::text::snug;

/// The characters from one checkpoint to the next, and so the longest scan for a byte offset.
const STRIDE: u32 = 64;

/// An append-only string. Edits work in characters alone; only reading needs byte offsets.
#[derive(Clone, Default)]
pub(in crate::text) struct Content {
    text: String,
    chars: u32,
    /// The byte offsets of characters `STRIDE`, `2 * STRIDE` and so on, up to `chars`. There are
    /// none while everything is ASCII.
    checkpoints: Vec<u32>,
    /// The indexes of the characters that take two units of UTF-16.
    pairs: Vec<u32>,
}

impl Content {
    /// Takes a string of at most `MAX_BYTES`.
    pub fn new(text: String) -> Self {
        let chars = text.chars().count() as u32;
        let mut content = Self { text, chars, ..Self::default() };
        if !content.is_ascii() {
            content.pairs.extend(pairs_in(&content.text, 0));
            content.add_checkpoints();
        }
        content
    }

    pub fn chars(&self) -> u32 {
        self.chars
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    #[inline]
    pub fn push(&mut self, text: &str, chars: u32) {
        if text.len() > self.text.capacity() - self.text.len() {
            self.text.reserve_exact(snug::growth(self.text.len(), text.len()));
        }
        match *text.as_bytes() {
            // Spares a keystroke the call to `memcpy`.
            [byte] if byte.is_ascii() => self.text.push(char::from(byte)),
            _ => self.push_slowly(text, chars),
        }
        self.chars += chars;
        if !self.is_ascii() && (self.chars / STRIDE) as usize > self.checkpoints.len() {
            self.add_checkpoints();
        }
    }

    fn push_slowly(&mut self, text: &str, chars: u32) {
        self.text.push_str(text);
        if text.len() > chars as usize {
            self.pairs.extend(pairs_in(text, self.chars));
        }
    }

    /// The last character, if it is ASCII.
    #[inline]
    pub fn last_ascii(&self) -> Option<u8> {
        self.text.as_bytes().last().copied().filter(u8::is_ascii)
    }

    /// The size of everything.
    pub fn total(&self) -> Size {
        let utf16 = self.chars + self.pairs.len() as u32;
        Size { scalars: self.chars, utf8: self.text.len() as u32, utf16 }
    }

    pub fn size(&self, start: u32, len: u32) -> Size {
        let utf8 = self.slice(start, len).len() as u32;
        let pairs_before = |end| self.pairs.partition_point(|&pair| pair < end) as u32;
        let pairs = if utf8 == len { 0 } else { pairs_before(start + len) - pairs_before(start) };
        Size { scalars: len, utf8, utf16: len + pairs }
    }

    #[inline(always)]
    pub fn slice(&self, start: u32, len: u32) -> &str {
        &self.text[self.byte_offset(start)..self.byte_offset(start + len)]
    }

    #[inline(never)]
    fn add_checkpoints(&mut self) {
        let mut offset = self.checkpoints.last().map_or(0, |&last| last as usize);
        for _ in self.checkpoints.len()..(self.chars / STRIDE) as usize {
            offset = self.skip(offset, STRIDE as usize);
            snug::push(&mut self.checkpoints, offset as u32);
        }
    }

    #[inline]
    fn byte_offset(&self, char: u32) -> usize {
        if self.is_ascii() { char as usize } else { self.search(char) }
    }

    #[inline]
    fn is_ascii(&self) -> bool {
        self.text.len() == self.chars as usize
    }

    fn search(&self, char: u32) -> usize {
        let block = (char / STRIDE) as usize;
        let start = block.checked_sub(1).map_or(0, |before| self.checkpoints[before] as usize);
        let (end, chars) = match self.checkpoints.get(block) {
            Some(&end) => (end as usize, STRIDE),
            None => (self.text.len(), self.chars % STRIDE),
        };
        match char % STRIDE {
            ahead if end - start == chars as usize => start + ahead as usize,
            ahead if ahead == chars => end,
            ahead => self.skip(start, ahead as usize),
        }
    }

    /// The byte offset `chars` characters after the byte offset `from`.
    fn skip(&self, from: usize, chars: usize) -> usize {
        let rest = &self.text[from..];
        if rest.as_bytes()[..chars].is_ascii() {
            return from + chars;
        }
        let mut rest = rest.chars();
        rest.nth(chars - 1);
        self.text.len() - rest.as_str().len()
    }
}

/// The indexes, counted from `first`, of the characters that take two units of UTF-16.
fn pairs_in(text: &str, first: u32) -> impl Iterator<Item = u32> {
    (first..).zip(text.chars()).filter(|(_, letter)| letter.len_utf16() == 2).map(|(at, _)| at)
}
