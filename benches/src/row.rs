//! The result of one comparison.

use std::fmt;

use serde::Serialize;

/// Our figure beside the best peer's. It displays as a line of a table under [`Row::header`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Row {
    /// The name of the case, such as `text/local/seph-blog1`.
    pub case: String,
    /// The unit of both figures.
    pub unit: &'static str,
    /// Syncline's figure.
    pub ours: f64,
    /// The best of the peers.
    pub peer: &'static str,
    /// That peer's figure.
    pub theirs: f64,
    /// Above 1 when Syncline is better.
    pub advantage: f64,
}

impl Row {
    /// Compares costs, such as time or bytes, where less is better.
    pub fn cost(
        case: &str,
        unit: &'static str,
        ours: f64,
        peer: &'static str,
        theirs: f64,
    ) -> Self {
        Self { case: case.to_owned(), unit, ours, peer, theirs, advantage: theirs / ours }
    }

    /// Compares rates, where more is better.
    pub fn rate(
        case: &str,
        unit: &'static str,
        ours: f64,
        peer: &'static str,
        theirs: f64,
    ) -> Self {
        Self { advantage: ours / theirs, ..Self::cost(case, unit, ours, peer, theirs) }
    }

    /// Turns the milliseconds for `operations` into the microseconds for one.
    #[must_use]
    pub fn per(self, operations: u64) -> Self {
        let micros = |ms: f64| ms * 1000.0 / operations as f64;
        Self { unit: "µs", ours: micros(self.ours), theirs: micros(self.theirs), ..self }
    }

    /// The first line of the table.
    pub fn header() -> String {
        format!(
            "{:<32} {:<6} {:>10} {:>10}  {:<16} {:>9}",
            "case", "unit", "ours", "theirs", "peer", "advantage"
        )
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { case, unit, ours, peer, theirs, advantage } = self;
        write!(f, "{case:<32} {unit:<6} {ours:>10.3} {theirs:>10.3}  {peer:<16} {advantage:>9.2}")
    }
}
