//! mtr's `--csv` and `--json`. Of each run's hops, only the last measures the destination.

use std::net::IpAddr;

use foldhash::HashMap;
use qoscast_core::{Error, Result};
use serde_json::Value;

use super::{ExtraKeys, SUCCESS, cell, described, parse, round_trip};
use crate::cell::{clean_id, quoted};
use crate::table::{FormatHints, Rows, TableReader};
use crate::{ReadOptions, Texts, names};

pub const COLUMNS: [&str; 4] = ["Host", "Hop", "Ip", "Mtr_Version"];
pub const REPORT_COLUMNS: [&str; 3] = ["HOST:", LOSS, "Snt"];
pub const KEYS: [&str; 3] = ["report", "mtr", "hubs"];
const LOSS: &str = "Loss%";
const TIMES: [&str; 5] = ["Last", "Avg", "Best", "Wrst", "StDev"];
const KNOWN: FormatHints = FormatHints {
    tool: Some("mtr"),
    service: Some("Host"),
    time: Some("Start_Time"),
    value: Some("Avg"),
    success: Some(SUCCESS),
    describe: Some(round_trip),
    sums_up: true,
    ..FormatHints::NOTHING
};

/// A trace also ends at a router that reports the destination unreachable.
fn reached(destination: &str, last_hop: &str, loss: &str) -> &'static str {
    let is_another =
        destination.parse::<IpAddr>().ok().zip(last_hop.parse::<IpAddr>().ok()).is_some_and(|(a, b)| a != b);
    let is_silent = last_hop == "???" || loss.replace(',', ".").parse() == Ok(100.0);
    if is_another || is_silent { "false" } else { "true" }
}

pub fn report_lacks_destination(table: &TableReader) -> Error {
    Error::data(format!(
        "{} is mtr's report, which does not name the destination; run mtr with --csv or --json",
        table.name()
    ))
}

/// The lines of one trace.
struct Trace {
    first_hop: f32,
    last_hop: f32,
    line: u64,
    cells: Texts,
}

pub fn read_csv(mut table: TableReader, options: &ReadOptions) -> Result<TableReader> {
    let [host, hop, address, version] = COLUMNS.map(|name| table.column(name).unwrap_or_default());
    let (width, loss) = (table.header.len(), table.column(LOSS));
    let given = options.user_column.as_ref().and_then(|name| table.column_or_number(name));
    let tells_traces_apart = |&column: &usize| {
        let name = &table.header[column];
        Some(column) == given || names::is_id(name) || Some(name.as_str()) == KNOWN.time
    };
    let keys: Vec<usize> = (0..width).filter(tells_traces_apart).collect();
    let (mut traces, mut latest) = (Vec::<Trace>::new(), HashMap::<Vec<String>, usize>::default());
    table.visit_rows(&mut |record| {
        // A header that had the source put in front of it is not quite the first one again.
        if record.get(version) == COLUMNS[3] {
            return Ok(());
        }
        let number: f32 = record.get(hop).replace(',', ".").parse().map_err(|_| {
            Error::data(format!(
                "the hop {} is not a number; mend or remove the line",
                quoted(record.get(hop))
            ))
        })?;
        let own = Trace {
            first_hop: number,
            last_hop: number,
            line: record.line,
            cells: record.cells(width).collect(),
        };
        let key: Vec<String> = keys.iter().map(|&column| clean_id(record.get(column)).into_owned()).collect();
        match latest.get(&key).map(|&index| &mut traces[index]).filter(|trace| trace.first_hop != number) {
            Some(trace) if number > trace.last_hop => *trace = Trace { first_hop: trace.first_hop, ..own },
            Some(trace) => trace.first_hop = trace.first_hop.min(number),
            None => {
                latest.insert(key, traces.len());
                traces.push(own);
            }
        }
        Ok(())
    })?;
    let mut rows = Rows::default();
    for Trace { line, cells, .. } in &traces {
        let success = reached(cells.get(host), cells.get(address), loss.map_or("", |loss| cells.get(loss)));
        rows.push(*line, cells.iter().chain([success]));
    }
    Ok(described(table.with_rows(table.header.iter().map(String::as_str).chain([SUCCESS]), rows)?, KNOWN))
}

pub fn read_json(records: TableReader) -> Result<TableReader> {
    let added = ExtraKeys::of(&records);
    let header = added.header(["src", "dst", SUCCESS].into_iter().chain(TIMES));
    let table = records.rewrite(header, move |record, rows| {
        let trace: Value = parse("mtr", record.get(0))?;
        let [src, dst] = ["src", "dst"].map(|end| cell(&trace["report"]["mtr"][end]));
        let last = trace["report"]["hubs"].as_array().and_then(|hops| hops.last());
        let field = |name: &str| last.map(|hop| cell(&hop[name])).unwrap_or_default();
        let success = if last.is_none() { "false" } else { reached(&dst, &field("host"), &field(LOSS)) };
        rows.push(
            record.line,
            [src, dst, success.to_owned()].into_iter().chain(TIMES.map(field)).chain(added.cells(&trace)),
        );
        Ok(())
    })?;
    Ok(described(table, FormatHints { user: Some("src"), service: Some("dst"), ..KNOWN }))
}
