//! Keys that lie together.

use syncline_wire::native::Prefixes;

/// The keys from one text up to another, which is not among them.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyRange {
    /// None is less than this.
    pub from: String,
    /// All are less than this.
    pub until: Option<String>,
}

/// The first text after a key.
fn successor(key: &str) -> String {
    [key, "\0"].concat()
}

impl KeyRange {
    pub(crate) fn at(key: &str) -> Self {
        Self { from: key.to_owned(), until: Some(successor(key)) }
    }

    pub(crate) fn under(prefix: &str) -> Self {
        let mut end = prefix.trim_end_matches(char::MAX).to_owned();
        let next = end.pop().and_then(|last| (last..=char::MAX).nth(1));
        end.extend(next);
        Self { from: prefix.to_owned(), until: next.map(|_| end) }
    }

    /// All the keys that none of some prefixes covers.
    pub(crate) fn outside(keys: &Prefixes) -> Vec<Self> {
        let (mut ranges, mut start) = (Vec::new(), Some(String::new()));
        for Self { from, until } in keys.iter().map(Self::under) {
            let before = std::mem::replace(&mut start, until);
            ranges.extend(before.map(|start| Self { from: start, until: Some(from) }));
        }
        ranges.extend(start.map(|from| Self { from, until: None }));
        ranges.retain(|range| !range.is_empty());
        ranges
    }

    /// Those of them that are in another too.
    pub(crate) fn within(self, other: &Self) -> Self {
        self.starting(&other.from).before(other.until.as_deref())
    }

    /// Those of them that are not less than `start`.
    pub(crate) fn starting(mut self, start: &str) -> Self {
        if start > self.from.as_str() {
            self.from = start.to_owned();
        }
        self
    }

    /// Those that are greater than a key, if there is one.
    pub(crate) fn after(self, key: Option<&str>) -> Self {
        self.starting(&key.map(successor).unwrap_or_default())
    }

    /// Those that are less.
    pub(crate) fn before(mut self, end: Option<&str>) -> Self {
        if let Some(end) = end.filter(|end| !self.ends_by(end)) {
            self.until = Some(end.to_owned());
        }
        self
    }

    /// Those that are not greater.
    pub(crate) fn through(self, key: &str) -> Self {
        self.before(Some(&successor(key)))
    }

    /// Whether all are less than `key`.
    pub(crate) fn ends_by(&self, key: &str) -> bool {
        self.until.as_deref().is_some_and(|until| until <= key)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.ends_by(&self.from)
    }
}
