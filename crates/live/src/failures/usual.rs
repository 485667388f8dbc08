//! The failure rate of a pair that has no record of its own.
//!
//! A few scopes fail far more than the rest, such as a flaky service or two networks that cannot
//! reach each other. They are found as causes are, and the other pairs share a smooth rate.

use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{Error, Reader, Result, World, Writer};

use crate::causes::Causes;
use crate::scope::{self, ByScope, PAIR_PRICE, Scope};

/// A rate is only a forecast, so it takes less evidence than an alarm does.
const EVIDENCE_WEIGHT: f32 = 1.6;
/// However often it was probed, a pair speaks for others as at most so many probes.
const PROBES_PER_PAIR: f32 = 4.0;
const MOST_SEARCHED: usize = 500_000;
/// The overall rate counts as so many failures of a user, and of a service.
const PRIOR_FAILURES: [f32; 2] = [2.0, 0.5];
const HIGHEST_RATE: f32 = 0.99;

struct Record {
    ends: [u32; 2],
    failed: f32,
    probes: f32,
}

impl Record {
    /// (failures, probes), as they count for other pairs.
    fn weighed(&self) -> [f32; 2] {
        let weight = PROBES_PER_PAIR / (PROBES_PER_PAIR + self.probes - 1.0);
        [weight * self.failed, weight * self.probes]
    }

    /// The log-likelihood ratio of `rate` over `otherwise`.
    fn gain(&self, rate: f32, otherwise: f32) -> f32 {
        let succeeded = self.probes - self.failed;
        EVIDENCE_WEIGHT
            * (self.failed * (rate / otherwise).ln() + succeeded * ((1.0 - rate) / (1.0 - otherwise)).ln())
    }
}

/// Their rate, with half a probe of `toward`.
fn pooled<'a>(records: impl Iterator<Item = &'a Record>, toward: f32) -> f32 {
    let add =
        |sum: [f64; 2], [failed, probes]: [f32; 2]| [sum[0] + f64::from(failed), sum[1] + f64::from(probes)];
    let [failed, probes] = records.map(Record::weighed).fold([0.5 * f64::from(toward), 0.5], add);
    ((failed / probes) as f32).min(HIGHEST_RATE)
}

pub(super) struct UsualRates {
    scopes: Vec<(Scope, f32)>,
    by_scope: ByScope<f32>,
    overall: f32,
    /// Per side, each entity's multiple of the overall rate; empty where nothing failed.
    multiples: [Vec<f32>; 2],
}

fn failing_scopes(world: &World, records: &[&Record], overall: f32) -> Vec<(Scope, f32)> {
    let pairs = Vec::from_iter(records.iter().map(|record| record.ends));
    let is_off = |&at: &u32| records[at as usize].failed > 1.5 * overall * records[at as usize].probes;
    let suspects =
        scope::suspects(world, &pairs, &Vec::from_iter((0..records.len() as u32).filter(is_off)), 2);
    let mut explained = vec![false; records.len()];
    let judge = |(scope, members): &(Scope, Vec<u32>), explained: &[bool]| {
        let open = members.iter().filter(|&&at| !explained[at as usize]).map(|&at| records[at as usize]);
        let rate = pooled(open.clone(), overall);
        let support = scope.support(open.map(|record| (record.ends, record.gain(rate, overall))).collect());
        (rate > overall && support.worth > 0.0).then_some((rate, support.worth))
    };
    let mut worthy = Vec::from_iter(suspects.iter().filter_map(|one| Some((one, judge(one, &explained)?.1))));
    worthy.sort_by(|a, b| a.0.0.ids().cmp(&b.0.0.ids()).then(b.1.total_cmp(&a.1)));
    let mut found = Vec::new();
    for (suspect, _) in worthy {
        if let Some((rate, _)) = judge(suspect, &explained) {
            suspect.1.iter().for_each(|&at| explained[at as usize] = true);
            found.push((suspect.0, rate));
        }
    }
    found
}

impl UsualRates {
    fn new(scopes: Vec<(Scope, f32)>, overall: f32, multiples: [Vec<f32>; 2]) -> Self {
        Self { by_scope: scopes.iter().copied().collect(), scopes, overall, multiples }
    }

