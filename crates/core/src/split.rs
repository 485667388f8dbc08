//! Training and test parts.
//!
//! A random split gives each cell a random number from its ids, its slice and the seed, so the order
//! of the rows does not matter. Repeats of a cell, and both directions of a pair of machines, draw
//! the same number, so they always land on the same side.

use std::sync::Arc;

use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::stats::mix;
use crate::{Cell, Dataset, Entities, Error, Observation, Parameter, Result, Run, Side, message};

/// What a density is a share of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Denominator {
    /// Users × services × slices, as in the WS-DREAM benchmark.
    #[default]
    All,
    /// The cells that have a value.
    Observed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    /// Train on this share of the cells, and test on the other observed ones.
    Density { share: f64, of: Denominator },
    /// Test on fold `index` of `folds`, and train on the rest.
    Fold { index: u32, folds: u32 },
    /// Test on the last so many slices.
    LastSlices(u32),
    /// Test on every row of this share of the users, or of the services.
    ColdStart { side: Side, share: f64 },
}

/// Gives every cell its random number.
struct CellHasher {
    /// For each side, a seeded hash of each id.
    hashes: [Vec<u64>; 2],
}

impl CellHasher {
    fn new(data: &Dataset, seed: u64) -> Self {
        let hash = |id: &str| mix(xxh3_64_with_seed(id.as_bytes(), mix(seed)));
        Self { hashes: Side::BOTH.map(|side| data.entities(side).ids.names().map(hash).collect()) }
    }

    #[inline]
    fn of_entity(&self, side: Side, entity: u32) -> u64 {
        self.hashes[side as usize][entity as usize]
    }

    /// The two directions of a pair differ in the lowest bit only.
    #[inline]
    fn number(&self, cell: Cell) -> u64 {
        let [a, b] = Side::BOTH.map(|side| self.of_entity(side, cell.entity(side)));
        mix(mix(mix(a.min(b)) ^ a.max(b)) ^ u64::from(cell.time)) & !1 | u64::from(a > b)
    }

    /// The number of each cell that has a value, rising.
    fn observed(&self, data: &Dataset) -> Vec<u64> {
        let mut numbers = Vec::with_capacity(data.rows.len());
        numbers.extend(data.successes().map(|row| self.number(data.cell(row))));
        numbers.par_sort_unstable();
        numbers.dedup();
        numbers
    }

    /// Marks the rows of all but `share` of one side.
    fn without_newcomers(&self, data: &Dataset, side: Side, share: f64) -> Vec<bool> {
        // In symmetric data either end of a row would give a machine away.
        let sides = if data.symmetric { &Side::BOTH[..] } else { &[side] };
        let draws = |row: Observation| sides.iter().map(move |&side| self.of_entity(side, row.entity(side)));
        let mut all: Vec<u64> = data.successes().copied().flat_map(draws).collect();
        all.par_sort_unstable();
        all.dedup();
        let first_kept = all.get(((share * all.len() as f64).round() as usize).max(1));
        data.rows
            .iter()
            .map(|&row| first_kept.is_some_and(|&first| draws(row).all(|own| own >= first)))
            .collect()
    }

    fn mark(&self, data: &Dataset, train: impl Fn(u64) -> bool + Sync) -> Vec<bool> {
        data.rows.par_iter().map(|row| train(self.number(data.cell(row)) | 1)).collect()
    }
}

impl Split {
    /// For each row of `data`, whether it is a training row. Both parts have rows with values.
    pub fn training_mask(&self, data: &Dataset, seed: u64) -> Result<Vec<bool>> {
        let hasher = CellHasher::new(data, seed);
        let mask = match *self {
            Self::Density { share, of } => {
                let numbers = hasher.observed(data);
                let count = training_cells(data, share, of, numbers.len())?;
                let last = numbers[count - 1] | 1;
                drop(numbers);
                hasher.mark(data, |number| number <= last)
            }
            Self::Fold { index, folds } => {
                let numbers = hasher.observed(data);
                if folds < 2 || index >= folds || folds as usize > numbers.len() {
                    let cells = numbers.len();
                    return Err(Error::usage(message![
                        Parameter::Folds,
                        " must be from 2 to the number of measured cells ({cells}), not {folds}"
                    ]));
                }
                let start = |fold: u32| match fold {
                    0 => Some(0),
                    _ => numbers.get(numbers.len() * fold as usize / folds as usize).map(|n| n | 1),
                };
                let (from, to) = (start(index).unwrap_or(0), start(index + 1));
                hasher.mark(data, |number| number < from || to.is_some_and(|to| number >= to))
            }
            Self::LastSlices(count) => {
                let first = first_of_last_slices(data, count)?;
                data.rows.iter().map(|row| data.cell(row).time < first).collect()
            }
            Self::ColdStart { side, share } => hasher.without_newcomers(data, side, share),
        };
        for (train, part) in [(true, "training"), (false, "test")] {
            if !data.rows.iter().zip(&mask).any(|(row, &m)| m == train && !row.failed()) {
                return Err(Error::data(format!(
                    "this split leaves no {part} rows; give more measurements or choose another split"
                )));
            }
        }
        Ok(mask)
    }
}

