//! Training on the fit's own probes, each asked as a question with its answer hidden.

use qoscast_core::{Forecaster, History, Observation, Query, Result, Rng, Run, Sample, World};
use qoscast_numeric::adam::schedule;
use rand::{RngExt, SeedableRng};
use rayon::prelude::*;

use super::conditions::Conditions;
use super::inputs::{Example, Quantiles, Units, quantiles_of};
use super::network::Ensemble;
use crate::baseline::Baselines;
use crate::nearby::{Held, NEAREST};
use crate::{Clock, Network, TrainingPlan};

const MEMBERS: usize = 2;
const HIDDEN: usize = 64;
const BATCH: usize = 256;
/// Threads draw so many parts of a batch side by side.
const PARTS: usize = 8;
const RATE: f32 = 0.004;
const WEIGHT_DECAY: f32 = 0.1;
/// So many passes, within these bounds on the steps. A large log still gets two, up to the last bound.
const PASSES: usize = 8;
const STEPS: [usize; 2] = [100, 2000];
const MOST_STEPS: usize = 24_000;
const MOST_PAIRS: usize = 1 << 20;
/// From so many probes on, a model of what is usual remembers too little of each to mislead.
const TOO_MANY_TO_REMEMBER: usize = 500_000;
/// With fewer probes to learn from, the prior weights stay.
const FEWEST_TARGETS: usize = 500;

/// What a question may see.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum View {
    /// The pair's earlier probes.
    Forward,
    /// Its probes before and after, and the conditions at the time.
    BothWays,
}

struct Pair<'a> {
    user: u32,
    samples: &'a [Sample],
    /// For a probe before the middle of the log, and for one from it on.
    usual: [Quantiles; 2],
}

pub(super) struct Training<'a> {
    pairs: Vec<Pair<'a>>,
    /// Where each pair's samples end among those of all.
    ends: Vec<usize>,
    middle: i64,
    baselines: &'a Baselines,
    conditions: &'a Conditions,
    /// The most samples of a pair that the model will hold.
    window: usize,
    units: Units,
}

/// The median time of the values, the rows before it, and the rest. Neither part is empty, if some
/// values differ in time.
fn halves(world: &World) -> (i64, Vec<Observation>, Vec<Observation>) {
    let mut rows = Vec::from_iter(world.history.rows().filter(|row| !row.failed()));
    rows.sort_by_key(|row| row.time);
    let (first, middle) = (rows[0].time, rows[rows.len() / 2].time);
    let later = rows.split_off(rows.partition_point(|row| row.time < middle || row.time == first));
    (later[0].time, rows, later)
}

impl<'a> Training<'a> {
    pub fn new(
        network: &Network<'a>,
        baselines: &'a Baselines,
        clock: &Clock,
        conditions: &'a Conditions,
        horizon: f32,
        plan: &TrainingPlan,
        run: &Run,
    ) -> Result<Self> {
        let (world, scale) = (network.world, baselines.scale());
        // Such a pair is sure to give both views an example.
        let repeated = world.history.pairs().filter(|(_, pair)| {
            let mut times = pair.iter().filter(|sample| !sample.failed()).map(|sample| sample.time);
            times.next().zip(times.next_back()).is_some_and(|(first, last)| first < last)
        });
        let mut chosen = Vec::from_iter(repeated);
        chosen = chosen.iter().copied().step_by(chosen.len().div_ceil(MOST_PAIRS).max(1)).collect();
        let targets: usize = chosen.iter().map(|(_, pair)| pair.len()).sum();
        let usual_by = |model: &dyn Forecaster, world: &World| -> Result<Vec<Quantiles>> {
            let parts = chosen.par_chunks(BATCH).map(|chosen| {
                let query = |&(user, pair): &(u32, &[Sample])| Query {
                    user,
                    service: pair[0].service,
                    time: Query::PRESENT,
                };
                let mut usual = Vec::with_capacity(chosen.len());
                let queries = Vec::from_iter(chosen.iter().map(query));
                model.forecast(world, &queries, &mut |answer| usual.push(quantiles_of(answer, scale)));
                run.check().map(|()| usual)
            });
            Ok(parts.collect::<Result<Vec<_>>>()?.concat())
        };
        // The model has seen every probe, and would look better here than it is. So each half of
        // the log is shown a model of the other half.
        let (middle, usual) = match (FEWEST_TARGETS..TOO_MANY_TO_REMEMBER)
            .contains(&targets)
            .then(|| halves(&world))
        {
            Some((middle, earlier, later)) => {
                let of_part = |rows: &[Observation]| {
                    let history = History::new(rows, world.features[0].len(), world.features[1].len());
                    let world = World { history: &history, ..world };
                    usual_by(&*(plan.fit_part)(&world)?, &world)
                };
                let (for_earlier, for_later) = rayon::join(|| of_part(&later), || of_part(&earlier));
                (middle, Vec::from_iter(for_earlier?.into_iter().zip(for_later?).map(<[_; 2]>::from)))
            }
            None => (0, Vec::from_iter(usual_by(network.model, &world)?.into_iter().map(|usual| [usual; 2]))),
        };
        let pairs = Vec::from_iter(chosen.iter().zip(usual).map(|(&(user, samples), usual)| Pair {
            user,
            samples,
            usual,
        }));
        let ends = pairs.iter().scan(0, |end, pair| {
            *end += pair.samples.len();
            Some(*end)
        });
        let units = Units { scale, cadence: clock.cadence() as f32, horizon };
        Ok(Self {
            ends: ends.collect(),
            pairs,
            middle,
            baselines,
            conditions,
            window: world.history.window(),
            units,
        })
    }

