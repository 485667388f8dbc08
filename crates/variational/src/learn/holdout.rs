//! The rows that the first part of training does not see, on which the answers are calibrated.

use qoscast_core::split::holdout_draw;
use qoscast_core::stats::mix;
use qoscast_core::{Observation, Side, World};

use super::examples::Examples;
use crate::calibration::Check;

const FEWEST_ROWS: usize = 200;
/// Of each kind of question, so many rows at most are checked.
const CHECKS: usize = 3000;
const LARGEST_SHARE: f64 = 0.1;
const ENTITY_SHARE: f64 = 0.04;
const MOST_ENTITIES: f64 = 200.0;

#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Newcomer(Side),
    Pair,
}

const REASONS: [Reason; 3] = [Reason::Newcomer(Side::User), Reason::Newcomer(Side::Service), Reason::Pair];

#[derive(Default)]
pub(super) struct Holdout {
    seed: u64,
    /// Per side, whether each entity is treated as never measured.
    newcomers: [Vec<bool>; 2],
    pair_share: f64,
}

impl Holdout {
    pub fn new(world: &World, examples: &Examples, rows: usize, seed: u64) -> Self {
        if rows < FEWEST_ROWS {
            return Self::default();
        }
        let history = world.history;
        let pairs: usize = (0..history.users()).map(|user| history.pairs_of(user).count()).sum();
        let newcomers = Side::BOTH.map(|side| {
            let entities = world.features[side as usize].len() as u32;
            let share = ENTITY_SHARE.min(MOST_ENTITIES / f64::from(entities));
            let minor = |entity| f64::from(history.count(side, entity)) < ENTITY_SHARE * rows as f64;
            (0..entities)
                .map(|entity| holdout_draw(entity, entity, 0, !seed) < share && minor(entity))
                .collect()
        });
        let holdout = Self { seed, newcomers, pair_share: LARGEST_SHARE.min(CHECKS as f64 / pairs as f64) };
        // A few huge pairs could leave too little to train on.
        let stay = examples.rows().filter(|row| !holdout.holds(row)).take(rows / 2).count();
        if stay < rows / 2 { Self::default() } else { holdout }
    }

    fn reason(&self, row: &Observation) -> Option<Reason> {
        let is_new = |side: Side| self.newcomers[side as usize].get(row.entity(side) as usize) == Some(&true);
        REASONS.into_iter().find(|reason| match *reason {
            Reason::Newcomer(side) => is_new(side),
            Reason::Pair => holdout_draw(row.user, row.service, u32::MAX, self.seed) < self.pair_share,
        })
    }

    pub fn holds(&self, row: &Observation) -> bool {
        self.reason(row).is_some()
    }

    /// A sample of the held-out rows of each kind.
    pub fn checks(&self, examples: &Examples) -> Vec<Check> {
        let mut drawn: [Vec<(u64, Observation)>; REASONS.len()] = Default::default();
        let thin = |rows: &mut Vec<(u64, Observation)>| {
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
        let check = |(reason, row)| Check {
            row,
            newcomer: if let Reason::Newcomer(side) = reason { Some(side) } else { None },
        };
        rows.map(check).collect()
    }
}
