//! Reading from Prometheus, on loopback.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;

use crate::loopback::serve;
use crate::support::Scratch;

/// Few enough that a query for all the samples is refused.
const MOST_SAMPLES: usize = 20;

struct Process(Child);

impl Process {
    fn start(scratch: &Scratch, names: &[&str], arguments: &str) -> Self {
        let start = |name: &&str| {
            let mut command = Command::new(name);
            command.args(arguments.split_whitespace()).current_dir(scratch.path(""));
            command.stderr(Stdio::null()).spawn().ok()
        };
        Self(names.iter().find_map(start).unwrap_or_else(|| panic!("{} is not installed", names[0])))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn get(address: &str, path: &str, query: &[(&str, &str)]) -> Option<String> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let request = agent.get(format!("http://{address}/api/v1/{path}")).query_pairs(query.iter().copied());
    request.call().ok()?.body_mut().read_to_string().ok()
}

/// The number of samples that one target has had up to `time`.
fn samples(address: &str, target: &str, time: &str) -> Option<u64> {
    let query = format!("count_over_time(probe_duration_seconds{{instance=\"{target}\"}}[1h])");
    let answer: Value =
        serde_json::from_str(&get(address, "query", &[("query", &query), ("time", time)])?).ok()?;
    answer["data"]["result"][0]["value"][1].as_str()?.parse().ok()
}

fn now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64()
}

#[test]
#[ignore = "needs Prometheus"]
fn a_real_server_gives_each_probe_once_and_a_dead_target_comes_last() {
    let scratch = Scratch::new();
    let live = serve(|_| (200, Vec::new()));
    // It takes each connection and drops it at once, so its failures are faster than any answer.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dead = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || listener.incoming().for_each(drop));
    let (exporter, server) = (free_address(), free_address());
    scratch.write("blackbox.yml", "modules: {http_2xx: {prober: http, http: {preferred_ip_protocol: ip4}}}");
    scratch.write(
        "prometheus.yml",
        format!(
            "scrape_configs:
              - job_name: edge
                scrape_interval: 1s
                metrics_path: /probe
                static_configs: [{{targets: ['{live}', '{dead}'], labels: {{site: lab}}}}]
                relabel_configs:
                  - {{source_labels: [__address__], target_label: __param_target}}
                  - {{source_labels: [__address__], target_label: instance}}
                  - {{target_label: __address__, replacement: '{exporter}'}}"
        ),
    );
    let listen = |address: &str| format!("--web.listen-address={address}");
    let names = ["prometheus-blackbox-exporter", "blackbox_exporter"];
    let _exporter =
        Process::start(&scratch, &names, &format!("--config.file=blackbox.yml {}", listen(&exporter)));
    let limit = format!("--query.max-samples={MOST_SAMPLES}");
    let arguments =
        format!("--config.file=prometheus.yml --storage.tsdb.path=tsdb {limit} {}", listen(&server));
    let _server = Process::start(&scratch, &["prometheus"], &arguments);

    // Two seconds ago, so that no scrape from before then is still under way.
    let started = Instant::now();
    let (until, counts) = loop {
        let until = format!("{:.0}", now().floor() - 2.0);
        if let [Some(good @ 11..), Some(bad @ 11..)] =
            [&live, &dead].map(|target| samples(&server, target, &until))
        {
            break (until, [good, bad]);
        }
        assert!(started.elapsed() < Duration::from_secs(120), "Prometheus has not scraped enough");
        std::thread::sleep(Duration::from_millis(300));
    };
    assert_eq!(
        get(&server, "query", &[("query", "probe_duration_seconds[1h]")]),
        None,
        "it is past the limit"
    );

    let source = format!("http://{server} --until {until}");
    scratch.fails(&format!("inspect {source}"), 1, &["label", "\"site\"", "--user-column"]);
    let source = format!("{source} --user-column site");
    for query in ["", "--query probe_http_duration_seconds{phase=\"connect\"}"] {
        let report = scratch.json(&format!("inspect {source} {query}"));
        let found = ["users", "services", "measurements", "failed", "skipped"].map(|key| &report[key]);
        assert_eq!(found, [1, 2, counts[0] + counts[1], counts[1], 0], "{query}");
    }
    scratch.ok(&format!("fit {source} --model imean -o model.qos"));
    let ranking = scratch.ok("recommend model.qos --user lab");
    assert!(ranking.find(&live).unwrap() < ranking.find(&dead).unwrap(), "{ranking}");
    scratch.fails(
        &format!("inspect {source} --query rate(probe_success[1m])"),
        1,
        &["parse error", "--query"],
    );
    scratch.fails(&format!("inspect {source} --query no_such_series"), 1, &["no sample", "--since"]);

    let start = (until.parse::<u64>().unwrap() - 3).to_string();
    for name in ["probe_duration_seconds", "probe_success"] {
        let query = [("query", name), ("start", &start), ("end", &until), ("step", "1")];
        scratch.write(name, get(&server, "query_range", &query).unwrap());
    }
    scratch.fails("inspect probe_duration_seconds --user-column site", 1, &["no probe_success"]);
    let report = scratch.json("inspect probe_duration_seconds probe_success --user-column site");
    assert!(
        report["services"] == 2 && report["failed"].as_u64() > Some(0) && report["unit"] == "s",
        "{report}"
    );
}