    fn targets(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// An example with its truth, unless the probe that is drawn cannot make one.
    fn draw(&self, view: View, rng: &mut Rng, known: &mut Vec<Held>) -> Option<(Example, f32)> {
        let place = rng.random_range(..self.targets());
        let number = self.ends.partition_point(|&end| end <= place);
        let Pair { user, samples, usual } = &self.pairs[number];
        let index = place + samples.len() - self.ends[number];
        let target = Some(samples[index]).filter(|sample| !sample.failed())?;
        let reach = NEAREST.min(self.window);
        known.clear();
        let conditions = match view {
            View::Forward => {
                let earlier = samples.partition_point(|sample| sample.time < target.time);
                // Half of the questions are about the next probe, and the rest further and further ahead.
                let lag = (0.5 * samples.len() as f32)
                    .powf((2.0 * rng.random::<f32>() - 1.0).max(0.0))
                    .round() as usize;
                let end = (earlier + 1).checked_sub(lag.max(1))?;
                known.extend(samples[end.saturating_sub(reach)..end].iter().map(Held::of));
                None
            }
            View::BothWays => {
                let (before, after) = (&samples[..index], &samples[index + 1..]);
                let others = before[index.saturating_sub(reach)..].iter().chain(after.iter().take(reach));
                known.extend(others.map(Held::of));
                Some(self.conditions.without(&target.row(*user), self.baselines))
            }
        };
        let example = Example::new(
            known,
            target.time,
            &usual[usize::from(target.time >= self.middle)],
            conditions.as_ref(),
            self.units,
        )?;
        Some((example, self.units.scale.log(target.value) - example.level))
    }

    /// A part of a batch: examples with their truths and weights.
    fn draw_part(&self, view: View, rng: &mut Rng) -> Vec<(Example, (f32, f32))> {
        let mut known = Vec::with_capacity(2 * NEAREST);
        let drawn = (0..16 * BATCH / PARTS).filter_map(|_| self.draw(view, rng, &mut known));
        let weighted = drawn.take(BATCH / PARTS).map(|(example, truth)| {
            // Errors count between absolutely and relatively, and steady pairs keep a say.
            let size = 0.5 * (example.level - self.units.scale.typical).clamp(-5.0, 5.0);
            (example, (truth, (size - 0.3 * example.spread.ln()).exp()))
        });
        let mut part = Vec::with_capacity(BATCH / PARTS);
        part.extend(weighted);
        part
    }

    pub fn run(&self, view: View, effort: f64, run: &Run) -> Result<Ensemble> {
        let (mut rng, targets) = (run.rng(1 << 32 | view as u64), self.targets());
        if targets < FEWEST_TARGETS {
            return Ok(Ensemble::new(1, qoscast_numeric::WIDEST, &mut rng));
        }
        let batches = targets / BATCH;
        let steps = (PASSES * batches).clamp(STEPS[0], STEPS[1]).max((2 * batches).min(MOST_STEPS));
        let steps = (effort * steps as f64).ceil() as usize;
        let mut ensemble = Ensemble::new(MEMBERS, HIDDEN, &mut rng);
        let mut trainers = ensemble.trainers();
        let task = run.task("learning from recent probes", steps as u64);
        let (mut examples, mut truths) = (Vec::new(), Vec::new());
        for step in 0..steps {
            let seeds: [u64; PARTS] = rng.random();
            let parts: Vec<_> =
                seeds.par_iter().map(|&seed| self.draw_part(view, &mut Rng::seed_from_u64(seed))).collect();
            examples.clear();
            truths.clear();
            for &(example, truth) in parts.iter().flatten() {
                examples.push(example);
                truths.push(truth);
            }
            if examples.len() > 1 {
                let rate = RATE * schedule(step, steps);
                trainers
                    .par_iter_mut()
                    .for_each(|trainer| trainer.step(&examples, &truths, rate, WEIGHT_DECAY));
            }
            task.advance(1)?;
        }
        drop(trainers);
        Ok(ensemble)
    }
}
