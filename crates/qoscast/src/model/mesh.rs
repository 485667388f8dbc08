//! Networks whose users and services are the same machines.

use std::collections::HashSet;

use foldhash::HashMap;
use qoscast_core::stats::{mean_and_deviation, quantile};
use qoscast_core::{Better, Dataset, Distribution, Query, Side};
use qoscast_live::{Effect, Forecast};

use super::Model;

/// So many machines are enough to compare the two directions of their pairs.
const COMPARED_MACHINES: u32 = 1000;
/// The nearest pairs are found among about so many values of so many users.
const SAMPLED_USERS: u32 = 64;
const SAMPLED_VALUES: usize = 64;

/// Whether the users and the services are the same machines, and none measures itself. Equal names
/// show that. Equal numbers do not, since any two lists may be numbered from 0.
pub(super) fn is_mesh(data: &Dataset) -> bool {
    let as_user: Vec<Option<u32>> = data.services.ids.names().map(|id| data.users.ids.find(id)).collect();
    let shared = Vec::from_iter((0..).zip(&as_user).filter_map(|(service, &user)| Some((user?, service))));
    if shared.len() * 10 < data.users.len().max(data.services.len()) * 9
        || data.rows.iter().any(|row| as_user[row.service as usize] == Some(row.user))
    {
        return false;
    }
    let is_number = |user: u32| data.users.ids.name(user).parse().is_ok_and(f64::is_finite);
    2 * shared.iter().filter(|&&(user, _)| is_number(user)).count() < shared.len()
        || attributes_agree(data, &shared)
        || measurements_agree(data, &as_user)
}

/// Whether an attribute that tells machines apart, such as an address, is the same on both sides.
fn attributes_agree(data: &Dataset, shared: &[(u32, u32)]) -> bool {
    data.users.columns.iter().any(|of_users| {
        let Some(of_services) = data.services.column(&of_users.name) else { return false };
        let agreed = Vec::from_iter(shared.iter().filter_map(|&(user, service)| {
            of_users.get(user).filter(|&value| of_services.get(service) == Some(value))
        }));
        agreed.len() * 10 >= shared.len() * 9 && 2 * HashSet::<&str>::from_iter(agreed).len() > shared.len()
    })
}

/// Whether chance would have paired some number with itself, and a to b is much like b to a.
fn measurements_agree(data: &Dataset, as_user: &[Option<u32>]) -> bool {
    let mut logs = HashMap::default();
    for row in data.successes().filter(|row| row.value > 0.0) {
        let ends = as_user[row.service as usize].map(|other| (row.user, other));
        if let Some(ends) = ends.filter(|&(a, b)| a.max(b) < COMPARED_MACHINES) {
            logs.entry(ends).or_insert(f64::from(row.value.ln()));
        }
    }
    let mut logs_in_order = Vec::from_iter(&logs);
    logs_in_order.sort_unstable_by_key(|&(&ends, _)| ends);
    let mut degrees = vec![[0.0; 2]; COMPARED_MACHINES as usize];
    let mut both_ways = Vec::new();
    for (&(a, b), &there) in logs_in_order {
        degrees[a as usize][0] += 1.0;
        degrees[b as usize][1] += 1.0;
        both_ways.extend(logs.get(&(b, a)).filter(|_| a < b).map(|&back| (there, back)));
    }
    let expected_with_itself = degrees.iter().map(|[out, into]| out * into).sum::<f64>() / logs.len() as f64;
    // Fisher's z of the correlation between the two directions.
    let deviation = |sign: f64| mean_and_deviation(both_ways.iter().map(|(a, b)| a + sign * b)).1;
    let z = (deviation(1.0) / deviation(-1.0)).ln() * (both_ways.len() as f64 - 3.0).sqrt();
    expected_with_itself >= 3.0 && z >= 3.0
}

impl Model {
    /// Whether `user` and `service` are one machine of a mesh.
    pub fn is_same_machine(&self, user: u32, service: u32) -> bool {
        self.manifest.mesh
            && user != Query::UNKNOWN
            && service != Query::UNKNOWN
            && self.entities(Side::User).ids.name(user) == self.entities(Side::Service).ids.name(service)
    }

    /// No model has learnt what a machine gets from itself, so that is made at least as good as the
    /// nearest pairs are, incidents aside. `None` where the forecast stands.
    pub(super) fn within_machine(&self, cell: Query, forecast: &Forecast) -> Option<Distribution> {
        if forecast.measured || !self.is_same_machine(cell.user, cell.service) {
            return None;
        }
        let better = Better::from_name(&self.names().value)?;
        let usual = forecast.distribution.median() / Effect::likely_factor(forecast.effects);
        let nearest = *self.value_of_nearest_pairs.get_or_init(|| self.best_hundredth(better));
        (usual > 0.0 && nearest > 0.0 && better.cost(nearest) < better.cost(usual)).then(|| {
            let mut distribution = forecast.distribution.clone();
            distribution.knots.iter_mut().for_each(|(value, _)| *value *= nearest / usual);
            distribution
        })
    }

    /// The value that the best hundredth of the measurements reach.
    fn best_hundredth(&self, better: Better) -> f32 {
        let (history, mut costs) = (self.history(), Vec::new());
        for user in (0..history.users()).step_by(history.users().div_ceil(SAMPLED_USERS).max(1) as usize) {
            let held: usize = history.pages_of(user).map(<[_]>::len).sum();
            let samples = history.pages_of(user).flatten().step_by(held.div_ceil(SAMPLED_VALUES).max(1));
            let values = samples.filter(|sample| !sample.failed() && sample.value > 0.0);
            costs.extend(values.map(|sample| better.cost(sample.value)));
        }
        quantile(&mut costs, 0.01).abs()
    }
}
