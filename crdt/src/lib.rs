//! Fast conflict-free replicated data types with causal deltas
