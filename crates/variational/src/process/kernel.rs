//! How alike two hosts are, and what is expected of a pair before any host is known.

use qoscast_core::{Query, Side, World};
use serde::{Deserialize, Serialize};

use crate::layout::{Layout, chord, distance};
use crate::tables::{ABSENT, UNSEEN};

/// Places are compared at these lengths, in typical distances.
const LENGTHS: [f32; 3] = [0.03, 0.15, 0.6];

/// A user or a service; in a mesh, a machine.
pub(super) struct Host {
    position: Option<[f32; 3]>,
    /// Its row in each table.
    rows: Vec<u32>,
}

impl Host {
    pub fn new(layout: &Layout, world: &World, side: Side, entity: u32) -> Self {
        let rows = layout.tables.iter().map(|table| table.row(world, side, entity)).collect();
        Self { position: world.features[side as usize].position(entity), rows }
    }

    pub fn ways_to_compare(layout: &Layout) -> usize {
        LENGTHS.len() + layout.tables.len()
    }

    /// From 0 to 1: by place at each length, and then by the key of each table.
    pub fn similarities(&self, other: &Self, layout: &Layout) -> impl Iterator<Item = f32> {
        let apart = self.position.zip(other.position).map(|(a, b)| chord(a, b) / layout.typical_distance);
        let matern = |scaled: f32| (1.0 + scaled) * (-scaled).exp();
        let by_place = LENGTHS.map(|length| apart.map_or(0.0, |apart| matern(apart / length)));
        let by_key = self.rows.iter().zip(&other.rows).map(|(a, b)| a == b && ![ABSENT, UNSEEN].contains(a));
        by_place.into_iter().chain(by_key.map(f32::from))
    }
}

/// The terms of the trend, each scaled to the size that its coefficient is expected to have.
pub(super) fn trend_terms(layout: &Layout, world: &World, query: &Query) -> Vec<f64> {
    let arc = distance(world, query).map(|chord| 2.0 * (0.5 * chord).min(1.0).asin());
    let arc = arc.map_or(1.0, |arc| arc / layout.typical_distance);
    let by_distance = [1.0, arc, (arc + 0.02).sqrt(), (arc + 0.03).ln()];
    let flags = layout.shared_attributes(world, query).map(|flag| 0.3 * flag);
    by_distance.into_iter().chain(flags).map(f64::from).collect()
}

/// The variances of the process. Two pairs covary by the sum of `additive` over their ends, plus the
/// product of `joint` over their ends, matched up either way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Variances {
    /// For each way to compare hosts.
    pub additive: Vec<f64>,
    pub joint: Vec<f64>,
    /// For each host, what adds to `joint` with itself. It lets a few be unlike their neighbours, as
    /// one with a wrong position is.
    pub own: Vec<f64>,
    pub noise: f64,
}

impl Variances {
    pub fn values(&self) -> impl Iterator<Item = f64> {
        self.additive.iter().chain(&self.joint).chain(&self.own).copied().chain([self.noise])
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut f64> {
        self.additive.iter_mut().chain(&mut self.joint).chain(&mut self.own).chain([&mut self.noise])
    }

    /// (additive, joint) of two hosts.
    pub fn weigh(&self, similarities: impl Iterator<Item = f32>) -> (f64, f64) {
        let terms = similarities.map(f64::from).zip(self.additive.iter().zip(&self.joint));
        terms.fold((0.0, 0.0), |sums, (alike, (a, j))| (sums.0 + alike * a, sums.1 + alike * j))
    }
}
