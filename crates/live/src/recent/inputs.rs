//! What the network is told of a pair, and the candidates that it chooses among.

use bytemuck::{Pod, Zeroable};
use qoscast_core::Distribution;
use qoscast_numeric::WIDEST;

use super::conditions;
use crate::baseline::LogScale;
use crate::nearby::{self, Held, NEAREST};

/// The quantiles that the network gives.
pub(super) const LEVELS: [f32; 9] = [0.02, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.98];
/// The places among them of the 80% interval and the median.
const MAIN: [usize; 3] = [2, 4, 6];
pub(super) const MEDIAN: usize = MAIN[1];
/// The candidates are the quantiles of so many of the nearest values, and then the usual ones.
pub(super) const WINDOWS: [usize; 5] = [1, 3, 10, 30, NEAREST];
pub(super) const CANDIDATES: usize = WINDOWS.len() + 1;
const OWN_INPUTS: usize = 40;
pub(super) const INPUTS: usize = OWN_INPUTS + conditions::INPUTS;
/// No pair is taken to vary by less, as a logarithm.
const LEAST_SPREAD: f32 = 2e-4;
/// A margin in units of a wild pair's spread would be an absurd factor.
const LARGEST_MARGIN_UNIT: f32 = 0.5;

/// Logarithms of the quantiles at [`LEVELS`].
pub(super) type Quantiles = [f32; LEVELS.len()];

pub(super) fn quantiles_of(distribution: &Distribution, scale: LogScale) -> Quantiles {
    LEVELS.map(|level| scale.log(distribution.quantile(level)))
}

/// One question. The inputs come first, so that a list of these is a matrix of them.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Example {
    inputs: [[f32; WIDEST]; INPUTS / WIDEST],
    /// As logarithms over `level`.
    pub candidates: [[f32; CANDIDATES]; LEVELS.len()],
    /// Per candidate, a factor on its prior weight.
    pub prior_factor: [f32; CANDIDATES],
    pub level: f32,
    /// The unit of the margins, and that of the shift which the conditions cause.
    pub spread: f32,
    pub shift_unit: f32,
    /// How many values it rests on, and the gap to the nearest in cadences.
    pub values: f32,
    pub gap: f32,
    /// The lowest of those values and the highest, as logarithms.
    pub extremes: [f32; 2],
}

/// How times and values are read.
#[derive(Clone, Copy)]
pub(super) struct Units {
    pub scale: LogScale,
    pub cadence: f32,
    pub horizon: f32,
}

/// Each of `sorted` stands for an equal share of the probability, around itself.
fn quantile(sorted: &[f32], level: f32) -> f32 {
    let place = (level * sorted.len() as f32 - 0.5).clamp(0.0, (sorted.len() - 1) as f32);
    let below = place as usize;
    sorted[below] + (place - below as f32) * (sorted[(below + 1).min(sorted.len() - 1)] - sorted[below])
}

/// Like `asinh`, and several times as quick: straight near 0, and slower and slower beyond.
#[inline]
pub(super) fn squash(x: f32) -> f32 {
    (2.0 * ((1.0 + x.abs()).sqrt().sqrt() - 1.0)).min(8.0).copysign(x)
}

