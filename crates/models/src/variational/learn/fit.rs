//! Fitting. Some members train without the held-out rows, answer them, and then train on all.

use std::sync::{Arc, Mutex};

use qoscast_core::{Cell, Result, Rng, Row, Run, Sample, Side, Task, World};
use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::super::answer::{Check, Fitted};
use super::super::bins::{Bins, Targets};
use super::super::ensemble::{Ensemble, Histograms, Means};
use super::super::layout::{ABSENT, Key, Layout, Question, UNSEEN};
use super::super::network::Parts;
use super::super::recent;
use super::super::settings::{Effort, Variational};
use super::adam::{correction, schedule};
use super::examples::{Example, Examples};
use super::holdout::Holdout;
use super::table::Table;
use super::trainer::{Pace, Trainer};

/// The bins come from at most about so many values.
const VALUES_FOR_BINS: usize = 500_000;
/// So many members leave out the held-out rows, for this share of their steps. The others lose nothing.
const CHECKED_MEMBERS: usize = 2;
const FIRST_PART: f64 = 0.6;
/// The KL term grows over this share of the steps. At full weight from the start, it can silence
/// the tables before the network has found their use.
const KL_WARM_UP: f32 = 0.1;
const FULL_RATE_BATCH: f32 = 512.0;
/// The shares of the training rows that pose as a newcomer on one side; as one of whom nothing is
/// known; as a pair with no record; and as a forecast.
const AS_NEWCOMER: f32 = 0.025;
const AS_STRANGER: f32 = 0.005;
const AS_UNMEASURED: f32 = 0.1;
const AS_FORECAST: f32 = 0.25;

/// What all members share.
struct Course<'a> {
    settings: &'a Variational,
    effort: Effort,
    world: &'a World<'a>,
    examples: Examples<'a>,
    bins: &'a Bins,
    targets: Targets,
    shares: Vec<f32>,
    layout: Layout,
    slices: Vec<u32>,
    holdout: Holdout,
    checks: Vec<Check>,
    /// Per table and row, how many examples it has: without the held-out ones, and with them.
    counts: [Vec<Vec<u32>>; 2],
}

