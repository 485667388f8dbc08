//! What holds for every model of this crate, beyond the library's conformance suite.

use qoscast_core::settings::{Preset, parse_assignment, resolve};
use qoscast_core::stats::median;
use qoscast_core::{Cell, Error, Estimator, Predictor, Row, Run, Settings, Shape, Store, Training};

use crate::testing::Sample;
use crate::*;

macro_rules! for_all_models {
    ($check:ident) => {
        for_all_models!($check: Qosmgaa, Pdsnet, Ncf, Ldcf, Deepfm, Wdl, Dcn, DcnV2, DcnLdif, Graphmf, Qosgnn, Nfmf, Ncrl, HsaNet)
    };
    ($check:ident: $($model:ident),*) => {{ $($check::<$model>();)* }};
}

fn configured<E: Estimator>(preset: Preset, changes: &str) -> E {
    let changes: Vec<_> = changes.split_whitespace().map(|text| parse_assignment(text).unwrap()).collect();
    resolve(preset, &changes).unwrap()
}

fn predictions(model: &dyn Predictor, rows: &[Row]) -> Vec<f32> {
    let mut out = vec![0.0; rows.len()];
    model.predict(&rows.iter().map(Row::cell).collect::<Vec<Cell>>(), &mut out);
    out
}

fn mean_error(model: &dyn Predictor, rows: &[Row]) -> f32 {
    let errors = predictions(model, rows).into_iter().zip(rows).map(|(value, row)| (value - row.value).abs());
    errors.sum::<f32>() / rows.len() as f32
}

/// Returns the predictions for the held-out rows.
fn learns_and_reloads<E: Estimator>(changes: &str) -> Vec<f32> {
    let (sample, estimator) = (Sample::new(), configured::<E>(Preset::Fast, changes));
    let model = estimator.fit(&sample.training(), &Run::new(1)).unwrap();
    let error = mean_error(&model, &sample.held_out);
    let middle = median(&mut sample.held_out.iter().map(|row| row.value).collect::<Vec<f32>>());
    let of_median = sample.held_out.iter().map(|row| (row.value - middle).abs()).sum::<f32>()
        / sample.held_out.len() as f32;
    assert!(error < 0.4 * of_median, "{} {changes}: {error} against {of_median}", E::NAME);

    let mut store = Store::default();
    model.save(&mut store.writer());
    let shape = sample.training().shape;
    assert!(estimator.load(&store.reader(), Shape { users: shape.users + 1, ..shape }).is_err());
    let loaded = estimator.load(&store.reader(), shape).unwrap();
    let one_by_one: Vec<f32> = sample.held_out.chunks(1).flat_map(|row| predictions(&loaded, row)).collect();
    assert_eq!(one_by_one, predictions(&model, &sample.held_out), "{} {changes}", E::NAME);
    one_by_one
}

#[test]
fn a_loaded_model_answers_one_pair_exactly_as_the_fitted_one_does_in_a_batch() {
    fn check<E: Estimator>() {
        learns_and_reloads::<E>("");
    }
    for_all_models!(check);
}

fn assert_all_differ(results: &[Vec<f32>]) {
    for (index, result) in results.iter().enumerate() {
        assert!(!results[..index].contains(result), "variant {index} changes nothing");
    }
}

#[test]
fn every_ablation_of_qosmgaa_learns_and_has_an_effect() {
    let variants = ["", "order=0", "order=1", "order=3", "heads=4", "lambda=0.5", "tau=2", "adversary=false"];
    let more = ["negatives=continuous", "joint_norm=true", "loss=mse", "dropout=0", "attributes=none"];
    assert_all_differ(
        &variants.into_iter().chain(more).map(learns_and_reloads::<Qosmgaa>).collect::<Vec<_>>(),
    );
}

#[test]
fn every_ablation_of_pdsnet_learns_and_has_an_effect() {
    let variants = ["", "delta=1", "delta=1 literal=true", "lambda=1", "lambda2=1", "lambda3=1"];
    let more =
        ["probabilistic=false", "deep_supervision=false", "probabilistic=false deep_supervision=false"];
    assert_all_differ(
        &variants.into_iter().chain(more).map(learns_and_reloads::<Pdsnet>).collect::<Vec<_>>(),
    );
}

