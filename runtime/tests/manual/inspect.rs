//! For what builds, installs or measures: checks that the commands, options, packages, targets, features,
//! scripts and files that a block names are there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::markdown::root;
use crate::shell::BINARY;

const CARGO: &str = env!("CARGO");

static PACKAGES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let metadata = output(CARGO, &["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let mut metadata: Value = serde_json::from_str(&metadata.unwrap()).unwrap();
    serde_json::from_value(metadata["packages"].take()).unwrap()
});

/// Of these, only the files of the repository that they are given are checked.
const UNCHECKED: [&str; 5] = ["cc", "docker", "jq", "rustup", "zcat"];

/// Checks each command of a line. A `cd` changes `folder`.
pub fn commands(line: &str, folder: &mut PathBuf) -> Result<()> {
    let line = line.split(" #").next().unwrap_or_default();
    let unquoted = String::from_iter(line.split('\'').step_by(2));
    let commands = unquoted.split(['&', '|', ';']).filter(|command| !command.trim().is_empty());
    for command in commands {
        check(&words(command), folder).with_context(|| command.to_owned())?;
    }
    Ok(())
}

pub fn usage(text: &str) -> Result<()> {
    text.replace("\n ", " ").lines().try_for_each(|line| match &words(line)[..] {
        ["syncline", arguments @ ..] => syncline(arguments),
        _ => bail!("{line} is no form of syncline"),
    })
}

/// An app's `Cargo.toml`, beside a checkout named `syncline`.
pub fn manifest(manifest: &toml::Table) -> Result<()> {
    let dependencies = manifest.get("dependencies").and_then(|table| table.as_table());
    let dependency = dependencies.and_then(|table| table.get("syncline")).context("no syncline")?;
    let path = dependency.get("path").and_then(|path| path.as_str()?.strip_prefix("../syncline/"));
    let path = root().join(path.context("syncline has no path in the checkout")?);
    let package = package("syncline")?;
    ensure!(package["manifest_path"].as_str() == path.join("Cargo.toml").to_str(), "a wrong path");
    let features = dependency.get("features").and_then(|list| list.as_array());
    features
        .into_iter()
        .flatten()
        .try_for_each(|name| feature(&[package], name.as_str().unwrap_or("")))
}

/// Without the brackets and dots of a synopsis.
fn words(command: &str) -> Vec<&str> {
    let words = command.split_whitespace().map(|word| word.trim_matches(['[', ']', '(', ')', '…']));
    let is_prefix = |word: &&str| ["sudo", "time"].contains(word) || word.contains('=');
    words.skip_while(is_prefix).collect()
}

fn check(words: &[&str], folder: &mut PathBuf) -> Result<()> {
    let is_in_repository = |word: &&&str| match word.split_once('/') {
        Some((top, _)) => !["", ".", "..", "target"].contains(&top) && folder.join(top).is_dir(),
        None => false,
    };
    let paths = Vec::from_iter(words.iter().filter(is_in_repository));
    for path in &paths {
        ensure!(folder.join(path).exists(), "there is no {path}");
    }
    match words {
        ["syncline", arguments @ ..] => syncline(arguments)?,
        ["cargo", command, arguments @ ..] => cargo(command, arguments)?,
        ["npm", "run", script, ..] => {
            let package = if folder == root() { folder.join("web") } else { folder.clone() };
            let package: Value = serde_json::from_slice(&fs::read(package.join("package.json"))?)?;
            ensure!(package["scripts"][script].is_string(), "there is no script {script}");
        }
        ["npm", "ci"] => {
            ensure!(folder.join("package-lock.json").exists(), "there is no lock file")
        }
        ["npm", "pack"] => ensure!(folder.join("package.json").exists(), "there is no package"),
        ["cd", path] => {
            folder.push(path);
            ensure!(folder.is_dir(), "there is no {path}");
        }
        [program, ..] if UNCHECKED.contains(program) || paths.contains(&program) => {}
        _ => bail!("nothing checks this program"),
    }
    Ok(())
}

