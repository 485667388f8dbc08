//! Whether users and services are the same machines.
//!
//! Equal numbers do not show it, since two unrelated lists may both count from 0: the data must agree.
//! Equal names do, unless the data disagrees.

use qoscast_core::stats::{mean_and_deviation, median};
use qoscast_core::{Query, Sample, Side, World};

use crate::bins::Bins;
use crate::layout::{chord, positions};

/// A correlation counts from so many standard errors.
const SIGNIFICANT: f64 = 3.0;
/// The share of the equal ids whose positions must be equal too, if those are to tell.
const AGREEING: f64 = 0.9;
/// So many pairs that were measured both ways would show it if the directions were alike.
const ENOUGH_TO_DISAGREE: usize = 30;
/// From so many two-way pairs on, directions are unlike if their median gap is this share of the deviation.
const UNLIKE: (usize, f32) = (8, 0.2);
const MOST_PAIRS: usize = 3000;

/// The entity on the other side that has the same id.
pub(crate) fn counterpart(world: &World, side: Side, entity: u32) -> Option<u32> {
    let [own, other] = [side, side.other()].map(|side| world.features[side as usize].common_ids());
    ((entity as usize) < own.len()).then(|| other.find(own.name(entity)))?
}

/// The samples of the other direction.
pub(crate) fn reverse<'a>(world: &World<'a>, query: &Query) -> &'a [Sample] {
    let user = counterpart(world, Side::Service, query.service);
    let ends = user.zip(counterpart(world, Side::User, query.user));
    ends.map_or(&[], |(user, service)| world.history.of_pair(user, service))
}

pub(crate) fn values(samples: &[Sample]) -> impl Iterator<Item = f32> {
    samples.iter().filter(|sample| !sample.failed()).map(|sample| sample.value)
}

pub(crate) fn median_value(samples: &[Sample]) -> Option<f32> {
    let mut values = Vec::from_iter(values(samples));
    (!values.is_empty()).then(|| median(&mut values))
}

/// A pair that was measured in both directions.
pub(crate) struct TwoWay {
    pub query: Query,
    /// The logarithms of one of its values, and of the median of its reverse.
    pub logs: [f32; 2],
}

pub(crate) struct Mesh {
    /// An even sample of them.
    pub two_way: Vec<TwoWay>,
    /// The share of the pairs that are exact copies of their reverse, as all are in symmetric data.
    pub copied: f32,
}

impl Mesh {
    /// Whether the two directions differ much, as throughputs do where the sender sets the limit.
    pub fn has_unlike_directions(&self) -> bool {
        let mut gaps = Vec::from_iter(self.two_way.iter().map(|pair| (pair.logs[0] - pair.logs[1]).abs()));
        let (_, deviation) = mean_and_deviation(self.two_way.iter().map(|pair| f64::from(pair.logs[1])));
        gaps.len() / 2 >= UNLIKE.0 && median(&mut gaps) > UNLIKE.1 * deviation as f32
    }

    pub fn detect(world: &World, bins: &Bins, pairs: usize) -> Option<Self> {
        let users = 0..world.features[0].common_ids().len() as u32;
        let machines = users.filter_map(|user| {
            Some(Query { user, service: counterpart(world, Side::User, user)?, time: Query::PRESENT })
        });
        let machines = Vec::from_iter(machines);
        if machines.is_empty() {
            return None;
        }
        let step = pairs.div_ceil(MOST_PAIRS).max(1);
        let two_way = world.history.pairs().step_by(step).filter_map(|(user, samples)| {
            let query = Query { user, service: samples[0].service, time: Query::PRESENT };
            let value = values(samples).nth(values(samples).count() / 2)?;
            let back = median_value(reverse(world, &query))?;
            (counterpart(world, Side::User, user) != Some(query.service))
                .then(|| TwoWay { query, logs: [value, back].map(|value| bins.log(value)) })
        });
        let two_way = Vec::from_iter(two_way);
        let directions = Vec::from_iter(two_way.iter().map(|pair| pair.logs));
        // Each pair is there twice, once for each direction.
        let is_mesh = is_significant(&directions, directions.len() / 2)
            || (directions.len() / 2 < ENOUGH_TO_DISAGREE && have_names(world, &machines))
            || share_positions(world, &machines)
            || share_levels(world, bins, &machines);
        let copies = directions.iter().filter(|[there, back]| there == back).count();
        is_mesh.then_some(Self { two_way, copied: ((copies * step) as f32 / pairs as f32).min(1.0) })
    }
}

fn correlation(points: &[[f32; 2]]) -> f64 {
    let [x, y] = [0, 1].map(|axis| mean_and_deviation(points.iter().map(|point| f64::from(point[axis]))));
    let products = points.iter().map(|&[a, b]| (f64::from(a) - x.0) * (f64::from(b) - y.0));
    products.sum::<f64>() / (x.1 * y.1 * (points.len() as f64 - 1.0)).max(1e-30)
}

fn is_significant(points: &[[f32; 2]], independent: usize) -> bool {
    correlation(points).min(0.999).atanh() * (independent.saturating_sub(3) as f64).sqrt() > SIGNIFICANT
}

fn have_names(world: &World, machines: &[Query]) -> bool {
    let is_number =
        |machine: &&Query| world.features[0].common_ids().name(machine.user).parse::<f64>().is_ok();
    2 * machines.iter().filter(is_number).count() < machines.len()
}

fn share_positions(world: &World, machines: &[Query]) -> bool {
    let placed = machines.iter().filter_map(|machine| {
        let [user, service] = positions(world, machine);
        user.zip(service)
    });
    let placed = Vec::from_iter(placed);
    let agreeing = placed.iter().filter(|&&(user, service)| chord(user, service) < 1e-5).count();
    placed.iter().any(|&(user, _)| user != placed[0].0) && agreeing as f64 >= AGREEING * placed.len() as f64
}

/// Whether an id that is slow as a user is also slow as a service.
fn share_levels(world: &World, bins: &Bins, machines: &[Query]) -> bool {
    let mut sums = world.features.map(|side| vec![(0.0, 0.0); side.len()]);
    for (user, samples) in world.history.pairs() {
        let Some(value) = values(samples).next() else { continue };
        for (sums, entity) in sums.iter_mut().zip([user, samples[0].service]) {
            let (sum, count) = &mut sums[entity as usize];
            (*sum, *count) = (*sum + bins.log(value), *count + 1.0);
        }
    }
    let levels =
        machines.iter().map(|machine| Side::BOTH.map(|s| sums[s as usize][machine.entity(s) as usize]));
    let measured = levels.filter(|sides| sides.iter().all(|&(_, count)| count > 0.0));
    let levels = Vec::from_iter(measured.map(|sides| sides.map(|(sum, count)| sum / count)));
    is_significant(&levels, levels.len())
}
