//! Why a read or a write has failed.

use std::sync::Arc;

use crate::NodeId;

/// Why a node has no value, or a write has not settled. No failure is cached: the next read tries again.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The node has been disposed, or is another graph's.
    #[error("{0} has been disposed")]
    Disposed(NodeId),
    /// The node reads itself, directly or through others.
    #[error("{0} depends on itself")]
    Cycle(NodeId),
    /// An effect keeps changing what it reads. The graph has stopped running it, until the next write that reaches it.
    #[error("the effect at {0} keeps changing what it reads")]
    Runaway(NodeId),
    /// A computed value has tried to write. Only effects may.
    #[error("a computed value cannot write to {0}")]
    WriteInComputed(NodeId),
    /// An async value is still being worked out.
    #[error("the value is not ready yet")]
    Pending,
    /// A map or a tree lacks the key, or already has it, or is shorter than the index.
    #[error("{0}")]
    BadKey(&'static str),
    /// A closure has failed with an error of its own.
    #[error(transparent)]
    Failed(Arc<dyn std::error::Error + Send + Sync>),
    /// Pass this on. The graph is unwinding a deep read to save the stack, and will run the closure again.
    #[error("the run was interrupted")]
    Interrupted,
}

impl Error {
    /// Wraps a closure's own error, or a message.
    pub fn failed(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Failed(error.into().into())
    }

    /// What waits for an async value will run again once that is there.
    pub(crate) fn unless_pending(self) -> Result<(), Self> {
        if let Self::Pending = self { Ok(()) } else { Err(self) }
    }
}
