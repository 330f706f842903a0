//! Where a request may come from, on a hub that checks no tokens.

use std::net::IpAddr;
use std::str::FromStr;

use hyper::header::{self, HeaderMap, HeaderName};
use hyper::http::uri::{Authority, Uri};

/// Headers that a proxy adds, beside those that start with `x-forwarded`.
const FORWARDING: [&str; 12] = [
    "forwarded",
    "via",
    "x-real-ip",
    "x-client-ip",
    "x-cluster-client-ip",
    "x-original-forwarded-for",
    "x-envoy-external-address",
    "true-client-ip",
    "cf-connecting-ip",
    "fastly-client-ip",
    "fly-client-ip",
    "cdn-loop",
];

/// A web origin.
#[derive(Debug, PartialEq)]
pub(super) struct Site {
    is_secure: bool,
    host: String,
    port: u16,
}

/// It does not quote the text, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[error("a proxy's site is a scheme, a host and perhaps a port, such as https://sync.example.com")]
pub(super) struct BadSite;

/// Why a request is not served.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("a hub without keys serves no forwarded request ({0}); give it --keys or --auth-proxy")]
    Forwarded(HeaderName),
    #[error("this hub answers only to localhost and loopback addresses")]
    Host,
    #[error("this hub serves only pages from this machine")]
    Origin,
    #[error("the request's {0} is not a site that --auth-proxy names")]
    OtherSite(HeaderName),
}

impl FromStr for Site {
    type Err = BadSite;

    fn from_str(text: &str) -> Result<Self, BadSite> {
        let uri: Uri = text.parse().map_err(|_| BadSite)?;
        let (is_secure, default_port) = match uri.scheme_str() {
            Some("http") => (false, 80),
            Some("https") => (true, 443),
            _ => return Err(BadSite),
        };
        let is_bare = uri.path() == "/" && uri.query().is_none() && !text.contains(['@', '*', '#']);
        let authority = uri.authority().filter(|_| is_bare).ok_or(BadSite)?;
        let implied = (authority.as_str() == authority.host()).then_some(default_port);
        let port = authority.port_u16().or(implied).ok_or(BadSite)?;
        Ok(Self { is_secure, host: authority.host().to_ascii_lowercase(), port })
    }
}

/// Such a hub listens on loopback, but a proxy or any web page can dial that. A proxy's headers
/// give it away. `Origin` gives a page away, and `Host` one whose own name was made to resolve here.
///
/// `sites` are those of a proxy that checks who gets in. A browser sends that proxy its credentials
/// whichever page asks, so pages are still checked here.
pub(super) fn check(headers: &HeaderMap, sites: &[Site]) -> Result<(), Refusal> {
    let text = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text(header::HOST).and_then(|host| host.parse::<Authority>().ok());
    let (host, origin) = (host.as_ref().map_or("", Authority::host), text(header::ORIGIN));
    let direct = match headers.keys().find(|name| is_forwarding(name)) {
        Some(name) => Err(Refusal::Forwarded(name.clone())),
        None if !is_loopback(host) => Err(Refusal::Host),
        None if !origin.is_none_or(is_local_page) => Err(Refusal::Origin),
        None => Ok(()),
    };
    if direct.is_ok() || sites.is_empty() {
        return direct;
    }
    // A proxy may send its own name with or without the port, or the hub's.
    if !is_loopback(host) && !sites.iter().any(|site| site.host.eq_ignore_ascii_case(host)) {
        return Err(Refusal::OtherSite(header::HOST));
    }
    match origin.is_none_or(|origin| origin.parse().is_ok_and(|site| sites.contains(&site))) {
        true => Ok(()),
        false => Err(Refusal::OtherSite(header::ORIGIN)),
    }
}

/// A page sends no `Origin` for what it embeds, such as an image, but a browser says whose page it is.
pub(super) fn check_embedding(headers: &HeaderMap) -> Result<(), Refusal> {
    let is_foreign =
        headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none");
    let is_local =
        headers.get(header::REFERER).is_some_and(|page| page.to_str().is_ok_and(is_local_page));
    if is_foreign && !is_local && !headers.contains_key(header::ORIGIN) {
        Err(Refusal::Origin)
    } else {
        Ok(())
    }
}

fn is_local_page(page: &str) -> bool {
    page.parse::<Uri>()
        .is_ok_and(|uri| uri.scheme().is_some() && uri.host().is_some_and(is_loopback))
}

fn is_forwarding(name: &HeaderName) -> bool {
    name.as_str().starts_with("x-forwarded") || FORWARDING.contains(&name.as_str())
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `lines` is a list of `NAME=VALUE`.
    fn headers(lines: &str) -> HeaderMap {
        let pairs = lines.split(' ').map(|line| line.split_once('=').unwrap());
        pairs.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
    }

    #[test]
    fn only_loopback_names_pass() {
        for local in
            ["localhost", "LocalHost:7420", "127.0.0.1:80", "127.8.9.1", "[::1]", "[::1]:7420"]
        {
            assert_eq!(check(&headers(&format!("host={local} origin=app://{local}")), &[]), Ok(()));
        }
        for other in
            ["", "null", "example.com", "localhost.example.com", "127.0.0.1.example.com:80"]
        {
            assert_eq!(check(&headers(&format!("host={other}")), &[]), Err(Refusal::Host));
            let page = headers(&format!("host=localhost origin=http://{other}"));
            assert_eq!(check(&page, &[]), Err(Refusal::Origin));
        }
    }

    #[test]
    fn a_forwarded_request_passes_only_with_a_proxy_that_checks() {
        for name in ["Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP"] {
            let request = headers(&format!("host=localhost {name}="));
            assert_eq!(check(&request, &[]), Err(Refusal::Forwarded(name.parse().unwrap())));
            assert_eq!(check(&request, &["https://a.test".parse().unwrap()]), Ok(()));
        }
    }

    #[test]
    fn behind_that_proxy_only_its_own_name_and_pages_pass() {
        let sites = ["https://Sync.test:443/".parse().unwrap()];
        for (request, refused) in [
            ("host=sync.test origin=https://sync.test via=p", None),
            ("host=SYNC.test:443", None),
            ("host=127.0.0.1:7420 origin=https://sync.test", None),
            ("host=localhost origin=http://localhost:3000", None),
            ("host=sync.test origin=http://localhost:3000", Some(header::ORIGIN)),
            ("host=sync.test origin=http://sync.test", Some(header::ORIGIN)),
            ("host=sync.test origin=https://sync.test:8443", Some(header::ORIGIN)),
            ("host=sync.test origin=null", Some(header::ORIGIN)),
            ("host=other.test origin=https://other.test via=p", Some(header::HOST)),
        ] {
            assert_eq!(
                check(&headers(request), &sites).err(),
                refused.map(Refusal::OtherSite),
                "{request}"
            );
        }
    }

    #[test]
    fn a_site_is_no_more_than_an_origin() {
        for bad in [
            "",
            "a.test",
            "ws://a.test",
            "https://a.test/b",
            "https://u:p@a.test",
            "https://*.test",
            "https://a.test:x",
        ] {
            assert!(bad.parse::<Site>().is_err(), "{bad}");
        }
    }
}
