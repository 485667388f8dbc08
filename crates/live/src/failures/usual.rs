//! The failure rate of a pair that has no record of its own.
//!
//! A few scopes fail far more than the rest, such as a flaky service or two networks that cannot
//! reach each other. They are found as causes are, and the other pairs share a smooth rate.

use qoscast_core::stats::mean_and_deviation;
use qoscast_core::{Error, Reader, Result, World, Writer};

use crate::causes::Causes;
use crate::scope::{self, ByScope, PAIR_PENALTY, Scope};

/// A rate is only a forecast, so it takes less evidence than an alarm does.
const EVIDENCE_WEIGHT: f32 = 1.6;
/// However often it was probed, a pair counts for others as at most so many probes.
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
    let scopes =
        scope::with_off_pairs(world, &pairs, &Vec::from_iter((0..records.len() as u32).filter(is_off)), 2);
    let mut explained = vec![false; records.len()];
    let rate_and_score = |(scope, members): &(Scope, Vec<u32>), explained: &[bool]| {
        let open = members.iter().filter(|&&at| !explained[at as usize]).map(|&at| records[at as usize]);
        let rate = pooled(open.clone(), overall);
        let support = scope.support(open.map(|record| (record.ends, record.gain(rate, overall))).collect());
        (rate > overall && support.score > 0.0).then_some((rate, support.score))
    };
    let mut candidates =
        Vec::from_iter(scopes.iter().filter_map(|one| Some((one, rate_and_score(one, &explained)?.1))));
    candidates.sort_by(|a, b| a.0.0.ids().cmp(&b.0.0.ids()).then(b.1.total_cmp(&a.1)));
    let mut found = Vec::new();
    for (candidate, _) in candidates {
        if let Some((rate, _)) = rate_and_score(candidate, &explained) {
            candidate.1.iter().for_each(|&at| explained[at as usize] = true);
            found.push((candidate.0, rate));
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

        // A pair that fails on its own account is no evidence against its user or its service.
        records.retain(|record| {
            let own = (record.failed / record.probes).clamp(overall.min(HIGHEST_RATE), HIGHEST_RATE);
            record.gain(own, overall) < PAIR_PENALTY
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

#[cfg(test)]
mod tests {
    use qoscast_core::Store;

    use super::*;
    use crate::testing::{EAST, FAILED, Fleet, WEST, assert_close, probes, series, service};

    fn fit(rows: &[qoscast_core::Observation]) -> UsualRates {
        UsualRates::fit(&Fleet::new(rows).timeless().world(), &Causes::default())
    }

    #[test]
    fn a_record_counts_for_others_as_at_most_four_probes() {
        let record = Record { ends: [0, 0], failed: 2.0, probes: 5.0 };
        assert_eq!(record.weighed(), [1.0, 2.5]);
        assert_close([record.gain(0.5, 0.2)], [1.6 * (2.5_f32.powi(2) * 0.625_f32.powi(3)).ln()]);
        assert_close([pooled([&record].into_iter(), 0.4)], [1.2 / 3.0]);
    }

    #[test]
    fn a_rate_is_the_product_of_the_user_s_and_the_service_s() {
        let rates = fit(&[series(0, 0, &[FAILED]), series(0, 1, &[1.0]), series(1, 1, &[1.0])].concat());
        let overall = 1.25 / 3.5;
        let services = [1.5 / (0.5 + overall), 0.5 / (0.5 + 2.0 * overall)];
        let user = 3.0 / (2.0 + overall * (services[0] + services[1]));
        let found = [[7, 7], [7, 0], [0, 1]].map(|ends| rates.smooth(ends));
        assert_close(found, [overall, overall * services[0], overall * user * services[1]]);
    }

    #[test]
    fn a_scope_that_fails_has_a_rate_of_its_own() {
        let failing = |fails: fn(u32, u32) -> bool| {
            fit(&probes(0..5, |user, service, _| Some(if fails(user, service) { FAILED } else { 1.0 })))
        };
        // Each pair counts as 2.5 probes.
        let rates = failing(|_, service| service == 2);
        assert_eq!(Vec::from_iter(rates.scopes.iter().map(|scope| scope.0)), [service(2)]);
        let rate = |ends| rates.of(&Fleet::new(&[]).world(), ends);
        assert_close([rate([99, 2]), rate([99, 99])], [(20.0 + 0.5 * 20.25 / 160.5) / 20.5, 0.25 / 140.5]);
        assert_eq!(failing(|user, service| user < 3 && service >= 3).scopes[0].0, Scope([WEST, EAST]));
        let lone = failing(|user, service| [user, service] == [1, 2]);
        assert_close([lone.scopes.len() as f32, lone.overall], [0.0, 0.25 / 158.0]);
    }

    #[test]
    fn format_1_gives_a_service_s_own_rate() {
        let load = |tallies: &[f32]| {
            let mut store = Store::default();
            store.writer().put("services", tallies);
            UsualRates::load_format_1(&store.reader())
        };
        let rates = load(&[2.0, 4.0, 0.0, 2.0, 0.0, 0.0]).unwrap();
        assert_close([0, 1, 2].map(|service| rates.smooth([0, service])), [2.75 / 7.0, 0.75 / 5.0, 0.25]);
        assert!(load(&[3.0, 2.0]).is_err());
    }

    #[test]
    fn rates_that_no_fit_gives_are_refused() {
        let loads = |(scope, rate, overall, multiple)| {
            let mut store = Store::default();
            UsualRates::new(vec![(service(scope), rate)], overall, [vec![multiple], vec![]])
                .save(&mut store.writer());
            UsualRates::load(&store.reader(), &Fleet::new(&[]).world()).is_ok()
        };
        assert!(loads((0, 0.5, 0.5, 1.0)));
        let unsound = [(99, 0.5, 0.5, 1.0), (0, 2.0, 0.5, 1.0), (0, 0.5, 2.0, 1.0), (0, 0.5, 0.5, -1.0)];
        assert_eq!(unsound.into_iter().position(loads), None);
    }
}
