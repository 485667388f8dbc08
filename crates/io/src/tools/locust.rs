//! Locust's `_stats.csv`, with a row for each name, and `_stats_history.csv`, with one each second.

use foldhash::HashMap;
use qoscast_core::{Error, Result, Run};

use super::{SUCCESS, described};
use crate::table::{FormatHints, Record, Rows, TableReader};
use crate::{Texts, names};

/// Of each file: the method, the name, the requests, the failures and the usual value.
pub const COLUMNS: [[&str; 5]; 2] = [
    ["Type", "Name", "Request Count", "Failure Count", "Median Response Time"],
    ["Type", "Name", "Requests/s", "Failures/s", "50%"],
];

fn describe(column: &str) -> Option<(String, &'static str)> {
    match column.strip_suffix('%') {
        Some(level) => Some((format!("p{level} Response Time"), "ms")),
        None => names::letters(column).ends_with("responsetime").then(|| (column.to_owned(), "ms")),
    }
}

fn number(record: &Record, column: usize) -> f64 {
    record.get(column).replace(',', ".").parse().unwrap_or(0.0)
}

pub fn read(mut table: TableReader, run: &Run) -> Result<TableReader> {
    let names = COLUMNS[usize::from(table.column(COLUMNS[0][2]).is_none())];
    let [method, name, requests, failures, _] = names.map(|name| table.column(name).unwrap_or_default());
    let (width, mut kept, mut partly_failed) = (table.header.len(), Vec::new(), 0);
    let mut methods: HashMap<String, Vec<String>> = HashMap::default();
    table.visit_rows(&mut |record| {
        let (requests, failures) = (number(record, requests), number(record, failures));
        // With no request, Locust writes times of 0.
        if requests > 0.0 && (record.get(method), record.get(name)) != ("", "Aggregated") {
            let known = methods.entry(record.get(name).to_owned()).or_default();
            if !known.iter().any(|known| known == record.get(method)) {
                known.push(record.get(method).to_owned());
            }
            partly_failed += usize::from(0.0 < failures && failures < requests);
            kept.push((record.line, record.cells(width).collect::<Texts>(), failures < requests));
        }
        Ok(())
    })?;
    if kept.is_empty() {
        return Err(Error::data(format!(
            "{} has no request under a name of its own; for a history, run Locust with --csv-full-history",
            table.name()
        )));
    }
    if partly_failed > 0 {
        run.notice(format!(
            "{}: in {partly_failed} rows some requests failed, and Locust's times include them; a row counts as \
             failed only if all did",
            table.name()
        ));
    }
    let mut rows = Rows::default();
    for (line, cells, succeeded) in kept {
        let service = match methods[cells.get(name)].len() {
            1 => cells.get(name).to_owned(),
            _ => format!("{} {}", cells.get(method), cells.get(name)),
        };
        let cells =
            cells.iter().enumerate().map(|(column, cell)| if column == name { &service } else { cell });
        rows.push(line, cells.chain([if succeeded { "true" } else { "false" }]));
    }
    let known = FormatHints {
        tool: Some("Locust"),
        service: Some(names[1]),
        value: Some(names[4]),
        success: Some(SUCCESS),
        describe: Some(describe),
        sums_up: true,
        ..FormatHints::NOTHING
    };
    Ok(described(table.with_rows(table.header.iter().map(String::as_str).chain([SUCCESS]), rows)?, known))
}
