use std::sync::Arc;

use qoscast::core::ColumnNames;
use qoscast::core::split::{self, Denominator, Split};
use qoscast::{
    Dataset, Entities, Model, ModelSpec, Observation, Predictions, Preset, Query, Run, Simulation,
};

pub fn fast(name: &str) -> ModelSpec {
    ModelSpec::new(name, Preset::Fast, &[]).unwrap()
}

pub fn fit(name: &str, data: &Dataset) -> Model {
    Model::fit(data, &fast(name), &Run::new(1)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

pub fn simulated(users: usize, services: usize, rows: u64) -> Dataset {
    Simulation { users, services, rows, ..Simulation::default() }.dataset(&Run::new(7)).unwrap()
}

/// (training, test), with `share` of the cells in the first.
pub fn divide(data: &Dataset, share: f64) -> (Dataset, Dataset) {
    let mask = Split::Density { share, of: Denominator::Observed }.training_mask(data, 3).unwrap();
    (split::part(data, &mask, true), split::part(data, &mask, false))
}

/// Latencies of (user, service, value), with no attributes and no time.
pub fn table<S: AsRef<str>>(rows: impl IntoIterator<Item = (S, S, f32)>) -> Dataset {
    let (mut users, mut services) = (Entities::default(), Entities::default());
    let rows = rows.into_iter().map(|(user, service, value)| Observation {
        user: users.ids.intern(user.as_ref()),
        service: services.ids.intern(service.as_ref()),
        time: 0,
        value,
    });
    let rows = rows.collect();
    let names = ColumnNames { value: "latency".into(), ..ColumnNames::default() };
    Dataset { users: Arc::new(users), services: Arc::new(services), rows, names, ..Dataset::default() }
}

pub fn map_values(data: &Dataset, change: impl Fn(&Observation) -> f32) -> Dataset {
    data.with_rows(data.rows.iter().map(|row| Observation { value: change(row), ..*row }).collect())
}

pub fn cells(model: &Model, data: &Dataset) -> Vec<Query> {
    data.rows.iter().map(model.renumbering(data).unwrap()).collect()
}

/// Predicts, and checks what holds for every answer.
pub fn ask(model: &Model, cells: &[Query]) -> Predictions {
    let answers = model.predict(cells, &[0.1, 0.9], &Run::new(0)).unwrap();
    for (i, cell) in cells.iter().enumerate() {
        let [low, median, high] = [answers.quantiles[0][i], answers.prediction[i], answers.quantiles[1][i]];
        let sound =
            0.0 <= low && low <= median && median <= high && high.is_finite() && answers.mean[i].is_finite();
        assert!(sound, "{}: {low} {median} {high} {} for {:?}", model.spec().name(), answers.mean[i], cell);
    }
    answers
}

pub fn mae(model: &Model, test: &Dataset) -> f64 {
    model.score_rows(test, test.rows.iter(), None, &Run::new(0)).unwrap().errors.mae
}
