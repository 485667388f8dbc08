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
            // A shift of values ends where an outage begins, since no value comes after that.
            let is_outage = |last: &&Cause| {
                last.direction == Direction::Failing && last.until.is_none() && last.share > 0.9
            };
            let outage = own.iter().map(|series| series.last()).find(is_outage).map(|last| last.since);
            let until = |cause: &Cause| {
                let replaced = outage
                    .filter(|&outage| cause.direction != Direction::Failing && cause.last_seen < outage);
                cause.until.or(replaced).or(cause.has_expired(clock, present).then_some(cause.last_seen))
            };
            for series in own {
                let (single, flaps) = series
                    .episodes
                    .split_at(series.flapping.as_ref().map_or(series.episodes.len(), |f| f.first));
                incidents.extend(single.chunks(1).map(|one| Incident::of(one, until(&one[0]), one[0].share)));
                if let Some(flapping) = &series.flapping {
                    let until = until(series.last()).filter(|_| series.pause_at(present).is_none());
                    incidents.push(Incident::of(flaps, until, flapping.share));
                }
            }
        }
        incidents.sort_by_key(|incident| incident.since);
        incidents
    }
}
