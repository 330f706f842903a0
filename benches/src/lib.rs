//! Benchmarks of each Syncline layer, and comparisons with peers
