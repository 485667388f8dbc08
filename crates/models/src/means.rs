//! The simplest baselines: a user's mean, and a service's.

use qoscast_core::{
    Cell, Estimator, Predictor, Reader, Result, Row, Run, Settings, Shape, Side, Training, Writer,
};
use serde::{Deserialize, Serialize};

/// The mean value of each user, or of each service; `None` for one without a row.
pub fn by_entity(rows: &[Row], shape: Shape, side: Side) -> Vec<Option<f32>> {
    by_group(rows, shape.count(side), |row| row.entity(side) as usize)
}

/// The mean value of each of `count` groups; `None` for one without a row.
pub(crate) fn by_group(rows: &[Row], count: usize, group: impl Fn(&Row) -> usize) -> Vec<Option<f32>> {
    let mut sums = vec![(0.0, 0_u32); count];
    for row in rows {
        let (sum, count) = &mut sums[group(row)];
        *sum += f64::from(row.value);
        *count += 1;
    }
    sums.into_iter().map(|(sum, count)| (count > 0).then(|| (sum / f64::from(count)) as f32)).collect()
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Mean<const OF_USER: bool> {}

pub type UserMean = Mean<true>;
pub type ServiceMean = Mean<false>;

impl<const OF_USER: bool> Mean<OF_USER> {
    const SIDE: Side = if OF_USER { Side::User } else { Side::Service };
}

impl<const OF_USER: bool> Settings for Mean<OF_USER> {
    const NAME: &'static str = if OF_USER { "umean" } else { "imean" };
    const SUMMARY: &'static str = if OF_USER { "The user's mean" } else { "The service's mean" };
}

pub struct Means {
    side: Side,
    means: Vec<f32>,
}

impl<const OF_USER: bool> Estimator for Mean<OF_USER> {
    type Fitted = Means;

    fn fit(&self, data: &Training, _: &Run) -> Result<Means> {
        let means = by_entity(data.rows, data.shape, Self::SIDE).into_iter().map(Option::unwrap_or_default);
        Ok(Means { side: Self::SIDE, means: means.collect() })
    }

    fn refit(&self, _: Means, all: &Training, run: &Run) -> Result<Means> {
        self.fit(all, run)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Means> {
        Ok(Means { side: Self::SIDE, means: saved.get_shaped("means", &[shape.count(Self::SIDE)])? })
    }
}

impl Predictor for Means {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        for (cell, out) in cells.iter().zip(out) {
            *out = self.means[cell.entity(self.side) as usize];
        }
    }

    fn save(&self, out: &mut Writer) {
        out.put("means", &self.means);
    }
}
