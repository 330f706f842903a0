//! Choosing rooms and keys by name.

use smallvec::SmallVec;
use syncline_wire::{Key, RoomName};

/// Segments between slashes. In one, `*` is any characters. A segment that is `**` is any number of
/// segments, and at the end at least one.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(Vec<String>);

/// A pattern that would not match what it seems to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BadPattern {
    pub(crate) pattern: String,
    pub(crate) cause: String,
}

impl Pattern {
    pub(crate) fn of_keys(text: &str) -> Result<Self, BadPattern> {
        Self::new(text, Key::new(text).err())
    }

    /// As in tokens, a `*` at the very end is all the rest of the name.
    pub(crate) fn of_rooms(text: &str) -> Result<Self, BadPattern> {
        let mut pattern = Self::new(text, RoomName::new(&text.replace('*', "x")).err())?;
        if text.ends_with('*') && !text.ends_with("**") {
            pattern.0.push("**".into());
        }
        Ok(pattern)
    }

    fn new(
        text: &str,
        unlike_any_name: Option<syncline_wire::NameError>,
    ) -> Result<Self, BadPattern> {
        let bad = |cause: String| Err(BadPattern { pattern: text.into(), cause });
        if let Some(error) = unlike_any_name {
            return bad(error.to_string());
        }
        let mut segments = Vec::from_iter(text.split('/').map(str::to_owned));
        for segment in &segments {
            if segment.contains(['?', '[', ']', '{', '}']) || segment.starts_with(':') {
                return bad(format!(
                    "its only wildcards are * and **, so write * in place of {segment:?}"
                ));
            }
            if segment.contains("**") && segment != "**" {
                return bad("** must be a whole segment".into());
            }
            if segment.trim() != segment {
                return bad(format!("the segment {segment:?} starts or ends with a space"));
            }
        }
        if text.ends_with("**") {
            segments.insert(segments.len() - 1, "*".into());
        }
        Ok(Self(segments))
    }

    /// What every name that it matches starts with.
    pub(crate) fn prefix(&self) -> String {
        let text = self.0.join("/");
        text.split('*').next().unwrap_or_default().to_owned()
    }

    pub(crate) fn matches(&self, name: &str) -> bool {
        let fits = |wanted: &String, found: &&[u8]| {
            wanted == "*"
                || wanted.as_bytes() == *found
                || glob(wanted.as_bytes(), found, |byte| *byte == b'*', u8::eq)
        };
        let segments = SmallVec::<[_; 8]>::from_iter(name.as_bytes().split(|byte| *byte == b'/'));
        glob(&self.0, &segments, |segment| segment == "**", fits)
    }
}

/// Whether a pattern, in which a star is any run of items, is all of `items`. Only the latest star ever
/// has to take more, so no pattern is slow.
fn glob<P, T>(
    pattern: &[P],
    items: &[T],
    is_star: impl Fn(&P) -> bool,
    fits: impl Fn(&P, &T) -> bool,
) -> bool {
    let (mut wanted, mut found, mut star) = (0, 0, None);
    while let Some(item) = items.get(found) {
        match (pattern.get(wanted), star) {
            (Some(next), _) if is_star(next) => {
                (wanted, star) = (wanted + 1, Some((wanted + 1, found)))
            }
            (Some(next), _) if fits(next, item) => (wanted, found) = (wanted + 1, found + 1),
            (_, Some((after, end))) => {
                (wanted, found, star) = (after, end + 1, Some((after, end + 1)))
            }
            (_, None) => return false,
        }
    }
    pattern[wanted..].iter().all(is_star)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(read: fn(&str) -> Result<Pattern, BadPattern>, cases: &[(&str, &str, &str)]) {
        for (text, within, beyond) in cases {
            let pattern = read(text).unwrap();
            within.split(' ').for_each(|name| assert!(pattern.matches(name), "{text} {name}"));
            beyond.split(' ').for_each(|name| assert!(!pattern.matches(name), "{text} {name}"));
        }
    }

    #[test]
    fn a_key_pattern_works_as_it_reads() {
        check(
            Pattern::of_keys,
            &[
                ("orders/*/state", "orders/7/state", "orders/7 orders/7/8/state orders/7/state/x"),
                ("orders/*", "orders/7", "orders orders/7/state"),
                ("i/**", "i/1 i/1/status", "i issues/1"),
                (
                    "i/ENG-*/status",
                    "i/ENG-1/status i/ENG-/status",
                    "i/OPS-1/status i/ENG-1/x/status",
                ),
                ("**/status", "status a/status a/status/status", "a/status/b"),
                ("*é*é", "éé aébé éééé", "é ééa"),
            ],
        );
    }

    #[test]
    fn a_room_pattern_ends_as_a_tokens_does() {
        check(
            Pattern::of_rooms,
            &[
                ("shop", "shop", "shops shop/a"),
                ("shop/*", "shop/a shop/a/b", "shop"),
                ("shop*", "shop shops shop/a", "sho"),
                ("t/*/issues", "t/eng/issues", "t/issues t/a/b/issues t/eng/issues/x"),
            ],
        );
    }

    #[test]
    fn a_pattern_that_would_match_nothing_is_refused() {
        for text in
            ["", "/i/*", "i/*/", "i//x", "i/{id}", "i/:id", "i/[0-9]", "i/?", "i/a**", "i/* "]
        {
            assert!(Pattern::of_keys(text).is_err() && Pattern::of_rooms(text).is_err(), "{text}");
        }
    }
}
