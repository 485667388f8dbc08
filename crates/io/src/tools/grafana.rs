//! Grafana's CSV of a panel: a column of times, and one for each series under its labels or legend.

use std::sync::LazyLock;

use qoscast_core::{Error, Ids, Result};
use regex_lite::Regex;

use super::described;
use crate::cell::{is_value, quoted};
use crate::names::OutcomeKind;
use crate::quantity::Quantity;
use crate::table::{FormatHints, TableReader};
use crate::{ReadOptions, names};

const METRIC: &str = "__name__";
const VALUE: &str = "value";
/// What legends put between a user and a service.
const ARROWS: [&str; 5] = ["->", "→", "=>", " to ", " - "];
const COUNTERS: [&str; 4] = ["_total", "_sum", "_count", "_bucket"];

/// Prometheus writes `a="b"`, and InfluxDB `a: b`.
static LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""?([\w.]+)"?\s*[=:]\s*("(?:[^"\\]|\\.)*"|[^,]*)"#).expect("it is valid"));

type Labels = Vec<(String, String)>;

fn braced(heading: &str) -> Option<Labels> {
    let (name, inside) = heading.strip_suffix('}')?.split_once('{')?;
    let text = |text: &str| serde_json::from_str(text).unwrap_or_else(|_| text.trim().to_owned());
    let mut labels: Labels =
        LABEL.captures_iter(inside).map(|label| (label[1].to_owned(), text(&label[2]))).collect();
    labels.extend(
        Some(name.trim())
            .filter(|name| !name.is_empty() && !names::is_bare_value(name))
            .map(|name| (METRIC.into(), name.into())),
    );
    Some(labels)
}

/// Whether a legend's text may be an id, and does not say what was measured.
fn is_id(text: &str) -> bool {
    let is_field =
        Quantity::of(text).is_named() || names::value_rank(text).is_some() || OutcomeKind::of(text).is_some();
    text.contains(['.', '/']) || !is_field && !names::is_id(text) && !names::is_plain_time(text)
}

fn pair(heading: &str) -> Option<Labels> {
    let (user, service) = ARROWS.iter().find_map(|arrow| heading.split_once(arrow))?;
    let labels = vec![("user".into(), user.trim().into()), ("service".into(), service.trim().into())];
    (is_id(user) && is_id(service)).then_some(labels)
}

fn series(table: &TableReader) -> Vec<Labels> {
    let all = |parse: fn(&str) -> Option<Labels>| {
        table.header[1..].iter().map(|heading| parse(heading)).collect::<Option<_>>()
    };
    all(braced)
        .or_else(|| all(pair))
        .or_else(|| all(|heading| Some(vec![("service".into(), heading.into())])))
        .unwrap_or_default()
}

pub fn wrote(table: &TableReader, options: &ReadOptions) -> bool {
    let [time, headings @ ..] = &table.header[..] else {
        return false;
    };
    let all = |test: &dyn Fn(&str) -> bool| headings.iter().all(|heading| test(heading));
    let of_one_user = options.user_id.is_some() && options.service_column.is_none() && all(&is_id);
    names::is_plain_time(time)
        && !headings.is_empty()
        && (all(&|heading| braced(heading).is_some())
            || (all(&|heading| pair(heading).is_some()) || of_one_user)
                && (1..table.header.len()).all(|column| table.cells(column).take(3).all(is_value)))
}

pub fn read(table: TableReader) -> Result<TableReader> {
    let series = series(&table);
    let labels: Ids = series.iter().flatten().map(|(label, _)| label.as_str()).collect();
    let text = |series: &Labels, label: &str| {
        series.iter().find(|own| own.0 == label).map_or(String::new(), |own| own.1.clone())
    };
    let mut metrics = series.iter().map(|series| text(series, METRIC));
    if let Some(counter) = metrics.find(|name| COUNTERS.iter().any(|ending| name.ends_with(ending))) {
        return Err(Error::data(format!(
            "{}: {} is a counter, which only adds up; export a panel of rate(x_sum[5m]) / rate(x_count[5m])",
            table.name(),
            quoted(&counter)
        )));
    }
    let cells: Vec<Vec<String>> =
        series.iter().map(|series| labels.names().map(|label| text(series, label)).collect()).collect();
    let header: Vec<String> =
        [table.header[0].as_str(), VALUE].into_iter().chain(labels.names()).map(str::to_owned).collect();
    let table = table.rewrite(header, move |record, rows| {
        for (column, labels) in (1..).zip(&cells) {
            rows.push(
                record.line,
                [record.get(0), record.get(column)].into_iter().chain(labels.iter().map(String::as_str)),
            );
        }
        Ok(())
    })?;
    Ok(described(
        table,
        FormatHints {
            tool: Some("Grafana"),
            value: Some(VALUE),
            values_unnamed: true,
            ..FormatHints::NOTHING
        },
    ))
}
