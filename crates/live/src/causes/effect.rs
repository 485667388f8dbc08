//! What the causes mean for one pair.

use qoscast_core::stats::median;
use qoscast_core::{Distribution, Observation, World};

use super::{Cause, Causes, Direction};
use crate::baseline::{Baseline, LogScale, OFF};
use crate::nearby::Held;
use crate::{Clock, Scope};

/// A pair's own part in a cause is judged by so many of its probes, each older one counting less.
const OWN_PROBES: usize = 8;
const OWN_DECAY: f32 = 0.7;
/// A pair's shift, as a multiple of its cause's, lies within these bounds.
const OWN_MULTIPLES: [f32; 2] = [0.1, 4.0];
const PROBES_TO_SHOW: usize = 3;
/// A cause's scatter shapes the quantiles no further out than this.
const SCATTER_TAIL: f32 = 0.05;

/// A cause that bears on an answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Effect {
    pub scope: Scope,
    pub direction: Direction,
    pub since: i64,
    /// 1 for failures.
    pub factor: f32,
    /// The chance that it hits the probe in question.
    pub chance: f32,
    /// Whether it is left in the pair's samples, and so is in the forecast already.
    pub(crate) in_samples: bool,
    /// As in the cause, but the scatter is less for a pair that has shown its own part in it.
    added: f32,
    scatter: f32,
    /// The value that the factor is a multiple of.
    baseline: f32,
}

impl Effect {
    /// The joint factor of the shifts that are likelier than not, and so move a median.
    pub fn likely_factor(effects: &[Self]) -> f32 {
        let likely =
            effects.iter().filter(|effect| effect.direction != Direction::Failing && effect.chance > 0.5);
        likely.map(|effect| effect.factor).product()
    }

    /// Moves the median by the factor. A delay that is added does not stretch the pair's usual tails,
    /// and no answer is surer than the cause's own probes agree.
    pub(crate) fn apply(&self, forecast: f32, values: &mut Distribution) {
        // The pair's `forecast` may show part of the shift already, from probes before the cause's start.
        let shown = if self.baseline > 0.0 { forecast / self.baseline } else { 1.0 };
        let factor = self.factor / shown.clamp(self.factor.min(1.0), self.factor.max(1.0));
        let (middle, added) = (values.median(), if factor > 1.0 { self.added } else { 0.0 });
        let moved = |&(value, level): &(f32, f32)| {
            let ratio = if middle > 0.0 { value / middle } else { 1.0 };
            let own = (ratio + (factor - 1.0) * ratio.powf(1.0 - added)) / factor;
            let within = level.clamp(SCATTER_TAIL, 1.0 - SCATTER_TAIL);
            // The logistic distribution stands in for the normal one.
            let scattered = (within / (1.0 - within)).powf(self.scatter.min(2.0) / 1.7);
            let ratio = if level > 0.5 { own.max(scattered) } else { own.min(scattered) };
            let value = factor * if middle > 0.0 { middle * ratio } else { value };
            (value.clamp(0.0, 2.0 * Observation::MAX_VALUE), level)
        };
        let mut knots = Vec::from_iter(values.knots.iter().map(moved));
        // Rounding must not let a value fall.
        (1..knots.len()).for_each(|at| knots[at].0 = knots[at].0.max(knots[at - 1].0));
        values.mix_in(&Distribution { knots }, self.chance);
    }
}

/// Which shifts of values are taken out of the samples. The others are left to the forecaster.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shifts {
    All,
    /// Only those of wider causes that have ended, or that the pair's own probes do not show yet.
    Unseen,
    None,
}

/// A pair and the time that is asked about.
pub(crate) struct PairAt<'a> {
    pub ends: [u32; 2],
    pub time: i64,
    pub clock: &'a Clock,
    pub scale: LogScale,
    pub shifts: Shifts,
    /// Is called only for a pair that a cause covers.
    pub baseline: &'a dyn Fn() -> Baseline,
}

impl Cause {
    /// `own` are the pair's samples that can show this cause to the forecaster.
    fn is_left_to_forecaster(&self, pair: &PairAt, own: &[Held]) -> bool {
        let shown = own.iter().filter(|sample| !sample.failed()).count() >= PROBES_TO_SHOW;
        pair.shifts == Shifts::Unseen
            && self.direction != Direction::Failing
            && (shown || self.scope.ids() == 2)
    }

