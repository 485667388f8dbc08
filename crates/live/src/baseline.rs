//! Each pair's level and noise in ordinary times, against which its probes are judged.

use bytemuck::{Pod, Zeroable};
use half::f16;
use qoscast_core::stats::{median, quantile};
use qoscast_core::{Distribution, Error, Reader, Result, Sample, Side, World, Writer};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::causes::Direction;

/// A pair needs so many samples in the fit to get a baseline.
const FEWEST_SAMPLES: usize = 3;
/// A pair that is first measured after the fit takes its baseline from so many values.
const FIRST_VALUES: usize = 5;
/// A probe is off from so many times the noise.
pub(crate) const OFF: f32 = 3.0;
/// The network's noise counts as so many samples of a pair.
const NOISE_PRIOR: f32 = 6.0;
/// The variance of the logarithm of a noise that is estimated from n values is this over n.
const SAMPLING_VARIANCE: f32 = 1.5;
/// Off probes are rarely rarer than this, whatever a clean log suggests.
const LEAST_RATE: f32 = 0.02;
/// A service's rate of off probes counts as so many of a pair, and the network's likewise.
const RATE_PRIOR: f32 = 20.0;

/// Shifts are common once so many probes, and this share of all, continue a run of off ones.
const COMMON_SHIFTS: (f64, f64) = (300.0, 0.002);
/// No shift under 1.2% is a change, however steady the pair.
const LEAST_NOISE: f32 = 0.012 / OFF;

/// The logarithm in which values are compared. The offset gives zero one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct LogScale {
    offset: f32,
    /// The logarithm of the median value.
    pub typical: f32,
}

impl LogScale {
    #[inline]
    pub fn log(self, value: f32) -> f32 {
        (value + self.offset).ln()
    }

