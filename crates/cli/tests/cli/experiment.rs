use std::collections::BTreeMap;
use std::io::Read;
use std::time::SystemTime;

use serde_json::Value;

use crate::support::Scratch;

const SUITE: &str = r#"
title = "A <b>small</b> suite"
densities = [0.3, 0.6]
rounds = 3
models = ["imean", { model = "umean", label = "=mean_of <i>users</i> & 100%" }]

[source.probes]
files = "probes.csv"
"#;

fn scratch() -> Scratch {
    let scratch = Scratch::new();
    scratch.ok("simulate --users 20 --services 30 --rows 500 -o probes.csv");
    scratch.write("suite.toml", SUITE);
    scratch
}

fn records(scratch: &Scratch, folder: &str) -> BTreeMap<String, (Value, SystemTime)> {
    let files = scratch.path(folder).join("runs").read_dir().unwrap().map(Result::unwrap);
    let record = |file: std::fs::DirEntry| {
        let record = serde_json::from_slice(&std::fs::read(file.path()).unwrap()).unwrap();
        (file.file_name().into_string().unwrap(), (record, file.metadata().unwrap().modified().unwrap()))
    };
    files.map(record).collect()
}

/// The mean MAE of a model at a density, from tables.csv.
fn mae(scratch: &Scratch, model: &str, density: &str) -> f64 {
    let start = format!("Comparison,probes,{model},measured,mae,,0,{density},");
    let table = scratch.read("out/tables.csv");
    let rest = table.lines().find_map(|line| line.strip_prefix(&start)).unwrap_or_else(|| panic!("{table}"));
    rest.split(',').next().unwrap().parse().unwrap()
}

#[test]
fn a_suite_gives_the_figures_of_evaluate_at_any_thread_count() {
    let scratch = scratch();
    scratch.ok("experiment suite.toml -o out --seed 4 --threads 3");
    scratch.ok("experiment suite.toml -o alone --seed 4 --threads 1");
    assert_eq!(scratch.read("out/tables.csv"), scratch.read("alone/tables.csv"));
    let same = scratch
        .json("evaluate probes.csv --model imean --density 0.6 --density-of observed --rounds 3 --seed 4");
    assert!((mae(&scratch, "imean", "0.6") / same[0]["mae"].as_f64().unwrap() - 1.0).abs() < 1e-6);
}

#[test]
fn an_interrupted_suite_makes_only_the_runs_that_are_missing() {
    let scratch = scratch();
    let tables = scratch.ok("experiment suite.toml -o out --threads 1");
    let before = records(&scratch, "out");
    let names: Vec<&String> = before.keys().collect();
    assert_eq!(names.len(), 12);
    std::fs::remove_file(scratch.path("out/runs").join(names[0])).unwrap();
    scratch.write(&format!("out/runs/{}", names[1]), "{\"job\":");
    assert_eq!(scratch.ok("experiment suite.toml -o out --list").lines().count(), 2);
    assert_eq!(scratch.ok("experiment suite.toml -o out --threads 1"), tables);
    let after = records(&scratch, "out");
    assert!(after.len() == 12 && names[2..].iter().all(|&name| after[name] == before[name]));

    scratch.ok("simulate --users 20 --services 30 --rows 500 --seed 9 -o probes.csv --force");
    assert_eq!(scratch.ok("experiment suite.toml -o out --list").lines().count(), 12);
}

#[test]
fn failed_runs_are_reported_and_the_rest_finish() {
    let scratch = scratch();
    scratch.write("suite.toml", SUITE.replace("[0.3, 0.6]", "[0.95, 0.6]\nprotocol = \"ldif\""));
    scratch.fails("experiment suite.toml -o out", 1, &["6 of 12 runs failed"]);
    assert!(mae(&scratch, "imean", "0.6") > 0.0);
    assert!(scratch.read("out/report.html").contains("a density of 0.95"));
}

#[test]
fn the_report_is_whole_and_keeps_labels_as_text() {
    let scratch = scratch();
    scratch.ok("experiment suite.toml -o out");
    let page = scratch.read("out/report.html");
    let fingerprint = records(&scratch, "out").pop_first().unwrap().1.0["job"]["setup"]["fingerprint"].take();
    assert_eq!(page.matches("<svg").count(), 3);
    assert!(page.contains(fingerprint.as_str().unwrap()) && page.contains("seeds 0 to 2"));
    assert!(["<i>", "<b>small", "<script", "<link", "src="].iter().all(|text| !page.contains(text)));
    assert!(scratch.read("out/tables.md").contains(r"=mean\_of \<i\>users\</i\> \& 100%"));
    assert!(scratch.read("out/tables.tex").contains(r"=mean\_of $<$i$>$users$<$/i$>$ \& 100\%"));
    assert!(scratch.read("out/tables.csv").contains(",'=mean_of"));
}

fn rows(path: &std::path::Path) -> Vec<Vec<String>> {
    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap()).read_to_string(&mut text).unwrap();
    text.lines().skip(1).map(|line| line.split(',').map(Into::into).collect()).collect()
}

