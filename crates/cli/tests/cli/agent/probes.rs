//! What a probe measures, with no server.

use super::*;
use crate::support::Scratch;

const PROBE: &str = "probe --user fra --targets targets.csv --every 50ms --timeout 30s";

fn rows(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn answers_are_timed_in_milliseconds_errors_fail_and_no_redirect_or_proxy_is_used() {
    let (scratch, elsewhere) = (Scratch::new(), Host::healthy());
    let moved = format!("302 Found\r\nLocation: http://{}/", elsewhere.address);
    let host = Host::start(move |request| match &*request.path {
        "/slow" => reply(200, format!("{:?}", std::thread::sleep(Duration::from_millis(150)))),
        "/moved" => Some((moved.clone(), String::new())),
        "/broken" => reply(503, ""),
        "/missing" => reply(404, ""),
        _ => None,
    });
    let row = |name| format!("{name},http://{}/{name}\n", host.address);
    let http = ["slow", "moved", "broken", "missing", "rude"].map(row).concat();
    let port = host.address.rsplit(':').next().unwrap();
    scratch.write("targets.csv", format!("service,url\n{http}slow,tcp://localhost:{port}\n"));
    let mut command = scratch.command(&format!("{PROBE} --rounds 2 -o out.jsonl"));
    command
        .env("ALL_PROXY", format!("http://{}", elsewhere.address))
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    assert!(command.output().unwrap().status.success());

    let rows = rows(&scratch.read("out.jsonl"));
    let seen = rows
        .iter()
        .map(|row| ["service", "metric", "success"].map(|key| row[key].as_str().unwrap()).join(" "));
    let round = "slow http_ms true,moved http_ms true,broken http_ms false,missing http_ms false,\
                 rude http_ms false,slow tcp_ms true";
    assert_eq!(Vec::from_iter(seen).join(","), [round; 2].join(","));
    assert!((150.0..30_000.0).contains(&rows[0]["value"].as_f64().unwrap()) && rows[2]["value"].is_null());
    assert!(elsewhere.requests("").is_empty());
}

#[test]
fn a_host_that_never_answers_times_out() {
    let (scratch, silent) = (Scratch::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    scratch.write("targets.csv", format!("service,url\na,http://{}\n", silent.local_addr().unwrap()));
    let done =
        scratch.run("probe --user fra --targets targets.csv --every 1s --timeout 200ms --rounds 1 -o -");
    assert!(done.stdout.contains(",fra,a,http_ms,,false") && done.stderr.contains("time"), "{}", done.stderr);
}

#[test]
fn a_ping_is_timed_or_refused_at_the_start_with_the_cure() {
    let scratch = Scratch::new();
    scratch.write("targets.csv", "service,url\na,icmp://127.0.0.1\n");
    let done = scratch.run(&format!("{PROBE} --rounds 1 -o -"));
    match done.code {
        0 => assert!(
            done.stdout.contains(",fra,a,icmp_ms,") && done.stdout.contains(",true,"),
            "{}",
            done.stdout
        ),
        _ => assert!(done.stderr.contains("ping_group_range") && done.stdout.is_empty(), "{}", done.stderr),
    }
}

#[test]
fn the_file_is_fitted_and_ranked_with_no_further_option_and_holds_no_secret() {
    let scratch = Scratch::new();
    let host = Host::start(|request| reply(if request.path.starts_with("/down") { 500 } else { 200 }, ""));
    let at = &host.address;
    scratch.write(
        "targets.csv",
        format!("service,url,zone\ndown,http://{at}/down,a\nup,http://me:secret@{at}/?secret,b\n"),
    );
    scratch.ok(&format!("{PROBE} --attribute region=eu --rounds 4 -o out.csv"));
    assert!(
        !scratch.read("out.csv").contains("secret")
            && host.requests("/?")[0].header("authorization").is_some()
    );
    scratch.ok("fit out.csv --preset fast -o model.qos");
    let ranking = scratch.json("recommend model.qos --group-by region");
    assert_eq!([0, 1].map(|rank| ranking[rank]["service"].as_str().unwrap()), ["up", "down"]);
    assert!(scratch.ok("route model.qos --user fra --format nginx").contains(&format!("server {at}")));
}

#[test]
fn files_of_mixed_kinds_give_a_metric_each_and_the_commonest_is_ranked() {
    let (scratch, host) = (Scratch::new(), Host::healthy());
    scratch
        .write("targets.csv", host.targets(2).replacen('\n', &format!("\ndb,tcp://{}\n", host.address), 1));
    scratch.ok(&format!("{PROBE} --rounds 3 -o fra.csv"));
    scratch.ok(&format!("{} --rounds 3 -o ams.parquet", PROBE.replace("fra", "ams")));
    scratch.ok("fit fra.csv ams.parquet --preset fast -o model.qos");
    let ranked = |options: &str| {
        let ranking = scratch.json(&format!("recommend model.qos --user ams {options}"));
        let mut services =
            Vec::from_iter(ranking.as_array().unwrap().iter().map(|one| one["service"].to_string()));
        services.sort();
        services.concat().replace('"', "")
    };
    assert_eq!(["", "--metric tcp_ms"].map(ranked), ["s0s1", "db"]);
    assert!(!scratch.ok("route model.qos --user ams").contains("\"db\""));
}

#[test]
fn a_stopped_agent_keeps_what_it_has_measured() {
    let (scratch, host) = (Scratch::new(), Host::healthy());
    scratch.write("targets.csv", host.targets(2));
    let agent = Running::start(&mut scratch.command(&format!("{PROBE} --rounds 100000 -o out.jsonl")));
    eventually(|| host.requests("/").len() >= 4);
    assert_eq!(agent.terminate(), Some(0));
    assert_eq!(rows(&scratch.read("out.jsonl")).len(), host.requests("/").len());
}

#[test]
fn options_come_from_the_environment_and_the_command_line_wins() {
    let (scratch, host) = (Scratch::new(), Host::healthy());
    scratch.write("t.csv", host.targets(3));
    let server = format!("http://{}", host.address);
    let options =
        [("USER", "ams"), ("TARGETS", "t.csv"), ("EVERY", "10ms"), ("BUDGET", "1"), ("SERVER", &server)];
    let mut command = scratch.command("probe --user fra --rounds 3 -o out.jsonl");
    assert!(
        command
            .envs(options.map(|(name, value)| (format!("QOSCAST_{name}"), value)))
            .output()
            .unwrap()
            .status
            .success()
    );
    let mut seen = Vec::from_iter(
        rows(&scratch.read("out.jsonl")).iter().map(|row| format!("{}{}", row["user"], row["service"])),
    );
    seen.sort();
    assert_eq!(seen, [0, 1, 2].map(|i| format!(r#""fra""s{i}""#)));
    assert!(host.requests("/v1").is_empty());
}

#[test]
fn bad_input_is_refused_before_any_probe() {
    let (scratch, host) = (Scratch::new(), Host::healthy());
    scratch.write("targets.csv", host.targets(1));
    scratch.write("old.csv", "user,service,rtt\n");
    scratch.fails(&format!("{PROBE} --rounds 1 -o targets.csv --force"), 2, &["also an input"]);
    scratch.fails(&format!("{PROBE} --rounds 1 -o old.csv"), 2, &["exists already", "--force"]);
    scratch.fails(&format!("{PROBE} --server {}", host.address), 2, &["http://"]);
    scratch.fails(
        &format!("{PROBE} --rounds 1 -o new.csv --server http://{}", host.address),
        2,
        &["not both"],
    );
    for options in ["", "-o new.csv", "-o new.csv --rounds 0", "-o new.csv --rounds 1 --budget 0"] {
        assert_eq!(scratch.run(&format!("{PROBE} {options}")).code, 2, "{options}");
    }
    scratch.write("targets.csv", host.targets(1) + "b,tcp://localhost\n");
    scratch.fails(&format!("{PROBE} --rounds 1 -o new.csv"), 1, &["targets.csv", "3", "needs a port"]);
    assert!(host.requests("").is_empty() && !scratch.path("new.csv").exists());
}

#[test]
fn bash_completes_an_option() {
    let script = Scratch::new().ok("completions bash")
        + "COMP_WORDS=(qoscast probe --targ); COMP_CWORD=2; _qoscast qoscast --targ probe; echo $COMPREPLY";
    let scratch = Scratch::new();
    scratch.write("complete.sh", script);
    assert_eq!(
        Command::new("bash").arg(scratch.path("complete.sh")).output().unwrap().stdout,
        b"--targets\n"
    );
}
