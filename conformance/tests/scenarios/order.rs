//! A queue with refused saves ends as if the others had been made in their first order, wherever its replica or its
//! hub is killed, and whichever copy of it gets there first.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};
use syncline_conformance::World;
use syncline_replica::{Edit, Limits, Ticket};
use syncline_wire::native::ReasonCode;

use crate::script::*;

/// The base, and then each save, by its ticket.
const BASE: Ticket = Ticket::new(1);

/// A place in a text or a list: what is there, which save has put it there, and which has removed it.
#[derive(Clone)]
struct Place {
    token: char,
    by: Ticket,
    removed_by: Option<Ticket>,
}

#[derive(Default)]
struct Model {
    text: Vec<Place>,
    /// A move makes another place with the same token.
    list: Vec<Place>,
    writes: Vec<(Ticket, &'static str, Value)>,
    additions: Vec<(Ticket, i64)>,
    refused: BTreeSet<Ticket>,
    /// For each save, the groups of saves without all of one of which it may come back.
    needs: BTreeMap<Ticket, Vec<Vec<Ticket>>>,
    tokens: u32,
}

/// The indexes of the places that show, if only some saves count.
fn shown(places: &[Place], counts: impl Fn(Ticket) -> bool) -> Vec<usize> {
    let is_latest = |place: &Place| {
        places
            .iter()
            .all(|other| other.token != place.token || !counts(other.by) || other.by <= place.by)
    };
    let is_removed = |token| {
        places.iter().any(|other| other.token == token && other.removed_by.is_some_and(&counts))
    };
    (0..places.len())
        .filter(|at| {
            counts(places[*at].by) && is_latest(&places[*at]) && !is_removed(places[*at].token)
        })
        .collect()
}

impl Model {
    fn step(&mut self, cell: u8, by: Ticket, random: &mut Rng) -> Edit {
        self.tokens += 1;
        let token = char::from_u32(0x4e00 + self.tokens).unwrap();
        let (places, needs) = (
            if cell == 0 { &mut self.text } else { &mut self.list },
            self.needs.entry(by).or_default(),
        );
        let visible = shown(places, |_| true);
        let (pos, action) =
            (random.usize(..=visible.len()), if by == BASE { 0 } else { random.u8(..5) });
        let after = |pos: usize| pos.checked_sub(1).map_or(0, |before| visible[before] + 1);
        let creator = |places: &[Place], token| {
            places.iter().filter(|place| place.token == token).map(|place| place.by).min().unwrap()
        };
        match (cell, action, visible.get(pos).copied()) {
            (0 | 1, 3, Some(at)) => {
                needs.push(vec![creator(places, places[at].token)]);
                places[at].removed_by = Some(by);
                if cell == 0 { erase("text", pos) } else { list("remove", json!({"pos": pos})) }
            }
            (1, 4, Some(at)) => {
                let (to, token) = (random.usize(..visible.len()), places[at].token);
                needs.push(vec![creator(places, token)]);
                places.insert(
                    after(to + usize::from(to > pos)),
                    Place { token, by, removed_by: None },
                );
                list("move", json!({"pos": pos, "to": to}))
            }
            (0 | 1, ..) => {
                let at = after(pos);
                // Text comes back if it is in the midst of text that has.
                if let (0, Some(before), true) = (cell, at.checked_sub(1), at < places.len()) {
                    needs
                        .extend(places[at..].iter().map(|later| vec![places[before].by, later.by]));
                }
                places.insert(at, Place { token, by, removed_by: None });
                if cell == 0 && random.bool() {
                    let next = char::from_u32(u32::from(token) + 0x1000).unwrap();
                    places.insert(at + 1, Place { token: next, by, removed_by: None });
                    insert("text", pos, &String::from_iter([token, next]))
                } else if cell == 0 {
                    insert("text", pos, &token.to_string())
                } else {
                    list("insert", json!({"pos": pos, "value": token}))
                }
            }
            (2, ..) => {
                self.additions.push((by, self.tokens.into()));
                add("sum", self.tokens.into())
            }
            (3, ..) => {
                self.writes.push((by, "register", json!(token)));
                assign("register", &token.to_string())
            }
            _ => {
                self.writes.push((by, "value", json!(token)));
                put("value", token.to_string())
            }
        }
    }

