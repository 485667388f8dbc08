//! Plans for a network that changes.

use std::collections::HashSet;

use qoscast::core::{TimeKind, Timeline};
use qoscast::plan::{Probe, Reason, Request};
use qoscast::recommend::{self, Audience};
use qoscast::{Better, Dataset, Model, Observation, Run};

use crate::support::*;

const USERS: [&str; 3] = ["a", "b", "c"];
const SERVICES: usize = 12;
const FITTED_ROUNDS: i64 = 12;
const ROUND_MS: i64 = 10_000;

/// `s0` is the fastest, `s1` is close to it, and the others are far behind.
fn usual(service: &str) -> f32 {
    match service[1..].parse::<u8>().unwrap() {
        0 => 20.0,
        1 => 22.0,
        number => 30.0 * f32::from(number),
    }
}

/// Probes of (round, user, service), with noise of up to 4%.
fn probed(probes: &[(i64, String, String)], value: impl Fn(&str, &str) -> f32) -> Dataset {
    let noise = |i: usize, round: i64| {
        1.0 + (qoscast::core::stats::mix(round as u64 * 999 + i as u64) % 400) as f32 / 1e4
    };
    let rows = probes.iter().enumerate().map(|(i, (round, u, s))| (u, s, value(u, s) * noise(i, *round)));
    let (mut data, time) = (table(rows), |round: i64| 1_735_689_600_000 + round * ROUND_MS);
    data.rows.iter_mut().zip(probes).for_each(|(row, probe)| row.time = time(probe.0));
    let (first, last) = (probes[0].0, probes[probes.len() - 1].0);
    data.timeline = Some(Timeline::covering(TimeKind::Instant, time(first), time(last), ROUND_MS).unwrap());
    data
}

fn fitted() -> Model {
    let pairs = |round| {
        USERS.into_iter().flat_map(move |u| (0..SERVICES).map(move |s| (round, u.into(), format!("s{s}"))))
    };
    fit(
        "variational",
        &probed(&Vec::from_iter((0..FITTED_ROUNDS).flat_map(pairs)), |_, service| usual(service)),
    )
}

struct Fleet {
    model: Model,
    round: i64,
}

impl Fleet {
    fn new() -> Self {
        Self { model: fitted(), round: FITTED_ROUNDS }
    }

    fn plan(&self, each: usize) -> Vec<Probe> {
        let request = Request { budget: each * USERS.len(), per_user: Some(each), ..Request::default() };
        self.model.plan(&request, &Run::new(0)).unwrap()
    }

    /// Carries out so many plans of `each` probes a user.
    fn run(&mut self, rounds: usize, each: usize, value: impl Fn(&str, &str) -> f32) -> Vec<Probe> {
        let mut all = Vec::new();
        for _ in 0..rounds {
            let plan = self.plan(each);
            let probes = Vec::from_iter(plan.iter().map(|p| (self.round, p.user.clone(), p.service.clone())));
            self.model = self.model.update(&probed(&probes, &value), &Run::new(0)).unwrap().0;
            self.round += 1;
            all.extend(plan);
        }
        all
    }

    fn first_choices(&self) -> Vec<String> {
        let request = recommend::Request { top: Some(1), ..recommend::Request::new(Audience::AllUsers) };
        self.model.recommend(&request, &Run::new(0)).unwrap().into_iter().map(|one| one.service).collect()
    }
}

#[test]
fn probes_go_to_first_choices_and_close_seconds_and_no_pair_is_forgotten() {
    let probes = Fleet::new().run(60, 4, |_, service| usual(service));
    let count = |service: &str| probes.iter().filter(|probe| probe.service == service).count();
    assert_eq!((probes.len(), count("s0")), (60 * 12, 60 * 3));
    assert!(count("s1") > 3 * count("s11"), "{} {}", count("s1"), count("s11"));
    assert_eq!(HashSet::<_>::from_iter(probes.iter().map(|p| (&p.user, &p.service))).len(), 3 * SERVICES);
    assert!(
        probes.iter().all(|probe| (probe.reason == Some(Reason::FirstChoice)) == (probe.service == "s0"))
    );
}

#[test]
fn users_follow_within_three_rounds_when_a_first_choice_dies_slows_or_recovers() {
    let mut fleet = Fleet::new();
    for factor in [Observation::FAILED, 10.0] {
        let troubled = |_: &str, service: &str| usual(service) * if service == "s0" { factor } else { 1.0 };
        fleet.run(3, 3, troubled);
        assert_eq!(fleet.first_choices(), ["s1"; 3], "{factor}");
        let last = fleet.run(20, 3, troubled).split_off(19 * 9);
        assert_eq!(
            last.iter().filter(|p| p.service == "s0" && p.reason == Some(Reason::Displaced)).count(),
            3
        );
        fleet.run(3, 3, |_, service| usual(service));
        assert_eq!(fleet.first_choices(), ["s0"; 3], "{factor}");
        fleet.run(60, 3, |_, service| usual(service));
    }
}

#[test]
fn a_budget_of_one_still_finds_a_service_that_has_become_the_best() {
    let mut fleet = Fleet::new();
    fleet.run(60, 1, |_, service| if service == "s2" { 5.0 } else { usual(service) });
    assert_eq!(fleet.first_choices(), ["s2"; 3]);
}

#[test]
fn others_are_asked_to_witness_what_one_user_sees() {
    let mut fleet = Fleet::new();
    let failures = Vec::from_iter((0..5).map(|round| (FITTED_ROUNDS + round, "a".into(), "s9".into())));
    fleet.model = fleet.model.update(&probed(&failures, |_, _| Observation::FAILED), &Run::new(0)).unwrap().0;
    let asked = fleet.plan(3).into_iter().filter(|probe| probe.reason == Some(Reason::Suspect));
    let asked = HashSet::from_iter(asked.map(|probe| format!("{} {}", probe.user, probe.service)));
    assert_eq!(asked, HashSet::from(["b s9", "c s9"].map(String::from)));
}

#[test]
fn a_plan_keeps_to_its_candidates_tries_new_ones_and_knows_which_way_is_better() {
    let (model, pairs) = (fitted(), ["s3", "s5", "s8", "new"].map(|service| ("a".into(), service.into())));
    for (better, first) in [(Better::Lower, "s3"), (Better::Higher, "s8")] {
        let request = Request {
            budget: 2,
            candidates: Some(pairs.to_vec()),
            better: Some(better),
            ..Request::default()
        };
        let probes = model.plan(&request, &Run::new(0)).unwrap();
        assert_eq!(Vec::from_iter(probes.iter().map(|probe| &probe.service)), [first, "new"]);
    }
}

#[test]
fn a_refit_at_the_start_of_an_outage_does_not_delay_a_lone_witness() {
    let round = |round: i64| (0..SERVICES).map(move |service| (round, "a".into(), format!("s{service}")));
    let mut data = probed(&Vec::from_iter((0..8).flat_map(round)), |_, service| usual(service));
    data.rows.iter_mut().skip(5 * SERVICES).step_by(SERVICES).for_each(|row| row.value = Observation::FAILED);
    let (earlier, later) = data.rows.split_at(6 * SERVICES);
    let model = fit("variational", &data.with_rows(earlier.to_vec()));
    let model = model.update(&data.with_rows(later.to_vec()), &Run::new(0)).unwrap().0;
    assert_eq!(Fleet { model, round: 8 }.first_choices(), ["s1"]);
}
