//! The URLs that can be probed.

use std::net::Ipv6Addr;

use qoscast_core::names::AGENT_METRICS;
use qoscast_core::{Error, Result};
use ureq::http::Uri;

/// In the order of [`AGENT_METRICS`], from the one that says most about a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Http,
    Tcp,
    Icmp,
}

impl Kind {
    pub fn metric(self) -> &'static str {
        AGENT_METRICS[self as usize]
    }
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub kind: Kind,
    pub uri: Uri,
    /// Without the brackets of an IPv6 address.
    pub host: String,
    /// 0 for ICMP.
    pub port: u16,
}

impl Endpoint {
    /// No message repeats the URL, which may hold a password.
    pub fn parse(url: &str) -> Result<Self> {
        let refuse = |fault: &str| Error::data(format!("the URL {fault}"));
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let scheme = scheme.to_lowercase();
        let (kind, usual_port) = match scheme.as_str() {
            "http" => (Kind::Http, Some(80)),
            "https" => (Kind::Http, Some(443)),
            "tcp" => (Kind::Tcp, None),
            "icmp" => (Kind::Icmp, Some(0)),
            _ => return Err(refuse("must begin with http://, https://, tcp:// or icmp://")),
        };
        let url = match rest.parse::<Ipv6Addr>() {
            Ok(address) if kind == Kind::Icmp => format!("icmp://[{address}]"),
            _ => format!("{scheme}://{rest}"),
        };
        let uri: Uri = url.parse().map_err(|cause| {
            refuse(&format!("is not valid ({cause}); escape spaces, and put an IPv6 address in brackets"))
        })?;
        let host =
            uri.host().filter(|host| !matches!(*host, "" | "[]")).ok_or_else(|| refuse("has no host"))?;
        let port = match &host_and_port(&uri)[host.len()..] {
            "" => usual_port.ok_or_else(|| refuse("needs a port, as in tcp://db.example:5432"))?,
            _ if kind == Kind::Icmp => return Err(refuse("has a port, and ICMP has none; use tcp://")),
            _ => uri
                .port_u16()
                .filter(|&port| port > 0)
                .ok_or_else(|| refuse("needs a port from 1 to 65535"))?,
        };
        if kind != Kind::Http && (url.contains(['@', '?']) || !matches!(uri.path(), "" | "/")) {
            return Err(refuse(&format!("has more than an address, which is all that {scheme}:// uses")));
        }
        Ok(Self { kind, host: host.trim_matches(['[', ']']).to_owned(), port, uri })
    }

    /// The scheme, the host and the port. A password, a path or a query may be a secret.
    pub fn origin(&self) -> String {
        format!("{}://{}", self.uri.scheme_str().unwrap_or_default(), host_and_port(&self.uri))
    }
}

fn host_and_port(uri: &Uri) -> &str {
    uri.authority().and_then(|authority| authority.as_str().rsplit('@').next()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_give_their_kind_host_port_and_origin() {
        for (url, kind, host, port, origin) in [
            ("HTTPS://me:pw@a.example/x@y?key=1", Kind::Http, "a.example", 443, "https://a.example"),
            ("http://[::1]:81", Kind::Http, "::1", 81, "http://[::1]:81"),
            ("tcp://127.0.0.1:5432/", Kind::Tcp, "127.0.0.1", 5432, "tcp://127.0.0.1:5432"),
            ("icmp://::1", Kind::Icmp, "::1", 0, "icmp://[::1]"),
        ] {
            let found = Endpoint::parse(url).unwrap();
            assert_eq!((found.kind, &*found.host, found.port, &*found.origin()), (kind, host, port, origin));
        }
    }

    #[test]
    fn a_refusal_names_the_fault_and_not_the_password() {
        for (url, fault) in [
            ("a.example:80", "must begin"),
            ("ftp://me:secret@a.example", "must begin"),
            ("tcp://a.example", "needs a port"),
            ("http://me:secret@a.example:99999", "65535"),
            ("http://a.example:0", "65535"),
            ("icmp://a.example:80", "ICMP has none"),
            ("tcp://a.example:80/health", "more than an address"),
            ("http://a.example/a b", "not valid"),
            ("http://:80", "no host"),
        ] {
            let message = Endpoint::parse(url).unwrap_err().to_string();
            assert!(message.contains(fault) && !message.contains("secret"), "{url}: {message}");
        }
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            cases: 2000,
            ..Default::default()
        })]
        #[test]
        fn an_origin_is_the_same_endpoint(url in r"(http|tcp|icmp)://[a1:@\[\]/?#%é.]{0,10}") {
            if let Ok(found) = Endpoint::parse(&url) {
                let again = Endpoint::parse(&found.origin()).unwrap();
                assert_eq!((again.kind, again.host, again.port), (found.kind, found.host, found.port));
            }
        }
    }
}
