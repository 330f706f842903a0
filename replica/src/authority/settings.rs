//! What a hub is set up with.

use super::rules::Rules;
use crate::{Limits, Retention, Timing};

#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    pub(crate) limits: Limits,
    pub(crate) timing: Timing,
    pub(crate) rules: Rules,
    pub(crate) retention: Retention,
}
