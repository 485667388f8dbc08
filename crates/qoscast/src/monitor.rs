//! The plan for a network that changes: probes go where they could change a user's first choice.
//!
//! Each pair has a stake from 0 to 1, and is worth its stake times the age of its last probe, so
//! it is probed about as often as its stake is large. A first choice, and the one that trouble has
//! displaced, go first in every plan.

use std::collections::HashSet;

use qoscast_core::stats::{mix, quantile};
use qoscast_core::{Better, Query, Result, Run, Sample, Side};
use qoscast_live::{Direction, Incident, Party};
use rayon::prelude::*;
use serde::Serialize;

use crate::plan::{Probe, Request};
use crate::recommend::Criterion;
use crate::{Answer, Basis, Model};

/// The least stake, so that no evidence grows old without bound.
const LEAST_STAKE: f32 = 0.005;
/// A pair that was never measured counts as so many rounds older than the log.
const UNMEASURED_ROUNDS: f32 = 30.0;
/// A first choice is watched once it has so many probes. Until then the others get their turn.
const PROBES_TO_WATCH: usize = 3;
/// A pair's good times are this quantile of so many of its last values.
const GOOD_TIMES: (f64, usize) = (0.1, 200);
/// A pair is in trouble if it fails so often, or is worse than in its good times by this factor.
const TROUBLE: (f32, f32) = (0.25, 1.5);
/// An incident is in doubt with fewer witnesses, and so many users are then asked to look.
const ENOUGH_WITNESSES: u32 = 4;
const WITNESSES_ASKED: u64 = 6;
/// In a matrix too large to score whole, each user's best so many measured pairs are scored.
const LEADERS: usize = 3;

/// Why a pair is in a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    FirstChoice,
    /// It would be the first choice if it recovered.
    Displaced,
    /// Its last probe was off, or it could tell how far an incident reaches.
    Suspect,
    /// It may be as good as the first choice, or is next in line.
    Contender,
    Unmeasured,
    Stale,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::FirstChoice => "first_choice",
            Self::Displaced => "displaced",
            Self::Suspect => "suspect",
            Self::Contender => "contender",
            Self::Unmeasured => "unmeasured",
            Self::Stale => "stale",
        }
    }
}

/// What is known of a pair. A cost is the logarithm of a value, signed so that lower is better.
struct PairState {
    cell: Query,
    prediction: f32,
    basis: Basis,
    /// The cost that a ranking goes by; infinite where most probes fail.
    cost: f32,
    /// The cost of a probe that succeeds, and its standard deviation.
    level: f32,
    deviation: f32,
    failure_rate: f32,
    /// Its cost in good times, if it is now in trouble.
    if_recovered: Option<f32>,
    surprised: bool,
    is_witness: bool,
    probes: usize,
    last_probe: Option<i64>,
}

struct ProbeCandidate {
    pair: PairState,
    reason: Reason,
    /// Whether it goes first whatever its age.
    watched: bool,
    gain: f32,
}

struct Monitor<'a> {
    model: &'a Model,
    better: Better,
    present: i64,
    doubted: Vec<Incident>,
}

fn values_newest_first(pair: &[Sample]) -> impl Iterator<Item = f32> {
    pair.iter().rev().filter(|sample| !sample.failed()).map(|sample| sample.value)
}

