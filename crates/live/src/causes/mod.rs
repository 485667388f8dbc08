//! The fewest causes that explain what is off.
//!
//! A cause is a scope, a stretch of time and an effect: values that are higher or lower by a factor,
//! or probes that fail. `search` finds them, `effect` applies them to an answer, and `incident`
//! reports them.

mod effect;
mod episodes;
mod evidence;
mod incident;
mod search;
mod steps;
#[cfg(test)]
mod tests;

use std::ops::Range;

use qoscast_core::{Observation, Sample, World};
use serde::{Deserialize, Serialize};

use crate::Clock;
use crate::scope::{ByScope, Scope};
pub use effect::Effect;
pub(crate) use effect::{PairAt, Shifts};
pub use incident::Incident;
pub(crate) use search::search;
use steps::{Shape, Step};

/// With less chance of lasting than this, a cause that nothing has confirmed is over.
const LEAST_CHANCE: f32 = 0.1;
/// So many episodes are one flapping incident, if each gap is at most so many times their length.
const FLAPS: usize = 3;
const GAP_PER_FLAP: i64 = 5;
/// As a logarithm. Smaller shifts are no flaps.
const LARGE_SHIFT: f32 = 0.4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Direction {
    Higher,
    Lower,
    Failing,
}

impl Direction {
    pub(crate) const ALL: [Self; 3] = [Self::Higher, Self::Lower, Self::Failing];

