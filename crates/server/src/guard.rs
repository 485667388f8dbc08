//! Who may ask: the token, and the checks that keep other web pages out.

use std::net::{IpAddr, SocketAddr};

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use qoscast::core::{Parameter, message};
use qoscast::{Error, Result};
use subtle::ConstantTimeEq;

use crate::problem::{ApiResult, Problem};

const SHORTEST_TOKEN: usize = 16;

pub struct Guard {
    token: Option<String>,
    /// For the routes that change nothing.
    read_token: Option<String>,
}

/// What a route takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// It holds no data, so it needs no token and any page may link to it.
    Public,
    Read,
    Write,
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
    pub fn new(listen: SocketAddr, token: Option<&str>, read_token: Option<&str>) -> Result<Self> {
        let [token, read_token] = [token, read_token].map(|token| token.map(|token| token.trim().to_owned()));
        let is_weak =
            |token: &String| token.len() < SHORTEST_TOKEN || !token.bytes().all(|b| b.is_ascii_graphic());
        let give_token = || message!["set QOSCAST_TOKEN or pass ", Parameter::TokenFile];
        let fault = if token.is_none() && !listen.ip().is_loopback() {
            message!["other machines can reach {listen}, so it needs a token"].advise(give_token())
        } else if token.iter().chain(&read_token).any(is_weak) {
            message!["a token is at least {SHORTEST_TOKEN} ASCII characters with no space"]
                .advise("make one with `openssl rand -hex 24`")
        } else if read_token.is_some() && (token.is_none() || token == read_token) {
            message!["a read-only token needs another token for writing"].advise(give_token())
        } else {
            return Ok(Self { token, read_token });
        };
        Err(Error::usage(fault))
    }

    pub fn admit(&self, request: &Request, access: Access) -> ApiResult<()> {
        let headers = request.headers();
        let forbidden = |field, message| Err(Problem::new(StatusCode::FORBIDDEN, message).at(field));
        // Another site can point its own name at this machine, but cannot forge Host.
        if self.token.is_none() && header(headers, "host").is_some_and(|host| !is_loopback(host)) {
            return forbidden("Host", "without a token only localhost is served; set QOSCAST_TOKEN");
        }
        if access == Access::Public && matches!(*request.method(), Method::GET | Method::HEAD) {
            return Ok(());
        }
        if let Some(field) = foreign_header(headers) {
            return forbidden(field, "a page of another origin may not use this server");
        }
        let Some(token) = &self.token else { return Ok(()) };
        let given = header(headers, "authorization").and_then(|value| value.split_once(' '));
        let given =
            given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |given| given.1);
        let is_given = |token: &String| bool::from(given.trim().as_bytes().ct_eq(token.as_bytes()));
        match (is_given(token), self.read_token.as_ref().is_some_and(is_given)) {
            (false, false) => {
                Err(Problem::new(StatusCode::UNAUTHORIZED, "send the server's token as `Bearer TOKEN`")
                    .at("Authorization"))
            }
            (false, true) if access == Access::Write => {
                forbidden("Authorization", "this token may only read")
            }
            _ => Ok(()),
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
            let allowed = |token| Guard::new(address.parse().unwrap(), token, None).is_ok();
            let tokens = [None, Some(""), Some("short"), Some("0123456789abcdef\n")];
            assert_eq!(tokens.map(allowed), [false, false, false, true], "{address}");
        }
    }
}
