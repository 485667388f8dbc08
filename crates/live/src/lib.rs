//! What is different now, and why.
//!
//! A fitted model says what is usual for a pair. The live state puts what that cannot explain down
//! to the fewest causes (`causes`), sharpens the rest by the pair's own probes and their ages
//! (`recent`), and gives the chance of failing (`failures`). Beside what a fit froze, it is a
//! function of the observations held, whatever the order or the batches in which they came.

mod answer;
mod baseline;
mod causes;
mod clock;
mod failures;
mod log;
mod nearby;
mod recent;
mod scope;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use qoscast_core::{Error, Forecaster, Observation, Reader, Result, Run, Sample, TimeKind, World, Writer};

pub use answer::Forecast;
use baseline::Baselines;
use causes::Causes;
pub use causes::{Direction, Effect, Incident};
pub use clock::Clock;
use failures::FailureModel;
use log::Log;
use recent::Recent;
pub use scope::{Party, Scope};

/// What a live state is about.
#[derive(Clone, Copy)]
pub struct Network<'a> {
    pub world: World<'a>,
    /// Says what is usual.
    pub model: &'a dyn Forecaster,
}

/// What the forecaster of recent probes needs to be trained.
pub struct TrainingPlan<'a> {
    /// Scales the number of steps; 1 by default.
    pub effort: f64,
    /// Quickly fits another model of what is usual, on a part of the rows.
    pub fit_part: &'a (dyn Fn(&World) -> Result<Box<dyn Forecaster>> + Sync),
}

#[derive(Clone)]
pub struct Live {
    clock: Clock,
    failures: Arc<FailureModel>,
    /// `None` for a model that stays frozen, whose values are passed on as they are.
    tracking: Option<Tracking>,
}

#[derive(Clone)]
struct Tracking {
    baselines: Arc<Baselines>,
    /// `None` where the fitted data had no time.
    recent: Option<Arc<Recent>>,
    log: Log,
    causes: Arc<Causes>,
}

impl Live {
    /// The state of a model that takes no updates: it has only times and failure rates.
    pub fn frozen(world: &World, rows: &[Observation]) -> Self {
        let clock = Clock::fit(world, rows);
        Self {
            failures: Arc::new(FailureModel::fit(world, &clock, &Causes::default())),
            clock,
            tracking: None,
        }
    }

    /// The frozen state that gives the `failures` of a model file of format 1.
    pub fn load_format_1(failures: &Reader, world: &World) -> Result<Self> {
        let clock = Clock::fit(world, &Vec::from_iter(world.history.rows()));
        Ok(Self { clock, failures: Arc::new(FailureModel::load_format_1(failures, world)?), tracking: None })
    }

    /// `rows` are those of the history.
    pub fn fit(network: &Network, rows: &[Observation], plan: &TrainingPlan, run: &Run) -> Result<Self> {
        let world = &network.world;
        let (clock, baselines) = (Clock::fit(world, rows), Arc::new(Baselines::fit(world)));
        let timed = if world.timeline.is_some() { rows } else { &[] };
        let (log, recent) = rayon::join(
            || Log::fit(timed, network, &baselines, &clock, run),
            || {
                world
                    .timeline
                    .map(|line| Recent::fit(network, &baselines, &clock, line, plan, run))
                    .transpose()
            },
        );
        let (log, recent) = (log?, recent?.map(Arc::new));
        let causes = Arc::new(log.causes());
        let failures = Arc::new(FailureModel::fit(world, &clock, &causes));
        Ok(Self { clock, failures, tracking: Some(Tracking { baselines, recent, log, causes }) })
    }

    /// The state with `rows`, which the network's history already holds. `kind` is that of their
    /// times; without one they are from [`Clock::time_of_undated`].
    pub fn update(
        &self,
        network: &Network,
        rows: &[Observation],
        kind: Option<TimeKind>,
        run: &Run,
    ) -> Result<Self> {
        let Some(tracking) = &self.tracking else {
            return Err(Error::unsupported("this model cannot be updated"));
        };
        let clock = self.clock.with_rows(rows, kind);
        let log = tracking.log.with_rows(rows, network, &tracking.baselines, &clock, run)?;
        let tracking = Tracking { causes: Arc::new(log.causes()), log, ..tracking.clone() };
        Ok(Self { clock, failures: self.failures.clone(), tracking: Some(tracking) })
    }

    /// The state that also knows the causes which `old` found before this one's log begins.
    /// `rescope` gives each of their scopes in `world`, where it has one.
    pub fn succeeding(&self, old: &Self, world: &World, rescope: impl Fn(Scope) -> Option<Scope>) -> Self {
        let Some((own, old)) = self.tracking.as_ref().zip(old.tracking.as_ref()) else { return self.clone() };
        let log = own.log.continuing(old.causes.rescoped(rescope), world, &own.baselines, &self.clock);
        Self {
            tracking: Some(Tracking { causes: Arc::new(log.causes()), log, ..own.clone() }),
            ..self.clone()
        }
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// Every incident that is remembered, as things stand at `present`.
    pub fn incidents(&self, present: i64) -> Vec<Incident> {
        self.tracking.as_ref().map_or(Vec::new(), |tracking| tracking.causes.incidents(&self.clock, present))
    }

    /// Whether no incident covered the user's sample.
    pub fn is_ordinary(&self, world: &World, user: u32, sample: &Sample) -> bool {
        self.tracking.as_ref().is_none_or(|tracking| !tracking.causes.covers(world, user, sample))
    }

    /// Whether a service's probes have stopped while those of others go on.
    pub fn is_silent(&self, world: &World, service: u32) -> bool {
        self.tracking.as_ref().is_some_and(|tracking| tracking.log.is_silent(world, &self.clock, service))
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json(
            "state",
            &(&self.clock, self.tracking.as_ref().map(|tracking| tracking.recent.is_some())),
        );
        self.failures.save(&mut out.scope("failures"));
        if let Some(Tracking { baselines, recent, log, .. }) = &self.tracking {
            baselines.save(&mut out.scope("baselines"));
            log.save(&mut out.scope("log"));
            recent.iter().for_each(|recent| recent.save(&mut out.scope("recent")));
        }
    }

    pub fn load(saved: &Reader, world: &World) -> Result<Self> {
        let (clock, tracked): (Clock, Option<bool>) = saved.get_json("state")?;
        clock.check()?;
        let tracking = tracked.map(|has_recent| {
            let log = Log::load(&saved.scope("log"), world)?;
            let recent = has_recent.then(|| Recent::load(&saved.scope("recent"))).transpose()?;
            let baselines = Arc::new(Baselines::load(&saved.scope("baselines"))?);
            Ok(Tracking { baselines, recent: recent.map(Arc::new), causes: Arc::new(log.causes()), log })
        });
        let failures = Arc::new(FailureModel::load(&saved.scope("failures"), world)?);
        Ok(Self { clock, failures, tracking: tracking.transpose()? })
    }
}
