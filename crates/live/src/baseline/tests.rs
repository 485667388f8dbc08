use qoscast_core::Store;

use super::*;
use crate::testing::{FAILED, Fleet, assert_close, series, uniform};

const PLAIN: LogScale = LogScale { offset: 0.0, typical: 0.0 };

/// The baselines of the first user's pairs, one for each list of values.
fn fit(pairs: &[&[f32]]) -> Baselines {
    let rows = (0..).zip(pairs).flat_map(|(service, values)| series(0, service, values));
    Baselines::fit(&Fleet::new(&Vec::from_iter(rows)).world())
}

#[test]
fn the_scale_is_offset_by_a_thousandth_of_the_median() {
    let scale = fit(&[&[1.0, 100.0, 900.0], &[0.0], &[FAILED], &[20.0], &[400.0]]).scale();
    assert_close([scale.log(0.0), scale.typical, scale.value(0.0)], [0.1_f32.ln(), 100_f32.ln(), 0.9]);
    assert_eq!([scale.value(-9.0), scale.value(99.0)], [0.0, 2.0 * qoscast_core::Observation::MAX_VALUE]);
}

#[test]
fn the_noise_comes_from_differences_where_the_values_have_an_order() {
    let estimate = |logs: &[f32], per_time: i64| {
        let sample = |(at, log): (i64, &f32)| Sample { service: 0, time: at / per_time, value: log.exp() };
        let estimate = Estimate::of(&Vec::from_iter((0..).zip(logs).map(sample)), PLAIN);
        [estimate.level, estimate.noise * 1.15, estimate.count]
    };
    let root = 2_f32.sqrt();
    assert_close(estimate(&[0.0, 0.1, 0.3, FAILED, 0.6, 1.0], 1), [0.3, 0.325 / root, 5.0]);
    let rising = [0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7];
    assert_close(estimate(&rising, 1), [0.35, 0.2 / root, 8.0]);
    assert_close(estimate(&rising, 2), [0.35, 0.275, 8.0]);
}

#[test]
fn a_pair_s_noise_is_shrunk_toward_the_network_s() {
    let typical = Typical { noise: 0.1, noise_variance: 0.05, ..fit(&[]).typical };
    let shrunk = |noise, count| typical.shrunk_noise(Estimate { level: 0.0, noise, count });
    // Its own has half the weight after 7 values, or after 31 if it is the lower.
    assert_close([shrunk(0.2, 7.0), shrunk(0.05, 31.0), shrunk(0.0, 31.0)], [0.15675, 0.07251, 0.03972]);
    assert_close([shrunk(5.0, 7.0), shrunk(0.0, 1e6)], [3.4884, 0.004]);
}

#[test]
fn the_spread_of_the_noises_comes_from_the_quieter_pairs() {
    let zigzag = |height: f32| [0, 1, 0, 1, 0, 1].map(|up| 100.0 * (height * up as f32).exp());
    let typical = fit(&[&zigzag(0.05), &zigzag(0.2), &zigzag(0.9), &[100.0, FAILED, 900.0]]).typical;
    let variance = 2.0 * 4_f32.ln().powi(2) / 3.0 - 1.5 / 6.0;
    assert_close([typical.noise, typical.noise_variance], [0.1999 / 2_f32.sqrt() / 1.15, variance]);
    assert_eq!(fit(&[&[100.0]]).typical.noise, 0.1);
}

