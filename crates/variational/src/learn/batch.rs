//! Training rows as the network's input.

use qoscast_core::{Observation, Query, Rng, Side, World};
use rand::RngExt;

use super::aliases::Aliases;
use super::cursor::Cursor;
use super::holdout::Holdout;
use super::shard::Shard;
use super::training::Training;
use crate::layout::Layout;
use crate::tables::{ABSENT, UNSEEN};

/// The shares of the training rows that are shown as a newcomer on one side, and as one of whom
/// nothing is known.
const AS_NEWCOMER: f32 = 0.025;
const AS_UNKNOWN: f32 = 0.005;
/// A value of so many standard deviations is shown in every pass.
const ALWAYS_SHOWN: f32 = 2.0;

/// The rows that each entity of one side trains, looked up once.
pub(super) struct EntityRows {
    /// The tables of the side.
    tables: Vec<usize>,
    /// [entity][table]. A key that an alias trains for is absent.
    rows: Vec<u32>,
}

impl EntityRows {
    pub fn new(layout: &Layout, world: &World, aliases: &Aliases, side: Side) -> Self {
        let tables =
            Vec::from_iter((0..layout.tables.len()).filter(|&t| layout.tables[t].key(side).is_some()));
        let of_entity = |entity| {
            tables
                .iter()
                .map(move |&table| aliases.if_trained(table, layout.tables[table].row(world, side, entity)))
        };
        let rows = (0..world.features[side as usize].len() as u32).flat_map(of_entity).collect();
        Self { tables, rows }
    }
}

/// Like `Vec::retain` from `start` on, but with no branch to mispredict.
fn retain_from(rows: &mut Vec<Observation>, start: usize, mut keep: impl FnMut(&Observation) -> bool) {
    let mut end = start;
    for at in start..rows.len() {
        let row = rows[at];
        rows[end] = row;
        end += usize::from(keep(&row));
    }
    rows.truncate(end);
}

impl Training<'_> {
    /// The chance that a row is shown in a pass. Most of the error is in the few large values, so the steps are
    /// spent on those; a row that is shown less often weighs more.
    fn chance_of_showing(&self, value: f32) -> f32 {
        let least = self.effort.least_chance;
        (least + (1.0 - least) / (ALWAYS_SHOWN * self.bins.spread) * value).min(1.0)
    }

    /// Adds the rows at `indices` that are to be shown.
    fn fetch(
        &self,
        indices: &[usize],
        holdout: Option<&Holdout>,
        rng: &mut Rng,
        rows: &mut Vec<Observation>,
    ) {
        let start = rows.len();
        rows.extend(self.examples.at(indices));
        retain_from(rows, start, |row| {
            !row.failed() & (rng.random::<f32>() < self.chance_of_showing(row.value))
        });
        if let Some(holdout) = holdout {
            retain_from(rows, start, |row| !holdout.holds(row));
        }
    }

    /// Fills a shard. Some rows hide an id, so that the network also learns the questions
    /// that come with less.
    pub fn fill(
        &self,
        shard: &mut Shard,
        cursor: &mut Cursor,
        holdout: Option<&Holdout>,
        counts: &[Vec<u32>],
    ) {
        let rows = cursor.next(shard.rows(), self.examples.len(), |indices, rows| {
            self.fetch(indices, holdout, &mut shard.rng, rows)
        });
        for (index, row) in rows.iter().enumerate() {
            let draws: [f32; 2] = shard.rng.random();
            let shown = |side: Side| {
                if draws[side as usize] < AS_UNKNOWN { Query::UNKNOWN } else { row.entity(side) }
            };
            let query = Query { user: shown(Side::User), service: shown(Side::Service), ..row.query() };
            let slots = shard.set_example(self.world, self.bins, index, &query, row.value);
            shard.labels.weights[index] = self.chance_of_showing(row.value).recip();
            for side in Side::BOTH {
                let (slot, entity) = (slots[side as usize], query.entity(side));
                let EntityRows { tables, rows } = &self.entity_rows[side as usize];
                if draws[side as usize] < AS_NEWCOMER + AS_UNKNOWN {
                    for &table in tables {
                        shard.picks[table].add(slot, self.row_as_newcomer(table, side, entity, counts));
                    }
                } else {
                    for (&table, &row) in tables.iter().zip(&rows[entity as usize * tables.len()..]) {
                        shard.picks[table].add(slot, row);
                    }
                }
            }
        }
    }

    /// Like the id, a key that no other entity has would be unseen.
    fn row_as_newcomer(&self, table: usize, side: Side, entity: u32, counts: &[Vec<u32>]) -> u32 {
        let row_in = |table: usize| self.layout.tables[table].row(self.world, side, entity);
        let (row, ids) = (row_in(table), self.layout.id_table(side));
        match row != ABSENT && counts[table][row as usize] <= counts[ids][row_in(ids) as usize] {
            true => UNSEEN,
            false => self.aliases.if_trained(table, row),
        }
    }
}
