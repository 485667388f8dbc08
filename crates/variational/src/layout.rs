//! Which tables there are, and how a query becomes the network's input.

use qoscast_core::{Query, Side, World};
use qoscast_numeric::WIDEST;
use serde::{Deserialize, Serialize};

/// In place of a table's row: the table adds nothing.
pub(crate) const ABSENT: u32 = u32::MAX;
/// Every table's first row stands for all the keys that it has not learnt.
pub(crate) const UNSEEN: u32 = 0;

/// What a table is keyed by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Key {
    Id(Side),
    /// One of the side's attribute tables.
    Attribute(Side, usize),
}

impl Key {
    /// The side whose vector the table adds to.
    pub fn side(self) -> Side {
        let (Self::Id(side) | Self::Attribute(side, _)) = self;
        side
    }

    /// How many rows the table needs for all that `world` knows.
    pub fn rows(self, world: &World) -> usize {
        1 + match self {
            Self::Id(side) => world.features[side as usize].len(),
            Self::Attribute(side, table) => world.features[side as usize].tables[table].keys().len(),
        }
    }

    #[inline]
    pub fn row(self, world: &World, query: &Query) -> u32 {
        match self {
            Self::Id(side) => query.entity(side).checked_add(1).unwrap_or(UNSEEN),
            Self::Attribute(side, table) => world.features[side as usize].tables[table]
                .key(query.entity(side))
                .map_or(ABSENT, |key| key + 1),
        }
    }
}

/// A row of the input is [user, service, user × service, distance].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub width: usize,
    pub hidden: usize,
    pub bins: usize,
    /// The weight of the ranked probability score in the loss.
    pub score_weight: f32,
    pub tables: Vec<Key>,
}

impl Layout {
    pub fn tables_for(world: &World) -> Vec<Key> {
        let mut tables = Vec::new();
        for side in Side::BOTH {
            tables.push(Key::Id(side));
            tables.extend((0..world.features[side as usize].tables.len()).map(|i| Key::Attribute(side, i)));
        }
        tables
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
        self.learnt_inputs() + 1
    }

    /// The length of a row of the input in memory.
    pub fn stride(&self) -> usize {
        self.inputs().next_multiple_of(WIDEST)
    }
}