    pub fn fit(world: &World, causes: &Causes) -> Self {
        if !world.history.has_failures() {
            let pairs = world.history.pairs().count();
            return Self::new(Vec::new(), 0.25 / (1 + pairs) as f32, Default::default());
        }
        let records = world.history.pairs().filter_map(|(user, pair)| {
            let ordinary =
                pair.iter().zip(causes.outages(world, user, pair)).filter(|(_, in_outage)| !in_outage);
            let (failed, probes) =
                ordinary.fold((0.0, 0.0), |sum, (s, _)| (sum.0 + f32::from(s.failed()), sum.1 + 1.0));
            (probes > 0.0).then_some(Record { ends: [user, pair[0].service], failed, probes })
        });
        let mut records: Vec<Record> = records.collect();
        let overall = pooled(records.iter(), 0.5);
        let searched = Vec::from_iter(records.iter().step_by(records.len().div_ceil(MOST_SEARCHED).max(1)));
        let mut rates = Self::new(failing_scopes(world, &searched, overall), overall, Default::default());

        // A pair that fails on its own account is no witness against its user or its service.
        records.retain(|record| {
            let own = (record.failed / record.probes).clamp(overall.min(HIGHEST_RATE), HIGHEST_RATE);
            record.gain(own, overall) < PAIR_PRICE
                && rates.by_scope.covering(world, record.ends).next().is_none()
        });
        rates.overall = pooled(records.iter(), 0.5);
        for side in [1, 0] {
            let mut sums = vec![[PRIOR_FAILURES[side]; 2]; world.features[side].len()];
            for record in &records {
                let ([failed, probes], sum) = (record.weighed(), &mut sums[record.ends[side] as usize]);
                *sum = [sum[0] + failed, sum[1] + probes * rates.smooth(record.ends)];
            }
            rates.multiples[side] = sums.into_iter().map(|[seen, expected]| seen / expected).collect();
        }
        rates
    }

    /// Format 1 held each service's (failures, probes), and gave the mean rate the weight of three probes.
    pub fn load_format_1(saved: &Reader) -> Result<Self> {
        let tallies: Vec<[f32; 2]> = saved.get("services")?.as_chunks().0.to_vec();
        if !tallies.iter().all(|&[failed, probes]| probes.is_finite() && (0.0..=probes).contains(&failed)) {
            return Err(Error::damaged("its failure counts are not valid"));
        }
        let probed = tallies.iter().filter(|tally| tally[1] > 0.0);
        let mean = mean_and_deviation(probed.map(|[failed, probes]| f64::from(failed / probes))).0 as f32;
        let overall = mean.max(1e-10);
        let multiples = tallies.iter().map(|[failed, probes]| (failed / overall + 3.0) / (probes + 3.0));
        Ok(Self::new(Vec::new(), overall, [Vec::new(), multiples.collect()]))
    }

    fn smooth(&self, ends: [u32; 2]) -> f32 {
        let multiple = |side: usize| self.multiples[side].get(ends[side] as usize).copied().unwrap_or(1.0);
        (self.overall * multiple(0) * multiple(1)).min(HIGHEST_RATE)
    }

    pub fn of(&self, world: &World, ends: [u32; 2]) -> f32 {
        self.by_scope.covering(world, ends).copied().fold(self.smooth(ends), f32::max)
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json("usual", &(&self.scopes, self.overall));
        out.put("users", &self.multiples[0]);
        out.put("services", &self.multiples[1]);
    }

    pub fn load(saved: &Reader, world: &World) -> Result<Self> {
        let (scopes, overall): (Vec<(Scope, f32)>, f32) = saved.get_json("usual")?;
        let multiples: [Vec<f32>; 2] = [saved.get("users")?, saved.get("services")?];
        let sound = scopes.iter().all(|(scope, rate)| scope.is_valid(world) && (0.0..=1.0).contains(rate))
            && (0.0..=1.0).contains(&overall)
            && multiples.iter().flatten().all(|multiple| (0.0..1e12).contains(multiple));
        if sound {
            Ok(Self::new(scopes, overall, multiples))
        } else {
            Err(Error::damaged("its failure rates are not valid"))
        }
    }
}
