//! Names for nodes.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;

use crate::merge::KeepLatest;

/// Any node of a graph. Once it is disposed, its id names no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub(crate) index: u32,
    pub(crate) generation: u32,
}

impl fmt::Display for NodeId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "node {}", self.index)
    }
}

/// A node that has a value: a [`Source`] or a [`Computed`].
pub trait Cell: Copy + Into<NodeId> + Send + 'static {
    /// What it holds.
    type Value: Send + 'static;
}

/// A value that is written from outside. `M` says how a [merge](crate::Graph::merge) changes it.
pub struct Source<T, M = KeepLatest>(pub(crate) NodeId, pub(crate) PhantomData<fn() -> (T, M)>);

/// A value that is worked out from others.
pub struct Computed<T>(pub(crate) NodeId, pub(crate) PhantomData<fn() -> T>);

/// A closure that runs again whenever what it has read changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Effect(pub(crate) NodeId);

impl From<Effect> for NodeId {
    fn from(effect: Effect) -> Self {
        effect.0
    }
}

/// Deriving these would ask the same of the value.
macro_rules! cell {
    ($handle:ident<$($parameter:ident),*>) => {
        impl<$($parameter),*> Clone for $handle<$($parameter),*> {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($parameter),*> Copy for $handle<$($parameter),*> {}

        impl<$($parameter),*> PartialEq for $handle<$($parameter),*> {
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl<$($parameter),*> Eq for $handle<$($parameter),*> {}

        impl<$($parameter),*> Hash for $handle<$($parameter),*> {
            fn hash<H: Hasher>(&self, hasher: &mut H) {
                self.0.hash(hasher)
            }
        }

        impl<$($parameter),*> fmt::Debug for $handle<$($parameter),*> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(formatter, "{}({})", stringify!($handle), self.0)
            }
        }

        impl<$($parameter),*> From<$handle<$($parameter),*>> for NodeId {
            fn from(cell: $handle<$($parameter),*>) -> Self {
                cell.0
            }
        }

        impl<$($parameter: 'static),*> Cell for $handle<$($parameter),*> where T: Send {
            type Value = T;
        }
    };
}

cell!(Source<T, M>);
cell!(Computed<T>);