impl Monitor<'_> {
    fn cost(&self, value: f32) -> f32 {
        self.better.cost(value.max(1e-20).ln())
    }

    fn pair_state(&self, answer: &Answer) -> PairState {
        let &Answer { cell, distribution, basis, failure_rate, .. } = answer;
        let pair = self.model.history().of_pair(cell.user, cell.service);
        let [low, level, high] = [0.1, 0.5, 0.9].map(|level| self.cost(distribution.quantile(level)));
        let deviation = ((high - low).abs() / 2.56).max(0.01);
        let mut costs = Vec::from_iter(values_newest_first(pair).take(GOOD_TIMES.1).map(|v| self.cost(v)));
        let good = (!costs.is_empty()).then(|| quantile(&mut costs, GOOD_TIMES.0));
        let in_trouble = |good: &f32| failure_rate > TROUBLE.0 || level - good > TROUBLE.1.ln();
        let is_off = |sample: &Sample| match sample.failed() {
            true => failure_rate < 0.5,
            false => (self.cost(sample.value) - level).abs() > (3.0 * deviation).min(TROUBLE.1.ln()),
        };
        let last_probe = pair.last().map(|sample| sample.time);
        let score = Criterion::Quantile(0.5).score(distribution, failure_rate, self.better);
        PairState {
            cell,
            prediction: distribution.median(),
            basis,
            cost: score.map_or(f32::INFINITY, |score| self.cost(score)),
            level,
            deviation,
            failure_rate,
            if_recovered: good.filter(in_trouble),
            surprised: pair.last().is_some_and(is_off),
            is_witness: self.doubted.iter().any(|incident| self.is_witness(answer, last_probe, incident)),
            probes: pair.len(),
            last_probe,
        }
    }

    /// Agents ask apart, so a lottery that they all share keeps the witnesses few.
    fn is_witness(&self, answer: &Answer, last_probe: Option<i64>, incident: &Incident) -> bool {
        let Query { user, service, .. } = answer.cell;
        let bears = incident.scope.0[1] == Party::Id(service)
            || answer.effects.iter().any(|effect| effect.scope == incident.scope);
        let ticket = || mix(mix(u64::from(user) << 32 | u64::from(service)) ^ incident.since as u64);
        bears
            && last_probe.is_none_or(|time| time < incident.since)
            && ticket() % (self.model.entities(Side::User).len() as u64).max(1) < WITNESSES_ASKED
    }

    /// In rounds, by the time that the plan is carried out.
    fn age(&self, pair: &PairState) -> f32 {
        let clock = self.model.live().clock();
        let rounds = |since: i64| ((self.present - since).max(0) as f64 / clock.cadence()) as f32;
        match pair.last_probe {
            Some(time) => rounds(time.max(clock.first())) + 0.5,
            None => rounds(clock.first()) + UNMEASURED_ROUNDS,
        }
    }

    /// What each of one user's pairs is worth.
    fn weigh(&self, mut pairs: Vec<PairState>) -> Vec<ProbeCandidate> {
        pairs.sort_by(|a, b| a.cost.total_cmp(&b.cost).then(a.failure_rate.total_cmp(&b.failure_rate)));
        let (best, best_deviation) = (pairs[0].cost, pairs[0].deviation);
        let mut displaced = Vec::from_iter(pairs[1..].iter().filter_map(|pair| pair.if_recovered));
        displaced.retain(|&good| good < best);
        displaced.sort_by(f32::total_cmp);
        let weigh = |(place, pair): (usize, PairState)| {
            let gap = (pair.level - best).max(0.0);
            // The logistic curve stands in for the normal one, with the heavier tail that latencies have.
            let chance = 1.0 / (1.0 + (1.7 * gap / pair.deviation.hypot(best_deviation)).exp());
            let in_line = 1.0 / (place + 1) as f32;
            let contends =
                (chance.sqrt() * (1.0 - pair.failure_rate)).max(in_line * (-gap).exp().max(in_line));
            let among_displaced = displaced.iter().position(|&good| Some(good) == pair.if_recovered);
            let is_new =
                pair.probes == 0 && self.model.history().count(Side::Service, pair.cell.service) == 0;
            let (reason, stake) = match among_displaced {
                _ if place == 0 => (Reason::FirstChoice, 1.0),
                Some(place) => (Reason::Displaced, contends.max(1.0 / (place + 1) as f32)),
                None if is_new => (Reason::Unmeasured, 1.0),
                None if pair.is_witness => (Reason::Suspect, 1.0),
                None if pair.surprised => (Reason::Suspect, contends.sqrt()),
                None if pair.probes == 0 => (Reason::Unmeasured, contends),
                None if contends >= 0.1 => (Reason::Contender, contends),
                None => (Reason::Stale, contends),
            };
            let watched = place == 0 && pair.probes >= PROBES_TO_WATCH || among_displaced == Some(0);
            ProbeCandidate { gain: stake.max(LEAST_STAKE) * self.age(&pair), reason, watched, pair }
        };
        pairs.into_iter().enumerate().map(weigh).collect()
    }
}

