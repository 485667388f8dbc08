//! The accuracy of LDIF, TLTC and the baselines on real data, and their settings.

use std::ops::RangeInclusive;

use qoscast::core::{Estimator, Features, Predictor, Shape, Training};
use qoscast::io::{ReadOptions, read_dataset};
use qoscast::models::tltc::Tltc;
use qoscast::{Cell, Row, Run};

use crate::support::Scratch;

const LISTS: &str = "--users data/wsdream1/userlist.txt --services data/wsdream1/wslist.txt";

/// Checks each model's MAE on a split of WS-DREAM, as a share of a figure.
fn assert_errors(split: &str, options: &str, expected: &[(&str, f64, RangeInclusive<f64>)]) {
    let names: Vec<&str> = expected.iter().map(|(name, ..)| *name).collect();
    let files = format!("data/wsdream1/{split}.train.csv.gz --test data/wsdream1/{split}.test.csv.gz");
    let results = Scratch::with_real_data()
        .json(&format!("evaluate {files} {LISTS} --model {} {options}", names.join(",")));
    for ((name, figure, shares), result) in expected.iter().zip(results.as_array().unwrap()) {
        assert_eq!(result["model"], *name);
        let mae = result["mae"].as_f64().unwrap();
        assert!(shares.contains(&(mae / figure)), "{name} has MAE {mae} beside {figure}");
    }
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn baselines_reach_their_published_errors() {
    let expected = [
        ("upcc", 0.636, 0.96..=1.03),
        ("ipcc", 0.634, 0.96..=1.03),
        ("uipcc", 0.625, 0.96..=1.03),
        ("lacf", 0.637, 0.9..=1.03),
        ("pmf", 0.569, 0.9..=1.03),
        ("nmf", 0.546, 0.9..=1.03),
        ("biasmf", 0.596, 0.9..=1.03),
        ("csmf", 0.550, 0.85..=1.03),
        ("d2e-lf", 0.473, 0.85..=1.03),
    ];
    assert_errors("rt-5", "", &expected);
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn the_published_lambda_gives_the_published_error() {
    let expected = [("pmf", 0.569, 0.96..=1.03), ("nmf", 0.546, 0.96..=1.03), ("biasmf", 0.596, 0.96..=1.03)];
    assert_errors("rt-5", "--set pmf.lambda=40 --set nmf.lambda=30 --set biasmf.lambda=20", &expected);
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
fn ldif_reaches_its_error_on_throughput() {
    assert_errors("tp-2.5", "", &[("ldif", 20.3, 0.9..=1.0)]);
}

#[test]
#[ignore = "needs QOSCAST_DATA"]
#[cfg(feature = "neural")]
fn neural_models_reach_their_published_errors() {
    assert_errors("rt-5", "", &[("ncf", 0.440, 0.8..=1.03), ("ldcf", 0.413, 0.8..=1.03)]);
    assert_errors(
        "rt-5",
        "",
        &[("nfmf", 0.447, 0.7..=1.05), ("ncrl", 0.358, 0.9..=1.05), ("hsa-net", 0.347, 0.9..=1.05)],
    );
    assert_errors("rt-2.5", "", &[("qosmgaa", 0.397, 0.9..=1.0), ("graphmf", 0.448, 0.85..=1.03)]);
}

/// Calls the model itself, since the published figures are of predictions that are not clipped.
#[test]
#[ignore = "needs QOSCAST_DATA"]
fn tltc_reproduces_the_published_completion() {
    let (scratch, run) = (Scratch::with_real_data(), Run::new(0));
    for (split, published) in [("rm30", 24.9491), ("rm90", 38.0515)] {
        let files =
            ["train", "test"].map(|part| scratch.path(&format!("data/hangzhou/{split}.{part}.csv.gz")));
        let files = files.map(|path| path.display().to_string());
        let read = |files: &[String]| read_dataset(files, &ReadOptions::default(), &run).unwrap().0;
        let data = read(&files);
        let slice = |time| data.timeline.unwrap().slice_of(time);
        let all = data.rows.iter().map(|row| Row {
            user: row.user,
            service: row.service,
            time: slice(row.time),
            value: row.value,
        });
        let all = Vec::from_iter(all);
        let (rows, test) = all.split_at(read(&files[..1]).rows.len());
        let mut rows = rows.to_vec();
        rows.sort_by_key(Row::cell);
        let shape =
            Shape { users: data.users.len(), services: data.services.len(), slices: data.slices() as usize };
        let none = &Features::default();
        let training =
            Training { rows: &rows, validation: &[], shape, users: none, services: none, scale: 1.0 };
        let model = Tltc { gamma: Some(0.1), rho: Some(1e-5), epochs: 100 }.fit(&training, &run).unwrap();

        let (cells, mut found): (Vec<Cell>, Vec<f32>) = test.iter().map(|row| (row.cell(), 0.0)).unzip();
        model.predict(&cells, &mut found);
        let squares: f64 =
            test.iter().zip(found).map(|(row, found)| f64::from(found - row.value).powi(2)).sum();
        let rmse = (squares / test.len() as f64).sqrt();
        assert!((rmse / published - 1.0).abs() < 0.005, "{split}: {rmse}");
        println!("{split}: {rmse}");
    }
}

fn with_probes() -> Scratch {
    let scratch = Scratch::new();
    let rows = (0..200).map(|i| format!("u{},s{},{}\n", i % 13, i % 19, 1 + i % 13 * (i % 19)));
    scratch.write("probes.csv", format!("user,service,latency\n{}", rows.collect::<String>()));
    scratch
}

#[test]
fn auto_is_a_value_of_settings_that_can_be_chosen() {
    let scratch = with_probes();
    scratch.ok(
        "evaluate probes.csv --model tltc,pmf,uipcc --set gamma=auto --set lambda=AUTO --set weight=auto",
    );
    scratch.fails("evaluate probes.csv --model pmf --set lambda=best", 2, &["lambda", "a number or auto"]);
}

#[test]
fn ldif_predicts_without_its_word_vectors() {
    let scratch = with_probes();
    for (file, column, count) in [("users.csv", "user", 13), ("services.csv", "service", 19)] {
        let rows = (0..count).map(|i| format!("{}{i},{}\n", &column[..1], ["Peru", "Chile", "Spain"][i % 3]));
        scratch.write(file, format!("{column},country\n{}", rows.collect::<String>()));
    }
    scratch.write("words.txt", "peru 1 0.2\nchile 0.9 0.3\nspain 0 1\n");
    let fit = "fit probes.csv -o model --model ldif --users users.csv --services services.csv --set glove=words.txt";
    scratch.ok(fit);
    let before = scratch.ok("predict model probes.csv");
    std::fs::remove_file(scratch.path("words.txt")).unwrap();
    assert_eq!(scratch.ok("predict model probes.csv"), before);
    scratch.fails(fit, 1, &["cannot read words.txt"]);
}