fn syncline(arguments: &[&str]) -> Result<()> {
    let mut rest = arguments;
    while let [option, _, after @ ..] = rest
        && option.starts_with("--")
    {
        rest = after;
    }
    let is_name = |word: &&str| word.starts_with(|c: char| c.is_ascii_lowercase());
    let command = rest.iter().copied().take_while(is_name).take(2);
    options(arguments, &output(BINARY, &Vec::from_iter(command.chain(["--help"])))?)
}

fn cargo(command: &str, arguments: &[&str]) -> Result<()> {
    let mut parts = arguments.splitn(2, |word| *word == "--");
    let (own, passed) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    options(own, &output(CARGO, &[command, "--help"])?)?;
    let packages = match own.windows(2).find(|pair| pair[0] == "-p") {
        Some(pair) => vec![package(pair[1])?],
        None => PACKAGES.iter().collect(),
    };
    for pair in own.windows(2) {
        match (pair[0].strip_prefix("--"), pair[1]) {
            (Some("features"), list) => {
                list.split(',').try_for_each(|name| feature(&packages, name))?
            }
            (Some("path"), path) => ensure!(root().join(path).is_dir(), "there is no {path}"),
            (Some(kind @ ("bin" | "example" | "test" | "bench")), name) => {
                let mut targets =
                    packages.iter().filter_map(|package| package["targets"].as_array()).flatten();
                let target =
                    targets.find(|target| target["name"] == name && target["kind"][0] == kind);
                let target = target.with_context(|| format!("there is no {kind} {name}"))?;
                if kind == "bin" {
                    own_options(passed, Path::new(target["src_path"].as_str().unwrap_or("")))?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

/// A program that is not built has its options as fields in its source, or in the files beside that.
fn own_options(arguments: &[&str], main: &Path) -> Result<()> {
    let files = fs::read_dir(main.parent().context("no folder")?)?.flatten();
    let source = String::from_iter(files.filter_map(|file| fs::read_to_string(file.path()).ok()));
    for name in arguments.iter().filter_map(|word| word.strip_prefix("--")) {
        ensure!(source.contains(&format!(" {}: ", name.replace('-', "_"))), "there is no --{name}");
    }
    Ok(())
}

fn options(arguments: &[&str], help: &str) -> Result<()> {
    let known = Vec::from_iter(help.split(|c: char| !c.is_ascii_alphanumeric() && c != '-'));
    for option in arguments.iter().filter(|word| word.starts_with("--")) {
        let option = option.split('=').next().unwrap_or_default();
        ensure!(known.contains(&option), "there is no {option}");
    }
    Ok(())
}

fn package(name: &str) -> Result<&'static Value> {
    let package = PACKAGES.iter().find(|package| package["name"] == name);
    package.with_context(|| format!("there is no package {name}"))
}

fn feature(packages: &[&Value], name: &str) -> Result<()> {
    if let Some((owner, name)) = name.split_once('/') {
        return feature(&[package(owner)?], name);
    }
    let is_known = packages.iter().any(|package| package["features"][name].is_array());
    ensure!(is_known, "there is no feature {name}");
    Ok(())
}

fn output(program: &str, arguments: &[&str]) -> Result<String> {
    let ended = Command::new(program).args(arguments).current_dir(root()).output()?;
    ensure!(ended.status.success(), "{}", String::from_utf8_lossy(&ended.stderr));
    Ok(String::from_utf8(ended.stdout)?)
}

#[test]
fn one_known_command_does_not_vouch_for_the_others() {
    let check = |line| commands(line, &mut root().to_owned()).map_err(|error| format!("{error:#}"));
    assert_eq!(check("cd web && npm ci | jq '.a | .b'"), Ok(()));
    assert!(check("cd web && nmp ci").unwrap_err().contains("nothing checks"));
}
