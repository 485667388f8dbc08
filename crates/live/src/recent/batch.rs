//! Turns a batch of questions into distributions.

use std::f32::consts::LN_2;

use qoscast_core::{Distribution, Query};

use super::inputs::{Example, LEVELS, MEDIAN, Quantiles, Units, quantiles_of};
use super::training::View;
use super::{Recent, long_run};
use crate::Clock;
use crate::baseline::Baselines;
use crate::nearby::Held;

/// However old they are, a pair's samples together count as so many beside the usual distribution.
const OLD_SAMPLES: f32 = 4.0;
/// Beyond the network's levels, the tails are those of the pair's values and of the usual ones.
const FAR_TAIL: f32 = 0.995;

enum Entry {
    /// The pair has no value.
    Usual(Distribution),
    Sharpened(Sharpened),
}

struct Sharpened {
    view: View,
    /// The logarithms of the lowest value, the one at [`FAR_TAIL`] and the highest, over the median.
    tails: [f32; 3],
    /// No quantile lies much beyond what the pair has shown or is known for.
    bounds: [f32; 2],
    /// Nor does the tail. It is a factor on the median, and a large one on a spike would ruin the mean.
    ceiling: f32,
    /// Past the horizon: the share of the long run in the answer, and its quantiles.
    aged: Option<(f32, Quantiles)>,
    /// The only values that may come out, if any.
    discrete: Vec<f32>,
}

pub(crate) struct Batch<'a> {
    recent: &'a Recent,
    units: Units,
    entries: Vec<Entry>,
    /// Indexed by [`View`].
    examples: [Vec<Example>; 2],
}

impl<'a> Batch<'a> {
    pub fn new(recent: &'a Recent, baselines: &Baselines, clock: &Clock) -> Self {
        let units = Units {
            scale: baselines.scale(),
            cadence: clock.cadence() as f32,
            horizon: recent.limits.horizon,
        };
        Self { recent, units, entries: Vec::new(), examples: Default::default() }
    }

    pub fn push(&mut self, query: &Query, time: i64, usual: &Distribution, samples: &[Held]) {
        let Units { scale, horizon, .. } = self.units;
        let view = if self.recent.is_within_fit(query) { View::BothWays } else { View::Forward };
        let conditions =
            (view == View::BothWays).then(|| self.recent.conditions.at([query.user, query.service], time));
        let quantiles = quantiles_of(usual, scale);
        let Some(example) = Example::new(samples, time, &quantiles, conditions.as_ref(), self.units) else {
            return self.entries.push(Entry::Usual(usual.clone()));
        };
        let aged = (example.gap > horizon).then(|| {
            let (fresh, least) = (horizon / example.gap, (OLD_SAMPLES / example.values).min(1.0));
            (
                1.0 - fresh,
                quantiles_of(long_run(usual, samples, fresh.max(least), &mut Distribution::default()), scale),
            )
        });
        // The usual tails count while the pair has too few values to show its own.
        let doubt = (30.0 / example.values).min(1.0);
        let [lowest, far, highest] = [0.001, FAR_TAIL, 0.999]
            .map(|level| doubt * (scale.log(usual.quantile(level)) - quantiles[MEDIAN]));
        let own = example.extremes.map(|extreme| extreme - example.level);
        let tails = [lowest.min(own[0]), far.max(own[1] * doubt.max(0.5)), highest.max(own[1])];
        let reach = example.spread + example.shift_unit;
        let bounds = [
            example.extremes[0].min(quantiles[0]) - reach,
            example.extremes[1].max(quantiles[LEVELS.len() - 1]) + reach,
        ];
        let ceiling = example.extremes[1].max(scale.log(usual.quantile(0.999))) + LN_2;
        let mut discrete = self.recent.limits.discrete.clone();
        if !discrete.is_empty() {
            discrete.extend(samples.iter().filter(|sample| !sample.failed()).map(|sample| sample.value));
            discrete.sort_unstable_by(f32::total_cmp);
            discrete.dedup();
        }
        self.examples[view as usize].push(example);
        self.entries.push(Entry::Sharpened(Sharpened { view, tails, bounds, ceiling, aged, discrete }));
    }

    /// Calls `answer` once for each question, in order.
    pub fn finish(mut self, mut answer: impl FnMut(&Distribution)) {
        let mut answers =
            [0, 1].map(|view| self.recent.networks[view].quantiles(&mut self.examples[view]).into_iter());
        let mut out = Distribution::default();
        for entry in &self.entries {
            match entry {
                Entry::Usual(usual) => answer(usual),
                Entry::Sharpened(sharpened) => {
                    let quantiles =
                        answers[sharpened.view as usize].next().expect("each example has an answer");
                    sharpened.fill(quantiles, self.units, &mut out);
                    answer(&out);
                }
            }
        }
    }
}

impl Sharpened {
    fn fill(&self, mut quantiles: Quantiles, units: Units, out: &mut Distribution) {
        if let Some((share, long_run)) = self.aged {
            quantiles.iter_mut().zip(long_run).for_each(|(own, aged)| *own += share * (aged - *own));
        }
        quantiles.iter_mut().for_each(|quantile| *quantile = quantile.clamp(self.bounds[0], self.bounds[1]));
        let ([first, second, .., next_to_last, last], middle) = (quantiles, quantiles[MEDIAN]);
        let lowest = (middle + self.tails[0]).min(2.0 * first - second);
        let far = (middle + self.tails[1]).max(2.0 * last - next_to_last);
        let [far, highest] =
            [far, (middle + self.tails[2]).max(far)].map(|log| log.min(self.ceiling).max(last));
        let knots = [(lowest, 0.0)].into_iter().chain(quantiles.into_iter().zip(LEVELS));
        let knots = knots.chain([(far, FAR_TAIL), (highest, 1.0)]);
        out.knots.clear();
        out.knots.extend(knots.map(|(log, level)| (units.scale.value(log), level)));
        if !self.discrete.is_empty() {
            out.round_to(&self.discrete);
        }
    }
}