    /// Takes this cause out of a pair's samples, and gives its effect if it spans the time asked about.
    fn remove_from(&self, samples: &mut [Held], pair: &PairAt) -> Option<Effect> {
        let places = self.places(samples, |sample| sample.time);
        let inside = &mut samples[places];
        // For each sample that bears on the cause, its own multiple of the shift if it is off.
        let mut own: Vec<(usize, Option<f32>)> = Vec::new();
        let lasts = self.spans(pair.time) && !self.has_expired(pair.clock, pair.time);
        let in_samples = self.is_left_to_forecaster(pair, if lasts { inside } else { &[] });
        if !lasts && (in_samples || inside.is_empty()) {
            return None;
        }
        let mut shift = 0.0;
        if let Some(sign) = self.direction.sign() {
            let baseline = (pair.baseline)();
            let shift_at = |time: i64| self.shape.shift_of(baseline.level, self.shift_at(time));
            let values =
                inside.iter().enumerate().filter(|(_, sample)| !sample.failed() && baseline.noise > 0.0);
            own.extend(values.map(|(index, sample)| {
                let (residual, shift) =
                    (pair.scale.log(sample.value) - baseline.level, shift_at(sample.time));
                let least = (0.5 * OFF * baseline.noise).max((0.3 * sign * shift).min(0.2));
                (index, (sign * residual > least && sign * shift > 0.0).then(|| residual / shift))
            }));
            let mut multiples = Vec::from_iter(own.iter().rev().filter_map(|own| own.1).take(OWN_PROBES));
            // One probe alone may be a spike.
            multiples.extend([1.0; 2]);
            let multiple = median(&mut multiples).clamp(OWN_MULTIPLES[0], OWN_MULTIPLES[1]);
            for &(index, _) in own.iter().filter(|own| own.1.is_some() && !in_samples) {
                let sample = &mut inside[index];
                let log = pair.scale.log(sample.value) - multiple * shift_at(sample.time);
                sample.value = pair.scale.value(log);
            }
            shift = multiple * shift_at(pair.time);
        } else {
            own.extend(
                inside.iter().enumerate().map(|(index, sample)| (index, sample.failed().then_some(1.0))),
            );
            inside.iter_mut().for_each(|sample| sample.in_outage = true);
        }
        if !lasts {
            return None;
        }
        // Where a cause hits only some probes, a pair's few say less of whether it is affected.
        let prior = 0.7 + 20.0 * self.share * (1.0 - self.share);
        let (mut off, mut all, mut weight) = (prior * self.share, prior, 1.0);
        for own in own.iter().rev().filter(|own| inside[own.0].time <= pair.time).take(OWN_PROBES) {
            (off, all, weight) =
                (off + weight * f32::from(own.1.is_some()), all + weight, weight * OWN_DECAY);
        }
        let confidence = if pair.time > self.last_seen { self.confidence } else { 1.0 };
        let chance = off / all * confidence * self.chance_of_lasting(pair.clock, pair.time);
        let scatter = self.scatter / (1.0 + 0.5 * own.len().min(OWN_PROBES) as f32).sqrt();
        Some(Effect { in_samples, scatter, ..self.effect(pair, shift, chance) })
    }

    fn effect(&self, pair: &PairAt, shift: f32, chance: f32) -> Effect {
        let baseline = Some((pair.baseline)())
            .filter(|baseline| baseline.noise > 0.0)
            .map_or(0.0, |baseline| pair.scale.value(baseline.level));
        let Self { scope, direction, since, scatter, shape, .. } = *self;
        Effect {
            scope,
            direction,
            since,
            factor: shift.clamp(-40.0, 40.0).exp(),
            chance,
            in_samples: false,
            baseline,
            added: shape.added,
            scatter,
        }
    }
}

impl Causes {
    /// Turns a pair's `samples` into what they would have been in ordinary times, and adds to
    /// `effects` what is not ordinary at the time asked about.
    pub fn separate(&self, world: &World, pair: &PairAt, samples: &mut [Held], effects: &mut Vec<Effect>) {
        for series in self.covering(world, pair.ends) {
            let last = series.last();
            if last.direction != Direction::Failing && pair.shifts == Shifts::None {
                continue;
            }
            effects.extend(series.episodes.iter().filter_map(|cause| cause.remove_from(samples, pair)));
            if let Some(flapping) = series.pause_at(pair.time) {
                let effect = last.effect(
                    pair,
                    last.shape.shift_of((pair.baseline)().level, last.shift_at(pair.time)),
                    flapping.share,
                );
                let since = series.episodes[flapping.first].since;
                let in_samples = last.is_left_to_forecaster(
                    pair,
                    &samples[samples.partition_point(|sample| sample.time < since)..],
                );
                effects.push(Effect { in_samples, since, ..effect });
            }
        }
    }
}
