//! Saved answers of Prometheus's query API.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn series(name: &str, target: &str, values: &[&str]) -> Value {
    let values: Vec<Value> =
        values.iter().zip(0..).map(|(value, step)| json!([1_706_709_900 + 15 * step, value])).collect();
    json!({"metric": {"__name__": name, "instance": target, "job": "edge", "probe": "paris"}, "values": values})
}

fn labelled(mut series: Value, label: &str, value: &str) -> Value {
    series["metric"][label] = value.into();
    series
}

fn unnamed(mut series: Value) -> Value {
    series["metric"].as_object_mut().unwrap().remove("__name__");
    series
}

fn answer(series: &[Value]) -> String {
    json!({"status": "success", "data": {"resultType": "matrix", "result": series}}).to_string()
}

const TIMELESS: &str = r#""time_column": "none""#;

fn timeless(field: &str, value: &str) -> String {
    format!(r#""{field}": "{value}", {TIMELESS}"#)
}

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
    assert_refused(answer(&durations), "", &["no probe_success", "saved answer"]);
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

proptest! {
    /// The last target is always dead, so nothing in its own series shows the scrape interval.
    #[test]
    fn a_range_query_gives_each_scrape_once(steps in 1..6usize, fates in prop::collection::vec(any::<bool>(), 0..30)) {
        let fates = [&[true; 3][..], &fates].concat();
        let stepped = |name, target, text: &dyn Fn(usize) -> String| {
            let texts: Vec<String> = (0..fates.len() * steps).map(|step| text(step / steps)).collect();
            series(name, target, &Vec::from_iter(texts.iter().map(String::as_str)))
        };
        let rtt = |scrape: usize| if fates[scrape] { format!("0.0213{scrape:02}7") } else { "0".into() };
        let text = answer(&[
            stepped("probe_rtt_seconds", "a", &rtt),
            stepped("probe_success", "a", &|scrape| u8::from(fates[scrape]).to_string()),
            stepped("probe_rtt_seconds", "dead", &|_| "0".into()),
            stepped("probe_success", "dead", &|_| "0".into()),
        ]);
        let (report, failed) = (read(text, "").1, fates.iter().filter(|succeeded| !**succeeded).count());
        prop_assert_eq!((report.measurements as usize, report.failed as usize), (2 * fates.len(), failed + fates.len()));
    }
}

#[test]
fn round_values_are_thinned_only_where_they_all_repeat_alike() {
    let scrapes = ["11", "12", "12", "15", "11", "13", "12", "14", "11", "16", "12", "13"];
    for steps in [1, 3] {
        let values: Vec<&str> = scrapes.iter().flat_map(|&value| vec![value; steps]).collect();
        assert_eq!(read(answer(&[series("rtt_ms", "a", &values)]), "").1.measurements, 12, "{steps}");
    }
}

#[test]
fn a_histogram_gives_the_mean_between_scrapes() {
    // Nothing is observed in the second interval, and the process starts again in the third.
    let (sums, counts) = (["50", "51", "51", "0.75"], ["100", "104", "104", "1"]);
    let classic = answer(&[
        series("call_duration_seconds_sum", "a", &sums),
        series("call_duration_seconds_count", "a", &counts),
        labelled(series("call_duration_seconds_bucket", "a", &counts), "le", "+Inf"),
    ]);
    let mut native = series("call_duration_seconds", "a", &[]);
    let point = |step: usize| json!([1_706_709_900 + 15 * step, {"sum": sums[step], "count": counts[step]}]);
    native["histograms"] = (0..4).map(point).collect();
    let rows = "paris a 0.25, paris a 0.75";
    for text in [&classic, &answer(&[native.clone()])] {
        assert_reads(text, TIMELESS, rows);
        for name in ["call_duration_seconds", "call_duration_seconds_sum"] {
            assert_reads(text, &timeless("value_column", name), rows);
        }
        assert_eq!(read(text, "").0.unit.as_deref(), Some("s"));
    }
    assert_refused(answer(&[unnamed(native)]), "", &["histogram_avg(rate("]);
}

#[test]
fn requests_with_an_error_status_do_not_shorten_a_mean() {
    let part = |name, code, values: &[&str]| labelled(series(name, "a", values), "code", code);
    let text = answer(&[
        part("rt_sum", "200", &["0", "8", "8"]),
        part("rt_count", "200", &["0", "2", "2"]),
        part("rt_sum", "503", &["0", "0.1", "0.2"]),
        part("rt_count", "503", &["0", "1", "2"]),
    ]);
    assert_reads(&text, TIMELESS, "paris a 4, paris a inf");
    assert_reads(&text, &timeless("where", "code=200"), "paris a 4");
}

#[test]
fn a_counter_is_refused_with_the_query_that_is_needed() {
    let rising = |name| answer(&[series(name, "a", &["10", "12", "15"])]);
    for part in ["rtt_seconds_sum", "rtt_seconds_count", "rtt_seconds_bucket"] {
        assert_refused(rising(part), "", &["histogram", r#"{__name__=~"rtt_seconds_(sum|count)"}"#]);
    }
    assert_refused(rising("wait_seconds_total"), "", &["counter", "rate("]);
    let totals: Vec<String> = (0..40).map(|total| total.to_string()).collect();
    let summed = unnamed(series("", "a", &Vec::from_iter(totals.iter().map(String::as_str))));
    assert_refused(answer(&[summed]), "", &["counter"]);
    let still = [series("rtt_sum", "a", &["3"]), series("rtt_count", "a", &["2"])];
    assert_refused(answer(&still), "", &["never rises"]);
    let gauge = answer(&[series("curl_time_total", "a", &["3", "1", "2"])]);
    assert_reads(gauge, TIMELESS, "paris a 3, paris a 1, paris a 2");
}

#[test]
fn total_loss_is_a_failure_and_partial_loss_keeps_its_time() {
    for (name, part, all) in [("ping_loss_ratio", "0.2", "1"), ("icmp_percent_packet_loss", "1", "100")] {
        let text = answer(&[
            series("ping_rtt_mean_ms", "a", &["5", "6"]),
            series(name, "a", &["0", part, all, "0", all]),
            series(name, "dead", &[all]),
            series(name, "not selected", &["0", all]),
        ]);
        for option in [timeless("failure_column", name), timeless("value_column", "ping_rtt_mean_ms")] {
            assert_reads(&text, &option, "paris a 5, paris a 6, paris a inf, paris dead inf");
        }
    }
}

#[test]
fn a_loss_counts_only_at_the_times_and_in_the_jobs_of_the_durations() {
    let mut later = series("ping_rtt_mean_ms", "a", &["1", "1", "1", "5"]);
    later["values"].as_array_mut().unwrap().drain(..3);
    let text = answer(&[
        later,
        series("ping_loss_ratio", "a", &["1", "0", "1", "0"]),
        labelled(series("ping_loss_ratio", "dead", &["1"]), "job", "other"),
    ]);
    assert_reads(text, TIMELESS, "paris a inf, paris a 5");
}

#[test]
fn a_series_name_says_from_which_value_a_probe_failed() {
    let durations = || series("rtt", "a", &["5", "6"]);
    for (name, outcomes, rows) in [
        ("lost_pct", ["0", "1"], "paris a 5, paris a 6"),
        ("icmp_loss", ["1", "100"], "paris a 5, paris a inf"),
        ("errors", ["0", "0.5"], "paris a 5, paris a inf"),
    ] {
        let text = answer(&[durations(), series(name, "a", &outcomes)]);
        assert_reads(text, &timeless("failure_column", name), rows);
    }
    let unrelated = answer(&[durations(), series("hops", "a", &["0", "3"])]);
    assert_reads(unrelated, &timeless("value_column", "rtt"), "paris a 5, paris a 6");
    let both = [durations(), series("errors", "a", &["0", "0"]), series("probe_success", "a", &["1", "0"])];
    assert_reads(answer(&both), &timeless("failure_column", "errors"), "paris a 5, paris a inf");
}

#[test]
fn pings_that_were_sent_and_never_observed_are_failures() {
    let text = answer(&[
        series("smokeping_response_duration_seconds_sum", "a", &["0", "2", "2", "2"]),
        series("smokeping_response_duration_seconds_count", "a", &["0", "4", "4", "4"]),
        series("smokeping_requests_total", "a", &["0", "5", "10", "10", "15"]),
    ]);
    assert_reads(text, TIMELESS, "paris a 0.5, paris a inf");
}

#[test]
fn an_outcome_is_joined_or_asked_about() {
    let rtt = series("rtt", "a", &["5", "6"]);
    let text = answer(&[rtt.clone(), series("check_errors", "a", &["0", "3"])]);
    assert_refused(&text, r#""value_column": "rtt""#, &["check_errors", "--failure-column"]);
    assert_reads(&text, &timeless("failure_column", "check_errors"), "paris a 5, paris a inf");
    assert_refused(
        answer(std::slice::from_ref(&rtt)),
        r#""failure_column": "lost""#,
        &["no series \"lost\""],
    );
    let elsewhere = answer(&[rtt.clone(), series("lost", "b", &["0"])]);
    assert_refused(elsewhere, r#""failure_column": "lost""#, &["labels and time"]);
    let counted = answer(&[rtt.clone(), series("errors_total", "a", &["7", "7"])]);
    assert_refused(counted, r#""failure_column": "errors_total""#, &["counter"]);
    let statuses = [labelled(rtt, "status", "ok"), labelled(series("rtt", "a", &["1"]), "status", "timeout")];
    assert_reads(answer(&statuses), TIMELESS, "paris a 5, paris a 6, paris a inf");
    let colours = answer(&statuses)
        .replace("\"status\":\"ok", "\"light\":\"green")
        .replace("\"status\":\"timeout", "\"light\":\"red");
    assert_reads(colours, &timeless("success_column", "light=green"), "paris a 5, paris a 6, paris a inf");
    assert_reads(
        &text,
        &format!(r#""value_column": "rtt", {}"#, timeless("ignore_column", "check_errors")),
        "paris a 5, paris a 6",
    );
}

#[test]
fn different_measures_are_never_pooled() {
    let two = |label, [first, second]: [&str; 2], target| {
        answer(&[
            labelled(series("rtt_ms", "a", &["1"]), label, first),
            labelled(series("rtt_ms", target, &["90"]), label, second),
        ])
    };
    for (label, values, target) in [
        ("module", ["icmp", "http_2xx"], "b"),
        ("module", ["http_2xx", "http_post"], "a"),
        ("quantile", ["0.5", "0.99"], "b"),
        ("job", ["ping", "web"], "a"),
        ("type", ["best", "worst"], "a"),
    ] {
        let text = two(label, values, target);
        assert_refused(&text, "", &[label, values[0], values[1], "--value-column"]);
        assert_reads(&text, &timeless("where", &format!("{label}={}", values[0])), "paris a 1");
        assert_eq!(read(&text, &timeless("ignore_column", label)).1.measurements, 2);
        let (data, _) = read(&text, &timeless("value_column", values[0]));
        assert_eq!((show(&data).as_str(), data.unit.as_deref()), ("paris a 1", Some("ms")));
        let later = ReadOptions { like: Some((&data).into()), ..options(TIMELESS) };
        assert_eq!(show(&try_read(&[text], &later).unwrap().0), "paris a 1");
    }
    assert_reads(two("module", ["http_2xx", "http_post"], "b"), TIMELESS, "paris a 1, paris b 90");
    assert_reads(two("pod", ["one", "two"], "a"), TIMELESS, "paris a 1, paris a 90");
}

#[test]
fn answers_that_lack_or_hide_samples_are_refused() {
    let text = answer(&[series("rtt", "a", &["1"])]);
    assert_refused(text.replacen('{', r#"{"isPartial":true,"#, 1), "", &["partial"]);
    let files = ["0.5", "1"].map(|value| answer(&[unnamed(series("", "a", &[value]))]));
    assert_says(try_read(&files, &options("")), &["same labels and times"]);
}
