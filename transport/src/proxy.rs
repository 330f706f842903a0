//! The forward proxy that the environment names, and a tunnel through it.

use std::fmt;
use std::net::IpAddr;

use hyper::header::{HOST, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Request, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;

use crate::address::Place;
use crate::transport::failed;
use crate::{Socket, TransportError, Url};

/// The way to one address.
pub(crate) struct Proxy {
    /// The variable that names it.
    variable: &'static str,
    pub(crate) url: Url,
    authorization: Option<HeaderValue>,
    /// The `HOST:PORT` to ask it for.
    target: String,
}

impl Proxy {
    /// The proxy for `url`, if it has one. `environment` gives a variable's value.
    ///
    /// The variables are read here because `Matcher::from_env` passes over one that it cannot use,
    /// and the link would then leave by a way that the user has ruled out.
    pub(crate) fn choose(
        url: &Url,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, TransportError> {
        let Place::Network { host, port } = &url.place else { return Ok(None) };
        let first = |names: &[&'static str]| {
            names.iter().find_map(|&name| {
                Some((name, environment(name).filter(|value| !value.is_empty())?))
            })
        };
        let own = match (url.is_websocket(), url.is_secure()) {
            (true, true) => first(&["https_proxy", "HTTPS_PROXY"]),
            // Under CGI, a request's `Proxy` header sets the capitalised one.
            (true, false) if environment("REQUEST_METHOD").is_some() => first(&["http_proxy"]),
            (true, false) => first(&["http_proxy", "HTTP_PROXY"]),
            (false, _) => None,
        };
        let Some((variable, value)) = own.or_else(|| first(&["all_proxy", "ALL_PROXY"])) else {
            return Ok(None);
        };
        let target =
            if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let uri: Uri = format!("http://{target}").parse().map_err(failed)?;
        let (_, exempt) = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
        let exempt = exempt_hosts(&exempt, *port);
        // The matcher's own `*` covers names, and not addresses.
        let is_exempt = exempt.contains(&"*")
            || Matcher::builder()
                .all("proxy")
                .no(exempt.join(","))
                .build_lossy()
                .intercept(&uri)
                .is_none();
        if is_exempt || is_this_machine(host) {
            return Ok(None);
        }
        let unusable = || {
            failed(format_args!(
                "{variable} is not an http:// or https:// proxy's URL; correct it, or add {host} to NO_PROXY"
            ))
        };
        let found =
            Matcher::builder().all(value).build_lossy().intercept(&uri).ok_or_else(unusable)?;
        let place = found.uri().authority().ok_or_else(unusable)?;
        // The scheme of a WebSocket has the same default port and the same TLS.
        let url = match found.uri().scheme_str() {
            Some("http") => format!("ws://{place}").parse::<Url>(),
            Some("https") => format!("wss://{place}").parse(),
            _ => return Err(unusable()),
        };
        let url = url.ok().filter(|url| url.authorization.is_none()).ok_or_else(unusable)?;
        Ok(Some(Self { variable, url, authorization: found.basic_auth().cloned(), target }))
    }

    /// Turns a stream to the proxy into one to the target (RFC 9110, section 9.3.6).
    pub(crate) async fn tunnel(&self, socket: Socket) -> Result<Socket, TransportError> {
        let mut request = Request::connect(&self.target).header(HOST, &self.target);
        if let Some(authorization) = &self.authorization {
            request = request.header(PROXY_AUTHORIZATION, authorization);
        }
        let request = request.body(String::new()).map_err(failed)?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(socket)).await.map_err(failed)?;
        let ask = async {
            let response = sender.send_request(request).await.map_err(failed)?;
            if !response.status().is_success() {
                let (target, status) = (&self.target, response.status());
                return Err(failed(format_args!("no tunnel to {target}: HTTP {status}")));
            }
            hyper::upgrade::on(response).await.map_err(failed)
        };
        let carry = async { connection.with_upgrades().await.map_err(failed) };
        let (tunnel, ()) = tokio::try_join!(ask, carry)?;
        Ok(Box::new(TokioIo::new(tunnel)))
    }
}

/// The entries of `no_proxy` that hold for a port, as the matcher takes them: without ports, brackets or a leading `*.`.
fn exempt_hosts(list: &str, port: u16) -> Vec<&str> {
    let entries = list.split(|letter: char| letter == ',' || letter.is_whitespace());
    let hosts = entries.filter_map(|entry| match entry.rsplit_once(':') {
        // Without brackets, the last part of an IPv6 address is no port.
        Some((host, own)) if host.ends_with(']') || !host.contains(':') => {
            (own.parse() == Ok(port)).then_some(host)
        }
        _ => Some(entry),
    });
    hosts.map(|host| host.trim_start_matches("*.").trim_matches(['[', ']'])).collect()
}

/// To a proxy, these would mean its own machine.
fn is_this_machine(host: &str) -> bool {
    let last_label = host.trim_end_matches('.').rsplit('.').next();
    let address = host.parse::<IpAddr>().map(|address| address.to_canonical());
    last_label.is_some_and(|label| label.eq_ignore_ascii_case("localhost"))
        || address.is_ok_and(|address| address.is_loopback() || address.is_unspecified())
}

impl fmt::Display for Proxy {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "the proxy in {}", self.variable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `variables` is a list of `NAME=VALUE`. Nothing is dialled.
    fn choose(url: &str, variables: &str) -> Result<Option<String>, TransportError> {
        let environment = |name: &str| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(other, _)| *other == name).map(|(_, value)| value.to_owned())
        };
        Ok(Proxy::choose(&url.parse()?, environment)?.map(|proxy| proxy.url.to_string()))
    }

    #[test]
    fn the_scheme_picks_the_variable() {
        let all = "HTTPS_PROXY=https://s HTTP_PROXY=h:1 ALL_PROXY=http://ada:secret@a:2/";
        for (url, variables, proxy) in [
            ("wss://hub.test", all, Some("wss://s:443")),
            ("ws://hub.test", all, Some("ws://h:1")),
            ("tcps://[2001:db8::1]:1", all, Some("ws://a:2")),
            ("unix://hub", all, None),
            ("ws://hub.test", "HTTPS_PROXY=s:1", None),
            ("wss://hub.test", "HTTPS_PROXY=upper:1 https_proxy=lower:1", Some("ws://lower:1")),
            ("wss://hub.test", "https_proxy= all_proxy=a:1", Some("ws://a:1")),
            ("ws://hub.test", "HTTP_PROXY=h:1 REQUEST_METHOD=GET", None),
        ] {
            assert_eq!(choose(url, variables).unwrap().as_deref(), proxy, "{url} {variables}");
        }
    }

    #[test]
    fn loopback_and_listed_hosts_are_dialled_directly() {
        for (host, list, is_direct) in [
            ("localhost", "", true),
            ("127.0.0.2", "", true),
            ("[::1]", "", true),
            ("localhost.test", "", false),
            ("a.hub.test", "other.test,hub.test", true),
            ("ahub.test", "hub.test", false),
            ("192.0.2.7", "192.0.2.0/24", true),
            ("192.0.2.7", "*", true),
            ("192.0.2.7", "other.test,*", true),
            ("a.hub.test", "*.test", true),
            ("a.hub.test", "other.test\t*.hub.test:80", true),
            ("hubtest", "*.test", false),
            ("hub.test:7420", "hub.test:7420", true),
            ("hub.test:7420", "hub.test:80,hub.test:x", false),
            ("192.0.2.7:1", "192.0.2.7:1", true),
            ("[2001:db8::1]:2", "2001:db8::1", true),
            ("[2001:db8::1]:2", "2001:db8::/32", true),
            ("[2001:db8::1]:2", "[2001:db8::1]", true),
            ("[2001:db8::1]:2", "[2001:db8::1]:2", true),
            ("[2001:db8::1]:2", "[2001:db8::1]:3", false),
        ] {
            let proxy = choose(&format!("ws://{host}"), &format!("ALL_PROXY=p:1 NO_PROXY={list}"));
            assert_eq!(proxy.unwrap().is_none(), is_direct, "{host} {list}");
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_an_error_only_where_it_applies() {
        for value in
            ["socks5://ada:secret@p", "ftp://p", "http://ada:secret@p:x", "http://a:b@secret@p"]
        {
            let variables = format!("ALL_PROXY={value} no_proxy=near.test");
            let error = choose("ws://hub.test", &variables).unwrap_err().to_string();
            assert!(error.starts_with("ALL_PROXY is not") && !error.contains("secret"), "{error}");
            assert_eq!(choose("ws://near.test", &variables), Ok(None));
        }
    }
}
