//! The double-space, double-norm ensemble of latent factor models (Wu et al., 2022).

use qoscast_core::settings::within;
use qoscast_core::{
    Cell, Estimator, Predictor, Reader, Result, Run, Settings, Shape, Side, Training, Writer,
};
use serde::{Deserialize, Serialize};

use super::descent::{Descent, LARGEST_ERROR, Vectors, check_finite, pull_product};
use crate::common::{dot, within_if_set};

/// A blend of two factor models, of which one takes an inner product and the other a distance.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct D2eLf {
    pub rank: usize,
    /// The decay at each step, without a unit. `None` chooses it for each model on held-out rows.
    #[serde(with = "qoscast_core::auto")]
    pub lambda: Option<f32>,
    pub epochs: usize,
    pub rate: f32,
    /// The share of the absolute error in the loss. The rest is half the squared error.
    pub l1: f32,
    /// Of the inner-product model. `None` chooses it on held-out rows.
    #[serde(with = "qoscast_core::auto")]
    pub weight: Option<f32>,
}

impl Default for D2eLf {
    fn default() -> Self {
        Self { rank: 10, lambda: None, epochs: 60, rate: 0.02, l1: 0.5, weight: None }
    }
}

impl Settings for D2eLf {
    const NAME: &'static str = "d2e-lf";
    const SUMMARY: &'static str =
        "An inner-product and a distance factor model, each under the L1 and L2 losses";

    fn fast() -> Self {
        Self { epochs: 20, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        within("l1", self.l1, 0.0..=1.0)?;
        within_if_set("weight", self.weight, 0.0..=1.0)?;
        self.descent().check()
    }
}

#[derive(Clone, Copy)]
enum Space {
    InnerProduct,
    /// A vector's first entry is a bias, and the rest is a point.
    Distance,
}

const SPACES: [Space; 2] = [Space::InnerProduct, Space::Distance];

fn distance(a: &[f32], b: &[f32]) -> f32 {
    a[1..].iter().zip(&b[1..]).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt()
}

impl Space {
    fn width(self, rank: usize) -> usize {
        rank + self as usize
    }

    #[inline]
    fn value(self, user: &[f32], service: &[f32]) -> f32 {
        match self {
            Self::InnerProduct => dot(user, service),
            Self::Distance => user[0] + service[0] + distance(user, service),
        }
    }

    #[inline]
    fn step(self, user: &mut [f32], service: &mut [f32], pull: f32, kept: f32) {
        if let Self::InnerProduct = self {
            return pull_product(user, service, pull, kept);
        }
        let stretch = pull / distance(user, service).max(1e-3);
        (user[0], service[0]) = (kept * user[0] + pull, kept * service[0] + pull);
        for (a, b) in user[1..].iter_mut().zip(&mut service[1..]) {
            (*a, *b) = (kept * *a + stretch * (*a - *b), kept * *b + stretch * (*b - *a));
        }
    }
}

struct Member {
    space: Space,
    /// Indexed by [`Side`].
    vectors: [Vectors; 2],
    unit: f32,
    lambda: f32,
}

impl Member {
    fn value(&self, cell: &Cell) -> f32 {
        self.unit * self.space.value(self.vectors[0].of(cell.user), self.vectors[1].of(cell.service))
    }
}

impl Predictor for Member {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        cells.iter().zip(out).for_each(|(cell, out)| *out = self.value(cell));
    }

    fn save(&self, out: &mut Writer) {
        Side::BOTH.into_iter().for_each(|side| out.put(side.noun(), &self.vectors[side as usize].values));
        out.put("unit_and_lambda", &[self.unit, self.lambda]);
    }
}

pub struct Ensemble {
    /// In the order of `SPACES`.
    members: [Member; 2],
    weight: f32,
}

impl Ensemble {
    fn blend(&self, weight: f32, cells: &[Cell], out: &mut [f32]) {
        for (cell, out) in cells.iter().zip(out) {
            *out = weight * self.members[0].value(cell) + (1.0 - weight) * self.members[1].value(cell);
        }
    }
}

impl Predictor for Ensemble {
    fn predict(&self, cells: &[Cell], out: &mut [f32]) {
        self.blend(self.weight, cells, out);
    }

    fn save(&self, out: &mut Writer) {
        self.members.iter().for_each(|member| member.save(&mut out.scope(member.space as usize)));
        out.put("weight", &[self.weight]);
    }
}