impl Example {
    /// `None` for a pair without a value. `conditions` are those of its user and service at `time`.
    pub fn new(
        samples: &[Held],
        time: i64,
        usual: &Quantiles,
        conditions: Option<&conditions::Inputs>,
        units: Units,
    ) -> Option<Self> {
        let (scale, nearest) = (units.scale, nearby::nearest_first(samples, time));
        let gap = |sample: &Held| sample.time.abs_diff(time) as f32 / units.cadence;
        let mut values = [0.0_f32; NEAREST];
        let (mut count, mut failed, mut closest, mut other_side) = (0, [0.0_f32; 2], [None; 4], None);
        for (rank, sample) in nearest.enumerate() {
            if sample.failed() {
                failed = [failed[0] + 1.0 / (1.0 + gap(sample)), failed[1] + f32::from(rank < 30)];
                continue;
            }
            let first: &Held = closest[0].unwrap_or(sample);
            other_side = other_side.or(((sample.time > time) != (first.time > time)).then_some(sample));
            closest.get_mut(count).into_iter().for_each(|slot| *slot = Some(sample));
            values[count] = sample.value;
            count += 1;
        }
        let (first, values) = (closest[0]?, &mut values[..count]);
        let jumps = values.array_windows().take(12).map(|[a, b]| (a - b).abs() / (a + b).max(1e-30));
        let jumpiness = jumps.map(f32::sqrt).sum::<f32>() / (count - 1).clamp(1, 12) as f32;

        let (mut example, mut sorted) = (Self::zeroed(), 0);
        for (index, size) in WINDOWS.map(|size| size.min(count)).into_iter().enumerate() {
            // The bits of floats that are not negative sort as the floats do, and faster.
            values[..size].sort_unstable_by_key(|value| value.to_bits());
            for (candidates, level) in example.candidates.iter_mut().zip(LEVELS) {
                candidates[index] = if size == sorted {
                    candidates[index - 1]
                } else {
                    scale.log(quantile(&values[..size], level))
                };
            }
            sorted = size;
        }
        let level = example.candidates[MEDIAN][2];
        for (candidates, usual) in example.candidates.iter_mut().zip(usual) {
            candidates[CANDIDATES - 1] = *usual;
            candidates.iter_mut().for_each(|candidate| *candidate -= level);
        }
        let width =
            |index: usize| 0.5 * (example.candidates[MAIN[2]][index] - example.candidates[MAIN[0]][index]);
        let trust = count as f32 / (count as f32 + 1.0);
        let spread = trust * trust * 0.5 * (width(2) + width(3))
            + (1.0 - trust).powi(2) * width(CANDIDATES - 1)
            + LEAST_SPREAD;
        let extremes = [values[0], values[count - 1]].map(|value| scale.log(value));

        let relative = |difference: f32| squash(3.0 * difference / spread);
        let of =
            |sample: Option<&Held>| sample.map_or(0.0, |sample| relative(scale.log(sample.value) - level));
        let age =
            |sample: Option<&Held>| 0.5 * sample.map_or(units.horizon, gap).min(units.horizon).ln_1p() - 1.0;
        let quantiles =
            (1..CANDIDATES).flat_map(|index| MAIN.map(|main| relative(example.candidates[main][index])));
        let rest = [
            of(other_side),
            age(other_side),
            relative(extremes[0] - level),
            relative(extremes[1] - level),
            relative(example.candidates[0][CANDIDATES - 1]),
            relative(example.candidates[LEVELS.len() - 1][CANDIDATES - 1]),
            0.5 * spread.ln() + 1.5,
            spread.min(3.0),
            0.5 * (count as f32).ln() - 1.0,
            1.0 / count as f32,
            squash(2.0 * (level - scale.typical)),
            squash(jumpiness * jumpiness / spread) - 0.3,
            squash(4.0 * failed[0]),
            squash(failed[1]),
            squash(10.0 * (scale.log(first.value) - level)),
            squash(10.0 * example.candidates[MEDIAN][CANDIDATES - 1]),
            f32::from(first.time > time),
        ];
        let inputs = example.inputs.as_flattened_mut();
        let own = closest.map(of).into_iter().chain(closest.map(age)).chain(quantiles).chain(rest);
        inputs.iter_mut().zip(own).for_each(|(input, value)| *input = value);
        let shift_unit = conditions.map_or(0.0, |conditions| {
            conditions.write(level - scale.typical, spread, &mut inputs[OWN_INPUTS..])
        });
        // A short window that lies far off holds a spike, unless training shows otherwise.
        let prior_factor = std::array::from_fn(|index| match index {
            0 | 1 => 1.0 / (1.0 + (example.candidates[MEDIAN][index] / (2.0 * spread)).powi(2)).sqrt(),
            _ => 1.0,
        });
        Some(Self {
            prior_factor,
            level,
            spread: spread / (1.0 + spread / LARGEST_MARGIN_UNIT),
            shift_unit,
            values: count as f32,
            gap: gap(first),
            extremes,
            ..example
        })
    }
}
