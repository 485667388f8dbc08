//! The network that weighs the candidates: two hidden layers, trained on the pinball loss.

use std::ops::Range;
use std::sync::LazyLock;

use faer::{Accum, MatRef};
use qoscast_core::{Error, Reader, Result, Rng, Writer};
use qoscast_numeric::adam::{Adam, Step};
use qoscast_numeric::{multiply, rows_of, vectorised};
use rand::RngExt;

use super::inputs::{CANDIDATES, Example, INPUTS, LEVELS, Quantiles, WINDOWS};

/// Per level a logit for each candidate; then each level's margin; then the conditions' shift.
const LOGITS: usize = LEVELS.len() * CANDIDATES;
const OUTPUTS: usize = LOGITS + LEVELS.len() + 1;
const MOST_HIDDEN: usize = 1024;

/// The candidates' weights before any training. A short window says little of a far quantile.
static PRIOR: LazyLock<[[f32; CANDIDATES]; LEVELS.len()]> = LazyLock::new(|| {
    LEVELS.map(|level| {
        let resolves = |size: usize| (0.5 * size as f32 * level.min(1.0 - level)).min(1.0);
        let weights: [f32; CANDIDATES] =
            std::array::from_fn(|index| WINDOWS.get(index).map_or(0.0, |&size| resolves(size)));
        weights.map(|weight| weight / weights.iter().sum::<f32>())
    })
});

/// Where the weights, [input][output], and the biases of a layer lie among the parameters.
struct Layer {
    weights: Range<usize>,
    biases: Range<usize>,
}

impl Layer {
    fn all(hidden: usize) -> [Self; 3] {
        let mut end = 0;
        [(INPUTS, hidden), (hidden, hidden), (hidden, OUTPUTS)].map(|(inputs, outputs)| {
            let weights = end..end + inputs * outputs;
            end = weights.end + outputs;
            Self { biases: weights.end..end, weights }
        })
    }

    fn matrix<'a>(&self, parameters: &'a [f32]) -> MatRef<'a, f32> {
        let outputs = self.biases.len();
        MatRef::from_row_major_slice(&parameters[self.weights.clone()], self.weights.len() / outputs, outputs)
    }
}

/// What flows through one member for a batch.
#[derive(Default)]
struct Pass {
    /// Per layer, [row][unit]. After the last, the logits have become the candidates' weights.
    units: [Vec<f32>; 3],
    quantiles: Vec<Quantiles>,
}

fn inputs_of(examples: &[Example]) -> MatRef<'_, f32> {
    rows_of(bytemuck::cast_slice(examples), examples.len(), INPUTS)
}

impl Pass {
    fn forward(&mut self, layers: &[Layer; 3], parameters: &[f32], examples: &[Example]) {
        let rows = examples.len();
        for (index, layer) in layers.iter().enumerate() {
            let (earlier, later) = self.units.split_at_mut(index);
            let input =
                earlier.last().map_or(inputs_of(examples), |units| rows_of(units, rows, units.len() / rows));
            let (units, biases) = (&mut later[0], &parameters[layer.biases.clone()]);
            units.resize(rows * biases.len(), 0.0);
            multiply(units, Accum::Replace, input, layer.matrix(parameters));
            let floor = if index < 2 { 0.0 } else { -30.0 };
            vectorised!(|lanes| for units in units.chunks_exact_mut(biases.len()) {
                for at in lanes.starts(biases.len()) {
                    (lanes.load(units, at) + lanes.load(biases, at)).clamp(floor, 30.0).store(units, at);
                }
            });
        }
        self.quantiles.clear();
        vectorised!(
            |lanes| for (outputs, example) in self.units[2].chunks_exact_mut(OUTPUTS).zip(examples) {
                let mut margins = [0.0; LEVELS.len() + 1];
                margins.copy_from_slice(&outputs[LOGITS..]);
                for at in lanes.starts(OUTPUTS) {
                    lanes.load(outputs, at).exp().store(outputs, at);
                }
                let mut quantiles = [example.shift_unit * margins[LEVELS.len()]; LEVELS.len()];
                for (level, weights) in
                    outputs.as_chunks_mut::<CANDIDATES>().0.iter_mut().take(LEVELS.len()).enumerate()
                {
                    weights.iter_mut().zip(&PRIOR[level]).zip(example.prior_factor).for_each(
                        |((weight, prior), prior_factor)| {
                            *weight *= prior_factor * prior + 1.0 / example.values * f32::from(*prior == 0.0)
                        },
                    );
                    let share = 1.0 / weights.iter().sum::<f32>();
                    weights.iter_mut().for_each(|weight| *weight *= share);
                    quantiles[level] +=
                        mean(weights, &example.candidates[level]) + example.spread * margins[level];
                }
                self.quantiles.push(quantiles);
            }
        );
    }
}

