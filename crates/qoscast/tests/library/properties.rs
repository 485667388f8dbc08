//! Seeded property tests of the splits and the model file.

use std::collections::HashMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use qoscast::core::split::{self, Denominator, Split};
use qoscast::{Dataset, Error, Model, Observation, Run, Side, Simulation};

use crate::support::*;

/// Measurements among few machines, so that cells repeat and pairs come in both directions.
fn mesh() -> impl Strategy<Value = Dataset> {
    let rows = prop::collection::vec((0..12_u8, 0..12_u8, 0.0..1e4_f32), 60..200);
    rows.prop_map(|rows| {
        table(rows.into_iter().map(|(from, to, value)| (from.to_string(), to.to_string(), value)))
    })
}

fn saved() -> &'static [u8] {
    static BYTES: std::sync::LazyLock<Vec<u8>> =
        std::sync::LazyLock::new(|| fit("variational", &simulated(8, 9, 40)).to_bytes());
    &BYTES
}

proptest! {
    #![proptest_config(Config { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_split_keeps_repeats_and_directions_together(data in mesh(), seed: u64, share in 0.2..0.8) {
        let mask = Split::Density { share, of: Denominator::Observed }.training_mask(&data, seed).unwrap();
        let (mut sides, mut cells) = (HashMap::new(), HashMap::new());
        for (row, &train) in data.rows.iter().zip(&mask) {
            let mut pair = [data.users.ids.name(row.user), data.services.ids.name(row.service)];
            pair.sort_unstable();
            prop_assert_eq!(*sides.entry(pair).or_insert(train), train);
            cells.insert(row.query(), train);
        }
        let trained = cells.values().filter(|&&train| train).count();
        prop_assert!(trained.abs_diff((share * cells.len() as f64) as usize) <= 1);
    }

    #[test]
    fn a_split_does_not_depend_on_the_order_of_the_rows(data in mesh(), seed: u64) {
        let names = |row: &Observation| (data.users.ids.name(row.user), data.services.ids.name(row.service), row.value);
        let reversed = table(data.rows.iter().rev().map(names));
        for split in [
            Split::Density { share: 0.5, of: Denominator::Observed },
            Split::Fold { index: 1, folds: 3 },
            Split::ColdStart { side: Side::Service, share: 0.3 },
        ] {
            let [mask, mut other] = [&data, &reversed].map(|data| split.training_mask(data, seed).unwrap());
            other.reverse();
            prop_assert_eq!(mask, other);
        }
        let [a, b] = [&data, &reversed].map(|data| split::sorted(data, data.rows.clone()).fingerprint());
        prop_assert_eq!(a, b);
    }

    #[test]
    fn a_cold_start_keeps_its_newcomers_out_of_training(data in mesh(), seed: u64, symmetric: bool) {
        let data = Dataset { symmetric, ..data };
        let mask = Split::ColdStart { side: Side::User, share: 0.25 }.training_mask(&data, seed).unwrap();
        let [train, test] = [true, false].map(|train| split::part(&data, &mask, train));
        let ends = |row: &Observation| {
            Vec::from_iter([data.users.ids.name(row.user)].into_iter().chain(symmetric.then(|| data.services.ids.name(row.service))))
        };
        let known = Vec::from_iter(train.rows.iter().flat_map(ends));
        prop_assert!(test.rows.iter().all(|row| ends(row).iter().any(|id| !known.contains(id))));
        prop_assert!(symmetric || test.measured(Side::User) == (0.25 * data.measured(Side::User) as f64).round() as usize);
    }

    #[test]
    fn folds_test_each_row_once(data in mesh(), seed: u64, folds in 2..8_u32) {
        let masks = Vec::from_iter((0..folds).map(|index| Split::Fold { index, folds }.training_mask(&data, seed).unwrap()));
        prop_assert!((0..data.rows.len()).all(|row| masks.iter().filter(|mask| !mask[row]).count() == 1));
    }

    #[test]
    fn any_data_survives_the_model_file(data in mesh()) {
        let model = fit("umean", &data);
        let asked = cells(&model, &data);
        prop_assert_eq!(ask(&Model::from_bytes(model.to_bytes()).unwrap(), &asked), ask(&model, &asked));
    }

    #[test]
    fn a_truncated_file_is_refused(end in 0..saved().len()) {
        prop_assert!(matches!(Model::from_bytes(saved()[..end].to_vec()), Err(Error::ModelFile(_))));
    }

    #[test]
    fn an_altered_file_is_refused(at in prop_oneof![0..3000_usize, 0..saved().len()], bit in 0..8_u8) {
        let mut bytes = saved().to_vec();
        bytes[at] ^= 1_u8 << bit;
        prop_assert!(matches!(Model::from_bytes(bytes), Err(Error::ModelFile(_))));
    }
}

