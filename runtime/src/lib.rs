//! A local-first sync engine: every write is confirmed on the hub's disk once, or handed back
