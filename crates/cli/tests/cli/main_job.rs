//! Fit, predict, recommend and evaluate through the executable.

use std::process::Stdio;

use crate::support::*;

const LISTS: &str = "--users data/wsdream1/userlist.txt --services data/wsdream1/wslist.txt";

fn simulated(options: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.ok(&format!("simulate --users 20 --services 30 --rows 400 -o sim {options}"));
    scratch
}

#[test]
fn recommendations_agree_with_predictions() {
    let scratch = simulated("");
    scratch.ok("fit sim/probes.csv --users sim/users.csv --services sim/services.csv --preset fast -o m");
    let best = scratch.json("recommend m --user u3 --top 4");
    let best = best.as_array().unwrap();
    assert!(best.len() == 4 && best.is_sorted_by_key(|one| one["prediction"].as_f64()));
    scratch.write("pair.csv", format!("user,service\nu3,{}\n", best[0]["service"].as_str().unwrap()));
    let predicted = scratch.ok("predict m pair.csv");
    assert_eq!(
        predicted.lines().nth(1).unwrap().split(',').nth(2).unwrap().parse().ok(),
        best[0]["prediction"].as_f64()
    );

    let at_q90 = scratch.ok(&format!("predict m pair.csv --slo {}ms", best[0]["q0.9"]));
    let (header, row) = at_q90.split_once('\n').unwrap();
    assert_eq!(header, "user,service,prediction,mean,q0.1,q0.9,slo_chance,basis");
    assert!((row.split(',').nth(6).unwrap().parse::<f64>().unwrap() - 0.9).abs() < 0.01, "{row}");
    scratch.fails("predict m pair.csv --slo soon", 2, &["soon"]);

    scratch.write("some.txt", "s1\ns2\n");
    assert_eq!(
        scratch.json("recommend m --all-users --candidates some.txt --slo 0.1s").as_array().unwrap().len(),
        40
    );
    assert!(scratch.ok("recommend m --group-by Region --quantile 0.95 --top 1").contains("us-east"));
    scratch.fails("recommend m --group-by planet", 1, &["planet", "region"]);
    assert_eq!(scratch.json("inspect m")["measurements"], 400);
}

#[test]
fn an_evaluation_has_the_documented_keys_and_a_baseline() {
    let scratch = simulated("");
    let results =
        scratch.json("evaluate sim/probes.csv --preset fast --set steps=50 --density 0.2,0.4 --rounds 2");
    let seen = results
        .as_array()
        .unwrap()
        .iter()
        .map(|one| (one["model"].as_str().unwrap(), one["train"].as_u64().unwrap()));
    assert_eq!(
        Vec::from_iter(seen),
        [("variational", 120), ("imean", 120), ("variational", 240), ("imean", 240)]
    );
    for key in [
        "mae",
        "rmse",
        "nmae",
        "mre",
        "npre",
        "fastest_mre",
        "coverage",
        "ndcg_at_10",
        "regret",
        "fit_seconds",
        "predict_seconds",
    ] {
        assert!(results[0][key].as_f64().unwrap() > 0.0 && results[0]["deviation"][key].is_number(), "{key}");
    }
    assert!(
        scratch
            .ok("evaluate sim/probes.csv --model umean --folds 4")
            .contains("300 training rows, 100 test rows")
    );
}

#[test]
fn data_with_time_is_replayed_or_tested_on_its_last_slices() {
    let scratch = simulated("--slices 20 --repeats 4");
    let results = scratch.json("evaluate sim/probes.csv --preset fast");
    let rows = results.as_array().unwrap().iter();
    let seen =
        Vec::from_iter(rows.map(|one| (one["model"].as_str().unwrap(), one["frozen"].as_bool().unwrap())));
    assert_eq!(seen, [("variational", false), ("imean", true), ("own history", false)]);
    assert_eq!((results[0]["split"].as_str(), results[0]["test"].as_u64()), (Some("replay"), Some(200)));
    assert!(results[0]["horizons"][0]["pinball"].as_f64().unwrap() > 0.0);

    let results = scratch.json("evaluate sim/probes.csv --interval 15m --model imean --last-slices 2");
    assert_eq!(
        (results[0]["split"].as_str(), results[0]["test"].as_u64()),
        (Some("last 2 slices"), Some(40))
    );
}

