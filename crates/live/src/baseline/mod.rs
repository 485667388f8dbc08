//! Each pair's level and noise in ordinary times, against which its probes are judged.

mod fit;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};
use half::f16;
use qoscast_core::stats::{median, quantile};
use qoscast_core::{Distribution, Error, Reader, Result, Sample, Side, World, Writer};
use serde::{Deserialize, Serialize};

use crate::causes::Direction;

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

/// What is pooled over the whole network.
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

/// What a pair's own values say, as logarithms.
#[derive(Clone, Copy)]
struct Estimate {
    level: f32,
    noise: f32,
    /// How many values it rests on.
    count: f32,
}

impl Estimate {
    fn of(samples: &[Sample], scale: LogScale) -> Self {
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
        Self { level, noise: quantile(&mut gaps, 0.75) / 1.15, count: logs.len() as f32 }
    }
}

fn is_far(residual: f32, noise: f32) -> bool {
    residual.abs() >= (3.0 * OFF * noise).max(2_f32.ln())
}

impl Typical {
    /// A pair's own noise, shrunk toward the network's.
    fn shrunk_noise(&self, Estimate { noise: own, count, .. }: Estimate) -> f32 {
        // Among many like pairs, one that seems quiet is so by chance, and would raise false alarms.
        let prior = if own < self.noise {
            NOISE_PRIOR.max(SAMPLING_VARIANCE / self.noise_variance)
        } else {
            NOISE_PRIOR
        };
        let weight = (count - 1.0) / (count - 1.0 + prior);
        let noise = own.max(0.3 * self.noise * (1.0 - weight)).powf(weight) * self.noise.powf(1.0 - weight);
        // A fast pair is often far noisier, in proportion, than the typical one.
        let noise = noise.max(own * (-(SAMPLING_VARIANCE / count).sqrt()).exp());
        // The level is itself an estimate.
        (noise * (1.0 + 1.6 / count).sqrt()).clamp(LEAST_NOISE, 100.0)
    }
}

impl Baselines {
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
                let estimate = Estimate::of(&pair[..=last], self.scale());
                self.with_level([estimate.level, self.typical.shrunk_noise(estimate)])
            })
        })
    }

    /// Whether the fit knew both ends. A newcomer that is unlike the model's guess is no incident.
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
