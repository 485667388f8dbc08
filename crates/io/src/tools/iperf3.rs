//! iperf3's `--json`. A test is one measurement: the rate at which its data was received.

use qoscast_core::{Result, Run};
use serde_json::Value;

use super::{ExtraKeys, SUCCESS, described, parse, text};
use crate::ReadOptions;
use crate::table::{FormatHints, Rows, TableReader};

pub const KEYS: [&[&str]; 2] = [&["start", "connected", "system_info"], &["start", "connected", "intervals"]];
const HEADER: [&str; 7] = ["time", "client", "server", "throughput", "direction", "protocol", SUCCESS];

pub fn read(mut records: TableReader, options: &ReadOptions, run: &Run) -> Result<TableReader> {
    let (mut rows, mut nameless) = (Rows::default(), 0);
    let added = ExtraKeys::of(&records);
    records.visit(&mut |record| {
        let test: Value = parse("iperf3", record.get(0))?;
        let (start, end) = (&test["start"], &test["end"]);
        let [local, remote] = ["local_host", "remote_host"].map(|key| start["connected"][0][key].as_str());
        let on_server = start.get("accepted_connection").is_some();
        let [client, server] = match on_server {
            true => [remote, local],
            false => [local, start["connecting_to"]["host"].as_str().or(remote)],
        };
        let succeeded = test.get("error").is_none();
        nameless += usize::from(
            !succeeded
                && (server.is_none()
                    || client.is_none() && options.user_id.is_none() && options.user_column.is_none()),
        );
        let rate = |sum: &str| end[sum]["bits_per_second"].as_f64();
        let reverse = start["test_start"]["reverse"] == 1;
        // A server that sends is not told what arrived, and older versions sum UDP up only once.
        let usual =
            if on_server && reverse { rate("sum_sent") } else { rate("sum_received") }.or(rate("sum"));
        let back = rate(if on_server { "sum_sent_bidir_reverse" } else { "sum_received_bidir_reverse" });
        let parts = [(usual, if reverse { "download" } else { "upload" })];
        for (rate, direction) in parts.into_iter().chain(back.map(|rate| (Some(rate), "download"))) {
            let protocol = start["test_start"]["protocol"].as_str();
            let cells = [
                text(start["timestamp"]["timesecs"].as_i64()),
                text(client),
                text(server),
                text(rate),
                text(protocol.map(|_| direction)),
                text(protocol),
                succeeded.to_string(),
            ];
            rows.push(record.line, cells.into_iter().chain(added.cells(&test)));
        }
        Ok(())
    })?;
    if nameless > 0 {
        run.notice(format!(
            "{}: {nameless} tests failed before iperf3 noted their client and server, and are left out",
            records.name()
        ));
    }
    let known = FormatHints {
        tool: Some("iperf3"),
        user: Some(HEADER[1]),
        service: Some(HEADER[2]),
        time: Some(HEADER[0]),
        value: Some(HEADER[3]),
        describe: Some(|name| Some((name.to_owned(), "bps"))),
        ..FormatHints::NOTHING
    };
    Ok(described(records.with_rows(added.header(HEADER), rows)?, known))
}
