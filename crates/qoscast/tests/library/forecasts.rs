//! Forecasts from a pair's own probes, on simulated data.

use qoscast::core::split::{self, Split};
use qoscast::core::stats::{median, mix};
use qoscast::{Dataset, Model, Observation, Query, Run, Simulation};

use crate::support::*;

const NAME: &str = "variational";

#[test]
fn a_slowdown_is_followed_within_ten_measurements() {
    let (train, test) = divide(&simulated(60, 40, 2400), 0.5);
    let fitted = fit(NAME, &train);
    for service in 0..6 {
        let rows: Vec<Observation> = test.rows.iter().filter(|row| row.service == service).copied().collect();
        let mut model = fitted.clone();
        for row in &rows[..10] {
            let slower = test.with_rows(vec![Observation { value: 3.0 * row.value, ..*row }]);
            model = Model::from_bytes(model.update(&slower, &Run::new(0)).unwrap().0.to_bytes()).unwrap();
        }
        let factor = |asked: &Dataset| {
            let [now, then] = [&model, &fitted].map(|model| ask(model, &cells(model, asked)).prediction);
            median(&mut now.iter().zip(then).map(|(now, then)| now / then).collect::<Vec<_>>())
        };
        let (others, measured) =
            (factor(&test.with_rows(rows[10..].to_vec())), factor(&test.with_rows(rows[..10].to_vec())));
        assert!((2.5..3.5).contains(&others) && (2.5..3.5).contains(&measured), "{others} {measured}");
        assert!((factor(&test) - 1.0).abs() < 0.02);
    }
}

#[test]
fn a_question_without_time_leans_on_the_latest_slices() {
    let plan = Simulation {
        users: 20,
        services: 20,
        rows: 12_000,
        repeats: 40,
        slices: 40,
        ..Simulation::default()
    };
    let data = plan.dataset(&Run::new(3)).unwrap();
    let slower = |row: &Observation| {
        let slice = data.timeline.unwrap().slice_of(row.time);
        slice >= 6 + (mix(row.service.into()) % 28) as u32 && row.service.is_multiple_of(2)
    };
    let data = map_values(&data, |row| row.value * if slower(row) { 3.0 } else { 1.0 });
    let mask = Split::LastSlices(2).training_mask(&data, 0).unwrap();
    let (train, test) = (split::part(&data, &mask, true), split::part(&data, &mask, false));
    let model = fit(NAME, &train);
    let scores = model.score_rows(&test, test.rows.iter(), None, &Run::new(0)).unwrap();
    let of_pair_median = test.rows.iter().map(|row| {
        let mut past: Vec<f32> =
            model.history().of_pair(row.user, row.service).iter().map(|s| s.value).collect();
        f64::from((median(&mut past) - row.value).abs())
    });
    assert!(scores.errors.mae < 0.6 * of_pair_median.sum::<f64>() / test.rows.len() as f64);
    assert!((0.7..0.9).contains(&scores.coverage.unwrap()), "{:?}", scores.coverage);
}

#[test]
fn failures_that_the_fit_never_saw_leave_the_values_alone() {
    let plan =
        Simulation { users: 10, services: 10, rows: 1000, repeats: 10, slices: 10, ..Simulation::default() };
    let data = plan.dataset(&Run::new(3)).unwrap();
    let (model, last) = (fit(NAME, &data), data.rows[999]);
    let failed = data.with_rows(vec![Observation { value: Observation::FAILED, ..last }; 3]);
    let updated = model.update(&failed, &Run::new(0)).unwrap().0;
    let [before, after] =
        [model, updated].map(|model| ask(&model, &[Query { time: Query::PRESENT, ..last.query() }]));
    assert!((after.prediction[0] / before.prediction[0] - 1.0).abs() < 0.02, "{before:?} {after:?}");
    assert!(after.failure_rate.unwrap()[0] > 0.1);
}

#[test]
fn a_lone_spike_stretches_no_tail_far_past_all_values() {
    // Simulated pairs that take 1 ms, but for one probe in 25, which takes a second.
    let plan =
        Simulation { users: 20, services: 20, rows: 4000, repeats: 10, slices: 10, ..Simulation::default() };
    let mut data = plan.dataset(&Run::new(3)).unwrap();
    for (index, row) in (0..).zip(&mut data.rows) {
        row.value = if mix(index).is_multiple_of(25) { 1000.0 } else { 1.0 }
            * (1.0 + (mix(!index) % 100) as f32 / 1000.0);
    }
    let is_rare = |row: &Observation| (row.user + row.service).is_multiple_of(20);
    let (rare, usual): (Vec<Observation>, _) = data.rows.iter().partition(|row| is_rare(row));
    let newest = data.rows.iter().map(|row| row.time).max().unwrap();
    let spikes =
        rare.iter().filter(|row| row.time == newest).map(|row| Observation { value: 1000.0, ..*row });
    let spikes = data.with_rows(spikes.collect());
    let model = fit(NAME, &data.with_rows([usual, spikes.rows.clone()].concat()));
    let answers = model.predict(&cells(&model, &spikes), &[0.999], &Run::new(0)).unwrap();
    let (means, tails) = (&answers.mean, &answers.quantiles[0]);
    assert!(means.len() > 5 && means.iter().all(|&mean| mean < 300.0), "{means:?}");
    assert!(tails.iter().all(|tail| (1000.0..5000.0).contains(tail)), "{tails:?}");
}
