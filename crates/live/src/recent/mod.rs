//! A pair's own probes and their ages sharpen the usual answer.
//!
//! Each quantile is a weighted mean of candidates, which are that quantile over the pair's nearest
//! 1 to 200 values and in the usual distribution, plus a margin. A small network sets the weights
//! and the margin. It sees ratios and no ids, so it serves a pair at any level, and it cannot stray
//! far from the pair's own history.

mod batch;
mod conditions;
mod inputs;
mod network;
mod training;

use qoscast_core::{Distribution, Error, Observation, Query, Reader, Result, Run, Timeline, Writer};
use serde::{Deserialize, Serialize};

use crate::baseline::Baselines;
use crate::nearby::Held;
use crate::{Clock, Network, TrainingPlan};
pub(crate) use batch::Batch;
use conditions::Conditions;
use network::Ensemble;
use training::{Training, View};

/// The usual distribution counts as so many of a pair's own samples.
const USUAL_SAMPLES: f32 = 2.0;
/// Values as few as hop counts are never interpolated.
const MOST_DISCRETE_VALUES: usize = 48;

#[derive(Clone, Serialize, Deserialize)]
struct Limits {
    /// The newest time of the fit.
    fitted_until: i64,
    /// The longest gap that training can have seen, in cadences.
    horizon: f32,
    /// The values of the fit, rising, where they are few; otherwise empty.
    discrete: Vec<f32>,
}

pub(crate) struct Recent {
    limits: Limits,
    /// Indexed by [`View`].
    networks: [Ensemble; 2],
    conditions: Conditions,
}

/// The mixture of `usual` and the values of `samples`, each of which has this weight.
pub(crate) fn long_run<'a>(
    usual: &'a Distribution,
    samples: &[Held],
    weight: f32,
    out: &'a mut Distribution,
) -> &'a Distribution {
    let mut values =
        Vec::from_iter(samples.iter().filter(|sample| !sample.failed()).map(|sample| (sample.value, weight)));
    if values.is_empty() {
        return usual;
    }
    values.sort_unstable_by_key(|(value, _)| value.to_bits());
    out.set_mixture(usual, USUAL_SAMPLES, &values);
    out
}

fn discrete_values(network: &Network) -> Vec<f32> {
    let (mut values, mut count) = (Vec::new(), 0);
    for row in network.world.history.rows().filter(|row| !row.failed()) {
        count += 1;
        if let Err(place) = values.binary_search_by(|known: &f32| known.total_cmp(&row.value)) {
            values.insert(place, row.value);
        }
        if values.len() > MOST_DISCRETE_VALUES {
            return Vec::new();
        }
    }
    if values.len() == 1 || 4 * values.len() <= count { values } else { Vec::new() }
}

impl Recent {
    pub fn fit(
        network: &Network,
        baselines: &Baselines,
        clock: &Clock,
        timeline: Timeline,
        plan: &TrainingPlan,
        run: &Run,
    ) -> Result<Self> {
        let horizon = (0.5 * (clock.newest() - clock.first()) as f64 / clock.cadence()).max(10.0) as f32;
        let limits = Limits { fitted_until: clock.newest(), horizon, discrete: discrete_values(network) };
        let conditions = Conditions::fit(&network.world, baselines, timeline);
        let training = Training::new(network, baselines, clock, &conditions, horizon, plan, run)?;
        let train = |view| training.run(view, plan.effort, run);
        let (forward, both_ways) = rayon::join(|| train(View::Forward), || train(View::BothWays));
        Ok(Self { limits, networks: [forward?, both_ways?], conditions })
    }

    /// Whether the query is about a time that the fit saw from both sides.
    pub fn is_within_fit(&self, query: &Query) -> bool {
        query.time <= self.limits.fitted_until
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json("limits", &self.limits);
        self.conditions.save(&mut out.scope("conditions"));
        (0..).zip(&self.networks).for_each(|(index, network)| network.save(&mut out.scope(index)));
    }

    pub fn load(saved: &Reader) -> Result<Self> {
        let limits: Limits = saved.get_json("limits")?;
        let in_range = limits.discrete.iter().all(|value| (0.0..=Observation::MAX_VALUE).contains(value));
        if !(limits.horizon >= 1.0 && limits.horizon.is_finite() && in_range) {
            return Err(Error::damaged("its forecasts are not valid"));
        }
        let networks = [Ensemble::load(&saved.scope(0))?, Ensemble::load(&saved.scope(1))?];
        Ok(Self { limits, networks, conditions: Conditions::load(&saved.scope("conditions"))? })
    }
}