    /// `None` for failures, which have no value.
    pub(crate) fn sign(self) -> Option<f32> {
        [Some(1.0), Some(-1.0), None][self as usize]
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Cause {
    scope: Scope,
    direction: Direction,
    /// The times of its first and last off probe, and of the ordinary one that ended it.
    since: i64,
    last_seen: i64,
    until: Option<i64>,
    /// Oldest first; empty for failures.
    steps: Vec<Step>,
    shape: Shape,
    /// How far its latest probes lie from its shift, as a deviation of logarithms.
    scatter: f32,
    /// The usual gap between the times of its probes.
    gap: i64,
    /// The share of its latest probes that were off.
    share: f32,
    /// The chance that it outlasted the ordinary probes since `last_seen`.
    confidence: f32,
    witnesses: u32,
}

impl Cause {
    pub(crate) fn since(&self) -> i64 {
        self.since
    }

    pub(crate) fn until(&self) -> Option<i64> {
        self.until
    }

    fn shift_at(&self, time: i64) -> f32 {
        let step = self.steps.partition_point(|step| step.since <= time).saturating_sub(1);
        self.steps.get(step).map_or(0.0, |step| step.shift)
    }

    fn spans(&self, time: i64) -> bool {
        self.since <= time && self.until.is_none_or(|until| time < until)
    }

    /// The places of the `items` that it spans, which are in order of time.
    fn places<T>(&self, items: &[T], time: impl Fn(&T) -> i64) -> Range<usize> {
        let until = self.until.unwrap_or(i64::MAX);
        items.partition_point(|item| time(item) < self.since)
            ..items.partition_point(|item| time(item) < until)
    }

    /// The longer it has lasted, the longer it is expected to.
    fn chance_of_lasting(&self, clock: &Clock, time: i64) -> f32 {
        if time <= self.last_seen || self.until.is_some() {
            return 1.0;
        }
        let lasted = (self.last_seen - self.since) as f64 + clock.shortest_incident(self.gap);
        (lasted / (lasted + (time - self.last_seen) as f64)) as f32
    }

    fn has_expired(&self, clock: &Clock, time: i64) -> bool {
        self.chance_of_lasting(clock, time) < LEAST_CHANCE
    }

    fn length(&self) -> i64 {
        self.until.unwrap_or(self.last_seen) - self.since
    }

    pub(crate) fn is_valid(&self, world: &World) -> bool {
        let times =
            [0, self.since, self.last_seen, self.until.unwrap_or(self.last_seen), Observation::LATEST_TIME];
        self.scope.is_valid(world)
            && times.is_sorted()
            && (1..=Observation::LATEST_TIME).contains(&self.gap)
            && self.shape.is_valid()
            && (0.0..100.0).contains(&self.scatter)
            && [self.share, self.confidence].iter().all(|chance| (0.0..=1.0).contains(chance))
            && self.steps.iter().all(|step| step.shift.abs() < 200.0)
    }
}

/// A cause that keeps coming back.
struct Flapping {
    /// The place of its first episode among those of the series.
    first: usize,
    /// The share of the time for which it was on.
    share: f32,
    /// Until this time a further episode is expected.
    expected_until: i64,
}

/// The causes of one scope and direction, oldest first.
struct Series {
    episodes: Vec<Cause>,
    flapping: Option<Flapping>,
}

impl Series {
    fn new(episodes: &[Cause]) -> Self {
        let gap = |[a, b]: &[Cause; 2]| b.since - a.until.unwrap_or(a.last_seen);
        let large = |cause: &Cause| cause.steps.last().is_none_or(|step| step.shift.abs() >= LARGE_SHIFT);
        let close = |two: &&[Cause; 2]| {
            two.iter().all(large) && 2 * gap(two) <= GAP_PER_FLAP * (two[0].length() + two[1].length())
        };
        let gaps = Vec::from_iter(episodes.array_windows().rev().take_while(close).map(gap));
        let flapping = gaps.iter().max().filter(|_| gaps.len() + 1 >= FLAPS).map(|longest| {
            let (first, last) = (episodes.len() - 1 - gaps.len(), &episodes[episodes.len() - 1]);
            let on = episodes[first..].iter().map(|cause| cause.length() as f32 * cause.share).sum::<f32>();
            let end = last.since + last.length();
            let share = (on / (end - episodes[first].since).max(1) as f32).min(1.0);
            Flapping { first, share, expected_until: end + longest + longest / 2 }
        });
        Self { episodes: episodes.to_vec(), flapping }
    }

    fn last(&self) -> &Cause {
        &self.episodes[self.episodes.len() - 1]
    }

    /// Its flapping, if `time` is in the pause after its last episode.
    fn pause_at(&self, time: i64) -> Option<&Flapping> {
        let paused = self.last().until.is_some_and(|until| until <= time);
        self.flapping.as_ref().filter(|flapping| paused && time <= flapping.expected_until)
    }
}

#[derive(Default)]
pub(crate) struct Causes {
    /// Sorted by scope.
    series: Vec<Series>,
    by_scope: ByScope<Range<usize>>,
}

impl Causes {
    pub fn new(mut causes: Vec<Cause>) -> Self {
        causes.sort_by_key(|cause| (cause.scope, cause.direction, cause.since));
        let same = |a: &Cause, b: &Cause| (a.scope, a.direction) == (b.scope, b.direction);
        let (series, mut end) = (Vec::from_iter(causes.chunk_by(same).map(Series::new)), 0);
        let ranges = series.chunk_by(|a, b| a.last().scope == b.last().scope).map(|own| {
            end += own.len();
            (own[0].last().scope, end - own.len()..end)
        });
        Self { by_scope: ranges.collect(), series }
    }

    /// Each cause to which `rescope` gives a scope, with that.
    pub fn rescoped(&self, rescope: impl Fn(Scope) -> Option<Scope>) -> Vec<Cause> {
        let causes = self.series.iter().flat_map(|series| &series.episodes);
        causes.filter_map(|cause| Some(Cause { scope: rescope(cause.scope)?, ..cause.clone() })).collect()
    }

    fn covering(&self, world: &World, ends: [u32; 2]) -> impl Iterator<Item = &Series> {
        self.by_scope.covering(world, ends).flat_map(|range| &self.series[range.clone()])
    }

    /// Whether the user's sample was taken while its values were off.
    pub fn covers(&self, world: &World, user: u32, sample: &Sample) -> bool {
        let mut causes = self.covering(world, [user, sample.service]).flat_map(|series| &series.episodes);
        causes.any(|cause| cause.direction != Direction::Failing && cause.spans(sample.time))
    }

    /// For each of a pair's samples, whether a cause of failures covered it.
    pub fn outages(&self, world: &World, user: u32, pair: &[Sample]) -> Vec<bool> {
        let mut covered = vec![false; pair.len()];
        let causes = self.covering(world, [user, pair[0].service]).flat_map(|series| &series.episodes);
        for cause in causes.filter(|cause| cause.direction == Direction::Failing) {
            covered[cause.places(pair, |sample| sample.time)].fill(true);
        }
        covered
    }
}