    #[inline]
    pub fn value(self, log: f32) -> f32 {
        (log.exp() - self.offset).clamp(0.0, 2.0 * qoscast_core::Observation::MAX_VALUE)
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Baseline {
    /// As logarithms; `noise` is 0 where the pair has no level.
    pub level: f32,
    pub noise: f32,
    /// Per [`Direction`], the share of probes that are off by chance.
    pub rates: [f32; 3],
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Entry {
    service: u32,
    level: f32,
    noise: f16,
    rates: [f16; 3],
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Typical {
    scale: LogScale,
    noise: f32,
    /// The variance of the logarithms of the pairs' true noises.
    noise_variance: f32,
    has_shifts: bool,
    /// The share of the runs of off values that go far.
    far_share: f32,
    rates: [f32; 3],
}

/// They stay as the fit left them, so a change is a change until the next fit.
pub(crate) struct Baselines {
    typical: Typical,
    /// Where each user's entries end; they are sorted by service.
    ends: Vec<u32>,
    entries: Vec<Entry>,
    /// Per side and entity, 1 if the fit had a value of it.
    measured: [Vec<u8>; 2],
}

/// The median logarithm, the noise around it, and how many values they rest on.
fn level_and_noise(samples: &[Sample], scale: LogScale) -> (f32, f32, f32) {
    let values = samples.iter().filter(|sample| !sample.failed());
    let (times, mut logs): (Vec<i64>, Vec<f32>) =
        values.map(|sample| (sample.time, scale.log(sample.value))).unzip();
    // Differences over a few probes see past a shift of the level. Samples of one time have no order.
    let lag = (logs.len() / 4).clamp(1, 10);
    let mut gaps =
        Vec::from_iter(logs.iter().zip(logs.iter().skip(lag)).map(|(a, b)| (a - b).abs() / 2_f32.sqrt()));
    let (level, ordered) = (median(&mut logs), 2 * times.chunk_by(|a, b| a == b).count() > times.len());
    if !ordered {
        gaps = logs.iter().map(|log| (log - level).abs()).collect();
    }
    // Three quarters of a normal distribution lie within 1.15 deviations.
    (level, quantile(&mut gaps, 0.75) / 1.15, logs.len() as f32)
}

/// Failures at the end may be an outage, which a fit must not make look usual.
fn before_last_failures(samples: &[Sample]) -> &[Sample] {
    let last = samples.array_windows().rev().take_while(|[a, b]| b.failed() && a.time < b.time).count();
    &samples[..samples.len() - last]
}

/// Per direction, (off probes, all probes), without those that only continue a run of off ones.
fn count_off(samples: &[Sample], level: f32, noise: f32, scale: LogScale) -> [[f32; 2]; 3] {
    let (mut counts, mut runs) = ([[0.0; 2]; 3], [0; 3]);
    for (index, sample) in samples.iter().enumerate() {
        let residual = if sample.failed() { 0.0 } else { scale.log(sample.value) - level };
        let later = index > 0 && samples[index - 1].time < sample.time;
        for direction in Direction::ALL {
            let (count, run) = (&mut counts[direction as usize], &mut runs[direction as usize]);
            let off = direction.sign().map_or(sample.failed(), |sign| sign * residual > 0.75 * OFF * noise);
            if *run < 2 || !later {
                *count = [count[0] + f32::from(off), count[1] + 1.0];
            }
            *run = if off { *run + 1 } else { 0 };
        }
    }
    counts
}

fn is_far(residual: f32, noise: f32) -> bool {
    residual.abs() >= (3.0 * OFF * noise).max(2_f32.ln())
}

impl Typical {
    fn noise_of(&self, own: f32, values: f32) -> f32 {
        // Among many like pairs, one that seems quiet has been lucky, and would raise false alarms.
        let prior = if own < self.noise {
            NOISE_PRIOR.max(SAMPLING_VARIANCE / self.noise_variance)
        } else {
            NOISE_PRIOR
        };
        let trust = (values - 1.0) / (values - 1.0 + prior);
        let noise = own.max(0.3 * self.noise * (1.0 - trust)).powf(trust) * self.noise.powf(1.0 - trust);
        // A fast pair is often far noisier, in proportion, than the typical one.
        let noise = noise.max(own * (-(SAMPLING_VARIANCE / values).sqrt()).exp());
        // The level is itself an estimate.
        (noise * (1.0 + 1.6 / values).sqrt()).clamp(LEAST_NOISE, 100.0)
    }
}

impl Baselines {
    pub fn fit(world: &World) -> Self {
        let history = world.history;
        let firsts =
            history.pairs().map(|(_, pair)| pair[pair.len() / 2]).filter(|s| !s.failed() && s.value > 0.0);
        let usual = median(&mut firsts.map(|sample| sample.value).collect::<Vec<_>>()).max(1e-20);
        let scale = LogScale { offset: 1e-3 * usual, typical: usual.ln() };
        let held = |user| {
            let latest = history.pairs_of(user).map(|pair| match world.timeline {
                Some(_) => &pair[pair.len().saturating_sub(history.window())..],
                None => pair,
            });
            latest.filter(|pair| pair.len() >= FEWEST_SAMPLES).map(before_last_failures)
        };
        let pairs: Vec<&[Sample]> = (0..history.users()).flat_map(held).collect();
        let levels: Vec<_> = pairs.par_iter().map(|pair| level_and_noise(pair, scale)).collect();
        let mut noises = Vec::from_iter(levels.iter().filter(|level| level.2 > 2.0).map(|level| level.1));
        let noise = if noises.is_empty() { 0.1 } else { median(&mut noises).max(LEAST_NOISE) };
        let variance = |&(_, own, values): &(f32, f32, f32)| {
            (own.max(LEAST_NOISE) / noise).ln().min(0.0).powi(2) * 2.0 - SAMPLING_VARIANCE / values
        };
        let variances = levels.iter().filter(|level| level.2 > 2.0).map(|level| f64::from(variance(level)));
        let noise_variance = (variances.sum::<f64>() as f32 / noises.len().max(1) as f32).max(0.01);
        let mut typical =
            Typical { scale, noise, noise_variance, has_shifts: false, far_share: 1.0, rates: [0.0; 3] };

        let judge = |(pair, &(level, noise, values)): (&&[Sample], _)| {
            let noise = if values > 0.0 { typical.noise_of(noise, values) } else { 0.0 };
            (level, noise, count_off(pair, level, noise, scale))
        };
        let judged: Vec<_> = pairs.par_iter().zip(&levels).map(judge).collect();
        let (mut all, mut by_service) = ([[0.0_f64; 2]; 3], vec![[[0.0_f64; 2]; 3]; world.features[1].len()]);
        for (pair, (.., counts)) in pairs.iter().zip(&judged) {
            for sums in [&mut all, &mut by_service[pair[0].service as usize]] {
                let parts = sums.as_flattened_mut().iter_mut().zip(counts.as_flattened());
                parts.for_each(|(sum, &count)| *sum += f64::from(count));
            }
        }
        let probes: usize = pairs.iter().map(|pair| pair.len()).sum();
        let in_runs = 2.0 * probes as f64 - all[0][1] - all[1][1];
        typical.has_shifts = in_runs >= COMMON_SHIFTS.0.max(COMMON_SHIFTS.1 * probes as f64);
        let far_runs = pairs.par_iter().zip(&judged).map(|(pair, &(level, noise, _))| {
            let is_far = |sample: &Sample| !sample.failed() && is_far(scale.log(sample.value) - level, noise);
            pair.split(|sample| !is_far(sample)).filter(|run| !run.is_empty()).count()
        });
        typical.far_share =
            ((far_runs.sum::<usize>() as f64 + 0.5) / (all[0][0] + all[1][0] + 1.0)).min(1.0) as f32;
        let shrunk = |[off, all]: [f32; 2], toward: f32| (off + RATE_PRIOR * toward) / (all + RATE_PRIOR);
        typical.rates = all.map(|counts| shrunk(counts.map(|sum| sum as f32), 0.0));
        let entries = pairs.iter().zip(judged).map(|(pair, (level, noise, counts))| {
            let service = pair[0].service;
            let mut rates: [f32; 3] = std::array::from_fn(|i| {
                shrunk(
                    counts[i],
                    shrunk(by_service[service as usize][i].map(|sum| sum as f32), typical.rates[i]),
                )
            });
            // A pair that mostly fails does so as a matter of course.
            let failing = pair.iter().filter(|sample| sample.failed()).count() as f32 / pair.len() as f32;
            if failing > 0.5 {
                rates[Direction::Failing as usize] = failing;
            }
            Entry { service, level, noise: f16::from_f32(noise), rates: rates.map(f16::from_f32) }
        });
        let entries = entries.collect();
        let ends = (0..history.users()).scan(0, |end, user| {
            *end += held(user).count() as u32;
            Some(*end)
        });
        let measured = Side::BOTH.map(|side| {
            let entities = 0..world.features[side as usize].len() as u32;
            entities.map(|entity| u8::from(history.count(side, entity) > 0)).collect()
        });
        Self { typical, ends: ends.collect(), entries, measured }
    }

    pub fn scale(&self) -> LogScale {
        self.typical.scale
    }

    /// Whether pairs shift so often that a forecaster which is trained on these probes knows shifts.
    pub fn are_shifts_common(&self) -> bool {
        self.typical.has_shifts
    }

    /// The chance of a probe that is as far off as `residual`, in ordinary times.
    pub fn rate(&self, baseline: &Baseline, direction: Direction, residual: f32) -> f32 {
        let share = if direction != Direction::Failing && is_far(residual, baseline.noise) {
            self.typical.far_share
        } else {
            1.0
        };
        (share * baseline.rates[direction as usize]).max(LEAST_RATE)
    }

    /// The baseline that the fit gave the pair.
    #[inline]
    pub fn fitted(&self, user: u32, service: u32) -> Option<Baseline> {
        let end = *self.ends.get(user as usize)? as usize;
        let own =
            &self.entries[user.checked_sub(1).map_or(0, |before| self.ends[before as usize] as usize)..end];
        let entry = own[own.binary_search_by_key(&service, |entry| entry.service).ok()?];
        let rates = entry.rates.map(f16::to_f32);
        Some(Baseline { level: entry.level, noise: entry.noise.to_f32(), rates })
    }

    /// The pair's own baseline for a probe at `time`: that of the fit, or else of its first values.
    pub fn own(&self, world: &World, user: u32, service: u32, time: i64) -> Option<Baseline> {
        self.fitted(user, service).or_else(|| {
            let pair = world.history.of_pair(user, service);
            let (last, _) =
                pair.iter().enumerate().filter(|(_, sample)| !sample.failed()).nth(FIRST_VALUES - 1)?;
            (pair[last].time < time).then(|| {
                let (level, noise, values) = level_and_noise(&pair[..=last], self.scale());
                self.with_level([level, self.typical.noise_of(noise, values)])
            })
        })
    }

    /// Whether the fit knew both ends. A newcomer that is unlike the model's guess is not in trouble.
    pub fn can_infer(&self, ends: [u32; 2]) -> bool {
        self.measured.iter().zip(ends).all(|(measured, entity)| measured.get(entity as usize) == Some(&1))
    }

    /// The level and the noise that the model expects of a pair.
    pub fn inferred(&self, usual: &Distribution) -> [f32; 2] {
        let [low, level, high] = [0.1, 0.5, 0.9].map(|level| self.scale().log(usual.quantile(level)));
        [level, ((high - low) / 2.56).max(self.typical.noise)]
    }

    pub fn with_level(&self, [level, noise]: [f32; 2]) -> Baseline {
        Baseline { level, noise, rates: self.typical.rates }
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json("typical", &self.typical);
        out.put("ends", &self.ends);
        Side::BOTH.into_iter().for_each(|side| out.put(side.noun(), &self.measured[side as usize]));
        out.put_records("entries", &self.entries);
    }

    pub fn load(saved: &Reader) -> Result<Self> {
        let (typical, entries): (Typical, Vec<Entry>) =
            (saved.get_json("typical")?, saved.get_records("entries")?);
        let ends = saved.get_indices("ends", entries.len() + 1)?;
        let sound = |level: f32, noise: f32, rates: [f32; 3]| {
            level.abs() < 100.0
                && (0.0..=100.0).contains(&noise)
                && rates.iter().all(|rate| (0.0..=1.0).contains(rate))
        };
        let whole = ends.is_sorted()
            && (1e-30..=qoscast_core::Observation::MAX_VALUE).contains(&typical.scale.offset)
            && typical.noise > 0.0
            && (0.0..=1.0).contains(&typical.far_share)
            && typical.noise_variance > 0.0
            && sound(typical.scale.typical, typical.noise, typical.rates)
            && entries
                .iter()
                .all(|entry| sound(entry.level, entry.noise.to_f32(), entry.rates.map(f16::to_f32)));
        if whole {
            Ok(Self { typical, ends, entries, measured: [saved.get("user")?, saved.get("service")?] })
        } else {
            Err(Error::damaged("a pair's level is not valid"))
        }
    }
}
