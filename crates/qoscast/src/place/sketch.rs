//! A few quantiles of every pair, from which its chance of meeting any limit follows.

use qoscast_core::{Better, Observation};

use crate::Answer;

const KNOTS: usize = 13;
const FIXED_LEVELS: [f32; KNOTS - 2] = [0.002, 0.05, 0.15, 0.3, 0.5, 0.7, 0.85, 0.93, 0.97, 0.99, 0.998];
/// A value keeps its exponent and 8 bits of its fraction.
const DROPPED_BITS: u32 = 15;

#[derive(Clone, Copy, Default)]
pub(super) struct Sketch {
    /// From the best value to the worst.
    values: [u16; KNOTS],
    working: u16,
}

/// The levels at which sketches are taken, counted from the best value.
pub(super) struct Levels {
    levels: [f32; KNOTS],
    median: usize,
    better: Better,
}

fn pack(value: f32) -> u16 {
    ((value.abs().to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS) as u16
}

fn unpack(packed: u16) -> f32 {
    f32::from_bits(u32::from(packed) << DROPPED_BITS)
}

impl Levels {
    /// Sketches are most exact where a pair's chance is `share`.
    pub fn around(share: f32, better: Better) -> Self {
        let mut levels = [share; KNOTS];
        levels[1] = 1.0 - (1.0 - share) / 10.0;
        levels[2..].copy_from_slice(&FIXED_LEVELS);
        levels.sort_by(f32::total_cmp);
        Self { levels, median: levels.partition_point(|&level| level < 0.5), better }
    }

    pub fn sketch(&self, answer: &Answer) -> Sketch {
        let value = |level: f32| match self.better {
            Better::Lower => answer.distribution.quantile(level),
            Better::Higher => answer.distribution.quantile(1.0 - level),
        };
        let working = ((1.0 - answer.failure_rate) * f32::from(u16::MAX)).round() as u16;
        Sketch { values: self.levels.map(|level| pack(value(level))), working }
    }

    pub fn median(&self, sketch: &Sketch) -> f32 {
        unpack(sketch.values[self.median])
    }

    /// The chance of a value at least as good as `limit`.
    pub fn chance(&self, sketch: &Sketch, limit: f32) -> f32 {
        let (cost, limit) = (|packed: u16| self.better.cost(unpack(packed)), self.better.cost(limit));
        let level = match sketch.values.partition_point(|&value| cost(value) <= limit) {
            0 => 0.0,
            KNOTS => 1.0,
            next => {
                let (from, to) = (cost(sketch.values[next - 1]), cost(sketch.values[next]));
                let (low, high) = (self.levels[next - 1], self.levels[next]);
                low + (high - low) * (limit - from) / (to - from)
            }
        };
        level * f32::from(sketch.working) / f32::from(u16::MAX)
    }

    /// The limit that every value meets.
    pub fn loosest(&self) -> f32 {
        match self.better {
            Better::Lower => 4.0 * Observation::MAX_VALUE,
            Better::Higher => 0.0,
        }
    }

    /// The strictest limit that `is_met`, if any is.
    pub fn strictest(&self, is_met: impl Fn(f32) -> bool) -> Option<f32> {
        let mut met = self.loosest().to_bits();
        let mut missed =
            if self.better == Better::Lower { 0 } else { (4.0 * Observation::MAX_VALUE).to_bits() };
        is_met(self.loosest()).then(|| {
            // The bits of floats that are not negative sort as the floats do.
            while met.abs_diff(missed) > 1 << (DROPPED_BITS - 4) {
                let middle = met.midpoint(missed);
                *(if is_met(f32::from_bits(middle)) { &mut met } else { &mut missed }) = middle;
            }
            f32::from_bits(met)
        })
    }
}
