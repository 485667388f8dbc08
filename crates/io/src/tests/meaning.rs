//! Missing values, failures, units and times.

use qoscast_core::TimeKind;

use super::*;
use crate::{Conventions, parse_moment, parse_value};

#[test]
fn missing_failed_and_zero_differ() {
    let cells = ["0", "", "NA", "null", "NaN", "-1", "-1.0", "#DIV/0!", "-3", "timeout", "inf", "20", "19"];
    let (data, report) = read(table("rtt", &cells) + ",b,1\na,b", r#""max_value": 20"#);
    assert_eq!(show(&data), "a b 0, a b inf, a b inf, a b inf, a b 19");
    assert_eq!((report.measurements, report.failed, report.timed_out, report.skipped), (5, 2, 1, 10));
    let reasons = [("incomplete row", 1), ("missing id", 1), ("missing value", 7), ("negative value", 1)];
    assert_eq!(report.skipped_by_reason, reasons.into());
    assert!(report.first_skipped["negative value"].ends_with("line 10"));
    assert_eq!((report.min, report.max), (Some(0.0), Some(19.0)));
    assert_eq!(values("throughput", &["inf", "2"], ""), [2.0]);
    assert_refused(table("rtt", &["1e30"]), "", &["line 2", "limit"]);
}

#[test]
fn units_are_converted() {
    assert_eq!(
        values("latency", &["120ms", "0.12 s", "250 µs", "7 ms", "0"], ""),
        [120.0, 120.0, 0.25, 7.0, 0.0]
    );
    assert_eq!(values("Latency (s)", &["120ms", "0.5"], ""), [0.12, 0.5]);
    assert_eq!(values("rate_mbps", &["1 MB/s", "500 kbit/s"], ""), [8.0, 0.5]);
    assert_eq!(values("latency,unit", &["120,ms", "0.2,s"], ""), [120.0, 200.0]);
    assert_refused(table("latency", &["120ms", "0.12"]), "", &["line 3", "latency_ms"]);
    assert_refused(table("latency", &["120ms", "3 Mbps"]), "", &["line 3", "cannot be converted"]);
    for name in ["rtt_min", "bytes_per_second", "latency"] {
        assert_eq!(read(table(name, &["1"]), "").0.unit, None, "{name}");
    }
    let (data, _) = try_read(&[table("rtt_ms", &["120"]), table("rtt_s", &["0.2"])], &options("")).unwrap();
    assert_eq!((show(&data), data.unit), ("a b 120, a b 200".into(), Some("ms".into())));
    assert_says(try_read(&[table("rtt", &["1"]), table("throughput", &["2"])], &options("")), &["same kind"]);
    assert_eq!(parse_value("200ms", Some("s")).unwrap(), 0.2);
    assert_eq!(parse_value("0.2", Some("ms")).unwrap(), 0.2);
    assert_says(parse_value("200ms", None), &["plain number"]);
    assert_says(parse_value("-1", None), &["out of range"]);
}

#[test]
fn every_spelling_of_a_time_is_the_same_instant() {
    for text in [
        "2024-01-31T14:05:00Z",
        "2024-01-31 14:05",
        "2024-01-31T19:35:00.000+05:30",
        "2024-01-31 09:05:00 -0500",
        "2024-01-31 14:05:00 +0000 UTC",
        "2024/01/31 14:05:00",
        "2024/01/31T14:05:00Z",
        "31/01/2024 14:05",
        "31.01.24 14:05",
        "1/31/2024 2:05:00 PM",
        "Wed, 31 Jan 2024 14:05:00 GMT",
        "January 31, 2024 2:05 pm",
        "31/Jan/2024:15:05:00 +0100",
        "31.01.2024 14:05:00,000",
        "1706709900",
        "1706709900.0",
        "1706709900000",
        "1706709900000000000",
        "20240131140500",
    ] {
        assert_eq!(parse_moment(text, None).unwrap().to_string(), "2024-01-31T14:05:00Z", "{text}");
    }
    assert_eq!(parse_moment("20240131", None).unwrap().to_string(), "2024-01-31T00:00:00Z");
    assert_eq!(parse_moment("12.0", Some(TimeKind::Slice)).unwrap().at, 12);
    for text in ["45321.5", "2024-02-30", "14:05", "2024-01-31 14:05 CET", "24-01-31"] {
        assert_says(parse_moment(text, None), &[text]);
    }
}

#[test]
fn day_or_month_first_is_settled_by_the_file_or_asked_about() {
    let dates = |cells: &[&str]| table("rtt,date", cells);
    assert_refused(dates(&["1,01/02/2024"]), "", &["line 2", "01/02/2024", "--date-order"]);
    assert_reads(dates(&["1,01/02/2024"]), r#""date_order": "month-first""#, "a b 1 @2024-01-02T00:00:00Z");
    assert_reads(
        dates(&["1,01/02/2024", "2,13/02/2024"]),
        r#""interval": "1d""#,
        "a b 1 @2024-02-01T00:00:00Z, a b 2 @2024-02-13T00:00:00Z",
    );
    assert_refused(dates(&["1,13/02/2024", "2,02/13/2024"]), "", &["line 3"]);
    assert_reads(table("rtt,Date,Time", &["1,2024-01-31,9:05"]), "", "a b 1 @2024-01-31T09:05:00Z");
}

#[test]
fn time_is_cut_into_slices() {
    let every = |seconds: u32, count: u32| {
        let cells: Vec<String> =
            (0..count).map(|round| format!("1,{}", 1_706_659_200 + round * seconds + round % 3)).collect();
        table("rtt,time", &cells.iter().map(String::as_str).collect::<Vec<_>>())
    };
    let cut = |text, fields| {
        let report = read(text, fields).1;
        (report.time_slices, report.time.unwrap().interval.unwrap())
    };
    assert_eq!(cut(every(3600, 20), ""), (20, "1h".into()));
    assert_eq!(cut(every(30, 2880), ""), (96, "15m".into()));
    assert_eq!(cut(every(3600, 20), r#""interval": "2h""#), (10, "2h".into()));
    assert_reads(table("rtt,slice", &["1,7", "2,5", "3,"]), "", "a b 1 @7, a b 2 @5");
    assert_reads(table("rtt,slice", &["1,7"]), r#""time_column": "none""#, "a b 1");
    assert_refused(table("rtt,time", &["1,7", "1,2024-01-31"]), "", &["line 3", "slice numbers"]);
    assert_refused(every(1, 2), r#""interval": "soon""#, &["--interval", "15m"]);
    assert_says(try_read(&[every(1, 2), table("rtt", &["1"])], &options("")), &["only one has times"]);
}

#[test]
fn later_data_lines_up_with_earlier_data() {
    let fields = r#""user_column": "who", "interval": "1h", "max_value": 500"#;
    let (first, _) = read("who,service,rtt_ms,time\na,b,1,2024-01-31T10:20:00Z", fields);
    let like = ReadOptions { like: Some(Conventions::from(&first)), ..options("") };
    let later =
        "who,client,service,rtt_s,time\na,x,b,0.2,2024-01-31T12:59:00Z\na,x,b,0.5,2024-01-31T13:00:00Z";
    let (data, _) = try_read(&[later], &like).unwrap();
    assert_eq!(show(&data), "a b 200 @2024-01-31T12:00:00Z, a b inf @2024-01-31T13:00:00Z");
    assert_eq!(data.names, first.names);
}

#[test]
fn a_pile_up_at_the_maximum_is_pointed_out() {
    let mut cells: Vec<String> = (1..200).map(|step| (400.0 / step as f32).to_string()).collect();
    let report =
        |cells: &[String]| read(table("rtt", &cells.iter().map(String::as_str).collect::<Vec<_>>()), "").1;
    assert!(report(&cells).pile_up.is_none());
    cells.extend(vec!["500".to_owned(); 9]);
    assert!(
        report(&cells)
            .one_line()
            .worded(as_flags)
            .ends_with("9 values pile up at the maximum; if they are time-outs, pass --max-value 500")
    );
}
