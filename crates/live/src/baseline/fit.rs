//! Estimating the baselines. Each pair's noise and rates are shrunk toward the network's.

use half::f16;
use qoscast_core::stats::median;
use qoscast_core::{History, Sample, Side, World};
use rayon::prelude::*;

use super::{Baselines, Entry, Estimate, LEAST_NOISE, LogScale, OFF, SAMPLING_VARIANCE, Typical, is_far};
use crate::causes::Direction;

/// A pair needs so many samples in the fit to get a baseline.
const FEWEST_SAMPLES: usize = 3;
/// A service's rate of off probes counts as so many of a pair, and the network's likewise.
const RATE_PRIOR: f32 = 20.0;
/// Shifts are common once so many probes, and this share of all, continue a run of off ones.
const COMMON_SHIFTS: (f64, f64) = (300.0, 0.002);

/// Per direction, (off probes, all probes), without those that only continue a run of off ones.
#[derive(Clone, Copy, Default)]
struct OffCounts([[f64; 2]; 3]);

impl OffCounts {
    fn of(samples: &[Sample], level: f32, noise: f32, scale: LogScale) -> Self {
        let (mut counts, mut runs) = ([[0.0; 2]; 3], [0; 3]);
        for (index, sample) in samples.iter().enumerate() {
            let residual = if sample.failed() { 0.0 } else { scale.log(sample.value) - level };
            let later = index > 0 && samples[index - 1].time < sample.time;
            for direction in Direction::ALL {
                let (count, run) = (&mut counts[direction as usize], &mut runs[direction as usize]);
                let off =
                    direction.sign().map_or(sample.failed(), |sign| sign * residual > 0.75 * OFF * noise);
                if *run < 2 || !later {
                    *count = [count[0] + f64::from(off), count[1] + 1.0];
                }
                *run = if off { *run + 1 } else { 0 };
            }
        }
        Self(counts)
    }

    fn add(&mut self, other: &Self) {
        let parts = self.0.as_flattened_mut().iter_mut().zip(other.0.as_flattened());
        parts.for_each(|(sum, count)| *sum += count);
    }

    /// Per direction, the share of off probes, shrunk toward `prior`.
    fn rates(&self, prior: [f32; 3]) -> [f32; 3] {
        std::array::from_fn(|direction| {
            let [off, all] = self.0[direction].map(|count| count as f32);
            (off + RATE_PRIOR * prior[direction]) / (all + RATE_PRIOR)
        })
    }
}

struct Pair<'a> {
    samples: &'a [Sample],
    level: f32,
    /// 0 where it has no value.
    noise: f32,
    counts: OffCounts,
}

impl<'a> Pair<'a> {
    fn new(samples: &'a [Sample], estimate: Estimate, typical: &Typical) -> Self {
        let noise = if estimate.count > 0.0 { typical.shrunk_noise(estimate) } else { 0.0 };
        let level = estimate.level;
        Self { samples, level, noise, counts: OffCounts::of(samples, level, noise, typical.scale) }
    }

    fn service(&self) -> u32 {
        self.samples[0].service
    }

    /// How many runs of values lie far from its level.
    fn far_runs(&self, scale: LogScale) -> usize {
        let is_far =
            |sample: &Sample| !sample.failed() && is_far(scale.log(sample.value) - self.level, self.noise);
        self.samples.split(|sample| !is_far(sample)).filter(|run| !run.is_empty()).count()
    }

    fn entry(&self, service_rates: [f32; 3]) -> Entry {
        let mut rates = self.counts.rates(service_rates);
        // A pair that mostly fails does so as a matter of course.
        let failing =
            self.samples.iter().filter(|sample| sample.failed()).count() as f32 / self.samples.len() as f32;
        if failing > 0.5 {
            rates[Direction::Failing as usize] = failing;
        }
        let (noise, rates) = (f16::from_f32(self.noise), rates.map(f16::from_f32));
        Entry { service: self.service(), level: self.level, noise, rates }
    }
}

/// Failures at the end may be an outage, which a fit must not make look usual.
fn before_last_failures(samples: &[Sample]) -> &[Sample] {
    let last = samples.array_windows().rev().take_while(|[a, b]| b.failed() && a.time < b.time).count();
    &samples[..samples.len() - last]
}

