//! Saved answers of Prometheus's query API.

use serde_json::{Value, json};

use super::*;

fn series(name: &str, target: &str, values: &[&str]) -> Value {
    let values: Vec<Value> =
        values.iter().zip(0..).map(|(value, step)| json!([1_706_709_900 + 15 * step, value])).collect();
    json!({"metric": {"__name__": name, "instance": target, "job": "edge", "probe": "paris"}, "values": values})
}

fn answer(series: &[Value]) -> String {
    json!({"status": "success", "data": {"resultType": "matrix", "result": series}}).to_string()
}

const TIMELESS: &str = r#""time_column": "none""#;

#[test]
fn durations_are_joined_to_their_success() {
    let durations = [
        series("probe_duration_seconds", "a", &["0.5", "0.5", "NaN", "0.7"]),
        series("probe_duration_seconds", "b", &["0.001"]),
    ];
    let successes = [series("probe_success", "a", &["1", "1", "1"]), series("probe_success", "b", &["0"])];
    let rows = "paris a 0.5, paris a 0.5, paris b inf";
    assert_reads(answer(&[durations.clone(), successes.clone()].concat()), TIMELESS, rows);
    let files = [answer(&successes), answer(&durations), answer(&durations[1..])];
    let (data, report) = try_read(&files, &options(TIMELESS)).unwrap();
    assert_eq!((show(&data), data.unit.as_deref()), (rows.into(), Some("s")));
    assert_eq!(
        report.skipped_by_reason,
        [("missing value", 1), ("no success sample", 1), ("repeated sample", 1)].into()
    );
    assert_refused(answer(&durations), "", &["probe_success", "--success-column none"]);
    assert_eq!(read(answer(&durations), r#""success_column": "none""#).1.measurements, 4);
    assert_refused(answer(&successes), "", &["no durations"]);
}

#[test]
fn a_sample_that_a_short_step_repeats_counts_once() {
    let text = answer(&[series("rtt_seconds", "a", &["0.123456789", "0.123456789", "0.25"])]);
    assert_reads(text, "", "paris a 0.12345679 @2024-01-31T14:05:00Z, paris a 0.25 @2024-01-31T14:05:00Z");
}

#[test]
fn unclear_answers_are_asked_about() {
    let plain = answer(&[series("rtt", "a", &["1"]), series("rtt", "b", &["2"])]);
    let unclear = plain.replace("\"probe\"", "\"zone\"");
    assert_refused(&unclear, "", &["label", "zone", "--user-column"]);
    assert_reads(&unclear, &format!(r#""user_column": "zone", {TIMELESS}"#), "paris a 1, paris b 2");
    assert_refused(plain.replacen("rtt", "loss", 1), "", &["loss", "rtt", "--value-column"]);
    assert_refused(plain.replace("\"instance\"", "\"phase\""), "", &["mixes", "phase"]);
    assert_refused(
        r#"{"status":"error","errorType":"bad_data","error":"exceeded maximum\nresolution"}"#,
        "",
        &["exceeded maximum resolution"],
    );
    assert_refused(answer(&[]), "", &["no durations"]);
}
