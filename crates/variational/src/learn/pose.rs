//! Training rows as questions.

use qoscast_core::{Observation, Query, Side};
use rand::RngExt;

use super::course::Course;
use super::trainer::Trainer;
use crate::layout::{ABSENT, Key, UNSEEN};

/// The shares of the training rows that pose as a newcomer on one side, and as one of whom nothing
/// is known.
const AS_NEWCOMER: f32 = 0.025;
const AS_STRANGER: f32 = 0.005;

impl Course<'_> {
    /// Fills the trainer's batch. Some rows hide an id, so that the network also learns the questions
    /// that come with less.
    pub fn pose(&self, trainer: &mut Trainer, rows: &[Observation], counts: &[Vec<u32>]) {
        let (mut queries, mut hidden) = (Vec::with_capacity(rows.len()), Vec::new());
        for (index, row) in rows.iter().enumerate() {
            let mut query = row.query();
            for (side, entity) in [(Side::User, &mut query.user), (Side::Service, &mut query.service)] {
                let draw: f32 = trainer.rng.random();
                if draw < AS_STRANGER {
                    *entity = Query::UNKNOWN;
                } else if draw < AS_NEWCOMER + AS_STRANGER {
                    hidden.push((index, side));
                }
            }
            trainer.flow.locate(&self.layout, self.world, index, &query).fill(0.0);
            trainer.truths.set(index, row.value, self.bins);
            queries.push(query);
        }
        for (number, (table, counts)) in trainer.tables.iter_mut().zip(counts).enumerate() {
            let (key, twins) = (self.layout.tables[number], &self.twins.of[number]);
            for (pick, query) in table.picks.iter_mut().zip(&queries) {
                *pick = key.row(self.world, query);
            }
            for &(index, side) in &hidden {
                let (pick, own_rows) =
                    (&mut table.picks[index], self.world.history.count(side, queries[index].entity(side)));
                *pick = match key {
                    Key::Id(of) if of == side => UNSEEN,
                    // A key that no other entity has would be unseen too.
                    Key::Attribute(of, _)
                        if of == side && *pick != ABSENT && counts[*pick as usize] <= own_rows =>
                    {
                        UNSEEN
                    }
                    _ => *pick,
                };
            }
            for pick in &mut table.picks {
                let trains = twins.get(*pick as usize).is_some_and(|twin| usize::from(twin.table) == number);
                *pick = std::hint::select_unpredictable(trains, *pick, ABSENT);
            }
        }
    }
}
