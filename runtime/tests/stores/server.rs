//! A PostgreSQL server of a test's own, on loopback.

use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use syncline::store::Postgres;
use tempfile::TempDir;

/// The server refuses to run as root.
const NOBODY: u32 = 65534;

pub struct Server {
    folder: TempDir,
    port: u16,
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

impl Server {
    pub fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { folder, port, is_root };
        chown(server.folder.path(), is_root.then_some(NOBODY), None).unwrap();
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

    fn command(&self, name: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program(name));
        if self.is_root {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.args(args).current_dir(self.folder.path());
        command
    }

    /// Runs one of its programs, and returns what that prints.
    #[track_caller]
    pub fn run(&self, name: &str, args: &[&str]) -> String {
        let output = self.command(name, args).output().unwrap();
        assert!(output.status.success(), "{name}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.run("psql", &["-XAtq", "-v", "ON_ERROR_STOP=1", "-c", sql, &self.url()])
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
        format!("postgres://syncline@127.0.0.1:{}/postgres", self.port)
    }

    /// A connection that can keep a transaction open. `options` go at the end of the URL.
    pub async fn connect(&self, options: &str) -> tokio_postgres::Client {
        let url = self.url() + options;
        let (client, connection) =
            tokio_postgres::connect(&url, tokio_postgres::NoTls).await.unwrap();
        tokio::spawn(connection);
        client
    }

    pub async fn store(&self) -> Postgres {
        Postgres::connect(&self.url()).await.unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.command("pg_ctl", &["stop", "-D", "data", "-m", "immediate"]).output();
    }
}
