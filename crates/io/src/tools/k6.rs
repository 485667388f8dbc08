//! k6's `--out csv` and `--out json`: a row for each metric of each request.

use std::collections::BTreeMap;

use qoscast_core::{Ids, Result};
use serde::Deserialize;

use super::{SUCCESS, described, parse, text, unpack_tags};
use crate::table::{FormatHints, TableReader};

pub const COLUMNS: [&str; 3] = ["metric_name", "timestamp", "metric_value"];
/// The tags that say how a request ended. They are kept, but `success` sums them up.
const OUTCOME_TAGS: [&str; 3] = ["expected_response", "error_code", "status"];
const KNOWN: FormatHints = FormatHints {
    tool: Some("k6"),
    // It is the URL, unless the script groups several under one name.
    service: Some("name"),
    time: Some(COLUMNS[1]),
    value: Some(COLUMNS[2]),
    success: Some(SUCCESS),
    metric: Some(COLUMNS[0]),
    usual_metric: Some("http_req_duration"),
    describe: Some(|metric| {
        let is_time = metric.starts_with("http_req_") && metric != "http_req_failed"
            || metric.ends_with("_duration")
            || metric == "ws_connecting";
        is_time.then(|| (metric.to_owned(), "ms"))
    }),
    ..FormatHints::NOTHING
};

#[derive(Deserialize)]
struct Entry {
    metric: String,
    data: Point,
}

/// A line that only declares a metric has none of these.
#[derive(Deserialize)]
struct Point {
    time: Option<String>,
    value: Option<f64>,
    tags: Option<BTreeMap<String, String>>,
}

/// The script says which responses it expects. Where it does not, as with gRPC, the codes do.
fn succeeded([expected, error_code, status]: [&str; 3]) -> bool {
    match expected {
        "" => error_code.is_empty() && matches!(status.parse::<u16>(), Err(_) | Ok(0 | 100..400)),
        expected => expected.eq_ignore_ascii_case("true"),
    }
}

fn with_success(table: TableReader) -> Result<TableReader> {
    let (tags, width) = (OUTCOME_TAGS.map(|tag| table.column(tag)), table.header.len());
    let header =
        table.header.iter().map(String::as_str).chain([SUCCESS]).map(str::to_owned).collect::<Vec<_>>();
    let table = table.rewrite(header, move |record, rows| {
        let success = succeeded(tags.map(|tag| tag.map_or("", |column| record.get(column))));
        rows.push(record.line, record.cells(width).chain([if success { "true" } else { "false" }]));
        Ok(())
    })?;
    let service = if table.column("name").is_some() { KNOWN.service } else { Some("url") };
    Ok(described(table, FormatHints { service, ..KNOWN }))
}

pub fn read_csv(table: TableReader) -> Result<TableReader> {
    with_success(match table.column("extra_tags") {
        Some(column) => unpack_tags(table, column, '&')?,
        None => table,
    })
}

/// `json` is the start of a file, without its spaces.
pub fn wrote_json(json: &str) -> bool {
    let first = json.find('{').map_or("", |start| &json[start..]);
    let is_entry = ["\"type\":\"Metric\"", "\"type\":\"Point\""].iter().any(|kind| first.contains(kind));
    is_entry && first.contains("\"metric\":\"") && first.contains("\"data\":{")
}

pub fn read_json(records: TableReader) -> Result<TableReader> {
    let mut tags: Ids = OUTCOME_TAGS.into_iter().collect();
    for entry in records.cells(0).filter_map(|record| parse::<Entry>("k6", record).ok()) {
        for tag in entry.data.tags.iter().flat_map(BTreeMap::keys) {
            tags.intern(tag);
        }
    }
    let header: Vec<String> = COLUMNS.into_iter().chain(tags.names()).map(str::to_owned).collect();
    with_success(records.rewrite(header, move |record, rows| {
        let Entry { metric, data } = parse("k6", record.get(0))?;
        if let Some(time) = data.time {
            let mut own = data.tags.unwrap_or_default();
            let own = tags.names().map(|tag| own.remove(tag).unwrap_or_default());
            rows.push(record.line, [metric, time, text(data.value)].into_iter().chain(own));
        }
        Ok(())
    })?)
}
