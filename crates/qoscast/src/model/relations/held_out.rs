//! Predictions for some of a metric's own pairs, by models that were fitted without them.

use qoscast_core::split::holdout_draw;
use qoscast_core::{Distribution, History, Observation, Query, Result, Run, Side, World};

use super::{level, values};
use crate::Model;

/// With fewer pairs nothing could be told from chance.
pub(super) const FEWEST_PAIRS: usize = 20;
/// Further folds are fitted until so many pairs have been held out.
pub(super) const ENOUGH_PAIRS: usize = 500;
const MOST_PAIRS: usize = 4000;
const FOLDS: usize = 5;
const VALUES_PER_PAIR: usize = 4;

pub(super) struct Pair {
    pub query: Query,
    /// The median of its values, and a few of those.
    pub level: f32,
    pub values: Vec<f32>,
    pub predicted: Distribution,
    /// Its place in a random order, which is the same for every metric.
    pub draw: f64,
}

/// Sorted by user and service.
pub(super) struct HeldOut(pub Vec<Pair>);

impl HeldOut {
    pub fn new(model: &Model, run: &Run) -> Result<Self> {
        let (history, mut pairs) = (model.history(), Vec::new());
        let count: usize =
            (0..history.users()).map(|user| history.pair_count(Side::User, user) as usize).sum();
        if count < FEWEST_PAIRS {
            return Ok(Self(pairs));
        }
        let share = (MOST_PAIRS as f64 / count as f64).min(1.0 / FOLDS as f64);
        let draw = |user, service| holdout_draw(user, service, 0, !run.seed);
        for fold in 0..(FOLDS * ENOUGH_PAIRS).div_ceil(count).min(FOLDS) {
            let is_held_out = |user, service| (draw(user, service) / share) as usize == fold;
            let rows = Vec::from_iter(history.rows().filter(|row| !is_held_out(row.user, row.service)));
            if rows.iter().all(Observation::failed) {
                continue;
            }
            let [users, services] = Side::BOTH.map(|side| model.entities(side).len());
            let rest = History::new(&rows, users, services);
            drop(rows);
            let world = World { history: &rest, ..model.world() };
            let forecaster = model.spec.fit(&world, &run.silent())?;
            for (user, samples) in
                history.pairs().filter(|(user, samples)| is_held_out(*user, samples[0].service))
            {
                let Some(level) = level(samples) else { continue };
                let query = Query { user, service: samples[0].service, time: Query::PRESENT };
                forecaster.forecast(&world, &[query], &mut |predicted| {
                    let (values, draw) = (values(samples, VALUES_PER_PAIR), draw(user, query.service));
                    pairs.push(Pair { query, level, values, predicted: predicted.clone(), draw });
                });
            }
        }
        pairs.sort_unstable_by_key(|pair| pair.query);
        Ok(Self(pairs))
    }

    pub fn find(&self, query: Query) -> Option<&Pair> {
        self.0.binary_search_by_key(&query, |pair| pair.query).ok().map(|at| &self.0[at])
    }
}
