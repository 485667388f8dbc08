//! Fitting. Some members train without the held-out rows, answer them, and then train on all.

use std::sync::{Arc, Mutex};

use qoscast_core::stats::{mean_and_deviation, mix};
use qoscast_core::{Distribution, Query, Result, Run, Side, World};
use rayon::prelude::*;

use super::aliases::Aliases;
use super::batch::EntityRows;
use super::examples::Examples;
use super::holdout::Holdout;
use super::training::{Fold, Training};
use crate::Fitted;
use crate::bins::Bins;
use crate::calibration::{Calibration, weight_of_process};
use crate::ensemble::{Ensemble, Histograms};
use crate::layout::{Layout, distance};
use crate::mesh::Mesh;
use crate::process::Process;
use crate::settings::{Effort, Variational};
use crate::tables::TableKeys;

/// The bins come from at most about so many values.
const VALUES_FOR_BINS: usize = 500_000;
/// So many members leave out each fold at first. The others lose nothing.
const MEMBERS_PER_FOLD: usize = 2;

impl Variational {
    pub fn fit(&self, world: &World, run: &Run) -> Result<Fitted> {
        let examples = Examples::new(world.history);
        let (history, users) = (world.history, 0..world.history.users());
        let rows = users.clone().map(|user| history.count(Side::User, user) as usize).sum();
        let pairs = users.map(|user| history.pair_count(Side::User, user) as usize).sum();
        let mut values = sample_of_values(&examples, rows);
        values.par_sort_unstable_by(f32::total_cmp);
        let effort = self.effort(rows, pairs);
        let bins = Bins::new(&values, self.bins, effort.bin_splits);
        // Shared tables and the process both take a pair for its reverse.
        let (mesh, process_pairs) = match Mesh::detect(world, &bins, pairs) {
            Some(mesh) if mesh.has_unlike_directions() => (None, 0),
            mesh => (mesh, self.process_pairs),
        };
        let layout = Layout {
            width: self.width,
            hidden: effort.hidden,
            bins: bins.len(),
            score_weight: effort.score_weight,
            // A copy is no further evidence.
            kl_weight: effort.kl_weight * (1.0 + mesh.as_ref().map_or(0.0, |mesh| mesh.copied)),
            tables: TableKeys::all(world, mesh.is_some()),
            mesh: mesh.is_some(),
            typical_distance: typical_distance(world),
            flags: Layout::flags_for(world),
        };
        if bins.len() == 1 {
            let ensemble = Ensemble { layout, tables: Vec::new(), networks: Arc::default() };
            return Ok(Fitted::new(world, bins, ensemble, Calibration::default(), None, None));
        }
        let most_folds = effort.members.div_ceil(MEMBERS_PER_FOLD);
        let holdouts = Holdout::folds(&layout, world, &examples, (rows, pairs), most_folds, run.seed);
        run.check()?;
        let (fold_count, count) =
            (holdouts.len(), |holdout: Option<&_>| count(&layout, world, &examples, holdout));
        let fold = |holdout: Holdout| {
            let (counts, checks) =
                rayon::join(|| count(Some(&holdout)), || holdout.checks(&examples, fold_count));
            Fold { holdout, checks, counts }
        };
        let (counts, folds) =
            rayon::join(|| count(None), || holdouts.into_par_iter().map(fold).collect::<Vec<_>>());
        let mut shares = vec![0.1; bins.len()];
        for &value in &values {
            shares[bins.single(value).unwrap_or_else(|| bins.holding(value))] += 1.0;
        }
        let aliases = Aliases::new(&layout.tables, world);
        let training = Training {
            entity_rows: Side::BOTH.map(|side| EntityRows::new(&layout, world, &aliases, side)),
            aliases,
            settings: self,
            effort,
            world,
            examples,
            bins: &bins,
            targets: bins.targets(layout.score_weight),
            shares,
            layout: &layout,
            counts,
        };

        let checks = Vec::from_iter(folds.iter().flat_map(|fold| &fold.checks).copied());
        let (networks, process) = rayon::join(
            || train_members(&training, &folds, run),
            || Process::fit(&layout, world, &bins, (pairs, process_pairs), &checks, run),
        );
        let (ensemble, mut answers) = networks?;
        let process = process?.and_then(|(process, logs)| {
            let weight = weight_of_process(&bins, &checks, &answers, &logs);
            for (answer, log) in answers.iter_mut().zip(logs) {
                log.into_iter().for_each(|log| bins.move_median(answer, log, weight));
            }
            (weight > 0.0).then(|| (Arc::new(process), weight))
        });
        let calibration = Calibration::fit(checks.iter().zip(answers));
        Ok(Fitted::new(world, bins, ensemble, calibration, process, mesh))
    }
}