impl Variational {
    pub fn fit(&self, world: &World, run: &Run) -> Result<Fitted> {
        let examples = Examples::new(world.history);
        let rows =
            (0..world.history.users()).map(|user| world.history.count(Side::User, user) as usize).sum();
        let (mut values, slices) = survey(&examples, rows, world.slices);
        values.par_sort_unstable_by(f32::total_cmp);
        let bins = Bins::new(&values, self.bins);
        let (last_slice, effort) = (slices.last().copied(), self.effort(rows));
        let Effort { hidden, score_weight, .. } = effort;
        let nearest = world.history.affordable_window().min(recent::NEAREST);
        let mut layout = Layout {
            width: self.width,
            hidden,
            score_weight,
            bins: bins.len(),
            nearest,
            tables: Vec::new(),
            last_slice,
        };
        if bins.len() == 1 {
            let ensemble = Ensemble { layout, tables: Vec::new(), networks: Arc::default() };
            return Ok(Fitted::new(world, bins, ensemble, &[], None));
        }
        layout.tables = Layout::tables_for(world, rows, last_slice);
        let holdout = Holdout::new(world, &examples, rows, &slices, run.seed);
        run.check()?;
        let (counts, checks) =
            rayon::join(|| count(&layout, world, &examples, &holdout), || holdout.checks(&examples));
        let mut shares = vec![0.1; bins.len()];
        values
            .iter()
            .for_each(|&value| shares[bins.single(value).unwrap_or_else(|| bins.holding(value))] += 1.0);
        let targets = bins.targets(score_weight);
        let course = Course {
            settings: self,
            effort,
            world,
            examples,
            bins: &bins,
            targets,
            shares,
            layout,
            slices,
            holdout,
            checks,
            counts,
        };

        let task = run.task("fitting", (effort.members * effort.steps) as u64);
        let ensemble = Mutex::new(course.empty_ensemble(effort.members, &course.counts[1]));
        let train = |member: usize| {
            let (trainer, histograms) =
                course.train(member < CHECKED_MEMBERS, run.rng(member as u64), &task)?;
            freeze(&trainer, member, &mut ensemble.lock().expect("no member panicked"));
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

/// A sample of the values with both extremes; and the slices that have values, if two or more do.
fn survey(examples: &Examples, rows: usize, slices: u32) -> (Vec<f32>, Vec<u32>) {
    let one_in = rows.div_ceil(VALUES_FOR_BINS) as u64;
    let (mut values, mut occupied) = (Vec::new(), vec![false; slices.max(1) as usize]);
    let (mut lowest, mut highest) = (f32::MAX, 0.0_f32);
    for (index, row) in (0..).zip(examples.rows()) {
        (lowest, highest) = (lowest.min(row.value), highest.max(row.value));
        occupied[row.time as usize] = true;
        if qoscast_core::stats::mix(index).is_multiple_of(one_in) {
            values.push(row.value);
        }
    }
    if one_in > 1 {
        values.extend([lowest, highest]);
    }
    let slices: Vec<u32> = (0..).zip(occupied).filter(|&(_, full)| full).map(|(slice, _)| slice).collect();
    (values, if slices.len() > 1 { slices } else { Vec::new() })
}

fn count(layout: &Layout, world: &World, examples: &Examples, holdout: &Holdout) -> [Vec<Vec<u32>>; 2] {
    let mut counts =
        [0, 1].map(|_| layout.tables.iter().map(|key| vec![0; key.rows(world)]).collect::<Vec<_>>());
    for row in examples.rows() {
        for (key, counts) in layout.tables.iter().zip(&mut counts[usize::from(holdout.holds(&row))]) {
            if let Some(count) = counts.get_mut(key.row(world, &row.cell()) as usize) {
                *count += 1;
            }
        }
    }
    let [first, all] = &mut counts;
    all.iter_mut().flatten().zip(first.iter().flatten()).for_each(|(held, first)| *held += first);
    counts
}

/// Writes a trainer's means and network into `ensemble` as one of its members.
fn freeze(trainer: &Trainer, member: usize, ensemble: &mut Ensemble) {
    Arc::make_mut(&mut ensemble.networks)[member] = trainer.parameters.clone();
    for (table, means) in trainer.tables.iter().zip(&mut ensemble.tables) {
        let means = Arc::make_mut(means);
        means.log_priors[member * table.width..][..table.width].copy_from_slice(&table.log_prior);
        for row in 0..means.learnt.len() {
            means.set(row as u32, member, table.mean(row));
        }
    }
}

impl Course<'_> {
    fn empty_ensemble(&self, members: usize, counts: &[Vec<u32>]) -> Ensemble {
        let tables = self.layout.tables.iter().zip(counts).map(|(key, counts)| {
            let log_priors = vec![0.0; members * self.layout.span(key.vector()).1];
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

    fn new_trainer(&self, mut rng: Rng) -> Trainer<'_> {
        let tables = self.layout.tables.iter().zip(&self.counts[1]).map(|(key, counts)| {
            let mut table =
                Table::new(counts.len(), vec![-1.0; self.layout.span(key.vector()).1], self.effort.batch);
            for (row, &count) in counts.iter().enumerate() {
                let (mean, log_deviation) = table.gaussian(row);
                if count > 0 {
                    mean.fill_with(|| 0.05 * rng.sample::<f32, _>(StandardNormal));
                }
                log_deviation.fill(-3.0);
            }
            table
        });
        let tables = tables.collect();
        let parameters = Parts::of(&self.layout).initial(&self.shares, &mut rng);
        Trainer::new(&self.layout, &self.targets, parameters, tables, rng)
    }

    /// A trained member; if it is `checked`, with its histograms for the checks from before it saw them.
    fn train(&self, checked: bool, rng: Rng, task: &Task) -> Result<(Trainer<'_>, Option<Histograms>)> {
        let Effort { steps, batch, .. } = self.effort;
        let mut trainer = self.new_trainer(rng);
        let (mut walk, mut rows) = (self.examples.walk(&mut trainer.rng), Vec::new());
        let mut train = |trainer: &mut Trainer, part: usize, range: std::ops::Range<usize>| {
            range.into_iter().try_for_each(|step| {
                let wanted = |row: &Row| part == 1 || !self.holdout.holds(row);
                self.examples.draw(&mut walk, &mut trainer.rng, batch, wanted, &mut rows);
                self.pose(trainer, &rows, &self.counts[part]);
                trainer.step(&self.counts[part], self.pace(step));
                task.advance(1)
            })
        };
        let first_part = if checked { (FIRST_PART * steps as f64) as usize } else { 0 };
        train(&mut trainer, 0, 0..first_part)?;
        let histograms = checked.then(|| {
            let mut so_far = self.empty_ensemble(1, &self.counts[0]);
            freeze(&trainer, 0, &mut so_far);
            let cells: Vec<Cell> = self.checks.iter().map(|check| check.question.cell).collect();
            so_far.histograms(self.world, &cells, |index, out| {
                let Check { question, sees_pair, .. } = &self.checks[index];
                let pair = self.world.history.of_pair(question.cell.user, question.cell.service);
                self.describe(question, || if *sees_pair { pair } else { &[] }, out);
            })
        });
        train(&mut trainer, 1, first_part..steps)?;
        Ok((trainer, histograms))
    }

    fn pace(&self, step: usize) -> Pace {
        let Effort { steps, batch, .. } = self.effort;
        let speed = schedule(step, steps) * correction(step);
        // Small batches are noisy, and need a gentler network.
        let rate = self.settings.rate * (batch as f32 / FULL_RATE_BATCH).sqrt().min(1.0);
        let warmed = (step as f32 / (KL_WARM_UP * steps as f32)).min(1.0);
        Pace { table_rate: speed * self.settings.table_rate, rate: Some(speed * rate), kl_weight: warmed }
    }

    fn describe<'a>(&self, question: &Question, pair: impl FnOnce() -> &'a [Sample], out: &mut [f32]) {
        if self.layout.is_timed() {
            recent::describe(pair(), question, self.layout.nearest, |sample| sample.value, self.bins, out);
        }
    }

    /// The row as a question: now and then a forecast from some slices before.
    fn question(&self, row: &Row, rng: &mut Rng) -> Question {
        if self.layout.is_timed() && rng.random::<f32>() < AS_FORECAST {
            let horizon = rng.random_range(1..=(self.slices.len() / 8).clamp(1, 8));
            if let Some(origin) = self.slices.partition_point(|&slice| slice < row.time).checked_sub(horizon)
            {
                return Question { cell: Cell { time: self.slices[origin], ..row.cell() }, forecast: true };
            }
        }
        Question { cell: row.cell(), forecast: false }
    }

    /// Fills the trainer's batch. Some rows hide an id or their pair's record, so that the network
    /// also learns the questions that come with less.
    fn pose(&self, trainer: &mut Trainer, rows: &[Example], counts: &[Vec<u32>]) {
        let (mut cells, mut hidden) = (Vec::with_capacity(rows.len()), Vec::new());
        for (index, example) in rows.iter().enumerate() {
            let row = &example.row;
            let mut question = self.question(row, &mut trainer.rng);
            let mut sees_pair = !self.layout.is_timed() || trainer.rng.random::<f32>() >= AS_UNMEASURED;
            for (side, entity) in
                [(Side::User, &mut question.cell.user), (Side::Service, &mut question.cell.service)]
            {
                let draw: f32 = trainer.rng.random();
                sees_pair &= draw >= AS_NEWCOMER + AS_STRANGER;
                if draw < AS_STRANGER {
                    *entity = Cell::UNKNOWN;
                } else if draw < AS_NEWCOMER + AS_STRANGER {
                    hidden.push((index, side));
                }
            }
            let (vectors, record) = trainer.flow.locate(&self.layout, self.world, index, &question.cell);
            vectors.fill(0.0);
            self.describe(&question, || if sees_pair { example.pair() } else { &[] }, record);
            trainer.truths.set(index, row.value, self.bins);
            trainer.forecasts[index] = question.forecast;
            cells.push(question.cell);
        }
        for ((&key, table), counts) in self.layout.tables.iter().zip(&mut trainer.tables).zip(counts) {
            for (pick, cell) in table.picks.iter_mut().zip(&cells) {
                *pick = key.row(self.world, cell);
            }
            for &(index, side) in &hidden {
                let (pick, own_rows) =
                    (&mut table.picks[index], self.world.history.count(side, cells[index].entity(side)));
                *pick = match key {
                    Key::Id(of) if of == side => UNSEEN,
                    // A key that no other entity has would be unseen too.
                    Key::Attribute(of, _)
                        if of == side && *pick != ABSENT && counts[*pick as usize] <= own_rows =>
                    {
                        UNSEEN
                    }
                    Key::Period { of, .. } if of == Some(side) => ABSENT,
                    _ => *pick,
                };
            }
            if matches!(key, Key::Period { .. }) {
                let unlearnt = |pick: &u32| counts.get(*pick as usize).is_none_or(|&count| count == 0);
                table.picks.iter_mut().filter(|pick| unlearnt(pick)).for_each(|pick| *pick = ABSENT);
            }
        }
    }
}
