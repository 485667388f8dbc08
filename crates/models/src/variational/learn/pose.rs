//! Training rows as questions.

use qoscast_core::{Cell, Rng, Row, Sample, Side};
use rand::RngExt;

use super::super::layout::{ABSENT, Key, Question, UNSEEN};
use super::super::recent;
use super::course::Course;
use super::examples::Example;
use super::trainer::Trainer;

/// The shares of the training rows that pose as a newcomer on one side; as one of whom nothing is
/// known; as a pair with no record; and as a forecast.
const AS_NEWCOMER: f32 = 0.025;
const AS_STRANGER: f32 = 0.005;
const AS_UNMEASURED: f32 = 0.1;
const AS_FORECAST: f32 = 0.25;

impl Course<'_> {
    pub fn describe<'a>(&self, question: &Question, pair: impl FnOnce() -> &'a [Sample], out: &mut [f32]) {
        if self.layout.is_timed() {
            recent::describe(pair(), question, self.layout.nearest, |sample| sample.value, self.bins, out);
        }
    }

    /// The row as a question: now and then a forecast from some slices before.
    fn question(&self, row: &Row, rng: &mut Rng) -> Question {
        if self.layout.is_timed() && rng.random::<f32>() < AS_FORECAST {
            let horizon = rng.random_range(1..=(self.slices.len() / 8).clamp(1, 8));
            if let Some(origin) = self.slices.partition_point(|&slice| slice < row.time).checked_sub(horizon)
            {
                return Question { cell: Cell { time: self.slices[origin], ..row.cell() }, forecast: true };
            }
        }
        Question { cell: row.cell(), forecast: false }
    }

    /// Fills the trainer's batch. Some rows hide an id or their pair's record, so that the network
    /// also learns the questions that come with less.
    pub fn pose(&self, trainer: &mut Trainer, rows: &[Example], counts: &[Vec<u32>]) {
        let (mut cells, mut hidden) = (Vec::with_capacity(rows.len()), Vec::new());
        for (index, example) in rows.iter().enumerate() {
            let row = &example.row;
            let mut question = self.question(row, &mut trainer.rng);
            let mut sees_pair = !self.layout.is_timed() || trainer.rng.random::<f32>() >= AS_UNMEASURED;
            for (side, entity) in
                [(Side::User, &mut question.cell.user), (Side::Service, &mut question.cell.service)]
            {
                let draw: f32 = trainer.rng.random();
                sees_pair &= draw >= AS_NEWCOMER + AS_STRANGER;
                if draw < AS_STRANGER {
                    *entity = Cell::UNKNOWN;
                } else if draw < AS_NEWCOMER + AS_STRANGER {
                    hidden.push((index, side));
                }
            }
            let (vectors, record) = trainer.flow.locate(&self.layout, self.world, index, &question.cell);
            vectors.fill(0.0);
            self.describe(&question, || if sees_pair { example.pair() } else { &[] }, record);
            trainer.truths.set(index, row.value, self.bins);
            trainer.forecasts[index] = question.forecast;
            cells.push(question.cell);
        }
        for (number, (table, counts)) in trainer.tables.iter_mut().zip(counts).enumerate() {
            let (key, twins) = (self.layout.tables[number], &self.twins.of[number]);
            for (pick, cell) in table.picks.iter_mut().zip(&cells) {
                *pick = key.row(self.world, cell);
            }
            for &(index, side) in &hidden {
                let (pick, own_rows) =
                    (&mut table.picks[index], self.world.history.count(side, cells[index].entity(side)));
                *pick = match key {
                    Key::Id(of) if of == side => UNSEEN,
                    // A key that no other entity has would be unseen too.
                    Key::Attribute(of, _)
                        if of == side && *pick != ABSENT && counts[*pick as usize] <= own_rows =>
                    {
                        UNSEEN
                    }
                    Key::Period { of, .. } if of == Some(side) => ABSENT,
                    _ => *pick,
                };
            }
            for pick in &mut table.picks {
                let trains = match key {
                    Key::Period { .. } => counts.get(*pick as usize).is_some_and(|&count| count > 0),
                    _ => twins.get(*pick as usize).is_some_and(|twin| usize::from(twin.table) == number),
                };
                *pick = std::hint::select_unpredictable(trains, *pick, ABSENT);
            }
        }
    }
}
