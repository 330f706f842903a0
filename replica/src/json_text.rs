//! Finding the parts of a JSON text without parsing them, so that a query reads only its fields, and no number is rounded.
//!
//! The text is that of a [`Json`](syncline_wire::native::Json): valid, without spaces, and with one spelling for each string.

pub(crate) mod number;
mod order;

use std::borrow::Cow;

pub(crate) use self::order::Order;
use crate::CellValue;

/// The names that lead to a member, each as JSON.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Path(Vec<String>);

impl<S: AsRef<str>> FromIterator<S> for Path {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(
            names
                .into_iter()
                .map(|name| serde_json::Value::from(name.as_ref()).to_string())
                .collect(),
        )
    }
}

impl Path {
    /// It is `null` if it is not there.
    pub(crate) fn find<'a>(&self, json: &'a str) -> &'a str {
        self.0.iter().try_fold(json, |json, name| member(json, name)).unwrap_or("null")
    }

    /// `json` with another value there. What is no object on the way becomes one.
    pub(crate) fn replace(&self, json: &str, value: &str) -> String {
        let [name, rest @ ..] = &*self.0 else { return value.into() };
        let mut all = Vec::from_iter(members(json));
        let at = all.iter().rposition(|(found, _)| found == name).unwrap_or_else(|| {
            all.push((name, "null"));
            all.len() - 1
        });
        let inner = Self(rest.to_vec()).replace(all[at].1, value);
        all[at].1 = &inner;
        format!(
            "{{{}}}",
            Vec::from_iter(all.iter().map(|(name, value)| format!("{name}:{value}"))).join(",")
        )
    }
}

pub(crate) fn text_of(cell: &CellValue) -> Cow<'_, str> {
    match cell {
        CellValue::Json(json) | CellValue::Register(Some(json)) => json.as_str().into(),
        other => other.to_string().into(),
    }
}

/// The characters of a string.
pub(crate) fn string(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
    }
}

/// Those of an array. Anything else has none.
pub(crate) fn items(json: &str) -> impl Iterator<Item = &str> {
    parts(json.strip_prefix('[').unwrap_or_default())
}

/// The names and values of an object, likewise.
pub(crate) fn members(json: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut parts = parts(json.strip_prefix('{').unwrap_or_default());
    std::iter::from_fn(move || Some((parts.next()?, parts.next()?)))
}

/// Of a repeated name it is the last, as it is for apps and for rules, which must see what queries do.
fn member<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    let mut values = members(json).filter(|(found, _)| *found == name).map(|(_, value)| value);
    let first = values.next()?;
    // Searching the rest is much faster than going through its members.
    let rest = &json[first.as_ptr().addr() - json.as_ptr().addr() + first.len()..];
    let (rest, inner) = (rest.as_bytes(), &name.as_bytes()[1..]);
    let may_recur = memchr::memchr_iter(inner[0], rest).any(|at| rest[at..].starts_with(inner));
    Some(if may_recur { values.last().unwrap_or(first) } else { first })
}

fn parts(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (part, after) = rest.split_at_checked(length(rest.as_bytes()))?;
        rest = after.get(1..)?;
        Some(part).filter(|part| !part.is_empty())
    })
}

/// That of the value at the start.
#[inline]
fn length(json: &[u8]) -> usize {
    let (mut at, mut depth) = (0, 0_usize);
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => loop {
                at += 1;
                match json.get(at) {
                    Some(b'\\') => at += 1,
                    Some(b'"') | None => break,
                    _ => {}
                }
            },
            b',' | b':' | b']' | b'}' if depth == 0 => break,
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_is_found_and_replaced_among_awkward_neighbours() {
        let json = r#"{"a":"\",}é\\","b":[{"c":1},[]],"c\"":{"d":1.10},"e":{}}"#;
        let path = |names: &[&str]| Path::from_iter(names);
        assert_eq!(
            [&["c\"", "d"][..], &["b"], &["c"], &["b", "c"]].map(|names| path(names).find(json)),
            ["1.10", r#"[{"c":1},[]]"#, "null", "null"]
        );
        assert_eq!(path(&["e", "f"]).replace(json, "2"), json.replace("{}", r#"{"f":2}"#));
        assert_eq!(path(&["c\"", "d"]).replace(json, "2"), json.replace("1.10", "2"));
    }

    #[test]
    fn the_last_of_a_repeated_name_counts() {
        let json = r#"{"a":1,"b":{"c":2,"c":3},"a":4,"d":5,"e":["d",{"d":6}]}"#;
        let path = |names: &[&str]| Path::from_iter(names);
        let found = [&["a"][..], &["b", "c"], &["d"]].map(|names| path(names).find(json));
        assert_eq!(found, ["4", "3", "5"]);
        assert_eq!(path(&["a"]).replace(json, "7"), json.replace('4', "7"));
    }
}
