//! Causes as they are reported.

use super::{Cause, Causes, Direction};
use crate::{Clock, Scope};

#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    pub scope: Scope,
    pub direction: Direction,
    pub since: i64,
    /// `None` while it lasts.
    pub until: Option<i64>,
    /// The factor from each time on, oldest first; empty for failures.
    pub factors: Vec<(i64, f32)>,
    /// The share of the probes that it hits.
    pub share: f32,
    /// The pairs that showed it.
    pub witnesses: u32,
    /// More than one where it flaps.
    pub episodes: usize,
}

impl Incident {
    fn of(episodes: &[Cause], until: Option<i64>, share: f32) -> Self {
        let steps = episodes.iter().flat_map(|cause| &cause.steps);
        Self {
            scope: episodes[0].scope,
            direction: episodes[0].direction,
            since: episodes[0].since,
            until,
            factors: steps.map(|step| (step.since, step.shift.clamp(-40.0, 40.0).exp())).collect(),
            share,
            witnesses: episodes.iter().map(|cause| cause.witnesses).max().unwrap_or(0),
            episodes: episodes.len(),
        }
    }
}

impl Causes {
    /// Oldest first.
    pub fn incidents(&self, clock: &Clock, present: i64) -> Vec<Incident> {
        let mut incidents = Vec::new();
        for own in self.series.chunk_by(|a, b| a.last().scope == b.last().scope) {
            // Nothing more is heard of a slow service once it is dead.
            let is_dead = |last: &&Cause| {
                last.direction == Direction::Failing && last.until.is_none() && last.share > 0.9
            };
            let died = own.iter().map(|series| series.last()).find(is_dead).map(|last| last.since);
            let until = |cause: &Cause| {
                let replaced =
                    died.filter(|&died| cause.direction != Direction::Failing && cause.last_seen < died);
                cause.until.or(replaced).or(cause.has_faded(clock, present).then_some(cause.last_seen))
            };
            for series in own {
                let (single, flaps) = series
                    .episodes
                    .split_at(series.flapping.as_ref().map_or(series.episodes.len(), |f| f.first));
                incidents.extend(single.chunks(1).map(|one| Incident::of(one, until(&one[0]), one[0].share)));
                if let Some(flapping) = &series.flapping {
                    let until = until(series.last()).filter(|_| series.relapse_at(present).is_none());
                    incidents.push(Incident::of(flaps, until, flapping.share));
                }
            }
        }
        incidents.sort_by_key(|incident| incident.since);
        incidents
    }
}
