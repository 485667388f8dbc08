//! The size of a cause over time, so that a creep is followed and a new level replaces an old one.

use qoscast_core::stats::median;
use serde::{Deserialize, Serialize};

use super::evidence::{Evidence, shift_evidence, weight_of_shift};
use crate::scope::PAIR_PENALTY;

/// One probe's log-likelihood ratio for a new level lies within these bounds.
const EVIDENCE_PER_PROBE: [f32; 2] = [-3.0, 3.9];
/// The present level is that of so many of the latest probes.
const LATEST: usize = 64;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Step {
    pub since: i64,
    /// The logarithm of the factor.
    pub shift: f32,
}

/// How a pair's shift depends on its level. A delay that is added to every probe is a large factor
/// for a fast pair and a small one for a slow pair.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Shape {
    /// The level at which the shift is that of the step.
    pivot: f32,
    /// From 0, one factor for all, to 1, one added amount for all.
    pub added: f32,
}

impl Shape {
    /// The one that leaves the least error on the latest `off` probes.
    pub fn fit(off: &[&Evidence]) -> Self {
        let latest = &off[off.len().saturating_sub(LATEST)..];
        let pivot = median(&mut Vec::from_iter(latest.iter().map(|probe| probe.level)));
        let error = |shape: &Self| {
            let shift = median(&mut Vec::from_iter(latest.iter().map(|probe| shape.at_pivot(probe))));
            let errors =
                latest.iter().map(|probe| (probe.residual - shape.shift_of(probe.level, shift)).abs());
            // Where the pairs' levels are too alike to tell, the simplest one wins.
            errors.sum::<f32>() * (1.0 + 0.05 * shape.added)
        };
        let shapes = [0.0, 0.5, 1.0].map(|added| Self { pivot, added });
        shapes.into_iter().min_by(|a, b| error(a).total_cmp(&error(b))).unwrap_or_default()
    }

    /// The shift of a pair at `level`, where one at the pivot has `shift`. Only a rise can be added.
    pub fn shift_of(self, level: f32, shift: f32) -> f32 {
        match shift > 0.0 && self.added > 0.0 {
            true => (shift.min(40.0).exp_m1() * (self.added * (self.pivot - level)).clamp(-20.0, 20.0).exp())
                .ln_1p(),
            false => shift,
        }
    }

    /// The shift at the pivot that would give the probe's residual.
    fn at_pivot(self, probe: &Evidence) -> f32 {
        Self { pivot: probe.level, ..self }.shift_of(self.pivot, probe.residual)
    }

    pub fn is_valid(self) -> bool {
        self.pivot.abs() < 200.0 && (0.0..=1.0).contains(&self.added)
    }
}

/// Continues `steps` through the `off` probes, by a cumulative sum in each direction. Gives the
/// scatter around the last one.
pub(super) fn extend(steps: &mut Vec<Step>, shape: Shape, off: &[&Evidence]) -> f32 {
    let Some(first) = off.first() else { return 0.0 };
    let level =
        |part: &[&Evidence]| median(&mut Vec::from_iter(part.iter().map(|probe| shape.at_pivot(probe))));
    // Pairs of one scope are off by different factors, which is noise to their common level.
    let mut jumps =
        Vec::from_iter(off.array_windows().map(|[a, b]| (shape.at_pivot(a) - shape.at_pivot(b)).abs()));
    let scatter = 1.05 * median(&mut jumps);
    let mut step = steps.pop().unwrap_or(Step { since: first.time, shift: level(&off[..off.len().min(3)]) });
    let (mut start, mut sums) = (0, [(0.0_f32, 0); 2]);
    for (index, probe) in off.iter().enumerate() {
        let error = shape.at_pivot(probe) - step.shift;
        let (deviations, most) =
            (error / probe.noise.max(scatter), EVIDENCE_PER_PROBE[1] * weight_of_shift(error));
        for (sign, (sum, from)) in [1.0, -1.0].into_iter().zip(&mut sums) {
            *sum += shift_evidence(sign * deviations).clamp(EVIDENCE_PER_PROBE[0], most);
            if *sum <= 0.0 {
                (*sum, *from) = (0.0, index + 1);
            }
        }
        if let Some(&(_, from)) = sums.iter().find(|(sum, _)| *sum > PAIR_PENALTY) {
            if off[from].time > step.since {
                steps.push(Step {
                    shift: if from > start { level(&off[start..from]) } else { step.shift },
                    ..step
                });
                (start, step.since) = (from, off[from].time);
            }
            (step.shift, sums) = (level(&off[from..=index]), [(0.0, index + 1); 2]);
        } else if (index + 1 - start).is_power_of_two() && index - start >= 3 {
            step.shift = level(&off[start..=index]);
        }
    }
    let latest = &off[start.max(off.len().saturating_sub(LATEST))..];
    let shift = level(latest);
    steps.push(Step { shift, ..step });
    1.48 * median(&mut Vec::from_iter(latest.iter().map(|probe| (shape.at_pivot(probe) - shift).abs())))
}
