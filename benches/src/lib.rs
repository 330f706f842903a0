//! What Syncline's benchmarks share: editing traces, and a fair way to time contenders.
//!
//! `cargo bench -p syncline-benches` runs the criterion benchmarks, one file per layer. The
//! `compare` binary, behind the `peers` feature, races other libraries. A race looks like this:
//!
//! ```
//! use syncline_benches::{Contender, race};
//!
//! let ours = Contender::new("repeat", || Ok("ab".repeat(3)));
//! let peer = Contender::new("concat", || Ok(["ab"; 3].concat()));
//! let row = race("strings/triple", &"ababab".to_owned(), ours, vec![peer])?;
//! assert_eq!(row.peer, "concat");
//! # anyhow::Ok(())
//! ```

#![expect(missing_debug_implementations, reason = "it is not published")]

mod frames;
#[cfg(feature = "load")]
pub mod load;
mod race;
mod row;
mod trace;

pub use frames::{cell_write, cell_writes};
pub use race::{Contender, race};
pub use row::Row;
pub use trace::{Commit, History, Patch, Trace, TraceFile};
