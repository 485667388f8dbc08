//! Fitting the process, and its answers for rows that it is made to leave out.

use std::collections::BTreeMap;

use foldhash::HashMap;
use qoscast_core::stats::{mean_and_deviation, mix};
use qoscast_core::{Query, Result, Run, Side, World};

use super::kernel::{Host, trend_terms};
use super::regression::{Point, Posterior, Regression};
use super::{MOST_HOSTS, Parameters, Process, identity};
use crate::bins::Bins;
use crate::calibration::Check;
use crate::layout::{Layout, distance};
use crate::mesh::median_value;

const FEWEST_PAIRS: usize = 30;
/// A sample of less than one pair in so many cannot add to networks that have seen them all.
const SPARSEST_SAMPLE: usize = 3;
const MOST_SIMILARITIES: usize = 8_000_000;
/// The variances are learnt in so many steps, on so many pairs.
const STEPS: usize = 15;
const PAIRS_FOR_VARIANCES: usize = 600;
/// How far an answer may lie outside the fitted logarithms.
const MARGIN: f64 = 0.7;

/// The measured pairs, in no direction and in a random order.
struct Pairs {
    hosts: Vec<(Side, u32)>,
    host_of: HashMap<(usize, u32), usize>,
    points: Vec<Point>,
    placed: bool,
}

impl Pairs {
    /// With the logarithms as they are. `None` if the hosts are too many.
    fn new(layout: &Layout, world: &World, bins: &Bins, seed: u64) -> Option<Self> {
        let measured = world.history.pairs().filter_map(|(user, samples)| {
            let query = Query { user, service: samples[0].service, time: Query::PRESENT };
            Some((query, f64::from(bins.log(median_value(samples)?))))
        });
        let mut measured = Vec::from_iter(measured);
        let has_distance = |(query, _): &(Query, f64)| distance(world, query).is_some();
        let placed = 2 * measured.iter().filter(|pair| has_distance(pair)).count() > measured.len();
        measured.retain(|pair| !placed || has_distance(pair));
        let (mut hosts, mut host_of, mut directions) = (Vec::new(), HashMap::default(), BTreeMap::new());
        for (query, log) in measured {
            let mut ends = Side::BOTH.map(|side| {
                *host_of.entry(identity(layout, world, side, query.entity(side))).or_insert_with(|| {
                    hosts.push((side, query.entity(side)));
                    hosts.len() - 1
                })
            });
            ends.sort_unstable();
            let order = mix(seed ^ mix((ends[0] as u64) << 32 | ends[1] as u64));
            directions.entry((order, ends)).or_insert((query, [log; 2])).1[1] = log;
        }
        let points = directions.into_iter().map(|((_, hosts), (query, [there, back]))| Point {
            hosts,
            value: 0.5 * (there + back),
            variance: (0.5 * (there - back)).powi(2),
            trend_terms: trend_terms(layout, world, &query),
            precision: 1.0,
        });
        let affordable = hosts.len() <= MOST_HOSTS
            && hosts.len().pow(2) * Host::ways_to_compare(layout) <= MOST_SIMILARITIES;
        affordable.then(|| Self { hosts, host_of, points: points.collect(), placed })
    }
}

