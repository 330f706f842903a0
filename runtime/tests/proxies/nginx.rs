//! nginx on loopback, with the configuration in the manual.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command};
use std::time::Duration;

use tempfile::TempDir;

/// A process that ends with the test.
pub struct Server(pub Child);

impl Server {
    /// Returns once it listens on `port`.
    pub fn start(command: &mut Command, port: u16) -> Self {
        let mut server =
            Self(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")));
        while TcpStream::connect(("127.0.0.1", port)).is_err() {
            assert_eq!(server.0.try_wait().unwrap(), None, "{command:?}");
            std::thread::sleep(Duration::from_millis(10));
        }
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub struct Nginx {
    _server: Server,
    /// It has `access.log`, in the default format, and `sync.pem`, the certificate for `sync.test`.
    pub folder: TempDir,
    pub port: u16,
}

impl Nginx {
    /// `directives` are added to the `http` block. The file `users` lets in `ada` with `p@ss word`.
    pub fn start(hub: &str, is_secure: bool, directives: &str) -> Self {
        Self::launch(hub, is_secure, directives, |_| true)
    }

    /// With nothing but `proxy_pass`.
    pub fn bare(hub: &str) -> Self {
        Self::launch(hub, false, "", |line| !line.contains("proxy_") || line.contains("proxy_pass"))
    }

    /// It has those lines of the manual that it `keeps`.
    fn launch(hub: &str, is_secure: bool, directives: &str, keeps: fn(&&str) -> bool) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let manual = fs::read_to_string(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../docs/operating/proxies.md"
        ))
        .unwrap();
        let site = manual.split("```").find_map(|block| block.strip_prefix("nginx")).unwrap();
        let site = Vec::from_iter(site.lines().filter(keeps)).join("\n");
        assert_eq!(site.matches("listen ").count(), 1);
        let (before, after) = site.split_once("443 ssl").unwrap();
        let site =
            format!("{before}127.0.0.1:{port}{}{after}", if is_secure { " ssl" } else { "" })
                .replace("/etc/ssl/", "")
                .replace("127.0.0.1:7420", hub.strip_prefix("ws://").unwrap());
        let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path scratch;"))
            .concat();
        let made = rcgen::generate_simple_self_signed(["sync.test".into()]).unwrap();
        let configuration = format!(
            "daemon off; master_process off; pid pid; error_log error.log; events {{}}
             http {{ access_log access.log; {scratch} {directives} {site} }}"
        );
        for (name, content) in [
            ("nginx.conf", configuration),
            ("sync.pem", made.cert.pem()),
            ("sync.key", made.signing_key.serialize_pem()),
            ("users", "ada:{PLAIN}p@ss word\n".into()),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let mut command = Command::new("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        Self { _server: Server::start(&mut command, port), folder, port }
    }
}
