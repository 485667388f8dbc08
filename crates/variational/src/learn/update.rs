//! Learns the vectors of some users and services again, from the measurements that the model
//! remembers, while the networks and everything else stay fixed. Since each is fitted to its whole
//! record, many small updates end where one large one would.

use std::sync::Arc;

use qoscast_core::{IsOrdinary, Observation, Result, Run, Sample, Side, Task, World};
use rayon::prelude::*;

use super::aliases::Aliases;
use super::cursor::Cursor;
use super::embedding::Embedding;
use super::priors::Priors;
use super::shard::Shard;
use super::trainer::{Rates, Trainer};
use crate::Fitted;
use crate::ensemble::{Ensemble, add_halves};
use crate::tables::ABSENT;
use qoscast_numeric::WIDEST;
use qoscast_numeric::adam::schedule;

/// An entity is learnt from about so many of its samples at most.
const MOST_SAMPLES: u32 = 256;
const PASSES: usize = 14;
/// A large update makes fewer passes, down to two, to stay within so many rows.
const MOST_VISITS: usize = 4_000_000;
const FEWEST_STEPS: usize = 60;
const LARGEST_BATCH: usize = 512;
const RATE: f32 = 0.08;

/// The rows of one table that are being learnt.
struct Open {
    /// For each row of the table, its place among the open ones, or [`ABSENT`].
    places: Vec<u32>,
    rows: Vec<u32>,
    counts: Vec<u32>,
}

impl Open {
    fn place(&self, row: u32) -> u32 {
        self.places.get(row as usize).copied().unwrap_or(ABSENT)
    }
}

struct FineTuning<'a> {
    model: &'a Fitted,
    world: &'a World<'a>,
    examples: Vec<Observation>,
    open: Vec<Open>,
    batch: usize,
    steps: usize,
}

/// The ensemble of `model`, in which the `chosen` entities of each side are learnt again.
pub fn relearn(
    model: &Fitted,
    world: &World,
    chosen: &[Vec<bool>; 2],
    is_ordinary: IsOrdinary,
    run: &Run,
) -> Result<Ensemble> {
    let mut ensemble = model.ensemble.clone();
    let examples = examples(world, chosen, is_ordinary);
    if examples.is_empty() || ensemble.networks.is_empty() {
        return Ok(ensemble);
    }
    let open = ensemble.layout.tables.iter().zip(&ensemble.tables).map(|(keys, means)| {
        let mut open = Open { places: Vec::new(), rows: Vec::new(), counts: Vec::new() };
        for (side, example) in
            keys.sides().flat_map(|side| examples.iter().map(move |example| (side, example)))
        {
            let (entity, row) = (example.entity(side), keys.row(world, side, example.entity(side)));
            // An attribute's key that was learnt before is shared with entities that are not chosen.
            let is_open = keys.is_of_ids() || (row != ABSENT && !means.is_learnt(row));
            if is_open && chosen[side as usize][entity as usize] {
                open.places.resize(open.places.len().max(row as usize + 1), ABSENT);
                if open.place(row) == ABSENT {
                    open.places[row as usize] = open.rows.len() as u32;
                    open.rows.push(row);
                    open.counts.push(0);
                }
                open.counts[open.places[row as usize] as usize] += 1;
            }
        }
        open
    });
    let open = open.collect();
    let batch = examples.len().min(LARGEST_BATCH).next_multiple_of(WIDEST);
    let passes = (MOST_VISITS / examples.len()).clamp(2, PASSES);
    let steps = (passes * examples.len() / batch).max(FEWEST_STEPS);
    let tuning = FineTuning { model, world, examples, open, batch, steps };

    let members = ensemble.networks.len();
    let task = run.task("updating", (members * steps) as u64);
    let learnt = (0..members).into_par_iter().with_max_len(1).map(|member| tuning.train(member, run, &task));
    for (member, tables) in learnt.collect::<Result<Vec<_>>>()?.into_iter().enumerate() {
        for ((means, open), table) in ensemble.tables.iter_mut().zip(&tuning.open).zip(tables) {
            for (place, &row) in open.rows.iter().enumerate() {
                let means = Arc::make_mut(means);
                means.grow(open.places.len());
                means.learnt[row as usize] = 1;
                means.set(row, member, &Vec::from_iter(table.mean(place)));
            }
        }
    }
    Ok(ensemble)
}

