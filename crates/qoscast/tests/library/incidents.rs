//! The default model follows incidents on a simulated fleet.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use qoscast::core::stats::mix;
use qoscast::recommend::{Audience, Request};
use qoscast::{Dataset, Model, Observation, Query, Run, incidents};

use crate::fleet::*;
use crate::support::*;

const FAILED: f32 = Observation::FAILED;

/// Each of the pairs, in each of `count` rounds from `first` on.
fn burst(is_probed: impl Fn(u32, u32) -> bool, first: i64, count: i64, factor: f32) -> Vec<Observation> {
    let probed = pairs().filter(|&(user, service)| is_probed(user, service));
    probed.flat_map(|(u, s)| (first..first + count).map(move |round| probe(u, s, round, factor))).collect()
}

#[track_caller]
fn assert_within([lowest, highest]: [f32; 2], low: f32, high: f32) {
    assert!(low <= lowest && highest <= high, "{lowest} to {highest}, not {low} to {high}");
}

#[test]
fn a_quiet_fleet_has_no_incidents() {
    let model = updated(&FITTED, rounds(NOW..NOW + 300, |_, _, _| 1.0));
    let all = model.incidents(&incidents::Request { all: true, ..Default::default() }, &Run::new(0)).unwrap();
    assert_eq!(all, []);
    assert_within(factors(&model, |_, _| true), 0.88, 1.15);
}

#[test]
fn one_witness_condemns_only_its_own_path() {
    let model = updated(&FITTED, burst(|u, s| (u, s) == (0, 3), NOW, 8, 20.0));
    assert_eq!(blamed(&model), ["pair u0 s3 worse"]);
    assert_within(factors(&model, |u, s| (u, s) == (0, 3)), 15.0, 25.0);
    assert_within(factors(&model, |u, s| (u, s) != (0, 3)), 0.88, 1.15);
}

#[test]
fn a_probe_that_is_only_just_off_does_not_bring_a_large_incident_back() {
    let factors = [20.0; 8].into_iter().chain([1.0, 1.0, 1.0, 1.3]);
    let model =
        updated(&FITTED, (NOW..).zip(factors).map(|(round, factor)| probe(0, 3, round, factor)).collect());
    assert!(blamed(&model).is_empty());
    assert_within(crate::fleet::factors(&model, |u, s| (u, s) == (0, 3)), 0.9, 1.3);
}

#[test]
fn pairs_with_old_troubles_of_their_own_are_no_witnesses_against_a_service() {
    let mut rows = Vec::from_iter(
        (0..4).flat_map(|user| burst(move |u, s| (u, s) == (user, 3), NOW + 30 * i64::from(user), 150, 4.0)),
    );
    rows.extend(burst(|u, s| u >= 4 && s == 3, NOW, 140, 1.0));
    // In the last rounds only the troubled pairs are probed.
    rows.retain(|row| row.time < probe(0, 0, NOW + 145, 1.0).time);
    assert_eq!(blamed(&updated(&FITTED, rows)), [0, 1, 2, 3].map(|user| format!("pair u{user} s3 worse")));
}

#[test]
fn a_slow_service_reaches_users_who_did_not_probe_it_until_it_recovers() {
    let witnesses = |u, s| u < 4 && s == 3;
    let slow = updated(&FITTED, burst(witnesses, NOW, 3, 6.0));
    assert_eq!(blamed(&slow), ["service * s3 worse"]);
    assert_within(factors(&slow, |_, s| s == 3), 4.5, 7.0);
    assert_within(factors(&slow, |_, s| s != 3), 0.88, 1.15);

    let recovered = updated(&slow, burst(witnesses, NOW + 3, 3, 1.0));
    assert!(blamed(&recovered).is_empty());
    assert_within(factors(&recovered, |_, _| true), 0.88, 1.15);
}

#[test]
fn a_dead_service_is_no_longer_first_and_the_ranking_says_why() {
    let request = Request { top: Some(9), ..Request::new(Audience::User("u9".into())) };
    let ranking = |model: &Model| model.recommend(&request, &Run::new(0)).unwrap();
    assert_eq!(ranking(&FITTED)[0].service, "s0");
    let dead = updated(&FITTED, burst(|u, s| u < 4 && s == 0, NOW, 3, FAILED));
    let last = ranking(&dead).pop().unwrap();
    assert!(last.service == "s0" && last.note.as_ref().unwrap().contains("service s0 failing"), "{last:?}");
    assert_within(failure_rates(&dead, |_, s| s != 0), 0.0, 0.15);
}

