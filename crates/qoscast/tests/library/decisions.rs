//! Rankings and plans.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use qoscast::recommend::{Audience, Criterion, Recommendation, Request};
use qoscast::{Better, Dataset, Model, Observation, Query, Run, Simulation, plan};

use crate::support::*;

/// Two users who each probe every service 200 times; `value` gets the user, the service and the turn.
fn probed(services: &[&'static str], value: impl Fn(&str, &str, usize) -> f32) -> Dataset {
    let pairs = ["a", "b"].into_iter().flat_map(|user| services.iter().map(move |&service| (user, service)));
    let value = &value;
    table(
        pairs.flat_map(|(user, service)| {
            (0..200).map(move |turn| (user, service, value(user, service, turn)))
        }),
    )
}

fn rank(model: &Model, audience: Audience, criterion: Criterion, better: Better) -> Vec<Recommendation> {
    let mut request = Request { better: Some(better), ..Request::new(audience) };
    match criterion {
        Criterion::Quantile(level) => request.quantile = Some(level),
        Criterion::Slo(limit) => request.slo.push(limit.to_string()),
        Criterion::AllOf(_) => unreachable!("the models here have one metric"),
    }
    model.recommend(&request, &Run::new(0)).unwrap()
}

fn order(model: &Model, criterion: Criterion, better: Better) -> Vec<String> {
    rank(model, Audience::User("a".into()), criterion, better).into_iter().map(|one| one.service).collect()
}

#[test]
fn each_criterion_has_its_own_winner() {
    let data = probed(&["spiky", "steady"], |_, service, turn| match (service, turn % 5) {
        ("spiky", 0) => 900.0,
        ("spiky", _) => 10.0 + turn as f32 / 100.0,
        _ => 50.0 + turn as f32 / 100.0,
    });
    let model = fit("variational", &data);
    assert_eq!(order(&model, Criterion::Quantile(0.5), Better::Lower), ["spiky", "steady"]);
    assert_eq!(order(&model, Criterion::Quantile(0.95), Better::Lower), ["steady", "spiky"]);
    assert_eq!(order(&model, Criterion::Quantile(0.5), Better::Higher), ["steady", "spiky"]);
    assert_eq!(order(&model, Criterion::Slo(500.0), Better::Higher), ["spiky", "steady"]);
    let chances = rank(&model, Audience::User("a".into()), Criterion::Slo(100.0), Better::Lower);
    assert!(chances[0].score.unwrap() > 0.98 && (chances[1].score.unwrap() - 0.8).abs() < 0.01);
}

#[test]
fn a_fast_service_that_mostly_fails_comes_last() {
    let data = probed(&["flaky", "slow"], |_, service, turn| match (service, turn % 10) {
        ("flaky", 0) => 5.0,
        ("flaky", _) => Observation::FAILED,
        _ => 100.0 + turn as f32,
    });
    for name in ["variational", "imean"] {
        let model = fit(name, &data);
        for criterion in [Criterion::Quantile(0.5), Criterion::Quantile(0.95), Criterion::Slo(250.0)] {
            assert_eq!(
                order(&model, criterion.clone(), Better::Lower),
                ["slow", "flaky"],
                "{name} {criterion:?}"
            );
        }
        let answers = ask(&model, &["a", "newcomer"].map(|user| model.cell(user, "flaky", None).unwrap()));
        let rates = answers.failure_rate.unwrap();
        assert!((rates[0] - 0.9).abs() < 0.02 && rates[1] > 0.5, "{name}: {rates:?}");
        assert_eq!(answers.prediction[0], 5.0, "{name}");
    }
}

#[test]
fn a_group_meets_an_slo_as_often_as_its_users_do() {
    let mut data =
        probed(&["x"], |user, _, turn| if user == "a" { 10.0 } else { 500.0 } + turn as f32 / 50.0);
    (0..2).for_each(|user| Arc::make_mut(&mut data.users).column_mut("Region").set(user, "north"));
    let model = fit("variational", &data);
    let group = &rank(&model, Audience::GroupBy("region".into()), Criterion::Slo(100.0), Better::Lower)[0];
    assert_eq!(group.group.as_deref(), Some("north"));
    assert!((group.score.unwrap() - 0.5).abs() < 0.01 && group.low < 15.0 && group.high > 500.0, "{group:?}");
}

#[test]
fn a_machine_is_not_told_to_call_or_probe_itself() {
    let data = Simulation { users: 12, rows: 60, mesh: true, ..Simulation::default() }
        .dataset(&Run::new(0))
        .unwrap();
    let model = fit("imean", &data);
    let all = model
        .recommend(&Request { top: Some(99), ..Request::new(Audience::AllUsers) }, &Run::new(0))
        .unwrap();
    assert!(all.len() == 12 * 11 && all.iter().all(|one| one.user.as_ref() != Some(&one.service)));
    let probes = model.plan(&plan::Request { budget: 999, ..Default::default() }, &Run::new(0)).unwrap();
    assert_eq!(probes.len(), 12 * 11 - 60);
}

#[test]
fn a_plan_keeps_its_budgets_and_leaves_out_measured_pairs() {
    // The second matrix is too large for every pair to be scored.
    for (data, name) in [(simulated(30, 40, 500), "variational"), (simulated(3000, 2000, 20_000), "imean")] {
        let model = fit(name, &data);
        let request = plan::Request { budget: 50, per_user: Some(2), ..Default::default() };
        let probes = model.plan(&request, &Run::new(0)).unwrap();
        let pairs: HashSet<_> =
            probes.iter().map(|p| model.cell(&p.user, &p.service, None).unwrap()).collect();
        assert_eq!(pairs.len(), 50);
        assert!(data.rows.iter().all(|row| !pairs.contains(&Query { time: Query::PRESENT, ..row.query() })));
        let mut per_user = HashMap::new();
        probes.iter().for_each(|probe| *per_user.entry(&probe.user).or_insert(0) += 1);
        assert!(per_user.values().all(|&count| count <= 2));
        assert!(probes.is_sorted_by(|a, b| a.gain >= b.gain));
    }
}

#[test]
fn with_time_recent_pairs_are_left_out_on_request() {
    let mut data = table([("a", "old", 1.0), ("a", "recent", 2.0)]);
    data.timeline = Some(qoscast::core::Timeline::numbered(20));
    data.rows[1].time = 19;
    let probes = fit("variational", &data)
        .plan(&plan::Request { budget: 5, recent: Some(5), ..Default::default() }, &Run::new(0));
    assert_eq!(Vec::from_iter(probes.unwrap().into_iter().map(|probe| probe.service)), ["old"]);
}
