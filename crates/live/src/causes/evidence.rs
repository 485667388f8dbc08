//! What one probe says for and against each sort of cause.

use qoscast_core::World;

use super::Direction;
use crate::baseline::{Baselines, OFF};
use crate::log::Probe;

/// The shares of a scope's probes that a cause may put off. The last is only for failures, since
/// a few slow probes are no change of level.
pub(super) const SHARES: [f32; 3] = [0.95, 0.5, 0.15];
const LEAST_WEIGHT: f32 = 0.2;

pub(super) struct Evidence {
    pub time: i64,
    pub ends: [u32; 2],
    /// The logarithm of the value over the baseline; NaN where either is lacking.
    pub residual: f32,
    pub level: f32,
    pub noise: f32,
    /// Whether the baseline is only the model's guess, which may be what is wrong.
    pub inferred: bool,
    /// Per direction, the chance that it is off, at even odds beforehand.
    pub off: [f32; 3],
    /// Per direction and share, the log-likelihood ratio for a cause.
    pub gains: [[f32; SHARES.len()]; 3],
    /// Per direction, how many of the pair's probes just before it were off.
    pub run: [u8; 3],
}

/// The log-likelihood ratio of a shift by [`OFF`] deviations, for a probe `deviations` away.
pub(super) fn shift_evidence(deviations: f32) -> f32 {
    OFF * deviations - 0.5 * OFF * OFF
}

/// The share of its evidence that counts for a shift of this size. Real probes are not independent:
/// queues put a few in a row slightly off, so a small shift has to last longer.
pub(super) fn weight_of_shift(shift: f32) -> f32 {
    (LEAST_WEIGHT + shift.abs() / 2_f32.ln()).min(1.0)
}

impl Evidence {
    pub fn of(probe: &Probe, world: &World, baselines: &Baselines) -> Self {
        let row = probe.row;
        let own = baselines.own(world, row.user, row.service, row.time);
        let baseline = own.unwrap_or_else(|| baselines.with_level(probe.inferred));
        let has_residual = !row.failed() && baseline.noise > 0.0;
        let residual =
            if has_residual { baselines.scale().log(row.value) - baseline.level } else { f32::NAN };
        let off = Direction::ALL.map(|direction| match direction.sign() {
            None => row.failed().into(),
            Some(sign) if has_residual => {
                1.0 / (1.0 + (-shift_evidence(sign * residual / baseline.noise)).exp())
            }
            Some(_) => 0.0,
        });
        let gains = Direction::ALL.map(|direction| {
            let (off, rate) = (off[direction as usize], baselines.rate(&baseline, direction, residual));
            let weight = if direction == Direction::Failing { 1.0 } else { weight_of_shift(residual) };
            let weighed = |gain: f32| gain.min(weight * gain);
            let likelihood = |share: f32| share * off + (1.0 - share) * (1.0 - off);
            SHARES.map(|share| match share < 0.5 && direction != Direction::Failing {
                true => -1.0,
                false => weighed((likelihood(share) / likelihood(rate.min(share))).ln()),
            })
        });
        let (ends, level, noise) = ([row.user, row.service], baseline.level, baseline.noise);
        Self {
            time: row.time,
            ends,
            residual,
            level,
            noise,
            inferred: own.is_none(),
            off,
            gains,
            run: [0; 3],
        }
    }

    /// Under the share that suits it best. A probe without a residual says nothing of a shift.
    pub fn most_gain(&self, direction: Direction) -> f32 {
        match direction != Direction::Failing && self.residual.is_nan() {
            true => 0.0,
            false => self.gains[direction as usize].into_iter().fold(f32::MIN, f32::max),
        }
    }

    pub fn is_off(&self, direction: Direction) -> bool {
        self.off[direction as usize] > 0.5
    }
}
