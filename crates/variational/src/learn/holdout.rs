//! The rows that the first part of training does not see, on which the answers are calibrated.

use qoscast_core::split::holdout_draw;
use qoscast_core::stats::mix;
use qoscast_core::{Observation, Side, World};

use super::examples::Examples;
use crate::calibration::Check;
use crate::layout::Layout;

const FEWEST_ROWS: usize = 60;
/// Of each kind of question, so many rows at most are checked.
const CHECKS: usize = 3000;
const FEW_PAIRS: usize = 10_000;
const ENTITY_SHARE: f64 = 0.04;
const MOST_ENTITIES: f64 = 200.0;

/// The side that is new in each kind of question.
const KINDS: [Option<Side>; 3] = [Some(Side::User), Some(Side::Service), None];

/// One fold. In a mesh it holds both directions of a pair, and both sides of a machine.
#[derive(Default)]
pub(super) struct Holdout {
    seed: u64,
    /// Per side, each entity's row among the ids, and whether it is treated as never measured.
    entities: [Vec<(u32, bool)>; 2],
    /// The draws of the pairs that it holds.
    pairs: std::ops::Range<f64>,
}

impl Holdout {
    /// Large data has one fold. Small data has up to `most`, which do not overlap, to get enough checks.
    pub fn folds(
        layout: &Layout,
        world: &World,
        examples: &Examples,
        (rows, pairs): (usize, usize),
        most: usize,
        seed: u64,
    ) -> Vec<Self> {
        if rows < FEWEST_ROWS {
            return Vec::new();
        }
        let (count, largest_share) = if pairs < FEW_PAIRS { (most, 0.25) } else { (1, 0.1) };
        let pair_share = (CHECKS as f64 / (count * pairs) as f64).min(largest_share).min(1.0 / count as f64);
        let fold = |index: usize| {
            let range = |share: f64| index as f64 * share..(index + 1) as f64 * share;
            let entities = Side::BOTH.map(|side| {
                let (ids, count) =
                    (&layout.tables[layout.id_table(side)], world.features[side as usize].len());
                let newcomers = range(ENTITY_SHARE.min(MOST_ENTITIES / ids.size(world) as f64));
                let describe = |entity: u32| {
                    let row = ids.row(world, side, entity);
                    // Outside a mesh, equal rows of the two sides have nothing to do with each other.
                    let row = if layout.mesh { row } else { 2 * row + side as u32 };
                    let minor = f64::from(world.history.count(side, entity)) < 0.1 * rows as f64;
                    (row, minor && newcomers.contains(&holdout_draw(row, row, 0, !seed)))
                };
                (0..count as u32).map(describe).collect()
            });
            Self { seed, entities, pairs: range(pair_share) }
        };
        // A few huge pairs could leave too little to train on.
        let leaves_enough =
            |fold: &Self| examples.rows().filter(|row| !fold.holds(row)).take(rows / 2).count() == rows / 2;
        (0..count).map(fold).filter(leaves_enough).collect()
    }

    /// Its place among [`KINDS`].
    fn kind(&self, row: &Observation) -> Option<usize> {
        let [user, service] = Side::BOTH.map(|side| self.entities[side as usize][row.entity(side) as usize]);
        let by_pair = self.pairs.contains(&holdout_draw(user.0, service.0, u32::MAX, self.seed));
        [user.1, service.1, by_pair].iter().position(|&held| held)
    }

    pub fn holds(&self, row: &Observation) -> bool {
        self.kind(row).is_some()
    }

    /// A sample of the held-out rows of each kind, for one of so many `folds`.
    pub fn checks(&self, examples: &Examples, folds: usize) -> Vec<Check> {
        let mut drawn: [Vec<(u64, Observation)>; KINDS.len()] = Default::default();
        let thin = |rows: &mut Vec<(u64, Observation)>| {
            rows.sort_unstable_by_key(|&(number, _)| number);
            rows.truncate(CHECKS / folds);
        };
        for (index, row) in (0..).zip(examples.rows()) {
            if let Some(kind) = self.kind(&row) {
                drawn[kind].push((mix(self.seed ^ mix(index)), row));
                if drawn[kind].len() >= 8 * CHECKS {
                    thin(&mut drawn[kind]);
                }
            }
        }
        drawn.iter_mut().for_each(thin);
        let of_kind =
            |(newcomer, rows): (_, Vec<_>)| rows.into_iter().map(move |(_, row)| Check { row, newcomer });
        KINDS.into_iter().zip(drawn).flat_map(of_kind).collect()
    }
}
