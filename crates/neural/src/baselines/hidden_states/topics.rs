//! Each user's and service's mix of hidden states, from a topic model of the values.
//!
//! A measurement draws one state from its user's mix and one from its service's. Its value is
//! exponential, with a mean that depends on the two states.

use qoscast_core::{Result, Run, Side, Training};

const ROUNDS: usize = 15;
/// The Dirichlet prior, as so many measurements in each state.
const PRIOR: f32 = 1.0;
/// At first the states span means from so many times below the values' mean to as many above.
const FIRST_RANGE: f32 = 8.0;

/// For each side, the shares of `states` states, entity by entity. Later states mean larger values.
pub(super) fn mixes(data: &Training, states: usize, run: &Run) -> Result<[Vec<f32>; 2]> {
    let mean =
        (data.rows.iter().map(|row| f64::from(row.value)).sum::<f64>() / data.rows.len() as f64) as f32;
    let step = |pair: usize| (pair / states + pair % states) as f32 / (states - 1) as f32 - 1.0;
    let mut means = Vec::from_iter((0..states * states).map(|pair| mean * FIRST_RANGE.powf(step(pair))));
    let filled = |value: f32| Side::BOTH.map(|side| vec![value; data.shape.count(side) * states]);
    let (mut mixes, mut chances) = (filled(1.0 / states as f32), vec![0.0; means.len()]);
    for _ in 0..ROUNDS {
        let mut counts = filled(PRIOR);
        // Each pair of states starts with one measurement at its mean, which keeps that above 0.
        let mut totals = Vec::from_iter(means.iter().map(|&mean| (1.0, f64::from(mean))));
        let greatest = means.iter().copied().fold(0.0, f32::max);
        for row in data.rows {
            run.check()?;
            let (user, service) = (row.user as usize * states, row.service as usize * states);
            for (pair, (chance, mean)) in chances.iter_mut().zip(&means).enumerate() {
                // Relative to the slowest states, so that a huge value does not underflow in all.
                let density = (row.value / greatest - row.value / mean).max(-60.0).exp() / mean;
                *chance = mixes[0][user + pair / states] * mixes[1][service + pair % states] * density;
            }
            let sum: f32 = chances.iter().sum();
            for (pair, (chance, (count, total))) in chances.iter().zip(&mut totals).enumerate() {
                counts[0][user + pair / states] += chance / sum;
                counts[1][service + pair % states] += chance / sum;
                *count += f64::from(chance / sum);
                *total += f64::from(chance / sum * row.value);
            }
        }
        means = totals.into_iter().map(|(count, total)| ((total / count) as f32).max(1e-4 * mean)).collect();
        for mix in counts.iter_mut().flat_map(|side| side.chunks_mut(states)) {
            let sum: f32 = mix.iter().sum();
            mix.iter_mut().for_each(|share| *share /= sum);
        }
        mixes = counts;
    }
    Ok(mixes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Sample;

    #[test]
    fn a_slow_service_is_mostly_in_the_slow_state() {
        let mut sample = Sample::new();
        sample.rows.iter_mut().for_each(|row| row.value = if row.service < 5 { 20.0 } else { 1.0 });
        let [_, services] = mixes(&sample.training(), 2, &Run::new(0)).unwrap();
        for (service, mix) in services.chunks(2).enumerate() {
            assert!(
                (mix[0] + mix[1] - 1.0).abs() < 1e-5 && (mix[1] > 0.5) == (service < 5),
                "{service}: {mix:?}"
            );
        }
    }
}