#[test]
fn credentials_are_sent_and_never_shown() {
    let scratch = Scratch::new();
    let answer = r#"{"status": "success", "data": {"resultType": "matrix", "result": [
        {"metric": {"__name__": "rtt", "source": "a", "instance": "b"}, "values": [[1706709900, "5"]]}]}}"#;
    let address =
        serve(move |head| match head.contains("Basic bWU6c2VjcmV0") || head.contains("Bearer token") {
            true => (200, answer.into()),
            false => (401, b"Unauthorized".to_vec()),
        });
    let inspect = |login: &str| format!("inspect http://{login}{address} --query rtt --until 1706710000");
    let accepted = scratch.ok(&inspect("me:secret@"));
    assert!(accepted.contains("5 to 5") && !accepted.contains("secret"), "{accepted}");
    let refused = scratch.run(&inspect("me:wrong@")).stderr;
    assert!(refused.contains("401") && !refused.contains("wrong"), "{refused}");
    assert!(
        scratch
            .command(&inspect(""))
            .env("QOSCAST_PROMETHEUS_TOKEN", "token")
            .output()
            .unwrap()
            .status
            .success()
    );
}

const RTT: &str = r#"{"status": "success", "data": {"resultType": "matrix", "result": [
    {"metric": {"__name__": "rtt", "source": "a", "instance": "b"}, "values": [[1706709900, "5"]]}]}}"#;
const LAST_HOUR: &str = "--query rtt --since 1h --until 1706710000";

fn error(kind: &str, text: &str) -> Vec<u8> {
    serde_json::json!({"status": "error", "errorType": kind, "error": text}).to_string().into()
}

/// The length in milliseconds of the window that a request asks for.
fn window(head: &str) -> u64 {
    head.split("%5B").nth(1).unwrap().split("ms").next().unwrap().parse().unwrap()
}

#[test]
fn headers_reach_a_server_behind_a_path_prefix_and_no_message() {
    let scratch = Scratch::new();
    let prefix = "/api/v1/namespaces/monitoring/services/prometheus:9090/proxy";
    let address = serve(move |head| match head.to_lowercase() {
        head if !head.starts_with(&format!("get {prefix}/api/v1/query?")) => (404, Vec::new()),
        head if head.contains("x-scope-orgid: team") && head.contains("x-key: open-sesame") => {
            (200, RTT.into())
        }
        _ => (401, error("auth", "the key wrong-sesame is unknown")),
    });
    let inspect =
        format!("inspect http://{address}{prefix}/ {LAST_HOUR} --header X-Scope-OrgID:team --header");
    assert_eq!(scratch.json(&format!("{inspect} X-Key:open-sesame"))["measurements"], 1);
    for header in ["X-Key:wrong-sesame", "wrong-sesame"] {
        let refused = scratch.run(&format!("{inspect} {header}")).stderr;
        assert!(refused.contains("--header") && !refused.contains("sesame"), "{refused}");
    }
    scratch.fails(&format!("inspect http://{address}/api/v1/query"), 2, &["only the server's address"]);
}

