//! Live queries against evaluation from scratch, through others' saves, rollbacks, snapshots and releases.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};
use syncline_replica::{Comparison, Edit, Query, Results, Room};

use crate::script::*;

/// What a random query asks for.
#[derive(Debug)]
struct Wish {
    filter: Option<(&'static str, Comparison, i64)>,
    order: Option<(&'static str, bool)>,
    limit: Option<usize>,
    group: Option<&'static str>,
}

impl Wish {
    fn new(random: &mut Rng) -> Self {
        use Comparison::*;
        let field = |random: &mut Rng| {
            random.bool().then(|| ["n", "n", "owner", "owner.n"][random.usize(..4)])
        };
        Self {
            filter: field(random).map(|field| {
                (field, [Eq, Ne, Lt, Le, Gt, Ge][random.usize(..6)], random.i64(-2..3))
            }),
            order: field(random).map(|field| (field, random.bool())),
            limit: random.bool().then(|| random.usize(..6)),
            group: field(random),
        }
    }

    fn query(&self) -> Query {
        let query = Query::of("t/*").join("owner", "u/*").sum("n");
        let query = self.filter.iter().fold(query, |query, &(field, comparison, value)| {
            query.filter(field, comparison, value)
        });
        let query = self.order.iter().fold(query, |query, &(field, down)| {
            if down { query.order_by_descending(field) } else { query.order_by(field) }
        });
        self.limit
            .into_iter()
            .fold(self.group.into_iter().fold(query, Query::group_by), Query::limit)
    }

    fn answer(&self, room: Option<&Room>) -> Value {
        let cells = BTreeMap::from_iter(
            room.iter()
                .flat_map(|room| room.scan(""))
                .map(|(key, value)| (key.to_string(), json!(value))),
        );
        let owner = |key: &str| cells.get(&format!("u/{}", cells[key]["owner"]));
        let field = |key: &str, field| {
            if field == "owner.n" { owner(key)?["n"].as_i64() } else { cells[key][field].as_i64() }
        };
        let mut keys = Vec::from_iter(
            cells.keys().filter(|key| key.starts_with("t/") && key.split('/').count() == 2),
        );
        keys.retain(|key| {
            self.filter.is_none_or(|(name, comparison, wanted)| {
                match (comparison, field(key, name)) {
                    (Comparison::Eq, found) => found == Some(wanted),
                    (Comparison::Ne, found) => found != Some(wanted),
                    (_, None) => false,
                    (Comparison::Lt, Some(found)) => found < wanted,
                    (Comparison::Le, Some(found)) => found <= wanted,
                    (Comparison::Gt, Some(found)) => found > wanted,
                    (_, Some(found)) => found >= wanted,
                }
            })
        });
        match self.order {
            Some((name, true)) => keys.sort_by_key(|key| Reverse(field(key, name))),
            Some((name, false)) => keys.sort_by_key(|key| field(key, name)),
            None => {}
        }
        let mut groups = BTreeMap::<Option<i64>, (usize, i64)>::new();
        groups.extend(self.group.is_none().then_some((None, (0, 0))));
        for key in &keys {
            let group = groups.entry(self.group.and_then(|name| field(key, name))).or_default();
            *group = (group.0 + 1, group.1 + field(key, "n").unwrap_or(0));
        }
        json!({
            "count": keys.len(),
            "rows": Value::from_iter(keys.iter().take(self.limit.unwrap_or(99)).map(|key| json!([key, cells[*key], owner(key)]))),
            "groups": Value::from_iter(groups.iter().map(|(value, (count, sum))| json!({"value": value, "count": count, "sums": {"n": sum}}))),
        })
    }
}

fn random_edit(random: &mut Rng) -> Edit {
    let (task, user, n) =
        (format!("t/{}", random.u8(..12)), format!("u/{}", random.u8(..3)), random.i64(-2..3));
    match random.u8(..12) {
        0 => delete(&task),
        1 => delete(&user),
        2 | 3 => put(&user, json!({"n": n})),
        4 => put(&task, "no object"),
        5 => put(&format!("{task}/below"), json!({"n": n})),
        6 => edit(json!({"op": "assign", "key": "t/register", "value": {"n": n, "owner": 0}})),
        7 => doomed(),
        _ => put(&task, json!({"n": n, "owner": random.u8(..4)})),
    }
}

#[test]
fn results_and_their_steps_agree_with_evaluation_from_scratch() {
    for seed in 0..60 {
        let (mut random, mut world) = (Rng::with_seed(seed), cramped_world());
        let mut queries = Vec::from_iter((0..6).map(|_| {
            let wish = Wish::new(&mut random);
            (Results::new("*", &wish.query()).unwrap(), wish, Vec::new(), Vec::new())
        }));
        for step in 0..80 {
            let who = ["a", "b"][random.usize(..2)];
            match random.u8(..10) {
                _ if step == 78 => {
                    let (replica, room) = world.replica("a");
                    replica.release_room(&room);
                }
                _ if step == 79 => {}
                0..6 => {
                    _ = world.save(
                        who,
                        Vec::from_iter((0..random.u8(1..5)).map(|_| random_edit(&mut random))),
                    )
                }
                6 => world.sync(who),
                _ => _ = world.step(who),
            }
            let (replica, room) = world.replica("a");
            for (results, wish, rows, groups) in queries.iter_mut().filter(|_| random.u8(..3) > 0) {
                let update = results.refresh(replica);
                update.rows.into_iter().for_each(|change| change.apply(rows));
                update.groups.into_iter().for_each(|change| change.apply(groups));
                assert!(results.rows().eq(&*rows) && results.groups().eq(&*groups), "{seed}");
                let rows = Value::from_iter(
                    rows.iter().map(|row| json!([row.key, row.value, row.joined.get("owner")])),
                );
                assert_eq!(
                    json!({"count": update.count, "rows": rows, "groups": groups}),
                    wish.answer(replica.room(&room)),
                    "{seed} {step} {wish:?}"
                );
            }
        }
    }
}
