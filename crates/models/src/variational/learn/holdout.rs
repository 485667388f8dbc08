//! The rows that the first part of training does not see, on which the answers are calibrated.

use qoscast_core::split::holdout_draw;
use qoscast_core::stats::mix;
use qoscast_core::{Row, Side, World};

use super::super::answer::Check;
use super::super::layout::Question;
use super::examples::Examples;

const FEWEST_ROWS: usize = 200;
/// Of each kind of question, so many rows at most are checked.
const CHECKS: usize = 3000;
const LARGEST_SHARE: f64 = 0.1;
const ENTITY_SHARE: f64 = 0.04;
const MOST_ENTITIES: f64 = 200.0;
/// The last slices are held out only if they hold less than this share of the rows.
const LARGEST_FUTURE: f64 = 0.26;

#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Newcomer(Side),
    Pair,
    Future,
    Cell,
}

const REASONS: [Reason; 5] = [
    Reason::Newcomer(Side::User),
    Reason::Newcomer(Side::Service),
    Reason::Pair,
    Reason::Future,
    Reason::Cell,
];

#[derive(Default)]
pub(super) struct Holdout {
    seed: u64,
    /// Per side, whether each entity is treated as never measured.
    newcomers: [Vec<bool>; 2],
    pair_share: f64,
    cell_share: f64,
    /// The last slice that stays, where later ones are held out.
    present: Option<u32>,
}

impl Holdout {
    /// `slices` are those with a value, and empty for a model without time.
    pub fn new(world: &World, examples: &Examples, rows: usize, slices: &[u32], seed: u64) -> Self {
        if rows < FEWEST_ROWS {
            return Self::default();
        }
        let history = world.history;
        let pairs: usize = (0..history.users()).map(|user| history.pairs_of(user).count()).sum();
        let timed = !slices.is_empty();
        let largest = if timed { LARGEST_SHARE / 2.0 } else { LARGEST_SHARE };
        let newcomers = Side::BOTH.map(|side| {
            let entities = world.features[side as usize].len() as u32;
            let share = ENTITY_SHARE.min(MOST_ENTITIES / f64::from(entities));
            let minor = |entity| f64::from(history.count(side, entity)) < ENTITY_SHARE * rows as f64;
            (0..entities)
                .map(|entity| holdout_draw(entity, entity, 0, !seed) < share && minor(entity))
                .collect()
        });
        let present =
            slices.len().checked_sub(1 + (slices.len() / 16).clamp(1, 4)).map(|index| slices[index]);
        let future = |present: u32| examples.rows().filter(|row| row.time > present).count() as f64;
        let holdout = Self {
            seed,
            newcomers,
            pair_share: largest.min(CHECKS as f64 / pairs as f64),
            cell_share: if timed { largest.min(CHECKS as f64 / rows as f64) } else { 0.0 },
            present: present.filter(|&present| future(present) < LARGEST_FUTURE * rows as f64),
        };
        // A few huge pairs could leave too little to train on.
        let stay = examples.rows().filter(|row| !holdout.holds(row)).take(rows / 2).count();
        if stay < rows / 2 { Self::default() } else { holdout }
    }

    fn reason(&self, row: &Row) -> Option<Reason> {
        let is_new = |side: Side| self.newcomers[side as usize].get(row.entity(side) as usize) == Some(&true);
        REASONS.into_iter().find(|reason| match *reason {
            Reason::Newcomer(side) => is_new(side),
            Reason::Pair => holdout_draw(row.user, row.service, u32::MAX, self.seed) < self.pair_share,
            Reason::Future => self.present.is_some_and(|present| row.time > present),
            Reason::Cell => {
                self.cell_share > 0.0
                    && holdout_draw(row.user, row.service, row.time, self.seed) < self.cell_share
            }
        })
    }

    pub fn holds(&self, row: &Row) -> bool {
        self.reason(row).is_some()
    }

    /// A sample of the held-out rows of each kind, as questions with their answers.
    pub fn checks(&self, examples: &Examples) -> Vec<Check> {
        let mut drawn: [Vec<(u64, Row)>; REASONS.len()] = Default::default();
        let thin = |rows: &mut Vec<(u64, Row)>| {
            rows.sort_unstable_by_key(|&(number, _)| number);
            rows.truncate(CHECKS);
        };
        for (index, row) in (0..).zip(examples.rows()) {
            if let Some(kind) = self.reason(&row).and_then(|found| REASONS.iter().position(|&r| r == found)) {
                drawn[kind].push((mix(self.seed ^ mix(index)), row));
                if drawn[kind].len() >= 8 * CHECKS {
                    thin(&mut drawn[kind]);
                }
            }
        }
        drawn.iter_mut().for_each(thin);
        let rows = REASONS
            .into_iter()
            .zip(drawn)
            .flat_map(|(why, rows)| rows.into_iter().map(move |(_, row)| (why, row)));
        let check = |(reason, row): (Reason, Row)| {
            let present = self.present.filter(|&present| row.time > present);
            let cell = qoscast_core::Cell { time: present.unwrap_or(row.time), ..row.cell() };
            Check {
                question: Question { cell, forecast: present.is_some() },
                newcomer: if let Reason::Newcomer(side) = reason { Some(side) } else { None },
                sees_pair: matches!(reason, Reason::Future | Reason::Cell),
                truth: row.value,
            }
        };
        rows.map(check).collect()
    }
}