#[test]
fn ctrl_c_leaves_no_file_behind() {
    let scratch = Scratch::new();
    let mut child = scratch.command("simulate --rows 10000000000 -o big.csv").spawn().unwrap();
    let files = || scratch.path(".").read_dir().unwrap().count();
    while files() == 0 {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    assert_eq!((child.wait().unwrap().code(), files()), (Some(130), 0));
}

#[test]
fn a_closed_pipe_is_not_an_error() {
    let scratch = Scratch::new();
    let mut child = scratch.command("simulate --rows 1000000").stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success());
}

/// Runs the `sh` blocks of a page in an empty folder, and gives what they print.
fn follow(page: &str) -> String {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let script: String =
        text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap()).collect();
    let scratch = Scratch::new();
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_qoscast")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let mut shell = std::process::Command::new("sh");
    let output =
        shell.args(["-ec", &script]).env("PATH", path).current_dir(scratch.path(".")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_demo_ends_with_an_incident_that_is_routed_round() {
    let mut demo = std::process::Command::new(repository().join("scripts/demo"));
    let output = demo.env("QOSCAST_BINARY", env!("CARGO_BIN_EXE_qoscast")).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let (before, after) = printed.split_once("the incident is found").expect(&printed);
    let dead = after.lines().find(|line| line.contains("lasts")).unwrap().split_whitespace().nth(2).unwrap();
    let gets_traffic = |part: &str| {
        part.lines().any(|line| line.contains(&format!("server {dead} ")) && !line.contains("backup"))
    };
    assert!(gets_traffic(before) && !gets_traffic(after) && after.contains("server "), "{printed}");
}

#[test]
fn the_guide_runs_as_written() {
    let printed = follow("docs/guide.md");
    assert!(
        printed.contains("added 200 measurements")
            && printed.contains("meets SLO")
            && printed.contains("failing"),
        "{printed}"
    );
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn the_default_model_on_real_measurements() {
    let scratch = Scratch::with_real_data();
    for (split, options, most) in [
        ("wsdream1/rt-5", LISTS.to_owned(), 0.300),
        ("wsdream1/rt-2.5", LISTS.to_owned(), 0.334),
        ("wsdream1/tp-2.5", LISTS.to_owned(), 12.1),
        ("wsdream1/rt-5", format!("{LISTS} --preset fast"), 0.320),
        ("planetlab/rtt-5", String::new(), 12.0),
    ] {
        let result = &scratch
            .json(&format!("evaluate data/{split}.train.csv.gz --test data/{split}.test.csv.gz {options}"))
            [0];
        let (mae, coverage) = (result["mae"].as_f64().unwrap(), result["coverage"].as_f64().unwrap());
        assert!(mae <= most && (0.77..=0.85).contains(&coverage), "{split} {options}: {mae} {coverage}");
    }
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn the_default_model_on_small_real_networks() {
    let scratch = Scratch::with_real_data();
    for (network, column, most, of_fastest) in
        [("skyplane", "rtt_ms", 13.5, 0.22), ("cloudflare-d1", "latency_ms", 13.5, 0.2)]
    {
        let results = scratch.json(&format!(
            "evaluate data/networks/{network}/measurements.csv.gz --value-column {column} --density 0.15 --rounds 3 \
             --users data/networks/{network}/users.csv --services data/networks/{network}/services.csv"
        ));
        let [mae, fastest, coverage, regret] =
            ["mae", "fastest_mre", "coverage", "regret"].map(|key| results[0][key].as_f64().unwrap());
        assert!(mae <= most && fastest <= of_fastest, "{network}: {mae} {fastest}");
        assert!((0.75..=0.86).contains(&coverage), "{network}: {coverage}");
        assert_eq!(results[2]["model"], "distance line");
        assert!(regret < results[2]["regret"].as_f64().unwrap(), "{network}: {regret}");
    }
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn a_throughput_is_not_taken_for_its_reverse() {
    let folder = "data/networks/skyplane";
    let files =
        format!("{folder}/measurements.csv.gz --users {folder}/users.csv --services {folder}/services.csv");
    let results = Scratch::with_real_data()
        .json(&format!("evaluate {files} --value-column throughput_mbps --density 0.05 --rounds 4"));
    assert!(results[0]["mae"].as_f64().unwrap() < 770.0, "{}", results[0]["mae"]);
}
