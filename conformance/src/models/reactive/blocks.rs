//! Keys for blocks of text.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use syncline_reactive::blocks::{Block, Key, Match, align, carry_keys};

use crate::facts::Object;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    anchor: Option<String>,
    text: String,
}

fn blocks(written: &[Written]) -> Vec<Block<'_>> {
    let blocks = written.iter().map(|it| {
        it.anchor.as_ref().map_or(Block::new(&it.text), |anchor| Block::anchored(anchor, &it.text))
    });
    blocks.collect()
}

/// The pairs of indexes that are wanted.
fn pairs(one: &[Key], other: &[Key], wanted: impl Fn(usize, usize, bool) -> bool) -> Vec<Value> {
    let all = (0..one.len()).flat_map(|a| (0..other.len()).map(move |b| (a, b)));
    all.filter(|(a, b)| wanted(*a, *b, one[*a] == other[*b])).map(|pair| json!(pair)).collect()
}

pub fn replay(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let expect: Value = scenario.clone().take("expect")?;
        if let Some(written) = scenario.optional::<Vec<Written>>("blocks")? {
            let keys = Vec::from_iter(blocks(&written).iter().map(Block::key));
            let is_named = |a, b| {
                expect["key_not_equal"]
                    .as_array()
                    .is_some_and(|named| named.contains(&json!([a, b])))
            };
            return scenario.expect("expect", json!({
                "key_equal": pairs(&keys, &keys, |a, b, is_equal| a < b && is_equal),
                "key_not_equal": pairs(&keys, &keys, |a, b, is_equal| is_named(a, b) && !is_equal),
            }));
        }
        let (old, new): (Vec<Written>, Vec<Written>) =
            (scenario.take("old")?, scenario.take("new")?);
        let (old, new) = (blocks(&old), blocks(&new));
        let (alignment, old_keys) = (align(&old, &new), carry_keys(&[], &old));
        let new_keys = carry_keys(&Vec::from_iter(old_keys.iter().cloned().zip(old)), &new);
        let mut least = expect["similarity_min"].as_f64().unwrap_or(0.0);
        let matches = Vec::from_iter(alignment.matches.iter().map(|found| match found {
            Match::Same(at) => format!("Same:{at}"),
            Match::Edited(at, likeness) => {
                least = least.min(*likeness);
                format!("Edited:{at}")
            }
            Match::Inserted => "Inserted".into(),
        }));
        scenario.expect(
            "expect",
            json!({
                "matches": matches,
                "removed": alignment.removed,
                "similarity_min": least,
                "new_key_equals_old_key": pairs(&new_keys, &old_keys, |_, _, is_equal| is_equal),
            }),
        )
    })
}
