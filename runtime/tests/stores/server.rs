//! A PostgreSQL server of a test's own, on loopback.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use syncline::store::Postgres;
use tempfile::TempDir;

use crate::harness::Process;

/// The server refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    folder: TempDir,
    pub port: u16,
    is_root: bool,
}

/// In `PG_BINDIR`, or where `pg_config` says.
fn program(name: &str) -> PathBuf {
    let configured = || {
        let output =
            Command::new("pg_config").arg("--bindir").output().expect("PostgreSQL is installed");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    PathBuf::from(std::env::var("PG_BINDIR").unwrap_or_else(|_| configured())).join(name)
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Of whichever of these ports takes writes.
pub fn url(ports: &[u16]) -> String {
    let hosts = Vec::from_iter(ports.iter().map(|port| format!("127.0.0.1:{port}")));
    format!("postgres://syncline@{}/postgres", hosts.join(","))
}

#[track_caller]
fn wait_until(mut has_happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !has_happened() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// PgBouncer, in front of a server.
pub struct Pooler {
    pub url: String,
    _process: Process,
}

impl Server {
    fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        chown(folder.path(), is_root.then_some(NOBODY), None).unwrap();
        Self { folder, port: free_port(), is_root }
    }

    pub fn start() -> Self {
        let server = Self::empty();
        server.run(
            "initdb",
            &[
                "-D",
                "data",
                "-U",
                "syncline",
                "-A",
                "trust",
                "-E",
                "UTF8",
                "--no-locale",
                "--no-sync",
            ],
        );
        server.up("");
        server
    }

    /// Starts a streaming standby, which each commit then waits for.
    pub fn add_standby(&self) -> Self {
        let (standby, url) = (Self::empty(), self.url());
        standby.run("pg_basebackup", &["-D", "data", "-d", &url, "-R", "-c", "fast", "--no-sync"]);
        standby.up("");
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
        self.sql("SELECT pg_reload_conf()");
        self.wait_for("SELECT sync_state = 'sync' FROM pg_stat_replication");
        standby
    }

    pub fn promote(&self) {
        self.run("pg_ctl", &["promote", "-w", "-D", "data"]);
    }

    /// `settings` are lines of its configuration.
    pub fn add_pooler(&self, settings: &str) -> Pooler {
        let (port, server) = (free_port(), self.port);
        let users = self.add_file("users", "\"syncline\" \"\"\n");
        let configuration = format!(
            "[databases]\npostgres = host=127.0.0.1 port={server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
            listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = {}\nserver_login_retry = 1\n{settings}\n",
            users.display()
        );
        let file = self.add_file(&format!("pooler{port}.ini"), &configuration);
        // Debian has it where only root's path looks.
        let debian = Some(PathBuf::from("/usr/sbin/pgbouncer")).filter(|path| path.exists());
        let mut command = self.command(debian.unwrap_or("pgbouncer".into()), &[]);
        let child = command.arg(file).stderr(Stdio::null()).spawn();
        let process = Process(child.expect("PgBouncer is installed"));
        wait_until(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Pooler { url: url(&[port]), _process: process }
    }

    fn command(&self, program: PathBuf, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.args(args).current_dir(self.folder.path());
        command
    }

    /// Runs one of its programs, and returns what that prints.
    #[track_caller]
    pub fn run(&self, name: &str, args: &[&str]) -> String {
        let output = self.command(program(name), args).output().unwrap();
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.run("psql", &["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql, &self.url()])
    }

    /// For a script that is too long to be an argument.
    #[track_caller]
    pub fn sql_from(&self, file: &Path) {
        self.run(
            "psql",
            &["-Xq", "-v", "ON_ERROR_STOP=1", "-f", file.to_str().unwrap(), &self.url()],
        );
    }

    #[track_caller]
    pub fn wait_for(&self, condition: &str) {
        wait_until(|| self.sql(condition) == "t")
    }

    /// Puts a private file where the server's settings can name it.
    pub fn add_file(&self, name: &str, content: &str) -> PathBuf {
        let path = self.folder.path().join("data").join(name);
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
        chown(&path, self.is_root.then_some(NOBODY), None).unwrap();
        path
    }

    pub fn up(&self, settings: &str) {
        let options = format!("-h 127.0.0.1 -p {} -k '' {settings}", self.port);
        self.run("pg_ctl", &["start", "-w", "-D", "data", "-l", "log", "-o", &options]);
    }

    /// Stops it without a checkpoint, so that it has to recover.
    pub fn crash(&self) {
        self.run("pg_ctl", &["stop", "-w", "-D", "data", "-m", "immediate"]);
    }

    pub fn url(&self) -> String {
        url(&[self.port])
    }

    /// A connection that can keep a transaction open. `options` go at the end of the URL.
    pub async fn connect(&self, options: &str) -> tokio_postgres::Client {
        connect(&(self.url() + options)).await
    }

    pub async fn store(&self) -> Postgres {
        Postgres::connect(&self.url()).await.unwrap()
    }
}

pub async fn connect(url: &str) -> tokio_postgres::Client {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

impl Drop for Server {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                std::fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
            );
        }
        _ = self.command(program("pg_ctl"), &["stop", "-D", "data", "-m", "immediate"]).output();
    }
}
