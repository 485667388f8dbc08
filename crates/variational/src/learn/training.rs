//! The training of one member.

use std::sync::Arc;

use qoscast_core::{Query, Result, Rng, Task, World};
use rand::RngExt;
use rand_distr::StandardNormal;

use super::aliases::Aliases;
use super::batch::EntityRows;
use super::cursor::Cursor;
use super::embedding::Embedding;
use super::examples::Examples;
use super::holdout::Holdout;
use super::priors::Priors;
use super::shard::Shard;
use super::trainer::{Rates, Trainer};
use crate::bins::{Bins, Targets};
use crate::calibration::Check;
use crate::ensemble::{Ensemble, Histograms, Means};
use crate::layout::Layout;
use crate::network::ParameterRanges;
use crate::settings::{Effort, Variational};
use qoscast_numeric::adam::schedule;

/// A member leaves out its fold for this share of its steps.
const FIRST_PART: f64 = 0.7;
/// The KL term grows over this share of the steps. At full weight from the start, it can silence
/// the tables before the network has found their use.
const KL_WARM_UP: f32 = 0.06;
/// The priors move seldom, since all threads wait for them, at this multiple of the network's rate.
const STEPS_PER_PRIOR_STEP: usize = 4;
const PRIOR_SPEED: f32 = 6.0;
/// The tables' rate has doubled after this share of the steps.
const TABLE_RATE_DOUBLES: f32 = 0.45;
const FULL_RATE_BATCH: f32 = 512.0;

/// What all members share.
pub(super) struct Training<'a> {
    pub settings: &'a Variational,
    pub effort: Effort,
    pub world: &'a World<'a>,
    pub examples: Examples<'a>,
    pub bins: &'a Bins,
    pub targets: Targets,
    pub shares: Vec<f32>,
    pub layout: &'a Layout,
    pub aliases: Aliases,
    /// Indexed by side.
    pub entity_rows: [EntityRows; 2],
    /// Per table and row, how many examples it has.
    pub counts: Vec<Vec<u32>>,
}

/// What a member leaves out at first.
pub(super) struct Fold {
    pub holdout: Holdout,
    pub checks: Vec<Check>,
    /// Like [`Training::counts`], without the held-out rows.
    pub counts: Vec<Vec<u32>>,
}

impl Training<'_> {
    pub fn empty_ensemble(&self, members: usize, counts: &[Vec<u32>]) -> Ensemble {
        let tables = counts.iter().map(|counts| {
            let log_priors = vec![0.0; members * self.layout.width];
            let learnt = counts.iter().map(|&count| u8::from(count > 0)).collect();
            let mut means = Means { values: Vec::new(), learnt, log_priors };
            means.grow(counts.len());
            Arc::new(means)
        });
        Ensemble {
            layout: self.layout.clone(),
            tables: tables.collect(),
            networks: Arc::new(vec![Vec::new(); members]),
        }
    }

    /// Writes a trainer's means and network into `ensemble` as one of its members.
    pub fn freeze(&self, trainer: &Trainer, member: usize, ensemble: &mut Ensemble) {
        Arc::make_mut(&mut ensemble.networks)[member] = trainer.parameters.clone();
        let (priors, mut mean) = (&trainer.priors, Vec::new());
        for (index, (means, aliases)) in ensemble.tables.iter_mut().zip(&self.aliases.of).enumerate() {
            let (means, width) = (Arc::make_mut(means), self.layout.width);
            means.log_priors[member * width..][..width]
                .copy_from_slice(&priors.logs[index * priors.width..][..width]);
            for (row, alias) in (0..).zip(aliases) {
                let joint = trainer.tables[usize::from(alias.table)].mean(alias.row as usize);
                mean.clear();
                mean.extend(
                    joint.zip(priors.shares(index, alias.group.into())).map(|(joint, share)| joint * share),
                );
                means.set(row, member, &mean);
            }
        }
    }

    fn new_trainer(&self, rng: &mut Rng) -> Trainer<'_> {
        let tables = self.counts.iter().zip(&self.aliases.of).map(|(counts, aliases)| {
            let groups = aliases.iter().map(|alias| alias.group).collect();
            let mut table = Embedding::new(groups, self.layout.width, self.effort.batch);
            for (row, &count) in counts.iter().enumerate() {
                for dimension in 0..self.layout.width {
                    let mean = if count > 0 { 0.05 * rng.sample::<f32, _>(StandardNormal) } else { 0.0 };
                    table.set(row, dimension, mean, -3.0);
                }
            }
            table
        });
        let tables = tables.collect();
        let parameters = ParameterRanges::of(self.layout).initial(&self.shares, rng);
        let logs = vec![-1.0; self.layout.tables.len() * self.layout.width];
        let priors = Priors::new(logs, self.layout.width, &self.aliases.groups);
        Trainer::new(
            self.layout,
            (self.effort.batch, self.effort.members),
            &self.targets,
            parameters,
            tables,
            priors,
            rng,
        )
    }

    /// A trained member; if it has a `fold`, with its histograms for the checks from before it saw them.
    pub fn train(
        &self,
        fold: Option<&Fold>,
        mut rng: Rng,
        task: &Task,
    ) -> Result<(Trainer<'_>, Option<Histograms>)> {
        let (steps, mut trainer) = (self.effort.steps, self.new_trainer(&mut rng));
        let train = |trainer: &mut Trainer, without: Option<&Fold>, range: std::ops::Range<usize>| {
            let counts = without.map_or(&self.counts, |fold| &fold.counts);
            let holdout = without.map(|fold| &fold.holdout);
            let fill = |shard: &mut Shard, cursor: &mut Cursor| self.fill(shard, cursor, holdout, counts);
            range.into_iter().try_for_each(|step| {
                let rates = self.rates(step);
                trainer.step(fill, counts, rates);
                if let Some(rate) = rates.rate.filter(|_| step % STEPS_PER_PRIOR_STEP == 0) {
                    trainer.priors.learn(&mut trainer.tables, PRIOR_SPEED * rate);
                }
                task.advance(1)
            })
        };
        let first_part = fold.map_or(0, |_| (FIRST_PART * steps as f64) as usize);
        train(&mut trainer, fold, 0..first_part)?;
        let histograms = fold.map(|fold| {
            let mut so_far = self.empty_ensemble(1, &fold.counts);
            self.freeze(&trainer, 0, &mut so_far);
            let queries: Vec<Query> = fold.checks.iter().map(|check| check.row.query()).collect();
            so_far.histograms(self.world, &queries)
        });
        train(&mut trainer, None, first_part..steps)?;
        Ok((trainer, histograms))
    }

    fn rates(&self, step: usize) -> Rates {
        let Effort { steps, batch, .. } = self.effort;
        let speed = schedule(step, steps);
        // Small batches are noisy, and need a gentler network.
        let rate = self.settings.rate * (batch as f32 / FULL_RATE_BATCH).sqrt().min(1.0);
        let done = step as f32 / steps as f32;
        // Tables that move fast before the network knows their use learn their rows by heart.
        let table_rate =
            speed * (self.settings.table_rate / TABLE_RATE_DOUBLES) * (TABLE_RATE_DOUBLES + done);
        Rates { table_rate, rate: Some(speed * rate), kl_weight: (done / KL_WARM_UP).min(1.0) }
    }
}