impl Process {
    /// The process on at most `most` of the `measured` pairs, with its answer for each check from the
    /// other pairs. `None` where it has nothing to go by, or the network is too large.
    pub fn fit(
        layout: &Layout,
        world: &World,
        bins: &Bins,
        (measured, most): (usize, usize),
        checks: &[Check],
        run: &Run,
    ) -> Result<Option<(Self, Vec<Option<f32>>)>> {
        let described = world.features.iter().any(|side| (0..side.len() as u32).any(|e| side.describes(e)));
        let suits = described && !checks.is_empty() && bins.discrete_values().is_none();
        let pairs = (suits && measured <= 2 * SPARSEST_SAMPLE * most)
            .then(|| Pairs::new(layout, world, bins, run.seed));
        let in_range = |pairs: &Pairs| (FEWEST_PAIRS..=SPARSEST_SAMPLE * most).contains(&pairs.points.len());
        let Some(mut pairs) = pairs.flatten().filter(in_range) else { return Ok(None) };
        let points = &mut pairs.points;
        points.truncate(most);
        let logs = || points.iter().map(|point| point.value);
        let (mean, deviation) = mean_and_deviation(logs());
        let range = (logs().fold(mean, f64::min) - MARGIN, logs().fold(mean, f64::max) + MARGIN);
        let deviation = deviation.max(1e-9);
        for point in &mut *points {
            point.value = (point.value - mean) / deviation;
            point.variance /= deviation * deviation;
        }

        let hosts =
            Vec::from_iter(pairs.hosts.iter().map(|&(side, entity)| Host::new(layout, world, side, entity)));
        let similarities =
            hosts.iter().flat_map(|a| hosts.iter().flat_map(move |b| a.similarities(b, layout)));
        let mut regression = Regression::new(hosts.len(), similarities.collect());
        let Some(posterior) = learn(&mut regression, points, run)? else { return Ok(None) };

        let weighted = || points.iter().zip(posterior.weights.iter().copied());
        let coefficient =
            |term: usize| weighted().map(|(point, weight)| point.trend_terms[term] * weight).sum();
        let parameters = Parameters {
            hosts: pairs.hosts.clone(),
            variances: regression.variances,
            pairs: weighted().map(|(point, weight)| (point.hosts, weight)).collect(),
            trend: (0..points[0].trend_terms.len()).map(coefficient).collect(),
            standard: (mean, deviation),
            range,
            placed: pairs.placed,
            pair_counts: Side::BOTH.map(|side| crate::fitted::pair_counts(world, side).collect()),
        };
        let process = Self::new(parameters, layout, world);
        let answers = process.answer_left_out(layout, world, &pairs, &posterior, checks);
        Ok(Some((process, answers)))
    }

    fn answer_left_out(
        &self,
        layout: &Layout,
        world: &World,
        Pairs { host_of, points, .. }: &Pairs,
        posterior: &Posterior,
        checks: &[Check],
    ) -> Vec<Option<f32>> {
        let point_of =
            HashMap::from_iter(points.iter().enumerate().map(|(index, point)| (point.hosts, index)));
        let mut without_host = HashMap::default();
        let answer = |check: &Check| {
            let in_sample = self.predict(layout, world, &check.row.query())?;
            let host = |side| host_of.get(&identity(layout, world, side, check.row.entity(side))).copied();
            let [user, service] = [host(Side::User)?, host(Side::Service)?];
            let point = point_of.get(&[user.min(service), user.max(service)]).copied();
            let standardised = match (check.newcomer, point) {
                (None, None) => return Some(in_sample),
                (None, Some(point)) => posterior.leave_out(points, &[point])?[0],
                (Some(side), point) => {
                    let host = host(side)?;
                    let (own, answers) = without_host.entry(host).or_insert_with(|| {
                        let own =
                            Vec::from_iter((0..points.len()).filter(|&i| points[i].hosts.contains(&host)));
                        let answers = posterior.leave_out(points, &own);
                        (own, answers)
                    });
                    answers.as_ref()?[own.binary_search(&point?).ok()?]
                }
            };
            Some(self.to_log(standardised))
        };
        checks.iter().map(answer).collect()
    }
}

/// Learns the variances on the first points, and finds the outliers among all.
fn learn(regression: &mut Regression, points: &mut [Point], run: &Run) -> Result<Option<Posterior>> {
    let (first, mut moves) = (points.len().min(PAIRS_FOR_VARIANCES), Vec::new());
    for step in 0..STEPS + 2 {
        run.check()?;
        let points = if step < STEPS { &mut points[..first] } else { &mut *points };
        let Some(posterior) = regression.posterior(points) else { return Ok(None) };
        let precisions = regression.precisions(points, &posterior);
        if step < STEPS {
            regression.improve(points, &posterior, &mut moves);
        }
        points.iter_mut().zip(precisions).for_each(|(point, precision)| point.precision = precision);
    }
    Ok(regression.posterior(points))
}