#[test]
fn a_newer_file_asks_for_an_upgrade() {
    let (mut bytes, key) = (saved().to_vec(), br#"format_version\":"#);
    let at = bytes.windows(key.len()).position(|window| window == key).unwrap() + key.len();
    bytes[at] = b'9';
    let message = Model::from_bytes(bytes).err().unwrap().to_string();
    assert!(message.contains("version 9") && message.contains("upgrade"), "{message}");
}

#[test]
fn a_file_with_a_sound_checksum_and_an_impossible_mean_is_refused() {
    use qoscast::core::model_file;
    let sound = fit("umean", &simulated(8, 9, 40)).to_bytes();
    for (mean, loads) in [(5.0, true), (f32::INFINITY, false), (3e38, false)] {
        let (manifest, mut store): (serde_json::Value, _) = model_file::read(sound.clone()).unwrap();
        store.writer().scope("model").put("user_means", &[mean; 8]);
        let mut altered = Vec::new();
        model_file::write(&manifest, &store, &mut altered).unwrap();
        assert_eq!(Model::from_bytes(altered).is_ok(), loads, "{mean}");
    }
}

#[test]
fn a_default_model_with_any_one_wild_number_is_refused_or_answers_soundly() {
    use qoscast::core::model_file;
    use serde_json::{Value, json};

    fn pointers(json: &Value, path: String) -> Vec<String> {
        match json {
            Value::Array(items) => {
                (0..).zip(items).flat_map(|(i, item)| pointers(item, format!("{path}/{i}"))).collect()
            }
            Value::Object(map) => {
                map.iter().flat_map(|(key, item)| pointers(item, format!("{path}/{key}"))).collect()
            }
            _ => vec![path],
        }
    }
    let plan =
        Simulation { users: 6, services: 8, rows: 400, repeats: 8, slices: 8, ..Simulation::default() };
    let data = plan.dataset(&Run::new(0)).unwrap();
    let later =
        |row: &Observation| Observation { time: row.time + 7_200_000, value: 9.0 * row.value, ..*row };
    let slower = data.with_rows(data.rows.iter().map(later).collect());
    let model = fit("variational", &data).update(&slower, &Run::new(0)).unwrap().0;
    let (sound, asked) = (model.to_bytes(), cells(&model, &data));
    let is_refused = |alter: &dyn Fn(&mut qoscast::core::Writer)| {
        let (manifest, mut store): (Value, _) = model_file::read(sound.clone()).unwrap();
        alter(&mut store.writer());
        let mut altered = Vec::new();
        model_file::write(&manifest, &store, &mut altered).unwrap();
        Model::from_bytes(altered).map(|model| ask(&model, &asked)).is_err()
    };
    let (_, store): (Value, _) = model_file::read(sound.clone()).unwrap();
    for name in [
        "model.answer",
        "live.state",
        "live.baselines.typical",
        "live.log.causes",
        "live.recent.limits",
        "live.failures.memory",
    ] {
        let whole: Value = store.reader().get_json(name).unwrap();
        for pointer in pointers(&whole, String::new()) {
            for wild in [json!(-1), json!(0), json!(10_u64.pow(18)), json!(3e38)] {
                let mut json = whole.clone();
                *json.pointer_mut(&pointer).unwrap() = wild;
                is_refused(&|out| out.put_json(name, &json));
            }
        }
    }
    assert!(!is_refused(&|_| ()));
    assert!(is_refused(&|out| out.put("live.baselines.ends", &[u32::MAX])));
}
