//! The network's shape, and how a pair becomes its input.

use qoscast_core::{Query, Side, World};
use qoscast_numeric::WIDEST;
use serde::{Deserialize, Serialize};

use crate::tables::{Key, TableKeys, UNSEEN};

/// The distance, its logarithm, whether both ends are one machine, and whether the pair is reversed.
const FIXED_INPUTS: usize = 4;
/// The flags for what both ends share fill the rest of one vector.
const MOST_FLAGS: usize = WIDEST - FIXED_INPUTS;
/// In typical distances. A newcomer may be far outside a local network.
const FARTHEST: f32 = 10.0;

/// A row of the input is [user, service, user × service, what is known of the pair].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub width: usize,
    pub hidden: usize,
    pub bins: usize,
    /// The weights of the ranked probability score and of the KL term in the loss.
    pub score_weight: f32,
    pub kl_weight: f32,
    pub tables: Vec<TableKeys>,
    /// Whether users and services are the same machines.
    pub mesh: bool,
    /// The mean distance of the measured pairs, in the Earth's radii.
    pub typical_distance: f32,
    /// How many attributes are compared between the ends of a pair.
    pub flags: usize,
}

/// The straight line between two points of the unit sphere.
#[inline]
pub(crate) fn chord(a: [f32; 3], b: [f32; 3]) -> f32 {
    (0..3).map(|axis| (a[axis] - b[axis]).powi(2)).sum::<f32>().sqrt()
}

#[inline]
pub(crate) fn positions(world: &World, query: &Query) -> [Option<[f32; 3]>; 2] {
    Side::BOTH.map(|side| world.features[side as usize].position(query.entity(side)))
}

#[inline]
pub(crate) fn distance(world: &World, query: &Query) -> Option<f32> {
    let [user, service] = positions(world, query);
    Some(chord(user?, service?))
}

impl Layout {
    pub fn flags_for(world: &World) -> usize {
        world.features.iter().map(|side| side.common_keys(0).len()).fold(MOST_FLAGS, usize::min)
    }

    /// For each compared attribute, 1 if both ends have the same value.
    #[inline]
    pub fn shared_attributes(&self, world: &World, query: &Query) -> impl Iterator<Item = f32> {
        let [user, service] =
            Side::BOTH.map(|side| world.features[side as usize].common_keys(query.entity(side)));
        let is_shared = move |flag: usize| {
            user.get(flag).is_some_and(|key| key.is_some() && service.get(flag) == Some(key))
        };
        (0..self.flags).map(move |flag| f32::from(is_shared(flag)))
    }

    /// Fills the inputs that do not come from the tables.
    #[inline]
    pub fn describe(&self, world: &World, query: &Query, reversed: bool, inputs: &mut [f32]) {
        let distance = distance(world, query).map_or(1.0, |d| (d / self.typical_distance).min(FARTHEST));
        let is_loop = self.mesh && matches!(self.id_rows(world, query), [a, b] if a == b && a != UNSEEN);
        let fixed = [distance, 0.5 * (distance + 0.01).ln(), is_loop.into(), reversed.into()];
        inputs[..FIXED_INPUTS].copy_from_slice(&fixed);
        for (input, flag) in inputs[FIXED_INPUTS..].iter_mut().zip(self.shared_attributes(world, query)) {
            *input = flag;
        }
    }

    /// The table of a side's ids.
    #[inline]
    pub fn id_table(&self, side: Side) -> usize {
        self.tables.iter().position(|table| table.key(side) == Some(Key::Id)).unwrap_or(0)
    }

    #[inline]
    pub fn id_rows(&self, world: &World, query: &Query) -> [u32; 2] {
        Side::BOTH.map(|side| self.tables[self.id_table(side)].row(world, side, query.entity(side)))
    }

    pub fn is_valid(&self, world: &World) -> bool {
        let sized = |size: usize| (1..=1024).contains(&size) && size.is_multiple_of(WIDEST);
        self.tables.iter().all(|table| table.is_valid(world))
            && (!self.tables.is_empty() && sized(self.width) && sized(self.hidden))
            && (self.bins <= 2048 && self.flags <= Self::flags_for(world))
            && (1e-9..=2.0).contains(&self.typical_distance)
            && [self.score_weight, self.kl_weight].iter().all(|weight| (0.0..=100.0).contains(weight))
    }

    /// Where a side's vector starts in a row of the input.
    pub fn start(&self, side: Side) -> usize {
        side as usize * self.width
    }

    pub fn product_start(&self) -> usize {
        2 * self.width
    }

    /// How many inputs come from the tables.
    pub fn learnt_inputs(&self) -> usize {
        3 * self.width
    }

    pub fn inputs(&self) -> usize {
        self.learnt_inputs() + FIXED_INPUTS + self.flags
    }

    /// The length of a row of the input in memory.
    pub fn stride(&self) -> usize {
        self.inputs().next_multiple_of(WIDEST)
    }
}
