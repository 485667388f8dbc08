//! Explains a stretch of the log, from the widest causes to the narrowest. Each takes the probes
//! that it explains away from the others.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use foldhash::HashMap;
use qoscast_core::{Side, World};
use rayon::prelude::*;

use super::episodes::{self, Episode, Hypothesis};
use super::evidence::{Evidence, SHARES};
use super::steps::{self, Shape};
use super::{Cause, Direction};
use crate::Clock;
use crate::baseline::Baselines;
use crate::log::{Probe, SearchResult};
use crate::scope::{self, Party, Scope, Support};

const FEWEST_OFF: u32 = 3;
/// A group is a cause only if most of its members are off, or so many. A few are enough where the
/// group is a minority, since they would hardly all be in it by chance.
const MANY_MEMBERS: u32 = 6;
const FEW_MEMBERS: u32 = 3;
/// Ordinary probes end a cause once their log-likelihood ratio against it reaches this.
const EVIDENCE_OF_END: f32 = 5.0;
/// The odds that a cause lasts until its next probe.
const ODDS_OF_LASTING: f32 = 40.0;
const PROBES_FOR_SHARE: usize = 200;

/// A scope's episode that may become a cause.
struct Candidate {
    /// The place of the scope and its probes among those that are searched.
    scope_index: usize,
    direction: Direction,
    /// The places among all probes of those in the episode, and the share that explains each.
    members: Vec<u32>,
    shares: Vec<u8>,
    support: Support,
}

struct Search<'a> {
    world: &'a World<'a>,
    probes: Vec<Evidence>,
    /// Per probe and direction, whether a cause has taken it.
    explained: Vec<[bool; 3]>,
    /// Per direction and probe, the most that it can add to a wide cause. Unlike `probes`, these fit in the cache.
    most_gains: [Vec<f32>; 3],
}

/// The causes in two blocks of probes. `earlier` are those that the search before left open.
pub(crate) fn search(
    blocks: [&[Probe]; 2],
    earlier: &[Cause],
    world: &World,
    baselines: &Baselines,
    clock: &Clock,
) -> SearchResult {
    let probes = blocks[0].par_iter().chain(blocks[1]);
    let probes = probes.filter(|probe| (clock.first()..=clock.newest()).contains(&{ probe.row.time }));
    let mut probes: Vec<Evidence> = probes.map(|probe| Evidence::of(probe, world, baselines)).collect();
    let Some(start) = probes.first().map(|probe| probe.time) else {
        return SearchResult { closed: Vec::new(), open: earlier.to_vec() };
    };
    count_runs(&mut probes, earlier.iter().filter(|cause| cause.since < start && cause.spans(start)));
    let most_gains =
        Direction::ALL.map(|direction| Vec::from_iter(probes.iter().map(|probe| probe.most_gain(direction))));
    let mut search = Search { world, explained: vec![[false; 3]; probes.len()], most_gains, probes };

    // What began within these probes is found again, with hindsight.
    let (mut running, mut found) = (Vec::new(), SearchResult::default());
    for cause in earlier.iter().filter(|cause| cause.since < start).cloned() {
        match cause.until {
            Some(until) if until <= start => found.closed.push(cause),
            None if cause.has_expired(clock, start) => {
                found.closed.push(Cause { until: Some(cause.last_seen + 1), ..cause })
            }
            _ => running.push(cause),
        }
    }
    running.sort_by_key(|cause| (cause.scope.ids(), cause.scope, cause.direction));
    let pairs = Vec::from_iter(search.probes.iter().map(|probe| probe.ends));
    let members = scope::members(world, &pairs, running.iter().map(|cause| cause.scope));
    // A pair's own cause must not hide it from a wider cause that began later.
    let wide = running.partition_point(|cause| cause.scope.ids() < 2);
    let mut running = running.into_iter().map(|cause| (&members[&cause.scope], cause));
    found
        .open
        .extend(running.by_ref().take(wide).map(|(members, cause)| search.resume(cause, members, start)));
    let scopes = scope::with_off_pairs(world, &pairs, &search.off_probes(), FEWEST_OFF);
    search.explain(&scopes, 0..2, &mut found.open);
    found.open.extend(running.map(|(members, cause)| search.resume(cause, members, start)));
    search.explain(&scopes, 2..3, &mut found.open);
    found
}

