//! Runs the real binary, in a folder of its own.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

pub struct World {
    folder: TempDir,
}

/// A process that ends with the test.
pub struct Process(pub Child);

pub struct Hub {
    pub process: Process,
    pub url: String,
    store: PathBuf,
    build: Build,
    options: Vec<String>,
}

#[derive(Clone)]
pub struct Replica {
    folder: PathBuf,
    options: Vec<String>,
    build: Build,
}

#[derive(Clone, Copy, PartialEq)]
enum Build {
    Current,
    /// No file can grow past a megabyte or so.
    Cramped,
    /// `.ci/first-release` makes it.
    FirstRelease,
}

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub out: String,
    pub err: String,
}

fn syncline(build: Build) -> Command {
    let binary = env!("CARGO_BIN_EXE_syncline");
    let mut command = Command::new(match build {
        Build::Current => binary.into(),
        Build::Cramped => "/bin/sh".into(),
        Build::FirstRelease => {
            std::env::var("SYNCLINE_FIRST_RELEASE").expect("SYNCLINE_FIRST_RELEASE")
        }
    });
    if build == Build::Cramped {
        command.args(["-c", r#"ulimit -f 2048 && exec "$0" "$@""#, binary]);
    }
    command.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

impl World {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn hub(&self) -> Hub {
        Hub::start(&self.path("hub"), "127.0.0.1:0")
    }

    /// Writes a file, and gives its path.
    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self.path(name).to_str().unwrap().into()
    }

    /// Runs a command that needs no replica.
    pub fn run(&self, args: &[&str]) -> Run {
        Process(syncline(Build::Current).current_dir(&self.folder).args(args).spawn().unwrap())
            .finish()
    }

    /// Makes a file of keys, unless there is one, and gives its path.
    pub fn keys(&self) -> String {
        self.run(&["keygen", "keys.json"]);
        self.path("keys.json").to_str().unwrap().into()
    }

    /// `options` are those after `--subject`, with spaces between them.
    pub fn token(&self, options: &str) -> String {
        let run = self.run(&Vec::from_iter(
            ["token", "--keys", "keys.json", "--subject"].into_iter().chain(options.split(' ')),
        ));
        run.expect(0, "");
        run.out.trim().into()
    }

    pub fn replica(&self, name: &str) -> Replica {
        Replica { folder: self.path(name), options: Vec::new(), build: Build::Current }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Process {
    pub fn lines(&mut self) -> impl Iterator<Item = String> + use<> {
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(Result::unwrap)
    }

    pub fn complaints(&mut self) -> impl Iterator<Item = String> {
        BufReader::new(self.0.stderr.as_mut().unwrap()).lines().map(Result::unwrap)
    }

    pub fn write(&mut self, input: &[u8]) {
        self.0.stdin.as_mut().unwrap().write_all(input).unwrap();
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.0.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn terminate(mut self) -> Run {
        self.signal("TERM");
        self.0.wait().unwrap();
        self.finish()
    }

    pub fn finish(mut self) -> Run {
        drop(self.0.stdin.take());
        let out = self.0.stdout.take().map(|out| std::io::read_to_string(out).unwrap());
        let err = std::io::read_to_string(self.0.stderr.take().unwrap()).unwrap();
        Run {
            status: self.0.wait().unwrap().code().unwrap_or(-1),
            out: out.unwrap_or_default(),
            err,
        }
    }
}

impl Hub {
    pub fn start(store: &Path, address: &str) -> Self {
        Self::launch(store, address, &[], Build::Current).unwrap_or_else(|run| panic!("{run:?}"))
    }

    pub fn with(store: &Path, options: &[&str]) -> Self {
        Self::launch(store, "127.0.0.1:0", options, Build::Current)
            .unwrap_or_else(|run| panic!("{run:?}"))
    }

    pub fn try_start(store: &Path) -> Result<Self, Run> {
        Self::launch(store, "127.0.0.1:0", &[], Build::Current)
    }

    /// A hub whose disk is nearly full.
    pub fn cramped(store: &Path) -> Self {
        Self::launch(store, "127.0.0.1:0", &[], Build::Cramped)
            .unwrap_or_else(|run| panic!("{run:?}"))
    }

    pub fn of_first_release(store: &Path) -> Self {
        Self::launch(store, "127.0.0.1:0", &[], Build::FirstRelease)
            .unwrap_or_else(|run| panic!("{run:?}"))
    }

    fn launch(store: &Path, address: &str, options: &[&str], build: Build) -> Result<Self, Run> {
        let child = syncline(build)
            .args(["serve", "--listen", address, "--store"])
            .arg(store)
            .args(options)
            .spawn();
        let mut process = Process(child.unwrap());
        let Some(ready) = process.lines().next() else { return Err(process.finish()) };
        let url = ready.strip_prefix("listening on ").expect(&ready).to_owned();
        Ok(Self {
            process,
            url,
            store: store.to_owned(),
            build: if build == Build::Cramped { Build::Current } else { build },
            options: options.iter().map(|&option| option.into()).collect(),
        })
    }

    /// Sends SIGHUP, and waits until its log has these words.
    pub fn reload(&mut self, words: &str) {
        self.process.signal("HUP");
        self.process.complaints().find(|line| line.contains(words)).unwrap();
    }

    /// Kills it with SIGKILL, and starts it again on the same port.
    pub fn crash_in_place(&mut self) {
        self.process.0.kill().and_then(|()| self.process.0.wait()).unwrap();
        let options: Vec<&str> = self.options.iter().map(String::as_str).collect();
        *self = Self::launch(&self.store, &self.url, &options, self.build)
            .unwrap_or_else(|run| panic!("{run:?}"));
    }

    pub fn crash(mut self) -> Self {
        self.crash_in_place();
        self
    }
}

impl Replica {
    /// The same replica, with a hub. The timeout is long enough for any machine.
    pub fn via(&self, hub: &Hub) -> Self {
        self.with(&["--hub", &hub.url, "--timeout", "120"])
    }

    pub fn with(&self, options: &[&str]) -> Self {
        Self { options: options.iter().map(|&option| option.to_owned()).collect(), ..self.clone() }
    }

    /// The same replica, on a disk that is nearly full.
    pub fn cramped(&self) -> Self {
        Self { build: Build::Cramped, ..self.clone() }
    }

    /// The same replica, run by the first release's binary.
    pub fn of_first_release(&self) -> Self {
        Self { build: Build::FirstRelease, ..self.clone() }
    }

    pub fn spawn(&self, args: &[&str]) -> Process {
        Process(
            syncline(self.build)
                .arg("--replica")
                .arg(&self.folder)
                .args(&self.options)
                .args(args)
                .spawn()
                .unwrap(),
        )
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.spawn(args).finish()
    }

    /// Runs a command that must succeed, and returns its output without the last line break.
    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> String {
        let run = self.run(args);
        assert_eq!(run.status, 0, "{args:?}: {run:?}");
        run.out.trim_end_matches('\n').to_owned()
    }

    /// The same for one that prints lines of JSON. It gives a field of each.
    #[track_caller]
    pub fn column(&self, args: &[&str], pointer: &str) -> serde_json::Value {
        let field =
            |line: &str| line.parse::<serde_json::Value>().unwrap().pointer(pointer).cloned();
        self.ok(args).lines().map(field).collect()
    }

    pub fn apply(&self, room: &str, lines: impl AsRef<[u8]>) -> Run {
        let mut process = self.spawn(&["apply", room]);
        process.write(lines.as_ref());
        process.finish()
    }

    pub fn status(&self) -> serde_json::Value {
        serde_json::from_str(&self.ok(&["status", "--json"])).unwrap()
    }
}

impl Run {
    #[track_caller]
    pub fn expect(&self, status: i32, complaint: &str) {
        assert!(self.status == status && self.err.contains(complaint), "{self:?}");
    }
}