#[inline(always)]
fn mean(weights: &[f32], candidates: &[f32; CANDIDATES]) -> f32 {
    weights.iter().zip(candidates).map(|(weight, candidate)| weight * candidate).sum()
}

/// Networks whose quantiles are averaged.
pub(super) struct Ensemble {
    hidden: usize,
    members: Vec<Vec<f32>>,
}

impl Ensemble {
    /// Their last layers are 0, so they start at the prior weights.
    pub fn new(members: usize, hidden: usize, rng: &mut Rng) -> Self {
        let layers = Layer::all(hidden);
        let member = |_| {
            let mut parameters = vec![0.0; layers[2].biases.end];
            for layer in &layers[..2] {
                let bound = (3.0 * layer.biases.len() as f32 / layer.weights.len() as f32).sqrt();
                parameters[layer.weights.clone()].fill_with(|| rng.random_range(-bound..bound));
            }
            parameters
        };
        Self { hidden, members: (0..members).map(member).collect() }
    }

    /// The logarithms of each example's quantiles, rising.
    pub fn quantiles(&self, examples: &mut Vec<Example>) -> Vec<Quantiles> {
        let (layers, mut pass, count) = (Layer::all(self.hidden), Pass::default(), examples.len());
        // A single row would take another path through faer, and round differently.
        examples.extend(examples.first().copied().filter(|_| count == 1));
        let mut sums = Vec::from_iter(examples[..count].iter().map(|example| [example.level; LEVELS.len()]));
        for parameters in self.members.iter().filter(|_| count > 0) {
            pass.forward(&layers, parameters, examples);
            let terms = sums.as_flattened_mut().iter_mut().zip(pass.quantiles.as_flattened());
            terms.for_each(|(sum, quantile)| *sum += quantile / self.members.len() as f32);
        }
        sums.iter_mut().for_each(|quantiles| quantiles.sort_unstable_by(f32::total_cmp));
        sums
    }

    pub fn trainers(&mut self) -> Vec<Trainer<'_>> {
        let trainer = |parameters: &'_ mut Vec<f32>| (Adam::default(), vec![0.0; parameters.len()]);
        let hidden = self.hidden;
        let members = self.members.iter_mut().map(|parameters| {
            let (moments, gradients) = trainer(parameters);
            Trainer {
                layers: Layer::all(hidden),
                parameters,
                gradients,
                moments,
                pass: Pass::default(),
                by_units: Vec::new(),
            }
        });
        members.collect()
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json("shape", &(self.members.len(), self.hidden));
        out.put("parameters", &self.members.concat());
    }

    pub fn load(saved: &Reader) -> Result<Self> {
        let (members, hidden): (usize, usize) = saved.get_json("shape")?;
        if members == 0
            || !(1..=MOST_HIDDEN).contains(&hidden)
            || !hidden.is_multiple_of(qoscast_numeric::WIDEST)
        {
            return Err(Error::damaged("its network has an impossible shape"));
        }
        let size = Layer::all(hidden)[2].biases.end;
        let parameters = saved.get_finite("parameters", &[members, size])?;
        match parameters.iter().all(|parameter| parameter.abs() < 1e6) {
            true => Ok(Self { hidden, members: parameters.chunks(size).map(<[f32]>::to_vec).collect() }),
            false => Err(Error::damaged("a weight is out of range")),
        }
    }
}

/// One member in training.
pub(super) struct Trainer<'a> {
    layers: [Layer; 3],
    parameters: &'a mut [f32],
    gradients: Vec<f32>,
    moments: Adam,
    pass: Pass,
    by_units: Vec<f32>,
}

