//! Several metrics in one model, on simulated data.

use qoscast::core::ColumnNames;
use qoscast::core::stats::mix;
use qoscast::slo::Slo;
use qoscast::{Dataset, Model, Observation, Query, Run, incidents};

use crate::fleet;
use crate::support::*;

fn named(name: &str, data: Dataset) -> Dataset {
    Dataset { names: ColumnNames { value: name.into(), ..data.names }, ..data }
}

fn fit_all(metrics: &[Dataset]) -> Model {
    Model::fit_metrics(metrics, &fast("variational"), &Run::new(1)).unwrap()
}

/// From 0 to 1.
fn draw(key: u64) -> f32 {
    (mix(key) >> 40) as f32 / (1 << 24) as f32
}

fn of_pair(row: &Observation, salt: u64) -> f32 {
    draw(mix(salt) ^ (u64::from(row.user) << 32 | u64::from(row.service)))
}

#[test]
fn a_cheap_metric_informs_a_dear_one_only_if_they_are_related() {
    let rtt =
        named("rtt_ms", map_values(&simulated(30, 30, 900), |row| row.value * (0.5 + 2.0 * of_pair(row, 1))));
    let (train, test) =
        divide(&named("mbps", map_values(&rtt, |row| 1e5 / row.value * (0.9 + 0.2 * of_pair(row, 2)))), 0.12);
    let alone = mae(&fit("variational", &train), &test);

    let model = Model::from_bytes(fit_all(&[rtt.clone(), train.clone()]).to_bytes()).unwrap();
    assert_eq!(model.describe().metrics[1].informed_by, ["rtt_ms"]);
    let scores =
        model.metric("mbps").unwrap().score_rows(&test, test.rows.iter(), None, &Run::new(0)).unwrap();
    assert!(scores.errors.mae < 0.5 * alone, "{} of {alone}", scores.errors.mae);
    assert!((0.65..0.93).contains(&scores.coverage.unwrap()), "{:?}", scores.coverage);
    ask(&model.metric("mbps").unwrap(), &[model.cell("nobody", "nothing", None).unwrap()]);

    let unrelated = fit_all(&[map_values(&rtt, |row| 100.0 * of_pair(row, 3)), train]);
    assert_eq!(mae(&unrelated.metric("mbps").unwrap(), &test), alone);
}

#[test]
fn the_chance_of_all_slos_allows_for_their_dependence() {
    let probes = |name, value: &dyn Fn(u64) -> f32| {
        named(name, table((0..800).map(|i| ("a", ["x", "y"][i as usize % 2], 100.0 * value(i)))))
    };
    let rtt = probes("rtt_ms", &draw);
    let chance = |throughput: &dyn Fn(u64) -> f32| {
        let model = fit_all(&[rtt.clone(), probes("mbps", throughput)]);
        let slos = [Slo::from(50.0), model.parse_slo("mbps=50").unwrap()];
        let cells = [model.cell("a", "x", None).unwrap()];
        model.objective(&slos, None).unwrap().map_chances(&cells, &Run::new(0), |_, chance| chance).unwrap()
            [0]
    };
    let found = [chance(&|i| 1.0 - draw(i)), chance(&|i| draw(!i)), chance(&draw)];
    assert!(
        found.iter().zip([0.5, 0.25, 0.0]).all(|(found, truth)| (found - truth).abs() < 0.06),
        "{found:?}"
    );
}

#[test]
fn updates_and_incidents_keep_to_their_metric() {
    let rounds = |name, range, factor: fn(u32, u32, i64) -> f32| {
        named(name, fleet::dataset(fleet::rounds(range, factor)))
    };
    let update = |model: &Model, data| model.update_metrics(&[data], &Run::new(0)).unwrap();
    let (both, report) = update(&fleet::FITTED, rounds("mbps", 0..fleet::NOW, |_, _, _| 10.0));
    assert_eq!((report.new_metrics, both.metric_names()), (vec!["mbps".into()], vec!["latency", "mbps"]));
    let slow =
        rounds("mbps", fleet::NOW..fleet::NOW + 8, |_, service, _| if service == 2 { 2.0 } else { 10.0 });
    let later = update(&both, slow).0;
    let later = Model::from_bytes(later.metric("mbps").unwrap().to_bytes()).unwrap();

    let found = later.incidents(&incidents::Request::default(), &Run::new(0)).unwrap();
    let found =
        Vec::from_iter(found.iter().map(|one| (one.metric.as_deref(), one.service.as_deref(), one.kind)));
    assert_eq!(found, [(Some("mbps"), Some("s2"), "worse")]);
    let median = |model: &Model| {
        ask(model, &[Query { user: 0, service: 2, time: Query::PRESENT }]).prediction[0] / fleet::usual(0, 2)
    };
    let medians = [median(&later), median(&later.metric("mbps").unwrap())];
    assert!((medians[0] - 1.0).abs() < 0.1 && (medians[1] - 2.0).abs() < 0.4, "{medians:?}");
}
