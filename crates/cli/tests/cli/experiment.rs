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
    let text = scratch.read("probes.csv");
    let (header, rows) = text.split_once('\n').unwrap();
    scratch.write("probes.csv", Vec::from_iter([header].into_iter().chain(rows.lines().rev())).join("\n"));
    scratch.ok("experiment suite.toml -o reversed --seed 4");
    assert_eq!(scratch.read("out/tables.csv"), scratch.read("reversed/tables.csv"));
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
    let page = scratch.read("out/report.html");
    let failures = page.split_once("Failed runs").unwrap().1.split_once("</table>").unwrap().0;
    assert!(["a density of 0.95", "=mean_of", "density_of"].iter().all(|text| failures.contains(text)));
    assert!(!failures.contains("--"), "{failures}");
}

#[test]
fn the_report_is_whole_and_keeps_labels_as_text() {
    let scratch = scratch();
    scratch.ok("experiment suite.toml -o out");
    let page = scratch.read("out/report.html");
    let fingerprint = records(&scratch, "out").pop_first().unwrap().1.0["job"]["setup"]["fingerprint"].take();
    assert_eq!(page.matches("<svg").count(), 5);
    assert_eq!(scratch.path("out/plots").read_dir().unwrap().count(), 5);
    assert!(scratch.read("out/plots/comparison_probes_rmse-density.svg").contains("&lt;i&gt;users"));
    for text in [
        env!("CARGO_PKG_VERSION"),
        "qoscast experiment suite.toml -o out --seed 0",
        "hardware",
        "What to cite",
    ] {
        assert!(
            ["report.html", "tables.md", "tables.tex"]
                .iter()
                .all(|name| scratch.read(&format!("out/{name}")).contains(text)),
            "{text}"
        );
    }
    assert!(page.contains("densities = [0.3, 0.6]"));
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
            format!("{},{},{value},0,{}\n", pair[0], pair[1], 2.0 * value)
        });
        scratch.write(
            &format!("{folder}/mine.csv"),
            "user,service,prediction,q0.1,q0.9\n".to_owned() + &lines.collect::<String>(),
        );
    }
    scratch.ok("experiment suite.toml -o out --outside mine");
    assert!((mae(&scratch, "mine", "0.6") / mae(&scratch, "imean", "0.6") - 1.0).abs() < 0.05);

    let own = records(&scratch, "out").into_values().filter(|(record, _)| record["job"]["model"] == "mine");
    assert_eq!(own.filter(|(record, _)| record["figures"]["coverage"].as_f64().unwrap() > 0.5).count(), 6);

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
fn a_message_about_the_data_names_the_suites_keys() {
    let scratch = scratch();
    scratch.write("probes.csv", "user,service,foo,bar\na,x,1.5,2.5\nb,y,3.5,4.5\n");
    let message = scratch.run("experiment suite.toml -o out").stderr;
    assert!(
        message.contains("source.probes") && message.contains("`value_column`") && !message.contains("--"),
        "{message}"
    );
    scratch.write("probes.csv", "user,service,time,latency\na,x,01/02/2024,1.5\n");
    scratch.fails("experiment suite.toml -o out", 1, &[r#"pass `date_order = "day-first"` or"#]);
}

#[test]
fn a_run_is_made_again_when_a_file_that_it_names_changes() {
    let scratch = scratch();
    scratch.write("suite.toml", "rounds = 1\npreset = 'fast'\nsource.probes.files = 'probes.csv'\nmodels = [{ model = 'ldif', set = { glove = 'words.txt' } }]");
    let remaining = ["east 1 0\n", "east 1 0\n", "east 0 1\n"].map(|words| {
        scratch.write("words.txt", words);
        let remaining = scratch.ok("experiment suite.toml -o out --list").lines().count();
        scratch.ok("experiment suite.toml -o out");
        remaining
    });
    assert_eq!(remaining, [1, 0, 1]);
}

#[test]
fn running_one_model_keeps_the_finished_rows_of_the_others() {
    let scratch = scratch();
    let first = scratch.ok("experiment suite.toml -o out --model imean");
    assert!(
        first.contains("Not run, and left out: =mean") && !scratch.read("out/tables.csv").contains("=mean")
    );
    scratch.ok("experiment suite.toml -o out");
    let whole = scratch.read("out/tables.csv");
    scratch.ok("experiment suite.toml -o out --model umean");
    assert_eq!(scratch.read("out/tables.csv"), whole);
}

#[test]
fn a_study_tests_on_a_file_a_forecast_or_newcomers() {
    let scratch = Scratch::new();
    scratch.ok("simulate --users 20 --services 30 --rows 900 --slices 6 -o probes.csv");
    scratch.ok("simulate --users 25 --services 30 --rows 200 --slices 8 --seed 1 -o later.csv");
    let suite = r#"models = "imean"
        rounds = 1
        source.probes = { files = "probes.csv", test = "later.csv" }
        study = [{ name = "file" }, { name = "forecast", last_slices = 2 }, { name = "cold", cold_users = 0.25 }]"#;
    scratch.write("suite.toml", suite);
    scratch.ok("experiment suite.toml -o out --keep-predictions");
    let records = records(&scratch, "out");
    let run = |key: &str| {
        records.iter().find(|(_, (record, _))| record["job"]["setup"].get(key).is_some()).unwrap()
    };
    for (key, options) in [("test_file", "--test later.csv"), ("last_slices", "--last-slices 2")] {
        let (ours, same) = (
            &run(key).1.0["figures"],
            &scratch.json(&format!("evaluate probes.csv --model imean {options}"))[0],
        );
        assert!(ours["train"] == same["train"] && ours["test"] == same["test"], "{key}");
        assert!((ours["mae"].as_f64().unwrap() / same["mae"].as_f64().unwrap() - 1.0).abs() < 1e-4, "{key}");
    }
    let (name, (record, _)) = run("cold_users");
    let file = name.replace(".json", ".csv.gz");
    assert!(
        scratch
            .read("out/predictions/index.csv")
            .lines()
            .any(|line| line.starts_with("cold,") && line.contains(&file))
    );
    let kept = rows(&scratch.path("out/predictions").join(file));
    assert_eq!(BTreeMap::from_iter(kept.iter().map(|row| (&row[0], ()))).len(), 5);
    assert_eq!(record["figures"]["unseen_test"], kept.len());
    let error = |row: &Vec<String>| (row[3].parse::<f64>().unwrap() - row[4].parse::<f64>().unwrap()).abs();
    let mae = kept.iter().map(error).sum::<f64>() / kept.len() as f64;
    assert!((mae / record["figures"]["mae"].as_f64().unwrap() - 1.0).abs() < 1e-4);
}

#[test]
fn a_model_keeps_its_colour_and_a_sweep_is_plotted_against_its_setting() {
    let scratch = scratch();
    let suite = r#"rounds = 2
        source.probes.files = "probes.csv"
        study = [
            { name = "a", models = ["imean", "umean"], metrics = ["mae", "model_megabytes"] },
            { name = "b", models = ["umean", { model = "upcc", sweep = { neighbours = [17, 3] } }], reference = "umean" },
        ]"#;
    scratch.write("suite.toml", suite);
    assert!(
        scratch.ok("experiment suite.toml -o out").contains("worse than umean, and ‡ one that is better")
    );
    let mark = |study: &str| {
        let svg = scratch.read(&format!("out/plots/{study}_probes_errors.svg"));
        let legend = svg.split_once("\numean\n").unwrap().0;
        legend.lines().nth_back(1).unwrap().split_once('#').unwrap().1[..6].to_owned()
    };
    assert_eq!(mark("a"), mark("b"));
    let sweep = scratch.read("out/plots/b_probes_mae-neighbours.svg");
    assert!(sweep.find("\n3\n").unwrap() < sweep.rfind("\n17\n").unwrap());
    let sizes =
        records(&scratch, "out").into_values().filter(|(record, _)| record["job"]["model"] == "imean");
    let file = {
        scratch.ok("fit probes.csv --model imean -o imean.qos");
        scratch.path("imean.qos").metadata().unwrap().len()
    };
    assert!(
        sizes
            .into_iter()
            .all(|(record, _)| 1e6 * record["figures"]["model_megabytes"].as_f64().unwrap()
                < 0.8 * file as f64)
    );
}

#[test]
#[ignore = "needs pdflatex"]
fn wide_tables_compile_with_pdflatex_and_fit_the_page() {
    let scratch = scratch();
    let suite = r#"densities = [0.2, 0.3, 0.4, 0.5, 0.6, 0.7]
        rounds = 2
        metrics = ["mae", "rmse", "ndcg_at_10"]
        source.probes.files = "probes.csv"
        [[study]]
        models = ["imean", { model = "umean", label = "λ = 0.1, Müller & 网络 with_a_very_long_name_that_has_no_space_in_it_at_all" }]
        [[study]]
        densities = 0.5
        metrics = ["rmse_of_mean", "pair_microseconds", "fit_seconds", "model_megabytes", "coverage", "regret"]
        models = [{ model = "upcc", sweep = { neighbours = [NUMBERS] } }]"#;
    scratch.write(
        "suite.toml",
        suite.replace("NUMBERS", &Vec::from_iter((1..=60).map(|n| n.to_string())).join(",")),
    );
    scratch.ok("experiment suite.toml -o out");
    let tables = scratch.read("out/tables.tex");
    assert!(
        ["Protocol: random", "2 rounds", "sample deviation", "Bold marks", "t-test"]
            .iter()
            .all(|text| tables.contains(text))
    );
    scratch.write(
        "paper.tex",
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{out/tables}\end{document}",
    );
    let mut latex = std::process::Command::new("pdflatex");
    let done = latex
        .args(["-interaction=nonstopmode", "-halt-on-error", "paper"])
        .current_dir(scratch.path(""))
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&done.stdout);
    assert!(done.status.success() && !log.contains("Overfull") && !log.contains("too large"), "{log}");
}

#[test]
fn the_suites_for_data_that_is_not_shipped_run_on_simulated_logs_of_its_layout() {
    let scratch = Scratch::new();
    let mut eel =
        "src_machine_id,src_isp,src_province,src_city,dst_machine_id,dst_isp,dst_province,dst_city,\
        tcp_out_delay,tcp_out_packet_loss,hops,detect_time\n"
            .to_owned();
    let mut throughputs = String::new();
    for (a, b, time) in (0..30 * 30 * 3).map(|i: u32| (i / 90, i / 3 % 30, i % 3)) {
        let machine = |id: u32| format!("m{id},isp{},province{},city{}", id % 3, id % 5, id % 10);
        let (gap, loss) = ((a % 5).abs_diff(b % 5), if (a + b + time) % 50 == 0 { 20 } else { 0 });
        let delay = 5.5 + 10.0 * f64::from(gap) + f64::from(time) / 4.0;
        if a != b {
            eel += &format!(
                "{},{},{delay},{loss},{},2021-11-27T0{time}:00:00Z\n",
                machine(a),
                machine(b),
                4 + 2 * gap
            );
        }
        throughputs += &format!("{a} {b} {time} {}\n", 1000.0 / delay);
    }
    scratch.write("eel.csv", eel);
    scratch.write("tpdata.txt", throughputs);
    scratch.ok("experiment qosmgaa-eel --reduced --data . -o eel --model csmf");
    let folders = scratch.ok("experiment qosmgaa-eel --reduced --data . -o eel --export-splits");
    assert_eq!(rows(&scratch.path(folders.lines().next().unwrap()).join("users.csv.gz"))[0].len(), 4);
    let whole = scratch.ok("experiment qosmgaa-eel --data . -o eel --model pmf");
    assert!(whole.contains("eel-hops, as published") && whole.contains("Table 3"), "{whole}");
    assert!(
        scratch
            .ok("experiment qosmgaa-eel --reduced --data . -o eel --model qosmgaa")
            .contains("continuous negatives")
    );
    assert!(
        scratch
            .ok("experiment tltc-throughput --reduced --data . -o tp --model tltc,ntf")
            .contains("tltc gamma=0.1")
    );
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
        ("rounds = 3", "cold_users = 0.2", 2, &["one of densities"]),
        ("rounds = 3", "reference = \"best\"", 2, &["no study's row", "imean"]),
        ("densities = [0.3, 0.6]", "test_file = true", 2, &["no test file"]),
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
            { name = "D2", protocol = "pdsnet", densities = 0.02, noise = "outliers", levels = 0.1 },
            { name = "cut", protocol = "benchmark", cut = { services = 500 } },
        ]"#;
    scratch.write("suite.toml", suite);
    scratch.ok("experiment suite.toml -o out --data data");
    let table = scratch.read("out/tables.csv");
    assert!(
        table
            .lines()
            .filter(|line| line.contains("published"))
            .all(|line| line.starts_with("same,") || line.contains(",outliers,0.1,"))
    );
    let latex = scratch.read("out/tables.tex");
    let quoted = latex.lines().find(|line| line.contains("as published")).unwrap();
    assert!(quoted.contains("None of them was measured here") && !quoted.contains("One round"), "{quoted}");
    assert!(table.contains("same,wsdream1-rt,imean,published,mae,,0,0.05,0.702,"));
    let ours =
        table.lines().find_map(|line| line.strip_prefix("same,wsdream1-rt,imean,measured,mae,,0,0.05,"));
    assert!((ours.unwrap()[..5].parse::<f64>().unwrap() / 0.702 - 1.0).abs() < 0.03, "{table}");
}