fn training_cells(data: &Dataset, share: f64, of: Denominator, observed: usize) -> Result<usize> {
    if !(share > 0.0 && share < 1.0) {
        return Err(Error::usage(format!("a density is a share between 0 and 1, such as 0.05, not {share}")));
    }
    let all = data.measured(Side::User) as f64
        * data.measured(Side::Service) as f64
        * f64::from(data.slices().max(1));
    let wanted = match of {
        // The nudge keeps 0.29 × 100 from being cut to 28.
        Denominator::All => (share * all + 1e-6) as usize,
        Denominator::Observed => ((share * observed as f64 + 1e-6) as usize).max(1),
    };
    if wanted == 0 || wanted >= observed {
        return Err(Error::data(format!(
            "a density of {share} means {wanted} training cells, but the data has {observed} \
                 ({:.4} of all cells)",
            observed as f64 / all.max(1.0)
        ))
        .advise("choose another density")
        .advise(message!["pass ", Parameter::DensityOf.with("observed")]));
    }
    Ok(wanted)
}

/// The distinct ones of `times`, which are slices below `slices`, rising.
pub fn occupied_slices(times: impl Iterator<Item = u32>, slices: u32) -> Vec<u32> {
    let mut occupied = vec![false; slices.max(1) as usize];
    times.for_each(|time| occupied[time as usize] = true);
    (0..).zip(occupied).filter(|&(_, full)| full).map(|(slice, _)| slice).collect()
}

/// The slices of `data` that hold a value, rising.
pub fn slices_with_values(data: &Dataset) -> Vec<u32> {
    occupied_slices(data.successes().map(|row| data.cell(row).time), data.slices())
}

fn first_of_last_slices(data: &Dataset, count: u32) -> Result<u32> {
    if data.timeline.is_none() {
        return Err(Error::data(message![Parameter::LastSlices, " needs data with time"])
            .advise(message!["name its column with ", Parameter::TimeColumn]));
    }
    let occupied = slices_with_values(data);
    if count == 0 || count as usize >= occupied.len() {
        let slices = occupied.len();
        return Err(Error::data(message![
            Parameter::LastSlices.with_number(count),
            " leaves one part empty, since the data has {slices} slices with values"
        ]));
    }
    Ok(occupied[occupied.len() - count as usize])
}

/// The rows of `data` whose entry in `mask` is `train`.
pub fn part(data: &Dataset, mask: &[bool], train: bool) -> Dataset {
    let mut rows = Vec::with_capacity(mask.iter().filter(|&&m| m == train).count());
    rows.extend(data.rows.iter().zip(mask).filter(|&(_, &m)| m == train).map(|(row, _)| *row));
    data.with_rows(rows)
}

/// `rows`, which belong to `data`, with the ids and the rows in an order that does not depend on the
/// order of the source. A model's random choices go by that order, so its results then do not either.
pub fn sorted(data: &Dataset, mut rows: Vec<Observation>) -> Dataset {
    let [(users, of_user), (services, of_service)] = Side::BOTH.map(|side| sorted_entities(data, side));
    for row in &mut rows {
        (row.user, row.service) = (of_user[row.user as usize], of_service[row.service as usize]);
    }
    rows.par_sort_unstable_by_key(|row| (row.time, row.user, row.service, row.value.to_bits()));
    // Repeats that rose in value would look like a trend.
    let mut rng = Run::new(0).rng(0);
    rows.chunk_by_mut(|a, b| a.query() == b.query()).for_each(|repeats| repeats.shuffle(&mut rng));
    Dataset { users: Arc::new(users), services: Arc::new(services), ..data.with_rows(rows) }
}

/// Those that have a row or an attribute, with `9` before `10`, and the new number of each.
fn sorted_entities(data: &Dataset, side: Side) -> (Entities, Vec<u32>) {
    let old = data.entities(side);
    let mut measured = vec![false; old.len()];
    data.rows.iter().for_each(|row| measured[row.entity(side) as usize] = true);
    let described = |entity| old.columns.iter().any(|column| column.code(entity).is_some());
    let mut order = Vec::from_iter((0..old.len() as u32).filter(|&e| measured[e as usize] || described(e)));
    order.par_sort_unstable_by_key(|&entity| (old.ids.name(entity).len(), old.ids.name(entity)));
    let (mut new, mut places) = (Entities::default(), vec![0; old.len()]);
    order.iter().for_each(|&entity| places[entity as usize] = new.ids.intern(old.ids.name(entity)));
    for source in &old.columns {
        let target = new.column_mut(&source.name);
        let values = (0..).zip(&order).filter_map(|(place, &entity)| Some((place, source.get(entity)?)));
        values.for_each(|(place, value)| target.set(place, value));
    }
    (new, places)
}

/// A seeded number from 0 to 1 for holding a cell out of a fit. Mirrored cells draw the same one.
#[inline]
pub fn holdout_draw(user: u32, service: u32, time: u32, seed: u64) -> f64 {
    let pair = u64::from(user.min(service)) << 32 | u64::from(user.max(service));
    (mix(mix(mix(seed) ^ pair) ^ u64::from(time)) >> 11) as f64 / (1_u64 << 53) as f64
}
