//! Which tables there are, and how a question becomes the network's input.

use qoscast_core::{Cell, Side, World};
use serde::{Deserialize, Serialize};

use super::recent;
use crate::simd::WIDEST;

/// In place of a table's row: the table adds nothing.
pub(super) const ABSENT: u32 = u32::MAX;
/// Every table's first row stands for all the keys that it has not learnt.
pub(super) const UNSEEN: u32 = 0;
/// The index of the time vector among the vectors; the two sides come first.
pub(super) const TIME: usize = 2;

const MOST_TIME_KEYS: usize = 1 << 20;
const ROWS_PER_TIME_KEY: usize = 20;

/// What a table is keyed by.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Key {
    Id(Side),
    /// One of the side's attribute tables.
    Attribute(Side, usize),
    /// A block of 2^`shift` slices, of one entity or of all.
    Period {
        of: Option<Side>,
        shift: u32,
        blocks: u32,
    },
}

/// A cell, and how much of time it may see.
#[derive(Clone, Copy, Debug)]
pub(super) struct Question {
    /// For a forecast, the time is the last slice that is known.
    pub cell: Cell,
    pub forecast: bool,
}

impl Key {
    /// The vector that the table adds to.
    pub fn vector(self) -> usize {
        match self {
            Self::Id(side) | Self::Attribute(side, _) => side as usize,
            Self::Period { .. } => TIME,
        }
    }

    /// How many rows the table needs for all that `world` knows.
    pub fn rows(self, world: &World) -> usize {
        let entities = |side: Side| world.features[side as usize].len();
        1 + match self {
            Self::Id(side) => entities(side),
            Self::Attribute(side, table) => world.features[side as usize].tables[table].keys().len(),
            Self::Period { of, blocks, .. } => of.map_or(1, entities) * blocks as usize,
        }
    }

    /// The row of `cell`, whose time is within the fit's.
    #[inline]
    pub fn row(self, world: &World, cell: &Cell) -> u32 {
        match self {
            Self::Id(side) => cell.entity(side).checked_add(1).unwrap_or(UNSEEN),
            Self::Attribute(side, table) => world.features[side as usize].tables[table]
                .key(cell.entity(side))
                .map_or(ABSENT, |key| key + 1),
            Self::Period { of, shift, blocks } => {
                let entity = of.map_or(0, |side| cell.entity(side));
                entity.saturating_mul(blocks).saturating_add(cell.time.unbounded_shr(shift)).saturating_add(1)
            }
        }
    }
}

/// A row of the input is [user, service, time, user × service, distance, the pair's record].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Layout {
    pub width: usize,
    pub hidden: usize,
    pub bins: usize,
    /// The weight of the ranked probability score in the loss.
    pub score_weight: f32,
    /// How many of a pair's samples the network reads: no more than the saved model will remember.
    pub nearest: usize,
    pub tables: Vec<Key>,
    /// The last slice of the fit; `None` where the fit had fewer than two slices.
    pub last_slice: Option<u32>,
}

impl Layout {
    /// The tables for `rows` measurements whose last slice is `last_slice`.
    pub fn tables_for(world: &World, rows: usize, last_slice: Option<u32>) -> Vec<Key> {
        let mut tables = Vec::new();
        for side in Side::BOTH {
            tables.push(Key::Id(side));
            tables.extend((0..world.features[side as usize].tables.len()).map(|i| Key::Attribute(side, i)));
        }
        let Some(last) = last_slice else { return tables };
        for of in [None, Some(Side::User), Some(Side::Service)] {
            // Blocks of slices grow until each key has enough rows to learn from.
            let entities = of.map_or(1, |side| world.features[side as usize].len());
            let most_blocks = (rows / ROWS_PER_TIME_KEY).min(MOST_TIME_KEYS) / entities;
            let shift = (0..32).find(|shift| ((last >> shift) as usize) < most_blocks && last >> shift > 0);
            tables.extend(shift.map(|shift| Key::Period { of, shift, blocks: (last >> shift) + 1 }));
        }
        tables
    }

    pub fn is_timed(&self) -> bool {
        self.last_slice.is_some()
    }

    /// `cell` with a time that the tables know.
    pub fn within_fit(&self, cell: Cell) -> Cell {
        Cell { time: cell.time.min(self.last_slice.unwrap_or(0)), ..cell }
    }

    /// How many vectors are sums of tables.
    pub fn vectors(&self) -> usize {
        2 + usize::from(self.is_timed())
    }

    /// Where a vector starts in a row of the input, and its width.
    pub fn span(&self, vector: usize) -> (usize, usize) {
        (vector * self.width, if vector == TIME { WIDEST } else { self.width })
    }

    pub fn product_start(&self) -> usize {
        2 * self.width + if self.is_timed() { WIDEST } else { 0 }
    }

    /// How many inputs come from the tables.
    pub fn learnt_inputs(&self) -> usize {
        self.product_start() + self.width
    }

    pub fn inputs(&self) -> usize {
        self.learnt_inputs() + 1 + if self.is_timed() { recent::FEATURES } else { 0 }
    }

    /// The length of a row of the input in memory.
    pub fn stride(&self) -> usize {
        self.inputs().next_multiple_of(WIDEST)
    }
}
