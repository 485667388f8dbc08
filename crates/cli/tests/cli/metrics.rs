//! Several metrics in one model, on simulated data.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::Scratch;

const FIT: &str = "--value-column rtt_ms,mbps --preset fast";

/// The nearest service has the least throughput, which is measured in every other slice.
fn network() -> Scratch {
    let mut text = "user,service,slice,rtt_ms,mbps\n".to_owned();
    for (slice, user) in (0..12).flat_map(|slice| (0..3).map(move |user| (slice, user))) {
        for (service, rtt, mbps) in [("near", 10, 20), ("wide", 40, 900), ("far", 200, 500)] {
            let mbps = if slice % 2 == 0 { (mbps + user).to_string() } else { String::new() };
            text += &format!("u{user},{service},{slice},{},{mbps}\n", rtt + user);
        }
    }
    let scratch = Scratch::new();
    scratch.write("probes.csv", text);
    scratch.write("pairs.csv", "user,service\nu0,wide\n");
    scratch.ok(&format!("fit probes.csv {FIT} -o model.qos"));
    scratch
}

fn counts(scratch: &Scratch, model: &str) -> Value {
    let metrics = scratch.json(&format!("inspect {model}"))["metrics"].clone();
    metrics.as_array().unwrap().iter().map(|metric| json!([metric["name"], metric["measurements"]])).collect()
}

#[test]
fn each_question_is_about_one_metric() {
    let scratch = network();
    let predicted = |option: &str| -> f32 {
        let answer = scratch.ok(&format!("predict model.qos pairs.csv {option}"));
        answer.lines().nth(1).unwrap().split(',').nth(2).unwrap().parse().unwrap()
    };
    assert!((predicted("") - 40.0).abs() < 2.0 && (predicted("--metric mbps") - 900.0).abs() < 20.0);
    scratch.fails("predict model.qos pairs.csv --metric hops", 2, &["hops", "rtt_ms, mbps"]);
    let plan = scratch.ok("plan model.qos --budget 9 --recent 0 --metric mbps");
    let wide = plan.lines().find(|line| line.contains(",wide,")).unwrap();
    assert!(
        wide.split(',').any(|cell| cell.parse().is_ok_and(|mbps: f32| (mbps - 900.0).abs() < 20.0)),
        "{plan}"
    );
    scratch.fails(
        &format!("fit probes.csv {FIT} --model pmf -o other.qos"),
        1,
        &["pmf", "one metric at a time"],
    );

    let mut piped = scratch.command(&format!("fit - {FIT} -o piped.qos"));
    assert!(piped.stdin(File::open(scratch.path("probes.csv")).unwrap()).output().unwrap().status.success());
    assert_eq!(
        std::fs::read(scratch.path("piped.qos")).unwrap(),
        std::fs::read(scratch.path("model.qos")).unwrap()
    );
}

#[test]
fn decisions_go_by_every_slo() {
    let scratch = network();
    let first = |options: &str| scratch.json(&format!("recommend model.qos --user u0 {options}"))[0].clone();
    assert_eq!([&first("--slo 100")["service"], &first("--metric mbps")["service"]], ["near", "wide"]);
    let slos = "--slo rtt_ms=0.1s --slo mbps=100";
    let best = first(slos);
    assert!(best["service"] == "wide" && best["score"].as_f64().unwrap() > 0.8, "{best}");
    assert!((best["slos"][1]["prediction"].as_f64().unwrap() - 900.0).abs() < 20.0, "{best}");
    assert!(scratch.ok(&format!("recommend model.qos --all-users {slos} -o -")).contains("mbps_chance"));
    assert_eq!(scratch.json(&format!("place model.qos --count 1 {slos}"))["services"], json!(["wide"]));
    let route: Value =
        serde_json::from_str(&scratch.ok(&format!("route model.qos --user u0 {slos}"))).unwrap();
    assert_eq!(route["services"][0]["service"], "wide");
    scratch.fails("recommend model.qos --user u0 --slo 1 --slo rtt_ms=2", 2, &["rtt_ms", "two SLOs"]);
}

#[test]
fn updates_and_refits_carry_every_metric() {
    let scratch = network();
    scratch.write("mbps.csv", "user,service,slice,mbps\nu0,wide,12,880\nu9,wide,12,870\n");
    scratch.write("hops.csv", "user,service,slice,hops\nu0,wide,12,7\n");
    scratch.ok("update model.qos mbps.csv -o model.qos");
    scratch.fails("update model.qos hops.csv -o model.qos", 1, &["hops.csv", "--value-column"]);
    scratch.ok("update model.qos hops.csv --value-column hops -o model.qos");
    assert_eq!(counts(&scratch, "model.qos"), json!([["rtt_ms", 108], ["mbps", 56], ["hops", 1]]));
    scratch.ok("fit model.qos mbps.csv --preset fast -o again.qos");
    assert_eq!(counts(&scratch, "again.qos"), json!([["rtt_ms", 108], ["mbps", 58], ["hops", 1]]));
    scratch.ok("fit model.qos --value-column mbps --model imean -o one.qos");
    assert_eq!(counts(&scratch, "one.qos"), json!([["mbps", 56]]));
}

#[test]
fn every_metric_is_evaluated_on_the_same_split() {
    let scratch = network();
    for (split, tested) in
        [("--last-slices 2", [18, 9]), ("--replay", [54, 27]), ("--test probes.csv", [108, 54])]
    {
        let results = scratch.json(&format!("evaluate probes.csv {FIT} {split}"));
        let own = results.as_array().unwrap().iter().filter(|one| one["model"] == "variational");
        let own: Value =
            own.map(|one| json!([one["metric"], one["test"], one["nmae"].as_f64().unwrap() < 0.1])).collect();
        assert_eq!(own, json!([["rtt_ms", tested[0], true], ["mbps", tested[1], true]]), "{split}");
    }
}
