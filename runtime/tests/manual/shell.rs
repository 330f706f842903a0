//! Runs a page's commands in order, in a scratch folder, against a hub on a free loopback port.
//!
//! Each must exit 0. In a `console` block it must also print what follows it, where `…` stands for
//! any text. A page has a hub from its first command on, and each `syncline serve` replaces that.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::markdown::Block;

pub const BINARY: &str = env!("CARGO_BIN_EXE_syncline");

/// What the manual writes for the hub's address.
const SHOWN_ADDRESS: &str = "127.0.0.1:7420";

pub struct Step {
    pub command: String,
    output: Option<String>,
}

/// The commands of a block, each with its continued lines and its here-document.
pub fn steps(block: &Block) -> Vec<Step> {
    let is_console = match block.language.as_str() {
        "sh" => false,
        "console" => true,
        _ => return Vec::new(),
    };
    let mut lines = block.text.lines().peekable();
    let mut steps = Vec::new();
    while let Some(line) = lines.next() {
        let mut command = line.strip_prefix("$ ").unwrap_or(line).to_owned();
        while (command.ends_with('\\')
            || command.contains("<<'END'") && !command.ends_with("\nEND"))
            && let Some(line) = lines.next()
        {
            command = format!("{command}\n{line}");
        }
        let printed = std::iter::from_fn(|| lines.next_if(|line| !line.starts_with("$ ")));
        let output = is_console.then(|| printed.flat_map(|line| [line, "\n"]).collect());
        steps.push(Step { command, output });
    }
    steps
}

/// Whether a block needs nothing but the command and small tools, and names no other machine.
pub fn can_run(block: &Block) -> bool {
    let programs = ["syncline", "export", "echo", "cat", "mkdir", "rm", "curl", "openssl"];
    steps(block).iter().all(|Step { command, .. }| {
        let program = command.split(' ').next().unwrap_or_default();
        let is_local = command.split("://").skip(1).all(|rest| rest.starts_with(SHOWN_ADDRESS));
        is_local && (programs.contains(&program) || program.contains('='))
    })
}

pub struct Shell {
    hub: Option<Hub>,
    folder: TempDir,
}

struct Hub {
    process: Child,
    address: String,
}

impl Drop for Hub {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

impl Shell {
    pub fn new() -> Result<Self> {
        let shell = Self { hub: None, folder: TempDir::new()? };
        shell.write(".variables", "")?;
        Ok(shell)
    }

    pub fn write(&self, name: &str, content: &str) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), content)?)
    }

    fn read(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.folder.path().join(name))?)
    }

    pub fn follow(&mut self, block: &Block) -> Result<()> {
        ensure!(can_run(block), "it shows output, and cannot be run");
        for Step { command, output } in steps(block) {
            let printed = if command.starts_with("syncline serve") {
                self.serve(&command)?
            } else {
                if self.hub.is_none() {
                    self.serve("syncline serve")?;
                }
                self.run(&command)?
            };
            if let Some(output) = output {
                ensure!(matches(&output, &printed), "`{command}` has printed:\n{printed}");
            }
        }
        Ok(())
    }

    /// Gives all that a command has printed. The variables that it sets stay set.
    pub fn run(&self, command: &str) -> Result<String> {
        let address = self.address();
        let command = command.replace(SHOWN_ADDRESS, address);
        let ended = self
            .sh(&format!("exec 2>&1\n{command}\nstatus=$?\nexport -p >.variables\nexit $status"))
            .output()?;
        let printed = String::from_utf8(ended.stdout)?.replace(address, SHOWN_ADDRESS);
        ensure!(ended.status.success(), "`{command}` has failed:\n{printed}");
        Ok(printed)
    }

    /// Starts a hub in place of the last, and gives its first line.
    pub fn serve(&mut self, command: &str) -> Result<String> {
        let former = self.address().to_owned();
        self.hub = None;
        let command = command.split(" #").next().unwrap_or_default().trim_end_matches([' ', '&']);
        let command = command.replace(" --listen 0.0.0.0:7420", "");
        ensure!(!command.contains("--listen"), "a test cannot listen there");
        let script = format!("exec {command} --listen 127.0.0.1:0 2>.log");
        let process = self.sh(&script).stdout(Stdio::piped()).spawn()?;
        let mut hub = Hub { process, address: String::new() };
        let mut line = String::new();
        BufReader::new(hub.process.stdout.as_mut().context("no pipe")?).read_line(&mut line)?;
        let (_, address) = line.trim().split_once("://").with_context(|| {
            format!("`{command}` has failed:\n{}", self.read(".log").unwrap_or_default())
        })?;
        self.write(".variables", &self.read(".variables")?.replace(&former, address))?;
        hub.address = address.into();
        self.hub = Some(hub);
        Ok(line.replace(address, SHOWN_ADDRESS))
    }

    /// Without a hub, it is one that nothing can answer at.
    fn address(&self) -> &str {
        self.hub.as_ref().map_or("127.0.0.1:0", |hub| &hub.address)
    }

    fn sh(&self, script: &str) -> Command {
        let built = Path::new(BINARY).parent().unwrap_or(Path::new(".")).display();
        let path = format!("{built}:{}", std::env::var("PATH").unwrap_or_default());
        let mut command = Command::new("sh");
        command.args(["-ac", &format!(". ./.variables\n{script}")]).stdin(Stdio::null());
        command.current_dir(&self.folder).env_clear();
        command.env("PATH", path).env("HOME", self.folder.path());
        command
    }
}

fn matches(pattern: &str, text: &str) -> bool {
    let Some((start, pattern)) = pattern.split_once('…') else { return pattern == text };
    text.strip_prefix(start).is_some_and(|rest| {
        let mut ends = rest.char_indices().map(|(index, _)| index);
        ends.any(|index| matches(pattern, &rest[index..]))
    })
}