impl Trainer<'_> {
    /// The gradient of the pinball loss. Each of `truths` is a logarithm over its example's level, with its weight.
    fn differentiate(&mut self, examples: &[Example], truths: &[(f32, f32)]) {
        let (rows, pass) = (examples.len(), &mut self.pass);
        pass.forward(&self.layers, self.parameters, examples);
        let answered = pass.units[2].chunks_exact_mut(OUTPUTS).zip(&pass.quantiles);
        for ((outputs, quantiles), (example, &(truth, weight))) in answered.zip(examples.iter().zip(truths)) {
            let (logits, margins) = outputs.split_at_mut(LOGITS);
            margins[LEVELS.len()] = 0.0;
            for (level, weights) in logits.as_chunks_mut::<CANDIDATES>().0.iter_mut().enumerate() {
                let slope = weight * (f32::from(quantiles[level] > truth) - LEVELS[level]);
                let (candidates, mean) =
                    (&example.candidates[level], mean(weights, &example.candidates[level]));
                weights
                    .iter_mut()
                    .zip(candidates)
                    .for_each(|(weight, candidate)| *weight *= slope * (candidate - mean));
                margins[level] = slope * example.spread;
                margins[LEVELS.len()] += slope * example.shift_unit;
            }
        }
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let (earlier, later) = pass.units.split_at_mut(index);
            let by_output = rows_of(&later[0], rows, layer.biases.len());
            let input =
                earlier.last().map_or(inputs_of(examples), |units| rows_of(units, rows, units.len() / rows));
            multiply(
                &mut self.gradients[layer.weights.clone()],
                Accum::Replace,
                input.transpose(),
                by_output,
            );
            let by_bias = &mut self.gradients[layer.biases.clone()];
            by_bias.fill(0.0);
            later[0]
                .chunks_exact(by_bias.len())
                .for_each(|row| by_bias.iter_mut().zip(row).for_each(|(sum, x)| *sum += x));
            if let Some(units) = earlier.last_mut() {
                self.by_units.resize(units.len(), 0.0);
                multiply(
                    &mut self.by_units,
                    Accum::Replace,
                    by_output,
                    layer.matrix(self.parameters).transpose(),
                );
                units
                    .iter_mut()
                    .zip(&self.by_units)
                    .for_each(|(unit, &by)| *unit = if *unit > 0.0 { by } else { 0.0 });
            }
        }
    }

    pub fn step(&mut self, examples: &[Example], truths: &[(f32, f32)], rate: f32, decay: f32) {
        self.differentiate(examples, truths);
        self.moments.step(self.parameters, &self.gradients, Step::new(rate, decay));
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;
    use qoscast_core::Run;

    use super::*;

    #[test]
    fn the_gradient_matches_finite_differences() {
        let mut rng = Run::new(1).rng(0);
        let mut ensemble = Ensemble::new(1, 16, &mut rng);
        ensemble.members[0].iter_mut().for_each(|parameter| *parameter += rng.random_range(-0.1..0.1));
        let mut examples = [Example::zeroed(); 4];
        bytemuck::cast_slice_mut::<_, f32>(&mut examples).fill_with(|| rng.random_range(0.1..1.0));
        let truths = [(9.0, 1.0), (-9.0, 0.5), (9.0, 2.0), (-9.0, 1.0)];
        let trainer = &mut ensemble.trainers()[0];
        trainer.differentiate(&examples, &truths);
        let mut wrong = 0;
        for index in 0..trainer.gradients.len() {
            let [(above, active), (below, still_active)] = [1e-3, -2e-3].map(|nudge| {
                trainer.parameters[index] += nudge;
                trainer.pass.forward(&trainer.layers, trainer.parameters, &examples);
                let answers = trainer.pass.quantiles.iter().zip(truths);
                let losses = answers.flat_map(|(quantiles, (truth, weight))| {
                    quantiles
                        .iter()
                        .zip(LEVELS)
                        .map(move |(q, level)| weight * (f32::from(truth < 0.0) - level) * q)
                });
                let active = trainer.pass.units[..2].iter().flatten().map(|&unit| unit > 0.0);
                (losses.map(f64::from).sum::<f64>() as f32, Vec::from_iter(active))
            });
            trainer.parameters[index] += 1e-3;
            // A nudge that crosses the kink of a unit shows nothing.
            wrong += usize::from(
                active == still_active && ((above - below) / 2e-3 - trainer.gradients[index]).abs() > 2e-3,
            );
        }
        let large = trainer.gradients.iter().filter(|gradient| gradient.abs() > 1e-2).count();
        assert!(large > 500 && wrong == 0, "{wrong} of {large}");
    }
}
