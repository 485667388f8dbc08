//! Checks the hand-derived gradients against finite differences of the loss, which is written out
//! here a second time, plainly and in `f64`.

use qoscast_core::Run;
use rand::RngExt;

use super::aliases::Aliases;
use super::cursor::Cursor;
use super::embedding::Embedding;
use super::priors::Priors;
use super::shard::{FISHER_SHARE, Shard};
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
    weights: Vec<f32>,
    positions: [Vec<[f32; 4]>; 2],
    labels: Vec<(f32, f32)>,
}

impl Case<'_> {
    /// `all` is the network's parameters and then, per table, its Gaussians and its log prior.
    /// The last key of the first table has an alias in the second.
    /// `held` has the variance and the loss's slope for each dimension of each slot, at the point of the check.
    fn loss(&self, all: &[f64], held: &[(f64, f64)]) -> f64 {
        (0..ROWS).map(|row| f64::from(self.weights[row]) * self.loss_of(all, row, held, None)).sum()
    }

    fn variance(&self, all: &[f64], at: usize) -> f64 {
        let picked =
            self.picks.iter().map(|picks| picks[at / WIDTH]).enumerate().filter(|&(_, pick)| pick != ABSENT);
        let log = |(index, pick)| {
            all[self.ranges.total + (index * (2 * KEYS + 1) + 2 * pick as usize + 1) * WIDTH + at % WIDTH]
        };
        picked.map(|pick| (2.0 * log(pick)).exp()).sum()
    }

    /// `nudge` moves one dimension of the row's vectors.
    fn loss_of(&self, all: &[f64], row: usize, held: &[(f64, f64)], nudge: Option<(usize, f64)>) -> f64 {
        let (mut input, mut loss) = (self.given[row].clone(), 0.0);
        for (vector, dimension) in (0..2).flat_map(|vector| (0..WIDTH).map(move |d| (vector, d))) {
            let at = (2 * row + vector) * WIDTH + dimension;
            let (mut mean, variance) =
                (nudge.filter(|nudge| nudge.0 == at).map_or(0.0, |nudge| nudge.1), self.variance(all, at));
            for (index, picks) in self.picks.iter().enumerate() {
                let pick = picks[2 * row + vector];
                if pick == ABSENT {
                    continue;
                }
                let table = &all[self.ranges.total + index * (2 * KEYS + 1) * WIDTH + dimension..];
                let [own, log_sd, log_prior] =
                    [2 * pick as usize, 2 * pick as usize + 1, 2 * KEYS].map(|i| table[i * WIDTH]);
                mean += own;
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
            // A change of the variance acts partly through the noise, and partly through the squared slope.
            let ((before, slope), share) = (held[at], f64::from(FISHER_SHARE));
            loss += share * 0.5 * slope * slope * (variance - before);
            let deviation = share * before.sqrt() + (1.0 - share) * variance.sqrt();
            input[vector * WIDTH + dimension] =
                mean + deviation * self.given[row][vector * WIDTH + dimension];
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
            let means = [(); WIDTH].map(|()| rng.random_range(-1.0..1.0));
            let logs = [(); WIDTH].map(|()| rng.random_range(-2.0..0.0));
            (0..WIDTH).for_each(|dimension| table.set(key, dimension, means[dimension], logs[dimension]));
            all.extend(means.into_iter().chain(logs));
        }
        all.extend(&logs[index * WIDTH..][..WIDTH]);
        // Outside a mesh, a table adds to one side only.
        let applies = |slot: usize| (mesh || slot % 2 == index / 2) && (index, slot) != (1, 0);
        let pick = |slot| if applies(slot) { rng.random_range(0..KEYS as u32) } else { ABSENT };
        picks.push(Vec::from_iter((0..2 * ROWS).map(pick)));
        table
    });
    let tables: Vec<Embedding> = tables.collect();
    let priors = Priors::new(logs, WIDTH, &groups);
    let mut trainer =
        Trainer::new(&layout, (ROWS, 1), &targets, all[..ranges.total].to_vec(), tables, priors, &mut rng);
    let shard = &mut trainer.shards[0];
    for row in 0..ROWS {
        shard.labels.set(row, if row < 2 { 0.0 } else { rng.random_range(0.0..100.0) }, &bins, &targets);
        shard.labels.weights[row] = rng.random_range(1.0..3.0);
        shard.activations.input[row * layout.stride()..][layout.learnt_inputs()..layout.inputs()]
            .fill_with(|| rng.random());
        shard.activations.positions.iter_mut().for_each(|side| side[row] = rng.random());
    }
    let fill = |shard: &mut Shard, _: &mut Cursor| {
        for (own, rows) in shard.picks.iter_mut().zip(&picks) {
            (0..).zip(rows).for_each(|(slot, &row)| own.add(slot, row));
        }
    };
    let labels = shard.labels.logs.iter().copied().zip(shard.labels.singles.iter().copied()).collect();
    let (positions, weights) = (shard.activations.positions.clone(), shard.labels.weights.clone());

    // A trial of the step's sample leaves its noise over the deviation, from which the noise is recovered.
    let before = shard.rng.clone();
    shard.clear();
    fill(shard, &mut Cursor::all(1, 0)[0]);
    shard.sample(&trainer.tables, &trainer.noise);
    shard.rng = before;
    let inputs = shard.activations.input.chunks(layout.stride());
    let given = inputs.map(|row| row[..layout.inputs()].iter().map(|&x| x.into()).collect()).collect();
    let mut case =
        Case { targets: &targets, ranges, picks: picks.clone(), given, weights, positions, labels };
    let start = Vec::from_iter(all.iter().copied().map(f64::from));
    let unknown_slopes = Vec::from_iter((0..2 * ROWS * WIDTH).map(|at| (case.variance(&start, at), 0.0)));
    for (at, (variance, _)) in unknown_slopes.iter().enumerate() {
        let ratio = f64::from(shard.vectors[0][at / WIDTH][WIDTH + at % WIDTH]);
        case.given[at / (2 * WIDTH)][at % (2 * WIDTH)] = ratio * variance.sqrt();
    }
    let held = Vec::from_iter(unknown_slopes.iter().enumerate().map(|(at, &(variance, _))| {
        let [above, below] = [1e-6, -1e-6]
            .map(|nudge| case.loss_of(&start, at / (2 * WIDTH), &unknown_slopes, Some((at, nudge))));
        (variance, (above - below) / 2e-6)
    }));

    trainer.step(
        fill,
        &vec![COUNTS.to_vec(); TABLES],
        Rates { table_rate: 0.01, rate: Some(0.0), kl_weight: 1.0 },
    );
    trainer.priors.learn(&mut trainer.tables, 0.0);
    let mut derived = trainer.gradients.clone();
    for (table, by_log) in trainer.tables.iter().zip(trainer.priors.by_logs.chunks(WIDTH)) {
        for key in 0..KEYS {
            derived.extend(table.first_gradients(key, &all[derived.len()..]));
        }
        derived.extend(by_log);
    }
    let mut all = start;
    assert_eq!(derived.len(), all.len());
    assert!(derived.iter().filter(|gradient| gradient.abs() > 1e-2).count() > all.len() / 2);
    for (index, &gradient) in derived.iter().enumerate() {
        let original = all[index];
        let [above, below] = [1e-6, -1e-6].map(|nudge| {
            all[index] = original + nudge;
            case.loss(&all, &held)
        });
        all[index] = original;
        let numeric = (above - below) / 2e-6;
        assert!(
            (numeric - f64::from(gradient)).abs() < 2e-4 * (1.0 + numeric.abs()),
            "{index}: {numeric} {gradient}"
        );
    }
}