#[test]
fn the_window_is_halved_on_each_servers_limit() {
    let scratch = Scratch::new();
    for (status, body) in [
        (422, error("422", &format!("{}: more than -search.maxSamplesPerQuery=9", "long ".repeat(99)))),
        (422, error("execution", "too many chunks (err-mimir-max-chunks-per-query)")),
        (400, error("bad_data", "too long (err-mimir-max-total-query-length)")),
        (200, [RTT.into(), error("422", "more than -search.maxSamplesPerSeries")].concat()),
        (504, b"Gateway Timeout".to_vec()),
    ] {
        let address =
            serve(
                move |head| if window(head) > 1_800_000 { (status, body.clone()) } else { (200, RTT.into()) },
            );
        assert_eq!(
            scratch.json(&format!("inspect http://{address} {LAST_HOUR}"))["measurements"],
            1,
            "{status}"
        );
    }
}

#[test]
fn a_busy_server_is_asked_again_within_a_bound() {
    let scratch = Scratch::new();
    let partial = RTT.replacen('{', r#"{"isPartial": true,"#, 1).replace("\"5\"", "\"9\"");
    let warned = RTT.replacen('{', r#"{"warnings": ["one store is slow"],"#, 1);
    let replies = Mutex::new(vec![(200, warned.into()), (200, partial.into()), (429, Vec::new())]);
    let address = serve(move |_| replies.lock().unwrap().pop().unwrap());
    let finished = scratch.run(&format!("inspect http://{address} {LAST_HOUR}"));
    assert!(
        finished.stdout.contains("5 to 5") && finished.stderr.contains("one store is slow"),
        "{}",
        finished.stderr
    );

    let requests = Arc::new(Mutex::new(0));
    let counter = requests.clone();
    let address = serve(move |_| {
        *counter.lock().unwrap() += 1;
        (429, Vec::new())
    });
    scratch.fails(&format!("inspect http://{address} {LAST_HOUR}"), 1, &["429", "try again later"]);
    assert_eq!(*requests.lock().unwrap(), 6);
}

#[test]
fn a_histograms_parts_and_a_failure_series_are_asked_for() {
    let scratch = Scratch::new();
    let address = serve(|head| {
        let all =
            [("rt_sum", ["1", "7", "7"]), ("rt_count", ["1", "3", "3"]), ("errors_total", ["0", "0", "2"])];
        let asked = all.iter().filter(|(name, _)| head.contains(&format!("query={name}%7Bsource")));
        let result = asked.map(|(name, values)| {
            let values = Vec::from_iter((1_706_709_900..).zip(values));
            serde_json::json!({"metric": {"__name__": name, "source": "a", "instance": "b"}, "values": values})
        });
        let data = serde_json::json!({"resultType": "matrix", "result": Vec::from_iter(result)});
        (200, serde_json::json!({"status": "success", "data": data}).to_string().into())
    });
    for query in [r#"rt{source="a"}"#, r#"rt_bucket{source="a",le="1"}"#, r#"rt_sum{source="a"}"#] {
        let options = format!("--query {query} --failure-column errors_total --until 1706710000");
        let report = scratch.json(&format!("inspect http://{address} {options}"));
        assert_eq!(
            ["measurements", "failed", "max"].map(|key| report[key].as_f64().unwrap()),
            [2.0, 1.0, 3.0]
        );
    }
}