/// Fills in each probe's `run`. Pairs that have a `running` cause of their own are in one already.
fn count_runs<'a>(probes: &mut [Evidence], running: impl Iterator<Item = &'a Cause>) {
    let mut runs = HashMap::<[u32; 2], [u8; 3]>::default();
    for cause in running {
        if let [Party::Id(user), Party::Id(service)] = cause.scope.0 {
            runs.entry([user, service]).or_default()[cause.direction as usize] = u8::MAX;
        }
    }
    for probe in probes {
        let run = runs.entry(probe.ends).or_default();
        probe.run = *run;
        *run = Direction::ALL.map(|one| run[one as usize].saturating_add(1) * u8::from(probe.is_off(one)));
    }
}

impl Cause {
    /// A probe that is only just off does not keep a large shift going.
    fn is_shown_by(&self, probe: &Evidence) -> bool {
        let expected = self.steps.last().map(|step| self.shape.shift_of(probe.level, step.shift));
        expected.is_none_or(|expected| probe.residual / expected >= 0.25)
    }
}

impl Search<'_> {
    fn off_probes(&self) -> Vec<u32> {
        let is_off = |&at: &u32| {
            Direction::ALL.into_iter().any(|direction| self.probes[at as usize].is_off(direction))
        };
        (0..self.probes.len() as u32).filter(is_off).collect()
    }

    /// Those of a scope's `members` that bear on a cause and that no other has taken.
    fn open(&self, scope: Scope, direction: Direction, members: &[u32]) -> (Vec<u32>, Vec<&Evidence>) {
        let is_pair = scope.ids() == 2;
        let is_relevant = |probe: &Evidence| {
            direction == Direction::Failing || !(probe.residual.is_nan() || is_pair && probe.inferred)
        };
        let free = members.iter().filter(|&&at| !self.explained[at as usize][direction as usize]);
        free.map(|&at| (at, &self.probes[at as usize])).filter(|(_, probe)| is_relevant(probe)).unzip()
    }

    fn support(scope: Scope, direction: Direction, probes: &[&Evidence], episode: &Episode) -> Support {
        let explained = probes[episode.places.clone()].iter().zip(&episode.shares);
        // A pair that was off before the episode is no witness of it.
        let mut was_off = HashMap::default();
        let gain = |(probe, &share): (&&Evidence, &u8)| {
            let was_off =
                *was_off.entry(probe.ends).or_insert(scope.ids() < 2 && probe.run[direction as usize] >= 2);
            (probe.ends, if was_off { 0.0 } else { probe.gains[direction as usize][share as usize] })
        };
        scope.support(explained.map(gain).collect())
    }

    /// Whether enough of a group is off for the rest to be included too.
    fn is_widespread(&self, scope: Scope, support: &Support) -> bool {
        let fewest = support.ends[0].min(support.ends[1]);
        let is_implicated = |side: Side| {
            let entities = 0..self.world.features[side as usize].len() as u32;
            let measured = entities.filter(|&entity| self.world.history.count(side, entity) > 0);
            let members =
                measured.clone().filter(|&entity| scope.covers_entity(self.world, side, entity)).count();
            let is_significant = fewest >= FEW_MEMBERS && 2 * members <= measured.count();
            support.ends[side as usize] == fewest && (members < 2 * fewest as usize || is_significant)
        };
        scope.ids() > 0 || fewest >= MANY_MEMBERS || Side::BOTH.into_iter().any(is_implicated)
    }

    /// Whether some stretch of a wide scope's `members` might outweigh its penalty, as that of most cannot.
    fn may_have_cause(&self, scope: Scope, direction: Direction, members: &[u32]) -> bool {
        let (gains, mut stretch) = (&self.most_gains[direction as usize], 0.0_f32);
        members.iter().any(|&at| {
            stretch = (stretch + gains[at as usize]).max(0.0);
            // The margin is for rounding.
            stretch > 0.99 * scope.penalty()
        })
    }

    fn candidates(
        &self,
        scope_index: usize,
        scope: Scope,
        direction: Direction,
        members: &[u32],
        shares: usize,
    ) -> Vec<Candidate> {
        if scope.ids() < 2 && !self.may_have_cause(scope, direction, members) {
            return Vec::new();
        }
        let (members, probes) = self.open(scope, direction, members);
        if probes.iter().filter(|probe| probe.is_off(direction)).count() < FEWEST_OFF as usize {
            return Vec::new();
        }
        let mut candidates = Vec::new();
        for episode in episodes::find(
            &probes,
            &Hypothesis { direction, penalty: scope.penalty(), shares, running: false },
        ) {
            let support = Self::support(scope, direction, &probes, &episode);
            let members = members[episode.places].to_vec();
            if scope.ids() == 2 || support.score > 0.0 && self.is_widespread(scope, &support) {
                candidates.push(Candidate {
                    scope_index,
                    direction,
                    members,
                    shares: episode.shares,
                    support,
                });
            } else if shares > 1 {
                // A few pairs that are off for long can hide a short stretch in which all are.
                candidates.extend(self.candidates(scope_index, scope, direction, &members, 1));
            }
        }
        candidates
    }

    /// Adds the causes whose scopes have so many `ids`, the best supported first.
    fn explain(
        &mut self,
        scopes: &[(Scope, Vec<u32>)],
        ids: std::ops::Range<usize>,
        causes: &mut Vec<Cause>,
    ) {
        let wanted = scopes.par_iter().enumerate().filter(|(_, (scope, _))| ids.contains(&scope.ids()));
        let first = wanted.flat_map(|(scope_index, (scope, members))| {
            let of = |direction| self.candidates(scope_index, *scope, direction, members, SHARES.len());
            Direction::ALL.into_par_iter().flat_map_iter(of).collect::<Vec<_>>()
        });
        let (mut fresh, mut candidates, mut queue) =
            (first.collect::<Vec<_>>(), Vec::new(), BinaryHeap::new());
        loop {
            for candidate in std::mem::take(&mut fresh) {
                let ids = scopes[candidate.scope_index].0.ids();
                // The bits of floats that are not negative sort as the floats do.
                queue.push((
                    Reverse(ids),
                    candidate.support.uncapped_score.max(0.0).to_bits(),
                    Reverse(candidates.len()),
                ));
                candidates.push(candidate);
            }
            let Some((.., Reverse(index))) = queue.pop() else { return };
            let Candidate { scope_index, direction, members, shares, support } = &candidates[index];
            let (scope, all) = &scopes[*scope_index];
            if members.iter().any(|&at| self.explained[at as usize][*direction as usize]) {
                fresh = self.candidates(*scope_index, *scope, *direction, members, SHARES.len());
                continue;
            }
            let since = self.probes[members[0] as usize].time;
            let mut cause = Cause {
                scope: *scope,
                direction: *direction,
                since,
                last_seen: since,
                until: None,
                steps: Vec::new(),
                shape: Shape::default(),
                scatter: 0.0,
                gap: 1,
                share: 1.0,
                confidence: 1.0,
                witnesses: support.witnesses.max(1),
            };
            self.take(&mut cause, members, shares, all);
            causes.push(cause);
        }
    }

    /// Follows a cause that began before `start`.
    fn resume(&mut self, mut cause: Cause, all: &[u32], start: i64) -> Cause {
        let Cause { scope, direction, .. } = cause;
        let (members, probes) = self.open(scope, direction, all);
        let hypothesis =
            Hypothesis { direction, penalty: scope.penalty(), shares: SHARES.len(), running: true };
        let episode = episodes::find(&probes, &hypothesis)
            .into_iter()
            .next()
            .filter(|episode| episode.places.start == 0);
        let episode = episode.unwrap_or(Episode { places: 0..0, shares: Vec::new() });
        cause.witnesses = cause.witnesses.max(Self::support(scope, direction, &probes, &episode).witnesses);
        cause.last_seen = cause.last_seen.min(start);
        cause.steps.retain(|step| step.since < start);
        self.take(&mut cause, &members[episode.places], &episode.shares, all);
        cause
    }

    /// Gives the cause its `members`, and judges by the rest of `all` in its scope whether it lasts.
    fn take(&mut self, cause: &mut Cause, members: &[u32], shares: &[u8], all: &[u32]) {
        let direction = cause.direction;
        let off = Vec::from_iter(
            members.iter().map(|&at| &self.probes[at as usize]).filter(|probe| probe.is_off(direction)),
        );
        if direction != Direction::Failing && !off.is_empty() {
            // Steps that are kept from before are relative to the old pivot.
            cause.shape = if cause.steps.is_empty() { Shape::fit(&off) } else { cause.shape };
            cause.scatter = steps::extend(&mut cause.steps, cause.shape, &off);
        }

        let count = members
            .iter()
            .rposition(|&at| cause.is_shown_by(&self.probes[at as usize]))
            .map_or(members.len(), |last| last + 1);
        let (members, shares) = (&members[..count], &shares[..count]);
        for &at in members {
            self.explained[at as usize][direction as usize] = true;
            self.most_gains[direction as usize][at as usize] = 0.0;
        }
        let probes = Vec::from_iter(members.iter().map(|&at| &self.probes[at as usize]));
        let mut longest_pause = 0;
        if let Some(last) = shares.chunk_by(|a, b| a == b).next_back() {
            let latest = &probes[probes.len() - last.len().min(PROBES_FOR_SHARE)..];
            let off = latest.iter().filter(|probe| probe.is_off(direction)).count();
            cause.share = (off as f32 + SHARES[last[0] as usize]) / (latest.len() + 1) as f32;
            cause.last_seen = probes[probes.len() - 1].time;
            let pauses = latest.split(|probe| probe.is_off(direction)).filter(|_| last[0] > 0);
            longest_pause = pauses.map(<[_]>::len).max().unwrap_or(0);
        }
        if let Some(gaps) =
            probes.chunk_by(|a, b| a.time == b.time).count().checked_sub(1).filter(|&gaps| gaps > 0)
        {
            cause.gap = ((cause.last_seen - probes[0].time) / gaps as i64).max(1);
        }

        let later = &all[members.last().map_or(0, |last| all.partition_point(|at| at <= last))..];
        let per_probe = -(1.0 - cause.share.min(SHARES[0])).ln();
        let needed = (EVIDENCE_OF_END / per_probe).max(1.5 * longest_pause as f32);
        let (mut ordinary, mut first) = (0.0, None);
        for probe in later.chunks(256).flat_map(|part| self.open(cause.scope, direction, part).1) {
            first.get_or_insert(probe.time);
            ordinary += 1.0 - 2.0 * probe.off[direction as usize] * f32::from(cause.is_shown_by(probe));
            if ordinary >= needed {
                break;
            }
        }
        cause.until = first.filter(|_| ordinary >= needed).map(|first| first.max(cause.last_seen + 1));
        let odds = ODDS_OF_LASTING * (-EVIDENCE_OF_END * ordinary.max(0.0) / needed).exp();
        cause.confidence = (odds / (1.0 + odds) * (1.0 + 1.0 / ODDS_OF_LASTING)).min(1.0);
    }
}
