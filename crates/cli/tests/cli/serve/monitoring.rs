//! Metrics, logs, and measurements from Prometheus.

use std::io::{BufRead, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use qoscast::Moment;
use serde_json::{Value, json};

use super::counting::fitted_fleet;
use super::{Server, fleet};
use crate::loopback;
use crate::support::{Scratch, repository};

fn scraped(server: &Server) -> String {
    server.get("/metrics").as_str().unwrap().into()
}

fn value_of(metrics: &str, series: &str) -> f64 {
    let line = metrics.lines().find_map(|line| line.strip_prefix(&format!("qoscast_{series} ")));
    line.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().unwrap()
}

#[test]
fn metrics_have_first_choices_incidents_and_accuracy_and_suit_the_alert_rules() {
    let scratch = fitted_fleet();
    let server = Server::start(&scratch, "");
    let mut quiet = fleet::rounds(20..24);
    quiet["users"] = json!({"a\"b\\c": {"region": "eu"}});
    server.ok("/v1/measurements", &quiet);
    server.settled();
    let metrics = scraped(&server);
    assert!((20.0..22.0).contains(&value_of(&metrics, r#"first_choice{user="u1",service="s1"}"#)));
    assert!(metrics.contains(r#"first_choice{user="a\"b\\c","#), "{metrics}");
    assert!((0.01..0.06).contains(&value_of(&metrics, "recent_error_ratio")), "{metrics}");
    assert!((0.6..0.98).contains(&value_of(&metrics, "recent_coverage_ratio")), "{metrics}");
    assert_eq!(value_of(&metrics, r#"incidents{kind="worse"}"#), 0.0);

    server.ok("/v1/measurements", &fleet::with(fleet::rounds(24..28), "s1", fleet::slow));
    server.settled();
    let (metrics, incident) = (scraped(&server), r#"{scope="service",user="",service="s1",kind="worse"}"#);
    assert!((7.5..8.5).contains(&value_of(&metrics, &format!("incident_factor{incident}"))));
    assert!(
        (4.0..=fleet::USERS as f64).contains(&value_of(&metrics, &format!("incident_witnesses{incident}")))
    );
    assert!(
        metrics.contains(r#"{user="u1",service="s2"}"#) && !metrics.contains(r#"{user="u1",service="s1"}"#)
    );

    let rules = std::fs::read_to_string(repository().join("deploy/alerts.yml")).unwrap();
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("qoscast_")) {
        assert!(metrics.lines().any(|line| line.split([' ', '{']).next() == Some(name)), "{name}");
    }
}

#[test]
#[ignore = "needs Prometheus"]
fn promtool_passes_the_alert_rules_and_reads_the_metrics() {
    for arguments in [["check", "rules", "alerts.yml"], ["test", "rules", "alerts_test.yml"]] {
        let done = Command::new("promtool")
            .args(arguments)
            .current_dir(repository().join("deploy"))
            .output()
            .unwrap();
        assert!(done.status.success(), "{done:?}");
    }
    let scratch = Scratch::new();
    let server = Server::unattended(&scratch, "");
    server.ok("/v1/measurements", &fleet::rounds(0..1));
    server.settled();
    let mut command = Command::new("promtool");
    let mut reader =
        command.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    reader.stdin.take().unwrap().write_all(scraped(&server).as_bytes()).unwrap();
    // It lints by the older text format, in which OpenMetrics' names of counters are faults; that is code 3.
    let done = reader.wait_with_output().unwrap();
    let remarks = String::from_utf8_lossy(&done.stderr);
    assert!(remarks.lines().all(|line| line.starts_with("qoscast_refits")), "{remarks}");
}

#[test]
fn the_log_may_be_json_and_have_each_request() {
    let scratch = Scratch::new();
    let mut command = scratch.command("serve --store s --listen 0 --log-level debug");
    let mut server = Server::unready(command.env("QOSCAST_LOG_FORMAT", "json"));
    let mut next = |start: &str| loop {
        let mut line = String::new();
        server.log.read_line(&mut line).unwrap();
        let entry: Value = serde_json::from_str(&line).unwrap();
        assert!(entry["timestamp"].is_string() && entry["level"].is_string(), "{entry}");
        if entry["message"].as_str().unwrap().starts_with(start) {
            return entry;
        }
    };
    let listening = next("listening on");
    let url = listening["message"].as_str().unwrap().rsplit(' ').next().unwrap();
    server.client.agent.get(format!("{url}/healthz")).call().unwrap();
    let entry = next("answered");
    assert_eq!(json!([entry["method"], entry["route"], entry["status"]]), json!(["GET", "/healthz", 200]));
}

#[test]
fn the_server_follows_prometheus_through_an_outage_and_counts_each_sample_once() {
    let (scrapes, first) = (Arc::new(AtomicI64::new(3)), Moment::now().at / 1000 - 30);
    let taken = scrapes.clone();
    let prometheus = loopback::serve(move |request| {
        let (count, is_outcome) = (taken.load(Ordering::Relaxed), request.contains("probe_success"));
        let series = [("near", "0.02", "1"), ("far", "0.2", "1"), ("dead", "0.001", "0")].map(
            |(target, seconds, success)| {
                let (name, value) =
                    if is_outcome { ("probe_success", success) } else { ("probe_duration_seconds", seconds) };
                let values = Vec::from_iter((0..count).map(|scrape| json!([first + scrape, value])));
                json!({"metric": {"__name__": name, "probe": "fra", "instance": target}, "values": values})
            },
        );
        let answer = json!({"status": "success", "data": {"resultType": "matrix", "result": series}});
        if count == 0 { (500, Vec::new()) } else { (200, answer.to_string().into()) }
    });
    let scratch = Scratch::new();
    let options = format!("--prometheus http://{prometheus} --user-column probe --every 1s");
    let mut server = Server::unattended(&scratch, &options);
    let model = server.once(|model| model["measurements"] == 9);
    assert_eq!([&model["unit"], &model["better"]], ["s", "lower"]);
    scrapes.store(0, Ordering::Relaxed);
    server.await_line("nothing was taken from Prometheus");
    scrapes.store(6, Ordering::Relaxed);
    server.once(|model| model["measurements"] == 18);
    assert_eq!(server.ranking("fra"), ["near", "far", "dead"]);
    drop(server);

    scrapes.store(7, Ordering::Relaxed);
    let model = Server::unattended(&scratch, &options).once(|model| model["measurements"] != 18);
    assert_eq!(model["measurements"], 21);
    scratch.fails("serve --store s --listen 0 --prometheus localhost:9090", 2, &[]);
    scratch.fails("serve --store s --listen 0 --query up", 2, &[]);
}
