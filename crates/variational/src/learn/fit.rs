//! Fitting. Some members train without the held-out rows, answer them, and then train on all.

use std::sync::{Arc, Mutex};

use qoscast_core::stats::mix;
use qoscast_core::{Result, Run, Side, World};
use rayon::prelude::*;

use super::course::Course;
use super::examples::Examples;
use super::holdout::Holdout;
use super::twins::Twins;
use crate::Fitted;
use crate::bins::Bins;
use crate::ensemble::{Ensemble, Histograms};
use crate::layout::Layout;
use crate::settings::{Effort, Variational};

/// The bins come from at most about so many values.
const VALUES_FOR_BINS: usize = 500_000;
/// So many members leave out the held-out rows at first. The others lose nothing.
const CHECKED_MEMBERS: usize = 2;

impl Variational {
    pub fn fit(&self, world: &World, run: &Run) -> Result<Fitted> {
        let examples = Examples::new(world.history);
        let (history, users) = (world.history, 0..world.history.users());
        let rows = users.clone().map(|user| history.count(Side::User, user) as usize).sum();
        let pairs = users.map(|user| history.pair_count(Side::User, user) as usize).sum();
        let mut values = sample_of_values(&examples, rows);
        values.par_sort_unstable_by(f32::total_cmp);
        let bins = Bins::new(&values, self.bins);
        let effort = self.effort(rows, pairs);
        let Effort { hidden, score_weight, .. } = effort;
        let mut layout =
            Layout { width: self.width, hidden, score_weight, bins: bins.len(), tables: Vec::new() };
        if bins.len() == 1 {
            let ensemble = Ensemble { layout, tables: Vec::new(), networks: Arc::default() };
            return Ok(Fitted::new(world, bins, ensemble, &[], None));
        }
        layout.tables = Layout::tables_for(world);
        let holdout = Holdout::new(world, &examples, rows, run.seed);
        run.check()?;
        let (counts, checks) =
            rayon::join(|| count(&layout, world, &examples, &holdout), || holdout.checks(&examples));
        let mut shares = vec![0.1; bins.len()];
        values
            .iter()
            .for_each(|&value| shares[bins.single(value).unwrap_or_else(|| bins.holding(value))] += 1.0);
        let targets = bins.targets(score_weight);
        let course = Course {
            twins: Twins::new(&layout.tables, world),
            settings: self,
            effort,
            world,
            examples,
            bins: &bins,
            targets,
            shares,
            layout,
            holdout,
            checks,
            counts,
        };

        let task = run.task("fitting", (effort.members * effort.steps) as u64);
        let ensemble = Mutex::new(course.empty_ensemble(effort.members, &course.counts[1]));
        let train = |member: usize| {
            let (trainer, histograms) =
                course.train(member < CHECKED_MEMBERS, run.rng(member as u64), &task)?;
            course.freeze(&trainer, member, &mut ensemble.lock().expect("no member panicked"));
            Ok(histograms)
        };
        let answers: Vec<Option<Histograms>> =
            (0..effort.members).into_par_iter().with_max_len(1).map(train).collect::<Result<_>>()?;
        let ensemble = ensemble.into_inner().expect("no member panicked");
        let Course { checks, .. } = course;
        Ok(Fitted::new(
            world,
            bins,
            ensemble,
            &checks,
            answers.into_iter().flatten().reduce(Histograms::merge),
        ))
    }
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

fn count(layout: &Layout, world: &World, examples: &Examples, holdout: &Holdout) -> [Vec<Vec<u32>>; 2] {
    let mut counts =
        [0, 1].map(|_| layout.tables.iter().map(|key| vec![0; key.rows(world)]).collect::<Vec<_>>());
    for row in examples.rows() {
        for (key, counts) in layout.tables.iter().zip(&mut counts[usize::from(holdout.holds(&row))]) {
            if let Some(count) = counts.get_mut(key.row(world, &row.query()) as usize) {
                *count += 1;
            }
        }
    }
    let [first, all] = &mut counts;
    all.iter_mut().flatten().zip(first.iter().flatten()).for_each(|(held, first)| *held += first);
    counts
}
