//! The command, behind a forward proxy and in front of a gateway.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::nginx::{Nginx, Server, free_port};
use crate::{guarded, port};

/// The resolver reads this as 127.0.0.1, and Syncline as the name of another machine.
const FAR_HOST: &str = "0x7f000001";

struct Tinyproxy {
    _server: Server,
    folder: TempDir,
    port: u16,
}

impl Tinyproxy {
    /// It lets in `eve` with `hunter2`, and tunnels only to one port.
    fn start(target: u16, more: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let (file, log) = (folder.path().join("conf"), folder.path().join("log"));
        let settings = format!(
            "Listen 127.0.0.1\nPort {port}\nConnectPort {target}\nBasicAuth eve hunter2\n\
             Timeout 600\nLogLevel Connect\nLogFile {log:?}\n{more}\n"
        );
        fs::write(&file, settings).unwrap();
        let server = Server::start(Command::new("tinyproxy").args(["-d", "-c"]).arg(file), port);
        Self { _server: server, folder, port }
    }

    fn url(&self, userinfo: &str) -> String {
        format!("http://{userinfo}127.0.0.1:{}", self.port)
    }

    fn was_asked(&self) -> bool {
        fs::read_to_string(self.folder.path().join("log")).unwrap().contains("): CONNECT ")
    }
}

/// A next hop for tinyproxy, which takes `sync.test` to a port here, so that no name is looked up.
async fn tunnel_to(target: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let (mut near, mut head) = (tokio::io::BufReader::new(near), String::new());
            while near.read_line(&mut head).await.unwrap() > 2 {}
            assert!(head.starts_with("CONNECT sync.test:443 "), "{head}");
            near.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await.unwrap();
            let mut far = TcpStream::connect(("127.0.0.1", target)).await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut near, &mut far).await });
        }
    });
    port
}

fn syncline(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_syncline"));
    command.env_clear().current_dir(folder);
    command
}

/// A command that makes a save and sends it.
fn put(hub: &str, token: &str, folder: &TempDir) -> Command {
    let mut command = syncline(folder.path());
    command.args(["--replica", "a", "--hub", hub, "--token", token, "put", "r", "k", "1"]);
    command
}

#[track_caller]
fn succeeds(command: &mut Command) {
    let output = command.args(["--timeout", "60"]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[track_caller]
fn fails(command: &mut Command, complaint: &str) {
    let output = command.args(["--timeout", "3"]).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(
        !output.status.success() && said.contains(complaint) && !said.contains("secret"),
        "{said}"
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs nginx and tinyproxy"]
async fn a_save_passes_a_proxy_a_gateway_and_the_hub_each_with_its_own_credentials() {
    let folder = TempDir::new().unwrap();
    let (hub, token) = guarded(&folder).await;
    let nginx = Nginx::start(&hub.url(), true, "auth_basic hub; auth_basic_user_file users;");
    let upstream = format!("Upstream http 127.0.0.1:{}", tunnel_to(nginx.port).await);
    let proxy = Tinyproxy::start(443, &upstream);
    let put = |at_proxy, at_gateway| {
        let mut command = put(&format!("wss://{at_gateway}sync.test"), &token, &folder);
        command
            .env("HTTPS_PROXY", proxy.url(at_proxy))
            .arg("--ca")
            .arg(nginx.folder.path().join("sync.pem"));
        command
    };
    let (eve, ada) = ("eve:hunter2@", "ada:p%40ss%20word@");
    succeeds(&mut put(eve, ada));
    assert!(proxy.was_asked());
    fails(&mut put("eve:secret@", ada), "the proxy in HTTPS_PROXY: no tunnel");
    fails(&mut put(eve, "ada:secret@"), "HTTP 401");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs tinyproxy"]
async fn loopback_and_no_proxy_go_around_the_proxy() {
    let folder = TempDir::new().unwrap();
    let (hub, token) = guarded(&folder).await;
    let proxy = Tinyproxy::start(port(&hub), "");
    let (far, via) = (format!("ws://{FAR_HOST}:{}", port(&hub)), proxy.url("eve:hunter2@"));
    succeeds(put(&hub.url(), &token, &folder).env("HTTP_PROXY", &via));
    succeeds(put(&far, &token, &folder).env("HTTP_PROXY", &via).env("NO_PROXY", FAR_HOST));
    assert!(!proxy.was_asked());
    succeeds(put(&far, &token, &folder).env("http_proxy", &via));
    assert!(proxy.was_asked());
}

#[test]
fn a_bad_address_and_the_help_show_no_password() {
    let folder = TempDir::new().unwrap();
    for hub in ["https://ada:hunter2@localhost", "ws://ada:hunter2,hunter2@localhost"] {
        fails(&mut put(hub, "token", &folder), "bad address");
    }
    let help = syncline(folder.path())
        .env("SYNCLINE_HUB", "ws://ada:hunter2@localhost")
        .arg("--help")
        .output();
    let help = String::from_utf8(help.unwrap().stdout).unwrap();
    assert!(help.contains("SYNCLINE_HUB") && !help.contains("hunter2"), "{help}");
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn serve_takes_an_auth_proxy_but_not_with_keys() {
    let folder = TempDir::new().unwrap();
    let serve = || {
        let mut command = syncline(folder.path());
        command.args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--auth-proxy",
            "https://sync.example.com",
        ]);
        command
    };
    let both = serve().args(["--keys", "keys"]).output().unwrap();
    assert!(String::from_utf8_lossy(&both.stderr).contains("cannot be used with"), "{both:?}");

    let mut hub = Server(serve().stdout(Stdio::piped()).spawn().unwrap());
    let ready = BufReader::new(hub.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let nginx = Nginx::start(ready.strip_prefix("listening on ").unwrap(), false, "");
    crate::dial(&format!("ws://127.0.0.1:{}", nginx.port)).await.unwrap();
}
