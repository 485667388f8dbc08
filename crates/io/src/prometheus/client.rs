//! One query to a live server, and what its reply means.

use std::io::Read;
use std::time::Duration;

use qoscast_core::{Error, Message, Parameter, Result, message};
use ureq::http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};

use super::answer::{Answer, one_line};
use super::{Labels, Sample};
use crate::http;

const TOKEN_VARIABLE: &str = "QOSCAST_PROMETHEUS_TOKEN";
const ANSWER_BYTES: u64 = 128 << 20;
/// A shorter header value is a tenant's name, which a message may need.
const SHORTEST_SECRET: usize = 8;
/// How Prometheus, VictoriaMetrics, Mimir, Cortex and Thanos say that a query is too large.
const LIMIT_PHRASES: [&str; 7] = [
    "samples",
    "-search.max",
    "err-mimir-max-",
    "time range exceeds",
    "max number of",
    "chunks limit",
    "series limit",
];

pub(super) enum Reply {
    Series {
        series: Vec<(Labels, Vec<Sample>)>,
        warnings: Vec<String>,
    },
    /// A shorter window may do. Holds the cause.
    TooMuch(String),
    /// The same query may do later, or after a time-out a shorter one.
    Busy {
        cause: String,
        wait: Option<Duration>,
        timed_out: bool,
    },
}

pub(super) struct Client {
    agent: ureq::Agent,
    endpoint: String,
    headers: HeaderMap,
    pub name: String,
}

/// No message repeats a header, which may hold a secret.
fn headers(given: &[String]) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for header in given {
        let parsed = header.split_once(':').and_then(|(name, value)| {
            Some((name.trim().parse::<HeaderName>().ok()?, value.trim().parse::<HeaderValue>().ok()?))
        });
        let (name, value) = parsed.ok_or_else(|| {
            Error::usage(message![Parameter::Headers, " takes one line such as 'X-Scope-OrgID: team'"])
        })?;
        headers.append(name, value);
    }
    let token = std::env::var(TOKEN_VARIABLE).unwrap_or_default();
    if !token.trim().is_empty() && !headers.contains_key(AUTHORIZATION) {
        let value = format!("Bearer {}", token.trim()).parse();
        let wrong =
            |_| Error::usage(format!("{TOKEN_VARIABLE} is not one line of text; set it to the token alone"));
        headers.insert(AUTHORIZATION, value.map_err(wrong)?);
    }
    Ok(headers)
}

fn is_limit(error: &str) -> bool {
    // A message may repeat the query, with any word in it.
    !error.contains("parse") && LIMIT_PHRASES.iter().any(|phrase| error.contains(phrase))
}

impl Client {
    pub fn new(url: &str, given: &[String]) -> Result<Self> {
        let (name, base) = (http::public_name(url), url.trim_end_matches('/'));
        // Kubernetes' proxy has an `/api/v1` of its own, earlier in the path.
        let endings = ["/api/v1", "/api/v1/query", "/api/v1/query_range"];
        if url.contains(['?', '#']) || endings.iter().any(|ending| base.ends_with(ending)) {
            return Err(Error::usage(message![
                "{name}: give only the server's address, and the series with ",
                Parameter::Query
            ]));
        }
        // A redirect would take the given headers to another host.
        let agent = if given.is_empty() { http::agent(url) } else { http::agent_without_redirects(url) };
        Ok(Self { agent, endpoint: format!("{base}/api/v1/query"), headers: headers(given)?, name })
    }

    pub fn fault(&self, what: impl Into<Message>) -> Error {
        // A server may repeat the credentials that it refuses.
        let words = self.headers.values().filter_map(|value| value.to_str().ok()?.split(' ').next_back());
        let secrets = Vec::from_iter(words.filter(|word| word.len() >= SHORTEST_SECRET));
        let hidden = |text: String| secrets.iter().fold(text, |text, secret| text.replace(secret, "..."));
        Error::data(what.into().map_text(&hidden)).within(&self.name)
    }

    /// The samples after `start`, up to and including `end`.
    pub fn ask(&self, selector: &str, start: i64, end: i64) -> Result<Reply> {
        let request = self.agent.get(&self.endpoint);
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let request = request.query("query", format!("{selector}[{}ms]", end - start));
        let unreachable = |cause: &dyn std::fmt::Display| {
            let cure = match cause.to_string().contains("certificate") {
                true => "add its authority to the system's certificates, or name that in SSL_CERT_FILE",
                false => "check the address and that the server runs",
            };
            self.fault(format!("cannot reach Prometheus ({cause}); {cure}"))
        };
        let time = format!("{}.{:03}", end / 1000, end % 1000);
        let (head, body) =
            request.query("time", time).call().map_err(|cause| unreachable(&cause))?.into_parts();
        let mut bytes = Vec::new();
        body.into_reader().take(ANSWER_BYTES).read_to_end(&mut bytes).map_err(|cause| unreachable(&cause))?;
        if bytes.len() as u64 == ANSWER_BYTES {
            return Ok(Reply::TooMuch(format!("the answer is larger than {} MiB", ANSWER_BYTES >> 20)));
        }
        // VictoriaMetrics streams, so an error may follow an answer that began as a success.
        let answers: serde_json::Result<Vec<Answer>> =
            serde_json::Deserializer::from_slice(&bytes).into_iter().collect();
        let (status, answer) = (head.status, answers.ok().and_then(|mut answers| answers.pop()));
        let cause = match answer.as_ref().map(|answer| (answer.series(), answer)) {
            Some((Ok(mut series), answer)) => {
                // Before version 3, a window also holds the sample at its start.
                let inside = |sample: &Sample| start < sample.at && sample.at <= end;
                series.iter_mut().for_each(|(_, samples)| samples.retain(inside));
                return Ok(Reply::Series { series, warnings: answer.warnings.clone() });
            }
            Some((Err(cause), answer)) if status.is_success() || answer.error.is_some() => cause,
            _ => format!("the server answered {status}"),
        };
        let text = match &answer {
            Some(Answer { error: Some(error), .. }) => error.into(),
            _ if status.is_success() => "".into(),
            _ => String::from_utf8_lossy(&bytes),
        };
        let kind = answer.as_ref().and_then(|answer| answer.error_type.as_deref());
        let is_partial = answer.as_ref().is_some_and(|answer| answer.is_partial);
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let busy =
            |cause| Reply::Busy { cause, wait: seconds.map(Duration::from_secs), timed_out: status == 504 };
        let cure = match status.as_u16() {
            401 | 403 => message![
                "put user:password@ in the address, a token in {TOKEN_VARIABLE}, or a tenant's header in ",
                Parameter::Headers
            ],
            code if code == 429 || is_partial => return Ok(busy(cause)),
            _ if kind == Some("timeout") || is_limit(&text) => {
                let words =
                    if answer.is_some() { String::new() } else { format!(" ({})", one_line(text.trim())) };
                return Ok(Reply::TooMuch(cause + &words));
            }
            502..=504 => return Ok(busy(cause)),
            300..400 => "give the address that it redirects to".into(),
            400 | 422 if kind != Some("execution") && answer.is_some() => {
                message![
                    "give ",
                    Parameter::Query,
                    " a series such as probe_duration_seconds{{job=\"edge\"}}, with no function or range"
                ]
            }
            _ if kind.is_some() => "check the server and try again".into(),
            _ => "that is not how Prometheus answers, so give the address of its web page".into(),
        };
        Err(self.fault(cause).advise(cure))
    }
}
