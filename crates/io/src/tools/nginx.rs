//! nginx's access log, with columns named for its variables. After a retry each `upstream_` column
//! lists the attempts, and each attempt is a measurement.

use qoscast_core::{Error, Result};

use super::described;
use crate::cell::{is_missing, quoted, trim};
use crate::table::{FormatHints, TableReader};
use crate::{ReadOptions, names};

pub const TIMES: [&str; 3] = ["upstream_response_time", "upstream_header_time", "upstream_connect_time"];
const ADDRESS: &str = "upstream_addr";
const STATUS: &str = "upstream_status";
const OTHER_LISTS: [&str; 4] =
    ["upstream_response_length", "upstream_bytes_received", "upstream_bytes_sent", "upstream_queue_time"];

/// Commas part the servers of one group, and colons the groups of an internal redirect.
fn attempts(cell: &str) -> Vec<&str> {
    cell.split(" : ").flat_map(|group| group.split(", ")).map(trim).collect()
}

pub fn read(table: TableReader, options: &ReadOptions) -> Result<TableReader> {
    let columns = |names: &[&str]| names.iter().filter_map(|name| table.column(name)).collect::<Vec<_>>();
    let (times, status) = (columns(&TIMES), table.column(STATUS));
    let lists = columns(&[&[ADDRESS, STATUS][..], &TIMES, &OTHER_LISTS].concat());
    // A value such as `request_time` is of the whole request, which the last attempt answered.
    let value = options.value_column.as_ref().and_then(|name| table.column_or_number(name));
    let last_only = value.is_some_and(|value| !lists.contains(&value));
    let known = FormatHints {
        tool: Some("nginx"),
        user: table.column("hostname").map(|_| "hostname"),
        service: Some(ADDRESS),
        value: TIMES.into_iter().find(|name| table.column(name).is_some()),
        success: Some(STATUS),
        describe: Some(|name| {
            let is_time = TIMES.iter().chain(&["request_time"]).any(|time| names::same(time, name));
            is_time.then(|| (name.to_owned(), "s"))
        }),
        ..FormatHints::NOTHING
    };
    let header = table.header.clone();
    let table = table.rewrite(header.clone(), move |record, rows| {
        let listed: Vec<Vec<&str>> = lists.iter().map(|&column| attempts(record.get(column))).collect();
        let count = listed.iter().map(Vec::len).max().unwrap_or(1);
        for attempt in if last_only { count - 1 } else { 0 }..count {
            let mut cells: Vec<&str> = record.cells(header.len()).collect();
            for (&column, list) in lists.iter().zip(&listed) {
                if list.len() != count && !is_missing(record.get(column)) {
                    return Err(Error::data(format!(
                        "{} lists {} attempts, and another column {count}; mend or remove the line",
                        quoted(&header[column]),
                        list.len()
                    )));
                }
                cells[column] = list.get(attempt).filter(|cell| **cell != "-").unwrap_or(&"");
            }
            // With no status the client gave up first, and the time is not the server's.
            if status.is_some_and(|status| cells[status].is_empty()) {
                times.iter().for_each(|&time| cells[time] = "");
            }
            rows.push(record.line, cells);
        }
        Ok(())
    })?;
    Ok(described(table, known))
}
