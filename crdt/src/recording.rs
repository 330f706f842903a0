//! Collecting the local operations of a [`Crdt::record`](crate::Crdt::record) call.

/// The operations of the innermost recording, if one is open.
#[derive(Debug)]
pub(crate) struct Recording<Op>(Option<Vec<Op>>);

impl<Op> Default for Recording<Op> {
    fn default() -> Self {
        Self(None)
    }
}

/// A copy is outside any recording, since nothing would ever close it.
impl<Op> Clone for Recording<Op> {
    fn clone(&self) -> Self {
        Self(None)
    }
}

impl<Op: Clone> Recording<Op> {
    /// Returns the enclosing recording, to be handed to [`end`](Self::end).
    pub fn begin(&mut self) -> Self {
        Self(self.0.replace(Vec::new()))
    }

    /// `describe` is called only while recording, so that other edits copy nothing.
    pub fn note(&mut self, describe: impl FnOnce() -> Op) {
        if let Some(ops) = &mut self.0 {
            ops.push(describe());
        }
    }

    pub fn end(&mut self, enclosing: Self) -> Vec<Op> {
        let ops = std::mem::replace(self, enclosing).0.unwrap_or_default();
        if let Some(enclosing) = &mut self.0 {
            enclosing.extend_from_slice(&ops);
        }
        ops
    }
}
