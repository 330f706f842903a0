//! The runner passes the project's fixtures, and fails them once they are changed.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use syncline_conformance::{OWN_FIXTURES, Verdict, replay, replay_folder};

/// JSON pointers to every value that stands under an `expect` key.
fn expectations(value: &Value, path: &str, is_expected: bool) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => {
            fields.iter().map(|(key, child)| (key.replace('/', "~1"), child)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => return is_expected.then(|| path.to_owned()).into_iter().collect(),
    };
    let below = |(key, child): (String, _)| {
        expectations(child, &format!("{path}/{key}"), is_expected || key.starts_with("expect"))
    };
    children.into_iter().flat_map(below).collect()
}

#[test]
fn own_fixtures_pass_and_fail_when_any_expectation_changes() {
    for report in replay_folder(Path::new(OWN_FIXTURES)).unwrap() {
        assert_eq!(
            report.verdict,
            Verdict::Passed { skipped_parts: Vec::new() },
            "{:?}",
            report.path
        );
        let fixture: Value = fs::read_to_string(Path::new(OWN_FIXTURES).join(&report.path))
            .unwrap()
            .parse()
            .unwrap();
        let pointers = expectations(&fixture, "", false);
        assert!(!pointers.is_empty(), "{:?}", report.path);
        for pointer in pointers {
            let mut changed = fixture.clone();
            let value = changed.pointer_mut(&pointer).unwrap();
            *value = match &*value {
                Value::Bool(truth) => json!(!truth),
                Value::Number(number) => json!(number.as_u64().map_or(0, |number| number ^ 1)),
                other => json!(format!("not {other}")),
            };
            assert!(matches!(replay(changed), Verdict::Failed(_)), "{:?} {pointer}", report.path);
        }
    }
}

#[test]
fn an_unknown_model_or_key_is_a_failure() {
    let fixture = |model, expect| json!({"kind": "Replica", "model": model, "scenarios": [{"steps": [{"do": "check", "replica": "a", "expect": expect}]}]});
    assert!(matches!(replay(fixture("Room", json!({"pending": 0}))), Verdict::Passed { .. }));
    for (fixture, cause) in [
        (fixture("Attic", json!({"pending": 0})), "unknown model"),
        (fixture("Room", json!({"pending": 0, "mood": "good"})), "`mood`"),
        (fixture("Room", json!({})), "expects nothing"),
    ] {
        assert!(
            matches!(replay(fixture), Verdict::Failed(failure) if failure.contains(cause)),
            "{cause}"
        );
    }
}

#[test]
fn a_folder_without_fixtures_is_an_error() {
    assert!(replay_folder(tempfile::tempdir().unwrap().path()).is_err());
}
