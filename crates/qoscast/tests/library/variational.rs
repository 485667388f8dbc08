//! What the default model promises beyond the conformance suite, on simulated data.

use qoscast::core::split;
use qoscast::{Basis, Dataset, Entities, Model, Observation, Run, Simulation};

use crate::support::*;

const NAME: &str = "variational";

#[test]
fn hop_counts_are_predicted_as_whole_numbers() {
    let (train, test) =
        divide(&map_values(&simulated(30, 40, 1000), |row| (row.value.ln() * 2.0).round()), 0.8);
    let model = fit(NAME, &train);
    let answers = ask(&model, &cells(&model, &test));
    assert!(
        answers.prediction.iter().chain(answers.quantiles.iter().flatten()).all(|value| value.fract() == 0.0)
    );
    let exact = answers.prediction.iter().zip(&test.rows).filter(|(hops, row)| **hops == row.value).count();
    assert!(2 * exact > test.rows.len(), "{exact} of {}", test.rows.len());
}

#[test]
fn a_narrow_range_far_from_zero_is_resolved() {
    let (train, test) =
        divide(&map_values(&simulated(30, 40, 1000), |row| 99.0 + row.value.ln() / 10.0), 0.8);
    assert!(mae(&fit(NAME, &train), &test) < 0.6 * mae(&fit("imean", &train), &test));
}

#[test]
fn a_well_measured_pair_gets_its_own_quantiles() {
    let mut data = simulated(20, 30, 400);
    let cell = data.rows[0];
    data.rows.extend((0..3000).map(|i| Observation { value: 1000.0 + i as f32 / 30.0, ..cell }));
    let answers = ask(&fit(NAME, &data), &[cell.query()]);
    let found = [answers.quantiles[0][0], answers.prediction[0], answers.quantiles[1][0]];
    assert!(
        found.iter().zip([1010.0, 1050.0, 1090.0]).all(|(found, own)| (found - own).abs() < 1.0),
        "{found:?}"
    );
}

#[test]
fn a_symmetric_pair_informs_its_reverse() {
    let plan = Simulation { users: 30, rows: 300, mesh: true, ..Simulation::default() };
    let data = Dataset { symmetric: true, ..plan.dataset(&Run::new(1)).unwrap() };
    let (model, row) = (fit(NAME, &data), data.rows[0]);
    let reverse =
        model.cell(data.services.ids.name(row.service), data.users.ids.name(row.user), None).unwrap();
    assert_eq!(ask(&model, &[reverse]).basis, [Basis::Measured]);
}

/// (the rows of four fifths of the services, the rows of the others).
fn by_service(data: &Dataset) -> (Dataset, Dataset) {
    let mask: Vec<bool> = data.rows.iter().map(|row| row.service % 5 != 0).collect();
    (split::part(data, &mask, true), split::part(data, &mask, false))
}

#[test]
fn newcomers_are_predicted_from_attributes_and_then_learnt_by_an_update() {
    let (train, test) = divide(&simulated(60, 200, 6000), 0.7);
    let ((early, late), (old_test, new_test)) = (by_service(&train), by_service(&test));
    let model = fit(NAME, &early);
    assert_eq!(ask(&model, &cells(&model, &new_test)).basis[0], Basis::Attributes);
    let cold = mae(&model, &new_test);
    assert!(cold < 0.5 * mae(&fit("umean", &early), &new_test));

    let (updated, report) = model.update(&late, &Run::new(0)).unwrap();
    assert_eq!((report.new_services, report.new_users, report.refit_due), (40, 0, None));
    let (after, refitted) = (mae(&updated, &new_test), mae(&fit(NAME, &train), &new_test));
    assert!(after < 0.95 * cold && after < 1.05 * refitted, "{cold} {after} {refitted}");
    assert!(mae(&updated, &old_test) < 1.02 * mae(&model, &old_test));
    let loaded = Model::from_bytes(updated.to_bytes()).unwrap();
    assert_eq!(mae(&loaded, &test), mae(&updated, &test));
}

#[test]
fn attributes_given_after_the_fit_place_a_newcomer() {
    let data = simulated(60, 80, 2000);
    let model = fit(NAME, &data);
    let mut twin = Entities::default();
    twin.ids.intern("twin");
    for column in &data.users.columns {
        twin.column_mut(&column.name.to_uppercase()).set(0, column.get(3).unwrap());
    }
    let informed = model.with_attributes(&twin, &Entities::default());
    let row_of = |model: &Model, user: &str| {
        ask(
            model,
            &Vec::from_iter(
                data.services.ids.names().map(|service| model.cell(user, service, None).unwrap()),
            ),
        )
    };
    let gap = |model: &Model| -> f32 {
        row_of(model, "twin")
            .prediction
            .iter()
            .zip(row_of(model, "u3").prediction)
            .map(|(a, b)| (a - b).abs())
            .sum()
    };
    assert_eq!(
        (row_of(&model, "twin").basis[0], row_of(&informed, "twin").basis[0]),
        (Basis::Prior, Basis::Attributes)
    );
    assert!(gap(&informed) < 0.5 * gap(&model));
}

#[test]
fn a_thousand_small_updates_do_not_wear_the_model_down() {
    let (known, test) = divide(&simulated(60, 100, 5000), 0.7);
    let first = fit(NAME, &known.with_rows(known.rows[..1500].to_vec()));
    let mut model = first.clone();
    for rows in known.rows[1500..].chunks(2) {
        model = model.update(&known.with_rows(rows.to_vec()), &Run::new(0)).unwrap().0;
    }
    assert!(mae(&model, &test) < mae(&first, &test), "{} {}", mae(&model, &test), mae(&first, &test));
    assert!(first.refit_due().is_none() && model.refit_due().unwrap().contains("2000 measurements"));
}

#[test]
fn a_newcomer_that_is_unlike_its_attributes_is_no_incident() {
    let slow = map_values(&simulated(60, 80, 3000), |row| row.value * if row.user == 7 { 6.0 } else { 1.0 });
    let mask = Vec::from_iter(slow.rows.iter().map(|row| row.user != 7));
    let (model, run) = (fit(NAME, &split::part(&slow, &mask, true)), Run::new(0));
    let (own, later) = divide(&split::part(&slow, &mask, false), 0.6);
    let updated = model.update(&own, &run).unwrap().0;
    assert_eq!(updated.incidents(&Default::default(), &run).unwrap(), []);
    let [before, after] = [&model, &updated].map(|model| mae(model, &later));
    assert!(after < before, "{before} {after}");
}