impl Model {
    /// Each user's best few pairs by their last value, which a sample of a large matrix would miss.
    pub(crate) fn leading_pairs(&self, better: Better) -> Vec<Query> {
        let of_user = |user: u32| {
            let last =
                |pair: &[Sample]| Some((better.cost(values_newest_first(pair).next()?), pair[0].service));
            let mut pairs = Vec::from_iter(self.history().pairs_of(user).filter_map(last));
            pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
            pairs.into_iter().take(LEADERS).map(move |(_, service)| Query {
                user,
                service,
                time: Query::PRESENT,
            })
        };
        (0..self.history().users()).into_par_iter().flat_map_iter(of_user).collect()
    }

    pub(crate) fn plan_monitoring(
        &self,
        mut cells: Vec<Query>,
        better: Better,
        request: &Request,
        run: &Run,
    ) -> Result<Vec<Probe>> {
        cells.retain(|cell| !self.is_same_machine(cell.user, cell.service));
        cells.sort_unstable();
        cells.dedup();
        let (present, mut doubted) = (self.present(), self.live().incidents(self.present()));
        let improves = if better == Better::Lower { Direction::Lower } else { Direction::Higher };
        doubted.retain(|i| i.until.is_none() && i.witnesses < ENOUGH_WITNESSES && i.direction != improves);
        let monitor = Monitor { model: self, better, present, doubted };
        let mut standings = self.map_answers(&cells, run, |answer| monitor.pair_state(answer))?.into_iter();
        let users = cells.chunk_by(|a, b| a.user == b.user);
        let mut wanted =
            Vec::from_iter(users.flat_map(|own| monitor.weigh(standings.by_ref().take(own.len()).collect())));
        if let Some(first_recent) = self.first_recent(request) {
            wanted.retain(|one| one.pair.last_probe.is_none_or(|time| time < first_recent));
        }
        // Equal gains, as of services that nobody knows, fall in another order for each user.
        let order = |one: &ProbeCandidate| {
            mix(u64::from(one.pair.cell.user) << 32 | u64::from(one.pair.cell.service))
        };
        wanted.par_sort_unstable_by(|a, b| b.gain.total_cmp(&a.gain).then_with(|| order(a).cmp(&order(b))));
        Ok(self.spend(&wanted, request))
    }

    /// Watched pairs get at most two thirds of a budget, so that even a small one finds better services.
    fn spend(&self, wanted: &[ProbeCandidate], request: &Request) -> Vec<Probe> {
        let limits =
            [request.budget, request.per_user.map_or(request.budget, |most| most.min(request.budget))];
        let watched = |reason| wanted.iter().filter(move |one| one.watched && one.reason == reason);
        let first = watched(Reason::FirstChoice).chain(watched(Reason::Displaced));
        let turns =
            first.map(|one| (one, limits.map(|n| 2 * n / 3))).chain(wanted.iter().map(|one| (one, limits)));
        let (mut probes, mut taken) = (Vec::new(), HashSet::new());
        let mut per_user = vec![0; self.entities(Side::User).len()];
        for (ProbeCandidate { pair, reason, gain, .. }, [in_all, for_user]) in turns {
            let own = &mut per_user[pair.cell.user as usize];
            if probes.len() < in_all && *own < for_user && taken.insert(self.probe_key(&pair.cell)) {
                *own += 1;
                let [user, service] = self.ids_of(&pair.cell);
                let PairState { prediction, basis, .. } = *pair;
                probes.push(Probe { user, service, gain: *gain, prediction, basis, reason: Some(*reason) });
            }
        }
        probes
    }
}
