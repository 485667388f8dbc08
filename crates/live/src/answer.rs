//! An answer: the usual distribution, sharpened by the pair's own probes and moved by the causes.

use std::cell::LazyCell;

use qoscast_core::{Distribution, Query, Sample};

use crate::causes::{PairAt, Shifts};
use crate::nearby::{self, Held};
use crate::recent::{self, Batch};
use crate::{Direction, Effect, Live, Network, Tracking};

/// All that the live state says about one query.
pub struct Forecast<'a> {
    /// The value of a probe that succeeds.
    pub distribution: &'a Distribution,
    pub failure_rate: f32,
    /// Whether the pair has any sample, and the time of the last one up to the time asked about.
    pub measured: bool,
    pub last_measured: Option<i64>,
    pub effects: &'a [Effect],
}

/// What is kept of a query while the network runs on its batch.
struct Pending {
    failure_rate: f32,
    measured: bool,
    last_measured: Option<i64>,
    effects: Vec<Effect>,
}

/// Takes a query, its usual distribution and its pair's samples.
type WithUsual<'a> = dyn FnMut(&Query, &Distribution, &[Held], Pending) + 'a;

impl Pending {
    fn deliver(&self, distribution: &Distribution, answer: &mut dyn FnMut(&Forecast)) {
        let mut moved = None;
        for effect in
            self.effects.iter().filter(|effect| effect.direction != Direction::Failing && !effect.in_samples)
        {
            effect.apply(distribution.median(), moved.get_or_insert_with(|| distribution.clone()));
        }
        let Self { failure_rate, measured, last_measured, ref effects } = *self;
        let distribution = moved.as_ref().unwrap_or(distribution);
        answer(&Forecast { distribution, failure_rate, measured, last_measured, effects });
    }
}

impl Live {
    /// Fills `samples` with the pair's, as they would have been in ordinary times.
    fn prepare(
        &self,
        network: &Network,
        query: &Query,
        time: i64,
        usual: &Distribution,
        samples: &mut Vec<Held>,
    ) -> Pending {
        let (world, ends) = (&network.world, [query.user, query.service]);
        let pair: &[Sample] = world.history.of_pair(query.user, query.service);
        let last = pair[..pair.partition_point(|sample| sample.time <= time)].last();
        samples.clear();
        samples.extend(
            if world.timeline.is_some() { nearby::around(pair, time) } else { pair }.iter().map(Held::of),
        );
        let mut effects = Vec::new();
        if let Some(Tracking { baselines, causes, recent, .. }) = &self.tracking {
            let baseline = LazyCell::new(|| {
                let own = baselines.own(world, query.user, query.service, i64::MAX);
                own.unwrap_or_else(|| baselines.with_level(baselines.inferred(usual)))
            });
            let shifts = match recent {
                Some(recent) if recent.is_within_fit(query) => Shifts::None,
                Some(_) if baselines.are_shifts_common() => Shifts::Unseen,
                _ => Shifts::All,
            };
            let asked = PairAt {
                ends,
                time,
                clock: &self.clock,
                scale: baselines.scale(),
                shifts,
                baseline: &|| *baseline,
            };
            causes.separate(world, &asked, samples, &mut effects);
        }
        let mut failure_rate = 0.0;
        if world.history.has_failures() {
            failure_rate = self.failures.rate(world, &self.clock, ends, samples, time);
            for effect in effects.iter().filter(|effect| effect.direction == Direction::Failing) {
                failure_rate += (1.0 - failure_rate) * effect.chance;
            }
        }
        Pending {
            failure_rate,
            measured: !pair.is_empty(),
            last_measured: last.map(|sample| sample.time),
            effects,
        }
    }

    /// Calls `answer` once for each of a few hundred queries, in order. [`Query::PRESENT`] is `present`.
    pub fn forecast(
        &self,
        network: &Network,
        queries: &[Query],
        present: i64,
        answer: &mut dyn FnMut(&Forecast),
    ) {
        let world = &network.world;
        let time_of = |query: &Query| match query.time {
            Query::PRESENT => present,
            time => time.clamp(0, qoscast_core::Observation::LATEST_TIME),
        };
        let (mut remaining, mut samples) = (queries.iter(), Vec::new());
        let mut with_usual = |each: &mut WithUsual| {
            network.model.forecast(world, queries, &mut |usual| {
                let Some(query) = remaining.next() else { return };
                let pending = self.prepare(network, query, time_of(query), usual, &mut samples);
                each(query, usual, &samples, pending);
            });
        };
        let Some(tracking) = &self.tracking else {
            return with_usual(&mut |_, usual, _, pending| pending.deliver(usual, answer));
        };
        let Some(recent) = &tracking.recent else {
            let mut mixed = Distribution::default();
            return with_usual(&mut |_, usual, samples, pending| {
                pending.deliver(recent::long_run(usual, samples, 1.0, &mut mixed), answer);
            });
        };
        let (mut batch, mut waiting) = (Batch::new(recent, &tracking.baselines, &self.clock), Vec::new());
        with_usual(&mut |query, usual, samples, pending| {
            batch.push(query, time_of(query), usual, samples);
            waiting.push(pending);
        });
        let mut waiting = waiting.iter();
        batch.finish(|distribution| {
            waiting.next().into_iter().for_each(|pending| pending.deliver(distribution, answer))
        });
    }
}