#[test]
fn a_service_that_fails_a_third_of_the_time_comes_last() {
    let flaky = |u: u32, s, round: i64| if s == 0 && (i64::from(u) + round) % 3 == 0 { FAILED } else { 1.0 };
    let model = updated(&FITTED, rounds(NOW..NOW + 30, flaky));
    let ranking = model.recommend(&Request::new(Audience::User("u9".into())), &Run::new(0)).unwrap();
    assert!(ranking[8].service == "s0" && ranking[8].score < ranking[0].score && ranking[8].score.is_some());
}

#[test]
fn an_offline_user_and_a_partition_spare_the_others() {
    let offline = updated(&FITTED, burst(|u, _| u == 5, NOW, 10, FAILED));
    assert_eq!(blamed(&offline), ["user u5 * failing"]);
    assert_within(failure_rates(&offline, |u, _| u != 5), 0.0, 0.15);

    let is_cut = |u, s| (u % ZONES, s % ZONES) == (1, 2);
    let mut rows = rounds(NOW..NOW + 4, |_, _, _| 1.0);
    rows.retain(|row| !is_cut(row.user, row.service));
    rows.extend(burst(|u, s| is_cut(u, s) && u < 12, NOW, 4, FAILED));
    let split = updated(&FITTED, rows);
    assert_eq!(blamed(&split), ["groups zone=z1 zone=z2 failing"]);
    assert_within(failure_rates(&split, is_cut), 0.7, 1.0);
    assert_within(failure_rates(&split, |u, s| !is_cut(u, s)), 0.0, 0.15);
}

#[test]
fn a_whole_zone_is_one_incident() {
    let model = updated(&FITTED, rounds(NOW..NOW + 5, |_, s, _| if s % ZONES == 1 { 3.0 } else { 1.0 }));
    assert_eq!(blamed(&model), ["groups * zone=z1 worse"]);
    assert_within(factors(&model, |_, s| s % ZONES == 1), 2.5, 3.5);
}

#[test]
fn a_creep_is_followed() {
    let creep = |_, s, round| if s == 4 { 1.0 + (round - NOW) as f32 / 60.0 } else { 1.0 };
    let model = updated(&FITTED, rounds(NOW..NOW + 120, creep));
    assert_eq!(blamed(&model), ["service * s4 worse"]);
    assert_within(factors(&model, |_, s| s == 4), 2.4, 3.4);
}

#[test]
fn a_flapping_service_is_distrusted_between_its_outages() {
    let flaps = |_, s, round| if s == 4 && (round - NOW) % 10 < 5 { FAILED } else { 1.0 };
    let model = updated(&FITTED, rounds(NOW..NOW + 39, flaps));
    assert_eq!(blamed(&model), ["service * s4 failing"]);
    assert_within(failure_rates(&model, |_, s| s == 4), 0.25, 0.8);
}

#[test]
fn an_old_incident_that_arrives_late_leaves_the_present_alone() {
    let mut rows = burst(|_, s| s == 3, 20, 4, 10.0);
    rows.extend(burst(|_, s| s == 3, 24, 4, FAILED));
    let model = updated(&FITTED, rows);
    assert!(blamed(&model).is_empty());
    assert_within(factors(&model, |_, _| true), 0.88, 1.15);
    assert_within(failure_rates(&model, |_, s| s == 3), 0.0, 0.15);
}

#[test]
fn a_fit_knows_a_running_incident_despite_rows_from_wrong_clocks() {
    let mut rows = rounds(0..NOW + 6, |_, s, round| if s == 3 && round >= NOW { 5.0 } else { 1.0 });
    let newest = rows.iter().map(|row| row.time).max().unwrap();
    rows.extend([1000, 4_080_000_000_000].map(|time| Observation { time, ..probe(1, 1, 0, 1.0) }));
    let model = fit("variational", &dataset(rows));
    assert_eq!((model.present(), blamed(&model)), (newest, vec!["service * s3 worse".into()]));
    assert_within(factors(&model, |_, s| s == 3), 4.0, 6.0);
}

#[test]
fn an_outage_that_fills_most_of_a_short_log_is_still_an_incident() {
    let mut rows = burst(|u, s| u < 4 && s < 4, 0, 6, 1.0);
    let after_first =
        |row: &&mut Observation| (row.user, row.service) == (0, 0) && row.time > probe(0, 0, 0, 1.0).time;
    rows.iter_mut().filter(after_first).for_each(|row| row.value = FAILED);
    let model = fit("variational", &dataset(rows));
    assert_eq!(blamed(&model), ["pair u0 s0 failing"]);
    assert_within(failure_rates(&model, |u, s| (u, s) == (0, 0)), 0.8, 1.0);
}

