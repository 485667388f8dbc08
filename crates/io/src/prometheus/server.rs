//! Reads raw samples from a live server.
//!
//! A range query would evaluate the series at fixed steps, repeating some samples and missing
//! others. An instant query of `series[window]` returns each sample once, with its own time.

use std::io::Read;

use qoscast_core::{Error, Result, Run, TimeKind};

use super::answer::{Answer, one_line};
use super::{Collection, Labels, Sample, success_metric};
use crate::cell::{parse_length, parse_moment};
use crate::table::quoted;
use crate::{ReadOptions, http};

const DEFAULT_QUERY: &str = "probe_duration_seconds";
const DEFAULT_SINCE: &str = "24h";
const TOKEN_VARIABLE: &str = "QOSCAST_PROMETHEUS_TOKEN";
/// Windows, in milliseconds, are halved when the server refuses one and doubled while they are small.
const FIRST_WINDOW: i64 = 3_600_000;
const SHORTEST_WINDOW: i64 = 1000;
const SMALL_ANSWER_SAMPLES: usize = 200_000;
const ANSWER_BYTES: u64 = 128 << 20;

enum Reply {
    Series(Vec<(Labels, Vec<Sample>)>),
    /// A shorter window may do. Holds the cause.
    TooMuch(String),
}

struct Server<'a> {
    agent: ureq::Agent,
    endpoint: String,
    name: String,
    token: Option<String>,
    run: &'a Run,
}

impl Server<'_> {
    fn fault(&self, what: impl std::fmt::Display) -> Error {
        Error::Data(format!("{}: {what}", self.name))
    }

    /// The samples after `start`, up to and including `end`.
    fn ask(&self, selector: &str, start: i64, end: i64) -> Result<Reply> {
        let mut request = self.agent.get(&self.endpoint);
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.query("query", format!("{selector}[{}ms]", end - start));
        let unreachable = |cause: &dyn std::fmt::Display| {
            self.fault(format!(
                "cannot reach Prometheus ({cause}); check the address and that the server runs"
            ))
        };
        let time = format!("{}.{:03}", end / 1000, end % 1000);
        let response = request.query("time", time).call().map_err(|cause| unreachable(&cause))?;
        let status = response.status();
        let mut body = Vec::new();
        response
            .into_body()
            .into_reader()
            .take(ANSWER_BYTES)
            .read_to_end(&mut body)
            .map_err(|cause| unreachable(&cause))?;
        if body.len() as u64 == ANSWER_BYTES {
            return Ok(Reply::TooMuch(format!("the answer is larger than {} MiB", ANSWER_BYTES >> 20)));
        }
        let Ok(answer) = serde_json::from_slice::<Answer>(&body) else {
            return Err(self.fault(match status.as_u16() {
                401 | 403 => format!("the server answered {status}; put user:password@ in the address, or a token in {TOKEN_VARIABLE}"),
                _ => format!("the server answered {status}, and not as Prometheus does; give the address of its web page"),
            }));
        };
        answer
            .warnings
            .iter()
            .for_each(|warning| self.run.notice(format!("{} warns: {}", self.name, one_line(warning))));
        match (answer.series(), answer.error_type.as_deref()) {
            (Ok(mut series), _) => {
                // Before version 3, a window also holds the sample at its start.
                series.iter_mut().for_each(|(_, samples)| samples.retain(|sample| start < sample.at && sample.at <= end));
                Ok(Reply::Series(series))
            }
            (Err(cause), kind) if kind == Some("timeout") || kind != Some("bad_data") && cause.contains("samples") => {
                Ok(Reply::TooMuch(cause))
            }
            (Err(cause), Some("bad_data")) => Err(self.fault(format!(
                "{cause}; give --query a series such as {DEFAULT_QUERY}{{job=\"edge\"}}, with no function or range"
            ))),
            (Err(cause), _) => Err(self.fault(format!("{cause}; check the server and try again"))),
        }
    }

    /// Returns the number of samples.
    fn read(&self, selector: &str, (mut start, end): (i64, i64), into: &mut Collection) -> Result<usize> {
        let task = self.run.task("querying", (end - start) as u64);
        let (mut window, mut total) = (FIRST_WINDOW, 0);
        while start < end {
            let length = window.min(end - start);
            match self.ask(selector, start, start + length)? {
                Reply::Series(series) => {
                    let count = into.add(series)?;
                    if count < SMALL_ANSWER_SAMPLES {
                        window = window.saturating_mul(2);
                    }
                    (start, total) = (start + length, total + count);
                    task.advance(length as u64)?;
                }
                Reply::TooMuch(cause) if length <= SHORTEST_WINDOW => {
                    return Err(self.fault(format!(
                        "{cause}, even for one second of data; select fewer series with --query"
                    )));
                }
                Reply::TooMuch(_) => {
                    window = length / 2;
                    self.run.check()?;
                }
            }
        }
        Ok(total)
    }
}

/// The start and the end of the range, in milliseconds.
fn range(options: &ReadOptions) -> Result<(i64, i64)> {
    let resolve = |text: &str, option: &str, before: i64| match parse_moment(text, Some(TimeKind::Instant)) {
        Ok(moment) => Ok(moment.at),
        Err(_) => parse_length(text, option).map(|seconds| before - 1000 * seconds).map_err(|_| {
            Error::Usage(format!(
                "{option} {} is no time; write one such as 2024-01-31T12:00:00Z, or a length such as 6h",
                quoted(text)
            ))
        }),
    };
    let now = jiff::Timestamp::now().as_millisecond();
    let end = options.until.as_ref().map_or(Ok(now), |text| resolve(text, "--until", now))?;
    let start = resolve(options.since.as_deref().unwrap_or(DEFAULT_SINCE), "--since", end)?.max(0);
    if start >= end {
        return Err(Error::Usage("--since must be before --until, and before now".into()));
    }
    Ok((start, end))
}

pub(crate) fn query(url: &str, options: &ReadOptions, into: &mut Collection, run: &Run) -> Result<()> {
    let name = http::public_name(url);
    if url.contains(['?', '#']) || url.contains("/api/v1") {
        return Err(Error::Usage(format!(
            "{name}: give only the server's address, and the series with --query"
        )));
    }
    let endpoint = format!("{}/api/v1/query", url.trim_end_matches('/'));
    let token = std::env::var(TOKEN_VARIABLE)
        .ok()
        .map(|token| token.trim().to_owned())
        .filter(|token| !token.is_empty());
    let server = Server { agent: http::agent(url), endpoint, name, token, run };
    let (selector, range) = (options.query.as_deref().unwrap_or(DEFAULT_QUERY).trim(), range(options)?);
    if server.read(selector, range, into)? == 0 {
        return Err(server.fault(format!(
            "{} has no sample in that time; check --query, or pass an earlier --since",
            quoted(selector)
        )));
    }
    into.names.push(server.name.clone());
    let (metric, matchers) = selector.split_at(selector.find('{').unwrap_or(selector.len()));
    let is_probe = into.metrics().any(|metric| metric.starts_with("probe_"));
    if let Some(success) = success_metric(options, is_probe).filter(|success| *success != metric.trim()) {
        // The success series lacks some labels of the durations, such as `phase`.
        if matchers.contains("__name__") || server.read(&format!("{success}{matchers}"), range, into)? == 0 {
            server.read(success, range, into)?;
        }
    }
    Ok(())
}