/// The ensemble, and its uncalibrated answers for the checks of all folds.
fn train_members(training: &Training, folds: &[Fold], run: &Run) -> Result<(Ensemble, Vec<Distribution>)> {
    let Effort { members, steps, .. } = training.effort;
    let task = run.task("fitting", (members * steps) as u64);
    let ensemble = Mutex::new(training.empty_ensemble(members, &training.counts));
    let train = |member: usize| {
        let fold = folds.get(member / MEMBERS_PER_FOLD);
        let (trainer, histograms) = training.train(fold, run.rng(member as u64), &task)?;
        training.freeze(&trainer, member, &mut ensemble.lock().expect("no member panicked"));
        Ok(histograms)
    };
    let histograms: Vec<_> =
        (0..members).into_par_iter().with_max_len(1).map(train).collect::<Result<_>>()?;
    let (mut histograms, mut answers) = (histograms.into_iter().flatten(), Vec::new());
    for fold in folds {
        let merged = histograms.by_ref().take(MEMBERS_PER_FOLD).reduce(Histograms::merge);
        let merged = merged.expect("every fold has a member");
        answers.extend((0..fold.checks.len()).map(|index| {
            let mut answer = Distribution::default();
            merged.distribution(index, training.bins, &mut answer);
            answer
        }));
    }
    Ok((ensemble.into_inner().expect("no member panicked"), answers))
}

/// 1 where no pair has a distance.
fn typical_distance(world: &World) -> f32 {
    let query = |user, service| Query { user, service, time: Query::PRESENT };
    let distances =
        world.history.pairs().filter_map(|(user, pair)| distance(world, &query(user, pair[0].service)));
    let (mean, _) = mean_and_deviation(distances.map(f64::from));
    if mean > 1e-6 { (mean as f32).min(2.0) } else { 1.0 }
}

/// It has both extremes.
fn sample_of_values(examples: &Examples, rows: usize) -> Vec<f32> {
    let one_in = rows.div_ceil(VALUES_FOR_BINS) as u64;
    let (mut values, mut lowest, mut highest) = (Vec::new(), f32::MAX, 0.0_f32);
    for (index, row) in (0..).zip(examples.rows()) {
        (lowest, highest) = (lowest.min(row.value), highest.max(row.value));
        if mix(index).is_multiple_of(one_in) {
            values.push(row.value);
        }
    }
    if one_in > 1 {
        values.extend([lowest, highest]);
    }
    values
}

/// Per table and row, how many examples outside `holdout` have it.
fn count(layout: &Layout, world: &World, examples: &Examples, holdout: Option<&Holdout>) -> Vec<Vec<u32>> {
    let mut of_entity = world.features.map(|side| vec![0_u32; side.len()]);
    for row in examples.rows().filter(|row| holdout.is_none_or(|holdout| !holdout.holds(row))) {
        Side::BOTH.into_iter().for_each(|side| of_entity[side as usize][row.entity(side) as usize] += 1);
    }
    let of_table = |table: &TableKeys| {
        let mut counts = vec![0_u32; table.size(world)];
        for side in table.sides() {
            for (entity, &own) in (0..).zip(&of_entity[side as usize]) {
                if let Some(count) = counts.get_mut(table.row(world, side, entity) as usize) {
                    *count = count.saturating_add(own);
                }
            }
        }
        counts
    };
    layout.tables.iter().map(of_table).collect()
}