#[test]
fn the_rates_count_the_first_two_probes_of_a_run() {
    let mut values = [100.0; 60];
    values[10..13].fill(300.0);
    (values[20], values[30], values[40], values[50]) = (95.0, FAILED, 100.7, FAILED);
    let baselines = fit(&[&values, &[100.0; 20]]);
    // Higher: 2 of 58, since the third of the run and the probe after it are left out.
    let shrunk = |off: f32, all: f32, prior: f32| (off + 20.0 * prior) / (all + 20.0);
    let expected = [(2.0, 58.0), (1.0, 60.0), (2.0, 60.0)]
        .map(|(off, all)| shrunk(off, all, shrunk(off, all, shrunk(off, all + 20.0, 0.0))));
    let baseline = baselines.fitted(0, 0).unwrap();
    assert_close(baseline.rates, expected);
    assert_close([baseline.level, baselines.typical.far_share], [100.1_f32.ln(), 1.5 / 4.0]);

    let common = Baseline { level: 0.0, noise: 0.1, rates: [0.4, 0.01, 0.2] };
    let rate = |direction, residual| baselines.rate(&common, direction, residual);
    assert_close([rate(Direction::Higher, 0.89), rate(Direction::Higher, 0.91)], [0.4, 0.15]);
    assert_close([rate(Direction::Lower, -0.5), rate(Direction::Failing, 2.0)], [0.02, 0.2]);
}

#[test]
fn failures_are_usual_for_a_pair_that_mostly_fails_but_not_at_the_end() {
    let flaky = [FAILED, FAILED, 100.0, FAILED, 100.0];
    let baselines =
        fit(&[&flaky, &[100.0, FAILED, FAILED, FAILED], &[FAILED; 3], &[FAILED, FAILED, 9.0, 9.0]]);
    let [flaky, broken, dead, half] = [0, 1, 2, 3].map(|service| baselines.fitted(0, service).unwrap());
    assert_close([flaky.rates[2], dead.rates[2], dead.noise], [0.6, 1.0, 0.0]);
    // 0 of 1 and 2 of 3, shrunk toward the 6 of 9 of all.
    assert_close([broken.rates[2], half.rates[2]], [0.18766, 0.31903]);
}

#[test]
fn shifts_are_common_from_three_hundred_probes_in_runs() {
    let with_run =
        |length: usize| fit(&[&[vec![100.0; 700], vec![300.0; length]].concat()]).are_shifts_common();
    assert_eq!([with_run(301), with_run(302)], [false, true]);
}

#[test]
fn a_later_pair_gets_a_baseline_after_five_values() {
    let mut fleet = Fleet::new(&[series(0, 0, &[100.0; 3]), series(1, 1, &[100.0; 2])].concat());
    let baselines = Baselines::fit(&fleet.world());
    assert_eq!(
        [[0, 0], [1, 1], [0, 1], [9, 0]].map(|[u, s]| baselines.fitted(u, s).is_some()),
        [true, false, false, false]
    );
    assert_eq!([[0, 1], [0, 2], [2, 0]].map(|ends| baselines.can_infer(ends)), [true, false, false]);
    fleet.add(&series(2, 2, &[10.0, FAILED, 20.0, 30.0, 40.0, 50.0, 900.0, 900.0]));
    let level = |time| baselines.own(&fleet.world(), 2, 2, time).map_or(0.0, |own| own.level.exp());
    assert_close([level(5), level(6), level(99)], [0.0, 30.1, 30.1]);
    assert_close(baselines.inferred(&uniform(0.0, 100.0)), [50.1_f32.ln(), (90.1_f32 / 10.1).ln() / 2.56]);
}

#[test]
fn baselines_that_no_fit_gives_are_refused() {
    let loads = |change: &fn(&mut Baselines)| {
        let (mut baselines, mut store) = (fit(&[&[100.0; 3]]), Store::default());
        change(&mut baselines);
        baselines.save(&mut store.writer());
        Baselines::load(&store.reader()).is_ok()
    };
    let changes: [fn(&mut Baselines); 10] = [
        |_| {},
        |all| all.ends[1] = 0,
        |all| all.ends[7] = 2,
        |all| all.typical.scale.offset = 0.0,
        |all| all.typical.noise = 0.0,
        |all| all.typical.far_share = 2.0,
        |all| all.typical.noise_variance = 0.0,
        |all| all.typical.rates[1] = 2.0,
        |all| all.entries[0].level = -100.0,
        |all| all.entries[0].noise = f16::NAN,
    ];
    assert!(loads(&changes[0]));
    assert_eq!(changes[1..].iter().position(loads), None);
}
