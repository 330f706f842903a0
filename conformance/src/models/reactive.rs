//! The specification's reactive half.

pub mod blocks;
pub mod charts;
pub mod graph;
pub mod keyed;
pub mod queue;
