//! Runs a page's commands in order, in a scratch folder, against a hub on a free loopback port.
//!
//! Each must exit 0. In a `console` block it must also print what follows it, where `…` stands for
//! any text. A page has a hub from its first command on, and each `syncline serve` replaces that.
//! Once a page has named a database, that is its `SYNCLINE_STORE`, and no hub starts unasked.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::inspect;
use crate::markdown::{Block, root};
use crate::stand_ins::{SHOWN_ADDRESS, StandIns, next_request};

pub const BINARY: &str = env!("CARGO_BIN_EXE_syncline");

/// The programs that are run, and that not every machine has.
pub const TOOLS: [&str; 4] = ["curl", "openssl", "pg_dump", "pg_restore"];

const A_SAVE: &str = "syncline --hub ws://127.0.0.1:7420 put notes likes 1";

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

impl Step {
    pub fn program(&self) -> &str {
        self.command.split(' ').next().unwrap_or_default()
    }

    /// Whether it needs nothing but the command and small tools.
    fn can_run(&self) -> bool {
        let program = self.program();
        ["syncline", "export", "echo", "cat", "mkdir", "rm"].contains(&program)
            || TOOLS.contains(&program)
            || program.contains('=')
    }
}

pub struct Shell {
    hub: Option<Hub>,
    stand_ins: StandIns,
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
        let shell = Self { hub: None, stand_ins: StandIns::default(), folder: TempDir::new()? };
        shell.write(".variables", "")?;
        Ok(shell)
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, content: &str) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), content)?)
    }

    fn read(&self, name: &str) -> Result<String> {
        Ok(fs::read_to_string(self.folder.path().join(name))?)
    }

    /// Runs each command of a block that can be run, and inspects the others.
    pub fn follow(&mut self, block: &Block) -> Result<()> {
        let mut inspected_in = root().to_owned();
        for step in steps(block) {
            if !step.can_run() {
                ensure!(step.output.is_none(), "it shows output, and cannot be run");
                inspect::commands(&step.command, &mut inspected_in)?;
                continue;
            }
            let Step { command, output } = step;
            let printed = self.take_step(&command)?;
            if let Some(output) = output {
                ensure!(matches(&output, &printed), "`{command}` has printed:\n{printed}");
            }
        }
        Ok(())
    }

    fn take_step(&mut self, command: &str) -> Result<String> {
        let command = self.stand_ins.put_into(command)?;
        if command.starts_with("syncline serve") {
            let printed = self.serve(&command)?;
            self.expect_calls()?;
            return Ok(printed);
        }
        if command.starts_with("syncline migrate") {
            // It starts from the store of a hub that has been used, and stopped.
            self.serve("syncline serve --store ./syncline-hub")?;
            self.run(A_SAVE)?;
            self.hub = None;
        } else if self.hub.is_none() && self.stand_ins.databases.is_empty() {
            self.serve("syncline serve")?;
        }
        self.run(&command)
    }

    /// A hub that has been given a provider or a webhook must call it.
    fn expect_calls(&self) -> Result<()> {
        if let Some(provider) = &self.stand_ins.provider {
            next_request(provider)?;
        }
        if let Some(webhook) = &self.stand_ins.webhook {
            self.run(A_SAVE)?;
            ensure!(next_request(webhook)?.json()["room"] == "notes", "the save was not posted");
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
        let listen = if command.contains("--listen ") { "" } else { "--listen 127.0.0.1:0" };
        let script = format!("exec {command} {listen} 2>.log");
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
        let others = ["PG_BINDIR", "PATH"].into_iter().flat_map(std::env::var);
        let path = others.fold(built.to_string(), |path, more| format!("{path}:{more}"));
        let mut command = Command::new("sh");
        command.args(["-ac", &format!(". ./.variables\n{script}")]).stdin(Stdio::null());
        command.current_dir(&self.folder).env_clear();
        command.env("PATH", path).env("HOME", self.folder.path());
        command.envs(self.stand_ins.databases.last().map(|url| ("SYNCLINE_STORE", url)));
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
