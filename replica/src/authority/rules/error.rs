//! Rules that cannot take effect.

use crate::pattern::BadPattern;

/// Why a hub cannot apply its [`Rules`](super::Rules).
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RulesError {
    /// A pattern would not match what it seems to.
    #[error("the pattern {pattern:?} cannot take effect: {cause}")]
    Pattern {
        /// The pattern.
        pattern: String,
        /// What is wrong with it.
        cause: String,
    },
    /// No call can have a mutator's name.
    #[error("the mutator {0:?} cannot be called: {1}")]
    Mutator(String, syncline_wire::NameError),
    /// A chart and its rule do not fit.
    #[error("the chart {name:?} cannot take effect: {cause}")]
    Chart {
        /// The name of its mutator.
        name: String,
        /// What is wrong with it.
        cause: String,
    },
}

impl From<BadPattern> for RulesError {
    fn from(BadPattern { pattern, cause }: BadPattern) -> Self {
        Self::Pattern { pattern, cause }
    }
}