    fn check(&self, world: &mut World, name: &str) {
        let returned = BTreeSet::from_iter(world.room(name).drafts().map(|draft| draft.id()));
        assert!(returned.is_superset(&self.refused));
        for draft in world.room(name).drafts() {
            let needs = &self.needs[&draft.id()];
            let has_cause = match draft.reason().code {
                ReasonCode::ConditionFailed => self.refused.contains(&draft.id()),
                ReasonCode::Dependency => {
                    draft.depends_on().is_some_and(|base| returned.contains(&base))
                        && needs.iter().any(|all| all.iter().all(|base| returned.contains(base)))
                }
                _ => false,
            };
            assert!(has_cause, "{draft:?}");
        }
        let counts = |ticket| !returned.contains(&ticket);
        let tokens = |places: &[Place]| {
            Vec::from_iter(shown(places, counts).into_iter().map(|at| places[at].token))
        };
        let sum: i64 =
            self.additions.iter().filter(|(by, _)| counts(*by)).map(|(_, amount)| amount).sum();
        let mut expected = json!({"text": String::from_iter(tokens(&self.text)), "list": tokens(&self.list), "sum": sum});
        self.writes
            .iter()
            .filter(|(by, ..)| counts(*by))
            .for_each(|(_, key, value)| expected[key] = value.clone());
        assert_eq!(world.cells(name), expected);
        world.sync("reader");
        assert_eq!(world.cells("reader"), expected);
        let survivors = self.needs.len() - returned.len();
        assert_eq!(world.room("reader").epoch().get(), survivors as u64, "each is in the log once");
    }
}

/// Makes saves offline as `a`, over several openings.
fn offline_day(seed: u64, saves: u64) -> (World, Model) {
    let (mut random, mut model, mut limits) =
        (Rng::with_seed(seed), Model::default(), Limits::default());
    if random.bool() {
        (limits.log_bytes, limits.batch_bytes, limits.in_flight_bytes) = (3000, 900, 2000);
    }
    let mut world = World::new(limits, 0);
    world
        .save(
            "a",
            Vec::from_iter([0, 0, 1, 1, 2, 3, 4].map(|cell| model.step(cell, BASE, &mut random))),
        )
        .unwrap();
    world.sync("a");
    for ticket in (2..2 + saves).map(Ticket::new) {
        let cells = BTreeSet::from_iter(
            (0..random.u8(1..3)).map(|_| [0, 0, 0, 1, 1, 2, 3, 4][random.usize(..8)]),
        );
        let mut edits =
            Vec::from_iter(cells.into_iter().map(|cell| model.step(cell, ticket, &mut random)));
        if random.u8(..5) == 0 {
            model.refused.insert(ticket);
            edits.push(doomed());
        }
        assert_eq!(world.save("a", edits).unwrap(), ticket);
        if random.u8(..10) == 0 {
            world.crash("a");
        }
    }
    (world, model)
}

/// Runs a day once for each step of its sync, with a mishap there.
fn at_every_step(
    seeds: std::ops::Range<u64>,
    saves: u64,
    mishap: impl Fn(&mut World) -> &'static [&'static str],
) {
    for seed in seeds {
        for steps in 0.. {
            let (mut world, model) = offline_day(seed, saves);
            world.copy("a", "a#backup");
            world.connect("a");
            let is_cut_short = (0..steps).all(|_| world.step("a").is_some());
            println!("seed {seed}, after {steps} steps");
            for name in mishap(&mut world) {
                world.sync(name);
                model.check(&mut world, name);
            }
            if !is_cut_short {
                break;
            }
        }
    }
}

#[test]
fn with_no_mishap() {
    for seed in 0..150 {
        println!("seed {seed}");
        let (mut world, model) = offline_day(seed, 10 + seed % 70);
        world.sync("a");
        model.check(&mut world, "a");
    }
}

#[test]
fn the_replica_is_killed_at_every_step() {
    let kill = |world: &mut World| {
        world.crash("a");
        &["a"][..]
    };
    at_every_step(0..12, 12, kill);
    // This queue is long enough for rebases to wait before they are stored.
    at_every_step(0..1, 50, kill);
}

#[test]
fn the_hub_is_killed_at_every_step() {
    at_every_step(20..28, 12, |world| {
        world.crash_hub();
        &["a"]
    });
}

#[test]
fn a_backup_of_the_replica_takes_over_at_every_step() {
    let take_over = |world: &mut World| {
        world.disconnect("a");
        &["a#backup", "a"][..]
    };
    at_every_step(30..38, 12, take_over);
    at_every_step(1..2, 50, take_over);
}

#[test]
fn two_copies_race() {
    for seed in 0..60 {
        println!("seed {seed}");
        let ((mut world, model), mut random, names) =
            (offline_day(seed, 10 + seed), Rng::with_seed(seed), ["a", "a#copy"]);
        world.copy("a", "a#copy");
        names.into_iter().for_each(|name| world.connect(name));
        (0..400).for_each(|_| _ = world.step(names[random.usize(..2)]));
        for name in names {
            world.sync(name);
            model.check(&mut world, name);
        }
    }
}