#[test]
fn an_answer_returns_to_the_usual_as_its_evidence_ages() {
    let model = updated(&FITTED, burst(|u, s| u < 4 && s == 3, NOW, 3, 6.0));
    let ahead =
        [1, 100_000].map(|rounds| Query { user: 9, service: 3, time: model.present() + rounds * MINUTE });
    let medians = ask(&model, &ahead).prediction;
    assert!(medians[0] > 4.0 * usual(9, 3) && medians[1] < 1.2 * usual(9, 3), "{medians:?}");
}

#[test]
fn a_silent_service_is_marked() {
    let mut rows = rounds(NOW..NOW + 40, |_, _, _| 1.0);
    rows.retain(|row| row.service != 0);
    let model = updated(&FITTED, rows);
    let ranking = model.recommend(&Request::new(Audience::User("u9".into())), &Run::new(0)).unwrap();
    let silent = ranking.iter().filter(|one| one.note.as_ref().is_some_and(|note| note.contains("silent")));
    assert!(silent.map(|one| &one.service).eq(["s0"]));
}

#[test]
fn without_time_a_partition_reaches_its_unmeasured_pairs() {
    let is_cut = |u, s| (u % ZONES, s % ZONES) == (0, 2);
    let measured = pairs().filter(|&(u, s)| !(u / ZONES + s / ZONES).is_multiple_of(3));
    let row = |(u, s)| Observation { time: 0, ..probe(u, s, 0, if is_cut(u, s) { FAILED } else { 1.0 }) };
    let model = fit("variational", &Dataset { timeline: None, ..dataset(measured.map(row).collect()) });
    assert_within(failure_rates(&model, is_cut), 0.7, 1.0);
    assert_within(failure_rates(&model, |u, s| !is_cut(u, s)), 0.0, 0.1);
}

proptest! {
    #![proptest_config(Config { cases: 12, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_order_and_the_batches_of_arrival_change_nothing(
        service in 0..SERVICES,
        factor in prop::sample::select(vec![0.3, 4.0, FAILED]),
        length in prop::sample::select(vec![10, 500]),
        batches in 2..6_u64,
        seed: u64,
    ) {
        let is_off = |s, round| s == service && (round - NOW) % 70 > 4;
        let rows = rounds(NOW..NOW + length, |_, s, round| if is_off(s, round) { factor } else { 1.0 });
        let at_once = updated(&FITTED, rows.clone());
        let mut in_parts = FITTED.clone();
        // The first batch comes a second time.
        for batch in (0..batches).chain([0]) {
            let own = rows.iter().filter(|row| mix(seed ^ (row.time / (3 * MINUTE)) as u64) % batches == batch);
            let own = Vec::from_iter(own.rev().copied());
            if !own.is_empty() {
                in_parts = Model::from_bytes(updated(&in_parts, own).to_bytes()).unwrap();
            }
        }
        let all = incidents::Request { all: true, ..Default::default() };
        let [one, other] = [&at_once, &in_parts].map(|model| model.incidents(&all, &Run::new(0)).unwrap());
        prop_assert!(!one.is_empty());
        prop_assert_eq!(one, other);
        prop_assert_eq!(now(&at_once, pairs()), now(&in_parts, pairs()));
    }
}

#[test]
fn a_refit_keeps_the_incidents_from_before_the_measurements_that_it_is_given() {
    let factor = |user, service, round| match (user % ZONES, service) {
        (_, 3) if round >= NOW + 90 => 6.0,
        (0, 1 | 4 | 7) if round < NOW + 30 => 4.0,
        _ => 1.0,
    };
    let old = updated(&FITTED, rounds(NOW..NOW + 400, factor));
    let all = |model: &Model| {
        let found =
            model.incidents(&incidents::Request { all: true, ..Default::default() }, &Run::new(0)).unwrap();
        Vec::from_iter(found.into_iter().map(|one| (one.user, one.service, one.kind, one.since, one.until)))
    };
    assert_eq!((all(&old).len(), blamed(&old)), (2, vec!["service * s3 worse".into()]));

    // From after the first incident. Most of what is left of the slow service is from its own.
    let data = dataset(rounds(NOW + 31..NOW + 400, factor));
    let new =
        Model::from_bytes(old.refit(vec![(data, 0)], old.spec(), &Run::new(0)).unwrap().to_bytes()).unwrap();
    assert_eq!(all(&new), all(&old));
    assert_within(factors(&new, |_, s| s == 3), 5.0, 7.0);
    assert!(!old.has_incident_that_ends_in(&new));

    let plain = fit("variational", &old.dataset());
    assert!(old.has_incident_that_ends_in(&plain));
}
