//! Context-sensitive matrix factorisation (Wu et al., 2018).

use qoscast_core::{Estimator, Reader, Result, Run, Settings, Shape, Side, Training};
use serde::{Deserialize, Serialize};

use super::descent::{Descent, LARGEST_ERROR, Vectors, check_finite, pull_product};
use super::{Factors, PLAIN};
use crate::common::{Slices, dot};
use crate::groups::{Groups, Level};
use crate::lists::Lists;

const LEVELS: [Level; 3] = [Level::Place, Level::Network, Level::Provider];

/// The product of a user's and a service's vectors, plus that of their environments'.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Csmf {
    pub rank: usize,
    /// The decay at each step, without a unit. `None` chooses it on held-out rows.
    #[serde(with = "qoscast_core::auto")]
    pub lambda: Option<f32>,
    pub epochs: usize,
    pub rate: f32,
}

impl Default for Csmf {
    fn default() -> Self {
        Self { rank: 10, lambda: None, epochs: 60, rate: 0.01 }
    }
}

impl Settings for Csmf {
    const NAME: &'static str = "csmf";
    const SUMMARY: &'static str =
        "Matrix factorisation with factors for each side's place, network and provider";

    fn fast() -> Self {
        Self { epochs: 20, ..Self::default() }
    }

    fn check(&self) -> Result<()> {
        self.descent().check()
    }
}

/// The vectors of one side.
struct Context {
    own: Vectors,
    /// For each entity, the rows of `factors` that make up its environment.
    keys: Lists<u32>,
    factors: Vectors,
}

impl Context {
    fn new(groups: &Groups, side: Side, rank: usize, run: &Run) -> Self {
        let (entities, mut keys, mut count) = (groups.entities(side), Vec::new(), 0);
        for level in LEVELS {
            let first = count;
            for (entity, key) in
                (0..entities).filter_map(|entity| Some((entity, groups.key(side, level, entity as u32)?)))
            {
                keys.push((entity, first + key));
                count = count.max(first + key + 1);
            }
        }
        let (spread, mut rng) = ((rank as f32).sqrt().recip(), run.rng(2 + side as u64));
        let [own, factors] =
            [entities, count as usize].map(|count| Vectors::random(count, rank, spread, &mut rng));
        Self { own, keys: Lists::new(entities, keys.into_iter()), factors }
    }

    /// The mean of the entity's factors; zero where it has none.
    fn environment(&self, entity: u32, out: &mut [f32]) {
        let keys = self.keys.get(entity as usize);
        out.fill(0.0);
        for &key in keys {
            out.iter_mut()
                .zip(self.factors.of(key))
                .for_each(|(sum, factor)| *sum += factor / keys.len() as f32);
        }
    }

    fn pull_environment(&mut self, entity: u32, toward: &[f32], pull: f32, kept: f32) {
        for &key in self.keys.get(entity as usize) {
            self.factors
                .of_mut(key)
                .iter_mut()
                .zip(toward)
                .for_each(|(own, other)| *own = kept * *own + pull * other);
        }
    }

    /// Each entity's own vector and then its environment, times `scale`.
    fn joined(&self, scale: f32) -> Vec<f32> {
        let (mut all, mut environment) = (Vec::new(), vec![0.0; self.own.width]);
        for entity in 0..self.keys.len() as u32 {
            self.environment(entity, &mut environment);
            all.extend(self.own.of(entity).iter().chain(&environment).map(|entry| entry * scale));
        }
        all
    }
}

impl Csmf {
    fn descent(&self) -> Descent {
        Descent { rank: self.rank, lambda: self.lambda, epochs: self.epochs, rate: self.rate }
    }

    fn train(&self, data: &Training, chosen: Option<f32>, run: &Run) -> Result<Factors> {
        let (groups, _) = Groups::new(data);
        self.descent().choose(data, chosen, |lambda| {
            let [mut users, mut services] =
                Side::BOTH.map(|side| Context::new(&groups, side, self.rank, run));
            let [mut here, mut there] = [(); 2].map(|()| vec![0.0; self.rank]);
            let unit = self.descent().run(data, run, |row, rate| {
                users.environment(row.user, &mut here);
                services.environment(row.service, &mut there);
                let (user, service) = (users.own.of_mut(row.user), services.own.of_mut(row.service));
                let error = row.value - dot(user, service) - dot(&here, &there);
                let (pull, kept) = (rate * error.clamp(-LARGEST_ERROR, LARGEST_ERROR), 1.0 - rate * lambda);
                pull_product(user, service, pull, kept);
                users.pull_environment(row.user, &there, pull, kept);
                services.pull_environment(row.service, &here, pull, kept);
            })?;
            let vectors = vec![users.joined(unit), services.joined(1.0)];
            check_finite(Self::NAME, vectors.iter().flatten())?;
            Ok(Factors { vectors, width: 2 * self.rank, slices: Slices::new(data), offset: 0.0, lambda })
        })
    }
}

impl Estimator for Csmf {
    type Fitted = Factors;
    const COSTLY_REFIT: bool = true;

    fn check_size(&self, shape: Shape, rows: usize) -> Result<()> {
        self.descent().check_size(Self::NAME, shape, rows)
    }

    fn fit(&self, data: &Training, run: &Run) -> Result<Factors> {
        self.train(data, None, run)
    }

    fn refit(&self, first: Factors, all: &Training, run: &Run) -> Result<Factors> {
        self.train(all, Some(first.lambda), run)
    }

    fn load(&self, saved: &Reader, shape: Shape) -> Result<Factors> {
        Factors::load(PLAIN, 2 * self.rank, saved, shape)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    #[test]
    fn a_user_with_one_row_is_predicted_from_its_country() {
        let countries = ["near", "far", "near", "far", "near", "far", "near", "far"];
        let value = |user: u32, service: u32| if user % 2 == service % 2 { 1.0 } else { 4.0 };
        let sample = Sample::from_fn([8, 8, 1], |u, s, _| (u > 0 || s == 0).then(|| value(u, s)))
            .with_attributes(&[("country", &countries)], &[("country", &countries)]);
        let model = sample.fit(&Csmf { epochs: 500, lambda: Some(0.05), ..Csmf::default() });
        let [near, far] = [2, 3].map(|service| Sample::ask(&model, 0, service, 0));
        assert!(near < 1.5 && far > 2.8, "{near} {far}");
    }
}
