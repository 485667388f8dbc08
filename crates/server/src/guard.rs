//! Who may ask: the token, and the checks that keep other web pages out.

use std::net::{IpAddr, SocketAddr};

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use qoscast::{Error, Result};
use subtle::ConstantTimeEq;

use crate::problem::{Outcome, Problem};

const SHORTEST_TOKEN: usize = 16;

pub struct Guard {
    token: Option<String>,
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_loopback(host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.eq_ignore_ascii_case("localhost") || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The header that shows a request to come from a page of another origin.
fn foreign_header(headers: &HeaderMap) -> Option<&'static str> {
    // A browser's own verdict holds even behind a proxy that rewrites Host.
    match (header(headers, "sec-fetch-site"), header(headers, "origin")) {
        (Some("same-origin"), _) | (Some("none") | None, None) => None,
        (None, Some(origin)) => {
            let hosts = origin.split_once("://").zip(header(headers, "host"));
            (!hosts.is_some_and(|((_, from), to)| from.eq_ignore_ascii_case(to))).then_some("Origin")
        }
        (Some(_), _) => Some("Sec-Fetch-Site"),
    }
}

impl Guard {
    pub fn new(listen: SocketAddr, token: Option<&str>) -> Result<Self> {
        match token.map(str::trim) {
            None if !listen.ip().is_loopback() => Err(Error::Usage(format!(
                "other machines can reach {listen}, so it needs a token; set QOSCAST_TOKEN or pass --token-file"
            ))),
            Some(token) if token.len() < SHORTEST_TOKEN || !token.bytes().all(|b| b.is_ascii_graphic()) => {
                Err(Error::Usage(format!(
                    "a token is at least {SHORTEST_TOKEN} ASCII characters with no space; \
                     make one with `openssl rand -hex 24`"
                )))
            }
            token => Ok(Self { token: token.map(Into::into) }),
        }
    }

    /// A `public` route holds no data, so it needs no token and any page may link to it.
    pub fn admit(&self, request: &Request, public: bool) -> Outcome<()> {
        let headers = request.headers();
        let forbidden = |field, message| Err(Problem::new(StatusCode::FORBIDDEN, message).at(field));
        // Another site can point its own name at this machine, but cannot forge Host.
        if self.token.is_none() && header(headers, "host").is_some_and(|host| !is_loopback(host)) {
            return forbidden("Host", "without a token only localhost is served; set QOSCAST_TOKEN");
        }
        if public && matches!(*request.method(), Method::GET | Method::HEAD) {
            return Ok(());
        }
        if let Some(field) = foreign_header(headers) {
            return forbidden(field, "a page of another origin may not use this server");
        }
        let Some(token) = &self.token else { return Ok(()) };
        match header(headers, "authorization").and_then(|value| value.split_once(' ')) {
            Some((scheme, given))
                if scheme.eq_ignore_ascii_case("bearer")
                    && given.trim().as_bytes().ct_eq(token.as_bytes()).into() =>
            {
                Ok(())
            }
            _ => Err(Problem::new(StatusCode::UNAUTHORIZED, "send the server's token as `Bearer TOKEN`")
                .at("Authorization")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_true_loopback_names_pass() {
        for host in ["localhost", "LOCALHOST:80", "127.0.0.1:8080", "127.9.9.9", "[::1]:1"] {
            assert!(is_loopback(host), "{host}");
        }
        for host in ["", "localhost.example", "127.0.0.1.example:80", "localhost@a.example", "192.0.2.1"] {
            assert!(!is_loopback(host), "{host}");
        }
    }

    #[test]
    fn any_other_address_needs_a_real_token() {
        for address in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1"] {
            let allowed = |token| Guard::new(address.parse().unwrap(), token).is_ok();
            let tokens = [None, Some(""), Some("short"), Some("0123456789abcdef\n")];
            assert_eq!(tokens.map(allowed), [false, false, false, true], "{address}");
        }
    }
}
