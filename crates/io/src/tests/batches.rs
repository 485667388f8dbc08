//! Rows read in batches are the rows that are read one by one.

use std::sync::Arc;

use arrow_array::{ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::*;

const ROWS: u64 = 6000;
const HEADER: [&str; 6] = ["user", "service", "time", "rtt", "success", "user_network"];

struct Row {
    user: Option<String>,
    service: &'static str,
    time: Option<i64>,
    value: Option<f64>,
    success: Option<bool>,
    network: String,
}

fn rows() -> Vec<Row> {
    let services = ["a", " a", "api.example.net/v1", "é", "e\u{301}", "'=b", "''=b", "", "one, two"];
    let row = |row: u64| {
        let draw = |salt: u64, count: u64| qoscast_core::stats::mix(row * 16 + salt) % count;
        // Later row groups have other dictionaries.
        let user = draw(0, 1 + row / 20);
        Row {
            user: (draw(1, 50) > 0).then(|| format!("{}{user}", ["u", "10.0.0."][user as usize % 2])),
            service: services[draw(2, services.len() as u64) as usize],
            time: (draw(3, 50) > 0).then_some(1_735_689_600 + row as i64),
            value: (draw(4, 50) > 0).then(|| draw(5, 1 << 30) as f64 / 1e6 - 10.0),
            success: (draw(6, 50) > 0).then(|| draw(7, 20) > 0),
            network: format!("Net {}, Inc.", user % 7),
        }
    };
    (0..ROWS).map(row).collect()
}

fn as_json(row: &Row) -> [serde_json::Value; 6] {
    let Row { user, service, time, value, success, network } = row;
    [
        user.clone().into(),
        (*service).into(),
        (*time).into(),
        (*value).into(),
        (*success).into(),
        network.clone().into(),
    ]
}

/// A space before a quote sends the text through csv-core, record by record.
fn csv(separator: &str) -> String {
    let line =
        |row: &Row| as_json(row).map(|cell| if cell.is_null() { String::new() } else { cell.to_string() });
    rows().iter().fold(HEADER.join(",") + "\n", |text, row| text + &line(row).join(separator) + "\r\n")
}

#[track_caller]
fn assert_same_as_records(content: impl AsRef<[u8]>) {
    let summary = |(data, report): (Dataset, ReadReport)| {
        let users =
            data.users.ids.names().map(|id| attribute(&data.users, id, "user_network").map(str::to_owned));
        (data.rows.clone(), data.fingerprint(), report.one_line(), users.collect::<Option<Vec<_>>>().unwrap())
    };
    let expected = summary(read(csv(", "), ""));
    assert!(expected.0.len() > 4000 && expected.0.iter().any(|row| row.failed()));
    assert!(summary(read(content, "")) == expected);
}

#[test]
fn separators_within_quotes() {
    assert_same_as_records(csv(","));
}

#[test]
fn json_lines_in_more_layouts_than_are_remembered() {
    let line = |(number, row): (usize, &Row)| {
        let entries = HEADER.iter().zip(as_json(row)).filter(|(_, cell)| number % 2 == 0 || !cell.is_null());
        let mut entries = Vec::from_iter(entries.map(|(key, cell)| format!("\"{key}\": {cell}")));
        entries.push(format!("\"extra\": {}", ["[1, {\"a\": \"]\"}]", "{\"b\": 1e-3}", "NaN"][number % 3]));
        let turn = number / 7 % 3;
        entries.rotate_left(turn);
        let line = format!("{{{}}}\n", entries.join(", "));
        if number % 5 == 0 { line.replace('/', "\\/").replace('é', "\\u00e9") } else { line }
    };
    assert_same_as_records(rows().iter().enumerate().map(line).collect::<String>());
}

#[test]
fn a_late_line_is_held_to_json_too() {
    let line = |user: &str, value: &str| format!("{{\"user\":{user},\"service\":\"b\",\"rtt\":{value}}}\n");
    // Past the first block, whose keys are gathered beforehand.
    let sound = line("\"a\"", "1.5").repeat(20_000);
    let values = ["01", "1.", "-", "1e", "1 2", "nul", "1}", "[1"].map(|value| line("\"a\"", value));
    let users = ["\"a\tb\"", "\"a\\x\"", "\"a", "\"\\ud800\""].map(|user| line(user, "1"));
    for broken in values.iter().chain(&users) {
        assert_refused(format!("{sound}{broken}"), "", &["line 20001", "not one JSON object"]);
    }
    assert_refused(sound + &line("\"a\"", "\"x\"") + "{", "", &["line 20001", "not a number"]);
}

#[test]
fn wide_parquet_in_row_groups_with_and_without_dictionaries() {
    let rows = rows();
    let columns: [ArrayRef; 6] = [
        Arc::new(StringArray::from_iter(rows.iter().map(|row| row.user.clone()))),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.service))),
        Arc::new(Int64Array::from_iter(rows.iter().map(|row| row.time))),
        Arc::new(Float64Array::from_iter(rows.iter().map(|row| row.value))),
        Arc::new(BooleanArray::from_iter(rows.iter().map(|row| row.success))),
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.network))),
    ];
    let counter: ArrayRef = Arc::new(Int64Array::from_iter_values(0..ROWS as i64));
    let unused = (0..21).map(|number| (format!("note{number}"), counter.clone()));
    let batch =
        RecordBatch::try_from_iter(unused.chain(HEADER.map(String::from).into_iter().zip(columns))).unwrap();
    for (has_dictionary, dictionary_bytes) in [(true, 1 << 20), (true, 100), (false, 0)] {
        let properties = WriterProperties::builder()
            .set_max_row_group_row_count(Some(2500))
            .set_dictionary_enabled(has_dictionary)
            .set_dictionary_page_size_limit(dictionary_bytes);
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties.build())).unwrap();
        writer.write(&batch).unwrap();
        assert_same_as_records(writer.into_inner().unwrap());
    }
}
