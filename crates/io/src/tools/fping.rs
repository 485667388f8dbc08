//! fping's text and its `--json`. It may report one ping several times over, so each target's most
//! detailed lines are read.

use std::sync::LazyLock;

use foldhash::{HashMap, HashSet};
use qoscast_core::{Error, Result};
use regex_lite::Regex;
use serde_json::Value;

use super::{ExtraKeys, SUCCESS, cell, described, parse, round_trip, text};
use crate::ReadOptions;
use crate::cell::{quoted, trim};
use crate::table::{FormatHints, Rows, TableReader};

const JSON_KINDS: [&str; 5] = ["resp", "timeout", "vSum", "intSum", "summary"];

/// What the resolver says of a target that it does not know.
const UNRESOLVED: [&str; 3] =
    ["Name or service not known", "Temporary failure in name", "No address associated"];

/// Lines about no single probe: duplicates, ICMP errors that a time-out follows, and `--stats`.
static REMARK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"duplicate for \[|^ICMP |^[\d.]+ (targets|alive|unreachable|unknown|timeouts|ICMP|other|ms|sec)\b|^\S+: [A-Za-z]")
        .expect("it is valid")
});

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Detail {
    Summary,
    Interval,
    List,
    Reply,
}

/// One line's round-trip times, each empty for a lost ping.
struct Report {
    detail: Detail,
    time: String,
    host: String,
    times: Vec<String>,
}

fn report(detail: Detail, time: &str, host: &str, times: Vec<&str>) -> Option<Report> {
    let is_time = |time: &&str| time.is_empty() || time.parse::<f64>().is_ok();
    let times = times.iter().all(is_time).then(|| times.into_iter().map(str::to_owned).collect())?;
    Some(Report { detail, time: time.into(), host: host.into(), times })
}

fn from_text(line: &str) -> Option<Report> {
    let (time, line) = line.strip_prefix('[').and_then(|rest| rest.split_once("] ")).unwrap_or(("", line));
    if let Some((host, rest)) = line.split_once(" is alive (") {
        return report(Detail::Reply, time, host, vec![rest.split_once(" ms")?.0]);
    } else if let Some(host) = line.strip_suffix(" is unreachable") {
        return report(Detail::Reply, time, host, vec![""]);
    }
    if let Some((host, _)) =
        line.split_once(": ").filter(|(_, cause)| UNRESOLVED.iter().any(|words| cause.starts_with(words)))
    {
        return report(Detail::Summary, time, host, vec![""]);
    }
    let (host, rest) = line.split_once(" : ")?;
    let host = host.trim_end();
    if rest.starts_with('[') && rest.contains("], timed out") {
        report(Detail::Reply, time, host, vec![""])
    } else if rest.starts_with('[') {
        report(Detail::Reply, time, host, vec![rest.split_once(" bytes, ")?.1.split_once(" ms")?.0])
    } else if let Some((_, counts)) = rest.strip_prefix("xmt/rcv/%").and_then(|rest| rest.split_once(" = ")) {
        let average = rest.split_once("min/avg/max = ").and_then(|(_, times)| times.split('/').nth(1));
        report(
            Detail::Summary,
            time,
            host,
            if counts.starts_with("0/") { vec![] } else { vec![average.unwrap_or("")] },
        )
    } else {
        report(
            Detail::List,
            time,
            host,
            rest.split_whitespace().map(|time| if time == "-" { "" } else { time }).collect(),
        )
    }
}

fn from_json(line: &Value) -> Option<Report> {
    let (kind, fields) = JSON_KINDS
        .iter()
        .find_map(|&kind| Some((kind, line.get(kind)?)).filter(|found| found.1.is_object()))?;
    let time = |value: &Value| text(value.as_f64());
    let (detail, times) = match kind {
        "resp" | "timeout" => (Detail::Reply, vec![time(&fields["rtt"])]),
        "vSum" => (Detail::List, fields["values"].as_array()?.iter().map(time).collect()),
        _ if fields["xmt"].as_u64()? == 0 => return None,
        "intSum" => (Detail::Interval, vec![time(&fields["rttAvg"])]),
        _ => (Detail::Summary, vec![time(&fields["rttAvg"])]),
    };
    let at = fields.get("time").or(fields.get("timestamp"));
    let time = at.map(cell).unwrap_or_default();
    Some(Report { detail, time, host: fields["host"].as_str()?.into(), times })
}

/// The heading of an interval of `--squiet`, such as `[14:05:00]`. It has no date.
fn is_heading(line: &str) -> bool {
    line.len() == 10 && line.starts_with('[') && line.ends_with(']')
}

pub fn wrote(head: &str) -> bool {
    let is_report =
        |line: &str| from_text(line).or_else(|| from_json(&serde_json::from_str(line).ok()?)).is_some();
    let lines =
        head.split(['\n', '\r']).map(trim).filter(|line| !line.is_empty() && !line.starts_with(['#', '`']));
    let first: Vec<&str> = lines.filter(|line| !is_heading(line) && !REMARK.is_match(line)).take(4).collect();
    // A title above a table may look like one of its lines.
    first.first().is_some_and(|line| is_report(line))
        && 2 * first.iter().filter(|line| is_report(line)).count() >= first.len()
}

pub fn read(mut lines: TableReader, options: &ReadOptions) -> Result<TableReader> {
    let (mut reports, mut finest) = (Vec::new(), HashMap::<String, Detail>::default());
    // A target's second summary under one heading is that of the whole run.
    let mut in_interval: Option<HashSet<String>> = None;
    let added = ExtraKeys::of(&lines);
    lines.visit(&mut |record| {
        let line = record.get(0);
        let json: Value = if line.starts_with('{') { parse("fping", line)? } else { Value::Null };
        let found = if json.is_null() { from_text(line) } else { from_json(&json) };
        let Some(mut report) = found else {
            if is_heading(line) {
                in_interval = Some(HashSet::default());
            } else if json.is_null() && !REMARK.is_match(line) {
                return Err(Error::data(format!(
                    "{} is no line of fping's with a time; mend or remove it",
                    quoted(line)
                )));
            }
            return Ok(());
        };
        if report.detail == Detail::Summary
            && in_interval.as_mut().is_some_and(|seen| seen.insert(report.host.clone()))
        {
            report.detail = Detail::Interval;
        }
        let detail = finest.entry(report.host.clone()).or_insert(report.detail);
        if report.detail > *detail {
            *detail = report.detail;
        }
        reports.push((record.line, report, added.cells(&json)));
        Ok(())
    })?;
    reports.retain(|(_, report, _)| report.detail == finest[&report.host]);
    let mut rows = Rows::default();
    for (line, Report { time, host, times, .. }, added) in &reports {
        for rtt in times {
            let own = [time.as_str(), host, rtt, if rtt.is_empty() { "false" } else { "true" }];
            rows.push(*line, own.into_iter().chain(added.iter().map(String::as_str)));
        }
    }
    let time = if reports.iter().any(|(_, report, _)| !report.time.is_empty()) { "time" } else { "" };
    let value = if options.value_column.as_deref() == Some("rttAvg") { "rttAvg" } else { "rtt" };
    // An added `host` is the machine that fping ran on.
    let host = if added.0.iter().any(|key| key == "host") { "target" } else { "host" };
    let known = FormatHints {
        tool: Some("fping"),
        service: Some(host),
        value: Some(value),
        describe: Some(round_trip),
        ..FormatHints::NOTHING
    };
    Ok(described(lines.with_rows(added.header([time, host, value, SUCCESS]), rows)?, known))
}
