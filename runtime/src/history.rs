//! Who changed what, any past state, and real deletion. Start at [`History`].

use std::time::SystemTime;

pub use syncline_wire::native::{
    ActivityPage, ActivityQuery, Difference, Differences, Entry, Keys, Overview, PageQuery,
    Passage, PastCells, Point, TextChange, Version,
};
use time::format_description::well_known::{Iso8601, Rfc3339};
use time::{Date, OffsetDateTime};

pub use crate::client::history::{History, Past};

/// Why a text is no point in a history.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} is no epoch, no time such as 2026-01-31T09:30:00Z or 2026-01-31, and no version's name, which starts with no digit"
)]
pub struct BadPoint(String);

/// Reads a point as people write it: an epoch, a time with its offset, a date, which stands for its start in UTC, or the name
/// of a version.
pub fn parse_point(text: &str) -> Result<Point, BadPoint> {
    if text.starts_with(|first: char| !first.is_ascii_digit()) {
        return Ok(text.into());
    }
    let epoch = text.parse().ok().map(|epoch| Point::Epoch(crate::Epoch::new(epoch)));
    let date = || Date::parse(text, &Iso8601::DATE).ok().filter(|_| text.len() == 10);
    let time = || {
        OffsetDateTime::parse(text, &Rfc3339).ok().or_else(|| Some(date()?.midnight().assume_utc()))
    };
    epoch.or_else(|| Some(SystemTime::from(time()?).into())).ok_or_else(|| BadPoint(text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_point_is_an_epoch_a_time_or_a_name() {
        let day = 86_400_000_000;
        assert_eq!(parse_point("12"), Ok(Point::Epoch(crate::Epoch::new(12))));
        assert_eq!(parse_point("1970-01-02"), Ok(Point::Time(day)));
        assert_eq!(parse_point("1970-01-02T01:00:00.000007+01:00"), Ok(Point::Time(day + 7)));
        assert_eq!(parse_point("v1.0"), Ok(Point::Version("v1.0".into())));
        for bad in ["", "1.0", "1970-01-02T01:00:00", "99999999999999999999999"] {
            assert_eq!(parse_point(bad), Err(BadPoint(bad.into())));
        }
    }
}
