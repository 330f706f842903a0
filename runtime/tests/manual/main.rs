//! Checks the samples and the links of the manual and the READMEs, as they stand in the Markdown.
//!
//! A fence's label says how its block is checked. A second word with a dot in it is a file's name:
//! the page's later commands find the block in that file.
//!
//! | Label | Check |
//! |---|---|
//! | `rust` | It is a doctest, through `doctests.rs` |
//! | `ts`, `tsx`, `js` | `web/test/manual.test.js` checks its types. A `rules.js` must also load on a hub |
//! | `sh`, `console` | Each command is [run](shell), with [stand-ins](stand_ins) for other hosts, or if it builds, installs or measures, [inspected](inspect) |
//! | `usage` | Its commands and options are in `--help` |
//! | `json`, `toml` | It is parsed: by the product, if a command takes the file or a second word names a format |
//! | `nginx` | `tests/proxies` runs nginx with it |
//! | `text` | It is a diagram |
#![cfg(all(unix, feature = "cli"))]

#[path = "../cli/harness.rs"]
#[expect(dead_code, reason = "the command's own tests use the rest")]
mod harness;
mod inspect;
mod markdown;
#[path = "../stores/server.rs"]
#[expect(dead_code, reason = "the stores' tests use the rest")]
mod server;
mod shell;
mod stand_ins;
#[path = "../cli/web.rs"]
#[expect(dead_code, reason = "the command's own tests use the rest")]
mod web;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use markdown::{Block, Page, root};
use serde_json::Value;
use shell::{Shell, TOOLS};
use stand_ins::SHOWN_DATABASE;

/// Its `console` blocks need Node, so `web/test/manual.test.js` runs them.
const NODE_PAGE: &str = "docs/start/typescript.md";

const TRACKER_PAGE: &str = "web/examples/tracker/README.md";

#[test]
fn every_block_holds() {
    check_pages(|page| if needs_tools(page) { Ok(()) } else { check_blocks(page) });
}

#[test]
#[ignore = "needs curl, openssl and PostgreSQL"]
fn every_block_of_the_pages_with_other_tools_holds() {
    check_pages(|page| if needs_tools(page) { check_blocks(page) } else { Ok(()) });
}

#[test]
fn every_link_leads_somewhere() {
    check_pages(|page| {
        let broken = page.links.iter().filter_map(|link| check_link(page, link).err());
        let broken = Vec::from_iter(broken.map(|error| format!("{error:#}")));
        ensure!(broken.is_empty(), broken.join("\n  "));
        page.mentions.iter().try_for_each(|path| Page::read(path).map(drop).context(path.clone()))
    });
}

#[test]
fn every_page_is_in_the_table_of_contents() {
    let contents = Page::read("docs/README.md").unwrap();
    check_pages(|page| match page.path.strip_prefix("docs/") {
        Some(path) if path != "README.md" && !contents.links.iter().any(|link| link == path) => {
            bail!("docs/README.md has no link to it")
        }
        _ => Ok(()),
    });
}

/// Fails with all that is wrong, so that one run shows it.
fn check_pages(check: impl Fn(&Page) -> Result<()>) {
    let paths = markdown::paths();
    assert!(paths.iter().any(|path| path == NODE_PAGE), "the manual was not found");
    let failures = Vec::from_iter(paths.iter().filter_map(|path| {
        let error = Page::read(path).and_then(|page| check(&page)).err()?;
        Some(format!("{path}: {error:#}"))
    }));
    assert!(failures.is_empty(), "\n{}\n", failures.join("\n\n"));
}

fn needs_tools(page: &Page) -> bool {
    let mut commands = page.blocks.iter().flat_map(shell::steps);
    commands.any(|step| TOOLS.contains(&step.program()) || step.command.contains(SHOWN_DATABASE))
}

fn check_blocks(page: &Page) -> Result<()> {
    let mut shell = Shell::new()?;
    if page.path == TRACKER_PAGE {
        stand_ins::add_tracker_files(shell.folder())?;
    }
    page.blocks.iter().try_for_each(|block| {
        check_block(page, block, &mut shell).with_context(|| format!("line {}", block.line))
    })
}

fn check_block(page: &Page, block: &Block, shell: &mut Shell) -> Result<()> {
    let Block { language, name, text, .. } = block;
    let is_file = name.contains('.');
    if is_file {
        shell.write(name, text)?;
    }
    match (language.as_str(), name.as_str()) {
        ("rust", "") => {
            let listed = format!("\"{}\"", page.path);
            ensure!(include_str!("doctests.rs").contains(&listed), "add the page to doctests.rs");
            ensure!(!text.lines().any(|line| line.trim().starts_with("# ")), "a hidden line");
        }
        ("js", "rules.js") => _ = shell.serve("syncline serve --rules rules.js")?,
        ("ts" | "tsx" | "js", _) if is_file || name.is_empty() => {}
        ("console", "") if page.path == NODE_PAGE => {}
        ("sh" | "console", "") => shell.follow(block)?,
        ("usage", "") => inspect::usage(text)?,
        ("json", "chart") => _ = syncline::reactive::Chart::from_json(text)?,
        ("json", "handshake") => _ = serde_json::from_str::<syncline::wire::Handshake>(text)?,
        ("json", "frame") => {
            shell.write("frame.json", text)?;
            shell.run("syncline frame --from json --to json <frame.json")?;
        }
        ("json", _) if is_file || name.is_empty() => {
            let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
            values.try_for_each(|value| value.map(drop))?;
        }
        ("toml", "Cargo.toml") => inspect::manifest(&text.parse()?)?,
        ("toml", _) if is_file => _ = text.parse::<toml::Table>()?,
        ("nginx", "") if page.path == "docs/operating/proxies.md" => {}
        ("text", "") if text.contains(['│', '─', '├']) => {}
        _ => bail!("nothing checks a block with the label {:?}", [language, name]),
    }
    Ok(())
}

fn check_link(page: &Page, link: &str) -> Result<()> {
    if link.starts_with("https://") || link.starts_with("http://") {
        return Ok(());
    }
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let folder = Path::new(&page.path).parent().unwrap_or(Path::new(""));
    // Such a README is also read in its package, without the repository around it.
    if root().join(folder).join("LICENSE").exists() && page.path != "README.md" {
        ensure!(["", "LICENSE"].contains(&path), "{link} is not in the package");
    }
    let target = if path.is_empty() { page.path.clone().into() } else { folder.join(path) };
    fs::metadata(root().join(&target)).with_context(|| link.to_owned())?;
    if !anchor.is_empty() {
        let target = Page::read(&target.to_string_lossy())?;
        ensure!(target.anchors.iter().any(|known| known == anchor), "{link}: no such heading");
    }
    Ok(())
}
