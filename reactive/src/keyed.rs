//! Collections whose entries are nodes, each with a key.

mod map;
mod reconciling;
mod tree;

pub use self::map::{ComputedMap, KeyedMap, SourceMap};
pub use self::reconciling::{KeyedEdit, reconcile};
pub use self::tree::{SourceTree, TreeFold};
