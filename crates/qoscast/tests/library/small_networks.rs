//! The default model on simulated meshes and fleets, where the fastest pairs matter most.

use std::sync::Arc;

use qoscast::core::stats::{median, mix};
use qoscast::evaluate::{self, Request};
use qoscast::{Dataset, Model, ModelSpec, Observation, Preset, Run, plan};

use crate::support::*;

const NAME: &str = "variational";

/// From −1 to 1.
fn draw(a: u64, b: u64) -> f32 {
    (mix(mix(a) ^ b) % 2001) as f32 / 1000.0 - 1.0
}

fn all_pairs(users: u64, services: u64) -> impl Iterator<Item = (u64, u64)> {
    (0..users).flat_map(move |user| (0..services).map(move |service| (user, service)))
}

/// Hosts `h0`, `h1` and so on, in that order on both sides.
fn mesh(hosts: u64, value: impl Fn(u64, u64) -> f32) -> Dataset {
    let data = table(all_pairs(hosts, hosts).map(|(a, b)| (format!("h{a}"), format!("h{b}"), value(a, b))));
    filtered(&data, |row| row.user != row.service)
}

fn filtered(data: &Dataset, keep: impl Fn(&Observation) -> bool) -> Dataset {
    data.with_rows(data.rows.iter().copied().filter(keep).collect())
}

/// Gives both sides an attribute, by the number of the entity.
fn describe(data: &mut Dataset, column: &str, value: impl Fn(u64) -> String) {
    for side in [&mut data.users, &mut data.services].map(Arc::make_mut) {
        (0..side.len() as u32).for_each(|entity| side.column_mut(column).set(entity, &value(entity.into())));
    }
}

fn relative_error(model: &Model, test: &Dataset) -> f32 {
    let answers = ask(model, &cells(model, test)).prediction;
    median(&mut Vec::from_iter(
        answers.iter().zip(&test.rows).map(|(own, row)| (own / row.value - 1.0).abs()),
    ))
}

fn longitude(host: u64) -> f32 {
    80.0 * draw(host, 1)
}

/// Hosts along the equator, each with a delay of its own, and the same value in both directions.
fn along_the_equator(hosts: u64) -> Dataset {
    let own = |host| 12.0 + 10.0 * draw(host, 2);
    mesh(hosts, |a, b| {
        ((longitude(a) - longitude(b)).abs() + own(a) + own(b)) * (1.0 + 0.1 * draw(a.min(b), 100 + a.max(b)))
    })
}

fn with_positions(mut data: Dataset) -> Dataset {
    describe(&mut data, "latitude", |_| "0".into());
    describe(&mut data, "longitude", |host| longitude(host).to_string());
    data
}

#[test]
fn a_zone_is_told_from_its_neighbour_beside_far_regions() {
    let (zone, region) = (|host| host / 6, |host| host / 18);
    let mut data = mesh(54, |a, b| {
        let usual =
            if zone(a) == zone(b) { 0.2 } else { 0.8 + 70.0 * u64::abs_diff(region(a), region(b)) as f32 };
        usual * (1.0 + 0.04 * draw(a, b))
    });
    describe(&mut data, "zone", |host| format!("z{}", zone(host)));
    describe(&mut data, "region", |host| format!("r{}", region(host)));
    let (train, test) = divide(&data, 0.25);
    let model = fit(NAME, &train);
    for range in [0.0..0.5, 0.5..2.0, 2.0..200.0] {
        let error = relative_error(&model, &filtered(&test, |row| range.contains(&row.value)));
        assert!(error < 0.05, "{range:?}: {error}");
    }
}

#[test]
fn values_are_resolved_over_five_orders_of_magnitude() {
    let value = |(a, b)| (format!("u{a}"), format!("s{b}"), 10_f32.powf(1.5 * (draw(a, 1) + draw(b, 2))));
    let (train, test) = divide(&table(all_pairs(50, 50).map(value)), 0.6);
    let model = fit(NAME, &train);
    for range in [0.003..0.1, 0.1..10.0, 10.0..300.0] {
        let error = relative_error(&model, &filtered(&test, |row| range.contains(&row.value)));
        assert!(error < 0.15, "{range:?}: {error}");
    }
}

#[test]
fn a_mesh_is_found_without_being_declared() {
    let one_way = filtered(&along_the_equator(80), |row| {
        (row.user < row.service) == (draw((row.user + row.service).into(), 3) > 0.0)
    });
    let (train, test) = divide(&one_way, 0.2);
    let unrelated = |data: &Dataset| {
        let services =
            qoscast::Entities { ids: (0..80).map(|i| format!("s{i}")).collect(), columns: Vec::new() };
        Dataset { services: Arc::new(services), ..data.clone() }
    };
    let (found, apart) =
        (mae(&fit(NAME, &train), &test), mae(&fit(NAME, &unrelated(&train)), &unrelated(&test)));
    assert!(found < 0.8 * apart, "{found} {apart}");
}

