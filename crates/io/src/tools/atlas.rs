//! RIPE Atlas results of ping, traceroute, DNS, HTTP, TLS and NTP measurements.

use qoscast_core::{Error, Result};
use serde_json::Value;

use super::{SUCCESS, cell, described, parse, text};
use crate::ReadOptions;
use crate::cell::quoted;
use crate::table::{FormatHints, TableReader};

pub const KEYS: [&[&str]; 3] =
    [&["prb_id", "msm_id", "fw"], &["prb_id", "avg", "rcvd"], &["prb_id", "type", "result"]];
const COPIED: [&str; 8] = ["timestamp", "prb_id", "type", "af", "msm_id", "from", "src_addr", "dst_addr"];
/// A ping's three times. The other types have only one.
const PING_TIMES: [&str; 3] = ["avg", "min", "max"];

fn list(value: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn has_error(part: &Value) -> bool {
    ["err", "error", "dnserr", "alert"].iter().any(|key| part.get(key).is_some())
}

fn mean(times: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = times.fold((0.0, 0.0), |(sum, count), time| (sum + time, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// Each probe in a result: the part that names its destination, and its milliseconds unless it failed.
fn probes<'a>(result: &'a Value, statistic: &str) -> Result<Vec<(&'a Value, Option<f64>)>> {
    let timed =
        |part: &'a Value, time: &Value| (part, time.as_f64().filter(|time| *time >= 0.0 && !has_error(part)));
    let kind = result["type"].as_str().or(result.get("avg").map(|_| "ping")).unwrap_or_default();
    Ok(match kind {
        "ping" if result.get(statistic).is_none() && !has_error(result) => {
            return Err(Error::data(format!(
                "the ping has no {statistic}; give the results as RIPE Atlas does"
            )));
        }
        "ping" => vec![timed(result, &result[statistic])],
        "sslcert" => vec![timed(result, &result["rt"])],
        "dns" if result.get("resultset").is_some() => {
            list(&result["resultset"]).map(|part| timed(part, &part["result"]["rt"])).collect()
        }
        "dns" => vec![timed(result, &result["result"]["rt"])],
        "http" if result.get("result").is_none() => vec![(result, None)],
        "http" => {
            let answered = |part: &Value| part["res"].as_u64().is_some_and(|status| status < 400);
            list(&result["result"])
                .map(|part| timed(part, if answered(part) { &part["rt"] } else { &Value::Null }))
                .collect()
        }
        "ntp" => vec![(
            result,
            mean(list(&result["result"]).filter_map(|reply| Some(1000.0 * reply["rtt"].as_f64()?))),
        )],
        "traceroute" => {
            let last = list(&result["result"]).next_back().into_iter().flat_map(|hop| list(&hop["result"]));
            let replies = last.filter(|reply| reply["from"] == result["dst_addr"] && !has_error(reply));
            vec![(result, mean(replies.filter_map(|reply| reply["rtt"].as_f64())))]
        }
        _ => {
            return Err(Error::data(format!(
                "a result of the type {} has no round-trip time; remove it",
                quoted(kind)
            )));
        }
    })
}

pub fn read(records: TableReader, options: &ReadOptions) -> Result<TableReader> {
    let given = options.value_column.as_deref();
    let statistic = PING_TIMES.into_iter().find(|name| given == Some(name));
    let value = statistic.or((given == Some("rt")).then_some("rt")).unwrap_or("rtt");
    let header = COPIED.into_iter().chain(["dst_name", value, SUCCESS]);
    let table = records.rewrite(header, move |record, rows| {
        let result: Value = parse("RIPE Atlas", record.get(0))?;
        for (part, time) in probes(&result, statistic.unwrap_or(PING_TIMES[0]))? {
            let field = |key: &str| part.get(key).or(result.get(key));
            let name = ["dst_name", "uri", "name", "dst_addr", "addr"].into_iter().find_map(field);
            let copied =
                COPIED.map(field).into_iter().chain([name]).map(|field| field.map(cell).unwrap_or_default());
            rows.push(record.line, copied.chain([text(time), time.is_some().to_string()]));
        }
        Ok(())
    })?;
    let known = FormatHints {
        tool: Some("RIPE Atlas"),
        user: Some("prb_id"),
        service: Some("dst_name"),
        value: Some(value),
        metric: Some("type"),
        describe: Some(super::round_trip),
        ..FormatHints::NOTHING
    };
    Ok(described(table, known))
}
