//! The ropes that hold the text for cola.

use std::ops::Range;

use jumprope::{JumpRope, JumpRopeBuf};

/// Jumprope comes plain and with a write buffer. Which is faster depends on the trace, so both run.
pub trait Rope: Default {
    fn insert(&mut self, pos: usize, text: &str);
    fn remove(&mut self, range: Range<usize>);
    fn read(&self) -> String;
}

impl Rope for JumpRope {
    fn insert(&mut self, pos: usize, text: &str) {
        self.insert(pos, text);
    }

    fn remove(&mut self, range: Range<usize>) {
        self.remove(range);
    }

    fn read(&self) -> String {
        self.to_string()
    }
}

impl Rope for JumpRopeBuf {
    fn insert(&mut self, pos: usize, text: &str) {
        self.insert(pos, text);
    }

    fn remove(&mut self, range: Range<usize>) {
        self.remove(range);
    }

    fn read(&self) -> String {
        self.to_string()
    }
}