/// The ordinary rows that are held of the chosen entities.
fn examples(world: &World, chosen: &[Vec<bool>; 2], is_ordinary: IsOrdinary) -> Vec<Observation> {
    let history = world.history;
    let services =
        Vec::from_iter((0..).zip(&chosen[1]).filter(|(_, chosen)| **chosen).map(|(service, _)| service));
    let of_user = |user: u32| {
        // A few services are looked up, so that the work does not grow with the user's other samples.
        let pairs: Vec<&[Sample]> = match chosen[0][user as usize]
            || history.pair_count(Side::User, user) as usize <= services.len()
        {
            true => history.pairs_of(user).collect(),
            false => services.iter().map(|&service| history.of_pair(user, service)).collect(),
        };
        let samples =
            (0..).zip(pairs.into_iter().flatten()).filter(move |(index, sample): &(u64, &Sample)| {
                let drawn = |side: Side, entity: u32| {
                    let one_in = || history.count(side, entity).div_ceil(MOST_SAMPLES).max(1).into();
                    chosen[side as usize][entity as usize]
                        && qoscast_core::stats::mix(u64::from(user) << 32 | index).is_multiple_of(one_in())
                };
                !sample.failed()
                    && (drawn(Side::User, user) || drawn(Side::Service, sample.service))
                    && is_ordinary(user, sample)
            });
        samples.map(move |(_, sample)| sample.row(user))
    };
    match chosen.iter().flatten().any(|&chosen| chosen) {
        true => (0..history.users()).into_par_iter().flat_map_iter(of_user).collect(),
        false => Vec::new(),
    }
}

impl FineTuning<'_> {
    fn train(&self, member: usize, run: &Run, task: &Task) -> Result<Vec<Embedding>> {
        let Ensemble { layout, tables, networks } = &self.model.ensemble;
        let (groups, mut logs) = (Aliases::alone(tables.len()), vec![0.0; tables.len() * layout.width]);
        let tables = (0..).zip(tables.iter().zip(&self.open)).map(|(index, (means, open))| {
            let width = layout.width;
            let log_prior = &means.log_priors[member * width..][..width];
            logs[usize::from(index) * layout.width..][..width].copy_from_slice(log_prior);
            let mut table = Embedding::new(vec![index; open.rows.len()], width, self.batch);
            for (place, &row) in open.rows.iter().enumerate() {
                let mut mean = vec![0.0; width];
                if means.is_learnt(row) {
                    add_halves(&means.of(row)[member * width..][..width], &mut mean);
                }
                for (dimension, (mean, prior)) in mean.into_iter().zip(log_prior).enumerate() {
                    table.set(place, dimension, mean, prior - 0.3);
                }
            }
            table
        });
        let (targets, mut rng) = (
            self.model.bins.targets(layout.score_weight),
            run.rng((self.examples.len() as u64) << 8 | member as u64),
        );
        let (tables, priors) = (tables.collect(), Priors::new(logs, layout.width, &groups));
        let mut trainer = Trainer::new(
            layout,
            (self.batch, networks.len()),
            &targets,
            networks[member].clone(),
            tables,
            priors,
            &mut rng,
        );
        let counts: Vec<Vec<u32>> = self.open.iter().map(|open| open.counts.clone()).collect();
        let fill = |shard: &mut Shard, cursor: &mut Cursor| {
            let examples = cursor.next(shard.rows(), self.examples.len(), |indices, rows| {
                rows.extend(indices.iter().map(|&index| self.examples[index]));
            });
            examples
                .iter()
                .enumerate()
                .for_each(|(row, example)| self.add_example(shard, member, row, example));
        };
        for step in 0..self.steps {
            let table_rate = RATE * schedule(step, self.steps);
            trainer.step(fill, &counts, Rates { table_rate, rate: None, kl_weight: 1.0 });
            task.advance(1)?;
        }
        Ok(trainer.tables)
    }

    fn add_example(&self, shard: &mut Shard, member: usize, index: usize, example: &Observation) {
        let Ensemble { layout, tables, .. } = &self.model.ensemble;
        let (query, width) = (example.query(), layout.width);
        let slots = shard.set_example(self.world, &self.model.bins, index, &query, example.value);
        for (((keys, means), open), picks) in
            layout.tables.iter().zip(tables).zip(&self.open).zip(&mut shard.picks)
        {
            for side in keys.sides() {
                let (row, slot) = (keys.row(self.world, side, query.entity(side)), slots[side as usize]);
                picks.add(slot, open.place(row));
                if row != ABSENT && open.place(row) == ABSENT {
                    let mean = means.of(row)[member * width..][..width].as_chunks::<WIDEST>().0;
                    for (mean, vectors) in mean.iter().zip(&mut shard.vectors) {
                        add_halves(mean, &mut vectors[slot as usize]);
                    }
                }
            }
        }
    }
}
