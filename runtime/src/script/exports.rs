//! A module's exports as [`Rules`].

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use serde::Deserialize;
use syncline_reactive::Chart;
use syncline_replica::{
    Access, ChartRule, Denial, Mutation, Review, Rules, RulesError, Unique, Who, binding,
};
use syncline_wire::native::{Json, RoomSet};
use syncline_wire::{RoomName, RoomPattern};

use super::ScriptError;
use super::engine::Task;
use super::pool::Pool;

/// As the prelude describes them.
#[derive(Deserialize)]
struct Exports {
    validate: bool,
    rights: bool,
    mutators: Vec<String>,
    unique: Vec<(Field, bool)>,
    charts: BTreeMap<String, ChartExport>,
}

#[derive(Deserialize)]
struct Field {
    keys: String,
    rooms: String,
    path: Vec<String>,
}

#[derive(Deserialize)]
struct ChartExport {
    field: Field,
    chart: Json,
    guards: Vec<String>,
    actions: Vec<String>,
    deletable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Granted {
    read: RoomSet,
    write: RoomSet,
    own: RoomSet,
    read_keys: Vec<(RoomPattern, String)>,
    write_keys: Vec<(RoomPattern, String)>,
}

pub(super) fn rules(pool: &Arc<Pool>) -> Result<Rules, ScriptError> {
    let described = pool
        .run(Task { kind: "exports", ..Task::default() }, &no_room)
        .map_err(|denial| pool.script.error(None, denial))?;
    let exports: Exports =
        serde_json::from_str(&described).map_err(|error| pool.script.error(None, error))?;
    let mut rules = Rules::new();
    if exports.validate {
        let pool = Arc::clone(pool);
        rules = rules.validate(move |save| validate(&pool, save));
    }
    if exports.rights {
        let pool = Arc::clone(pool);
        rules = rules.rights(move |access| grant(&pool, access));
    }
    for name in exports.mutators {
        let pool = Arc::clone(pool);
        rules = rules.mutator(name.clone(), move |room, arguments: Json| {
            mutate(&pool, ("mutator", &name), room, &arguments)
        });
    }
    for (Field { keys, rooms, path }, ignores_case) in exports.unique {
        let unique = path.into_iter().fold(Unique::of(keys).in_rooms(rooms), Unique::field);
        rules = rules.unique(if ignores_case { unique.ignoring_case() } else { unique });
    }
    exports.charts.into_iter().try_fold(rules, |rules, (name, export)| {
        Ok(rules.chart(&*name, chart(pool, &name, export)?))
    })
}

fn chart(pool: &Arc<Pool>, name: &str, export: ChartExport) -> Result<ChartRule, RulesError> {
    let ChartExport { field: Field { keys, rooms, path }, chart, guards, actions, deletable } =
        export;
    let chart = Chart::from_json(chart.as_str())
        .map_err(|error| RulesError::Chart { name: name.into(), cause: error.to_string() })?;
    let asking = |kind: &'static str, name: String| {
        let pool = Arc::clone(pool);
        move |who: &Who<'_>| Ok(pool.run(Task { name: &name, ..by(kind, who) }, &no_room)? == "true")
    };
    // The prelude knows a chart's functions by these names.
    let full = |own: &str| format!("{own:?} of {name:?}");
    let mut rule =
        path.into_iter().fold(ChartRule::new(keys, chart).in_rooms(rooms), ChartRule::field);
    for guard in guards {
        rule = rule.try_guard(&*guard, asking("guard", full(&guard)));
    }
    for action in actions {
        let (pool, name) = (Arc::clone(pool), full(&action));
        rule = rule.action(action, move |room, event| {
            mutate(&pool, ("action", &name), room, &Json::new(event)?).map(drop)
        });
    }
    Ok(if deletable { rule.try_deletable_if(asking("check", full("deletable"))) } else { rule })
}

fn by<'a>(kind: &'a str, who: &'a Who<'_>) -> Task<'a> {
    Task { kind, subject: who.as_str(), claims: who.claims().as_str(), ..Task::default() }
}

fn at<'a>(task: Task<'a>, room: &'a RoomName, now: SystemTime) -> Task<'a> {
    Task {
        room: room.as_str(),
        now: now.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis() as f64,
        ..task
    }
}

fn no_room(_: &str, _: &str) -> String {
    "!transaction this rule has no room to read".into()
}

fn validate(pool: &Pool, save: &Review<'_>) -> Result<(), Denial> {
    let host = |method: &str, key: &str| match method {
        "before" => binding::answer_cell(save.before(key)),
        "after" => binding::answer_cell(save.after(key)),
        "kindBefore" => binding::answer(Ok(save.kind_before(key).map(|kind| kind.to_string()))),
        "kindAfter" => binding::answer(Ok(save.kind_after(key).map(|kind| kind.to_string()))),
        "keysBefore" => binding::answer(Ok(Some(Vec::from_iter(save.keys_before(key))))),
        _ => no_room(method, key),
    };
    let (who, input) =
        (save.who(), binding::answer(Ok(Some((Vec::from_iter(save.keys()), save.mutator())))));
    pool.run(at(Task { input: &input, ..by("validate", &who) }, save.room(), save.now()), &host)
        .map(drop)
}

fn mutate(
    pool: &Pool,
    (kind, name): (&str, &str),
    room: &mut Mutation<'_>,
    input: &Json,
) -> Result<Json, Denial> {
    let (who, room_name, now, room) =
        (room.who(), room.room().clone(), room.now(), RefCell::new(room));
    let host =
        |method: &str, argument: &str| binding::call(&mut room.borrow_mut(), method, argument);
    Ok(pool
        .run(at(Task { name, input: input.as_str(), ..by(kind, &who) }, &room_name, now), &host)?
        .parse()?)
}

fn grant(pool: &Pool, mut access: Access) -> Result<Access, Denial> {
    let granted: Json = pool.run(by("rights", &access.who()), &no_room)?.parse()?;
    let Granted { read, write, own, read_keys, write_keys } = granted
        .to()
        .map_err(|error| Denial::fault(format!("rights has returned no rights: {error}")))?;
    access.rights.read_keys.extend(read_keys);
    access.rights.write_keys.extend(write_keys);
    let access = read.iter().cloned().fold(access, Access::read);
    Ok(own.iter().cloned().fold(write.iter().cloned().fold(access, Access::write), Access::own))
}
