//! What other programs write, as tables with one measurement a row.
//!
//! Each module recognises one format by its content, and says in [`FormatHints`] which columns are what.

mod atlas;
mod fping;
mod grafana;
mod influx;
mod iperf3;
mod k6;
mod locust;
mod mtr;
mod nginx;
mod victoria_metrics;

use std::collections::BTreeSet;

use qoscast_core::{Error, Ids, Result, Run};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::prometheus::Collection;
use crate::quantity::Quantity;
use crate::table::{Format, FormatHints, OpenOptions, Opened, Record, Source, TableReader};
use crate::{ReadOptions, Zero};

/// The column in which a tool's table says whether a probe succeeded.
const SUCCESS: &str = "success";

/// The source's table, unless it holds Prometheus series; those are added to `series`.
pub(crate) fn open(
    source: &str,
    expected: &OpenOptions,
    series: &mut Collection,
    options: &ReadOptions,
    run: &Run,
) -> Result<Option<TableReader>> {
    let source = Source::open(source, &expected.pipes)?;
    let head = source.head().into_owned();
    let json: String = head.split_whitespace().collect();
    let has_keys =
        |keys: &[&str]| source.is_json() && keys.iter().all(|key| json.contains(&format!("\"{key}\":")));
    let has_any = |choices: &[&[&str]]| choices.iter().any(|keys| has_keys(keys));
    let table = if has_any(&victoria_metrics::KEYS) && !has_keys(&["resultType"]) {
        return victoria_metrics::read(source.into_records()?, series).map(|()| None);
    } else if has_any(&atlas::KEYS) {
        atlas::read(source.into_records()?, options)?
    } else if has_any(&iperf3::KEYS) {
        iperf3::read(source.into_records()?, options, run)?
    } else if has_keys(&mtr::KEYS) {
        mtr::read_json(source.into_records()?)?
    } else if k6::wrote_json(&json) {
        k6::read_json(source.into_records()?)?
    } else if fping::wrote(&head) {
        fping::read(source.into_records()?, options)?
    } else {
        let name = source.name().to_owned();
        match source.into_table(&OpenOptions { untitled: influx::is_annotated(&head), ..expected.clone() })? {
            Opened::Table(table) => adapt(*table, options, run)?,
            Opened::Prometheus(text) => return series.add_saved(&name, &text).map(|()| None),
        }
    };
    Ok(Some(table))
}

/// The table with one measurement a row, if its header is a tool's.
pub(crate) fn adapt(table: TableReader, options: &ReadOptions, run: &Run) -> Result<TableReader> {
    let has = |names: &[&str]| names.iter().all(|name| table.column(name).is_some());
    if table.header.len() > crate::limits::COLUMNS && !grafana::wrote(&table, options) {
        Ok(table)
    } else if influx::wrote(&table) {
        influx::read(table)
    } else if has(&influx::QL_COLUMNS) {
        influx::read_ql(table)
    } else if has(&k6::COLUMNS) {
        k6::read_csv(table)
    } else if locust::COLUMNS.iter().any(|columns| has(columns)) {
        locust::read(table, run)
    } else if has(&mtr::COLUMNS) {
        mtr::read_csv(table, options)
    } else if table.format == Format::Delimited(b' ') && has(&mtr::REPORT_COLUMNS) {
        Err(mtr::report_lacks_destination(&table))
    } else if nginx::TIMES.iter().any(|name| has(&[name])) {
        nginx::read(table, options)
    } else if grafana::wrote(&table, options) {
        grafana::read(table)
    } else {
        Ok(table)
    }
}

/// What 0 stands for in values of this name, where the tool that measures them says so.
pub(crate) fn zero_of(name: &str) -> Option<Zero> {
    // The blackbox exporter leaves the round-trip time at 0 when no reply comes.
    name.ends_with("probe_icmp_duration_seconds").then_some(Zero::Failed)
}

fn described(mut table: TableReader, known: FormatHints) -> TableReader {
    table.hints = known;
    table
}

/// A record of [`Source::into_records`], which `tool` wrote as JSON.
fn parse<T: DeserializeOwned>(tool: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        let cause: String = cause.to_string().chars().filter(|c| !c.is_control()).take(120).collect();
        Error::data(format!("this is not as {tool} writes it ({cause}); mend or remove it"))
    })
}

fn text(cell: Option<impl ToString>) -> String {
    cell.map(|cell| cell.to_string()).unwrap_or_default()
}

/// The keys that a user has added to a tool's JSON records, such as the client or the time: those at
/// the top that hold text or a number.
struct ExtraKeys(Vec<String>);

impl ExtraKeys {
    fn of(records: &TableReader) -> Self {
        let objects = records
            .cells(0)
            .take(100)
            .filter_map(|record| serde_json::from_str::<Map<String, Value>>(record).ok());
        let keys = objects.flatten().filter(|(key, value)| !cell(value).is_empty() && key != "error");
        Self(keys.map(|(key, _)| key).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// The tool's own columns, and then these. One of the tool's gives way to a namesake.
    fn header<'a>(&self, own: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        let own = own.into_iter().map(|name| if self.0.iter().any(|key| key == name) { "" } else { name });
        own.map(str::to_owned).chain(self.0.iter().cloned()).collect()
    }

    fn cells(&self, record: &Value) -> Vec<String> {
        self.0.iter().map(|key| cell(&record[key])).collect()
    }
}

/// The text or the number, if the value is one.
fn cell(value: &Value) -> String {
    value.as_str().map_or_else(|| text(value.as_number()), str::to_owned)
}

/// For round-trip times in milliseconds, in columns with names such as `avg`.
fn round_trip(column: &str) -> Option<(String, &'static str)> {
    let quantity = Quantity::of(column);
    match qoscast_core::Better::from_name(column) {
        Some(_) => {
            (quantity.family == Some(crate::quantity::Family::Latency)).then(|| (column.to_owned(), "ms"))
        }
        None => quantity.is_named().then(|| (format!("rtt_{}", column.to_lowercase()), "ms")),
    }
}

/// Makes columns of the tags that one column packs as `a=b`, with `separator` between them.
fn unpack_tags(table: TableReader, packed: usize, separator: char) -> Result<TableReader> {
    let tags = move |cell: &'_ str| -> Vec<(String, String)> {
        let pairs = cell.split(separator).filter_map(|tag| tag.split_once('='));
        pairs.map(|(key, text)| (key.to_owned(), text.to_owned())).collect()
    };
    let keys =
        table.cells(packed).flat_map(tags).map(|(key, _)| key).filter(|key| table.column(key).is_none());
    let keys: Vec<String> = keys.collect();
    let keys: Ids = keys.iter().map(String::as_str).collect();
    let (width, mut header) = (table.header.len(), table.header.clone());
    header[packed].clear();
    header.extend(keys.names().map(str::to_owned));
    table.rewrite(header, move |record: &Record, rows| {
        let tags = tags(record.get(packed));
        let tag = |key| tags.iter().find(|tag| tag.0 == key).map_or("", |tag| tag.1.as_str());
        rows.push(record.line, record.cells(width).chain(keys.names().map(tag)));
        Ok(())
    })
}
