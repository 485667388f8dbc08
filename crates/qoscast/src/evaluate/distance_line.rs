//! The prediction that needs only a map: a least-squares line on the great-circle distance.

use std::time::Instant;

use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{Dataset, Features, Observation, Result, Run, Side};

use super::score::{RowPrediction, score};
use super::trial::{TestSet, Trial};

pub(super) const NAME: &str = "distance line";

/// Per side, the position of each entity of a data set.
struct Positions([Vec<Option<[f32; 3]>>; 2]);

impl Positions {
    fn of(data: &Dataset) -> Self {
        Self(Side::BOTH.map(|side| {
            let features = Features::new(data.entities(side));
            (0..features.len() as u32).map(|entity| features.position(entity)).collect()
        }))
    }

    fn angle(&self, row: &Observation) -> Option<f64> {
        let (user, service) = (self.0[0][row.user as usize]?, self.0[1][row.service as usize]?);
        let square: f64 = user.iter().zip(service).map(|(a, b)| f64::from(a - b).powi(2)).sum();
        Some(2.0 * (0.5 * square.sqrt()).min(1.0).asin())
    }
}

pub(super) struct DistanceLine<'a> {
    data: &'a Dataset,
    positions: Positions,
}

impl<'a> DistanceLine<'a> {
    /// `None` unless most rows have a distance.
    pub fn new(data: &'a Dataset) -> Option<Self> {
        let positions = Positions::of(data);
        let placed = data.rows.iter().filter(|row| positions.angle(row).is_some()).count();
        (2 * placed > data.rows.len()).then_some(Self { data, positions })
    }

    /// Fits on the data and scores the test rows.
    pub fn trial(&self, test: TestSet, run: &Run) -> Result<Trial> {
        let (train, start) = (self.data, Instant::now());
        let points =
            || train.successes().filter_map(|row| Some((self.positions.angle(row)?, f64::from(row.value))));
        let (mean_angle, _) = mean_and_deviation(points().map(|(angle, _)| angle));
        let (mean_value, _) = mean_and_deviation(points().map(|(_, value)| value));
        let (products, squares) = points().fold((0.0, 0.0), |(products, squares), (angle, value)| {
            (products + (angle - mean_angle) * (value - mean_value), squares + (angle - mean_angle).powi(2))
        });
        let slope = if squares > 1e-18 { products / squares } else { 0.0 };
        let fit_seconds = start.elapsed().as_secs_f64();

        let mut positions = Positions::of(test.data);
        for side in Side::BOTH {
            for (position, id) in
                positions.0[side as usize].iter_mut().zip(test.data.entities(side).ids.names())
            {
                let known = self.data.entities(side).ids.find(id);
                *position =
                    known.and_then(|entity| self.positions.0[side as usize][entity as usize]).or(*position);
            }
        }
        let predicted = |row: &&Observation| {
            let value = mean_value + slope * positions.angle(row).map_or(0.0, |angle| angle - mean_angle);
            RowPrediction::point(value.max(0.0) as f32, false)
        };
        Ok(Trial {
            train: train.successes().count(),
            scores: score(test.data, test.rows(), test.better, run, |_, rows| {
                Ok(rows.iter().map(predicted).collect())
            })?,
            fit_seconds,
            predict_seconds: start.elapsed().as_secs_f64() - fit_seconds,
            horizons: Vec::new(),
        })
    }
}