impl D2eLf {
    fn descent(&self) -> Descent {
        Descent { rank: self.rank, lambda: self.lambda, epochs: self.epochs, rate: self.rate }
    }

    fn member(&self, space: Space, lambda: f32, data: &Training, run: &Run) -> Result<Member> {
        let (spread, mut rng) = ((self.rank as f32).sqrt().recip(), run.rng(0));
        let mut vectors = Side::BOTH
            .map(|side| Vectors::random(data.shape.count(side), space.width(self.rank), spread, &mut rng));
        let [users, services] = &mut vectors;
        let unit = self.descent().run(data, run, |row, rate| {
            let (user, service) = (users.of_mut(row.user), services.of_mut(row.service));
            let error = (row.value - space.value(user, service)).clamp(-LARGEST_ERROR, LARGEST_ERROR);
            let slope = self.l1 * error.signum() + (1.0 - self.l1) * error;
            space.step(user, service, rate * slope, 1.0 - rate * lambda);
        })?;
        check_finite(Self::NAME, vectors.iter().flat_map(|side| &side.values))?;
        Ok(Member { space, vectors, unit, lambda })
    }

    fn members(&self, data: &Training, earlier: Option<&Ensemble>, run: &Run) -> Result<[Member; 2]> {
        let [first, second] = SPACES.map(|space| {
            let chosen = earlier.map(|earlier| earlier.members[space as usize].lambda);
            self.descent().choose(data, chosen, |lambda| self.member(space, lambda, data, run))
        });
        Ok([first?, second?])
    }
}

impl Estimator for D2eLf {
    type Fitted = Ensemble;
    const COSTLY_REFIT: bool = true;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        self.descent().check_size(Self::NAME, shape, rows)
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Ensemble> {
        let mut ensemble = Ensemble { members: self.members(data, None, run)?, weight: 0.5 };
        let weights = (0..=10).map(|tenths| tenths as f32 / 10.0);
        let errors = weights.filter_map(|weight| {
            Some((weight, data.validation_error(|cells, out| ensemble.blend(weight, cells, out))?))
        });
        let best = errors.min_by(|a, b| a.1.total_cmp(&b.1)).map(|(weight, _)| weight);
        ensemble.weight = self.weight.or(best).unwrap_or(ensemble.weight);
        Ok(ensemble)
    }

    fn refit(&self, first: Ensemble, all: &Training, run: &Run) -> Result<Ensemble> {
        Ok(Ensemble { members: self.members(all, Some(&first), run)?, weight: first.weight })
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Ensemble> {
        let [first, second] = SPACES.map(|space| -> Result<Member> {
            let (saved, width) = (saved.scope(space as usize), space.width(self.rank));
            let [users, services] = Side::BOTH.map(|side| {
                saved
                    .get_finite(side.noun(), &[shape.count(side), width])
                    .map(|values| Vectors { values, width })
            });
            let numbers = saved.get_finite("unit_and_lambda", &[2])?;
            Ok(Member { space, vectors: [users?, services?], unit: numbers[0], lambda: numbers[1] })
        });
        Ok(Ensemble { members: [first?, second?], weight: saved.get_finite("weight", &[1])?[0] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    #[test]
    fn a_step_follows_the_gradient_of_the_value() {
        for space in SPACES {
            let (user, service) = ([0.5, 1.0, -2.0], [0.25, 4.0, 2.0]);
            let (mut moved, mut other) = (user, service);
            space.step(&mut moved, &mut other, 1.0, 1.0);
            for entry in 0..3 {
                let mut nudged = user;
                nudged[entry] += 0.01;
                let slope = (space.value(&nudged, &service) - space.value(&user, &service)) / 0.01;
                assert!((moved[entry] - user[entry] - slope).abs() < 0.01);
            }
        }
    }

    #[test]
    fn the_absolute_error_resists_an_outlier_that_the_squared_one_follows() {
        let sample = Sample::from_fn([8, 8, 1], |u, s, _| Some(if u + s == 0 { 6.0 } else { 1.0 }));
        let fit = |l1| {
            sample.fit(&D2eLf { rank: 1, lambda: Some(0.0), epochs: 200, l1, weight: Some(1.0), rate: 0.02 })
        };
        let [squared, absolute] = [0.0, 1.0].map(|l1| Sample::ask(&fit(l1), 0, 1, 0));
        assert!((absolute - 1.0).abs() < 0.05 && squared > 1.3, "{absolute} {squared}");
    }
}
