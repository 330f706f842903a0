//! Ways in which a source can take a write.

use std::collections::BTreeSet;
use std::ops::Add;

/// Folds a write into a [`Source`](crate::Source). It should be associative, and cheap.
pub trait Merge<T> {
    /// The value after the write.
    fn merge(current: &T, write: T) -> T;
}

/// The write replaces the value.
#[derive(Debug)]
pub struct KeepLatest;

/// The write is added.
#[derive(Debug)]
pub struct Sum;

/// The greater stays.
#[derive(Debug)]
pub struct Max;

/// The write's elements join the set.
#[derive(Debug)]
pub struct Union;

impl<T> Merge<T> for KeepLatest {
    fn merge(_: &T, write: T) -> T {
        write
    }
}

impl<T: Add<Output = T> + Clone> Merge<T> for Sum {
    fn merge(current: &T, write: T) -> T {
        current.clone() + write
    }
}

impl<T: PartialOrd + Clone> Merge<T> for Max {
    fn merge(current: &T, write: T) -> T {
        if write > *current { write } else { current.clone() }
    }
}

impl<T: Ord + Clone> Merge<BTreeSet<T>> for Union {
    fn merge(current: &BTreeSet<T>, write: BTreeSet<T>) -> BTreeSet<T> {
        current | &write
    }
}
