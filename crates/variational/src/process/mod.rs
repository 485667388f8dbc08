//! A Gaussian process over the logarithms of a small network's values, around a trend on the distance.
//!
//! With a few hundred pairs it often places the median better than the networks do. It has no shape of
//! its own: it only moves their distribution, by a weight that held-out rows choose.

mod fit;
mod kernel;
mod regression;

use std::borrow::Cow;

use foldhash::HashMap;
use qoscast_core::{Error, Query, Reader, Result, Side, World, Writer};
use serde::{Deserialize, Serialize};

use crate::layout::{Layout, distance};
use kernel::{Host, Variances, trend_terms};
use regression::dot;

const MOST_HOSTS: usize = 600;
/// What is known of an entity beside its pairs counts as so many of them.
const PRIOR_PAIRS: f32 = 3.0;

#[derive(Serialize, Deserialize)]
struct Parameters {
    hosts: Vec<(Side, u32)>,
    variances: Variances,
    /// The hosts of each fitted pair, and its weight in an answer.
    pairs: Vec<([usize; 2], f64)>,
    trend: Vec<f64>,
    /// The mean and the deviation of the logarithms, and the range that answers stay in.
    standard: (f64, f64),
    range: (f64, f64),
    /// Whether it needs both ends' positions.
    placed: bool,
    /// Per side, how many measured pairs each entity had.
    pair_counts: [Vec<u32>; 2],
}

/// All that an answer needs of one end of a pair.
#[derive(Clone)]
struct Profile {
    additive: f64,
    /// For each host: the joint covariance with it, and that with its partners, weighted by their pairs.
    joint: Vec<f64>,
    through_pairs: Vec<f64>,
}

pub(crate) struct Process {
    parameters: Parameters,
    hosts: Vec<Host>,
    /// By table of ids and row.
    profiles: HashMap<(usize, u32), Profile>,
}

fn identity(layout: &Layout, world: &World, side: Side, entity: u32) -> (usize, u32) {
    let table = layout.id_table(side);
    (table, layout.tables[table].row(world, side, entity))
}

impl Process {
    fn new(parameters: Parameters, layout: &Layout, world: &World) -> Self {
        let hosts = parameters.hosts.iter().map(|&(side, entity)| Host::new(layout, world, side, entity));
        let mut process = Self { hosts: hosts.collect(), parameters, profiles: HashMap::default() };
        let profiles = process.parameters.hosts.iter().enumerate().map(|(index, &(side, entity))| {
            (
                identity(layout, world, side, entity),
                process.profile(layout, &process.hosts[index], Some(index)),
            )
        });
        process.profiles = profiles.collect();
        process
    }

    /// `index` is the host's place among the fitted ones.
    fn profile(&self, layout: &Layout, host: &Host, index: Option<usize>) -> Profile {
        let Parameters { variances, pairs, .. } = &self.parameters;
        let (additive, mut joint): (Vec<f64>, Vec<f64>) =
            self.hosts.iter().map(|other| variances.weigh(host.similarities(other, layout))).unzip();
        if let Some(index) = index {
            joint[index] += variances.own[index];
        }
        let mut profile = Profile { additive: 0.0, through_pairs: vec![0.0; joint.len()], joint };
        for &([a, b], weight) in pairs {
            profile.additive += weight * (additive[a] + additive[b]);
            profile.through_pairs[a] += weight * profile.joint[b];
            profile.through_pairs[b] += weight * profile.joint[a];
        }
        profile
    }

    fn to_log(&self, standardised: f64) -> f32 {
        let Parameters { standard: (mean, deviation), range: (lowest, highest), .. } = self.parameters;
        (mean + deviation * standardised).max(lowest).min(highest) as f32
    }

    /// The logarithm of the pair's median, unless too little is known of an end.
    pub fn predict(&self, layout: &Layout, world: &World, query: &Query) -> Option<f32> {
        if self.parameters.placed {
            distance(world, query)?;
        }
        let [user, service] = Side::BOTH.map(|side| {
            let entity = query.entity(side);
            let of_newcomer = || {
                let described = world.features[side as usize].describes(entity);
                described.then(|| self.profile(layout, &Host::new(layout, world, side, entity), None))
            };
            let fitted = self.profiles.get(&identity(layout, world, side, entity));
            fitted.map(Cow::Borrowed).or_else(|| of_newcomer().map(Cow::Owned))
        });
        let (user, service) = (user?, service?);
        let trend = dot(&self.parameters.trend, &trend_terms(layout, world, query));
        Some(self.to_log(trend + user.additive + service.additive + dot(&user.joint, &service.through_pairs)))
    }

    /// The share of what is known of the pair's ends that it was fitted on. Updates teach only the networks.
    pub fn freshness(&self, world: &World, query: &Query) -> f32 {
        let of = |side: Side| {
            let entity = query.entity(side);
            let then = self.parameters.pair_counts[side as usize].get(entity as usize).copied().unwrap_or(0);
            (then as f32 + PRIOR_PAIRS)
                / (world.history.pair_count(side, entity).max(then) as f32 + PRIOR_PAIRS)
        };
        of(Side::User) * of(Side::Service)
    }

    pub fn save(&self, out: &mut Writer) {
        out.put_json("process", &self.parameters);
    }

    pub fn load(saved: &Reader, layout: &Layout, world: &World) -> Result<Self> {
        let parameters: Parameters = saved.get_json("process")?;
        let Parameters { hosts, variances, pairs, range, .. } = &parameters;
        let whole = hosts.len() <= MOST_HOSTS
            && variances.own.len() == hosts.len()
            && pairs.iter().flat_map(|(ends, _)| ends).all(|&end| end < hosts.len())
            && range.0.abs().max(range.1.abs()) < 100.0;
        match whole {
            true => Ok(Self::new(parameters, layout, world)),
            false => Err(Error::damaged("its Gaussian process is not valid")),
        }
    }
}
