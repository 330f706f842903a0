//! A `postgres://` URL. No error quotes it, since it may hold a password.

use std::fmt::Display;
use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use syncline_transport::tls::ClientTls;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::session::describe;
use super::{Postgres, RESERVED_CONNECTIONS};
use crate::store::StorageError;

pub(super) struct Address {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    pub(super) connections: usize,
    pub(super) notifies: bool,
}

fn bad(cause: impl Display) -> StorageError {
    StorageError::Unsuitable(format!("the PostgreSQL URL: {cause}"))
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, StorageError> {
        if !Postgres::is_url(url) {
            return Err(bad("it must start with postgres://"));
        }
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut rest, mut uses_tls, mut trust, mut connections, mut notifies) =
            (Vec::new(), None, None, 12, true);
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            match (name, &*percent_decode_str(value).decode_utf8_lossy()) {
                ("sslmode", "disable") => uses_tls = Some(false),
                ("sslmode", "require" | "verify-ca" | "verify-full") => uses_tls = Some(true),
                ("sslmode", "allow" | "prefer") => {}
                ("sslrootcert", "system") => trust = Some(ClientTls::default()),
                ("sslrootcert", path) => {
                    let pem = std::fs::read(path)
                        .map_err(|error| bad(format_args!("{path}: {error}")))?;
                    trust = Some(
                        ClientTls::trusting_pem(&pem)
                            .map_err(|error| bad(format_args!("{path}: {error}")))?,
                    );
                }
                ("connections", count) => {
                    let count = count
                        .parse()
                        .ok()
                        .filter(|count| (RESERVED_CONNECTIONS + 1..=1000).contains(count));
                    connections =
                        count.ok_or_else(|| bad("connections is a number from 7 to 1000"))?;
                }
                ("notify", choice) => {
                    notifies = choice.parse().map_err(|_| bad("notify is true or false"))?
                }
                _ => rest.push(option),
            }
        }
        let mut config: Config =
            format!("{place}?{}", rest.join("&")).parse().map_err(|error| bad(describe(&error)))?;
        let uses_tls = uses_tls.unwrap_or(trust.is_some() || !is_local(&config));
        config.ssl_mode(if uses_tls { SslMode::Require } else { SslMode::Disable });
        add_defaults(&mut config);
        let tls = MakeRustlsConnect::new((*trust.unwrap_or_default().config()).clone());
        Ok(Self { config, tls, connections, notifies })
    }
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

fn add_defaults(config: &mut Config) {
    // Of several hosts, that finds the primary.
    config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("syncline");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(5));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_on_for_other_machines_unless_it_is_turned_off() {
        for (url, mode) in [
            ("postgres://localhost/db", SslMode::Disable),
            ("postgresql://ada@[::1]:5433/db?sslmode=prefer", SslMode::Disable),
            ("postgres://localhost/db?sslmode=verify-full&connections=7", SslMode::Require),
            ("postgres://db.example/db?sslmode=prefer", SslMode::Require),
            ("postgres://localhost,db.example/db", SslMode::Require),
            ("postgres://db.example/db?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(Address::parse(url).unwrap().config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_its_password() {
        for (end, cause) in [
            (":x/db", "port"),
            ("?sslmode=on", "sslmode"),
            ("?connections=5", "7 to"),
            ("?colour=red", "colour"),
        ] {
            let error = Address::parse(&format!("postgres://ada:hunter2@localhost{end}"))
                .err()
                .unwrap()
                .to_string();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
        }
    }
}