#[test]
fn the_second_task_the_residual_units_and_the_hidden_states_have_an_effect() {
    assert_all_differ(&["", "lambda=0"].map(learns_and_reloads::<Nfmf>));
    assert_all_differ(&["", "layers=0"].map(learns_and_reloads::<Ncrl>));
    assert_all_differ(&["", "states=2", "attributes=none"].map(learns_and_reloads::<HsaNet>));
}

#[test]
fn the_defaults_learn_five_rows() {
    fn check<E: Estimator>() {
        let sample = Sample::new();
        let rows = [(0, 0, 1.0), (0, 1, 2.0), (1, 0, 3.0), (1, 2, 4.0), (2, 1, 5.0)]
            .map(|(user, service, value)| Row { user, service, time: 0, value });
        let model = E::default().fit(&Training { rows: &rows, ..sample.training() }, &Run::new(1)).unwrap();
        assert!(mean_error(&model, &rows) < 0.6, "{}: {}", E::NAME, mean_error(&model, &rows));
    }
    // The features of `dcn-ldif` leave out a row's own value, so it cannot learn rows by heart.
    for_all_models!(check: Qosmgaa, Pdsnet, Ncf, Ldcf, Deepfm, Wdl, Dcn, DcnV2, Graphmf, Qosgnn, Nfmf, Ncrl, HsaNet);
}

#[test]
fn a_refit_learns_the_held_out_rows_unless_turned_off() {
    let sample = Sample::new();
    let (all, run) = (sample.training(), Run::new(1));
    // One user stands out, and the first fit does not see its rows.
    let mut rows = sample.rows.clone();
    rows.iter_mut().filter(|row| row.user == 0).for_each(|row| row.value += 5.0);
    let (raised, rest) = rows.split_at(rows.partition_point(|row| row.user == 0));
    let errors = ["refit=0", "refit=60"].map(|changes| {
        let estimator = configured::<Ldcf>(Preset::Fast, changes);
        let first =
            estimator.fit(&Training { rows: rest, validation: &sample.held_out, ..all }, &run).unwrap();
        mean_error(&estimator.refit(first, &Training { rows: &rows, ..all }, &run).unwrap(), raised)
    });
    assert!(errors[0] > 4.0 && errors[1] < 2.0, "{errors:?}");
}

#[test]
fn a_few_huge_values_do_not_drown_the_rest() {
    let sample = Sample::new();
    // In the unit that the library hands over, where the standard deviation is about 1.
    let shrunk =
        |rows: &[Row]| rows.iter().map(|row| Row { value: row.value / 1000.0, ..*row }).collect::<Vec<_>>();
    let mut rows = shrunk(&sample.rows);
    rows.iter_mut().step_by(97).for_each(|row| row.value = 10.0);
    let model = Ldcf::fast().fit(&Training { rows: &rows, ..sample.training() }, &Run::new(1)).unwrap();
    let error = 1000.0 * mean_error(&model, &shrunk(&sample.held_out));
    assert!(error < 0.2, "{error}");
}

#[test]
fn threads_and_fits_side_by_side_change_no_bit() {
    // Large enough for the products and the optimizer to be shared among threads.
    let (sample, estimator) = (Sample::new(), configured::<Pdsnet>(Preset::Default, "epochs=1"));
    let fit = || predictions(&estimator.fit(&sample.training(), &Run::new(1)).unwrap(), &sample.held_out);
    let pool = |threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
    let (alone, (first, second)) = (pool(1).install(fit), pool(3).join(fit, fit));
    assert!(alone == first && alone == second);
}

#[test]
fn too_much_data_is_refused_with_a_model_that_takes_it() {
    fn check<E: Estimator>() {
        let refused =
            |users, rows| match E::default().check_size(Shape { users, services: 5000, slices: 1 }, rows) {
                Err(Error::Limit(message)) => message.to_string().contains("variational"),
                other => other.is_err(),
            };
        assert!(refused(50_000_000, 1000) && refused(10_000, 40_000_000), "{}", E::NAME);
        // Repeated measurements of few pairs cost nothing.
        assert!(!refused(1000, 1_000_000_000), "{}", E::NAME);
    }
    for_all_models!(check);
    assert!(Qosmgaa::default().check_size(Shape { users: 1_000_000, services: 10, slices: 1 }, 10).is_err());
}
