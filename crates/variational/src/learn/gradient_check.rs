//! Checks the hand-derived gradients against finite differences of the loss, which is written out
//! here a second time, plainly and in `f64`.

use qoscast_core::Run;
use rand::RngExt;

use super::aliases::Aliases;
use super::embedding::Embedding;
use super::priors::Priors;
use super::trainer::{Rates, Trainer};
use crate::bins::{Bins, Targets};
use crate::layout::Layout;
use crate::network::ParameterRanges;
use crate::tables::ABSENT;

const ROWS: usize = 16;
const TABLES: usize = 4;
const KL_WEIGHT: f32 = 0.75;
const KEYS: usize = 3;
const WIDTH: usize = 16;
const COUNTS: [u32; KEYS] = [0, 7, 12];

struct Case<'a> {
    targets: &'a Targets,
    ranges: ParameterRanges,
    /// [table][slot].
    picks: Vec<Vec<u32>>,
    /// [row][input]: the standard normal noise, and then the fixed inputs.
    given: Vec<Vec<f64>>,
    positions: [Vec<[f32; 4]>; 2],
    labels: Vec<(f32, f32)>,
}

impl Case<'_> {
    /// `all` is the network's parameters and then, per table, its Gaussians and its log prior.
    /// The last key of the first table has an alias in the second.
    fn loss(&self, all: &[f64]) -> f64 {
        (0..ROWS).map(|row| self.loss_of(all, row)).sum()
    }

    fn loss_of(&self, all: &[f64], row: usize) -> f64 {
        let (mut input, mut loss) = (self.given[row].clone(), 0.0);
        for (vector, dimension) in (0..2).flat_map(|vector| (0..WIDTH).map(move |d| (vector, d))) {
            let (mut mean, mut variance) = (0.0, 0.0);
            for (index, picks) in self.picks.iter().enumerate() {
                let pick = picks[2 * row + vector];
                if pick == ABSENT {
                    continue;
                }
                let table = &all[self.ranges.total + index * (2 * KEYS + 1) * WIDTH + dimension..];
                let [own, log_sd, log_prior] =
                    [2 * pick as usize, 2 * pick as usize + 1, 2 * KEYS].map(|i| table[i * WIDTH]);
                mean += own;
                variance += (2.0 * log_sd).exp();
                let alias =
                    if (index, pick) == (0, 2) { (2.0 * table[(4 * KEYS + 1) * WIDTH]).exp() } else { 0.0 };
                let square = (2.0 * log_prior).exp() + alias;
                let kl = 0.5 * square.ln() - log_sd
                    + 2.0 * (((2.0 * log_sd).exp() + own * own) / (3.0 * square)).ln_1p();
                loss += if pick == 0 {
                    0.0
                } else {
                    f64::from(KL_WEIGHT) * kl / f64::from(COUNTS[pick as usize])
                };
            }
            for axis in 0..4 {
                let weight = all[self.ranges.places[vector].start + axis * WIDTH + dimension];
                mean += weight * f64::from(self.positions[vector][row][axis]);
            }
            input[vector * WIDTH + dimension] =
                mean + variance.sqrt() * self.given[row][vector * WIDTH + dimension];
        }
        for dimension in 0..WIDTH {
            input[2 * WIDTH + dimension] = input[dimension] * input[WIDTH + dimension];
        }
        for layer in 0..3 {
            let (weights, outputs) = (&all[self.ranges.weights[layer].clone()], self.ranges.sizes[layer + 1]);
            let unit = |unit: usize| {
                let sum: f64 = input.iter().enumerate().map(|(i, x)| x * weights[i * outputs + unit]).sum();
                (sum + all[self.ranges.biases[layer].start + unit]).max(if layer < 2 {
                    0.0
                } else {
                    f64::MIN
                })
            };
            input = (0..outputs).map(unit).collect();
        }
        let ((log, single), mut predicted, mut reached) = (self.labels[row], 0.0, 0.0);
        for (bin, logit) in input.iter().enumerate() {
            let t =
                f64::from((self.targets.log_ends[bin] - log) * self.targets.sharpness + 0.5).clamp(0.0, 1.0);
            let target = if single > 0.0 {
                f64::from(bin as f32 + 1.0 >= single)
            } else {
                3.0 * t * t - 2.0 * t * t * t
            };
            let chance = (1.0 - predicted) / (1.0 + (-logit).exp());
            predicted += chance;
            loss -= (target - reached) * chance.ln();
            loss += f64::from(self.targets.weights[bin]) * (predicted - target).powi(2);
            reached = target;
        }
        loss
    }
}

#[test]
fn every_gradient_matches_finite_differences() {
    check_gradients(false);
}

#[test]
fn every_gradient_of_a_mesh_matches_finite_differences() {
    check_gradients(true);
}

