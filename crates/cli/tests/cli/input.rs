//! How the commands take their data. The readers' own tests cover the forms of files.

use std::io::Write;
use std::process::Stdio;

use serde_json::json;

use crate::support::Scratch;

const LOG: &str = "Probe log\n\nclient;endpoint;time;latency;status;client_city;hops\n\
                   a;x;01/02/2024 10:00;120,5 ms;200;Oslo;3\n\
                   a;y;01/02/2024 10:20;0,2 s;200;Oslo;4\n\
                   b;x;01/02/2024 10:20;1 ms;503;Lima;5\n\
                   b;y;01/02/2024 10:40;NA;200;Lima;6\n";

#[test]
fn inspect_shows_how_a_file_was_understood() {
    let scratch = Scratch::new();
    scratch.write("log.csv", LOG);
    scratch.fails("inspect log.csv", 1, &["\"latency\", \"hops\"", "--value-column"]);
    scratch.fails("inspect log.csv --value-column latency", 1, &["log.csv, line 4", "--date-order"]);
    let inspect = "inspect log.csv --value-column latency --date-order day-first";
    scratch.fails(&format!("{inspect} --interval 15"), 2, &["--interval", "15m"]);
    let inspect = format!("{inspect} --interval 15m");
    let report = scratch.json(&inspect);
    let counts = ["users", "services", "time_slices", "measurements", "skipped"].map(|key| &report[key]);
    assert_eq!(counts, [2, 2, 2, 3, 1]);
    assert_eq!(report["skipped_by_reason"], json!({"missing value": 1}));
    let text = scratch.ok(&inspect);
    for part in [
        "2 (column client)",
        "2 of 15m, 2024-02-01T10:00:00Z to 2024-02-01T10:15:00Z",
        "120.5 to 200 ms (column latency; lower is better)",
        "1 (column status)",
        "client_city",
        "hops varies within a user and a service",
        "missing value: 1 (first at log.csv, line 7)",
    ] {
        assert!(text.contains(part), "{part} is not in\n{text}");
    }
    let elsewhere = scratch.command(&inspect).env("TZ", "Asia/Kolkata").output().unwrap();
    assert_eq!(String::from_utf8(elsewhere.stdout).unwrap(), text);
}

#[test]
fn standard_input_joins_files_and_predictions_read_back() {
    let scratch = Scratch::new();
    scratch.write("first.jsonl", r#"{"user": "=cmd()", "service": 7, "rtt_ms": 10}"#);
    let mut fit = scratch.command("fit first.jsonl - --model umean -o model.qos");
    let mut fit = fit.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    fit.stdin.take().unwrap().write_all(b"source\ttarget\trtt_s\n007\t7\t0.5\n").unwrap();
    let messages = String::from_utf8(fit.wait_with_output().unwrap().stderr).unwrap();
    assert!(
        messages.starts_with("read 2 measurements of rtt_ms (10 to 500 ms): 2 users x 1 services"),
        "{messages}"
    );
    scratch.write("pairs.csv", "user,service\n=cmd(),7\n 007 ,7\n");
    let predictions = scratch.ok("predict model.qos pairs.csv");
    assert!(predictions.contains("\n'=cmd(),7,10,") && predictions.contains("\n007,7,500,"), "{predictions}");
    for name in ["out.csv", "out.jsonl", "out.parquet"] {
        scratch.ok(&format!("predict model.qos pairs.csv -o {name}"));
        assert_eq!(scratch.ok(&format!("predict model.qos {name}")), predictions, "{name}");
    }
}

#[test]
fn an_update_refuses_another_metric_and_another_unit() {
    let scratch = Scratch::new();
    let log = |column: &str, scale: f64| {
        let rows =
            (0..12).map(|row| format!("u{},s{},{}\n", row / 4, row % 4, f64::from(20 + 5 * row) * scale));
        format!("user,service,{column}\n{}", rows.collect::<String>())
    };
    for (name, column, scale) in [
        ("old", "latency_ms", 1.0),
        ("seconds", "latency", 0.001),
        ("slow", "latency", 30.0),
        ("jitter", "jitter_ms", 1.0),
    ] {
        scratch.write(&format!("{name}.csv"), log(column, scale));
    }
    scratch.ok("fit old.csv --preset fast -o m.qos");
    scratch.fails("update m.qos jitter.csv -o m.qos", 1, &["jitter_ms", "same kind"]);
    scratch.fails(
        "update m.qos old.csv seconds.csv -o m.qos",
        1,
        &["seconds.csv", "times smaller", "--unit s"],
    );
    let said = scratch.run("update m.qos seconds.csv --unit s -o m.qos").stderr;
    assert!(said.contains("(20 to 75 ms)") && said.contains("added 12"), "{said}");
    assert!(scratch.run("update m.qos slow.csv -o m.qos").stderr.contains("added 12"));
}

#[test]
fn ids_that_look_alike_are_kept_apart_with_a_notice() {
    let scratch = Scratch::new();
    scratch.write("log.csv", "user,service,rtt\nParis,x,1\nPARIS,x,2\n");
    let finished = scratch.run("inspect log.csv");
    assert!(finished.stderr.contains("\"Paris\", \"PARIS\" are kept apart"), "{}", finished.stderr);
    assert_eq!(scratch.json("inspect log.csv")["users"], 2);
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn published_files_read_as_they_are() {
    let scratch = Scratch::with_real_data();
    for (layout, columns) in [("", 8), ("_extended", 10)] {
        let finished = scratch.run(&format!(
            "inspect data/wsdream1/rt-5.train.csv.gz --json --users data/wsdream1/userlist{layout}.txt \
             --services data/wsdream1/wslist{layout}.txt"
        ));
        assert!(
            finished.stderr.contains("line 4704: 2 rows from here on repeat an id"),
            "{}",
            finished.stderr
        );
        let report: serde_json::Value = serde_json::from_str(&finished.stdout).unwrap();
        assert_eq!([&report["users"], &report["measurements"], &report["skipped"]], [339, 98_699, 0]);
        assert_eq!(report["service_attributes"].as_array().unwrap().len(), columns);
    }
    let report = scratch.json("inspect data/planetlab/PlanetLabData_1.gz");
    assert_eq!([&report["users"], &report["services"], &report["measurements"]], [490, 490, 490 * 489]);
}

#[test]
fn a_fit_says_which_attributes_in_the_rows_it_cannot_use() {
    let scratch = Scratch::new();
    let rows = "a,x,1,Oslo,59.9\na,y,2,oslo?,59.9\nb,x,3,Lima,(12.0)\nb,y,4,Lima,(12.0)\n";
    scratch.write("log.csv", format!("user,service,rtt,user_city,user_lat\n{rows}"));
    let said = scratch.run("fit log.csv --model umean -o m.qos").stderr;
    assert!(
        said.contains("\"user_city\" is not used") && said.contains("\"(12.0)\" in the column"),
        "{said}"
    );
}
