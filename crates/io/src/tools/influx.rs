//! InfluxDB's CSV. A Flux answer is a run of blocks, each with annotations and a header of its own.

use qoscast_core::{Error, Ids, Result};

use super::{described, unpack_tags};
use crate::cell::quoted;
use crate::limits;
use crate::table::{FormatHints, Record, Rows, TableReader};

/// Those of an InfluxQL answer that is grouped by tags.
pub const QL_COLUMNS: [&str; 3] = ["name", "tags", "time"];
/// Each header begins so.
const LEADING: [&str; 3] = ["", "result", "table"];
/// The range of the query.
const RANGE: [&str; 2] = ["_start", "_stop"];

fn is_header<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    cells.take(LEADING.len()).eq(LEADING)
}

/// Whether the start of a file is such that the lines above its header matter.
pub fn is_annotated(head: &str) -> bool {
    let head = head.trim_start().trim_start_matches('"');
    ["#group", "#datatype", "#default"].iter().any(|name| head.starts_with(name)) && head.contains("#default")
}

pub fn wrote(table: &TableReader) -> bool {
    let is_annotated = table.header.first().is_some_and(|first| first.starts_with('#'));
    is_header(table.header.iter().map(String::as_str))
        || is_annotated && table.sample.iter().take(4).any(|row| is_header(row.iter()))
}

fn with_roles(table: TableReader) -> TableReader {
    // Telegraf's `host` is the machine that it runs on.
    let service = ["url", "server"]
        .into_iter()
        .find(|name| table.column(name).is_some() && table.column("host").is_some());
    let value = table.header.iter().any(|name| name == "_value").then_some("_value");
    let known = FormatHints {
        tool: Some("InfluxDB"),
        user: service.map(|_| "host"),
        service,
        value,
        ..FormatHints::NOTHING
    };
    described(table, known)
}

pub fn read(mut table: TableReader) -> Result<TableReader> {
    let (mut header, mut rows) = (Ids::default(), Rows::default());
    // For each of the block's columns, its place in the table.
    let mut places: Vec<Option<u32>> = Vec::new();
    let (mut defaults, mut is_error) = (crate::Texts::default(), false);
    table.drop_header();
    table.visit(&mut |record: &Record| {
        let cells = record.cells(record.fields.len());
        if record.get(0).starts_with('#') || record.is_filler() {
            if record.get(0) == "#default" {
                defaults = record.texts();
            }
        } else if is_error {
            return Err(Error::data(format!(
                "the query ended with the error {}; run it again",
                quoted(record.get(1))
            )));
        } else if cells.clone().take(3).eq(["", "error", "reference"]) {
            is_error = true;
        } else if is_header(cells.clone()) {
            let is_kept =
                |column, name: &str| column >= LEADING.len() && !name.is_empty() && !RANGE.contains(&name);
            places = cells
                .enumerate()
                .map(|(column, name)| is_kept(column, name).then(|| header.intern(name)))
                .collect();
            if header.len() > limits::COLUMNS {
                return Err(Error::limit(format!(
                    "there are more columns than the limit of {}; drop some in the query",
                    limits::COLUMNS
                )));
            }
        } else {
            record.check_width(places.len())?;
            let mut row = vec![""; header.len()];
            for (column, (cell, place)) in cells.zip(&places).enumerate() {
                if let Some(place) = place {
                    row[*place as usize] = if cell.is_empty() { defaults.get_or_empty(column) } else { cell };
                }
            }
            rows.push(record.line, row);
        }
        Ok(())
    })?;
    table.headerless = false;
    Ok(with_roles(table.with_rows(header.names(), rows)?))
}

pub fn read_ql(table: TableReader) -> Result<TableReader> {
    match table.column(QL_COLUMNS[1]).filter(|&tags| table.cells(tags).all(|cell| cell.contains('='))) {
        Some(tags) => unpack_tags(table, tags, ',').map(with_roles),
        None => Ok(table),
    }
}