fn check_gradients(mesh: bool) {
    let mut rng = Run::new(5).rng(0);
    let bins = Bins::new(&(0..200).map(|i| (i as f32 / 20.0).powi(2)).collect::<Vec<_>>(), 12, 0);
    let layout = Layout {
        width: WIDTH,
        hidden: 16,
        bins: bins.len(),
        score_weight: 3.0,
        kl_weight: KL_WEIGHT,
        tables: Vec::new(),
        mesh,
        typical_distance: 1.0,
        flags: 2,
    };
    let (targets, ranges) = (bins.targets(layout.score_weight), ParameterRanges::of(&layout));
    let mut all = ranges.initial(&vec![1.0; bins.len()], &mut rng);
    let logs: Vec<f32> = (0..TABLES * WIDTH).map(|_| rng.random_range(-1.0..0.0)).collect();
    let groups = [Aliases::alone(TABLES), vec![vec![0, 1]]].concat();
    let mut picks = Vec::new();
    let tables = (0..TABLES).map(|index| {
        let own = index as u16;
        let mut table = Embedding::new(vec![own, own, if index == 0 { 4 } else { own }], WIDTH, ROWS);
        for key in 0..KEYS {
            let (mean, log_deviation) = table.gaussian(key);
            mean.fill_with(|| rng.random_range(-1.0..1.0));
            log_deviation.fill_with(|| rng.random_range(-2.0..0.0));
            all.extend(mean.iter().chain(log_deviation.iter()));
        }
        all.extend(&logs[index * WIDTH..][..WIDTH]);
        // Outside a mesh, a table adds to one side only.
        let applies = |slot: usize| (mesh || slot % 2 == index / 2) && (index, slot) != (1, 0);
        let pick = |slot| if applies(slot) { rng.random_range(0..KEYS as u32) } else { ABSENT };
        picks.push(Vec::from_iter((0..2 * ROWS).map(pick)));
        (0..).zip(&picks[index]).for_each(|(slot, &row)| table.pick(slot, row));
        table
    });
    let tables: Vec<Embedding> = tables.collect();
    let mut trainer = Trainer::new(
        &layout,
        ROWS,
        &targets,
        all[..ranges.total].to_vec(),
        tables,
        Priors::new(logs, WIDTH, &groups),
        Run::new(5).rng(1),
    );
    for row in 0..ROWS {
        trainer.labels.set(row, if row < 2 { 0.0 } else { rng.random_range(0.0..100.0) }, &bins);
        trainer.activations.input[row * layout.stride()..][layout.learnt_inputs()..layout.inputs()]
            .fill_with(|| rng.random());
        trainer.activations.positions.iter_mut().for_each(|side| side[row] = rng.random());
    }
    trainer.sample();

    // The sample left its noise over the deviation, from which the noise is recovered.
    let mut given: Vec<Vec<f64>> = trainer
        .activations
        .input
        .chunks(layout.stride())
        .map(|row| row[..layout.inputs()].iter().map(|&x| x.into()).collect())
        .collect();
    let [mut means, mut variances] = [(); 2].map(|()| vec![0.0; 2 * ROWS * WIDTH]);
    trainer.tables.iter().for_each(|table| table.gather(&mut means, 2 * WIDTH, &mut variances));
    for (i, (ratio, variance)) in trainer.spreads.iter().zip(variances).enumerate() {
        given[i / (2 * WIDTH)][i % (2 * WIDTH)] = (ratio * variance.sqrt()).into();
    }
    let labels = trainer.labels.logs.iter().copied().zip(trainer.labels.singles.iter().copied()).collect();
    let positions = trainer.activations.positions.clone();
    let case = Case { targets: &targets, ranges, picks, given, positions, labels };

    trainer.learn_from_sample(
        &vec![COUNTS.to_vec(); TABLES],
        Rates { table_rate: 0.01, rate: Some(0.0), kl_weight: 1.0 },
    );
    let mut derived = trainer.gradients.clone();
    for (table, by_log) in trainer.tables.iter().zip(trainer.priors.by_logs.chunks(WIDTH)) {
        for key in 0..KEYS {
            derived.extend(table.first_gradients(key, &all[derived.len()..]));
        }
        derived.extend(by_log);
    }
    let mut all: Vec<f64> = all.into_iter().map(f64::from).collect();
    assert_eq!(derived.len(), all.len());
    assert!(derived.iter().filter(|gradient| gradient.abs() > 1e-2).count() > all.len() / 2);
    for (index, &gradient) in derived.iter().enumerate() {
        let original = all[index];
        let [above, below] = [1e-6, -1e-6].map(|nudge| {
            all[index] = original + nudge;
            case.loss(&all)
        });
        all[index] = original;
        let numeric = (above - below) / 2e-6;
        assert!(
            (numeric - f64::from(gradient)).abs() < 2e-4 * (1.0 + numeric.abs()),
            "{index}: {numeric} {gradient}"
        );
    }
}
