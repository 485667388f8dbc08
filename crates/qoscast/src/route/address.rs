//! Where a service listens. Only what passes here is written into a configuration as an address.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use qoscast_core::{Query, Result, Side};
use serde::{Serialize, Serializer};

use crate::Model;

/// The attributes that may hold an address, the likeliest first.
const ATTRIBUTES: [&str; 8] = ["address", "addr", "endpoint", "url", "host", "hostname", "ip", "ip_address"];
const LONGEST_HOST: usize = 253;

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    host: String,
    port: u16,
}

fn is_host(text: &str) -> bool {
    if let Ok(ip) = text.parse::<IpAddr>() {
        // HAProxy takes 0.0.0.0 for the address that the client called.
        return !ip.is_unspecified();
    }
    let is_label = |label: &str| {
        label.starts_with(|c: char| c != '-')
            && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    let name = text.strip_suffix('.').unwrap_or(text);
    // Resolvers read `7` and `0x7f.1` as IP addresses, and nginx reads `unix:80` as a file.
    let last = name.rsplit('.').next().unwrap_or_default().to_ascii_lowercase();
    let is_number = last.chars().all(|c| c.is_ascii_digit()) || last.starts_with("0x");
    name.len() <= LONGEST_HOST
        && name.split('.').all(is_label)
        && !is_number
        && !text.eq_ignore_ascii_case("unix")
}

impl Address {
    /// From a URL, `HOST:PORT` or a host, which has `port` unless its scheme has one.
    fn parse(text: &str, port: Option<u16>) -> Option<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or(("", text.trim()));
        let authority = match scheme {
            "" => rest,
            _ => rest.split(['/', '?', '#']).next()?.rsplit('@').next()?,
        };
        let (host, own_port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') && authority.parse::<Ipv6Addr>().is_err() => {
                (host, Some(port.parse().ok()?))
            }
            _ => (authority, None),
        };
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        let of_scheme = match &*scheme.to_ascii_lowercase() {
            "http" | "ws" => Some(80),
            "https" | "wss" => Some(443),
            _ => None,
        };
        let port = own_port.or(of_scheme).or(port).filter(|&port| port > 0)?;
        is_host(host).then(|| Self { host: host.into(), port })
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

impl Serialize for Address {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// Gives the address of a service's id. The id stands in only if no attribute holds addresses, or if it
/// plainly is one, since nginx does not start with a name that does not resolve.
pub(super) fn directory<'a>(
    model: &'a Model,
    attribute: Option<&str>,
    usual_port: u16,
) -> Result<impl Fn(&str) -> Option<Address> + use<'a>> {
    let services = model.entities(Side::Service);
    let columns = match attribute {
        Some(name) => vec![model.attribute(Side::Service, name)?],
        None => ATTRIBUTES.iter().filter_map(|name| model.attribute(Side::Service, name).ok()).collect(),
    };
    let ports = services.column("port");
    Ok(move |id: &str| {
        let service = Some(model.find(Side::Service, id)).filter(|&service| service != Query::UNKNOWN);
        let port = service.and_then(|service| ports?.get(service));
        let port = port.map_or(Some(usual_port), |text| text.strip_suffix(".0").unwrap_or(text).parse().ok());
        let given = service.and_then(|service| columns.iter().find_map(|column| column.get(service)));
        Address::parse(given.or((columns.is_empty() || id.contains([':', '.'])).then_some(id))?, port)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Address;

    fn parsed(text: &str) -> Option<String> {
        Address::parse(text, Some(81)).map(|address| address.to_string())
    }

    #[test]
    fn urls_and_hosts_give_a_host_and_a_port() {
        for (text, address) in [
            ("10.0.0.1:8080", "10.0.0.1:8080"),
            (" eu-1.example.org ", "eu-1.example.org:81"),
            ("https://name:secret@example.org/health?to=a:1", "example.org:443"),
            ("HTTP://example.org:8080", "example.org:8080"),
            ("icmp://10.0.0.1", "10.0.0.1:81"),
            ("2001:db8::1", "[2001:db8::1]:81"),
            ("[::1]", "[::1]:81"),
            ("tcp://[::1]:9000", "[::1]:9000"),
        ] {
            assert_eq!(parsed(text).as_deref(), Some(address));
        }
    }

    #[test]
    fn what_a_load_balancer_would_misread_is_no_address() {
        let texts = ["", "7", "0x7f.1", "0.0.0.0", "*", "unix", "unix@/run/a", "aws:eu-1", "a:0", "a:70000"];
        for text in texts.into_iter().chain(["a b", "a;b", "$HOME", "a\nb", "-a", "a..b", "/run/a", "é"]) {
            assert_eq!(parsed(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn an_address_is_one_plain_word_that_reads_back(parts in prop::collection::vec(
            prop::sample::select(vec!["a", "1", ".", ":", "::", "[", "]", "http://", "/", "@", " ", ";", "$", "é"]), 0..7)
        ) {
            if let Some(address) = parsed(&parts.concat()) {
                prop_assert!(address.chars().all(|c| c.is_ascii_alphanumeric() || ".:[]".contains(c)));
                prop_assert_eq!(parsed(&address), Some(address));
            }
        }
    }
}