#[test]
fn an_outside_model_is_scored_on_the_exported_splits() {
    let scratch = scratch();
    let folders = scratch.ok("experiment suite.toml -o out --export-splits");
    assert_eq!(folders.lines().count(), 6);
    for folder in folders.lines() {
        let [train, test] =
            ["train", "test"].map(|part| rows(&scratch.path(&format!("{folder}/{part}.csv.gz"))));
        let mean = |wanted: &dyn Fn(&[String]) -> bool| {
            let values: Vec<f64> =
                train.iter().filter(|row| wanted(row)).map(|row| row[2].parse().unwrap()).collect();
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let lines = test.iter().rev().map(|pair| {
            assert_eq!(pair.len(), 2, "test rows have no values");
            let value = mean(&|row| row[1] == pair[1]).or(mean(&|row| row[0] == pair[0])).unwrap();
            format!("{},{},{value}\n", pair[0], pair[1])
        });
        scratch.write(
            &format!("{folder}/mine.csv"),
            "user,service,prediction\n".to_owned() + &lines.collect::<String>(),
        );
    }
    scratch.ok("experiment suite.toml -o out --outside mine");
    assert!((mae(&scratch, "mine", "0.6") / mae(&scratch, "imean", "0.6") - 1.0).abs() < 0.05);

    let first = format!("{}/mine.csv", folders.lines().next().unwrap());
    scratch.write(&first, scratch.read(&first).trim_end().rsplit_once('\n').unwrap().0);
    let finished = scratch.run("experiment suite.toml -o out --outside mine");
    assert!(
        finished.code == 1 && finished.stderr.contains("has no prediction for user"),
        "{}",
        finished.stderr
    );
}

#[test]
fn a_protocol_by_slice_can_fit_each_slice_apart() {
    let scratch = Scratch::new();
    let suite = r#"protocol = { by_slice = true, rounds = 1 }
        models = ["imean", { model = "imean", label = "apart", each_slice = true }]
        source.probes.simulate = { users = 10, services = 10, rows = 400, slices = 4, repeats = 4 }"#;
    scratch.write("suite.toml", suite);
    assert!(scratch.ok("experiment suite.toml -o out").contains("probes (simulated)"));
    let figures: Vec<Value> =
        records(&scratch, "out").into_values().map(|(mut record, _)| record["figures"].take()).collect();
    assert!(figures[0]["train"] == figures[1]["train"] && figures[0]["test"] == figures[1]["test"]);
    assert_ne!(figures[0]["mae"], figures[1]["mae"]);
}

#[test]
fn a_wrong_suite_is_refused_with_the_cause() {
    let scratch = scratch();
    for (from, to, code, words) in [
        ("rounds = 3", "rounds = ", 2, &["suite.toml, line 4"][..]),
        ("rounds", "ronuds", 2, &["ronuds", "rounds"]),
        ("0.3", "30", 2, &["between 0 and 1"]),
        ("\"imean\"", "\"imaen\"", 2, &["imaen", "imean"]),
        ("\"imean\"", "\"imean\", \"imean\"", 2, &["two models"]),
        ("\"imean\"", "{ model = \"imean\", set = { k = 1 } }", 2, &["no settings"]),
        ("rounds = 3", "protocol = \"x\"", 2, &["not a protocol", "benchmark"]),
        ("rounds = 3", "noise = \"edges\"", 2, &["levels"]),
        ("rounds = 3", "data = \"x\"", 2, &["no data \"x\"", "probes"]),
        ("files", "value_colum = \"x\"\nfiles", 2, &["value_colum"]),
        ("probes.csv", "gone.csv", 1, &["gone.csv", "--data"]),
    ] {
        scratch.write("suite.toml", SUITE.replace(from, to));
        scratch.fails("experiment suite.toml -o out", code, words);
    }
    scratch.fails("experiment nothing -o out", 2, &["qosmgaa"]);
    scratch.write("suite.toml", format!("\u{feff}{}", SUITE.replace('\n', "\r\n")));
    scratch.ok("experiment suite.toml -o out --list");
    scratch.fails("experiment suite.toml -o out --reduced", 2, &["no reduced form"]);
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn published_figures_appear_only_under_their_own_protocol() {
    let scratch = Scratch::with_real_data();
    let suite = r#"data = "wsdream1-rt"
        densities = 0.05
        rounds = 1
        models = "imean"
        published = true
        study = [
            { name = "same", protocol = "benchmark" },
            { name = "other", protocol = { density_of = "all" } },
            { name = "cut", protocol = "benchmark", cut = { services = 500 } },
        ]"#;
    scratch.write("suite.toml", suite);
    scratch.ok("experiment suite.toml -o out --data data");
    let table = scratch.read("out/tables.csv");
    assert!(table.lines().filter(|line| line.contains("published")).all(|line| line.starts_with("same,")));
    assert!(table.contains("same,wsdream1-rt,imean,published,mae,,0,0.05,0.702,"));
    let ours =
        table.lines().find_map(|line| line.strip_prefix("same,wsdream1-rt,imean,measured,mae,,0,0.05,"));
    assert!((ours.unwrap()[..5].parse::<f64>().unwrap() / 0.702 - 1.0).abs() < 0.03, "{table}");
}
