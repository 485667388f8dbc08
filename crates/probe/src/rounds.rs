//! When each probe runs.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use qoscast_core::{Moment, Rng};
use rand::{RngExt, SeedableRng};
use tracing::{debug, info, warn};

use crate::client::{Client, Fault};
use crate::endpoint::Kind;
use crate::measure::{self, Measurement};
use crate::selection::Rotation;
use crate::targets::{Target, Targets};
use crate::{Options, Stop, entropy};

/// So many probes wait for their answers at once, which the usual limit of 1,024 open files allows.
const IN_FLIGHT: usize = 256;
/// Probes start at random within this share of a round, so that they meet neither each other nor a
/// periodic job.
const JITTER: f64 = 0.2;
const MOST_JITTER: Duration = Duration::from_secs(2);
const DEFAULT_TIMEOUTS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(5)];

pub struct Rounds<'a> {
    options: &'a Options,
    stop: &'a Stop,
    timeout: Duration,
    rng: Rng,
    rotation: Rotation,
    started: u64,
    due: Instant,
    /// These three keep the log to changes.
    failing: HashSet<(String, Kind)>,
    unplanned: bool,
    overran: bool,
}

type Outcome = (usize, Moment, io::Result<Duration>);

impl<'a> Rounds<'a> {
    pub fn new(options: &'a Options, stop: &'a Stop) -> Self {
        let usual = (options.every / 2).clamp(DEFAULT_TIMEOUTS[0], DEFAULT_TIMEOUTS[1]);
        Self {
            options,
            stop,
            timeout: options.timeout.unwrap_or(usual),
            rng: Rng::seed_from_u64(entropy()),
            rotation: Rotation::new(entropy() as usize),
            started: 0,
            due: Instant::now(),
            failing: HashSet::new(),
            unplanned: false,
            overran: false,
        }
    }

    /// Sleeps until the next round is due. Gives false if there is none.
    pub fn await_next(&mut self) -> bool {
        if self.options.rounds == Some(self.started) {
            return false;
        }
        let now = Instant::now();
        if self.started > 0 && self.due < now && !std::mem::replace(&mut self.overran, true) {
            warn!("a round took longer than {:?}, so the next is late", self.options.every);
        }
        // Missed rounds are not made up for in a burst.
        let start = self.due.max(now);
        (self.started, self.due) = (self.started + 1, start + self.options.every);
        self.stop.sleep_until(start)
    }

    /// One round. With a budget, the `server` chooses among the targets.
    pub fn probe(&mut self, targets: &Targets, server: Option<&Client>) -> Vec<Measurement> {
        let chosen = self.choose(targets, server);
        let mut measurements = Vec::new();
        for (index, time, outcome) in self.time_all(&chosen) {
            let (target, metric) = (chosen[index].clone(), chosen[index].endpoint.kind.metric());
            let (service, key) = (&target.service, (target.service.clone(), target.endpoint.kind));
            match &outcome {
                Err(cause) if measure::is_own_fault(cause) => {
                    warn!("{service:?} was not probed for {metric}: {cause}");
                    continue;
                }
                Err(cause) if self.failing.insert(key.clone()) => {
                    warn!("{service:?} fails for {metric}: {cause}")
                }
                Ok(_) if self.failing.remove(&key) => info!("{service:?} answers again for {metric}"),
                _ => {}
            }
            let milliseconds = outcome.ok().map(|taken| taken.as_micros().max(1) as f32 / 1000.0);
            measurements.push(Measurement { target, time, milliseconds });
        }
        debug!(round = self.started, probes = measurements.len(), "a round is done");
        measurements
    }

    fn choose(&mut self, targets: &Targets, server: Option<&Client>) -> Vec<Arc<Target>> {
        let patience = (self.options.every / 4).clamp(DEFAULT_TIMEOUTS[0], DEFAULT_TIMEOUTS[1]);
        let mut fault: Option<Fault> = None;
        let chosen =
            self.rotation.next(targets, self.options.budget.unwrap_or(usize::MAX), |group, quota| {
                // A server that is away is waited for once a round.
                let server = server.filter(|_| fault.as_ref().is_none_or(|fault| fault.status.is_some()));
                let plan = server.map(|server| server.plan(group, quota, patience));
                plan.and_then(|plan| plan.map_err(|found| fault = Some(found)).ok()).unwrap_or_default()
            });
        // A server that has had no measurement yet has no plan either.
        let fault = fault.filter(|_| self.started > 1);
        if let (false, Some(fault)) = (std::mem::replace(&mut self.unplanned, fault.is_some()), fault) {
            warn!("the targets take turns, since the server gave no plan: {fault}");
        }
        chosen
    }

    /// In the order of `targets`, without those that a stop left unprobed.
    fn time_all(&mut self, targets: &[Arc<Target>]) -> Vec<Outcome> {
        let (now, window) = (Instant::now(), self.options.every.mul_f64(JITTER).min(MOST_JITTER));
        let mut starts =
            Vec::from_iter((0..targets.len()).map(|i| (now + window.mul_f64(self.rng.random()), i)));
        starts.sort_unstable();
        let next = AtomicUsize::new(0);
        let work = || {
            let turns = std::iter::from_fn(|| starts.get(next.fetch_add(1, Ordering::Relaxed)));
            let due = turns.take_while(|(start, _)| self.stop.sleep_until(*start));
            Vec::from_iter(
                due.map(|&(_, i)| (i, Moment::now(), measure::time(&targets[i].endpoint, self.timeout))),
            )
        };
        let mut outcomes = std::thread::scope(|scope| {
            // Where the system allows fewer threads, those that there are do the work.
            let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
            let workers = Vec::from_iter((1..targets.len().min(IN_FLIGHT)).map_while(spawn));
            let mut outcomes = work();
            outcomes.extend(workers.into_iter().flat_map(|worker| worker.join().expect("no probe panics")));
            outcomes
        });
        outcomes.sort_unstable_by_key(|outcome| outcome.0);
        outcomes
    }
}
