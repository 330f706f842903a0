//! `--config`: a TOML file, read as the options that the command line and the environment leave open.

use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use toml::{Table, Value};

/// The arguments that the file of `serve` stands for, given what has been `found` without it.
pub fn arguments(serve: &Command, found: &ArgMatches) -> anyhow::Result<Vec<OsString>> {
    let Some(path) = found.get_one::<PathBuf>("config") else { return Ok(Vec::new()) };
    let read = || {
        let text = std::fs::read_to_string(path)?;
        // The parser's own message would quote the line, which may hold a secret.
        let table: Table =
            text.trim_start_matches('\u{feff}').parse().map_err(|error: toml::de::Error| {
                let line = text
                    .bytes()
                    .take(error.span().unwrap_or_default().start)
                    .filter(|byte| *byte == b'\n')
                    .count()
                    + 1;
                anyhow!("line {line}: {}", error.message())
            })?;
        let mut arguments = Vec::new();
        for (name, value) in table {
            let is_named = |option: &&Arg| {
                option.get_long() == Some(&name.replace('_', "-"))
                    && !option.is_hide_set()
                    && name != "config"
            };
            let unknown = || {
                format!(
                    "{name} is no option of `syncline serve`; each stands by its name, outside any table"
                )
            };
            let option = serve.get_arguments().find(is_named).with_context(unknown)?;
            let values = words(option, value, path.parent().unwrap_or(path))
                .with_context(|| name.clone())?;
            if found
                .value_source(option.get_id().as_str())
                .is_none_or(|source| source == ValueSource::DefaultValue)
            {
                arguments.extend(values);
            }
        }
        anyhow::Ok(arguments)
    };
    read().with_context(|| path.display().to_string())
}

fn words(option: &Arg, value: Value, folder: &Path) -> anyhow::Result<Vec<OsString>> {
    let flag = format!("--{}", option.get_long().unwrap_or_default());
    let is_path = option.get_value_parser().type_id() == TypeId::of::<PathBuf>();
    let text = match (value, option.get_action()) {
        (Value::Boolean(is_set), ArgAction::SetTrue) => {
            return Ok(Vec::from_iter(is_set.then(|| flag.into())));
        }
        (_, ArgAction::SetTrue) => bail!("it is true or false"),
        (Value::Array(values), ArgAction::Append) => {
            return Ok(values
                .into_iter()
                .map(|value| words(option, value, folder))
                .collect::<Result<Vec<_>, _>>()?
                .concat());
        }
        (Value::String(path), _) if is_path && !path.contains("://") => {
            folder.join(path).into_os_string()
        }
        (Value::String(text), _) => text.into(),
        (Value::Integer(number), _) => number.to_string().into(),
        (Value::Float(number), _) => number.to_string().into(),
        (other, _) => {
            bail!("it takes one string or number, and this is of the type {}", other.type_str())
        }
    };
    Ok(vec![OsString::from_iter([format!("{flag}=").into(), text])])
}
