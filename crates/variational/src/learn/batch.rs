//! Training rows as the network's input.

use qoscast_core::{Observation, Query, Side, World};
use rand::RngExt;

use super::aliases::Aliases;
use super::trainer::Trainer;
use super::training::Training;
use crate::layout::Layout;
use crate::tables::{ABSENT, UNSEEN};

/// The shares of the training rows that are shown as a newcomer on one side, and as one of whom
/// nothing is known.
const AS_NEWCOMER: f32 = 0.025;
const AS_UNKNOWN: f32 = 0.005;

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

impl Training<'_> {
    /// Fills the trainer's batch. Some rows hide an id, so that the network also learns the questions
    /// that come with less.
    pub fn fill_batch(&self, trainer: &mut Trainer, rows: &[Observation], counts: &[Vec<u32>]) {
        trainer.clear_picks();
        for (index, row) in rows.iter().enumerate() {
            let draws: [f32; 2] = trainer.rng.random();
            let shown = |side: Side| {
                if draws[side as usize] < AS_UNKNOWN { Query::UNKNOWN } else { row.entity(side) }
            };
            let query = Query { user: shown(Side::User), service: shown(Side::Service), ..row.query() };
            let slots = trainer.set_example(self.world, self.bins, index, &query, row.value);
            for side in Side::BOTH {
                let (slot, entity) = (slots[side as usize], query.entity(side));
                let EntityRows { tables, rows } = &self.entity_rows[side as usize];
                if draws[side as usize] < AS_NEWCOMER + AS_UNKNOWN {
                    for &table in tables {
                        trainer.tables[table].pick(slot, self.row_as_newcomer(table, side, entity, counts));
                    }
                } else {
                    for (&table, &row) in tables.iter().zip(&rows[entity as usize * tables.len()..]) {
                        trainer.tables[table].pick(slot, row);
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
