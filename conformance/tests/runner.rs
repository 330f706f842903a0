//! The runner passes the project's fixtures, and fails them once they are changed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use syncline_conformance::{OWN_FIXTURES, Report, Verdict, replay, replay_folder};

/// The keys under which a fixture expects something, beside those that start with `expect`.
const EXPECTING: [&str; 8] = [
    "assertions",
    "returns",
    "accepted",
    "active",
    "actions",
    "matches",
    "initial_active",
    "initial_actions",
];

/// JSON pointers to every expected value.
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
        expectations(
            child,
            &format!("{path}/{key}"),
            is_expected
                || key.starts_with("expect")
                || EXPECTING.contains(&&*key) && !path.starts_with("/chart"),
        )
    };
    children.into_iter().flat_map(below).collect()
}

/// Changes each expected value of a passing fixture in turn, and returns those that go unnoticed.
fn unnoticed_changes(path: &Path) -> Vec<String> {
    let fixture: Value = fs::read_to_string(path).unwrap().parse().unwrap();
    assert!(matches!(replay(fixture.clone()), Verdict::Passed { .. }), "{path:?}");
    let mut pointers = expectations(&fixture, "", false);
    if fixture["kind"] == "StateChartMalformed" {
        pointers.extend(
            (0..fixture["cases"].as_array().unwrap().len()).map(|at| format!("/cases/{at}/chart")),
        );
    }
    assert!(!pointers.is_empty(), "{path:?}");
    let prose = fixture["assertions"]["prose"].as_array().cloned().unwrap_or_default();
    pointers.retain(|pointer| {
        let key = pointer.rsplit('/').next().unwrap();
        let is_prose = prose.contains(&json!(key))
            || pointer.starts_with("/assertions/outcomes/exact")
            || ["note", "description"].contains(&key);
        let mut changed = fixture.clone();
        let value = changed.pointer_mut(pointer).unwrap();
        *value = match &*value {
            Value::Bool(truth) => json!(!truth),
            Value::Object(_) => json!({"initial": "sound", "states": {"sound": {}}}),
            // A lower bound, or a neighbouring block, would make another true claim.
            Value::Number(number) if number.is_f64() => json!(number.as_f64().unwrap() + 1.0),
            Value::Number(number) if pointer.contains("key_not_equal") => {
                json!(number.as_u64().unwrap() + 2)
            }
            Value::Number(number) => json!(number.as_u64().map_or(0, |number| number ^ 1)),
            other => json!(format!("not {other}")),
        };
        !is_prose && !matches!(replay(changed), Verdict::Failed(_))
    });
    pointers
}

#[test]
fn own_fixtures_pass_and_fail_when_any_expectation_changes() {
    for Report { path, verdict } in replay_folder(Path::new(OWN_FIXTURES)).unwrap() {
        assert_eq!(verdict, Verdict::Passed { skipped_parts: Vec::new() }, "{path:?}");
        assert_eq!(unnoticed_changes(&Path::new(OWN_FIXTURES).join(&path)), [""; 0], "{path:?}");
    }
}

#[test]
#[ignore = "needs SYNCLINE_SPEC"]
fn the_specification_passes_and_fails_when_any_expectation_changes() {
    let folder = PathBuf::from(std::env::var_os("SYNCLINE_SPEC").expect("SYNCLINE_SPEC is unset"));
    for Report { path, verdict } in replay_folder(&folder).unwrap() {
        match verdict {
            Verdict::Passed { skipped_parts } => {
                // Nothing in a skipped scenario is checked.
                let unnoticed = unnoticed_changes(&folder.join(&path));
                let scenarios: BTreeSet<_> =
                    unnoticed.iter().map(|pointer| pointer.split("/expect").next()).collect();
                assert_eq!(scenarios.len(), skipped_parts.len(), "{path:?}: {unnoticed:?}");
            }

            other => panic!("{path:?}: {other:?}"),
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
