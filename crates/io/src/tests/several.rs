//! Several metrics of the same sources.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::{Conventions, read_metrics};

const BOTH: &str = r#""value_column": "rtt_ms, mbps""#;

fn try_metrics(contents: &[&str], fields: &str, known: &[Conventions]) -> Result<Vec<Dataset>> {
    let folder = Folder::new();
    let files =
        Vec::from_iter((0..).zip(contents).map(|(index, text)| folder.write(&format!("data{index}"), text)));
    let read = read_metrics(&files, &options(fields), known, &Run::default())?;
    Ok(read.into_iter().map(|(data, _)| data).collect())
}

#[track_caller]
fn shown(contents: &[&str], fields: &str, known: &[Conventions]) -> String {
    let metrics = try_metrics(contents, fields, known).unwrap();
    Vec::from_iter(metrics.iter().map(|data| format!("{}: {}", data.names.value, show(data)))).join("; ")
}

#[test]
fn columns_rows_and_files_give_the_same_metrics() {
    let forms: [&[&str]; 4] = [
        &["user,service,mbps,rtt_ms\na,x,90,1\na,y,,2\nb,y,70,\n"],
        &["user,service,metric,value\na,x,mbps,90\na,x,rtt_ms,1\na,y,rtt_ms,2\nb,y,mbps,70\nb,y,hops,3\n"],
        &["user,service,mbps\na,x,90\nb,y,70\n", "user,service,rtt_ms\na,x,1\na,y,2\n"],
        &[
            r#"[{"user":"a","service":"x","rtt_ms":1,"mbps":90},{"user":"a","service":"y","rtt_ms":2},{"user":"b","service":"y","mbps":70}]"#,
        ],
    ];
    for form in forms {
        assert_eq!(shown(form, BOTH, &[]), "rtt_ms: a x 1, a y 2; mbps: a x 90, b y 70", "{form:?}");
        assert!(
            try_metrics(form, BOTH, &[])
                .unwrap()
                .iter()
                .all(|data| data.users.columns.len() + data.services.columns.len() == 0)
        );
    }
    assert_eq!(
        shown(&[&table("\"Latency, ms\"", &["4"])], r#""value_column": "Latency, ms""#, &[]),
        "Latency, ms: a b 4"
    );
}

#[test]
fn no_metric_and_no_source_is_passed_over() {
    let (rtt, both) = (table("rtt_ms", &["1"]), table("rtt_ms,mbps", &["1,2"]));
    assert_says(try_metrics(&[&rtt], BOTH, &[]), &["data0", "no column or metric \"mbps\""]);
    assert_says(try_metrics(&[&table("rtt_ms,mbps", &["1,"])], BOTH, &[]), &["no usable row", "mbps"]);
    assert_says(try_metrics(&[&both, &table("hops", &["3"])], BOTH, &[]), &["data1", "rtt_ms", "mbps"]);
    assert_says(try_metrics(&[&both, ",x,y\na,1,2\nb,3,4\n"], BOTH, &[]), &["data1"]);
    assert_says(try_metrics(&[&table("rtt_ms,mbps", &["1,fast"])], BOTH, &[]), &["line 2", "fast"]);
}

#[test]
fn later_data_may_have_some_of_the_metrics_or_a_new_one() {
    let first =
        try_metrics(&[&table("rtt_ms,mbps", &["1,2"])], &format!(r#"{BOTH}, "max_value": 50"#), &[]).unwrap();
    let known = Vec::from_iter(first.iter().map(Conventions::from));
    assert_eq!(
        shown(&[&table("mbps,rtt_s", &["80,0.004", ",1"])], "", &known),
        "rtt_ms: a b 4, a b inf; mbps: a b 80"
    );
    assert_eq!(shown(&[&table("rtt_ms,mbps", &[",80"])], "", &known), "mbps: a b 80");
    assert_eq!(shown(&[&table("rtt_ms,hops", &["1,7"])], r#""value_column": "hops""#, &known), "hops: a b 7");
    assert_says(try_metrics(&[&table("value", &["1"])], "", &known), &["rtt_ms", "mbps"]);
    // A lone metric may go by another name.
    assert_eq!(
        shown(&[&table("ping_ms", &["3"])], r#""value_column": "ping_ms""#, &known[..1]),
        "rtt_ms: a b 3"
    );
    assert_eq!(shown(&[&table("mbps", &["80"])], r#""value_column": "mbps""#, &known[..1]), "mbps: a b 80");
    assert_says(try_metrics(&[&table("mbps", &["80"])], "", &known[..1]), &["same kind"]);
}

#[test]
fn a_failure_is_of_its_metric_or_else_of_all() {
    let rows = table("metric,value,success", &["rtt_ms,1,1", "mbps,9,1", "mbps,,0", ",,0"]);
    assert_eq!(shown(&[&rows], BOTH, &[]), "rtt_ms: a b 1, a b inf; mbps: a b 9, a b inf, a b inf");
}

#[test]
fn a_rare_metric_fails_no_more_often_than_the_rows_do() {
    let row = |i: usize| match i % 10 {
        0 => ",,false",
        _ if i % 100 < 10 => "5,80,true",
        _ => "5,,true",
    };
    let rows = table("rtt_ms,mbps,success", &Vec::from_iter((0..1000).map(row))) + "a,dead,,,false\n";
    let counts = |data: &Dataset| (data.successes().count(), data.rows.len() - data.successes().count());
    let metrics = try_metrics(&[&rows], BOTH, &[]).unwrap();
    assert_eq!([counts(&metrics[0]), counts(&metrics[1])], [(900, 101), (90, 11)]);
}

#[test]
fn a_column_that_varies_is_no_attribute_of_a_rare_metric() {
    let rows = "user,service,agent,rtt_ms,mbps\na,x,p,1,9\na,y,q,2,\nb,x,r,3,\nb,y,s,4,8\n";
    let rare = try_metrics(&[rows], BOTH, &[]).unwrap().remove(1);
    assert!(rare.users.columns.is_empty() && rare.services.columns.is_empty());
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn each_metric_is_read_as_it_is_alone(rows in prop::collection::vec((0..4, 0..4, prop::option::of(1..99), prop::option::of(1..99)), 0..30)) {
        let cell = |value: Option<i32>| value.map(|value| value.to_string()).unwrap_or_default();
        let lines = rows.iter().map(|&(user, service, a, b)| format!("u{user},s{service},{},{}\n", cell(a), cell(b)));
        let text = format!("user,service,rtt_ms,mbps\nu0,s0,1,1\n{}", lines.collect::<String>());
        for data in try_metrics(&[&text], BOTH, &[]).unwrap() {
            prop_assert_eq!(show(&data), show(&read(&text, &format!(r#""value_column": "{}""#, data.names.value)).0));
        }
    }
}