/// For each of the user's pairs that gets a baseline, the samples that it rests on.
fn samples_of<'a>(world: &World<'a>, user: u32) -> impl Iterator<Item = &'a [Sample]> + use<'a> {
    let most = if world.timeline.is_some() { world.history.window() } else { usize::MAX };
    let latest = world.history.pairs_of(user).map(move |pair| &pair[pair.len().saturating_sub(most)..]);
    latest.filter(|pair| pair.len() >= FEWEST_SAMPLES).map(before_last_failures)
}

impl LogScale {
    fn fit(history: &History) -> Self {
        let middles = history.pairs().map(|(_, pair)| pair[pair.len() / 2]);
        let values =
            middles.filter(|sample| !sample.failed() && sample.value > 0.0).map(|sample| sample.value);
        let usual = median(&mut Vec::from_iter(values)).max(1e-20);
        Self { offset: 1e-3 * usual, typical: usual.ln() }
    }
}

impl Typical {
    /// With the noise that the pairs have, and as yet nothing about off probes.
    fn of_noises(scale: LogScale, estimates: &[Estimate]) -> Self {
        let usable = || estimates.iter().filter(|estimate| estimate.count > 2.0);
        let mut noises = Vec::from_iter(usable().map(|estimate| estimate.noise));
        let noise = if noises.is_empty() { 0.1 } else { median(&mut noises).max(LEAST_NOISE) };
        // From the quieter half alone, less what sampling would give.
        let variance = |own: &Estimate| {
            (own.noise.max(LEAST_NOISE) / noise).ln().min(0.0).powi(2) * 2.0 - SAMPLING_VARIANCE / own.count
        };
        let total: f64 = usable().map(|own| f64::from(variance(own))).sum();
        let noise_variance = (total as f32 / noises.len().max(1) as f32).max(0.01);
        Self { scale, noise, noise_variance, has_shifts: false, far_share: 1.0, rates: [0.0; 3] }
    }

    fn with_off_probes(self, pairs: &[Pair]) -> Self {
        let mut all = OffCounts::default();
        pairs.iter().for_each(|pair| all.add(&pair.counts));
        let [higher, lower, _] = all.0;
        let probes = pairs.iter().map(|pair| pair.samples.len()).sum::<usize>() as f64;
        let in_runs = 2.0 * probes - higher[1] - lower[1];
        let far_runs: usize = pairs.par_iter().map(|pair| pair.far_runs(self.scale)).sum();
        Self {
            has_shifts: in_runs >= COMMON_SHIFTS.0.max(COMMON_SHIFTS.1 * probes),
            far_share: ((far_runs as f64 + 0.5) / (higher[0] + lower[0] + 1.0)).min(1.0) as f32,
            rates: all.rates([0.0; 3]),
            ..self
        }
    }
}

fn entries(pairs: &[Pair], services: usize, typical: &Typical) -> Vec<Entry> {
    let mut by_service = vec![OffCounts::default(); services];
    pairs.iter().for_each(|pair| by_service[pair.service() as usize].add(&pair.counts));
    pairs.iter().map(|pair| pair.entry(by_service[pair.service() as usize].rates(typical.rates))).collect()
}

impl Baselines {
    pub fn fit(world: &World) -> Self {
        let (scale, mut samples, mut ends) = (LogScale::fit(world.history), Vec::new(), Vec::new());
        for user in 0..world.history.users() {
            samples.extend(samples_of(world, user));
            ends.push(samples.len() as u32);
        }
        let estimates: Vec<Estimate> = samples.par_iter().map(|pair| Estimate::of(pair, scale)).collect();
        let typical = Typical::of_noises(scale, &estimates);
        let pairs = samples.into_par_iter().zip(estimates).map(|(pair, own)| Pair::new(pair, own, &typical));
        let pairs: Vec<Pair> = pairs.collect();
        let typical = typical.with_off_probes(&pairs);
        let measured = Side::BOTH.map(|side| {
            let entities = 0..world.features[side as usize].len() as u32;
            entities.map(|entity| u8::from(world.history.count(side, entity) > 0)).collect()
        });
        Self { typical, ends, entries: entries(&pairs, world.features[1].len(), &typical), measured }
    }
}