#[test]
fn directions_that_differ_stay_apart() {
    let own = |host| 20.0 + 15.0 * draw(host, 2);
    let data = mesh(40, |a, b| own(a) * own(b) * if a % 2 == 0 { 3.0 } else { 1.0 });
    let known = |row: &Observation| draw(row.user.into(), 7 + u64::from(row.service)) > 0.0;
    let model = fit(NAME, &filtered(&data, known));
    let error =
        relative_error(&model, &filtered(&data, |row| !known(row) && (row.user + row.service) % 2 == 1));
    assert!(error < 0.1, "{error}");
}

#[test]
fn a_measurement_informs_its_reverse_unless_it_is_wrong() {
    let data = along_the_equator(40);
    let known = |row: &Observation| draw(row.user.into(), 7 + u64::from(row.service)) > 0.0;
    let flipped = |row: &Observation| Observation { user: row.service, service: row.user, ..*row };
    let (mut train, test) =
        (filtered(&data, known), filtered(&data, |row| !known(row) && known(&flipped(row))));
    let wrong = flipped(&test.rows[0]);
    train.rows.iter_mut().filter(|row| **row == wrong).for_each(|row| row.value *= 10.0);
    let model = Model::from_bytes(fit(NAME, &train).to_bytes()).unwrap();
    assert!(relative_error(&model, &test) < 0.01);
    assert!(relative_error(&model, &test.with_rows(vec![test.rows[0]])) < 0.3);
}

#[test]
fn a_machine_that_joins_a_mesh_as_a_user_is_learnt_as_a_service_too() {
    let data = along_the_equator(40);
    let joins = |host: u32| host >= 36;
    let model = fit(NAME, &filtered(&data, |row| !joins(row.user) && !joins(row.service)));
    let measured = filtered(&data, |row| joins(row.user) && row.service < 18);
    let asked = filtered(&data, |row| joins(row.service) && (18..36).contains(&row.user));
    let updated = model.update(&measured, &Run::new(0)).unwrap().0;
    let (before, after) = (mae(&model, &asked), mae(&updated, &asked));
    assert!(after < 0.7 * before, "{before} {after}");
}

#[test]
fn the_process_helps_where_near_hosts_are_alike_and_is_saved() {
    // Routes take detours that vary smoothly from place to place.
    let wave = |host| (longitude(host) / 15.0).sin();
    let data = mesh(50, |a, b| (5.0 + (longitude(a) - longitude(b)).abs()) * (0.4 * wave(a) * wave(b)).exp());
    let (train, test) = divide(&with_positions(data), 0.2);
    let without = ModelSpec::new(NAME, Preset::Fast, &[("process_pairs".into(), 0.into())]).unwrap();
    let (model, networks) = (fit(NAME, &train), Model::fit(&train, &without, &Run::new(1)).unwrap());
    assert!(
        mae(&model, &test) < 0.9 * mae(&networks, &test),
        "{} {}",
        mae(&model, &test),
        mae(&networks, &test)
    );
    assert_eq!(mae(&Model::from_bytes(model.to_bytes()).unwrap(), &test), mae(&model, &test));
}

#[test]
fn a_plan_goes_to_unknown_services_before_noisy_ones() {
    // Services 0 to 4 are well measured and noisy; the others are steady, and 35 to 39 are not measured.
    let value = |(user, service): (u64, u64)| {
        let noise = if service < 5 { 0.5 } else { 0.02 };
        let usual = if service < 5 { 100.0 } else { 100.0 + 35.0 * draw(service, 1) };
        (format!("u{user}"), format!("s{service}"), usual * (1.0 + noise * draw(user, 50 + service)))
    };
    let data = table(all_pairs(150, 40).map(value));
    let known = |row: &Observation| row.service < 35 && !(row.user + row.service).is_multiple_of(4);
    let model = fit(NAME, &filtered(&data, known));
    let probes = model.plan(&plan::Request { budget: 10, ..Default::default() }, &Run::new(0)).unwrap();
    let unknown = probes.iter().filter(|probe| probe.service[1..].parse::<u32>().unwrap() >= 35).count();
    assert!(unknown >= 7, "{probes:?}");
}

#[test]
fn an_evaluation_with_positions_has_the_distance_line_and_the_error_of_the_fastest() {
    let on_the_line = |a, b| 5.0 + (longitude(a) - longitude(b)).abs();
    let train = with_positions(mesh(20, on_the_line));
    // The fastest tenth of the test rows is twice as fast as the line says.
    let limit =
        qoscast::core::stats::quantile(&mut Vec::from_iter(train.rows.iter().map(|row| row.value)), 0.1);
    let test = map_values(&train, |row| if row.value < limit { row.value / 2.0 } else { row.value });
    let request = Request { models: vec![fast("imean")], test: Some(vec![test]), ..Request::default() };
    let results = evaluate::evaluate(&[train], &request, &Run::new(0)).unwrap();
    let (line, scores) = (&results[1], &results[1].trials[0].scores);
    assert!(line.model == "distance line" && line.baseline);
    assert!(
        scores.errors.mre.unwrap() < 1e-3 && (scores.fastest_mre.unwrap() - 1.0).abs() < 1e-3,
        "{scores:?}"
    );
    assert_eq!(
        evaluate::evaluate(&[mesh(20, on_the_line)], &Request { test: None, ..request }, &Run::new(0))
            .unwrap()
            .len(),
        1
    );
}
